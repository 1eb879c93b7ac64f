"""The variables' residuals: computing them, storing them and reading them back."""

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.sparse import csr_matrix, issparse

from .._calls.count_matrix import layer_tiles
from .._genome.spans import offsets
from .._methods.embedding.entries import with_data
from .._methods.regions.residuals import Residuals, region_residuals
from . import slots
from .calls import carries_calls, get_calls
from .counts import count_unit, get_counts, variable_intervals
from .layers import require_counts
from .selection import column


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


def stored_residuals(adata: AnnData, columns: np.ndarray) -> Residuals | None:
    """What `store_residuals` wrote, at ascending column numbers; None if a part is missing."""
    if slots.RESIDUAL not in adata.layers or slots.N_CALLS not in adata.layers or slots.BASELINE not in adata.var:
        return None
    shrunken, sizes = (_sparse(adata.layers[name], columns) for name in (slots.RESIDUAL, slots.N_CALLS))
    if not (sizes.data > 0).all():
        sizes = sizes.copy()
        sizes.data[~(sizes.data > 0)] = 0
        sizes.eliminate_zeros()
    values = shrunken.data
    if not (np.array_equal(shrunken.indptr, sizes.indptr) and np.array_equal(shrunken.indices, sizes.indices)):
        # A residual of 0 may have been dropped, so the calls say what is observed.
        rows = np.repeat(np.arange(adata.n_obs), np.diff(sizes.indptr))
        values = np.asarray(shrunken[rows, sizes.indices]).ravel()
    if not np.isfinite(values).all():
        raise ValueError("layers['residual'] has observed entries that are not finite. Run scm.pp.residuals again.")
    means = with_data(sizes, values.astype(np.float32) * (1 + 1 / sizes.data.astype(np.float32)))
    return Residuals(means, sizes, adata.var[slots.BASELINE].to_numpy(dtype=float)[columns])


def _sparse(layer: csr_matrix | np.ndarray, columns: np.ndarray) -> csr_matrix:
    matrix = csr_matrix(layer if issparse(layer) else np.asarray(layer))
    return matrix if len(columns) == matrix.shape[1] else matrix[:, columns]


def batch_numbers(adata: AnnData, batch_key: str | None) -> np.ndarray:
    """Each cell's batch, numbered from 0."""
    if batch_key is None:
        return np.zeros(adata.n_obs, dtype=np.int64)
    numbers, names = pd.factorize(column(adata, "obs", batch_key))
    if (numbers < 0).any():
        raise ValueError(f"obs[{batch_key!r}] is missing for {(numbers < 0).sum():,} cells. Give each cell a batch.")
    if len(names) > adata.n_obs / 2:
        raise ValueError(
            f"obs[{batch_key!r}] has {len(names):,} values for {adata.n_obs:,} cells. "
            "batch_key must name groups of cells, such as plates or donors."
        )
    return numbers.astype(np.int64)
