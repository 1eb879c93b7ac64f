"""The cells, variables and trees that figures of clustering draw."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.sparse import csr_matrix

from .._calls.pooling import pool_groups
from .._data import slots
from .._data.counts import get_counts, reduce_over_cells
from .._data.record import settings, step_parameters
from .._data.selection import groups_of, name_order
from .._methods.smallwood.distances import MAX_ITEMS
from .._support.checks import whole_number
from .._support.log import logger
from ..tl._dendrogram import Axis, stored_tree, tree_of
from ._colors import Annotation, annotation, annotations
from ._style import counted

SUBSAMPLE = 2000
"""The most cells that a figure clusters unasked. It has 600 rows, and 5,000 cells take six times as long."""


def has_tree(adata: AnnData, axis: Axis, columns: np.ndarray) -> bool:
    """Whether the stored tree was made from these cells and variables."""
    fits = stored_tree(adata, axis, columns) is not None
    if not fits and slots.DENDROGRAM.format(axis) in adata.uns:
        logger.info("The stored dendrogram is of other cells or variables, so the figure computes its own.")
    return fits


def bars_for(adata: AnnData, color: str | Sequence[str] | None, axis: Axis, *, stored: bool) -> list[Annotation]:
    """The bars that the user named, or else the clusters that the stored tree was cut into."""
    was_cut = "n_clusters" in step_parameters(adata, slots.DENDROGRAM.format(axis))
    if color is None and stored and was_cut and slots.DENDROGRAM_CLUSTER in getattr(adata, axis):
        return [replace(annotation(adata, slots.DENDROGRAM_CLUSTER, axis), name="Cluster")]
    return annotations(adata, color, axis)


def sample_cells(adata: AnnData, max_cells: int, rng: int | np.random.Generator | None) -> np.ndarray:
    """Ascending rows: all, or `max_cells` at random, whatever the order of the cells."""
    max_cells = whole_number("max_cells", max_cells, minimum=2, maximum=MAX_ITEMS)
    if adata.n_obs <= max_cells:
        return np.arange(adata.n_obs)
    return np.sort(np.random.default_rng(rng).choice(name_order(adata.obs_names), max_cells, replace=False))


def by_group(adata: AnnData, groupby: str | None) -> tuple[np.ndarray, np.ndarray]:
    """The cells in order of their group and then of their stored tree, and each cell's group; -1, for none, is last."""
    codes = np.full(adata.n_obs, -1) if groupby is None else groups_of(adata, groupby).codes.astype(np.int64)
    within = np.asarray(adata.obs.get(slots.DENDROGRAM_ORDER, np.arange(adata.n_obs)), dtype=float)
    return np.lexsort((within, codes, codes < 0)), codes


def cells_title(n_shown: int, n_cells: int) -> str:
    """How many cells a figure shows, and whether they are a subsample."""
    return "Random subsample of " * (n_shown < n_cells) + counted(n_shown, "cell", of=n_cells)


@dataclass(frozen=True)
class Excerpt:
    """The counts of some cells and variables in memory, so that a store is read once for a whole figure."""

    adata: AnnData
    columns: np.ndarray

    @classmethod
    def of(cls, adata: AnnData, rows: np.ndarray, columns: np.ndarray) -> "Excerpt":
        """From ascending rows and columns. Stored trees and distances are used where they fit."""
        whole = len(rows) == adata.n_obs
        methylated, unmethylated = get_counts(adata if whole else adata[rows], columns)
        trees = [slots.DENDROGRAM.format(axis) for axis in ("obs", "var")]
        part = AnnData(
            obs=pd.DataFrame(index=adata.obs_names[rows]),
            var=pd.DataFrame(index=adata.var_names[columns]),
            layers={slots.METHYLATED: methylated, slots.UNMETHYLATED: unmethylated},
            obsp={slots.DISTANCES: adata.obsp[slots.DISTANCES]} if whole and slots.DISTANCES in adata.obsp else {},
            uns={key: adata.uns[key] for key in trees if key in adata.uns},
        )
        part.uns[slots.UNS] = {slots.STEPS: settings(adata).get(slots.STEPS, {})}
        return cls(part, columns)

    @classmethod
    def pooled(cls, adata: AnnData, row_of_cell: np.ndarray, columns: np.ndarray) -> "Excerpt":
        """With the counts of each row's cells added up, in memory that does not grow with the cells."""
        sums = reduce_over_cells(partial(pool_groups, row_of_cell, row_of_cell.max() + 1), adata, columns)
        layers = {slots.METHYLATED: csr_matrix(sums[:, 0].T), slots.UNMETHYLATED: csr_matrix(sums[:, 1].T)}
        obs, var = (
            pd.DataFrame(index=np.arange(sums.shape[2]).astype(str)),
            pd.DataFrame(index=adata.var_names[columns]),
        )
        return cls(AnnData(obs=obs, var=var, layers=layers), columns)

    def places(self, columns: np.ndarray) -> np.ndarray:
        """Where columns of the whole data set are in the excerpt."""
        return np.searchsorted(self.columns, columns)

    def linkage(self, axis: Axis, columns: np.ndarray) -> np.ndarray | None:
        """The tree over these columns of the whole data set; None for a single leaf."""
        n_leaves = self.adata.n_obs if axis == "obs" else len(columns)
        return np.asarray(tree_of(self.adata, axis, self.places(columns))["linkage"]) if n_leaves > 1 else None
