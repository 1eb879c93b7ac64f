"""From the sums of pairs to a tree and clones."""

from dataclasses import dataclass

import numpy as np

from ..._model.cells import CellLevels
from .clones import cut_clones, fork_evidence, weighted_fit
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
    traits = np.column_stack([levels.shifts, sums.domain_depths, np.log1p(levels.coverage)])
    traits = (traits - traits.mean(axis=0)) / (traits.std(axis=0) + 1e-9)
    covariates = np.column_stack([groups, traits])

    places = raw - groups @ weighted_fit(groups, raw, weights)
    for _ in range(_ROUNDS):
        tree = build_tree(places, noise)
        clones = cut_clones(tree, fork_evidence(tree, similarity, groups, traits), places, weights, None)
        # Only within clones: a tumour that has lost methylation is a clone all the same.
        members = np.equal.outer(clones, np.arange(clones.max() + 1)).astype(float)
        within = covariates - members @ weighted_fit(members, covariates, weights)
        places = places - covariates @ weighted_fit(within, places, weights)
    tree = build_tree(places, noise)
    clones = cut_clones(tree, fork_evidence(tree, similarity, groups, traits), places, weights, n_clones)
    return Lineage(tree, resampled_support(tree, places, parts, n_resamples, rng), clones)
