"""Handing simulated cells over, in memory or as files."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

import pandas as pd
from anndata import AnnData
from isal import igzip

from .._calls.cell import CellCalls, CellSource
from .._data.building import anndata_from_sources
from .._support.files import written_whole
from .._support.parallel import map_ordered
from ._genome import Chromosomes
from ._reads import Rows


def in_memory(
    chromosomes: Chromosomes,
    cells: Sequence[Callable[[], Rows]],
    obs: pd.DataFrame,
    *,
    context: str,
    n_jobs: int | None,
) -> AnnData:
    """Sequence the cells, which are the rows of `obs`."""
    sources = [CellSource(name, partial(_load, chromosomes, cell)) for name, cell in zip(obs.index, cells, strict=True)]
    adata = anndata_from_sources(sources, context=context, n_jobs=n_jobs, progress=False)
    adata.obs = obs.join(adata.obs)
    return adata


def write_folder(
    path: str | os.PathLike[str],
    suffix: str,
    texts: Sequence[Callable[[], bytes]],
    obs: pd.DataFrame,
    truth: Mapping[str, pd.DataFrame],
    *,
    n_jobs: int | None,
) -> None:
    """Write a compressed file for each cell and `truth/NAME.tsv` for each table, unless one of them exists."""
    folder = Path(path).expanduser()
    cell_paths = {folder / f"{name}{suffix}": text for name, text in zip(obs.index, texts, strict=True)}
    table_paths = {folder / "truth" / f"{name}.tsv": table for name, table in {"cells": obs, **truth}.items()}
    for file in (*cell_paths, *table_paths):
        if file.exists():
            raise FileExistsError(f"{file} exists, and simulated cells never replace a file. Choose another folder.")
    (folder / "truth").mkdir(parents=True, exist_ok=True)

    def write_cell(file: Path) -> None:
        compressed = igzip.compress(cell_paths[file](), 2, mtime=0)
        with written_whole(file) as temporary:
            temporary.write_bytes(compressed)

    list(map_ordered(write_cell, list(cell_paths), n_jobs=n_jobs))
    for file, table in table_paths.items():
        with written_whole(file) as temporary:
            table.to_csv(temporary, sep="\t", index="name" not in table, index_label="name")


def _load(chromosomes: Chromosomes, cell: Callable[[], Rows]) -> CellCalls:
    return CellCalls.from_rows(chromosomes.chrom_names, *cell())
