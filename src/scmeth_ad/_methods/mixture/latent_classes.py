"""Groups of cells that share states: a latent class model of uncertain memberships.

Each group has its own proportions of the states in each region, and regions are independent within a group.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy import ndarray
from scipy.sparse import csr_matrix
from threadpoolctl import threadpool_limits

from ..._support.jit import kernel
from ..selection import sample_cells
from .shared_splits import cell_components

_ROUNDS = 10
"""EM starts near its answer: 3 rounds give nearly the same groups."""
_LEAST_PENALTY = 2
"""AIC's. BIC's log n is less in small groups, and cuts Smallwood's 32 cells into four."""
_MODULE_PVALUE = 0.01
"""The level at which a region is said to follow the groups."""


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

    def take(self, rows: np.ndarray) -> "Memberships":
        """Of these ascending cells, numbered afresh."""
        kept = np.isin(self.cells, rows)
        entries = {name: getattr(self, name)[kept] for name in ("regions", "states", "probabilities")}
        return replace(self, n_cells=len(rows), cells=np.searchsorted(rows, self.cells[kept]), **entries)

    def matrix(self, values: np.ndarray) -> csr_matrix:
        """Regions x cells, from one value per entry."""
        return csr_matrix((values, (self.regions, self.cells)), shape=(len(self.rates), self.n_cells))

    def deviations(self) -> np.ndarray:
        """Each entry's expected rate, less its region's mean."""
        own, other = self.likelihoods
        shifts = self.proportions * (self.rates - (self.rates * self.proportions).sum(axis=1, keepdims=True))
        return (own - other) * shifts.ravel()[self.places]


