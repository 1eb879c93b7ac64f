"""A low-rank fit to the observed entries alone: variational Bayesian PCA (Ilin and Raiko 2010).

An entry is `scores[cell] @ loadings[column] + intercept[column]`, plus noise of variance `noise / weight`. Cells
and columns are fitted in turn, and each side allows for the uncertainty of the other.
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_matrix

from ..._genome.spans import groups_within
from ..._support.memory import require_memory
from ..._support.parallel import map_ordered
from .entries import Entries, column_means

_WORK = 2**29
"""Multiplications that further sweeps may cost. Large data need few sweeps, because their start is good."""
_SOLVED_AT_ONCE = 2**18


@dataclass(frozen=True)
class Side:
    """The posterior of cells or of columns: means, and the upper triangles of the second moments.

    The last coordinate is 1 for a cell and the intercept for a column.
    """

    means: np.ndarray
    moments: np.ndarray

    @classmethod
    def of(cls, means: np.ndarray, covariance: np.ndarray | None = None) -> "Side":
        """From means that are exact, or that share one covariance."""
        first, second = np.triu_indices(means.shape[1])
        return cls(means, means[:, first] * means[:, second] + (0 if covariance is None else covariance[first, second]))

    def mean_moments(self, weights: np.ndarray) -> np.ndarray:
        total = weights.astype(np.float32) @ self.moments
        return total[_square(self.means.shape[1])].astype(np.float64) / max(weights.sum(), 1e-30)


@dataclass(frozen=True)
class Factors:
    """All that placing a cell needs: the columns' means, their mean covariance, and the ridge from the cells' prior."""

    means: np.ndarray
    covariance: np.ndarray
    ridge: np.ndarray

    def sums(self, entries: Entries, places: np.ndarray, signs: np.ndarray) -> np.ndarray:
        """What the entries in some of the columns say of each cell, and the same with the columns' `signs`.

        Sums over other columns can be added.
        """
        columns = Side.of(self.means[places], self.covariance)
        parts = (("weighted", columns.means), ("weights", columns.moments))
        return np.hstack([entries.over_columns(x * factor, which) for factor in (1, signs) for which, x in parts])

    def scores(self, sums: np.ndarray, coverage: np.ndarray, n_jobs: int | None) -> tuple[np.ndarray, np.ndarray]:
        """The posterior means, and the step that the residuals would give if they were multiplied by the signs."""
        size = self.means.shape[1]
        (plain, grams), (signed, signed_grams) = (np.split(half, [size], axis=1) for half in np.split(sums, 2, axis=1))
        means = _place_cells(grams, plain, self.ridge, 0, n_jobs).means
        fitted = np.column_stack([(signed_grams[:, row] * means).sum(axis=1) for row in _square(size)])
        # The columns' covariance offsets a cell's own part in their means, and the signs cancel that part.
        exact = grams - coverage * self.covariance[np.triu_indices(size)]
        return means[:, :-1], _solve(exact, signed - fitted, self.ridge, 0, n_jobs).means[:, :-1]


def fit_factors(entries: Entries, scores: np.ndarray) -> Factors:
    """Improve on these first scores."""
    cells, prior = _standardised(scores), np.eye(scores.shape[1])
    cost = (entries.n_entries + 40 * sum(entries.shape)) * cells.moments.shape[1]
    model = _Columns(entries, cells)
    columns = model.fit(cells)
    for _ in range(int(np.clip(_WORK // cost, 2, 10)) - 1):
        grams, sums = entries.over_columns(columns.moments, "weights"), entries.over_columns(columns.means)
        cells = _place_cells(grams, sums, _ridge(prior, model.noise), model.noise, entries.n_jobs)
        prior = cells.mean_moments(entries.cell_weights)[:-1, :-1]
        columns = model.fit(cells)
    means = columns.means
    covariance = columns.mean_moments(model.weights) - (means.T * model.weights) @ means / model.weights.sum()
    return Factors(means, covariance, _ridge(prior, model.noise))


def predict_columns(matrix: csr_matrix, scores: np.ndarray, n_jobs: int | None) -> np.ndarray:
    """Each column of a block regressed on the scores, with slopes that are shrunk by a prior that all columns share."""
    cells, (centres, totals) = _standardised(scores), column_means(matrix)
    entries = Entries.of(matrix, centres, np.ones(len(centres)), n_jobs)
    fitted = cells.means.astype(np.float32) @ _Columns(entries, cells).fit(cells, rounds=8).means.T
    fitted += np.where(totals > 0, centres, np.nan)
    return fitted


def _standardised(scores: np.ndarray) -> Side:
    return Side.of(np.column_stack([scores / np.maximum(scores.std(axis=0), 1e-30), np.ones(len(scores))]))


class _Columns:
    """The noise and the columns' prior, which are estimated along the way."""

    def __init__(self, entries: Entries, cells: Side) -> None:
        self.entries, size = entries, cells.means.shape[1]
        require_memory(
            16 * sum(entries.shape) * cells.moments.shape[1],
            f"A fit of {size - 1} components to {entries.shape[1]:,} variables",
            "Use fewer variables or components.",
        )
        self.weights = entries.over_cells(np.ones(entries.shape[0]), "weights").astype(np.float64)
        self.total = max(entries.squares, 1e-12)
        self.noise = self.total / entries.n_entries
        self.prior = np.eye(size) * self.total / self.weights.sum() / size

    def fit(self, cells: Side, rounds: int = 1) -> Side:
        entries, square = self.entries, _square(len(self.prior))
        grams, sums = entries.over_cells(cells.moments, "weights"), entries.over_cells(cells.means)
        for _ in range(rounds):
            columns = _solve(grams, sums, _ridge(self.prior, self.noise), self.noise, entries.n_jobs)
            self.prior = columns.mean_moments(self.weights)
            # The intercept is free: it only mends the centring.
            self.prior[-1, :] = self.prior[:, -1] = 0
            self.prior[-1, -1] = 1
            products = np.einsum("ij,ij->j", grams, columns.moments, dtype=np.float64)[square].sum()
            left = self.total - 2 * np.einsum("ij,ij->", sums, columns.means, dtype=np.float64) + products
            self.noise = max(left, 1e-4 * self.total) / entries.n_entries
        return columns


