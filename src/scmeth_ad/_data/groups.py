"""The cells of each group that is pooled."""

import numpy as np
import pandas as pd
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


def crossed_rows(adata: AnnData, keys: list[str]) -> dict[str, np.ndarray]:
    """Like `group_rows`, for each combination of labels that a cell has. Its name is the labels joined by `_`."""
    if len(keys) < 2:
        return group_rows(adata, keys[0] if keys else None)
    labels = [groups_of(adata, key) for key in keys]
    rows_of_codes = pd.DataFrame(dict(enumerate(x.codes for x in labels))).groupby(list(range(len(keys)))).indices
    found = {codes: rows for codes, rows in sorted(rows_of_codes.items()) if min(codes) >= 0}
    if not found:
        raise ValueError(f"No cell has a label in each of the columns {keys}.")
    names = pd.Index(["_".join(x.categories[code] for x, code in zip(labels, codes, strict=True)) for codes in found])
    if names.has_duplicates:
        raise ValueError(f"Two combinations of {keys} would be named {names[names.duplicated()][0]!r}. Rename a label.")
    return dict(zip(names, found.values(), strict=True))
