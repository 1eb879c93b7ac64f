"""Gene scores: a region's methylation in a cell, over what the model expects there."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from ..._calls.base import Calls
from ..._calls.filtering import near
from ..._calls.stripes import Stripe, map_regions
from ..._genome.intervals import Intervals
from ..._genome.overlaps import iter_overlaps
from ..._model.noise import Expectation, NoiseModel

_CLEAN_QUANTILE = 0.1  # of the cells' floors: the lowest would be one cell's noise


def score_blocks(
    calls: Calls, model: NoiseModel, regions: Intervals, *, n_jobs: int | None
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Places among the regions, and (scores, their variances from noise) x cells x those regions."""
    floors = model.cells.floors - np.quantile(model.cells.floors, _CLEAN_QUANTILE)
    task = partial(_score_stripe, model, floors)
    return map_regions(task, calls, regions, margin=model.margin, n_jobs=n_jobs, progress="Scores")


def _score_stripe(model: NoiseModel, floors: np.ndarray, whole: Stripe, regions: Intervals) -> np.ndarray:
    stripe = near(whole, regions, most_share=0.5)
    expectation, sums = Expectation(model, stripe), np.zeros((3, whole.calls.n_cells, len(regions)), np.float32)
    for overlaps in iter_overlaps(stripe.tiles(), regions):
        tile, seen = overlaps.tile, expectation.describe(overlaps.tile)
        rows = np.repeat(tile.rows, np.diff(overlaps.indptr))
        for of_kind, values in zip(sums, (1, tile.share, tile.share - seen.residuals), strict=True):
            of_kind[rows, overlaps.region] = overlaps.sum(seen.weights * values)
    reads, methylated, expected = sums
    failed = np.minimum(floors[:, None].astype(np.float32) * (reads - expected), expected)
    # Site levels are drawn towards their surroundings, which would leave a short or low gene below 1 in every cell.
    seen_total, due_total = ((x - failed).sum(axis=0, dtype=float).clip(0) + 1 for x in (methylated, expected))
    scale = (expected - failed).clip(0) * (seen_total / due_total).astype(np.float32) + 1
    variances = (expected * (1 - expected / reads.clip(1e-9))).clip(0) / scale**2
    return np.stack([(methylated - failed + 1).clip(0) / scale, variances])
