"""Reading a fitted mixture back from an AnnData."""

import numpy as np
from anndata import AnnData
from scipy.sparse import csr_matrix

from .._genome.chromosomes import Genome
from .._genome.intervals import Intervals
from .._methods.mixture.discount import MARGIN, Discount
from .._methods.mixture.evidence import Evidence, Results
from .._methods.mixture.latent_classes import Memberships
from . import slots
from .evidence import map_evidence
from .record import settings, step_parameters
from .selection import MaskVar, chosen_variables, has_coordinates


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
    fitted = (np.nan_to_num(adata.varm[name][columns]) for name in (slots.MIXTURE_RATES, slots.MIXTURE_PROPORTIONS))
    return Memberships(
        states.shape[0], cells, regions, next(values).astype(np.int64) - 1, next(values).astype(float), *fitted
    )


def region_posteriors(adata: AnnData, column: int) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's Beta(a, b) in one variable, as the last mixture saw it."""
    step = step_parameters(adata, "beta_mixture")
    discount = Discount(step["agreement"], step["drift"], np.zeros(adata.n_obs)) if "agreement" in step else None
    rows, cells = map_evidence(_posteriors, adata, np.array([column]), discount)[2][0][1]
    a, b = np.ones((2, adata.n_obs))
    a[rows], b[rows] = cells.successes + 1, cells.failures + 1
    return a, b


def _posteriors(evidence: Evidence) -> Results:
    return {}, {}, (evidence.rows, evidence.posteriors)


def variable_places(adata: AnnData, columns: np.ndarray) -> Intervals:
    """Where the variables lie. Without coordinates they are taken to be in order, each near its next few."""
    if has_coordinates(adata):
        return Intervals.from_frame(adata.var.iloc[columns], Genome.of(adata.var["chrom"].unique()))
    starts = columns * (MARGIN // 8)
    return Intervals(starts, starts + 1)
