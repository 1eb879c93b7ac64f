"""Cells as a mixture of small groups, and of pairs from two groups, which lie between those."""

from dataclasses import dataclass

import numpy as np

from ..._genome.spans import groups_within
from ..clusters.merging import Cells
from ..embedding.pca import Placed
from ..prototypes import Spread, cut_into_groups, pooled_covariance
from .rare_types import own_kind_pvalues

HIGHEST_RATE = 0.2
"""No usable experiment has more doublets. With more, the middle of a trajectory could pass for them."""
_LOWEST_RATE = 0.01
"""Where types lie close, the estimate can fall towards 0, and true doublets then score under 0.001."""
_SHARE_SPREAD = 0.1
"""Standard deviation of one nucleus' share in the reads."""
_TOLL = 1
"""Each group counts as so many cells fewer, or a few doublets of one kind would pass for a rare type."""
_GROUP_SIZE, _MOST_GROUPS, _FITTED_CELLS = 20, 80, 3000
_FAR_SHARE = 0.03
"""Of many cells, this share is sampled more densely. A type of 0.2% then has about a hundred fitted cells."""
_FIXED_ROUNDS, _FREE_ROUNDS = 10, 30
_ENTRIES_AT_ONCE = 2**20
_SUSPECT, _OWN_KIND = 0.25, 0.01
"""Cells above the first probability are cleared at the second p-value, which so costs about 1% of the doublets."""


@dataclass(frozen=True)
class _Mixture:
    centres: np.ndarray
    sizes: np.ndarray
    spread: Spread
    rate: float

    def chances(self, cells: Cells, own: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Cells x groups for single cells, and each cell's probability of being a doublet.

        `own` is what the cells have added to the groups. A cell must not vouch for itself, so that is left out.
        """
        squares, shares = self.spread.squares(cells, self.centres), self.sizes / self.sizes.sum()
        others = self.sizes - (0 if own is None else own) + 1e-9
        singles = np.exp(self.spread.log_kernel(squares * (self.sizes / others.clip(0.5)).clip(1))) * np.maximum(
            others - _TOLL, others / 10
        )
        singles *= (1 - self.rate) / self.sizes.sum()

        first, second = np.triu_indices(len(shares))
        gaps = (self.centres[first] - self.centres[second]) @ self.spread.basis
        lengths = self.spread.precisions(cells.depths) @ gaps.T**2
        widened = 1 + _SHARE_SPREAD**2 * lengths
        along = (squares[:, first] - squares[:, second]) * _SHARE_SPREAD / 2
        to_middle = (squares[:, first] + squares[:, second]) / 2 - lengths / 4
        kernels = np.exp(self.spread.log_kernel((to_middle - along**2 / widened).clip(0))) / np.sqrt(widened)
        doubles = self.rate * kernels @ (shares[first] * shares[second] * (1 + (first != second)))
        totals = singles.sum(axis=1) + doubles + 1e-300
        return singles / totals[:, None], doubles / totals


def doublet_probabilities(placed: Placed, faint: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, float]:
    """Each cell's posterior probability, NaN without coverage or among too few, and the estimated share of doublets.

    `faint` holds the components beyond the clear ones.
    """
    covered, found = np.flatnonzero(placed.coverage > 0), np.where(placed.coverage > 0, 0, np.nan)
    if len(covered) < 2 * _GROUP_SIZE:  # among 12 real cells, the two shallowest passed for doublets
        return np.full(len(found), np.nan), 0.0
    if not placed.scores.shape[1]:
        return found, 0.0
    everyone = Cells.of(placed.scores[covered], placed.noise[covered], placed.coverage[covered])
    mixture = _fit(*_sample(everyone, rng), rng)
    for rows in groups_within(np.full(len(covered), len(mixture.sizes) ** 2), _ENTRIES_AT_ONCE):
        found[covered[rows]] = mixture.chances(everyone[np.arange(rows.start, rows.stop)])[1]
    if faint.shape[1] and len(suspects := np.flatnonzero(found[covered] > _SUSPECT)):
        faint = (faint[covered] - faint[covered].mean(axis=0)) / (faint[covered].std(axis=0) + 1e-30)
        pvalues = own_kind_pvalues(everyone.places[suspects] @ mixture.spread.basis, faint[suspects])
        found[covered[suspects]] *= np.where(pvalues < _OWN_KIND, pvalues, 1)
    return found, mixture.rate


def _sample(cells: Cells, rng: np.random.Generator) -> tuple[Cells, np.ndarray]:
    """The cells to fit, and how many each stands for. Those that a random sample's groups fit worst get half."""
    order = rng.permutation(len(cells.depths))
    some = cells[order[:_FITTED_CELLS]]
    if len(order) <= _FITTED_CELLS:
        return some, np.ones(len(order))
    # Few groups, so that no rare type has one of its own.
    labels = cut_into_groups(some, min(2 * cells.places.shape[1] + 2, _MOST_GROUPS), rng)
    spread = Spread.of(pooled_covariance(some, np.eye(labels.max() + 1)[labels]), some)
    distances = spread.squares(cells, some.centres(labels)).min(axis=1)[order]
    is_far = distances > np.quantile(distances, 1 - _FAR_SHARE)
    far, near = order[is_far], order[~is_far]
    n_far = min(len(far), _FITTED_CELLS // 2)
    counts = np.array([n_far, _FITTED_CELLS - n_far])
    rows = np.concatenate([far[:n_far], near[: counts[1]]])
    return cells[rows], np.repeat([len(far), len(near)] / counts.clip(1), counts)


def _fit(cells: Cells, stands_for: np.ndarray, rng: np.random.Generator) -> _Mixture:
    """Expectation-maximisation. It starts at the highest rate, so that groups which pairs can explain die out."""
    n_cells, size = cells.places.shape
    count = min(max(n_cells // _GROUP_SIZE, min(2 * size + 2, n_cells // 4)), 3 * size + 12, _MOST_GROUPS)
    labels = cut_into_groups(cells, count, rng)
    chances, rate = np.eye(labels.max() + 1)[labels], HIGHEST_RATE
    for step in range(_FIXED_ROUNDS + _FREE_ROUNDS):
        chances = chances * stands_for[:, None]
        chances = chances[:, chances.sum(axis=0) >= min(1, chances.sum(axis=0).max())]
        weights = chances * cells.depths[:, None]
        centres = weights.T @ cells.places / weights.sum(axis=0)[:, None]
        mixture = _Mixture(centres, chances.sum(axis=0), Spread.of(pooled_covariance(cells, chances), cells), rate)
        chances, doubles = mixture.chances(cells, chances)
        if step >= _FIXED_ROUNDS - 1:
            rate = float(np.clip(np.average(doubles, weights=stands_for), _LOWEST_RATE, HIGHEST_RATE))
    return mixture
