"""The simulated cells: their labels, and how they differ in planted regions."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ._genome import SimulatedGenome

_SWITCH_WIDTH = 0.08


def expit(logits: NDArray[np.floating]) -> NDArray[np.floating]:
    return 0.5 + 0.5 * np.tanh(0.5 * logits)


def shifted(levels: NDArray[np.floating], shifts: float | NDArray[np.floating]) -> NDArray[np.floating]:
    """Return `expit(logit(levels) + shifts)`, in a form that holds at levels of 0 and 1."""
    odds = levels * np.exp(shifts)
    return odds / (odds + (1 - levels))


@dataclass(frozen=True)
class PlantedRegions:
    """Each region has a low and a high state. A cell's weight, from 0 to 1, places it between the two."""

    kinds: NDArray[np.str_]
    low_logits: NDArray[np.float64]
    high_logits: NDArray[np.float64]
    # Types x regions: the mean weight.
    weights: NDArray[np.float64]
    # The type whose cells are wholly low or wholly high at random, or -1.
    variable_types: NDArray[np.int64]
    # On a trajectory, when each region switches; NaN otherwise.
    switch_times: NDArray[np.float64]
    rising: NDArray[np.bool_]

    def cell_weights(self, cell_type: int, pseudotime: float, rng: np.random.Generator) -> NDArray[np.float64]:
        weights = self.weights[cell_type].copy()
        variable = self.variable_types == cell_type
        weights[variable] = rng.integers(0, 2, variable.sum())
        switching = ~np.isnan(self.switch_times)
        weights[switching] = _switch(pseudotime, self.switch_times[switching], self.rising[switching])
        return weights

    def levels(
        self, regions: NDArray[np.int32], site_logits: NDArray[np.floating], weights: NDArray[np.float64]
    ) -> NDArray[np.floating]:
        """Return the level of sites in `regions`. It is linear in the weight, so variance leaves the mean alone."""
        low = expit(self.low_logits[regions] + site_logits)
        high = expit(self.high_logits[regions] + site_logits)
        return low + weights[regions] * (high - low)

    def table(self, genome: SimulatedGenome, type_names: list[str]) -> pd.DataFrame:
        """Return the regions with their kind and each type's mean level over their CpGs."""
        table = genome.table(genome.regions)
        table["kind"] = pd.Categorical(self.kinds, pd.Index(np.unique(self.kinds), dtype=object))
        table["variable_type"] = pd.Categorical.from_codes(self.variable_types, pd.Index(type_names, dtype=object))
        table["switch_time"] = self.switch_times
        planted = genome.region_of_cpg >= 0
        regions, site_logits = genome.region_of_cpg[planted], genome.logits[planted]
        for name, weights in zip(type_names, self.weights, strict=True):
            sums = np.bincount(regions, self.levels(regions, site_logits, weights), len(table))
            table[name] = sums / table["n_cpgs"]
        return table


def plant_regions(counts: dict[str, int], type_edges: NDArray[np.float64], rng: np.random.Generator) -> PlantedRegions:
    """Draw the states of so many regions of each kind. `type_edges` are the cumulative shares of the types."""
    kinds = rng.permutation(np.repeat(list(counts), list(counts.values())))
    n_regions, n_types = len(kinds), len(type_edges) - 1
    # Each region ranks the types at random. The first is marked, the last never is, and others sometimes are.
    ranks = rng.permuted(np.tile(np.arange(n_types)[:, None], n_regions), axis=0)
    marked = (ranks == 0) | ((rng.random(ranks.shape) < 0.1) & (ranks < n_types - 1))
    rising = rng.random(n_regions) < np.where(kinds == "trajectory", 0.5, 0.25)
    weights = (marked == rising).astype(np.float64)
    weights = np.where(kinds == "three_level", ranks % 3 / 2, weights)
    weights[:, kinds == "variance"] = 0.5

    switching = kinds == "trajectory"
    switch_times = np.where(switching, rng.uniform(0.1, 0.9, n_regions), np.nan)
    for stage in range(n_types):
        times = np.interp(stage + (np.arange(50) + 0.5) / 50, np.arange(n_types + 1), type_edges)
        weights[stage, switching] = _switch(times[:, None], switch_times[switching], rising[switching]).mean(axis=0)

    # Three levels, and variance at one mean, need the whole range.
    wide = np.isin(kinds, ["three_level", "variance"])
    return PlantedRegions(
        kinds=kinds,
        low_logits=np.where(wide, -2.7, rng.uniform(-2.6, -1.0, n_regions)),
        high_logits=np.where(wide, 2.7, rng.uniform(1.0, 2.2, n_regions)),
        weights=weights,
        variable_types=np.where(kinds == "variance", ranks.argmin(axis=0), -1),
        switch_times=switch_times,
        rising=rising,
    )


def _switch(
    time: float | NDArray[np.float64], switch_times: NDArray[np.float64], rising: NDArray[np.bool_]
) -> NDArray[np.floating]:
    return expit(np.where(rising, 1, -1) * (time - switch_times) / _SWITCH_WIDTH)


def draw_labels(prefix: str, edges: NDArray[np.float64], quantiles: NDArray[np.float64]) -> pd.Categorical:
    """Label each cell by the pair of `edges` that its quantile lies between."""
    names = pd.Index([f"{prefix}_{i}" for i in range(len(edges) - 1)], dtype=object)
    return pd.Categorical.from_codes(np.searchsorted(edges[1:-1], quantiles), names)


def shuffled_quantiles(n_cells: int, rng: np.random.Generator) -> NDArray[np.float64]:
    """Return evenly spaced quantiles, so that groups get their share of cells to within one."""
    return (rng.permutation(n_cells) + 0.5) / n_cells


def relative_depths(n_cells: int, spread: float, rng: np.random.Generator) -> NDArray[np.float64]:
    """Return log-normal factors with a mean of one."""
    return rng.lognormal(-(spread**2) / 2, spread, n_cells)


def cell_names(n_cells: int) -> pd.Index:
    return pd.Index([f"cell_{i:0{len(str(n_cells - 1))}d}" for i in range(n_cells)], dtype=object)


def branches(clones: list[str]) -> pd.DataFrame:
    """Return clones x branches of a balanced binary tree: whether the clone descends from the branch."""
    columns, spans = {}, [(0, len(clones))]
    for first, stop in spans:
        if stop - first > 1:
            middle = (first + stop) // 2
            spans += [(first, middle), (middle, stop)]
    for first, stop in spans[1:]:
        name = clones[first] if stop - first == 1 else f"{clones[first]}-{stop - 1}"
        columns[name] = np.isin(np.arange(len(clones)), range(first, stop))
    return pd.DataFrame(columns, pd.Index(clones, dtype=object))
