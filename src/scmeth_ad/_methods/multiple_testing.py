"""Control of the false discovery rate."""

import numpy as np


def benjamini_hochberg(pvalues: np.ndarray, n_tests: int | None = None) -> np.ndarray:
    """Q-values (Benjamini and Hochberg 1995). NaN stays NaN and is no test.

    `n_tests` is the size of the family, where the p-values were picked from a larger one.
    """
    tested = np.flatnonzero(~np.isnan(pvalues))
    order = tested[np.argsort(pvalues[tested])]
    scaled = pvalues[order] * max(n_tests or 0, len(order)) / np.arange(1, len(order) + 1)
    qvalues = np.full(len(pvalues), np.nan)
    qvalues[order] = np.minimum(np.minimum.accumulate(scaled[::-1])[::-1], 1)
    return qvalues
