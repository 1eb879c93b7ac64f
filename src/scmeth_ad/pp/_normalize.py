"""Gene scores."""

import numpy as np
from anndata import AnnData

from .._data import slots
from .._data.lazy import lazy_recipe
from .._data.record import record_step, writable
from .._data.scores import score_layer
from .._data.source import Source
from .._support.docstrings import documented


@documented
def normalize(adata: AnnData, *, n_jobs: int | None = None, copy: bool = False) -> AnnData | None:
    r"""Compute each cell's methylation in each variable, relative to what its global level predicts there.

    On genes, this is the gene score: 1 is as expected, and 0.3 is 30% of that. With :math:`M` methylated reads where
    the model of the noise expects :math:`E`, both counted as independent reads,

    .. math::

        s = \frac{M - F + 1}{E - F + 1}

    :math:`F` is what the cell's failed conversion adds, beyond that of the cleanest cells. CpG sites show it
    themselves. For mCH it comes from `obs["conversion_rate"]`, and is 0 without that column. :math:`E` comes from the
    cell's global level and the levels of all cells at the very sites that were read, and is scaled to add up over cells
    as :math:`M` does. So a gene that is low in all cells scores 1.

    Parameters
    ----------
    adata
        Cells x variables with count layers, such as :func:`scmeth_ad.pp.region_counts` gives for a GTF file.
    $n_jobs
    $copy

    Returns
    -------
    Writes `layers["normalized"]`: dense float32, and 1 where the cell has no call; a Dask array if the calls are in a
    store. Unless `X` holds something else, it gets a copy, which scanpy's plots use.

    Examples
    --------
    >>> adata = scm.datasets.simulate(n_genes=50)
    >>> scm.pp.region_counts(adata, adata.uns["truth"]["genes"])
    >>> scm.pp.normalize(adata)
    >>> round(float(adata.layers["normalized"].mean()), 1)
    1.0
    """
    source = Source.of_variables(adata, n_jobs)
    scores = score_layer(source)
    result = writable(adata, copy=copy)
    if result.X is None or _holds_scores(result):
        result.X = scores.copy()
    result.layers[slots.NORMALIZED] = scores
    source.keep_model(result)
    record_step(result, "normalize")
    return result if copy else None


def _holds_scores(adata: AnnData) -> bool:
    former = adata.layers.get(slots.NORMALIZED)
    if isinstance(adata.X, np.ndarray) and isinstance(former, np.ndarray):
        return np.array_equal(adata.X, former)
    return lazy_recipe(adata.X, adata) == slots.NORMALIZED
