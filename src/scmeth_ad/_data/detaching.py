"""Taking an AnnData's lazy layers off, as names, and making them again over a store."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from anndata import AnnData

from .._calls.store.stored import MissingCellsError, StoredCalls
from .._support.log import warn
from . import slots
from .calls import find_stored_calls, is_store_backed
from .counts import count_unit, variable_intervals
from .dense import rate_layers
from .lazy import Origin, lazy_recipe, origin_of, variable_values
from .mixture import POSTERIORS, STATES
from .record import settings, update_settings, writable
from .residuals import RESIDUALS
from .scores import SCORES
from .variables import count_layers_for

_X = ".X"
_RECIPES = {layer: recipe for recipe in (RESIDUALS, SCORES, STATES, POSTERIORS) for layer in recipe.layers}


def matrices(adata: AnnData) -> dict[str, Any]:
    """The layers and, under the name `.X`, X."""
    layers = {name: layer for name, layer in adata.layers.items() if name is not None}  # newer anndata lists X as None
    return layers if adata.X is None else {**layers, _X: adata.X}


def lazy_recipes(adata: AnnData) -> dict[str, str]:
    """For each matrix that can be made again from the store, which of our lazy layers it is."""
    if not is_store_backed(adata):
        return {}
    recipes = {name: lazy_recipe(matrix, adata) for name, matrix in matrices(adata).items()}
    return {**settings(adata).get(slots.LAZY_LAYERS, {}), **{name: made for name, made in recipes.items() if made}}


def without_lazy_layers(adata: AnnData) -> AnnData:
    """A shallow copy in which our lazy layers are only named."""
    recipes = lazy_recipes(adata)
    kept = {name: matrix for name, matrix in matrices(adata).items() if name not in recipes}
    aligned = {slot: dict(getattr(adata, slot)) for slot in ("obsm", "varm", "obsp", "varp", "uns")}
    result = AnnData(
        kept.pop(_X, None), obs=adata.obs.copy(), var=adata.var.copy(), layers=kept, raw=adata.raw, **aligned
    )
    update_settings(result, {slots.LAZY_LAYERS: recipes or None, slots.LAZY_ORIGINS: _origins(adata, recipes) or None})
    return result


def _origins(adata: AnnData, recipes: Mapping[str, str]) -> dict[str, Any]:
    """For each matrix of a `Recipe`: the settings, slots and cells that it was made from. Some cells may be gone."""
    origins = dict(settings(adata).get(slots.LAZY_ORIGINS, {}))
    for name, matrix in matrices(adata).items():
        if recipes.get(name) in _RECIPES and lazy_recipe(matrix, adata):
            origin = origin_of(matrix)
            assert isinstance(origin.calls, StoredCalls)
            origins[name] = {"cells": origin.calls.ids, "settings": dict(origin.settings), "values": [*origin.values]}
    return origins


def _made_again(adata: AnnData, paths: Sequence[str], layer: str, saved: Mapping[str, Any]) -> Any:
    calls, recipe = StoredCalls.find(paths, saved["cells"]), _RECIPES[layer]
    values = variable_values(adata, saved["values"])
    array = recipe.lazy_layers(Origin(calls, variable_intervals(adata, calls), saved["settings"], values))[layer]
    if np.array_equal(ids := adata.obsm[slots.CALLS_ID][:, 0], calls.ids):
        return array
    distinct, rows = np.unique(calls.ids, return_index=True)
    return array[rows[np.searchsorted(distinct, ids)]]


def attach_stores(adata: AnnData, paths: Sequence[str], recipes: Mapping[str, str]) -> None:
    """Point the cells at stores that hold them all, and make these lazy layers over them."""
    calls = find_stored_calls(adata, paths)
    layers = {}
    if recipes:
        layers = count_layers_for(calls, variable_intervals(adata, calls), count_unit(adata))
        if {slots.RATE, slots.WEIGHT} & set(recipes.values()):
            counted = AnnData(obs=adata.obs, var=adata.var[[]], uns={slots.UNS: settings(adata)}, layers=layers)
            layers |= rate_layers(counted)
    arrays, origins = {}, _origins(adata, recipes)
    for name, layer in recipes.items():
        try:
            arrays[name] = (
                _made_again(adata, paths, layer, origins[name]) if layer in _RECIPES else layers[layer].copy()
            )
        except MissingCellsError:
            warn(f"The store lacks cells that {name!r} was computed with, so that is left out. Compute it again.")
    writable(adata, copy=False)
    for name in recipes:
        if name == _X:
            adata.X = arrays.get(name)
        elif name in arrays:
            adata.layers[name] = arrays[name]
        else:
            adata.layers.pop(name, None)
    gone = dict.fromkeys((slots.RELATIVE_STORES, slots.LAZY_LAYERS, slots.LAZY_ORIGINS))
    update_settings(adata, {slots.STORES: list(paths), **gone})
