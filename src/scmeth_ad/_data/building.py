"""A new AnnData from cells that can be read."""

import os
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
from anndata import AnnData

from .._calls.base import Calls
from .._calls.cell import CellSource
from .._calls.in_memory import join_cells, load_cells
from .._calls.store.importing import import_cells
from .._genome.chromosomes import some_names
from .._support.log import warn
from . import slots
from .calls import set_calls
from .record import update_settings


def anndata_from_sources(
    sources: Sequence[CellSource],
    *,
    context: str = "CG",
    store: str | os.PathLike[str] | None = None,
    options: Mapping[str, str] | None = None,
    n_jobs: int | None = None,
    progress: bool = False,
) -> AnnData:
    """Read cells with distinct names into memory or a store, and warn of those without calls.

    `options` are the settings, as text, that decide which calls a file gives. All cells of a store share them.
    """
    calls: Calls
    metrics: Sequence[Mapping[str, float]]
    if store is None:
        with ThreadPoolExecutor(1) as pool:
            pool.submit(join_cells, [])  # numba starts up while the files are parsed
            cells = load_cells(sources, n_jobs=n_jobs, progress=progress)
        calls, metrics = join_cells(cells), [cell.metrics for cell in cells]
    else:
        all_options = {**(options or {}), slots.CONTEXT: context}
        calls, metrics = import_cells(sources, store, all_options, n_jobs=n_jobs, progress=progress)
    empty = [source.origin or source.name for source, n in zip(sources, calls.calls_per_cell, strict=True) if not n]
    if empty:
        warn(f"No {context} calls in {some_names(empty)}. Such a cell stays empty until it is filtered out.")
    return anndata_from_calls(calls, [source.name for source in sources], metrics, context)


def anndata_from_calls(
    calls: Calls, names: Sequence[str], metrics: Sequence[Mapping[str, float]], context: str
) -> AnnData:
    """An AnnData of cells with their calls and metrics, and no variables."""
    adata = AnnData(obs=pd.DataFrame([dict(of_cell) for of_cell in metrics], index=pd.Index(names, dtype=str)))
    update_settings(adata, {slots.CONTEXT: context})
    set_calls(adata, calls)
    return adata
