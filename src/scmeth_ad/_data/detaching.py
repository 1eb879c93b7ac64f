"""Taking an AnnData's lazy layers off, as names, and making them again over a store."""

from collections.abc import Mapping, Sequence
from typing import Any

from anndata import AnnData

from . import slots
from .calls import find_stored_calls, is_store_backed
from .counts import count_unit, variable_intervals
from .dense import rate_layers
from .lazy import lazy_recipe
from .record import settings, update_settings, writable
from .variables import count_layers_for

_X = ".X"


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
    update_settings(result, {slots.LAZY_LAYERS: recipes or None})
    return result


def attach_stores(adata: AnnData, paths: Sequence[str], recipes: Mapping[str, str]) -> None:
    """Point the cells at stores that hold them all, and make these lazy layers over them."""
    calls = find_stored_calls(adata, paths)
    layers = {}
    if recipes:
        layers = count_layers_for(calls, variable_intervals(adata, calls), count_unit(adata))
        if {slots.RATE, slots.WEIGHT} & set(recipes.values()):
            counted = AnnData(obs=adata.obs, var=adata.var[[]], uns={slots.UNS: settings(adata)}, layers=layers)
            layers |= rate_layers(counted)
    writable(adata, copy=False)
    for name, recipe in recipes.items():
        if name == _X:
            adata.X = layers[recipe].copy()
        else:
            adata.layers[name] = layers[recipe].copy()
    update_settings(adata, {slots.STORES: list(paths), slots.RELATIVE_STORES: None, slots.LAZY_LAYERS: None})
