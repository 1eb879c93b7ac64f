"""How cells' global levels show at each site."""

from dataclasses import dataclass

import numpy as np
from numpy.polynomial.polynomial import polyval

N_TERMS = 4
"""Of the polynomial in a site's level: a cubic."""

_FEW_CALLS = 300
_HEADROOM = 1.25


@dataclass(frozen=True)
class GlobalLevels:
    """A cell's expected residual at a site is its shift times the response of the site's level.

    `mean_level` and `mean_variance` are the means of b and of b (1 - b) over all calls, where b is the site's level.
    """

    shifts: np.ndarray
    coefficients: np.ndarray
    mean_level: float = 0.5
    mean_variance: float = 0.25

    @classmethod
    def equal(cls, n_cells: int) -> "GlobalLevels":
        return cls(np.zeros(n_cells), np.zeros(N_TERMS))

    @classmethod
    def fit(cls, residuals: np.ndarray, powers: np.ndarray) -> "GlobalLevels":
        """By least squares, from each cell's sums over its calls of residual x b^k, and of b^k up to twice as high."""
        n_calls = powers[:, 0]
        # A few loci do not show a global level. A prior that did not fade would leave part of a true one everywhere.
        shifts = residuals[:, 0] / np.maximum(n_calls, 1)
        trust = n_calls / (n_calls + _FEW_CALLS / (1 + n_calls / _FEW_CALLS))
        gram = (shifts**2 @ powers)[np.add.outer(np.arange(N_TERMS), np.arange(N_TERMS))]
        ridge = (1e-9 * gram[0, 0] + 1e-30) * np.eye(N_TERMS)
        level, square = powers[:, 1:3].sum(axis=0) / max(n_calls.sum(), 1)
        coefficients = np.linalg.solve(gram + ridge, shifts @ residuals)
        return cls(shifts * trust, coefficients, np.clip(level, 1e-6, 1 - 1e-6), max(level - square, 1e-6))

    def response(self, levels: np.ndarray) -> np.ndarray:
        """The fitted curve, held to what a shift in logits, a proportional loss or a proportional gain could give.

        Where the only half-methylated sites are those of true DMRs, a free curve would take them for a global change.
        """
        proportional = np.maximum(levels / self.mean_level, (1 - levels) / (1 - self.mean_level))
        most = _HEADROOM * np.maximum(proportional, levels * (1 - levels) / self.mean_variance)
        return polyval(levels, self.coefficients).clip(0, most)
