"""Whether a region's cells are in two states, each an offset in logits from every site's own mean."""

import numpy as np

from ..._support.jit import kernel

_STEPS = np.array([0.35, 0.7, 1.1, 1.6, 2.2, 3.0, 4.5])
"""The offsets tried, from a slight one to a full switch. With 3 or 4, up to a third less is found at low coverage."""
OFFSETS = np.concatenate([-_STEPS, _STEPS, [0]])
_LOGITS = np.linspace(-6, 6, 301)
LEVELS = 1 / (1 + np.exp(-_LOGITS))
"""Site levels are rounded to these, so that functions of them are a small table."""

_N_STEPS, _N_OFFSETS, _N_PAIRS = len(_STEPS), len(OFFSETS), len(_STEPS) ** 2
_SHIFTED = LEVELS[:, None] * np.exp(OFFSETS)
_NORMS = 1 - LEVELS[:, None] + _SHIFTED
# For each level: the logarithm of the norm at each offset, and the change in the mean at each.
_TABLE = np.column_stack([np.log(_NORMS), _SHIFTED / _NORMS - LEVELS[:, None]])
_LOWEST = -300.0
"""A bound on one cell's log likelihood ratio, so that products of a few cannot underflow."""


def split_statistics(
    indptr: np.ndarray,
    first: np.ndarray,
    stop: np.ndarray,
    successes: np.ndarray,
    variances: np.ndarray,
    weights: np.ndarray,
    levels: np.ndarray,
    spread: float,
) -> np.ndarray:
    """Each region's likelihood ratio statistic, of the best two offsets against the best one.

    The region's cells are the entries `indptr[r]:indptr[r + 1]`. An entry has the calls `first:stop`, with shares f,
    weights w and levels m, the `successes` sum(w f) and the variance V = sum(w m (1 - m)). Its log likelihood of the
    offset d is `sum(w (f d - log(1 - m + m exp(d)))) / (1 + spread^2 V)`.
    """
    statistics = np.empty(len(indptr) - 1)
    scratch = np.empty((np.diff(indptr).max(initial=0), _N_OFFSETS)), np.empty((6, _N_PAIRS))
    rounded = np.rint((np.log(levels / (1 - levels)).clip(_LOGITS[0], _LOGITS[-1]) - _LOGITS[0]) / np.diff(_LOGITS)[0])
    entries = indptr, first, stop, successes, 1 / (1 + spread**2 * variances)
    _test_regions(*entries, weights, rounded.astype(np.int64), OFFSETS, _TABLE, *scratch, statistics)
    return statistics


def split_pvalues(statistics: np.ndarray) -> np.ndarray:
    """Half of the null distribution is at 0, and chi-squared with 2 degrees of freedom bounds the rest."""
    return np.where(statistics == 0, 1, np.maximum(np.exp(-statistics.clip(max=1400) / 2) / 2, 1e-300))


@kernel
def _test_regions(
    indptr: np.ndarray,
    first: np.ndarray,
    stop: np.ndarray,
    successes: np.ndarray,
    scales: np.ndarray,
    weights: np.ndarray,
    levels: np.ndarray,
    offsets: np.ndarray,
    table: np.ndarray,
    ratios: np.ndarray,
    work: np.ndarray,
    statistics: np.ndarray,
) -> None:
    logs, changes, singles, high_shares, products, pairs = work[0], work[1], work[2], work[3], work[4], work[5]
    for region in range(len(statistics)):
        n_cells = indptr[region + 1] - indptr[region]
        for place in range(_N_PAIRS):
            changes[place], singles[place], products[place], pairs[place] = 0.0, 0.0, 1.0, 0.0
        for cell in range(n_cells):
            entry = indptr[region] + cell
            for offset in range(_N_OFFSETS):
                logs[offset] = scales[entry] * successes[entry] * offsets[offset]
            for call in range(first[entry], stop[entry]):
                weight, level = scales[entry] * weights[call], levels[call]
                for offset in range(_N_OFFSETS):
                    logs[offset] -= weight * table[level, offset]
                    changes[offset] += weight * table[level, _N_OFFSETS + offset]
            top = 0.0
            for offset in range(_N_OFFSETS):
                top = logs[offset] if logs[offset] > top else top
            for offset in range(_N_OFFSETS):
                log = logs[offset] - top if logs[offset] - top > _LOWEST else _LOWEST
                singles[offset] += log
                ratios[cell, offset] = np.exp(log)
        # The sites' means are known, so the two offsets fix the proportion.
        for low in range(_N_STEPS):
            for high in range(_N_STEPS):
                high_shares[low * _N_STEPS + high] = changes[low] / (changes[low] - changes[_N_STEPS + high])
        bound = 1.0
        for cell in range(n_cells):
            for low in range(_N_STEPS):
                at_low = ratios[cell, low]
                for high in range(_N_STEPS):
                    pair = low * _N_STEPS + high
                    products[pair] *= at_low + high_shares[pair] * (ratios[cell, _N_STEPS + high] - at_low)
            # A cell's likelihood is concave in the offset, so it is least at one end.
            one_end, other_end = ratios[cell, _N_STEPS - 1], ratios[cell, 2 * _N_STEPS - 1]
            bound *= one_end if one_end < other_end else other_end
            if bound < 1e-160 or cell == n_cells - 1:
                bound = 1.0
                for pair in range(_N_PAIRS):
                    pairs[pair] += np.log(products[pair])
                    products[pair] = 1.0
        best_single = singles[0]
        for offset in range(_N_OFFSETS):
            best_single = singles[offset] if singles[offset] > best_single else best_single
        best = best_single
        for pair in range(_N_PAIRS):
            best = pairs[pair] if pairs[pair] > best else best
        statistics[region] = 2 * (best - best_single) if n_cells > 1 else np.nan
