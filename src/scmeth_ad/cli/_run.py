"""`scmeth run`, `scmeth demo` and `scmeth import`: from files to the analysis, and from that to files."""

import tempfile
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

import matplotlib
import pandas as pd
from anndata import AnnData

from .. import datasets, get, io, report
from .._calls.store.manifest import is_store
from .._data import slots
from .._support.memory import fits_in_memory
from ..io._read import list_cells, read_listed
from ._analysis import Settings, analyse
from ._cells import METRICS, read_sheet
from ._checks import Genes, check_columns
from ._console import kept_from_the_report, notes, say
from ._folder import ResultFolder, result_folder

STORE_ABOVE_BYTES = 2**29
_MEMORY_PER_INPUT_BYTE = 25


def run_files(*, paths: tuple[str, ...], out: Path, overwrite: bool, **options: Any) -> None:
    """`scmeth run`."""
    inputs = [*map(Path, paths), *options.values()]
    with result_folder(out, report.OUTPUTS, overwrite=overwrite, inputs=inputs) as folder:
        reading = dict(options)
        settings = Settings(**{field.name: reading.pop(field.name) for field in fields(Settings)})
        with kept_from_the_report():
            genes = None if (file := reading.pop("genes")) is None else Genes.read(file)
            adata, sheet = _read(paths, out, settings, **reading)
        _write(analyse(adata, sheet, genes, settings), folder, options)
    say(f"Done. Open {out / report.PAGE}")


def run_demo(*, out: Path, overwrite: bool, n_jobs: int | None) -> None:
    """`scmeth demo`."""
    settings = Settings(color=("cell_type",), n_top=300, umap=False, n_jobs=n_jobs)
    with result_folder(out, report.OUTPUTS, overwrite=overwrite) as folder, tempfile.TemporaryDirectory() as cells:
        say("Simulating 120 cells of three types. The first run after installing also compiles, and takes longer.")
        truth = datasets.simulate(120, chrom_sizes=(4_000_000, 3_000_000), n_regions=90, path=cells, n_jobs=n_jobs)
        adata = io.read(cells, n_jobs=n_jobs)
        _write(analyse(adata, truth.obs[["cell_type"]], None, settings), folder, asdict(settings))
    say(f"Done. Open {out / report.PAGE}")


def import_files(*, paths: tuple[str, ...], store: Path, **options: Any) -> None:
    """`scmeth import`."""
    io.read(list(paths), store=store, **_given(options))
    cells = io.open(store).obs
    say(f"{store} holds {len(cells):,} cells with {cells[slots.N_SITES].sum():,} calls.")


def _given(options: dict[str, Any]) -> dict[str, Any]:
    unset = {name: (None,) if name == "nome" else (None, (), False) for name in options}
    return {name: value for name, value in options.items() if value not in unset[name]}


def _read(
    paths: tuple[str, ...], out: Path, settings: Settings, store: Path | None, sample_sheet: Path | None, **options: Any
) -> tuple[AnnData, pd.DataFrame]:
    """The cells and their sheet. A fault in the sheet shows before the calls are read."""
    if len(paths) == 1 and is_store(Path(paths[0])):
        if store is not None or _given(options) != {"format": "auto", "context": "CG"}:
            raise ValueError(
                f"{paths[0]} is a store, which keeps the options of its import. Leave out those for reading."
            )
        adata = io.open(paths[0])
        return adata, read_sheet(sample_sheet, adata.obs_names)
    listing = list_cells(list(paths), stored=True, **_given(options))
    sheet = read_sheet(sample_sheet, [source.name for source in listing.sources])
    check_columns([(option, key) for option, key in settings.columns if key not in METRICS], sheet.columns)
    n_bytes = sum(source.n_bytes for source in listing.sources)
    if store is None and (n_bytes > STORE_ABOVE_BYTES or not fits_in_memory(_MEMORY_PER_INPUT_BYTE * n_bytes)):
        store = out / "calls.zarr"
        say(f"The input is large, so the calls go to {store}. Keep it beside the h5ad files.")
    return read_listed(listing, store=store, n_jobs=settings.n_jobs), sheet


def _write(results: report.Results, folder: ResultFolder, options: dict[str, Any]) -> None:
    say("Drawing figures and writing results")
    matplotlib.use("agg")
    windows, regions = results.windows, results.regions
    pictures = {name: report.as_png(figure) for name, figure in report.draw_figures(results)}
    for name, picture in pictures.items():
        folder.path(name).write_bytes(picture)
    io.write(windows, folder.path("windows.h5ad"))
    io.write_bed(windows, folder.path("highly_variable_windows.bed"), mask_var=slots.HIGHLY_VARIABLE)
    folder.write_table(windows.obs.rename_axis(report.CELL).reset_index(), "cells.tsv")
    if slots.SUBSET_SPECIFIC in windows.var:
        io.write_bed(windows.var[windows.var[slots.SUBSET_SPECIFIC]], folder.path("subset_specific_regions.bed"))
    if regions is not None:
        io.write(regions, folder.path("regions.h5ad"))
        io.write_bed(regions, folder.path("variable_regions.bed"))
    if results.markers is not None:
        folder.write_table(results.markers, "markers.tsv")
    if slots.CNV in windows.uns:
        io.write_bed(get.segments(windows), folder.path("copy_number.bed"), columns="log2_ratio")
    if slots.LINEAGE in windows.uns:
        io.write_newick(windows, folder.path("lineage.nwk"))
    page = report.render(results, pictures, files=folder.names, options=options, notes=notes())
    folder.path(report.PAGE).write_text(page, encoding="utf-8")
