"""Ranking the present variables as markers of groups."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Literal

import numpy as np
import pandas as pd
from anndata import AnnData

from .._calls.stripes import Stripe
from .._data import slots
from .._data.record import fingerprint, record_step, writable
from .._data.selection import MaskVar
from .._genome.intervals import Intervals
from .._genome.tile import Tile
from .._methods.differential.design import N_RELABELLINGS, Design
from .._methods.differential.group_sums import GroupResiduals, sums_of_counts
from .._methods.differential.score_null import N_STEPS, histogram, normal_pvalues, relabelled_pvalues
from .._methods.multiple_testing import benjamini_hochberg
from .._support.checks import check_choice, whole_number
from .._support.log import warn
from .._support.memory import require_memory
from ._comparison import REST, Comparison, Groups, details_frame, plan_comparisons
from ._variables import Variables

_NULL_SCORES, _MAX_RELABELLINGS = 200_000, 2000  # few variables need more relabellings for small p-values


def rank_regions_groups(
    adata: AnnData,
    groupby: str,
    *,
    groups: Groups = None,
    reference: str | int = REST,
    sample_key: str | None = None,
    batch_key: str | None = None,
    mask_var: MaskVar = None,
    direction: Literal["both", "lower", "higher"] = "both",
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
        The group to compare with, or `"rest"` for all other labelled cells.
    sample_key
        The column of `.obs` with donors or replicates, which then are the units.
    batch_key
        The column of `.obs` with batches. Groups are compared within them.
    mask_var
        The variables to test, or the name of such a mask in `.var`. By default all.
    direction
        What ranks first: the strongest differences of either sign, or those where the group is `"lower"` or
        `"higher"`. P-values are two-sided in any case.
    n_top
        Keep only this many variables for each group. Q-values still count all.
    min_cells
        A variable is tested if this many cells of each side cover it.
    adjust_global
        Call only differences beyond what the cells' global levels explain. This needs calls: counts in chosen regions
        do not show a global level, and are compared as they are.
    key_added
        The key in `.uns`.
    rng
        Seed for the relabellings.
    n_jobs
        Threads; by default all usable cores.
    copy
        Return a new AnnData, and leave `adata` as it is.

    Returns
    -------
    Writes `uns["rank_genes_groups"]`, which scanpy's getter and rank plots read: record arrays with a field for each
    group, in rank order. They are `names`, `scores`, `pvals`, `pvals_adj` (Benjamini-Hochberg within each group),
    `logfoldchanges`, **which holds the difference in methylation**, and `mean_`, `n_cells_` and `n_sites_` of `group`
    and `reference`. Variables that could not be tested come last, with `tested` False, score 0 and p-values of 1.
    scanpy's heat maps and violins also read `X`: run :func:`~scmeth_ad.pp.rates` before them.

    Examples
    --------
    >>> adata = scm.datasets.simulate()
    >>> scm.pp.window_counts(adata, size=2000, step=2000)
    >>> scm.tl.rank_regions_groups(adata, "cell_type")
    >>> adata.uns["rank_genes_groups"]["names"].dtype.names
    ('type_0', 'type_1', 'type_2')
    """
    check_choice("direction", direction, ("both", "lower", "higher"))
    min_cells = whole_number("min_cells", min_cells, minimum=2)
    variables = Variables.of(adata, mask_var)
    n_columns = len(variables.columns)
    n_kept = n_columns if n_top is None else min(whole_number("n_top", n_top), n_columns)
    comparisons = plan_comparisons(
        adata,
        groupby,
        None if isinstance(groups, str) and groups == "all" else groups,
        reference=reference,
        sample_key=sample_key,
        batch_key=batch_key,
        min_cells=min_cells,
        n_relabellings=min(max(_NULL_SCORES // n_columns, N_RELABELLINGS), _MAX_RELABELLINGS),
        rng=rng,
    )
    n_groups = sum(len(comparison.names) for comparison in comparisons)
    what = f"Ranking {n_columns:,} variables for {n_groups:,} groups"
    require_memory(n_groups * (56 * n_columns + 150 * n_kept), what, "Pass n_top=, mask_var= or groups=.")
    names = np.asarray(adata.var_names, dtype=object)[variables.columns]
    tables = {}
    for comparison in comparisons:
        for name, table in _tables(variables, comparison, adjust_global, n_jobs):
            if table["score"].isna().all():
                warn(f"No variable is covered by {min_cells} cells of {name!r} and of its reference.")
            scores = table["score"].to_numpy()
            order = np.argsort({"both": -np.abs(scores), "lower": scores, "higher": -scores}[direction], kind="stable")
            ranked = (
                table.assign(tested=~np.isnan(scores))
                .iloc[order[:n_kept]]
                .fillna({"score": 0, "pvalue": 1, "qvalue": 1})
            )
            tables[name] = {"names": names[order[:n_kept]], **_as_scanpy(ranked)}

    adjusted = bool(adjust_global) and variables.calls is not None
    options = {"sample_key": sample_key, "batch_key": batch_key, "direction": direction, "adjust_global": adjusted}
    parameters = {"groupby": groupby, "reference": str(reference), "method": "scmeth_ad", "min_cells": min_cells}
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
    return result if copy else None


def _as_scanpy(table: pd.DataFrame) -> dict[str, np.ndarray]:
    fractional, n_cells = ["score", "difference", *slots.DETAILS[:2]], slots.DETAILS[2:4]
    narrow = dict.fromkeys(fractional, np.float32) | dict.fromkeys(n_cells, np.int32)
    return {slots.RANKING_FIELDS.get(name, name): values.to_numpy() for name, values in table.astype(narrow).items()}


def _tables(
    variables: Variables, comparison: Comparison, adjust_global: bool, n_jobs: int | None
) -> Iterator[tuple[str, pd.DataFrame]]:
    """Each group's results, in the order of the variables."""
    design = comparison.design
    if variables.calls is None:
        blocks = variables.count_blocks(comparison, partial(_test_counts, design), n_jobs)
    else:
        calls = comparison.calls(variables.calls)
        residuals = comparison.residuals(calls, adjust_global=adjust_global, n_jobs=n_jobs)
        blocks = variables.call_blocks(calls, partial(_test_calls, residuals), n_jobs)
    results = np.empty((len(design.contrasts), len(variables.columns), 1 + len(slots.DETAILS)))
    nulls = np.zeros((len(design.contrasts), N_STEPS))
    for columns, (block, null) in blocks:
        results[:, columns] = block
        nulls += null
    for name, contrast, result, null in zip(comparison.names, design.contrasts, results, nulls, strict=True):
        scores = result[:, 0]
        tested, pvalues = ~np.isnan(scores), np.full(len(scores), np.nan)
        pvalues[tested] = (
            relabelled_pvalues(scores[tested], null) if contrast.relabelled else normal_pvalues(scores[tested])
        )
        yield (
            name,
            details_frame(result[:, 1:]).assign(score=scores, pvalue=pvalues, qvalue=benjamini_hochberg(pvalues)),
        )


def _test_calls(residuals: GroupResiduals, stripe: Stripe, regions: Intervals) -> tuple[np.ndarray, np.ndarray]:
    results, nulls = zip(*(_test(residuals.design, sums) for _, sums in residuals.sums(stripe, regions)), strict=True)
    return np.concatenate(results, axis=1), np.sum(nulls, axis=0)


def _test_counts(design: Design, tiles: Iterable[Tile], n_columns: int) -> tuple[np.ndarray, np.ndarray]:
    return _test(design, sums_of_counts(design, tiles, n_columns))


def _test(design: Design, sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each contrast: regions x (the score, then the details), and its histogram."""
    results, nulls = [], []
    for scored, counts in zip(design.scores(sums), design.counts(sums), strict=True):
        results.append(np.column_stack([scored.scores[0], scored.mean_group, scored.mean_reference, counts]))
        nulls.append(histogram(scored))
    return np.array(results), np.array(nulls)
