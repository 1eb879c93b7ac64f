"""Rates for unobserved entries."""

import numpy as np
from anndata import AnnData
from threadpoolctl import threadpool_limits

from .._calls.count_matrix import layer_tiles
from .._data import slots
from .._data.counts import get_counts
from .._data.dense import prior_levels
from .._data.record import record_step, writable
from .._data.source import Source
from .._methods.embedding.entries import join_blocks, read_blocks
from .._methods.embedding.factors import predict_columns
from .._methods.smallwood.rates import rate_near
from .._support.checks import whole_number
from .._support.docstrings import documented
from .._support.memory import require_memory


@documented
def impute(
    adata: AnnData,
    *,
    n_comps: int | None = None,
    key_added: str = slots.IMPUTED,
    n_jobs: int | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Estimate the rates of unobserved entries from the embedding.

    Each variable's observed shares are regressed on the cells' components, with the weights of
    :func:`~scmeth_ad.tl.pca` and a ridge that is estimated from all variables. The variables need not be those that
    the embedding was made from. Imputed rates are for pictures: they are no new evidence, so do not test them.

    Parameters
    ----------
    adata
        Cells x variables with count layers, after :func:`~scmeth_ad.tl.pca`.
    n_comps
        How many components to use; by default those above the noise. With 0, a gap gets the variable's mean.
    key_added
        The layer to write.
    $n_jobs
    $copy

    Returns
    -------
    Writes `layers["imputed"]`, dense float32 from 0 to 1. Observed entries have the rate of
    :func:`~scmeth_ad.pp.rates`. A variable that no cell covers stays NaN.

    Examples
    --------
    >>> adata = scm.datasets.simulate()
    >>> scm.pp.variable_regions(adata)
    >>> scm.tl.pca(adata)
    >>> scm.tl.impute(adata)
    >>> bool((adata.layers["imputed"] >= 0).all())
    True
    """
    source = Source.of_variables(adata, n_jobs)
    if slots.X_PCA not in adata.obsm:
        raise ValueError("The cells have no embedding in obsm['X_pca']. Run scm.tl.pca first.")
    scores = np.asarray(adata.obsm[slots.X_PCA], dtype=np.float64)
    if n_comps is None:
        n_comps = min(adata.uns.get(slots.PCA, {}).get(slots.N_SIGNAL, scores.shape[1]), scores.shape[1])
    scores = scores[:, : whole_number("n_comps", n_comps, minimum=0, maximum=scores.shape[1])]
    if not np.isfinite(scores).all():
        raise ValueError("obsm['X_pca'] has values that are not finite. Run scm.tl.pca again.")
    require_memory(
        32 * adata.n_obs * adata.n_vars,
        f"Imputing {adata.n_obs:,} cells x {adata.n_vars:,} variables",
        "Subset first, as in adata[:, adata.var['highly_variable']].copy().",
    )
    blocks = read_blocks(
        source.calls, source.model, source.regions(np.arange(adata.n_vars)), shares=True, n_jobs=n_jobs
    )
    shares = join_blocks(list(blocks), adata.n_vars)
    if not shares.nnz:
        raise ValueError("No cell covers any of the variables, so there is nothing to impute from.")
    with threadpool_limits(1):
        imputed = predict_columns(shares, scores - scores.mean(axis=0), n_jobs)
    imputed.clip(0, 1, out=imputed)
    levels = prior_levels(adata)
    for tile in layer_tiles(*get_counts(adata, n_jobs=n_jobs), 0, adata.n_vars):
        imputed[tile.entry_rows, tile.keys] = rate_near(tile.methylated, tile.unmethylated, levels[tile.entry_rows])

    result = writable(adata, copy=copy)
    result.layers[key_added] = imputed
    record_step(result, "impute", n_comps=scores.shape[1])
    return result if copy else None
