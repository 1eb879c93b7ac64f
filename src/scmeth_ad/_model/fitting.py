"""Fitting the model: the site level and the dependence on a sample of the calls, and the cell level on all of them."""

from dataclasses import replace
from functools import partial

import numpy as np

from .._calls.base import Calls, index_tiles
from .._calls.stripes import Stripe, map_stripes
from .._genome.chromosomes import make_keys
from .._genome.sites import SiteSums
from .._support.parallel import map_ordered
from . import cells
from .cells import CellLevels
from .dependence import FAR, Dependence, add_pairs, empty_pairs
from .noise import NoiseModel
from .sites import HALF_WIDTH, SitePrior, site_table

# The size of the sample sets only how exactly six numbers are estimated.
_SAMPLED_CALLS, _SAMPLED_CELLS, _SAMPLED_PER_CELL, _SAMPLED_SITES, _N_RANGES = 2**19, 2**9, 2**12, 2**15, 16


def fit_model(calls: Calls, order: np.ndarray, *, n_jobs: int | None) -> NoiseModel:
    """`order` ranks the cells in a way that does not depend on their rows, so that the fit does not either."""
    few = calls
    if calls.n_cells > _SAMPLED_CELLS:
        few = calls.take(order[np.arange(_SAMPLED_CELLS) * calls.n_cells // _SAMPLED_CELLS])
        order = np.arange(_SAMPLED_CELLS)
    run = partial(map_ordered, items=sampled_ranges(few, order), n_jobs=n_jobs, cluster=calls.on_disk)
    halves = np.hstack(list(run(partial(_predict_sites, few, np.argsort(order) % 4 == 1))))
    sites = SitePrior.fit(halves[:4], halves[4], halves[5])
    dependence = Dependence.fit(sum(run(partial(_sum_pairs, few, sites)), empty_pairs()))
    levels = CellLevels.fit(_cell_sums(calls, sites, dependence, n_jobs))
    # The pairs were taken before the cells' levels were known, and those make all calls of a cell agree.
    local = max(dependence.local - levels.explained, 0) / max(1 - levels.explained, dependence.local, 1e-9)
    return NoiseModel(sites, replace(dependence, local=float(f"{local:.3g}")), levels)


def for_new_cells(model: NoiseModel, calls: Calls, *, n_jobs: int | None) -> NoiseModel:
    """The same priors and dependence, with the levels of other cells. Their own calls give the site levels."""
    sums = _cell_sums(calls, model.sites, model.dependence, n_jobs)
    return NoiseModel(model.sites, model.dependence, CellLevels.fit(sums, model.cells.prior))


def sampled_ranges(calls: Calls, order: np.ndarray) -> list[tuple[int, int]]:
    """Ranges of keys, spread evenly over the deepest cell's calls. They are the same in memory and in a store."""
    deepest = calls.take(order[[calls.calls_per_cell[order].argmax()]])
    end = int(make_keys(max(1, len(calls.genome.names)), 0))
    keys = np.concatenate([np.zeros(1, np.int64), *(tile.keys for tile in deepest.tiles(0, end)), [end]])
    share = min(1.0, max(_SAMPLED_CALLS / max(calls.n_calls, 1), _SAMPLED_PER_CELL / len(keys)))
    firsts = np.arange(_N_RANGES)
    starts, stops = (keys[((len(keys) - 1) * at / _N_RANGES).astype(int)].tolist() for at in (firsts, firsts + share))
    return list(zip(starts, stops, strict=True))


def _predict_sites(calls: Calls, held_out: np.ndarray, keys: tuple[int, int]) -> np.ndarray:
    """At some sites of the held-out cells: the other cells' `site_table`, then their own number and summed shares."""
    stripe = Stripe(calls, *keys)
    index = index_tiles(stripe.tiles())
    known, other = (
        SiteSums.of(index, (tile.take(np.flatnonzero(side[tile.rows])) for tile in stripe.tiles()))
        for side in (~held_out, held_out)
    )
    tested = np.flatnonzero(other.n_cells)
    tested = tested[:: len(tested) * _N_RANGES // _SAMPLED_SITES + 1]
    return np.vstack([site_table(known)[:, tested], other.n_cells[tested], other.share_sum[tested]])


def _sum_pairs(calls: Calls, sites: SitePrior, keys: tuple[int, int]) -> np.ndarray:
    stripe, pairs = Stripe(calls, *keys, FAR + HALF_WIDTH), empty_pairs()
    levels = sites.levels(site_table(stripe.sites))
    for tile in stripe.tiles():
        add_pairs(tile, levels[stripe.sites.index.number(tile.keys)], *keys, pairs)
    return pairs


def _cell_sums(calls: Calls, sites: SitePrior, dependence: Dependence, n_jobs: int | None) -> np.ndarray:
    task = partial(_sum_cells, sites, dependence)
    parts = map_stripes(task, calls, margin=FAR, n_jobs=n_jobs, progress="Cell levels")
    return sum(parts, np.zeros((calls.n_cells, cells.N_SUMS)))


def _sum_cells(sites: SitePrior, dependence: Dependence, stripe: Stripe) -> np.ndarray:
    keys, table = stripe.sites.keys, site_table(stripe.sites)
    # A cell's sex must not move its level.
    owned = (keys >= stripe.start) & (keys < stripe.stop) & stripe.calls.is_autosomal(keys)
    of_sites = np.column_stack([sites.levels(table), sites.leverages(table), owned])
    sums = np.zeros((stripe.calls.n_cells, cells.N_SUMS))
    for tile in stripe.tiles():
        cells.add_sums(
            tile, of_sites.take(stripe.sites.index.number(tile.keys), axis=0), dependence.call_weights(tile), sums
        )
    return sums
