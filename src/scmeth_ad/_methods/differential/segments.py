"""From overlapping windows with high scores to separate regions of free width."""

import numpy as np
from numpy import ndarray

from ..._genome.intervals import Intervals
from ..._genome.spans import span_indices
from ..._support.jit import kernel
from .pieces import Pieces

_MOST_DROP = 30.0  # in log likelihood: without it a region bridges unchanged stretches, and at 12 domains fall apart


def draw_regions(
    pieces: Pieces,
    blocks: ndarray,
    windows: Intervals,
    leverage: ndarray,
    noise: float,
    scores: ndarray,
    relative: bool,
) -> tuple[ndarray, ndarray]:
    """Each piece's seed or -1, and each seed's window and shape. Seeds are the windows x shapes whose score is not 0.

    A region stays within its cluster of seeds. `blocks` numbers each piece's block, and `noise` is a read's variance.
    """
    seeds = np.argwhere(scores)
    seeds = seeds[np.argsort(-np.abs(scores[*seeds.T]), kind="stable")]
    own, owners = windows[seeds[:, 0]], np.full(len(blocks), -1)
    if len(seeds):
        gaps = blocks[own.starts]  # so that clusters do not touch across a border
        unions = Intervals(own.starts + gaps, own.ends + gaps)[np.argsort(own.starts, kind="stable")].merged()[0]
        reach = unions[np.searchsorted(unions.starts, own.starts + gaps, side="right") - 1]
        lows, highs = reach.starts - gaps, reach.ends - gaps
        chosen = span_indices(np.unique(lows), np.unique(highs))
        sums = np.array([pieces.score_and_information(chosen, of_shape, relative) for of_shape in leverage])
        rows = np.column_stack([own.starts, own.ends, lows, highs, seeds[:, 1], np.sign(scores[*seeds.T]).astype(int)])
        carve(rows, sums, noise, owners)
    return owners, seeds


@kernel
def carve(seeds: ndarray, sums: ndarray, noise: float, owners: ndarray) -> None:
    """Write each seed's number into the `owners` of its region's pieces, which start at -1.

    `seeds` has rows of (first piece, stop, lowest piece in reach, stop of those, shape, sign), best first. A seed that
    overlaps a region is spent. Otherwise its region is the run of pieces, reaching into it, that is most likely to
    differ by the seed's d rather than not at all. With `E, I = sums[shape]`, d is sum(E) / sum(I), and a piece
    has the log likelihood ratio d (E - d I / 2) / noise. Kadane's search finds the run, which also ends at a region,
    or when it has fallen by `_MOST_DROP`.
    """
    for seed in range(len(seeds)):
        first, stop, shape, spent, total, information = seeds[seed, 0], seeds[seed, 1], seeds[seed, 4], False, 0.0, 0.0
        for piece in range(first, stop):
            total, information = total + sums[shape, 0, piece], information + sums[shape, 1, piece]
            spent |= owners[piece] >= 0
        if spent:
            continue
        d = total / information if total * seeds[seed, 5] > 0 else 0.0
        start, run, best, total, peak = first, (first, stop), 0.0, 0.0, 0.0
        while start > seeds[seed, 2] and owners[start - 1] < 0:
            start -= 1
        for piece in range(start, seeds[seed, 3]):
            if owners[piece] >= 0 or start >= stop:
                break
            total += d * (sums[shape, 0, piece] - d / 2 * sums[shape, 1, piece]) / noise
            peak = max(peak, total)
            if total <= max(peak - _MOST_DROP, 1e-6):
                start, total, peak = piece + 1, 0.0, 0.0
            elif piece >= first and total > best + 1e-6:
                best, run = total, (start, piece + 1)
        for piece in range(run[0], run[1]):
            owners[piece] = seed
