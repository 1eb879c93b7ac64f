"""Dense rates and weights from count layers."""

from functools import partial
from typing import Any

import numpy as np
from anndata import AnnData

from .._calls.count_matrix import layer_tiles
from .._methods.smallwood.rates import rate, rate_near
from .._support.memory import require_memory
from .._support.parallel import map_ordered
from . import slots
from .counts import get_counts
from .layers import as_counts, is_lazy
from .lazy import lazy_name
from .record import settings


def prior_levels(adata: AnnData) -> np.ndarray:
    """Each cell's `level` for `rate_near`: one half in CpG, and the cell's own mean in other contexts."""
    if settings(adata).get(slots.CONTEXT, "CG") == "CG":
        return np.full(adata.n_obs, 0.5)
    names = [slots.N_METHYLATED, slots.N_UNMETHYLATED]
    if set(names) <= set(adata.obs) and adata.obs[names].notna().all(axis=None):
        return rate(*adata.obs[names].to_numpy(dtype=float).T)
    return rate(*(np.asarray(layer.sum(axis=1, dtype=float)).ravel() for layer in get_counts(adata)))


def rate_layers(adata: AnnData, *, n_jobs: int | None = None) -> dict[str, Any]:
    """The rate and weight layers by name, lazy if the counts are."""
    methylated, unmethylated = adata.layers[slots.METHYLATED], adata.layers[slots.UNMETHYLATED]
    names, levels = [slots.RATE, slots.WEIGHT], prior_levels(adata)
    if is_lazy(methylated) and is_lazy(unmethylated):
        meta = np.empty((0, 0), dtype=np.float32)
        return {
            name: methylated.map_blocks(
                partial(_dense_layer, name, levels), unmethylated, name=lazy_name(name), meta=meta
            )
            for name in names
        }
    require_memory(
        12 * adata.n_obs * adata.n_vars,
        f"Dense rates and weights of {adata.n_obs:,} cells x {adata.n_vars:,} variables",
        "No other step needs them. Subset first, as in adata[:, adata.var['highly_variable']].copy().",
    )
    layers = map_ordered(lambda name: _dense_layer(name, levels, methylated, unmethylated), names, n_jobs=n_jobs)
    return dict(zip(names, layers, strict=True))


def _dense_layer(
    name: str, levels: np.ndarray, methylated: Any, unmethylated: Any, block_info: Any = None
) -> np.ndarray:
    if block_info:  # Dask says which cells a block holds
        levels = levels[slice(*block_info[0]["array-location"][0])]
    layer = np.full(methylated.shape, np.nan if name == slots.RATE else 0, dtype=np.float32)
    counts = as_counts(methylated, slots.METHYLATED), as_counts(unmethylated, slots.UNMETHYLATED)
    for tile in layer_tiles(*counts, 0, layer.shape[1]):
        rows = tile.entry_rows
        rates = rate_near(tile.methylated, tile.unmethylated, levels[rows] if np.ptp(levels) else levels[0])
        layer.ravel()[rows * layer.shape[1] + tile.keys] = (
            rates if name == slots.RATE else tile.total / (rates * (1 - rates))
        )
    return layer
