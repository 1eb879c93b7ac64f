"""Regions of free width that change along a variable."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd
from anndata import AnnData

from .._data import slots
from .._data.selection import numbers_of
from .._data.source import Source
from .._methods.differential.design import FEW_UNITS
from .._methods.differential.shapes import NAMES, QUANTILES, shapes_of
from .._support.docstrings import documented
from .._support.log import logger
from ._comparison import Covariates, Planner
from ._dmrs import TESTED, scanned


@documented
def find_trends(
    adata: AnnData,
    key: str,
    *,
    covariates: Covariates = None,
    sample_key: str | None = None,
    batch_key: str | Sequence[str] | None = None,
    smooth: bool = False,
    size: int | Sequence[int] | None = None,
    min_cells: int = 3,
    adjust_global: bool = True,
    rng: int | np.random.Generator | None = 0,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """Find regions whose methylation changes with a number, such as age or pseudotime. It works from the calls.

    This is the scan of :func:`~scmeth_ad.tl.find_dmrs`, with the variable in place of the group.

    Parameters
    ----------
    adata
        Cells with calls.
    key
        The numeric column of `.obs`. Cells without a finite value take no part.
    covariates
        Columns of `.obs` to allow for. Numbers enter as a line, and anything else as labels.
    sample_key
        The column of `.obs` with donors or replicates, which then are the units. A variable that is constant within
        them is tested between them. One that is not must show the same trend in the different samples.
    batch_key
        One or more columns of `.obs` with batches. Trends are fitted within them.
    smooth
        Beside the line, try smooth steps and peaks along the cells' order, as suits pseudotime. Q-values count all.
    size
        The widths of the windows, in bases. By default those of :func:`~scmeth_ad.tl.find_dmrs`.
    min_cells
        A window is tested if this many cells lie towards each end. With the variable scaled to lie between 0 and 1,
        a cell counts as x for the upper end, and as 1 - x for the lower.
    adjust_global
        Call only changes beyond what the cells' global levels explain. The global trend is tested in any case.
    rng
        Seed for the relabellings.
    $n_jobs

    Returns
    -------
    One row per candidate region (p at most 0.005), best first. Select on `qvalue`. `attrs["global"][key]` has the
    `difference` and `pvalue` of the global level. The noise model is kept in `uns["scmeth"]`.

    `chrom`, `start`, `end`
        As in BED, from the first to the last site.
    `variable`, `slope`
        The key, and the change in the methylated share for each of its units, on a straight line.
    `difference`
        The change from the lowest to the highest value or, for a step or peak, its height.
    `shape`, `at`
        With `smooth`: `"rise"`, `"fall"`, `"peak"` or `"dip"`, and the value at its middle; NaN for a straight line.
    `mean`, `n_cells`, `n_sites`
        The weighted mean share, the cells that cover the region, and their covered sites added up.
    `beyond_global`, `score`, `pvalue`, `qvalue`
        As in :func:`~scmeth_ad.tl.find_dmrs`.

    Examples
    --------
    >>> adata = scm.datasets.simulate(100, trajectory=True)
    >>> trends = scm.tl.find_trends(adata, "pseudotime")
    >>> len(trends.query("qvalue < 0.05")) > 10
    True
    """
    source = Source.of_calls(adata, n_jobs)
    values = numbers_of(adata, key, "To compare groups, use scm.tl.find_dmrs.")
    planner = Planner(
        adata, sample_key=sample_key, batch_key=batch_key, covariates=covariates, min_cells=min_cells, rng=rng
    )
    comparison = planner.trend(key, values, partial(shapes_of, smooth=smooth))
    values = values[comparison.rows]
    if sample_key is None and FEW_UNITS < len(values) >= 5 * len(np.unique(values)):
        logger.warning(
            "%s cells share %s values of %r. Cells are the units; if the values belong to donors, pass sample_key.",
            *(len(values), len(np.unique(values)), key),
        )
    table = scanned(source, [comparison], size, adjust_global)
    middles = np.append(np.nan, np.quantile(values, QUANTILES[1:]))
    table = table.assign(
        variable=key,
        slope=table["linear"] / np.ptp(values),
        at=middles[table["shape"]],
        shape=NAMES[table["shape"], (table["score"] > 0).astype(int)],
        n_cells=table["n_cells_group"] + table["n_cells_reference"],
        n_sites=table["n_sites_group"] + table["n_sites_reference"],
    )
    course = ["variable", "slope", "difference", *["shape", "at"] * bool(smooth)]
    return table[[*slots.COORDINATES, *course, "mean", "n_cells", "n_sites", *TESTED]]
