"""Replacing or subsetting the variable axis."""

from collections.abc import Mapping
from copy import deepcopy
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .._calls.base import Calls
from .._calls.counting import Unit, count_regions
from .._genome.intervals import Intervals
from .._support.log import logger
from . import slots
from .calls import carries_calls, set_calls
from .lazy import lazy_counts
from .owners import withdraw_variables
from .record import become, names_unchecked, settings, update_settings

_STEPS_ON_CELLS = ("read", "filter_cells")


def count_layers_for(calls: Calls, regions: Intervals, unit: Unit, *, n_jobs: int | None = None) -> dict[str, Any]:
    """The two count layers of regions: sparse matrices, or lazy ones where the calls are in a store."""
    if calls.on_disk:
        return lazy_counts(calls, regions, unit)
    methylated, unmethylated, _ = count_regions(calls, regions, unit, n_jobs=n_jobs)
    return {slots.METHYLATED: methylated, slots.UNMETHYLATED: unmethylated}


def replace_variables(
    adata: AnnData, calls: Calls, var: pd.DataFrame, layers: Mapping[str, Any], *, unit: Unit, copy: bool
) -> AnnData:
    """Give the cells new variables, and drop what described the old. Returns `adata`, or with `copy` a new object."""
    dropped = [key for key, value in adata.uns.items() if key == slots.RANKING or _made_from_variables(value)]
    if adata.n_vars:
        logger.info(
            "Replacing %s variables: their layers, annotations, distances and linkages go.", f"{adata.n_vars:,}"
        )
    shared = copy or adata.is_view

    def kept(mapping: Mapping[str, Any], *without: str) -> dict[str, Any]:
        return {key: value.copy() if shared else value for key, value in mapping.items() if key not in without}

    uns = {key: value for key, value in adata.uns.items() if key not in dropped}
    with names_unchecked():
        result = AnnData(
            obs=adata.obs.copy(),
            var=var,
            layers=dict(layers),
            obsm=kept(adata.obsm),
            obsp=kept(adata.obsp, slots.DISTANCES),
            uns=deepcopy(uns) if shared else uns,
        )
    steps = settings(result).get(slots.STEPS, {})
    steps = {step: steps[step] for step in _STEPS_ON_CELLS if step in steps}
    update_settings(result, {slots.UNIT: unit, slots.STEPS: steps, slots.LAZY_LAYERS: None, slots.LAZY_ORIGINS: None})
    if not carries_calls(result):
        set_calls(result, calls)
    if copy:
        return result
    withdraw_variables(adata)
    become(adata, result)
    return adata


def some_variables(adata: AnnData, columns: np.ndarray, *, copy: bool) -> AnnData:
    """`adata[:, columns].copy()`, which would copy each layer twice. Without `copy` it shares what describes cells."""
    view = adata[:, columns]
    if adata.is_view or adata.raw is not None:
        return view.copy()

    def cut(matrix: Any) -> Any:
        return matrix.take(columns, axis=1) if isinstance(matrix, np.ndarray) else matrix[:, columns]

    with names_unchecked():
        return AnnData(
            None if adata.X is None else cut(adata.X),
            obs=view.obs.copy(),
            var=view.var.copy(),
            layers={name: cut(layer) for name, layer in adata.layers.items() if name is not None},
            varm=view.varm.copy(),
            varp=view.varp.copy(),
            obsm=adata.obsm.copy() if copy else dict(adata.obsm),
            obsp=adata.obsp.copy() if copy else dict(adata.obsp),
            uns=deepcopy(dict(view.uns)) if copy else dict(view.uns),
        )


def _made_from_variables(value: Any) -> bool:
    return isinstance(value, Mapping) and slots.MADE_FROM in value
