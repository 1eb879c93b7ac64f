"""Dense layers of rates and weights."""

from typing import Any

import numpy as np
from anndata import AnnData
from scipy.sparse import csr_matrix

from .._data import slots
from .._data.layers import as_counts, count_layers, is_lazy, layer_tiles, require_counts
from .._data.record import record_step, writable
from .._stats.rates import rate, weight
from .._support.memory import require_memory
from .._support.parallel import map_ordered

_DENSE = {slots.RATE: (rate, np.nan), slots.WEIGHT: (weight, 0.0)}


def rates(adata: AnnData, *, n_jobs: int | None = None, copy: bool = False) -> AnnData | None:
    r"""Compute each cell's methylation rate in each variable, and its weight.

    Smallwood et al. 2014 (doi:10.1038/nmeth.3035). With :math:`m` methylated counts among :math:`n`:

    .. math::

        r = \frac{m + 1}{n + 2}, \qquad w = \frac{1}{\mathrm{SE}^2} = \frac{n}{r (1 - r)}

    These layers are for scanpy's plots and your own use. No other step needs them.

    Parameters
    ----------
    adata
        Cells x variables with count layers.
    n_jobs
        Threads; by default all usable cores.
    copy
        Return a new AnnData, and leave `adata` as it is.

    Returns
    -------
    Writes `layers["rate"]` (dense float32, NaN where unobserved), a copy of it as `X`, and `layers["weight"]` (0 where
    unobserved). They are lazy if the counts are.
    """
    layers = rate_layers(adata, n_jobs=n_jobs)
    result = writable(adata, copy=copy)
    for name, layer in layers.items():
        result.layers[name] = layer
    result.X = layers[slots.RATE].copy()
    record_step(result, "rates")
    return result if copy else None


def rate_layers(adata: AnnData, *, n_jobs: int | None = None) -> dict[str, Any]:
    """The rate and weight layers, by name."""
    require_counts(adata)
    lazy = adata.layers[slots.METHYLATED], adata.layers[slots.UNMETHYLATED]
    if all(map(is_lazy, lazy)):
        import dask.array as da

        meta = np.empty((0, 0), dtype=np.float32)
        return {name: da.map_blocks(_dense_layer, *lazy, name, meta=meta) for name in _DENSE}
    require_memory(
        12 * adata.n_obs * adata.n_vars,
        f"Dense rates and weights of {adata.n_obs:,} cells x {adata.n_vars:,} variables",
        "No other step needs them. Subset first, as in adata[:, adata.var['highly_variable']].copy().",
    )
    counts = count_layers(adata)
    layers = map_ordered(lambda name: _dense_layer(*counts, name), list(_DENSE), n_jobs=n_jobs)
    return dict(zip(_DENSE, layers, strict=True))


def _dense_layer(methylated: csr_matrix, unmethylated: csr_matrix, name: str) -> np.ndarray:
    formula, unobserved = _DENSE[name]
    layer = np.full(methylated.shape, unobserved, dtype=np.float32)
    counts = as_counts(methylated, slots.METHYLATED), as_counts(unmethylated, slots.UNMETHYLATED)
    for tile in layer_tiles(*counts, 0, layer.shape[1]):
        layer.ravel()[tile.entry_rows * layer.shape[1] + tile.keys] = formula(tile.methylated, tile.unmethylated)
    return layer
