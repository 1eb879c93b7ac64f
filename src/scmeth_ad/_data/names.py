"""Finding genes by name, and users' names as keys of an AnnData."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from anndata import AnnData

_ALIASES = ("name", "gene_id", "gene_ids", "gene_name", "gene_symbols")


def gene_columns(adata: AnnData, genes: Iterable[object]) -> np.ndarray:
    """Each gene's column by its name or ID, or -1. Where no spelling is the same, case and ID versions are ignored."""
    wanted = pd.Index([str(gene) for gene in genes], dtype=object)
    labels = [adata.var_names, *(adata.var[key] for key in _ALIASES if key in adata.var)]
    known = pd.Index([str(name) for names in labels for name in names], dtype=object)
    found = np.full(len(wanted), -1)
    for theirs, ours in ((_loosely(wanted), _loosely(known)), (wanted, known)):
        firsts = np.flatnonzero(~ours.duplicated() & ~ours.isin(["", "nan"]))
        places = np.append(firsts % max(adata.n_vars, 1), -1)[ours[firsts].get_indexer(theirs)]
        found = np.where(places < 0, found, places)
    return found


def _loosely(names: pd.Index) -> pd.Index:
    return names.str.strip().str.lower().str.replace(r"^(ens\w+)\.\d+$", r"\1", regex=True) if len(names) else names


def check_key(key_added: str) -> None:
    """Raise unless an h5ad file can store something under this key."""
    if not isinstance(key_added, str) or not key_added or "/" in key_added:
        raise ValueError(f"key_added must be a name without '/', which an h5ad file cannot store, not {key_added!r}.")


def cell_table(adata: AnnData, values: np.ndarray, names: Iterable[str]) -> pd.DataFrame:
    """A table for `.obsm`. An h5ad file cannot store the '/' of names such as L2/3, so that becomes '|'."""
    return pd.DataFrame(values.astype(np.float32), adata.obs_names, [name.replace("/", "|") for name in names])
