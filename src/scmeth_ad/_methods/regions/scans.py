"""Two scans of the whole genome: for the variance of residuals, and for their agreement with an embedding."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from ..._calls.base import Calls
from ..._calls.stripes import Stripe, map_stripes
from ..._genome.chromosomes import split_keys
from ..._genome.intervals import Intervals, sliding_windows
from ..._genome.overlaps import iter_overlaps
from ..._support.jit import kernel
from .baseline import HALF_WIDTH
from .peaks import N_EXTRA, REACH, add_projections, find_peaks
from .rescoring import Guide, folds_of
from .residuals import StripeResiduals
from .window_variance import N_SUMS, add_window_sums, window_statistics


@dataclass(frozen=True)
class Scan:
    """What both scans need: the windows' size, a mask of the chromosomes to scan, and each cell's batch number."""

    size: int
    chroms: np.ndarray
    batches: np.ndarray

    def owns(self, stripe: Stripe, keys: np.ndarray) -> np.ndarray:
        return (keys >= stripe.start) & (keys < stripe.stop) & self.chroms[split_keys(keys)[0]]


@dataclass(frozen=True)
class Variances:
    """Windows with their cells, and the cells' `trends`.

    `variance` is that of the shrunken residuals, and `agreement` a z-score for the covariance between separate reads
    of one cell. Both are taken within batches.
    """

    windows: Intervals
    n_cells: np.ndarray
    variance: np.ndarray
    agreement: np.ndarray
    trends: np.ndarray


def scan_variance(calls: Calls, scan: Scan, step: int, min_cells: int, *, n_jobs: int | None) -> Variances:
    """The windows that `min_cells` cells cover."""
    task = partial(_variance_in_stripe, scan, step, min_cells)
    parts, moments = [], np.zeros((calls.n_cells, 8))
    for *part, more in map_stripes(task, calls, margin=scan.size + HALF_WIDTH, n_jobs=n_jobs, progress="Variances"):
        parts.append(part)
        moments += more
    starts, n_cells, variance, agreement = map(np.concatenate, zip(*parts, strict=True))
    # Least squares for each cell. The ridge is for baselines that hardly vary, and for cells with few calls.
    normal = moments[:, np.add.outer(range(3), range(3))] + np.eye(3)
    trends = np.linalg.solve(normal, moments[:, 5:, None])[..., 0]
    return Variances(Intervals(starts, starts + scan.size), n_cells, variance, agreement, np.ascontiguousarray(trends))


def _variance_in_stripe(scan: Scan, step: int, min_cells: int, stripe: Stripe) -> tuple[np.ndarray, ...]:
    residuals = StripeResiduals(stripe)
    windows = sliding_windows(stripe.sites.keys, scan.size, step)
    windows = windows[scan.owns(stripe, windows.starts)]
    owned = scan.owns(stripe, stripe.sites.keys).astype(np.float64)
    sums, moments = np.zeros((scan.batches.max() + 1, len(windows), N_SUMS)), np.zeros((stripe.calls.n_cells, 8))
    for overlaps in iter_overlaps(stripe.tiles(), windows):
        tile = overlaps.tile
        sites, values = residuals.of(tile)
        _add_trend_moments(tile.rows, tile.indptr, sites, values, residuals.baseline, owned, moments)
        spans = overlaps.indptr, overlaps.region, overlaps.first, overlaps.stop
        add_window_sums(scan.batches[tile.rows], *spans, tile.keys, values, sums)
    n_cells, variance, agreement = window_statistics(sums)
    kept = n_cells >= min_cells
    return windows.starts[kept], n_cells[kept], variance[kept], agreement[kept], moments


@kernel
def _add_trend_moments(
    rows: np.ndarray,
    indptr: np.ndarray,
    sites: np.ndarray,
    residuals: np.ndarray,
    baseline: np.ndarray,
    owned: np.ndarray,
    moments: np.ndarray,
) -> None:
    """Per cell, sums of the baseline's powers 0 to 4, and of the residual times its powers 0 to 2."""
    for cell in range(len(rows)):
        s0 = s1 = s2 = s3 = s4 = r0 = r1 = r2 = 0.0
        for call in range(np.uint64(indptr[cell]), np.uint64(indptr[cell + 1])):
            site = np.uint64(sites[call])
            level, residual = baseline[site] * owned[site], residuals[call] * owned[site]
            square = level * level
            s0, s1, s2, s3, s4 = s0 + owned[site], s1 + level, s2 + square, s3 + square * level, s4 + square * square
            r0, r1, r2 = r0 + residual, r1 + residual * level, r2 + residual * square
        for place, value in enumerate((s0, s1, s2, s3, s4, r0, r1, r2)):
            moments[rows[cell], place] += value


@dataclass(frozen=True)
class Scoring:
    """How calls are scored: the guide and its folds' edges, the cells' trends, and the noise of calls."""

    guide: Guide
    edges: np.ndarray
    trends: np.ndarray
    correlation: float
    typical_variance: float


def scan_projections(
    calls: Calls, scan: Scan, scoring: Scoring, *, n_jobs: int | None
) -> tuple[Intervals, np.ndarray, np.ndarray]:
    """Intervals that follow the guide, their scores, and the scores that the decoys reach."""
    margin = (REACH + 1) * scan.size // 2 + HALF_WIDTH
    task = partial(_peaks_in_stripe, scan, scoring)
    parts = map_stripes(task, calls, margin=margin, n_jobs=n_jobs, progress="Scoring")
    starts, ends, scores, decoys = map(np.concatenate, zip(*parts, strict=True))
    return Intervals(starts, ends), scores, decoys


def _peaks_in_stripe(scan: Scan, scoring: Scoring, stripe: Stripe) -> tuple[np.ndarray, ...]:
    residuals = StripeResiduals(stripe, scoring.trends)
    keys, guide = stripe.sites.keys, scoring.guide
    sums = np.zeros((len(keys) + 1, guide.axes.shape[2] + N_EXTRA))
    settings = keys // (scan.size // 4), folds_of(keys, scoring.edges), guide.axes, guide.leverage, scoring.correlation
    for tile in stripe.tiles():
        sites, values = residuals.of(tile)
        add_projections(tile.rows, tile.indptr, sites, values, *settings, sums)
    np.cumsum(sums, axis=0, out=sums)
    real, decoys = (find_peaks(keys, sums, scan.size // 2, scoring.typical_variance, decoy=d) for d in (False, True))
    owned = scan.owns(stripe, real[0])
    return *(values[owned] for values in real[1:]), decoys[3][scan.owns(stripe, decoys[0])]
