"""Numbering the sites of many cells in genomic order."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from .._genome.chromosomes import Genome, make_keys
from .._genome.sites import SiteIndex
from .._genome.spans import find_in_rows, groups_within, offsets
from .._support.parallel import map_ordered
from .cell import CellCalls

STRETCH_BASES = 2**21
"""Bases that are numbered at a time, over all cells: few enough for their index to stay in the cache."""
_CALLS_PER_CUT = 32
"""Shallow cells get longer stretches, or finding the cuts would cost more than the cache saves."""
_TASK_CALLS = 2**21


def number_sites(cells: Sequence[CellCalls], genome: Genome, n_jobs: int | None = 1) -> tuple[np.ndarray, np.ndarray]:
    """The sorted keys of the covered sites, and the number of each call's site, cell after cell."""
    indptr = offsets(np.array([len(cell.positions) for cell in cells], dtype=np.int64))
    chrom_starts, places = _end_to_end(cells, genome, indptr, n_jobs)
    n_bases, most_cuts = int(chrom_starts[-1]), max(len(places) // _CALLS_PER_CUT, 2**16) // max(1, len(cells))
    step = 2 ** max(STRETCH_BASES - 1, n_bases // max(1, most_cuts)).bit_length()
    step = min(step, 2**32)  # a span must not reach from one 2**34 into the next, where keys change chromosome
    cuts = [find_in_rows(indptr, places, bound) for bound in range(0, n_bases + step, step)]

    def indexed(stretch: tuple[np.ndarray, np.ndarray]) -> tuple[np.ndarray, SiteIndex]:
        spans = np.compress(stretch[0] < stretch[1], stretch, axis=1)
        return spans, SiteIndex(places, spans)

    stretches = [(starts, stops) for starts, stops in pairwise(cuts) if (starts < stops).any()]
    keys = np.empty(len(places), dtype=np.int64)  # pages that are never written take no memory
    n_sites = 0
    for spans, index in map_ordered(indexed, stretches, n_jobs=n_jobs):
        index.renumber(places, spans, n_sites)
        keys[n_sites : (n_sites := n_sites + len(index.keys))] = index.keys
    keys.resize(n_sites, refcheck=False)
    for chrom, (start, stop) in enumerate(pairwise(np.searchsorted(keys, chrom_starts))):
        keys[start:stop] += make_keys(chrom, -chrom_starts[chrom])
    if places.dtype == np.uint32:
        return keys, places.view(np.int32)
    return keys, places.astype(np.int32) if len(places) < 2**31 else places


def _end_to_end(
    cells: Sequence[CellCalls], genome: Genome, indptr: np.ndarray, n_jobs: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """Where the chromosomes start when laid end to end, and each call's place there, which mostly fits 32 bits."""
    numbers = {chroms: genome.index(chroms) for chroms in {cell.chroms for cell in cells}}
    lengths = np.zeros(len(genome.names), dtype=np.int64)
    for cell in cells:
        filled = cell.bounds[1:] > cell.bounds[:-1]
        np.maximum.at(lengths, numbers[cell.chroms][filled], cell.positions[cell.bounds[1:][filled] - 1] + np.int64(1))
    chrom_starts = offsets(lengths)
    places = np.empty(indptr[-1], dtype=np.uint32 if chrom_starts[-1] < 2**32 and indptr[-1] < 2**31 else np.int64)
    shifts = chrom_starts.astype(places.dtype)

    def place(group: slice) -> None:
        for cell, start in zip(cells[group], indptr[group], strict=True):
            starts = shifts[numbers[cell.chroms]].repeat(np.diff(cell.bounds))
            np.add(starts, cell.positions, out=places[start : start + len(starts)])

    list(map_ordered(place, groups_within(np.diff(indptr), _TASK_CALLS), n_jobs=n_jobs))
    return chrom_starts, places
