"""Weighing windows by an embedding that is made from the weighted windows, without feeding on noise.

A window's projection on the cells' axes is standard normal if the window is noise, and wider if it is not. That gives
each window a probability of mattering, and the windows, so weighted, give new axes. As in belief propagation, nothing
hears its own echo: a window sees axes made from other parts of the genome, and a cell sees windows scored without it.
"""

from dataclasses import dataclass, replace

import numpy as np

from ..._support.parallel import map_ordered
from ..embedding.entries import Entries
from ..embedding.spectrum import Scaled
from .denoising import PointPrior
from .window_prior import LEAST_EXCESS, WindowPrior, fit_excess, log_ratios

N_FOLDS = 8
"""Parts of the genome."""
STRUCTURE_THRESHOLD = 5.0
"""The replication above which cells are taken to differ."""
PRIOR_CELLS = 10
"""A window's variance is moderated as if so many more cells had the typical one."""
VARIANCE_FLOOR = 0.25
"""The least variance that a window is credited with, relative to the typical one."""

_SEGMENTS_PER_FOLD = 4
_HELD_OUT = (0, 3, 6, 1, 4, 7, 2, 5)
_SMALL_ENTRIES = 2**18
_FIRST_AXES, _MOST_AXES, _SPARE_AXES = 10, 30, 3
_MAX_ROUNDS, _MAX_SETTLING_ROUNDS = 12, 40
_FAINT_EVIDENCE = 5000
"""Below this, groups may still be hidden. They take some rounds to show in the evidence, so the search waits longer."""
_N_DECOYS = 12


@dataclass(frozen=True)
class Guide:
    """What windows are scored against.

    `axes[fold, cell]` holds the cell's components, made without that fold, and then as many decoys: the same with the
    signs of half the cells turned, which show the scores that chance gives.
    """

    axes: np.ndarray

    @property
    def n_comps(self) -> int:
        return self.axes.shape[2] // 2

    @property
    def leverage(self) -> np.ndarray:
        """The mean square of each cell's components, by fold."""
        return (self.axes**2).mean(axis=2)


