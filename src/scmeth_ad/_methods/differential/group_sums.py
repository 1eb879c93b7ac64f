"""Sums of cells' residuals in regions, by class of cell: what the tests for a difference in level need."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ..._calls.base import Calls
from ..._calls.filtering import filtered
from ..._calls.stripes import Stripe, map_stripes
from ..._genome.intervals import Intervals
from ..._genome.overlaps import Overlaps, iter_overlaps
from ..._genome.tile import Tile
from ..._support.jit import kernel
from ..regions.baseline import HALF_WIDTH, smoothed_baseline
from .contrast import add_cells
from .design import Design
from .global_level import N_TERMS, GlobalLevels

MARGIN = HALF_WIDTH
"""What a stripe needs for the baseline and for the calls' information."""
_READ_REACH = 250  # calls of a cell that lie further apart seldom share a read
_NEIGHBOUR_INFORMATION = 0.1
_COUNT_INFORMATION = 0.5  # of each count after a cell's first, where positions are unknown
_PRIOR_CELLS = 20  # the smoothed baseline's weight against a site's own cells

_SAMPLED_CALLS = 10_000  # per cell, for its global level
_SAMPLED_BLOCK_BITS = 15


def site_levels(stripe: Stripe) -> np.ndarray:
    """Each site's mean over cells, drawn towards the smoothed baseline where it has few."""
    sites = stripe.sites
    return (sites.share_sum + _PRIOR_CELLS * smoothed_baseline(sites)) / (sites.n_cells + _PRIOR_CELLS)


def global_levels(calls: Calls, *, n_jobs: int | None) -> GlobalLevels:
    """The cells' global levels, from evenly spread blocks of the genome."""
    task = partial(_sum_powers, max(1, int(np.median(calls.calls_per_cell)) // _SAMPLED_CALLS))
    sums = np.zeros((calls.n_cells, 3 * N_TERMS - 1))
    for part in map_stripes(task, calls, margin=MARGIN, n_jobs=n_jobs, progress="Global levels"):
        sums += part
    return GlobalLevels.fit(sums[:, :N_TERMS], sums[:, N_TERMS:])


def _sum_powers(every: int, stripe: Stripe) -> np.ndarray:
    """For each cell, the sums of residual x level^k and then of level^k that least squares needs."""
    stripe = filtered(stripe, lambda tile: tile.where((tile.keys >> _SAMPLED_BLOCK_BITS) % every == 0))
    levels, keys = site_levels(stripe), stripe.sites.keys
    powers = np.vander(levels, 2 * N_TERMS - 1, increasing=True)
    powers[(keys < stripe.start) | (keys >= stripe.stop)] = 0
    first_powers, sums = powers[:, :N_TERMS].copy(), np.zeros((stripe.calls.n_cells, 3 * N_TERMS - 1))
    for tile in stripe.tiles():
        tile = replace(tile, keys=stripe.sites.index.number(tile.keys))
        sums[tile.rows, :N_TERMS] = tile.matrix(tile.share - levels[tile.keys], len(keys)) @ first_powers
        sums[tile.rows, N_TERMS:] = tile.matrix(np.ones(len(tile.keys)), len(keys)) @ powers
    return sums


@dataclass(frozen=True)
class GroupResiduals:
    """Sums residuals for a design, given each cell's global level."""

    design: Design
    global_levels: GlobalLevels

    def of_calls(self, stripe: Stripe) -> Callable[[Tile], tuple[np.ndarray, np.ndarray]]:
        """A function that gives the site numbers of a tile of this stripe, and the values that `add_cells` takes."""
        levels = site_levels(stripe)
        response, shifts = self.global_levels.response(levels), self.global_levels.shifts

        def describe(tile: Tile) -> tuple[np.ndarray, np.ndarray]:
            sites, values = stripe.sites.index.number(tile.keys), np.empty((len(tile.keys), 5))
            counts = tile.methylated, tile.unmethylated
            _describe_calls(tile.indptr, tile.keys, *counts, sites, levels, response, shifts[tile.rows], values)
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
    response: np.ndarray,
    shifts: np.ndarray,
    values: np.ndarray,
) -> None:
    for cell in range(len(shifts)):
        before, last = _READ_REACH, indptr[cell + 1] - 1
        for call in range(indptr[cell], last + 1):
            after = min(keys[call + 1] - keys[call], _READ_REACH) if call < last else _READ_REACH
            information = _NEIGHBOUR_INFORMATION + (before + after) * ((1 - _NEIGHBOUR_INFORMATION) / 2 / _READ_REACH)
            before = after
            share, level = methylated[call] / (methylated[call] + unmethylated[call]), levels[sites[call]]
            values[call, 0] = information
            values[call, 1] = information * (share - level - shifts[cell] * response[sites[call]])
            values[call, 2] = information * (share - level)
            values[call, 3] = information * share
            values[call, 4] = 1.0


def sums_of_counts(design: Design, tiles: Iterable[Tile], n_columns: int) -> np.ndarray:
    """The sums where only each cell's counts in the regions are known. Its share is then its residual."""
    sums = design.empty_sums(n_columns)
    for tile in tiles:
        information = 1 + _COUNT_INFORMATION * (tile.total - 1)
        values = np.column_stack([information, *[information * tile.share] * 3, tile.total])
        add_cells(Overlaps.of_counts(tile), values, design.classes, sums)
    return sums
