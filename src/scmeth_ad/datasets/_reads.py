"""Sequencing one simulated cell."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ._genome import Chromosomes, SimulatedGenome
from ._population import PlantedRegions, expit

READ_LENGTH = 120
# A donor or a batch shifts the level of each stretch of this many bases by its own amount.
EFFECT_BIN = 3_000
# On one allele, this share of the CpGs in a block follows the block's draw instead of its own.
_BLOCK_LENGTH = 256
_BLOCK_SHARE = 0.85
_MAX_COPIES = 127


class Cell(NamedTuple):
    """What sets one cell apart."""

    seed: int
    cell_type: int
    pseudotime: float
    coverage: float
    shift: float
    donor: int
    batch: int


class Rows(NamedTuple):
    """A cell's covered cytosines in genomic order, each once, with 0-based positions."""

    chrom_index: NDArray[np.int32]
    positions: NDArray[np.int64]
    methylated: NDArray[np.int64]
    unmethylated: NDArray[np.int64]


@dataclass(frozen=True)
class Experiment:
    """Everything that the cells share."""

    genome: SimulatedGenome
    planted: PlantedRegions
    # Groups x bins of the genome, in logits.
    donor_shifts: NDArray[np.float32]
    batch_shifts: NDArray[np.float32]
    duplicate_rate: float
    error_rate: float

    def sequence(self, cell: Cell) -> Rows:
        """Draw a cell's reads and count them per cytosine. The result depends on `cell` alone."""
        rng = np.random.default_rng(cell.seed)
        first_cpgs, n_cpgs = self._draw_reads(cell.coverage, rng)
        n_reads = len(n_cpgs)
        read = np.repeat(np.arange(n_reads), n_cpgs)
        cpg = np.arange(len(read)) + (first_cpgs - np.cumsum(n_cpgs) + n_cpgs)[read]
        coordinates = self.genome.cpgs[cpg]

        allele, strand = rng.integers(0, 2, (2, n_reads), dtype=np.int8)
        methylated = allele_draws(coordinates, allele[read], rng) < self._levels(cell, cpg, coordinates, rng)
        # Conversion comes before PCR, so duplicates repeat its errors.
        methylated[rng.integers(0, len(read), rng.binomial(len(read), self.error_rate))] ^= True
        copies = np.minimum(rng.geometric(1 - self.duplicate_rate, n_reads), _MAX_COPIES)
        return pile_up(self.genome, coordinates + strand[read], copies[read], methylated)

    def _draw_reads(self, coverage: float, rng: np.random.Generator) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """Return the first CpG and the number of CpGs of each read that holds any."""
        genome = self.genome
        shares = rng.random(rng.poisson(coverage * genome.size / READ_LENGTH))
        shares.sort()
        starts = np.interp(shares, genome.depth_shares, genome.depth_edges).astype(np.int64)
        ends = starts + rng.integers(READ_LENGTH - 20, READ_LENGTH + 21, len(starts))
        first = np.searchsorted(genome.cpgs, starts)
        counts = np.searchsorted(genome.cpgs, ends) - first
        informative = np.flatnonzero(counts)
        return first[informative], counts[informative]

    def _levels(
        self, cell: Cell, cpg: NDArray[np.intp], coordinates: NDArray[np.int64], rng: np.random.Generator
    ) -> NDArray[np.floating]:
        bin_shifts = self.donor_shifts[cell.donor] + self.batch_shifts[cell.batch] + np.float32(cell.shift)
        logits = self.genome.logits[cpg] + bin_shifts[coordinates // EFFECT_BIN]
        levels = expit(logits)
        regions = self.genome.region_of_cpg[cpg]
        planted = np.flatnonzero(regions >= 0)
        weights = self.planted.cell_weights(cell.cell_type, cell.pseudotime, rng)
        levels[planted] = self.planted.levels(regions[planted], logits[planted], weights)
        return levels


def sites_of_reads(
    sites: NDArray[np.int64], starts: NDArray[np.int64], ends: NDArray[np.int64]
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Return, for each call, the index of its read and of its site."""
    first = np.searchsorted(sites, starts)
    counts = np.searchsorted(sites, ends) - first
    read = np.repeat(np.arange(len(counts)), counts)
    return read, np.arange(len(read)) + (first - np.cumsum(counts) + counts)[read]


def pile_up(
    chromosomes: Chromosomes, coordinates: NDArray[np.int64], copies: NDArray[np.int64], methylated: NDArray[np.bool_]
) -> Rows:
    """Add up the calls at each cytosine."""
    # Sorting one packed integer is several times faster than argsort and three look-ups.
    packed = coordinates << 8 | copies << 1 | methylated
    packed.sort()
    coordinates, copies = packed >> 8, packed >> 1 & _MAX_COPIES
    last = np.flatnonzero(np.diff(coordinates, append=-1))
    total = np.diff(np.cumsum(copies)[last], prepend=0)
    n_methylated = np.diff(np.cumsum(copies * (packed & 1))[last], prepend=0)
    return Rows(*chromosomes.locate(coordinates[last]), n_methylated, total - n_methylated)


def allele_draws(
    coordinates: NDArray[np.int64], allele: NDArray[np.int8], rng: np.random.Generator
) -> NDArray[np.float32]:
    """Return a uniform number for each CpG on an allele; the CpG is methylated if that is below its level.

    Hashing gives every read of one allele the same number, with no need to draw the unread genome.
    """
    choice_key, site_key, block_key = rng.integers(0, 2**62, 3)
    sites = 2 * coordinates + allele
    blocks = 2 * ((coordinates + rng.integers(_BLOCK_LENGTH)) // _BLOCK_LENGTH) + allele
    follows_block = _hash_to_uniform(sites + choice_key) < _BLOCK_SHARE
    return _hash_to_uniform(np.where(follows_block, blocks + block_key, sites + site_key))


def _hash_to_uniform(keys: NDArray[np.int64]) -> NDArray[np.float32]:
    """Mix the keys as SplitMix64 does (Steele, Lea and Flood 2014) and keep the top 24 bits."""
    bits = keys.view(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    for shift, multiplier in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits ^= bits >> np.uint64(shift)
        bits *= np.uint64(multiplier)
    return (bits >> np.uint64(40)).astype(np.int32).astype(np.float32) * np.float32(2**-24)
