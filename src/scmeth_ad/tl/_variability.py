"""Differences between groups in the variance between their cells."""

from collections.abc import Iterable
from functools import partial

import numpy as np
import pandas as pd
from anndata import AnnData

from .._calls.stripes import Stripe
from .._data import slots
from .._data.selection import MaskVar
from .._genome.intervals import Intervals
from .._genome.tile import Tile
from .._methods.differential.contrast import add_up
from .._methods.differential.design import Design
from .._methods.differential.dispersion import compare_dispersions
from .._methods.differential.pair_sums import N_DEPTHS, pairs_of_calls, pairs_of_counts
from .._methods.differential.score_null import normal_pvalues
from .._methods.multiple_testing import benjamini_hochberg
from .._support.checks import whole_number
from .._support.log import warn
from ._comparison import REST, Groups, plan_comparisons
from ._variables import Variables


def differential_variability(
    adata: AnnData,
    groupby: str,
    *,
    group: Groups = None,
    reference: str | int = REST,
    batch_key: str | None = None,
    mask_var: MaskVar = None,
    min_cells: int = 5,
    min_distance: int = 300,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    r"""Test each variable for a difference between groups in cell-to-cell variance, beyond what their means explain.

    Levels with mean :math:`m` can have a variance of at most :math:`m (1 - m)`. The dispersion :math:`F` is the share
    of that which the cells have: 0 if all have the same level, and 1 if each is wholly methylated or unmethylated. Two
    calls of one cell then disagree with probability

    .. math:: 2 (1 - F)\, m (1 - m),

    however deeply it was read. The test is a quasi-likelihood ratio of one :math:`F` against two, with a mean for each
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
        The group to compare with, or `"rest"` for all other labelled cells.
    batch_key
        The column of `.obs` with batches. Both sides are weighted to the same mix of them.
    mask_var
        The variables to test, or the name of such a mask in `.var`. By default all.
    min_cells
        A variable is tested if this many cells of each side have a pair of calls in it.
    min_distance
        Only sites that lie this many bases apart make a pair, because calls on one read agree in any cell. Lower it
        for short regions. Without calls all counts are paired, and cells are compared with those of like depth.
    n_jobs
        Threads; by default all usable cores.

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
    min_cells, min_distance = (
        whole_number("min_cells", min_cells, minimum=2),
        whole_number("min_distance", min_distance),
    )
    variables = Variables.of(adata, mask_var)
    comparisons = plan_comparisons(adata, groupby, group, reference=reference, batch_key=batch_key, min_cells=min_cells)
    places = adata.var.iloc[variables.columns][[name for name in slots.COORDINATES if name in adata.var]]
    tables = []
    for comparison in comparisons:
        design = comparison.design
        if variables.calls is None:
            blocks = variables.count_blocks(comparison, partial(_test_counts, design), n_jobs, copies=N_DEPTHS)
        else:
            task = partial(_test_calls, design, min_distance)
            blocks = variables.call_blocks(comparison.calls(variables.calls), task, n_jobs)
        results = np.empty((len(design.contrasts), len(places), 7))
        for columns, block in blocks:
            results[:, columns] = block
        for name, result in zip(comparison.names, results, strict=True):
            if np.isnan(result[:, -1]).all():
                warn(
                    f"No variable has pairs of calls in {min_cells} cells of {name!r} and of its reference. "
                    "Use wider regions, or lower min_distance."
                )
            tables.append(places.assign(group=name, reference=str(reference), **_columns(result)))
    return pd.concat(tables)


def _test_calls(design: Design, min_distance: int, stripe: Stripe, regions: Intervals) -> np.ndarray:
    results = []
    for block in design.blocks(len(regions)):
        some = regions[block]
        tiles = stripe.calls.tiles(some.starts[0], some.ends.max())
        results.append(_test(design, pairs_of_calls(tiles, some, design.classes, min_distance)))
    return np.concatenate(results, axis=1)


def _test_counts(design: Design, tiles: Iterable[Tile], n_columns: int) -> np.ndarray:
    return _test(design, pairs_of_counts(tiles, n_columns, design.classes))


def _test(design: Design, sums: np.ndarray) -> np.ndarray:
    """Contrasts x regions x 7: both sides' cells, means and dispersions, then the score."""
    totals, results = add_up(sums, design.batches), []
    for contrast in design.contrasts:
        in_group = design.groups == contrast.group
        own = np.zeros_like(totals)
        own[design.batches[in_group]] = sums[in_group]
        sides = np.stack([own, totals - own]).reshape(2, -1, *sums.shape[2:])
        results.append(np.vstack(compare_dispersions(sides, design.min_cells)).T)
    return np.array(results)


def _columns(result: np.ndarray) -> dict[str, np.ndarray]:
    n_cells, means, dispersions, scores = result[:, :2].T, result[:, 2:4].T, result[:, 4:6].T, result[:, 6]
    by_side = {
        "dispersion": dispersions,
        "variance": np.nan_to_num(dispersions) * means * (1 - means),
        "mean": means,
        "n_cells": n_cells.astype(np.int64),
    }
    pvalues = normal_pvalues(scores)
    return {
        "difference": dispersions[0] - dispersions[1],
        **{
            f"{name}_{side}": both[i] for name, both in by_side.items() for i, side in enumerate(("group", "reference"))
        },
        "score": scores,
        "pvalue": pvalues,
        "qvalue": benjamini_hochberg(pvalues),
    }
