"""The empirical Bayes posterior of a cell's rate in a region (Luo et al. 2018)."""

import numpy as np

_ZERO = 1e-12
"""Below this, a difference of sums is rounding error."""


def prior_strength(n_sites: np.ndarray, methylated: np.ndarray, total: np.ndarray, squares: np.ndarray) -> np.ndarray:
    """M = alpha + beta by the authors' moment estimate, or NaN where there is none.

    `squares` is the sum of x^2 / n over the cell's sites.
    """
    mean = methylated / total
    binomial = mean * (1 - mean)
    spread = n_sites / np.maximum(n_sites - 1, 1) * (squares / total - mean**2)
    excess = spread - binomial / n_sites / total
    usable = (n_sites > 1) & (spread > _ZERO) & (excess > _ZERO) & (binomial - spread > _ZERO)
    return np.divide(binomial - spread, excess, out=np.full(len(mean), np.nan), where=usable)


def posterior_counts(methylated: np.ndarray, total: np.ndarray, strength: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The exponents a - 1 and b - 1 of the posterior Beta(a, b). The prior is Beta(1, 1) where `strength` is NaN."""
    alpha = strength * methylated / total
    flat = np.isnan(strength)
    return methylated + np.where(flat, 0, alpha - 1), total - methylated + np.where(flat, 0, strength - alpha - 1)


def posterior_moments(successes: np.ndarray, failures: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Mean and variance of Beta(successes + 1, failures + 1)."""
    size = successes + failures + 2
    mean = (successes + 1) / size
    return mean, mean * (failures + 1) / size / (size + 1)
