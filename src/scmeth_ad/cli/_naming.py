"""Names for the cells of `scmeth run`: from a reference, or from marker genes."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import anndata
import pandas as pd
from anndata import AnnData

from .. import io, pp, tl
from .._data import slots
from .._data.names import gene_columns
from .._data.record import is_non_cpg, settings
from .._genome.chromosomes import some_names
from ..io._text import FileFault, find_separator, heading_key, naming_faults, read_lines, split_rows
from ._checks import Genes
from ._console import note, say

_USUAL_LABELS = ("cell_type", slots.MARKER_TYPE, slots.PREDICTED_TYPE, slots.CLUSTER)
_GENE_HEADINGS = ("gene", "genes", "marker", "markers", "name", "names", "symbol", "genename", "genesymbol")
_TYPE_HEADINGS = ("celltype", "type", "group", "cluster")


@dataclass(frozen=True)
class Reference:
    """The h5ad of `--reference`: embedded cells with the column `label`, or without one a methylome for each type."""

    adata: AnnData
    label: str | None

    @classmethod
    def read(cls, file: Path, label: str | None) -> "Reference":
        adata = anndata.read_h5ad(file)  # embedded cells serve without their store
        if slots.X_PCA not in adata.obsm and label is None:
            return cls(io.read_h5ad(file), None)
        label = label or next((key for key in _USUAL_LABELS if key in adata.obs), None)
        if label not in adata.obs:
            raise ValueError(f"--label must name a column of the cells in {file}: {some_names(adata.obs, 30)}.")
        return cls(adata, label)

    def name(self, contexts: Mapping[str, AnnData], n_jobs: int | None) -> pd.DataFrame:
        """Each cell's type and its probability, from the reference's context."""
        wanted = settings(self.adata).get(slots.CONTEXT)
        cells = contexts.get(str(wanted), next(iter(contexts.values())))
        columns = [slots.PREDICTED_TYPE, f"{slots.PREDICTED_TYPE}_probability"]
        if self.label is None:
            say(f"Classifying the cells by {self.adata.n_obs:,} methylomes")
            named, key = tl.classify(cells, self.adata, n_jobs=n_jobs, copy=True), slots.PREDICTED_TYPE
        else:
            say(f"Mapping the cells to the reference's {self.label}")
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "The query's obs")  # only a copy's column is replaced
                named, key = tl.map_cells(cells, self.adata, self.label, n_jobs=n_jobs, copy=True), self.label
        assert named is not None
        if n_unknown := named.obs[key].isna().sum():
            note(f"{n_unknown:,} of {named.n_obs:,} cells fit no type of the reference, or several.")
        return named.obs[[key, f"{key}_probability"]].set_axis(columns, axis=1)


def read_markers(file: Path, genes: Genes | None) -> dict[str, list[str]]:
    """Rows of a type and its genes; or under a header, any table with a column for each of the two."""
    if genes is None:
        raise ValueError("--markers needs --genes, to know where the genes lie.")
    lines, markers = list(read_lines(file)), dict[str, list[str]]()
    with naming_faults(file):
        rows = [row for _, row in split_rows(lines, find_separator(lines, lambda fields: len(fields) > 1))]
        headings = list(map(heading_key, rows[0] if rows else []))
        of_types, of_genes = (
            [headings.index(key) for key in keys if key in headings] for keys in (_TYPE_HEADINGS, _GENE_HEADINGS)
        )
        if (of_types[:1], of_genes[:1], len(headings)) == ([0], [1], 2):
            rows = rows[1:]
        elif of_types and of_genes:
            # R leaves its row names without a heading.
            extra = max(max(map(len, rows)) - len(headings), 0)
            rows = [row[of_types[0] + extra :][:1] + row[of_genes[0] + extra :][:1] for row in rows[1:]]
        for name, *fields in (row for row in rows if len(row) > 1):
            markers.setdefault(name, []).extend(" ".join(fields).replace(",", " ").replace(";", " ").split())
        listed = [gene for of_type in markers.values() for gene in of_type]
        known = AnnData(var=genes.table.set_axis(genes.table.index.astype(str)))
        if not listed or (gene_columns(known, listed) < 0).all():
            raise FileFault(
                f"no row has a type and then a gene of {genes.file}. Write rows like 'Pv,Pvalb,Erbb4', or head two "
                "columns 'cell_type' and 'gene'."
            )
    return markers


def score_genes(
    contexts: Mapping[str, AnnData],
    clusters: pd.Series,
    genes: Genes,
    markers: dict[str, list[str]],
    n_jobs: int | None,
) -> AnnData:
    """Cells x genes with named clusters. Non-CpG methylation follows expression best, so it is used if it was read."""
    context = next((name for name, adata in contexts.items() if is_non_cpg(adata)), next(iter(contexts)))
    say(f"Naming the clusters by their marker genes in {context}")
    scored = pp.region_counts(contexts[context], genes.table, n_jobs=n_jobs, copy=True)
    assert scored is not None
    scored.obs[slots.CLUSTER] = clusters
    tl.score_markers(scored, markers, slots.CLUSTER, n_jobs=n_jobs)
    if len(unnamed := clusters[scored.obs[slots.MARKER_TYPE].isna()].dropna().unique()):
        note(f"No list of markers fits the clusters {some_names(sorted(unnamed))}.")
    named = set(scored.obs[slots.MARKER_TYPE].dropna())
    if unused := [name for name in markers if name not in named]:
        note(
            f"No cluster is named after these lists of --markers: {some_names(unused, 30)}. Such a type may be absent, "
            "or lie within a cluster that another list fits better. genes.h5ad has each cell's own scores."
        )
    return scored
