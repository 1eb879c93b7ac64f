"""Whether a region splits the cells as the rest of the genome does.

At low coverage one region says little about which cells belong together, but other regions do. The cells' components
are learnt without the region's part of the genome, so that its own noise cannot confirm itself.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_matrix, vstack

from ..._genome.intervals import Intervals
from .components import best_apart, count_components, leading_components
from .discount import MARGIN, Discount

_N_FOLDS = 12
_MAX_GUIDES = 2000
_GUIDE_PVALUE = 0.1
_HALF_WEIGHT_PVALUE = 0.04
_CLEAR_DRIFT = 0.15
_MOST_DEVIATIONS = 3
_SATURATING_VARIANCE = 2


@dataclass(frozen=True)
class ResidualSums:
    """Weighted sums of calls minus their sites' means, as regions x cells in the layout of a CSR matrix."""

    indptr: np.ndarray
    rows: np.ndarray
    plain: np.ndarray
    without_drift: np.ndarray
    variance: np.ndarray

    @classmethod
    def of(
        cls, indptr: np.ndarray, rows: np.ndarray, sums: np.ndarray, variance: np.ndarray, shifts: np.ndarray
    ) -> "ResidualSums":
        """From each entry's sum, its binomial variance, and the shift of its cell's global level."""
        # A state is worth only so many reads, however deeply one cell is read.
        scale = 1 / (1 + variance / _SATURATING_VARIANCE)
        without_drift = scale * (sums - variance * shifts)
        # One stray read on an island must not count as many standard deviations.
        variance = np.maximum(scale**2 * variance, (without_drift / _MOST_DEVIATIONS) ** 2)
        values = (array.astype(np.float32) for array in (scale * sums, without_drift, variance))
        return cls(indptr.astype(np.int32), rows.astype(np.int32), *values)

    def matrix(self, values: np.ndarray, regions: np.ndarray, n_cells: int) -> csr_matrix:
        return csr_matrix((values, self.rows, self.indptr), shape=(len(self.indptr) - 1, n_cells))[regions].astype(
            float
        )


def shared_pvalues(
    blocks: Sequence[tuple[np.ndarray, ResidualSums]],
    regions: Intervals,
    own_pvalues: np.ndarray,
    cell_order: np.ndarray,
    discount: Discount,
) -> np.ndarray:
    """P-values of a score test against the cells' components; NaN where the rest of the genome has none.

    Each block comes with its regions' places. `cell_order` is any order that does not depend on the data set's.
    """
    pvalues = np.full(len(regions), np.nan)
    hopeful = np.flatnonzero(own_pvalues < _GUIDE_PVALUE)
    guides = hopeful[best_apart(regions[hopeful], own_pvalues[hopeful], _MAX_GUIDES)]
    if len(guides) < 2:
        return pvalues
    matrix = _guide_matrix(blocks, guides, len(cell_order))
    matrix.data /= np.repeat(1 + own_pvalues[guides] / _HALF_WEIGHT_PVALUE, np.diff(matrix.indptr))
    n_components = count_components(matrix[:, cell_order])
    if not n_components:
        return pvalues
    # Clear drift is fitted in each region, as it need not move all sites alike. Slight drift may be the types' own.
    known = np.column_stack([np.ones(len(cell_order)), discount.shifts])[:, : 1 + (discount.drift > _CLEAR_DRIFT)]
    for fold in np.array_split(np.lexsort((regions.ends, regions.starts)), min(_N_FOLDS, len(regions))):
        first, last = regions.starts[fold].min() - MARGIN, regions.ends[fold].max() + MARGIN
        outside = (regions.ends[guides] <= first) | (regions.starts[guides] >= last)
        if not outside.any():
            continue
        components = leading_components(matrix[outside], n_components)[0]
        in_fold = np.zeros(len(regions), dtype=bool)
        in_fold[fold] = True
        for places, block in blocks:
            if len(mine := np.flatnonzero(in_fold[places])):
                pvalues[places[mine]] = _score_test(block, mine, known, components)
    return np.where(np.isnan(own_pvalues), np.nan, pvalues)


def _guide_matrix(blocks: Sequence[tuple[np.ndarray, ResidualSums]], guides: np.ndarray, n_cells: int) -> csr_matrix:
    """The residuals of these regions, in their order, each scaled to the same variance per covered cell."""
    parts, found = [], []
    for places, block in blocks:
        mine = np.flatnonzero(np.isin(places, guides))
        part = block.matrix(block.without_drift, mine, n_cells)
        n_covered = np.diff(part.indptr)
        variance = block.matrix(block.variance, mine, n_cells) @ np.ones(n_cells) / n_covered
        part.data /= np.repeat(np.sqrt(variance), n_covered)
        parts.append(part)
        found.append(places[mine])
    return vstack(parts, format="csr")[np.argsort(np.concatenate(found))[np.argsort(np.argsort(guides))]]


def _score_test(block: ResidualSums, regions: np.ndarray, known: np.ndarray, components: np.ndarray) -> np.ndarray:
    from scipy.special import chdtrc

    n_cells, n_components = components.shape
    design = np.column_stack([known, components * np.sqrt(n_cells)])
    variance = block.matrix(block.variance, regions, n_cells)
    information = np.stack([variance @ (design * column[:, None]) for column in design.T], axis=1)
    information += (1e-6 * information[:, :1, :1] + 1e-12) * np.eye(design.shape[1])
    scores = np.stack([block.matrix(sums, regions, n_cells) @ design for sums in (block.plain, block.without_drift)], 2)
    by_all, by_known = (
        (scores[:, :n] * np.linalg.solve(information[:, :n, :n], scores[:, :n])).sum(axis=1)
        for n in (design.shape[1], known.shape[1])
    )
    # Taking the drift out must not put a difference into a region that has none.
    return np.maximum(chdtrc(n_components, (by_all - by_known).min(axis=1).clip(min=0)), 1e-300)
