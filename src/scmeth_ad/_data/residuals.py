"""The variables' residuals: computing and storing them."""

import numpy as np
from anndata import AnnData
from scipy.sparse import csr_matrix

from .._calls.count_matrix import layer_tiles
from .._genome.spans import offsets
from .._methods.embedding.entries import with_data
from .._methods.regions.residuals import Residuals, region_residuals
from . import slots
from .calls import carries_calls, get_calls
from .counts import count_unit, get_counts, variable_intervals
from .layers import require_counts


def compute_residuals(adata: AnnData, columns: np.ndarray | None = None, *, n_jobs: int | None) -> Residuals:
    """From the baseline at each site if the cells have calls, and from each variable's mean if not."""
    require_counts(adata)
    if not carries_calls(adata):
        return residuals_of_counts(*get_counts(adata, columns))
    calls = get_calls(adata)
    return region_residuals(calls, variable_intervals(adata, calls, columns), unit=count_unit(adata), n_jobs=n_jobs)


def residuals_of_counts(methylated: csr_matrix, unmethylated: csr_matrix) -> Residuals:
    """Each observed share less the mean share of the column's cells."""
    n_columns = methylated.shape[1]
    parts, sums, n_cells = [], np.zeros(n_columns), np.zeros(n_columns)
    for tile in layer_tiles(methylated, unmethylated, 0, n_columns):
        total = tile.total
        shares = tile.methylated / total
        np.add.at(sums, tile.keys, shares)
        np.add.at(n_cells, tile.keys, 1.0)
        sizes = total.astype(np.int32 if total.max(initial=0) < 2**31 else np.int64)
        parts.append((np.diff(tile.indptr), tile.keys.astype(np.int32), shares.astype(np.float32), sizes))
    lengths, columns, shares, sizes = map(np.concatenate, zip(*parts, strict=True))
    levels = sums / np.where(n_cells > 0, n_cells, np.nan)
    shares -= levels.astype(np.float32)[columns]
    means = csr_matrix((shares, columns, offsets(lengths)), shape=methylated.shape)
    return Residuals(means, with_data(means, sizes), levels)


def store_residuals(adata: AnnData, residuals: Residuals) -> None:
    adata.layers[slots.RESIDUAL] = residuals.shrunken()
    adata.layers[slots.N_CALLS] = residuals.sizes
    adata.var[slots.BASELINE] = residuals.levels
