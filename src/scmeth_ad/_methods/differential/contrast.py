"""The score test between two sides, from sums over units (cells or samples).

Sums are arrays of classes x regions x `N_SUMS`. A class is a set of units that always lie on the same side.
"""

from typing import NamedTuple

import numpy as np

from ..._genome.overlaps import Overlaps
from ..._support.jit import kernel

# With a unit's weight w and residual r: units, w, w r, w r^2, w^2, w^2 r, w^2 r^2 and w^2 r^3; then w times the
# residual that keeps the global level, w times the methylated share, cells and sites.
N_SUMS = 12
UNITS, W, WR, WR2, W2, W2R, W2R2, W2R3, W_RAW, W_LEVEL, CELLS, SITES = range(N_SUMS)

# These set weights only. Variances come from each region's own units.
CELL_CORRELATION = 0.1
"""Assumed between two reads of a cell, so that no cell outweighs ten reads."""
SAMPLE_CORRELATION = 0.02
"""Assumed between two cells of a sample."""
PRIOR_UNITS = 4.0
"""How many units the binomial variance counts for, where scores are ranked against relabellings."""

_LEEWAY = 0.1  # for the safeguards, so that their own noise costs no power where they are not needed


class Scores(NamedTuple):
    """Labellings x regions of signed scores, NaN where untested, and for all if the first is.

    Under the first labelling: both sides' means, the standard deviation between all units if they had weight 1, and
    the highest and lowest scores that shares between 0 and 1 allow, as sizes.
    """

    scores: np.ndarray
    mean_group: np.ndarray
    mean_reference: np.ndarray
    spread: np.ndarray
    highest: np.ndarray
    lowest: np.ndarray


def add_cells(overlaps: Overlaps, values: np.ndarray, classes: np.ndarray, sums: np.ndarray) -> None:
    """Add a tile's cells to their classes.

    `values` has a row per call: its information u, then u times its residual, raw residual and share, then its sites.
    """
    of_rows = classes[overlaps.tile.rows]
    _add_cells(of_rows, overlaps.indptr, overlaps.region, overlaps.first, overlaps.stop, values, sums)


@kernel
def _add_cells(
    classes: np.ndarray,
    indptr: np.ndarray,
    regions: np.ndarray,
    first: np.ndarray,
    stop: np.ndarray,
    values: np.ndarray,
    sums: np.ndarray,
) -> None:
    for cell in range(len(classes)):
        own = sums[classes[cell]]
        for entry in range(indptr[cell], indptr[cell + 1]):
            information = residual = raw = level = sites = 0.0
            for call in range(np.uint64(first[entry]), np.uint64(stop[entry])):
                information += values[call, 0]
                residual += values[call, 1]
                raw += values[call, 2]
                level += values[call, 3]
                sites += values[call, 4]
            scale = 1 / (1 + CELL_CORRELATION * (information - 1))
            w, wr, r = information * scale, residual * scale, residual / information
            region = np.uint64(regions[entry])
            own[region, UNITS] += 1
            own[region, W] += w
            own[region, WR] += wr
            own[region, WR2] += wr * r
            own[region, W2] += w * w
            own[region, W2R] += w * wr
            own[region, W2R2] += wr * wr
            own[region, W2R3] += wr * wr * r
            own[region, W_RAW] += raw * scale
            own[region, W_LEVEL] += level * scale
            own[region, CELLS] += 1
            own[region, SITES] += sites


