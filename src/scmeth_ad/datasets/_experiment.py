"""Sequencing one simulated cell."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ._effects import Layer
from ._genome import SimulatedGenome
from ._population import PlantedRegions, expit, shifted
from ._reads import MAX_COPIES, Calls, Rows, SiteFinder, allele_draws, consecutive, pile_up

READ_LENGTH = 120
# A donor or a batch shifts the level of each stretch of this many bases by its own amount.
EFFECT_BIN = 3_000
# Other cytosines are too many to list, so they lie at (spacing, offset), about as densely as in a mammal. Like a CpG,
# each site is a pair of bases with one cytosine on each strand. Both numbers are even, and no two pairs meet.
_LATTICES = {"CH": (8, 0), "GC": (24, 4)}
_GC_CLOSED, _GC_OPEN = 0.2, 0.6


class Cell(NamedTuple):
    """What sets one nucleus apart. `row` finds its weights in the layers."""

    row: int
    seed: int
    cell_type: int
    pseudotime: float
    coverage: float
    shift: float
    donor: int
    batch: int
    conversion_failure: float


@dataclass(frozen=True)
class Experiment:
    """Everything that the cells share."""

    genome: SimulatedGenome
    promoters: NDArray[np.int64]
    planted: PlantedRegions
    layers: list[Layer]
    ch_levels: NDArray[np.float64]
    # Groups x bins of the genome, in logits.
    donor_shifts: NDArray[np.float32]
    batch_shifts: NDArray[np.float32]
    duplicate_rate: float
    error_rate: float

    def sequence(self, nuclei: Sequence[Cell], context: str) -> Rows:
        """Draw a well's reads and count them per cytosine. The reads depend on `nuclei` alone."""
        return pile_up(self.genome, [self._calls(cell, context) for cell in nuclei])

    def strands(self, rows: Rows, context: str) -> NDArray[np.int64]:
        """Return 0 for the cytosines of the forward strand, and 1 for the others."""
        coordinates = self.genome.chrom_edges[rows.chrom_index] + rows.positions
        return coordinates - self.genome.cpgs[self._cpg_before(coordinates)] if context == "CG" else coordinates % 2

    def _calls(self, cell: Cell, context: str) -> Calls:
        rng = np.random.default_rng(cell.seed)
        starts, ends = self._draw_reads(cell, rng)
        firsts, stops = self._find_cpgs(starts), self._find_cpgs(ends)
        with_cpgs = np.flatnonzero(stops > firsts)
        read, cpg = consecutive(firsts[with_cpgs], stops[with_cpgs])
        coordinates = self.genome.cpgs[cpg]
        allele, strand = rng.integers(0, 2, (2, len(with_cpgs)), dtype=np.int8)
        draws = allele_draws(coordinates, allele[read], rng)
        methylated = self._convert(draws < self._cpg_levels(cell, cpg, coordinates, rng), rng)
        copies = self._draw_copies(len(with_cpgs), rng)

        if context != "CG":
            # Reads with CpGs keep what was drawn for them. The others are the same in CH and in GC.
            of_reads = np.vstack([rng.integers(0, 2, (2, len(starts))), self._draw_copies(len(starts), rng)])
            of_reads[:, with_cpgs] = allele, strand, copies
            allele, strand, copies = of_reads
            rng = rng.spawn(len(_LATTICES))[list(_LATTICES).index(context)]
            read, coordinates, cpg = self._lattice_calls(starts, ends, context)
            # Nucleosomes link neighbouring GpCs.
            draws = allele_draws(coordinates, allele[read], rng, linked=context == "GC")
            methylated = self._convert(draws < self._lattice_levels(cell, context, cpg, coordinates), rng)
        if cell.conversion_failure:
            methylated |= rng.random(len(read)) < cell.conversion_failure
        return Calls(coordinates + strand[read], copies[read], methylated)

    def _convert(self, methylated: NDArray[np.bool_], rng: np.random.Generator) -> NDArray[np.bool_]:
        """Add errors. Conversion comes before PCR, so duplicates repeat them."""
        methylated[rng.integers(0, len(methylated), rng.binomial(len(methylated), self.error_rate))] ^= True
        return methylated

    def _draw_copies(self, n_reads: int, rng: np.random.Generator) -> NDArray[np.int64]:
        return np.minimum(rng.geometric(1 - self.duplicate_rate, n_reads), MAX_COPIES)

    def _draw_reads(self, cell: Cell, rng: np.random.Generator) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        edges, before = self.genome.depth_edges, self.genome.depth_shares
        if layers := self._layers_of(cell, "depth"):
            bounds = np.concatenate([bound for layer in layers for bound in (layer.starts, layer.ends)])
            cuts = np.union1d(edges, bounds.astype(np.float64))
            depths = np.diff(np.interp(cuts, edges, before))
            for layer in layers:
                layer.apply(depths, cuts[:-1], cell.row)
            if not depths.any():
                return np.empty(0, dtype=np.int64), np.empty(0, dtype=np.int64)
            edges, before = cuts, np.append(0, np.cumsum(depths)) / depths.sum()
        shares = rng.random(rng.poisson(cell.coverage * self.genome.size / READ_LENGTH))
        shares.sort()
        starts = np.interp(shares, before, edges).astype(np.int64)
        return starts, starts + rng.integers(READ_LENGTH - 20, READ_LENGTH + 21, len(starts))

    def _cpg_levels(
        self, cell: Cell, cpg: NDArray[np.intp], coordinates: NDArray[np.int64], rng: np.random.Generator
    ) -> NDArray[np.floating]:
        logits = self.genome.logits[cpg] + self._shifts(cell, coordinates)
        levels = expit(logits)
        regions = self.genome.region_of_cpg[cpg]
        planted = np.flatnonzero(regions >= 0)
        weights = self.planted.cell_weights(cell.cell_type, cell.pseudotime, rng)
        levels[planted] = self.planted.levels(regions[planted], logits[planted], weights)
        return self._with_effects(levels, cell, "CG", coordinates)

    def _lattice_calls(
        self, starts: NDArray[np.int64], ends: NDArray[np.int64], context: str
    ) -> tuple[NDArray[np.intp], NDArray[np.int64], NDArray[np.intp]]:
        """Return each call's read, its coordinate and the CpG before it. Sites that a CpG takes are left out."""
        spacing, offset = _LATTICES[context]
        firsts, stops = (-((offset - np.minimum(edge, self.genome.size - 1)) // spacing) for edge in (starts, ends))
        read, site = consecutive(firsts, stops)
        coordinates = site * spacing + offset
        cpg = self._cpg_before(coordinates + 1)
        free = np.abs(self.genome.cpgs[cpg] - coordinates) > 1
        return read[free], coordinates[free], cpg[free]

    def _lattice_levels(
        self, cell: Cell, context: str, cpg: NDArray[np.intp], coordinates: NDArray[np.int64]
    ) -> NDArray[np.floating]:
        if context == "CH":
            # Non-CpG methylation follows the baseline of the CpGs, and so is absent from islands.
            levels = self.ch_levels[cell.cell_type] / self._mean_baseline * expit(self.genome.logits[cpg])
        else:
            in_promoter = np.searchsorted(self.promoters.ravel(), coordinates, side="right") % 2
            levels = np.where(in_promoter, _GC_OPEN, _GC_CLOSED)
        return self._with_effects(shifted(levels, self._shifts(cell, coordinates)), cell, context, coordinates)

    @cached_property
    def _find_cpgs(self) -> SiteFinder:
        return SiteFinder(self.genome.cpgs)

    @cached_property
    def _mean_baseline(self) -> float:
        gaps = np.diff(self.genome.cpgs, append=self.genome.size)
        return float(np.average(expit(self.genome.logits), weights=gaps))

    def _cpg_before(self, coordinates: NDArray[np.int64]) -> NDArray[np.intp]:
        return np.maximum(self._find_cpgs(coordinates + 1) - 1, 0)

    def _shifts(self, cell: Cell, coordinates: NDArray[np.int64]) -> NDArray[np.float32]:
        bin_shifts = self.donor_shifts[cell.donor] + self.batch_shifts[cell.batch] + np.float32(cell.shift)
        return bin_shifts[coordinates // EFFECT_BIN]

    def _with_effects(
        self, levels: NDArray[np.floating], cell: Cell, context: str, coordinates: NDArray[np.int64]
    ) -> NDArray[np.floating]:
        for layer in self._layers_of(cell, context):
            layer.apply(levels, coordinates, cell.row)
        return levels

    def _layers_of(self, cell: Cell, on: str) -> list[Layer]:
        return [layer for layer in self.layers if layer.on == on and layer.cell_weights[cell.row]]
