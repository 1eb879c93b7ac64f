"""Regions of any width in one pass: score windows, draw regions round the best, and give them q-values."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from numpy import ndarray
from scipy.special import ndtri

from ..._calls.base import Calls
from ..._calls.stripes import Stripe, map_stripes
from ..._genome.chromosomes import make_keys, split_keys
from ..._genome.intervals import Intervals, sliding_windows
from .design import Design
from .pieces import Observer, Pieces
from .projection import TINY
from .regression import DETAILS
from .score import two_sided
from .segments import draw_regions

SIZES = (960, 2400, 9600, 38_400, 153_600, 614_400)
"""Other widths between or below these find no more of the regions of 0.4-4 kb, and add tests."""
MAX_PVALUE = 0.005
"""A window with a larger p-value starts no region."""
BLOCK, BLOCK_CELLS = 2_000_000, 2000
"""The genome is scanned in blocks of this many bases, so that a task needs no calls of another. For more cells,
blocks are shorter in proportion, which bounds a task's memory."""

_MIN_SCORE = float(-ndtri(MAX_PVALUE))  # one-sided, because relabellings give their p-values only after the scan
_OUTSTANDING = 5.0  # a score that a genome's windows seldom reach by chance
_PIECES = 12  # in the narrowest window: with 6, edges are worse
_TOLERANCE = 0.1  # in logits, past the two narrowest widths: at 0, up to 19% of IMR90's unchanged bins are called
_POWER, _EVEN_SHARE = 4, 0.25  # of a window's weight for its p-value: without weights, trends lose 0.05 of their recall


@dataclass(frozen=True)
class _Scan:
    """`leverage` is contrasts x shapes x cells: what the nuisance leaves of each target."""

    design: Design
    observer: Observer
    sizes: Sequence[int]
    block: int
    plain: ndarray
    leverage: ndarray


def default_sizes(n_cells: int, *, non_cpg: bool) -> list[int]:
    """Very many cells show broad differences in narrow windows, and do without those that outgrow their blocks."""
    sizes = SIZES[3:] if non_cpg else SIZES  # mCH differs over gene bodies
    return [size for size in sizes if size <= max(_block(n_cells), sizes[1])]


def _block(n_cells: int) -> int:
    return BLOCK * BLOCK_CELLS // max(n_cells, BLOCK_CELLS)


def scan(
    calls: Calls, observer: Observer, design: Design, sizes: Sequence[int], *, plain: ndarray, n_jobs: int | None
) -> list[tuple[pd.DataFrame, int]]:
    """Each contrast's regions, best first, and its number of tests. `sizes` ascends.

    Scores are relative to the cells' global levels. For the contrasts that `plain` marks, each window is also tested
    as it is, and has the higher of its two scores.

    The columns are `start` and `end` as keys, the `DETAILS` and `shape` of the best shape, `linear` (the difference
    for the first shape), `beyond_global`, `score`, `pvalue` and `qvalue`.
    """
    depths = calls.calls_per_cell[np.argsort(observer.numbers)] + 1.0
    leverage = design.nuisance.residuals(design.targets.reshape(len(depths), -1), depths)
    leverage = leverage.T.reshape(*design.targets.shape[1:], -1).copy()
    task = _Scan(design, observer, sizes, max(_block(len(depths)), *sizes), plain, leverage)
    parts = map_stripes(partial(_scan_stripe, task), calls, stacked=True, n_jobs=n_jobs, progress="Scanning")
    found, results, totals = [], [], [np.zeros(1)] * 3
    for regions, *sums in filter(None, parts):
        found.append(regions)
        totals = [total + more for total, more in zip(totals, sums, strict=True)]
    for tables, (n_tests, all_weights, null) in zip(zip(*found, strict=True), zip(*totals, strict=True), strict=True):
        table = pd.DataFrame({name: np.concatenate([part[name] for part in tables]) for name in tables[0]})
        pvalues, weights = two_sided(table["score"].to_numpy(), null), table.pop("weight").to_numpy()
        if not null.any():
            # Shuffling labels does not change a window's variance, so weights that follow it keep the error rate.
            # So do weights for the two directions that add up to 2. The clearest regions tell which is the commoner.
            clear, rises = table["score"].abs().to_numpy() >= _OUTSTANDING, table["score"].to_numpy() > 0
            share = ((clear & rises).sum() + 1) / (clear.sum() + 2)
            weights = weights * 2 * np.where(rises, share, 1 - share)
            weights = _EVEN_SHARE + (1 - _EVEN_SHARE) * weights * n_tests / (all_weights or 1)
            pvalues = (pvalues / weights).clip(np.finfo(float).tiny)
        table = _joined(table.assign(pvalue=pvalues)[pvalues <= MAX_PVALUE], task)
        table = table.iloc[np.lexsort((-table["score"].abs(), table["pvalue"]))]
        # Every window could have started a false region, but overlapping windows start the same one: by the normal
        # distribution, under half as many arise as p-values promise. The first region does not get that benefit.
        ranks = np.arange(len(table)) * (1 if null.any() else 2) + 1
        qvalues = np.minimum.accumulate((table["pvalue"].to_numpy() * n_tests / ranks)[::-1])[::-1]
        results.append((table.assign(qvalue=qvalues.clip(table["pvalue"], 1)), int(n_tests)))
    return results


