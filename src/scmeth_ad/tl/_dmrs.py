"""Differentially methylated regions of free width."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from anndata import AnnData

from .._data.calls import get_calls
from .._data.record import is_non_cpg
from .._genome.chromosomes import MAX_LENGTH, Genome
from .._methods.differential.design import N_RELABELLINGS
from .._methods.differential.dmr_scan import Dmrs, scan
from .._support.checks import whole_number
from .._support.log import warn
from ._comparison import REST, Groups, details_frame, plan_comparisons


def find_dmrs(
    adata: AnnData,
    groupby: str,
    *,
    group: Groups = None,
    reference: str | int = REST,
    sample_key: str | None = None,
    batch_key: str | None = None,
    size: int | Sequence[int] | None = None,
    min_cells: int = 3,
    adjust_global: bool = True,
    rng: int | np.random.Generator | None = 0,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    r"""Find regions where groups of cells differ in methylation. It works from the calls, and needs no variables.

    As in MethSCAn (Kremer et al. 2024), windows slide over the cells' residuals from a common baseline. A cell has
    the mean residual :math:`r` in a window, a weight :math:`w` that levels off with its coverage, and :math:`g = 1` if
    it is in the group. The score is

    .. math:: S = \sum w (g - \bar g) (r - \bar r),

    and its p-value is that of shuffling the labels: from the variance and skewness between the window's cells or,
    with up to 40 units, from relabellings of them, pooled over all windows. Regions grow from the best windows, site
    by site. A region has the p-value of that window, weighted in favour of large differences, and q-values count every
    window as a test and every region as one discovery.

    Parameters
    ----------
    adata
        Cells with calls.
    groupby
        The column of `.obs` with the groups. Cells without a label take no part.
    group
        The group to test, or several. By default each is, and one that is too small is left out with a warning.
    reference
        The group to compare with, or `"rest"` for all other labelled cells.
    sample_key
        The column of `.obs` with donors or replicates, which then are the units. A sample that holds both sides is
        compared with itself.
    batch_key
        The column of `.obs` with batches. Groups are compared within them.
    size
        The widths of the windows, in bases. Each moves by a third of its width.
        By default 1,200 and 2,400; for non-CpG methylation, 50,000 and 100,000.
    min_cells
        A window is tested if this many cells of each side cover it.
    adjust_global
        Call only differences beyond what the cells' global levels explain. Without this, groups with different global
        levels differ nearly everywhere.
    rng
        Seed for the relabellings.
    n_jobs
        Threads; by default all usable cores.

    Returns
    -------
    One row per candidate region (p at most 0.005), by group and then best first. Select on `qvalue`, which is
    adjusted within each group.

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
    `score`, `pvalue`, `qvalue`
        The score is signed, on the scale of a normal deviate.

    Examples
    --------
    >>> adata = scm.datasets.simulate()
    >>> dmrs = scm.tl.find_dmrs(adata, "cell_type", group="type_0")
    >>> len(dmrs.query("qvalue < 0.05")) > 10
    True
    """
    if size is None:
        size = (50_000, 100_000) if is_non_cpg(adata) else (1200, 2400)
    given = np.ravel(size).tolist() or [None]
    sizes = sorted({whole_number("size", width, minimum=20, maximum=MAX_LENGTH) for width in given})
    calls = get_calls(adata)
    comparisons = plan_comparisons(
        adata,
        groupby,
        group,
        reference=reference,
        sample_key=sample_key,
        batch_key=batch_key,
        min_cells=whole_number("min_cells", min_cells, minimum=2),
        n_relabellings=N_RELABELLINGS,
        rng=rng,
    )
    tables = []
    for comparison in comparisons:
        compared = comparison.calls(calls)
        residuals = comparison.residuals(compared, adjust_global=adjust_global, n_jobs=n_jobs)
        for name, dmrs in zip(comparison.names, scan(compared, residuals, sizes, n_jobs=n_jobs), strict=True):
            if not dmrs.n_windows:
                warn(f"No window is covered by {min_cells} cells of {name!r} and of its reference. Try a larger size.")
            tables.append(_table(dmrs, calls.genome, name, str(reference)))
    return pd.concat(tables, ignore_index=True)


def _table(dmrs: Dmrs, genome: Genome, group: str, reference: str) -> pd.DataFrame:
    places = dmrs.regions.to_frame(genome).reset_index(drop=True).assign(group=group, reference=reference)
    table = places.join(details_frame(dmrs.details))
    table = table.assign(score=dmrs.scores, pvalue=dmrs.pvalues, qvalue=dmrs.qvalues)
    return table.iloc[np.lexsort((-np.abs(dmrs.scores), dmrs.pvalues))]
