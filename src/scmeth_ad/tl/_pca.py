"""Principal components of residuals."""

from typing import Literal

import numpy as np
from anndata import AnnData
from threadpoolctl import threadpool_limits

from .._data import slots
from .._data.layers import require_counts
from .._data.record import record_step, step_parameters, writable
from .._data.residuals import batch_numbers, compute_residuals, store_residuals, stored_residuals
from .._data.selection import MaskVar, has_coordinates, variable_or_all
from .._genome.chromosomes import Genome
from .._genome.intervals import Intervals
from .._methods.embedding.entries import Entries, fit_correlation
from .._methods.embedding.pca import embed
from .._support.checks import TooLittleDataError, whole_number
from .._support.log import logger

_DEFAULT_COMPONENTS = 20


def pca(
    adata: AnnData,
    n_comps: int | None = None,
    *,
    mask_var: MaskVar = None,
    batch_key: str | Literal[False] | None = None,
    rng: int | np.random.Generator | None = 0,
    n_jobs: int | None = None,
    copy: bool = False,
) -> AnnData | None:
    r"""Embed the cells by a PCA of their residuals that uses only the observed entries.

    A mean residual of :math:`n` calls has the weight :math:`n / (1 + \rho (n - 1))`, where the correlation
    :math:`\rho` between a cell's calls is estimated from the data. Components that stand out from noise are fitted by
    variational Bayesian PCA (Ilin and Raiko 2010, JMLR 11:1957). The others are scaled to the noise, equally for deep
    and shallow cells. The cells' global level is kept as one feature, and is limited so that it cannot drown the rest.

    It works on variable regions, windows, large bins of CH methylation, and plain count matrices.

    Parameters
    ----------
    adata
        Cells x variables with count layers. Residuals are computed if they are absent.
    n_comps
        The number of components; by default 20. There are always fewer than cells, and no more than variables.
    mask_var
        The variables to use: a mask, or the name of one in `.var`. By default the highly variable sites if they are
        marked, and all otherwise.
    batch_key
        A column of `.obs`; each variable is centred within its batches. By default the one that
        :func:`~scmeth_ad.pp.variable_regions` was given. `False` means none.
    rng
        Seed or generator.
    n_jobs
        Threads; by default all usable cores.
    copy
        Return a new AnnData, and leave `adata` as it is.

    Returns
    -------
    Writes `obsm["X_pca"]`, `varm["PCs"]` (0 outside the mask), and `uns["pca"]` with `variance`, `variance_ratio` and
    `n_signal`, the number of components above the noise. Residuals computed for all variables are stored too.

    Examples
    --------
    >>> adata = scm.datasets.simulate()
    >>> scm.pp.variable_regions(adata)
    >>> scm.tl.pca(adata, n_comps=5)
    >>> adata.obsm["X_pca"].shape
    (60, 5)
    """
    require_counts(adata)
    wanted = _DEFAULT_COMPONENTS if n_comps is None else whole_number("n_comps", n_comps)
    columns = variable_or_all(adata, mask_var)
    search = step_parameters(adata, "variable_regions")
    if batch_key is None:
        batch_key = search.get("batch_key")
    batches = batch_numbers(adata, batch_key or None)
    stored = stored_residuals(adata, columns)
    residuals = stored or compute_residuals(adata, columns, n_jobs=n_jobs)
    possible = min(wanted, adata.n_obs - 1, len(columns))
    with threadpool_limits(1):
        correlation = fit_correlation(residuals.means, residuals.sizes)
        entries = Entries.centred(residuals.means, residuals.sizes, correlation, batches, n_jobs) if possible else None
        if entries is None or entries.column_squares.max() < 1e-10:
            raise TooLittleDataError(
                f"None of the {len(columns):,} variables differs between two of the {adata.n_obs:,} cells, so there "
                "are no components. Use more cells, or larger regions."
            )
        levels, alike = np.nan_to_num(residuals.levels), not search.get("structure_found", True)
        found = embed(entries, levels, possible, _overlap(adata, columns), np.random.default_rng(rng), alike=alike)
    if n_comps is not None and possible < wanted:
        logger.warning("%s cells and %s variables give only %s components.", adata.n_obs, len(columns), possible)
    if n_empty := int((entries.cell_weights == 0).sum()):
        logger.warning("%s cells cover none of the variables, and lie at the centre. Filter them out.", n_empty)
    loadings = np.zeros((adata.n_vars, possible), dtype=np.float32)
    loadings[columns] = found.loadings

    result = writable(adata, copy=copy)
    if stored is None and len(columns) == adata.n_vars:
        store_residuals(result, residuals)
    result.obsm[slots.X_PCA] = found.scores.astype(np.float32)
    result.varm[slots.PCS] = loadings
    result.uns[slots.PCA] = {
        "params": {"zero_center": True, "use_highly_variable": mask_var is None and len(columns) < adata.n_vars},
        "variance": found.variance,
        "variance_ratio": found.variance_ratio,
        slots.N_SIGNAL: found.n_signal,
    }
    record_step(result, "pca", n_comps=possible, batch_key=batch_key or None, correlation=correlation)
    return result if copy else None


def _overlap(adata: AnnData, columns: np.ndarray) -> float:
    """How many of the variables hold a base that one of them holds, on average."""
    if not has_coordinates(adata):
        return 1.0
    var = adata.var[slots.COORDINATES].iloc[columns]
    regions = Intervals.from_frame(var, Genome.of(var["chrom"].unique()))
    edges = np.concatenate([regions.starts, regions.ends])
    order = np.argsort(edges, kind="stable")
    depth = np.cumsum(np.where(order < len(regions), 1.0, -1.0))[:-1]
    bases = depth * np.diff(edges[order])
    return max(1.0, bases @ depth / max(bases.sum(), 1))
