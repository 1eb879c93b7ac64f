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
from .rescoring import N_FOLDS

PRIOR_CELLS = 10
"""A window's variance is moderated as if so many more cells had the typical one."""
_N_EXTRA = 3


@dataclass(frozen=True)
class Guide:
    """Axes that windows of `width` bases showed best. If they differ thinly, all bins of that width are wanted.

    `axes[fold, cell]` holds the cell's components, made without that fold, and then as many decoys, which show the
    scores that chance gives.
    """

    axes: np.ndarray
    width: int
    is_thin: bool

    @property
    def n_comps(self) -> int:
        return self.axes.shape[2] // 2

    def step(self, grid: int) -> int:
        """Intervals are made of pieces of this width."""
        return self.width if self.is_thin else max(self.width // 8 // grid, 1) * grid

    @property
    def longest(self) -> int:
        return self.width * (1 if self.is_thin else 16)


def folds_of(keys: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """The fold of each key, where `edges` cut the genome into segments."""
    return np.searchsorted(edges, keys, side="right") % N_FOLDS


def scan(
    source: FragmentSource, guides: Sequence[Guide], edges: np.ndarray, typical: float
) -> list[tuple[Intervals, np.ndarray, np.ndarray]]:
    """For each guide: disjoint intervals, best first; their scores; and the scores that the decoys reach."""
    task = partial(_scan_stretch, guides, edges, typical, source.grid)
    margin = max(guide.longest + 2 * guide.width for guide in guides)
    found = []
    for parts in zip(*source.map(task, margin, "Scoring"), strict=True):
        starts, ends, scores = map(np.concatenate, zip(*parts, strict=True))
        best = best_apart(Intervals(starts, ends), scores)
        found.append((Intervals(starts[best], ends[best]), scores[best]))
    return [(*real, decoys[1]) for real, decoys in zip(found[::2], found[1::2], strict=True)]


def _scan_stretch(
    guides: Sequence[Guide], edges: np.ndarray, typical: float, grid: int, stretch: Stretch
) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """For each guide and then its decoys, the best interval from each start that beats the starts beside it."""
    layouts = []
    for guide in guides:
        starts = stretch.keys - split_keys(stretch.keys)[1] % guide.step(grid)
        new = np.diff(starts, prepend=-1) > 0
        sums = np.zeros((new.sum() + 1, guide.axes.shape[2] + _N_EXTRA))
        layouts.append((new, np.cumsum(new), folds_of(starts, edges), sums))
    for part in stretch.parts:
        for guide, (_, numbers, folds, sums) in zip(guides, layouts, strict=True):
            fragments = part.rows, part.firsts, part.stops, part.bins, part.values, stretch.offset
            _add_projections(*fragments, numbers, folds, guide.axes, (guide.axes**2).mean(axis=2), sums)
    results = []
    for guide, (new, _, _, sums) in zip(guides, layouts, strict=True):
        starts, step = stretch.keys[new], guide.step(grid)
        ends, steps = stretch.keys[np.roll(new, -1)] + grid, starts - split_keys(starts)[1] % step
        limits = np.searchsorted(steps, steps + guide.longest)
        cost = 0.0 if guide.is_thin else 2 * step / guide.width
        np.cumsum(sums, axis=0, out=sums)
        for offset in 0, guide.n_comps:
            scores, stops = np.zeros(len(starts), np.float32), np.empty(len(starts), np.int64)
            _best_from_each(sums, limits, cost, offset, guide.n_comps, typical, scores, stops)
            beside, near = np.pad(scores, 1), np.pad(np.diff(steps) == step, 1)
            peaks = (scores > beside[:-2] * near[:-1]) & (scores >= beside[2:] * near[1:]) & (scores > guide.n_comps)
            kept = np.flatnonzero((peaks | guide.is_thin) & (steps >= stretch.start) & (steps < stretch.stop))
            results.append((starts[kept], ends[stops[kept] - 1], scores[kept]))
    return results


@kernel
def _add_projections(
    rows: np.ndarray,
    firsts: np.ndarray,
    stops: np.ndarray,
    bins: np.ndarray,
    values: np.ndarray,
    offset: int,
    numbers: np.ndarray,
    folds: np.ndarray,
    axes: np.ndarray,
    leverage: np.ndarray,
    sums: np.ndarray,
) -> None:
    """With a fragment's summed residual S and weight W, and its cell's axes z: S z, W mean(z^2), S^2 / W and 1."""
    width = axes.shape[2]
    for cell in range(len(rows)):
        row = np.uint64(rows[cell])
        for fragment in range(np.uint64(firsts[cell]), np.uint64(stops[cell])):
            own = np.uint64(bins[fragment] - offset)
            place, fold = np.uint64(numbers[own]), np.uint64(folds[own])
            total, weight = np.float64(values[fragment].real), np.float64(values[fragment].imag)
            for axis in range(width):
                sums[place, axis] += total * axes[fold, row, axis]
            sums[place, width] += weight * leverage[fold, row]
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
