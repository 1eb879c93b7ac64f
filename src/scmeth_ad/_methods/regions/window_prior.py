"""What a window's projections on the cells' axes say about its true effect, by empirical Bayes.

Projections are standard normal if a window is noise. All windows of a width may share a thin effect. Beyond that, a
few follow all axes, or mark one group of cells by being higher or lower there. A small group's markers say nothing
along the other axes, so they only stand out when they are looked for as such.
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_matrix

from ..._support.jit import kernel

_LEAST_EXCESS = 0.5
"""Axes that show nothing yet are still credited with this variance, so that they can grow."""
_MARKER_MEAN, _MARKER_VARIANCE = 4.0, 2.0
"""A marker's true projection on its group, in standard deviations of noise. Stronger ones are found anyway."""

_SLOPE, _SHIFT = _MARKER_VARIANCE / (1 + _MARKER_VARIANCE), _MARKER_MEAN / (1 + _MARKER_VARIANCE)
_OFFSET = -float(_MARKER_MEAN * _SHIFT + np.log1p(_MARKER_VARIANCE)) / 2


@dataclass(frozen=True)
class WindowPrior:
    """Projections t have the covariance `I + thin`, which `whitener` takes out: `u = t @ whitener`.

    A window that matters has the further variances `excess` along the coordinates of u, or is a marker along one of
    the unit `directions`. `shares` holds the proportion of each direction, and last that of the first kind.
    """

    whitener: np.ndarray
    excess: np.ndarray
    directions: np.ndarray
    shares: np.ndarray

    @classmethod
    def fit(cls, projections: np.ndarray, log_odds: np.ndarray, groups: np.ndarray) -> "WindowPrior":
        """By three steps of EM, from each window's prior log odds of mattering. `groups` holds places of groups."""
        n_windows, n_axes = projections.shape
        identity, n_groups = np.eye(n_axes, dtype=np.float32), max(len(groups), 1)
        prior = cls._of(identity, 3 * identity, groups, np.append(np.full(2 * len(groups), 0.5 / n_groups), 1))
        for _ in range(3):
            chances = prior._chances(projections @ prior.whitener, log_odds)[0]
            counts, inside = chances.sum(axis=1), (projections.T * chances.sum(axis=0)) @ projections
            ordinary = (projections.T @ projections - inside + n_axes * identity) / (n_windows - counts.sum() + n_axes)
            # Half is pooled among markers of one sign, so that a group which is only forming gets its share.
            signed = counts[:-1].reshape(2, -1)
            shares = np.append((signed + (signed.sum(axis=1, keepdims=True) + 1) / n_groups) / 2, counts[-1] + 1)
            prior = cls._of(ordinary, (inside + 3 * identity) / (counts.sum() + 1), groups, shares)
        return prior

    @classmethod
    def _of(cls, ordinary: np.ndarray, mattering: np.ndarray, groups: np.ndarray, shares: np.ndarray) -> "WindowPrior":
        values, vectors = np.linalg.eigh(ordinary)
        whitener = vectors / np.sqrt(values.clip(1))
        variances, rotation = np.linalg.eigh(whitener.T @ mattering @ whitener)
        units = groups @ whitener @ rotation
        units /= np.linalg.norm(units, axis=1, keepdims=True) + 1e-30
        excess, directions = (variances - 1).clip(_LEAST_EXCESS), np.vstack([-units, units])
        return cls(*(x.astype(np.float32) for x in (whitener @ rotation, excess, directions, shares / shares.sum())))

    @property
    def thin_gain(self) -> np.ndarray:
        """From a window's projections to the posterior mean of its thin effect: `thin / (I + thin)`."""
        return np.eye(len(self.whitener), dtype=np.float32) - self.whitener @ self.whitener.T

    @property
    def thin_signal(self) -> np.ndarray:
        """Axes x axes of the signal that the thin effect lets one window give: `thin^2 / (I + thin)`."""
        precision = (self.whitener @ self.whitener.T).astype(np.float64)
        return np.linalg.inv(precision) - 2 * np.eye(len(precision)) + precision

    def log_likelihood_ratio(self, projections: np.ndarray, log_odds: np.ndarray) -> float:
        """Of this prior against pure noise, over all windows."""
        whitened = projections @ self.whitener
        thin = ((projections**2 - whitened**2).sum(axis=1) / 2 + np.linalg.slogdet(self.whitener)[1]).sum(dtype=float)
        return thin + (self._chances(whitened, log_odds)[1] - np.logaddexp(0, log_odds)).sum(dtype=float)

    def cell_scores(
        self, values: csr_matrix, seen: tuple[np.ndarray, np.ndarray], log_odds: np.ndarray, axes: np.ndarray
    ) -> np.ndarray:
        """For each cell, the sum of its scaled values times the windows' posterior mean effects without that cell.

        `seen` holds the windows' scales, and their projections `(values * scales).T @ axes`.
        """
        scales, projections = seen
        own = csr_matrix((values.data**2, values.indices, values.indptr), shape=values.shape) @ scales**2
        thin = (values @ (projections * scales[:, None]) - own[:, None] * axes) @ self.thin_gain
        whitened, basis = projections @ self.whitener, np.vstack([self.directions, np.eye(len(self.excess), dtype="f")])
        chances, cells = self._chances(whitened, log_odds)[0], axes @ self.whitener @ basis.T
        # Unlikely windows, and unlikely markers in the others, would only cost time.
        markers = csr_matrix((chances[:-1] > 0.002).T)
        windows = scales * (chances.sum(axis=0) > 0.03), whitened @ basis.T, log_odds, markers.indptr, markers.indices
        sums = np.zeros(cells.shape)
        _add_effects(
            values.indptr, values.indices, values.data, *windows, self._offsets, self._reliability, cells, sums
        )
        return thin + sums @ basis @ self.whitener.T

    @property
    def _reliability(self) -> np.ndarray:
        return self.excess / (1 + self.excess)

    @property
    def _offsets(self) -> np.ndarray:
        """Each kind's log share, plus its log likelihood ratio at projections of 0."""
        ratios = np.append(np.full(len(self.directions), _OFFSET), -np.log1p(self.excess).sum() / 2)
        return (ratios + np.log(self.shares)).astype(np.float32)

    def _chances(self, whitened: np.ndarray, log_odds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Kinds x windows of posterior probabilities, and the log of one plus each window's posterior odds."""
        along = self.directions @ whitened.T
        logs = np.vstack([along * (_SLOPE / 2 * along + _SHIFT), whitened**2 @ self._reliability / 2])
        logs += self._offsets[:, None] + log_odds
        largest = logs.max(axis=0, initial=0)
        odds = np.exp((logs - largest).clip(-50))
        total = odds.sum(axis=0) + np.exp(-largest)
        return odds / total, largest + np.log(total)


@kernel
def _add_effects(
    indptr: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    scales: np.ndarray,
    windows: np.ndarray,
    log_odds: np.ndarray,
    marker_bounds: np.ndarray,
    markers: np.ndarray,
    offsets: np.ndarray,
    reliability: np.ndarray,
    cells: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Rows of `windows`, `cells` and `sums` hold the markers' directions, and then the axes."""
    n_markers, width = len(offsets) - 1, cells.shape[1]
    logs, effects = np.empty(n_markers, np.float32), np.empty(width, np.float32)
    for cell in range(len(cells)):
        for entry in range(np.uint64(indptr[cell]), np.uint64(indptr[cell + 1])):
            window = np.uint64(columns[entry])
            if scales[window] == 0:
                continue
            value, broad = values[entry] * scales[window], offsets[n_markers]
            own = range(np.uint64(marker_bounds[window]), np.uint64(marker_bounds[window + np.uint64(1)]))
            for axis in range(np.uint64(n_markers), np.uint64(width)):
                along = windows[window, axis] - value * cells[cell, axis]
                effects[axis] = reliability[axis - np.uint64(n_markers)] * along
                broad += effects[axis] * along / 2
            largest = max(broad, -log_odds[window])
            for place in own:
                marker = np.uint64(markers[place])
                along = windows[window, marker] - value * cells[cell, marker]
                effects[marker] = _SLOPE * along + _SHIFT
                logs[marker] = offsets[marker] + along * (_SLOPE * along / 2 + _SHIFT)
                largest = max(largest, logs[marker])
            broad = np.exp(np.float32(broad - largest))
            total = broad + np.exp(np.float32(-log_odds[window] - largest))
            for place in own:
                marker = np.uint64(markers[place])
                chance = np.exp(np.float32(logs[marker] - largest))
                effects[marker] *= chance
                total += chance
            value /= total
            for place in own:
                sums[cell, np.uint64(markers[place])] += value * effects[np.uint64(markers[place])]
            for axis in range(np.uint64(n_markers), np.uint64(width)):
                sums[cell, axis] += value * broad * effects[axis]