def fold_edges(starts: np.ndarray) -> np.ndarray:
    """Keys that cut the genome into long segments with equal shares of the sorted `starts`."""
    n_segments = N_FOLDS * int(np.clip(len(starts) // (100 * N_FOLDS), 1, _SEGMENTS_PER_FOLD))
    return starts[np.arange(1, n_segments) * len(starts) // n_segments]


def folds_of(keys: np.ndarray, edges: np.ndarray) -> np.ndarray:
    return np.searchsorted(edges, keys, side="right") % N_FOLDS


@dataclass(frozen=True)
class _Round:
    """The axes that each fold saw, turned so that the windows' `excess` variances along them are uncorrelated."""

    axes: list[np.ndarray]
    excess: np.ndarray
    evidence: float


class Rescoring:
    """The search over candidate windows, in genomic order, with their folds and prior log odds of mattering."""

    def __init__(
        self, entries: Entries, folds: np.ndarray, priors: np.ndarray, batches: np.ndarray, rng: np.random.Generator
    ) -> None:
        self.entries, self.folds, self.priors, self.rng = entries, folds, priors, rng
        self.members = [np.flatnonzero(folds == fold) for fold in range(N_FOLDS)]
        self.parts = list(map_ordered(replace(entries, n_jobs=1).columns, self.members, n_jobs=entries.n_jobs))
        sizes, squares = entries.column_sizes, entries.column_squares
        self.typical_variance = entries.unit_variance
        moderated = (squares + PRIOR_CELLS * self.typical_variance) / (sizes + PRIOR_CELLS)
        self.variance = np.maximum(moderated, VARIANCE_FLOOR * self.typical_variance)
        self.depths = entries.cell_weights / entries.cell_weights.mean()
        self.cell_scale = Scaled(entries).cell_scale[:, None]
        self.batches = batches
        self.batch_weights = np.eye(batches.max() + 1)[batches].T * self.depths
        self.batch_weights /= np.maximum(self.batch_weights.sum(axis=1, keepdims=True), 1e-30)
        self.most_axes = int(np.clip(np.count_nonzero(self.depths) // 4, 1, _MOST_AXES))
        self.messages = np.empty((N_FOLDS, entries.shape[0], 0))
        """What each fold says of each cell's place."""

    def find_structure(self, first_choice: np.ndarray) -> float:
        """Search without one fold until the axes hold in that fold too, and return how well they do."""
        best, finals = 0.0, []
        # In small data one fold says little, and trying all of them costs little.
        for held_out in _HELD_OUT[: N_FOLDS if self.entries.n_entries < _SMALL_ENTRIES else 3]:
            chosen = first_choice[self.folds[first_choice] != held_out]
            if not len(chosen) or not len(self.members[held_out]):
                continue
            self._start(chosen)
            looks = self._search_without(held_out)
            finals.append(looks[-1])
            # Each pair of folds meets twice, which can double the variance of the sum.
            best = max(best, *map(_z_score, looks), _z_score(np.sum(finals, axis=0) * [1, 2]))
            if best > STRUCTURE_THRESHOLD:
                break
        return best

    def _search_without(self, held_out: int) -> list[np.ndarray]:
        """The replication every few rounds, until it is clear or the search stalls."""
        evidence, looks = [], []
        for number in range(_MAX_ROUNDS):
            done = self._round(held_out, denoise=number >= 2)
            evidence.append(done.evidence)
            stalled = number >= 5 and done.evidence <= max(evidence[-4:-2])
            if number % 3 == 0 or stalled or number == _MAX_ROUNDS - 1:
                looks.append(self._replication(held_out, done))
                if stalled or _z_score(looks[-1]) > STRUCTURE_THRESHOLD:
                    break
        return looks

    def settle(self) -> Guide:
        """Go on with all folds until the windows' evidence stops growing."""
        best = self._round(None, denoise=True)
        idle = 0
        for _ in range(_MAX_SETTLING_ROUNDS):
            if best.excess.min() > 2 * LEAST_EXCESS:
                self._add_axes()
            done = self._round(None, denoise=True)
            idle = idle + 1 if done.evidence - best.evidence < 0.01 * abs(best.evidence) else 0
            best = max(best, done, key=lambda found: found.evidence)
            if idle >= (8 if best.evidence < _FAINT_EVIDENCE else 2):
                break
        kept = (best.excess > LEAST_EXCESS) | (best.excess == best.excess.max())
        reliability = (best.excess / (1 + best.excess))[kept]
        signs = self.rng.permutation(np.resize([1, -1], len(self.depths)))[:, None]
        guides = []
        for axes in best.axes:
            real, decoys = axes[:, kept], self._centred(axes[:, kept] * signs)
            decoys = self._whitened(decoys - real @ self._covariance(real, decoys))
            guides.append(np.hstack([real, decoys]) * np.tile(np.sqrt(reliability / reliability.mean()), 2))
        return Guide(np.array(guides))

    def _start(self, chosen: np.ndarray) -> None:
        scaled = Scaled(self.entries.columns(chosen))
        spectrum = scaled.spectrum(min(_FIRST_AXES, self.most_axes) + 2, self.rng, overlap=2)
        n_axes = min(_FIRST_AXES, self.most_axes)
        if spectrum.n_signal + _SPARE_AXES > n_axes < self.most_axes:
            spectrum = scaled.spectrum(self.most_axes + 2, self.rng, overlap=2)
            n_axes = min(spectrum.n_signal + _SPARE_AXES, self.most_axes)
        loadings = spectrum.columns[:, :n_axes]
        folds = self.folds[chosen, None]
        self.messages = np.array([scaled.to_cells(loadings * (folds == fold)) for fold in range(N_FOLDS)])

    def _add_axes(self) -> None:
        n_new = min(_SPARE_AXES, self.most_axes - self.messages.shape[2])
        new = self.rng.standard_normal((*self.messages.shape[:2], n_new)) * self.messages.std()
        self.messages = np.concatenate([self.messages, new], axis=2)

    def _round(self, held_out: int | None, *, denoise: bool) -> _Round:
        """Score every window by the present axes, and update the messages. With all folds, markers count too."""
        self.messages = self.messages @ self._whitener(self._centred(self.messages.sum(axis=0)))
        total, root = self.messages.sum(axis=0), np.sqrt(self.depths + 1e-12)[:, None]
        n_points = min(total.shape[1] + 3, len(total) // 5)
        prior = None
        if denoise and n_points >= 4:
            prior = PointPrior.fit(self._centred(total) / root, self.depths, n_points, self.rng)

        def project(fold: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            axes = self._centred(total - self.messages[fold])
            axes = self._whitened(self._centred(prior.denoise(axes / root, self.depths)) if prior else axes)
            return axes, *self._project(fold, axes)

        axes, projections, scales = zip(*map_ordered(project, range(N_FOLDS), n_jobs=self.entries.n_jobs), strict=True)
        used = [fold for fold in range(N_FOLDS) if fold != held_out]
        priors = np.concatenate([self.priors[self.members[fold]] for fold in used])
        pooled = np.concatenate([projections[fold] for fold in used])
        excess, rotation = fit_excess(pooled, priors)
        windows, least_odds = WindowPrior.without_markers(excess), -5
        if held_out is None and prior:
            members = prior.memberships(self._centred(total) / root, self.depths)
            groups = self._covariance(members, np.mean(axes, axis=0) @ rotation)
            windows, least_odds = windows.with_markers(groups, pooled @ rotation, priors), -2

        def answer(fold: int) -> tuple[np.ndarray, float]:
            if fold == held_out:
                return np.zeros(total.shape), 0.0
            seen, before = projections[fold] @ rotation, self.priors[self.members[fold]]
            odds = windows.log_odds(seen, before)
            pull = windows.pull(
                self.parts[fold], scales[fold] * (odds >= least_odds), seen, before, axes[fold] @ rotation
            )
            return pull @ rotation.T * self.cell_scale, (np.logaddexp(0, odds) - np.logaddexp(0, before)).sum()

        new, evidence = map(
            np.array, zip(*map_ordered(answer, range(N_FOLDS), n_jobs=self.entries.n_jobs), strict=True)
        )
        if held_out is None:
            # Otherwise the damping would hold faint axes where they are.
            new = new @ self._whitener(self._centred(new.sum(axis=0)))
        # Damped, because the plain update swings.
        self.messages = 0.3 * self.messages + 0.7 * new * np.linalg.norm(total) / (np.linalg.norm(new.sum(0)) + 1e-30)
        return _Round([seen @ rotation for seen in axes], excess, evidence.sum())

    def _project(self, fold: int, axes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The fold's standardised projections, and the factors that standardised them."""
        part = self.parts[fold]
        information = part.over_cells((axes**2).mean(axis=1), "weights")
        scales = (self.variance[self.members[fold]] * information + 1e-12) ** -0.5
        return part.over_cells(axes) * scales[:, None], scales

    def _replication(self, fold: int, done: _Round) -> np.ndarray:
        """How far the evidence of a fold that the search has not seen lies above chance, and chance's variance.

        Chance is the same axes with the cells' signs turned at random, which keeps each cell's depth and noise.
        """
        axes, priors = done.axes[fold], self.priors[self.members[fold]]
        turned = [
            self._whitened(self._centred(axes * self.rng.choice([-1, 1], (len(axes), 1)))) for _ in range(_N_DECOYS)
        ]

        def evidence(version: np.ndarray) -> np.ndarray:
            odds = priors + log_ratios(self._project(fold, version)[0], done.excess)
            # Neighbours overlap, so they are added before their variance is taken.
            return np.add.reduceat(np.logaddexp(0, odds), np.arange(0, len(odds), 8))

        real, *chance = map_ordered(evidence, [axes, *turned], n_jobs=self.entries.n_jobs)
        variance = np.var(chance, axis=0, ddof=1).sum() * (1 + 1 / _N_DECOYS)
        return np.array([(real - np.mean(chance, axis=0)).sum(), variance])

    def _centred(self, scores: np.ndarray) -> np.ndarray:
        return scores - (self.batch_weights @ scores)[self.batches]

    def _covariance(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return left.T @ (right * self.depths[:, None]) / len(left)

    def _whitener(self, scores: np.ndarray) -> np.ndarray:
        values, vectors = np.linalg.eigh(self._covariance(scores, scores))
        return vectors / np.sqrt(values.clip(1e-8 * values[-1] + 1e-30)) @ vectors.T

    def _whitened(self, scores: np.ndarray) -> np.ndarray:
        return scores @ self._whitener(scores)


def _z_score(replication: np.ndarray) -> float:
    # Evidence is a log likelihood ratio, and one lucky window reaches x with a chance near exp(-x).
    # The added variance puts the threshold above x = 11.
    return float(replication[0] / np.sqrt(replication[1] + 5))
