"""Reading back the stored tree of descent and copy numbers, also after cells were dropped or reordered."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from anndata import AnnData

from .._methods.lineage.trees import prune
from . import slots
from .record import settings


@dataclass(frozen=True)
class StoredTree:
    """A SciPy linkage whose leaves are the cells in `rows`, and the support of its rows."""

    rows: np.ndarray
    linkage: np.ndarray
    support: np.ndarray


def stored_lineage(adata: AnnData) -> StoredTree:
    """The stored tree, less the cells that are gone."""
    settings(adata)
    if slots.LINEAGE not in adata.uns:
        raise ValueError("The AnnData has no tree of descent. Run scm.tl.lineage first.")
    stored = adata.uns[slots.LINEAGE]
    names = pd.Index(stored["names"])
    if not (names.is_unique and adata.obs_names.is_unique):
        raise ValueError("Some cells have the same name. Call adata.obs_names_make_unique(), then scm.tl.lineage.")
    leaves = names.get_indexer(adata.obs_names)
    rows = np.flatnonzero(leaves >= 0)
    if len(rows) < 2:
        raise ValueError("The stored tree holds fewer than two of these cells. Run scm.tl.lineage again.")
    linkage, kept = prune(np.asarray(stored["linkage"]), leaves[rows])
    return StoredTree(rows, linkage, np.asarray(stored["support"])[kept])


def stored_copy_numbers(adata: AnnData) -> tuple[np.ndarray, pd.DataFrame]:
    """Cells x bins of log2 ratios, and the bins."""
    settings(adata)
    bins = adata.uns.get(slots.CNV, {}).get("bins")
    if bins is None or slots.X_CNV not in adata.obsm or adata.obsm[slots.X_CNV].shape[1] != len(bins):
        raise ValueError("The AnnData has no copy numbers with their bins. Run scm.tl.copy_number first.")
    return np.asarray(adata.obsm[slots.X_CNV]), bins
