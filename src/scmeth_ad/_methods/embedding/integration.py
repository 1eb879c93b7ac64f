"""Removing batch effects from an embedding by comparing like cells, and not the batches' means.

A batch's mean also holds its mix of cell types. Mutual nearest neighbours in two batches (Haghverdi et al. 2018,
doi:10.1038/nbt.4091) are of one type even before the correction, as long as the effect points away from the
differences between types, because it then adds the same to all distances.
"""

from itertools import combinations

import numpy as np
from scipy.linalg import block_diag
from scipy.sparse import csr_matrix, hstack

from ..._support.log import logger

_SAMPLED_CELLS, _PARTNERS, _NEIGHBOURS = 500, 4, 10
"""So many cells of each batch are matched with those of so many other batches. More only cost time."""
_ROUNDS = 12
"""Pairs lie on the sides of two clouds that face each other, so each round closes only a part of the gap."""


def integrate(
    scores: np.ndarray, batches: np.ndarray, weights: np.ndarray, levels: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """The scores less an offset for each batch in each column of `batches`, and less smaller offsets in each region.

    The offsets minimise `sum(|z_i - z_j|^2)` over mutual neighbours i and j, and average 0 in each column. A shift in
    logits moves the residuals of a cell of global level m by `sqrt(m (1 - m))`, so in mCH neurons move twice as far as
    glia. Cells of weight 0 are neither matched nor moved.
    """
    cells = np.arange(len(scores))
    design = hstack([csr_matrix((1.0 * (weights > 0), (cells, column))) for column in batches.T], format="csr")
    sizes = np.sqrt(np.where(weights > 0, levels * (1 - levels), 0).clip(0) + 1e-12)
    response = design.multiply(sizes[:, None] / sizes.mean()).tocsr()
    centring = block_diag(*(np.eye(len(n)) - n / n.sum() for n in (np.bincount(c, weights > 0) for c in batches.T)))
    couples = [couple for column in batches.T for couple in _couples(column, weights, rng)]
    alike = [_vary_alike(scores, *couple) for couple in couples]
    if not all(alike):
        logger.warning(
            "Some batches seem to have few or no cell types in common, so biology cannot be told from batch there. "
            "Compare with a run without batch_key=."
        )
    couples = [couple for couple, ok in zip(couples, alike, strict=True) if ok or _lie_close(scores, *couple)]
    if not couples:
        return scores
    for _ in range(_ROUNDS):
        left, right = np.hstack([_mutual_neighbours(scores, *couple) for couple in couples])
        gaps, contrasts = scores[left] - scores[right], response[left] - response[right]
        gram = centring.T @ (contrasts.T @ contrasts).toarray() @ centring
        offsets = centring @ np.linalg.lstsq(gram, centring.T @ (contrasts.T @ gaps), rcond=1e-8)[0]
        scores = scores - response @ offsets
    return _level_locally(scores, design, weights, rng)


def _couples(column: np.ndarray, weights: np.ndarray, rng: np.random.Generator) -> list[tuple[np.ndarray, np.ndarray]]:
    """Samples of two batches each: all couples of a few batches, or enough of many to join them all."""
    drawn = rng.permutation(np.flatnonzero(weights > 0))
    samples = [drawn[column[drawn] == batch][:_SAMPLED_CELLS] for batch in rng.permutation(np.unique(column[drawn]))]
    steps = np.geomspace(1, max(len(samples) // 2, 1), _PARTNERS).round()
    return [
        (samples[a], samples[b])
        for a, b in combinations(range(len(samples)), 2)
        if min(b - a, len(samples) + a - b) in steps
    ]


def _vary_alike(scores: np.ndarray, left: np.ndarray, right: np.ndarray) -> bool:
    """Whether the covariances within two batches point the same way, as they do if the batches share their types.

    An effect that multiplies rates grows with a cell's level, and so tilts each batch its own way along the line
    between them. So it is enough if they agree across that line.
    """
    covariances = np.array([np.atleast_2d(np.cov(scores[rows].T, ddof=0)) for rows in (left, right)])
    line = (scores[left].mean(axis=0) - scores[right].mean(axis=0))[:, None]
    across = np.eye(len(line)) - line @ np.linalg.pinv(line)
    return any(
        (first * second).sum() >= 0.6 * np.linalg.norm(first) * np.linalg.norm(second)
        for first, second in (covariances, across @ covariances @ across)
    )


def _lie_close(scores: np.ndarray, left: np.ndarray, right: np.ndarray) -> bool:
    """Whether two batches lie closer together than the types within them."""
    offset = np.median(np.subtract(*scores[_mutual_neighbours(scores, left, right)]), axis=0)
    return bool(offset @ offset < np.linalg.eigvalsh([np.cov(scores[rows].T, ddof=0) for rows in (left, right)]).max())


def _mutual_neighbours(scores: np.ndarray, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    distances = (scores[left] ** 2).sum(axis=1)[:, None] + (scores[right] ** 2).sum(axis=1)
    distances -= 2 * scores[left] @ scores[right].T
    k = min(_NEIGHBOURS, 1 + min(distances.shape) // 10) - 1
    limits = np.minimum(np.partition(distances, k, axis=1)[:, [k]], np.partition(distances, k, axis=0)[k])
    rows, columns = np.nonzero(distances <= limits)
    return np.stack([left[rows], right[columns]])


def _level_locally(scores: np.ndarray, design: csr_matrix, weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A ridge regression on the batches in each of some soft clusters, as in Harmony (Korsunsky et al. 2019).

    An effect that multiplies rates is not the same in all types: without this, neighbours in mCH share a plate a tenth
    more often than they should.
    """
    used = (weights > 0)[:, None]
    centres = scores[rng.choice(np.flatnonzero(used), int(np.clip(used.sum() // 30, 1, 50)), replace=False)]
    for step in range(10 + 5):
        distances = (centres**2).sum(axis=1) - 2 * scores @ centres.T
        nearest = distances.min(axis=1, keepdims=True)
        spread = np.median(nearest[:, 0] + (scores**2).sum(axis=1)) / 2 + 1e-30
        members = np.exp((nearest - distances) / spread)
        members *= used / members.sum(axis=1, keepdims=True)
        centres = members.T @ scores / (members.sum(axis=0)[:, None] + 1e-30)
        if step >= 10:  # the first steps only find the clusters
            shifts = np.zeros(scores.shape)
            for member, centre in zip(members.T, centres, strict=True):
                weighted = design.multiply(member[:, None]).tocsr()
                gram = (weighted.T @ design).toarray() + 5 * np.eye(design.shape[1])
                shifts += weighted @ np.linalg.solve(gram, weighted.T @ (scores - centre))
            scores = scores - shifts
    return scores - used * scores[used[:, 0]].mean(axis=0)
