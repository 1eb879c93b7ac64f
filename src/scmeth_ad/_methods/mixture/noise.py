"""The shared model of the noise, as the mixture and the variance between cells read it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..._calls.count_matrix import CountsAsCalls
from ..._calls.filtering import near
from ..._calls.stripes import Stripe
from ..._genome.intervals import Intervals
from ..._genome.tile import Tile
from ..._model.dependence import count_design_effects
from ..._model.noise import Expectation, NoiseModel

MOST_NOISE = 0.6
"""A spread between cells, in logits, beyond which they are in different states.

Simulated drift of 0.5 must make no calls, and Smallwood's 2i and serum cells must.
"""


@dataclass(frozen=True)
class Noise:
    """The worth in independent reads and the site level of each call of a tile, and how cells differ by noise."""

    weights: np.ndarray
    levels: np.ndarray
    drift: float
    """The standard deviation of the cells' global levels in logits, as far as it is noise."""
    curves: np.ndarray
    """The model's curve for each cell of the data set, to the same extent."""
    spread: float
    """The standard deviation in logits that a test of states puts down to noise."""


def with_noise(model: NoiseModel | None, whole: Stripe, regions: Intervals) -> tuple[Stripe, Callable[[Tile], Any]]:
    """The calls near the regions, and what gives the `Noise` of their tiles, or None without a model."""
    stripe = near(whole, regions, most_share=0.5)
    if model is None:
        return stripe, lambda tile: None
    # The tested cells are those that made the levels. Drawing the levels as far towards their neighbours as suits
    # new cells overstates the variance, and loses a fifth of the calls in blood cells.
    levels = Expectation(replace(model, sites=replace(model.sites, neighbour_weight=1)), stripe).levels
    powers = model.cells.powers[:3]
    slope = max(powers[1] - powers[2], 1e-12)  # of a level against its logit, on average
    actual = np.sqrt(max(powers @ model.cells.prior @ powers, 0)) / slope
    drift, curves = round(float(min(actual, MOST_NOISE)), 4), model.cells.curves * MOST_NOISE / max(actual, MOST_NOISE)
    number = stripe.sites.index.number

    def of_calls(tile: Tile) -> Noise:
        return Noise(model.dependence.call_weights(tile), levels[number(tile.keys)], drift, curves, drift)

    if not isinstance(whole.calls, CountsAsCalls):
        return stripe, of_calls
    design_effects = count_design_effects(stripe.tiles(), stripe.sites, whole.calls.reads_per_cell)

    def of_counts(tile: Tile) -> Noise:
        # Cells were read at different sites of a region, and counts do not say which, so the spread is the widest.
        columns = number(tile.keys)
        return Noise(1 + (tile.total - 1) / design_effects[columns], levels[columns], drift, curves, MOST_NOISE)

    return stripe, of_counts
