"""Reading a fitted mixture back from an AnnData."""

from collections.abc import Sequence

import numpy as np
from anndata import AnnData
from scipy.sparse import csr_matrix

from .._genome.chromosomes import some_names
from .._stats.latent_classes import Memberships
from . import slots
from .record import settings
from .selection import MaskVar, chosen_variables


def require_mixture(adata: AnnData) -> None:
    """Raise, naming the call to make, unless a mixture has been fitted."""
    settings(adata)
    if not (
        slots.MIXTURE_STATE in adata.layers and slots.MIXTURE_RATES in adata.varm and slots.MIXTURE_N_CELLS in adata.var
    ):
        raise ValueError("The AnnData holds no fitted mixture. Run scm.tl.beta_mixture first.")


def mixture_columns(adata: AnnData, mask_var: MaskVar) -> np.ndarray:
    """The fitted variables that a mask keeps. None keeps the subset-specific ones, of which there may be none."""
    require_mixture(adata)
    called = np.flatnonzero(adata.var[slots.SUBSET_SPECIFIC].to_numpy())
    columns = called if mask_var is None else chosen_variables(adata, mask_var)
    return columns[adata.var[slots.MIXTURE_N_CELLS].to_numpy()[columns] > 0]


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


def read_memberships(adata: AnnData, columns: np.ndarray, rows: np.ndarray | None = None) -> Memberships:
    """The memberships in these columns, of all cells or of `rows`. Both are numbered afresh, in the given order."""
    states, probabilities = (
        csr_matrix(adata.layers[name][:, columns])[slice(None) if rows is None else rows]
        for name in (slots.MIXTURE_STATE, slots.MIXTURE_PROBABILITY)
    )
    cells, regions = states.nonzero()
    values = (
        np.asarray(layer[cells, regions]).ravel() if len(cells) else np.empty(0) for layer in (states, probabilities)
    )
    fitted = (np.nan_to_num(adata.varm[name][columns]) for name in (slots.MIXTURE_RATES, slots.MIXTURE_PROPORTIONS))
    return Memberships(
        states.shape[0], cells, regions, next(values).astype(np.int64) - 1, next(values).astype(float), *fitted
    )
