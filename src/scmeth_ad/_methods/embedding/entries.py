"""A cells x regions matrix with gaps, whose entries are weighed by their evidence."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

import numpy as np
from scipy.sparse import csr_matrix

from ..._genome.spans import groups_within
from ..._support.parallel import map_ordered

Result = TypeVar("Result")

BLOCK_ENTRIES = 2**20
"""Entries in one task."""
_SAMPLE_ENTRIES = 2**16


def with_data(pattern: csr_matrix, data: np.ndarray) -> csr_matrix:
    """A matrix with the same entries and other values."""
    return csr_matrix((data, pattern.indices, pattern.indptr), shape=pattern.shape)


def evidence(sizes: np.ndarray, correlation: float) -> np.ndarray:
    """How many independent calls `sizes` calls are worth, if any two of them have this correlation."""
    return sizes / (1 + correlation * (sizes - 1))


def fit_correlation(means: csr_matrix, sizes: csr_matrix) -> float:
    """The correlation under which `evidence` best explains the scatter of the means within each column."""
    step = means.nnz // _SAMPLE_ENTRIES + 1
    sampled = np.flatnonzero((np.arange(means.shape[1]) % step == 0)[means.indices])
    columns = np.unique(means.indices[sampled], return_inverse=True)[1]
    values, n_calls = means.data[sampled].astype(np.float64), sizes.data[sampled].astype(np.float64)
    degrees = np.bincount(columns) - 1

    def deviance(correlation: float) -> float:
        weights = evidence(n_calls, correlation)
        totals = np.bincount(columns, weights)
        deviations = values - (np.bincount(columns, weights * values) / totals)[columns]
        squares = np.bincount(columns, weights * deviations**2)
        # Each column has its own variance. The floor keeps constant columns from deciding.
        squares += 0.05 * squares.mean() + 1e-12
        return degrees @ np.log(squares) + np.log(totals).sum() - np.log(weights).sum()

    grid = [0.8, 0.6, 0.45, 0.3, 0.2, 0.1, 0.03, 1e-2, 3e-3, 1e-3, 1e-4, 1e-5]
    return min(grid, key=lambda correlation: round(deviance(correlation), 4)) if len(values) else grid[0]


@dataclass(frozen=True)
class Block:
    """Consecutive cells: their entries' weights, and weights times values."""

    rows: slice
    weights: csr_matrix
    weighted: csr_matrix


@dataclass(frozen=True)
class Entries:
    """Centred values and their weights, in float32. The blocks do not depend on the threads, so neither do sums."""

    blocks: list[Block]
    shape: tuple[int, int]
    n_jobs: int | None

    @classmethod
    def centred(
        cls, means: csr_matrix, sizes: csr_matrix, correlation: float, batches: np.ndarray, n_jobs: int | None
    ) -> "Entries":
        """From mean values and their numbers of calls, with one pattern. Each column is centred in each batch."""
        n_columns = means.shape[1]

        def cut(rows: slice) -> Block:
            first, stop = means.indptr[rows.start], means.indptr[rows.stop]
            weights = evidence(sizes.data[first:stop].astype(np.float32), correlation)
            layout = means.indices[first:stop], means.indptr[rows.start : rows.stop + 1] - first
            matrix = csr_matrix((weights, *layout), shape=(rows.stop - rows.start, n_columns))
            return Block(rows, matrix, with_data(matrix, weights * means.data[first:stop].astype(np.float32)))

        groups = groups_within(np.diff(means.indptr), max(BLOCK_ENTRIES, 8 * n_columns))
        entries = cls(list(map_ordered(cut, groups, n_jobs=n_jobs)), means.shape, n_jobs)
        members = np.eye(batches.max() + 1, dtype=np.float32)[batches]
        centres = entries.over_cells(members) / np.maximum(entries.over_cells(members, "weights"), 1e-30)

        def centre(block: Block) -> None:
            batch = np.repeat(batches[block.rows], np.diff(block.weights.indptr)) if batches.any() else 0
            block.weighted.data -= block.weights.data * centres[block.weights.indices, batch]

        list(entries.map(centre))
        return entries

    @property
    def n_entries(self) -> int:
        return sum(block.weights.nnz for block in self.blocks)

    def map(self, function: Callable[[Block], Result]) -> Iterator[Result]:
        return map_ordered(function, self.blocks, n_jobs=self.n_jobs)

    def columns(self, numbers: np.ndarray) -> "Entries":
        """Only the columns with these ascending numbers."""

        def select(block: Block) -> Block:
            return Block(block.rows, block.weights[:, numbers], block.weighted[:, numbers])

        return replace(self, blocks=list(self.map(select)), shape=(self.shape[0], len(numbers)))

    def over_columns(self, factors: np.ndarray, part: str = "weighted") -> np.ndarray:
        """For each cell, the sum over its entries of `part` times the column's factors."""
        factors = np.ascontiguousarray(factors, dtype=np.float32)
        return np.concatenate(list(self.map(lambda block: getattr(block, part) @ factors)))

    def over_cells(self, factors: np.ndarray, part: str = "weighted") -> np.ndarray:
        """For each column, the sum over its entries of `part` times the cell's factors."""
        factors = np.ascontiguousarray(factors, dtype=np.float32)
        sums = self.map(lambda block: getattr(block, part).T @ factors[block.rows])
        total = next(sums)
        for more in sums:
            total += more
        return total

    @cached_property
    def column_weights(self) -> np.ndarray:
        return self.over_cells(np.ones(self.shape[0]), "weights").astype(np.float64)

    @cached_property
    def cell_weights(self) -> np.ndarray:
        return self.over_columns(np.ones(self.shape[1]), "weights").astype(np.float64)

    @cached_property
    def column_sizes(self) -> np.ndarray:
        """How many cells each column has."""
        return np.sum(list(self.map(lambda block: np.bincount(block.weights.indices, minlength=self.shape[1]))), axis=0)

    @cached_property
    def column_squares(self) -> np.ndarray:
        """Each column's weighted sum of squares."""

        def add(block: Block) -> np.ndarray:
            squares = with_data(block.weights, block.weighted.data**2 / block.weights.data)
            return squares.T @ np.ones(squares.shape[0], dtype=np.float32)

        return sum(self.map(add), np.zeros(self.shape[1]))

    @property
    def unit_variance(self) -> float:
        """The variance of an entry of unit weight about its column's mean."""
        return max(self.column_squares.sum() / max((self.column_sizes - 1).clip(0).sum(), 1), 1e-12)