def find_groups(memberships: Memberships, n_groups: int | None, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's group, from 0 for the largest, and its probability. Without `n_groups`, BIC chooses up to `most`.

    Where there are several groups, a cell that covers no region gets -1 and NaN. Of many cells, a sample is searched.
    """
    sample = sample_cells(np.arange(memberships.n_cells), 0, np.random.default_rng(0))
    with threadpool_limits(1):
        probabilities = _best_fit(memberships.take(sample), n_groups, most)
    if len(sample) < memberships.n_cells:
        guess = np.full(memberships.n_cells, -1)
        guess[sample] = probabilities.argmax(axis=1)
        probabilities = fit_classes(memberships, guess, 3)[0]
    labels = probabilities.argmax(axis=1)
    informed = np.bincount(memberships.cells, minlength=memberships.n_cells) > 0
    sizes = np.bincount(labels[informed], minlength=probabilities.shape[1])
    labels = np.argsort(np.argsort(-sizes, kind="stable"))[labels]
    labels = np.where(informed, labels, -1) if np.count_nonzero(sizes) > 1 else np.zeros_like(labels)
    return labels, np.where(labels < 0, np.nan, probabilities.max(axis=1))


def _best_fit(memberships: Memberships, n_groups: int | None, most: int) -> np.ndarray:
    best = np.ones((memberships.n_cells, 1))
    if not memberships.deviations().any():
        return best
    scores = np.multiply(*cell_components(memberships.matrix(memberships.deviations()), n_groups or most))
    if n_groups:
        return fit_classes(memberships, _first_guess(scores, n_groups))[0]
    covers, n_free = memberships.matrix(np.ones(len(memberships.cells))), (memberships.proportions > 0).sum(axis=1) - 1
    least = np.inf
    for size in range(1, min(most, memberships.n_cells) + 1):
        probabilities, log_likelihood = fit_classes(memberships, _first_guess(scores, size))
        # A group's proportions in a region are estimated from those of its cells that cover it.
        penalties = n_free @ np.maximum(np.log1p(covers @ probabilities), _LEAST_PENALTY) + np.log(memberships.n_cells)
        if (bic := penalties.sum() - 2 * log_likelihood) > least - 1e-6:
            break
        best, least = probabilities, bic
    return best


def _first_guess(scores: np.ndarray, n_groups: int) -> np.ndarray:
    """Cut one group after another in two, each time where that explains the most."""
    scores, labels = scores[:, :n_groups].round(6), np.zeros(len(scores), dtype=np.int64)
    for new in range(1, n_groups):
        groups = (np.flatnonzero(labels == group) for group in range(labels.max() + 1))
        labels[max((_best_cut(scores, rows) for rows in groups), key=lambda cut: cut[0])[1]] = new
    return labels


def _best_cut(scores: np.ndarray, rows: np.ndarray) -> tuple[float, np.ndarray]:
    """Across these cells' first principal axis: the sum of squares between the two sides, and one side."""
    centred = scores[rows] - scores[rows].mean(axis=0)
    along = centred @ np.linalg.eigh(centred.T @ centred)[1][:, -1]
    order, sizes = np.argsort(along, kind="stable"), np.arange(1, len(rows) + 1)
    gains = along[order].cumsum() ** 2 * len(rows) / (sizes * np.maximum(len(rows) - sizes, 1))
    return gains.max(), rows[order[gains.argmax() + 1 :]] if gains.max() > 1e-9 else rows[:0]


def fit_classes(memberships: Memberships, labels: np.ndarray, n_rounds: int = _ROUNDS) -> tuple[np.ndarray, float]:
    """EM from a first guess, which is -1 where there is none. Returns cells x groups, and the log likelihood."""
    entries, overall = (memberships.cells, memberships.places, *memberships.likelihoods), memberships.proportions
    probabilities = 1.0 * (labels[:, None] == np.arange(labels.max() + 1))
    shares = np.repeat(overall[..., None], probabilities.shape[1], axis=2)
    by_place = shares.reshape(overall.size, -1)
    for _ in range(n_rounds):
        for_own, for_rest = sums = np.zeros((2, *shares.shape))
        _add_weights(*entries, by_place, probabilities, sums.reshape(2, *by_place.shape))
        # One cell of the whole population keeps every state possible in every group.
        counts = shares * (for_own + for_rest.sum(axis=1, keepdims=True) - for_rest) + overall[..., None]
        shares[:] = counts / counts.sum(axis=1, keepdims=True)
        logs = np.tile(np.log(probabilities.sum(axis=0) / probabilities.sum() + 1e-12), (len(labels), 1))
        _add_logs(*entries, by_place, logs)
        totals = np.logaddexp.reduce(logs, axis=1)
        probabilities = np.exp(logs - totals[:, None])
    return probabilities, float(totals.sum())


@kernel
def _add_weights(
    cells: ndarray, places: ndarray, own: ndarray, other: ndarray, shares: ndarray, chances: ndarray, sums: ndarray
) -> None:
    for entry in range(len(cells)):
        cell, place = cells[entry], places[entry]
        for group in range(shares.shape[1]):
            if chances[cell, group] > 1e-4:
                weight = chances[cell, group] / (other[entry] + shares[place, group] * (own[entry] - other[entry]))
                sums[0, place, group] += weight * own[entry]
                sums[1, place, group] += weight * other[entry]


@kernel
def _add_logs(cells: ndarray, places: ndarray, own: ndarray, other: ndarray, shares: ndarray, logs: ndarray) -> None:
    for entry in range(len(cells)):
        cell, place = cells[entry], places[entry]
        for group in range(shares.shape[1]):
            logs[cell, group] += np.log(other[entry] + shares[place, group] * (own[entry] - other[entry]))


def name_modules(memberships: Memberships, labels: np.ndarray) -> list[str | None]:
    """Name each region by the cut through the groups, in the order of their levels, that explains it best."""
    from scipy.special import chdtrc

    n_groups = labels.max() + 1
    known = labels[memberships.cells] >= 0
    places = (memberships.regions * n_groups + labels[memberships.cells])[known]
    deviations = memberships.deviations()[known]
    counts, sums, squares = (
        np.bincount(places, deviations**power, len(memberships.rates) * n_groups).reshape(-1, n_groups)
        for power in range(3)
    )
    order = np.argsort(sums / (counts + 1), axis=1, kind="stable")
    n_below, below = (np.take_along_axis(values, order, axis=1).cumsum(axis=1) for values in (counts, sums))
    n_cells, total = np.maximum(n_below[:, -1:], 1), below[:, -1:]
    explained = (below - n_below * total / n_cells) ** 2 * n_cells / np.maximum(n_below * (n_cells - n_below), 1)
    variance = np.maximum(squares.sum(axis=1) / n_cells[:, 0] - (total / n_cells)[:, 0] ** 2, 1e-12)
    cuts = explained[:, :-1].argmax(axis=1)
    follows = chdtrc(1, explained.max(axis=1) / variance) < _MODULE_PVALUE / (n_groups - 1)
    sizes = np.bincount(labels[labels >= 0])

    def name(groups: np.ndarray, cut: int) -> str:
        low, high = groups[: cut + 1], groups[cut + 1 :]
        side, word = (low, "low") if sizes[low].sum() <= sizes[high].sum() else (high, "high")
        return f"{'+'.join(map(str, sorted(side)))} {word}"

    return [name(groups, cut) if ok else None for groups, cut, ok in zip(order, cuts, follows, strict=True)]
