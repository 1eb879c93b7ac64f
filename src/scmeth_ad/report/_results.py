"""What an analysis gives, and the files that hold it."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd
from anndata import AnnData

from .._data.record import step_parameters

PAGE = "report.html"
OUTPUTS = {
    PAGE: "This page.",
    "windows.h5ad": "Cells x sliding windows: counts, variances, the dendrogram and the beta mixture.",
    "regions.h5ad": "Cells x variable regions: counts, residuals, the embedding and any clusters.",
    "cells.tsv": "Each cell's quality metrics and groups.",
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
    "memberships.png": "The cells' states in subset-specific windows.",
    "beta_mixture.png": "The mixture in the best subset-specific window.",
    "markers.png": "Methylation of each cluster at its top markers.",
}


@dataclass(frozen=True)
class Results:
    """`every_cell` has the cells as they were read. `regions` and `markers` are None if their step was skipped."""

    every_cell: AnnData
    windows: AnnData
    regions: AnnData | None
    markers: pd.DataFrame | None
    color: Sequence[str]

    @property
    def regions_hold(self) -> bool:
        """Whether the variable regions follow structure that holds across the genome."""
        step = {} if self.regions is None else step_parameters(self.regions, "variable_regions")
        return bool(step.get("structure_found"))
