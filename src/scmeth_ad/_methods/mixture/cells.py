"""What each cell shows in each region, and the pass that gives it to a statistic."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csc_matrix, csr_matrix

from ..._calls.base import Calls
from ..._calls.counting import Unit, in_unit, require_entry_memory
from ..._calls.matrices import Piece, assemble
from ..._calls.stripes import Stripe, map_regions
from ..._genome.intervals import Intervals
from ..._genome.overlaps import Overlaps, find_overlaps
from ..._genome.spans import groups_within
from ..._model.noise import NoiseModel
from ..._support.jit import kernel
from .em import Posteriors, published_posteriors
from .noise import Noise, with_noise

BLOCK_ENTRIES = 2**20
"""Cells x regions that a task works on at once."""

_BYTES_PER_ENTRY = 48  # two layers, as pieces and joined, and residuals


@dataclass(frozen=True)
class RegionCells:
    """One entry for each region and cell that covers it, region by region.

    A call has the methylated share f, the weight w and the site level m. The published method has no `noise`.
    """

    posteriors: Posteriors
    rows: np.ndarray
    observed: np.ndarray
    """Methylated reads over all reads."""
    expected: np.ndarray
    """`sum(w m)`"""
    variances: np.ndarray
    """`sum(w m (1 - m))`"""
    calls: Overlaps
    noise: Noise | None


class Results(NamedTuple):
    """Of a statistic: arrays with a row per region, values per entry, and anything else that the caller needs."""

    table: dict[str, np.ndarray]
    layers: dict[str, Any]
    rest: Any = None


Statistic = Callable[[RegionCells], Results]


@dataclass(frozen=True)
class Regions:
    """Regions with the calls that lie in them. Without a model, the cells' posteriors are the published ones."""

    calls: Calls
    intervals: Intervals
    unit: Unit
    model: NoiseModel | None
    n_jobs: int | None

    def most_entries(self) -> float:
        """About how many calls lie in the regions, or cells x regions if that is less."""
        sample = self.calls.sample_keys()
        inside = np.diff(np.searchsorted(sample, [self.intervals.starts, self.intervals.ends]), axis=0).sum()
        return min(inside * self.calls.n_calls / max(len(sample), 1), self.calls.n_cells * len(self.intervals))

    def blocks(
        self, statistic: Statistic, *, layers: bool = False, progress: str | None = None
    ) -> Iterator[tuple[np.ndarray, Results]]:
        """The places of some regions at a time, with their results. Without `layers`, those are left out."""
        if layers:
            advice = "Pass mask_var=, or read the cells with store=, which makes these layers lazy."
            require_entry_memory(self.calls, self.intervals, _BYTES_PER_ENTRY, "The results", advice)
        task = partial(_run_on_stripe, statistic, self.unit, self.model, layers)
        margin = self.model.margin if self.model else 0
        stripes = map_regions(
            task, self.calls, self.intervals, margin=margin, stacked=True, n_jobs=self.n_jobs, progress=progress
        )
        return ((places[part], results) for places, parts in stripes for part, results in parts)

    def join(self, blocks: list[tuple[np.ndarray, Results]]) -> tuple[dict[str, np.ndarray], dict[str, csr_matrix]]:
        """All blocks as one table, and as layers of cells x regions."""
        order, first = np.argsort(np.concatenate([places for places, _ in blocks])), blocks[0][1]
        table = {name: np.concatenate([part.table[name] for _, part in blocks])[order] for name in first.table}
        layers = {}
        for name in list(first.layers):
            dtype, shape = first.layers[name].values.dtype, (self.calls.n_cells, len(self.intervals))
            layers[name] = assemble([(places, [part.layers.pop(name)]) for places, part in blocks], shape, dtype)
        return table, layers

    def posteriors(self) -> tuple[csr_matrix, csr_matrix]:
        """Cells x regions of a - 1 and b - 1 of Beta(a, b), with an entry wherever a cell covers a region."""
        if not len(self.intervals):
            return csr_matrix((self.calls.n_cells, 0)), csr_matrix((self.calls.n_cells, 0))
        layers = self.join(list(self.blocks(_posteriors, layers=True)))[1]
        return layers["successes"], layers["failures"]


def _posteriors(cells: RegionCells) -> Results:
    return Results({}, {"successes": cells.posteriors.successes, "failures": cells.posteriors.failures})


def _run_on_stripe(
    statistic: Statistic, unit: Unit, model: NoiseModel | None, layers: bool, whole: Stripe, regions: Intervals
) -> list[tuple[slice, Results]]:
    stripe, describe = with_noise(model, whole, regions)
    tile = in_unit(stripe.stack(), unit)
    noise, blocks = describe(tile), []
    most_cells = min(len(tile.rows), len(tile.keys) * regions.depth // len(regions) + 1)
    for part in groups_within(np.full(len(regions), most_cells), BLOCK_ENTRIES):
        by_cell, shape = find_overlaps(tile, regions[part]), (len(tile.rows), part.stop - part.start)
        order = csr_matrix((np.arange(len(by_cell.region)), by_cell.region, by_cell.indptr), shape=shape).tocsc()
        results = statistic(_by_region(by_cell, order, noise))
        pieces = {
            name: Piece.of(tile.rows, csc_matrix((values, order.indices, order.indptr), shape=shape).tocsr())
            for name, values in results.layers.items()
            if layers
        }
        blocks.append((part, results._replace(layers=pieces)))
    return blocks


def _by_region(by_cell: Overlaps, order: csc_matrix, noise: Noise | None) -> RegionCells:
    calls, tile = replace(by_cell, first=by_cell.first[order.data], stop=by_cell.stop[order.data]), by_cell.tile
    # With reads as the weights and shares as the levels, the sums are those of the published prior.
    weights, levels = (noise.weights, noise.levels) if noise else (tile.total.astype(float), tile.share)
    methylated, total, successes, failures, expected, variances = sums = np.empty((6, order.nnz))
    _add_calls(calls.first, calls.stop, tile.methylated, tile.unmethylated, weights, levels, sums)
    if not noise:
        successes, failures = published_posteriors(calls.n_sites, methylated, total, variances)
    posteriors = Posteriors(order.indptr.astype(np.int64), successes, failures)
    return RegionCells(posteriors, tile.rows[order.indices], methylated / total, expected, variances, calls, noise)


@kernel
def _add_calls(
    first: np.ndarray,
    stop: np.ndarray,
    methylated: np.ndarray,
    unmethylated: np.ndarray,
    weights: np.ndarray,
    levels: np.ndarray,
    sums: np.ndarray,
) -> None:
    for entry in range(len(first)):
        ups = reads = successes = failures = expected = variance = 0.0
        for call in range(np.uint64(first[entry]), np.uint64(stop[entry])):
            up, down, weighted = methylated[call], unmethylated[call], weights[call] * levels[call]
            per_read = weights[call] / (up + down)
            ups, reads = ups + up, reads + up + down
            successes, failures = successes + per_read * up, failures + per_read * down
            expected, variance = expected + weighted, variance + weighted * (1 - levels[call])
        for place, value in enumerate((ups, reads, successes, failures, expected, variance)):
            sums[place, entry] = value
