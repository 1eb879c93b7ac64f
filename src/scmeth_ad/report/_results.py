"""What an analysis gives."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd
from anndata import AnnData

from .._data import slots
from .._data.counts import get_counts
from .._data.embedding import uns_key
from .._data.mixture import Mixture, variable_places
from .._data.record import settings, step_parameters
from ..pl._scales import Measure

CELL = "cell"
"""The heading of the cells' names in tables."""
UMAP = "X_umap"
N_CANDIDATES = 50
"""An example is chosen from so many of the most significant."""
N_SPLITS = 15
"""The rows of the table of subset-specific windows."""


@dataclass(frozen=True)
class Components:
    """The cells' components, their key in `.obsm`, and how many are more than noise."""

    scores: np.ndarray
    key: str
    n_signal: int


@dataclass(frozen=True)
class Results:
    """`every_cell` has the cells as they were read. `regions` and `markers` are None if their step was skipped.

    Of the cells' columns, `found` are the metrics and results. The rest are the user's, and may be private: only
    `color` and `batch`, which the user named, are to be shown. `left_out` gives the reason for each dropped cell.
    `others` holds the regions of further contexts, and `genes` the scores behind the clusters' names.
    """

    every_cell: AnnData
    windows: AnnData
    regions: AnnData | None
    markers: pd.DataFrame | None
    found: Sequence[str]
    color: Sequence[str]
    batch: Sequence[str]
    left_out: Mapping[str, str] = field(default_factory=dict)
    others: Mapping[str, AnnData] = field(default_factory=dict)
    genes: AnnData | None = None

    @property
    def context(self) -> str:
        return str(settings(self.windows)[slots.CONTEXT])

    @property
    def shown(self) -> list[str]:
        """The columns of the cells that may be passed around."""
        return list(dict.fromkeys([*self.color, *self.batch, *self.found]))

    @property
    def labels(self) -> list[str]:
        """The user's columns that sort the cells into groups. A batch does so even if it is a number."""
        obs, keys = self.windows.obs, dict.fromkeys([*self.color, *self.batch])
        kinds = (key for key in keys if key in self.batch or not is_number(obs[key]))
        return [key for key in kinds if 1 < obs[key].nunique() <= len(obs) / 2]

    @cached_property
    def splits(self) -> np.ndarray:
        """The most significant column of each run of subset-specific windows that overlap or adjoin, best first."""
        if slots.SUBSET_SPECIFIC not in self.windows.var or not self.windows.var[slots.SUBSET_SPECIFIC].any():
            return np.arange(0)
        mixture = Mixture(self.windows)
        columns = mixture.columns()
        columns = columns[np.argsort(mixture["pvalue"][columns], kind="stable")]
        places = variable_places(self.windows, columns)
        runs = places[np.argsort(places.starts)].merged()[0]
        return columns[~pd.Index(np.searchsorted(runs.starts, places.starts, side="right")).duplicated()]

    @property
    def regions_hold(self) -> bool:
        """Whether the variable regions follow structure that holds across the genome."""
        return self.regions is not None and bool(
            step_parameters(self.regions, "variable_regions").get("structure_found")
        )

    @property
    def sought_doublets(self) -> bool:
        return slots.DOUBLET_SCORE in self.found and bool(self.windows.obs[slots.DOUBLET_SCORE].notna().any())

    @property
    def has_markers(self) -> bool:
        return self.markers is not None and len(self.markers) > 0

    @cached_property
    def best_markers(self) -> pd.DataFrame:
        """The markers by strength, with the clusters taking turns. Those in `marker_direction` come first."""
        assert self.markers is not None
        ranked = self.markers.sort_values("score", key=np.abs, ascending=False, kind="stable")
        is_closed = (ranked["score"] > 0) == (marker_direction(self.context) == "lower")
        turns = ranked.groupby(["group", is_closed], observed=True).cumcount()
        return ranked.iloc[np.lexsort((turns, is_closed))].reset_index(drop=True)

    @cached_property
    def example_marker(self) -> pd.Series:
        """Of the most significant markers, the plainest to see: far from the nearest other cluster, in many cells.

        A score also grows with a region's width, and the test's difference may hold only within batches. So this
        pools reads, and its `mean_reference` is that of all other clusters.
        """
        assert self.regions is not None
        top = self.best_markers.loc[self.best_markers["score"].abs().nlargest(N_CANDIDATES).index]
        columns, places = np.unique(self.regions.var_names.get_indexer(top["name"]), return_inverse=True)
        members = pd.get_dummies(singlet_clusters(self.regions), dtype=float)
        methylated, unmethylated = (
            layer[:, places].T @ members.to_numpy() for layer in get_counts(self.regions, columns)
        )
        total = methylated + unmethylated
        own = top["group"].astype(str).to_numpy()[:, None] == members.columns.astype(str).to_numpy()
        inside, outside = ((methylated * side).sum(axis=1) / (total * side).sum(axis=1) for side in (own, ~own))
        others = methylated / np.where(~own & (total > 0), total, np.nan)
        margins = np.fmin.reduce((inside[:, None] - others) * np.sign(top[["score"]].to_numpy()), axis=1)
        n_cells = top[["n_cells_group", "n_cells_reference"]].to_numpy(dtype=float).min(axis=1)
        plainest = np.argmax(margins * np.sqrt(n_cells))
        return top.assign(mean_group=inside, mean_reference=outside, difference=inside - outside).iloc[plainest]

    @cached_property
    def cluster_names(self) -> dict[str, str | None]:
        """Each cluster's type: by its marker genes, or else the one that a reference gives most of its singlets."""
        if slots.CLUSTER not in self.found:
            return {}
        keys = [key for key in (slots.MARKER_TYPE, slots.PREDICTED_TYPE) if key in self.found]
        names, singlets = {}, singlet_clusters(self.windows)
        for cluster in self.windows.obs[slots.CLUSTER].dropna().drop_duplicates().sort_values():
            cells = self.windows.obs.loc[singlets == cluster, keys]
            counts = (cells[key].value_counts() for key in keys)
            names[str(cluster)] = next((str(n.idxmax()) for n in counts if n.max() > len(cells) / 2), None)
        return names

    def cluster_title(self, cluster: str) -> str:
        name = self.cluster_names[cluster]
        return cluster if name is None else f"{cluster} ({name})"

    @cached_property
    def components(self) -> Components | None:
        """Those behind the clusters."""
        if self.regions is None:
            return None
        key = slots.X_JOINT if slots.X_JOINT in self.regions.obsm else slots.X_PCA
        n_signal = int(self.regions.uns[uns_key(key)][slots.N_SIGNAL])
        return Components(np.asarray(self.regions.obsm[key]), key, n_signal)


def singlet_clusters(adata: AnnData) -> pd.Series:
    """The clusters without flagged doublets, which would blur markers, names and tracks. One cluster stays whole."""
    return adata.obs[slots.CLUSTER].mask(adata.obs[slots.PREDICTED_DOUBLET] & (adata.obs[slots.CLUSTER].nunique() > 1))


def is_number(values: pd.Series) -> bool:
    return pd.api.types.is_numeric_dtype(values) and not pd.api.types.is_bool_dtype(values)


def marker_direction(context: str) -> Literal["lower", "higher"]:
    """How a cluster differs at its active genes and enhancers."""
    return "higher" if context == "GC" else "lower"


def quantity(context: str) -> str:
    """What the calls of a context measure."""
    return "CpG methylation" if context == "CG" else Measure(context).name
