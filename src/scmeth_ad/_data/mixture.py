"""What the mixture reads from an AnnData, and reading a fitted one back."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any, Literal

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


STATES = Recipe(fitting.LAYERS, partial(_fitted_layers, fitting.state_layers))
POSTERIORS = Recipe(variance.LAYERS, partial(_fitted_layers, _posterior_layers))


def layers_to_store(
    result: AnnData,
    recipe: Recipe,
    regions: Regions,
    columns: np.ndarray,
    layers: dict[str, csr_matrix],
    fitted: Sequence[str],
) -> dict[str, Any]:
    """The layers of the fitted columns. On a store they are lazy, from the `fitted` slots that `result` already has."""
    if not regions.calls.on_disk:
        return {name: on_all_columns(layer, columns, result.n_vars) for name, layer in layers.items()}
    made_with = {"unit": regions.unit} | ({"model": asdict(regions.model)} if regions.model else {})
    intervals, values = variable_intervals(result, regions.calls), variable_values(result, fitted)
    return recipe.lazy_layers(Origin(regions.calls, intervals, made_with, values))


@dataclass(frozen=True)
class Mixture:
    """The slots of the mixture that an AnnData has, or will have, under a key."""

    adata: AnnData
    key: str = slots.MIXTURE

    @classmethod
    def of(cls, adata: AnnData, key: str = slots.MIXTURE) -> "Mixture":
        """Raises, naming the call to make, unless that mixture has been fitted."""
        settings(adata)
        found = cls(adata, key)
        places = {"state": adata.layers, "rates": adata.varm, "n_cells": adata.var}
        if not all(found.name(field) in place for field, place in places.items()):
            under, option = ("", "") if key == slots.MIXTURE else (f" under {key!r}", f" with key_added={key!r}")
            raise ValueError(f"The AnnData holds no fitted mixture{under}. Run scm.tl.beta_mixture{option} first.")
        return found

    def name(self, field: str) -> str:
        """Of a column, table, layer or step. The default mixture's call and steps have no prefix."""
        is_plain = self.key == slots.MIXTURE and field in (slots.SUBSET_SPECIFIC, "beta_mixture", "subpopulations")
        return field if is_plain else f"{self.key}_{field}"

    def __getitem__(self, field: str) -> np.ndarray:
        """A column of `.var` or a table of `.varm`, as a plain array: a view's own would write back to it."""
        name = self.name(field)
        return np.asarray(self.adata.var[name] if name in self.adata.var else self.adata.varm[name])

    @property
    def layer_names(self) -> dict[str, str]:
        """For each layer of `STATES`, its name here."""
        return {layer: self.name(layer.removeprefix(f"{slots.MIXTURE}_")) for layer in STATES.layers}

    @property
    def state_slots(self) -> list[str]:
        """What the layers are made from."""
        return [self.name("rates"), self.name("proportions")]

    def columns(self, mask_var: MaskVar = None) -> np.ndarray:
        """The fitted variables that a mask keeps. None keeps the subset-specific ones, of which there may be none."""
        called = np.flatnonzero(self[slots.SUBSET_SPECIFIC])
        columns = called if mask_var is None else chosen_variables(self.adata, mask_var)
        return columns[self["n_cells"][columns] > 0]

    def best(self, columns: np.ndarray, most: int) -> np.ndarray:
        """The most significant of these fitted columns that overlap no better one, best first."""
        pvalues = np.nan_to_num(self["pvalue"][columns], nan=1)
        return columns[most_significant(variable_places(self.adata, columns), pvalues, most)]

    def memberships(self, columns: np.ndarray, rows: np.ndarray | None = None) -> Memberships:
        """Those in these columns, of all cells or of `rows`. Both are numbered afresh, in the given order."""
        states, probabilities = (layer[slice(None) if rows is None else rows] for layer in self._layers(columns))
        cells, regions = states.nonzero()
        state, probability = (
            np.asarray(layer[cells, regions]).ravel() if len(cells) else np.empty(0)
            for layer in (states, probabilities)
        )
        fitted = (np.nan_to_num(self[field][columns]) for field in ("rates", "proportions"))
        return Memberships(
            states.shape[0], cells, regions, state.astype(np.int64) - 1, probability.astype(float), *fitted
        )

    def posteriors(self, column: int) -> np.ndarray:
        """Each cell's a and b of Beta(a, b) in one variable, by this mixture's method."""
        method = step_parameters(self.adata, self.name("beta_mixture")).get("method", "calibrated")
        regions = regions_of(Source.of_variables(self.adata, None), np.array([column]), method)
        return np.stack([counts.toarray().ravel() + 1 for counts in regions.posteriors()])

    def _layers(self, columns: np.ndarray) -> list[csr_matrix]:
        """Lazy layers are made for only these columns, and for the present cells."""
        adata = self.adata
        layers = {layer: adata.layers[name] for layer, name in self.layer_names.items()}
        if not all(lazy_recipe(array, adata) == layer for layer, array in layers.items()):
            parts = (array[:, columns] for array in layers.values())
            return [csr_matrix(part.compute() if is_lazy(part) else part) for part in parts]
        calls, made_with = get_calls(adata), origin_of(adata.layers[self.name("state")]).settings
        origin = Origin(calls, variable_intervals(adata, calls), made_with, variable_values(adata, self.state_slots))
        return list(STATES.make(origin[columns]).values())


def regions_of(source: Source, columns: np.ndarray, method: str) -> Regions:
    """These variables as the method sees them."""
    unit = count_unit(source.adata) if source.has_positions else "reads"
    return Regions(
        source.calls, source.regions(columns), unit, source.model if method == "calibrated" else None, source.n_jobs
    )


def variable_places(adata: AnnData, columns: np.ndarray) -> Intervals:
    """Where the variables lie. Without coordinates they are taken to be in order, each near its next few."""
    if has_coordinates(adata):
        return Intervals.from_frame(adata.var.iloc[columns], Genome.of(adata.var["chrom"].unique()))
    starts = columns * (FAR // 8)
    return Intervals(starts, starts + 1)
