"""The cells of each group that is pooled."""

import numpy as np
from anndata import AnnData

from .selection import groups_of

ALL_CELLS = "all_cells"


def group_rows(adata: AnnData, groupby: str | None) -> dict[str, np.ndarray]:
    """The ascending rows of each group; None makes all cells one. Cells without a label are in no group."""
    if groupby is None:
        return {ALL_CELLS: np.arange(adata.n_obs)}
    groups = groups_of(adata, groupby)
    if not len(groups.categories):
        raise ValueError(f"No cell has a label in adata.obs[{groupby!r}].")
    return {name: np.flatnonzero(groups.codes == code) for code, name in enumerate(groups.categories)}
