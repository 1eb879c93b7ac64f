"""An h5ad file that holds no calls, but borrows those of a file beside it and counts its layers from them."""

from pathlib import Path

from anndata import AnnData

from .._data import slots
from .._data.calls import get_calls, set_calls
from .._data.counts import count_unit, variable_intervals
from .._data.dense import rate_layers
from .._data.record import settings, update_settings
from .._data.variables import count_layers_for
from .._support.log import warn
from ._export.hdf5 import read_h5ad

_LENDER = "calls_from_file"
_RATES = "borrowed_rates"
_COUNTED = (None, slots.METHYLATED, slots.UNMETHYLATED, slots.RATE, slots.WEIGHT)  # newer anndata lists X as None


def borrowing(adata: AnnData, lender: str, *, rates: bool) -> AnnData:
    """A shallow copy without its calls in memory and their layers. With `rates`, it opens with those of `pp.rates`."""
    result = AnnData(
        obs=adata.obs,
        var=adata.var,
        layers={name: layer for name, layer in adata.layers.items() if name not in _COUNTED},
        obsm={name: array for name, array in adata.obsm.items() if name != slots.CALLS},
        **{slot: dict(getattr(adata, slot)) for slot in ("varm", "obsp", "varp", "uns")},
    )
    update_settings(result, {slots.SITE_TABLE: None, _LENDER: lender, _RATES: rates})
    return result


def borrow_calls(adata: AnnData, file: Path, n_jobs: int | None) -> None:
    """Undo `borrowing`, if the AnnData from `file` needs it."""
    if _LENDER not in settings(adata):
        return
    lender = file.with_name(str(settings(adata)[_LENDER]))
    try:
        cells = read_h5ad(lender, n_jobs)
        rows = cells.obs_names.get_indexer(adata.obs_names) if cells.obs_names.is_unique else None
        calls = get_calls(cells)
        if rows is None or (rows < 0).any() or (cells.obsm[slots.CALLS_ID][rows] != adata.obsm[slots.CALLS_ID]).any():
            raise ValueError("It no longer holds the calls of these cells.")
    except (OSError, ValueError, KeyError) as error:
        warn(f"{file} has no calls and no counts, because it takes them from {lender.name} beside it. {error}")
        return
    calls, rates = calls.take(rows), settings(adata)[_RATES]
    set_calls(adata, calls)
    update_settings(adata, {_LENDER: None, _RATES: None})
    adata.layers.update(count_layers_for(calls, variable_intervals(adata, calls), count_unit(adata), n_jobs=n_jobs))
    if rates:
        adata.layers.update(rate_layers(adata, n_jobs=n_jobs))
        adata.X = adata.layers[slots.RATE].copy()
