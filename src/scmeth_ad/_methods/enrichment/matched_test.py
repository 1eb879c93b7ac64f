"""An exact test of whether chosen regions hit a class more often than others of like coverage and width."""

import numpy as np

MATCHED_SHARE = 0.9
"""Strata are widened until this share of the chosen regions has another region to be compared with."""


def matched_strata(coverage: np.ndarray, width: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """Number the strata that hold both chosen and other regions; the rest get -1.

    At their finest, strata span a tenth in coverage and a third in width.
    """
    for step in 0.1 * 2.0 ** np.arange(10):
        bins = (np.log(coverage) // step).astype(np.int64) * 1000 + (np.log(width) // (3 * step)).astype(np.int64)
        strata = np.unique(bins, return_inverse=True)[1]
        n_chosen, n_all = np.bincount(strata, chosen), np.bincount(strata)
        matched = ((n_chosen > 0) & (n_chosen < n_all))[strata]
        if matched[chosen].mean() >= MATCHED_SHARE:
            break
    return np.where(matched, strata, -1)


def stratified_test(hit: np.ndarray, chosen: np.ndarray, strata: np.ndarray) -> tuple[int, float, float]:
    """The chosen regions' hits, the hits expected at the others' rate in each stratum, and a two-sided p-value.

    Given each stratum's hits, those among its chosen regions are hypergeometric. The p-value is twice the smaller
    tail of their sum (Birch 1964, the exact form of the Cochran-Mantel-Haenszel test).
    """
    from scipy.stats import hypergeom

    n_all, n_chosen, n_hit, n_both = (
        np.bincount(strata[mask], minlength=strata.max() + 1) for mask in (slice(None), chosen, hit, hit & chosen)
    )
    used = n_all > 0
    expected = ((n_hit - n_both)[used] / (n_all - n_chosen)[used]) @ n_chosen[used]
    chances, lowest = np.ones(1), 0
    for size, drawn, good in zip(n_all[used], n_chosen[used], n_hit[used], strict=True):
        values = np.arange(max(0, drawn + good - size), min(drawn, good) + 1)
        lowest += values[0]
        if len(values) > 1:
            chances = np.convolve(chances, np.exp(hypergeom.logpmf(values, size, good, drawn)))
            possible = np.flatnonzero(chances > 1e-300)
            chances, lowest = chances[possible[0] : possible[-1] + 1], lowest + possible[0]
    observed, sums = int(n_both.sum()), lowest + np.arange(len(chances))
    tail = min(chances[sums <= observed].sum(), chances[sums >= observed].sum())
    return observed, float(expected), float(np.clip(2 * tail, 1e-300, 1))
