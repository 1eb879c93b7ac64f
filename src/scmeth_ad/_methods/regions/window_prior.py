"""What a window's projections on the cells' axes say about it, by empirical Bayes.

A window is noise, or follows all axes, or marks one group of cells by being higher or lower there. A small group's
markers say nothing along the other axes, so they only stand out when they are looked for as such.
"""

from dataclasses import dataclass, replace

import numpy as np

from ..._support.jit import kernel
from ..embedding.entries import Entries

LEAST_EXCESS = 0.5
"""Axes that show nothing yet are still credited with this variance, so that they can grow."""

_MARKER_MEAN, _MARKER_VARIANCE = 4.0, 2.0
"""A marker's true projection on its group, in standard deviations of noise. Stronger ones are found anyway."""
_SLOPE, _SHIFT = _MARKER_VARIANCE / (1 + _MARKER_VARIANCE), _MARKER_MEAN / (1 + _MARKER_VARIANCE)
_OFFSET = -(_MARKER_MEAN * _SHIFT + np.log1p(_MARKER_VARIANCE)) / 2
_EM_STEPS = 4
_MOST_LOG = 600.0
"""Keeps exponentials finite."""


@dataclass(frozen=True)
class WindowPrior:
    """The `excess` variances along the axes, the markers' unit `directions`, and the `shares` of the kinds.

    The last share is that of the windows which follow all axes.
    """

    excess: np.ndarray
    directions: np.ndarray
    shares: np.ndarray

    @classmethod
    def without_markers(cls, excess: np.ndarray) -> "WindowPrior":
        return cls(excess, np.empty((0, len(excess))), np.ones(1))

    def with_markers(self, groups: np.ndarray, projections: np.ndarray, priors: np.ndarray) -> "WindowPrior":
        """Add markers of both signs for the groups that lie in these directions, and estimate their shares."""
        units = groups / (np.linalg.norm(groups, axis=1, keepdims=True) + 1e-30)
        shares = np.append(np.full(2 * len(units), 0.25 / len(units)), 0.5)
        prior = replace(self, directions=np.vstack([-units, units]))
        odds = np.exp((priors[:, None] + prior._log_ratios(projections)).clip(max=_MOST_LOG))
        for _ in range(_EM_STEPS):
            counts = shares * (1 / (1 + odds @ shares) @ odds)
            # Half is pooled among markers of one sign, so that a group which is only forming gets its share.
            signed = counts[:-1].reshape(2, -1)
            shares = np.append((signed + signed.mean(axis=1, keepdims=True)) / 2 + 0.1, counts[-1] + 1)
            shares /= shares.sum()
        return replace(prior, shares=shares)

    def log_odds(self, projections: np.ndarray, priors: np.ndarray) -> np.ndarray:
        """Each window's log odds of mattering."""
        ratios = self._log_ratios(projections)
        largest = ratios.max(axis=1)
        return priors + largest + np.log(np.exp(ratios - largest[:, None]) @ self.shares)

    def pull(
        self, part: Entries, scales: np.ndarray, projections: np.ndarray, priors: np.ndarray, axes: np.ndarray
    ) -> np.ndarray:
        """Each cell's values times the windows' expected loadings, as they are without the cell.

        Windows whose scale is 0 are passed over.
        """
        offsets = np.append(np.full(len(self.directions), _OFFSET), -np.log1p(self.excess).sum() / 2)
        basis = np.vstack([self.directions, np.eye(len(self.excess))])
        windows, cells = projections @ basis.T, axes @ basis.T
        model = offsets + np.log(self.shares), self.excess / (1 + self.excess)
        sums = np.zeros(cells.shape)
        for block in part.blocks:
            matrix, rows = block.weighted, block.rows
            _pull(matrix.indptr, matrix.indices, matrix.data, scales, windows, priors, *model, cells[rows], sums[rows])
        return sums @ basis

    def _log_ratios(self, projections: np.ndarray) -> np.ndarray:
        along = projections @ self.directions.T
        return np.column_stack([_OFFSET + along * (_SLOPE * along / 2 + _SHIFT), log_ratios(projections, self.excess)])


def log_ratios(projections: np.ndarray, excess: np.ndarray) -> np.ndarray:
    """The log likelihood of variances `1 + excess` against 1."""
    return (projections**2 @ (excess / (1 + excess)) - np.log1p(excess).sum()) / 2


def fit_excess(projections: np.ndarray, priors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The principal variances and axes of the windows that matter."""
    excess, rotation = np.full(projections.shape[1], 2.0), np.eye(projections.shape[1])
    for _ in range(_EM_STEPS):
        chances = 0.5 + 0.5 * np.tanh((priors + log_ratios(projections @ rotation, excess)) / 2) + 1e-12
        variances, rotation = np.linalg.eigh((projections.T * chances) @ projections / chances.sum())
        excess = np.maximum(variances - 1, LEAST_EXCESS)
    return excess, rotation


@kernel
def _pull(
    indptr: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    scales: np.ndarray,
    windows: np.ndarray,
    priors: np.ndarray,
    offsets: np.ndarray,
    reliability: np.ndarray,
    cells: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Rows of `windows`, `cells` and `sums` hold the markers' directions, and then the axes."""
    n_markers, width = len(offsets) - 1, cells.shape[1]
    logs, loadings = np.empty(n_markers), np.empty(width)
    for cell in range(len(cells)):
        for entry in range(np.uint64(indptr[cell]), np.uint64(indptr[cell + 1])):
            window = np.uint64(columns[entry])
            if scales[window] == 0:
                continue
            value, broad = values[entry] * scales[window], offsets[n_markers]
            for axis in range(n_markers, width):
                along = windows[window, axis] - value * cells[cell, axis]
                loadings[axis] = reliability[axis - n_markers] * along
                broad += loadings[axis] * along / 2
            largest = max(broad, -priors[window])
            for marker in range(n_markers):
                along = windows[window, marker] - value * cells[cell, marker]
                loadings[marker] = _SLOPE * along + _SHIFT
                logs[marker] = offsets[marker] + along * (_SLOPE * along / 2 + _SHIFT)
                largest = max(largest, logs[marker])
            broad = np.exp(broad - largest)
            total = broad + np.exp(-priors[window] - largest)
            for marker in range(n_markers):
                chance = np.exp(logs[marker] - largest) if logs[marker] > largest - 8 else 0.0
                loadings[marker] *= chance
                total += chance
            value /= total
            for marker in range(n_markers):
                sums[cell, marker] += value * loadings[marker]
            for axis in range(n_markers, width):
                sums[cell, axis] += value * broad * loadings[axis]
