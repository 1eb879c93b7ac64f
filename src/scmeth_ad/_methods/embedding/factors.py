"""A low-rank fit to the observed entries alone: variational Bayesian PCA (Ilin and Raiko 2010).

An entry is `scores[cell] @ loadings[column] + intercept[column]`, plus noise of variance `noise / weight`. Cells
and columns are fitted in turn, and each side allows for the uncertainty of the other.
"""

from dataclasses import dataclass

import numpy as np

from ..._genome.spans import groups_within
from ..._support.memory import require_memory
from ..._support.parallel import map_ordered
from .entries import Entries

_WORK = 2**31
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
    def known(cls, scores: np.ndarray) -> "Side":
        means = np.column_stack([scores, np.ones(len(scores))])
        first, second = np.triu_indices(means.shape[1])
        return cls(means, means[:, first] * means[:, second])


def fit_factors(entries: Entries, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Scores and loadings, improved from these first scores."""
    cells = Side.known(scores / scores.std(axis=0))
    cost = entries.n_entries * cells.moments.shape[1] + 40 * sum(entries.shape) * cells.moments.shape[1]
    model = _Model(entries, cells)
    for _ in range(int(np.clip(_WORK // (4 * cost), 2, 10))):
        columns = model.fit_columns(cells)
        cells = model.fit_cells(columns)
    return cells.means[:, :-1], columns.means[:, :-1]


def regress_columns(entries: Entries, scores: np.ndarray) -> np.ndarray:
    """Each column's slopes on the scores and then its intercept, shrunk by a prior that all columns share."""
    spread = np.append(scores.std(axis=0), 1)
    spread[spread == 0] = 1
    cells = Side.known(scores / spread[:-1])
    return _Model(entries, cells).fit_columns(cells, rounds=8).means / spread


class _Model:
    """The noise and the two priors, which are estimated along the way."""

    def __init__(self, entries: Entries, cells: Side) -> None:
        self.entries, self.size = entries, cells.means.shape[1]
        require_memory(
            16 * sum(entries.shape) * cells.moments.shape[1],
            f"A fit of {self.size - 1} components to {entries.shape[1]:,} variables",
            "Use fewer variables or components.",
        )
        self.upper = np.triu_indices(self.size)
        self.square = np.zeros((self.size, self.size), dtype=np.intp)
        self.square[self.upper] = self.square.T[self.upper] = np.arange(len(self.upper[0]))
        self.total = max(entries.column_squares.sum(), 1e-12)
        self.noise = entries.unit_variance
        self.cell_prior = np.eye(self.size - 1)
        self.column_prior = np.eye(self.size) * self.total / entries.column_weights.sum() / self.size

    def fit_columns(self, cells: Side, rounds: int = 1) -> Side:
        grams, sums = self.entries.over_cells(cells.moments, "weights"), self.entries.over_cells(cells.means)
        for _ in range(rounds):
            columns = self._solve(grams, sums, self.column_prior, self.size)
            self.column_prior = self._mean_moments(columns, self.entries.column_weights)
            # The intercept is free: it only mends the centring.
            self.column_prior[-1, :] = self.column_prior[:, -1] = 0
            self.column_prior[-1, -1] = 1
            products = np.einsum("ij,ij->j", grams, columns.moments, dtype=np.float64)[self.square].sum()
            left = self.total - 2 * np.einsum("ij,ij->", sums, columns.means, dtype=np.float64) + products
            self.noise = max(left, 1e-4 * self.total) / self.entries.n_entries
        return columns

    def fit_cells(self, columns: Side) -> Side:
        grams, sums = self.entries.over_columns(columns.moments, "weights"), self.entries.over_columns(columns.means)
        cells = self._solve(grams, sums - grams[:, self.square[-1]], self.cell_prior, self.size - 1)
        self.cell_prior = self._mean_moments(cells, self.entries.cell_weights)[:-1, :-1]
        return cells

    def _mean_moments(self, side: Side, weights: np.ndarray) -> np.ndarray:
        return ((weights / weights.sum()).astype(np.float32) @ side.moments)[self.square].astype(np.float64)

    def _solve(self, grams: np.ndarray, sums: np.ndarray, prior: np.ndarray, n_free: int) -> Side:
        """Ridge regressions for the first `n_free` coordinates; the rest are 1."""
        precision = self.noise * np.linalg.inv(prior + 1e-6 * np.diag(np.diag(prior)) + 1e-30 * np.eye(n_free))
        means, moments = np.ones(sums.shape, dtype=np.float32), np.empty(grams.shape, dtype=np.float32)

        def solve(rows: slice) -> None:
            inverses = np.linalg.inv(grams[rows][:, self.square[:n_free, :n_free]] + precision)
            means[rows, :n_free] = np.einsum("ijk,ik->ij", inverses, sums[rows, :n_free])
            second = means[rows, :, None] * means[rows, None, :]
            second[:, :n_free, :n_free] += self.noise * inverses
            moments[rows] = second[:, *self.upper]

        groups = groups_within(np.full(len(sums), self.size**2), _SOLVED_AT_ONCE)
        list(map_ordered(solve, groups, n_jobs=self.entries.n_jobs))
        return Side(means, moments)
