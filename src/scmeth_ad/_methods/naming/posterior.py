"""From log likelihood ratios to probabilities, with room for cells of no known type."""

import numpy as np
from scipy.special import softmax

from .likelihood import LogRatios

_PRIOR_SCALES = np.array([0.4, 0.6, 0.8, 1.0, 1.0])
"""Of the four grades and of the global level. They count as much as a likelihood of the size `_PRIOR_PRECISION`."""
_PRIOR_PRECISION = 10
_LEAST_SCALES = np.array([0, 0.15, 0.6, 0.8, 0])
"""Cells of no known type would shrink all scales to 0. Much higher bounds leave 30% unknown by a sparse reference."""
_ROUNDS = 50


def type_probabilities(terms: LogRatios) -> tuple[np.ndarray, np.ndarray]:
    """Cells x types, and how far each grade of the deviations holds in the cells. The rest of a row is for no type.

    A cell of no type lies at the mean of all types, or halfway between its best two. The share of such cells and the
    scales are estimated by expectation-maximisation.
    """
    n_cells, n_types, n_grades = terms.fit.shape
    scales, unknown = _PRIOR_SCALES, 0.5
    for _ in range(_ROUNDS):
        size = (terms.size.reshape(n_cells, n_types, -1) @ np.outer(scales, scales).ravel()).clip(0)
        ratios = terms.fit @ scales - size / 2
        halfway = _halfway(ratios, size, np.einsum("sgth,g,h->st", terms.products, scales, scales))
        priors = np.append(
            np.full(n_types, (1 - unknown) / n_types), [unknown / (n_types * (n_types - 1)), unknown / 2]
        )
        chances = softmax(np.column_stack([ratios, halfway, np.zeros(n_cells)]) + np.log(priors), axis=1)[:, :n_types]
        unknown = (n_cells - chances.sum() + 0.05) / (n_cells + 0.5)
        precision = np.tensordot(chances, terms.size) + _PRIOR_PRECISION * np.eye(n_grades)
        scales = np.linalg.solve(precision, np.tensordot(chances, terms.fit) + _PRIOR_PRECISION * _PRIOR_SCALES)
        scales = np.maximum(scales, _LEAST_SCALES)
    return chances, scales


def _halfway(ratios: np.ndarray, size: np.ndarray, products: np.ndarray) -> np.ndarray:
    """The log likelihood ratio between each cell's best two types: their mean, plus their squared distance over 8."""
    best = np.argsort(-ratios, axis=1, kind="stable")[:, :2]
    two_ratios, two_sizes = (np.take_along_axis(x, best, axis=1) for x in (ratios, size))
    cosines = products[best[:, 0], best[:, 1]] / np.sqrt(np.diag(products)[best].prod(axis=1)).clip(1e-12)
    return two_ratios.mean(axis=1) + (two_sizes.sum(axis=1) - 2 * cosines * np.sqrt(two_sizes.prod(axis=1))) / 8
