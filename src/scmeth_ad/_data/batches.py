"""The experimental batches that the user names."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from anndata import AnnData

from .selection import column


def batch_names(batch_key: str | Sequence[str] | None) -> list[str]:
    return [] if batch_key is None else [batch_key] if isinstance(batch_key, str) else list(map(str, batch_key))


def recorded_batches(batch_key: str | Sequence[str] | None) -> str | list[str] | None:
    """As a step's parameters hold it: None, one name, or a list of several."""
    names = batch_names(batch_key)
    return names[0] if len(names) == 1 else names or None


def batch_columns(adata: AnnData, batch_key: str | Sequence[str] | None) -> np.ndarray:
    """Cells x named columns: each cell's batch, numbered from 0 in the order of the batches' names."""
    numbers = np.zeros((adata.n_obs, len(batch_names(batch_key))), dtype=np.int64)
    for place, key in enumerate(batch_names(batch_key)):
        values = column(adata, "obs", key)
        if n_missing := values.isna().sum():
            raise ValueError(f"obs[{key!r}] is missing for {n_missing:,} cells. Give each cell a batch.")
        numbers[:, place], names = pd.factorize(values.astype(str), sort=True)
        if len(names) > adata.n_obs / 2:
            raise ValueError(
                f"obs[{key!r}] has {len(names):,} values for {adata.n_obs:,} cells. "
                "batch_key must name groups of cells, such as plates or donors."
            )
    return numbers


def batch_numbers(adata: AnnData, batch_key: str | Sequence[str] | None) -> np.ndarray:
    """Each cell's combination of batches, numbered from 0."""
    columns = np.column_stack([np.zeros(adata.n_obs, dtype=np.int64), batch_columns(adata, batch_key)])
    return np.unique(columns, axis=0, return_inverse=True)[1].ravel()
