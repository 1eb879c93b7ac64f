"""How much evidence a call carries, estimated from how alike the calls of one cell are.

A residual is a call's methylated share minus its site's mean. Residuals of one cell agree for three reasons: they come
from one molecule, which fades with distance; the cell's global level drifts, which holds everywhere; or the cell is in
another state, which holds across a region. The first two are measured here, so that the tests can look past them.
"""

from dataclasses import dataclass, replace

import numpy as np

from ..._genome.chromosomes import POSITION_BITS
from ..._genome.sites import SiteSums
from ..._genome.tile import Tile
from ..._support.jit import kernel
from ..regions.baseline import HALF_WIDTH, smoothed_baseline

DISTANCES = np.array([0, 1, 2, 8, 16, 32, 48, 64, 96, 128, 192, 256, 384, 512, 768, 1024, 1536, 2048])
"""Edges of the classes of distance between two calls. The first class is two reads of one site."""
MARGIN = int(DISTANCES[-1]) + HALF_WIDTH + 1
"""How far beyond a call its weight and its neighbours' site means look."""
MAX_DRIFT = 0.6
"""Global levels that spread by more than this, in logits, are a real difference between cells."""

_LOGIT_STEP, _N_STEPS = 0.04, 150
LEVELS = 1 / (1 + np.exp(-_LOGIT_STEP * np.arange(-_N_STEPS, _N_STEPS + 1)))
"""Site means are rounded to these, so that functions of them are small tables."""

_DISTANCE_CLASS = np.repeat(np.arange(len(DISTANCES) - 1), np.diff(DISTANCES))
_CLOSE_CALLS = 3
_PRIOR_PAIRS = 30
_FAR_SHARE = 0.05
_HALF_BITS = 16
_SATURATION = 3
_MANY_REGIONS = 200
_MAX_BACKGROUND = 1.0


@dataclass(frozen=True)
class Discount:
    """What the cells of a data set have in common."""

    agreement: np.ndarray
    """The correlation of two reads in each class of distance: with few calls between them, and with many.

    Without calls, the one excess variance.
    """
    drift: float
    """The standard deviation of the cells' global levels in logits, up to `MAX_DRIFT`."""
    shifts: np.ndarray
    """Each cell's global level, as far as it counts as drift."""
    background: float = 0.0
    """Without calls, the further spread in logits of the median region. The test cannot tell it from noise."""


def nearest_level(means: np.ndarray) -> np.ndarray:
    """Places in `LEVELS`."""
    means = means.clip(LEVELS[0], LEVELS[-1])
    return np.rint(np.log(means / (1 - means)) / _LOGIT_STEP).astype(np.int64) + _N_STEPS


def site_levels(sites: SiteSums) -> np.ndarray:
    """Each site's level: its mean over cells and both strands, with the neighbourhood as one more cell."""
    shares, cells = sites.share_sum + smoothed_baseline(sites), sites.n_cells + 1
    left = np.flatnonzero(np.diff(sites.keys) == 1)
    for one, other in ((left, left + 1), (left + 1, left)):
        shares[one] += sites.share_sum[other]
        cells[one] += sites.n_cells[other]
    return nearest_level(shares / cells)


def add_call_sums(
    tile: Tile, sites: SiteSums, levels: np.ndarray, owned: tuple[int, int], pairs: np.ndarray, halves: np.ndarray
) -> None:
    """Add the calls with keys in `owned` to the sums that `discount_of_calls` needs.

    `pairs` is 3 x 2 x classes of distance. `halves` is cells x 2 halves of the genome x (residual, variance).
    """
    numbers = sites.index.number(tile.keys)
    # Where few cells cover a site, a call is most of its own mean and its residual shows little.
    trust = (1 - 0.9 / sites.n_cells[numbers]) ** 2
    calls = tile.keys, tile.methylated, tile.unmethylated, LEVELS[levels[numbers]], trust
    _add_pairs(tile.rows, tile.indptr, *calls, *owned, _DISTANCE_CLASS, pairs, halves)


