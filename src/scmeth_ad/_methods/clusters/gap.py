"""Whether two groups of cells lie apart along a line, or are pieces of one cloud or one gradient."""

from functools import cache
from itertools import combinations, product

import numpy as np

_GRID = np.linspace(0, 1, 32)
_OUTLIERS = 0.01
"""Both models give this share to cells that lie anywhere, such as doublets."""
_DIP = 0.7
"""Between two groups the density falls below this share of the lower peak. Shallower dips are a gradient's lumps."""


def gap_log_ratio(places: np.ndarray, variances: np.ndarray, in_second: np.ndarray) -> float:
    """The log likelihood ratio of two normal groups against one log-concave group, or 0 if there is no dip.

    The models are for the cells' true places, to which noise of known `variances` is added. The first group lies lower.
    """
    low, span = places.min(), np.ptp(places) + 1e-30
    variances = variances[:, None] / span**2 + _GRID[1] ** 2 / 4
    kernels = np.exp(-(((places[:, None] - low) / span - _GRID) ** 2) / (2 * variances)) / np.sqrt(
        2 * np.pi * variances
    )
    kernels = (1 - _OUTLIERS) * kernels + _OUTLIERS
    means = np.array([(places[side].mean() - low) / span for side in (~in_second, in_second)])[:, None]
    spreads, shares = np.full((2, 1), _GRID[1] ** 2), np.array([[1 - in_second.mean()], [in_second.mean()]])
    for _ in range(40):
        groups = np.exp(-((_GRID - means) ** 2) / (2 * spreads))
        groups *= shares / groups.sum(axis=1, keepdims=True)
        likelihoods = kernels @ groups.sum(axis=0)
        counts = groups * (1 / likelihoods @ kernels) + 1e-12
        shares, counts = counts.sum(axis=1, keepdims=True) / len(places), counts / counts.sum(axis=1, keepdims=True)
        means = counts @ _GRID[:, None]
        spreads = np.maximum((counts * (_GRID - means) ** 2).sum(axis=1, keepdims=True), _GRID[1] ** 2 / 4)
    density = np.exp(-((_GRID[:, None] - _GRID) ** 2) / (2 * np.median(variances))) @ groups.sum(axis=0)
    lower_peak = np.minimum(np.maximum.accumulate(density), np.maximum.accumulate(density[::-1])[::-1])
    if not (density < _DIP * lower_peak).any():
        return 0.0
    single = np.log(kernels.astype(np.float32) @ _single_groups()).sum(axis=0, dtype=float).max()
    return float(np.log(likelihoods).sum() - single)


@cache
def _single_groups() -> np.ndarray:
    """Grid x beta densities on any stretch of it, from flat to peaked and skewed."""
    shapes, powers = [], (0, 1, 3, 7)
    for (first, stop), a, b in product(combinations(range(0, len(_GRID) + 1, 2), 2), powers, powers):
        inside = ((np.arange(len(_GRID)) - first + 0.5) / (stop - first)).clip(0, 1)
        shapes.append(inside**a * (1 - inside) ** b * (inside > 0) * (inside < 1))
    return (np.array(shapes).T / np.sum(shapes, axis=1)).astype(np.float32)
