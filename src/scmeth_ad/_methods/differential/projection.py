"""Taking strata and covariates out of one region's units, by weighted least squares."""

import numpy as np
from numpy import ndarray

from ..._support.jit import kernel

TINY = 1e-9
Span = tuple[ndarray, int, ndarray, int]
"""The bounds of the strata and their number, then an orthonormal basis of the covariates within them and its rank."""


def scratch(covariates: ndarray) -> tuple[ndarray, ...]:
    """Room for three numbers of each unit, and for a `Span`. Kernels that allocate are slow to compile."""
    return *np.empty((3, len(covariates))), np.zeros(len(covariates) + 1, np.uint64), np.empty(covariates.shape[::-1])


@kernel
def span(units: ndarray, w: ndarray, strata: ndarray, covariates: ndarray, runs: ndarray, basis: ndarray) -> Span:
    """Fill `runs`, and `basis` by Gram-Schmidt."""
    n_runs, rank = np.int64(1), np.int64(0)
    if strata[units[0]] != strata[units[-1]]:
        for i in range(1, len(units)):
            runs[n_runs] = i
            n_runs += strata[units[i]] != strata[units[i - 1]]
    runs[n_runs] = len(units)
    for column in range(covariates.shape[1]):
        for i in range(len(units)):
            basis[rank, i] = covariates[units[i], column]
        squares = project(basis[rank], w, (runs, n_runs, basis, rank))  # type: ignore[arg-type]
        if squares > TINY:
            for i in range(len(units)):
                basis[rank, i] /= np.sqrt(squares)
            rank += 1
    return runs, n_runs, basis, rank  # type: ignore[return-value]


@kernel
def project(y: ndarray, w: ndarray, nuisance: Span) -> float:
    """Make y its residual, and return its weighted sum of squares."""
    (runs, n_runs, basis, rank), squares = nuisance, 0.0
    for run in range(n_runs):
        total = weight = 0.0
        for i in range(runs[run], runs[run + 1]):
            total, weight = total + w[i] * y[i], weight + w[i]
        mean = total / weight
        for i in range(runs[run], runs[run + 1]):
            y[i] -= mean
            squares += w[i] * y[i] * y[i]
    for column in range(rank):
        along = 0.0
        for i in range(runs[n_runs]):
            along += w[i] * y[i] * basis[column, i]
        for i in range(runs[n_runs]):
            y[i] -= along * basis[column, i]
        squares -= along * along
    return squares
