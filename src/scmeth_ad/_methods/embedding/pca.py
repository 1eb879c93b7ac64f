"""Principal components of a matrix with gaps: fitted to some cells, and applied to any."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_matrix
from scipy.sparse.linalg import LinearOperator

from ..._support.checks import TooLittleDataError
from ..svd import truncated_svd
from .entries import Block, Entries, column_means
from .factors import Factors, fit_factors

_SPARE_COMPONENTS = 5
"""Gaps blur the spectrum, so the fit gets so many more components. It shrinks those that it does not need."""
_NOISE_SHARE = 0.25
"""A fitted component is kept if its variance is above this share of the noise's. The rest get no more than that."""
_OUTWEIGHS = 3
"""Batches then held three quarters of a line's variance. At 1, clusters and doublets are the same."""
_N_SEGMENTS = 32
"""The columns are cut into so many runs, and every other run makes one half of the genome."""


@dataclass(frozen=True)
class Placed:
    """Cells' components; half the difference between those from two halves of the genome; their summed weights."""

    scores: np.ndarray
    noise: np.ndarray
    coverage: np.ndarray


@dataclass(frozen=True)
class Embedding:
    """The map from a cell's entries and global level to its components.

    Entries are centred and scaled by column. They give the cell's `factors`, and its projections on the `spare`
    directions. `mixing` takes those, the global level and 1 to the components.
    """

    centres: np.ndarray
    scales: np.ndarray
    factors: Factors
    spare: np.ndarray
    mixing: np.ndarray

    @property
    def level_axis(self) -> np.ndarray:
        """How the components move with the global level."""
        return self.mixing[self.factors.means.shape[1] - 1]

    def transform(self, blocks: Iterable[Block], levels: np.ndarray, n_jobs: int | None) -> Placed:
        """Place any cells. Only one block of their entries is held at a time."""
        sums = (
            self._sums(Entries.of(block, self.centres[places], self.scales[places], n_jobs), places)
            for places, block in blocks
        )
        return self._mixed(self._features(sum(sums, next(sums)), levels, n_jobs))

    def _sums(self, entries: Entries, places: np.ndarray) -> np.ndarray:
        signs = (1 - 2 * (places * _N_SEGMENTS // len(self.centres) % 2))[:, None].astype(np.float32)
        projections = entries.over_columns(np.hstack([self.spare[places], self.spare[places] * signs]))
        of_factors = self.factors.sums(entries, places, signs)
        return np.column_stack([entries.cell_weights, entries.row_sums, projections, of_factors])

    def _features(self, sums: np.ndarray, levels: np.ndarray, n_jobs: int | None) -> Placed:
        coverage, row_sums, projections, of_factors = np.split(sums, [1, 3, 3 + 2 * self.spare.shape[1]], axis=1)
        fitted, fitted_noise = self.factors.scores(of_factors, coverage, n_jobs)
        spare, spare_noise = np.split(projections * _row_scales(row_sums), 2, axis=1)
        ones, zeros = np.ones(len(levels)), np.zeros(len(levels))
        features = np.column_stack([fitted, levels, spare, ones])
        return Placed(features, np.column_stack([fitted_noise, zeros, spare_noise, zeros]), coverage[:, 0])

    def _mixed(self, features: Placed) -> Placed:
        return Placed(features.scores @ self.mixing, features.noise @ self.mixing, features.coverage)


@dataclass(frozen=True)
class Components:
    """Uncorrelated scores and orthonormal loadings. The first `n_fitted` were fitted to the observed entries.

    `noise_variance` is what noise gives a typical cell along any one axis.
    """

    embedding: Embedding
    cells: Placed
    loadings: np.ndarray
    n_fitted: int
    total_variance: float
    noise_variance: float

    @property
    def variance(self) -> np.ndarray:
        return self.cells.scores.var(axis=0, ddof=1)

    def n_signal(self, level_noise: float) -> int:
        """The last fitted component that has four times the variance of its noise. Fitted noise has up to three."""
        of_level = level_noise * self.embedding.level_axis**2
        clear = (self.variance > 4 * (self.cells.noise.var(axis=0) + of_level))[: self.n_fitted]
        return int(np.flatnonzero(clear).max(initial=-1) + 1)

    def with_scores(self, scores: np.ndarray) -> "Components":
        """For cells whose batches have been moved together: the same space, turned to their principal axes.

        The lines along which the moves outweigh all else count as noise from here on. What is left there would pass
        for signal: a doublet of two donors lies far out, and so no longer between its two types.
        """
        fitted = slice(self.n_fitted)
        left, moves = (part[:, fitted] - part[:, fitted].mean(axis=0) for part in (scores, self.cells.scores - scores))
        sizes, lines = np.linalg.eigh(moves.T @ moves)
        is_moved = sizes > _OUTWEIGHS * ((left @ lines) ** 2).sum(axis=0)
        kept, rotation = lines[:, ~is_moved], np.eye(scores.shape[1])
        axes = np.linalg.eigh(kept.T @ left.T @ left @ kept)[1][:, ::-1]
        rotation[fitted, fitted] = np.hstack([kept @ axes, lines[:, is_moved]])
        rotation *= _signs(self.loadings @ rotation)
        scales = np.sqrt(_NOISE_SHARE * self.noise_variance / ((scores @ rotation).var(axis=0) + 1e-30)).clip(max=1)
        turn = rotation * np.where(np.arange(len(scales)) < len(axes), 1, scales)
        cells = Placed(scores @ turn, self.cells.noise @ turn, self.cells.coverage)
        embedding = replace(self.embedding, mixing=self.embedding.mixing @ turn)
        return replace(self, embedding=embedding, cells=cells, loadings=self.loadings @ rotation, n_fitted=len(axes))


def fit_embedding(
    matrix: csr_matrix,
    levels: np.ndarray,
    n_comps: int,
    *,
    overlap: float,
    alike: bool,
    rng: np.random.Generator,
    n_jobs: int | None,
) -> Components:
    """Components above the noise are fitted to the observed entries; the others keep their spectral estimate.

    `levels` is each cell's global level, and `overlap` the number of columns that hold the same call. `alike` says
    that the columns were picked for their noise, in cells in which a test has found no structure.
    """
    n_cells, n_columns = matrix.shape
    centres, totals = column_means(matrix)
    # Every column gets the same weight in all, so a faint difference in a wide region counts like a clear, short one.
    scales = np.sqrt(np.where(totals > 0, totals / max(totals.mean(), 1e-30), 1))
    entries = Entries.of(matrix, centres, scales, n_jobs)
    if n_comps < 1 or entries.squares + levels.var() < 1e-10:
        raise TooLittleDataError(
            f"None of the {n_columns:,} variables differs between two of the {n_cells:,} cells, so there are no "
            "components. Use more cells, or larger regions."
        )
    most = max(n_comps, 10)
    cells, squares, columns, n_clear = _spectrum(entries, most + _SPARE_COMPONENTS, overlap, rng)
    n_factors = n_clear + min(_SPARE_COMPONENTS, n_cells // 20) if n_clear and not alike else n_clear
    n_factors = min(n_factors, most, n_cells - 1, int((squares > 1e-6 * squares[0]).sum()))
    factors = fit_factors(entries, cells[:, :n_factors])
    embedding = Embedding(centres, scales, factors, columns[:, :n_comps].astype(np.float32), np.empty(0))
    features = embedding._features(embedding._sums(entries, np.arange(n_columns)), levels, n_jobs)

    # The variance that noise gives the scores of a typical cell along any one axis.
    noise = entries.squares / max(entries.n_entries - n_columns, n_cells) * n_columns / entries.cell_weights.mean()
    scores, loadings = _principal_axes(features.scores[:, :n_factors], factors.means[:, :-1])
    # The global level moves every column, so a small drift would add up to the largest component. It may match the
    # largest other one only if it accounts for a quarter of a read's variance, as between 2i and serum cells.
    explained = levels.var() / max(levels.mean() * (1 - levels.mean()), 1e-12)
    largest = max(4 * noise, min(4 * explained, 1) * scores.var(axis=0).max(initial=0))
    response = scales * min(1, np.sqrt(largest / max(levels.var() * scales @ scales, 1e-30))) if noise else scales
    scores, loadings = _principal_axes(np.column_stack([scores, levels]), np.column_stack([loadings, response]))
    least = _NOISE_SHARE * noise
    n_fitted = min(int((scores.var(axis=0) > max(least, 1e-12)).sum()), n_comps)

    spread = np.sqrt(least * n_cells * squares[n_fitted:n_comps] / max(squares[n_fitted:].max(initial=0), 1e-30))
    fixed, spare = np.column_stack([np.ones(n_cells), scores[:, :n_fitted]]), features.scores[:, n_factors + 1 : -1]
    scores = np.hstack([fixed[:, 1:], _orthogonal_to(fixed, spare[:, n_fitted:]) * spread])
    loadings = np.hstack([loadings[:, :n_fitted], _orthogonal_to(loadings[:, :n_fitted], columns[:, n_fitted:n_comps])])
    mixing = np.linalg.lstsq(features.scores, scores * _signs(loadings), rcond=1e-7)[0]
    embedding = replace(embedding, mixing=mixing)
    total = max(entries.squares / totals.mean() + levels.var() * response @ response, scores.var(axis=0, ddof=1).sum())
    return Components(embedding, embedding._mixed(features), loadings * _signs(loadings), n_fitted, total, noise)


def _signs(loadings: np.ndarray) -> np.ndarray:
    return np.where(loadings.max(axis=0) >= -loadings.min(axis=0), 1, -1)


def _row_scales(row_sums: np.ndarray) -> np.ndarray:
    """To unit length; a little less for a cell with few entries, which would be a component of its own."""
    return np.sqrt(row_sums[:, 1:] / (row_sums[:, 1:] + 1) / np.maximum(row_sums[:, :1], 1e-12))


def _spectrum(
    entries: Entries, n_comps: int, overlap: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray, int]:
    """Cells, squared singular values and columns, with rows scaled so that noise is alike in deep and shallow cells.

    Last, how many lie above the upper end of the Marchenko-Pastur law for what the larger ones leave.
    """
    scales = _row_scales(entries.row_sums)
    operator = LinearOperator(
        entries.shape,
        matvec=lambda vector: scales[:, 0] * entries.over_columns(vector.ravel()),
        rmatvec=lambda vector: entries.over_cells(scales[:, 0] * vector.ravel()),
        matmat=lambda vectors: scales * entries.over_columns(vectors),
        rmatmat=lambda vectors: entries.over_cells(scales * vectors),
        dtype=np.float64,
    )
    cells, values, columns = truncated_svd(operator, n_comps, rng)
    by_cell, by_column = entries.row_sums[:, 0] * scales[:, 0] ** 2, entries.over_cells(scales[:, 0] ** 2, "squared")
    total, found, squares = by_cell.sum() + 1e-30, np.arange(len(values)), values**2
    n_cells, n_columns = (total**2 / (sums @ sums.astype(float) + 1e-30) for sums in (by_cell, by_column))
    spread = (np.maximum(n_cells - 1 - found, 1) ** -0.5 + np.maximum(n_columns / overlap - found, 1) ** -0.5) ** 2
    # Noise overshoots the end a little, and one fitted component of it hid the gap between real 2i and serum cells.
    edges = 1.05 * np.maximum(spread * (total - squares.cumsum() + squares), 1e-5 * total)
    return (
        cells * _signs(columns),
        squares,
        columns * _signs(columns),
        int(np.logical_and.accumulate(squares > edges).sum()),
    )


def _principal_axes(scores: np.ndarray, loadings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The PCA of `scores @ loadings.T`, without forming it."""
    basis, triangle = np.linalg.qr(loadings.astype(np.float64))
    left, values, right = np.linalg.svd((scores - scores.mean(axis=0, dtype=float)) @ triangle.T, full_matrices=False)
    return left * values, basis @ right.T


def _orthogonal_to(fixed: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    basis, triangle = np.linalg.qr(np.hstack([fixed, vectors]))
    return (basis * np.where(np.diag(triangle) < 0, -1, 1))[:, fixed.shape[1] :]
