"""From coverage in bins to segmented ratios."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.cluster.vq import vq

from ..._genome.chromosomes import split_keys
from ..._support.checks import TooLittleDataError
from ..._support.parallel import map_ordered
from ..svd import truncated_svd
from . import chain
from .coverage import AUTOSOME, BinCoverage, X
from .expected import commonest_ratio, density_bias, design_effect, extra_variance, median_cell, shared_jitter

MIN_BINS = 5
_THIN_BIN = 0.2
"""Bins with less than this share of the median bin's coverage are gaps, ends and small contigs."""
_ROUNDS = 6
_GROUP_CELLS, _MAX_GROUPS, _CLUSTERED_CELLS = 12, 64, 2000
_STATE_SPREAD = 0.07
"""How far a segment's ratio is expected to lie from its state's, as a share: about half way to the next state."""


@dataclass(frozen=True)
class CopyNumbers:
    """The bins that were used, and cells x those bins of segmented log2 ratios; NaN for cells with too few calls."""

    bins: np.ndarray
    log_ratios: np.ndarray


def fit_copy_numbers(
    found: BinCoverage, reference: np.ndarray, one_x: np.ndarray, batches: np.ndarray, *, n_jobs: int | None
) -> CopyNumbers:
    """`reference` and `one_x` are masks of the cells, and `batches` their numbers."""
    pooled, bins = found.coverage[reference].sum(axis=0), np.flatnonzero(found.kinds <= X)
    if len(bins):
        # The median of the coverage and not of the bins, which may be mostly small contigs.
        typical = np.sort(pooled[bins])[np.searchsorted(np.cumsum(np.sort(pooled[bins])), pooled[bins].sum() / 2)]
        bins = bins[pooled[bins] > _THIN_BIN * typical]
    autosomal = found.kinds[bins] == AUTOSOME
    if autosomal.sum() < MIN_BINS:
        raise TooLittleDataError(
            f"Copy number needs at least {MIN_BINS} covered bins on the autosomes, and there are {autosomal.sum()}. "
            "Call scm.tl.copy_number with a smaller `size`."
        )
    usable = found.coverage[:, bins[autosomal]].mean(axis=1) >= 1
    if not (usable & reference).any():
        raise TooLittleDataError(
            "No reference cell has a call for each bin. Call scm.tl.copy_number with a larger `size`."
        )
    coverage = found.coverage[np.ix_(usable, bins)]
    doses = np.where(one_x[usable, None] & ~autosomal, 0.5, 1)
    crowding = found.calls.sum(axis=0)[bins] / found.coverage.sum(axis=0)[bins]
    firsts = np.diff(split_keys(found.starts[bins])[0], prepend=-1) > 0
    log_ratios = np.full((len(usable), len(bins)), np.nan, np.float32)
    cells = reference[usable], batches[usable]
    log_ratios[usable] = _segment(coverage, doses, *cells, crowding, autosomal, firsts, n_jobs)
    return CopyNumbers(bins, log_ratios)


