"""From overlapping windows with high scores to separate regions of free width."""

import numpy as np

from ..._genome.intervals import Intervals


def carve_regions(
    windows: Intervals,
    ranks: np.ndarray,
    signs: np.ndarray,
    sites: np.ndarray,
    evidence: np.ndarray,
    information: np.ndarray,
) -> tuple[Intervals, Intervals, np.ndarray]:
    """Disjoint regions in genomic order, the same widened to all sites of their seeds, and the seeds' numbers.

    The window that ranks first in a cluster is the seed. Its region is the run of sites, reaching into it, that is most
    likely to differ as much as the seed does rather than not at all; `evidence / information` estimates the difference
    at each site. Windows that overlap the seed or its region are spent, and the others start again on either side.
    """
    unions, bounds = windows.merged()
    firsts, stops = np.searchsorted(sites, windows.starts), np.searchsorted(sites, windows.ends)
    spans = zip(np.searchsorted(sites, unions.starts), np.searchsorted(sites, unions.ends), strict=True)
    waiting = [(np.arange(*bounds[i : i + 2]), *span) for i, span in enumerate(spans)]
    found = []
    while waiting:
        left, low, high = waiting.pop()
        seed = left[ranks[left].argmin()]
        first, stop = firsts[seed], stops[seed]
        difference = evidence[first:stop].sum() / max(information[first:stop].sum(), 1e-9)
        if difference * signs[seed] > 0:
            gains = np.sign(difference) * (evidence[low:high] - difference / 2 * information[low:high])
            first, stop = (low + end for end in _best_run(gains, first - low, stop - low))
        wide_first, wide_stop = min(first, firsts[seed]), max(stop, stops[seed])
        found.append((first, stop, wide_first, wide_stop, seed))
        if len(before := left[stops[left] <= wide_first]):
            waiting.append((before, low, wide_first))
        if len(after := left[firsts[left] >= wide_stop]):
            waiting.append((after, wide_stop, high))
    runs = np.array(sorted(found), dtype=np.int64).reshape(-1, 5).T
    narrow, wide = (Intervals(sites[runs[row]], sites[runs[row + 1] - 1] + 1) for row in (0, 2))
    return narrow, wide, runs[4]


def _best_run(gains: np.ndarray, first: int, stop: int) -> tuple[int, int]:
    """The run with the largest sum among those that share a place with `[first, stop)`."""
    running = np.zeros(len(gains) + 1)
    running[1:] = gains.cumsum().round(8)  # ties must not depend on the order of the cells
    lowest = np.minimum.accumulate(running[:-1])
    lowest[stop:] = lowest[stop - 1]
    end = first + 1 + int((running[1:] - lowest)[first:].argmax())
    return int(running[: min(end, stop)].argmin()), end
