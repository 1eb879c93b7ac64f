"""Dropping some of a stripe's calls, before anything is computed from them."""

from collections.abc import Callable, Iterator

import numpy as np

from .._genome.intervals import Intervals
from .._genome.tile import Tile
from .base import Calls
from .stripes import Stripe


def filtered(stripe: Stripe, select: Callable[[Tile], Tile]) -> Stripe:
    """The stripe with only the calls that `select` leaves in each tile."""
    return Stripe(_FilteredCalls(stripe.calls, select, None), stripe.start, stripe.stop, stripe.margin)


def near(stripe: Stripe, regions: Intervals, *, most_share: float = np.inf) -> Stripe:
    """The stripe with only the calls within its margin of sorted regions.

    Filtering has a cost, so the stripe stays whole if more than `most_share` of its length would be kept.
    """
    spans = Intervals((regions.starts - stripe.margin).clip(0), regions.ends + stripe.margin).merged()[0]
    if (spans.ends - spans.starts).sum() > most_share * (stripe.stop - stripe.start):
        return stripe
    return Stripe(_FilteredCalls(stripe.calls, None, spans), stripe.start, stripe.stop, stripe.margin)


class _FilteredCalls(Calls):
    def __init__(self, calls: Calls, select: Callable[[Tile], Tile] | None, spans: Intervals | None) -> None:
        self.whole, self.select, self.spans = calls, select, spans
        self.genome, self.calls_per_cell, self.on_disk = calls.genome, calls.calls_per_cell, calls.on_disk

    def tiles(self, start: int, stop: int) -> Iterator[Tile]:
        if self.spans is None:
            tiles = self.whole.tiles(start, stop)
        else:
            tiles = self.whole.tiles_within(
                Intervals(self.spans.starts.clip(start, stop), self.spans.ends.clip(start, stop))
            )
        return tiles if self.select is None else map(self.select, tiles)

    def take(self, rows: np.ndarray) -> Calls:
        return _FilteredCalls(self.whole.take(rows), self.select, self.spans)

    def sample_keys(self) -> np.ndarray:
        return self.whole.sample_keys()
