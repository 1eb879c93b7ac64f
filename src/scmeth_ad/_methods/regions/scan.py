"""Intervals of any width whose residuals follow an embedding.

Projections are summed for each bin, so the score of any run of bins is a difference of two running sums.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from ..._genome.chromosomes import split_keys
from ..._genome.intervals import Intervals
from ..._support.jit import kernel
from ..selection import best_apart
from .fragments import FragmentSource, Stretch
from .guides import Guide

PRIOR_CELLS = 10
"""A window's variance is moderated as if so many more cells had the typical one."""
_N_EXTRA = 3


def folds_of(keys: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """The fold of each key, where `edges` cut the genome into folds."""
    return np.searchsorted(edges, keys, side="right")


@dataclass(frozen=True)
class _Pieces:
    """The covered pieces before the key `stop`: each one's start, its data's start and end, and its sums."""

    stop: int
    places: np.ndarray
    sums: np.ndarray


def scan(
    source: FragmentSource, guides: Sequence[Guide], edges: np.ndarray, typical: float
) -> list[tuple[Intervals, np.ndarray, np.ndarray]]:
    """For each guide: disjoint intervals, best first; their scores; and the scores that the decoys reach."""
    finders = [_PeakFinder(guide, typical) for guide in guides]
    for parts in source.map(partial(_project_stretch, guides, edges), "Scoring"):
        for finder, pieces in zip(finders, parts, strict=True):
            finder.add(pieces)
    return [(*finder.best(0), finder.best(1)[1]) for finder in finders]


class _PeakFinder:
    """Collects the best interval from each start that beats the starts beside it, for a guide and for its decoys."""

    def __init__(self, guide: Guide, typical: float) -> None:
        self.guide, self.typical = guide, typical
        self.peaks: tuple[list[tuple[np.ndarray, ...]], ...] = [], []
        self.waiting = _Pieces(0, np.empty((0, 3), np.int64), np.empty((0, guide.axes.shape[2] + _N_EXTRA)))

    def add(self, new: _Pieces) -> None:
        """Take the next pieces. The last of them wait, because their intervals may reach into those that follow."""
        guide, old = self.guide, self.waiting
        places, sums = np.vstack([old.places, new.places]), np.vstack([np.zeros(new.sums.shape[1]), old.sums, new.sums])
        (steps, starts, ends), complete = places.T, max(new.stop - guide.longest - 2 * guide.step, old.stop)
        rest = np.searchsorted(steps, complete - guide.step)
        self.waiting = _Pieces(complete, places[rest:], sums[1 + rest :].copy())
        limits, near = np.searchsorted(steps, steps + guide.longest), np.pad(np.diff(steps) == guide.step, 1)
        cost = 0.0 if guide.is_thin else 2 * guide.step / guide.width
        np.cumsum(sums, axis=0, out=sums)
        for found, offset in zip(self.peaks, (0, guide.n_comps), strict=True):
            scores, stops = np.zeros(len(steps), np.float32), np.empty(len(steps), np.int64)
            _best_from_each(sums, limits, cost, offset, guide.n_comps, self.typical, scores, stops)
            beside = np.pad(scores, 1)
            peaks = (scores > beside[:-2] * near[:-1]) & (scores >= beside[2:] * near[1:]) & (scores > guide.n_comps)
            kept = np.flatnonzero((peaks | guide.is_thin) & (steps >= old.stop) & (steps < complete))
            found.append((starts[kept], ends[stops[kept] - 1], scores[kept]))

    def best(self, which: int) -> tuple[Intervals, np.ndarray]:
        starts, ends, scores = map(np.concatenate, zip(*self.peaks[which], strict=True))
        best = best_apart(Intervals(starts, ends), scores)
        return Intervals(starts[best], ends[best]), scores[best]


def _project_stretch(guides: Sequence[Guide], edges: np.ndarray, stretch: Stretch) -> list[_Pieces]:
    results, keys = [], stretch.keys
    for guide in guides:
        steps = keys - split_keys(keys)[1] % guide.step
        new = np.diff(steps, prepend=-1) > 0
        places = np.column_stack([steps[new], keys[new], keys[np.roll(new, -1)] + guide.grid])
        sums, owned = np.zeros((len(places), guide.axes.shape[2] + _N_EXTRA)), (steps[new] < stretch.stop).sum()
        fragments = stretch.firsts, stretch.stops, stretch.bins, stretch.values
        _add_projections(*fragments, np.cumsum(new) - 1, folds_of(steps, edges), guide.axes, guide.leverage, sums)
        results.append(_Pieces(stretch.stop, places[:owned], sums[:owned]))
    return results


@kernel
def _add_projections(
    firsts: np.ndarray,
    stops: np.ndarray,
    bins: np.ndarray,
    values: np.ndarray,
    numbers: np.ndarray,
    folds: np.ndarray,
    axes: np.ndarray,
    leverage: np.ndarray,
    sums: np.ndarray,
) -> None:
    """With a fragment's summed residual S and weight W, and its cell's axes z: S z, W mean(z^2), S^2 / W and 1."""
    width = axes.shape[2]
    for cell in range(len(firsts)):
        for fragment in range(np.uint64(firsts[cell]), np.uint64(stops[cell])):
            own = np.uint64(bins[fragment])
            place, fold = np.uint64(numbers[own]), np.uint64(folds[own])
            total, weight = np.float64(values[fragment].real), np.float64(values[fragment].imag)
            for axis in range(width):
                sums[place, axis] += total * axes[fold, cell, axis]
            sums[place, width] += weight * leverage[fold, cell]
            sums[place, width + 1] += total * total / weight
            sums[place, width + 2] += 1


@kernel
def _best_from_each(
    running: np.ndarray,
    limits: np.ndarray,
    cost: float,
    offset: int,
    n_comps: int,
    typical: float,
    scores: np.ndarray,
    stops: np.ndarray,
) -> None:
    """`T = |sum(S z)|^2 / (sigma^2 sum(W mean(z^2)))`, where sigma^2 is the moderated mean of S^2 / W.

    Each piece takes `cost` off the score, as an exponential prior would whose mean is the guide's width. Without it,
    chance lengthens regions.
    """
    for first in range(len(limits)):
        low, stop = running[first], first + 1
        stops[first] = stop
        while stop <= limits[first]:
            high, explained = running[stop], 0.0
            for axis in range(np.uint64(offset), np.uint64(offset + n_comps)):
                explained += (high[axis] - low[axis]) * (high[axis] - low[axis])
            variance = (high[-2] - low[-2] + PRIOR_CELLS * typical) / (high[-1] - low[-1] + PRIOR_CELLS)
            # Rounded, so that scores which differ only by the order of summing tie.
            score = np.float32(explained / (variance * (high[-3] - low[-3] + 1e-3)) - cost * (stop - first))
            if score > scores[first]:
                scores[first], stops[first] = score, stop
            stop += 1 + ((stop - first) >> 3)
