"""What the search needs of the calls: one weighted residual for each run of them that may share a molecule."""

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import TypeVar

import numpy as np

from ..._calls.base import Calls
from ..._calls.filtering import near
from ..._calls.stripes import Stripe, map_along, stripe_bounds
from ..._genome.chromosomes import split_keys
from ..._genome.intervals import Intervals
from ..._model.dependence import FAR
from ..._model.noise import Expectation, NoiseModel
from ..._support.jit import kernel
from ..._support.parallel import map_ordered

Result = TypeVar("Result")

HELD_CALLS = 2**26
"""The fragments of up to so many calls are kept between passes, in at most 12 bytes a call."""


@dataclass(frozen=True)
class Stretch:
    """The fragments in the keys `[start, stop)`, and half the widest window beyond. Bin i starts at `keys[i]`.

    Those of cell j are `firsts[j]:stops[j]`, in genomic order. Each has the number of its bin, and a value with its
    summed weighted residual as the real part and its weight as the imaginary part.
    """

    start: int
    stop: int
    keys: np.ndarray
    firsts: np.ndarray
    stops: np.ndarray
    bins: np.ndarray
    values: np.ndarray


@dataclass(frozen=True)
class _Reader:
    model: NoiseModel
    order: np.ndarray
    chroms: np.ndarray
    grid: int
    beyond: int
    wanted: Intervals | None = None

    def __call__(self, calls: Calls, keys: tuple[int, int]) -> Stretch:
        model = self.model
        stripe = Stripe(calls, keys[0], keys[1] + self.beyond, model.margin + self.grid + FAR)
        if self.wanted is not None:
            stripe = near(stripe, self.wanted)
        chrom, position = split_keys(stripe.sites.keys)
        starts = stripe.sites.keys - position % self.grid
        inside = (starts >= stripe.start) & (starts < stripe.stop) & self.chroms[chrom]
        new = inside & (np.diff(starts, prepend=-1) > 0)
        sites = starts, np.where(inside, np.cumsum(new) - 1, -1).astype(np.int32)
        expectation, reach = Expectation(model, stripe), int(2 * model.dependence.length)
        scales, most, count = model.cells.variances**-0.5, int(stripe.sites.n_cells.sum()) + 1, 0
        spans, bins, values = np.zeros((2, calls.n_cells), np.int64), np.empty(most, np.int32), np.empty(most, "F")
        for tile in stripe.tiles():
            seen = expectation.describe(tile)
            of_calls = tile.rows, tile.indptr, tile.keys, seen.sites, seen.weights, seen.residuals
            count = _join_calls(*of_calls, *sites, scales, reach, count, spans, bins, values)
        firsts, stops = spans[:, self.order]
        return Stretch(*keys, starts[new], firsts, stops, bins[:count], values[:count])


class FragmentSource:
    """The fragments on the chromosomes of a mask, for windows of ascending `widths` that each divide the next.

    Cell j of a stretch is row `order[j]` of the calls.
    """

    def __init__(
        self,
        calls: Calls,
        model: NoiseModel,
        order: np.ndarray,
        chroms: np.ndarray,
        widths: Sequence[int],
        n_jobs: int | None,
    ) -> None:
        self.calls, self.grid, self.n_jobs = calls, widths[0] // 4, n_jobs
        bounds = stripe_bounds(calls)
        self._ranges = list(pairwise(np.unique(bounds - split_keys(bounds)[1] % (2 * widths[-1])).tolist()))
        self._reader = _Reader(model, order, chroms, self.grid, widths[-1] // 2)
        self._held: list[Stretch] = []
        if calls.n_calls <= HELD_CALLS:
            self._held = list(self.map(copy, "Residuals"))

    def map(
        self, task: Callable[[Stretch], Result], progress: str, wanted: Intervals | None = None
    ) -> Iterator[Result]:
        """Yield the task's results along the genome. Fragments outside the `wanted` intervals may be left out."""
        if self._held:
            return map_ordered(task, self._held, n_jobs=self.n_jobs, progress=progress)
        run = partial(_run, task, replace(self._reader, wanted=wanted))
        return map_along(run, self.calls, self._ranges, n_jobs=self.n_jobs, progress=progress)


def _run(task: Callable[[Stretch], Result], read: _Reader, calls: Calls, keys: tuple[int, int]) -> Result:
    return task(read(calls, keys))


@kernel
def _join_calls(
    rows: np.ndarray,
    indptr: np.ndarray,
    keys: np.ndarray,
    sites: np.ndarray,
    weights: np.ndarray,
    residuals: np.ndarray,
    site_starts: np.ndarray,
    site_bins: np.ndarray,
    scales: np.ndarray,
    reach: int,
    count: int,
    spans: np.ndarray,
    bins: np.ndarray,
    values: np.ndarray,
) -> int:
    """A fragment ends at a gap above `reach`, and at the end of a bin once its run is longer than that."""
    one = np.uint64(1)
    for cell in range(len(rows)):
        first, stop, scale = np.uint64(indptr[cell]), np.uint64(indptr[cell + 1]), scales[rows[cell]]
        joined, run_start, total, weight = np.uint64(count), keys[first] if first < stop else 0, 0.0, 0.0
        # Arithmetic in place of branches, which the processor could not predict.
        for call in range(first, stop):
            after = min(call + one, stop - one)
            total, weight = total + weights[call] * residuals[call], weight + weights[call]
            bins[joined], values[joined] = sites[(first + call) >> one], complex(total * scale, weight)
            ends = (keys[after] - keys[call] > reach) | (after == call)
            run_start += (keys[after] - run_start) * ends
            if keys[after] - run_start > reach:
                ends = site_starts[np.uint64(sites[after])] > keys[call]
            joined, first = joined + np.uint64(ends), max(first, after * np.uint64(ends))
            total, weight = total * (not ends), weight * (not ends)
        spans[0, rows[cell]] = count
        for fragment in range(np.uint64(count), joined):
            number = site_bins[np.uint64(bins[fragment])]
            bins[np.uint64(count)], values[np.uint64(count)] = number, values[fragment]
            count += number >= 0
        spans[1, rows[cell]] = count
    return count
