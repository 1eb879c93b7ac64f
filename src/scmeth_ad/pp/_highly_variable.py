"""Ranking variables by their variance between cells."""

import numpy as np
from anndata import AnnData

from .._data import slots
from .._data.counts import reduce_over_cells
from .._data.record import record_step, writable
from .._data.selection import has_coordinates
from .._genome.intervals import genomic_order
from .._methods.smallwood.rates import DOFS, Dof, variability, weighted_moments
from .._support.checks import check_choice, check_probability, whole_number


def highly_variable_sites(
    adata: AnnData,
    *,
    n_top: int = 1000,
    alpha: float = 0.05,
    min_cells: int = 5,
    dof: Dof = "effective",
    n_jobs: int | None = None,
    copy: bool = False,
) -> AnnData | None:
    r"""Mark the variables whose variance between cells has the highest lower bound.

    Smallwood et al. 2014 (doi:10.1038/nmeth.3035). With the rates :math:`r` and weights :math:`w` of
    :func:`~scmeth_ad.pp.rates`, :math:`W = \sum w` and :math:`W_2 = \sum w^2` over cells:

    .. math::

        \bar r = \frac{\sum w r}{W}, \qquad v = \frac{W}{W^2 - W_2} \sum w (r - \bar r)^2, \qquad
        \frac{d v}{\chi^2_{d, 1 - \alpha / 2}} \le \sigma^2 \le \frac{d v}{\chi^2_{d, \alpha / 2}}

    Parameters
    ----------
    adata
        Cells x variables with count layers.
    n_top
        How many variables to mark. Ties go by genomic order.
    alpha
        One minus the interval's confidence.
    min_cells
        Only variables that at least this many cells cover are ranked.
    dof
        The degrees of freedom :math:`d`: `"effective"` is :math:`W^2 / W_2 - 1`. The paper's text says :math:`W`
        (`"weight_sum"`) and its formula :math:`W / (W^2 - W_2)` (`"printed"`); neither gives a valid interval.
    n_jobs
        Threads; by default all usable cores.
    copy
        Return a new AnnData, and leave `adata` as it is.

    Returns
    -------
    Writes to `.var`: `n_cells`; `mean` and `mean_se` (NaN without cells); `variance`, `variance_lower` and
    `variance_upper` (NaN below two cells); `highly_variable`; and `highly_variable_rank` (from 0; NaN if not marked).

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
    moments = reduce_over_cells(weighted_moments, adata, n_jobs=n_jobs, progress="Variances")
    found = variability(moments, alpha=alpha, dof=dof)
    ranked = np.flatnonzero(found.n_cells >= max(2, min_cells))
    if not len(ranked):
        raise ValueError(
            f"No variable is covered by {max(2, min_cells)} cells; the most is {found.n_cells.max()}. "
            "A variance needs two cells. Lower min_cells, or use larger windows."
        )
    top = _top(adata, ranked, found.variance_lower[ranked], n_top)
    rank = np.full(adata.n_vars, np.nan)
    rank[top] = np.arange(len(top))

    result = writable(adata, copy=copy)
    for name, values in vars(found).items():
        result.var[name] = values
    result.var[slots.HIGHLY_VARIABLE] = ~np.isnan(rank)
    result.var[slots.HIGHLY_VARIABLE_RANK] = rank
    record_step(result, "highly_variable_sites", n_top=n_top, alpha=alpha, min_cells=min_cells, dof=dof)
    return result if copy else None


def _top(adata: AnnData, columns: np.ndarray, bounds: np.ndarray, n_top: int) -> np.ndarray:
    # Bounds that differ only by the order in which cells were added must tie.
    mantissa, exponent = np.frexp(bounds)
    score = -np.ldexp(mantissa.round(10), exponent)
    last = min(n_top, len(score)) - 1
    contenders = np.flatnonzero(score <= np.partition(score, last)[last])
    if has_coordinates(adata):
        contenders = contenders[genomic_order(adata.var.iloc[columns[contenders]])]
    return columns[contenders[np.argsort(score[contenders], kind="stable")[:n_top]]]
