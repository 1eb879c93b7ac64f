"""Adding up the calls of many cells, site by site, and their counts, group by group."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from .._genome.tile import Tile
from .base import Calls, index_tiles
from .counting import Unit, in_unit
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
        return (in_unit(tile, unit) for tile in stripe.tiles())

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


def pool_groups(group_of_cell: np.ndarray, n_groups: int, tiles: Iterable[Tile], n_columns: int) -> np.ndarray:
    """Columns x (methylated, unmethylated, cells) x groups, from tiles of region counts. Group -1 is left out."""
    sums = np.zeros((3, (n_groups + 1) * n_columns), dtype=np.int64)
    for tile in tiles:
        firsts = (group_of_cell[tile.rows].astype(np.int64) + 1) * n_columns
        places = np.repeat(firsts, np.diff(tile.indptr)) + tile.keys
        for of_layer, values in zip(sums, (tile.methylated, tile.unmethylated, np.array(1)), strict=True):
            np.add.at(of_layer, places, values)
    return sums.reshape(3, n_groups + 1, n_columns)[:, 1:].transpose(2, 0, 1)
