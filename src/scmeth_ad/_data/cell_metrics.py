"""The numbers by which a cell's quality is judged."""

import numpy as np
import pandas as pd
from anndata import AnnData

from .._calls.count_matrix import layer_tiles
from . import slots
from .calls import carries_calls, get_calls
from .layers import count_layers
from .selection import column

_MEASURED_FROM = {
    slots.MEAN_METHYLATION_CH: "files that hold non-CpG calls, such as ALLC files or CX reports",
    slots.CONVERSION_RATE: "files that hold calls on an unmethylated spike-in, such as phage lambda",
}


def cell_metric(adata: AnnData, key: str) -> np.ndarray:
    """A numeric column of `.obs`, NaN where missing. Without calls, a cell's sites are the variables it covers."""
    if key == slots.N_SITES and key not in adata.obs:
        return (get_calls(adata).calls_per_cell if carries_calls(adata) else _covered_variables(adata)).astype(float)
    if key in _MEASURED_FROM and key not in adata.obs:
        raise ValueError(
            f"adata.obs has no column {key!r}. scm.io.read measures it from {_MEASURED_FROM[key]}. "
            "If you have the figures from elsewhere, add them with scm.io.add_sample_sheet."
        )
    values = column(adata, "obs", key)
    if not pd.api.types.is_numeric_dtype(values):
        raise ValueError(f"adata.obs[{key!r}] does not hold numbers.")
    return values.to_numpy(dtype=float, na_value=np.nan)


def _covered_variables(adata: AnnData) -> np.ndarray:
    covered = np.zeros(adata.n_obs, dtype=np.int64)
    for tile in layer_tiles(*count_layers(adata), 0, adata.n_vars):
        covered[tile.rows] = np.diff(tile.indptr)
    return covered
