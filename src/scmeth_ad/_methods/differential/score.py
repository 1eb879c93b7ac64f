"""From one region's sums to its score, and from scores to p-values."""

from typing import Any

import numpy as np
from numba.extending import register_jitable
from numpy import ndarray
from scipy.special import ndtr

from ..._support.jit import kernel
from .projection import TINY
from .units import LEVEL, SHARE, WEIGHT

N_STEPS = 8000
"""The steps in which the scores of relabellings are counted."""
Spread = tuple[float, float, float, float]
"""Of a region: sum(w e^2), its degrees of freedom, the binomial variance if units are few, and the tolerated slope."""

_PRIOR_UNITS = 10.0  # what the binomial variance counts for: at 0, 3 donors against 3 have a recall of 0.2, not 0.9
_MODEL_ERROR = 0.1  # of an adjustment for cell levels: at 0, a plain knockout has regions "beyond global"


@kernel
def score(values: ndarray, e: ndarray, a: ndarray, total: float, design: float, spread: Spread) -> tuple[float, float]:
    """The signed score on the scale of a normal deviate, and the slope's standard error.

    S has the variance V = D sum(w e^2) / dof and the third moment K = sum(w a^3) mean(w^2 e^3) if units can be
    shuffled. Sides that differ in spread cannot, so V is at least the sandwich estimate (HC2). S counts only as far as
    the shares show it too, before any adjustment for the cells' levels.
    """
    squares, dof, binomial, tolerated = spread
    if squares < TINY**2 or design < TINY or dof < 2:
        return 0.0, 0.0
    slope, n, sign = total / design, len(values), 1.0 if total > 0 else -1.0
    unadjusted = sandwich = lean = cubes = 0.0
    for i in range(n):
        w = values[i, WEIGHT]
        wa, left = w * a[i], e[i] - slope * a[i]
        unadjusted += wa * (values[i, SHARE] - values[i, LEVEL])
        sandwich += wa * wa * left * left * design / max(design - wa * a[i], TINY)
        lean, cubes = lean + wa * a[i] * a[i], cubes + w * w * e[i] * e[i] * e[i]
    shuffled, sandwich = design * squares / dof, sandwich * n / dof
    error = np.sqrt(max((shuffled * dof - total * total) / (dof - 1), sandwich)) / design
    size, doubt, slack = max(min(sign * total, sign * unadjusted), 0.0), unadjusted - total, tolerated * design
    variance = max(shuffled, sandwich) + _MODEL_ERROR**2 * doubt * doubt + slack * slack
    squared = _deviance(size * size / variance, sign * lean * cubes / n / (shuffled * np.sqrt(shuffled)), dof)
    if binomial > 0:
        # A moderated t on the normal scale (Wallace 1959), lowered for skewness in the same proportion.
        explained = min(size * size / (dof * variance + _PRIOR_UNITS * binomial * design), 1 - TINY)
        squared /= max(_deviance(size * size / variance, 0.0, dof), TINY)
        squared *= -(dof + _PRIOR_UNITS - 1.5) * np.log(1 - explained)
    return sign * np.rint(np.sqrt(squared) * 1e6) / 1e6, error  # ties must not hang on the last digits


@kernel
def least_explained(least_score: float, spread: Spread) -> float:
    """The S^2 / D below which no score reaches `least_score`."""
    (squares, dof, binomial, _), squared = spread, least_score * least_score
    if binomial > 0:
        return (squares + _PRIOR_UNITS * binomial) * (1 - np.exp(-squared / (dof + _PRIOR_UNITS - 1.5)))
    return squared * squares / max(dof, 1.0) / np.log(4.0)


@kernel
def highest_score(explained: float, spread: Spread) -> float:
    """The inverse of `least_explained`, for few units."""
    squares, dof, binomial, _ = spread
    return np.sqrt(-(dof + _PRIOR_UNITS - 1.5) * np.log(1 - explained / (squares + _PRIOR_UNITS * binomial + TINY)))


@kernel
def _deviance(squared: float, skewness: float, dof: float) -> float:
    """The deviance of a binomial count with this skewness, if it is positive, at this squared standard score."""
    n, lean = dof + 1, max(skewness, 0.0) * np.sqrt(dof + 1)
    rate = 0.5 - 0.5 * lean / np.sqrt(4 + lean * lean)
    seen = min(rate + np.sqrt(squared / n * rate * (1 - rate)), 1 - TINY)
    return max(2 * n * (seen * np.log(seen / rate) + (1 - seen) * np.log((1 - seen) / (1 - rate))), 0.0)


@register_jitable
def step_of(score: Any) -> Any:
    """Where among the steps a score of any size lies."""
    return N_STEPS * abs(score) / (abs(score) + 1)


def two_sided(scores: ndarray, null: ndarray | None = None) -> ndarray:
    """P-values, which are never 0: from the normal distribution or, if there are any, from the relabellings' counts.

    Then a p-value is the share of their scores, in all tested regions, that are as large. The score counts too.
    """
    if null is None or not null.any():
        return np.maximum(2 * ndtr(-np.abs(scores)), np.finfo(float).tiny)
    as_large = np.cumsum(null[::-1])[::-1]
    steps = step_of(np.nan_to_num(scores)).astype(np.int64)
    return np.where(np.isnan(scores), np.nan, (1 + as_large[steps]) / (1 + as_large[0]))
