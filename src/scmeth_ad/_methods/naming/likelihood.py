"""How well each type of a reference predicts each cell's calls."""

from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np

from ..._calls.base import Calls
from ..._calls.stripes import Stripe, stripe_bounds
from ..._model.dependence import FAR, Dependence, add_pairs, empty_pairs
from ..._model.fitting import sampled_ranges
from ..._support.jit import kernel
from ..._support.parallel import map_ordered
from .reference import GRADES, Reference

_OWN_LEVEL = np.array([[0.02, -0.02, 0], [0, 0.05, 0], [0, 0.3, -0.3]])
"""Standard deviations of a cell's floor, scale and shift in logits from its type's, as terms in (1, m, m^2)."""
_LEAST_VARIANCE = 0.005  # of a read: errors and failed conversion happen where the reference shows none
_DECOY_SHIFTS = (7, 11, 37)


@dataclass(frozen=True)
class LogRatios:
    """With the scales k of the grades, a type's log likelihood ratio to the mean is `k fit - k size k / 2`.

    `fit` is cells x types x grades, and `size` has the grades twice. `products` is (types x grades) twice, between
    the deviations. `matches` counts the cells' sites: all, those that the reference has, and those that it would have
    if they were moved by a few bases.
    """

    fit: np.ndarray
    size: np.ndarray
    products: np.ndarray
    matches: tuple[int, int, int]


def log_ratios_of(calls: Calls, reference: Reference, order: np.ndarray, *, n_jobs: int | None) -> LogRatios:
    """One pass over the cells. `order` is as for `fit_model`."""
    run = partial(map_ordered, n_jobs=n_jobs, cluster=calls.on_disk)
    bounds = np.union1d(stripe_bounds(calls), reference.bounds())
    ranges = sampled_ranges(calls, order)[1::4]  # few, as each costs the reference as well
    cuts = ([start, *bounds[(bounds > start) & (bounds < stop)], stop] for start, stop in ranges)
    sample = [keys for of_range in cuts for keys in pairwise(map(int, of_range))]
    dependence = Dependence.fit(sum(run(partial(_sum_pairs, calls, reference), sample), empty_pairs()))
    task = partial(_sum_stripe, calls, reference, dependence)
    parts = run(task, list(pairwise(bounds.tolist())), progress="Classifying")
    totals = next(parts)
    for part in parts:
        totals = [total + more for total, more in zip(totals, part, strict=True)]
    by_type, common, products, matches = totals

    fit, size = _beyond_own_level(by_type, common, reference.levels.curves)
    products = np.pad(products.reshape(by_type.shape[1:3] * 2), [(0, 0), (0, 1)] * 2)
    return LogRatios(fit, size, products, (matches[0], matches[1], matches[2:].min()))


