"""Which calls of which cell lie in which interval. Windows, given regions and discovered regions all use this."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from .._support.jit import kernel
from .intervals import Intervals
from .tile import Tile

CACHED_ENTRIES = 2**17
"""Overlaps that are found at a time: few enough to stay in the processor's cache while they are summed."""


@dataclass(frozen=True)
class Overlaps:
    """One entry for each cell and interval with a call, laid out like a CSR matrix.

    The entries of `tile.rows[i]` are `indptr[i]:indptr[i + 1]`. Entry e says that the tile's calls
    `first[e]:stop[e]` lie in interval `region[e]`.
    """

    tile: Tile
    indptr: np.ndarray
    region: np.ndarray
    first: np.ndarray
    stop: np.ndarray

    @classmethod
    def of_counts(cls, tile: Tile) -> "Overlaps":
        """From a tile whose keys are interval numbers: each count stands for one call in its interval."""
        entries = np.arange(len(tile.keys))
        return cls(tile, tile.indptr, tile.keys, entries, entries + 1)

    @property
    def n_sites(self) -> np.ndarray:
        """Each entry's number of calls."""
        return self.stop - self.first

    def sum(self, values: np.ndarray) -> np.ndarray:
        """Add up one int64 or float64 value per call, for each entry."""
        sums = np.empty(len(self.region), dtype=values.dtype)
        if values.dtype.kind == "f":
            # Differences of running sums would round differently in tiles of another size.
            _add_spans(values, self.first, self.stop, sums)
        else:
            _subtract_running_sums(values, np.empty(len(values) + 1, dtype=np.int64), self.first, self.stop, sums)
        return sums

    def counts(self) -> Tile:
        """The reads of each entry, as a tile whose keys are interval numbers."""
        tile = self.tile
        return Tile(tile.rows, self.indptr, self.region, self.sum(tile.methylated), self.sum(tile.unmethylated))


def find_overlaps(tile: Tile, regions: Intervals) -> Overlaps:
    """Overlaps of a whole tile with intervals that are sorted by start."""
    indptr = np.zeros(len(tile.rows) + 1, dtype=np.int64)
    region, first, stop = np.empty((3, int(_most_entries(tile, regions).sum())), dtype=np.int64)
    _sweep(tile.indptr, tile.keys, regions.starts, regions.ends, regions.reach, indptr, region, first, stop)
    found = indptr[-1]
    return Overlaps(tile, indptr, region[:found], first[:found], stop[:found])


def iter_overlaps(tiles: Iterable[Tile], regions: Intervals) -> Iterator[Overlaps]:
    """Like `find_overlaps`, a few cells at a time: quicker, and in bounded memory."""
    for tile in tiles:
        for part in tile.split(_most_entries(tile, regions), CACHED_ENTRIES):
            yield find_overlaps(part, regions)


def _most_entries(tile: Tile, regions: Intervals) -> np.ndarray:
    return np.minimum(np.diff(tile.indptr) * regions.depth, len(regions))


@kernel
def _sweep(
    cell_ptr: np.ndarray,
    keys: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    reach: np.ndarray,
    indptr: np.ndarray,
    region: np.ndarray,
    first: np.ndarray,
    stop: np.ndarray,
) -> None:
    found = np.int64(0)
    for cell in range(len(cell_ptr) - 1):
        low = high = cell_ptr[cell]
        last = cell_ptr[cell + 1]
        current = 0
        while current < len(starts):
            while low < last and keys[low] < starts[current]:
                low += 1
            if low == last:
                break
            if keys[low] >= ends[current]:
                # Leap over the intervals that end before this call, so that sparse cells cost little.
                leap = 1
                while current + 2 * leap <= len(starts) and reach[current + 2 * leap - 1] <= keys[low]:
                    leap *= 2
                current += leap
                continue
            if high <= low:
                high = low + 1
            while high < last and keys[high] < ends[current]:
                high += 1
            while keys[high - 1] >= ends[current]:
                high -= 1
            region[found], first[found], stop[found] = current, low, high
            found += 1
            current += 1
        indptr[cell + 1] = found


@kernel
def _add_spans(values: np.ndarray, first: np.ndarray, stop: np.ndarray, sums: np.ndarray) -> None:
    for entry in range(len(sums)):
        total = 0.0
        for call in range(first[entry], stop[entry]):
            total += values[call]
        sums[entry] = total


@kernel
def _subtract_running_sums(
    values: np.ndarray, running: np.ndarray, first: np.ndarray, stop: np.ndarray, sums: np.ndarray
) -> None:
    running[0] = total = 0
    for call in range(len(values)):
        total += values[call]
        running[call + 1] = total
    for entry in range(len(sums)):
        sums[entry] = running[stop[entry]] - running[first[entry]]
