"""Dropping the calls that lie far from every region, before anything is computed from them."""

from collections.abc import Iterator

import numpy as np

from .._genome.intervals import Intervals
from .._genome.overlaps import find_overlaps
from .._genome.spans import offsets, span_indices
from .._genome.tile import Tile
from .._stats.segments import clusters
from .base import Calls
from .stripes import Stripe


def near(stripe: Stripe, regions: Intervals) -> Stripe:
    """The stripe with only the calls within its margin of sorted regions, if that spares much of it."""
    spans = clusters(Intervals((regions.starts - stripe.margin).clip(0), regions.ends + stripe.margin))[0]
    if (spans.ends - spans.starts).sum() > (stripe.stop - stripe.start) / 2:
        return stripe
    return Stripe(_CallsWithin(stripe.calls, spans), stripe.start, stripe.stop, stripe.margin)


class _CallsWithin(Calls):
    def __init__(self, calls: Calls, spans: Intervals) -> None:
        self.calls, self.spans = calls, spans
        self.genome, self.calls_per_cell, self.on_disk = calls.genome, calls.calls_per_cell, calls.on_disk

    def tiles(self, start: int, stop: int) -> Iterator[Tile]:
        for tile in self.calls.tiles(start, stop):
            found = find_overlaps(tile, self.spans)
            kept, indptr = span_indices(found.first, found.stop), offsets(found.n_sites)[found.indptr]
            yield Tile(tile.rows, indptr, tile.keys[kept], tile.methylated[kept], tile.unmethylated[kept])

    def take(self, rows: np.ndarray) -> Calls:
        return _CallsWithin(self.calls.take(rows), self.spans)

    def sample_keys(self) -> np.ndarray:
        return self.calls.sample_keys()
