"""Regions in which cells differ."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from anndata import AnnData
from threadpoolctl import threadpool_limits

from .._data import slots
from .._data.batches import batch_numbers, recorded_batches
from .._data.record import record_step
from .._data.residuals import residuals_of_calls, store_residuals
from .._data.selection import name_order
from .._data.source import Source
from .._data.variables import count_layers_for, replace_variables
from .._genome.chromosomes import SEX_AND_MITOCHONDRIAL, listed_names
from .._methods.regions.discovery import WIDTHS, discover
from .._methods.regions.variance_scan import PUBLISHED_WIDTH, most_variable
from .._methods.selection import top
from .._support.checks import TooLittleDataError, check_choice, check_probability, whole_number
from .._support.docstrings import documented
from .._support.log import logger


@documented
def variable_regions(
    adata: AnnData,
    *,
    method: Literal["embedding", "variance"] = "embedding",
    size: int | None = None,
    step: int = 100,
    min_cells: int = 5,
    fdr: float = 0.25,
    max_regions: int = 50_000,
    exclude_chroms: str | Sequence[str] | None = SEX_AND_MITOCHONDRIAL,
    batch_key: str | Sequence[str] | None = None,
    rng: int | np.random.Generator | None = 0,
    n_jobs: int | None = None,
    copy: bool = False,
) -> AnnData | None:
    r"""Find the regions in which cells differ, and make them the variables.

    Windows of 500 bases to 128 kb are weighed by how well their residuals :math:`y` from the noise model, with weights
    :math:`w` and variance :math:`\sigma^2`, follow the :math:`k` standardised components :math:`z` of the cells:

    .. math::

        T = \frac{\lVert \sum w y z \rVert^2}{\sigma^2 \sum w \lVert z \rVert^2 / k}

    The weighted windows give new components, and those that score a window come from other parts of the genome. Once
    they have settled, the whole genome is scanned at the scale that showed them best. Where a few places carry the
    differences, each region gets the edges that maximise :math:`T`, from 125 bases to 2 Mb apart. Where the differences
    are spread thinly, the regions are all bins of that width.

    If the components do not hold in a part of the genome that was left out, and the cells' global levels fall into no
    groups, there is no structure to follow. The call then logs a warning and keeps the 2% most variable windows.

    What described the old variables is dropped.

    Parameters
    ----------
    adata
        Cells with calls.
    method
        `"variance"` is the scan of Kremer et al. 2024 (doi:10.1038/s41592-024-02347-x): the 2% of sliding windows
        whose residuals vary most, merged.
    size
        Try only windows of this many bases. Regions may be narrower or wider. For `"variance"` it is 2,000 by default.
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
        One or more columns of `.obs`. Only differences within batches count here, and :func:`~scmeth_ad.tl.pca`
        integrates them.
    $rng
    $n_jobs
    $copy

    Returns
    -------
    Writes `var["chrom"]`, `["start"]`, `["end"]`, `["n_cells"]` and `["score"]` (what they were ranked by); the two
    count layers; what :func:`~scmeth_ad.pp.residuals` writes; and `structure_found`, with its z-scores
    `replication` and `level_split`, and the best `widths`, in `uns["scmeth"]["steps"]["variable_regions"]`.

    Examples
    --------
    >>> adata = scm.datasets.simulate()
    >>> scm.pp.variable_regions(adata)
    >>> adata.uns["scmeth"]["steps"]["variable_regions"]["structure_found"]
    True
    """
    check_choice("method", method, ("embedding", "variance"))
    size = None if size is None else whole_number("size", size, minimum=20, maximum=10**8)
    step = whole_number("step", step, maximum=10**8)
    min_cells, max_regions = whole_number("min_cells", min_cells), whole_number("max_regions", max_regions)
    check_probability("fdr", fdr)
    source = Source.of_calls(adata, n_jobs)
    calls, batches = source.calls, batch_numbers(adata, batch_key)
    if adata.n_obs < 2:
        raise TooLittleDataError(f"Variable regions need at least 2 cells, and the AnnData has {adata.n_obs}.")
    excluded = () if exclude_chroms is None else listed_names(exclude_chroms)
    chroms, fewest = ~calls.genome.matching(excluded), max(2, min(min_cells, adata.n_obs))
    width = size or (None if method == "embedding" else PUBLISHED_WIDTH)
    with threadpool_limits(1):
        found = discover(
            calls,
            source.model,
            widths=WIDTHS if width is None else [width // 4 * 4],
            chroms=chroms,
            batches=batches,
            order=name_order(adata.obs_names),
            min_cells=fewest,
            fdr=fdr if method == "embedding" else None,
            rng=np.random.default_rng(rng),
            n_jobs=n_jobs,
        )
    regions, scores = found.regions, found.scores
    if method == "variance":
        regions, scores = most_variable(calls, width or 0, step, chroms, batches, fewest, n_jobs)
    best = top(scores, max_regions)
    residuals = residuals_of_calls(calls, regions[best], "reads", n_jobs=n_jobs)
    var = regions[best].to_frame(calls.genome)
    var[slots.N_CELLS] = residuals.n_cells
    var[slots.SCORE] = scores[best]
    layers = count_layers_for(calls, regions[best], "reads", n_jobs=n_jobs)

    result = replace_variables(adata, calls, var, layers, unit="reads", copy=copy)
    store_residuals(result, residuals)
    source.keep_model(result)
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
        batch_key=recorded_batches(batch_key),
        structure_found=found.structure_found,
        replication=found.replication,
        level_split=found.level_split,
        n_comps=found.n_comps,
        n_windows=found.n_windows,
        widths=list(found.widths) or None,
    )
    if not found.structure_found:
        logger.warning(
            "Found no structure: the cells fall into no groups by their global level, and differ in no other way that "
            "holds across the genome. Keeping the %s most variable regions; clusters made from them may be noise.%s",
            f"{len(var):,}",
            " Only differences within batches were sought: if batches are sorted by type, leave out the batch key."
            if batches.any()
            else "",
        )
    return result if copy else None
