"""The distinct sites among calls, and sums over cells at each."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from .._support.jit import kernel
from .._support.memory import require_memory
from .chromosomes import POSITION_BITS, POSITION_MASK
from .spans import offsets
from .tile import Tile


class SiteIndex:
    """Numbers the distinct keys in genomic order, in linear time, with one bit per base.

    With `spans`, only the keys from each of `spans[0]` up to `spans[1]` are indexed. No span is empty, and each ascends
    within one chromosome.
    """

    def __init__(self, keys: np.ndarray, spans: np.ndarray | None = None) -> None:
        ends = keys if spans is None else keys[np.append(spans[0], spans[1] - 1)].astype(np.int64)
        n_chroms = (int(ends.max(initial=0)) >> POSITION_BITS) + 1
        lowest, highest = np.full(n_chroms, POSITION_MASK), np.full(n_chroms, -1)
        _widen(ends, lowest, highest)
        n_words = np.maximum((highest >> 6) - (lowest >> 6) + 1, 0)
        require_memory(8 * n_words.sum(), "An index of the sites", "Check that the positions are genomic.")
        bounds = offsets(n_words)
        self._shifts = bounds[:-1] - (lowest >> 6) - (np.arange(n_chroms) << (POSITION_BITS - 6))
        self._words, self._before = np.zeros(bounds[-1], dtype=np.int64), np.empty(bounds[-1], dtype=np.int64)
        n_sites = _mark(keys, _whole(keys) if spans is None else spans, self._shifts, self._words)
        self.keys = np.empty(n_sites, dtype=np.int64)
        _list_bits(self._words, bounds, self._shifts, self._before, self.keys)

    def number(self, keys: np.ndarray) -> np.ndarray:
        """The place in `self.keys` of each key. Every key must be one that was indexed."""
        numbers = np.empty(len(keys), dtype=np.int64)
        _rank(keys, _whole(keys), self._shifts, self._words, self._before, 0, numbers)
        return numbers

    def renumber(self, keys: np.ndarray, spans: np.ndarray, first: int) -> None:
        """Replace the keys in the spans by their numbers, counted from `first`."""
        _rank(keys, spans, self._shifts, self._words, self._before, first, keys)


def _whole(keys: np.ndarray) -> np.ndarray:
    return np.array([[0], [len(keys)]])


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
def _mark(keys: np.ndarray, spans: np.ndarray, shifts: np.ndarray, words: np.ndarray) -> int:
    """Set the keys' bits, and count the distinct ones."""
    n_sites = 0
    # Unsigned indices spare the test for a negative one.
    for span in range(spans.shape[1]):
        for call in range(spans[0, span], spans[1, span]):
            key = np.int64(keys[np.uint64(call)])
            word = np.uint64((key >> 6) + shifts[np.uint64(key >> POSITION_BITS)])
            n_sites += ~words[word] >> (key & 63) & 1
            words[word] |= 1 << (key & 63)
    return n_sites


@kernel
def _count_bits(word: int) -> int:
    # The top bit is never set here. The compiler turns this loop into one instruction.
    count = 0
    while word != 0:
        word &= word - 1
        count += 1
    return count


@kernel
def _list_bits(words: np.ndarray, bounds: np.ndarray, shifts: np.ndarray, before: np.ndarray, keys: np.ndarray) -> None:
    """List the keys of the set bits, and note for each word that has any how many come before it."""
    site = 0
    for chrom in range(len(shifts)):
        for place in range(bounds[chrom], bounds[chrom + 1]):
            word = words[np.uint64(place)]
            if word != 0:
                before[np.uint64(place)] = site
            while word != 0:
                keys[np.uint64(site)] = ((place - shifts[chrom]) << 6) + _count_bits(~word & (word - 1))
                word &= word - 1
                site += 1


@kernel
def _rank(
    keys: np.ndarray,
    spans: np.ndarray,
    shifts: np.ndarray,
    words: np.ndarray,
    before: np.ndarray,
    first: int,
    numbers: np.ndarray,
) -> None:
    for span in range(spans.shape[1]):
        for call in range(spans[0, span], spans[1, span]):
            key = np.int64(keys[np.uint64(call)])
            word = np.uint64((key >> 6) + shifts[np.uint64(key >> POSITION_BITS)])
            numbers[np.uint64(call)] = first + before[word] + _count_bits(words[word] & ~(-1 << (key & 63)))
