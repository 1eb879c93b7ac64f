"""From reads to counts at cytosines."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._genome.spans import offsets, span_indices
from ._genome import Chromosomes

# On one allele, this share of the CpGs in a block follows the block's draw instead of its own.
_BLOCK_LENGTH = 256
_BLOCK_SHARE = 0.85
MAX_COPIES = 127
_FINDER_BITS = 7  # a block holds about one CpG


class Calls(NamedTuple):
    """One entry for each cytosine of each distinct read, with the read's number of PCR copies."""

    coordinates: NDArray[np.int64]
    copies: NDArray[np.int64]
    methylated: NDArray[np.bool_]


class Rows(NamedTuple):
    """A cell's covered cytosines in genomic order, each once, with 0-based positions."""

    chrom_index: NDArray[np.int32]
    positions: NDArray[np.int64]
    methylated: NDArray[np.int64]
    unmethylated: NDArray[np.int64]


class SiteFinder:
    """`np.searchsorted` among one genome's sites, from a table of where each block of bases starts."""

    def __init__(self, sites: NDArray[np.int64]) -> None:
        self._sites = np.append(sites, np.iinfo(np.int64).max)
        self._firsts = offsets(np.bincount(sites >> _FINDER_BITS))

    def __call__(self, coordinates: NDArray[np.int64]) -> NDArray[np.int64]:
        places = self._firsts.take(coordinates >> _FINDER_BITS, mode="clip")
        behind = np.flatnonzero(self._sites.take(places) < coordinates)
        while len(behind):
            places[behind] = moved = places.take(behind) + 1
            behind = behind.compress(self._sites.take(moved) < coordinates.take(behind))
        return places


def consecutive(firsts: NDArray[np.int64], stops: NDArray[np.int64]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Return the read and the site of each call, where each read holds the sites from its first to before its stop."""
    return np.repeat(np.arange(len(firsts)), stops - firsts), span_indices(firsts, stops)


def pile_up(chromosomes: Chromosomes, parts: Sequence[Calls]) -> Rows:
    """Add up the calls at each cytosine."""
    # Sorting one packed integer is several times faster than argsort and three look-ups.
    packed = reduce(np.append, [part.coordinates << 8 | part.copies << 1 | part.methylated for part in parts])
    packed.sort()
    coordinates, copies = packed >> 8, packed >> 1 & MAX_COPIES
    last = np.flatnonzero(np.diff(coordinates, append=-1))
    total = np.diff(np.cumsum(copies)[last], prepend=0)
    n_methylated = np.diff(np.cumsum(copies * (packed & 1))[last], prepend=0)
    return Rows(*chromosomes.locate(coordinates[last]), n_methylated, total - n_methylated)


def allele_draws(
    coordinates: NDArray[np.int64], allele: NDArray[np.int8], rng: np.random.Generator, *, linked: bool = True
) -> NDArray[np.float32]:
    """Return a uniform number for each CpG on an allele; the CpG is methylated if that is below its level.

    Hashing gives every read of one allele the same number, with no need to draw the unread genome.
    Unless they are `linked`, neighbours are independent.
    """
    choice_key, site_key, block_key = rng.integers(0, 2**62, 3)
    sites = 2 * coordinates + allele
    blocks = 2 * ((coordinates + rng.integers(_BLOCK_LENGTH)) // _BLOCK_LENGTH) + allele
    follows_block = _hash_to_uniform(sites + choice_key) < _BLOCK_SHARE * linked
    return _hash_to_uniform(np.where(follows_block, blocks + block_key, sites + site_key))


def _hash_to_uniform(keys: NDArray[np.int64]) -> NDArray[np.float32]:
    """Mix the keys as SplitMix64 does (Steele, Lea and Flood 2014) and keep the top 24 bits."""
    bits = keys.view(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    for shift, multiplier in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits ^= bits >> np.uint64(shift)
        bits *= np.uint64(multiplier)
    return (bits >> np.uint64(40)).astype(np.int32).astype(np.float32) * np.float32(2**-24)
