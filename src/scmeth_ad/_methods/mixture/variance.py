"""The variance between cells by random effects (DerSimonian and Laird 1986), with bootstrap intervals."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import numpy as np
from numba.extending import register_jitable
from scipy.sparse import csr_matrix

from ..._support.jit import kernel
from ..embedding.entries import with_data
from .cells import BLOCK_ENTRIES, RegionCells, Regions, Results
from .noise import MOST_NOISE, Noise

ESTIMATES = (
    "pooled_mean",
    *(name + end for name in ("cell_variance", "pooled_mean_variance") for end in ("", "_lower", "_upper")),
)
LAYERS = {"posterior_mean": np.float32, "posterior_variance": np.float32}
_LARGEST_VARIANCE = 0.25  # of rates between 0 and 1
_EXACT_CELLS = 128
"""Regions with more cells share the draws for the next power of two, as drawing takes four times as long as the rest.

A sample's size then varies by a few percent, as in the Poisson bootstrap, and its mean's variance is scaled for that.
"""


@dataclass(frozen=True)
class Effects:
    """One value per cell and region. A deviation's variance is `noise + gain * tau2`."""

    weight: np.ndarray
    deviation: np.ndarray
    noise: np.ndarray
    gain: np.ndarray
    level: np.ndarray
    """What is pooled into the mean."""
    level_variance: np.ndarray


def cell_variances(
    regions: Regions, n_samples: int, seed: int, cell_order: np.ndarray
) -> tuple[dict[str, np.ndarray], dict[str, csr_matrix]]:
    """`ESTIMATES` by region and, unless the calls are on a store, the `posterior_layers`."""
    task = partial(_estimate_regions, n_samples, seed, np.argsort(cell_order))
    blocks = list(regions.blocks(task, layers=not regions.calls.on_disk, progress="Variances"))
    _draws.cache_clear()
    return regions.join(blocks)


def posterior_layers(regions: Regions) -> dict[str, csr_matrix]:
    """Each cell's posterior mean and variance in each region."""
    successes, failures = regions.posteriors()
    moments = _moments(successes.data, failures.data)
    return {name: with_data(successes, values) for name, values in zip(LAYERS, moments, strict=True)}


