"""What each cell shows in each region, and the pass that gives it to a statistic."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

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
from .em import Posteriors
from .noise import Noise, noise_of_tiles

BLOCK_ENTRIES = 2**20
"""Cells x regions that a task works on at once."""

_BYTES_PER_ENTRY = 48  # two layers, as pieces and joined, and residuals
_ROUNDING = 1e-12


@dataclass(frozen=True)
class RegionCells:
    """One entry for each region and cell that covers it, region by region."""

    posteriors: Posteriors
    rows: np.ndarray
    observed: np.ndarray
    """Methylated reads over all reads."""
    calls: Overlaps
    noise: Noise | None
    """None for the published method."""

    def residuals(self, noise: Noise) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each entry's `sum(w (f - m))`, what its cell's curve adds to that, and its variance `sum(w m (1 - m))`."""
        successes, weighted = self.posteriors.successes, noise.weights * noise.levels
        powers = successes + self.posteriors.failures, self.calls.sum(weighted), self.calls.sum(weighted * noise.levels)
        drifts = np.sum([curve[self.rows] * power for curve, power in zip(noise.curves.T, powers, strict=True)], axis=0)
        return successes - powers[1], drifts, powers[1] - powers[2]


Results = tuple[dict[str, np.ndarray], dict[str, np.ndarray], Any]
"""Arrays with a row per region, arrays with a value per entry, and anything else that the caller needs."""
Statistic = Callable[[RegionCells], Results]


@dataclass(frozen=True)
class Regions:
    """Regions with the calls that lie in them. Without a model, the cells' posteriors are the published ones."""

    calls: Calls
    intervals: Intervals
    unit: Unit
    model: NoiseModel | None
    n_jobs: int | None

    def map(
        self, statistic: Statistic, progress: str | None = None
    ) -> tuple[dict[str, np.ndarray], dict[str, csr_matrix], list[tuple[np.ndarray, Any]]]:
        """The statistic's results: by region, as cells x regions, and the rest with its regions' places."""
        advice = "Pass mask_var=, such as mask_var='highly_variable' after scm.pp.highly_variable_sites."
        require_entry_memory(self.calls, self.intervals, _BYTES_PER_ENTRY, "The results", advice)
        task = partial(_run_on_stripe, statistic, self.unit, self.model)
        margin = self.model.margin if self.model else 0
        stripes = map_regions(
            task, self.calls, self.intervals, margin=margin, stacked=True, n_jobs=self.n_jobs, progress=progress
        )
        blocks = [(places[part], *results) for places, parts in stripes for part, results in parts]
        places, tables, pieces, rests = zip(*blocks, strict=True)
        order, shape = np.argsort(np.concatenate(places)), (self.calls.n_cells, len(self.intervals))
        table = {name: np.concatenate([part[name] for part in tables])[order] for name in tables[0]}
        layers = {
            name: assemble([(at, [part.pop(name)]) for at, part in zip(places, pieces, strict=True)], shape, dtype)
            for name, dtype in [(name, piece.values.dtype) for name, piece in pieces[0].items()]
        }
        return table, layers, list(zip(places, rests, strict=True))

    def posteriors(self) -> np.ndarray:
        """(a, b) x cells, of each cell's Beta(a, b) in the first region; 0 for a cell that does not cover it."""
        return np.stack([layer[:, [0]].toarray().ravel() for layer in self.map(_beta_parameters)[1].values()])


def _beta_parameters(cells: RegionCells) -> Results:
    return {}, {"a": cells.posteriors.successes + 1, "b": cells.posteriors.failures + 1}, None


def published_posteriors(
    n_sites: np.ndarray, methylated: np.ndarray, total: np.ndarray, squares: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A - 1 and b - 1 of Beta(a, b), with the prior that Luo et al. fit by moments, or else a flat one.

    `squares` is the sum of x^2 / n over the cell's sites.
    """
    mean = methylated / total
    binomial = mean * (1 - mean)
    spread = n_sites / np.maximum(n_sites - 1, 1) * (squares / total - mean**2)
    excess = spread - binomial / n_sites / total
    fitted = (n_sites > 1) & (spread > _ROUNDING) & (excess > _ROUNDING) & (binomial - spread > _ROUNDING)
    strength = np.divide(binomial - spread, excess, out=np.full(len(mean), 2.0), where=fitted)
    alpha = np.where(fitted, strength * mean, 1)
    return methylated + (alpha - 1), total - methylated + (strength - alpha - 1)


def _run_on_stripe(
    statistic: Statistic, unit: Unit, model: NoiseModel | None, stripe: Stripe, regions: Intervals
) -> list[tuple[slice, Any]]:
    tile = in_unit(stripe.stack(), unit)
    noise = noise_of_tiles(model, stripe)(tile) if model else None
    most_cells = min(len(tile.rows), len(tile.keys) * regions.depth // len(regions) + 1)
    return [
        (part, _run(statistic, find_overlaps(tile, regions[part]), part.stop - part.start, noise))
        for part in groups_within(np.full(len(regions), most_cells), BLOCK_ENTRIES)
    ]


def _run(statistic: Statistic, by_cell: Overlaps, n_regions: int, noise: Noise | None) -> Any:
    tile = by_cell.tile
    shape = len(tile.rows), n_regions
    places = csr_matrix((np.arange(len(by_cell.region)), by_cell.region, by_cell.indptr), shape=shape).tocsc()
    calls = replace(by_cell, first=by_cell.first[places.data], stop=by_cell.stop[places.data])
    methylated, total = calls.sum(tile.methylated), calls.sum(tile.total)
    if noise:
        successes = calls.sum(noise.weights * tile.share)
        counts = successes, np.maximum(calls.sum(noise.weights) - successes, 0)
    else:
        counts = published_posteriors(calls.n_sites, methylated, total, calls.sum(tile.methylated * tile.share))
    posteriors = Posteriors(places.indptr.astype(np.int64), *counts)
    table, entries, rest = statistic(
        RegionCells(posteriors, tile.rows[places.indices], methylated / total, calls, noise)
    )
    pieces = {
        name: Piece.of(tile.rows, csc_matrix((values, places.indices, places.indptr), shape=shape).tocsr())
        for name, values in entries.items()
    }
    return table, pieces, rest
