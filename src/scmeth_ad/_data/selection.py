"""Reading the user's choice of variables and of groups of cells."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.sparse import csr_matrix

from .._genome.chromosomes import Genome, Names, listed_names, some_names
from . import slots

MaskVar: TypeAlias = str | np.ndarray | pd.Series | Sequence[bool] | None


def require_columns(frame: pd.DataFrame, columns: Sequence[str], call: str) -> None:
    """Raise, naming the call that writes them, unless `.obs` or `.var` has these columns."""
    if missing := [column for column in columns if column not in frame]:
        raise ValueError(f"The AnnData lacks the column {missing[0]!r}. Run {call} first.")


def column(adata: AnnData, axis: str, key: str) -> pd.Series:
    """A column of `.obs` or `.var` that the user named."""
    frame = getattr(adata, axis)
    if key not in frame:
        raise KeyError(f"adata.{axis} has no column {key!r}. It has: {some_names(frame.columns, 30)}.")
    return frame[key]


def groups_of(adata: AnnData, groupby: str) -> pd.Categorical:
    """The cells' groups, named by text, without empty groups. A cell with no label has code -1."""
    groups = pd.Categorical(column(adata, "obs", groupby)).remove_unused_categories()
    return groups.rename_categories([str(name) for name in groups.categories])


def holds_labels(adata: AnnData, key: str) -> bool:
    """Whether a column names groups, as the numbers of clusters do, and does not measure something, as ages do.

    Numbers are labels if there are at most two, or if they are whole, shared by cells, and count up with few gaps.
    """
    values = column(adata, "obs", key).dropna()
    if values.dtype.kind not in "iuf" or len(seen := np.unique(values.to_numpy(float))) <= 2:
        return True
    counting = seen[-1] - seen[0] == len(seen) - 1 or (seen[0] < 10 and seen[-1] < 2 * len(seen) + 10)
    return bool(counting and (seen == seen.round()).all() and 2 * len(seen) <= max(len(values), 20))


def require_labels(adata: AnnData, groupby: str, advice: str) -> None:
    """Raise, with advice on the right call, if a column holds measurements."""
    if not holds_labels(adata, groupby):
        values = adata.obs[groupby]
        raise ValueError(
            f"adata.obs[{groupby!r}] holds numbers from {values.min():g} to {values.max():g}, not labels. {advice} "
            f"If its {values.nunique():,} values do name groups, convert it with .astype('category')."
        )


def numbers_of(adata: AnnData, key: str, advice: str = "") -> np.ndarray:
    """A numeric column as floats, with NaN for what is missing or infinite."""
    if (values := column(adata, "obs", key)).dtype.kind not in "iuf":
        raise ValueError(f"adata.obs[{key!r}] holds labels, not numbers. Convert it with .astype(float). {advice}")
    numbers = values.to_numpy(float, na_value=np.nan)
    return np.where(np.isfinite(numbers), numbers, np.nan)


def has_coordinates(adata: AnnData) -> bool:
    """Whether every variable has a place in the genome."""
    return all(name in adata.var and not adata.var[name].isna().any() for name in slots.COORDINATES)


def variable_mask(adata: AnnData, mask_var: MaskVar) -> np.ndarray:
    """A checked mask, given as such or as the name of one in `.var`. It may keep nothing."""
    mask = np.asarray(column(adata, "var", mask_var) if isinstance(mask_var, str) else mask_var)
    if mask.dtype != bool or mask.shape != (adata.n_vars,):
        raise ValueError(f"mask_var must be True or False for each of the {adata.n_vars:,} variables.")
    return mask


def chosen_variables(adata: AnnData, mask_var: MaskVar) -> np.ndarray:
    """The ascending column numbers that a mask, or the name of one in `.var`, keeps. None keeps all."""
    if mask_var is None:
        return np.arange(adata.n_vars)
    mask = variable_mask(adata, mask_var)
    if not mask.any():
        raise ValueError("mask_var keeps no variable.")
    return np.flatnonzero(mask)


def variable_or_all(adata: AnnData, mask_var: MaskVar) -> np.ndarray:
    """Like `chosen_variables`, but None means the highly variable sites if they are marked."""
    if mask_var is None and slots.HIGHLY_VARIABLE in adata.var:
        if not adata.var[slots.HIGHLY_VARIABLE].any():
            raise ValueError("No variable is highly variable. Run scm.pp.highly_variable_sites, or pass mask_var=.")
        mask_var = slots.HIGHLY_VARIABLE
    return chosen_variables(adata, mask_var)


def named_columns(adata: AnnData, regions: str | Sequence[str]) -> np.ndarray:
    """The column of each name; the first, if several variables have it."""
    wanted = [regions] if isinstance(regions, str) else list(regions)
    firsts = np.flatnonzero(~adata.var_names.duplicated())
    places = adata.var_names[firsts].get_indexer(wanted)
    if missing := [name for name, place in zip(wanted, places, strict=True) if place < 0]:
        raise KeyError(
            f"No variable is named {some_names(missing)}. Names look like {some_names(adata.var_names[:2])}."
        )
    return firsts[places]


def on_all_variables(values: np.ndarray, columns: np.ndarray, n_vars: int) -> np.ndarray:
    """Rows for all variables. Those that were left out get NaN, 0 or False."""
    result = np.full((n_vars, *values.shape[1:]), np.nan if values.dtype.kind == "f" else 0, dtype=values.dtype)
    result[columns] = values
    return result


def on_all_columns(layer: csr_matrix, columns: np.ndarray, n_vars: int) -> csr_matrix:
    """A sparse layer for all variables, from one for these ascending columns."""
    indices = layer.indices if len(columns) == n_vars else columns.astype(layer.indices.dtype)[layer.indices]
    return csr_matrix((layer.data, indices, layer.indptr), shape=(layer.shape[0], n_vars))


def on_chromosomes(adata: AnnData, exclude_chroms: Names | None) -> np.ndarray:
    """A mask of the variables outside these chromosomes. Variables without a chromosome are all kept."""
    if exclude_chroms is None or "chrom" not in adata.var:
        return np.ones(adata.n_vars, dtype=bool)
    codes, names = pd.factorize(adata.var["chrom"])
    return ~np.append(Genome(tuple(map(str, names))).matching(listed_names(exclude_chroms)), False)[codes]


def grouping_variables(adata: AnnData, exclude_chroms: Names | None, among: np.ndarray | None = None) -> np.ndarray:
    """A mask of the variables that may group cells. If all, or all columns `among`, are excluded, then none is."""
    kept = on_chromosomes(adata, exclude_chroms)
    return kept | ~kept[slice(None) if among is None else among].any()


def name_order(names: pd.Index | np.ndarray) -> np.ndarray:
    """An order for random draws and ties that stays the same when cells or variables are shuffled."""
    return np.argsort(np.asarray(names, dtype=object), kind="stable")
