"""The files of `scmeth run`: their names, what they hold, and writing them."""

import re
import shutil
import tempfile
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from anndata import AnnData

from .. import get, io, report, tl
from .._data import slots
from .._data.calls import is_store_backed
from .._data.record import is_non_cpg
from .._support.parallel import n_threads
from ..io._borrowing import borrowing
from ..report import Results
from ._analysis import MAX_DENSE_ENTRIES
from ._commands import FIGURE_FORMATS
from ._console import notes, say
from ._folder import ResultFolder

PAGE = "report.html"
TRACKS, SESSION = "igv", "igv_session.xml"
TABLES = {
    "regions.h5ad": "Cells x variable regions: the calls, counts, residuals, the embedding and the clusters.",
    "windows.h5ad": "Cells x windows: variances, the dendrogram and the beta mixture. Keep it with the other files.",
    **{
        f"regions_{context}.h5ad": f"Cells x regions in the context {context}, with their own embedding."
        for context in ("CG", "CH", "CHG", "CHH", "GC")
    },
    "genes.h5ad": "Cells x genes: counts, gene scores, and each cell's score for each list of markers.",
    "cellxgene.h5ad": "The best regions with imputed rates, for cellxgene launch.",
    SESSION: f"Opens the regions, and each cluster's bigWig track in the folder {TRACKS}, in IGV.",
    "cells.tsv": "Each cell's quality metrics and groups, and every column of the sample sheet.",
    "markers.tsv": "For each cluster, the variable regions that are lower or higher than in the rest (q < 0.05).",
    "variable_regions.bed": "The regions by which the cells were embedded.",
    "highly_variable_windows.bed": "The top windows by variance beyond noise, one for each locus, up to --n-top.",
    "subset_specific_regions.bed": "Windows in which the cells fall into a methylated and an unmethylated subset.",
    "copy_number.bed": "Each cell's gains and losses, with the log2 ratio in the last column.",
    "lineage.nwk": "The tree of descent in Newick format, with its support in percent.",
}
FIGURES = {
    "embedding": "The embedding of the cells.",
    "markers": "Each cluster at its top markers.",
    "locus": "The cells along one region.",
    "qc": "Quality control.",
    "doublets": "The cells' doublet scores.",
    "variable_regions": "Heat map of cells x regions.",
    "highly_variable_sites": "Mean against variance of the windows.",
    "dendrogram": "Tree of the cells.",
    "distances": "Distances between the cells.",
    "memberships": "The cells' states in subset-specific windows.",
    "beta_mixture": "The mixture in one subset-specific window.",
    "copy_number": "Heat map of gains and losses.",
    "lineage": "The tree of descent.",
}
OUTPUTS = TABLES | {f"{name}.{kind}": text for name, text in FIGURES.items() for kind in FIGURE_FORMATS}

_VIEWED_REGIONS = 2000


def output_names(out: Path) -> list[str]:
    """The names that a run claims in this folder."""
    tracks = (file.name for file in (out / TRACKS).glob("*.bw"))
    return [
        PAGE,
        *OUTPUTS,
        *(f"{TRACKS}/{name}" for name in tracks if re.fullmatch(r"(cluster_\d+|all_cells)\.bw", name)),
    ]


def write_results(results: Results, folder: ResultFolder, options: Mapping[str, Any]) -> None:
    """Figures keep Python busy and files mostly do not, so a second thread writes those meanwhile."""
    say("Drawing figures and writing results")
    kind, n_jobs = options["figure_format"], options["n_jobs"]
    report.fix_colors(results)
    with ThreadPoolExecutor(1) as helper:
        loci = helper.submit(report.marker_loci, results, n_jobs)
        written = helper.submit(_write_data, results, folder, n_jobs)
        tracks = helper.submit(_write_igv, results, folder, n_jobs)
        if n_threads(n_jobs) == 1:
            tracks.result()
        figures, pictures = {}, {}
        for name, plot, caption in report.draw_figures(results):
            rendered = report.pictures_of(plot, {"png", kind})
            figures[name], pictures[f"{name}.{kind}"] = (rendered["png"], caption), rendered[kind]
        render = report.render  # imports Bokeh while the helper is still writing
        written.result()
        files = {name: text for name, text in OUTPUTS.items() if name in (*folder.names, *pictures, SESSION)}
        page = render(results, loci.result(), figures, files=files, options=options, notes=notes())
        tracks.result()
    for name, content in (pictures | {PAGE: page}).items():
        folder.path(name).write_bytes(content)


