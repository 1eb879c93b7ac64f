"""What each cell says about each region: the input of the mixture and of the variance between cells."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Literal

import numpy as np
from anndata import AnnData
from scipy.sparse import csc_matrix, csr_matrix

from .._calls.base import index_tiles
from .._calls.counting import Unit, require_entry_memory
from .._calls.matrices import Piece, assemble
from .._calls.stripes import Stripe, map_regions, map_stripes
from .._data.calls import get_calls, has_calls
from .._data.counts import count_unit, get_counts, variable_intervals
from .._data.layers import layer_tiles, require_counts
from .._data.record import step_parameters
from .._data.selection import has_coordinates
from .._genome.chromosomes import Genome
from .._genome.intervals import Intervals
from .._genome.overlaps import Overlaps, find_overlaps
from .._genome.sites import SiteSums
from .._genome.spans import groups_within
from .._genome.tile import Tile, stack
from .._stats import discount as discounts
from .._stats.discount import Discount
from .._stats.mixture import Posteriors
from .._stats.posterior import posterior_counts, prior_strength
from .._support.memory import require_memory
from .._support.parallel import map_ordered

Method = Literal["calibrated", "published"]
METHODS = ("calibrated", "published")

BLOCK_ENTRIES = 2**20
"""Cells x regions that a task works on at once."""
_BYTES_PER_ENTRY = 48  # two layers, as pieces and joined, and residuals
_ADVICE = "Pass mask_var=, such as mask_var='highly_variable' after scm.pp.highly_variable_sites."


@dataclass(frozen=True)
class Credit:
    """The worth in independent reads and the expected level of each call."""

    weights: np.ndarray
    levels: np.ndarray
    discount: Discount

    @cached_property
    def expected(self) -> np.ndarray:
        return self.weights * discounts.LEVELS[self.levels]

    @cached_property
    def variances(self) -> np.ndarray:
        return self.expected * (1 - discounts.LEVELS[self.levels])


@dataclass(frozen=True)
class Evidence:
    """One entry for each region and cell that covers it, region by region."""

    posteriors: Posteriors
    rows: np.ndarray
    observed: np.ndarray
    """Methylated reads over all reads."""
    calls: Overlaps
    """Each entry's calls. Without calls, its count stands for one."""
    credit: Credit | None
    """None for the published method."""

    def residual_sums(self, credit: Credit) -> tuple[np.ndarray, np.ndarray]:
        """Each entry's weighted calls less their levels, and the variance of that in identical cells."""
        expected = self.calls.sum(credit.expected)
        return self.posteriors.successes - expected, self.calls.sum(credit.variances)


Results = tuple[Mapping[str, np.ndarray], Mapping[str, np.ndarray], Any]
"""Arrays with a row per region, arrays with a value per entry, and anything else that the caller needs."""
Statistic = Callable[[Evidence], Results]
_Block = tuple[Mapping[str, np.ndarray], dict[str, Piece], Any]


def estimate_discount(adata: AnnData, *, n_jobs: int | None) -> Discount:
    """From all calls, or else from all variables' counts, whichever variables are then fitted."""
    if _works_from_calls(adata):
        task = partial(_sum_stripe, count_unit(adata))
        parts = map_stripes(task, get_calls(adata), margin=discounts.MARGIN, n_jobs=n_jobs, progress="Agreement")
        return discounts.discount_of_calls(*_added(parts))
    counts = get_counts(adata, n_jobs=n_jobs)

    def sum_block(block: slice) -> tuple[np.ndarray, np.ndarray]:
        tile = stack(layer_tiles(*counts, block.start, block.stop))
        levels = discounts.count_levels(tile, block.stop - block.start)
        return discounts.count_sums(tile, levels, 2 * (tile.keys + block.start) >= adata.n_vars)

    def spread_block(block: slice) -> np.ndarray:
        tile = stack(layer_tiles(*counts, block.start, block.stop))
        return discounts.count_spreads(tile, block.stop - block.start, discount)

    blocks = _column_blocks(*counts)
    discount = discounts.discount_of_counts(*_added(map_ordered(sum_block, blocks, n_jobs=n_jobs)))
    return discounts.with_background(discount, np.concatenate(list(map_ordered(spread_block, blocks, n_jobs=n_jobs))))


