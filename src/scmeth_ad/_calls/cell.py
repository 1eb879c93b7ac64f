"""One cell's calls, on their way from a file into memory or a store."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from .._genome.chromosomes import MAX_LENGTH, Genome, make_keys
from .codes import MAX_READS, encode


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
        positions, methylated, unmethylated = (
            np.asarray(column, dtype=np.int64) for column in (positions, methylated, unmethylated)
        )
        if len(positions) and not (positions.min() >= 0 and positions.max() < MAX_LENGTH):
            raise ValueError(f"positions must lie within the first {MAX_LENGTH:,} bases of a chromosome")
        if min(methylated.min(initial=0), unmethylated.min(initial=0)) < 0:
            raise ValueError("a count is negative")
        genome = Genome.of(chrom_names)
        keys = make_keys(genome.index(chrom_names), 0).take(chrom_index)
        keys += positions
        total = methylated + unmethylated
        if not total.all():
            covered = np.flatnonzero(total)
            keys, methylated, total = keys[covered], methylated[covered], total[covered]
        if not (keys[1:] > keys[:-1]).all():
            keys, methylated, total = _sort_and_add(keys, methylated, total)
        if total.max(initial=0) > MAX_READS or total.min(initial=0) < 0:
            raise ValueError(f"a site has more than {MAX_READS:,} reads")
        bounds = genome.bounds(keys)
        present = np.flatnonzero(np.diff(bounds))
        n_methylated, n_reads = int(methylated.sum()), int(total.sum())
        metrics = {
            "n_sites": len(keys),
            "n_methylated": n_methylated,
            "n_unmethylated": n_reads - n_methylated,
            "mean_methylation": n_methylated / n_reads if n_reads else np.nan,
            **(extra_metrics or {}),
        }
        return cls(
            tuple(genome.names[number] for number in present),
            np.append(bounds[present], len(keys)),
            keys.astype(np.uint32),  # the low bits are the position
            encode(methylated, total),
            metrics,
        )

    def keys(self, genome: Genome) -> np.ndarray:
        """The calls' keys in a genome that holds this cell's chromosomes."""
        return genome.keys(self.bounds, self.positions, self.chroms)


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


def load_cell(source: CellSource) -> CellCalls:
    """Read one cell."""
    return source.load()
