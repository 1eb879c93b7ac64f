"""The pass over the calls: what each pair of cells has in common at the CpGs that both cover."""

from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np
from scipy.spatial.distance import squareform

from ..._calls import stripes
from ..._calls.base import Calls
from ..._calls.stripes import Stripe
from ..._genome.chromosomes import make_keys, split_keys
from ..._genome.spans import offsets
from ..._model.noise import Expectation, NoiseModel
from ..._support.checks import TooLittleDataError
from ..._support.jit import kernel
from ..._support.parallel import map_ordered

N_STRETCHES = 32
"""Parts of the genome that are summed apart, to measure the noise and to be resampled."""
WINDOW = 2**17
"""A cell's own level is taken out in windows of this many bases: less than a domain, and ten calls at 1% coverage."""
STABLE = 0.2
"""A site is stable if its level in the other cells is this close to 0 or 1."""

_FEWEST_SHARED = 100
_SLOPE_RIDGE = 0.5
"""The summed squares of the levels of about seven calls: fewer cannot show a slope."""


@dataclass(frozen=True)
class PairSums:
    """Sums over shared CpGs, for pairs in the order of `scipy.spatial.distance.squareform`.

    `products` is stretches x pairs, and `weights` their summed weights. `domain_depths` is how far each cell lies above
    the others in the windows where cells differ. `stable` is cells x (unmethylated, methylated sites) x (calls against
    the other cells, all calls).
    """

    products: np.ndarray
    weights: np.ndarray
    domain_depths: np.ndarray
    stable: np.ndarray

    @property
    def epimutation_rates(self) -> np.ndarray:
        """The geometric mean of the rates of gain and of loss, in which a shift of the global level cancels."""
        against, seen = self.stable[..., 0], self.stable[..., 1]
        rates = np.sqrt(((against + 0.5) / (seen + 1)).prod(axis=1))
        return np.where((seen > 0).all(axis=1), rates, np.nan).round(7)

    def comparable(self) -> tuple[np.ndarray, "PairSums"]:
        """A mask of the cells that share enough calls with the others, and the sums among these."""
        kept = squareform(self.weights).sum(axis=1) >= _FEWEST_SHARED
        if kept.all():
            return kept, self
        pairs = squareform(np.outer(kept, kept), checks=False)
        return kept, PairSums(self.products[:, pairs], self.weights[pairs], self.domain_depths[kept], self.stable[kept])


def sum_pairs(calls: Calls, model: NoiseModel, chroms: np.ndarray, *, n_jobs: int | None) -> PairSums:
    """`chroms` is a mask of the chromosomes to use."""
    stretches = _stretches(calls, chroms)
    n_pairs = calls.n_cells * (calls.n_cells - 1) // 2
    products, weights = np.empty((len(stretches), n_pairs), np.float32), np.zeros(n_pairs)
    of_cells = np.zeros((calls.n_cells, 6))
    task = partial(_sum_stretch, calls, model, chroms)
    results = map_ordered(task, stretches, n_jobs=n_jobs, cluster=calls.on_disk, progress="Comparing cells")
    for number, (pairs, cells) in enumerate(results):
        products[number] = pairs[:, 0]
        weights += pairs[:, 1]
        of_cells += cells
    depths = of_cells[:, 4] / np.maximum(of_cells[:, 5], 1e-12)
    return PairSums(products, weights, depths, of_cells[:, :4].reshape(-1, 2, 2))