def discount_of_calls(pairs: np.ndarray, halves: np.ndarray) -> Discount:
    """Agreement by distance, beyond that of the farthest pairs, which share a state but no molecule."""
    products, deviations, variances = pairs.sum(axis=1)
    at_least = np.cumsum(deviations[:0:-1])[::-1]
    far = np.flatnonzero(at_least >= _FAR_SHARE * at_least[0])[-1] + 1
    shared = max(products[far:].sum() / variances[far:].sum(), 0) if at_least[0] else 0
    excess, room = pairs[:2] - shared * pairs[2]
    # Where states explain nearly everything, what is left is no measure of molecules.
    room = np.maximum(room, 0.1 * pairs[1])
    pooled = np.divide(excess.sum(axis=0), room.sum(axis=0), out=np.ones(len(products)), where=deviations > 0)
    agreement = (excess + _PRIOR_PAIRS * pooled) / (room + _PRIOR_PAIRS)
    agreement[:, far:] = 0
    return Discount(_rounded(agreement.clip(0, 1)), *_drift(halves))


def call_weights(tile: Tile, discount: Discount) -> np.ndarray:
    """The number of independent reads that each call is worth: one over the sum of its covariances in the cell."""
    same_site = discount.agreement[0, 0]
    load = same_site + (1 - same_site) / tile.total
    _add_neighbours(tile.indptr, tile.keys, discount.agreement.take(_DISTANCE_CLASS, axis=1), load)
    return 1 / load


def count_levels(tile: Tile, n_columns: int) -> np.ndarray:
    """The level of each entry's column, where a tile holds the region counts of all cells."""
    weights = np.sqrt(tile.total)  # between counting cells and counting reads
    shares, cells = (np.bincount(tile.keys, values, n_columns) for values in (weights * tile.share, weights))
    return nearest_level(shares / np.maximum(cells, 1))[tile.keys]


