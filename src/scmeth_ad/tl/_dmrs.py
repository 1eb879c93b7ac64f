"""Regions of free width that differ between groups, or change along a variable."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from anndata import AnnData

from .._data import slots
from .._data.record import is_non_cpg
from .._data.source import Source
from .._genome.chromosomes import MAX_LENGTH
from .._genome.intervals import Intervals
from .._methods.differential.scan import default_sizes, scan
from .._support.checks import whole_number
from .._support.docstrings import documented
from .._support.log import warn
from ._comparison import Comparison, Covariates, Groups, Planner, tell_global_differences

TESTED = ["beyond_global", "score", "pvalue", "qvalue"]


@documented
def find_dmrs(
    adata: AnnData,
    groupby: str,
    *,
    group: Groups = None,
    reference: Groups = None,
    sample_key: str | None = None,
    batch_key: str | Sequence[str] | None = None,
    covariates: Covariates = None,
    size: int | Sequence[int] | None = None,
    min_cells: int = 3,
    adjust_global: bool = False,
    rng: int | np.random.Generator | None = 0,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    r"""Find regions where groups of cells differ in methylation. It works from the calls, and needs no variables.

    As in MethSCAn (Kremer et al. 2024), windows slide over the cells' residuals from a common baseline. A cell has
    the mean residual :math:`r` in a window, a weight :math:`w` that levels off with its coverage, and :math:`g = 1` if
    it is in the group. The score is

    .. math:: S = \sum w (g - \bar g) (r - \bar r),

    and its p-value is that of shuffling the labels: from the variance and skewness between the window's cells or,
    with up to 40 units, from relabellings of them, pooled over all windows. Regions grow from the best windows, to
    any width. A region has the p-value of that window, weighted in favour of large differences, and q-values hold for
    regions. The groups' global levels are compared too, and a clear difference is printed.

    Parameters
    ----------
    adata
        Cells with calls.
    groupby
        The column of `.obs` with the groups. Cells without a label take no part. For a measurement, such as age, use
        :func:`~scmeth_ad.tl.find_trends`.
    group
        The group to test, or several. By default each is, and one that is too small is left out with a warning.
    reference
        The group to compare with, or several that are taken together. By default all other labelled cells, as with
        `"rest"` if no group has that name.
    sample_key
        The column of `.obs` with donors or replicates, which then are the units. A sample that holds both sides is
        compared with itself.
    batch_key
        One or more columns of `.obs` with batches. Groups are compared within them.
    covariates
        Columns of `.obs` to allow for. Numbers enter as a line, and anything else as labels.
    size
        The widths of the windows, in bases. Each moves by a third of its width.
        By default six from 960 to 614,400; for non-CpG methylation, the widest three.
    min_cells
        A window is tested if this many cells of each side cover it.
    adjust_global
        Call only differences beyond what the cells' global levels explain. By default every difference is called.
    rng
        Seed for the relabellings.
    $n_jobs

    Returns
    -------
    One row per candidate region (p at most 0.005), by group and then best first. Select on `qvalue`, which is
    adjusted within each group. `attrs["global"][group]` has the `mean_group`, `mean_reference`, `difference` and
    `pvalue` of the global levels. The noise model is kept in `uns["scmeth"]`.

    `chrom`, `start`, `end`
        As in BED, from the first to the last site.
    `group`, `reference`
        What was compared.
    `difference`
        `mean_group - mean_reference`: negative where the group is less methylated.
    `mean_group`, `mean_reference`
        Weighted means of the units' methylated shares, within batches.
    `n_cells_group`, `n_cells_reference`, `n_sites_group`, `n_sites_reference`
        The cells that cover the region, and their covered sites added up.
    `beyond_global`
        Whether the cells' global levels fail to explain the difference.
    `score`, `pvalue`, `qvalue`
        The score is signed, on the scale of a normal deviate.

    Examples
    --------
    >>> adata = scm.datasets.simulate()
    >>> dmrs = scm.tl.find_dmrs(adata, "cell_type", group="type_0")
    >>> len(dmrs.query("qvalue < 0.05")) > 10
    True
    """
    source = Source.of_calls(adata, n_jobs)
    planner = Planner(
        adata, sample_key=sample_key, batch_key=batch_key, covariates=covariates, min_cells=min_cells, rng=rng
    )
    table = scanned(source, planner.groups(groupby, group, reference), size, adjust_global)
    return table[[*slots.COORDINATES, "group", "reference", "difference", *slots.DETAILS, *TESTED]]


def scanned(
    source: Source, comparisons: list[Comparison], size: int | Sequence[int] | None, adjust_global: bool
) -> pd.DataFrame:
    """All columns of the scan for all contrasts, with the tests of their global levels in `attrs["global"]`."""
    given = [] if size is None else np.ravel(size).tolist() or [None]
    given = sorted({whole_number("size", width, minimum=20, maximum=MAX_LENGTH) for width in given})
    tables = []
    levels = {name: row for each in comparisons for name, row in each.global_differences(source).items()}
    for comparison in comparisons:
        calls, observer = comparison.observed(source)
        sizes = given or default_sizes(calls.n_cells, non_cpg=is_non_cpg(source.adata))
        # Where global levels differ only by chance, so does what they explain.
        plain = np.array([not adjust_global and levels[name]["pvalue"] < 0.05 for name in comparison.names])
        results = scan(calls, observer, comparison.design, sizes, plain=plain, n_jobs=source.n_jobs)
        for name, (table, n_tests) in zip(comparison.names, results, strict=True):
            if not n_tests:
                warn(f"No window is covered by enough cells to test {name!r}. Try a larger size, or lower min_cells.")
            places = Intervals(table.pop("start").to_numpy(), table.pop("end").to_numpy()).to_frame(calls.genome)
            named = places.reset_index(drop=True).assign(group=name, reference=comparison.reference)
            tables.append(named.join(table.reset_index(drop=True)))
    advice = "Only differences beyond that are called." if adjust_global else "beyond_global marks what stands out."
    if is_non_cpg(source.adata) and not adjust_global:
        advice += " Outside CpG, failed conversion shifts it too, and can give broad calls that lack that mark."
    tell_global_differences(levels, advice)
    source.keep_model(source.adata)
    table = pd.concat(tables, ignore_index=True)
    table[slots.DETAILS[2:]] = table[slots.DETAILS[2:]].round().astype(np.int64)
    table.attrs["global"] = levels
    return table
