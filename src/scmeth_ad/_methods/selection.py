"""Keeping the best of many scores or intervals, and a sample of many cells."""

import numpy as np

from .._genome.intervals import Intervals
from .._support.jit import kernel

FITTED_CELLS = 10_000
"""A sample of cells has at least so many, so that a type of 0.2% has twenty."""


def sample_cells(order: np.ndarray, affordable: float, rng: np.random.Generator) -> np.ndarray:
    """The rows of as many cells as a fit can afford and needs, in the given order."""
    count = max(int(min(affordable, len(order))), FITTED_CELLS)
    return order if count >= len(order) else order[np.sort(rng.choice(len(order), count, replace=False))]


def top(scores: np.ndarray, count: int) -> np.ndarray:
    """The ascending places of the highest scores. Scores that differ only by rounding go by their order."""
    scores = scores.astype(np.float32)
    if not 0 < count < len(scores):
        return np.arange(min(count, len(scores)))
    least = np.partition(scores, -count)[-count]
    kept, tied = scores > least, np.flatnonzero(scores == least)
    kept[tied[: count - kept.sum()]] = True
    return np.flatnonzero(kept)


def best_apart(regions: Intervals, scores: np.ndarray) -> np.ndarray:
    """Places of the regions that overlap no chosen one with a higher score, best first. Ties go by genomic order."""
    order = np.lexsort((regions.ends, regions.starts))
    ordered, ranking = regions[order], np.argsort(-scores[order].astype(np.float32), kind="stable")
    free = np.ones(len(order), dtype=bool)
    _take_in_turn(ordered.starts, ordered.ends, ordered.reach, ranking, free)
    return order[ranking[free[ranking]]]


@kernel
def _take_in_turn(
    starts: np.ndarray, ends: np.ndarray, reach: np.ndarray, ranking: np.ndarray, free: np.ndarray
) -> None:
    for best in ranking:
        if free[best]:
            other = best + 1
            while other < len(starts) and starts[other] < ends[best]:
                free[other] = False
                other += 1
            other = best - 1
            while other >= 0 and reach[other] > starts[best]:
                free[other] &= ends[other] <= starts[best]
                other -= 1
