"""Reading per-cell files of calls."""

import glob
import os
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path

import polars as pl
from anndata import AnnData
from isal import igzip

from .._calls.cell import CellCalls, CellSource
from .._data.building import anndata_from_sources
from .._data.record import record_step

PathLike = str | os.PathLike[str]
Paths = PathLike | Iterable[PathLike] | Mapping[str, PathLike]


def read(
    paths: Paths,
    *,
    format: str = "auto",
    context: str = "CG",
    store: PathLike | None = None,
    n_jobs: int | None = None,
    progress: bool = True,
) -> AnnData:
    """Read one Bismark coverage file per cell."""
    adata = anndata_from_sources(list_cells(paths), context=context, store=store, n_jobs=n_jobs, progress=progress)
    record_step(adata, "read", format=format, context=context)
    return adata


def list_cells(paths: Paths) -> list[CellSource]:
    """The cells that `read` would read, without reading them."""
    if isinstance(paths, Mapping):
        named = {str(name): Path(path) for name, path in paths.items()}
    else:
        files: list[Path] = []
        for path in [paths] if isinstance(paths, str | os.PathLike) else paths:
            found = Path(path).glob("*.cov*") if Path(path).is_dir() else map(Path, glob.glob(str(path)))
            files += sorted(found)
        named = {file.name.removesuffix(".gz").removesuffix(".cov"): file for file in files}
    return [
        CellSource(name, partial(_load, file.absolute()), str(file), file.stat().st_size, str(file.stat().st_mtime_ns))
        for name, file in named.items()
    ]


def _load(path: Path) -> CellCalls:
    text = igzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    rows = pl.read_csv(text, separator="\t", has_header=False, infer_schema=False)
    chrom = rows.to_series(0).rle().struct.unnest()
    names, runs = chrom["value"].to_list(), chrom["len"].to_numpy()
    position, methylated, unmethylated = (rows.to_series(i).cast(pl.Int64).to_numpy() for i in (1, 4, 5))
    import numpy as np

    return CellCalls.from_rows(names, np.repeat(np.arange(len(names)), runs), position - 1, methylated, unmethylated)
