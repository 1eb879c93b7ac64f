"""`scmeth run`, `scmeth demo` and `scmeth import`: from files to the analysis, and from that to files."""

import tempfile
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

import matplotlib
from anndata import AnnData

from .. import datasets, io, report
from .._calls.store import is_store
from .._data import slots
from .._support.memory import fits_in_memory
from ..io._read import list_cells
from ._analysis import Settings, analyse
from ._console import notes, say
from ._folder import ResultFolder, result_folder

STORE_ABOVE_BYTES = 2**29
_MEMORY_PER_INPUT_BYTE = 25


def run_files(*, out: Path, overwrite: bool, **options: Any) -> None:
    """`scmeth run`."""
    settings = Settings(**{field.name: options.pop(field.name) for field in fields(Settings)})
    with result_folder(out, report.OUTPUTS, overwrite=overwrite) as folder:
        if settings.genes is not None:
            io.read_regions(settings.genes)  # a fault in it should not cost the whole run
        adata = _read(out, n_jobs=settings.n_jobs, **options)
        _write(analyse(adata, settings), folder, options | asdict(settings))
    say(f"Done. Open {out / report.PAGE}")


def run_demo(*, out: Path, overwrite: bool, n_jobs: int | None) -> None:
    """`scmeth demo`."""
    settings = Settings(color=("cell_type",), n_top=300, umap=False, n_jobs=n_jobs)
    with result_folder(out, report.OUTPUTS, overwrite=overwrite) as folder, tempfile.TemporaryDirectory() as cells:
        say("Simulating 120 cells of three types. The first run after installing also compiles, and takes longer.")
        truth = datasets.simulate(120, chrom_sizes=(4_000_000, 3_000_000), n_regions=90, path=cells, n_jobs=n_jobs)
        adata = io.read(cells, n_jobs=n_jobs)
        adata.obs["cell_type"] = truth.obs["cell_type"]
        _write(analyse(adata, settings), folder, {"paths": ["simulated cells"], **asdict(settings)})
    say(f"Done. Open {out / report.PAGE}")


def import_files(*, paths: tuple[str, ...], store: Path, **options: Any) -> None:
    """`scmeth import`."""
    io.read(list(paths), store=store, **_given(options))
    cells = io.open(store).obs
    say(f"{store} holds {len(cells):,} cells with {cells[slots.N_SITES].sum():,} calls.")


def _given(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value not in (None, (), False)}


def _read(out: Path, paths: tuple[str, ...], store: Path | None, sample_sheet: Path | None, **options: Any) -> AnnData:
    if len(paths) == 1 and is_store(Path(paths[0])):
        unset = {"format": "auto", "context": "CG", "n_jobs": options["n_jobs"]}
        if store is not None or _given(options) != _given(unset):
            raise ValueError(
                f"{paths[0]} is a store, which keeps the options of its import. Leave out those for reading."
            )
        adata = io.open(paths[0])
        if sample_sheet is not None:
            io.add_sample_sheet(adata, sample_sheet)
        return adata
    if store is None:
        sources = list_cells(list(paths), format=options["format"], context=options["context"])
        n_bytes = sum(source.n_bytes for source in sources)
        if n_bytes > STORE_ABOVE_BYTES or not fits_in_memory(_MEMORY_PER_INPUT_BYTE * n_bytes):
            store = out / "calls.zarr"
            say(f"The input is large, so the calls go to {store}. Keep it beside the h5ad files.")
    return io.read(list(paths), store=store, sample_sheet=sample_sheet, **_given(options))


def _write(results: report.Results, folder: ResultFolder, options: dict[str, Any]) -> None:
    say("Drawing figures and writing results")
    matplotlib.use("agg")
    windows, regions = results.windows, results.regions
    pictures = {name: report.as_png(figure) for name, figure in report.draw_figures(results)}
    for name, picture in pictures.items():
        folder.path(name).write_bytes(picture)
    io.write(windows, folder.path("windows.h5ad"))
    io.write_bed(windows, folder.path("highly_variable_windows.bed"), mask_var=slots.HIGHLY_VARIABLE)
    folder.write_table(windows.obs.rename_axis("cell").reset_index(), "cells.tsv")
    if slots.SUBSET_SPECIFIC in windows.var:
        io.write_bed(windows.var[windows.var[slots.SUBSET_SPECIFIC]], folder.path("subset_specific_regions.bed"))
    if regions is not None:
        io.write(regions, folder.path("regions.h5ad"))
        io.write_bed(regions, folder.path("variable_regions.bed"))
    if results.markers is not None:
        folder.write_table(results.markers, "markers.tsv")
    page = report.render(results, pictures, files=folder.names, options=_given(options), notes=notes())
    folder.path(report.PAGE).write_text(page, encoding="utf-8")
