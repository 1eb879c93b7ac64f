"""The distinct sites among calls, and sums over cells at each."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from .._support.jit import kernel
from .._support.memory import require_memory
from .chromosomes import POSITION_BITS, POSITION_MASK
from .tile import Tile


class SiteIndex:
    """Numbers the distinct keys in genomic order, in linear time, with one bit per base."""

    def __init__(self, keys: np.ndarray) -> None:
        n_chroms = (int(keys.max(initial=0)) >> POSITION_BITS) + 1
        lowest, highest = np.full(n_chroms, POSITION_MASK), np.full(n_chroms, -1)
        _widen(keys, lowest, highest)
        n_words = np.maximum((highest >> 6) - (lowest >> 6) + 1, 0)
        require_memory(8 * n_words.sum(), "An index of the sites", "Check that the positions are genomic.")
        first_word = np.cumsum(n_words) - n_words
        self._shifts = first_word - (lowest >> 6) - (np.arange(n_chroms) << (POSITION_BITS - 6))
        self._words = np.zeros(n_words.sum(), dtype=np.int64)
        _mark(keys, self._shifts, self._words)
        used = np.flatnonzero(self._words)
        n_sites = np.bitwise_count(self._words[used].view(np.uint64)).astype(np.int64)
        self._before = np.empty(len(self._words), dtype=np.int64)
        self._before[used] = np.cumsum(n_sites) - n_sites
        self.keys = np.empty(n_sites.sum(), dtype=np.int64)
        word_keys = (used - self._shifts[np.searchsorted(first_word, used, side="right") - 1]) << 6
        _list_bits(self._words[used], word_keys, self.keys)

    def number(self, keys: np.ndarray) -> np.ndarray:
        """The place in `self.keys` of each key. Every key must be one that was indexed."""
        numbers = np.empty(len(keys), dtype=np.int64)
        _rank(keys, self._shifts, self._words, self._before, numbers)
        return numbers


@dataclass(frozen=True)
class SiteSums:
    """For each covered site, in genomic order: its key, its cells, and the sum of their methylated shares."""

    index: SiteIndex
    n_cells: np.ndarray
    share_sum: np.ndarray

    @property
    def keys(self) -> np.ndarray:
        return self.index.keys

    @classmethod
    def of(cls, index: SiteIndex, tiles: Iterable[Tile]) -> "SiteSums":
        n_cells, share_sum = np.zeros(len(index.keys)), np.zeros(len(index.keys))
        for tile in tiles:
            _add_shares(index.number(tile.keys), tile.methylated, tile.unmethylated, n_cells, share_sum)
        return cls(index, n_cells, share_sum)


@kernel
def _add_shares(
    sites: np.ndarray, methylated: np.ndarray, unmethylated: np.ndarray, n_cells: np.ndarray, share_sum: np.ndarray
) -> None:
    for call in range(len(sites)):
        n_cells[sites[call]] += 1
        share_sum[sites[call]] += methylated[call] / (methylated[call] + unmethylated[call])


@kernel
def _widen(keys: np.ndarray, lowest: np.ndarray, highest: np.ndarray) -> None:
    for call in range(len(keys)):
        chrom, position = keys[call] >> POSITION_BITS, keys[call] & POSITION_MASK
        if position < lowest[chrom]:
            lowest[chrom] = position
        if position > highest[chrom]:
            highest[chrom] = position


@kernel
def _mark(keys: np.ndarray, shifts: np.ndarray, words: np.ndarray) -> None:
    for call in range(len(keys)):
        key = keys[call]
        words[(key >> 6) + shifts[key >> POSITION_BITS]] |= 1 << (key & 63)


@kernel
def count_bits(word: int) -> int:
    # The top bit is never set here. The compiler turns this loop into one instruction.
    count = 0
    while word != 0:
        word &= word - 1
        count += 1
    return count


@kernel
def _list_bits(words: np.ndarray, word_keys: np.ndarray, keys: np.ndarray) -> None:
    site = 0
    for place in range(len(words)):
        word = words[place]
        while word != 0:
            keys[site] = word_keys[place] + count_bits(~word & (word - 1))
            word &= word - 1
            site += 1


@kernel
def _rank(keys: np.ndarray, shifts: np.ndarray, words: np.ndarray, before: np.ndarray, numbers: np.ndarray) -> None:
    for call in range(len(keys)):
        key = keys[call]
        word = (key >> 6) + shifts[key >> POSITION_BITS]
        numbers[call] = before[word] + count_bits(words[word] & ~(-1 << (key & 63)))
