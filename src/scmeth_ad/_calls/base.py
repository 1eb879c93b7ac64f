"""What every holder of calls offers."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

import numpy as np

from .._genome.chromosomes import SEX_AND_MITOCHONDRIAL, Genome, split_keys
from .._genome.intervals import Intervals
from .._genome.overlaps import find_overlaps
from .._genome.sites import SiteIndex
from .._genome.spans import offsets, span_indices
from .._genome.tile import Tile


class Calls(ABC):
    """The calls of a data set's cells, in the order of its rows. Kernels see them only as tiles."""

    genome: Genome
    calls_per_cell: np.ndarray
    on_disk: bool

    @property
    def n_cells(self) -> int:
        return len(self.calls_per_cell)

    @property
    def n_calls(self) -> int:
        return int(self.calls_per_cell.sum())

    @abstractmethod
    def tiles(self, start: int, stop: int) -> Iterator[Tile]:
        """The calls with keys in `[start, stop)`. Each cell is in exactly one tile, in no promised order."""

    def tiles_within(self, spans: Intervals) -> Iterator[Tile]:
        """Like `tiles`, for sorted, disjoint spans."""
        for tile in self.tiles(*((int(spans.starts[0]), int(spans.ends[-1])) if len(spans) else (0, 0))):
            found = find_overlaps(tile, spans)
            entries, indptr = span_indices(found.first, found.stop), offsets(found.n_sites)[found.indptr]
            yield Tile(tile.rows, indptr, tile.keys[entries], tile.methylated[entries], tile.unmethylated[entries])

    @property
    def spilled_calls(self) -> float:
        """About how many calls beyond a range's ends are unpacked with it."""
        return 0

    def in_sequence(self) -> "Calls":
        """The same calls, for one thread to read along the genome: what spills from one range serves the next."""
        return self

    @abstractmethod
    def take(self, rows: np.ndarray) -> "Calls":
        """The calls of these cells, in this order."""

    @abstractmethod
    def sample_keys(self) -> np.ndarray:
        """Sorted keys of an even sample of the calls, which shows where along the genome they lie."""

    def possible_sites(self, start: int, stop: int) -> np.ndarray:
        """Sorted keys that include every covered site in `[start, stop)`."""
        return index_tiles(self.tiles(start, stop)).keys

    def is_autosomal(self, keys: np.ndarray) -> np.ndarray:
        """A mask of the keys outside X, Y and the mitochondria; of all, if the data have nothing else."""
        used = ~self.genome.matching(SEX_AND_MITOCHONDRIAL)
        return used[split_keys(keys)[0]] | ~used.any()


def one_span(start: int, stop: int) -> Intervals:
    return Intervals(np.array([start], dtype=np.int64), np.array([stop], dtype=np.int64))


def index_tiles(tiles: Iterator[Tile]) -> SiteIndex:
    """An index of the tiles' sites, in memory that does not grow with their number."""
    sites, waiting, n_waiting = np.empty(0, dtype=np.int64), [], 0
    for tile in tiles:
        waiting.append(tile.keys)
        n_waiting += len(tile.keys)
        if n_waiting > max(2**23, len(sites)):
            sites, waiting, n_waiting = SiteIndex(np.concatenate([sites, *waiting])).keys, [], 0
    return SiteIndex(np.concatenate([sites, *waiting]))
