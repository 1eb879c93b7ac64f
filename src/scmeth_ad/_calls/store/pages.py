"""The calls of a volume in format 2: sorted by site and then by cell, and cut into pages that are compressed singly.

So a genomic range is one slice however many cells or contigs there are, and little more than the range is unpacked.
A call is three numbers: its distance from the previous call; its cell, less that of the previous call if the distance
is 0; and its coded counts. A page holds the lowest byte of all distances, then the next byte, up to the last that is
not 0 throughout, and then the other two numbers likewise.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
from isal.isal_zlib import crc32
from numcodecs import blosc

from ..._genome.chromosomes import POSITION_BITS, make_keys
from ..._genome.intervals import Intervals
from ..._genome.spans import find_in_rows, offsets
from ..._support.jit import kernel

PAGE_CALLS = 2**14
"""Smaller pages take longer for each call, and larger ones waste more at the ends of a stripe."""
SORTED_CALLS = 2**17
"""Calls that are sorted at a time: few enough to stay in the processor's cache."""

FIRST_KEY, LAST_KEY, N_CALLS, N_BYTES, CHECKSUM = range(5)
WIDTHS = slice(5, 8)
"""The columns of the table of pages."""

Unpacked = dict[int, np.ndarray]
"""Decompressed pages, by number."""


class Runs(NamedTuple):
    """Calls cell after cell, with the number that each cell has."""

    lengths: np.ndarray
    keys: np.ndarray
    codes: np.ndarray