def _stretches(calls: Calls, chroms: np.ndarray) -> list[list[int]]:
    """For each stretch, the keys that cut it into stripes of whole windows. They are the same in memory and on disk."""
    end = int(make_keys(max(1, len(chroms)), 0))
    deepest = calls.take(np.argsort(-calls.calls_per_cell, kind="stable")[:4])
    keys = np.sort(np.concatenate([np.empty(0, np.int64), *(tile.keys for tile in deepest.tiles(0, end))]))
    keys = keys[chroms[split_keys(keys)[0]]] // WINDOW * WINDOW
    if len(np.unique(keys)) < 4:
        raise TooLittleDataError("A lineage needs calls along at least half a megabase, on the chromosomes in use.")
    n_stripes = N_STRETCHES * -(-3 * calls.n_calls // (N_STRETCHES * stripes.HELD_CALLS))
    n_stripes = min(n_stripes, N_STRETCHES * len(keys))
    cuts = np.concatenate([[0], keys[np.arange(1, n_stripes) * len(keys) // n_stripes], [end]])
    step = n_stripes // N_STRETCHES
    parts = (np.unique(cuts[first : first + step + 1]).tolist() for first in range(0, n_stripes, step))
    return [part for part in parts if len(part) > 1]


def _sum_stretch(calls: Calls, model: NoiseModel, chroms: np.ndarray, cuts: list[int]) -> tuple[np.ndarray, np.ndarray]:
    pairs, cells = np.zeros((calls.n_cells * (calls.n_cells - 1) // 2, 2)), np.zeros((calls.n_cells, 6))
    for start, stop in pairwise(cuts):
        _add_stripe(Stripe(calls, start, stop, model.margin), model, chroms, pairs, cells)
    return pairs, cells


def _add_stripe(stripe: Stripe, model: NoiseModel, chroms: np.ndarray, pairs: np.ndarray, cells: np.ndarray) -> None:
    keys, expectation = stripe.sites.keys, Expectation(model, stripe)
    owned = (keys >= stripe.start) & (keys < stripe.stop) & chroms[split_keys(keys)[0]]
    if not owned.any():
        return
    windows = np.cumsum(np.diff(keys // WINDOW, prepend=-1) > 0) - 1
    cpgs = np.where(owned, number_cpgs(keys), -1)
    support = expectation.table[1] + model.sites.neighbour_weight
    by_window = np.zeros((len(cells), windows[-1] + 1, 3))
    spans, parts, n_entries = np.zeros((len(cells), 2), np.int64), [], 0
    for tile in stripe.tiles():
        calls = expectation.describe(tile)
        sites = cpgs, windows, expectation.levels, support
        indptr, entry_cpgs = np.zeros_like(tile.indptr), np.empty(len(tile.keys), np.uint32)
        values = np.empty((len(tile.keys), 2), np.float32)
        described = calls.sites, tile.share, calls.weights, calls.residuals
        _prepare(tile.rows, tile.indptr, *described, *sites, indptr, entry_cpgs, values, by_window, cells)
        spans[tile.rows] = n_entries + np.column_stack([indptr[:-1], indptr[1:]])
        parts.append((entry_cpgs[: indptr[-1]], values[: indptr[-1]]))
        n_entries += indptr[-1]
    entry_cpgs, values = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
    firsts = offsets(np.bincount(entry_cpgs)).astype(np.uint64)
    listed = np.empty(n_entries, np.uint16), np.empty_like(values)
    _add_products(spans, entry_cpgs, values, firsts, firsts.copy(), *listed, pairs)

    weights, sums, squares = by_window.transpose(2, 0, 1)
    total = np.maximum(weights.sum(axis=0), 1e-12)
    noise = np.count_nonzero(weights, axis=0) * squares.sum(axis=0) / total
    variances = ((sums**2 / np.maximum(weights, 1e-12)).sum(axis=0) - noise).clip(0) / total
    cells[:, 4] += sums @ variances
    cells[:, 5] += weights @ variances


def number_cpgs(keys: np.ndarray) -> np.ndarray:
    """For ascending keys, the number of each one's CpG. Keys a base apart are its two strands, in one window."""
    places = np.arange(len(keys))
    follows = (np.diff(keys, prepend=-2) == 1) & (keys % WINDOW > 0)
    in_run = places - np.maximum.accumulate(np.where(follows, 0, places))
    return np.cumsum(in_run % 2 == 0) - 1


@kernel
def _prepare(
    rows: np.ndarray,
    indptr: np.ndarray,
    sites: np.ndarray,
    shares: np.ndarray,
    weights: np.ndarray,
    residuals: np.ndarray,
    cpgs: np.ndarray,
    windows: np.ndarray,
    levels: np.ndarray,
    support: np.ndarray,
    out_indptr: np.ndarray,
    out_cpgs: np.ndarray,
    out_values: np.ndarray,
    by_window: np.ndarray,
    cells: np.ndarray,
) -> None:
    """For each cell and CpG, w r and w (1 - h): r is what a line on the window's levels leaves, at leverage h."""
    n_out = 0
    for cell in range(len(rows)):
        row, first, previous = rows[cell], indptr[cell], -1
        while first < indptr[cell + 1]:
            window, stop = windows[sites[first]], first
            total = level_sum = level_squares = residual_sum = cross = squares = 0.0
            while stop < indptr[cell + 1] and windows[sites[stop]] == window:
                level, weight, residual = levels[sites[stop]], weights[stop], residuals[stop]
                total, level_sum = total + weight, level_sum + weight * level
                level_squares, cross = level_squares + weight * level * level, cross + weight * level * residual
                residual_sum, squares = residual_sum + weight * residual, squares + weight * residual * residual
                stop += 1
            if cpgs[sites[first]] >= 0:
                by_window[row, window, 0], by_window[row, window, 1] = total, residual_sum
                by_window[row, window, 2] = squares
                middle, mean, per_weight = level_sum / total, residual_sum / total, 1 / total
                per_square = 1 / (level_squares - middle * level_sum + _SLOPE_RIDGE)
                slope = (cross - middle * residual_sum) * per_square
                for call in range(first, stop):
                    site, weight, share = sites[call], weights[call], shares[call]
                    apart = levels[site] - middle
                    if cpgs[site] != previous:
                        previous = out_cpgs[n_out] = cpgs[site]
                        out_values[n_out, 0] = out_values[n_out, 1] = 0
                        n_out += 1
                    out_values[n_out - 1, 0] += weight * (residuals[call] - mean - slope * apart)
                    out_values[n_out - 1, 1] += weight * max(1 - weight * (per_weight + apart * apart * per_square), 0)
                    others, n_others = levels[site] * support[site] - share, support[site] - 1
                    if others < STABLE * n_others:
                        cells[row, 0] += weight * share
                        cells[row, 1] += weight
                    elif others > (1 - STABLE) * n_others:
                        cells[row, 2] += weight * (1 - share)
                        cells[row, 3] += weight
            first = stop
        out_indptr[cell + 1] = n_out


@kernel
def _add_products(
    spans: np.ndarray,
    cpgs: np.ndarray,
    values: np.ndarray,
    firsts: np.ndarray,
    stops: np.ndarray,
    listed_cells: np.ndarray,
    listed_values: np.ndarray,
    pairs: np.ndarray,
) -> None:
    # From the last cell to the first, each meets those already listed at its CpGs. Its row of sums stays in the cache.
    n_cells = len(spans)
    row = np.zeros((n_cells, 2))
    for cell in range(n_cells - 1, -1, -1):
        for entry in range(np.uint64(spans[cell, 0]), np.uint64(spans[cell, 1])):
            cpg, value, weight = cpgs[entry], values[entry, 0], values[entry, 1]
            stop = stops[cpg]
            for other in range(firsts[cpg], stop):
                partner = listed_cells[other]
                row[partner, 0] += value * listed_values[other, 0]
                row[partner, 1] += weight * listed_values[other, 1]
            listed_cells[stop], listed_values[stop, 0], listed_values[stop, 1] = cell, value, weight
            stops[cpg] = stop + np.uint64(1)
        before = cell * n_cells - cell * (cell + 3) // 2 - 1
        for later in range(cell + 1, n_cells):
            pairs[before + later, 0] += row[later, 0]
            pairs[before + later, 1] += row[later, 1]
            row[later, 0] = row[later, 1] = 0
