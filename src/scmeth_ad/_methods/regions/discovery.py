"""Finding the regions in which cells differ."""

from dataclasses import dataclass

import numpy as np

from ..._calls.base import Calls
from ..._genome.intervals import Intervals
from ..._support.checks import TooLittleDataError
from ..embedding.entries import Entries, fit_correlation
from . import rescoring
from .residuals import region_residuals
from .scans import Scan, Scoring, Variances, scan_projections, scan_variance
from .selection import count_discoveries, top

VARIABLE_SHARE = 0.02
"""The share of windows that a variance scan keeps (Kremer et al. 2024)."""
FEWEST_REGIONS = 25

_CANDIDATE_SHARE = 0.3
_FIRST_SHARE = 0.03
_FEWEST_WINDOWS = 400
_HELD_ENTRIES = 2**21
_HELD_WINDOWS = 6000
"""Candidates that are held however many cells cover them."""


@dataclass(frozen=True)
class Discovery:
    """Disjoint regions in genomic order, and how they were found among about `n_windows` covered windows."""

    regions: Intervals
    scores: np.ndarray
    replication: float
    n_windows: int
    n_comps: int = 0

    @property
    def structure_found(self) -> bool:
        return self.replication > rescoring.STRUCTURE_THRESHOLD


def discover(
    calls: Calls,
    scan: Scan,
    *,
    rescore: bool,
    step: int,
    min_cells: int,
    fdr: float,
    max_regions: int,
    rng: np.random.Generator,
    n_jobs: int | None,
) -> Discovery:
    """Scan for variance and, if the cells differ and `rescore` is set, for agreement with their embedding."""
    found = _varying_windows(calls, scan, scan.size // 2, min_cells, n_jobs)
    n_windows = len(found.windows) * max(1, scan.size // 2 // step)
    replication, scoring = _search(calls, scan, found, rng, settle=rescore, n_jobs=n_jobs)
    if not rescore:
        found = _varying_windows(calls, scan, step, min_cells, n_jobs)
        return Discovery(*_best_windows(found.windows, found.variance, max_regions), replication, n_windows)
    if scoring is None:
        return Discovery(*_best_windows(found.windows, _promise(found), max_regions), replication, n_windows)
    peaks, scores, decoys = scan_projections(calls, scan, scoring, n_jobs=n_jobs)
    if len(peaks) < FEWEST_REGIONS:
        return Discovery(*_best_windows(found.windows, _promise(found), max_regions), replication, n_windows)
    peaks, scores = peaks[order := np.argsort(peaks.starts, kind="stable")], scores[order]
    count = max(count_discoveries(scores, decoys, fdr), FEWEST_REGIONS)
    best = top(scores, min(count, max(len(found.windows) // 10, FEWEST_REGIONS)))
    return Discovery(*_merge(peaks[best], scores[best], max_regions), replication, n_windows, scoring.guide.n_comps)


def _varying_windows(calls: Calls, scan: Scan, step: int, min_cells: int, n_jobs: int | None) -> Variances:
    found = scan_variance(calls, scan, step, min_cells, n_jobs=n_jobs)
    if not len(found.windows):
        raise TooLittleDataError(
            f"No window of {scan.size:,} bases outside exclude_chroms is covered by {min_cells} of the "
            f"{calls.n_cells:,} cells. Lower min_cells, raise size, or pass exclude_chroms=None."
        )
    return found


def _search(
    calls: Calls, scan: Scan, found: Variances, rng: np.random.Generator, *, settle: bool, n_jobs: int | None
) -> tuple[float, Scoring | None]:
    """Test for structure in the most promising windows and, where there is some, embed the cells by them."""
    promise = _promise(found)
    affordable = max(_HELD_ENTRIES / found.n_cells.mean(), _HELD_WINDOWS)
    held = top(promise, int(np.clip(_CANDIDATE_SHARE * len(promise), _FEWEST_WINDOWS, affordable)))
    edges = rescoring.fold_edges(found.windows.starts[held])
    # A window that reached into the next fold would share calls with it, and replicate its noise.
    segments = [np.searchsorted(edges, found.windows.starts[held] + at, side="right") for at in (0, 2 * scan.size)]
    held = held[segments[0] == segments[1]]
    if not len(held):
        return 0.0, None
    first_choice = top(promise[held], int(np.clip(_FIRST_SHARE * len(promise), _FEWEST_WINDOWS / 4, affordable / 3)))
    # The odds if a few windows have a promise that is higher by one standard deviation.
    priors = np.log(VARIABLE_SHARE) + promise[held].clip(max=4) - 0.5

    # The search is iterative and has random steps, so it takes the cells in an order that their data decide.
    order = np.lexsort((*found.trends.round(9).T, calls.calls_per_cell))
    residuals = region_residuals(calls, found.windows[held], trends=found.trends, n_jobs=n_jobs)
    means, sizes, batches = residuals.means[order], residuals.sizes[order], scan.batches[order]
    del residuals
    correlation = fit_correlation(means, sizes)
    entries = Entries.centred(means, sizes, correlation, batches, n_jobs)
    del means, sizes

    search = rescoring.Rescoring(entries, rescoring.folds_of(found.windows.starts[held], edges), priors, batches, rng)
    replication = search.find_structure(first_choice)
    if not settle or replication <= rescoring.STRUCTURE_THRESHOLD:
        return replication, None
    guide = rescoring.Guide(search.settle().axes.take(np.argsort(order), axis=1))
    return replication, Scoring(guide, edges, found.trends, correlation, search.typical_variance)


def _promise(found: Variances) -> np.ndarray:
    """Both signs that cells differ in a window, as one z-score."""
    return _standardised(_standardised(found.agreement) + _standardised(found.variance) / 2)


def _standardised(values: np.ndarray) -> np.ndarray:
    return (values - values.mean(dtype=np.float64)) / (values.std(dtype=np.float64) + 1e-30)


def _best_windows(windows: Intervals, scores: np.ndarray, max_regions: int) -> tuple[Intervals, np.ndarray]:
    best = top(scores, int(max(VARIABLE_SHARE * len(scores), 2 * FEWEST_REGIONS * windows.depth)))
    return _merge(windows[best], scores[best], max_regions)


def _merge(intervals: Intervals, scores: np.ndarray, max_regions: int) -> tuple[Intervals, np.ndarray]:
    """Join sorted intervals that overlap, each with the best score of its parts, and keep the best."""
    merged, bounds = intervals.merged()
    scores = np.maximum.reduceat(scores, bounds[:-1])
    best = top(scores, max_regions)
    return merged[best], scores[best].astype(np.float64)
