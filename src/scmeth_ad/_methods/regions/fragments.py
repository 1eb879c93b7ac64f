"""What the search needs of the calls: one weighted residual for each run of them that may share a molecule."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import TypeVar

import numpy as np

from ..._calls.base import Calls
from ..._calls.matrices import Piece, assemble
from ..._calls.stripes import Stripe, stripe_bounds
from ..._genome.chromosomes import split_keys
from ..._genome.spans import find_in_rows
from ..._model.dependence import FAR
from ..._model.noise import Expectation, NoiseModel
from ..._support.jit import kernel
from ..._support.parallel import map_ordered

Result = TypeVar("Result")

HELD_CALLS = 2**26
"""The fragments of up to so many calls are kept between passes, in at most 12 bytes a call."""


@dataclass(frozen=True)
class Fragments:
    """Those of cell `rows[i]` are `firsts[i]:stops[i]`, in genomic order.

    Each has the number of its bin, and a value with its summed weighted residual as the real part and its weight as
    the imaginary part.
    """

    rows: np.ndarray
    firsts: np.ndarray
    stops: np.ndarray
    bins: np.ndarray
    values: np.ndarray


@dataclass(frozen=True)
class Stretch:
    """The fragments in a range, of which a task owns the keys `[start, stop)`. Bin `offset + i` starts at `keys[i]`."""

    start: int
    stop: int
    keys: np.ndarray
    offset: int
    parts: Iterable[Fragments]


class FragmentSource:
    """The fragments on the chromosomes of a mask, placed in bins of `grid` bases."""

    def __init__(self, calls: Calls, model: NoiseModel, chroms: np.ndarray, grid: int, n_jobs: int | None) -> None:
        self.n_cells, self.grid, self.n_jobs = calls.n_cells, grid, n_jobs
        self._ranges = list(pairwise(stripe_bounds(calls).tolist()))
        self._read: Callable[[int, int, int], Stretch] = partial(_from_calls, calls, model, chroms, grid)
        self._cluster = calls.on_disk
        if calls.n_calls <= HELD_CALLS:
            self._read, self._cluster = partial(_from_memory, *self._all()), False

    def map(self, task: Callable[[Stretch], Result], margin: int, progress: str) -> Iterator[Result]:
        """Yield the task's results along the genome. Each stretch reaches `margin` bases beyond the keys it owns."""
        run = partial(_run, task, self._read, margin)
        return map_ordered(run, self._ranges, n_jobs=self.n_jobs, cluster=self._cluster, progress=progress)

    def _all(self) -> tuple[np.ndarray, Fragments]:
        found = list(self.map(_as_pieces, 0, "Residuals"))
        keys = np.concatenate([keys for keys, _ in found])
        numbered = [(np.searchsorted(keys, own), pieces) for own, pieces in found]
        matrix = assemble(numbered, (self.n_cells, len(keys)), np.complex64)
        indptr = matrix.indptr.astype(np.int64)
        return keys, Fragments(np.arange(self.n_cells), indptr[:-1], indptr[1:], matrix.indices, matrix.data)


def _run(
    task: Callable[[Stretch], Result], read: Callable[[int, int, int], Stretch], margin: int, keys: tuple[int, int]
) -> Result:
    return task(read(*keys, margin))


def _as_pieces(stretch: Stretch) -> tuple[np.ndarray, list[Piece]]:
    return stretch.keys, [Piece(p.rows, np.append(0, p.stops), p.bins, p.values) for p in stretch.parts]


def _from_memory(keys: np.ndarray, held: Fragments, start: int, stop: int, margin: int) -> Stretch:
    low, high = np.searchsorted(keys, [start - margin, stop + margin]).tolist()
    firsts, stops = (find_in_rows(np.append(0, held.stops), held.bins, bound) for bound in (low, high))
    return Stretch(start, stop, keys[low:high], low, [Fragments(held.rows, firsts, stops, held.bins, held.values)])


def _from_calls(
    calls: Calls, model: NoiseModel, chroms: np.ndarray, grid: int, start: int, stop: int, margin: int
) -> Stretch:
    stripe = Stripe(calls, start - margin, stop + margin, model.margin + grid + FAR)
    chrom, position = split_keys(stripe.sites.keys)
    starts = stripe.sites.keys - position % grid
    inside = (starts >= stripe.start) & (starts < stripe.stop) & chroms[chrom]
    new = inside & (np.diff(starts, prepend=-1) > 0)
    site_bins = np.where(inside, np.cumsum(new) - 1, -1).astype(np.int32)
    expectation, reach = Expectation(model, stripe), int(2 * model.dependence.length)
    scales = model.cells.variances**-0.5

    def parts() -> Iterator[Fragments]:
        for tile in stripe.tiles():
            seen, stops = expectation.describe(tile), np.empty(len(tile.rows), dtype=np.int64)
            bins, values = np.empty(len(tile.keys) + 1, np.int32), np.empty(len(tile.keys) + 1, np.complex64)
            of_calls = tile.keys, seen.sites, seen.weights, seen.residuals
            count = _join_calls(
                tile.indptr, *of_calls, starts, site_bins, scales[tile.rows], reach, stops, bins, values
            )
            yield Fragments(tile.rows, np.append(0, stops[:-1]), stops, bins[:count].copy(), values[:count].copy())

    return Stretch(start, stop, starts[new], 0, parts())


@kernel
def _join_calls(
    indptr: np.ndarray,
    keys: np.ndarray,
    sites: np.ndarray,
    weights: np.ndarray,
    residuals: np.ndarray,
    site_starts: np.ndarray,
    site_bins: np.ndarray,
    scales: np.ndarray,
    reach: int,
    stops: np.ndarray,
    bins: np.ndarray,
    values: np.ndarray,
) -> int:
    """A fragment ends at a gap above `reach`, and at the end of a bin once its run is longer than that."""
    count = 0
    for cell in range(len(stops)):
        call, stop = indptr[cell], indptr[cell + 1]
        run_start = keys[call] if call < stop else 0
        while call < stop:
            first, total, weight = call, weights[call] * residuals[call], weights[call]
            call += 1
            while call < stop:
                if keys[call] - keys[call - 1] > reach:
                    run_start = keys[call]
                    break
                if keys[call] - run_start > reach and site_starts[sites[call]] > keys[call - 1]:
                    break
                total, weight = total + weights[call] * residuals[call], weight + weights[call]
                call += 1
            bins[count] = site_bins[sites[(first + call - 1) >> 1]]
            values[count] = complex(total * scales[cell], weight)
            count += bins[count] >= 0
        stops[cell] = count
    return count
