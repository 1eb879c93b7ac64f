"""Keeping the best of many scores."""

import numpy as np


def top(scores: np.ndarray, count: int) -> np.ndarray:
    """The ascending places of the highest scores. Scores that differ only by rounding go by their order."""
    return np.sort(np.argsort(-scores.astype(np.float32), kind="stable")[:count])


def count_discoveries(scores: np.ndarray, decoys: np.ndarray, fdr: float) -> int:
    """The most top scores among which the decoys suggest no more than a share `fdr` of chance findings."""
    by_chance = len(decoys) - np.searchsorted(np.sort(decoys), np.sort(scores)[::-1])
    counts = np.arange(1, len(scores) + 1)
    return int(counts[by_chance + 1 <= fdr * counts].max(initial=0))
