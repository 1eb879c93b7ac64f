"""The usual PCA for a matrix with gaps, as a baseline."""

import numpy as np


def iterative_pca(values: np.ndarray, n_comps: int, max_rounds: int = 50, min_gain: float = 1e-3) -> np.ndarray:
    """Alternate a randomised truncated SVD with refilling the NaNs, until the fit gains less than `min_gain`."""
    missing = np.isnan(values)
    filled = np.where(missing, 0, values - np.nansum(values, axis=0) / (~missing).sum(axis=0).clip(1))
    rng, previous = np.random.default_rng(0), np.inf
    for _ in range(max_rounds):
        basis = filled @ rng.standard_normal((filled.shape[1], n_comps + 10), dtype=filled.dtype)
        for _ in range(4):
            basis = filled @ (filled.T @ np.linalg.qr(basis)[0])
        basis = np.linalg.qr(basis)[0]
        left, singular, right = np.linalg.svd(basis.T @ filled, full_matrices=False)
        scores = basis @ left[:, :n_comps] * singular[:n_comps]
        fitted = scores @ right[:n_comps]
        np.copyto(filled, fitted, where=missing)
        error = np.square(filled - fitted).sum()
        if error > (1 - min_gain) * previous:
            break
        previous = error
    return scores
