"""Cutting the cells into too many pieces, and joining those whose split does not hold."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import softmax

from ..embedding.pca import Placed
from .gap import gap_log_ratio

_LEAST_LOG_RATIO = 3.7
"""The log likelihood ratio for a gap, which pieces of one cloud or gradient pass about one time in thirty."""
_LEAST_REPLICATION = 3.0
"""The z-score with which a split must hold in the other half of the genome."""
_SHALLOW = 0.2
"""Cells below this share of the median coverage make no clusters, and join one only if it is clear which."""
_FEWEST_CELLS, _TESTED_CELLS, _SAMPLED_CELLS = 3, 1000, 100_000
_FAR_SHARE, _FAR_PIECE = 0.01, 24
"""The share of a cluster's cells that give further starts, and the fewest for each start."""
_TAILS = 8
"""Degrees of freedom while clusters form. With normal tails, a rare type takes in the doublets and is lost in them."""


@dataclass(frozen=True)
class Cells:
    """Places that are not shrunk towards the centre, a draw of their noise, and coverage relative to the median."""

    places: np.ndarray
    noise: np.ndarray
    depths: np.ndarray

    @classmethod
    def of(cls, scores: np.ndarray, noise: np.ndarray, coverage: np.ndarray, like: Placed | None = None) -> "Cells":
        """Scores are posterior means: at reliability r, a cell of depth d keeps a share `r d / (r d + 1 - r)`.

        The centre, the reliability and the median depth are those of `like`, if the embedding was fitted to others.
        """
        like = like or Placed(scores, noise, coverage)
        depths = coverage / np.median(like.coverage)
        reliability = (1 - like.noise.var(axis=0) / (like.scores.var(axis=0) + 1e-30)).clip(0.5)
        factors = reliability + (1 - reliability) / depths[:, None]
        return cls((scores - like.scores.mean(axis=0)) * factors, noise * factors, depths)

    def __getitem__(self, rows: np.ndarray) -> "Cells":
        return Cells(self.places[rows], self.noise[rows], self.depths[rows])

    def centres(self, labels: np.ndarray) -> np.ndarray:
        labels = labels.astype(np.intp, copy=False)
        sums = np.column_stack([np.bincount(labels, self.depths * axis) for axis in self.places.T])
        used = np.bincount(labels) > 0
        return sums[used] / np.bincount(labels, self.depths)[used, None]

    def scatter(self, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Deviations from the centres, scaled to the median depth, and their pooled covariance."""
        numbers = np.unique(labels, return_inverse=True)[1]
        deviations = (self.places - self.centres(labels)[numbers]) * np.sqrt(self.depths)[:, None]
        # A few cells span too few directions, so as many more as there are components spread evenly.
        even = (np.mean(deviations**2) + 1e-6 * self.places.var() + 1e-30) * np.eye(deviations.shape[1])
        return deviations, (deviations.T @ deviations + len(even) * even) / (len(deviations) + len(even))


def find_clusters(
    scores: np.ndarray,
    noise: np.ndarray,
    coverage: np.ndarray,
    rng: np.random.Generator,
    doublets: np.ndarray | None = None,
) -> np.ndarray:
    """Each cell's cluster, numbered by falling size, or -1. `scores ± noise` are those of two halves of the genome.

    A cluster in which the mask `doublets` marks three cells in four is dissolved. Leaving them out from the start
    would open a gap in a gradient whose middle is marked.
    """
    covered, found = np.flatnonzero(coverage > 0), np.full(len(scores), -1)
    if len(covered) < 2 * _FEWEST_CELLS or not scores.shape[1]:
        found[covered] = 0
        return found
    everyone = Cells.of(scores[covered], noise[covered], coverage[covered])
    sample = rng.permutation(np.flatnonzero(everyone.depths >= _SHALLOW))[:_SAMPLED_CELLS]
    labels = np.zeros(len(sample), dtype=np.int64)
    for _ in range(3):
        cells = everyone[sample]
        labels = _join(cells, _cut(cells, labels, rng))
        for _ in range(5):
            labels = _log_densities(cells, labels, cells, _TAILS).argmax(axis=1)
        # What varies within clusters, such as a drifting global level, must not decide the next cuts.
        whitener = np.linalg.cholesky(np.linalg.inv(cells.scatter(labels)[1]))
        everyone = Cells(everyone.places @ whitener, everyone.noise @ whitener, everyone.depths)
    if doublets is not None:
        is_real = np.bincount(labels, doublets[covered[sample]])[labels] < 0.75 * np.bincount(labels)[labels]
        sample, labels = (values[is_real | ~is_real.any()] for values in (sample, labels))
    cells = everyone[sample]
    chances = softmax(_log_densities(cells, labels, everyone), axis=1)
    is_clear = (everyone.depths >= _SHALLOW) | (chances.max(axis=1) > 0.95)
    _, numbers, sizes = np.unique(chances.argmax(axis=1)[is_clear], return_inverse=True, return_counts=True)
    found[covered[is_clear]] = np.argsort(np.argsort(-sizes, kind="stable"))[numbers]
    return found


def _cut(cells: Cells, labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each cluster into pieces by k-means: in all, about three for each component, of a dozen cells or more."""
    pieces, most = np.zeros(len(labels), dtype=np.int64), 3 * cells.places.shape[1] + 12
    for name in np.unique(labels):
        own = cells[labels == name]
        count = max(min(len(own.depths) // 12, most * len(own.depths) // len(labels)), 3)
        search = _k_means(own, count, rng)
        # Among thousands of cells, no start falls into a rare type, so the worst fitted cells give further ones.
        if n_more := min(int(_FAR_SHARE * len(own.depths)) // _FAR_PIECE, count // 2 + 2):
            distances = search.transform(own.places).min(axis=1) ** 2 * own.depths
            far = own[np.argsort(-distances, kind="stable")[: int(_FAR_SHARE * len(distances))]]
            starts = np.vstack([search.cluster_centers_, _k_means(far, n_more, rng).cluster_centers_])
            starts = np.unique(starts, axis=0)
            search.set_params(n_clusters=len(starts), init=starts, max_iter=3).fit(own.places, None, own.depths)
        pieces[labels == name] = pieces.max() + 1 + search.labels_
    return pieces


def _k_means(cells: Cells, most: int, rng: np.random.Generator) -> Any:
    from sklearn.cluster import KMeans

    count = min(most, len(np.unique(cells.places[:_TESTED_CELLS], axis=0)))
    return KMeans(count, n_init=1, random_state=rng.integers(2**31)).fit(cells.places, None, cells.depths)


def _join(cells: Cells, labels: np.ndarray) -> np.ndarray:
    """Join the nearest two pieces whose split does not hold, until all hold. Only neighbours are tested."""
    labels, holding = labels.copy(), set()
    while True:
        names, centres = np.unique(labels), cells.centres(labels)
        squares = ((centres[:, None] - centres) ** 2).sum(axis=2)
        # Two pieces are neighbours unless a third lies in the sphere between them.
        between = ((squares[:, None] + squares).min(axis=2) < squares * (1 - 1e-9)) | np.tri(len(names), dtype=bool)
        for first, second in names[np.argwhere(~between)[np.argsort(squares[~between], kind="stable")]].tolist():
            if (first, second) not in holding:
                rows = np.concatenate([np.flatnonzero(labels == name)[:_TESTED_CELLS] for name in (first, second)])
                if not _holds(cells[rows], labels[rows] == second):
                    labels[np.isin(labels, [first, second])] = names[-1] + 1
                    break
                holding.add((first, second))
        else:
            return labels


def _holds(cells: Cells, in_second: np.ndarray) -> bool:
    if min(in_second.sum(), (~in_second).sum()) < _FEWEST_CELLS:
        return False
    if not _has_gap(cells, in_second) or _replication(cells, in_second) < _LEAST_REPLICATION:
        return False
    # Seen from afar, a bent gradient piles up at both ends. So the gap must also show between the nearest parts.
    sides = [np.flatnonzero(~in_second), np.flatnonzero(in_second)]
    for own in (0, 1) * 3:
        sides[own] = sides[own][_nearer_half(cells[sides[own]], cells.places[sides[1 - own]].mean(axis=0))]
    near = np.concatenate(sides)
    return len(near) == len(in_second) or _has_gap(cells[near], in_second[near])


def _nearer_half(cells: Cells, target: np.ndarray) -> np.ndarray:
    """A mask of one half of a group that stretches towards the target; or of all, if it does not or is small."""
    centred = cells.places - cells.places.mean(axis=0)
    axis, towards = np.linalg.eigh(centred.T @ centred)[1][:, -1], target - cells.places.mean(axis=0)
    nearer = centred @ axis * (towards @ axis) > 0
    is_long = len(nearer) >= 50 and nearer.any() and _replication(cells, nearer) > 2 * _LEAST_REPLICATION
    return nearer | (not is_long)


def _has_gap(cells: Cells, in_second: np.ndarray) -> bool:
    # Each cell is placed on the line between the centres that the other cells give.
    centres, totals = cells.centres(in_second), np.bincount(in_second, cells.depths)[1 * in_second]
    own = (cells.places - centres[1 * in_second]) * (cells.depths / (totals - cells.depths + 1e-30))[:, None]
    lines = centres[1] - centres[0] - np.where(in_second[:, None], own, -own)
    lines /= np.linalg.norm(lines, axis=1, keepdims=True) + 1e-30
    places = ((cells.places - (centres.sum(axis=0) - own) / 2) * lines).sum(axis=1)
    variances = np.mean((cells.noise * lines).sum(axis=1) ** 2 * cells.depths) / cells.depths
    # A few cells at the edge of a cloud lie together by chance more often than many do.
    return gap_log_ratio(places, variances, in_second) > _LEAST_LOG_RATIO + 10 / np.bincount(in_second).min()


def _replication(cells: Cells, in_second: np.ndarray) -> float:
    """Make the split again from each half of the genome, and give its mean t-statistic in the other."""
    return (_held_out(cells, in_second, 1) + _held_out(cells, in_second, -1)) / 2


def _held_out(cells: Cells, in_second: np.ndarray, sign: int) -> float:
    making = Cells(cells.places + sign * cells.noise, cells.noise, cells.depths)
    for _ in range(3):
        first, second = making.centres(in_second)
        in_second = (making.places - (first + second) / 2) @ (second - first) > 0
        if in_second.all() or not in_second.any():
            return 0.0
    places, totals = (cells.places - sign * cells.noise) @ (second - first), np.bincount(in_second, cells.depths)
    means = np.bincount(in_second, cells.depths * places) / totals
    variance = cells.depths @ (places - means[1 * in_second]) ** 2 / (len(places) - 2) * (1 / totals).sum()
    return float((means[1] - means[0]) / np.sqrt(variance + 1e-30))


def _log_densities(cells: Cells, labels: np.ndarray, others: Cells, tails: int | None = None) -> np.ndarray:
    """Other cells x clusters, if each is normal, or t with these `tails`, with a covariance that falls with depth.

    A cluster's covariance is moderated towards the pooled one, as if ten cells for each component had that.
    """
    numbers, centres = np.unique(labels, return_inverse=True)[1], cells.centres(labels)
    (deviations, pooled), size = cells.scatter(labels), centres.shape[1]
    logs = []
    for number, centre in enumerate(centres):
        own, gaps = deviations[numbers == number], others.places - centre
        covariance = (own.T @ own + 10 * size * pooled) / (len(own) + 10 * size)
        squares = (gaps @ np.linalg.inv(covariance) * gaps).sum(axis=1) * others.depths
        squares = squares if tails is None else (tails + size) * np.log1p(squares / tails)
        logs.append(np.log(len(own)) - (squares + np.linalg.slogdet(covariance)[1]) / 2)
    return np.column_stack(logs)