def _write_data(results: Results, folder: ResultFolder, n_jobs: int | None) -> None:
    """Reads the results and changes none, because figures are being drawn from them."""
    windows, regions = results.windows, results.regions
    saved = {f"regions_{context}.h5ad": adata for context, adata in results.others.items()}
    saved |= {"regions.h5ad": regions, "genes.h5ad": results.genes, "windows.h5ad": windows}
    if regions is not None and not is_store_backed(windows):
        rates = windows.n_obs * windows.n_vars <= MAX_DENSE_ENTRIES
        saved["windows.h5ad"] = borrowing(windows, "regions.h5ad", rates=rates)
    for name, adata in saved.items():
        if adata is not None:
            io.write(adata, folder.path(name), n_jobs=n_jobs)
    io.write_bed(windows.var[windows.var[slots.HIGHLY_VARIABLE]], folder.path("highly_variable_windows.bed"))
    folder.write_table(windows.obs.rename_axis(report.CELL).reset_index(), "cells.tsv")
    if slots.SUBSET_SPECIFIC in windows.var:
        io.write_bed(windows.var[windows.var[slots.SUBSET_SPECIFIC]], folder.path("subset_specific_regions.bed"))
    if regions is not None:
        io.write_bed(regions, folder.path("variable_regions.bed"))
        _write_cellxgene(results, regions, folder, n_jobs)
    if results.markers is not None:
        folder.write_table(results.markers, "markers.tsv")
    if slots.CNV in windows.uns:
        io.write_bed(get.segments(windows), folder.path("copy_number.bed"), columns="log2_ratio")
    if slots.LINEAGE in windows.uns:
        io.write_newick(windows, folder.path("lineage.nwk"))


def _write_cellxgene(results: Results, regions: AnnData, folder: ResultFolder, n_jobs: int | None) -> None:
    """The markers come first, the clusters taking turns, and then the regions that weigh most in the embedding."""
    if not any(key.startswith("X_") and array.shape[1] > 1 for key, array in regions.obsm.items()):
        return
    order = np.argsort(-np.abs(regions.varm[slots.PCS]) @ np.sqrt(regions.uns[slots.PCA]["variance"]), kind="stable")
    order = (
        np.concatenate([regions.var_names.get_indexer(results.best_markers["name"]), order])
        if results.has_markers
        else order
    )
    most = max(min(_VIEWED_REGIONS, MAX_DENSE_ENTRIES // regions.n_obs), 1)
    viewed = regions[:, np.sort(list(dict.fromkeys(order))[:most])].copy()
    tl.impute(viewed, n_jobs=n_jobs)
    io.write_cellxgene(viewed, folder.path("cellxgene.h5ad"))


def _write_igv(results: Results, folder: ResultFolder, n_jobs: int | None) -> None:
    windows, groupby = results.windows, slots.CLUSTER if results.cluster_names else None
    bin_size = 5000 if is_non_cpg(windows) else 100 if results.context == "GC" else 1
    titles = {cluster: f"Cluster {results.cluster_title(cluster)}" for cluster in results.cluster_names}
    tracks, cells = {}, AnnData(obs=windows.obs[[]], obsm=dict(windows.obsm), uns=dict(windows.uns))
    if groupby is not None:
        cells.obs[groupby] = report.singlet_clusters(windows)
    with tempfile.TemporaryDirectory(prefix=".scmeth_ad-", dir=folder.folder) as scratch:
        for group, file in io.write_bigwig(cells, scratch, groupby=groupby, bin_size=bin_size, n_jobs=n_jobs).items():
            shutil.copyfile(file, folder.path(f"{TRACKS}/{file.name}"))
            tracks[titles.get(group, "All cells")] = folder.folder / TRACKS / file.name
    bed = "highly_variable_windows.bed" if results.regions is None else "variable_regions.bed"
    tracks[bed.removesuffix(".bed").replace("_", " ").capitalize()] = folder.folder / bed
    locus = None
    if results.has_markers:
        chrom, start, end = results.example_marker[slots.COORDINATES]
        flank = max(2 * (end - start), 10 * bin_size)
        locus = f"{chrom}:{max(start - flank, 0) + 1}-{end + flank}"
    colors = dict(zip(titles.values(), windows.uns.get(f"{slots.CLUSTER}_colors", ()), strict=False))
    vmax = (
        min(float(f"{3 * windows.obs[slots.MEAN_METHYLATION].quantile(0.95):.1g}") or 1, 1)
        if is_non_cpg(windows)
        else 1
    )
    io.write_igv_session(tracks, folder.path(SESSION), locus=locus, colors=colors, vmax=vmax)
