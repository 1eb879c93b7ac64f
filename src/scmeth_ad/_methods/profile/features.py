"""Each cell's counts by distance from features."""

from functools import partial
from typing import Literal

import numpy as np

from ..._calls.base import Calls
from ..._calls.counting import Unit, in_unit
from ..._calls.stripes import Stripe, map_stripes
from ..._genome.intervals import Intervals
from ..._genome.overlaps import iter_overlaps
from ..._support.jit import kernel

Anchor = Literal["start", "center", "end"]


def profile_counts(
    calls: Calls, anchors: np.ndarray, minus: np.ndarray, flank: int, bin_size: int, unit: Unit, n_jobs: int | None
) -> np.ndarray:
    """(Methylated, total) x cells x bins of distance, from `-flank` to `flank` along each anchor's strand."""
    starts, n_bins = anchors - flank + minus, 2 * flank // bin_size
    order = np.argsort(starts, kind="stable")
    task = partial(_sum_stripe, starts[order], minus[order], n_bins, bin_size, unit)
    parts = map_stripes(task, calls, n_jobs=n_jobs, progress="Profiling")
    return sum(parts, np.zeros((2, calls.n_cells, n_bins), dtype=np.int64))


def anchor_keys(features: Intervals, minus: np.ndarray, anchor: Anchor) -> np.ndarray:
    """The key of each feature's first, middle or last base, read along its strand."""
    widths = features.ends - features.starts
    inward = {"start": 0, "center": widths // 2, "end": (widths - 1).clip(0)}[anchor]
    return np.where(minus, features.ends - 1 - inward, features.starts + inward)


def _sum_stripe(
    starts: np.ndarray, minus: np.ndarray, n_bins: int, bin_size: int, unit: Unit, stripe: Stripe
) -> np.ndarray:
    width = n_bins * bin_size
    near = slice(*np.searchsorted(starts, [stripe.start - width, stripe.stop]))
    windows, minus = Intervals(starts[near], starts[near] + width), minus[near]
    sums = np.zeros((2, stripe.calls.n_cells, n_bins), dtype=np.int64)
    if len(windows):
        tiles = stripe.calls.tiles(max(stripe.start, windows.starts[0]), min(stripe.stop, windows.ends[-1]))
        upstream_ends = np.where(minus, windows.ends - 1, windows.starts)
        for found in iter_overlaps((in_unit(tile, unit) for tile in tiles), windows):
            tile = found.tile
            entries = np.repeat(tile.rows, np.diff(found.indptr)), upstream_ends[found.region], found.first, found.stop
            _add_to_bins(*entries, tile.keys, tile.methylated, tile.unmethylated, bin_size, sums)
    return sums


@kernel
def _add_to_bins(
    cells: np.ndarray,
    origins: np.ndarray,
    first: np.ndarray,
    stop: np.ndarray,
    keys: np.ndarray,
    methylated: np.ndarray,
    unmethylated: np.ndarray,
    bin_size: int,
    sums: np.ndarray,
) -> None:
    for entry in range(len(cells)):
        for call in range(first[entry], stop[entry]):
            place = abs(keys[call] - origins[entry]) // bin_size
            sums[0, cells[entry], place] += methylated[call]
            sums[1, cells[entry], place] += methylated[call] + unmethylated[call]
