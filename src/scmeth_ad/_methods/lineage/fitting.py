"""From the sums of pairs to a tree and clones."""

from dataclasses import dataclass, replace

import numpy as np

from ..._model.cells import CellLevels
from .clones import cut_clones, fork_scores
from .covariates import Covariates
from .pairs import PairSums
from .similarity import Similarity, place_cells
from .trees import build_tree, resampled_support

_ROUNDS = 3


@dataclass(frozen=True)
class Lineage:
    """A SciPy linkage, the support of its rows, and each cell's clone."""

    tree: np.ndarray
    support: np.ndarray
    clones: np.ndarray


def fit_lineage(
    sums: PairSums,
    levels: CellLevels,
    groups: np.ndarray,
    *,
    n_clones: int | None,
    n_resamples: int,
    rng: np.random.Generator,
) -> Lineage:
    """`groups` is cells x (a constant, and indicators) of the groups whose differences are not descent."""
    similarity = Similarity.of(sums)
    weights = similarity.precisions
    raw, parts = place_cells(similarity, sums)
    noise = (parts**2).sum(axis=(0, 2))
    named, covariates = Covariates.exact(groups), Covariates.of(groups, levels, sums.domain_depths)

    places = named.residuals(raw, weights)
    for _ in range(_ROUNDS):
        tree = build_tree(places, noise)
        clones = cut_clones(tree, fork_scores(tree, similarity, named, covariates), places, weights, None)
        # Only within clones: a tumour that has lost methylation is a clone all the same.
        members = Covariates.exact(np.equal.outer(clones, np.arange(clones.max() + 1)).astype(float))
        within = replace(covariates, values=members.residuals(covariates.values, weights))
        places = places - covariates.values @ within.effects(places, weights)
    tree = build_tree(places, noise)
    clones = cut_clones(tree, fork_scores(tree, similarity, named, covariates), places, weights, n_clones)
    return Lineage(tree, resampled_support(tree, places, parts, n_resamples, rng), clones)
