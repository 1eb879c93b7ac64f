"""Weighing windows by an embedding that is made from the weighted windows, without feeding on noise.

Each window's projection on the cells' axes gives its likely effect, and the effects give new axes. Both steps are
cross-fitted: a window sees axes made from other folds of the genome, and a cell sees effects estimated without it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from scipy.sparse import csr_matrix, hstack

from ..._support.parallel import map_ordered
from ..svd import truncated_svd
from .denoising import PointPrior
from .window_prior import WindowPrior

Result = TypeVar("Result")

N_FOLDS = 8
"""Parts of the genome. Leaving one out costs an eighth of the data."""
STRUCTURE_THRESHOLD = 5.0
"""The z-score above which cells are taken to differ. Identical cells stay below 4."""

_FIRST_AXES, _MOST_AXES, _SPARE_AXES = 10, 30, 3
"""Axes are added whenever fewer than the spare ones are idle."""
_NOISE_STRENGTH = 90
"""In simulations of 60 to 1,000 identical cells, axes stay below about this strength over the number of cells."""
_DAMPING = 0.3
"""Without it the updates swing, and sister types merge more often."""
_MOST_ROUNDS, _N_DECOYS = 30, 20


@dataclass(frozen=True)
class Block:
    """The windows of one width in one fold: weights w, w times the standardised residuals y, and prior log odds."""

    weights: csr_matrix
    weighted: csr_matrix
    log_odds: np.ndarray

    def project(self, axes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`1 / sqrt(sum(w |z|^2) / k)` for each window, and windows x axes of `sum(w y z)` times that."""
        scales = (self.weights.T @ (axes**2).mean(axis=1) + 1e-12) ** -0.5
        return scales, self.weighted.T @ axes * scales[:, None]


@dataclass(frozen=True)
class Round:
    """The axes that each fold saw, and each width's prior.

    Along the principal axes, `axes @ rotation`, `strengths` is each width's ratio of signal to noise, and `thin` the
    part of it that is spread over all windows.
    """

    axes: np.ndarray
    priors: Sequence[WindowPrior]
    rotation: np.ndarray
    strengths: np.ndarray
    thin: np.ndarray

    @property
    def information(self) -> float:
        """What the axes say about a cell, in nats."""
        return float(np.log1p(self.strengths.max(axis=0)).sum() / 2)


