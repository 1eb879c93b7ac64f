"""`scmeth run`, `scmeth demo` and `scmeth import`: from files to the analysis, and from that to files."""

import tempfile
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

import pandas as pd
from anndata import AnnData

from .. import datasets, io
from .._calls.store.manifest import is_store
from .._data import slots
from .._support.memory import fits_in_memory
from ..io._calls.contexts import normal_context
from ..io._contexts import context_stores, list_contexts
from ..io._read import list_cells, read_listings
from ._analysis import Given, Settings, analyse
from ._cells import METRICS, read_sheet
from ._checks import Genes, check_columns
from ._console import kept_from_the_report, say
from ._folder import result_folder
from ._naming import Reference, read_markers
from ._outputs import PAGE, output_names, write_results

STORE_ABOVE_BYTES = 2**29
_MEMORY_PER_INPUT_BYTE = 25


def run_files(*, paths: tuple[str, ...], out: Path, overwrite: bool, **options: Any) -> None:
    """`scmeth run`."""
    options |= _sorted_references(options["reference"])
    inputs = [*map(Path, paths), *options.values()]
    with result_folder(out, output_names(out), overwrite=overwrite, inputs=inputs) as folder:
        reading = dict(options)
        settings = Settings(**{field.name: reading.pop(field.name) for field in fields(Settings)})
        with kept_from_the_report():
            given = _read_given(
                *(reading.pop(key) for key in ("genes", "regions", "reference_cells", "label", "markers"))
            )
            contexts, sheet = _read(paths, out, settings, **reading)
        write_results(analyse(contexts, sheet, given, settings), folder, options)
    say(f"Done. Open {out / PAGE}")


def run_demo(*, out: Path, overwrite: bool, figure_format: str, n_jobs: int | None) -> None:
    """`scmeth demo`."""
    settings = Settings(color=("cell_type",), n_top=300, figure_format=figure_format, n_jobs=n_jobs)
    with result_folder(out, output_names(out), overwrite=overwrite) as folder, tempfile.TemporaryDirectory() as cells:
        say("Simulating 120 cells of three types. The first run after installing also compiles, and takes longer.")
        truth = datasets.simulate(120, chrom_sizes=(4_000_000, 3_000_000), n_regions=90, path=cells, n_jobs=n_jobs)
        adata = io.read(cells, n_jobs=n_jobs)
        write_results(analyse({"CG": adata}, truth.obs[["cell_type"]], Given(), settings), folder, asdict(settings))
    say(f"Done. Open {out / PAGE}")


def import_files(*, paths: tuple[str, ...], store: Path, context: tuple[str, ...], **options: Any) -> None:
    """`scmeth import`."""
    if len(context) == 1:
        io.read(list(paths), context=context[0], store=store, **_given(options))
    else:
        io.read_contexts(list(paths), context, store, **_given(options))
    for path in _stores(store, context):
        cells = io.open(path).obs
        say(f"{path} holds {len(cells):,} cells with {cells[slots.N_SITES].sum():,} calls.")


def _stores(store: Path, contexts: tuple[str, ...]) -> list[Path]:
    return [store] if len(contexts) == 1 else context_stores(store, contexts)


def _sorted_references(files: tuple[Path, ...]) -> dict[str, Path | None]:
    """`--reference` names a genome, cells, or one of each."""
    kinds = {"reference_cells" if file.suffix.lower() == ".h5ad" else "reference": file for file in files}
    if len(kinds) < len(files):
        raise ValueError("--reference takes at most one .h5ad file and one FASTA file.")
    return {"reference": None, "reference_cells": None} | kinds


def _read_given(
    genes: Path | None, regions: Path | None, reference: Path | None, label: str | None, markers: Path | None
) -> Given:
    if label is not None and reference is None:
        raise ValueError("--label names a column of a reference. Give its .h5ad file with --reference.")
    of_genes, of_regions = (None if file is None else Genes.read(file) for file in (genes, regions))
    named_by = None if reference is None else Reference.read(reference, label)
    return Given(of_genes, of_regions, named_by, None if markers is None else read_markers(markers, of_genes))


def _given(options: dict[str, Any]) -> dict[str, Any]:
    unset = {name: (None,) if name == "nome" else (None, (), False) for name in options}
    return {name: value for name, value in options.items() if value not in unset[name]}


def _read(
    paths: tuple[str, ...],
    out: Path,
    settings: Settings,
    store: Path | None,
    sample_sheet: Path | None,
    context: tuple[str, ...],
    **options: Any,
) -> tuple[dict[str, AnnData], pd.DataFrame]:
    """The cells in each context, and their sheet. A fault in the sheet shows before the calls are read."""
    names, first = list(map(normal_context, context)), Path(paths[0])
    stores = [first] if is_store(first) else [first / name for name in names]
    if len(paths) == 1 and all(map(is_store, stores)):
        if store is not None or _given(options) != {"format": "auto"} or (is_store(first) and context != ("CG",)):
            raise ValueError(
                f"{paths[0]} is a store, which keeps the options of its import. Leave out those for reading."
            )
        adatas = list(map(io.open, stores))
        if not all(adata.obs_names.equals(adatas[0].obs_names) for adata in adatas):
            raise ValueError(f"The stores in {first} hold different cells. Run scmeth import with all the contexts.")
        contexts = {str(adata.uns[slots.UNS][slots.CONTEXT]): adata for adata in adatas}
        return contexts, read_sheet(sample_sheet, adatas[0].obs_names)
    if len(context) == 1:
        listings = [list_cells(list(paths), context=context[0], stored=True, **_given(options))]
    else:
        listings = list_contexts(list(paths), context, stored=True, **_given(options))
    sheet = read_sheet(sample_sheet, [source.name for source in listings[0].sources])
    check_columns([(option, key) for option, key in settings.columns if key not in METRICS], sheet.columns)
    n_bytes = sum({(cell.name, cell.origin): cell.n_bytes for listing in listings for cell in listing.sources}.values())
    if store is None and (n_bytes > STORE_ABOVE_BYTES or not fits_in_memory(_MEMORY_PER_INPUT_BYTE * n_bytes)):
        store = out / "calls.zarr"
        say(f"The input is large, so the calls go to {store}. Keep it beside the h5ad files.")
    folders = None if store is None else _stores(store, context)
    adatas = read_listings(listings, folders, sample_sheet=None, n_jobs=settings.n_jobs, progress=True)
    return dict(zip(names, adatas, strict=True)), sheet
