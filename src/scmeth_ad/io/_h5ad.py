"""Saving and reopening an AnnData whose calls may be in a store."""

import os
from pathlib import Path

from anndata import AnnData

from .._calls.store.manifest import store_path
from .._data import slots
from .._data.calls import is_store_backed
from .._data.detaching import attach_stores, lazy_recipes, without_lazy_layers
from .._data.record import settings, update_settings
from .._support.files import written_whole
from .._support.log import warn
from ._borrowing import borrow_calls
from ._export import hdf5


def write(
    adata: AnnData, path: str | os.PathLike[str], *, compression: str | None = "gzip", n_jobs: int | None = None
) -> None:
    """Save an AnnData as h5ad, whole or not at all, without copying its store or computing its lazy layers.

    The file notes where the store is, both by its full path and as seen from the file. Lazy layers that you have
    changed cannot be made again from the store, so those are computed and saved. For calls in memory, the file holds
    what that of `adata.write_h5ad` would, and `anndata.read_h5ad` opens it.

    Parameters
    ----------
    adata
        The AnnData, which is not changed.
    path
        The file to write or replace. A file that is replaced keeps its permissions.
    compression
        `"gzip"` packs the large arrays of numbers, and calls to a third of their size. `None` packs nothing, and
        `"lzf"` is as in anndata.
    n_jobs
        Threads that pack; by default all usable cores.
    """
    settings(adata)
    saved = without_lazy_layers(adata.copy() if adata.is_view else adata)
    with written_whole(path) as temporary:
        if is_store_backed(saved):
            relative = [_as_seen_from(temporary.parent, store) for store in settings(saved)[slots.STORES]]
            update_settings(saved, {slots.RELATIVE_STORES: relative})
        hdf5.write_h5ad(saved, temporary, compression, n_jobs)


def _as_seen_from(folder: Path, store: str) -> str:
    try:
        return os.path.relpath(store, folder)
    except ValueError:  # on Windows, no relative path leads to another drive
        return str(store)


def read_h5ad(path: str | os.PathLike[str], *, n_jobs: int | None = None) -> AnnData:
    """Open an h5ad file, find its store if it has one, and make its lazy layers again.

    The store is looked for where it lay as seen from the file, so the two may move together, and then at its full
    path. If it is in neither place, a warning says so, and :func:`~scmeth_ad.io.attach` finishes the job.

    Parameters
    ----------
    path
        A file from :func:`~scmeth_ad.io.write` or `adata.write_h5ad`.
    n_jobs
        Threads that unpack; by default all usable cores.

    Returns
    -------
    The AnnData.
    """
    file = Path(path).expanduser().resolve()
    try:
        adata = hdf5.read_h5ad(file, n_jobs)
    except OSError as error:
        raise type(error)(f"Cannot read {path} as an h5ad file: {error}") from error
    borrow_calls(adata, file, n_jobs)
    recorded = settings(adata)
    if not is_store_backed(adata):
        return adata
    full = [str(store) for store in recorded[slots.STORES]]
    beside = [str(store_path(file.parent / store)) for store in recorded.get(slots.RELATIVE_STORES, full)]
    either = [near if Path(near).exists() else far for near, far in zip(beside, full, strict=True)]
    for paths in (either, full):
        try:
            attach_stores(adata, paths, lazy_recipes(adata))
        except (OSError, ValueError) as error:
            cause = error
        else:
            return adata
    warn(f"The calls and lazy layers of {path} are out of reach until you call scm.io.attach(adata, store). {cause}")
    return adata
