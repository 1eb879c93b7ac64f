"""Whether a region splits the cells as the rest of the genome does.

At low coverage one region says little about which cells belong together, but other regions do. The cells' components
are learnt without the region's part of the genome, so that its own noise cannot confirm itself.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_matrix, vstack
from threadpoolctl import threadpool_limits

from ..._genome.intervals import Intervals
from ..._model.dependence import FAR
from ..selection import best_apart
from ..svd import truncated_svd
from .noise import MOST_NOISE

MAX_REGIONS, MAX_COMPONENTS = 2000, 30
"""Bounds on the time: the regions that describe the cells, and the components that are sought in them."""

_GUIDE_PVALUE = 0.1
"""A region's weight in the components falls to 0 at this p-value. With equal weights, 8 types give a third less."""
_N_FOLDS = 12
"""With 6, a tenth less is found at low coverage."""
_CLEARANCE = 1.05
"""The largest singular value of noise varies by a few percent between draws."""


@dataclass(frozen=True)
class Residuals:
    """Sums of residuals as regions x cells, laid out like a CSR matrix: plain, less drift, and their variance."""

    indptr: np.ndarray
    rows: np.ndarray
    values: np.ndarray

    @classmethod
    def of(
        cls,
        indptr: np.ndarray,
        rows: np.ndarray,
        sums: np.ndarray,
        drifts: np.ndarray,
        variances: np.ndarray,
        spread: float,
    ) -> "Residuals":
        """From `RegionCells.residuals`, and the `spread` in logits that noise adds to the variances."""
        scale = 1 / (1 + MOST_NOISE**2 * variances)  # a state is worth only so many reads, however deep the cell
        values = [scale * sums, scale * (sums - drifts), scale**2 * variances * (1 + spread**2 * variances)]
        return cls(indptr.astype(np.int32), rows.astype(np.int32), np.array(values, dtype=np.float32))

    def matrices(self, regions: np.ndarray, n_cells: int) -> list[csr_matrix]:
        shape = len(self.indptr) - 1, n_cells
        return [csr_matrix((values, self.rows, self.indptr), shape)[regions].astype(float) for values in self.values]


Blocks = Sequence[tuple[np.ndarray, Residuals]]
"""Residuals, each with its regions' places."""


def most_significant(regions: Intervals, pvalues: np.ndarray, most: int) -> np.ndarray:
    """Places of the best regions that overlap no better one, best first."""
    return best_apart(regions, -np.log(np.maximum(pvalues, np.finfo(float).tiny)).round(4))[:most]


def cell_components(matrix: csr_matrix, n_comps: int) -> tuple[np.ndarray, np.ndarray]:
    """Cells x components, and their singular values, of a regions x cells matrix."""
    vectors, values, _ = truncated_svd(matrix.T, n_comps, np.random.default_rng(0))
    kept = np.flatnonzero(values > 1e-6 * values[0])
    return vectors[:, kept], values[kept]


def shared_pvalues(
    blocks: Blocks, regions: Intervals, own_pvalues: np.ndarray, may_guide: np.ndarray, cell_order: np.ndarray
) -> np.ndarray:
    """P-values of a score test against the cells' components; NaN where the rest of the genome has none.

    Only regions of the mask `may_guide` make components. `cell_order` must not depend on the data set's order.
    """
    pvalues, n_cells = np.full(len(regions), np.nan), len(cell_order)
    hopeful = np.flatnonzero(may_guide & (own_pvalues < _GUIDE_PVALUE))
    guides = hopeful[most_significant(regions[hopeful], own_pvalues[hopeful], MAX_REGIONS)]
    if len(guides) < 2:
        return pvalues
    matrix = _guide_matrix(blocks, guides, n_cells)
    matrix.data *= np.repeat(1 - own_pvalues[guides] / _GUIDE_PVALUE, np.diff(matrix.indptr))
    with threadpool_limits(1):
        n_comps = _count_components(matrix[:, cell_order])
        folds = np.array_split(np.lexsort((regions.ends, regions.starts)), min(_N_FOLDS, len(regions)))
        for fold in folds if n_comps else []:
            first, last = regions.starts[fold].min() - FAR, regions.ends[fold].max() + FAR
            outside = (regions.ends[guides] <= first) | (regions.starts[guides] >= last)
            if not outside.any():
                continue
            components, in_fold = cell_components(matrix[outside], n_comps)[0], np.zeros(len(regions), dtype=bool)
            in_fold[fold] = True
            for places, block in blocks:
                if len(mine := np.flatnonzero(in_fold[places])):
                    pvalues[places[mine]] = score_test(components, *block.matrices(mine, n_cells))
    return np.where(np.isnan(own_pvalues), np.nan, pvalues)


def score_test(components: np.ndarray, plain: csr_matrix, less_drift: csr_matrix, variances: csr_matrix) -> np.ndarray:
    """For each row r with variances V, the chi-squared tail of `r' X (X' V X)^-1 X' r`, less that of the mean alone.

    X is a constant and the components. The lesser of two statistics counts, because taking the drift out must not put
    a difference into a region that has none.
    """
    from scipy.special import chdtrc

    n_cells, n_comps = components.shape
    design = np.column_stack([np.ones(n_cells), components * np.sqrt(n_cells)])
    information = np.stack([variances @ (design * column[:, None]) for column in design.T], axis=1)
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


def _guide_matrix(blocks: Blocks, guides: np.ndarray, n_cells: int) -> csr_matrix:
    """The residuals of these regions, in their order, each scaled to the same variance per covered cell."""
    parts, found = [], []
    for places, block in blocks:
        mine = np.flatnonzero(np.isin(places, guides))
        _, part, variances = block.matrices(mine, n_cells)
        n_covered = np.diff(part.indptr)
        part.data /= np.repeat(np.sqrt(variances @ np.ones(n_cells) / n_covered), n_covered)
        parts.append(part)
        found.append(places[mine])
    return vstack(parts, format="csr")[np.argsort(np.concatenate(found))[np.argsort(np.argsort(guides))]]
