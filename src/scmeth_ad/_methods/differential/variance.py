"""How often two calls of one cell in a region agree, and from that, which side's cells vary more."""

from dataclasses import replace
from functools import partial

import numpy as np
from numpy import ndarray

from ..._calls.base import Calls
from ..._calls.stripes import HELD_CALLS, Stripe, map_regions
from ..._genome.intervals import Intervals
from ..._genome.overlaps import iter_overlaps
from ..._genome.spans import groups_within
from ..._model.dependence import Dependence
from ..._support.jit import kernel
from .design import Design
from .dispersion import N_SUMS, add_pairs, compare_dispersions, unbiased_dispersions
from .regression import Regression
from .score import N_STEPS, two_sided
from .units import Observations

_FADED = 0.05  # the correlation within molecules that is left to add to a dispersion; at half of it, calls fall by 6%
_DEPTH_EDGES = np.array([3, 4, 6, 9, 14, 22, 35, 60, 120])  # classes of like depth, each about 1.5 times the last


def independent_distance(dependence: Dependence) -> int:
    """From where on two calls of a cell hardly agree for coming from one molecule."""
    return max(round(dependence.length * np.log(max(dependence.nearby / _FADED, 1))), 2)


def compare_variances(
    calls: Calls, numbers: ndarray, design: Design, regions: Intervals, min_distance: int | None, n_jobs: int | None
) -> ndarray:
    """Contrasts x regions x 8: both sides' cells, means and dispersions, then the score and its p-value.

    `numbers` places the cells in the design. `min_distance` is None where each call stands for a region's counts.
    With samples, a difference must hold between cells and between samples, and has the larger p-value.
    """
    nuisance = design.nuisance
    labels = [design.targets[..., 0], nuisance.strata, *([] if nuisance.samples is None else [nuisance.samples])]
    _, examples, classes = np.unique(np.column_stack(labels), axis=0, return_index=True, return_inverse=True)
    task = partial(_test_stripe, design, classes.ravel()[numbers], examples, min_distance)
    results, null = np.empty((design.targets.shape[1], len(regions), 8)), np.zeros((1, 1), np.int64)
    for places, (part, counts) in map_regions(task, calls, regions, n_jobs=n_jobs, progress="Testing"):
        results[:, places], null = part, null + counts
    for result, counts in zip(results, null, strict=True):
        of_cells, of_samples = result[:, 6], result[:, 7] * (result[:, 6] * result[:, 7] > 0)
        result[:, 7] = np.maximum(two_sided(of_cells), two_sided(of_samples, counts))
        result[:, 6] = np.sign(of_cells) * np.minimum(np.abs(of_cells), np.abs(of_samples))
    return results


def _test_stripe(
    design: Design, classes: ndarray, examples: ndarray, min_distance: int | None, stripe: Stripe, regions: Intervals
) -> tuple[ndarray, ndarray]:
    """The results, with the samples' score last, and the null counts. `examples` has a cell of each class."""
    n_depths, strata = 1 if min_distance else len(_DEPTH_EDGES) + 1, design.nuisance.strata[examples]
    results = np.empty((design.targets.shape[1], len(regions), 8))
    null = np.zeros((len(results), N_STEPS), np.int64)
    for block in groups_within(np.full(len(regions), len(examples) * n_depths * N_SUMS), HELD_CALLS):
        sums = np.zeros((len(examples), n_depths, block.stop - block.start, N_SUMS))
        _sum_pairs(stripe.calls, regions[block], classes, min_distance, sums)
        totals = _add_up(sums, strata, strata.max() + 1)
        for contrast, result in enumerate(results[:, block]):
            own = _add_up(sums, np.where(design.targets[examples, contrast, 0], strata, -1), len(totals))
            sides = np.stack([own, totals - own]).reshape(2, -1, *sums.shape[2:])
            result[:, :7] = np.vstack(compare_dispersions(sides, design.min_cells)).T
            result[:, 7] = result[:, 6]
            if design.nuisance.samples is not None:
                result[:, 7], counts = _between_samples(design.regressions[contrast], sums, examples, design.min_cells)
                null[contrast] += counts
    return results, null


def _between_samples(
    regression: Regression, sums: ndarray, examples: ndarray, min_cells: int
) -> tuple[ndarray, ndarray]:
    """The regression of the units' dispersions: scores, and null counts."""
    units = _add_up(sums, np.asarray(regression.pools)[examples], len(regression.strata)).sum(axis=1).swapaxes(0, 1)
    seen = Observations.of_numbers(*unbiased_dispersions(units), units[..., 0])
    fit = replace(regression, pools=None).fit(seen, min_cells)
    return fit.scores[:, 0], fit.null[0]


def _add_up(sums: ndarray, rows: ndarray, n_rows: int) -> ndarray:
    """Add each class to its row; -1 leaves it out."""
    totals = np.zeros((n_rows, *sums.shape[1:]))
    for number in np.flatnonzero(rows >= 0):
        totals[rows[number]] += sums[number]
    return totals


def _sum_pairs(calls: Calls, regions: Intervals, classes: ndarray, min_distance: int | None, sums: ndarray) -> None:
    """Fill classes x depths x regions of sums.

    Of counts, all pairs are taken. The fewer a cell has, the more of its pairs come from one molecule, so only like
    depths can be compared.
    """
    for overlaps in iter_overlaps(calls.tiles(regions.starts[0], regions.ends.max()), regions):
        tile, rows = overlaps.tile, np.repeat(classes[overlaps.tile.rows], np.diff(overlaps.indptr))
        if min_distance:
            pairs = np.empty((3, len(rows)))
            _count_pairs(overlaps.first, overlaps.stop, tile.keys, tile.share, min_distance, pairs)
        else:
            m, u = tile.methylated[overlaps.first].astype(float), tile.unmethylated[overlaps.first].astype(float)
            pairs = np.array([(m + u) * (m + u - 1), m * (m - 1), 2 * m * u])
            rows = rows * sums.shape[1] + np.searchsorted(_DEPTH_EDGES, m + u, side="right")
        add_pairs(rows * len(regions) + overlaps.region, pairs, sums.reshape(-1, N_SUMS))


@kernel
def _count_pairs(
    first: ndarray, stop: ndarray, keys: ndarray, shares: ndarray, min_distance: int, pairs: ndarray
) -> None:
    for entry in range(len(first)):
        n_pairs = methylated = discordant = behind = 0.0
        partner = first[entry]
        for call in range(first[entry], stop[entry]):
            while keys[call] - keys[partner] >= min_distance:
                behind += shares[partner]
                partner += 1
            n_behind = partner - first[entry]
            n_pairs += n_behind
            methylated += shares[call] * behind
            discordant += shares[call] * (n_behind - behind) + (1 - shares[call]) * behind
        pairs[0, entry], pairs[1, entry], pairs[2, entry] = n_pairs, methylated, discordant
