"""Finding the regions in which cells differ: candidates, rescoring, and a scan of the genome."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise

import numpy as np
from scipy.sparse import csr_matrix

from ..._calls.base import Calls
from ..._genome.intervals import Intervals
from ..._model.cells import level_split
from ..._model.noise import NoiseModel
from ..._support.checks import TooLittleDataError
from ..._support.parallel import map_ordered
from ..embedding.entries import with_data
from ..selection import sample_cells, top
from .candidates import Windows, rate_windows, window_sums
from .fragments import HELD_CALLS, FragmentSource
from .guides import CLEAR, Guide, choose_guides
from .rescoring import N_FOLDS, STRUCTURE_THRESHOLD, Block, Rescoring
from .scan import PRIOR_CELLS, folds_of, scan
from .variance_scan import FEWEST_REGIONS, PUBLISHED_WIDTH, VARIABLE_SHARE, merge_best

WIDTHS = 500, 2_000, 16_000, 128_000
"""Of the windows that are tried. Broad differences show over a wide range of widths, so those lie further apart."""

_HELD_ENTRIES, _HELD_WINDOWS = 2**20, (2000, 20_000)
"""Cells x windows that are held for each width at first, and the fewest and the most windows. More only cost time."""
_FEWEST_WINDOWS = 100
"""A width with fewer windows cannot be fitted in each fold."""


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
    """Search the chromosomes of a mask, in all cells or a sample. With `fdr=None`, only test for structure.

    The search is iterative and has random steps, so it takes the cells in `order`, which does not depend on their rows.
    """
    levels = model.cells.global_levels
    split = level_split(levels - (np.bincount(batches, levels) / np.bincount(batches))[batches] + levels.mean())[1]
    sample = sample_cells(order, HELD_CALLS / 2 * calls.n_cells / max(calls.n_calls, 1), rng)
    if len(sample) < calls.n_cells:
        calls, model, batches, order = calls.take(sample), model.take(sample), batches[sample], np.arange(len(sample))
    source, batches = FragmentSource(calls, model, order, chroms, widths, n_jobs), batches[order]
    rated = [windows for windows in rate_windows(source, widths, batches, min_cells) if len(windows)]
    if not rated:
        raise TooLittleDataError(
            f"No window of {widths[-1]:,} bases outside exclude_chroms is covered by {min_cells} of the "
            f"{calls.n_cells:,} cells. Lower min_cells, raise size, or pass exclude_chroms=None."
        )
    rated = [windows for windows in rated if len(windows) >= _FEWEST_WINDOWS] or rated[:1]
    plain = min(rated, key=lambda windows: abs(np.log(windows.width / PUBLISHED_WIDTH)))
    found = Discovery(*merge_best(plain.intervals, plain.zscores), sum(map(len, rated)), split)
    if len(plain) < N_FOLDS:
        return found
    edges = plain.starts[np.arange(1, N_FOLDS) * len(plain) // N_FOLDS]
    # A window that reached into the next fold would share calls with it, and replicate its noise.
    rated = [w[folds_of(w.starts, edges) == folds_of(w.starts + w.width - 1, edges)] for w in rated]

    best = None
    for held, effort in _choices(rated):
        sums = list(zip(held, window_sums(source, held), strict=True))
        made = list(map_ordered(partial(_blocks, model, edges, batches), sums, n_jobs=n_jobs))
        del sums
        search = Rescoring(list(zip(*(blocks for blocks, _ in made), strict=True)), batches, rng, n_jobs)
        replication = search.find_structure(*effort)
        found = replace(found, replication=max(found.replication, replication))
        if replication > STRUCTURE_THRESHOLD:
            if fdr is None:
                return found
            settled = search.settle()
            best = max(settled, best or settled, key=lambda done: done.strengths.max())
            if best.strengths.max() > CLEAR:
                break
    if best is None or fdr is None:
        return found
    guides = choose_guides(search, best, [windows.width for windows in held], source.grid)
    return _with_regions(found, guides, scan(source, guides, edges, made[0][1]), fdr)


def _choices(rated: Sequence[Windows]) -> Iterator[tuple[list[Windows], tuple[int, int]]]:
    """Windows of each width, with the folds and rounds to try on them.

    First come the likeliest. Differences that are spread too thinly for those need more, and then show at once.
    """

    def likeliest(windows: Windows, n_entries: int, most: float) -> Windows:
        affordable = n_entries * len(windows) / (windows.n_cells.sum() + 1)
        return windows[top(windows.zscores, int(np.clip(affordable, _HELD_WINDOWS[0], most)))]

    few = [likeliest(windows, _HELD_ENTRIES, _HELD_WINDOWS[1]) for windows in rated]
    yield few, (N_FOLDS, 13)
    more = [likeliest(windows, 8 * _HELD_ENTRIES, np.inf) for windows in rated]
    if sum(map(len, more)) > sum(map(len, few)):
        yield more, (1, 1)


def _blocks(
    model: NoiseModel, edges: np.ndarray, batches: np.ndarray, summed: tuple[Windows, csr_matrix]
) -> tuple[list[Block], float]:
    """The windows by fold, centred in each batch and scaled to unit noise; and their typical variance before that."""
    windows, sums = summed
    weights = model.dependence.effective_coverage(sums.data.imag, windows.width).astype(np.float32)
    values, groups = (
        sums.data.real / sums.data.imag,
        sums.indices + np.repeat(batches * len(windows), np.diff(sums.indptr)),
    )
    values -= (np.bincount(groups, weights * values) / np.maximum(np.bincount(groups, weights), 1e-30))[groups]
    squares, sizes = np.bincount(sums.indices, weights * values**2, len(windows)), windows.n_cells - 1
    typical = max(squares.sum() / max(sizes.sum(), 1), 1e-12)
    values *= (((squares + PRIOR_CELLS * typical) / (sizes + PRIOR_CELLS)) ** -0.5)[sums.indices]
    both = with_data(sums, weights * (values + 1j))
    # The odds if the windows that matter have a z-score that is higher by one.
    log_odds = windows.zscores + float(np.log(VARIABLE_SHARE) - 0.5)
    blocks = []
    for first, stop in pairwise([0, *np.searchsorted(windows.starts, edges), len(windows)]):
        part = both[:, first:stop]
        weighted = with_data(part, part.data.real.copy())
        blocks.append(Block(with_data(part, part.data.imag.copy()), weighted, log_odds[first:stop]))
    return blocks, typical


def _with_regions(
    found: Discovery, guides: Sequence[Guide], scanned: Sequence[tuple[Intervals, np.ndarray, np.ndarray]], fdr: float
) -> Discovery:
    parts = []
    for guide, (regions, scores, decoys) in zip(guides, scanned, strict=True):
        count = len(scores) if guide.is_thin else _worth_keeping(scores, decoys, fdr)
        parts.append((regions.starts[:count], regions.ends[:count], scores[:count].astype(np.float64)))
    starts, ends, scores = map(np.concatenate, zip(*parts, strict=True))
    placed = np.unique(np.column_stack([starts, ends]), axis=0, return_index=True)[1]
    if len(placed):
        found = replace(found, regions=Intervals(starts, ends)[placed], scores=scores[placed])
    return replace(found, n_comps=sum(guide.n_comps for guide in guides), widths=tuple(guide.width for guide in guides))


def _worth_keeping(scores: np.ndarray, decoys: np.ndarray, fdr: float) -> int:
    """How many of the falling scores to keep, so that those of decoys make up a share of `fdr`."""
    counts, by_chance = np.arange(1, len(scores) + 1), np.searchsorted(-decoys, -scores, side="right")
    return int(counts[by_chance + 1 <= fdr * counts].max(initial=FEWEST_REGIONS))
