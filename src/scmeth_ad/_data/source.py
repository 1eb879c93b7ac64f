"""What the statistics read: the calls if the cells have them, and otherwise the counts, with their noise model."""

import zlib
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .._calls.base import Calls
from .._calls.count_matrix import CountsAsCalls
from .._genome.chromosomes import SEX_AND_MITOCHONDRIAL
from .._genome.intervals import Intervals
from .._model.cells import CellLevels
from .._model.dependence import Dependence
from .._model.fitting import fit_model
from .._model.noise import NoiseModel
from .._model.sites import SitePrior
from . import slots
from .calls import carries_calls, get_calls, has_calls
from .counts import get_counts, variable_intervals
from .layers import require_counts
from .record import fingerprint, settings, update_settings
from .selection import has_coordinates, name_order, on_chromosomes


def model_from(stored: Mapping[str, Any]) -> NoiseModel:
    """A model from its `asdict`, which may have been through a file."""
    sites, dependence = ({key: float(x) for key, x in stored[part].items()} for part in ("sites", "dependence"))
    return NoiseModel(SitePrior(**sites), Dependence(**dependence), CellLevels(**stored["cells"]))


@dataclass(frozen=True)
class Source:
    """The calls of an AnnData's cells. Counts without calls stand in as one site for each variable."""

    adata: AnnData
    calls: Calls
    n_jobs: int | None

    @classmethod
    def of_calls(cls, adata: AnnData, n_jobs: int | None) -> "Source":
        """For steps that scan the genome, and so cannot do without calls."""
        return cls(adata, get_calls(adata), n_jobs)

    @classmethod
    def of_variables(cls, adata: AnnData, n_jobs: int | None) -> "Source":
        """For steps that describe the present variables."""
        require_counts(adata)
        if has_calls(adata) and has_coordinates(adata):
            return cls.of_calls(adata, n_jobs)
        autosomal = on_chromosomes(adata, SEX_AND_MITOCHONDRIAL)
        return cls(adata, CountsAsCalls(*get_counts(adata, n_jobs=n_jobs), autosomal), n_jobs)

    @property
    def has_positions(self) -> bool:
        """Whether it is known where in a variable each cell was read."""
        return not isinstance(self.calls, CountsAsCalls)

    @property
    def conversion_failures(self) -> np.ndarray:
        """Each cell's failed conversion on a spike-in; NaN where `obs` has no rate between 0 and 1."""
        column = self.adata.obs.reindex(columns=[slots.CONVERSION_RATE])[slots.CONVERSION_RATE]
        rates = pd.to_numeric(column.astype(object), errors="coerce").astype(float)
        return 1 - rates.where(rates.between(0, 1)).to_numpy()

    def regions(self, columns: np.ndarray) -> Intervals:
        """Where in `calls` these variables lie."""
        if self.has_positions:
            return variable_intervals(self.adata, self.calls, columns)
        return CountsAsCalls.places(columns)

    @cached_property
    def model(self) -> NoiseModel:
        """The stored model if it was fitted to these very calls, and otherwise a new one."""
        stored = settings(self.adata).get(slots.MODEL, {})
        if stored.get(slots.MADE_FROM) != self._fingerprint:
            return fit_model(self.calls, name_order(self.adata.obs_names), n_jobs=self.n_jobs)
        return model_from(stored)

    def keep_model(self, result: AnnData) -> None:
        """Store the model in a step's result, which has the same cells, so that later steps need not fit it."""
        if not result.is_view:
            made_from = (replace(self, adata=result) if carries_calls(result) else self)._fingerprint
            update_settings(result, {slots.MODEL: {**asdict(self.model), slots.MADE_FROM: made_from}})

    @cached_property
    def _fingerprint(self) -> str:
        arrays = [self.calls.calls_per_cell]
        if self.has_positions and carries_calls(self.adata):
            arrays.append(self.adata.obsm[slots.CALLS_ID])
        else:
            layers = get_counts(self.adata, n_jobs=self.n_jobs)
            arrays += [array for layer in layers for array in (layer.indices, layer.data)]
        checksums = [zlib.crc32(np.ascontiguousarray(array, dtype=np.int64).data) for array in arrays]
        return fingerprint(self.adata.obs_names, [self.has_positions, *checksums])
