"""Finding the regions in which cells differ: candidates, rescoring, and a scan of the genome."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.sparse import csr_matrix

from ..._calls.base import Calls
from ..._genome.intervals import Intervals
from ..._model.cells import level_split
from ..._model.noise import NoiseModel
from ..._support.checks import TooLittleDataError
from ..._support.parallel import map_ordered
from ..embedding.entries import with_data
from ..selection import top
from .candidates import Windows, rate_windows, window_sums
from .fragments import FragmentSource
from .rescoring import N_FOLDS, STRUCTURE_THRESHOLD, Block, Rescoring, Round
from .scan import PRIOR_CELLS, Guide, folds_of, scan
from .variance_scan import FEWEST_REGIONS, PUBLISHED_WIDTH, VARIABLE_SHARE, merge_best

WIDTHS = 500, 2_000, 16_000, 128_000
"""Of the windows that are tried. Broad differences show over a wide range of widths, so those lie further apart."""

_CLEAR = 3
"""Axes of this strength place many cells well enough to pick regions by. Few cells need more."""
_HELD_ENTRIES = 2**20
"""Cells x windows that are held for each width, at first."""


@dataclass(frozen=True)
class Discovery:
    """Regions in genomic order, and how they were found among `n_windows` covered windows of all widths.

    `replication` is the z-score for local structure, and `level_split` that for groups of global levels. `widths` are
    those of the windows that showed the `n_comps` axes best.
    """

    regions: Intervals
    scores: np.ndarray
    n_windows: int
    level_split: float
    replication: float = 0.0
    n_comps: int = 0
    widths: tuple[int, ...] = ()

    @property
    def structure_found(self) -> bool:
        return max(self.replication, self.level_split) > STRUCTURE_THRESHOLD


def discover(
    calls: Calls,
    model: NoiseModel,
    *,
    widths: Sequence[int],
    chroms: np.ndarray,
    batches: np.ndarray,
    order: np.ndarray,
    min_cells: int,
    fdr: float | None,
    rng: np.random.Generator,
    n_jobs: int | None,
) -> Discovery:
    """Search the chromosomes of a mask. With `fdr=None`, only test for structure.

    The search is iterative and has random steps, so it takes the cells in `order`, which does not depend on their rows.
    """
    source = FragmentSource(calls, model, chroms, widths, n_jobs)
    rated = [windows for windows in rate_windows(source, widths, batches, min_cells) if len(windows)]
    if not rated:
        raise TooLittleDataError(
            f"No window of {widths[-1]:,} bases outside exclude_chroms is covered by {min_cells} of the "
            f"{calls.n_cells:,} cells. Lower min_cells, raise size, or pass exclude_chroms=None."
        )
    rated = [windows for windows in rated if len(windows) >= 12 * N_FOLDS] or rated[:1]
    plain = min(rated, key=lambda windows: abs(np.log(windows.width / PUBLISHED_WIDTH)))
    levels = model.cells.global_levels
    levels = levels - (np.bincount(batches, levels) / np.bincount(batches))[batches] + levels.mean()
    found = Discovery(*merge_best(plain.intervals, plain.zscores), sum(map(len, rated)), level_split(levels)[1])
    hint = levels[order] if found.structure_found else None
    if len(plain) < N_FOLDS:
        return found
    n_segments = N_FOLDS * int(np.clip(len(plain) // 2000, 1, 4))
    edges = plain.starts[np.arange(1, n_segments) * len(plain) // n_segments]
    # A window that reached into the next fold would share calls with it, and replicate its noise.
    rated = [w[np.searchsorted(edges, w.starts, "right") == np.searchsorted(edges, w.starts + w.width)] for w in rated]

    best = None
    for is_first, held in zip((True, False), _choices(rated), strict=False):
        sums = list(zip(held, window_sums(source, held), strict=True))
        made = list(map_ordered(partial(_blocks, model, edges, batches, order), sums, n_jobs=n_jobs))
        del sums
        search = Rescoring(list(zip(*(blocks for blocks, _ in made), strict=True)), batches[order], rng, n_jobs)
        # In small data one fold says little, and trying all of them costs little. Thin differences show at once.
        n_folds = int(np.clip(4 * _HELD_ENTRIES // (1 + sum(w.n_cells.sum() for w in held)), 3, N_FOLDS))
        replication = search.find_structure(hint, n_folds=n_folds if is_first else 1, n_rounds=13 if is_first else 1)
        found = replace(found, replication=max(found.replication, replication))
        if replication > STRUCTURE_THRESHOLD:
            if fdr is None:
                break
            settled = search.settle()
            best = max(settled, best or settled, key=lambda done: done.strengths.max())
            if best.strengths.max() > _CLEAR / 2:
                break
    if best is None or fdr is None:
        return found
    guides, parts = _guides(search, best, [windows.width for windows in held], np.argsort(order), source.grid), []
    for guide, (regions, scores, decoys) in zip(guides, scan(source, guides, edges, made[0][1]), strict=True):
        count = len(scores) if guide.is_thin else _worth_keeping(scores, decoys, guide.n_comps, fdr)
        parts.append((regions.starts[:count], regions.ends[:count], scores[:count].astype(np.float64)))
    starts, ends, scores = map(np.concatenate, zip(*parts, strict=True))
    placed = np.unique(np.column_stack([starts, ends]), axis=0, return_index=True)[1]
    if len(placed):
        found = replace(found, regions=Intervals(starts, ends)[placed], scores=scores[placed])
    return replace(found, n_comps=sum(guide.n_comps for guide in guides), widths=tuple(guide.width for guide in guides))


def _choices(rated: Sequence[Windows]) -> Iterator[list[Windows]]:
    """The likeliest windows of each width; and then, for differences that are spread too thinly for those, more."""

    def likeliest(windows: Windows, n_entries: int, n_windows: float) -> Windows:
        affordable = n_entries * len(windows) / (windows.n_cells.sum() + 1)
        return windows[top(windows.zscores, int(max(min(affordable, n_windows), 2000)))]

    few = [likeliest(windows, _HELD_ENTRIES, np.clip(0.3 * len(windows), 10_000, 30_000)) for windows in rated]
    yield few
    more = [likeliest(windows, 8 * _HELD_ENTRIES, np.inf) for windows in rated]
    if sum(map(len, more)) > sum(map(len, few)):
        yield more


def _blocks(
    model: NoiseModel, edges: np.ndarray, batches: np.ndarray, order: np.ndarray, summed: tuple[Windows, csr_matrix]
) -> tuple[list[Block], float]:
    """The windows by fold, centred in each batch and scaled to unit noise; and their typical variance before that."""
    windows, sums = summed[0], summed[1][order]
    weights = model.dependence.effective_coverage(sums.data.imag, windows.width).astype(np.float32)
    values, by_window = sums.data.real / sums.data.imag, partial(np.bincount, sums.indices, minlength=len(windows))
    groups = sums.indices + np.repeat(batches[order] * len(windows), np.diff(sums.indptr))
    values -= (np.bincount(groups, weights * values) / np.maximum(np.bincount(groups, weights), 1e-30))[groups]
    squares, sizes = by_window(weights * values**2), windows.n_cells - 1
    typical = max(squares.sum() / max(sizes.sum(), 1), 1e-12)
    left = 1 - by_window(weights**2) / by_window(weights) ** 2  # centring takes a share of the noise with it
    values *= (((squares + PRIOR_CELLS * typical) / (sizes + PRIOR_CELLS) * left) ** -0.5)[sums.indices]
    both = with_data(sums, (weights * values + 1j * weights).astype(np.complex64))
    # The odds if the windows that matter have a z-score that is higher by one.
    log_odds = windows.zscores.clip(max=4) + float(np.log(VARIABLE_SHARE) - 0.5)
    blocks = []
    for own in folds_of(windows.starts, edges) == np.arange(N_FOLDS)[:, None]:
        part = both[:, own]
        weighted = with_data(part, part.data.real.copy())
        blocks.append(Block(with_data(part, part.data.imag.copy()), weighted, log_odds[own]))
    return blocks, typical


def _guides(search: Rescoring, best: Round, widths: Sequence[int], back: np.ndarray, grid: int) -> list[Guide]:
    """One guide for the axes that short windows show best, and one for those of broad windows, if there are any."""
    strongest = best.strengths.max(axis=0)
    kept = (strongest >= search.faint) | (strongest == strongest.max())
    information = np.log1p((best.strengths - search.faint).clip(0)) + 1e-6 * best.strengths
    is_broad = np.array(widths) > PUBLISHED_WIDTH
    signs, guides = search.rng.permutation(np.resize([1, -1], len(back))), []
    for of_kind in ~is_broad, is_broad:
        own = kept & of_kind[_shortest_good(information, 0.85)]
        if strongest[own].max(initial=-1) >= min(1 + search.faint, strongest.max()):
            # Regions that faint axes pick repeat the axes' errors, so if all bins say half as much they are safer.
            is_thin = np.minimum(best.thin.max(axis=0), strongest)[own].sum() > strongest[own].sum() / 2
            is_thin &= strongest[own].max() < _CLEAR * (1 + 2 * search.faint)
            axes = [np.hstack([seen, search.decoys(seen, signs)])[back] for seen in best.axes @ best.rotation[:, own]]
            # Bins that are too wide lose more than bins that are too short.
            said, share = (best.strengths, 0.55) if is_thin else (information, 0.85)
            place = _shortest_good(said[:, own].sum(axis=1) * of_kind, share)
            guides.append(Guide(np.array(axes), widths[int(place)], is_thin, grid))
    return guides


def _shortest_good(information: np.ndarray, share: float) -> np.ndarray:
    """Short windows are the more specific and are held only in part, so they win if they say nearly as much."""
    return (information >= share * information.max(axis=0)).argmax(axis=0)


def _worth_keeping(scores: np.ndarray, decoys: np.ndarray, n_comps: int, fdr: float) -> int:
    """How many of the falling scores to keep, given the falling scores of decoys.

    They are those among which chance has a share of `fdr` or, if more, those that hold the most signal for their noise.
    """
    counts, by_chance = np.arange(1, len(scores) + 1), np.searchsorted(-decoys, -scores, side="right")
    real, chance = (np.append(0, np.cumsum(values - n_comps, dtype=float)) for values in (scores, decoys))
    sharpest = np.append(0, (real[1:] - chance[by_chance]) / np.sqrt(counts)).argmax()
    return int(max(counts[by_chance + 1 <= fdr * counts].max(initial=0), sharpest, FEWEST_REGIONS))
