"""What the mixture reads from an AnnData, and reading a fitted one back."""

from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from typing import Literal

import numpy as np
from anndata import AnnData
from scipy.sparse import csr_matrix

from .._genome.chromosomes import Genome
from .._genome.intervals import Intervals
from .._methods.mixture import fitting, variance
from .._methods.mixture.cells import Regions
from .._methods.mixture.latent_classes import Memberships
from .._methods.mixture.shared_splits import most_significant
from .._model.dependence import FAR
from . import slots
from .calls import get_calls
from .counts import count_unit, variable_intervals
from .layers import is_lazy
from .lazy import Origin, Recipe, lazy_recipe, origin_of, variable_values
from .record import settings, step_parameters
from .selection import MaskVar, chosen_variables, has_coordinates, on_all_columns
from .source import Source, model_from

Method = Literal["calibrated", "published"]
METHODS = ("calibrated", "published")


def _fitted_layers(make: Callable[..., dict[str, csr_matrix]], origin: Origin) -> dict[str, csr_matrix]:
    """`make(regions, *values)` for the variables that were fitted, which are those whose values are not NaN."""
    settings, values, n_regions = origin.settings, list(origin.values.values()), len(origin.regions)
    columns = np.flatnonzero(~np.isnan(values[0].reshape(n_regions, -1)[:, 0])) if n_regions else np.arange(0)
    model = model_from(settings["model"]) if "model" in settings else None
    regions = Regions(origin.calls, origin.regions[columns], settings["unit"], model, 1)
    layers = make(regions, *(rows[columns] for rows in values))
    return {name: on_all_columns(layer, columns, n_regions) for name, layer in layers.items()}


def _posterior_layers(regions: Regions, _: np.ndarray) -> dict[str, csr_matrix]:
    return variance.posterior_layers(regions)


STATES = Recipe(
    fitting.LAYERS,
    partial(_fitted_layers, fitting.state_layers),
    values=(slots.MIXTURE_RATES, slots.MIXTURE_PROPORTIONS),
)
POSTERIORS = Recipe(variance.LAYERS, partial(_fitted_layers, _posterior_layers), values=(slots.POOLED_MEAN,))


def store_layers(
    result: AnnData, recipe: Recipe, regions: Regions, columns: np.ndarray, layers: dict[str, csr_matrix]
) -> None:
    """Write the layers of the fitted columns. On a store they are lazy, from the values that `result` already has."""
    if regions.calls.on_disk:
        made_with = {"unit": regions.unit} | ({"model": asdict(regions.model)} if regions.model else {})
        intervals, values = variable_intervals(result, regions.calls), variable_values(result, recipe.values)
        result.layers.update(recipe.lazy_layers(Origin(regions.calls, intervals, made_with, values)))
    else:
        result.layers.update({name: on_all_columns(layer, columns, result.n_vars) for name, layer in layers.items()})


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


def read_memberships(adata: AnnData, columns: np.ndarray, rows: np.ndarray | None = None) -> Memberships:
    """The memberships in these columns, of all cells or of `rows`. Both are numbered afresh, in the given order."""
    states, probabilities = (layer[slice(None) if rows is None else rows] for layer in _state_columns(adata, columns))
    cells, regions = states.nonzero()
    values = (
        np.asarray(layer[cells, regions]).ravel() if len(cells) else np.empty(0) for layer in (states, probabilities)
    )
    # A view's arrays would write back to it.
    fitted = (
        np.nan_to_num(np.asarray(adata.varm[name])[columns])
        for name in (slots.MIXTURE_RATES, slots.MIXTURE_PROPORTIONS)
    )
    return Memberships(
        states.shape[0], cells, regions, next(values).astype(np.int64) - 1, next(values).astype(float), *fitted
    )


def _state_columns(adata: AnnData, columns: np.ndarray) -> list[csr_matrix]:
    """Lazy layers are made for only these columns, and for the present cells."""
    layers = {name: adata.layers[name] for name in STATES.layers}
    if not all(lazy_recipe(layer, adata) == name for name, layer in layers.items()):
        parts = (layer[:, columns] for layer in layers.values())
        return [csr_matrix(part.compute() if is_lazy(part) else part) for part in parts]
    calls, values = get_calls(adata), variable_values(adata, STATES.values)
    origin = Origin(calls, variable_intervals(adata, calls), origin_of(layers[slots.MIXTURE_STATE]).settings, values)
    return list(STATES.make(origin[columns]).values())


def regions_of(source: Source, columns: np.ndarray, method: str) -> Regions:
    """These variables as the method sees them."""
    unit = count_unit(source.adata) if source.has_positions else "reads"
    return Regions(
        source.calls, source.regions(columns), unit, source.model if method == "calibrated" else None, source.n_jobs
    )


def region_posteriors(adata: AnnData, column: int) -> np.ndarray:
    """Each cell's a and b of Beta(a, b) in one variable, by the method of the last mixture."""
    method = step_parameters(adata, "beta_mixture").get("method", "calibrated")
    regions = regions_of(Source.of_variables(adata, None), np.array([column]), method)
    return np.stack([counts.toarray().ravel() + 1 for counts in regions.posteriors()])


def best_columns(adata: AnnData, columns: np.ndarray, most: int) -> np.ndarray:
    """The most significant of these fitted columns that overlap no better one, best first."""
    pvalues = adata.var[slots.MIXTURE_PVALUE].fillna(1).to_numpy()[columns]
    return columns[most_significant(variable_places(adata, columns), pvalues, most)]


def variable_places(adata: AnnData, columns: np.ndarray) -> Intervals:
    """Where the variables lie. Without coordinates they are taken to be in order, each near its next few."""
    if has_coordinates(adata):
        return Intervals.from_frame(adata.var.iloc[columns], Genome.of(adata.var["chrom"].unique()))
    starts = columns * (FAR // 8)
    return Intervals(starts, starts + 1)
