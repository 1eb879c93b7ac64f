"""Methylomes of known types, and the level that each predicts at the sites of other cells."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..._calls.base import Calls, index_tiles
from ..._calls.stripes import Stripe, stripe_bounds
from ..._genome.chromosomes import SEX_AND_MITOCHONDRIAL, Genome, make_keys, split_keys
from ..._genome.sites import SiteIndex
from ..._genome.tile import Tile, stack
from ..._model.cells import CellLevels
from ..._support.jit import kernel

GRADES = (2.0, 3.5, 5.0)
"""Deviations are graded by the z-score of their neighbourhood, and the cells show how far each grade holds."""


class Smoothing(NamedTuple):
    """How far a site's neighbourhood reaches, and the reads that it counts as."""

    half_width: int
    reads: float


OF_CPG = Smoothing(500, 6.0)
"""From 4 to 10 reads, accuracy differs by under 2 points; at half the width, pooled cells lose 6."""
OF_NON_CPG = Smoothing(2500, 500.0)
"""Single sites say next to nothing, and differences are as wide as genes."""


@dataclass(frozen=True)
class Profiles:
    """For each site of `index`: whether the reference has read it on either strand, and the types' mean level.

    `deviations` from that and their `grades` are sites x types. `own_sites` are the keys of the reference's calls.
    """

    index: SiteIndex
    known: np.ndarray
    centre: np.ndarray
    deviations: np.ndarray
    grades: np.ndarray
    own_sites: np.ndarray


@dataclass(frozen=True)
class Reference:
    """One row of calls for each type, seen from the genome of the cells, whose keys all methods take and give."""

    calls: Calls
    genome: Genome
    levels: CellLevels
    smoothing: Smoothing

    @cached_property
    def chroms(self) -> tuple[np.ndarray, np.ndarray]:
        """The numbers of the shared chromosomes here and among the cells. The donors' sex must not decide."""
        numbers = self.genome.index(self.calls.genome.names)
        autosomes = (numbers >= 0) & ~self.calls.genome.matching(SEX_AND_MITOCHONDRIAL)
        shared = np.flatnonzero(autosomes if autosomes.any() else numbers >= 0)
        return shared, numbers[shared]

    def bounds(self) -> np.ndarray:
        """Keys that cut the reference into stripes."""
        return _translated(stripe_bounds(self.calls, stacked=True), *self.chroms)

    def tile(self, start: int, stop: int) -> Tile:
        tile = stack(self.calls.tiles(*_translated(np.array([max(start, 0), stop]), *self.chroms[::-1]).tolist()))
        tile = tile.where(np.isin(split_keys(tile.keys)[0], self.chroms[0]))
        return replace(tile, keys=_translated(tile.keys, *self.chroms))

    def profiles(self, stripe: Stripe) -> Profiles:
        """At the sites of a stripe of cells, and at the reference's own."""
        (half_width, weight), overall = self.smoothing, self.levels.powers[1]
        margin = stripe.margin + 2 * half_width + 2
        tile = self.tile(stripe.start - margin, stripe.stop + margin)
        index = SiteIndex(np.concatenate([tile.keys, index_tiles(stripe.tiles()).keys]))
        keys, sites, totals = index.keys, index.number(tile.keys), tile.total
        # A site and its other strand, then its neighbourhood.
        spans = np.empty((4, len(keys)), dtype=np.int64)
        _find_shifted(keys, np.array([-1, 2, -half_width, half_width + 1]), spans)

        def pool(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            sums = np.bincount(sites, counts, len(keys)) * 1.0
            running = np.append(0, sums.cumsum())[spans]
            return sums, running[1] - running[0], running[3] - running[2]

        def levels_of(own: np.ndarray, near: np.ndarray) -> np.ndarray:
            return ((own + weight * (near + overall) / (reads_near + 1)) / (reads_here + weight)).clip(0, 1)

        # Each type's global level is taken out first, or it would count as a deviation at every site.
        reads, reads_here, reads_near = pool(totals)
        first, curves = levels_of(*pool(tile.methylated)[1:])[sites], self.levels.curves[tile.entry_rows]
        expected = (first + curves[:, 0] + first * (curves[:, 1] + first * curves[:, 2])).clip(0, 1)
        counts = tile.methylated - totals * (expected - first)
        methylated, *around = pool(counts)
        excess = counts - totals * methylated[sites] / reads[sites]
        calls = np.column_stack([totals, excess, totals * (1 - totals / reads[sites]) * expected * (1 - expected)])
        deviations, scores = np.empty((2, len(keys), self.calls.n_cells), dtype=np.float32)
        _deviate(tile.indptr, sites, calls, spans, weight, deviations, scores)
        mean = deviations.mean(axis=1)
        deviations -= mean[:, None]
        grades = np.array([scores > edge for edge in GRADES]).sum(axis=0, dtype=np.uint8)
        centre = (levels_of(*around) + mean).clip(0, 1)
        return Profiles(index, reads_here > 0, centre, deviations, grades, keys[reads > 0])


@kernel
def _find_shifted(keys: np.ndarray, shifts: np.ndarray, places: np.ndarray) -> None:
    """`searchsorted(keys, keys + shift)` for each shift, in linear time."""
    for row in range(len(shifts)):
        other = 0
        for site in range(len(keys)):
            while other < len(keys) and keys[other] < keys[site] + shifts[row]:
                other += 1
            places[row, site] = other


@kernel
def _deviate(
    indptr: np.ndarray,
    sites: np.ndarray,
    calls: np.ndarray,
    spans: np.ndarray,
    weight: float,
    deviations: np.ndarray,
    scores: np.ndarray,
) -> None:
    """Each type against the pool of all. `calls` has the reads, their excess over the pool, and its variance."""
    sums = np.zeros((len(deviations) + 1, 3))
    for kind in range(len(indptr) - 1):
        call = indptr[kind]
        for site in range(len(deviations)):
            read = call < indptr[kind + 1] and sites[call] == site
            for column in range(3):
                sums[site + 1, column] = sums[site, column] + (calls[call, column] if read else 0.0)
            call += read
        for site in range(len(deviations)):
            low, high = spans[2, site], spans[3, site]
            excess = sums[high, 1] - sums[low, 1]
            around = excess / (sums[high, 0] - sums[low, 0] + 2 * weight)
            scores[site, kind] = abs(excess) / np.sqrt(sums[high, 2] - sums[low, 2] + 0.25)
            low, high = spans[0, site], spans[1, site]
            reads, excess = sums[high, 0] - sums[low, 0], sums[high, 1] - sums[low, 1]
            deviations[site, kind] = (excess + weight * around) / (reads + weight)


def _translated(keys: np.ndarray, old: np.ndarray, new: np.ndarray) -> np.ndarray:
    """Keys with the chromosome numbers `old` changed to `new`. Others go to the start of the next of those."""
    chroms, positions = split_keys(keys)
    places = np.searchsorted(old, chroms)
    return make_keys(np.append(new, new[-1] + 1)[places], positions * (np.append(old, -1)[places] == chroms))
