"""Ranking the present variables as markers of groups."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from anndata import AnnData

from .._data import slots
from .._data.batches import batch_names, recorded_batches
from .._data.record import fingerprint, is_non_cpg, record_step, writable
from .._data.selection import MaskVar, chosen_variables
from .._data.source import Source
from .._methods.differential.design import N_RELABELLINGS
from .._methods.differential.regions import score_regions
from .._methods.differential.regression import DETAILS
from .._methods.multiple_testing import benjamini_hochberg
from .._support.checks import check_choice, whole_number
from .._support.docstrings import documented
from .._support.log import warn
from .._support.memory import require_memory
from ._comparison import Covariates, Groups, Planner
from ._contexts import activity_sign

_NULL_SCORES, _MAX_RELABELLINGS = 200_000, 2000  # few variables need more relabellings for small p-values


@documented
def rank_regions_groups(
    adata: AnnData,
    groupby: str,
    *,
    groups: Groups = None,
    reference: Groups = None,
    sample_key: str | None = None,
    batch_key: str | Sequence[str] | None = None,
    covariates: Covariates = None,
    mask_var: MaskVar = None,
    direction: Literal["both", "lower", "higher"] | None = None,
    n_top: int | None = None,
    min_cells: int = 3,
    adjust_global: bool = True,
    key_added: str = slots.RANKING,
    rng: int | np.random.Generator | None = 0,
    n_jobs: int | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Rank the variables by how their methylation differs between each group and its reference.

    The test is that of :func:`~scmeth_ad.tl.find_dmrs`, with cells or samples as the units. It uses the calls if the
    AnnData has them, and otherwise the count layers. Read the result with :func:`scmeth_ad.get.markers`.

    Parameters
    ----------
    adata
        Cells x variables with count layers.
    groupby
        The column of `.obs` with the groups. Cells without a label take no part.
    groups
        The groups to test. By default each is, and one that is too small is left out with a warning.
    reference
        The group to compare with, or several that are taken together. By default all other labelled cells, as with
        `"rest"` if no group has that name.
    sample_key
        The column of `.obs` with donors or replicates, which then are the units.
    batch_key
        One or more columns of `.obs` with batches. Groups are compared within them.
    covariates
        Columns of `.obs` to allow for. Numbers enter as a line, and anything else as labels.
    mask_var
        The variables to test, or the name of such a mask in `.var`. By default all.
    direction
        What ranks first: the variables where the group is `"lower"`, those where it is `"higher"`, or `"both"`. By
        default it is the way of active genes and enhancers: lower, but higher in GpC. P-values are two-sided.
    n_top
        Keep only this many variables for each group. Q-values still count all.
    min_cells
        A variable is tested if this many cells of each side cover it.
    adjust_global
        Call only differences beyond what the cells' global levels explain. CpG counts without calls
        are compared as they are, because chosen regions do not show a global level.
    key_added
        The key in `.uns`.
    rng
        Seed for the relabellings.
    $n_jobs
    $copy

    Returns
    -------
    Writes `uns["rank_genes_groups"]`, which scanpy's getter and rank plots read: record arrays with a field for each
    group, in rank order. They are `names`, `scores`, `pvals`, `pvals_adj` (Benjamini-Hochberg within each group),
    `logfoldchanges`, **which holds the difference in methylation**, and `mean_`, `n_cells_` and `n_sites_` of `group`
    and `reference`. Variables that could not be tested come last, with `tested` False, score 0 and p-values of 1.
    scanpy's dot, matrix and violin plots also read `X` or a `layer`: run :func:`~scmeth_ad.pp.rates` before them.
    Their tree needs `obsm["X_pca"]`; without it, pass `dendrogram=False`.

    Examples
    --------
    >>> adata = scm.datasets.simulate()
    >>> scm.pp.window_counts(adata, size=2000, step=2000)
    >>> scm.tl.rank_regions_groups(adata, "cell_type")
    >>> adata.uns["rank_genes_groups"]["names"].dtype.names
    ('type_0', 'type_1', 'type_2')
    """
    check_choice("direction", direction, (None, "both", "lower", "higher"))
    direction = direction or ("higher" if activity_sign(adata) > 0 else "lower")
    source, columns = Source.of_variables(adata, n_jobs), chosen_variables(adata, mask_var)
    n_kept = len(columns) if n_top is None else min(whole_number("n_top", n_top), len(columns))
    keys: dict[str, Any] = {"sample_key": sample_key, "batch_key": recorded_batches(batch_key)}
    n_relabellings = min(max(_NULL_SCORES // len(columns), N_RELABELLINGS), _MAX_RELABELLINGS)
    planner = Planner(adata, **keys, covariates=covariates, min_cells=min_cells, rng=rng, n_relabellings=n_relabellings)
    comparisons = planner.groups(groupby, None if isinstance(groups, str) and groups == "all" else groups, reference)
    n_groups = sum(len(comparison.names) for comparison in comparisons)
    what = f"Ranking {len(columns):,} variables for {n_groups:,} groups"
    require_memory(n_groups * (100 * len(columns) + 150 * n_kept), what, "Pass n_top=, mask_var= or groups=.")
    relative = bool(adjust_global) and (source.has_positions or is_non_cpg(adata))
    names, regions, tables = np.asarray(adata.var_names, dtype=object)[columns], source.regions(columns), {}
    for comparison in comparisons:
        calls, observer = comparison.observed(source)
        results = score_regions(calls, observer, comparison.design, regions, relative=relative, n_jobs=n_jobs)
        for number, name in enumerate(comparison.names):
            scores, pvalues, details = (result[:, number] for result in results)
            if np.isnan(scores).all():
                warn(f"No variable is covered by {min_cells} cells of {name!r} and of its reference.")
            order = np.argsort({"both": -np.abs(scores), "lower": scores, "higher": -scores}[direction], kind="stable")
            fields = {"names": names, **_as_scanpy(scores, pvalues, details)}
            tables[name] = {field: values[order[:n_kept]] for field, values in fields.items()}

    options = keys | {"covariates": [key for key in planner.terms if key not in batch_names(batch_key)] or None}
    parameters: dict[str, object] = {"groupby": groupby, "reference": comparisons[0].reference, "method": "scmeth_ad"}
    parameters |= {"min_cells": planner.min_cells, "direction": direction, "adjust_global": relative}
    parameters |= {name: value for name, value in options.items() if value is not None}
    ranking = {
        field: np.rec.fromarrays(
            arrays := [of_group[field] for of_group in tables.values()],
            dtype=[(name, arrays[0].dtype) for name in tables],
        )
        for field in next(iter(tables.values()))
    }
    result = writable(adata, copy=copy)
    result.uns[key_added] = {
        "params": parameters | {"use_raw": False, "corr_method": "benjamini-hochberg"},
        slots.MADE_FROM: fingerprint(adata.obs_names),
        **ranking,
    }
    record_step(result, "rank_regions_groups", **parameters)
    source.keep_model(result)
    return result if copy else None


def _as_scanpy(scores: np.ndarray, pvalues: np.ndarray, details: np.ndarray) -> dict[str, np.ndarray]:
    types = dict(zip(["difference", *slots.DETAILS], [np.float32] * 3 + [np.int32] * 2 + [np.int64] * 2, strict=True))
    table = {name: details[:, DETAILS.index(name)].astype(dtype) for name, dtype in types.items()}
    table |= {"score": np.nan_to_num(scores).astype(np.float32), "pvalue": np.nan_to_num(pvalues, nan=1)}
    table |= {"qvalue": np.nan_to_num(benjamini_hochberg(pvalues), nan=1), "tested": ~np.isnan(scores)}
    return {slots.RANKING_FIELDS.get(name, name): values for name, values in table.items()}
