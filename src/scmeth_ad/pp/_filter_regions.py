"""Dropping variables."""

from collections.abc import Sequence

import numpy as np
from anndata import AnnData

from .._data.counts import cells_per_variable
from .._data.layers import require_counts
from .._data.record import become, record_step
from .._data.selection import require_columns
from .._data.variables import some_variables
from .._genome.chromosomes import listed_names, matches
from .._support.checks import whole_number
from .._support.docstrings import documented
from .._support.log import logger


@documented
def filter_regions(
    adata: AnnData,
    *,
    min_cells: int | None = None,
    max_cells: int | None = None,
    min_fraction: float | None = None,
    exclude_chroms: str | Sequence[str] | None = None,
    n_jobs: int | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Keep the variables that meet every given limit. The calls are not touched.

    Parameters
    ----------
    adata
        Cells x variables with count layers.
    min_cells
        The fewest cells that must cover a variable.
    max_cells
        The most cells that may cover it.
    min_fraction
        The smallest share of the cells that must cover it, from 0 to 1.
    exclude_chroms
        Drop the variables on these chromosomes. `chrX` and `X` match, and so do patterns like `*_random`.
    $n_jobs
    $copy

    Returns
    -------
    Subsets the variables. Limits that no variable meets are an error, and change nothing.
    """
    require_counts(adata)
    if all(limit is None for limit in (min_cells, max_cells, min_fraction, exclude_chroms)):
        raise ValueError("Give at least one of min_cells, max_cells, min_fraction and exclude_chroms.")
    if min_fraction is not None and not 0 <= min_fraction <= 1:
        raise ValueError(f"min_fraction must lie from 0 to 1, not {min_fraction!r}.")
    fewest = 0 if min_cells is None else whole_number("min_cells", min_cells, minimum=0)
    most = adata.n_obs if max_cells is None else whole_number("max_cells", max_cells, minimum=0)
    n_cells = cells_per_variable(adata, n_jobs=n_jobs)
    keep = (n_cells >= fewest) & (n_cells <= most) & (n_cells / max(adata.n_obs, 1) >= (min_fraction or 0))
    if exclude_chroms is not None:
        require_columns(adata.var, ["chrom"], "scm.pp.window_counts or scm.pp.region_counts")
        exclude_chroms = list(patterns := listed_names(exclude_chroms))
        chroms = adata.var["chrom"]
        keep &= ~chroms.isin([name for name in chroms.unique() if matches(str(name), patterns)]).to_numpy()
    if not keep.any():
        raise ValueError(
            f"These limits would remove all {adata.n_vars:,} variables, which {n_cells.min():,} to "
            f"{n_cells.max():,} cells cover. Loosen them."
        )
    logger.info("Keeping %d of %d variables.", keep.sum(), adata.n_vars)
    result = some_variables(adata, np.flatnonzero(keep), copy=copy)
    limits = {"min_cells": min_cells, "max_cells": max_cells, "min_fraction": min_fraction}
    record_step(result, "filter_regions", **limits, exclude_chroms=exclude_chroms)
    if copy:
        return result
    become(adata, result)
    return None
