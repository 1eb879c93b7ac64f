"""Runs of consecutive places in flat arrays, such as the rows of a sparse matrix."""

from itertools import pairwise

import numpy as np

from .._support.jit import kernel


def offsets(lengths: np.ndarray) -> np.ndarray:
    """Where each run starts when runs of these lengths lie end to end, and where the last ends."""
    result = np.zeros(len(lengths) + 1, dtype=np.int64)
    np.cumsum(lengths, out=result[1:])
    return result


def span_indices(starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
    """All of `range(start, stop)` for each span, end to end."""
    lengths = stops - starts
    ends = offsets(lengths)
    indices = np.repeat(starts - ends[:-1], lengths)
    indices += np.arange(ends[-1])
    return indices


def find_in_rows(indptr: np.ndarray, values: np.ndarray, bound: int) -> np.ndarray:
    """For each row of ascending values, the first place that holds `bound` or more."""
    places = indptr[:-1].astype(np.int64)
    _bisect(places, indptr[1:].astype(np.int64), values, int(bound))
    return places


@kernel
def _bisect(lows: np.ndarray, highs: np.ndarray, values: np.ndarray, bound: int) -> None:
    for row in range(len(lows)):
        while lows[row] < highs[row]:
            middle = (lows[row] + highs[row]) >> 1
            if values[middle] < bound:
                lows[row] = middle + 1
            else:
                highs[row] = middle


def groups_within(sizes: np.ndarray, budget: float) -> list[slice]:
    """Cut items into consecutive groups whose sizes add up to about `budget`. No group is empty."""
    group = offsets(sizes)[:-1] // max(1, int(budget))
    cuts = [*np.flatnonzero(np.diff(group, prepend=-1)).tolist(), len(sizes)]
    return [slice(start, stop) for start, stop in pairwise(cuts)]
