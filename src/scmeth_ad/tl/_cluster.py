"""Clusters that the data support."""

import numpy as np
import pandas as pd
from anndata import AnnData
from threadpoolctl import threadpool_limits

from .._data import slots
from .._data.embedding import stored_cells
from .._data.record import record_step, writable
from .._data.selection import name_order
from .._methods.clusters.merging import find_clusters
from .._support.docstrings import documented


@documented
def cluster(
    adata: AnnData,
    *,
    use_rep: str = slots.X_PCA,
    key_added: str = slots.CLUSTER,
    rng: int | np.random.Generator | None = 0,
    copy: bool = False,
) -> AnnData | None:
    """Cluster the cells, keeping only the splits that the data support. There is no resolution to choose.

    The cells are cut into too many pieces by k-means, and neighbouring pieces are joined unless their split passes two
    tests. Made again from one half of the genome, it must show in the other half. And there must be a gap: along the
    line between the pieces, two groups must be likelier than one cloud or gradient, given each cell's noise.

    Among tens of thousands of cells, doublets are numerous enough to form clusters, so run
    :func:`~scmeth_ad.tl.doublets` first. A cluster of flagged cells is dissolved, and they join the nearest other one.

    Parameters
    ----------
    adata
        Cells after :func:`~scmeth_ad.tl.pca`.
    use_rep
        The embedding in `.obsm`. It must come from this package, which stores its noise beside it.
    key_added
        The column of `.obs` to write.
    $rng
    $copy

    Returns
    -------
    Writes `obs["cluster"]`: "0" for the largest cluster, "1" for the next, and so on. It is missing for cells with too
    little data to tell.

    Examples
    --------
    >>> adata = scm.datasets.simulate()
    >>> scm.pp.variable_regions(adata)
    >>> scm.tl.pca(adata)
    >>> scm.tl.cluster(adata)
    >>> adata.obs["cluster"].nunique()
    3
    """
    cells, order = stored_cells(adata, use_rep), name_order(adata.obs_names)
    flags = adata.obs.get(slots.PREDICTED_DOUBLET)
    doublets = None if flags is None else flags.isin([True]).to_numpy()[order]
    with threadpool_limits(1):
        ordered = cells.scores[order], cells.noise[order], cells.coverage[order]
        codes = find_clusters(*ordered, np.random.default_rng(rng), doublets)
    result = writable(adata, copy=copy)
    result.obs[key_added] = pd.Categorical.from_codes(codes[np.argsort(order)], list(map(str, range(codes.max() + 1))))
    result.uns.pop(f"{key_added}_colors", None)
    record_step(result, "cluster", use_rep=use_rep, key_added=key_added)
    return result if copy else None
