"""Dropping cells."""

from collections.abc import Sequence
from numbers import Real

import numpy as np
from anndata import AnnData

from .._data import slots
from .._data.cell_metrics import cell_metric
from .._data.record import become, record_step, settings
from .._data.selection import groups_of
from .._genome.chromosomes import some_names
from .._support.checks import whole_number
from .._support.docstrings import documented
from .._support.log import logger, warn

_LIMITED = {
    "min_sites": slots.N_SITES,
    "max_sites": slots.N_SITES,
    "min_methylation": slots.MEAN_METHYLATION,
    "max_methylation": slots.MEAN_METHYLATION,
    "max_methylation_ch": slots.MEAN_METHYLATION_CH,
    "min_conversion": slots.CONVERSION_RATE,
}
_MAD_TO_SD = 1.4826
_FEWEST_FOR_OUTLIERS = 10
"""Among fewer cells the MAD is so uncertain that good ones would often be dropped."""


@documented
def filter_cells(
    adata: AnnData,
    *,
    min_sites: int = 1,
    max_sites: int | None = None,
    min_methylation: float | None = None,
    max_methylation: float | None = None,
    max_methylation_ch: float | None = None,
    min_conversion: float | None = None,
    outliers: bool | str | Sequence[str] = False,
    n_mads: float = 3.0,
    groupby: str | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Keep the cells that meet every given limit. By default only cells without calls go.

    A value equal to a limit meets it. A cell whose value is missing, such as one with no read on the spike-in,
    is not judged by that limit, and a warning says so.

    Parameters
    ----------
    adata
        Cells with the columns that :func:`scmeth_ad.io.read` or :func:`scmeth_ad.io.from_counts` put in `.obs`.
    min_sites, max_sites
        Limits on `obs["n_sites"]`. For count matrices without it, on the number of variables that the cell covers.
    min_methylation, max_methylation
        Limits on `obs["mean_methylation"]`, from 0 to 1.
    max_methylation_ch
        The highest non-CpG level, `obs["mean_methylation_ch"]`, from 0 to 1.
    min_conversion
        The lowest `obs["conversion_rate"]`, from 0 to 1.
    outliers
        Also drop the cells with `|x - median| > n_mads * 1.4826 * MAD` among those that meet the limits. True judges
        the logarithm of `n_sites`, `mean_methylation` and, if present, `conversion_rate`; or name columns of `.obs`.
        Only a low conversion rate and a high non-CpG level count against a cell.
    n_mads
        How far an outlier lies from the median, in robust standard deviations.
    groupby
        Find outliers within each group of this column of `.obs`, such as plates or tissues. No outliers are
        sought among fewer than 10 cells, or where most cells have the same value.
    $copy

    Returns
    -------
    Subsets the cells, with their calls. Limits that no cell meets are an error, and change nothing.

    Examples
    --------
    >>> adata = scm.datasets.simulate()
    >>> scm.pp.filter_cells(adata, min_sites=3000, outliers=True)
    >>> bool(adata.obs["n_sites"].min() >= 3000)
    True
    """
    settings(adata)
    given = min_sites, max_sites, min_methylation, max_methylation, max_methylation_ch, min_conversion
    limits = {name: _checked(name, limit) for name, limit in zip(_LIMITED, given, strict=True) if limit is not None}
    judged = _outlier_metrics(adata, outliers)
    if not (isinstance(n_mads, Real) and n_mads > 0):
        raise ValueError(f"n_mads must be above 0, not {n_mads!r}.")
    if groupby is not None and not judged:
        raise ValueError("groupby= says among which cells outliers are sought. Pass outliers=True with it.")
    metrics = {key: cell_metric(adata, key) for key in dict.fromkeys([*(_LIMITED[name] for name in limits), *judged])}
    failing = {}
    for name, limit in limits.items():
        values = metrics[_LIMITED[name]]
        failing[f"{name}={limit}"] = values < limit if name.startswith("min") else values > limit
    keep = ~np.any([np.zeros(adata.n_obs, dtype=bool), *failing.values()], axis=0)
    if judged:
        groups = np.zeros(adata.n_obs, dtype=int) if groupby is None else groups_of(adata, groupby).codes
        members = [np.flatnonzero(keep & (groups == group)) for group in np.unique(groups[keep])]
        if n_unjudged := sum(len(rows) for rows in members if len(rows) < _FEWEST_FOR_OUTLIERS):
            warn(f"{n_unjudged:,} cells are in groups of under {_FEWEST_FOR_OUTLIERS}, too few to tell outliers.")
        for key in judged:
            failing[f"outliers in {key}"] = found = _outlying(key, metrics[key], members, n_mads)
            keep &= ~found
    reasons = ", ".join(f"{reason}: {fails.sum():,}" for reason, fails in failing.items() if fails.any())
    if not keep.any():
        ranges = "; ".join(f"{key} {_span(values)}" for key, values in metrics.items())
        raise ValueError(f"This would remove all {adata.n_obs:,} cells ({reasons}). Loosen the limits: {ranges}.")
    for key, values in metrics.items():
        if len(unknown := adata.obs_names[keep & np.isnan(values)]):
            warn(f"{len(unknown):,} cells have no {key} and were not judged by it: {some_names(unknown)}.")
    logger.info("Keeping %d of %d cells. %s", keep.sum(), adata.n_obs, reasons)
    result = adata[np.flatnonzero(keep)].copy()
    sought = {"outliers": judged, "n_mads": n_mads, "groupby": groupby} if judged else {}
    record_step(result, "filter_cells", **limits, **sought, n_before=adata.n_obs)
    if copy:
        return result
    become(adata, result)
    return None


def _checked(name: str, limit: float) -> float:
    if name.endswith("_sites"):
        return whole_number(name, limit, minimum=0)
    if not (isinstance(limit, Real) and 0 <= float(limit) <= 1):
        raise ValueError(f"{name} is a share from 0 to 1, such as 0.6 for 60%, not {limit!r}.")
    return float(limit)


def _outlier_metrics(adata: AnnData, outliers: bool | str | Sequence[str]) -> list[str]:
    if isinstance(outliers, str):
        return [outliers]
    if isinstance(outliers, Sequence):
        return list(outliers)
    if outliers not in (True, False):
        raise ValueError(f"outliers must be True, False or columns of .obs, not {outliers!r}. n_mads sets how far.")
    others = [key for key in (slots.MEAN_METHYLATION, slots.CONVERSION_RATE) if key in adata.obs]
    return [slots.N_SITES, *others] if outliers else []


def _outlying(key: str, values: np.ndarray, members: list[np.ndarray], n_mads: float) -> np.ndarray:
    values = np.log1p(values) if key == slots.N_SITES else values
    found = np.zeros(len(values), dtype=bool)
    for group in members:
        if len(rows := group[~np.isnan(values[group])]) >= _FEWEST_FOR_OUTLIERS:
            deviation = values[rows] - np.median(values[rows])
            if bound := n_mads * _MAD_TO_SD * np.median(np.abs(deviation)):
                high, low = deviation > bound, deviation < -bound
                found[rows] = {slots.CONVERSION_RATE: low, slots.MEAN_METHYLATION_CH: high}.get(key, high | low)
    return found


def _span(values: np.ndarray) -> str:
    known = values[~np.isnan(values)]
    return f"runs from {known.min():,.8g} to {known.max():,.8g}" if len(known) else "is unknown"
