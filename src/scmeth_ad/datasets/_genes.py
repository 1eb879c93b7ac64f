"""Simulated genes and their promoters."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ._genome import SimulatedGenome

_PROMOTER_FLANK = 1_000
_MIN_SLOT = 10_000


@dataclass(frozen=True)
class Genes:
    """Sorted rows of (start, end) coordinates. No gene or promoter overlaps that of another gene."""

    bodies: NDArray[np.int64]
    promoters: NDArray[np.int64]
    reverse: NDArray[np.bool_]

    @property
    def names(self) -> pd.Index:
        return pd.Index([f"gene_{i}" for i in range(len(self.bodies))], dtype=object)

    def tables(self, genome: SimulatedGenome) -> dict[str, pd.DataFrame]:
        columns = {
            "name": pd.Categorical.from_codes(np.arange(len(self.bodies)), self.names),
            "strand": pd.Categorical.from_codes(self.reverse.astype(np.int8), pd.Index(["+", "-"], dtype=object)),
        }
        intervals = {"genes": self.bodies, "promoters": self.promoters}
        return {name: genome.table(of_kind).assign(**columns) for name, of_kind in intervals.items()}


def draw_genes(genome: SimulatedGenome, n_genes: int, rng: np.random.Generator) -> Genes:
    """Give each gene an equal slot of the genome, of which it fills between a tenth and four fifths."""
    # Each chromosome wastes less than one slot.
    width = max(genome.size // (n_genes + len(genome.chrom_names)), _MIN_SLOT)
    slots = genome.stretches(width, width, rng)[:, 0]
    if n_genes > len(slots):
        raise ValueError(f"These chromosomes have room for {len(slots)} genes. Lower `n_genes` or raise `chrom_sizes`.")
    lengths = (width * 0.1 * 8 ** rng.random(n_genes)).astype(np.int64)
    starts = np.sort(rng.choice(slots, n_genes, replace=False))
    starts += rng.integers(_PROMOTER_FLANK, width - lengths - _PROMOTER_FLANK, endpoint=True)
    reverse = rng.random(n_genes) < 0.5
    promoters = (starts + reverse * lengths)[:, None] + [-_PROMOTER_FLANK, _PROMOTER_FLANK]
    return Genes(np.column_stack([starts, starts + lengths]), promoters, reverse)
