"""Whether a region splits the cells as the rest of the genome does.

At low coverage one region says little about which cells belong together, but other regions do. The cells' components
are learnt without the region's part of the genome, so that its own noise cannot confirm itself.
"""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
from scipy.sparse import csr_matrix, vstack
from threadpoolctl import threadpool_limits

from ..._genome.intervals import Intervals
from ..._model.dependence import FAR
from ..embedding.entries import with_data
from ..selection import best_apart
from ..svd import truncated_svd
from .cells import RegionCells

MAX_REGIONS, MAX_COMPONENTS = 2000, 30
"""Bounds on the time: the regions that describe the cells, and the components that are sought in them."""

_GUIDE_PVALUE = 0.1
"""A region's weight in the components falls to 0 at this p-value. With equal weights, 8 types give a third less."""
_N_FOLDS = 12
"""With 6, a tenth less is found at low coverage."""
_CLEARANCE = 1.05
"""The largest singular value of noise varies by a few percent: at 1, identical cells get components."""

Residuals = list[csr_matrix]
"""Regions x cells: sums of residuals, the same less the cells' drift, and their variances."""
Reader = Callable[[Callable[[Residuals], Any], np.ndarray], Iterable[tuple[np.ndarray, Any]]]
"""Applies a function to the residuals of the regions at some places, a few at a time, and gives (places, result)."""


def residuals_of(cells: RegionCells) -> Residuals:
    """`sum(w (f - m))`, weighted down as far as the spread between cells adds to its variance."""
    posteriors, variances, noise = cells.posteriors, cells.variances, cells.noise
    assert noise
    powers = posteriors.successes + posteriors.failures, cells.expected, cells.expected - variances
    drifts = sum(curve[cells.rows] * power for curve, power in zip(noise.curves.T, powers, strict=True))
    sums, scale = posteriors.successes - cells.expected, 1 / (1 + noise.spread**2 * variances)
    pattern = cells.rows.astype(np.int32), posteriors.indptr.astype(np.int32)
    shape = len(posteriors.n_cells), len(noise.curves)
    return [csr_matrix((scale * x, *pattern), shape, np.float32) for x in (sums, sums - drifts, variances)]


def most_significant(regions: Intervals, pvalues: np.ndarray, most: int) -> np.ndarray:
    """Places of the best regions that overlap no better one, best first."""
    return best_apart(regions, -np.log(np.maximum(pvalues, np.finfo(float).tiny)).round(4))[:most]


def cell_components(matrix: csr_matrix, n_comps: int) -> tuple[np.ndarray, np.ndarray]:
    """Cells x components, and their singular values, of a regions x cells matrix."""
    vectors, values, _ = truncated_svd(matrix.T, n_comps, np.random.default_rng(0))
    kept = np.flatnonzero(values > 1e-6 * values[0])
    return vectors[:, kept], values[kept]


def shared_pvalues(
    read: Reader, regions: Intervals, own_pvalues: np.ndarray, may_guide: np.ndarray, cell_order: np.ndarray
) -> np.ndarray:
    """P-values of a score test against the cells' components; NaN where the rest of the genome has none.

    Only regions of the mask `may_guide` make components. `cell_order` must not depend on the data set's order.
    """
    pvalues = np.full(len(regions), np.nan)
    hopeful = np.flatnonzero(may_guide & (own_pvalues < _GUIDE_PVALUE))
    guides = hopeful[most_significant(regions[hopeful], own_pvalues[hopeful], MAX_REGIONS)]
    if len(guides) < 2:
        return pvalues
    places, parts = zip(*read(_evenly_scaled, guides), strict=True)
    order = np.argsort(np.concatenate(places))
    guides, matrix = np.sort(guides), vstack(parts, format="csr")[order]
    matrix.data *= np.repeat(1 - own_pvalues[guides] / _GUIDE_PVALUE, np.diff(matrix.indptr))
    with threadpool_limits(1):
        n_comps = _count_components(matrix[:, cell_order])
        folds = np.array_split(np.lexsort((regions.ends, regions.starts)), min(_N_FOLDS, len(regions)))
        for fold in folds if n_comps else []:
            first, last = regions.starts[fold].min() - FAR, regions.ends[fold].max() + FAR
            outside = (regions.ends[guides] <= first) | (regions.starts[guides] >= last)
            if outside.any():
                components = cell_components(matrix[outside], n_comps)[0]
                for at, found in read(partial(score_test, components), fold):
                    pvalues[at] = found
    return np.where(np.isnan(own_pvalues), np.nan, pvalues)


def score_test(components: np.ndarray, residuals: Residuals) -> np.ndarray:
    """For each row r with variances V, the chi-squared tail of `r' X (X' V X)^-1 X' r`, less that of the mean alone.

    X is a constant and the components. The lesser of two statistics counts, because taking the drift out must not put
    a difference into a region that has none: beside broad domains, 6% of those would get p < 0.05, and not 2%.
    """
    from scipy.special import chdtrc

    (n_cells, n_comps), (plain, less_drift, variances) = components.shape, residuals
    design = np.column_stack([np.ones(n_cells), components * np.sqrt(n_cells)])
    variances, information = variances.astype(float), np.empty((plain.shape[0], n_comps + 1, n_comps + 1))
    for i in range(n_comps + 1):
        information[:, i, i:] = information[:, i:, i] = variances @ (design[:, i:] * design[:, i, None])
    information += (1e-6 * information[:, :1, :1] + 1e-12) * np.eye(n_comps + 1)
    scores = np.stack([plain @ design, less_drift @ design], axis=2)
    statistics = (scores * np.linalg.solve(information, scores)).sum(axis=1) - scores[:, 0] ** 2 / information[:, :1, 0]
    return np.maximum(chdtrc(n_comps, statistics.min(axis=1).clip(min=0)), 1e-300)


def _count_components(matrix: csr_matrix) -> int:
    """How many components stand out from those of the same entries with random signs (Hong et al. 2020)."""
    flipped = matrix.sorted_indices()
    flipped.data *= np.random.default_rng(0).choice([-1.0, 1.0], flipped.nnz)
    values, noise = (cell_components(part, MAX_COMPONENTS)[1] for part in (matrix, flipped))
    return int((values > _CLEARANCE * noise.max(initial=0)).sum())


def _evenly_scaled(residuals: Residuals) -> csr_matrix:
    """Each region with the same variance per covered cell. Unscaled, 8 types give a tenth less."""
    _, less_drift, variances = residuals
    n_covered = np.diff(variances.indptr)
    scales = np.sqrt(variances @ np.ones(variances.shape[1]) / n_covered)
    return with_data(less_drift, less_drift.data / np.repeat(scales, n_covered))
