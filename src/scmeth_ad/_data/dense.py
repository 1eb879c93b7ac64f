"""Dense rates and weights from count layers."""

from typing import Any

import numpy as np

from .._calls.count_matrix import layer_tiles
from .._methods.smallwood.rates import rate, weight
from .._support.memory import require_memory
from .._support.parallel import map_ordered
from . import slots
from .layers import as_counts, is_lazy
from .lazy import lazy_name

_FORMULA_AND_GAP = {slots.RATE: (rate, np.nan), slots.WEIGHT: (weight, 0.0)}


def rate_layers(methylated: Any, unmethylated: Any, *, n_jobs: int | None = None) -> dict[str, Any]:
    """The rate and weight layers by name, lazy if the counts are."""
    names = list(_FORMULA_AND_GAP)
    if is_lazy(methylated) and is_lazy(unmethylated):
        meta = np.empty((0, 0), dtype=np.float32)
        return {
            name: methylated.map_blocks(_dense_layer, unmethylated, name, name=lazy_name(name), meta=meta)
            for name in names
        }
    n_cells, n_variables = methylated.shape
    require_memory(
        12 * n_cells * n_variables,
        f"Dense rates and weights of {n_cells:,} cells x {n_variables:,} variables",
        "No other step needs them. Subset first, as in adata[:, adata.var['highly_variable']].copy().",
    )
    layers = map_ordered(lambda name: _dense_layer(methylated, unmethylated, name), names, n_jobs=n_jobs)
    return dict(zip(names, layers, strict=True))


def _dense_layer(methylated: Any, unmethylated: Any, name: str) -> np.ndarray:
    formula, gap = _FORMULA_AND_GAP[name]
    layer = np.full(methylated.shape, gap, dtype=np.float32)
    counts = as_counts(methylated, slots.METHYLATED), as_counts(unmethylated, slots.UNMETHYLATED)
    for tile in layer_tiles(*counts, 0, layer.shape[1]):
        layer.ravel()[tile.entry_rows * layer.shape[1] + tile.keys] = formula(tile.methylated, tile.unmethylated)
    return layer