def _moments(successes: np.ndarray, failures: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    size = successes + failures + 2
    mean = (successes + 1) / size
    return mean, mean * (failures + 1) / size / (size + 1)


def _estimate_regions(n_samples: int, seed: int, cell_ranks: np.ndarray, cells: RegionCells) -> Results:
    mean, variance = _moments(cells.posteriors.successes, cells.posteriors.failures)
    published = Effects(1 / variance, mean, variance, np.ones(len(mean)), mean, variance)
    effects = _calibrated_effects(cells, cells.noise) if cells.noise else published
    estimates = random_effects(cells.posteriors.indptr, effects, cell_ranks[cells.rows], n_samples, seed)
    if cells.noise:
        estimates[:, 1:] = np.minimum(estimates[:, 1:], _LARGEST_VARIANCE)
    layers = dict(zip(LAYERS, np.array([mean, variance], np.float32), strict=True))
    return Results(dict(zip(ESTIMATES, estimates.T, strict=True)), layers)


@register_jitable(error_model="numpy")
def calibrated_effect(reads: Any, residuals: Any, variances: Any, drift: float) -> tuple[Any, Any, Any, Any]:
    """The first four fields of `Effects`, from a cell's `sum(w)`, `sum(w (f - m))` and `sum(w m (1 - m))`."""
    per_read = 1 / reads
    weight = (reads / (1 + MOST_NOISE**2 * variances)) ** 2  # deep cells weigh alike
    # A site's variance over all cells already holds the variance between them, which is all that one read shows.
    gain = np.maximum(1 - per_read, 0.0)
    return weight, residuals * per_read, (variances + (drift * variances) ** 2) * per_read**2, gain


def _calibrated_effects(cells: RegionCells, noise: Noise) -> Effects:
    posteriors = cells.posteriors
    reads = posteriors.successes + posteriors.failures
    sums = posteriors.successes - cells.expected
    level = (posteriors.per_region(np.add, posteriors.successes) + 0.5) / (posteriors.per_region(np.add, reads) + 1)
    binomial = np.repeat(level * (1 - level), posteriors.n_cells) / reads
    weight, deviation, variance, gain = calibrated_effect(reads, sums, cells.variances, noise.drift)
    return Effects(weight, deviation, variance, gain, posteriors.successes / reads, binomial)


def random_effects(
    indptr: np.ndarray, effects: Effects, cell_ranks: np.ndarray, n_samples: int, seed: int
) -> np.ndarray:
    """Regions x `ESTIMATES`, where the cells of region r are `indptr[r]:indptr[r + 1]`.

    The draws depend only on the seed and on the region's number of cells, which get them in the order of their ranks.
    """
    n_cells, weight = np.diff(indptr), effects.weight
    regions, estimates = np.repeat(np.arange(len(n_cells)), n_cells), np.full((len(n_cells), len(ESTIMATES)), np.nan)

    def means(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
        totals = np.bincount(regions, weights, len(n_cells))
        return np.bincount(regions, weights * values, len(n_cells)) / np.where(n_cells > 0, totals, np.nan)

    deviation = effects.deviation - means(effects.deviation, weight)[regions]
    terms = [1, deviation, deviation**2 - effects.noise, weight * effects.noise, effects.gain, weight * effects.gain]
    ranks = np.argsort(regions * (cell_ranks.max(initial=0) + 1) + cell_ranks, kind="stable")
    terms = [*(weight * term for term in terms), 1 / n_cells[regions]]
    cells = indptr, np.column_stack(terms)[ranks], effects.level_variance[ranks]
    sizes = np.where(n_cells > _EXACT_CELLS, 2 ** np.frexp(n_cells - 1)[1], n_cells)
    at_once = max(1, BLOCK_ENTRIES // (n_samples + 1))
    for size in np.unique(sizes[sizes > 1]).tolist():
        alike = np.flatnonzero(sizes == size)
        for some in np.split(alike, range(at_once, len(alike), at_once)):
            parts = []
            for counts in resamples(size, n_samples, seed):
                parts.append(np.empty((2, len(some), counts.shape[1])))
                _solve(*cells, some, counts, np.empty((len(terms), counts.shape[1])), *parts[-1])
            estimates[some, 1:] = np.hstack([*map(_with_interval, np.concatenate(parts, axis=2))])
    estimates[:, 0] = means(effects.level, 1 / (effects.level_variance + np.nan_to_num(estimates[regions, 1])))
    estimates[n_cells == 1, 4] = effects.level_variance[indptr[:-1][n_cells == 1]]
    return estimates


def resamples(n_cells: int, n_samples: int, seed: int) -> Iterator[np.ndarray]:
    """Cells x samples, in parts: how often each cell is drawn. An extra first sample has every cell once."""
    at_once = max(1, BLOCK_ENTRIES // n_cells)
    yield np.ones((n_cells, 1), np.uint8)
    for done in range(0, n_samples, at_once):
        yield _draws(n_cells, min(at_once, n_samples - done), seed, done)


@lru_cache  # of a megabyte each; with many cells, a task has too few regions to pay for drawing them
def _draws(n_cells: int, width: int, *seed: int) -> np.ndarray:
    places = np.random.default_rng([*seed, n_cells]).integers(0, n_cells, (n_cells, width)) * width + np.arange(width)
    return np.bincount(places.ravel(), minlength=n_cells * width).reshape(n_cells, width).astype(np.uint8)


def _with_interval(samples: np.ndarray) -> np.ndarray:
    """The first column, and the 2.5% and 97.5% quantiles of the rest. Sorting is quicker than `np.quantile`."""
    ranked = np.sort(samples[:, 1:], axis=1) if samples.shape[1] > 1 else np.full_like(samples, np.nan)
    places = np.array([0.025, 0.975]) * (ranked.shape[1] - 1)
    below, above = ranked[:, places.astype(int)], ranked[:, np.ceil(places).astype(int)]
    return np.column_stack([samples[:, 0], below + (above - below) * (places % 1)])


@kernel
def _solve(
    indptr: np.ndarray,
    terms: np.ndarray,
    variances: np.ndarray,
    regions: np.ndarray,
    counts: np.ndarray,
    sums: np.ndarray,
    between: np.ndarray,
    of_mean: np.ndarray,
) -> None:
    n_samples = counts.shape[1]
    for region in range(len(regions)):
        first, stop = indptr[regions[region]], indptr[regions[region] + 1]
        for term in range(len(sums)):
            total = sums[term]
            for sample in range(n_samples):
                total[sample] = 0.0
        for cell in range(first, stop):
            for term in range(len(sums)):
                total, drawn, value = sums[term], counts[cell - first], terms[cell, term]
                for sample in range(n_samples):
                    total[sample] += drawn[sample] * value
        tau2, total, squares = between[region], sums[0], of_mean[region]
        for sample in range(n_samples):
            weight, centre = total[sample], sums[1, sample]
            excess = sums[2, sample] + (sums[3, sample] - centre * centre) / weight
            scale = sums[4, sample] - sums[5, sample] / weight
            tau2[sample] = excess / scale if excess > 0 and scale > 0 else 0.0
            total[sample] = squares[sample] = 0.0
        for cell in range(first, stop):
            variance, drawn = variances[cell], counts[cell - first]
            for sample in range(n_samples):
                weight = 1 / (variance + tau2[sample])
                total[sample] += drawn[sample] * weight
                squares[sample] += drawn[sample] * weight * weight * variance
        for sample in range(n_samples):
            squares[sample] *= sums[6, sample] / (total[sample] * total[sample])
