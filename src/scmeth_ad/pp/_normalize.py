"""Gene scores."""

import numpy as np
from anndata import AnnData

from .._data import slots
from .._data.record import record_step, writable
from .._data.source import Source
from .._methods.naming.scores import score_blocks
from .._support.docstrings import documented
from .._support.memory import require_memory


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
    Writes `layers["normalized"]`: dense float32 in memory, and 1 where the cell has no call. Unless `X` holds
    something else, it gets a copy, which scanpy's plots use.

    Examples
    --------
    >>> adata = scm.datasets.simulate(n_genes=50)
    >>> scm.pp.region_counts(adata, adata.uns["truth"]["genes"])
    >>> scm.pp.normalize(adata)
    >>> round(float(adata.layers["normalized"].mean()), 1)
    1.0
    """
    source = Source.of_variables(adata, n_jobs)
    require_memory(
        8 * adata.n_obs * adata.n_vars,
        f"Scores of {adata.n_obs:,} cells x {adata.n_vars:,} variables",
        "Subset the variables first. With calls, a variable's scores do not depend on the others.",
    )
    scores, regions = np.empty(adata.shape, dtype=np.float32), source.regions(np.arange(adata.n_vars))
    for places, block in score_blocks(source.calls, source.model, regions, source.conversion_failures, n_jobs=n_jobs):
        scores[:, places] = block[0]
    result = writable(adata, copy=copy)
    former = result.layers.get(slots.NORMALIZED)
    if result.X is None or (isinstance(result.X, np.ndarray) and np.array_equal(result.X, former)):
        result.X = scores.copy()
    result.layers[slots.NORMALIZED] = scores
    source.keep_model(result)
    record_step(result, "normalize")
    return result if copy else None
