"""The scan of Kremer et al. 2024: the sliding windows whose shrunken residuals vary most, merged."""

from functools import partial

import numpy as np

from ..._calls.base import Calls
from ..._calls.stripes import Stripe, map_stripes
from ..._genome.chromosomes import split_keys
from ..._genome.intervals import Intervals, sliding_windows
from ..._genome.overlaps import iter_overlaps
from ..._model.sites import HALF_WIDTH
from ..selection import top
from .residuals import baseline_of

PUBLISHED_WIDTH, VARIABLE_SHARE = 2000, 0.02
"""The width of the published scan's windows, and the share that it keeps."""
FEWEST_REGIONS = 25
"""Enough for the default number of components."""


def most_variable(
    calls: Calls, size: int, step: int, chroms: np.ndarray, batches: np.ndarray, min_cells: int, n_jobs: int | None
) -> tuple[Intervals, np.ndarray]:
    """Regions on the chromosomes of a mask, and the highest variance within batches among each one's windows."""
    task = partial(_variances, size, step, chroms, batches, min_cells)
    parts = map_stripes(task, calls, margin=size + HALF_WIDTH, n_jobs=n_jobs, progress="Variances")
    starts, variances = map(np.concatenate, zip(*parts, strict=True))
    return merge_best(Intervals(starts, starts + size), variances)


def merge_best(windows: Intervals, scores: np.ndarray) -> tuple[Intervals, np.ndarray]:
    """The unions of the best of sorted windows, each with the best score of its parts."""
    best = top(scores, int(max(VARIABLE_SHARE * len(scores), 2 * FEWEST_REGIONS * windows.depth)))
    merged, bounds = windows[best].merged()
    return merged, np.maximum.reduceat(scores[best], bounds[:-1]).astype(np.float64)


def _variances(
    size: int, step: int, chroms: np.ndarray, batches: np.ndarray, min_cells: int, stripe: Stripe
) -> tuple[np.ndarray, np.ndarray]:
    windows, baseline = sliding_windows(stripe.sites.keys, size, step), baseline_of(stripe)
    windows = windows[
        (windows.starts >= stripe.start) & (windows.starts < stripe.stop) & chroms[split_keys(windows.starts)[0]]
    ]
    sums = np.zeros((3, (batches.max() + 1) * len(windows)))
    for overlaps in iter_overlaps(stripe.tiles(), windows):
        tile = overlaps.tile
        shrunken = overlaps.sum(tile.share - baseline[stripe.sites.index.number(tile.keys)]) / (overlaps.n_sites + 1)
        places = np.repeat(batches[tile.rows], np.diff(overlaps.indptr)) * len(windows) + overlaps.region
        for total, values in zip(sums, (1.0, shrunken, shrunken**2), strict=True):
            np.add.at(total, places, values)
    n_cells, totals, squares = sums.reshape(3, batches.max() + 1, -1)
    kept = n_cells.sum(axis=0) >= min_cells
    variances = (squares - totals**2 / n_cells.clip(1)).sum(axis=0)[kept] / n_cells.sum(axis=0)[kept]
    return windows.starts[kept], variances.round(10)
