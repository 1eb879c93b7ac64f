"""From scores to p-values, with what all regions together show of the null distribution."""

import numpy as np
from scipy.special import ndtr

from .contrast import Scores

N_STEPS = 4000
"""The length of the histograms, which are added up over all regions."""

_STEPS_PER_SCORE = 200
_SPREADS = np.exp(np.arange(200) / 20 - 9)
_LIMITS = np.append(np.arange(1, 20) / 3, np.inf)
_PLAIN_SHARE = 0.1  # of the error rate, kept for small but certain differences
_MAX_WEIGHT = 20
_TINY = np.finfo(float).tiny


def histogram(scored: Scores) -> np.ndarray:
    """Counts of the relabellings' scores or, if there are none, of the tested regions' tails by spread and limit."""
    tested = ~np.isnan(scored.scores[0])
    if len(scored.scores) == 1:
        limits = np.searchsorted(_LIMITS, [scored.highest[tested], scored.lowest[tested]])
        return np.bincount((limits + len(_LIMITS) * _spread_steps(scored.spread[tested])).ravel(), minlength=N_STEPS)
    null = scored.scores[1:, tested]
    return np.bincount(_score_steps(null[~np.isnan(null)]), minlength=N_STEPS)


def normal_pvalues(scores: np.ndarray) -> np.ndarray:
    """Two-sided, and never 0."""
    return np.maximum(2 * ndtr(-np.abs(scores)), _TINY)


def relabelled_pvalues(scores: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The share of the relabellings' scores, in all tested regions, that are as large. The score counts too."""
    as_large = np.cumsum(counts[::-1])[::-1]
    return (1 + as_large[_score_steps(scores)]) / (1 + as_large[0])


def weighted_pvalues(scores: np.ndarray, spread: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """P-values that favour large differences: the share of all regions expected to reach `|score| * spread`.

    Shuffling the labels does not change a region's spread, so this only moves the error rate between regions, from
    those whose cells all agree to those where there is something to explain. A region whose score
    cannot get so high adds nothing.
    """
    by_spread = counts.reshape(len(_SPREADS), len(_LIMITS)) / counts.sum()
    reaching = np.cumsum(by_spread[:, ::-1], axis=1)[:, ::-1]
    used = np.flatnonzero(reaching[:, 0])
    sizes = np.abs(scores) * _SPREADS[_spread_steps(spread)]
    grid = np.linspace(0, 40 * _SPREADS[used[-1]], 2000)
    needed = grid[:, None] / _SPREADS[used]
    tail = (normal_pvalues(needed) * reaching[used, np.searchsorted(_LIMITS, needed)]).sum(axis=1)
    pooled, plain = np.exp(np.interp(sizes, grid, np.log(tail + _TINY))), normal_pvalues(scores)
    return np.clip(pooled / (1 - _PLAIN_SHARE), plain / _MAX_WEIGHT, np.minimum(plain / _PLAIN_SHARE, 1))


def _score_steps(scores: np.ndarray) -> np.ndarray:
    return np.minimum(np.abs(scores) * _STEPS_PER_SCORE, N_STEPS - 1).astype(np.int64)


def _spread_steps(spread: np.ndarray) -> np.ndarray:
    return (20 * np.log(spread.clip(_SPREADS[0], _SPREADS[-1]) / _SPREADS[0])).round().astype(np.int64)
