"""Differences between groups in the variance between their cells."""

import numpy as np
import pandas as pd
from anndata import AnnData

from .._calls.pooling import calls_of
from .._data import slots
from .._data.selection import MaskVar, chosen_variables
from .._data.source import Source
from .._methods.differential.design import N_RELABELLINGS
from .._methods.differential.variance import compare_variances, independent_distance
from .._methods.multiple_testing import benjamini_hochberg
from .._support.checks import whole_number
from .._support.docstrings import documented
from .._support.log import warn
from ._comparison import Groups, Planner


@documented
def differential_variability(
    adata: AnnData,
    groupby: str,
    *,
    group: Groups = None,
    reference: Groups = None,
    sample_key: str | None = None,
    batch_key: str | None = None,
    mask_var: MaskVar = None,
    min_cells: int = 5,
    min_distance: int | None = None,
    rng: int | np.random.Generator | None = 0,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    r"""Test each variable for a difference between groups in cell-to-cell variance, beyond what their means explain.

    Levels with mean :math:`m` can have a variance of at most :math:`m (1 - m)`. The dispersion :math:`F` is the share
    of that which the cells have: 0 if all have the same level, and 1 if each is wholly methylated or unmethylated. Two
    calls of one cell then disagree with probability

    .. math:: 2 (1 - F)\, m (1 - m),

    however deeply it was read. The two sides' :math:`F` are compared by their standard errors, with a mean for each
    side and cells as the units.

    Parameters
    ----------
    adata
        Cells x variables with count layers.
    groupby
        The column of `.obs` with the groups. Cells without a label take no part.
    group
        The group to test, or several. By default each is, and one that is too small is left out with a warning.
    reference
        The group to compare with, or several that are taken together. By default all other labelled cells, as with
        `"rest"` if no group has that name.
    sample_key
        The column of `.obs` with donors or replicates. A difference must then also hold between the samples' own
        dispersions, by the regression of :func:`~scmeth_ad.tl.find_dmrs`, and has the larger of the two p-values.
    batch_key
        The column of `.obs` with batches. Both sides are weighted to the same mix of them.
    mask_var
        The variables to test, or the name of such a mask in `.var`. By default all.
    min_cells
        A variable is tested if this many cells of each side have a pair of calls in it.
    min_distance
        Only sites that lie this many bases apart make a pair, because calls on one read agree in any cell. By default
        the distance at which that agreement has faded in these cells. Without calls all counts are paired, and cells
        are compared with those of like depth.
    rng
        Seed for the relabellings of few samples.
    $n_jobs

    Returns
    -------
    One row per group and variable, in the order of `.var` and indexed by its names.

    `chrom`, `start`, `end`
        If the variables have them.
    `group`, `reference`
        What was compared.
    `difference`
        `dispersion_group - dispersion_reference`: positive where the group's cells vary more.
    `dispersion_*`, `variance_*`, `mean_*`, `n_cells_*`
        :math:`F`, :math:`F m (1 - m)`, :math:`m`, and the cells with a pair, for `group` and `reference`.
    `score`, `pvalue`, `qvalue`
        A signed normal deviate, its two-sided p-value, and Benjamini-Hochberg within each group. NaN if not tested.

    Examples
    --------
    >>> adata = scm.datasets.simulate(150, n_types=2, n_variance_regions=10, coverage=0.5)
    >>> scm.pp.window_counts(adata, size=3000, step=3000)
    >>> table = scm.tl.differential_variability(adata, "cell_type", group="type_0")
    >>> bool(table["qvalue"].min() < 0.05)
    True
    """
    source, columns = Source.of_variables(adata, n_jobs), chosen_variables(adata, mask_var)
    min_distance = None if min_distance is None else whole_number("min_distance", min_distance)
    keys = {"sample_key": sample_key, "batch_key": batch_key}
    n_relabellings = 0 if sample_key is None else N_RELABELLINGS
    planner = Planner(adata, **keys, covariates=None, min_cells=min_cells, rng=rng, n_relabellings=n_relabellings)
    comparisons = planner.groups(groupby, group, reference)
    if not source.has_positions:
        min_distance = None
    elif min_distance is None:
        min_distance = independent_distance(source.model.dependence)
        source.keep_model(adata)
    places = adata.var.iloc[columns][[name for name in slots.COORDINATES if name in adata.var]]
    regions, tables = source.regions(columns), []
    for comparison in comparisons:
        calls = calls_of(source.calls, comparison.rows)
        results = compare_variances(calls, comparison.numbers, comparison.design, regions, min_distance, n_jobs)
        for name, result in zip(comparison.names, results, strict=True):
            if np.isnan(result[:, -1]).all():
                warn(
                    f"No variable has pairs of calls in {min_cells} cells of {name!r} and of its reference. "
                    "Use wider regions, or lower min_distance."
                )
            tables.append(places.assign(group=name, reference=comparison.reference, **_columns(result)))
    return pd.concat(tables)


def _columns(result: np.ndarray) -> dict[str, np.ndarray]:
    n_cells, means, dispersions, (scores, pvalues) = np.split(result.T, 4)
    by_side = {
        "dispersion": dispersions,
        "variance": np.nan_to_num(dispersions) * means * (1 - means),
        "mean": means,
        "n_cells": n_cells.astype(np.int64),
    }
    return {
        "difference": dispersions[0] - dispersions[1],
        **{
            f"{name}_{side}": both[i] for name, both in by_side.items() for i, side in enumerate(("group", "reference"))
        },
        "score": scores,
        "pvalue": pvalues,
        "qvalue": benjamini_hochberg(pvalues),
    }
