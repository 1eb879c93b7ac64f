"""Tests of level in given regions, and of the cells' global levels."""

from functools import partial

import numpy as np
from scipy.special import stdtr

from ..._calls.base import Calls
from ..._calls.filtering import near
from ..._calls.stripes import Stripe, map_regions
from ..._genome.intervals import Intervals
from .design import Design
from .pieces import Observer
from .projection import TINY
from .regression import DETAILS, Fit
from .score import two_sided
from .units import Observations


def score_regions(
    calls: Calls, observer: Observer, design: Design, regions: Intervals, *, relative: bool, n_jobs: int | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Regions x contrasts of scores, p-values and `DETAILS`, for the first shape."""
    task = partial(_fit_stripe, observer, design, relative)
    margin = observer.model.margin
    fits = map_regions(task, calls, regions, margin=margin, stacked=True, n_jobs=n_jobs, progress="Testing")
    scores = np.empty((len(regions), design.targets.shape[1]))
    details, null = np.empty((*scores.shape, len(DETAILS))), np.zeros((scores.shape[1], 1), np.int64)
    for places, fit in fits:
        scores[places], details[places], null = fit.scores[..., 0], fit.details[:, :, 0], null + fit.null
    return scores, np.column_stack([*map(two_sided, scores.T, null)]), details


def _fit_stripe(observer: Observer, design: Design, relative: bool, whole: Stripe, regions: Intervals) -> Fit:
    stripe = near(whole, regions, most_share=0.5)
    keys = stripe.sites.keys
    edges = np.searchsorted(keys, [regions.starts, regions.ends])
    firsts, places = np.unique([0, len(keys), *edges.ravel()], return_inverse=True)
    return design.fit(observer.pieces(stripe, firsts).observe(Intervals(*places[2:].reshape(2, -1)), relative))


def compare_cells(design: Design, values: np.ndarray) -> list[dict[str, float]]:
    """For each contrast, the `DETAILS` and Student's p-value for one number of each cell, in the design's order."""
    cells = Observations.of_numbers(values[None], np.ones((1, len(values))))
    results = [dict(zip(DETAILS, row.tolist(), strict=True)) for row in design.fit([cells]).details[0, :, 0]]
    for row in results:
        t = abs(row["difference"]) / max(row["error"], TINY)
        row["pvalue"] = float(np.nan_to_num(2 * stdtr(row["dof"] - 1, -t), nan=1))
    return results
