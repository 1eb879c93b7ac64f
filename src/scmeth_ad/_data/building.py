"""A new AnnData from cells that can be read."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData

from .._calls.base import Calls
from .._calls.cell import CellCalls, CellSource
from .._calls.in_memory import join_cells, load_cells
from .._calls.store.importing import Import, import_cells
from .._calls.store.manifest import store_path
from .._genome.chromosomes import some_names
from .._support.files import FilePath
from .._support.log import warn
from . import slots
from .calls import set_calls
from .record import update_settings


class Reading(NamedTuple):
    """Cells with distinct names, in one context.

    `options` are the settings, as text, that decide which calls a file gives. All cells of a store share them.
    """

    sources: Sequence[CellSource]
    context: str
    options: Mapping[str, str]


def anndata_from_sources(
    sources: Sequence[CellSource],
    *,
    context: str = "CG",
    store: FilePath | None = None,
    options: Mapping[str, str] | None = None,
    n_jobs: int | None = None,
    progress: bool = False,
) -> AnnData:
    """`read_together` for one context."""
    stores = None if store is None else [store]
    return read_together([Reading(sources, context, options or {})], stores, n_jobs=n_jobs, progress=progress)[0]


def read_together(
    readings: Sequence[Reading], stores: Sequence[FilePath] | None, *, n_jobs: int | None, progress: bool
) -> list[AnnData]:
    """Read the same cells in several contexts, into memory or a store each, and warn of those without calls."""
    found: Sequence[tuple[Calls, Sequence[Mapping[str, float]]]]
    metrics: Sequence[Mapping[str, float]]
    if stores is None:
        with ThreadPoolExecutor(1) as pool:
            pool.submit(_load_kernels)  # while the files are parsed
            by_cell = list(zip(*(reading.sources for reading in readings), strict=True))
            cells = load_cells(by_cell, n_jobs=n_jobs, progress=progress)
        by_context = [[cell[number] for cell in cells] for number in range(len(readings))]
        joined = [join_cells(own, n_jobs) for own in by_context]
        found = list(zip(joined, ([cell.metrics for cell in own] for own in by_context), strict=True))
    else:
        imports = [
            Import(sources, store_path(store), {**options, slots.CONTEXT: context})
            for (sources, context, options), store in zip(readings, stores, strict=True)
        ]
        found = import_cells(imports, n_jobs=n_jobs, progress=progress)
    adatas = []
    for (sources, context, _), (calls, metrics) in zip(readings, found, strict=True):
        if empty := [s.origin or s.name for s, n in zip(sources, calls.calls_per_cell, strict=True) if not n]:
            warn(f"No {context} calls in {some_names(empty)}. Such a cell stays empty until it is filtered out.")
        adatas.append(anndata_from_calls(calls, [source.name for source in sources], metrics, context))
    return adatas


def _load_kernels() -> None:
    zero, one = np.arange(2)[:, None]
    list(join_cells([CellCalls.from_rows(["1"], zero, zero, one, zero)]).tiles(0, 1))


def anndata_from_calls(
    calls: Calls, names: Sequence[str], metrics: Sequence[Mapping[str, float]], context: str
) -> AnnData:
    """An AnnData of cells with their calls and metrics, and no variables."""
    adata = AnnData(obs=pd.DataFrame([dict(of_cell) for of_cell in metrics], index=pd.Index(names, dtype=str)))
    update_settings(adata, {slots.CONTEXT: context})
    set_calls(adata, calls)
    return adata
