"""Shrunken residuals."""

from anndata import AnnData

from .._data.record import record_step, writable
from .._data.residuals import compute_residuals, store_residuals
from .._support.docstrings import documented


@documented
def residuals(adata: AnnData, *, n_jobs: int | None = None, copy: bool = False) -> AnnData | None:
    r"""Compute how far each cell lies above or below the other cells in each variable.

    Kremer et al. 2024 (doi:10.1038/s41592-024-02347-x). Over the :math:`n` sites that a cell covers, with its
    methylated share :math:`x` and the baseline :math:`s` at each:

    .. math::

        r = \frac{\sum (x - s)}{n + 1}

    The baseline is each site's mean share over the present cells, smoothed by a tricube kernel 500 bases to each
    side. Unlike a rate, a residual does not depend on where in the variable the cell's reads fell.

    For count matrices without calls, :math:`n` is the total count and :math:`s` the mean of the cells' shares in the
    variable.

    Parameters
    ----------
    adata
        Cells x variables with count layers.
    $n_jobs
    $copy

    Returns
    -------
    Writes `layers["residual"]` (sparse float32), `layers["n_calls"]` (:math:`n`; an entry is observed where this is
    above 0, whatever its residual) and `var["baseline"]` (the variable's mean methylation). If the calls
    are in a store, the layers are Dask arrays.

    Examples
    --------
    >>> adata = scm.io.from_counts([[3], [0]], [[0], [1]])
    >>> scm.pp.residuals(adata)
    >>> adata.layers["residual"].toarray().ravel().tolist()
    [0.375, -0.25]
    """
    found = compute_residuals(adata, n_jobs=n_jobs)
    result = writable(adata, copy=copy)
    store_residuals(result, found)
    record_step(result, "residuals")
    return result if copy else None
