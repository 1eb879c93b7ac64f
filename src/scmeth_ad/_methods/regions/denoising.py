"""Moving noisy scores of cells towards where cells are dense, by empirical Bayes.

The prior is a few weighted points, so it fits distinct types and paths alike. A cell's noise has a covariance
that all share, divided by the cell's depth.
"""

from dataclasses import dataclass

import numpy as np

_EM_STEPS = 10
_KEPT = 0.25
"""The part of a score that is left as it is, so that what the points miss is not lost. Faint types need it."""


@dataclass(frozen=True)
class PointPrior:
    """Points, their proportions, and the inverse covariance of the noise at unit depth."""

    points: np.ndarray
    proportions: np.ndarray
    precision: np.ndarray

    @classmethod
    def fit(cls, scores: np.ndarray, depths: np.ndarray, n_points: int, rng: np.random.Generator) -> "PointPrior":
        """By expectation maximisation, from k-means++ seeds."""
        seeds, distances = [], np.full(len(scores), (scores**2).sum(axis=1).max() + 1)
        for _ in range(n_points):
            chances = depths * distances + 1e-30
            seeds.append(scores[rng.choice(len(scores), p=chances / chances.sum())])
            distances = np.minimum(distances, ((scores - seeds[-1]) ** 2).sum(axis=1))
        identity, squares = np.eye(scores.shape[1]), scores.T @ (scores * depths[:, None])
        prior = cls(np.array(seeds), np.ones(n_points), 4 * identity)
        for _ in range(_EM_STEPS):
            members = prior.memberships(scores, depths)
            weights = members * depths[:, None]
            sizes = weights.sum(axis=0)[:, None]
            points = weights.T @ scores / (sizes + 1)
            noise = (squares - points.T @ (points * sizes)) / len(scores) + 1e-3 * identity
            prior = cls(points, members.mean(axis=0) + 1e-3, np.linalg.inv(noise))
        return prior

    def denoise(self, scores: np.ndarray, depths: np.ndarray) -> np.ndarray:
        """Mostly each cell's posterior mean."""
        return (1 - _KEPT) * self.memberships(scores, depths) @ self.points + _KEPT * scores * np.sqrt(depths)[:, None]

    def memberships(self, scores: np.ndarray, depths: np.ndarray) -> np.ndarray:
        """Each cell's chance of belonging to each point."""
        slopes = self.points @ self.precision
        logs = (scores @ slopes.T - (slopes * self.points).sum(axis=1) / 2) * depths[:, None] + np.log(self.proportions)
        odds = np.exp(logs - logs.max(axis=1, keepdims=True))
        return odds / odds.sum(axis=1, keepdims=True)
