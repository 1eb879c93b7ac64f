"""From overlapping windows with high scores to separate regions of free width."""

import numpy as np

from .._genome.intervals import Intervals


def clusters(windows: Intervals) -> tuple[Intervals, np.ndarray]:
    """The unions of sorted windows that overlap or touch, and where each union's windows start and the last's end."""
    firsts = np.flatnonzero(windows.starts > np.append(-1, windows.reach)[:-1])
    bounds = np.append(firsts, len(windows))
    return Intervals(windows.starts[firsts], windows.reach[bounds[1:] - 1]), bounds


def carve_regions(
    windows: Intervals, scores: np.ndarray, sites: np.ndarray, evidence: np.ndarray, information: np.ndarray
) -> tuple[Intervals, np.ndarray]:
    """Disjoint regions in genomic order, and the window that each grew from.

    The best window of a cluster is the seed. Its region is the run of sites, reaching into the seed, that is most
    likely to differ as much as the seed does rather than not at all; `evidence / information` estimates the difference
    at each site. Windows that overlap the seed or its region are spent, and the others start again on either side.
    """
    unions, bounds = clusters(windows)
    firsts, stops = np.searchsorted(sites, windows.starts), np.searchsorted(sites, windows.ends)
    strength = np.abs(scores)
    spans = zip(np.searchsorted(sites, unions.starts), np.searchsorted(sites, unions.ends), strict=True)
    waiting = [(np.arange(*bounds[i : i + 2]), *span) for i, span in enumerate(spans)]
    found = []
    while waiting:
        left, low, high = waiting.pop()
        seed = left[strength[left].argmax()]
        first, stop = firsts[seed], stops[seed]
        difference = evidence[first:stop].sum() / max(information[first:stop].sum(), 1e-9)
        if difference * scores[seed] > 0:
            gains = np.sign(difference) * (evidence[low:high] - difference / 2 * information[low:high])
            first, stop = (low + end for end in _best_run(gains, first - low, stop - low))
        found.append((sites[first], sites[stop - 1] + 1, seed))
        if len(before := left[stops[left] <= min(first, firsts[seed])]):
            waiting.append((before, low, min(first, firsts[seed])))
        if len(after := left[firsts[left] >= max(stop, stops[seed])]):
            waiting.append((after, max(stop, stops[seed]), high))
    starts, ends, seeds = np.array(sorted(found), dtype=np.int64).reshape(-1, 3).T.copy()
    return Intervals(starts, ends), seeds


def _best_run(gains: np.ndarray, first: int, stop: int) -> tuple[int, int]:
    """The run with the largest sum among those that share a place with `[first, stop)`."""
    running = np.zeros(len(gains) + 1)
    running[1:] = gains.cumsum().round(8)  # ties must not depend on the order of the cells
    lowest = np.minimum.accumulate(running[:-1])
    lowest[stop:] = lowest[stop - 1]
    end = first + 1 + int((running[1:] - lowest)[first:].argmax())
    return int(running[: min(end, stop)].argmin()), end
