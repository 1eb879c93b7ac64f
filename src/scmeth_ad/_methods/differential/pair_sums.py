"""How often two calls of one cell in a region agree, added up by class of cell: what the variance test needs."""

from collections.abc import Iterable

import numpy as np

from ..._genome.intervals import Intervals
from ..._genome.overlaps import iter_overlaps
from ..._genome.tile import Tile
from ..._support.jit import kernel
from .dispersion import N_SUMS, add_pairs

_DEPTH_EDGES = np.array([3, 4, 6, 9, 14, 22, 35, 60, 120])
N_DEPTHS = len(_DEPTH_EDGES) + 1


def pairs_of_calls(tiles: Iterable[Tile], regions: Intervals, classes: np.ndarray, min_distance: int) -> np.ndarray:
    """Classes x 1 x regions of sums, over the pairs of sites that lie at least `min_distance` apart."""
    sums = np.zeros((classes.max() + 1, 1, len(regions), N_SUMS))
    for overlaps in iter_overlaps(tiles, regions):
        tile, pairs = overlaps.tile, np.empty((3, len(overlaps.region)))
        _count_pairs(overlaps.first, overlaps.stop, tile.keys, tile.share, min_distance, pairs)
        places = np.repeat(classes[tile.rows], np.diff(overlaps.indptr)) * len(regions) + overlaps.region
        _add(places, pairs[0], pairs[1], pairs[2], sums)
    return sums


def pairs_of_counts(tiles: Iterable[Tile], n_columns: int, classes: np.ndarray) -> np.ndarray:
    """Classes x depths x regions of sums, over all pairs of counts.

    The fewer counts a cell has, the more of its pairs come from one molecule, so only like depths can be compared.
    """
    sums = np.zeros((classes.max() + 1, N_DEPTHS, n_columns, N_SUMS))
    for tile in tiles:
        depths = np.searchsorted(_DEPTH_EDGES, tile.total, side="right")
        m, u = tile.methylated.astype(float), tile.unmethylated.astype(float)
        places = (classes[tile.entry_rows] * N_DEPTHS + depths) * n_columns + tile.keys
        _add(places, (m + u) * (m + u - 1), m * (m - 1), 2 * m * u, sums)
    return sums


def _add(
    places: np.ndarray, n_pairs: np.ndarray, methylated: np.ndarray, discordant: np.ndarray, sums: np.ndarray
) -> None:
    kept = np.flatnonzero(n_pairs)
    add_pairs(
        places[kept], methylated[kept] / n_pairs[kept], discordant[kept] / n_pairs[kept], sums.reshape(-1, N_SUMS)
    )


@kernel
def _count_pairs(
    first: np.ndarray, stop: np.ndarray, keys: np.ndarray, shares: np.ndarray, min_distance: int, pairs: np.ndarray
) -> None:
    for entry in range(len(first)):
        n_pairs = methylated = discordant = behind = 0.0
        partner = first[entry]
        for call in range(first[entry], stop[entry]):
            while keys[call] - keys[partner] >= min_distance:
                behind += shares[partner]
                partner += 1
            n_behind = partner - first[entry]
            n_pairs += n_behind
            methylated += shares[call] * behind
            discordant += shares[call] * (n_behind - behind) + (1 - shares[call]) * behind
        pairs[0, entry], pairs[1, entry], pairs[2, entry] = n_pairs, methylated, discordant