def _segment(
    coverage: np.ndarray,
    doses: np.ndarray,
    reference: np.ndarray,
    batches: np.ndarray,
    crowding: np.ndarray,
    autosomal: np.ndarray,
    firsts: np.ndarray,
    n_jobs: int | None,
) -> np.ndarray:
    depths = coverage[:, autosomal].mean(axis=1, keepdims=True) * doses
    baseline = median_cell(coverage[reference], depths[reference]) + 1e-6
    # Large changes move a cell's mean, and would pass through it into the median cell.
    for _ in range(2):
        depths *= commonest_ratio(coverage[:, autosomal], (depths * baseline)[:, autosomal])
        baseline = median_cell(coverage[reference], depths[reference]) + 1e-6
    density = np.log(baseline / np.median(baseline))
    expected = depths * baseline
    expected *= density_bias(coverage, expected, np.column_stack([density, density**2, np.log(crowding)]), firsts)
    expected *= commonest_ratio(coverage[:, autosomal], expected[:, autosomal])
    for batch in np.unique(batches):
        expected[batches == batch] *= shared_jitter(coverage[batches == batch], expected[batches == batch], firsts)

    prior = chain.first_steps(firsts)
    groups, steps, inflation = [np.arange(len(coverage))], [prior], 1.0
    states, means = np.empty(coverage.shape, np.int8), np.ones(coverage.shape)
    for number in range(_ROUNDS):
        extra = extra_variance(coverage, expected * means) * inflation
        task = partial(_decode_group, (coverage + 0.25) / expected, inflation / expected, extra, firsts)
        results = list(map_ordered(task, list(zip(groups, steps, strict=True)), n_jobs=n_jobs))
        for cells, result in zip(groups, results, strict=True):
            states[cells], means[cells] = result[:2]
        counts = [result[2] for result in results]
        if number == _ROUNDS - 1:
            break
        expected *= _misfit(coverage, expected, means, axis=1)
        if reference.all():
            # A median is pulled aside where many cells have a change.
            expected *= _misfit(coverage, expected, means, axis=0)
        inflation = design_effect(coverage, expected * means)
        of_all = chain.learn_steps(np.sum(counts, axis=0), prior)
        if number == 1:
            groups = _similar_cells(means)
        steps = [of_all] * len(groups) if number <= 1 else [chain.learn_steps(own, of_all) for own in counts]
    return segment_ratios(coverage, expected, extra, states, firsts)


def _misfit(coverage: np.ndarray, expected: np.ndarray, means: np.ndarray, axis: int) -> np.ndarray:
    """Coverage over its fit, without the far states, whose ratios are rough."""
    near = (means > 0.4) & (means < 1.6)
    found, fitted = ((values * near).sum(axis, keepdims=True) + 1 for values in (coverage, expected * means))
    return found / fitted


def _decode_group(
    ratios: np.ndarray,
    counting: np.ndarray,
    extra: np.ndarray,
    firsts: np.ndarray,
    group: tuple[np.ndarray, np.ndarray],
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    cells, steps = group
    return chain.decode(ratios[cells], counting[cells], extra[cells], steps, firsts)


def _similar_cells(means: np.ndarray) -> list[np.ndarray]:
    """Groups of cells with like profiles: Ward's clusters of a sample, which the rest join."""
    n_groups = min(len(means) // _GROUP_CELLS, _MAX_GROUPS)
    if n_groups < 2:
        return [np.arange(len(means))]
    vectors, values, _ = truncated_svd(np.sqrt(means) - 1, 30, np.random.default_rng(0))
    places = vectors * values
    sample = places[:: len(places) // _CLUSTERED_CELLS + 1]
    labels = fcluster(linkage(sample, "ward"), n_groups, "maxclust")
    centres = np.array([sample[labels == label].mean(axis=0) for label in np.unique(labels)])
    nearest = vq(places, centres)[0]
    return [np.flatnonzero(nearest == group) for group in np.unique(nearest)]


def segment_ratios(
    coverage: np.ndarray, expected: np.ndarray, extra: np.ndarray, states: np.ndarray, firsts: np.ndarray
) -> np.ndarray:
    """log2 of each run of one state: 0 if neutral, or else its bins' weighted mean ratio, drawn towards the state's."""
    segments = np.cumsum((np.diff(states, prepend=-1) != 0) | firsts) - 1
    levels = chain.RATIOS[states]
    weights = 1 / (1 / (expected * levels) + extra[:, None])
    sums = np.bincount(segments, (weights * coverage / (expected * levels)).ravel()) + _STATE_SPREAD**-2
    factors = sums / (np.bincount(segments, weights.ravel()) + _STATE_SPREAD**-2)
    return np.where(states == chain.NEUTRAL, 0, np.log2(levels * factors[segments].reshape(states.shape))).round(3)
