"""Intervals of any width whose residuals follow an embedding.

Everything is summed per site, so the score of any run of sites is a difference of two running sums. A row of sums
holds the projections on the guide's components and decoys, and then the information, the sum of squares and the
number of runs.
"""

import numpy as np

from ..._support.jit import kernel
from .rescoring import PRIOR_CELLS, VARIANCE_FLOOR

N_EXTRA = 3
_INFORMATION, _SQUARES, _RUNS = -3, -2, -1
REACH = 3
"""An edge lies within so many seed widths of its seed's start."""


@kernel
def add_projections(
    rows: np.ndarray,
    indptr: np.ndarray,
    sites: np.ndarray,
    residuals: np.ndarray,
    site_bins: np.ndarray,
    site_folds: np.ndarray,
    axes: np.ndarray,
    leverage: np.ndarray,
    correlation: float,
    sums: np.ndarray,
) -> None:
    """Add a tile to `sums[site + 1]`. A cell's calls in one short bin are one run, and share its evidence."""
    width = axes.shape[2]
    for cell in range(len(rows)):
        row, first, last = rows[cell], indptr[cell], indptr[cell + 1]
        while first < last:
            stop, total = first + 1, residuals[first]
            while stop < last and site_bins[sites[stop]] == site_bins[sites[first]]:
                total += residuals[stop]
                stop += 1
            part, weight = 1 / (stop - first), 1 / (1 + correlation * (stop - first - 1))
            for call in range(first, stop):
                place, fold = np.uint64(sites[call] + 1), np.uint64(site_folds[sites[call]])
                value = weight * residuals[call]
                for axis in range(width):
                    sums[place, axis] += value * axes[fold, np.uint64(row), axis]
                sums[place, width] += weight * leverage[fold, np.uint64(row)]
                sums[place, width + 1] += weight * total * total * part * part
                sums[place, width + 2] += part
            first = stop


def find_peaks(
    keys: np.ndarray, running: np.ndarray, width: int, typical: float, *, decoy: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Seeds, starts, ends and scores of the intervals that grow from the best windows of `width` bases.

    A window starts at each site. It is a seed if no window that starts within `width` of it scores higher.
    """
    n_comps = (running.shape[1] - N_EXTRA) // 2
    found = np.empty((len(keys), 3), dtype=np.int64)
    scores, seed_scores = np.empty((2, len(keys)))
    stops = np.searchsorted(keys, keys + width)
    count = _grow_seeds(keys, stops, running, n_comps * decoy, n_comps, width, typical, seed_scores, found, scores)
    seeds, firsts, lasts = keys[found[:count].T]
    return seeds, firsts, lasts + 1, scores[:count].copy()


@kernel
def _score(running: np.ndarray, first: int, stop: int, offset: int, n_comps: int, typical: float) -> float:
    low, high = np.uint64(first), np.uint64(stop)
    explained = 0.0
    for axis in range(offset, offset + n_comps):
        projection = running[high, np.uint64(axis)] - running[low, np.uint64(axis)]
        explained += projection * projection
    squares = running[high, _SQUARES] - running[low, _SQUARES] + PRIOR_CELLS * typical
    variance = max(squares / (running[high, _RUNS] - running[low, _RUNS] + PRIOR_CELLS), VARIANCE_FLOOR * typical)
    information = running[high, _INFORMATION] - running[low, _INFORMATION] + 1e-3
    # Rounded, so that scores which differ only by the order of summing tie.
    return np.float64(np.float32(explained / (information * variance)))


@kernel
def _grow_seeds(
    keys: np.ndarray,
    stops: np.ndarray,
    running: np.ndarray,
    offset: int,
    n_comps: int,
    width: int,
    typical: float,
    seed_scores: np.ndarray,
    found: np.ndarray,
    scores: np.ndarray,
) -> int:
    for site in range(len(keys)):
        seed_scores[site] = _score(running, site, stops[site], offset, n_comps, typical)
    count = 0
    for seed in range(len(keys)):
        best = seed_scores[seed]
        if best < n_comps + np.sqrt(2.0 * n_comps):  # not one standard deviation above chance
            continue
        left, right = seed - 1, seed + 1
        while right < stops[seed] and seed_scores[right] <= best:
            right += 1
        if right < stops[seed]:
            continue
        while left >= 0 and stops[left] > seed and seed_scores[left] < best:
            left -= 1
        if left >= 0 and stops[left] > seed:
            continue
        while left >= 0 and keys[seed] - keys[left] < (REACH - 1) * width:
            left -= 1
        while right < len(keys) and keys[right] - keys[seed] < REACH * width:
            right += 1
        first, stop = seed, stops[seed]
        for _ in range(2):
            for other in range(left + 1, stop):
                if keys[stop - 1] - keys[other] >= width // 4:
                    score = _score(running, other, stop, offset, n_comps, typical)
                    if score > best:
                        best, first = score, other
            for other in range(first + 1, right + 1):
                if keys[other - 1] - keys[first] >= width // 4:
                    score = _score(running, first, other, offset, n_comps, typical)
                    if score > best:
                        best, stop = score, other
        found[count, 0], found[count, 1], found[count, 2], scores[count] = seed, first, stop - 1, best
        count += 1
    return count