def require_layer_memory(adata: AnnData, columns: np.ndarray, what: str) -> None:
    """Refuse two layers with an entry for each covered cell at these columns, if they would not fit."""
    if _works_from_calls(adata):
        calls = get_calls(adata)
        require_entry_memory(calls, variable_intervals(adata, calls, columns), _BYTES_PER_ENTRY, what, _ADVICE)
    else:
        require_memory(_BYTES_PER_ENTRY * max(layer.nnz for layer in get_counts(adata, columns)), what, _ADVICE)


def map_evidence(
    statistic: Statistic,
    adata: AnnData,
    columns: np.ndarray,
    discount: Discount | None,
    *,
    n_jobs: int | None = None,
    progress: str | None = None,
) -> tuple[dict[str, np.ndarray], dict[str, csr_matrix], list[tuple[np.ndarray, Any]]]:
    """A statistic's results: with a row for each of `columns`, as layers, and the rest with its places in `columns`.

    Without a discount the evidence is the published posterior. The statistic must pickle.
    """
    blocks: list[tuple[np.ndarray, _Block]] = []
    if _works_from_calls(adata):
        calls = get_calls(adata)
        task = partial(_run_on_stripe, statistic, count_unit(adata), discount)
        regions = variable_intervals(adata, calls, columns)
        margin = discounts.MARGIN if discount else 0
        stripes = map_regions(task, calls, regions, margin=margin, stacked=True, n_jobs=n_jobs, progress=progress)
        for places, of_stripe in stripes:
            blocks += [(places[part], block) for part, block in of_stripe]
    else:
        counts = get_counts(adata, columns, n_jobs=n_jobs)
        parts = _column_blocks(*counts)
        found = map_ordered(
            partial(_run_on_counts, statistic, discount, counts), parts, n_jobs=n_jobs, progress=progress
        )
        blocks += [(np.arange(part.start, part.stop), block) for part, block in zip(parts, found, strict=True)]
    order = np.argsort(np.concatenate([places for places, _ in blocks]))
    first_table, first_pieces, _ = blocks[0][1]
    table = {name: np.concatenate([block[0][name] for _, block in blocks])[order] for name in first_table}
    dtypes = {name: piece.values.dtype for name, piece in first_pieces.items()}
    layers = {
        name: assemble([(columns[places], [block[1].pop(name)]) for places, block in blocks], adata.shape, dtype)
        for name, dtype in dtypes.items()
    }
    return table, layers, [(places, block[2]) for places, block in blocks]


def region_posteriors(adata: AnnData, column: int) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's Beta(a, b) in one variable, as the last mixture saw it."""
    step = step_parameters(adata, "beta_mixture")
    discount = Discount(step["agreement"], step["drift"], np.zeros(adata.n_obs)) if "agreement" in step else None
    rows, cells = map_evidence(_posteriors, adata, np.array([column]), discount)[2][0][1]
    a, b = np.ones((2, adata.n_obs))
    a[rows], b[rows] = cells.successes + 1, cells.failures + 1
    return a, b


def _posteriors(evidence: Evidence) -> Results:
    return {}, {}, (evidence.rows, evidence.posteriors)