def make_pages(indptr: np.ndarray, keys: np.ndarray, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The table and the bytes of the pages, from calls that are laid out like a CSR matrix."""
    table, pages, room = [], [], np.empty((3, PAGE_CALLS), dtype=np.int64)
    for sorted_keys, (cells, sorted_codes) in _by_site(indptr, keys, codes):
        edges = np.linspace(0, len(sorted_keys), -(-len(sorted_keys) // PAGE_CALLS) + 1).astype(int).tolist()
        for start, stop in pairwise(edges):
            planes, widths = np.empty((24, stop - start), dtype=np.uint8), np.empty(3, dtype=np.int64)
            _pack(sorted_keys[start:stop], cells[start:stop], sorted_codes[start:stop], room, planes, widths)
            # With a block for each plane, each gets a code of its own.
            pages.append(page := blosc.compress(planes[: widths.sum()], b"zstd", 1, blosc.NOSHUFFLE, stop - start))
            table.append([sorted_keys[start], sorted_keys[stop - 1], stop - start, len(page), crc32(page), *widths])
    return np.array(table, dtype=np.int64).reshape(-1, WIDTHS.stop), np.frombuffer(b"".join(pages), dtype=np.uint8)


def _by_site(indptr: np.ndarray, keys: np.ndarray, codes: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Stretch after stretch: the sorted keys, and their cells and codes."""
    step = len(keys) // 2**15 + 1
    cuts = np.sort(keys[::step])[:: max(1, SORTED_CALLS // step)]
    # Sorting one number, with the key above the call's place, is several times faster than argsort.
    bits = min(len(keys), SORTED_CALLS + 2 * step * len(indptr)).bit_length()
    n_chroms = (int(keys.max(initial=0)) >> POSITION_BITS) + 1
    chroms = np.arange(0, n_chroms, 1 << max(0, 63 - bits - POSITION_BITS))
    firsts = indptr[:-1]
    for start, stop in pairwise(np.union1d(cuts, make_keys([*chroms, n_chroms], 0)).tolist()):
        stops = find_in_rows(indptr, keys, stop)
        n_calls = int((stops - firsts).sum())
        packed, numbers = np.empty(n_calls, dtype=np.int64), np.empty((2, n_calls), dtype=np.int64)
        _gather(firsts, stops, keys, codes, start, bits, packed, numbers[0], numbers[1])
        packed.sort()
        yield (packed >> bits) + start, numbers.take(packed & ((1 << bits) - 1), axis=1)
        firsts = stops


@dataclass(frozen=True)
class Pages:
    """The pages in a file. Page i lies at `places[i]:places[i + 1]`."""

    file: Path
    table: np.ndarray
    places: np.ndarray
    n_cells: int

    @classmethod
    def of(cls, file: Path, table: np.ndarray, calls_per_cell: np.ndarray) -> "Pages":
        if table.shape[1:] != (WIDTHS.stop,) or table[:, N_CALLS].sum() != calls_per_cell.sum():
            raise ValueError("the pages do not hold the cells' calls")
        return cls(file, table, offsets(table[:, N_BYTES]), len(calls_per_cell))

    @cached_property
    def longest(self) -> int:
        return int(self.table[:, N_CALLS].max(initial=0))

    @cached_property
    def code_type(self) -> type[np.integer]:
        return np.uint8 if self.table[:, WIDTHS.stop - 1].max(initial=1) == 1 else np.int64

    @property
    def sample(self) -> np.ndarray:
        return self.table[:, FIRST_KEY]

    def read(self, shifts: np.ndarray, cells: np.ndarray, most_calls: int, spans: Intervals, kept: Unpacked) -> Runs:
        """The calls of distinct cells in sorted, disjoint spans, whose keys are ours plus our chromosome's shift.

        Pages are taken from `kept` if they are there. It is left with those that the next stripe is likely to need.
        """
        numbers, first_spans = np.empty((2, len(self.table)), dtype=np.int64)
        n_pages, n_calls = _find_pages(self.table, shifts, spans.starts, spans.ends, numbers, first_spans)
        slots = np.full(self.n_cells, -1, dtype=np.int32)
        slots[cells] = np.arange(len(cells))
        size, found = min(n_calls, most_calls) + 1, 0
        by_site = np.empty(size, dtype=np.int64), np.empty(size, dtype=np.int32), np.empty(size, self.code_type)
        room = np.empty((3, self.longest), dtype=np.int64)
        wanted, last = numbers[:n_pages].tolist(), {}
        for number, span, planes in zip(wanted, first_spans, self._planes(wanted, kept), strict=False):
            within = spans.starts[span:], spans.ends[span:]
            found = _unpack(planes, self.table[number], shifts, *within, slots, room, *by_site, found)
            if number >= wanted[-1] - 1:
                last[number] = planes
        if last:
            kept.clear()
            kept.update(last)
        runs = Runs(np.zeros(len(cells), dtype=np.int64), np.empty(found, np.int64), np.empty(found, self.code_type))
        _by_cell(*by_site, *runs)
        return runs

    def _planes(self, numbers: Sequence[int], kept: Unpacked) -> Iterator[np.ndarray]:
        if all(number in kept for number in numbers):
            yield from (kept[number] for number in numbers)
            return
        with self.file.open("rb", buffering=2**17) as file:
            for number in numbers:
                if number not in kept:
                    file.seek(self.places[number])
                    page = file.read(self.table[number, N_BYTES])
                    if crc32(page) != self.table[number, CHECKSUM]:
                        raise ValueError("a page has changed")
                yield kept[number] if number in kept else decompress(page).reshape(-1, self.table[number, N_CALLS])


def decompress(page: bytes) -> np.ndarray:
    return np.frombuffer(blosc.decompress(page), dtype=np.uint8)


@kernel
def _gather(
    firsts: np.ndarray,
    stops: np.ndarray,
    keys: np.ndarray,
    all_codes: np.ndarray,
    start: int,
    bits: int,
    packed: np.ndarray,
    cells: np.ndarray,
    codes: np.ndarray,
) -> None:
    place = 0
    for cell in range(len(firsts)):
        for call in range(np.uint64(firsts[cell]), np.uint64(stops[cell])):
            at = np.uint64(place)
            packed[at], cells[at], codes[at] = (keys[call] - start) << bits | place, cell, all_codes[call]
            place += 1


@kernel
def _pack(
    keys: np.ndarray, cells: np.ndarray, codes: np.ndarray, numbers: np.ndarray, planes: np.ndarray, widths: np.ndarray
) -> None:
    """Fill the first planes, and say how many each of the three numbers takes. `numbers` is room to work in."""
    key, cell = keys[0], 0
    for call in range(len(keys)):
        numbers[0, call], numbers[1, call] = keys[call] - key, cells[call] - cell * (keys[call] == key)
        numbers[2, call], key, cell = codes[call], keys[call], cells[call]
    plane = 0
    for which in range(3):
        values, used, width = numbers[which], 1, 0
        for call in range(len(keys)):
            used |= values[call]
        while used:
            target = planes[plane]
            for call in range(len(keys)):
                target[call] = values[call] >> 8 * width
            plane, width, used = plane + 1, width + 1, used >> 8
        widths[which] = width


@kernel
def _find_pages(
    table: np.ndarray,
    shifts: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    numbers: np.ndarray,
    first_spans: np.ndarray,
) -> tuple[int, int]:
    """List the pages that reach into a span, each with the first such span. Returns their number and their calls."""
    low, high = 0, len(table)
    while low < high and len(starts):
        middle = (low + high) >> 1
        if table[middle, LAST_KEY] + shifts[table[middle, LAST_KEY] >> POSITION_BITS] < starts[0]:
            low = middle + 1
        else:
            high = middle
    n_pages = n_calls = span = 0
    for page in range(low, len(table)):
        first, last = table[page, FIRST_KEY], table[page, LAST_KEY]
        while span < len(ends) and ends[span] <= first + shifts[first >> POSITION_BITS]:
            span += 1
        if span == len(ends):
            break
        if starts[span] <= last + shifts[last >> POSITION_BITS]:
            numbers[n_pages], first_spans[n_pages] = page, span
            n_pages, n_calls = n_pages + 1, n_calls + table[page, N_CALLS]
    return n_pages, n_calls


@kernel
def _unpack(
    planes: np.ndarray,
    page: np.ndarray,
    shifts: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    slots: np.ndarray,
    numbers: np.ndarray,
    keys: np.ndarray,
    cells: np.ndarray,
    codes: np.ndarray,
    found: int,
) -> int:
    """Append the calls in the spans whose cell has a slot. `numbers` is room to work in."""
    n_calls, plane = page[N_CALLS], 0
    for which in range(3):
        values = numbers[which]
        for byte in range(page[CHECKSUM + 1 + which]):
            source, earlier = planes[plane], -1 if byte else 0
            for call in range(n_calls):
                values[call] = values[call] & earlier | np.int64(source[call]) << 8 * byte
            plane += 1
    own_key, cell, span = page[FIRST_KEY], 0, 0
    start, end = starts[0], ends[0]
    for call in range(n_calls):
        own_key += numbers[0, call]
        cell = cell * (numbers[0, call] == 0) + numbers[1, call]
        key = own_key + shifts[np.uint64(own_key >> POSITION_BITS)]
        while key >= end:
            span += 1
            if span == len(ends):
                return found
            start, end = starts[span], ends[span]
        if key >= start:
            at, slot = np.uint64(found), slots[np.uint64(cell)]
            keys[at], cells[at], codes[at] = key, slot, numbers[2, call]
            found += slot >= 0
    return found


@kernel
def _by_cell(
    site_keys: np.ndarray,
    cells: np.ndarray,
    site_codes: np.ndarray,
    places: np.ndarray,
    keys: np.ndarray,
    codes: np.ndarray,
) -> None:
    """A counting sort. `places` starts as zeros, and ends as each cell's number of calls."""
    for call in range(len(keys)):
        places[np.uint32(cells[call])] += 1
    total = 0
    for cell in range(len(places)):
        places[cell], total = total, total + places[cell]
    for call in range(len(keys)):
        own = np.uint32(cells[call])
        place = np.uint64(places[own])
        keys[place], codes[place] = site_keys[call], site_codes[call]
        places[own] += 1
    for cell in range(len(places) - 1, 0, -1):
        places[cell] -= places[cell - 1]
