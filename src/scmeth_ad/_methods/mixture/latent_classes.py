"""Groups of cells that share states: a latent class model of uncertain memberships.

Each group has its own proportions of the states in each region, and regions are independent within a group.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_matrix
from threadpoolctl import threadpool_limits

from .components import leading_components

_ROUNDS = 12
_PATIENCE = 2


@dataclass(frozen=True)
class Memberships:
    """Each observed cell's most probable state (from 0) in each region, and the regions x states of the mixtures."""

    n_cells: int
    cells: np.ndarray
    regions: np.ndarray
    states: np.ndarray
    probabilities: np.ndarray
    rates: np.ndarray
    proportions: np.ndarray

    @cached_property
    def places(self) -> np.ndarray:
        """Each entry's state, in flattened regions x states."""
        return self.regions * self.rates.shape[1] + self.states

    @cached_property
    def likelihoods(self) -> tuple[np.ndarray, np.ndarray]:
        """What the cell's own reads say for its state and for the others, with the proportions taken out."""
        prior = self.proportions.ravel()[self.places].clip(1e-6, 1 - 1e-6)
        probability = self.probabilities.clip(max=1 - 1e-4)
        return probability / prior, (1 - probability) / (1 - prior)

    def deviations(self) -> np.ndarray:
        """Each entry's expected rate, less its region's mean."""
        own, other = self.likelihoods
        shifts = self.proportions * (self.rates - (self.rates * self.proportions).sum(axis=1, keepdims=True))
        return (own - other) * shifts.ravel()[self.places]


def find_groups(memberships: Memberships, n_groups: int | None, most: int) -> np.ndarray:
    """Cells x groups of probabilities, for `n_groups` or else for the number up to `most` with the best BIC."""
    n_cells, n_regions = memberships.n_cells, len(memberships.rates)
    best = np.ones((n_cells, 1))
    if not len(memberships.cells):
        return best
    matrix = csr_matrix((memberships.deviations(), (memberships.regions, memberships.cells)), (n_regions, n_cells))
    components, strengths = leading_components(matrix, n_groups or most)
    if not len(strengths):
        return best
    if n_groups:
        return _fit(memberships, _first_guess(components * strengths, n_groups))[0]
    covered = np.bincount(memberships.regions, minlength=n_regions)
    penalty = ((memberships.proportions > 0).sum(axis=1) - 1) @ np.log(np.maximum(covered, 8)) + np.log(n_cells)
    least = -2 * _fit(memberships, np.zeros(n_cells, dtype=np.int64))[1] + penalty
    for size in range(2, min(most, n_cells) + 1):
        probabilities, log_likelihood = _fit(memberships, _first_guess(components * strengths, size))
        if (bic := -2 * log_likelihood + probabilities.shape[1] * penalty) < least - 1e-6:
            best, least = probabilities, bic
        if size >= best.shape[1] + _PATIENCE:
            break
    return best


def _first_guess(scores: np.ndarray, n_groups: int) -> np.ndarray:
    from sklearn.cluster import KMeans

    # Directions, because a shallow cell's scores are nearer to 0.
    scores = scores[:, :n_groups]
    directions = (scores / np.maximum(np.linalg.norm(scores, axis=1, keepdims=True), 1e-9)).round(6)
    n_groups = min(n_groups, len(np.unique(directions, axis=0)))
    # Set after the import, which loads OpenMP. Its threads would spend far longer waiting than working.
    with threadpool_limits(1):
        return KMeans(n_groups, n_init=8, random_state=0).fit_predict(directions)


def _fit(memberships: Memberships, labels: np.ndarray) -> tuple[np.ndarray, float]:
    """EM from a first guess. Returns cells x groups of probabilities, and the log likelihood."""
    cells, places, overall = memberships.cells, memberships.places, memberships.proportions
    own, other = memberships.likelihoods
    probabilities = np.eye(labels.max() + 1)[labels]
    proportions = np.tile(overall, (probabilities.shape[1], 1, 1))
    logs = np.empty_like(probabilities)
    for _ in range(_ROUNDS):
        for group, shares in enumerate(proportions):
            inside = np.flatnonzero(probabilities[cells, group] > 1e-4)
            weights, at = probabilities[cells[inside], group], places[inside]
            share = shares.ravel()[at]
            weights /= share * own[inside] + (1 - share) * other[inside]
            for_own, for_rest = (
                np.bincount(at, weights * values[inside], overall.size).reshape(overall.shape)
                for values in (own, other)
            )
            # Half a cell of the whole population keeps every state possible in every group.
            counts = shares * (for_own + for_rest.sum(axis=1, keepdims=True) - for_rest) + overall / 2
            shares[:] = counts / counts.sum(axis=1, keepdims=True)
            likelihood = other + shares.ravel()[places] * (own - other)
            logs[:, group] = np.bincount(cells, np.log(likelihood), len(labels))
        logs += np.log(probabilities.mean(axis=0) + 1e-12)
        totals = np.logaddexp.reduce(logs, axis=1)
        probabilities = np.exp(logs - totals[:, None])
    return probabilities, float(totals.sum())
