"""The test for a difference in variance between cells, beyond what the means explain.

Two calls of one cell, drawn at random, are both methylated, discordant or both unmethylated. If the cells' levels have
mean m and variance F m (1 - m), they are discordant with probability 2 (1 - F) m (1 - m). The test compares the
dispersion F, as one would compare the inbreeding coefficients of two populations.
"""

from typing import NamedTuple

import numpy as np

from ..._support.jit import kernel
from .projection import TINY

N_SUMS = 6
"""With a cell's shares a and b of methylated and of discordant pairs: cells, a, b, a^2, a b and b^2."""

_PRIOR_CELLS = 1  # with a single pair, which is the most that a cell can scatter


class Dispersions(NamedTuple):
    """Sides x regions of cells, means and dispersions; and each region's signed score, NaN where untested."""

    n_cells: np.ndarray
    means: np.ndarray
    dispersions: np.ndarray
    scores: np.ndarray


@kernel
def add_pairs(places: np.ndarray, pairs: np.ndarray, sums: np.ndarray) -> None:
    """Add cells to these rows of `sums`, from their numbers of all, of methylated and of discordant pairs."""
    for entry in range(len(places)):
        if pairs[0, entry] == 0:
            continue
        a, b, row = pairs[1, entry] / pairs[0, entry], pairs[2, entry] / pairs[0, entry], sums[places[entry]]
        row[0] += 1
        row[1] += a
        row[2] += b
        row[3] += a * a
        row[4] += a * b
        row[5] += b * b


def unbiased_dispersions(sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """F and its weight, which is 0 where F is unknown, for sets of so few cells that their number would bias it.

    m (1 - m) is then estimated from pairs of different cells, and F is not held above 0.
    """
    n, a, b, aa, ab, bb = np.moveaxis(sums, -1, 0)
    total = a + b / 2
    binomial = ((n - 1) * total - total**2 + aa + ab + bb / 4) / np.maximum(n * (n - 1), 1)
    known = (n > 1) & (binomial > TINY)
    return 1 - b / np.where(known, 2 * n * binomial, 1), (n - 1) * binomial * known


def compare_dispersions(sums: np.ndarray, min_cells: int) -> Dispersions:
    """Test sums of 2 sides x strata x regions x `N_SUMS`. Both sides are weighted to the same mix of strata."""
    cells = sums[..., 0]
    mix = cells[0] * cells[1] / np.maximum(cells[0] + cells[1], 1)
    mix /= np.maximum(mix.sum(axis=0), TINY)
    weights = mix / np.maximum(cells, 1)
    n_cells = (cells * (mix > 0)).sum(axis=1)
    _, a, b, aa, ab, bb = np.einsum("gsr,gsrk->kgr", weights, sums)
    effective = 1 / np.maximum((weights * mix).sum(axis=1), TINY)

    mean = a + b / 2
    binomial = mean * (1 - mean)
    # Without both kinds of call, a side says nothing about its dispersion.
    informative = binomial > TINY
    dispersion = np.where(informative, (1 - b / 2 / np.maximum(binomial, TINY)).clip(0, 1), np.nan)
    tested = informative.all(axis=0) & (n_cells.min(axis=0) >= min_cells)
    scores = np.full(len(tested), np.nan)
    scores[tested] = _scores(*(array[:, tested] for array in (effective, dispersion, a, b, aa, ab, bb)))
    return Dispersions(n_cells, np.where(n_cells > 0, mean, np.nan), dispersion, scores)


def _scores(
    n: np.ndarray, own: np.ndarray, a: np.ndarray, b: np.ndarray, aa: np.ndarray, ab: np.ndarray, bb: np.ndarray
) -> np.ndarray:
    """The difference in F over its error: the trinomial one at the common F, times the share that the cells show."""
    mean = a + b / 2
    binomial = mean * (1 - mean)
    common = np.average(own, axis=0, weights=n * binomial).clip(0, 1 - TINY)
    both, discordant = mean**2 + common * binomial, 2 * binomial * (1 - common)
    # A cell moves its side's estimate of F by on_a a + on_b b, less a constant.
    on_a = (1 - common) * (1 - 2 * mean) / binomial
    on_b = on_a / 2 - 1 / (2 * binomial)
    centre = on_a * both + on_b * discordant
    trinomial = np.maximum(on_a**2 * both + on_b**2 * discordant - centre**2, TINY)
    scatter = on_a**2 * aa + 2 * on_a * on_b * ab + on_b**2 * bb - (on_a * a + on_b * b) ** 2
    # Where one kind of call is rare, few cells show the scatter.
    showing = (n - 1) * 2 * np.minimum(mean, 1 - mean)
    shown = showing * scatter / trinomial + _PRIOR_CELLS
    # With only a side's own share, or only the pooled one, shuffled neurons give 7 to 15 times as many p < 0.001.
    share = np.maximum(shown / (showing + _PRIOR_CELLS), shown.sum(axis=0) / (showing + _PRIOR_CELLS).sum(axis=0))
    return ((own[0] - own[1]) / np.sqrt((share * trinomial / n).sum(axis=0))).round(9)
