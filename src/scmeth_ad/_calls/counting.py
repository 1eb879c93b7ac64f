"""Counting calls in intervals."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np
from scipy.sparse import csr_matrix

from .._genome.intervals import Intervals, require_window_memory, sliding_windows
from .._genome.overlaps import Overlaps, iter_overlaps
from .._genome.tile import Tile
from .._support.jit import kernel
from .._support.memory import available_bytes, require_memory
from .._support.parallel import map_ordered
from .base import Calls
from .filtering import near
from .matrices import Piece, assemble
from .stripes import Stripe, map_regions, map_stripes

Unit = Literal["reads", "sites"]
UNITS = ("reads", "sites")

_BYTES_PER_ENTRY = 24  # both layers, as pieces and joined


def in_unit(tile: Tile, unit: Unit) -> Tile:
    """The calls as they are counted: every read, or each site once."""
    return tile if unit == "reads" else tile.by_majority()


def count_type(largest_total: int) -> type[np.signedinteger]:
    """The integer type of count layers whose sum reaches `largest_total`."""
    return np.int32 if largest_total < 2**31 else np.int64


def possible_windows(calls: Calls, size: int, step: int, *, n_jobs: int | None = None) -> Intervals:
    """Sorted windows that include every one with a call. From a store they are exactly those."""
    parts, n_windows = [], 0
    for starts in map_stripes(partial(_window_starts, size, step), calls, n_jobs=n_jobs, progress="Finding windows"):
        parts.append(starts)
        n_windows += len(starts)
        require_window_memory(n_windows)
    starts = np.sort(np.concatenate(parts), kind="stable")
    starts = starts[np.diff(starts, prepend=-1) > 0]
    return Intervals(starts, starts + size)


def _window_starts(size: int, step: int, stripe: Stripe) -> np.ndarray:
    return sliding_windows(stripe.calls.possible_sites(stripe.start, stripe.stop), size, step).starts


def count_tiles(stripe: Stripe, regions: Intervals, unit: Unit) -> Iterator[Tile]:
    """The counts in sorted regions, a few cells at a time; the tiles' keys number the regions."""
    return (overlaps.counts() for overlaps in _overlaps(stripe, regions, unit))


def _overlaps(stripe: Stripe, regions: Intervals, unit: Unit) -> Iterator[Overlaps]:
    tiles = near(stripe, regions, most_share=0.5).calls.tiles(stripe.start, stripe.stop)
    return iter_overlaps((in_unit(tile, unit) for tile in tiles), regions)


def cells_per_region(calls: Calls, regions: Intervals, unit: Unit, *, n_jobs: int | None = None) -> np.ndarray:
    """How many cells cover each region."""
    n_cells = np.zeros(len(regions), dtype=np.int64)
    for places, found in map_regions(partial(_count_cells, unit), calls, regions, n_jobs=n_jobs, progress="Counting"):
        n_cells[places] = found
    return n_cells


def _count_cells(unit: Unit, stripe: Stripe, regions: Intervals) -> np.ndarray:
    n_cells = np.zeros(len(regions), dtype=np.int64)
    for overlaps in _overlaps(stripe, regions, unit):
        n_cells += np.bincount(overlaps.region, minlength=len(regions))
    return n_cells


