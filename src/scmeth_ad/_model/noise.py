"""The fitted model, and what it expects of calls."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .._calls.stripes import Stripe
from .._genome.intervals import Intervals
from .._genome.tile import Tile
from .._support.jit import kernel
from .cells import CellLevels
from .dependence import Dependence
from .sites import HALF_WIDTH, SitePrior, site_table


@dataclass(frozen=True)
class NoiseModel:
    """Site level, dependence and cell level. Sites' own levels are not kept: each stripe gives them again."""

    sites: SitePrior
    dependence: Dependence
    cells: CellLevels

    @property
    def margin(self) -> int:
        """What a stripe needs on each side for its own calls to be described in full."""
        return max(HALF_WIDTH + 1, len(self.dependence.decay))

    def take(self, rows: np.ndarray) -> "NoiseModel":
        """For `calls.take(rows)`."""
        return replace(self, cells=self.cells.take(rows))


@dataclass(frozen=True)
class Described:
    """For each call of a tile: its site's number, its weight, and its share less what the model expects."""

    sites: np.ndarray
    weights: np.ndarray
    residuals: np.ndarray


class Expectation:
    """The model in one stripe, which needs the model's margin. `levels` belongs to `stripe.sites.keys`."""

    def __init__(self, model: NoiseModel, stripe: Stripe) -> None:
        self.model, self.stripe = model, stripe

    @cached_property
    def table(self) -> np.ndarray:
        return site_table(self.stripe.sites)

    @cached_property
    def levels(self) -> np.ndarray:
        return self.model.sites.levels(self.table)

    def mean_levels(self, regions: Intervals) -> np.ndarray:
        """The mean site level of the calls in each region; NaN where there are none."""
        sites = self.stripe.sites
        first, stop = np.searchsorted(sites.keys, [regions.starts, regions.ends])
        sums, counts = (np.append(0, x.cumsum()) for x in (sites.n_cells * self.levels, sites.n_cells))
        return (sums[stop] - sums[first]) / np.where(stop > first, counts[stop] - counts[first], np.nan)

    def describe(self, tile: Tile) -> Described:
        """A call's expected share is `tile.share - residuals`; without its cell's level it is `levels[sites]`."""
        sites, residuals = self.stripe.sites.index.number(tile.keys), np.empty(len(tile.keys))
        counts = tile.methylated, tile.unmethylated
        _subtract(tile.indptr, sites, *counts, self.levels, self.model.cells.curves[tile.rows], residuals)
        return Described(sites, self.model.dependence.call_weights(tile), residuals)


@kernel
def _subtract(
    indptr: np.ndarray,
    sites: np.ndarray,
    methylated: np.ndarray,
    unmethylated: np.ndarray,
    levels: np.ndarray,
    curves: np.ndarray,
    residuals: np.ndarray,
) -> None:
    for cell in range(len(curves)):
        constant, linear, quadratic = curves[cell, 0], 1 + curves[cell, 1], curves[cell, 2]
        for call in range(np.uint64(indptr[cell]), np.uint64(indptr[cell + 1])):
            level = levels[np.uint64(sites[call])]
            expected = min(max(constant + level * (linear + level * quadratic), 0.0), 1.0)
            residuals[call] = methylated[call] / (methylated[call] + unmethylated[call]) - expected
