"""Windows of several widths: how much cells differ in each before their types are known, and the cells' residuals.

One read is methylated or not whatever the cell's level, so at low coverage variance mostly marks intermediate levels.
Two reads of one cell agree only if cells really differ, which makes their covariance the sharper sign.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.sparse import csr_matrix

from ..._calls.matrices import Piece, assemble
from ..._genome.chromosomes import split_keys
from ..._genome.intervals import Intervals
from ..._support.jit import kernel
from .fragments import FragmentSource, Stretch


@dataclass(frozen=True)
class Windows:
    """Windows of one width, half a width apart, with their cells and a z-score for the variance between them."""

    width: int
    starts: np.ndarray
    n_cells: np.ndarray
    zscores: np.ndarray

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, index: np.ndarray) -> "Windows":
        return Windows(self.width, self.starts[index], self.n_cells[index], self.zscores[index])

    @property
    def intervals(self) -> Intervals:
        return Intervals(self.starts, self.starts + self.width)


def rate_windows(source: FragmentSource, widths: Sequence[int], batches: np.ndarray, min_cells: int) -> list[Windows]:
    """For each width, the windows that `min_cells` cells cover. Variances are taken within batches."""
    task = partial(_rate_stretch, widths, [np.flatnonzero(batches == batch) for batch in np.unique(batches)], min_cells)
    found = []
    for width, *parts in zip(widths, *source.map(task, "Variances"), strict=True):
        starts, n_cells, variance, covariance = map(np.concatenate, zip(*parts, strict=True))
        zscores = _standardised(_standardised(covariance) + _standardised(variance))
        found.append(Windows(width, starts, n_cells, zscores.astype(np.float32)))
    return found


def window_sums(source: FragmentSource, chosen: Sequence[Windows]) -> list[csr_matrix]:
    """For each width, cells x windows of the fragments' summed values."""
    task = partial(_sum_stretch, [(windows.width, windows.starts) for windows in chosen])
    starts, ends = np.hstack([[windows.starts, windows.starts + windows.width] for windows in chosen])
    stretches = source.map(task, "Residuals", Intervals(starts, ends)[np.argsort(starts)])
    return [
        assemble(parts, (source.calls.n_cells, len(windows)), np.complex64)
        for windows, *parts in zip(chosen, *stretches, strict=True)
    ]


def _standardised(values: np.ndarray) -> np.ndarray:
    return (values - values.mean(dtype=float)) / (values.std(dtype=float) + 1e-30) if len(values) else values


def _numbered(stretch: Stretch, width: int) -> tuple[np.ndarray, np.ndarray]:
    """The windows' starts, and for each bin the number of the later of its two windows."""
    later = stretch.keys - split_keys(stretch.keys)[1] % (width // 2)
    steps = np.minimum(np.diff(later, prepend=-width) // (width // 2), 2)
    numbers = np.cumsum(steps) - 1
    starts = np.empty(steps.sum(), dtype=np.int64)
    starts[numbers - 1], starts[numbers] = later - width // 2, later
    return starts, numbers


def _rate_stretch(
    widths: Sequence[int], batches: Sequence[np.ndarray], min_cells: int, stretch: Stretch
) -> list[tuple[np.ndarray, ...]]:
    results = []
    for width in widths:
        starts, numbers = _numbered(stretch, width)
        sums, totals = np.zeros((len(starts), 8)), np.zeros((5, len(starts)))
        for cells in batches:
            _add_pairs(stretch.firsts[cells], stretch.stops[cells], stretch.bins, stretch.values, numbers, sums, totals)
        owned = (starts >= stretch.start) & (starts < stretch.stop) & (split_keys(starts + width)[1] >= width)
        kept = np.flatnonzero(owned & (totals[0] >= min_cells))
        n_cells, n_fragments, squares, products, pairs = totals[:, kept]
        # Rounded, so that the order of summing does not show.
        statistics = (x.round(9).astype(np.float32) for x in (squares / n_fragments, products / np.sqrt(pairs + 1)))
        results.append((starts[kept], n_cells.astype(np.int32), *statistics))
    return results


@kernel
def _add_pairs(
    firsts: np.ndarray,
    stops: np.ndarray,
    bins: np.ndarray,
    values: np.ndarray,
    numbers: np.ndarray,
    sums: np.ndarray,
    totals: np.ndarray,
) -> None:
    """Add one batch to each window's cells, fragments, `sum(C^2 / W)`, and `sum(C C')` and `sum(W W')` over pairs.

    A fragment has the weight W and the summed residual S, and `C = S - W sum(S) / sum(W)`. Pairs lie in one cell.
    """
    for cell in range(len(firsts)):
        for parity in range(2):  # windows with numbers of one parity do not overlap
            current, total, weight = -1, 0.0, 0.0
            for fragment in range(np.uint64(firsts[cell]), np.uint64(stops[cell])):
                window = numbers[np.uint64(bins[fragment])]
                window -= (window ^ parity) & 1
                s, w, same = np.float64(values[fragment].real), np.float64(values[fragment].imag), window == current
                current, total, weight = window, total * same, weight * same
                terms = 1.0 - same, 1.0, s, w, s * s / w, s * total, s * weight + w * total, w * weight
                for place in range(8):
                    sums[np.uint64(window), place] += terms[place]
                total, weight = total + s, weight + w
    for window in range(len(sums)):
        own = sums[window]
        if own[0]:
            mean = own[2] / own[3]
            for place, term in enumerate(
                (own[0], own[1], own[4] - mean * own[2], own[5] - mean * own[6] + mean * mean * own[7], own[7])
            ):
                totals[place, window] += term
            for place in range(8):
                own[place] = 0


def _sum_stretch(chosen: Sequence[tuple[int, np.ndarray]], stretch: Stretch) -> list[tuple[np.ndarray, list[Piece]]]:
    results, lengths = [], stretch.stops - stretch.firsts
    for width, starts in chosen:
        places = np.arange(*np.searchsorted(starts, [stretch.start, stretch.stop]))
        lows, highs = np.searchsorted(stretch.keys, [starts[places], starts[places] + width])
        most, indptr = np.minimum(2 * lengths, len(lows)).sum() + 1, np.zeros(len(lengths) + 1, dtype=np.int64)
        columns, sums = np.empty(most, dtype=np.int32), np.empty(most, dtype=np.complex64)
        _sum_windows(stretch.firsts, stretch.stops, stretch.bins, stretch.values, lows, highs, indptr, columns, sums)
        piece = Piece(np.arange(len(lengths)), indptr, columns[: indptr[-1]].copy(), sums[: indptr[-1]].copy())
        results.append((places, [piece]))
    return results


@kernel
def _sum_windows(
    firsts: np.ndarray,
    stops: np.ndarray,
    bins: np.ndarray,
    values: np.ndarray,
    lows: np.ndarray,
    highs: np.ndarray,
    indptr: np.ndarray,
    columns: np.ndarray,
    sums: np.ndarray,
) -> None:
    found, one = 0, np.uint64(1)
    for cell in range(len(firsts)):
        low, stop = np.uint64(firsts[cell]), np.uint64(stops[cell])
        for window in range(len(lows)):
            while low < stop and bins[low] < lows[window]:
                low += one
            high, total = low, 0j
            while high < stop and bins[high] < highs[window]:
                total += values[high]
                high += one
            columns[found], sums[found] = window, total
            found += bool(high > low)
        indptr[cell + 1] = found
