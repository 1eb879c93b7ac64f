"""Ranking variables by their variance between cells."""

import numpy as np
from anndata import AnnData

from .._data import slots
from .._data.counts import reduce_over_cells
from .._data.mixture import METHODS, Method, regions_of
from .._data.record import record_step, writable
from .._data.selection import grouping_variables, has_coordinates
from .._data.source import Source
from .._genome.chromosomes import SEX_AND_MITOCHONDRIAL, Genome, Names
from .._genome.intervals import Intervals, genomic_order
from .._methods.mixture.variance_score import variance_scores
from .._methods.selection import best_apart
from .._methods.smallwood.rates import DOFS, Dof, variability, weighted_moments
from .._support.checks import check_choice, check_probability, whole_number
from .._support.docstrings import documented


@documented
def highly_variable_sites(
    adata: AnnData,
    *,
    n_top: int = 1000,
    method: Method = "calibrated",
    alpha: float = 0.05,
    min_cells: int = 5,
    dof: Dof = "effective",
    exclude_chroms: Names | None = SEX_AND_MITOCHONDRIAL,
    n_jobs: int | None = None,
    copy: bool = False,
) -> AnnData | None:
    r"""Mark the variables in which cells differ most.

    Each variable is described as by Smallwood et al. 2014 (doi:10.1038/nmeth.3035). With the rates
    :math:`r = (m + 1) / (n + 2)` and weights :math:`w = n / (r (1 - r))`, :math:`W = \sum w` and
    :math:`W_2 = \sum w^2` over cells:

    .. math::

        \bar r = \frac{\sum w r}{W}, \qquad v = \frac{W}{W^2 - W_2} \sum w (r - \bar r)^2, \qquad
        \frac{d v}{\chi^2_{d, 1 - \alpha / 2}} \le \sigma^2 \le \frac{d v}{\chi^2_{d, \alpha / 2}}

    That variance includes sampling noise, so by default the ranking uses another. See :doc:`/methods/smallwood`.

    Parameters
    ----------
    adata
        Cells x variables with count layers.
    n_top
        The most variables to mark. Ties go by genomic order.
    method
        `"calibrated"` ranks by the variance beyond noise of :func:`~scmeth_ad.tl.cell_variance`, weighted by how
        well the cells cover the variable, and passes over one that overlaps a better one. `"published"` ranks by
        `variance_lower`, and marks overlapping variables too.
    alpha
        One minus the interval's confidence.
    min_cells
        Only variables that at least this many cells cover are ranked.
    dof
        The degrees of freedom :math:`d`: `"effective"` is :math:`W^2 / W_2 - 1`. The paper's text says :math:`W`
        (`"weight_sum"`) and its formula :math:`W / (W^2 - W_2)` (`"printed"`); neither gives a valid interval.
    exclude_chroms
        Chromosomes that are not ranked, so that sex does not group the cells; unless the data hold no others. The
        published method excludes only what you name.
    $n_jobs
    $copy

    Returns
    -------
    Writes to `.var`: `n_cells`; `mean` and `mean_se` (NaN without cells); `variance`, `variance_lower` and
    `variance_upper` (NaN below two cells); `highly_variable_score`, which was ranked; `highly_variable`; and
    `highly_variable_rank` (from 0; NaN if not marked).

    Examples
    --------
    >>> adata = scm.datasets.simulate()
    >>> scm.pp.window_counts(adata)
    >>> scm.pp.highly_variable_sites(adata, n_top=100)
    >>> int(adata.var["highly_variable"].sum())
    100
    """
    n_top, min_cells = whole_number("n_top", n_top), whole_number("min_cells", min_cells, minimum=0)
    check_probability("alpha", alpha)
    check_choice("dof", dof, DOFS)
    check_choice("method", method, METHODS)
    published = method == "published"
    if published and exclude_chroms is SEX_AND_MITOCHONDRIAL:
        exclude_chroms = None
    moments = reduce_over_cells(weighted_moments, adata, n_jobs=n_jobs, progress="Variances")
    found = variability(moments, alpha=alpha, dof=dof)
    ranked = np.flatnonzero(found.n_cells >= max(2, min_cells))
    if not len(ranked):
        raise ValueError(
            f"No variable is covered by {max(2, min_cells)} cells; the most is {found.n_cells.max()}. "
            "A variance needs two cells. Lower min_cells, or use larger windows."
        )
    ranked, scores = ranked[grouping_variables(adata, exclude_chroms, ranked)[ranked]], found.variance_lower
    if not published:
        source = Source.of_variables(adata, n_jobs)
        scores = variance_scores(regions_of(source, np.arange(adata.n_vars), method), source.model)
    values = np.where(np.isnan(scores), -np.inf, scores)[ranked]
    if not published and has_coordinates(adata):
        var = adata.var[slots.COORDINATES].iloc[ranked]
        apart = np.sort(best_apart(Intervals.from_frame(var, Genome.of(var["chrom"].unique())), values))
        ranked, values = ranked[apart], values[apart]
    top = _top(adata, ranked, values, n_top)
    rank = np.full(adata.n_vars, np.nan)
    rank[top] = np.arange(len(top))

    result = writable(adata, copy=copy)
    for name, values in vars(found).items():
        result.var[name] = values
    result.var[slots.HIGHLY_VARIABLE_SCORE] = scores
    result.var[slots.HIGHLY_VARIABLE] = ~np.isnan(rank)
    result.var[slots.HIGHLY_VARIABLE_RANK] = rank
    if not published:
        source.keep_model(result)
    record_step(result, "highly_variable_sites", n_top=n_top, method=method, alpha=alpha, min_cells=min_cells, dof=dof)
    return result if copy else None


def _top(adata: AnnData, columns: np.ndarray, values: np.ndarray, n_top: int) -> np.ndarray:
    # Bounds that differ only by the order in which cells were added must tie.
    mantissa, exponent = np.frexp(values)
    score = -np.ldexp(mantissa.round(10), exponent)
    last = min(n_top, len(score)) - 1
    contenders = np.flatnonzero(score <= np.partition(score, last)[last])
    if has_coordinates(adata):
        contenders = contenders[genomic_order(adata.var.iloc[columns[contenders]])]
    return columns[contenders[np.argsort(score[contenders], kind="stable")[:n_top]]]
