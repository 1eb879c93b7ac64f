"""Joining the components of several contexts, each in units of its own noise."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..._model.cells import level_split
from ..embedding.pca import Placed

_DRIFT = 0.5
"""The variance, in units of noise, that a level without groups may have. With more, k-means cuts along it."""


@dataclass(frozen=True)
class Context:
    """All components of one context, of which the first `n_signal` stand out.

    They hold the cells' global `levels` times `level_axis`.
    """

    cells: Placed
    n_signal: int
    noise_variance: float
    levels: np.ndarray
    level_axis: np.ndarray

    def in_noise_units(self) -> tuple[np.ndarray, np.ndarray, float]:
        """Scores in which a drifting global level is damped, their noise, and the variance of the clear rest."""
        unit, covered = np.sqrt(self.noise_variance + 1e-30), self.cells.coverage > 0
        scores, noise = self.cells.scores / unit, self.cells.noise / unit
        if covered.sum() < 2:
            return scores, noise, 0.0
        levels, centred = self.levels[covered], scores[covered] - scores[covered].mean(axis=0)
        # Integration has taken the batches' part of the levels out of the scores.
        held = centred @ np.linalg.lstsq(centred, levels - levels.mean(), rcond=1e-6)[0]
        of_level, split = np.outer(held, self.level_axis / unit), level_split(levels)[0]
        signal = (centred - (1 - np.sqrt(split)) * of_level)[:, : self.n_signal].var(axis=0).sum()
        kept = np.clip(_DRIFT / (of_level.var(axis=0).sum() + 1e-30), split, 1)
        scores[covered] -= (1 - np.sqrt(kept)) * of_level
        return scores, noise, float(signal)


def join_contexts(contexts: Sequence[Context], n_comps: int | None) -> tuple[Placed, int, np.ndarray]:
    """The joint components, how many of them are clear, and each context's share of the signal.

    A context whose signal s is below its noise is scaled by `sqrt(s)`, so one without any adds no noise. The
    coverage is the harmonic mean of the cell's relative coverages, weighted by the shares.
    """
    all_scores, all_noise, found = zip(*(context.in_noise_units() for context in contexts), strict=True)
    signals = np.array(found) + 1e-6
    weights, shares = np.sqrt(signals.clip(max=1) / min(signals.max(), 1)), signals / signals.sum()
    scales = np.repeat(weights, [part.shape[1] for part in all_scores])
    scores, noise = np.hstack(all_scores) * scales, np.hstack(all_noise) * scales
    scores -= scores.mean(axis=0)
    is_clear = np.concatenate([np.arange(context.cells.scores.shape[1]) < context.n_signal for context in contexts])

    # The other components have no honest estimate of their noise, so they are not mixed with the clear ones.
    axes = np.hstack([_principal_axes(scores, mask) for mask in (is_clear, ~is_clear)])
    widest = max(context.cells.scores.shape[1] for context in contexts)
    axes = axes[:, : n_comps or max(widest, is_clear.sum())]
    scores, noise = scores @ axes, noise @ axes
    # What two contexts both see leaves an axis of their difference, which is only noise.
    stands_out = scores.var(axis=0) > np.maximum(4 * noise.var(axis=0), 0.25)
    n_signal = int(np.flatnonzero(stands_out[: is_clear.sum()]).max(initial=-1) + 1)

    depths = np.array([_relative(context.cells.coverage) for context in contexts])
    coverage = (shares @ depths > 0) / (shares @ (1 / depths.clip(0.01)))
    return Placed(scores, noise, coverage), n_signal, shares


def _principal_axes(scores: np.ndarray, mask: np.ndarray) -> np.ndarray:
    vectors = np.linalg.eigh(scores[:, mask].T @ scores[:, mask])[1][:, ::-1]
    axes = np.eye(len(mask))[:, mask] @ vectors
    return axes * np.where(axes.max(axis=0) >= -axes.min(axis=0), 1, -1)


def _relative(coverage: np.ndarray) -> np.ndarray:
    return coverage / np.median(coverage[coverage > 0]) if coverage.any() else coverage
