"""Simulated cells as Bismark coverage files, with the truth beside them."""

from __future__ import annotations

import io
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
from isal import igzip
from numpy.typing import NDArray

from .._support.files import written_whole
from .._support.parallel import map_ordered
from ._genome import Chromosomes
from ._reads import Rows

_WHOLE_PERCENTS = pl.Series([str(percent) for percent in range(101)])


def write_folder(
    folder: Path,
    chromosomes: Chromosomes,
    cells: Mapping[str, Callable[[], Rows]],
    *,
    tables: Mapping[str, pd.DataFrame],
    n_jobs: int | None,
) -> None:
    """Write `NAME.cov.gz` for each cell and `truth/NAME.tsv` for each table, unless one of them exists."""
    cell_paths = {folder / f"{name}.cov.gz": cell for name, cell in cells.items()}
    table_paths = {folder / "truth" / f"{name}.tsv": table for name, table in tables.items()}
    for path in (*cell_paths, *table_paths):
        if path.exists():
            raise FileExistsError(f"{path} exists, and simulated cells never replace a file. Choose another folder.")
    (folder / "truth").mkdir(parents=True, exist_ok=True)
    chrom_names = pl.Series(chromosomes.chrom_names)

    def write_cell(path: Path) -> None:
        compressed = igzip.compress(_coverage_text(cell_paths[path](), chrom_names), 2, mtime=0)
        with written_whole(path) as temporary:
            temporary.write_bytes(compressed)

    list(map_ordered(write_cell, list(cell_paths), n_jobs=n_jobs))
    for path, table in table_paths.items():
        with written_whole(path) as temporary:
            table.to_csv(temporary, sep="\t", index_label="name")


def _coverage_text(rows: Rows, chrom_names: pl.Series) -> bytes:
    columns = {
        "chrom": chrom_names.gather(rows.chrom_index),
        "start": rows.positions + 1,
        "end": rows.positions + 1,
        "percent": _percent_text(100 * rows.methylated / (rows.methylated + rows.unmethylated)),
        "methylated": rows.methylated,
        "unmethylated": rows.unmethylated,
    }
    text = io.BytesIO()
    pl.DataFrame(columns).write_csv(text, separator="\t", include_header=False, quote_style="never")
    return text.getvalue()


def _percent_text(percent: NDArray[np.float64]) -> pl.Series:
    """Bismark writes 100, not 100.0. Nearly all values are whole, and looking those up is fastest."""
    whole = percent.astype(np.uint32)
    others = np.flatnonzero(whole != percent)
    return _WHOLE_PERCENTS.gather(whole).scatter(others, pl.Series(percent[others]).cast(pl.String))
