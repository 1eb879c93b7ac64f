"""Checks that the calls are what their files' names and layouts made them out to be."""

from collections.abc import Sequence

import numpy as np

from ..._calls.base import Calls
from ..._calls.cell import CellCalls
from ..._genome.chromosomes import canonical, make_keys, some_names, split_keys
from .._text import FileFault

_JUDGED_SITES = slice(200, 100_000)
"""The fewest sites that are judged, and the most that are looked at."""
# Measured on real cells, RRBS, CpG islands and phage lambda: CpGs give at most 0.4% and 54%; all cytosines give at
# least 3% and 80%. The level leaves room for neurons, plants and NOMe-seq.
_IN_THREES, _NEAR, _LEVEL = 0.01, 0.65, 0.3
_COMPARED_CELLS, _COMPARED_CALLS = 4, 20_000
_OTHER_CONTEXT = "Read a file that gives each site's context, such as a CX or CpG report, or call CpGs alone"


def holds_all_cytosines(cell: CellCalls) -> bool:
    """Whether the sites are too dense and too little methylated for CpGs, and lie as CpGs cannot.

    The cytosines of CpGs lie alone or in pairs. Exactly three in a row, as in CCC, need a read to end inside CGCG.
    So no lack of methylation and no panel of CpG islands looks like this.
    """
    if len(cell.positions) < _JUDGED_SITES.start or cell.metrics["mean_methylation"] > _LEVEL:
        return False
    gaps = np.diff(cell.positions[: _JUDGED_SITES.stop].astype(np.int64))
    touch = gaps == 1
    in_threes = ~touch[:-3] & touch[1:-2] & touch[2:-1] & ~touch[3:]
    return bool(in_threes.mean() >= _IN_THREES and np.mean(np.abs(gaps[~touch]) <= 10) >= _NEAR)


def check_cpgs(cell: CellCalls) -> None:
    """For calls that were taken for CpGs because nothing said otherwise."""
    if holds_all_cytosines(cell):
        raise FileFault(
            f"it was to be read as CpG, but its sites have the level ({cell.metrics['mean_methylation']:.1%}) and the "
            "density of all cytosines, or of non-CpG ones, as after Bismark's --CX or a pileup without --cpg. "
            f"{_OTHER_CONTEXT}. If it holds only non-CpG calls, pass context='CH' and its format=."
        )


def check_strands(positions: np.ndarray, strands: Sequence[str]) -> None:
    """Where both strands were read, neighbours show the motif: a CpG is `+` and then `-`, on the next base."""
    signs = np.array([(strand in "+Ff") - (strand in "-Rr") for strand in strands])
    if not {-1, 1} <= set(signs):
        return
    gaps, first, second = np.diff(positions), signs[:-1], signs[1:]
    n_cg, n_gc = (int(np.sum((gaps == 1) & (first == sign) & (second == -sign))) for sign in (1, -1))
    n_others = int(np.sum(((gaps == 1) & (first * second == 1)) | ((gaps == 2) & (first == 1) & (second == -1))))
    # CGCG holds one GpC between two CpGs.
    if max(n_others, n_gc - 2 * n_cg) >= max(10, len(signs) / 20):
        raise FileFault(
            "it was to be read as CpG, but the strands of neighbouring sites show "
            f"{'GpC' if n_gc - 2 * n_cg > n_others else 'another motif, or all cytosines'}. {_OTHER_CONTEXT}. "
            "If it holds one other context, pass that as context=, and its format=."
        )


def check_shared_chromosomes(calls: Calls, origins: Sequence[str]) -> None:
    """Raise if a sizeable cell lies wholly on chromosomes that the largest cell lacks."""
    names = np.array(calls.genome.names, dtype=object)
    if calls.n_cells < 2 or len(names) < 2:
        return
    largest = int(calls.calls_per_cell.argmax())
    sizeable = calls.calls_per_cell >= max(20, calls.calls_per_cell[largest] / 20)
    if not sizeable.any() or _meet_in_the_middle(calls, sizeable):
        return
    own = _chromosomes(calls, largest)
    lacking = ~own & np.array([canonical(name) != "mt" for name in names])  # failed wells may hold little else
    if not lacking.any() or not own.any():
        return
    elsewhere = np.zeros(calls.n_cells, dtype=np.int64)
    for start, stop in np.flatnonzero(np.diff(lacking, prepend=False, append=False)).reshape(-1, 2):
        for tile in calls.tiles(int(make_keys(start, 0)), int(make_keys(stop, 0))):
            elsewhere[tile.rows] += np.diff(tile.indptr)
    apart = np.flatnonzero(sizeable & (elsewhere == calls.calls_per_cell))
    if len(apart) and (theirs := _chromosomes(calls, int(apart[0]))).any():
        raise ValueError(
            f"{origins[largest]} and {origins[apart[0]]} share no chromosome: one has {some_names(names[own], 4)}, and "
            f"the other {some_names(names[theirs], 4)}. If they are parts of one cell, pass a mapping from each cell's "
            "name to a list of its files. If they are of two genomes, or name chromosomes differently, read them "
            "separately."
        )


