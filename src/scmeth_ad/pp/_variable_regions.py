"""Regions in which cells differ."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from anndata import AnnData
from threadpoolctl import threadpool_limits

from .._data import slots
from .._data.calls import get_calls
from .._data.record import record_step
from .._data.residuals import batch_numbers, store_residuals
from .._data.variables import count_layers_for, replace_variables
from .._genome.chromosomes import listed_names, matches
from .._methods.regions.discovery import discover
from .._methods.regions.residuals import region_residuals
from .._methods.regions.scans import Scan
from .._support.checks import check_choice, check_probability, whole_number
from .._support.log import logger


def variable_regions(
    adata: AnnData,
    *,
    method: Literal["embedding", "variance"] = "embedding",
    size: int = 2000,
    step: int = 100,
    min_cells: int = 5,
    fdr: float = 0.25,
    max_regions: int = 50_000,
    exclude_chroms: str | Sequence[str] | None = ("chrX", "chrY", "chrM"),
    batch_key: str | None = None,
    rng: int | np.random.Generator | None = 0,
    n_jobs: int | None = None,
    copy: bool = False,
) -> AnnData | None:
    r"""Find the regions in which cells differ, and make them the variables.

    The cells are embedded by the windows whose residuals (:func:`~scmeth_ad.pp.residuals`) vary most, after each
    cell's global level is taken off. Windows are then weighed again by how well their residuals :math:`y`, with
    weights :math:`w` and variance :math:`\sigma^2`, follow the :math:`k` standardised components :math:`z`:

    .. math::

        T = \frac{\lVert \sum w y z \rVert^2}{\sigma^2 \sum w \lVert z \rVert^2 / k}

    Once the weights have settled, the whole genome is scanned, and each region gets the edges that maximise :math:`T`.
    The components that score a region come from other parts of the genome.

    If the components do not hold in a part of the genome that was left out, there is no structure to follow.
    The call then logs a warning and keeps the 2% most variable windows.

    What described the old variables is dropped.

    Parameters
    ----------
    adata
        Cells with calls.
    method
        `"variance"` is the scan of Kremer et al. 2024 (doi:10.1038/s41592-024-02347-x): the 2% of sliding windows
        whose residuals vary most, merged.
    size
        The width of the windows, in bases. Regions may be narrower or wider.
    step
        The distance between the windows of `method="variance"`.
    min_cells
        Only windows that at least this many cells cover are ranked by variance; all cells, if there are fewer.
    fdr
        The share of chance findings to accept, as estimated from decoy components. It sets the number of regions.
        The regions are features for an embedding; to test differences, use :func:`~scmeth_ad.tl.find_dmrs`.
    max_regions
        Keep no more than this many of the best regions.
    exclude_chroms
        Chromosomes to leave out, by name or as in `*_random`. By default the cells' sex does not decide.
    batch_key
        A column of `.obs`. Only differences within its batches count, here and in :func:`~scmeth_ad.tl.pca`.
    rng
        Seed or generator.
    n_jobs
        Threads; by default all usable cores.
    copy
        Return a new AnnData, and leave `adata` as it is.

    Returns
    -------
    Writes `var["chrom"]`, `["start"]`, `["end"]`, `["n_cells"]` and `["score"]` (what they were ranked by); the two
    count layers; what :func:`~scmeth_ad.pp.residuals` writes; and `structure_found`, with its statistic
    `replication`, in `uns["scmeth"]["steps"]["variable_regions"]`.

    Examples
    --------
    >>> adata = scm.datasets.simulate()
    >>> scm.pp.variable_regions(adata)
    >>> adata.uns["scmeth"]["steps"]["variable_regions"]["structure_found"]
    True
    """
    check_choice("method", method, ("embedding", "variance"))
    size = whole_number("size", size, minimum=20, maximum=10**8)
    step = whole_number("step", step, maximum=10**8)
    min_cells, max_regions = whole_number("min_cells", min_cells), whole_number("max_regions", max_regions)
    check_probability("fdr", fdr)
    calls = get_calls(adata)
    if adata.n_obs < 2:
        raise ValueError(f"Variable regions need at least 2 cells, and the AnnData has {adata.n_obs}.")
    excluded = () if exclude_chroms is None else listed_names(exclude_chroms)
    scanned = np.array([not matches(name, excluded) for name in calls.genome.names], dtype=bool)
    fewest = max(2, min(min_cells, adata.n_obs))
    with threadpool_limits(1):
        found = discover(
            calls,
            Scan(size, scanned, batch_numbers(adata, batch_key)),
            rescore=method == "embedding",
            step=step,
            min_cells=fewest,
            fdr=fdr,
            max_regions=max_regions,
            rng=np.random.default_rng(rng),
            n_jobs=n_jobs,
        )
    residuals = region_residuals(calls, found.regions, n_jobs=n_jobs)
    var = found.regions.to_frame(calls.genome)
    var[slots.N_CELLS] = np.bincount(residuals.sizes.indices, minlength=len(var))
    var[slots.SCORE] = found.scores
    layers = count_layers_for(calls, found.regions, "reads", n_jobs=n_jobs)

    result = replace_variables(adata, calls, var, layers, unit="reads", copy=copy)
    store_residuals(result, residuals)
    record_step(
        result,
        "variable_regions",
        method=method,
        size=size,
        step=step,
        min_cells=min_cells,
        fdr=fdr,
        max_regions=max_regions,
        exclude_chroms=list(excluded) or None,
        batch_key=batch_key,
        structure_found=found.structure_found,
        replication=found.replication,
        n_comps=found.n_comps,
        n_windows=found.n_windows,
    )
    if not found.structure_found:
        logger.warning(
            "Found no structure: apart from their global level, the cells do not differ in a way that holds across "
            "the genome. Keeping the %s most variable regions; clusters made from them may be noise.",
            f"{len(var):,}",
        )
    return result if copy else None
