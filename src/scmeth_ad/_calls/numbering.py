"""Numbering the sites of many cells in genomic order."""

from collections.abc import Sequence

import numpy as np

from .._genome.chromosomes import Genome, make_keys
from .._genome.sites import count_bits
from .._genome.spans import offsets
from .._support.jit import kernel
from .cell import CellCalls

STRETCH_BASES = 2**21
"""Bases that are numbered at a time, over all cells, with a bit for each: few enough to stay in the cache."""


def number_sites(cells: Sequence[CellCalls], genome: Genome) -> tuple[np.ndarray, np.ndarray]:
    """The sorted keys of the covered sites, and the number of each call's site, cell after cell."""
    firsts = offsets(np.array([len(cell.positions) for cell in cells], dtype=np.int64))
    none = np.empty(0, dtype=np.int64)
    # A run is one cell's calls on one chromosome.
    numbers = {chroms: genome.index(chroms) for chroms in {cell.chroms for cell in cells}}
    chrom = np.concatenate([none, *(numbers[cell.chroms] for cell in cells)])
    starts = np.concatenate([none, *(first + cell.bounds[:-1] for first, cell in zip(firsts, cells, strict=False))])
    order = np.argsort(chrom, kind="stable")
    starts, stops = starts[order], np.append(starts[1:], firsts[-1])[order]
    runs = np.searchsorted(chrom[order], np.arange(len(genome.names) + 1))
    dtype = np.uint32 if firsts[-1] < 2**31 else np.uint64
    sites = np.concatenate([np.empty(0, dtype), *(cell.positions for cell in cells)])
    keys = np.empty(firsts[-1], dtype=np.int64)  # pages that are never written take no memory
    words, before = np.zeros((2, max(1, STRETCH_BASES // 64)), dtype=np.int64)
    n_sites = _number(sites, starts, stops, runs, make_keys(np.arange(len(genome.names)), 0), words, before, keys)
    keys.resize(n_sites, refcheck=False)
    return keys, sites.view(np.int32 if dtype is np.uint32 else np.int64)


@kernel
def _number(
    sites: np.ndarray,
    starts: np.ndarray,
    stops: np.ndarray,
    runs: np.ndarray,
    chrom_keys: np.ndarray,
    words: np.ndarray,
    before: np.ndarray,
    keys: np.ndarray,
) -> int:
    """Replace the positions in `sites` by their sites' numbers, list the sites in `keys`, and count them."""
    n_sites = 0
    for chrom in range(len(chrom_keys)):
        while True:
            low = np.int64(1 << 62)
            for run in range(runs[chrom], runs[chrom + 1]):
                if starts[run] < stops[run] and np.int64(sites[starts[run]]) < low:
                    low = np.int64(sites[starts[run]])
            if low == 1 << 62:
                break
            n_words = np.int64(0)
            for run in range(runs[chrom], runs[chrom + 1]):
                for call in range(starts[run], stops[run]):
                    base = np.int64(sites[call]) - low
                    if base >> 6 >= len(words):
                        break
                    words[base >> 6] |= 1 << (base & 63)
                    if base >> 6 >= n_words:
                        n_words = (base >> 6) + 1
            for place in range(n_words):
                before[place], word = n_sites, words[place]
                while word != 0:
                    keys[n_sites] = chrom_keys[chrom] + low + 64 * place + count_bits(~word & (word - 1))
                    word &= word - 1
                    n_sites += 1
            for run in range(runs[chrom], runs[chrom + 1]):
                call = starts[run]
                while call < stops[run]:
                    base = np.int64(sites[call]) - low
                    if base >> 6 >= len(words):
                        break
                    sites[call] = before[base >> 6] + count_bits(words[base >> 6] & ~(-1 << (base & 63)))
                    call += 1
                starts[run] = call
            for place in range(n_words):
                words[place] = 0
    return n_sites
