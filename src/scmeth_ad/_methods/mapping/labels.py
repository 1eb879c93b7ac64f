"""Giving placed cells the labels of the reference cells that they fit, or none."""

from dataclasses import dataclass

import numpy as np

from ..._genome.spans import groups_within
from ..clusters.merging import Cells
from ..embedding.pca import Placed
from ..prototypes import cut_into_groups
from .adapting import fit_query
from .projection import Projection

_GROUP_SIZE, _MOST_GROUPS = 40, 60
"""A label gets a group for so many cells, as far as that makes no more groups in all. It may be of any shape then."""
_FITTED_CELLS, _ENTRIES_AT_ONCE = 5000, 2**21


@dataclass(frozen=True)
class Reference:
    """The clear components of a reference's cells, their global levels, and what places other cells among them."""

    cells: Placed
    levels: np.ndarray
    projection: Projection


def transfer_labels(
    reference: Reference, labels: np.ndarray, query: Placed, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each query cell's likeliest label and its probability, and the offset of the query's scores from the reference's.

    `labels` count from 0, and are -1 where missing. The reference's cells all have coverage.
    """
    best, probabilities = np.zeros(len(query.scores), dtype=np.int64), np.zeros(len(query.scores))
    known, covered = reference.cells, np.flatnonzero(query.coverage > 0)
    if not known.scores.shape[1]:  # the reference's cells do not differ, so only its mix is known
        counts = np.bincount(labels + 1, minlength=2)[1:]
        best[covered], probabilities[covered] = counts.argmax(), counts.max() / len(labels)
        return best, probabilities, np.zeros(0)
    new = Cells.of(query.scores[covered], query.noise[covered], query.coverage[covered], like=known)
    rows = _some_of_each(labels, rng)
    fitted = Cells.of(known.scores, known.noise, known.coverage)[rows]
    groups, group_labels = _groups(fitted, labels[rows], rng)
    levels = (reference.levels - reference.levels.mean())[rows]
    fit = fit_query(fitted, groups, levels, new[rng.permutation(len(covered))[:_FITTED_CELLS]], reference.projection)

    belongs = group_labels[:, None] == np.arange(max(labels.max(), 0) + 1)
    for part in groups_within(np.full(len(covered), len(fit.shares)), _ENTRIES_AT_ONCE):
        chances = fit.chances(new[np.arange(part.start, part.stop)])[:, : len(belongs)] @ belongs
        best[covered[part]], probabilities[covered[part]] = chances.argmax(axis=1), chances.max(axis=1).clip(0, 1)
    return best, probabilities, fit.offset


def _some_of_each(labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    drawn, names = rng.permutation(len(labels)), np.unique(labels)
    return np.concatenate([drawn[labels[drawn] == name][: max(_FITTED_CELLS // len(names), 100)] for name in names])


def _groups(cells: Cells, labels: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's group, and each group's label. Cells without a label make groups too, which name no cell."""
    groups, group_labels = np.zeros(len(labels), dtype=np.int64), list[int]()
    for name in np.unique(labels):
        own = labels == name
        found = cut_into_groups(cells[own], int(own.sum() // max(_GROUP_SIZE, len(labels) / _MOST_GROUPS)), rng)
        groups[own] = len(group_labels) + found
        group_labels += [name] * (found.max() + 1)
    return groups, np.array(group_labels)