def variable_places(adata: AnnData, columns: np.ndarray) -> Intervals:
    """Where the variables lie. Without coordinates they are taken to be in order, each near its next few."""
    if has_coordinates(adata):
        return Intervals.from_frame(adata.var.iloc[columns], Genome.of(adata.var["chrom"].unique()))
    starts = columns * (discounts.MARGIN // 8)
    return Intervals(starts, starts + 1)


def cell_order(adata: AnnData) -> np.ndarray:
    """An order for random draws that stays the same when the cells are shuffled."""
    return np.argsort(adata.obs_names.to_numpy(dtype=str), kind="stable")


def on_all_variables(values: np.ndarray, columns: np.ndarray, n_vars: int) -> np.ndarray:
    """Rows for all variables. Those that were left out get NaN, 0 or False."""
    result = np.full((n_vars, *values.shape[1:]), np.nan if values.dtype.kind == "f" else 0, dtype=values.dtype)
    result[columns] = values
    return result


def _works_from_calls(adata: AnnData) -> bool:
    require_counts(adata)
    return has_calls(adata)


def _added(parts: Iterator[tuple[np.ndarray, np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
    moments, halves = next(parts)
    for more_moments, more_halves in parts:
        moments += more_moments
        halves += more_halves
    return moments, halves


def _in_unit(tile: Tile, unit: Unit) -> Tile:
    return tile if unit == "reads" else tile.by_majority()


def _site_levels(stripe: Stripe, unit: Unit) -> tuple[SiteSums, np.ndarray]:
    if unit == "reads":
        sites = stripe.sites
    else:
        index = index_tiles(map(Tile.by_majority, stripe.tiles()))
        sites = SiteSums.of(index, map(Tile.by_majority, stripe.tiles()))
    return sites, discounts.site_levels(sites)


def _sum_stripe(unit: Unit, stripe: Stripe) -> tuple[np.ndarray, np.ndarray]:
    sites, levels = _site_levels(stripe, unit)
    pairs, halves = np.zeros((3, 2, len(discounts.DISTANCES) - 1)), np.zeros((stripe.calls.n_cells, 2, 2))
    for tile in map(partial(_in_unit, unit=unit), stripe.tiles()):
        discounts.add_call_sums(tile, sites, levels, (stripe.start, stripe.stop), pairs, halves)
    return pairs, halves


def _run_on_stripe(
    statistic: Statistic, unit: Unit, discount: Discount | None, stripe: Stripe, regions: Intervals
) -> list[tuple[slice, _Block]]:
    tile, credit = _in_unit(stripe.stack(), unit), None
    if discount:
        sites, levels = _site_levels(stripe, unit)
        credit = Credit(discounts.call_weights(tile, discount), levels[sites.index.number(tile.keys)], discount)
    most_cells = min(len(tile.rows), len(tile.keys) * regions.depth // len(regions) + 1)
    return [
        (part, _run(statistic, find_overlaps(tile, regions[part]), part.stop - part.start, credit))
        for part in groups_within(np.full(len(regions), most_cells), BLOCK_ENTRIES)
    ]


def _column_blocks(methylated: csr_matrix, unmethylated: csr_matrix) -> list[slice]:
    entries = methylated.getnnz(axis=0) + unmethylated.getnnz(axis=0)
    return groups_within(entries + 1, BLOCK_ENTRIES // 2)


def _run_on_counts(
    statistic: Statistic, discount: Discount | None, counts: tuple[csr_matrix, csr_matrix], block: slice
) -> _Block:
    tile, n_regions = stack(layer_tiles(*counts, block.start, block.stop)), block.stop - block.start
    credit = None
    if discount:
        credit = Credit(discounts.count_weights(tile, discount), discounts.count_levels(tile, n_regions), discount)
    entries = np.arange(len(tile.keys))
    return _run(statistic, Overlaps(tile, tile.indptr, tile.keys, entries, entries + 1), n_regions, credit)


def _run(statistic: Statistic, by_cell: Overlaps, n_regions: int, credit: Credit | None) -> _Block:
    tile = by_cell.tile
    shape = len(tile.rows), n_regions
    places = csr_matrix((np.arange(len(by_cell.region)), by_cell.region, by_cell.indptr), shape=shape).tocsc()
    order = places.data
    calls = replace(by_cell, first=by_cell.first[order], stop=by_cell.stop[order])
    methylated, total = calls.sum(tile.methylated), calls.sum(tile.total)
    if credit:
        successes = calls.sum(credit.weights * tile.share)
        failures = np.maximum(calls.sum(credit.weights) - successes, 0)
    else:
        strength = prior_strength(calls.n_sites, methylated, total, calls.sum(tile.methylated * tile.share))
        successes, failures = posterior_counts(methylated, total, strength)
    posteriors = Posteriors(places.indptr.astype(np.int64), successes, failures)
    table, entries, rest = statistic(Evidence(posteriors, tile.rows[places.indices], methylated / total, calls, credit))
    pieces = {
        name: Piece.of(tile.rows, csc_matrix((values, places.indices, places.indptr), shape=shape).tocsr())
        for name, values in entries.items()
    }
    return table, pieces, rest
