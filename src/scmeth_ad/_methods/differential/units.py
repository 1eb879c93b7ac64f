"""What the regression reads of its units, and how cells are pooled into samples."""

from typing import NamedTuple

import numpy as np
from numpy import ndarray

from ..._support.jit import kernel
from .projection import project, span

WEIGHT, RESIDUAL, SHARE, LEVEL, CELLS, SITES = range(6)
"""The columns of `Observations.values`. `LEVEL` is the mean site level where the unit was read."""

_SAMPLE_CORRELATION = 0.02  # between two reads of a sample: at 0, donors of uneven size lose a fifth of their calls


class Observations(NamedTuple):
    """The covered units of each region in ascending order, laid out like a CSR matrix, with a row of values each.

    A region's tolerance is the standard deviation, in logits, of differences that count as none.
    """

    indptr: ndarray
    units: ndarray
    values: ndarray
    tolerances: ndarray

    @classmethod
    def of_numbers(cls, numbers: ndarray, weights: ndarray, cells: ndarray | int = 1) -> "Observations":
        """From regions x units of any numbers between 0 and 1. A unit of weight 0 is not covered."""
        values = np.stack(np.broadcast_arrays(weights, numbers, numbers, 0.5, cells, 0), axis=-1)[weights > 0]
        indptr = np.append(0, (weights > 0).sum(axis=1).cumsum())
        return cls(indptr, np.nonzero(weights > 0)[1].astype(np.uint32), values, np.zeros(len(weights)))


def pooled(cells: Observations, pools: ndarray, n_units: int) -> Observations:
    """Weighted means of the cells of each pool. Cells of pool -1 are left out."""
    size = min(len(cells.units), n_units * len(cells.indptr)) + 1
    result = Observations(0 * cells.indptr, np.empty(size, np.uint32), np.empty((size, SITES + 1)), cells.tolerances)
    _pool(cells, pools, np.zeros((n_units + 1, SITES + 1)), result)
    return result


@kernel
def _pool(cells: Observations, pools: ndarray, sums: ndarray, result: Observations) -> None:
    (indptr, numbers, values, _), (bounds, units, means, _), found = cells, result, 0
    for region in range(len(indptr) - 1):
        for entry in range(np.uint64(indptr[region]), np.uint64(indptr[region + 1])):
            row, weight = np.uint64(pools[numbers[entry]] + 1), values[entry, WEIGHT]
            for column in range(SITES + 1):
                sums[row, column] += values[entry, column] * (weight if WEIGHT < column < CELLS else 1.0)
        for unit in range(len(sums) - 1):
            row, weight = np.uint64(unit + 1), sums[unit + 1, WEIGHT]
            if weight > 0:
                for column in range(SITES + 1):
                    means[found, column] = sums[row, column] * (1 / weight if column < CELLS else 1.0)
                    sums[row, column] = 0.0
                units[found], means[found, WEIGHT] = unit, weight / (1 + _SAMPLE_CORRELATION * (weight - 1))
                found += 1
        bounds[region + 1] = found


@kernel
def take_out(cells: Observations, strata: ndarray, covariates: ndarray, room: tuple) -> None:
    """Remove what these explain from each region's residuals, shares and levels, which keep their means."""
    (indptr, units, values, _), (w, y, _, runs, basis) = cells, room
    for region in range(len(indptr) - 1):
        first, n = indptr[region], indptr[region + 1] - indptr[region]
        if n == 0:
            continue
        for i in range(n):
            w[i] = values[first + i, WEIGHT]
        nuisance = span(units[first : first + n], w, strata, covariates, runs, basis)
        for column in range(RESIDUAL, CELLS):
            total = weight = 0.0
            for i in range(n):
                y[i] = values[first + i, column]
                total, weight = total + w[i] * y[i], weight + w[i]
            project(y, w, nuisance)
            for i in range(n):
                values[first + i, column] = y[i] + total / weight
