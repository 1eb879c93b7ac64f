"""One cell's calls, on their way from a file into memory or a store."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import pairwise
from typing import Any

import numpy as np

from .._genome.chromosomes import MAX_LENGTH, Genome, make_keys
from .._genome.spans import offsets
from .codes import MAX_READS, decode, encode


@dataclass(frozen=True)
class CellCalls:
    """Ascending, distinct, 0-based positions with their coded counts; `bounds` divides them among `chroms`.

    `metrics` become the cell's columns in `.obs`.
    """

    chroms: tuple[str, ...]
    bounds: np.ndarray
    positions: np.ndarray
    codes: np.ndarray
    metrics: Mapping[str, float]

    @classmethod
    def from_rows(
        cls,
        chrom_names: Sequence[str],
        chrom_index: np.ndarray,
        positions: np.ndarray,
        methylated: np.ndarray,
        unmethylated: np.ndarray,
        extra_metrics: Mapping[str, float] | None = None,
    ) -> "CellCalls":
        """From rows in any order, with 0-based positions. Repeated sites add, and rows without reads are dropped."""
        positions, methylated, unmethylated = map(np.asarray, (positions, methylated, unmethylated))
        if _has_negative(positions) or int(positions.max(initial=0)) >= MAX_LENGTH:
            raise ValueError(f"positions must lie within the first {MAX_LENGTH:,} bases of a chromosome")
        if _has_negative(methylated) or _has_negative(unmethylated):
            raise ValueError("a count is negative")
        most_reads = int(methylated.max(initial=0)) + int(unmethylated.max(initial=0))
        # Narrow numbers are several times faster, and 32 bits hold the code of up to 2**15 reads.
        count_type = np.uint32 if most_reads <= 2**15 else np.int64
        chrom, positions = np.asarray(chrom_index), positions.astype(np.uint32, copy=False)
        methylated = methylated.astype(count_type, copy=False)
        total = methylated + unmethylated.astype(count_type, copy=False)
        if not total.all():
            covered = np.flatnonzero(total)
            chrom, positions, methylated, total = (c.take(covered) for c in (chrom, positions, methylated, total))
        genome, numbers = _genome_of(tuple(chrom_names))
        present, bounds, positions, methylated, total = _in_order(numbers, chrom, positions, methylated, total)
        if total.max(initial=0) > MAX_READS or _has_negative(total):
            raise ValueError(f"a site has more than {MAX_READS:,} reads")
        n_methylated, n_reads = int(methylated.sum()), int(total.sum())
        metrics = _metrics(len(positions), n_methylated, n_reads - n_methylated, extra_metrics)
        chroms = tuple(genome.names[number] for number in present.tolist())
        return cls(chroms, bounds, positions.copy(), encode(methylated, total), metrics)

    @classmethod
    def join(cls, parts: Sequence["CellCalls"], extra_metrics: Mapping[str, float] | None = None) -> "CellCalls":
        """One cell from parts that `from_rows` made. Repeated sites add; one chromosome is unpacked at a time."""
        if len(parts) == 1:
            return replace(parts[0], metrics={**parts[0].metrics, **(extra_metrics or {})})
        genome = Genome.of(name for part in parts for name in part.chroms)
        pieces: list[list[tuple[np.ndarray, np.ndarray]]] = [[] for _ in genome.names]
        for part in parts:
            for number, (start, stop) in zip(genome.index(part.chroms), pairwise(part.bounds), strict=True):
                pieces[number].append((part.positions[start:stop], part.codes[start:stop]))
        pieces = [_ascending(of_chrom) for of_chrom in pieces]
        bounds = offsets(np.array([sum(len(codes) for _, codes in of_chrom) for of_chrom in pieces], dtype=np.int64))
        positions, codes = (
            np.concatenate([np.empty(0, dtype), *(piece[column] for of_chrom in pieces for piece in of_chrom)])
            for column, dtype in enumerate((np.uint32, np.uint8))
        )
        sums = (sum(int(part.metrics[name]) for part in parts) for name in ("n_methylated", "n_unmethylated"))
        return cls(genome.names, bounds, positions, codes, _metrics(len(codes), next(sums), next(sums), extra_metrics))

    def keys(self, genome: Genome) -> np.ndarray:
        """The calls' keys in a genome that holds this cell's chromosomes."""
        return genome.keys(self.bounds, self.positions, self.chroms)


def _has_negative(values: np.ndarray) -> bool:
    return values.dtype.kind != "u" and bool(values.min(initial=0) < 0)


def _metrics(n_sites: int, methylated: int, unmethylated: int, extra: Mapping[str, float] | None) -> dict[str, float]:
    level = methylated / (methylated + unmethylated) if n_sites else np.nan
    counts = {"n_sites": n_sites, "n_methylated": methylated, "n_unmethylated": unmethylated}
    return {**counts, "mean_methylation": level, **(extra or {})}


@lru_cache(maxsize=256)
def _genome_of(chrom_names: tuple[str, ...]) -> tuple[Genome, np.ndarray]:
    genome = Genome.of(chrom_names)
    return genome, genome.index(chrom_names)


def _in_order(numbers: np.ndarray, chrom: np.ndarray, *columns: np.ndarray) -> list[np.ndarray]:
    """The numbers and bounds of the chromosomes that have rows, then positions and counts, sorted and distinct."""
    positions, *counts = columns
    changes = chrom[1:] != chrom[:-1]
    bounds = np.concatenate([[0], np.flatnonzero(changes) + 1, [len(chrom)]])[: len(chrom) + 1]
    present = numbers.take(chrom.take(bounds[:-1]))
    in_order = (present[1:] > present[:-1]).all()
    if (in_order or len(np.unique(present)) == len(present)) and (changes | (positions[1:] > positions[:-1])).all():
        if in_order:
            return [present, bounds, *columns]
        order = np.argsort(present)
        spans = [slice(bounds[run], bounds[run + 1]) for run in order]
        moved = [np.concatenate([column[span] for span in spans]) for column in columns]
        return [present[order], offsets(np.diff(bounds)[order]), *moved]
    keys, *counts = _sort_and_add(make_keys(numbers.take(chrom), positions), *(c.astype(np.int64) for c in counts))
    present = np.unique(present)
    bounds = np.append(np.searchsorted(keys, make_keys(present, 0)), len(keys))
    return [present, bounds, keys.astype(np.uint32), *counts]  # the low bits are the position


def _ascending(pieces: list[tuple[np.ndarray, np.ndarray]]) -> list[tuple[np.ndarray, np.ndarray]]:
    """Sorted pieces of one chromosome, as pieces that follow each other."""
    if all(first[-1] < second[0] for (first, _), (second, _) in pairwise(pieces)):
        return pieces
    positions, codes = (np.concatenate(column) for column in zip(*pieces, strict=True))
    cell = CellCalls.from_rows([""], np.zeros(len(codes), dtype=np.uint8), positions, *decode(codes))
    return [(cell.positions, cell.codes)]


def _sort_and_add(keys: np.ndarray, *counts: np.ndarray) -> list[np.ndarray]:
    order = np.argsort(keys, kind="stable")  # linear when only whole chromosomes are out of order
    keys, *ordered = (column.take(order) for column in (keys, *counts))
    if (keys[1:] > keys[:-1]).all():
        return [keys, *ordered]
    firsts = np.flatnonzero(np.diff(keys, prepend=-1))
    return [keys[firsts], *(np.add.reduceat(column, firsts) for column in ordered)]


@dataclass(frozen=True)
class CellSource:
    """A cell that can be read. `load` must pickle, because it may run on a cluster.

    `origin` names the file in messages. `n_bytes` is the cell's share of the input, from which memory is projected
    and work is divided. `stamp` changes when the input does; a store trusts a cell whose stamp it has seen.
    """

    name: str
    load: Callable[[], CellCalls] = field(repr=False)
    origin: str = ""
    n_bytes: int = 1
    stamp: str = ""


@dataclass(frozen=True)
class SharedLoad:
    """A `load` whose work can be shared, as that of one file's contexts: `read` serves several requests at once."""

    read: Callable[[Sequence[Any]], list[CellCalls]]
    request: Any

    def __call__(self) -> CellCalls:
        return self.read([self.request])[0]


def load_together(sources: Sequence[CellSource]) -> list[CellCalls]:
    """Read one cell's sources, one for each context."""
    shared: dict[Callable[[Sequence[Any]], list[CellCalls]], dict[int, Any]] = {}
    cells = {}
    for number, source in enumerate(sources):
        if isinstance(source.load, SharedLoad):
            shared.setdefault(source.load.read, {})[number] = source.load.request
        else:
            cells[number] = source.load()
    for read, requests in shared.items():
        cells |= zip(requests, read(list(requests.values())), strict=True)
    return [cells[number] for number in range(len(sources))]
