"""Gene scores: a region's methylation in a cell, over what the model expects there."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from ..._calls.base import Calls
from ..._calls.filtering import near
from ..._calls.stripes import Stripe, map_regions
from ..._genome.intervals import Intervals
from ..._genome.overlaps import iter_overlaps
from ..._model.cells import CellLevels
from ..._model.noise import Expectation, NoiseModel

_CLEAN_QUANTILE = 0.1  # of the cells' floors: the lowest would be one cell's noise
_WIDE_SPREAD = 0.1
"""Site levels with a larger SD show a cell's floor: 0.21 in blood CpG, under 0.03 in simulated mCH."""


def score_blocks(
    calls: Calls, model: NoiseModel, regions: Intervals, failures: np.ndarray, *, n_jobs: int | None
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Places among the regions, and (scores, their variances from noise) x cells x those regions.

    `failures` is each cell's failed conversion as measured on a spike-in, or NaN.
    """
    cells = model.cells
    mean, square = cells.powers[1:3]
    if square - mean**2 > _WIDE_SPREAD**2:
        floors = cells.floors - np.quantile(cells.floors, _CLEAN_QUANTILE)
    else:
        # With no sites near 0 and 1, a fitted floor is an extrapolation that takes up the cell's global level.
        floors = _measured_floors(cells, failures)
        model = replace(model, cells=_proportional(cells, floors))
    task = partial(_score_stripe, model, floors)
    return map_regions(task, calls, regions, margin=model.margin, n_jobs=n_jobs, progress="Scores")


def _measured_floors(cells: CellLevels, failures: np.ndarray) -> np.ndarray:
    """Failed conversion beyond that of the cleanest cells, as far as the cells' levels bear it out."""
    known = np.isfinite(failures) & (cells.coverage > 0)
    if not known.any() or not np.ptp(failures[known]):
        return np.zeros(len(failures))
    # A spike-in with few reads is noisy. The slope of the level on it, 1 if it is exact, is its reliability.
    (variance, covariance), _ = np.cov(failures[known], cells.means[known])
    reliability = np.clip(covariance / variance / (1 - cells.means[known].mean()), 0, 1)
    floors = reliability * np.where(known, failures, np.median(failures[known]))
    return np.minimum(floors - np.quantile(floors, _CLEAN_QUANTILE), cells.means)


def _proportional(cells: CellLevels, floors: np.ndarray) -> CellLevels:
    """Cells whose methylation above their floor is a multiple of the sites' levels above the average floor."""
    floor, mean = np.average([floors, cells.means], axis=1, weights=cells.coverage + 1e-9)
    factors = (cells.means - floors) / max(mean - floor, 1e-9)
    return replace(cells, curves=np.column_stack([floors - factors * floor, factors - 1, np.zeros(len(floors))]))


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