class Rescoring:
    """The search over `blocks[fold][width]`."""

    def __init__(
        self, blocks: Sequence[Sequence[Block]], batches: np.ndarray, rng: np.random.Generator, n_jobs: int | None
    ) -> None:
        self.blocks, self.batches, self.rng, self.n_jobs = blocks, batches, rng, n_jobs
        depths = sum(block.weights @ np.ones(len(block.log_odds), np.float32) for fold in blocks for block in fold)
        self.depths = np.asarray(depths) / max(np.mean(depths, dtype=float), 1e-30)
        # The noise in a cell's messages grows with the root of its depth.
        self.cell_scale = np.where(self.depths > 0, self.depths, np.inf)[:, None] ** -0.5
        self.batch_weights = np.eye(batches.max() + 1)[batches].T * self.depths
        self.batch_weights /= np.maximum(self.batch_weights.sum(axis=1, keepdims=True), 1e-30)
        self.most_axes = int(np.clip(np.count_nonzero(self.depths) // 4, 1, _MOST_AXES))
        self.faint = _NOISE_STRENGTH / max(len(batches), 20)
        self.messages = np.empty((N_FOLDS, len(batches), 0))
        """What each fold says of each cell's place."""

    def find_structure(self, n_folds: int, n_rounds: int) -> float:
        """Search without one fold until the axes hold in that fold too, and return how well they do.

        Up to `n_folds` are held out in turn, and more than three only while there is hope.
        """
        best, finals = 0.0, []
        for held_out in (3 * number % N_FOLDS for number in range(n_folds)):
            self._start(held_out)
            previous = -np.inf
            for number in range(n_rounds):
                done = self._round(held_out, denoise=number >= 2)
                if number % 3 == 0:
                    look = self._replication(held_out, done)
                    best = max(best, _z_score(look))
                    if best > STRUCTURE_THRESHOLD:
                        return best
                    if number > 3 and done.information <= previous:
                        break
                    previous = done.information
            finals.append(look)
            # Each pair of folds meets twice, which can double the variance of the sum.
            pooled = _z_score(np.sum(finals, axis=0) * [1, 2])
            best = max(best, pooled)
            if best > STRUCTURE_THRESHOLD or (len(finals) >= 3 and pooled < STRUCTURE_THRESHOLD / 4):
                break
        return best

    def settle(self) -> Round:
        """Go on with all folds until four rounds add less than a tenth of a nat each."""
        best = done = self._round(None, denoise=True)
        idle = 0
        for _ in range(_MOST_ROUNDS):
            n_idle = (done.strengths.max(axis=0) < self.faint).sum()
            if (n_new := min(_SPARE_AXES - n_idle, self.most_axes - self.messages.shape[2])) > 0:
                new = self.rng.standard_normal((*self.messages.shape[:2], n_new)) * self.messages.std()
                self.messages = np.concatenate([self.messages, new], axis=2)
            done = self._round(None, denoise=True)
            gain = done.information - best.information
            idle, best = idle + 1 if gain < 0.1 else 0, done if gain > 0 else best
            if idle == 4:
                break
        return best

    def decoys(self, axes: np.ndarray, signs: np.ndarray) -> np.ndarray:
        """Axes with the signs of some cells turned, which keeps each cell's depth and noise but no structure."""
        turned = self._centred(axes * signs[:, None])
        return self._whitened(turned - axes @ self._covariance(axes, turned))

    def _start(self, held_out: int) -> None:
        """From the principal components of the likeliest sixth of the windows, with as much noise from each width."""
        columns, folds = [], []
        for of_width in zip(*self.blocks, strict=True):
            log_odds = np.concatenate([block.log_odds for block in of_width])
            least = np.sort(log_odds)[-max(len(log_odds) // 6, 100) :].min(initial=np.inf)
            n_chosen = np.float32(max((log_odds >= least).sum(), 1))
            for fold, block in enumerate(of_width):
                chosen = np.flatnonzero((block.log_odds >= least) & (fold != held_out))
                totals, part = block.weights.T @ np.ones(len(self.depths), np.float32), block.weighted[:, chosen]
                part.data *= (totals[chosen] * n_chosen**0.5 + 1e-12)[part.indices] ** -0.5
                columns.append(part)
                folds.append(np.full(len(chosen), fold))
        matrix, fold_of = hstack(columns, format="csr"), np.concatenate(folds)[:, None]
        matrix.data *= np.repeat(self.cell_scale[:, 0].astype(np.float32), np.diff(matrix.indptr))
        loadings = truncated_svd(matrix, min(_FIRST_AXES, self.most_axes), self.rng)[2]
        self.messages = np.array([matrix @ (loadings * (fold_of == fold)) for fold in range(N_FOLDS)])

    def _round(self, held_out: int | None, *, denoise: bool) -> Round:
        """Estimate every window's effect from the present axes, and update the messages."""
        self.messages = self.messages @ self._whitener(self._centred(self.messages.sum(axis=0)))
        total = self.messages.sum(axis=0)
        n_points = min(total.shape[1] + 3, len(total) // 5)
        if held_out is None:
            # A type that hides beside a larger one needs a point of its own before its markers can count.
            n_points = max(n_points, min(2 * n_points, len(total) // 20))
        places = self._centred(total) * self.cell_scale
        points = PointPrior.fit(places, self.depths, n_points, self.rng) if denoise and n_points >= 4 else None

        def project(fold: int) -> tuple[np.ndarray, list[tuple[np.ndarray, np.ndarray]]]:
            axes = self._centred(total - self.messages[fold])
            if points:
                axes = self._centred(points.denoise(axes * self.cell_scale, self.depths))
            axes = self._whitened(axes)
            return axes, [block.project(axes) for block in self.blocks[fold]]

        axes, projected = zip(*self._each(project, N_FOLDS), strict=True)
        used, groups = [fold for fold in range(N_FOLDS) if fold != held_out], places[:0]
        if points and held_out is None:
            groups = self._covariance(points.memberships(places, self.depths), np.mean(axes, axis=0))

        def fit(width: int) -> WindowPrior:
            projections = np.concatenate([projected[fold][width][1] for fold in used])
            return WindowPrior.fit(projections, np.concatenate([self.blocks[f][width].log_odds for f in used]), groups)

        priors = self._each(fit, len(self.blocks[0]))

        def answer(fold: int) -> list[np.ndarray]:
            return [
                prior.cell_scores(block.weighted, seen, block.log_odds, axes[fold])
                * self.cell_scale
                * (fold != held_out)
                for block, prior, seen in zip(self.blocks[fold], priors, projected[fold], strict=True)
            ]

        answers = np.array(self._each(answer, N_FOLDS))
        rotation, strengths = _strengths(answers, np.array(axes) * np.sqrt(self.depths)[:, None])
        # Widths that say nothing would only add noise. A faint axis goes by what the widths say of all axes.
        trust = strengths + (strengths / (1 + strengths)).sum(axis=1, keepdims=True)
        trust = (trust / (trust.max(axis=0) + 1e-30)) ** 3
        new = np.einsum("fwca,wa->fca", answers @ rotation, trust) @ rotation.T
        if held_out is None:
            new = new @ self._whitener(self._centred(new.sum(axis=0)))  # or the damping would hold faint axes still
        new *= np.linalg.norm(total) / (np.linalg.norm(new.sum(axis=0)) + 1e-30)
        self.messages = _DAMPING * self.messages + (1 - _DAMPING) * new
        sizes = np.sum([[len(block.log_odds) for block in fold] for fold in self.blocks], axis=0)[:, None]
        thin = np.array([np.diag(rotation.T @ prior.thin_signal @ rotation) for prior in priors]) * sizes / len(total)
        return Round(np.array(axes), priors, rotation, strengths, thin)

    def _replication(self, fold: int, done: Round) -> np.ndarray:
        """How far the likelihood of a fold that the search has not seen lies above chance, and chance's variance."""
        signs = self.rng.choice([-1, 1], (_N_DECOYS, len(self.depths), 1))
        versions = [done.axes[fold], *(self._whitened(self._centred(turned)) for turned in done.axes[fold] * signs)]

        def ratio(number: int) -> float:
            return sum(
                prior.log_likelihood_ratio(block.project(versions[number])[1], block.log_odds)
                for prior, block in zip(done.priors, self.blocks[fold], strict=True)
            )

        seen, *chance = self._each(ratio, len(versions))
        return np.array([seen - np.mean(chance), np.var(chance, ddof=1) * (1 + 1 / _N_DECOYS)])

    def _each(self, function: Callable[[int], Result], count: int) -> list[Result]:
        return list(map_ordered(function, range(count), n_jobs=self.n_jobs))

    def _centred(self, scores: np.ndarray) -> np.ndarray:
        return scores - (self.batch_weights @ scores)[self.batches]

    def _covariance(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return left.T @ (right * self.depths[:, None]) / len(left)

    def _whitener(self, scores: np.ndarray) -> np.ndarray:
        values, vectors = np.linalg.eigh(self._covariance(scores, scores))
        return vectors / np.sqrt(values.clip(1e-8 * values[-1] + 1e-30)) @ vectors.T

    def _whitened(self, scores: np.ndarray) -> np.ndarray:
        return (scores @ self._whitener(scores)).astype(np.float32)


def _z_score(replication: np.ndarray) -> float:
    # One lucky window reaches a log likelihood ratio x with a chance near exp(-x).
    # The added variance puts the threshold above x = 11.
    return float(replication[0] / np.sqrt(replication[1] + 5))


def _strengths(answers: np.ndarray, axes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The principal axes of the agreement between each fold's answers and the other folds; and widths x those axes.

    `answers` is folds x widths x cells x axes. With their correlation r, the strength is `n_folds r^2 / (1 - r^2)`.
    """
    agreement = np.tensordot(axes, answers.sum(axis=1), axes=([0, 1], [0, 1]))
    rotation = np.linalg.eigh(agreement + agreement.T)[1]
    answers, axes = answers @ rotation, axes @ rotation
    explained = np.einsum("fwca,fca->wa", answers, axes).clip(0) ** 2 / (axes**2).sum(axis=(0, 1)).clip(1e-30)
    return rotation, len(axes) * explained / ((answers**2).sum(axis=(0, 2)) - explained).clip(1e-30)
