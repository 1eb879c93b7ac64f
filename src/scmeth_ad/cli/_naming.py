"""Names for the cells of `scmeth run`: from a reference, or from marker genes."""

import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import anndata
import pandas as pd
from anndata import AnnData
from scipy.special import bdtrc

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
_CHANCE = 0.05
"""The share of cells that `tl.score_markers` names by chance, over all lists."""
_STRAY = 0.01
"""The share of a cluster that may fit any one list all the same, as doublets and misplaced cells do."""
_ALPHA = 0.01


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
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "These markers are no variables")  # the next call says so
        tl.score_markers(scored, markers, n_jobs=n_jobs)
    own = scored.obs[slots.MARKER_TYPE]
    tl.score_markers(scored, markers, slots.CLUSTER, n_jobs=n_jobs)
    names = scored.obs[slots.MARKER_TYPE]
    if len(unnamed := clusters[names.isna()].dropna().drop_duplicates().sort_values()):
        note(f"No list of markers fits cluster{'s' * (len(unnamed) > 1)} {some_names(unnamed)} as a whole.")
    found = set(names.dropna())
    if hidden := list(_hidden_types(clusters, names, own)):
        parts = (
            f"in cluster {cluster} ({size:,} cells), {some_names(f'{n:,} fit {name}' for name, n in counts.items())}"
            for cluster, size, counts in hidden
        )
        note(
            "Some cells clearly fit a list of --markers that does not name their cluster, so it may hold several "
            f"types: {'; '.join(parts)}. Only cells with enough data count. genes.h5ad has each cell's scores."
        )
        found.update(name for _, _, counts in hidden for name in counts.index)
    if unused := [name for name in markers if name not in found]:
        note(
            f"No cluster, and few cells if any, fit these lists of --markers: {some_names(unused, 30)}. "
            "Such a type may be absent or rare, or the cells too sparse to show it one by one."
        )
    return scored


def _hidden_types(clusters: pd.Series, names: pd.Series, own: pd.Series) -> Iterator[tuple[object, int, pd.Series]]:
    """Clusters with their sizes, and the counts of cells whose `own` list is not the cluster's, if beyond chance."""
    n_lists = len(own.cat.categories)
    chance, n_tests = max(_CHANCE / n_lists, _STRAY), clusters.nunique() * n_lists
    for cluster, others in own.mask(own == names).groupby(clusters, observed=True):
        counts = others.value_counts()
        if len(counts := counts[bdtrc(counts.to_numpy() - 1, len(others), chance) * n_tests < _ALPHA]):
            yield cluster, len(others), counts
