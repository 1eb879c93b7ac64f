"""Each group's level in regions, and how alike the groups are."""

from functools import partial

import numpy as np

from ..._calls.base import Calls
from ..._calls.filtering import near
from ..._calls.stripes import Stripe, map_regions
from ..._genome.intervals import Intervals
from ..._genome.overlaps import iter_overlaps
from ..._model.noise import Expectation, NoiseModel


def group_sums(
    calls: Calls, model: NoiseModel | None, regions: Intervals, group_of_cell: np.ndarray, n_groups: int
) -> np.ndarray:
    """(Covering cells, sum of their shares, sum of their residuals) x groups x regions. Group -1 is left out.

    Without a model, nothing is expected of a cell, and its residual is its share.
    """
    sums = np.zeros((3, n_groups + 1, len(regions)))
    task = partial(_sum_stripe, model, group_of_cell.astype(np.int64) + 1, n_groups + 1)
    for places, found in map_regions(task, calls, regions, margin=0 if model is None else model.margin):
        sums[..., places] = found
    return sums[:, 1:]


def _sum_stripe(
    model: NoiseModel | None, row_of_cell: np.ndarray, n_rows: int, whole: Stripe, regions: Intervals
) -> np.ndarray:
    stripe = near(whole, regions, most_share=0.5)
    expectation = None if model is None else Expectation(model, stripe)
    sums = np.zeros((3, n_rows * len(regions)))
    for overlaps in iter_overlaps(stripe.tiles(), regions):
        counts = overlaps.counts()
        shares = residuals = counts.share
        if expectation is not None:
            seen = expectation.describe(overlaps.tile)
            residuals = overlaps.sum(seen.weights * seen.residuals) / overlaps.sum(seen.weights)
        places = row_of_cell[counts.entry_rows] * len(regions) + counts.keys
        sums += [np.bincount(places, values, sums.shape[1]) for values in (None, shares, residuals)]
    return sums.reshape(3, n_rows, len(regions))


def share_correlations(methylated: np.ndarray, unmethylated: np.ndarray) -> np.ndarray:
    """Pearson's correlation between the columns' shares, each pair in the rows that both cover; NaN if one is flat."""
    total = methylated + unmethylated
    seen, shares = (total > 0) * 1.0, methylated / total.clip(1)
    sums, squares, n_shared = shares.T @ seen, (shares**2).T @ seen, (seen.T @ seen).clip(1)
    spread = squares - sums**2 / n_shared
    spread = np.where(spread > 1e-10 * squares, spread, np.nan)
    return ((shares.T @ shares - sums * sums.T / n_shared) / np.sqrt(spread * spread.T)).clip(-1, 1)
