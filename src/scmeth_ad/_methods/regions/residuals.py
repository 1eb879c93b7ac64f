"""Residuals of calls from the baseline, summed over regions."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.sparse import csr_matrix

from ..._calls.base import Calls
from ..._calls.counting import Unit, require_entry_memory
from ..._calls.filtering import near
from ..._calls.matrices import Piece, assemble
from ..._calls.stripes import Stripe, map_regions
from ..._genome.intervals import Intervals
from ..._genome.overlaps import Overlaps, iter_overlaps
from ..._model.sites import HALF_WIDTH, site_table

BYTES_PER_ENTRY = 48
"""Two matrices as pieces and joined, and the working copy of a PCA."""


@dataclass(frozen=True)
class Residuals:
    """Each cell's mean residual in each region that it covers, and the number of calls behind it.

    The two matrices have the same entries. `levels` is each region's mean methylation, NaN without cells.
    """

    means: csr_matrix
    sizes: csr_matrix
    levels: np.ndarray

    def shrunken(self) -> csr_matrix:
        """The sum of the residuals over one more than their number."""
        shrunken = self.means.copy()
        # In parts, because temporary arrays of this size are slow to allocate.
        for first in range(0, shrunken.nnz, 2**16):
            sizes = self.sizes.data[first : first + 2**16]
            shrunken.data[first : first + 2**16] *= sizes / (sizes + 1.0)
        return shrunken


def baseline_of(stripe: Stripe) -> np.ndarray:
    """The smoothed mean at each site of a stripe with a margin of `HALF_WIDTH`."""
    around, n_around = site_table(stripe.sites)[2:]
    return around / n_around


def region_residuals(calls: Calls, regions: Intervals, *, unit: Unit = "reads", n_jobs: int | None) -> Residuals:
    """Residuals wherever counts in `unit` are observed."""
    advice = "Use fewer regions, or read with store=, which makes the residuals lazy."
    require_entry_memory(calls, regions, BYTES_PER_ENTRY, "The residuals", advice)
    task = partial(_sum_stripe, unit)
    stripes = list(map_regions(task, calls, regions, margin=HALF_WIDTH, n_jobs=n_jobs, progress="Residuals"))
    shape = calls.n_cells, len(regions)
    means = assemble([(places, found[0]) for places, found in stripes], shape, np.float32)
    sizes = assemble([(places, found[1]) for places, found in stripes], shape, np.int32)
    levels = np.empty(len(regions))
    for places, found in stripes:
        levels[places] = found[2]
    return Residuals(means, sizes, levels)


def region_levels(
    calls: Calls, regions: Intervals, *, unit: Unit = "reads", n_jobs: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """The `levels` of `region_residuals` and each region's number of entries, without holding those."""
    sums = np.empty((3, len(regions)))
    for places, found in map_regions(partial(_sum_levels, unit), calls, regions, n_jobs=n_jobs, progress="Levels"):
        sums[:, places] = found
    shares, n_calls, n_cells = sums
    return shares / np.where(n_calls > 0, n_calls, np.nan), n_cells.astype(np.int64)


def _sum_levels(unit: Unit, stripe: Stripe, regions: Intervals) -> np.ndarray:
    sums = np.zeros((3, len(regions)))
    for overlaps in iter_overlaps(near(stripe, regions, most_share=0.5).tiles(), regions):
        counted = _has_votes(overlaps) if unit == "sites" else None
        for row, values in zip(sums, (overlaps.sum(overlaps.tile.share), overlaps.n_sites, counted), strict=True):
            row += np.bincount(overlaps.region, values, len(regions))
    return sums


def _has_votes(overlaps: Overlaps) -> np.ndarray:
    """Where every site is a tie, nothing is counted."""
    return overlaps.sum((overlaps.tile.methylated != overlaps.tile.unmethylated).astype(np.int64)) > 0


def _sum_stripe(unit: Unit, stripe: Stripe, regions: Intervals) -> tuple[list[Piece], list[Piece], np.ndarray]:
    stripe = near(stripe, regions, most_share=0.5)
    baseline = baseline_of(stripe)
    means, sizes = [], []
    for overlaps in iter_overlaps(stripe.tiles(), regions):
        tile, n_sites = overlaps.tile, overlaps.n_sites
        values = overlaps.sum(tile.share - baseline[stripe.sites.index.number(tile.keys)]) / n_sites
        indptr, columns = overlaps.indptr, overlaps.region
        if unit == "sites":
            kept = np.flatnonzero(_has_votes(overlaps))
            indptr, columns, values, n_sites = np.searchsorted(kept, indptr), columns[kept], values[kept], n_sites[kept]
        columns = columns.astype(np.int32)
        means.append(Piece(tile.rows, indptr, columns, values.astype(np.float32)))
        sizes.append(Piece(tile.rows, indptr, columns, n_sites.astype(np.int32)))
    sites = stripe.sites
    first, stop = np.searchsorted(sites.keys, [regions.starts, regions.ends])
    shares, n_calls = (np.append(0, np.cumsum(values)) for values in (sites.share_sum, sites.n_cells))
    return means, sizes, (shares[stop] - shares[first]) / np.where(stop > first, n_calls[stop] - n_calls[first], np.nan)
