"""Cells of an embedding as small groups with one spread, for methods that ask how well a place fits them."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import eigh
from scipy.special import gammaln

from .clusters.merging import Cells

TAILS = 8
"""Degrees of freedom of the t distribution about a group. With 12, 3% of single blood cells passed for doublets."""


def cut_into_groups(cells: Cells, count: int, rng: np.random.Generator) -> np.ndarray:
    """At most so many groups by k-means, numbered without gaps."""
    from sklearn.cluster import KMeans

    count = min(count, len(np.unique(cells.places, axis=0)))
    if count < 2:
        return np.zeros(len(cells.depths), dtype=np.int64)
    search = KMeans(count, n_init=1, random_state=rng.integers(2**31))
    return np.unique(search.fit_predict(cells.places, None, cells.depths), return_inverse=True)[1]


@dataclass(frozen=True)
class Spread:
    """Axes along which cells of median depth vary about their group independently and by 1, and noise's share in that.

    Only that share falls with depth. No spread is narrower than the noise, however finely the cells were cut.
    """

    basis: np.ndarray
    noise_shares: np.ndarray

    @classmethod
    def of(cls, covariance: np.ndarray, cells: Cells) -> "Spread":
        noise = (cells.noise.T * cells.depths) @ cells.noise / len(cells.depths)
        shares, basis = eigh(noise, covariance)
        return cls(basis / np.sqrt(shares.clip(1)), shares.clip(0, 1))

    def precisions(self, depths: np.ndarray) -> np.ndarray:
        """Cells x axes."""
        return 1 / (1 - self.noise_shares + self.noise_shares / depths[:, None])

    def squares(self, cells: Cells, centres: np.ndarray) -> np.ndarray:
        """Cells x centres: squared Mahalanobis distances."""
        places, centres, precisions = cells.places @ self.basis, centres @ self.basis, self.precisions(cells.depths)
        own = (places**2 * precisions).sum(axis=1, keepdims=True)
        return (own - 2 * (places * precisions) @ centres.T + precisions @ centres.T**2).clip(0)

    def log_scales(self, depths: np.ndarray) -> np.ndarray:
        """What makes `log_kernel` a log density for each cell."""
        size = len(self.basis)
        constant = gammaln((TAILS + size) / 2) - gammaln(TAILS / 2) - size / 2 * np.log(TAILS * np.pi)
        return constant + np.linalg.slogdet(self.basis)[1] + np.log(self.precisions(depths)).sum(axis=1) / 2

    def log_kernel(self, squares: np.ndarray) -> np.ndarray:
        return -(TAILS + len(self.basis)) / 2 * np.log1p(squares / TAILS)


def pooled_covariance(cells: Cells, chances: np.ndarray) -> np.ndarray:
    """The covariance within groups at the median depth, from cells x groups of memberships that sum to 1 or less."""
    weights, size = chances * cells.depths[:, None], cells.places.shape[1]
    totals = weights.sum(axis=0) + 1e-30
    sums = weights.T @ cells.places
    scatter = (cells.places.T * weights.sum(axis=1)) @ cells.places - (sums.T / totals) @ sums
    freedom = max((chances.sum(axis=0) - 1).clip(0).sum(), 1)
    # A few cells span too few directions, so as many more as there are components spread evenly.
    even = np.trace(scatter) / freedom / size + 1e-6 * cells.places.var() + 1e-30
    return (scatter + size * even * np.eye(size)) / (freedom + size)
