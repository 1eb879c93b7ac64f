"""One weighted regression in each region, with cells or samples as the units. Every test of level runs through it."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from ..._support.jit import kernel
from .projection import TINY, Span, project, scratch, span
from .score import N_STEPS, highest_score, least_explained, score, step_of
from .units import CELLS, LEVEL, RESIDUAL, SHARE, SITES, WEIGHT, Observations, pooled

DETAILS = (
    *(f"{what}_{side}" for what in ("mean", "n_cells", "n_sites") for side in ("group", "reference")),
    *("difference", "error", "dof", "mean"),
)
"""`difference` is the slope of the share on the target, and `error` the standard error of the residual's slope."""


class Fit(NamedTuple):
    """Regions x targets of signed scores (NaN if untested), of `DETAILS`, and of the residuals' variances.

    `null` counts the relabellings' scores by size, for each target.
    """

    scores: ndarray
    details: ndarray
    variances: ndarray
    null: ndarray


@dataclass(frozen=True)
class Regression:
    """Tests of single targets, given an intercept for each stratum and the covariates.

    `strata` ascends. `targets` is units x labellings x targets, between 0 and 1, and its first labelling is the true
    one. `pools` gives each cell's unit, or -1, and is None where cells are the units. With `few` units, scores are
    moderated, and mean something only beside those of the relabellings.
    """

    strata: ndarray
    covariates: ndarray
    targets: ndarray
    pools: ndarray | None = None
    few: bool = False

    def only(self, targets: slice) -> "Regression":
        """These targets, without relabellings."""
        return replace(self, targets=self.targets[:, :1, targets].copy())

    def fit(self, cells: Observations, min_cells: int, least_score: float = 0.0) -> Fit:
        """Scores that cannot reach `least_score` are left at 0, and then no details are kept."""
        seen = cells if self.pools is None else pooled(cells, self.pools, len(self.strata))
        shape = len(seen.indptr) - 1, self.targets.shape[2]
        details = np.full((0 if least_score else shape[0], shape[1], len(DETAILS)), np.nan)
        details[..., 2:6] = 0
        fit = Fit(np.full(shape, np.nan), details, np.zeros(shape), np.zeros((shape[1], N_STEPS), np.int64))
        columns = self.targets.reshape(len(self.strata), -1)
        given = self.strata, self.covariates, columns, self.few, min_cells, float(least_score)
        _fit(seen, given, scratch(self.covariates), tuple(np.zeros((7, columns.shape[1]))), fit)
        return fit


@kernel
def _fit(seen: Observations, given: tuple, room: tuple, sums: tuple, fit: Fit) -> None:
    # With e and a the residuals of the values and of a target x, the score is S = sum(w x e), and D = sum(w a^2).
    # A first pass gets both for all targets and labellings at once. Only those that stand out are scored in full.
    (indptr, all_units, all_values, tolerances), (scores, details, variances, null) = seen, fit
    (strata, covariates, x, few, cells, least), (w, e, a, runs, basis) = given, room
    n_columns, n_targets = x.shape[1], scores.shape[1]
    for region in range(len(scores)):
        units, values = all_units[indptr[region] : indptr[region + 1]], all_values[indptr[region] : indptr[region + 1]]
        if len(units) < 2:
            continue
        weight = level = 0.0
        for i in range(len(units)):
            w[i], e[i] = values[i, WEIGHT], values[i, RESIDUAL]
            weight, level = weight + w[i], level + w[i] * values[i, LEVEL]
        nuisance = span(units, w, strata, covariates, runs, basis)
        squares, dof = project(e, w, nuisance), len(units) - nuisance[1] - nuisance[3]
        _screen(units, values, e, x, nuisance, sums)
        binomial = level / weight * (1 - level / weight)
        spread = squares, float(dof), binomial * few, binomial * tolerances[region]
        needed, of_others = least_explained(least, spread), least_explained(max(least, 2.0), spread)
        for target in range(n_targets):
            variances[region, target] = squares / max(dof, 1)
            for column in range(target, n_columns, n_targets):
                total, design, z = sums[0][column], sums[1][column], 0.0
                tested = dof > 1 and min(sums[2][column], sums[3][column]) > cells - TINY and design > TINY
                described = column == target and len(details) > 0
                if described or (tested and total * total >= (needed if column == target else of_others) * design):
                    for i in range(len(units)):
                        a[i] = x[units[i], column]
                    project(a, w, nuisance)
                    z, error = score(values, e, a, total, design, spread)
                    if described:
                        row = details[region, target]
                        _describe(units, values, a, x, column, design, row)
                        row[7], row[8] = error, dof
                elif tested and not least:  # a relabelling too low to bear on a call counts with its upper limit
                    z = highest_score(total * total / design, spread)
                if column > target:
                    null[target, int(step_of(z))] += tested
                elif tested:
                    scores[region, target] = z
                else:
                    break


@kernel
def _screen(units: ndarray, values: ndarray, e: ndarray, x: ndarray, nuisance: Span, sums: tuple) -> None:
    """For each column x: S, D, and the cells times x and times 1 - x in strata where x varies. The rest is scratch."""
    (runs, n_runs, basis, rank), n_columns = nuisance, np.uint64(x.shape[1])
    total, design, high, low, along, square, count = sums
    for column in range(n_columns):
        total[column] = design[column] = high[column] = low[column] = 0.0
    for run in range(n_runs):
        weight = cells = 0.0
        for i in range(runs[run], runs[run + 1]):
            unit, w, pool, we = units[i], values[i, WEIGHT], values[i, CELLS], values[i, WEIGHT] * e[i]
            weight, cells = weight + w, cells + pool
            for column in range(n_columns):
                value = x[unit, column]
                total[column] += we * value
                along[column] += w * value
                square[column] += w * value * value
                count[column] += pool * value
        for column in range(n_columns):
            spread = square[column] - along[column] * along[column] / weight
            design[column] += spread
            high[column] += count[column] * (spread > TINY)
            low[column] += (cells - count[column]) * (spread > TINY)
            along[column] = square[column] = count[column] = 0.0
    for covariate in range(rank):
        for i in range(len(units)):
            unit, wz = units[i], values[i, WEIGHT] * basis[covariate, i]
            for column in range(n_columns):
                along[column] += wz * x[unit, column]
        for column in range(n_columns):
            design[column] -= along[column] * along[column]
            along[column] = 0.0


@kernel
def _describe(units: ndarray, values: ndarray, a: ndarray, x: ndarray, j: int, design: float, row: ndarray) -> None:
    """The slope sum(w a y) / D of the shares y is the difference of two weighted means, where x is 1 and where 0."""
    high = low = total = weight = 0.0
    for i in range(len(units)):
        side, weighted = x[units[i], j], values[i, WEIGHT] * values[i, SHARE]
        high, low = high + side * a[i] * weighted, low - (1 - side) * a[i] * weighted
        total, weight = total + weighted, weight + values[i, WEIGHT]
        row[2], row[3] = row[2] + side * values[i, CELLS], row[3] + (1 - side) * values[i, CELLS]
        row[4], row[5] = row[4] + side * values[i, SITES], row[5] + (1 - side) * values[i, SITES]
    if design > TINY:
        row[0], row[1], row[6], row[9] = high / design, low / design, (high - low) / design, total / weight