def count_sums(tile: Tile, levels: np.ndarray, in_second_half: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sums that `discount_of_counts` needs, from region counts."""
    total, mean = tile.total, LEVELS[levels]
    residual, variance = tile.share - mean, mean * (1 - mean)
    terms = np.stack([_saturating(total), total - 1, total * residual**2 / variance - 1])
    terms *= np.sqrt(variance) / np.sqrt(total + 1)
    places = 2 * tile.entry_rows + in_second_half
    halves = [np.bincount(places, values, 2 * len(tile.rows)).reshape(-1, 2) for values in (residual, variance)]
    spread = terms[:2] * terms[2]
    return np.hstack([terms[:2] @ terms.T, spread @ spread.T]), np.stack(halves, axis=-1)


def discount_of_counts(moments: np.ndarray, halves: np.ndarray) -> Discount:
    """Regress excess variance on a term that levels off with depth (molecules) and one that grows (states).

    Only the first is discounted, less two standard errors: at even depth the two cannot be told apart.
    """
    gram, target, spread = moments[:, :2], moments[:, 2], moments[:, 3:]
    excess = 0.0
    if np.linalg.det(gram) > 1e-9 * gram[0, 0] * gram[1, 1]:
        row = np.linalg.inv(gram)[0]
        excess = min(row @ target - 2 * np.sqrt(max(row @ spread @ row, 0)), target[0] / gram[0, 0])
    return Discount(_rounded(np.array([max(excess, 0)])), *_drift(halves))


def count_weights(tile: Tile, discount: Discount) -> np.ndarray:
    """The number of independent reads that each region count is worth."""
    total = tile.total
    return np.maximum(total / (1 + discount.agreement[0] * _saturating(total)), 1)


def count_spreads(tile: Tile, n_columns: int, discount: Discount) -> np.ndarray:
    """The variance in logits between cells that is left after the discount, for each column that can show it."""
    weights, mean = count_weights(tile, discount), LEVELS[count_levels(tile, n_columns)]
    variance = mean * (1 - mean)
    excess = np.bincount(tile.keys, weights * (tile.share - mean) ** 2 - variance, n_columns)
    scale = np.bincount(tile.keys, (weights - 1) * variance**2, n_columns)
    return excess[scale > 0.1] / scale[scale > 0.1]


def with_background(discount: Discount, spreads: np.ndarray) -> Discount:
    """Take the median region as the measure of noise, if there are enough regions for most to be ordinary."""
    if len(spreads) < _MANY_REGIONS:
        return discount
    variance = np.clip(np.median(spreads), 0, _MAX_BACKGROUND**2) - discount.drift**2
    return replace(discount, background=float(_rounded(np.sqrt(max(variance, 0)))))


def _saturating(total: np.ndarray) -> np.ndarray:
    return (total - 1) / (total + _SATURATION)


def _drift(halves: np.ndarray) -> tuple[float, np.ndarray]:
    """The spread of the cells' levels, from two halves of the genome that share no noise; and the levels."""
    product, scale = halves.prod(axis=1).sum(axis=0)
    spread = np.sqrt(max(product / scale, 0)) if scale else 0.0
    residuals, variances = halves.sum(axis=1).T
    drift = min(spread, MAX_DRIFT)
    return float(_rounded(drift)), _rounded(drift * spread * residuals / (1 + spread**2 * variances))


def _rounded(values: np.ndarray | float) -> np.ndarray:
    # The last digits depend on the order of the sums.
    return np.round(values, 4)


@kernel
def _add_pairs(
    rows: np.ndarray,
    indptr: np.ndarray,
    keys: np.ndarray,
    methylated: np.ndarray,
    unmethylated: np.ndarray,
    means: np.ndarray,
    trust: np.ndarray,
    start: int,
    stop: int,
    distance_class: np.ndarray,
    pairs: np.ndarray,
    halves: np.ndarray,
) -> None:
    for cell in range(len(rows)):
        for call in range(indptr[cell], indptr[cell + 1]):
            key, mean = keys[call], means[call]
            if key < start or key >= stop:
                continue
            total = float(methylated[call] + unmethylated[call])
            share = methylated[call] / total
            residual, variance = share - mean, mean * (1 - mean)
            half = ((key >> _HALF_BITS) ^ (key >> POSITION_BITS)) & 1
            halves[rows[cell], half, 0] += residual
            halves[rows[cell], half, 1] += variance
            if total > 1:
                pairs[0, 0, 0] += trust[call] * (residual * residual - share * (1 - share) / (total - 1))
                pairs[1, 0, 0] += trust[call] * variance
                pairs[2, 0, 0] += trust[call] * variance * variance
            other = call + 1
            while other < indptr[cell + 1] and keys[other] - key < len(distance_class):
                crowded, place = int(other - call > _CLOSE_CALLS), distance_class[keys[other] - key]
                both = variance * means[other] * (1 - means[other])
                other_share = methylated[other] / (methylated[other] + unmethylated[other])
                weight = trust[call] * trust[other]
                pairs[0, crowded, place] += weight * residual * (other_share - means[other])
                pairs[1, crowded, place] += weight * np.sqrt(both)
                pairs[2, crowded, place] += weight * both
                # Growing steps keep islands from outweighing the rest of the genome.
                other += 1 + ((other - call) >> 2)


@kernel
def _add_neighbours(indptr: np.ndarray, keys: np.ndarray, agreement: np.ndarray, load: np.ndarray) -> None:
    for cell in range(len(indptr) - 1):
        for call in range(indptr[cell], indptr[cell + 1]):
            other, later = call + 1, 0.0
            while other < indptr[cell + 1] and keys[other] - keys[call] < agreement.shape[1]:
                shared = agreement[int(other - call > _CLOSE_CALLS), keys[other] - keys[call]]
                later += shared
                load[other] += shared
                other += 1
            load[call] += later