def _beyond_own_level(by_type: np.ndarray, common: np.ndarray, curves: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From the sums of `_add`. The types' global levels join as a last grade, and the cell's own is integrated out."""
    # The variance of a read is m (1 - m) + r (1 - 2 m), which outside CpG differs severalfold between cells.
    variances = 1 + (common[:, 5] - 2 * common[:, 6]) / (
        common[:, 1] - common[:, 2] + _LEAST_VARIANCE * common[:, 0] + 1
    )
    by_type, common = by_type / variances.clip(0.2)[:, None, None, None], common / variances.clip(0.2)[:, None]
    grams, scores = common[:, np.add.outer(range(3), range(3))], common[:, 5:]
    along = np.concatenate([by_type[..., 2:], (curves @ grams)[:, :, None]], axis=2)
    fit = np.dstack([by_type[..., 0], scores @ curves.T])
    size = np.pad(by_type[..., 1], [(0, 0), (0, 0), (0, 1)])[..., None] * np.eye(fit.shape[2])
    size[:, :, -1] = size[..., -1] = np.einsum("jtga,ta->jtg", along, curves)
    solved = along @ (_OWN_LEVEL.T @ np.linalg.inv(_OWN_LEVEL @ grams @ _OWN_LEVEL.T + np.eye(3)) @ _OWN_LEVEL)[:, None]
    return fit - np.einsum("ja,jtga->jtg", scores, solved), size - along @ solved.swapaxes(2, 3)


def _sum_pairs(calls: Calls, reference: Reference, keys: tuple[int, int]) -> np.ndarray:
    stripe, pairs = Stripe(calls, *keys, FAR), empty_pairs()
    profiles = reference.profiles(stripe)
    for tile in stripe.tiles():
        sites = profiles.index.number(tile.keys)
        known = profiles.known[sites]
        add_pairs(tile.where(known), profiles.centre[sites[known]], *keys, pairs)
    return pairs


def _sum_stripe(calls: Calls, reference: Reference, dependence: Dependence, keys: tuple[int, int]) -> list[np.ndarray]:
    stripe = Stripe(calls, *keys, FAR)
    profiles = reference.profiles(stripe)
    places, centre, deviations, grades = profiles.index.keys, profiles.centre, profiles.deviations, profiles.grades
    n_types, n_grades = deviations.shape[1], len(GRADES) + 1
    owned = (places >= stripe.start) & (places < stripe.stop)
    precisions = (owned & profiles.known) / (centre * (1 - centre) + _LEAST_VARIANCE)
    by_type, common = np.zeros((calls.n_cells, n_types, n_grades, 5)), np.zeros((calls.n_cells, 8))
    site_weights, read = np.zeros(len(places)), np.zeros(len(places), dtype=bool)
    for tile in stripe.tiles():
        sites = profiles.index.number(tile.keys)
        read[sites] = True
        weights = dependence.call_weights(tile) * precisions[sites]
        seen = tile.rows, tile.indptr, sites, tile.share, weights
        _add(*seen, centre, deviations, grades, by_type, common, site_weights)
    tested, own = places[owned & read], np.append(profiles.own_sites, -1)
    matches = [(own[np.searchsorted(own[:-1], tested + by)] == tested + by).sum() for by in (0, *_DECOY_SHIFTS)]
    # The products cost the square of the number of types, so the more there are, the fewer sites serve.
    some = np.flatnonzero((site_weights > 0) & (places % (1 + 2 * (n_types // 8)) == 0))
    scaled = deviations[some] * np.sqrt(site_weights[some, None], dtype=np.float32)
    graded = (scaled[..., None] * (grades[some, :, None] == np.arange(n_grades))).reshape(-1, n_types * n_grades)
    return [by_type, common, (graded.T @ graded).astype(float), np.array([len(tested), *matches])]


@kernel
def _add(
    rows: np.ndarray,
    indptr: np.ndarray,
    sites: np.ndarray,
    shares: np.ndarray,
    weights: np.ndarray,
    centre: np.ndarray,
    deviations: np.ndarray,
    grades: np.ndarray,
    by_type: np.ndarray,
    common: np.ndarray,
    site_weights: np.ndarray,
) -> None:
    """With weight w, level m, residual r and deviation d: w d (r, d, 1, m, m^2), then w m^k to 4 and w r m^k to 2."""
    for cell in range(len(rows)):
        sums, own = by_type[rows[cell]], common[rows[cell]]
        for call in range(np.uint64(indptr[cell]), np.uint64(indptr[cell + 1])):
            site, weight = np.uint64(sites[call]), weights[call]
            level = centre[site]
            residual, term = shares[call] - level, weight
            site_weights[site] += weight
            for power in range(5):
                own[power] += term
                if power < 3:
                    own[5 + power] += term * residual
                term *= level
            for kind in range(deviations.shape[1]):
                weighted, grade = weight * deviations[site, kind], grades[site, kind]
                sums[kind, grade, 0] += weighted * residual
                sums[kind, grade, 1] += weighted * deviations[site, kind]
                sums[kind, grade, 2] += weighted
                sums[kind, grade, 3] += weighted * level
                sums[kind, grade, 4] += weighted * level * level
