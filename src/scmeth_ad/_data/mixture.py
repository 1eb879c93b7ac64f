"""What the mixture reads from an AnnData, and reading a fitted one back."""

from typing import Literal

import numpy as np
from anndata import AnnData
from scipy.sparse import csr_matrix

from .._genome.chromosomes import Genome
from .._genome.intervals import Intervals
from .._methods.mixture.cells import Regions
from .._methods.mixture.latent_classes import Memberships
from .._methods.mixture.shared_splits import most_significant
from .._model.dependence import FAR
from . import slots
from .counts import count_unit
from .record import settings, step_parameters
from .selection import MaskVar, chosen_variables, has_coordinates
from .source import Source

Method = Literal["calibrated", "published"]
METHODS = ("calibrated", "published")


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
    states, probabilities = (
        csr_matrix(adata.layers[name][:, columns])[slice(None) if rows is None else rows]
        for name in (slots.MIXTURE_STATE, slots.MIXTURE_PROBABILITY)
    )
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


def regions_of(source: Source, columns: np.ndarray, method: str) -> Regions:
    """These variables as the method sees them."""
    unit = count_unit(source.adata) if source.has_positions else "reads"
    return Regions(
        source.calls, source.regions(columns), unit, source.model if method == "calibrated" else None, source.n_jobs
    )


def region_posteriors(adata: AnnData, column: int) -> np.ndarray:
    """Each cell's a and b of Beta(a, b) in one variable, by the method of the last mixture."""
    method = step_parameters(adata, "beta_mixture").get("method", "calibrated")
    return regions_of(Source.of_variables(adata, None), np.array([column]), method).posteriors()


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
