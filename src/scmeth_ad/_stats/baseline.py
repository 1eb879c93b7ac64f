"""The level that is expected at each site, from all cells."""

import numpy as np

from .._genome.sites import SiteSums
from .._support.jit import kernel

HALF_WIDTH = 500
"""How far the smoothing reaches to each side. A stripe needs this margin."""


def smoothed_baseline(sites: SiteSums) -> np.ndarray:
    """Each site's mean share over cells, smoothed by a tricube kernel (Kremer et al. 2024)."""
    baseline = np.empty(len(sites.keys))
    _smooth(sites.keys, sites.share_sum / sites.n_cells, baseline)
    return baseline


@kernel
def _smooth(keys: np.ndarray, means: np.ndarray, baseline: np.ndarray) -> None:
    first = 0
    for site in range(len(keys)):
        while keys[site] - keys[first] >= HALF_WIDTH:
            first += 1
        total = weights = 0.0
        other = first
        while other < len(keys) and keys[other] - keys[site] < HALF_WIDTH:
            distance = abs(keys[other] - keys[site]) * (1 / HALF_WIDTH)
            weight = 1 - distance * distance * distance
            weight = weight * weight * weight
            total += weight * means[other]
            weights += weight
            other += 1
        baseline[site] = total / weights
