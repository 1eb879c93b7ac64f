"""Sums of cells' residuals in regions, by class of cell: what the tests for a difference in level need."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from .._genome.intervals import Intervals
from .._genome.overlaps import Overlaps, iter_overlaps
from .._genome.tile import Tile
from .._stats.baseline import HALF_WIDTH, smoothed_baseline
from .._stats.contrast import add_cells
from .._stats.design import Design
from .._support.jit import kernel
from .base import Calls
from .stripes import Stripe, map_stripes

MARGIN = HALF_WIDTH
"""What a stripe needs for the baseline and for the calls' information."""

_READ_REACH = 200  # calls of a cell that lie further apart seldom share a read
_NEIGHBOUR_INFORMATION = 0.2
_COUNT_INFORMATION = 0.5  # of each count after a cell's first, where positions are unknown
_PRIOR_CELLS = 10  # the smoothed baseline's weight against a site's own cells

_SAMPLED_CALLS = 10_000  # per cell, for its global level
_SAMPLED_BLOCK_BITS = 15
_PRIOR_CALLS = 200  # without a shift: a few loci do not show a global level
_N_LEVELS = 16


class FilteredStripe(Stripe):
    """A stripe with only the calls that `select` leaves in each tile."""

    def __init__(self, stripe: Stripe, select: Callable[[Tile], Tile]) -> None:
        super().__init__(_FilteredCalls(stripe.calls, select), stripe.start, stripe.stop, stripe.margin)


class _FilteredCalls(Calls):
    def __init__(self, calls: Calls, select: Callable[[Tile], Tile]) -> None:
        self.whole, self.select = calls, select
        self.genome, self.calls_per_cell, self.on_disk = calls.genome, calls.calls_per_cell, calls.on_disk

    def tiles(self, start: int, stop: int) -> Iterator[Tile]:
        return map(self.select, self.whole.tiles(start, stop))

    def take(self, rows: np.ndarray) -> Calls:
        return _FilteredCalls(self.whole.take(rows), self.select)

    def sample_keys(self) -> np.ndarray:
        return self.whole.sample_keys()


def site_levels(stripe: Stripe) -> np.ndarray:
    """Each site's mean over cells, drawn towards the smoothed baseline where it has few."""
    sites = stripe.sites
    return (sites.share_sum + _PRIOR_CELLS * smoothed_baseline(sites)) / (sites.n_cells + _PRIOR_CELLS)


