"""The results of the beta mixture, as tables."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from anndata import AnnData

from .._data import slots
from .._data.mixture import mixture_columns, read_memberships, require_mixture
from .._data.selection import MaskVar, named_columns

_PER_STATE = {
    "rate": slots.MIXTURE_RATES,
    "proportion": slots.MIXTURE_PROPORTIONS,
    "level": slots.MIXTURE_LEVELS,
    "n_cells": slots.MIXTURE_SIZES,
}


def memberships(
    adata: AnnData, regions: str | Sequence[str] | None = None, *, mask_var: MaskVar = None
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

    Returns
    -------
    `region`, `cell`, `state` (1 has the highest rate), its `probability`, and the state's `rate`.
    For cells x regions, use `.pivot(index="cell", columns="region", values="state")`.
    """
    if regions is not None and mask_var is not None:
        raise ValueError("Give either regions or mask_var, not both.")
    require_mixture(adata)
    columns = mixture_columns(adata, mask_var) if regions is None else named_columns(adata, regions)
    found = read_memberships(adata, columns)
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


def mixture_table(adata: AnnData, *, subset_specific: bool = False) -> pd.DataFrame:
    """The mixture's results, with a row for each fitted variable, in the order of `.var`.

    Parameters
    ----------
    adata
        The result of :func:`~scmeth_ad.tl.beta_mixture`.
    subset_specific
        Keep only the subset-specific variables.

    Returns
    -------
    The coordinates; the mixture's columns of `.var`, less `mixture_`; `rate_1`, `proportion_1`, `level_1` (the mean
    observed level), `n_cells_1` and so on for each state; and the results of
    :func:`~scmeth_ad.tl.cell_variance`, if any.
    """
    require_mixture(adata)
    columns = mixture_columns(adata, None if subset_specific else np.ones(adata.n_vars, dtype=bool))
    var = adata.var.iloc[columns]
    leading = [*slots.COORDINATES, slots.SUBSET_SPECIFIC, slots.MIXTURE_PVALUE, slots.MIXTURE_QVALUE]
    ours = [name for name in var if str(name).startswith(("mixture_", slots.POOLED_MEAN, slots.CELL_VARIANCE))]
    table = var[[name for name in dict.fromkeys(leading + ours) if name in var]]
    per_state = {
        f"{label}_{state}": values
        for label, key in _PER_STATE.items()
        for state, values in enumerate(adata.varm[key][columns].T, 1)
    }
    return table.rename(columns=lambda name: name.removeprefix("mixture_")).assign(**per_state)
