"""Where a reference's groups of cells lie in a query from another donor and plate."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import block_diag
from scipy.special import softmax

from ..clusters.merging import Cells
from ..prototypes import Spread, pooled_covariance
from .projection import Projection

_LEVEL_SPREAD = 0.25
"""How far the global levels of two experiments may differ for no reason of type, in logits."""
_SHRINKAGE, _LEAST_KEPT = 0.1, 0.15
"""New cells lie this much nearer the centre along strong axes, give or take as much; along weak ones they keep this
share. Both are as in simulated types and real neurons."""
_WIDTHS = (0.1, 1, 16)
"""Cells of no known kind lie at the centre, as they have none of the markers; or anywhere; or far outside."""
_UNKNOWN = 0.1
"""The share of such cells a priori, which counts as three cells."""
_PRIOR_CELLS = 30
"""The reference's mix counts as so many cells, or a sorted query would settle on one of two alike groups."""
_ROUNDS = 15


@dataclass(frozen=True)
class Fit:
    """The groups' centres and spread, and the query's offset. The last `shares` are of cells in none of the groups."""

    centres: np.ndarray
    spread: Spread
    elsewhere: list[Spread]
    offset: np.ndarray
    shares: np.ndarray

    def chances(self, cells: Cells) -> np.ndarray:
        """Cells x shares."""
        parts = [(self.spread, self.centres), *((wide, np.zeros((1, len(self.offset)))) for wide in self.elsewhere)]
        logs = [
            spread.log_kernel(spread.squares(cells, centres + self.offset)) + spread.log_scales(cells.depths)[:, None]
            for spread, centres in parts
        ]
        return softmax(np.hstack(logs) + np.log(self.shares), axis=1)


def fit_query(reference: Cells, groups: np.ndarray, levels: np.ndarray, query: Cells, projection: Projection) -> Fit:
    """Estimate the query's offset, shrinkage and mix of groups. `levels` are the reference's global ones, centred.

    What a donor or plate does to one half of the genome is independent of what it does to the other. So the query's
    mean difference between the halves shows how large an offset can be, and an unknown class is not moved further.

    The reference's regions and axes were fitted to its own noise too, so new cells lie nearer the centre, most of all
    along weak axes (Lee et al. 2010, Ann Stat 38:3605). The global level was not fitted, and does not shrink.
    """
    members, size = np.eye(groups.max() + 1)[groups], reference.places.shape[1]
    centres, sizes, within = reference.centres(groups), members.sum(axis=0), pooled_covariance(reference, members)
    axis, mean = projection.embedding.level_axis[:size], projection.model.cells.powers[1]
    local = centres - np.outer(levels @ members / sizes, axis)
    variances = (reference.places - np.outer(levels, axis)).var(axis=0) + 1e-30
    kept = (1 - _SHRINKAGE) * (variances + _LEAST_KEPT * projection.overfit) / (variances + projection.overfit)
    expected = centres - (1 - kept) * local

    plate = np.mean(np.average(query.noise, axis=0, weights=query.depths) ** 2) + np.trace(within) / size / 100
    offsets = plate * np.eye(size) + (_LEVEL_SPREAD * mean * (1 - mean)) ** 2 * np.outer(axis, axis)
    prior = np.linalg.inv(block_diag(offsets, _SHRINKAGE**2 * (1 + np.eye(size))))
    # However many cells a group has, a plate does not move it quite as it moves the others.
    slack = plate / 4 * np.eye(size)
    moves = np.concatenate([np.eye(size) * by[:, None] for by in (np.ones_like(local), local)], axis=2)
    typical = np.append((1 - _UNKNOWN) * sizes / sizes.sum(), np.full(len(_WIDTHS), _UNKNOWN / len(_WIDTHS)))

    def improved(fit: Fit) -> Fit:
        for _ in range(_ROUNDS):
            chances = fit.chances(query)
            shares = (chances.sum(axis=0) + 3 * typical) / (len(chances) + 3)
            mix = chances.sum(axis=0)[: len(centres)] + _PRIOR_CELLS * sizes / sizes.sum()
            shares[: len(centres)] = shares[: len(centres)].sum() * mix / mix.sum()
            weights = chances[:, : len(centres)] * query.depths[:, None]
            totals = weights.sum(axis=0) + 1e-9
            gaps = weights.T @ query.places / totals[:, None] - expected
            precisions = np.linalg.inv(within * (1 / totals + 1 / sizes)[:, None, None] + slack)
            weighted = moves.transpose(0, 2, 1) @ precisions
            posterior = np.linalg.inv((weighted @ moves).sum(axis=0) + prior)
            offset, stretch = np.split(posterior @ np.einsum("gij,gj->i", weighted, gaps), 2)
            stretch = stretch.clip(-2.5 * _SHRINKAGE)  # or all groups would close in on unknown cells at the centre
            spread = Spread.of(within + posterior[:size, :size] + slack, reference)
            fit = replace(fit, centres=expected + stretch * local, spread=spread, offset=offset, shares=shares)
        return fit

    between = (expected.T * sizes) @ expected / sizes.sum()
    elsewhere = [Spread.of(max(width, 1) * within + width * between + slack, reference) for width in _WIDTHS]
    starts = [Spread.of(within + extra, reference) for extra in (slack, offsets)]
    fits = [improved(Fit(expected, spread, elsewhere, np.zeros(size), typical)) for spread in starts]
    # A large unknown class may pass for one group at some offset. The right offset is small, and fills many groups.
    filled = [np.log1p(fit.chances(query)[:, : len(centres)].sum(axis=0)).sum() for fit in fits]
    return fits[np.argmax(np.subtract(filled, [fit.offset @ prior[:size, :size] @ fit.offset / 2 for fit in fits]))]