def global_shifts(calls: Calls, *, n_jobs: int | None) -> np.ndarray:
    """The shift in logits that takes the sites' levels to each cell's own total, from evenly spread blocks."""
    every = max(1, int(np.median(calls.calls_per_cell)) // _SAMPLED_CALLS)
    task = partial(_tally_levels, every)
    tally = np.zeros((3, calls.n_cells, _N_LEVELS))
    for part in map_stripes(task, calls, margin=MARGIN, n_jobs=n_jobs, progress="Global levels"):
        tally += part
    n_calls, levels, total = tally[0], tally[1] / np.maximum(tally[0], 1), tally[2].sum(axis=1)
    low, high = np.full(calls.n_cells, -8.0), np.full(calls.n_cells, 8.0)
    for _ in range(40):
        middle = (low + high) / 2
        odds = np.exp(middle)[:, None]
        above = (n_calls * levels * odds / (1 + levels * (odds - 1))).sum(axis=1) > total
        low, high = np.where(above, low, middle), np.where(above, middle, high)
    informative = (n_calls * 4 * levels * (1 - levels)).sum(axis=1)
    return low * informative / (informative + _PRIOR_CALLS)


def _tally_levels(every: int, stripe: Stripe) -> np.ndarray:
    """Calls, their sites' levels and their shares, added up by cell and by the level of the site."""
    stripe = FilteredStripe(stripe, lambda tile: tile.where((tile.keys >> _SAMPLED_BLOCK_BITS) % every == 0))
    levels = site_levels(stripe)
    # The irrational factor keeps levels such as one half off the edges between bins.
    bins = (levels * (_N_LEVELS - 0.1 * np.pi)).astype(np.int64)
    tally = np.zeros((3, stripe.calls.n_cells, _N_LEVELS))
    for tile in stripe.tiles():
        owned = tile.where((tile.keys >= stripe.start) & (tile.keys < stripe.stop))
        sites = stripe.sites.index.number(owned.keys)
        places = np.repeat(np.arange(len(tile.rows)) * _N_LEVELS, np.diff(owned.indptr)) + bins[sites]
        for sums, values in zip(tally, (None, levels[sites], owned.share), strict=True):
            sums[tile.rows] = np.bincount(places, values, len(tile.rows) * _N_LEVELS).reshape(-1, _N_LEVELS)
    return tally


@dataclass(frozen=True)
class Residuals:
    """Sums residuals for a design, given each cell's global shift."""

    design: Design
    shifts: np.ndarray

    def of_calls(self, stripe: Stripe) -> Callable[[Tile], tuple[np.ndarray, np.ndarray]]:
        """A function that gives the site numbers of a tile of this stripe, and the values that `add_cells` takes."""
        levels, odds = site_levels(stripe), np.exp(self.shifts)

        def describe(tile: Tile) -> tuple[np.ndarray, np.ndarray]:
            sites, values = stripe.sites.index.number(tile.keys), np.empty((len(tile.keys), 5))
            counts = tile.methylated, tile.unmethylated
            _describe_calls(tile.indptr, tile.keys, *counts, sites, levels, odds[tile.rows], values)
            return sites, values

        return describe

    def sums(self, stripe: Stripe, regions: Intervals) -> Iterator[tuple[slice, np.ndarray]]:
        """The sums in sorted regions that the stripe spans, a block of regions at a time."""
        blocks = self.design.blocks(len(regions))
        for block in blocks:
            some = regions[block]
            part = stripe if len(blocks) == 1 else Stripe(stripe.calls, some.starts[0], some.ends.max(), MARGIN)
            describe, sums = self.of_calls(part), self.design.empty_sums(len(some))
            for overlaps in iter_overlaps(part.tiles(), some):
                add_cells(overlaps, describe(overlaps.tile)[1], self.design.classes, sums)
            yield block, sums


@kernel
def _describe_calls(
    indptr: np.ndarray,
    keys: np.ndarray,
    methylated: np.ndarray,
    unmethylated: np.ndarray,
    sites: np.ndarray,
    levels: np.ndarray,
    odds: np.ndarray,
    values: np.ndarray,
) -> None:
    for cell in range(len(odds)):
        before, last = _READ_REACH, indptr[cell + 1] - 1
        for call in range(indptr[cell], last + 1):
            after = min(keys[call + 1] - keys[call], _READ_REACH) if call < last else _READ_REACH
            information = _NEIGHBOUR_INFORMATION + (before + after) * ((1 - _NEIGHBOUR_INFORMATION) / 2 / _READ_REACH)
            before = after
            share, level = methylated[call] / (methylated[call] + unmethylated[call]), levels[sites[call]]
            values[call, 0] = information
            values[call, 1] = information * (share - level * odds[cell] / (1 + level * (odds[cell] - 1)))
            values[call, 2] = information * (share - level)
            values[call, 3] = information * share
            values[call, 4] = 1.0


def sums_of_counts(design: Design, tiles: Iterable[Tile], n_columns: int) -> np.ndarray:
    """The sums where only each cell's counts in the regions are known. Its share is then its residual."""
    sums = design.empty_sums(n_columns)
    for tile in tiles:
        information = 1 + _COUNT_INFORMATION * (tile.total - 1)
        values = np.column_stack([information, *[information * tile.share] * 3, tile.total])
        entries = np.arange(len(tile.keys))
        add_cells(Overlaps(tile, tile.indptr, tile.keys, entries, entries + 1), values, design.classes, sums)
    return sums
