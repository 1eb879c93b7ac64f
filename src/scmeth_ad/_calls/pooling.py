"""Adding up the calls of many cells, site by site."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .._genome.tile import Tile
from .base import Calls, index_tiles
from .counting import Unit
from .stripes import Stripe


class Pool(NamedTuple):
    """The covered sites in genomic order, and at each the summed counts and the number of cells."""

    keys: np.ndarray
    methylated: np.ndarray
    unmethylated: np.ndarray
    n_cells: np.ndarray


def pool_stripe(unit: Unit, stripe: Stripe) -> Pool:
    """Pool all cells of a stripe."""

    def tiles() -> Iterator[Tile]:
        return stripe.tiles() if unit == "reads" else (tile.by_majority() for tile in stripe.tiles())

    index = index_tiles(tiles())
    pool = Pool(index.keys, *np.zeros((3, len(index.keys)), dtype=np.int64))
    for tile in tiles():
        sites = index.number(tile.keys)
        np.add.at(pool.methylated, sites, tile.methylated)
        np.add.at(pool.unmethylated, sites, tile.unmethylated)
        np.add.at(pool.n_cells, sites, 1)
    return pool


def calls_of(calls: Calls, rows: np.ndarray) -> Calls:
    """The calls of a group's ascending rows, without a copy if it holds every cell."""
    return calls if len(rows) == calls.n_cells else calls.take(rows)
