"""Two matrices of counts as tiles, and as calls in which each column is one site."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.sparse import csr_matrix

from .._genome.chromosomes import POSITION_BITS, Genome
from .._genome.intervals import Intervals
from .._genome.spans import find_in_rows, groups_within
from .._genome.tile import Tile, stack
from .._support.jit import kernel
from .base import Calls

SPACING = 2**12
"""Bases between the sites that stand for columns: too many for any of them to be another's neighbour."""

_TILE_ENTRIES = 2**17


class CountsAsCalls(Calls):
    """Counts whose calls are unknown, so that a statistic of calls needs no second form for count matrices."""

    on_disk = False

    def __init__(self, methylated: csr_matrix, unmethylated: csr_matrix, autosomal: np.ndarray) -> None:
        self.layers, self._autosomal = (methylated, unmethylated), autosomal
        self.genome = Genome(tuple(map(str, range((methylated.shape[1] * SPACING >> POSITION_BITS) + 1))))

    @cached_property
    def calls_per_cell(self) -> np.ndarray:  # type: ignore[override]
        observed = self.layers[0].astype(bool) + self.layers[1].astype(bool)
        return np.diff(observed.indptr).astype(np.int64)

    @cached_property
    def reads_per_cell(self) -> np.ndarray:
        return np.sum([np.asarray(layer.sum(axis=1, dtype=float)).ravel() for layer in self.layers], axis=0)

    @staticmethod
    def places(columns: np.ndarray) -> Intervals:
        """Intervals around the sites that stand for these columns, too wide for a pass to gain by skipping the rest."""
        return Intervals(columns * SPACING, columns * SPACING + SPACING // 2)

    def tiles(self, start: int, stop: int) -> Iterator[Tile]:
        first, last = (int(np.clip(-(-key // SPACING), 0, self.layers[0].shape[1])) for key in (start, stop))
        return (replace(tile, keys=(tile.keys + first) * SPACING) for tile in layer_tiles(*self.layers, first, last))

    def take(self, rows: np.ndarray) -> "CountsAsCalls":
        return CountsAsCalls(self.layers[0][rows], self.layers[1][rows], self._autosomal)

    def is_autosomal(self, keys: np.ndarray) -> np.ndarray:
        return self._autosomal[keys // SPACING] | ~self._autosomal.any()

    def sample_keys(self) -> np.ndarray:
        step = self.n_calls // 2**15 + 1
        return np.sort(np.concatenate([layer.indices[::step] for layer in self.layers])).astype(np.int64) * SPACING


def layer_tiles(methylated: csr_matrix, unmethylated: csr_matrix, start: int, stop: int) -> Iterator[Tile]:
    """The observed entries of columns `[start, stop)`, a few cells at a time, with keys counted from `start`."""
    spans = np.column_stack(
        [
            find_in_rows(layer.indptr, layer.indices, bound)
            for layer in (methylated, unmethylated)
            for bound in (start, stop)
        ]
    )
    most_entries = spans[:, 1] - spans[:, 0] + spans[:, 3] - spans[:, 2]
    arrays = methylated.indices, methylated.data, unmethylated.indices, unmethylated.data
    for cells in groups_within(most_entries, _TILE_ENTRIES):
        indptr = np.zeros(cells.stop - cells.start + 1, dtype=np.int64)
        entries = np.empty((3, most_entries[cells].sum()), dtype=np.int64)
        _merge_rows(spans[cells], *arrays, start, stop, indptr, *entries)
        yield Tile(np.arange(cells.start, cells.stop), indptr, *entries[:, : indptr[-1]])


def merged_tile(methylated: csr_matrix, unmethylated: csr_matrix) -> Tile:
    """All observed entries of two count matrices; the keys are column numbers."""
    return stack(layer_tiles(methylated, unmethylated, 0, methylated.shape[1]))


@kernel
def _merge_rows(
    spans: np.ndarray,
    left_columns: np.ndarray,
    left_counts: np.ndarray,
    right_columns: np.ndarray,
    right_counts: np.ndarray,
    start: int,
    stop: int,
    indptr: np.ndarray,
    keys: np.ndarray,
    methylated: np.ndarray,
    unmethylated: np.ndarray,
) -> None:
    found = 0
    for cell in range(len(spans)):
        left, left_stop, right, right_stop = spans[cell, 0], spans[cell, 1], spans[cell, 2], spans[cell, 3]
        while left < left_stop or right < right_stop:
            left_column, left_count = (left_columns[left], left_counts[left]) if left < left_stop else (stop, 0)
            right_column, right_count = (right_columns[right], right_counts[right]) if right < right_stop else (stop, 0)
            # Arithmetic in place of branches, which the processor could not predict.
            from_left, from_right = left_column <= right_column, right_column <= left_column
            keys[found] = min(left_column, right_column) - start
            methylated[found], unmethylated[found] = left_count * from_left, right_count * from_right
            found += methylated[found] + unmethylated[found] > 0
            left += from_left
            right += from_right
        indptr[cell + 1] = found
