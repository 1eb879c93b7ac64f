"""Each cluster's methylation in and around the best markers, from one pass over the calls."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from .._calls.counting import count_tiles
from .._calls.pooling import pool_groups
from .._calls.stripes import Stripe, map_regions
from .._data import slots
from .._data.calls import get_calls
from .._genome.intervals import Intervals
from ._results import Results, singlet_clusters

BROAD = 20_000
"""The bases from which a difference counts as a domain."""
N_POINTS = 40

_MAX_LOCI = 2000
_MAX_VALUES = 320_000
_MIN_FLANK = 1500
_ERRORS = 4  # binomial ones, which are too small because the calls of a read agree


@dataclass(frozen=True)
class Loci:
    """The example and the best markers. `rates` is markers x clusters x points, each the pool of three bins.

    `table` also has `first` and `step`, which place the points, and `broad`: whether the difference spans a domain.
    """

    table: pd.DataFrame
    rates: np.ndarray


def marker_loci(results: Results, n_jobs: int | None = None) -> Loci | None:
    """As many of each cluster's strongest markers as the page has room for; None if there are none."""
    if results.regions is None or not results.has_markers:
        return None
    obs, calls = results.regions.obs, get_calls(results.regions)
    clusters = pd.Categorical(singlet_clusters(results.regions), list(results.cluster_names))
    n_clusters = len(clusters.categories)
    # The page opens on the first row.
    table = results.best_markers.sort_index(key=lambda rows: rows != results.example_marker.name, kind="stable")
    table = table.head(min(_MAX_LOCI, _MAX_VALUES // (N_POINTS * n_clusters))).reset_index(drop=True)

    start, end = (table[key].to_numpy(dtype=np.int64)[:, None] for key in ("start", "end"))
    flank = np.maximum(end - start, _MIN_FLANK)
    left = np.maximum(start - flank, 0)
    step = -(-(end + flank - left) // N_POINTS)
    edges = left + step * np.arange(N_POINTS + 1)
    starts = np.hstack([edges[:, :-1], start - BROAD, end])
    ends = np.hstack([edges[:, 1:], start, end + BROAD])
    places = pd.DataFrame(
        {"chrom": table["chrom"].repeat(starts.shape[1]), "start": starts.ravel(), "end": ends.ravel()}
    )
    sums = np.zeros((len(places), 2, n_clusters))
    task = partial(_pool, np.asarray(clusters.codes), n_clusters)
    for rows, pooled in map_regions(task, calls, Intervals.from_frame(places, calls.genome), n_jobs=n_jobs):
        sums[rows] = pooled
    counts = sums.reshape(*starts.shape, 2, n_clusters).transpose(2, 0, 3, 1)

    bins = np.pad(counts[..., :N_POINTS], [(0, 0)] * 3 + [(1, 1)])
    rates = _share(bins[..., :-2] + bins[..., 1:-1] + bins[..., 2:])
    rates[counts[..., :N_POINTS].sum(axis=0) == 0] = np.nan
    own = np.asarray(table["group"].astype(str))[:, None] == np.asarray(clusters.categories)
    totals = obs.groupby(clusters, observed=False)[[slots.N_METHYLATED, slots.N_UNMETHYLATED]].sum().to_numpy().T
    everywhere = _share(totals @ own.T) - _share(totals @ ~own.T)
    inside = (table["mean_group"] - table["mean_reference"]).to_numpy() - everywhere
    broad = (end - start)[:, 0] >= BROAD
    for beside in (-2, -1):
        broad |= _goes_on(inside, everywhere, *((counts[..., beside] * side).sum(axis=-1) for side in (own, ~own)))
    return Loci(table.assign(first=(left + step // 2)[:, 0], step=step[:, 0], broad=broad), rates)


def _goes_on(inside: np.ndarray, everywhere: np.ndarray, group: np.ndarray, rest: np.ndarray) -> np.ndarray:
    """Whether a flank holds half of the difference, beyond chance. The search often cuts a domain into pieces."""
    pooled = _share(group + rest)
    error = np.sqrt(pooled * (1 - pooled) * sum(1 / side.sum(axis=0).clip(1) for side in (group, rest)))
    beside = (_share(group) - _share(rest) - everywhere) * np.sign(inside)
    return beside > np.maximum(np.abs(inside) / 2, _ERRORS * error)


def _pool(codes: np.ndarray, n_groups: int, stripe: Stripe, regions: Intervals) -> np.ndarray:
    return pool_groups(codes, n_groups, count_tiles(stripe, regions, "reads"), len(regions))[:, :2]


def _share(counts: np.ndarray) -> np.ndarray:
    total = counts.sum(axis=0)
    return counts[0] / np.where(total > 0, total, np.nan)
