"""The variables' residuals: computing and storing them."""

from typing import Any, NamedTuple

import numpy as np
from anndata import AnnData
from scipy.sparse import csr_matrix

from .._calls.base import Calls
from .._calls.count_matrix import layer_tiles
from .._calls.counting import Unit
from .._genome.intervals import Intervals
from .._genome.spans import offsets
from .._methods.embedding.entries import with_data
from .._methods.regions.residuals import Residuals, region_levels, region_residuals
from . import slots
from .calls import carries_calls, get_calls
from .counts import count_unit, get_counts, variable_intervals
from .layers import require_counts
from .lazy import Origin, Recipe


class ResidualSlots(NamedTuple):
    """The two layers by name, and each variable's mean methylation and number of cells."""

    layers: dict[str, Any]
    levels: np.ndarray
    n_cells: np.ndarray

    @classmethod
    def of(cls, found: Residuals) -> "ResidualSlots":
        layers = {slots.RESIDUAL: found.shrunken(), slots.N_CALLS: found.sizes}
        return cls(layers, found.levels, np.bincount(found.sizes.indices, minlength=len(found.levels)))


def compute_residuals(adata: AnnData, *, n_jobs: int | None) -> ResidualSlots:
    """From the baseline at each site if the cells have calls, and from each variable's mean if not."""
    require_counts(adata)
    if not carries_calls(adata):
        return ResidualSlots.of(residuals_of_counts(*get_counts(adata)))
    calls = get_calls(adata)
    return residuals_of_calls(calls, variable_intervals(adata, calls), count_unit(adata), n_jobs=n_jobs)


def residuals_of_calls(calls: Calls, regions: Intervals, unit: Unit, *, n_jobs: int | None) -> ResidualSlots:
    """The layers are lazy if the calls are in a store."""
    if not calls.on_disk:
        return ResidualSlots.of(region_residuals(calls, regions, unit=unit, n_jobs=n_jobs))
    layers = RESIDUALS.lazy_layers(Origin(calls, regions, {slots.UNIT: unit}))
    return ResidualSlots(layers, *region_levels(calls, regions, unit=unit, n_jobs=n_jobs))


def _residual_block(origin: Origin) -> dict[str, Any]:
    return ResidualSlots.of(
        region_residuals(origin.calls, origin.regions, unit=origin.settings[slots.UNIT], n_jobs=1)
    ).layers


RESIDUALS = Recipe({slots.RESIDUAL: np.float32, slots.N_CALLS: np.int32}, _residual_block)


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


def store_residuals(adata: AnnData, residuals: ResidualSlots) -> None:
    adata.layers.update(residuals.layers)
    adata.var[slots.BASELINE] = residuals.levels
