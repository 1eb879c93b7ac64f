"""A cells x regions matrix with gaps, whose entries are weighed by their effective coverage."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TypeVar

import numpy as np
from scipy.sparse import csr_matrix

from ..._calls.base import Calls
from ..._calls.filtering import near
from ..._calls.matrices import Piece, assemble
from ..._calls.stripes import Stripe, map_regions
from ..._genome.intervals import Intervals
from ..._genome.overlaps import iter_overlaps
from ..._genome.spans import groups_within
from ..._model.noise import Expectation, NoiseModel
from ..._support.parallel import map_ordered

Result = TypeVar("Result")
Block = tuple[np.ndarray, csr_matrix]
"""Places among the regions, and cells x those regions: each entry's value plus `1j` times its weight."""

TASK_ENTRIES = 2**20
"""Entries in one task."""


def with_data(pattern: csr_matrix, data: np.ndarray) -> csr_matrix:
    """A matrix with the same entries and other values."""
    return csr_matrix((data, pattern.indices, pattern.indptr), shape=pattern.shape)


def read_blocks(
    calls: Calls,
    model: NoiseModel,
    regions: Intervals,
    *,
    shares: bool = False,
    site_levels: np.ndarray | None = None,
    n_jobs: int | None,
) -> Iterator[Block]:
    """Each cell's mean Pearson residual in each region, or its mean share, weighted by its effective coverage.

    The residual is `sum(w r) / sum(w) / sqrt(v)`, with the cell's relative variance v. As blocks are given,
    `site_levels` is filled with what the residuals are taken from: each region's mean site level, or NaN.
    """
    task = partial(_read_stripe, model, shares)
    results = map_regions(task, calls, regions, margin=model.margin, n_jobs=n_jobs, progress="Residuals")
    for places, (block, levels) in results:
        if site_levels is not None:
            site_levels[places] = levels
        yield places, block


def _read_stripe(model: NoiseModel, shares: bool, whole: Stripe, regions: Intervals) -> tuple[csr_matrix, np.ndarray]:
    stripe = near(whole, regions, most_share=0.5)
    expectation, widths, pieces = Expectation(model, stripe), regions.ends - regions.starts, []
    scales = np.ones(whole.calls.n_cells) if shares else model.cells.variances**-0.5
    for overlaps in iter_overlaps(stripe.tiles(), regions):
        tile, seen, lengths = overlaps.tile, expectation.describe(overlaps.tile), np.diff(overlaps.indptr)
        totals, entries = overlaps.sum(seen.weights), np.empty(len(overlaps.region), dtype=np.complex64)
        sums = overlaps.sum(seen.weights * (tile.share if shares else seen.residuals))
        entries.real = sums / totals * np.repeat(scales[tile.rows], lengths)
        entries.imag = model.dependence.effective_coverage(totals, widths[overlaps.region])
        pieces.append(Piece(tile.rows, overlaps.indptr, overlaps.region.astype(np.int32), entries))
    block = assemble([(np.arange(len(regions)), pieces)], (whole.calls.n_cells, len(regions)), np.complex64)
    return block, expectation.mean_levels(regions)


def join_blocks(blocks: list[Block], n_columns: int) -> csr_matrix:
    rows = np.arange(blocks[0][1].shape[0])
    return assemble(
        [(places, [Piece.of(rows, block)]) for places, block in blocks], (len(rows), n_columns), np.complex64
    )


def column_means(matrix: csr_matrix) -> tuple[np.ndarray, np.ndarray]:
    """The weighted mean value and the summed weight of each column of a block."""
    sums, totals = np.zeros((2, matrix.shape[1]))
    for first in range(0, matrix.nnz, TASK_ENTRIES):  # in parts, as copies of all entries are slow to allocate
        columns, data = matrix.indices[first : first + TASK_ENTRIES], matrix.data[first : first + TASK_ENTRIES]
        sums += np.bincount(columns, data.real * data.imag, len(sums))
        totals += np.bincount(columns, data.imag, len(sums))
    return sums / np.maximum(totals, 1e-30), totals


@dataclass(frozen=True)
class Part:
    """Consecutive cells: their entries' weights, and weights times values."""

    rows: slice
    weights: csr_matrix
    weighted: csr_matrix

    @property
    def squared(self) -> csr_matrix:
        return with_data(self.weighted, self.weighted.data**2)


@dataclass(frozen=True)
class Entries:
    """Centred values and their weights, in float32. The parts do not depend on the threads, so neither do sums."""

    parts: list[Part]
    shape: tuple[int, int]
    n_jobs: int | None

    @classmethod
    def of(cls, matrix: csr_matrix, centres: np.ndarray, scales: np.ndarray, n_jobs: int | None) -> "Entries":
        """A block's values less their column's centre, and times its scale. The weights change to match."""
        shift, factor = centres.astype(np.float32), (1 / scales).astype(np.float32)

        def cut(rows: slice) -> Part:
            entries = slice(matrix.indptr[rows.start], matrix.indptr[rows.stop])
            data, columns = matrix.data[entries], matrix.indices[entries]
            indptr, factors = matrix.indptr[rows.start : rows.stop + 1] - entries.start, factor[columns]
            scaled = data.imag * factors
            weights = csr_matrix((scaled * factors, columns, indptr), shape=(len(indptr) - 1, matrix.shape[1]))
            return Part(rows, weights, with_data(weights, scaled * (data.real - shift[columns])))

        groups = groups_within(np.diff(matrix.indptr), max(TASK_ENTRIES, 8 * matrix.shape[1]))
        return cls(list(map_ordered(cut, groups, n_jobs=n_jobs)), matrix.shape, n_jobs)

    @property
    def n_entries(self) -> int:
        return sum(part.weights.nnz for part in self.parts)

    def map(self, function: Callable[[Part], Result]) -> Iterator[Result]:
        return map_ordered(function, self.parts, n_jobs=self.n_jobs)

    def over_columns(self, factors: np.ndarray, which: str = "weighted") -> np.ndarray:
        """For each cell, the sum over its entries of `which` times the column's factors."""
        factors = np.ascontiguousarray(factors, dtype=np.float32)
        return np.concatenate(list(self.map(lambda part: getattr(part, which) @ factors)))

    def over_cells(self, factors: np.ndarray, which: str = "weighted") -> np.ndarray:
        """For each column, the sum over its entries of `which` times the cell's factors."""
        factors = np.ascontiguousarray(factors, dtype=np.float32)
        sums = self.map(lambda part: getattr(part, which).T @ factors[part.rows])
        return sum(sums, next(sums))

    @cached_property
    def cell_weights(self) -> np.ndarray:
        return self.over_columns(np.ones(self.shape[1]), "weights").astype(np.float64)

    @cached_property
    def squares(self) -> float:
        """The weighted sum of squares."""
        return sum(self.map(lambda part: float((part.weighted.data**2 / part.weights.data).sum(dtype=np.float64))))

    @cached_property
    def row_sums(self) -> np.ndarray:
        """Cells x (the sum of squares of weights times values, the number of entries)."""
        sizes = np.concatenate([np.diff(part.weights.indptr) for part in self.parts])
        return np.column_stack([self.over_columns(np.ones(self.shape[1]), "squared"), sizes])
