"""Random places where the cells have calls, and the coverage of regions."""

from collections.abc import Iterable
from functools import partial

import numpy as np

from ..._calls.base import Calls, index_tiles
from ..._calls.pooling import pool_stripe
from ..._calls.stripes import Stripe, map_regions, map_stripes
from ..._genome.intervals import Intervals
from ..._genome.spans import offsets
from ..._genome.tile import Tile


def random_sites(calls: Calls, n_sites: int, rng: np.random.Generator, *, n_jobs: int | None = None) -> np.ndarray:
    """Keys of up to so many covered sites, in random order.

    They are those with the lowest hashes, so the choice does not depend on where the stripes are cut.
    """
    salt = int(rng.integers(2**63))
    sample = np.empty(0, dtype=np.int64)
    for keys in map_stripes(partial(_sample_stripe, n_sites, salt), calls, n_jobs=n_jobs, progress="Sampling"):
        sample = _lowest(np.concatenate([sample, keys]), n_sites, salt)
    return sample[np.argsort(_hashed(sample, salt))]


def _sample_stripe(n_sites: int, salt: int, stripe: Stripe) -> np.ndarray:
    return _lowest(index_tiles(stripe.calls.tiles(stripe.start, stripe.stop)).keys, n_sites, salt)


def _lowest(keys: np.ndarray, n_keys: int, salt: int) -> np.ndarray:
    return keys if len(keys) <= n_keys else keys[np.argpartition(_hashed(keys, salt), n_keys)[:n_keys]]


def _hashed(keys: np.ndarray, salt: int) -> np.ndarray:
    """The mixing function of SplitMix64, which gives distinct keys distinct hashes."""
    bits = keys.astype(np.uint64) + np.uint64(salt)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        bits = (bits ^ (bits >> np.uint64(shift))) * np.uint64(factor)
    return bits


def total_counts(tiles: Iterable[Tile], n_regions: int) -> np.ndarray:
    """Each region's count over all cells, from tiles of region counts."""
    totals = np.zeros(n_regions, dtype=np.int64)
    for tile in tiles:
        np.add.at(totals, tile.keys, tile.total)
    return totals


def region_coverage(calls: Calls, regions: Intervals, *, n_jobs: int | None = None) -> np.ndarray:
    """Each region's reads over all cells and sites."""
    coverage = np.zeros(len(regions), dtype=np.int64)
    for places, totals in map_regions(_stripe_coverage, calls, regions, n_jobs=n_jobs, progress="Counting"):
        coverage[places] = totals
    return coverage


def _stripe_coverage(stripe: Stripe, regions: Intervals) -> np.ndarray:
    # Running sums over the pooled sites cost the same however deeply the regions overlap.
    pool = pool_stripe("reads", stripe)
    running = offsets(pool.methylated + pool.unmethylated)
    return running[np.searchsorted(pool.keys, regions.ends)] - running[np.searchsorted(pool.keys, regions.starts)]
