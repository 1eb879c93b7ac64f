"""The results of the beta mixture, as tables."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from anndata import AnnData

from .._data import slots
from .._data.mixture import Mixture
from .._data.selection import MaskVar, named_columns

_COLUMNS = (
    *(slots.SUBSET_SPECIFIC, "pvalue", "qvalue", "n_cells", "n_states", "lrt", "own_pvalue", "bic", "bic_single"),
    *("difference", "gap", "converged", "module"),
)
_PER_STATE = {"rate": "rates", "proportion": "proportions", "level": "levels", "n_cells": "sizes"}


def memberships(
    adata: AnnData, regions: str | Sequence[str] | None = None, *, mask_var: MaskVar = None, key: str = slots.MIXTURE
) -> pd.DataFrame:
    """Which cell is in which state, with a row for each region and cell that covers it.

    Parameters
    ----------
    adata
        The result of :func:`~scmeth_ad.tl.beta_mixture`.
    regions
        Names of variables. By default the subset-specific ones.
    mask_var
        In place of names, a mask or the name of one in `.var`.
    key
        The mixture's `key_added`.

    Returns
    -------
    `region`, `cell`, `state` (1 has the highest rate), its `probability`, and the state's `rate`.
    For cells x regions, use `.pivot(index="cell", columns="region", values="state")`.
    """
    if regions is not None and mask_var is not None:
        raise ValueError("Give either regions or mask_var, not both.")
    mixture = Mixture.of(adata, key)
    columns = mixture.columns(mask_var) if regions is None else named_columns(adata, regions)
    found = mixture.memberships(columns)
    table = pd.DataFrame(
        {
            "region": adata.var_names[columns[found.regions]],
            "cell": adata.obs_names[found.cells],
            "state": found.states + 1,
            "probability": found.probabilities,
            "rate": found.rates[found.regions, found.states],
        }
    )
    return table.iloc[np.lexsort((found.cells, found.regions))].reset_index(drop=True)


def mixture_table(adata: AnnData, *, subset_specific: bool = False, key: str = slots.MIXTURE) -> pd.DataFrame:
    """The mixture's results, with a row for each fitted variable, in the order of `.var`.

    Parameters
    ----------
    adata
        The result of :func:`~scmeth_ad.tl.beta_mixture`.
    subset_specific
        Keep only the subset-specific variables.
    key
        The mixture's `key_added`.

    Returns
    -------
    The coordinates; the mixture's columns of `.var`, less `mixture_`; `rate_1`, `proportion_1`, `level_1` (the mean
    observed level), `n_cells_1` and so on for each state; and the results of
    :func:`~scmeth_ad.tl.cell_variance`, if any.
    """
    mixture = Mixture.of(adata, key)
    columns = mixture.columns(None if subset_specific else np.ones(adata.n_vars, dtype=bool))
    var, fields = adata.var.iloc[columns], {mixture.name(field): field for field in _COLUMNS}
    variances = [name for name in var if str(name).startswith((slots.POOLED_MEAN, slots.CELL_VARIANCE))]
    table = var[[name for name in (*slots.COORDINATES, *fields, *variances) if name in var]]
    per_state = {
        f"{label}_{state}": values
        for label, field in _PER_STATE.items()
        for state, values in enumerate(mixture[field][columns].T, 1)
    }
    return table.rename(columns=fields).assign(**per_state)
