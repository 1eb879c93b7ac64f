"""Fitting and testing the mixture in every region."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.sparse import csr_matrix

from ..._genome.intervals import Intervals
from ..embedding.entries import with_data
from ..multiple_testing import benjamini_hochberg
from .cells import BLOCK_ENTRIES, RegionCells, Regions, Results
from .em import Mixtures, Posteriors, memberships
from .shared_splits import residuals_of, shared_pvalues
from .split_test import split_pvalues, split_statistics

LAYERS: dict[str, type[np.generic]] = {"mixture_state": np.int8, "mixture_probability": np.float32}
_PUBLISHED_GAP = 0.1
_SHARED_FACTOR = 1.5
"""The price of a second test. At 1, over 5% of unchanged windows get p < 0.05; at 2, blood cells lose a tenth."""


def fit_mixtures(
    regions: Regions, n_states: int, places: Intervals, may_guide: np.ndarray, cell_order: np.ndarray, *, choose: bool
) -> tuple[dict[str, np.ndarray], dict[str, csr_matrix]]:
    """Results by region and by cell and region, for `n_states` or, with `choose`, for the best number up to that.

    On a store there are none by cell: see `state_layers`. `places`, `may_guide` and `cell_order` are for
    `shared_pvalues`.
    """
    in_memory = not regions.calls.on_disk
    hold = in_memory or regions.most_entries() <= 32 * BLOCK_ENTRIES  # 0.5 GB; more residuals are read again
    blocks = list(regions.blocks(partial(_fit, n_states, choose, hold), layers=in_memory, progress="Fitting mixtures"))
    read = partial(_from_blocks, blocks) if hold else partial(_from_calls, regions)
    table, layers = regions.join(blocks)
    table["pvalue"] = own = table["own_pvalue"]
    if regions.model:
        table["pvalue"] = np.fmin(own, _SHARED_FACTOR * shared_pvalues(read, places, own, may_guide, cell_order))
    return table, layers


def state_layers(regions: Regions, rates: np.ndarray, proportions: np.ndarray) -> dict[str, csr_matrix]:
    """The results by cell and region that belong to fitted regions x states."""
    successes, failures = regions.posteriors()
    found = memberships(successes.indices, successes.data, failures.data, rates, proportions)
    return {name: with_data(successes, values) for name, values in zip(LAYERS, found, strict=True)}


def call_regions(
    table: dict[str, np.ndarray], n_tests: int, alpha: float, min_cells: int, min_difference: float, *, published: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Q-values, and which regions are subset specific."""
    qvalues = benjamini_hochberg(table["pvalue"], n_tests)
    called = (qvalues < alpha) & (table["n_cells"] >= min_cells) & (table["difference"] >= min_difference)
    return qvalues, called & (table["gap"] > _PUBLISHED_GAP) if published else called


def _from_blocks(blocks: list[tuple[np.ndarray, Results]], function: Callable, wanted: np.ndarray) -> Iterator[tuple]:
    for places, results in blocks:
        if len(rows := np.flatnonzero(np.isin(places, wanted))):
            yield places[rows], function([matrix[rows] for matrix in results.rest])


def _from_calls(regions: Regions, function: Callable, wanted: np.ndarray) -> Iterator[tuple]:
    blocks = replace(regions, intervals=regions.intervals[wanted]).blocks(partial(_of_residuals, function))
    return ((wanted[places], results.rest) for places, results in blocks)


def _of_residuals(function: Callable, cells: RegionCells) -> Results:
    return Results({}, {}, function(residuals_of(cells)))


def _fit(most: int, choose: bool, hold: bool, cells: RegionCells) -> Results:
    from scipy.special import chdtrc

    posteriors, noise, n_cells = cells.posteriors, cells.noise, cells.posteriors.n_cells
    fit_with = partial(posteriors.fit, width=most, published=noise is None)
    single = fit_with(1)
    fit = tested = fit_with(2 if choose else most)
    if choose:
        fit = fit_with(1)
        _choose_by_bic(posteriors, fit, tested, published=noise is None)
        tested.adopt(fit, fit.n_states > 2)
    if noise:
        spans = posteriors.indptr, cells.calls.first, cells.calls.stop
        lrt = split_statistics(*spans, posteriors.successes, cells.variances, noise.weights, noise.levels, noise.spread)
        pvalues = split_pvalues(lrt)
    else:
        lrt = np.where((n_cells > 1) & (most > 1), 2 * (tested.log_likelihood - single.log_likelihood), np.nan)
        pvalues = chdtrc(np.maximum(2 * tested.n_states - 2, 1), np.maximum(lrt, 0))

    regions = np.repeat(np.arange(len(n_cells)), n_cells)
    found = memberships(regions, posteriors.successes, posteriors.failures, fit.rates, fit.proportions)
    sizes, sums, lowest, highest = (np.full(fit.rates.shape, start) for start in (0.0, 0.0, np.inf, -np.inf))
    members = regions * most + (found[0] - 1)
    np.add.at(sizes.ravel(), members, 1.0)
    for ufunc, result in (np.add, sums), (np.minimum, lowest), (np.maximum, highest):
        ufunc.at(result.ravel(), members, cells.observed)
    occupied = sizes > 0
    split = occupied.sum(axis=1) > 1
    difference = fit.rates.max(axis=1, where=occupied, initial=0) - fit.rates.min(axis=1, where=occupied, initial=1)
    gaps = np.minimum.accumulate(lowest, axis=1)[:, :-1] - highest[:, 1:]
    norm = posteriors.log_norm()
    table = {
        "n_cells": n_cells,
        "n_states": fit.n_states,
        "lrt": lrt,
        "own_pvalue": pvalues,
        "bic": fit.bic(n_cells) - 2 * norm,
        "bic_single": single.bic(n_cells) - 2 * norm,
        "difference": np.where(split, difference, np.nan),
        "gap": np.where(split, gaps.min(axis=1, initial=np.inf), np.nan),
        "converged": fit.converged,
        "rates": fit.rates,
        "proportions": fit.proportions,
        "levels": np.where(occupied, sums / np.maximum(sizes, 1), np.nan),
        "sizes": sizes.astype(np.int32),
    }
    return Results(table, dict(zip(LAYERS, found, strict=True)), residuals_of(cells) if noise and hold else None)


def _choose_by_bic(cells: Posteriors, best: Mixtures, candidate: Mixtures, *, published: bool) -> None:
    """Improve `best` with one more state at a time, in the regions where the last one lowered the BIC."""
    n_cells, most = cells.n_cells, best.rates.shape[1]
    for n_states in range(2, most + 1):
        going = (candidate.bic(n_cells) < best.bic(n_cells)) & (n_cells >= n_states)
        best.adopt(candidate, going)
        if n_states == most or not going.any():
            return
        candidate = cells.fit(n_states + 1, most, published=published, where=going)
