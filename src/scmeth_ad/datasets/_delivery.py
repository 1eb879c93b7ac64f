"""Handing simulated cells over, in memory or as files."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import pandas as pd
from anndata import AnnData

from .._calls.cell import CellCalls, CellSource
from .._data.building import anndata_from_sources
from ._genome import Chromosomes
from ._reads import Rows


def deliver(
    chromosomes: Chromosomes,
    cells: Sequence[Callable[[], Rows]],
    obs: pd.DataFrame,
    truth: dict[str, pd.DataFrame],
    *,
    context: str = "CG",
    path: str | os.PathLike[str] | None,
    n_jobs: int | None,
) -> AnnData:
    """Sequence the cells, which are the rows of `obs`. With a path, the result holds only the truth."""
    named = dict(zip(obs.index, cells, strict=True))
    if path is not None:
        from ._writing import write_folder

        write_folder(Path(path).expanduser(), chromosomes, named, tables={"cells": obs, **truth}, n_jobs=n_jobs)
        adata = AnnData(obs=obs)
    else:
        sources = [CellSource(name, partial(_load, chromosomes, cell)) for name, cell in named.items()]
        adata = anndata_from_sources(sources, context=context, n_jobs=n_jobs, progress=False)
        adata.obs = obs.join(adata.obs)
    if truth:
        adata.uns["truth"] = truth
    return adata


def _load(chromosomes: Chromosomes, cell: Callable[[], Rows]) -> CellCalls:
    return CellCalls.from_rows(chromosomes.chrom_names, *cell())
