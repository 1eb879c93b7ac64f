"""Telling doublets from a type that is too rare for a clear component, and so lies between the others."""

import numpy as np
from scipy.spatial import KDTree
from scipy.special import chdtrc, chdtri

_NEIGHBOURS = 10
"""Among more cells, even the slight bend of real mixtures would be significant."""


def own_kind_pvalues(places: np.ndarray, faint: np.ndarray) -> np.ndarray:
    """For suspected doublets: the chance that those around each would agree so well in the faint components.

    Doublets have nothing that their two types lack, so there they scatter about 0 as all cells do. `places` are in
    units of a group's spread, and `faint` has the mean 0 and the variance 1 in all cells.
    """
    reach, size = np.sqrt(2 * chdtri(places.shape[1], 0.01)), faint.shape[1]
    around = KDTree(places).query(places, k=_NEIGHBOURS, distance_upper_bound=reach)[1]
    counts, values = (around < len(places)).sum(axis=1), np.pad(faint, ((0, 1), (0, 0)))[around]
    # Only products of two different cells count, so that no single outlier decides.
    products = (values.sum(axis=1) ** 2).sum(axis=1) - (values**2).sum(axis=(1, 2))
    return np.where(counts >= 3, chdtrc(size, (size + products / np.sqrt(counts * (counts - 1)).clip(1)).clip(0)), 1)
