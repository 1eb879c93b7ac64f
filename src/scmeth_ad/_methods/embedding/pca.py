"""Principal components of a matrix with gaps."""

from dataclasses import dataclass

import numpy as np

from .entries import Entries
from .factors import fit_factors
from .spectrum import Scaled

_SPARE_COMPONENTS = 5
_NOISE_SHARE = 0.25
"""A fitted component is kept if its variance is above this share of the noise's. The rest get no more than that."""


@dataclass(frozen=True)
class Embedding:
    """Uncorrelated scores, orthonormal loadings, and how many leading components stand out from noise."""

    scores: np.ndarray
    loadings: np.ndarray
    variance: np.ndarray
    variance_ratio: np.ndarray
    n_signal: int


def embed(
    entries: Entries, levels: np.ndarray, n_comps: int, overlap: float, rng: np.random.Generator, *, alike: bool
) -> Embedding:
    """Components above the noise are fitted to the observed entries; the others keep their spectral estimate.

    `levels` is each column's mean methylation, and `overlap` the number of columns that hold the same call.
    `alike` says that a test has found no structure in these cells.
    """
    n_cells = entries.shape[0]
    spectrum = Scaled(entries).spectrum(max(n_comps, 10) + _SPARE_COMPONENTS, rng, overlap=overlap)
    # Gaps blur the spectrum, so the fit gets spare components. It shrinks those that it does not need.
    # In cells that are alike, the columns were picked for their noise, which spare components would fit.
    n_spare = 0 if alike else min(_SPARE_COMPONENTS, n_cells // 20)
    n_fitted = min(spectrum.n_signal + n_spare, max(n_comps, 10), n_cells - 1)
    n_fitted = min(n_fitted, int((spectrum.squares > 1e-6 * spectrum.squares[0]).sum()))
    # Columns count by their evidence, so that one that few cells cover does not steer the axes.
    importance = np.sqrt(entries.column_weights / entries.column_weights.mean())
    # The variance that noise gives the scores of a typical cell along any one axis.
    noise = entries.unit_variance * entries.shape[1] / entries.cell_weights.mean()

    scores, loadings = np.empty((n_cells, 0)), np.empty((entries.shape[1], 0))
    if spectrum.n_signal:
        depth = entries.cell_weights + 0.2 * entries.cell_weights.mean()
        scores, loadings = fit_factors(entries, spectrum.cells[:, :n_fitted] / np.sqrt(depth)[:, None])
        scores, loadings = _principal_axes(scores, loadings * importance[:, None])
        scores, loadings = _limit_level(scores, loadings, levels * (1 - levels) * importance, noise)
        noise = min(_NOISE_SHARE * noise, scores[:, 0].var() / 2)
        kept = scores.var(axis=0) > noise
        scores, loadings = scores[:, kept], loadings[:, kept]

    n_signal = scores.shape[1]
    rest = slice(n_signal, max(n_comps, n_signal))
    ones = np.ones((n_cells, 1))
    spread = np.sqrt(noise * n_cells * spectrum.squares[rest] / max(spectrum.squares[rest].max(initial=0), 1e-30))
    scores = np.hstack([scores, _orthogonal_to(np.hstack([ones, scores]), spectrum.cells[:, rest]) * spread])
    loadings = np.hstack([loadings, _orthogonal_to(loadings, spectrum.columns[:, rest])])
    variance = scores.var(axis=0, ddof=1)
    total = max(entries.column_squares.sum() / entries.column_weights.mean(), variance.sum())
    signs = np.where(loadings.max(axis=0) >= -loadings.min(axis=0), 1, -1)
    return Embedding(
        (scores * signs)[:, :n_comps],
        (loadings * signs)[:, :n_comps],
        variance[:n_comps],
        variance[:n_comps] / total,
        min(n_signal, n_comps),
    )


def _principal_axes(scores: np.ndarray, loadings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The PCA of `scores @ loadings.T`, without forming it."""
    basis, triangle = np.linalg.qr(loadings.astype(np.float64))
    left, values, right = np.linalg.svd((scores - scores.mean(axis=0, dtype=float)) @ triangle.T, full_matrices=False)
    return left * values, basis @ right.T


def _limit_level(
    scores: np.ndarray, loadings: np.ndarray, response: np.ndarray, noise: float
) -> tuple[np.ndarray, np.ndarray]:
    """Keep the global level as one feature, which cannot drown the others.

    It moves every column, each by its `response`, so a small drift would add up to the largest component.
    """
    direction = response / max(np.linalg.norm(response), 1e-30)
    along = direction @ loadings
    others = _principal_axes(scores, loadings - np.outer(direction, along))[0]
    limit, variance = max(others[:, 0].var() / 2, 4 * noise), (scores @ along).var()
    if variance <= limit:
        return scores, loadings
    return _principal_axes(scores, loadings - (1 - np.sqrt(limit / variance)) * np.outer(direction, along))


def _orthogonal_to(fixed: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    basis, triangle = np.linalg.qr(np.hstack([fixed, vectors]))
    return (basis * np.where(np.diag(triangle) < 0, -1, 1))[:, fixed.shape[1] :]