def check_shared_sites(calls: Calls, origins: Sequence[str]) -> None:
    """Raise if the CpGs of two cells meet more often a base apart than at the same base.

    Cells with both strands meet half as often a base apart, and as often if one has its strands merged. A fault in how
    files were made runs through a study, so the first and last cells are enough.
    """
    rows = np.flatnonzero(calls.calls_per_cell >= _JUDGED_SITES.start)
    if len(rows) < 2:
        return
    rows = np.union1d(rows[: _COMPARED_CELLS // 2], rows[-_COMPARED_CELLS // 2 :])
    cells = list(zip(rows.tolist(), _first_keys(calls.take(rows)), strict=True))
    for (a, first), (b, second) in zip(cells, [*cells[1:], cells[0]], strict=True):
        if not len(second):
            continue
        places = np.searchsorted(second, first - 1)
        near = second.take(places, mode="clip") - first <= 1
        first, places = first[near], places[near]
        lags = second.take(places[:, None] + np.arange(3), mode="clip") - first[:, None]
        # The calls of one read share its strand, so kilobases are counted.
        below, same, above = (len(np.unique(first[(lags == lag).any(axis=1)] >> 10)) for lag in (-1, 0, 1))
        apart, (low, high) = max(below, above), (a, b) if above > below else (b, a)
        if apart - 1.2 * same > 5 * np.sqrt(apart + same):
            raise ValueError(
                f"The calls of {origins[high]} lie one base above those of {origins[low]}. If these are the strands of "
                "one cell, pass a mapping from each cell's name to a list of its files. Otherwise one counts from 0 "
                "and the other from 1: read them separately, with reference= to tell which, and join them with "
                "scm.concat."
            )


def _first_keys(calls: Calls) -> list[np.ndarray]:
    """Each cell's keys at the start of the genome."""
    sample = calls.sample_keys()
    share = _COMPARED_CALLS / calls.calls_per_cell.mean()
    stop = int(sample[min(int(share * len(sample)), len(sample) - 1)]) + 1
    found = {
        row: tile.keys[start:end]
        for tile in calls.tiles(0, stop)
        for row, start, end in zip(tile.rows, tile.indptr, tile.indptr[1:], strict=False)
    }
    return [found.get(row, sample[:0]) for row in range(calls.n_cells)]


def _meet_in_the_middle(calls: Calls, mask: np.ndarray) -> bool:
    """Whether these cells all have calls in one short stretch, as is usual. That spares reading a whole cell."""
    sample = calls.sample_keys()
    share = min(0.01, _COMPARED_CALLS / calls.calls_per_cell.max())
    stretch = sample[len(sample) // 2 :][: int(share * len(sample)) + 2]
    chroms = split_keys(stretch)[0]
    missed = mask.copy()
    for tile in calls.tiles(int(stretch[0]), int(stretch[chroms == chroms[0]][-1]) + 1):
        missed[tile.rows] &= np.diff(tile.indptr) == 0
    return not missed.any()


def _chromosomes(calls: Calls, row: int) -> np.ndarray:
    """A mask of the cell's chromosomes. It is empty if the reads are too few to have found them all."""
    found = np.zeros(len(calls.genome.names), dtype=bool)
    keys = np.concatenate([tile.keys for tile in calls.take(np.array([row])).tiles(0, int(make_keys(len(found), 0)))])
    found[split_keys(keys)[0]] = True
    n_kilobases = np.count_nonzero(np.diff(keys >> 10)) + 1
    return found & (n_kilobases >= 3 * found.sum())
