"""What each cell says about each region: the input of the mixture and of the variance between cells."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy.sparse import csc_matrix, csr_matrix

from ..._calls.base import index_tiles
from ..._calls.counting import Unit, in_unit
from ..._calls.matrices import Piece
from ..._calls.stripes import Stripe
from ..._genome.intervals import Intervals
from ..._genome.overlaps import Overlaps, find_overlaps
from ..._genome.sites import SiteSums
from ..._genome.spans import groups_within
from ..._genome.tile import Tile
from . import discount as discounts
from .discount import Discount
from .em import Posteriors
from .posterior import posterior_counts, prior_strength

BLOCK_ENTRIES = 2**20
"""Cells x regions that a task works on at once."""


@dataclass(frozen=True)
class Credit:
    """The worth in independent reads and the expected level of each call."""

    weights: np.ndarray
    levels: np.ndarray
    discount: Discount

    @cached_property
    def expected(self) -> np.ndarray:
        return self.weights * discounts.LEVELS[self.levels]

    @cached_property
    def variances(self) -> np.ndarray:
        return self.expected * (1 - discounts.LEVELS[self.levels])


@dataclass(frozen=True)
class Evidence:
    """One entry for each region and cell that covers it, region by region."""

    posteriors: Posteriors
    rows: np.ndarray
    observed: np.ndarray
    """Methylated reads over all reads."""
    calls: Overlaps
    """Each entry's calls. Without calls, its count stands for one."""
    credit: Credit | None
    """None for the published method."""

    def residual_sums(self, credit: Credit) -> tuple[np.ndarray, np.ndarray]:
        """Each entry's weighted calls less their levels, and the variance of that in identical cells."""
        expected = self.calls.sum(credit.expected)
        return self.posteriors.successes - expected, self.calls.sum(credit.variances)


Results = tuple[Mapping[str, np.ndarray], Mapping[str, np.ndarray], Any]
"""Arrays with a row per region, arrays with a value per entry, and anything else that the caller needs."""
Statistic = Callable[[Evidence], Results]
Block = tuple[Mapping[str, np.ndarray], dict[str, Piece], Any]


def agreement_sums(unit: Unit, stripe: Stripe) -> tuple[np.ndarray, np.ndarray]:
    """What the discount is estimated from: sums over the pairs of calls in a stripe, and over each cell."""
    sites, levels = _site_levels(stripe, unit)
    pairs, halves = np.zeros((3, 2, len(discounts.DISTANCES) - 1)), np.zeros((stripe.calls.n_cells, 2, 2))
    for tile in map(partial(in_unit, unit=unit), stripe.tiles()):
        discounts.add_call_sums(tile, sites, levels, (stripe.start, stripe.stop), pairs, halves)
    return pairs, halves


def run_on_stripe(
    statistic: Statistic, unit: Unit, discount: Discount | None, stripe: Stripe, regions: Intervals
) -> list[tuple[slice, Block]]:
    """A statistic of the calls in sorted regions, for each run of regions that is worked on at once."""
    tile, credit = in_unit(stripe.stack(), unit), None
    if discount:
        sites, levels = _site_levels(stripe, unit)
        credit = Credit(discounts.call_weights(tile, discount), levels[sites.index.number(tile.keys)], discount)
    most_cells = min(len(tile.rows), len(tile.keys) * regions.depth // len(regions) + 1)
    return [
        (part, _run(statistic, find_overlaps(tile, regions[part]), part.stop - part.start, credit))
        for part in groups_within(np.full(len(regions), most_cells), BLOCK_ENTRIES)
    ]


def run_on_counts(statistic: Statistic, discount: Discount | None, tile: Tile, n_regions: int) -> Block:
    """A statistic of a tile that holds the region counts of all cells."""
    credit = None
    if discount:
        credit = Credit(discounts.count_weights(tile, discount), discounts.count_levels(tile, n_regions), discount)
    return _run(statistic, Overlaps.of_counts(tile), n_regions, credit)


def column_blocks(methylated: csr_matrix, unmethylated: csr_matrix) -> list[slice]:
    """Runs of columns whose counts are worked on at once."""
    entries = methylated.getnnz(axis=0) + unmethylated.getnnz(axis=0)
    return groups_within(entries + 1, BLOCK_ENTRIES // 2)


def _site_levels(stripe: Stripe, unit: Unit) -> tuple[SiteSums, np.ndarray]:
    if unit == "reads":
        sites = stripe.sites
    else:
        index = index_tiles(map(Tile.by_majority, stripe.tiles()))
        sites = SiteSums.of(index, map(Tile.by_majority, stripe.tiles()))
    return sites, discounts.site_levels(sites)


def _run(statistic: Statistic, by_cell: Overlaps, n_regions: int, credit: Credit | None) -> Block:
    tile = by_cell.tile
    shape = len(tile.rows), n_regions
    places = csr_matrix((np.arange(len(by_cell.region)), by_cell.region, by_cell.indptr), shape=shape).tocsc()
    order = places.data
    calls = replace(by_cell, first=by_cell.first[order], stop=by_cell.stop[order])
    methylated, total = calls.sum(tile.methylated), calls.sum(tile.total)
    if credit:
        successes = calls.sum(credit.weights * tile.share)
        failures = np.maximum(calls.sum(credit.weights) - successes, 0)
    else:
        strength = prior_strength(calls.n_sites, methylated, total, calls.sum(tile.methylated * tile.share))
        successes, failures = posterior_counts(methylated, total, strength)
    posteriors = Posteriors(places.indptr.astype(np.int64), successes, failures)
    table, entries, rest = statistic(Evidence(posteriors, tile.rows[places.indices], methylated / total, calls, credit))
    pieces = {
        name: Piece.of(tile.rows, csc_matrix((values, places.indices, places.indptr), shape=shape).tocsr())
        for name, values in entries.items()
    }
    return table, pieces, rest
