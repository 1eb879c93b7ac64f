"""What an analysis gives, and the files that hold it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import pandas as pd
from anndata import AnnData

from .._data.record import step_parameters

CELL = "cell"
"""The heading of the cells' names in tables."""
PAGE = "report.html"
CLONE_OUTPUTS = {
    "copy_number.bed": "Each cell's gains and losses, with the log2 ratio in the last column.",
    "lineage.nwk": "The tree of descent in Newick format, with its support in percent.",
    "copy_number.png": "Heat map of gains and losses.",
    "lineage.png": "The tree of descent.",
}
ON_REQUEST = {
    "genes.h5ad": "Cells x genes: counts, gene scores, and each cell's score for each list of markers.",
    **{
        f"regions_{context}.h5ad": f"Cells x regions in the context {context}, with their own embedding."
        for context in ("CG", "CH", "CHG", "CHH", "GC")
    },
    **CLONE_OUTPUTS,
}
OUTPUTS = {
    PAGE: "This page.",
    "windows.h5ad": "Cells x sliding windows: counts, variances, the dendrogram and the beta mixture.",
    "regions.h5ad": "Cells x variable regions: counts, residuals, the embedding and any clusters.",
    "cells.tsv": "Each cell's quality metrics and groups, and every column of the sample sheet.",
    "variable_regions.bed": "The regions by which the cells were embedded.",
    "highly_variable_windows.bed": "The windows with the highest variance between cells.",
    "subset_specific_regions.bed": "Windows in which the cells fall into a methylated and an unmethylated subset.",
    "markers.tsv": "Each cluster's markers among the variable regions.",
    "qc.png": "Quality control.",
    "highly_variable_sites.png": "Mean against variance of the windows.",
    "variable_regions.png": "Heat map of cells x regions.",
    "locus.png": "The cells along one of the best regions.",
    "dendrogram.png": "Tree of the cells.",
    "distances.png": "Distances between the cells.",
    "embedding.png": "The embedding of the cells.",
    "doublets.png": "The cells' doublet scores.",
    "memberships.png": "The cells' states in subset-specific windows.",
    "beta_mixture.png": "The mixture in the best subset-specific window.",
    "markers.png": "Methylation of each cluster at its top markers.",
    **ON_REQUEST,
}


@dataclass(frozen=True)
class Results:
    """`every_cell` has the cells as they were read. `regions` and `markers` are None if their step was skipped.

    Of the cells' columns, `found` are the metrics and results. The rest are the user's, and may be private: only
    `color` and `batch`, which the user named, are to be shown. `further` holds other results by their files' names.
    """

    every_cell: AnnData
    windows: AnnData
    regions: AnnData | None
    markers: pd.DataFrame | None
    found: Sequence[str]
    color: Sequence[str]
    batch: Sequence[str]
    further: Mapping[str, AnnData] = field(default_factory=dict)

    @property
    def shown(self) -> list[str]:
        """The columns of the cells that may be passed around."""
        return list(dict.fromkeys([*self.color, *self.batch, *self.found]))

    @property
    def regions_hold(self) -> bool:
        """Whether the variable regions follow structure that holds across the genome."""
        step = {} if self.regions is None else step_parameters(self.regions, "variable_regions")
        return bool(step.get("structure_found"))
