"""Principal components of residuals."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from anndata import AnnData
from threadpoolctl import threadpool_limits

from .._data import slots
from .._data.batches import batch_columns, batch_names, recorded_batches
from .._data.projection import store_projection
from .._data.record import record_step, step_parameters, writable
from .._data.residuals import compute_residuals, store_residuals
from .._data.selection import MaskVar, has_coordinates, name_order, on_chromosomes, variable_or_all
from .._data.source import Source
from .._genome.chromosomes import SEX_AND_MITOCHONDRIAL, Genome
from .._genome.intervals import Intervals
from .._methods.embedding.embed import embed
from .._methods.mapping.landmarks import find_landmarks
from .._methods.mapping.projection import Projection
from .._support.checks import whole_number
from .._support.docstrings import documented
from .._support.log import logger

_DEFAULT_COMPONENTS = 20


@documented
def pca(
    adata: AnnData,
    n_comps: int | None = None,
    *,
    mask_var: MaskVar = None,
    batch_key: str | Sequence[str] | Literal[False] | None = None,
    key_added: str | None = None,
    rng: int | np.random.Generator | None = 0,
    n_jobs: int | None = None,
    copy: bool = False,
) -> AnnData | None:
    r"""Embed the cells by a PCA of their residuals that uses only the observed entries.

    A cell's value in a variable is its mean residual from the noise model, on the Pearson scale, and its weight is its
    effective coverage there. Components that stand out from noise are fitted by variational Bayesian PCA (Ilin and
    Raiko 2010, JMLR 11:1957). The others are scaled to the noise, equally for deep and shallow cells. The cells' global
    level is one more feature, which is limited so that a drift cannot drown the rest.

    It works on variable regions, windows, large bins of CH methylation, and plain count matrices.

    Parameters
    ----------
    adata
        Cells x variables with count layers.
    n_comps
        The number of components; by default 20. There are always fewer than cells, and no more than variables.
    mask_var
        The variables to use: a mask, or the name of one in `.var`. By default the highly variable sites if they are
        marked, the variable regions if those were searched for, and otherwise all outside X, Y and the mitochondria.
    batch_key
        One or more columns of `.obs`, whose batches are integrated by matching like cells, so they may differ in their
        mix of types. By default what :func:`~scmeth_ad.pp.variable_regions` was given. `False` means none.
    key_added
        As in scanpy: the key in `.obsm`, `.varm` and `.uns`, in place of `X_pca`, `PCs` and `pca`.
    $rng
    $n_jobs
    $copy

    Returns
    -------
    Writes `obsm["X_pca"]`, `varm["PCs"]` (0 outside the mask), and `uns["pca"]` with `variance`, `variance_ratio`,
    `noise_variance`, `level_axis` and `n_signal`, the number of components above the noise; `obsm["noise_X_pca"]`,
    half the difference between the components from two halves of the genome; and `obs["global_level"]` and
    `["effective_coverage"]`. `varm["projection_X_pca"]` and `uns["pca"]["projection"]` hold what places new cells. With
    counts in memory and all variables used, what :func:`~scmeth_ad.pp.residuals` writes is added if it is absent.

    Examples
    --------
    >>> adata = scm.datasets.simulate()
    >>> scm.pp.variable_regions(adata)
    >>> scm.tl.pca(adata, n_comps=5)
    >>> adata.obsm["X_pca"].shape
    (60, 5)
    """
    source = Source.of_variables(adata, n_jobs)
    wanted = _DEFAULT_COMPONENTS if n_comps is None else whole_number("n_comps", n_comps)
    columns = variable_or_all(adata, mask_var)
    search = step_parameters(adata, "variable_regions")
    masked = mask_var is not None or slots.HIGHLY_VARIABLE in adata.var
    if not masked and not search and (autosomal := on_chromosomes(adata, SEX_AND_MITOCHONDRIAL)).any():
        columns = np.flatnonzero(autosomal)
    keys = [] if batch_key is False else batch_names(search.get("batch_key") if batch_key is None else batch_key)
    batches, possible = batch_columns(adata, keys), min(wanted, adata.n_obs - 1, len(columns))
    regions, overlap = source.regions(columns), _overlap(adata, columns)
    with threadpool_limits(1):
        found, site_levels = embed(
            source.calls,
            source.model,
            regions,
            possible,
            batches=batches,
            order=name_order(adata.obs_names),
            overlap=overlap,
            alike=not search.get("structure_found", True),
            rng=np.random.default_rng(rng),
            n_jobs=n_jobs,
        )
    projection = Projection.of(found, site_levels, source.model, overlap)
    landmarks = find_landmarks(source.calls, regions) if source.has_positions else None
    lacks_residuals = slots.RESIDUAL not in adata.layers and not masked and not source.calls.on_disk
    residuals = compute_residuals(adata, n_jobs=n_jobs) if lacks_residuals else None
    if n_comps is not None and possible < wanted:
        logger.warning("%s cells and %s variables give only %s components.", adata.n_obs, len(columns), possible)
    if n_empty := int((found.cells.coverage == 0).sum()):
        logger.warning("%s cells cover none of the variables, and lie at the centre. Filter them out.", n_empty)
    loadings = np.zeros((adata.n_vars, possible), dtype=np.float32)
    loadings[columns] = found.loadings

    result = writable(adata, copy=copy)
    source.keep_model(result)
    if residuals:
        store_residuals(result, residuals)
    result.obs[slots.GLOBAL_LEVEL] = np.where(source.model.cells.coverage > 0, source.model.cells.global_levels, np.nan)
    result.obs[slots.EFFECTIVE_COVERAGE] = found.cells.coverage
    result.obsm[key_added or slots.X_PCA] = found.cells.scores.astype(np.float32)
    result.obsm[slots.NOISE.format(key_added or slots.X_PCA)] = found.cells.noise.astype(np.float32)
    result.varm[key_added or slots.PCS] = loadings
    result.uns[key_added or slots.PCA] = {
        "params": {"zero_center": True, "use_highly_variable": mask_var is None and masked},
        "variance": found.variance,
        "variance_ratio": found.variance / found.total_variance,
        slots.N_SIGNAL: found.n_signal(source.model.cells.level_noise),
        slots.NOISE_VARIANCE: float(found.noise_variance),
        slots.LEVEL_AXIS: found.embedding.level_axis,
    }
    store_projection(result, key_added or slots.X_PCA, projection, columns, landmarks)
    record_step(result, "pca", n_comps=possible, batch_key=recorded_batches(keys))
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