def _scan_stripe(task: _Scan, owner: Stripe) -> tuple | None:
    """Of the blocks that start in the stripe: each contrast's regions, tests, summed weights and null counts."""
    chroms, positions = split_keys(np.array([owner.start, owner.stop]))
    start, stop = make_keys(chroms, -(-positions // task.block) * task.block).tolist()
    if start >= stop:
        return None
    stripe = Stripe(owner.calls, start, stop, task.observer.model.margin)
    keys, grain = stripe.sites.keys, max(task.sizes[0] // _PIECES, 1)
    # Each block stands in as a chromosome, so that no window reaches out of it.
    chroms, positions = split_keys(keys)
    blocks = np.cumsum(np.diff(make_keys(chroms, positions // task.block), prepend=-1) > 0)
    places = make_keys(blocks, positions % task.block // grain * grain)
    firsts = np.append(np.flatnonzero(np.diff(places, prepend=-1)), len(keys))
    pieces, places = task.observer.pieces(stripe, firsts), places[firsts[:-1]]
    owned = places[slice(*np.searchsorted(keys[firsts[:-1]], [start, stop]))]
    grids = [sliding_windows(owned, size, size // 3) for size in task.sizes]
    windows = Intervals(*np.searchsorted(places, np.hstack([[grid.starts, grid.ends] for grid in grids])))
    tolerances = _TOLERANCE * (np.arange(len(windows)) >= sum(map(len, grids[:2])))

    fit = task.design.fit(pieces.observe(windows, True, tolerances), _MIN_SCORE)
    relative, tested, null = np.nan_to_num(fit.scores), ~np.isnan(fit.scores), fit.null
    weights, scores, plain = fit.variances.clip(0) ** _POWER, relative, task.plain[:, None]
    if plain.any():
        fit = task.design.fit(pieces.observe(windows, False, tolerances), _MIN_SCORE)
        scores = np.where(plain & (np.abs(fit.scores) > np.abs(relative)), fit.scores, relative)
        tested, null = tested * (1 + plain), null + fit.null * plain
    high = np.flatnonzero((np.abs(scores) >= _MIN_SCORE).any(axis=(1, 2)))
    spans, found = Intervals(keys[firsts[:-1]], keys[firsts[1:] - 1] + 1), []
    for contrast in range(len(plain)):
        own = (array[high, contrast] for array in (scores, relative, weights))
        found.append(_regions(task, contrast, pieces, spans, split_keys(places)[0], windows[high], *own))
    return found, tested.sum(axis=(0, 2)), (weights * tested).sum(axis=(0, 2)), null


def _regions(
    task: _Scan, contrast: int, pieces: Pieces, spans: Intervals, blocks: ndarray, windows: Intervals, *fitted: ndarray
) -> dict[str, ndarray]:
    """One contrast's regions. Those that stand out from the global level are cut out of much wider ones."""
    (scores, relative, weights), powers, plain = fitted, task.observer.model.cells.powers, bool(task.plain[contrast])
    draw = partial(draw_regions, pieces, blocks, windows, task.leverage[contrast], powers[1] - powers[2])
    inner, inner_seeds = draw(relative * (plain & (np.abs(relative) >= _OUTSTANDING)), True)
    outer, outer_seeds = draw(scores * (np.abs(scores) >= _MIN_SCORE), not plain)
    mostly = np.flatnonzero(2 * np.bincount(outer + 1, inner >= 0)[1:] > np.bincount(outer + 1)[1:])
    inner[np.isin(inner, inner[np.isin(outer, mostly)])] = -1
    owners = np.where(inner < 0, outer, inner + len(outer_seeds))
    bounds = np.flatnonzero(np.diff(owners, prepend=-2, append=-2))
    kept = owners[bounds[:-1]] >= 0
    runs, owner = Intervals(bounds[:-1], bounds[1:])[kept], owners[bounds[:-1]][kept]
    window, shape = np.vstack([outer_seeds, inner_seeds])[owner].T
    stands_out, cut = owner >= len(outer_seeds), np.isin(owner, outer[inner >= 0])
    score = np.where(stands_out, relative[window, shape], scores[window, shape])

    design, rows = task.design.only([contrast]), np.arange(len(runs))
    fit = design.fit(pieces.observe(runs, not plain))
    # In sparse data the best run may be too thin to show what was tested. It then takes what is free of its window.
    if len(thin := np.flatnonzero(np.isnan(fit.scores[rows, 0, shape]) & ~cut)):
        runs.ends[thin] = np.clip(windows.ends[window], runs.ends, np.append(runs.starts[1:], len(owners)))[thin]
        runs.starts[thin] = np.clip(windows.starts[window], np.append(0, runs.ends[:-1]), runs.starts)[thin]
        fit.scores[thin], fit.details[thin] = design.fit(pieces.observe(runs[thin], not plain))[:2]
    own, beyond = fit.scores[rows, 0, shape] * np.sign(score), score == relative[window, shape]
    if plain:
        left = design.fit(pieces.observe(runs, True), _MIN_SCORE).scores[rows, 0, shape] * np.sign(score)
        beyond |= left >= _MIN_SCORE
    table = {"start": spans.starts[runs.starts], "end": spans.ends[runs.ends - 1], "shape": shape, "score": score}
    table |= dict(zip(DETAILS, fit.details[rows, 0, shape].T, strict=True), beyond_global=beyond)
    table |= {"linear": fit.details[:, 0, 0, DETAILS.index("difference")], "weight": weights[window, shape]}
    # What is left beside a cut is a region only if it differs by itself.
    kept = np.where(cut, own >= _MIN_SCORE, own >= 0)
    return {name: values[kept & (table["difference"] * np.sign(score) > TINY)] for name, values in table.items()}


def _joined(table: pd.DataFrame, task: _Scan) -> pd.DataFrame:
    """Join what the border of a block has cut: like regions on its two sides, with a small gap for their widths."""
    starts, ends = table["start"].to_numpy(), table["end"].to_numpy()
    kinds = np.column_stack([table["shape"], table["beyond_global"], table["score"] > 0])
    gaps = (np.minimum((ends - starts)[1:], (ends - starts)[:-1]) / _PIECES).clip(task.sizes[0])
    joins = (starts[1:] - ends[:-1] <= gaps) & (kinds[1:] == kinds[:-1]).all(axis=1)
    groups = np.cumsum(np.append(True, ~joins | (np.diff(split_keys(starts)[1] // task.block) != 1)))[: len(table)]
    parts, means = table.groupby(groups), ["mean_group", "mean_reference", "difference", "mean", "linear"]
    sites = table["n_sites_group"] + table["n_sites_reference"]
    result = table.loc[parts["pvalue"].idxmin()].set_axis(np.unique(groups))
    result[means] = table[means].mul(sites / sites.groupby(groups).transform("sum"), axis=0).groupby(groups).sum()
    how = {"start": "min", "end": "max", **dict(zip(DETAILS[2:6], ("max", "max", "sum", "sum"), strict=True))}
    return result.assign(**parts.agg(how))
