"""Dropping some of a stripe's calls, before anything is computed from them."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from .._genome.intervals import Intervals
from .._genome.overlaps import find_overlaps
from .._genome.spans import offsets, span_indices
from .._genome.tile import Tile
from .base import Calls
from .stripes import Stripe


def filtered(stripe: Stripe, select: Callable[[Tile], Tile]) -> Stripe:
    """The stripe with only the calls that `select` leaves in each tile."""
    return Stripe(_FilteredCalls(stripe.calls, select), stripe.start, stripe.stop, stripe.margin)


def near(stripe: Stripe, regions: Intervals, *, most_share: float = np.inf) -> Stripe:
    """The stripe with only the calls within its margin of sorted regions.

    Filtering has a cost, so the stripe stays whole if more than `most_share` of its length would be kept.
    """
    spans = Intervals((regions.starts - stripe.margin).clip(0), regions.ends + stripe.margin).merged()[0]
    if (spans.ends - spans.starts).sum() > most_share * (stripe.stop - stripe.start):
        return stripe
    return filtered(stripe, partial(_within, spans))


def _within(regions: Intervals, tile: Tile) -> Tile:
    """The calls in sorted, disjoint regions."""
    overlaps = find_overlaps(tile, regions)
    entries = span_indices(overlaps.first, overlaps.stop)
    indptr = offsets(overlaps.n_sites)[overlaps.indptr]
    return Tile(tile.rows, indptr, tile.keys[entries], tile.methylated[entries], tile.unmethylated[entries])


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
