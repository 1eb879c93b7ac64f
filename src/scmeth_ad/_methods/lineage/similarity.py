"""The covariance of cells with its noise, and the places of the cells that explain it."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import eigh
from scipy.spatial.distance import squareform

from .pairs import PairSums

MAX_COMPONENTS = 100
"""A tree of k clones needs k - 1."""
_DIAGONAL_ROUNDS = 5
_NEAR_EDGE = 0.6
"""Sister clones lie just inside the noise: at 5.5% coverage, a cut at its edge lost half of them."""


@dataclass(frozen=True)
class Similarity:
    """Cells x cells: the covariance at shared CpGs, and its sampling variance. Both are 0 where nothing is shared.

    The variance is about `1 / (precisions[i] * precisions[j])`.
    """

    covariances: np.ndarray
    variances: np.ndarray
    precisions: np.ndarray

    @classmethod
    def of(cls, sums: PairSums) -> "Similarity":
        """The noise is the scatter between the stretches, as a product of one factor for each cell."""
        total, squares = np.zeros((2, len(sums.weights)))
        for products in sums.products:
            total += products
            squares += products**2
        n_stretches = len(sums.products)
        scatter = squareform((n_stretches * squares - total**2).clip(0) / max(n_stretches - 1, 1))
        weights = squareform(sums.weights)
        per_weight = np.divide(1, weights, out=np.zeros_like(weights), where=weights > 1e-6)
        noise = (scatter.sum(axis=1) + 1e-12) / (weights.sum(axis=1) + 1e-9)
        noise /= np.sqrt((scatter.sum() + 1e-12) / (weights.sum() + 1e-9))
        information = weights.sum(axis=1) / np.sqrt(weights.sum() + 1e-9)
        return cls(squareform(total) * per_weight, np.outer(noise, noise) * per_weight, information / noise)

    def among(self, cells: np.ndarray) -> "Similarity":
        """Of these cells, less the best fit `a[i] + a[j]`: what a cell shares with all says nothing of descent."""
        covariances, variances = self.covariances[np.ix_(cells, cells)], self.variances[np.ix_(cells, cells)]
        precisions, shared = self.precisions[cells], variances > 0
        weights = shared * precisions
        sums, totals, own = (weights * covariances).sum(axis=1), weights.sum(axis=1) + 1e-12, np.zeros(len(cells))
        for _ in range(12):
            own = (own + 2 * (sums - weights @ own) / totals) / 3
        return Similarity((covariances - own - own[:, None]) * shared, variances, precisions)

    def contrast(self, scores: np.ndarray) -> float:
        """The z-score for cells of like scores being more alike."""
        weighted = self.precisions * scores
        variance = 2 * weighted**2 @ self.variances @ weighted**2 + 1e-30
        return float(weighted @ self.covariances @ weighted / np.sqrt(variance))


def place_cells(similarity: Similarity, sums: PairSums) -> tuple[np.ndarray, np.ndarray]:
    """Cells x components whose inner products are the covariances, and each stretch's part in their noise.

    Scaled to unit noise, a matrix without signal has no eigenvalue above `2 sqrt(n)`. Those near or above it are
    kept. The diagonal, which holds the noise of the calls, is filled in from those above.
    """
    n_cells, roots = len(similarity.precisions), np.sqrt(similarity.precisions)
    scaled = similarity.among(np.arange(n_cells)).covariances * roots * roots[:, None]
    edge = 2 * np.sqrt(similarity.precisions @ similarity.variances @ similarity.precisions / n_cells)
    most = min(MAX_COMPONENTS, n_cells // 2)
    values, vectors = eigh(scaled, subset_by_index=(n_cells - most, n_cells - 1))
    for _ in range(_DIAGONAL_ROUNDS):
        signal = np.where(values > edge, values + np.sqrt((values**2 - edge**2).clip(0)), 0) / 2
        np.fill_diagonal(scaled, vectors**2 @ signal)
        basis = np.linalg.qr(np.hstack([vectors, scaled @ vectors]))[0]
        values, turns = np.linalg.eigh(basis.T @ scaled @ basis)
        values, vectors = values[-most:], basis @ turns[:, -most:]
    kept = max(2, int(np.count_nonzero(values > _NEAR_EDGE * edge)))
    values, vectors = values[-kept:], vectors[:, -kept:]
    values = np.maximum(values, edge / 2 + 1e-12)
    loadings = vectors * roots[:, None] / np.sqrt(values)
    per_weight = np.divide(1, sums.weights, out=np.zeros_like(sums.weights), where=sums.weights > 1e-6)
    parts = np.stack([squareform(products * per_weight) @ loadings for products in sums.products])
    return vectors * np.sqrt(values) / np.maximum(roots, 1e-9)[:, None], parts - parts.mean(axis=0)
