"""How much cells differ in each window, before anything is known of their types.

One read is methylated or not whatever the cell's level, so at low coverage variance mostly marks intermediate levels.
Two reads of one cell agree only if cells really differ, which makes their covariance the sharper sign.
"""

import numpy as np

from ..._support.jit import kernel

N_SUMS = 10
READ_GAP = 150
"""Calls of a cell that lie further apart than this are taken to come from separate reads."""


@kernel
def add_window_sums(
    batches: np.ndarray,
    indptr: np.ndarray,
    windows: np.ndarray,
    firsts: np.ndarray,
    stops: np.ndarray,
    keys: np.ndarray,
    residuals: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Add a tile's overlaps to `sums[batch, window]`. A read of n calls has the weight 2 n / (n + 1)."""
    for cell in range(len(batches)):
        batch = np.uint64(batches[cell])
        for entry in range(np.uint64(indptr[cell]), np.uint64(indptr[cell + 1])):
            total = of_read = n_calls = n_reads = weights = weighted = squares = cross = mixed = pairs = 0.0
            last = np.uint64(stops[entry] - 1)
            for call in range(np.uint64(firsts[entry]), np.uint64(stops[entry])):
                of_read += residuals[call]
                n_calls += 1
                if call == last or keys[call + np.uint64(1)] - keys[call] > READ_GAP:
                    factor = 2 / (n_calls + 1)
                    weight, value = factor * n_calls, factor * of_read
                    cross += value * weighted
                    mixed += value * weights + weight * weighted
                    pairs += weight * weights
                    squares += value * value / weight
                    total, weights, weighted, n_reads = total + of_read, weights + weight, weighted + value, n_reads + 1
                    of_read = n_calls = 0.0
            shrunken, window = total / (stops[entry] - firsts[entry] + 1), np.uint64(windows[entry])
            terms = 1.0, shrunken, shrunken * shrunken, n_reads, weights, weighted, squares, cross, mixed, pairs
            for place in range(N_SUMS):
                sums[batch, window, place] += terms[place]


def window_statistics(sums: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each window's cells, the variance of their shrunken residuals, and the agreement of a cell's reads."""
    n_cells, totals, total_squares, n_reads, weights, weighted, squares, cross, mixed, pairs = np.moveaxis(sums, 2, 0)
    variance = (total_squares - totals**2 / n_cells.clip(1)).sum(axis=0) / n_cells.sum(axis=0).clip(1)
    mean = weighted / weights.clip(1)
    of_reads = (squares - mean * weighted).sum(axis=0) / n_reads.sum(axis=0).clip(1)
    covariance = (cross - mean * mixed + mean**2 * pairs).sum(axis=0)
    # The added variance keeps a few odd reads in a constant window from counting.
    agreement = covariance / np.sqrt(pairs.sum(axis=0) + 1) / (of_reads + 0.02)
    # Rounded, so that the order of summing does not show.
    return n_cells.sum(axis=0).astype(np.int32), *(x.round(10).astype(np.float32) for x in (variance, agreement))
