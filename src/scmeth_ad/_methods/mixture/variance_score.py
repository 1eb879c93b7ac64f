"""The score by which all windows of a genome are ranked: their variance beyond noise, in bounded memory."""

from functools import partial

import numpy as np

from ..._calls.counting import Unit, in_unit
from ..._calls.stripes import Stripe, map_regions
from ..._genome.intervals import Intervals
from ..._genome.overlaps import iter_overlaps
from ..._model.noise import NoiseModel
from ..._support.jit import kernel
from .cells import Regions
from .noise import with_noise
from .variance import calibrated_effect


def variance_scores(regions: Regions, model: NoiseModel) -> np.ndarray:
    """Each region's calibrated variance, which may be below 0, times the mean gain of all cells; NaN if it has none.

    A region tells apart only the cells that cover it well. A lower bound ranks worse at low coverage, where its best
    regions are those with the least noise, such as unmethylated islands.
    """
    task, sums = partial(_sum_stripe, regions.unit, model), np.empty((len(regions.intervals), 7))
    for places, part in map_regions(
        task, regions.calls, regions.intervals, margin=model.margin, n_jobs=regions.n_jobs, progress="Ranking"
    ):
        sums[places] = part
    gains, weight, centre, excess, own_noise, gain, own_gain = sums.T
    weight = np.where(weight > 0, weight, np.nan)
    scale = gain - own_gain / weight
    variance = (excess + (own_noise - centre**2) / weight) / np.where(scale > 1e-9 * gain, scale, np.nan)
    return variance * gains / regions.calls.n_cells


def _sum_stripe(unit: Unit, model: NoiseModel, whole: Stripe, regions: Intervals) -> np.ndarray:
    (stripe, describe), sums = with_noise(model, whole, regions), np.zeros((len(regions), 7))
    for found in iter_overlaps((in_unit(tile, unit) for tile in stripe.tiles()), regions):
        noise = describe(found.tile)
        entries = found.region, found.first, found.stop
        _add_cells(*entries, found.tile.share, noise.weights, noise.levels, noise.drift, sums)
    return sums


@kernel
def _add_cells(
    regions: np.ndarray,
    first: np.ndarray,
    stop: np.ndarray,
    shares: np.ndarray,
    weights: np.ndarray,
    levels: np.ndarray,
    drift: float,
    sums: np.ndarray,
) -> None:
    for entry in range(len(regions)):
        reads = residuals = variances = 0.0
        for call in range(np.uint64(first[entry]), np.uint64(stop[entry])):
            reads += weights[call]
            residuals += weights[call] * (shares[call] - levels[call])
            variances += weights[call] * levels[call] * (1 - levels[call])
        weight, deviation, noise, gain = calibrated_effect(reads, residuals, variances, drift)
        terms = 1.0, deviation, deviation * deviation - noise, weight * noise, gain, weight * gain
        sums[np.uint64(regions[entry]), 0] += gain
        for place, term in enumerate(terms):
            sums[np.uint64(regions[entry]), place + 1] += weight * term
