"""Which forks of a tree the data support, and the clones that they leave."""

import numpy as np
from scipy.cluster.hierarchy import leaves_list
from scipy.cluster.vq import vq
from scipy.special import betaln

from .covariates import Covariates
from .similarity import Similarity
from .trees import node_spans

MIN_CLONE = 3
"""Two cells alone may be one cell in two wells."""
_ALPHA = 0.01


def fork_scores(tree: np.ndarray, similarity: Similarity, groups: Covariates, covariates: Covariates) -> np.ndarray:
    """For each inner node, how far its z-score lies above what the best of all such divisions reaches by chance.

    The score is for cells being more alike within the two sides than between them, beyond their groups. Only the
    part that the covariates leave unexplained counts, and that must clearly be most of it.
    """
    n_cells, order, (starts, stops) = len(tree) + 1, leaves_list(tree), node_spans(tree)
    scores = np.full(len(tree), -np.inf)
    for node, (left, right) in enumerate(tree[:, :2].astype(np.int64)):
        n_left, n_right = stops[left] - starts[left], stops[right] - starts[right]
        if min(n_left, n_right) < MIN_CLONE:
            continue
        cells = order[starts[left] : stops[right]]
        side = groups.take(cells).residuals(1.0 * (np.arange(len(cells)) < n_left), similarity.precisions[cells])
        if side @ side > 1e-6:
            among = similarity.among(cells)
            share, error = _unexplained(among, side, covariates.take(cells))
            log_divisions = -betaln(n_left + 1, n_right + 1) - np.log(len(cells) + 1)
            chance = np.sqrt(2 * (log_divisions + np.log(n_cells / _ALPHA)))
            excess = among.contrast(side) * np.clip(share, 0, 1) ** 2 - chance
            scores[node] = excess if share - 2 * error > 0.5 else min(excess, 0)
    return np.nan_to_num(scores, nan=-np.inf, neginf=-np.inf)


def _unexplained(among: Similarity, side: np.ndarray, covariates: Covariates) -> tuple[float, float]:
    """The share of the gap between two sides that an analysis of covariance leaves, and its standard error.

    It is near 0 if the cells' leanings to one side follow a covariate within the sides as they do between them.
    """
    weights = among.precisions
    leanings, own = among.covariances @ (weights * side), covariates.residuals(side, weights)
    gap, information = (weights * side) @ leanings / (weights @ side**2), abs(weights @ (own * side)) + 1e-12
    adjusted = (weights * own) @ leanings / information
    squares = weights @ (covariates.residuals(leanings, weights) - adjusted * own) ** 2
    sampling = np.mean(weights * (among.variances @ (weights * side) ** 2))
    variance = max(sampling, squares / max(len(side) - np.linalg.matrix_rank(covariates.values) - 1, 1))
    return (adjusted / gap, np.sqrt(variance / information) / gap) if gap > 0 else (0.0, 0.0)


def cut_clones(
    tree: np.ndarray, scores: np.ndarray, places: np.ndarray, weights: np.ndarray, n_clones: int | None
) -> np.ndarray:
    """Cut at the supported forks, from the root down, and number the clones by falling size.

    With `n_clones`, stop early or go on with the forks of the highest scores. Cells that branch off above a cut without
    support join the nearest clone.
    """
    n_cells, order, (starts, stops) = len(tree) + 1, leaves_list(tree), node_spans(tree)
    children = tree[:, :2].astype(np.int64)
    ranks = np.lexsort((np.arange(len(tree)), np.where(scores > 0, np.inf, scores))).argsort()
    # Where cuts lie on both sides, the fork between them is one too: it ranks just above the lesser of the two.
    priorities, best = ranks.astype(float), np.full(2 * n_cells - 1, -1.0)
    for node, pair in enumerate(children):
        priorities[node] = max(priorities[node], best[pair].min())
        best[n_cells + node] = max(priorities[node], best[pair].max())
    waiting = np.lexsort((np.arange(len(tree)), priorities))[::-1]
    n_cuts = np.count_nonzero(priorities >= np.count_nonzero(scores <= 0)) if n_clones is None else n_clones - 1
    labels = _label_sides(children, np.sort(waiting[:n_cuts]), starts, stops)[np.argsort(order)]

    members = np.equal.outer(np.arange(labels.max() + 1), labels) * (weights + 1e-12)
    centres = members @ places / members.sum(axis=1, keepdims=True)
    labels = np.where(labels < 0, vq(places, centres)[0], labels)
    return np.argsort(np.argsort(-np.bincount(labels), kind="stable"))[labels]


def _label_sides(children: np.ndarray, cuts: np.ndarray, starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
    """Along the leaves: a number for each side of a cut that holds no other cut, and -1 for the rest."""
    labels, n_labels = np.full(len(children) + 1, -1 if len(cuts) else 0), 0
    for side in children[cuts].ravel():
        if (labels[starts[side] : stops[side]] < 0).all():
            labels[starts[side] : stops[side]] = n_labels
            n_labels += 1
    return labels
