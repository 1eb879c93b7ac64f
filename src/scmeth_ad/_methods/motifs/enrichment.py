"""Controls of like width, GC share and CpG density, and the test of motifs against them."""

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix
from scipy.special import betainc

from ..._genome.intervals import Intervals
from ..._support.jit import kernel

_STEPS = np.array([0.1, 0.01, 0.01])
"""The width of a stratum in each column of `composition`. Regions without a control try twice and four times that."""
_CONTROLS, _MOST_PER_REGION = 20_000, 10  # more would cost time, and add little power
_CANDIDATES = 10**6


def random_spans(widths: np.ndarray, start: int, stop: int, rng: np.random.Generator) -> Intervals:
    """Candidates for controls in `[start, stop)`, with widths like these."""
    starts = rng.integers(start, max(stop, start + 1), min(_CANDIDATES, (stop - start) // 20))
    return Intervals(starts, np.minimum(starts + rng.choice(widths, len(starts)), stop))


def match(features: np.ndarray, spans: Intervals, chosen: np.ndarray) -> np.ndarray:
    """Number the strata of the chosen spans and of their controls, none of which overlap. The rest get -1.

    Controls are taken in their order.
    """
    strata, taken = np.full(len(spans), -1), np.zeros(spans.ends.max(), dtype=bool)
    per_region = min(_CONTROLS / chosen.sum(), _MOST_PER_REGION)
    for widening in (1, 2, 4):
        free = np.flatnonzero((strata < 0) & ~np.isnan(features[:, 0]))
        bins = (features[free] / (widening * _STEPS)).astype(np.int64) @ [10**6, 10**3, 1]
        codes, own = pd.factorize(bins)[0], chosen[free]
        wanted = np.ceil(per_region * np.bincount(codes, own)).astype(np.int64)
        others = np.flatnonzero(~own & (wanted[codes] > 0))
        # Every stratum has its first try before any has its second, as rare kinds of sequence run out.
        turns = pd.Series(codes[others]).groupby(codes[others]).cumcount().to_numpy() / wanted[codes[others]]
        others, kept = others[np.argsort(turns, kind="stable")], np.zeros(len(others), dtype=bool)
        _take(spans.starts[free[others]], spans.ends[free[others]], codes[others], wanted, taken, kept)
        matched = np.append(others[kept], np.flatnonzero(own & np.isin(codes, codes[others[kept]])))
        strata[free[matched]] = strata.max() + 1 + np.unique(codes[matched], return_inverse=True)[1]
    return strata


@kernel
def _take(
    starts: np.ndarray, ends: np.ndarray, codes: np.ndarray, wanted: np.ndarray, taken: np.ndarray, kept: np.ndarray
) -> None:
    for span in range(len(starts)):
        if wanted[codes[span]] > 0 and not taken[starts[span] : ends[span]].any():
            taken[starts[span] : ends[span]], kept[span] = True, True
            wanted[codes[span]] -= 1


def compare_hits(hits: np.ndarray, chosen: np.ndarray, strata: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each motif, what `enrichment.matched_test.stratified_test` gives, but for an excess only and all at once.

    The sum of the strata's hypergeometric counts is taken as a binomial of the same least value, mean and variance.
    """
    members = csr_matrix((np.ones(len(strata), np.int32), (strata, np.arange(len(strata)))))
    n_all, n_chosen = np.bincount(strata)[:, None], np.bincount(strata, chosen)[:, None]
    n_hit, n_both = members @ hits, members[:, chosen] @ hits[chosen]
    expected = ((n_hit - n_both) * n_chosen / (n_all - n_chosen)).sum(axis=0)
    least, means = np.maximum(n_chosen + n_hit - n_all, 0).sum(axis=0), n_chosen * n_hit / n_all
    variance = (means * (1 - n_hit / n_all) * (n_all - n_chosen) / (n_all - 1)).sum(axis=0)
    excess, mean = n_both.sum(axis=0) - least, (means.sum(axis=0) - least).clip(1e-12)
    chance = (1 - variance / mean).clip(1e-9, 1)
    tails = betainc(excess.clip(1), (mean / chance - excess + 1).clip(1), chance)
    return n_both.sum(axis=0), expected, np.where(excess > 0, tails, 1).clip(1e-300, 1)