def expected_entries(calls: Calls, regions: Intervals, harmless: float) -> float:
    """About how many pairs of a cell and a region are covered; or an upper bound, if that is below `harmless`."""
    if (most := min(calls.n_cells * len(regions), calls.n_calls * regions.depth)) <= harmless:
        return most
    rows = np.unique(np.linspace(0, calls.n_cells - 1, 64).astype(np.int64))
    sample = regions[:: len(regions) // 2000 + 1]
    return cells_per_region(calls.take(rows), sample, "reads").mean() * len(regions) * calls.n_cells / len(rows)


def require_entry_memory(calls: Calls, regions: Intervals, bytes_per_entry: int, what: str, advice: str) -> None:
    """Refuse a sparse result with an entry for each covered cell and region, if it would not fit."""
    n_entries = expected_entries(calls, regions, available_bytes() / 2 / bytes_per_entry)
    require_memory(bytes_per_entry * n_entries, f"{what} of {calls.n_cells:,} cells x {len(regions):,} regions", advice)


@dataclass(frozen=True)
class _StripeCounts:
    kept: np.ndarray
    layers: tuple[list[Piece], list[Piece]]
    largest_total: int


def count_regions(
    calls: Calls,
    regions: Intervals,
    unit: Unit,
    *,
    min_cells: int = 0,
    n_jobs: int | None = None,
    progress: str | None = "Counting",
) -> tuple[csr_matrix, csr_matrix, np.ndarray]:
    """Methylated and unmethylated counts of the regions that `min_cells` cells cover, and a mask of those."""
    advice = "Use fewer regions or a larger step; or read with store=, which makes the count layers lazy."
    require_entry_memory(calls, regions, _BYTES_PER_ENTRY, "The counts", advice)
    task = partial(_count_stripe, unit, min_cells)
    stripes = list(map_regions(task, calls, regions, n_jobs=n_jobs, progress=progress))
    kept = np.zeros(len(regions), dtype=bool)
    for places, counted in stripes:
        kept[places] = counted.kept
    columns = np.cumsum(kept) - 1
    dtype = count_type(max((counted.largest_total for _, counted in stripes), default=0))

    def join(layer: int) -> csr_matrix:
        parts = [(columns[places[counted.kept]], counted.layers[layer]) for places, counted in stripes]
        return assemble(parts, (calls.n_cells, int(kept.sum())), dtype)

    methylated, unmethylated = map_ordered(join, [0, 1], n_jobs=n_jobs)
    return methylated, unmethylated, kept


def _count_stripe(unit: Unit, min_cells: int, stripe: Stripe, regions: Intervals) -> _StripeCounts:
    n_cells = np.zeros(len(regions), dtype=np.int64)
    layers: tuple[list[Piece], list[Piece]] = [], []
    largest_total = 0
    for tile in count_tiles(stripe, regions, unit):
        largest = _tally(tile.keys, tile.methylated, tile.unmethylated, n_cells)
        largest_total = max(largest_total, largest)
        for pieces, counts in zip(layers, (tile.methylated, tile.unmethylated), strict=True):
            indptr, columns = np.zeros_like(tile.indptr), np.empty(len(counts), dtype=np.int32)
            n_entries = _drop_zeros(tile.indptr, tile.keys, counts, indptr, columns)
            # The pieces wait beside the finished layers, so they are kept small.
            values = counts[:n_entries].astype(np.min_scalar_type(largest))
            pieces.append(Piece(tile.rows, indptr, columns[:n_entries].copy(), values))
    kept = n_cells >= min_cells
    if not kept.all():
        for pieces in layers:
            pieces[:] = [piece.select(kept) for piece in pieces]
    return _StripeCounts(kept, layers, largest_total)


@kernel
def _tally(regions: np.ndarray, methylated: np.ndarray, unmethylated: np.ndarray, n_cells: np.ndarray) -> int:
    largest = 0
    for entry in range(len(regions)):
        n_cells[regions[entry]] += 1
        if methylated[entry] + unmethylated[entry] > largest:
            largest = methylated[entry] + unmethylated[entry]
    return largest


@kernel
def _drop_zeros(
    old_indptr: np.ndarray, regions: np.ndarray, counts: np.ndarray, indptr: np.ndarray, columns: np.ndarray
) -> int:
    """Move the counts above zero to the front of `counts`."""
    kept = 0
    for cell in range(len(indptr) - 1):
        for entry in range(old_indptr[cell], old_indptr[cell + 1]):
            count = counts[entry]
            columns[kept], counts[kept] = regions[entry], count
            kept += count != 0
        indptr[cell + 1] = kept
    return kept
