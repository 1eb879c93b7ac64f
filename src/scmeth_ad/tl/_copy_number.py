"""Gains and losses along the genome."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
import pandas as pd
from anndata import AnnData
from threadpoolctl import threadpool_limits

from .._data import slots
from .._data.batches import batch_numbers, recorded_batches
from .._data.record import record_step, writable
from .._data.selection import column, name_order
from .._data.source import Source
from .._genome.chromosomes import some_names, split_keys
from .._methods.copy_number.coverage import AUTOSOME, bin_coverage
from .._methods.copy_number.fitting import fit_copy_numbers
from .._methods.copy_number.sex import SEXES, Sexes
from .._support.checks import TooLittleDataError, whole_number
from .._support.docstrings import documented
from .._support.log import logger

Reference: TypeAlias = str | Sequence[str] | Sequence[bool] | np.ndarray | pd.Series | pd.Index | None


@documented
def copy_number(
    adata: AnnData,
    size: int = 1_000_000,
    reference: Reference = None,
    *,
    batch_key: str | Sequence[str] | None = None,
    n_jobs: int | None = None,
    copy: bool = False,
) -> AnnData | None:
    r"""Find each cell's gains and losses from its coverage along the genome, and its sex.

    A cell's effective coverage of a bin is compared with

    .. math::

        \mu_{ib} = d_i \, m_b \, \exp(\beta_i^\top t_b)

    where :math:`d` is its depth, :math:`m` the median reference cell, and :math:`\beta` the cell's own bias for the
    bin's density of CpGs and islands, :math:`t`. A hidden Markov model segments the ratios. Its chances of a step at
    each bin are learnt from cells with similar profiles, so a shallow cell gains from its clone. See
    :doc:`/methods/clones`.

    Without `reference`, a change that all cells share is invisible, and one that most cells share shows as the
    opposite change in the others. A cell's commonest copy number counts as unchanged, so a doubled genome is too.

    Parameters
    ----------
    adata
        Cells with calls, in any context.
    size
        The width of the bins, in bases.
    reference
        Cells that are known to be normal: a mask, the name of one in `.obs`, or their names. By default all cells.
    batch_key
        One or more columns of `.obs` with the plates. Single bins in which a whole plate stands out a little are
        evened out.
    $n_jobs
    $copy

    Returns
    -------
    Writes `obsm["X_cnv"]`, cells x bins of segmented log2 ratios: exactly 0 where nothing changed, and NaN for a cell
    with less than one call for each bin. `uns["cnv"]["bins"]` has their `chrom`, `start` and `end`; Y, the
    mitochondria and barely covered bins are left out, and X is compared with what the cell's sex predicts.
    `obs["cnv_score"]` is the share of the autosomal bins that changed. `obs["predicted_sex"]` follows from
    `obs["x_copies"]` and `["y_ratio"]` (calls on Y for each on X), and is missing where they are unclear.

    Examples
    --------
    >>> loss = scm.datasets.Effect("clone", weights={"clone_0": 1}, on="depth", chroms=["chr2"], factor=0.5)
    >>> adata = scm.datasets.simulate(n_clones=4, effects={"loss": loss})
    >>> scm.tl.copy_number(adata, size=200_000)
    >>> int((adata.obs["cnv_score"] > 0.2).sum())
    15
    """
    source = Source.of_calls(adata, n_jobs)
    size = whole_number("size", size, minimum=10_000, maximum=10**9)
    normal = _reference_mask(adata, reference)
    batches = batch_numbers(adata, batch_key)
    if adata.n_obs < 3 or not source.calls.n_calls:
        raise TooLittleDataError("Copy number compares cells with each other, and needs at least 3 with calls.")
    order = name_order(adata.obs_names)
    back = np.argsort(order)
    with threadpool_limits(1):
        found = bin_coverage(source.calls, source.model.dependence, size, n_jobs=n_jobs).take(order)
        sexes = Sexes.of(found)
        fit = fit_copy_numbers(found, normal[order], sexes.codes == SEXES.index("male"), batches[order], n_jobs=n_jobs)
    chroms, starts = split_keys(found.starts)
    ends = np.where(np.diff(chroms, append=-1) == 0, starts + size, split_keys(found.ends)[1])
    names = pd.Categorical.from_codes(chroms[fit.bins], pd.Index(source.calls.genome.names, dtype=object))
    bins = pd.DataFrame({"chrom": names.remove_unused_categories(), "start": starts[fit.bins], "end": ends[fit.bins]})
    log_ratios = fit.log_ratios[back]
    if n_missing := np.isnan(log_ratios[:, 0]).sum():
        logger.warning("%s cells have less than one call for each bin, and get no copy numbers.", n_missing)

    result = writable(adata, copy=copy)
    source.keep_model(result)
    result.obsm[slots.X_CNV] = log_ratios
    result.uns[slots.CNV] = {"bins": bins}
    changed = np.abs(np.sign(log_ratios[:, found.kinds[fit.bins] == AUTOSOME]))
    result.obs[slots.CNV_SCORE] = changed.mean(axis=1, dtype=float)
    result.obs[slots.PREDICTED_SEX] = pd.Categorical.from_codes(sexes.codes[back], pd.Index(SEXES, dtype=object))
    result.obs["x_copies"], result.obs["y_ratio"] = sexes.x_copies[back], sexes.y_ratios[back]
    n_reference = None if reference is None else int(normal.sum())
    record_step(result, "copy_number", size=size, n_reference=n_reference, batch_key=recorded_batches(batch_key))
    return result if copy else None


def _reference_mask(adata: AnnData, reference: Reference) -> np.ndarray:
    if reference is None:
        return np.ones(adata.n_obs, dtype=bool)
    given = column(adata, "obs", reference) if isinstance(reference, str) else reference
    if isinstance(given, pd.Series) and given.index.is_unique and adata.obs_names.isin(given.index).all():
        given = given.loc[adata.obs_names]
    values = pd.Series(np.asarray(given, dtype=object).ravel(), dtype=object)
    kind = pd.api.types.infer_dtype(values)
    if kind == "boolean" and len(values) == adata.n_obs:
        mask = (values.notna() & values.astype("boolean")).to_numpy(bool)
    elif kind == "string" and values.isin(adata.obs_names).all():
        mask = adata.obs_names.isin(values)
    else:
        raise ValueError(
            f"reference must be True or False for each of the {adata.n_obs:,} cells, as in "
            f"adata.obs['cell_type'] == 'T cell', or names of cells. It holds: {some_names(values.unique(), 4)}."
        )
    if not mask.any():
        raise ValueError("reference holds no cell.")
    return mask