def _square(size: int) -> np.ndarray:
    """For each element of a symmetric matrix, its place in the upper triangle."""
    square, upper = np.zeros((size, size), dtype=np.intp), np.triu_indices(size)
    square[upper] = square.T[upper] = np.arange(len(upper[0]))
    return square


def _ridge(prior: np.ndarray, noise: float) -> np.ndarray:
    return noise * np.linalg.inv(prior + np.diag(1e-6 * np.diag(prior) + 1e-30))


def _place_cells(grams: np.ndarray, sums: np.ndarray, ridge: np.ndarray, noise: float, n_jobs: int | None) -> Side:
    return _solve(grams, sums - grams[:, _square(sums.shape[1])[-1]], ridge, noise, n_jobs)


def _solve(grams: np.ndarray, sums: np.ndarray, ridge: np.ndarray, noise: float, n_jobs: int | None) -> Side:
    """Ridge regressions for as many coordinates as the ridge has; the rest are 1."""
    n_free, size = len(ridge), sums.shape[1]
    square, upper = _square(size)[:n_free, :n_free], np.triu_indices(size)
    means, moments = np.ones(sums.shape, dtype=np.float32), np.empty(grams.shape, dtype=np.float32)

    def solve(rows: slice) -> None:
        inverses = np.linalg.inv(grams[rows][:, square] + ridge)
        means[rows, :n_free] = np.einsum("ijk,ik->ij", inverses, sums[rows, :n_free])
        second = means[rows, :, None] * means[rows, None, :]
        second[:, :n_free, :n_free] += noise * inverses
        moments[rows] = second[:, *upper]

    list(map_ordered(solve, groups_within(np.full(len(sums), size**2), _SOLVED_AT_ONCE), n_jobs=n_jobs))
    return Side(means, moments)
