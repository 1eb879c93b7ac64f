"""Rates, weights and the variance between cells (Smallwood et al. 2014, Supplementary Note 1)."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numba.extending import register_jitable

from ..._genome.tile import Tile
from ..._support.jit import kernel

Dof = Literal["effective", "weight_sum", "printed"]
DOFS = ("effective", "weight_sum", "printed")


@register_jitable(error_model="numpy")
def rate(methylated: Any, unmethylated: Any) -> Any:
    """`(m + 1) / (n + 2)`, for numbers or arrays."""
    return (methylated + 1.0) / (2.0 + methylated + unmethylated)


@register_jitable(error_model="numpy")
def weight(methylated: Any, unmethylated: Any) -> Any:
    """`n / (r (1 - r))`, the inverse squared standard error, which is 0 without reads."""
    total = 0.0 + methylated + unmethylated
    return total * (total + 2) * (total + 2) / ((methylated + 1.0) * (unmethylated + 1.0))


def rate_near(methylated: np.ndarray, unmethylated: np.ndarray, level: np.ndarray | float) -> np.ndarray:
    """`(m + k p) / (n + k)`, with a prior of mean `p = level` that holds one count of the rarer kind.

    So `k = 1 / min(p, 1 - p)`, and a level of one half gives `rate`.
    """
    strength = 1 / np.minimum(level, 1 - level)
    return (methylated + strength * level) / (strength + methylated + unmethylated)


def weighted_moments(tiles: Iterable[Tile], n_columns: int) -> np.ndarray:
    """For each column: cells, W, W^2 - W2, the weighted mean, and the weighted sum of squares about it."""
    moments = np.zeros((n_columns, 5))
    for tile in tiles:
        _update_moments(tile.keys, tile.methylated, tile.unmethylated, moments)
    return moments


@kernel
def _update_moments(columns: np.ndarray, methylated: np.ndarray, unmethylated: np.ndarray, moments: np.ndarray) -> None:
    # West's update: no large sums are subtracted, so one cell with very many reads costs no precision.
    for entry in range(len(columns)):
        column = columns[entry]
        cell_weight = weight(methylated[entry], unmethylated[entry])
        before = moments[column, 1]
        deviation = rate(methylated[entry], unmethylated[entry]) - moments[column, 3]
        part = cell_weight / (before + cell_weight)
        moments[column, 0] += 1
        moments[column, 1] = before + cell_weight
        moments[column, 2] += 2 * before * cell_weight
        moments[column, 3] += part * deviation
        moments[column, 4] += before * part * deviation * deviation


@dataclass(frozen=True)
class Variability:
    """Per column. The mean is NaN without cells, and the variance below two."""

    n_cells: np.ndarray
    mean: np.ndarray
    mean_se: np.ndarray
    variance: np.ndarray
    variance_lower: np.ndarray
    variance_upper: np.ndarray


def variability(moments: np.ndarray, *, alpha: float = 0.05, dof: Dof = "effective") -> Variability:
    """The mean, the variance and its chi-squared interval, from `weighted_moments`."""
    n_cells, total, cross, mean, squares = moments.T
    total, cross = np.where(n_cells > 0, total, np.nan), np.where(n_cells > 1, cross, np.nan)
    variance = total / cross * squares
    degrees = {"effective": cross / (total**2 - cross), "weight_sum": total, "printed": total / cross}[dof]
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):  # a quantile underflows near 0 degrees
        lower, upper = (
            np.where(variance == 0, 0, degrees * variance / chi2_quantile(probability, degrees))
            for probability in (1 - alpha / 2, alpha / 2)
        )
    return Variability(
        n_cells.astype(np.int64), np.where(n_cells > 0, mean, np.nan), total**-0.5, variance, lower, upper
    )


def chi2_quantile(probability: float, degrees: np.ndarray) -> np.ndarray:
    """`scipy.stats.chi2.ppf` to about 1e-12, and many times quicker for many degrees of freedom."""
    from scipy.special import gammaincinv

    def log_exact(log_degrees: np.ndarray) -> np.ndarray:
        return np.log(2 * gammaincinv(np.exp(log_degrees) / 2, probability))

    # The quantile's logarithm is smooth in that of the degrees, so one polynomial covers the usual range.
    usual = (degrees >= 1) & (degrees <= 1e4)
    polynomial = np.polynomial.Chebyshev.interpolate(log_exact, 48, domain=[0, np.log(1e4)])
    quantiles = np.empty(len(degrees))
    for part in np.array_split(np.flatnonzero(usual), len(degrees) // 2**14 + 1):
        quantiles[part] = np.exp(polynomial(np.log(degrees[part])))
    quantiles[~usual] = 2 * gammaincinv(degrees[~usual] / 2, probability)
    return quantiles
