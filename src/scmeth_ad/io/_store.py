"""Opening a store of calls, and pointing an AnnData at one."""

import numpy as np
from anndata import AnnData

from .._calls.store.manifest import Manifest, describe_cells, metrics_of, store_path
from .._calls.store.stored import StoredCalls
from .._data import slots
from .._data.building import anndata_from_calls
from .._data.detaching import attach_stores, lazy_recipes
from .._data.reading import record_reading
from .._data.record import settings
from .._support.files import FilePath
from .._support.log import warn


def open(store: FilePath) -> AnnData:
    """Open a store that :func:`~scmeth_ad.io.read` has made. Nothing is written, so it may be read-only.

    Parameters
    ----------
    store
        The store's folder.

    Returns
    -------
    A new AnnData of all the cells that finished imports have added, in that order, with no variables yet.
    """
    path = store_path(store)
    manifest = Manifest.read(path)
    resume = "Unless it is still running, run the same scm.io.read(..., store=) or `scmeth import` again to finish it."
    if not manifest.cells:
        raise ValueError(f"The store {path} is incomplete: its import has not finished. {resume}")
    if manifest.importing:
        warn(f"An import into {path} is incomplete, so only the {len(manifest.cells):,} earlier cells open. {resume}")
    calls = StoredCalls.find([str(path)], np.array(manifest.cells, dtype=np.int64))
    described = describe_cells(path)
    cells = [described[cell] for cell in manifest.cells]
    names, metrics = [cell["name"] for cell in cells], [metrics_of(cell) for cell in cells]
    adata = anndata_from_calls(calls, names, metrics, manifest.options[slots.CONTEXT])
    record_reading(adata, manifest.options)
    return adata


def attach(adata: AnnData, store: FilePath | list[FilePath]) -> None:
    """Point a store-backed AnnData at its store, after that has moved or been made again from the same files.

    Cells are recognised by their calls, so a wrong store is refused.

    Parameters
    ----------
    adata
        A store-backed AnnData.
    store
        The store's folder, or a list of them if :func:`~scmeth_ad.concat` joined cells from several.

    Returns
    -------
    Writes `uns["scmeth"]["stores"]`, and makes the lazy layers again.
    """
    settings(adata)
    if slots.CALLS_ID not in adata.obsm or slots.CALLS in adata.obsm:
        raise ValueError("This AnnData does not refer to a store. To work from one, open it with scm.io.open.")
    paths = [str(store_path(path)) for path in (store if isinstance(store, list | tuple) else [store])]
    attach_stores(adata, paths, lazy_recipes(adata))
