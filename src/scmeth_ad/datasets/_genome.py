"""The simulated genome: where its CpGs lie, and what all cells have in common."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd
from numpy.typing import NDArray

_CPG_SPACING = 145
_ISLAND_CPG_SPACING = 10
_ISLAND_SPACING = 100_000
_ISLAND_LOGIT = -3.5
_SITE_SPREAD = 0.7
# For each scale: the distance between independent values in bases, and their standard deviation in logits.
_BASELINE_WAVES = ((200_000, 0.45), (4_000, 0.6))
_BASELINE_LOGIT = 1.3
_DEPTH_BIN = 10_000
# Each island or planted region gets a slot of its own, so none overlap.
_SLOT = 6_000


@dataclass(frozen=True)
class Chromosomes:
    """Chromosomes laid end to end. A coordinate counts bases from the start of the first."""

    chrom_names: list[str]
    chrom_edges: NDArray[np.int64]

    @property
    def size(self) -> int:
        return int(self.chrom_edges[-1])

    def locate(self, coordinates: NDArray[np.int64]) -> tuple[NDArray[np.int32], NDArray[np.int64]]:
        """Return the chromosome index and 0-based position of sorted coordinates."""
        counts = np.diff(np.searchsorted(coordinates, self.chrom_edges))
        chrom_index = np.repeat(np.arange(len(counts), dtype=np.int32), counts)
        return chrom_index, coordinates - np.repeat(self.chrom_edges[:-1], counts)

    def stretches(self, shortest: int, longest: int, rng: np.random.Generator) -> NDArray[np.int64]:
        """Cut each chromosome into rows of (start, end) of random widths. A rest below `shortest` is left out."""
        rows = []
        for first, last in pairwise(self.chrom_edges):
            widths = rng.integers(shortest, longest + 1, (last - first) // shortest)
            cuts = np.minimum(first + np.append(0, np.cumsum(widths)), last)
            rows.append(np.column_stack([cuts[:-1], cuts[1:]])[np.diff(cuts) >= shortest])
        return np.concatenate(rows)


@dataclass(frozen=True)
class SimulatedGenome(Chromosomes):
    """The CpGs, and what all cells have in common."""

    cpgs: NDArray[np.int64]
    # Inside a planted region this is only the site's departure from the region's level.
    logits: NDArray[np.float32]
    # The planted region that holds each CpG, or -1.
    region_of_cpg: NDArray[np.int32]
    regions: NDArray[np.int64]
    islands: NDArray[np.int64]
    # The share of reads that start before each of `depth_edges`.
    depth_edges: NDArray[np.float64]
    depth_shares: NDArray[np.float64]

    def table(self, intervals: NDArray[np.int64]) -> pd.DataFrame:
        """Return sorted rows of (start, end) coordinates as a BED-like table."""
        chrom_index, starts = self.locate(intervals[:, 0])
        table = pd.DataFrame(
            {
                "chrom": pd.Categorical.from_codes(chrom_index, pd.Index(self.chrom_names, dtype=object)),
                "start": starts,
                "end": starts + intervals[:, 1] - intervals[:, 0],
                "n_cpgs": np.diff(np.searchsorted(self.cpgs, intervals))[:, 0],
            }
        )
        names = [f"{chrom}:{start}-{end}" for chrom, start, end, _ in table.itertuples(index=False)]
        return table.set_axis(pd.Index(names, dtype=object))


def draw_genome(chrom_sizes: dict[str, int], n_regions: int, rng: np.random.Generator) -> SimulatedGenome:
    """Draw CpGs, islands, the places of planted regions, the baseline and the depth profile."""
    edges = np.cumsum([0, *chrom_sizes.values()], dtype=np.int64)
    size = int(edges[-1])
    regions, islands = _draw_intervals(edges, n_regions, rng)
    cpgs = _draw_cpgs(edges, regions, islands, rng)

    baseline = np.full(len(cpgs), _BASELINE_LOGIT, dtype=np.float32)
    for spacing, spread in _BASELINE_WAVES:
        knots = np.arange(0, size + spacing, spacing)
        baseline += np.interp(cpgs, knots, rng.normal(0, spread, len(knots)))
    for first, last in np.searchsorted(cpgs, islands):
        baseline[first:last] = _ISLAND_LOGIT
    region_of_cpg = np.full(len(cpgs), -1, dtype=np.int32)
    for region, (first, last) in enumerate(np.searchsorted(cpgs, regions)):
        baseline[first:last] = 0
        region_of_cpg[first:last] = region
    baseline += _SITE_SPREAD * rng.standard_normal(len(cpgs), dtype=np.float32)

    depth_edges = np.append(np.arange(0.0, size, _DEPTH_BIN), size)
    depths = np.append(0, np.cumsum(np.diff(depth_edges) * rng.lognormal(0, 0.25, len(depth_edges) - 1)))
    return SimulatedGenome(
        list(chrom_sizes), edges, cpgs, baseline, region_of_cpg, regions, islands, depth_edges, depths / depths[-1]
    )


def _draw_intervals(
    edges: NDArray[np.int64], n_regions: int, rng: np.random.Generator
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    slots = np.concatenate([np.arange(edges[i], edges[i + 1] - _SLOT + 1, _SLOT) for i in range(len(edges) - 1)])
    n_islands = min(int(edges[-1]) // _ISLAND_SPACING, len(slots))
    if n_regions + n_islands > len(slots):
        raise ValueError(
            f"These chromosomes have room for {len(slots) - n_islands} planted regions, not {n_regions}. "
            "Plant fewer, or raise `chrom_sizes`."
        )
    widths = np.concatenate([rng.integers(800, 4001, n_regions), rng.integers(500, 1801, n_islands)])
    starts = rng.choice(slots, len(widths), replace=False) + rng.integers(0, _SLOT - widths)
    intervals = np.column_stack([starts, starts + widths])
    return np.sort(intervals[:n_regions], axis=0), np.sort(intervals[n_regions:], axis=0)


def _draw_cpgs(
    edges: NDArray[np.int64], regions: NDArray[np.int64], islands: NDArray[np.int64], rng: np.random.Generator
) -> NDArray[np.int64]:
    in_islands = np.repeat(islands, (islands[:, 1] - islands[:, 0]) // _ISLAND_CPG_SPACING, axis=0)
    # One more CpG in each planted region, so that none is empty.
    within = np.concatenate([in_islands, regions])
    background = rng.integers(0, edges[-1], edges[-1] // _CPG_SPACING)
    cpgs = np.concatenate([background, rng.integers(within[:, 0] + 1, within[:, 1] - 1)])
    cpgs.sort()
    # A CpG takes two bases, both on one chromosome.
    cpgs = cpgs[np.diff(cpgs, prepend=-2) >= 2]
    return cpgs[~np.isin(cpgs, edges - 1, kind="sort")]
