"""What an enrichment test compares: a set of regions, its background, and classes of the genome."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from anndata import AnnData

from .._data import slots
from .._data.calls import get_calls
from .._data.counts import reduce_over_cells
from .._data.selection import MaskVar, variable_or_all
from .._genome.chromosomes import POSITION_MASK, Genome
from .._genome.intervals import Intervals
from .._methods.enrichment.background import random_sites, region_coverage, total_counts
from ..io._regions import Regions, describe, is_gtf, locate_regions, named_as_in, own_regions, read_exons

CONTROLS_PER_REGION = 20
FEWEST_CONTROLS = 50_000
MAX_CLASSES = 1000


@dataclass(frozen=True)
class Pool:
    """Covered regions: the set, which is `chosen`, and its background."""

    genome: Genome
    regions: Intervals
    coverage: np.ndarray
    chosen: np.ndarray


def among_variables(adata: AnnData, mask_var: MaskVar, n_jobs: int | None) -> Pool:
    """Some variables, and the others."""
    frame = own_regions(adata)
    if mask_var is None and slots.HIGHLY_VARIABLE not in adata.var:
        raise ValueError("Give the set as regions= or mask_var=, or run scm.pp.highly_variable_sites first.")
    chosen = np.zeros(adata.n_vars, dtype=bool)
    chosen[variable_or_all(adata, mask_var)] = True
    genome = Genome.of(frame["chrom"].unique())
    regions = Intervals.from_frame(frame, genome)
    coverage = reduce_over_cells(total_counts, adata, n_jobs=n_jobs, progress="Counting")
    rows = np.concatenate([apart(regions, np.flatnonzero(side & (coverage > 0))) for side in (chosen, ~chosen)])
    return Pool(genome, regions[rows], coverage[rows], chosen[rows])


def among_random_regions(adata: AnnData, source: Regions, rng: np.random.Generator, n_jobs: int | None) -> Pool:
    """Given regions, and regions of their widths that each hold a random covered site at a random place."""
    calls = get_calls(adata)
    given = locate_regions(source, calls.genome)[1]
    given = given[apart(given, np.flatnonzero(given.ends > given.starts))]
    if not len(given):
        raise ValueError(f"Every region of {describe(source)} ends where it starts, and so holds no base.")
    sites = random_sites(calls, max(FEWEST_CONTROLS, CONTROLS_PER_REGION * len(given)), rng, n_jobs=n_jobs)
    widths = np.resize(given.ends - given.starts, len(sites))
    step, phase = _grid(given)
    before = ((sites & POSITION_MASK) - phase) % step + step * rng.integers(np.maximum(widths // step, 1))
    starts = sites - np.minimum(before, sites & POSITION_MASK)
    regions = Intervals(np.append(given.starts, starts), np.append(given.ends, starts + widths))
    coverage = region_coverage(calls, regions, n_jobs=n_jobs)
    rows = np.flatnonzero(coverage)
    return Pool(calls.genome, regions[rows], coverage[rows], rows < len(given))


def _grid(regions: Intervals) -> tuple[int, int]:
    """The step and phase of the grid on which bins or windows start; 1 and 0 for free regions.

    Their background must lie on it too: off the grid, a region would touch two bins of a class where theirs touch one.
    """
    starts = regions.starts & POSITION_MASK
    step = int(np.gcd.reduce(starts - starts[0]))
    return (step, int(starts[0] % step)) if 1 < step <= np.median(regions.ends - regions.starts) else (1, 0)


def apart(regions: Intervals, rows: np.ndarray) -> np.ndarray:
    """Those of the rows, from left to right, that do not overlap one already taken."""
    rows = rows[np.lexsort((regions.ends[rows], regions.starts[rows]))]
    following = np.searchsorted(regions.starts[rows], np.maximum(regions.ends[rows], regions.starts[rows] + 1)).tolist()
    taken, place = [], 0
    while place < len(rows):
        taken.append(place)
        place = following[place]
    return rows[taken]


def class_intervals(classes: Regions | Mapping[str, Regions], genome: Genome) -> dict[str, Intervals]:
    """The intervals of each class."""
    if isinstance(classes, Mapping):
        if not classes:
            raise ValueError("classes is empty.")
        return {str(name): locate_regions(source, genome)[1] for name, source in classes.items()}
    frame, intervals = locate_regions(classes, genome)
    if not isinstance(classes, pd.DataFrame) and is_gtf(classes):
        found = {"promoter": locate_regions(classes, genome, feature="promoter")[1]}
        if len(exons := read_exons(classes)):
            found["exon"] = Intervals.from_frame(named_as_in(genome, exons), genome)
        return {**found, "gene": intervals}
    if "name" not in frame:
        return {"regions": intervals}
    rows_of_class = frame.groupby("name").indices
    if len(rows_of_class) > MAX_CLASSES:
        raise ValueError(
            f"Each name in {describe(classes)} would be a class, and there are {len(rows_of_class):,}. "
            "To make all its rows one class, pass {'my class': regions}."
        )
    return {name: intervals[rows] for name, rows in rows_of_class.items()}
