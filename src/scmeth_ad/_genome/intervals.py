"""Half-open genomic intervals, as keys."""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from .._support.memory import require_memory
from .chromosomes import MAX_LENGTH, Genome, make_keys, some_names, split_keys
from .spans import span_indices

Region = str | tuple[str, int, int]

BYTES_PER_VARIABLE = 250
"""What a site or window takes as a row of `.var`: mostly its name."""


@dataclass(frozen=True)
class Intervals:
    """Intervals `[starts, ends)` in keys. They may overlap, repeat or be empty."""

    starts: np.ndarray
    ends: np.ndarray

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, index: np.ndarray | slice) -> "Intervals":
        return Intervals(self.starts[index], self.ends[index])

    @classmethod
    def from_frame(cls, frame: pd.DataFrame, genome: Genome) -> "Intervals":
        """From `chrom`, `start` and `end` columns. A row on a chromosome that the genome lacks is empty."""
        chrom = genome.index(frame["chrom"])
        starts, ends = (
            np.where(chrom < 0, 0, make_keys(chrom, frame[column].to_numpy(dtype=np.int64).clip(0, MAX_LENGTH)))
            for column in ("start", "end")
        )
        return cls(starts, ends)

    def to_frame(self, genome: Genome) -> pd.DataFrame:
        """As `chrom`, `start` and `end` columns, with names like `chr1:600-3600`."""
        chrom, start = split_keys(self.starts)
        frame = pd.DataFrame(
            {
                "chrom": pd.Categorical.from_codes(chrom, pd.Index(genome.names, dtype=str)),
                "start": start,
                "end": start + (self.ends - self.starts),
            }
        )
        frame.index = interval_names(frame)
        return frame

    @cached_property
    def reach(self) -> np.ndarray:
        """For intervals sorted by start, the furthest end so far."""
        return np.maximum.accumulate(self.ends)

    @cached_property
    def depth(self) -> int:
        """The most intervals that hold one position."""
        starts, ends = np.sort(self.starts, kind="stable"), np.sort(self.ends, kind="stable")
        return int((np.arange(1, len(self) + 1) - np.searchsorted(ends, starts, side="right")).max(initial=0))

    def merged(self) -> tuple["Intervals", np.ndarray]:
        """For intervals sorted by start, the unions of those that overlap or touch, and offsets to each one's parts."""
        firsts = np.flatnonzero(self.starts > np.append(-1, self.reach)[:-1])
        bounds = np.append(firsts, len(self))
        return Intervals(self.starts[firsts], self.reach[bounds[1:] - 1]), bounds


def interval_names(frame: pd.DataFrame) -> pd.Index:
    """Names like `chr1:600-3600` from `chrom`, `start` and `end` columns."""
    import pyarrow as pa
    import pyarrow.compute as pc

    chrom, start, end = (pa.array(frame[column]).cast(pa.string()) for column in ("chrom", "start", "end"))
    names = pc.binary_join_element_wise(chrom, pc.binary_join_element_wise(start, end, "-"), ":")
    return pd.Index(names.to_pandas(deduplicate_objects=False), dtype=str)


def genomic_order(frame: pd.DataFrame) -> np.ndarray:
    """The order that sorts rows by `chrom`, `start` and `end`."""
    chrom = Genome.of(frame["chrom"].unique()).index(frame["chrom"])
    return np.lexsort((frame["end"].to_numpy(), make_keys(chrom, frame["start"].to_numpy(dtype=np.int64))))


def sliding_windows(sites: np.ndarray, size: int, step: int) -> Intervals:
    """The windows `[k * step, k * step + size)`, k >= 0, that hold one of the sorted site keys."""
    chrom, position = split_keys(sites)
    first = make_keys(chrom, np.maximum((position - size) // step + 1, 0))
    stop = make_keys(chrom, position // step + 1)
    first[1:] = np.maximum(first[1:], stop[:-1])
    new = first < stop
    first, stop = first[new], stop[new]
    require_window_memory(int((stop - first).sum()))
    chrom, number = split_keys(span_indices(first, stop))
    starts = make_keys(chrom, number * step)
    return Intervals(starts, starts + size)


def require_window_memory(n_windows: int) -> None:
    """Refuse more windows than can be named and described."""
    require_memory(BYTES_PER_VARIABLE * n_windows, f"{n_windows:,} or more windows", "Use a larger step.")


def parse_region(region: Region, genome: Genome) -> tuple[int, int]:
    """The range of keys for `"chr1"`, `"chr1:1,000-2,000"` or `("chr1", 1000, 2000)`; 0-based, half-open."""
    if not isinstance(region, str):
        chrom, start, end = str(region[0]), int(region[1]), int(region[2])
    elif match := re.fullmatch(r"\s*(.+):\s*(\d[\d,_]*)\s*[-\u2013]\s*(\d[\d,_]*)\s*", region):
        chrom, start, end = match[1], int(re.sub("[,_]", "", match[2])), int(re.sub("[,_]", "", match[3]))
    else:
        chrom, start, end = region, 0, MAX_LENGTH
    number = genome.index([chrom])[0]
    if number < 0:
        raise ValueError(
            f"The region {region!r} names no chromosome of the data ({some_names(genome.names)}). "
            "Write a region as 'chr1' or 'chr1:1000-2000'."
        )
    if not 0 <= start < end:
        raise ValueError(f"The region {region!r} must start at 0 or later, and end after it starts.")
    return int(make_keys(number, min(start, MAX_LENGTH))), int(make_keys(number, min(end, MAX_LENGTH)))