def add_up(sums: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Add each class to the row that `targets` gives it; -1 leaves it out."""
    totals = np.zeros((targets.max() + 1, *sums.shape[1:]))
    for own, target in zip(sums, targets, strict=True):
        if target >= 0:
            totals[target] += own
    return totals


def as_samples(sums: np.ndarray, samples: np.ndarray, batches: np.ndarray) -> np.ndarray:
    """Sums over cells as sums with one unit per row of `samples`, after taking out each batch's own level."""
    means = [WR, W_RAW, W_LEVEL]
    pooled = add_up(sums, samples)
    if batches.max() > 0:
        by_batch = add_up(sums[..., [W, *means]], np.where(samples < 0, -1, batches))
        overall = by_batch.sum(axis=0)
        shifts = _ratio(by_batch[..., 1:], by_batch[..., :1]) - _ratio(overall[..., 1:], overall[..., :1])
        for own, sample, batch in zip(sums, samples, batches, strict=True):
            if sample >= 0:
                pooled[sample][:, means] -= own[:, [W]] * shifts[batch]
    _make_units(pooled.reshape(-1, N_SUMS))
    return pooled


def _ratio(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    return numerator / np.where(denominator > 0, denominator, 1)


@kernel
def _make_units(sums: np.ndarray) -> None:
    for row in sums:
        if row[UNITS] > 0:
            scale = 1 / (1 + SAMPLE_CORRELATION * (row[W] - 1))
            w, r = row[W] * scale, row[WR] / row[W]
            row[UNITS], row[W], row[WR], row[WR2] = 1.0, w, w * r, w * r * r
            row[W2], row[W2R], row[W2R2], row[W2R3] = w * w, w * w * r, w * w * r * r, w * w * r * r * r
            row[W_RAW] *= scale
            row[W_LEVEL] *= scale


def score(
    sums: np.ndarray, totals: np.ndarray, strata: np.ndarray, sides: np.ndarray, *, min_cells: int, moderated: bool
) -> Scores:
    """Score each labelling, a row of `sides` that is True for the group's classes, against the other classes.

    `totals` holds the sums of each stratum. All labellings have the same number of the group's classes in a stratum.
    A score is a standard normal deviate. A `moderated` one is only near that, and needs a null distribution.
    """
    order = np.argsort(strata, kind="stable")
    members = np.ascontiguousarray(order[np.nonzero(sides[:, order])[1]].reshape(len(sides), -1))
    bounds = np.searchsorted(strata[members[0]], np.arange(len(totals) + 1))
    scores, means = np.full((len(sides), sums.shape[1]), np.nan), np.full((5, sums.shape[1]), np.nan)
    _score(sums, totals, members, bounds, min_cells, moderated, scores, means)
    return Scores(scores.round(8), *means)  # ties must not depend on the order of the cells


@kernel
def _score(
    sums: np.ndarray,
    totals: np.ndarray,
    members: np.ndarray,
    bounds: np.ndarray,
    min_cells: int,
    moderated: bool,
    scores: np.ndarray,
    means: np.ndarray,
) -> None:
    for region in range(sums.shape[1]):
        true_skewness = 0.0
        for labelling in range(len(members)):
            if labelling > 0 and np.isnan(scores[0, region]):
                break
            adjusted = raw = variance = third = design = binomial = level_a = level_b = 0.0
            shuffled = most = least = dof = units_a = units_b = cells_a = cells_b = 0.0
            for stratum in range(len(totals)):
                n = cells = w = wr = wr2 = w2 = w_raw = w_level = 0.0
                for place in range(bounds[stratum], bounds[stratum + 1]):
                    own = sums[members[labelling, place], region]
                    n, cells, w, wr, wr2 = n + own[UNITS], cells + own[CELLS], w + own[W], wr + own[WR], wr2 + own[WR2]
                    w2, w_raw, w_level = w2 + own[W2], w_raw + own[W_RAW], w_level + own[W_LEVEL]
                both = totals[stratum, region]
                if n == 0 or n == both[UNITS]:
                    continue
                p = w / both[W]
                q = 1 - p
                adjusted += wr - p * both[WR]
                raw += w_raw - p * both[W_RAW]
                design += w * q
                level = both[W_LEVEL] / both[W]
                binomial += w * q * level * (1 - level)
                level_a += q * w_level
                level_b += p * (both[W_LEVEL] - w_level)
                variance += _variance(both, n, w, wr, wr2, w2)
                mean = both[WR] / both[W]
                shuffled += w * q * (both[WR2] - both[WR] * mean) / (both[UNITS] - 1)
                most += w * min(1 - level, level * q / p)
                least += w * min(level, (1 - level) * q / p)
                cubes = both[W2R3] - mean * (3 * both[W2R2] - mean * (3 * both[W2R] - mean * both[W2]))
                third += cubes / both[UNITS] * w * q * (q - p)
                dof += both[UNITS] - 1
                units_a, units_b = units_a + n, units_b + both[UNITS] - n
                cells_a, cells_b = cells_a + cells, cells_b + both[CELLS] - cells
            if labelling == 0 and design > 0:
                means[0, region], means[1, region] = level_a / design, level_b / design
                means[2, region] = np.sqrt(max(shuffled, 0.0) / design)
                means[3, region] = means[4, region] = 0.0
            if cells_a < min_cells or cells_b < min_cells or units_a < 2 or units_b < 2:
                continue
            # A call must be a difference in level, and more than the global levels explain.
            raw *= 1 + _LEEWAY
            difference = 0.0 if adjusted * raw <= 0 else raw if abs(raw) < abs(adjusted) else adjusted
            difference = min(max(difference, -least), most)
            if shuffled < 1e-12 * design:
                scores[labelling, region] = 0.0
                continue
            standard, skewness = difference * difference / variance, third / (shuffled * np.sqrt(shuffled))
            towards = skewness if difference > 0 else -skewness
            if moderated:
                explained = difference * difference / (dof * variance + PRIOR_UNITS * max(binomial, 1e-3 * design))
                squared = -(dof + PRIOR_UNITS - 1.5) * np.log(max(1 - explained, 1e-12))
                # Sides of unequal depth differ in skewness from their relabellings, which must not be lowered by more.
                true_skewness = abs(skewness) if labelling == 0 else true_skewness
                towards = min(towards, true_skewness)
                if standard > 2 and towards > 0:
                    squared *= _deviance(standard, towards, dof) / _deviance(standard, 0.0, dof)
            else:
                squared = _deviance(standard, towards, dof)
                means[3, region] = np.sqrt(_deviance(most * most / shuffled, skewness, dof))
                means[4, region] = np.sqrt(_deviance(least * least / shuffled, -skewness, dof))
            scores[labelling, region] = np.sqrt(squared) if difference > 0 else -np.sqrt(squared)


@kernel
def _deviance(squared: float, skewness: float, dof: float) -> float:
    """The deviance of a binomial count with this skewness, if it is positive, at this squared standard score."""
    n, squared = dof + 1, min(squared, dof)
    lean = max(skewness, 0.0) * np.sqrt(n)
    rate = 0.5 - 0.5 * lean / np.sqrt(4 + lean * lean)
    seen = min(rate + np.sqrt(squared / n * rate * (1 - rate)), 1 - 1e-9)
    return max(2 * n * (seen * np.log(seen / rate) + (1 - seen) * np.log((1 - seen) / (1 - rate))), 0.0)


@kernel
def _variance(both: np.ndarray, n: float, w: float, wr: float, wr2: float, w2: float) -> float:
    """The variance of a stratum's score: the larger of two estimates. The scalars are the group's sums."""
    n_both, p, mean = both[UNITS], w / both[W], both[WR] / both[W]
    q, mean_weight = 1 - p, both[W] / n_both
    squares = both[WR2] - both[WR] * mean
    pooled = w * q * squares / (n_both - 1)

    # The sides may differ in depth, and the weights may not describe this region: let w r^2 have a trend in w.
    spread = both[W2] - both[W] * mean_weight
    if spread > 1e-9 * both[W2]:
        slope = (both[W2R2] - mean * (2 * both[W2R] - mean * both[W2]) - squares * mean_weight) / spread
        limit = squares / both[W]
        excess = min(max(slope, -limit), limit) * (q * q * w2 + p * p * (both[W2] - w2) - w * q * mean_weight)
        pooled += max(excess * n_both / (n_both - 1), -_LEEWAY * pooled)

    if n < 2 or n_both - n < 2:
        return pooled
    within_a = (wr2 - wr * wr / w) / (n - 1)
    within_b = (both[WR2] - wr2 - (both[WR] - wr) * (both[WR] - wr) / (both[W] - w)) / (n_both - n - 1)
    return max(pooled, w * q * (q * within_a + p * within_b))
