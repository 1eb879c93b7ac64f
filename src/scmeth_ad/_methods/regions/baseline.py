"""The level that is expected at each site, from all cells."""

import numpy as np

from ..._genome.sites import SiteSums
from ..._support.jit import kernel

HALF_WIDTH = 500
"""How far the smoothing reaches to each side. A stripe needs this margin."""

_TRICUBE = (1 - (np.arange(HALF_WIDTH) / HALF_WIDTH) ** 3) ** 3


def smoothed_baseline(sites: SiteSums) -> np.ndarray:
    """Each site's mean share over cells, smoothed by a tricube kernel (Kremer et al. 2024)."""
    means = sites.share_sum / sites.n_cells
    totals, weights = means.copy(), np.ones(len(means))
    _add_neighbours(sites.keys, means, _TRICUBE, totals, weights)
    return totals / weights


@kernel
def _add_neighbours(
    keys: np.ndarray, means: np.ndarray, tricube: np.ndarray, totals: np.ndarray, weights: np.ndarray
) -> None:
    # Each pair is visited once. Unsigned places spare the check for negative ones.
    one, n_sites = np.uint64(1), np.uint64(len(keys))
    for site in range(n_sites):
        key, mean, total, weight_sum = keys[site], means[site], totals[site], weights[site]
        other = site + one
        while other < n_sites and keys[other] - key < HALF_WIDTH:
            weight = tricube[np.uint64(keys[other] - key)]
            total += weight * means[other]
            weight_sum += weight
            totals[other] += weight * mean
            weights[other] += weight
            other += one
        totals[site], weights[site] = total, weight_sum
