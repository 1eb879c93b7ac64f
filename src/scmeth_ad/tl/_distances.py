"""Distances between cells."""

import numpy as np
from anndata import AnnData
from scipy.sparse import csr_matrix

from .._data import slots
from .._data.counts import get_counts
from .._data.layers import require_counts
from .._data.record import fingerprint, record_step, step_parameters, writable
from .._data.selection import MaskVar, variable_or_all
from .._methods.smallwood.distances import require_pairwise, weighted_distances
from .._support.docstrings import documented
from .._support.log import logger

_FEWER_CELLS = (
    "Cluster groups with scm.tl.dendrogram(adata, groupby=...), "
    "or a subsample from sc.pp.sample(adata, n=5000, copy=True)."
)


@documented
def distances(
    adata: AnnData,
    *,
    mask_var: MaskVar = None,
    key_added: str = slots.DISTANCES,
    n_jobs: int | None = None,
    copy: bool = False,
) -> AnnData | None:
    r"""Compute the coverage-weighted distance between every two cells.

    Smallwood et al. 2014 (doi:10.1038/nmeth.3035). Over :math:`D` variables, with the rates :math:`r` and weights
    :math:`w` of :func:`~scmeth_ad.pp.rates`:

    .. math::

        d_{jk} = \sqrt{D \, \frac{\sum s (r_j - r_k)^2}{\sum s}}, \qquad s = \sqrt{w_j w_k}

    Time and memory grow with the square of the number of cells, which is limited to 20,000.

    Parameters
    ----------
    adata
        Cells x variables with count layers.
    mask_var
        The variables to use: a mask, or the name of one in `.var`. By default the highly variable sites if they are
        marked, and otherwise all.
    key_added
        The key in `.obsp`. Only distances under the default key are used again by the dendrogram and the plots.
    n_jobs
        Threads that read a store; by default all usable cores.
    $copy

    Returns
    -------
    Writes `obsp[key_added]`, dense, with NaN for two cells that cover no variable in common.
    """
    require_counts(adata)
    columns = variable_or_all(adata, mask_var)
    matrix = cell_distances(adata, columns, n_jobs=n_jobs)
    result = writable(adata, copy=copy)
    result.obsp[key_added] = matrix
    if key_added == slots.DISTANCES:
        record_step(result, "distances", n_variables=len(columns), made_from=made_from(adata, columns))
    return result if copy else None


def made_from(adata: AnnData, columns: np.ndarray) -> str:
    """What a distance or a tree over these variables records of its input."""
    return fingerprint(adata.obs_names, adata.var_names[columns])


def cell_distances(adata: AnnData, columns: np.ndarray, *, n_jobs: int | None = None) -> np.ndarray:
    """The stored distances if they were made from these cells and variables, or else new ones."""
    stored_for = step_parameters(adata, "distances").get(slots.MADE_FROM)
    if slots.DISTANCES in adata.obsp and stored_for == made_from(adata, columns):
        return np.asarray(adata.obsp[slots.DISTANCES])
    require_pairwise(adata.n_obs, "cells", _FEWER_CELLS)
    return row_distances(*get_counts(adata, columns, n_jobs=n_jobs), "cells")


def row_distances(methylated: csr_matrix, unmethylated: csr_matrix, rows_are: str) -> np.ndarray:
    """Distances between rows; the log says how many are missing."""
    matrix = weighted_distances(methylated, unmethylated)
    if n_missing := int(np.isnan(matrix).sum()) // 2:
        logger.info(
            "%d pairs of %s have nothing in common. Their distance is NaN, and the largest in a linkage.",
            n_missing,
            rows_are,
        )
    return matrix
