"""The seam between calls and kernels.

The genome is cut into stripes with about equal numbers of calls, few enough to be held. A kernel runs over a
stripe's tiles (a chunk of cells each) and adds up or stacks what it finds. Memory, a store and a cluster differ only
in where tiles come from and in who runs the tasks. The cuts do not depend on the number of threads.

Kernels may be sent to other processes: use functions of a module, with `functools.partial` for their settings.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from itertools import chain, pairwise
from typing import TypeVar

import numpy as np

from .._genome.chromosomes import make_keys
from .._genome.intervals import Intervals
from .._genome.sites import SiteSums
from .._genome.tile import Tile, stack
from .._support.parallel import map_ordered, n_workers
from .base import Calls, index_tiles
from .held_sites import HeldSites

Item = TypeVar("Item")
Result = TypeVar("Result")

STRIPE_CALLS = 2**19
"""Calls in a stripe of a small data set: its sites then stay in the processor's cache."""
MAX_STRIPES = 128
"""Larger data sets get fuller stripes, because each stripe visits every cell, and more only once these are full."""
HELD_CALLS = 3 * 2**22
"""The most calls that a task holds at once."""
SPILLED_SHARE = 1 / 8
"""The most that a task should unpack beyond its ends. It runs as many consecutive stripes as that takes."""


class Stripe:
    """All cells' calls in one genomic range.

    The stripe owns the keys `[start, stop)`, and its tiles reach `margin` bases further on each side.
    """

    def __init__(self, calls: Calls, start: int, stop: int, margin: int = 0) -> None:
        self.calls, self.start, self.stop, self.margin = calls, start, stop, margin
        self._held: list[Tile] | None = None

    def tiles(self) -> Iterator[Tile]:
        """One pass over the cells. A stripe that is small enough is read only once, however many passes follow."""
        if self._held is None:
            # Reading ahead serves a pass that starts within another, as when `sites` is first used in a loop.
            held, n_calls, rest = [], 0, self.calls.tiles(self.start - self.margin, self.stop + self.margin)
            for tile in rest:
                held.append(tile)
                if (n_calls := n_calls + len(tile.keys)) > HELD_CALLS:
                    return chain(iter(held), rest)
            self._held = held
        return iter(self._held)

    def stack(self) -> Tile:
        """All cells in one tile, in the data set's order. Map with `stacked=True` to keep it small."""
        whole = stack(self.tiles())
        self._held = [whole]
        return whole

    @cached_property
    def sites(self) -> SiteSums:
        """Sums over all cells at each covered site, margins included."""
        tiles = self.tiles()
        return SiteSums.of(index_tiles(tiles) if self._held is None else HeldSites(self._held), self.tiles())


def stripe_bounds(calls: Calls, *, stacked: bool = False) -> np.ndarray:
    """Ascending keys that cut the whole genome into stripes."""
    size = max(STRIPE_CALLS, calls.n_calls / MAX_STRIPES)
    n_stripes = int(np.ceil(calls.n_calls / min(size, HELD_CALLS // (3 if stacked else 2))))
    sample = calls.sample_keys()
    cuts = sample[np.arange(1, n_stripes) * len(sample) // n_stripes] if n_stripes else sample[:0]
    return np.unique([0, *cuts, make_keys(max(1, len(calls.genome.names)), 0)])


def map_stripes(
    kernel: Callable[[Stripe], Result],
    calls: Calls,
    *,
    margin: int = 0,
    stacked: bool = False,
    n_jobs: int | None = None,
    progress: str | None = None,
) -> Iterator[Result]:
    """Yield `kernel(stripe)` along the whole genome, in order. Set `stacked` if the kernel calls `Stripe.stack`."""
    ranges = list(pairwise(stripe_bounds(calls, stacked=stacked).tolist()))
    return map_along(partial(_run_on_range, kernel, margin), calls, ranges, n_jobs=n_jobs, progress=progress)


def map_regions(
    kernel: Callable[[Stripe, Intervals], Result],
    calls: Calls,
    regions: Intervals,
    *,
    margin: int = 0,
    stacked: bool = False,
    n_jobs: int | None = None,
    progress: str | None = None,
) -> Iterator[tuple[np.ndarray, Result]]:
    """Yield `(places, kernel(stripe, regions[places]))` until every region has been given once.

    The regions may be in any order. The kernel gets them sorted by start, with a stripe that spans them.
    """
    order = np.argsort(regions.starts, kind="stable")
    cuts = np.searchsorted(regions.starts[order], stripe_bounds(calls, stacked=stacked)[1:-1])
    groups = [places for places in np.split(order, cuts) if len(places)]
    parts = [regions[places] for places in groups]
    results = map_along(partial(_run_on_regions, kernel, margin), calls, parts, n_jobs=n_jobs, progress=progress)
    return zip(groups, results, strict=True)


def map_along(
    function: Callable[[Calls, Item], Result],
    calls: Calls,
    stripes: Sequence[Item],
    *,
    n_jobs: int | None,
    progress: str | None,
) -> Iterator[Result]:
    """Yield `function(calls, stripe)` for items that stand for consecutive stripes."""
    length = 1 + int(calls.spilled_calls / SPILLED_SHARE * len(stripes) / max(calls.n_calls, 1))
    length = min(length, len(stripes) // (2 * n_workers(n_jobs)) + 1)
    tasks = [stripes[first : first + length] for first in range(0, len(stripes), length)]
    run = partial(_run_in_sequence, function, calls)
    return chain.from_iterable(map_ordered(run, tasks, n_jobs=n_jobs, cluster=calls.on_disk, progress=progress))


def _run_in_sequence(function: Callable[[Calls, Item], Result], calls: Calls, stripes: Sequence[Item]) -> list[Result]:
    reader = calls.in_sequence()
    return [function(reader, stripe) for stripe in stripes]


def _run_on_range(kernel: Callable[[Stripe], Result], margin: int, calls: Calls, keys: tuple[int, int]) -> Result:
    return kernel(Stripe(calls, *keys, margin))


def _run_on_regions(
    kernel: Callable[[Stripe, Intervals], Result], margin: int, calls: Calls, regions: Intervals
) -> Result:
    return kernel(Stripe(calls, int(regions.starts[0]), int(regions.ends.max()), margin), regions)
