"""The variance of methylation between cells, beyond their sampling noise."""

import numpy as np
from anndata import AnnData

from .._data import slots
from .._data.mixture import METHODS, POSTERIORS, Method, layers_to_store, regions_of
from .._data.record import record_step, writable
from .._data.selection import MaskVar, chosen_variables, name_order, on_all_variables
from .._data.source import Source
from .._methods.mixture.variance import cell_variances
from .._support.checks import check_choice, whole_number
from .._support.docstrings import documented


@documented
def cell_variance(
    adata: AnnData,
    *,
    n_bootstrap: int = 1000,
    method: Method = "calibrated",
    mask_var: MaskVar = None,
    rng: int | np.random.Generator | None = 0,
    n_jobs: int | None = None,
    copy: bool = False,
) -> AnnData | None:
    r"""Estimate each variable's mean, and its variance between cells, by random effects.

    Luo et al. 2018 (doi:10.1371/journal.pcbi.1006034), after DerSimonian and Laird 1986. With the posterior means
    :math:`p` and variances :math:`q` of the :math:`J` covered cells, :math:`w = 1 / q` and
    :math:`w^* = 1 / (q + \tau^2)`:

    .. math::

        \tau^2 = \max\left(0, \frac{\sum w (p - \bar p)^2 - (J - 1)}{\sum w - \sum w^2 / \sum w}\right), \qquad
        \mu = \frac{\sum w^* p}{\sum w^*}, \qquad V = \frac{\sum w^{*2} q}{(\sum w^*)^2}

    Parameters
    ----------
    adata
        Cells x variables with count layers. If it has calls, the variables are counted from those.
    n_bootstrap
        Samples of the cells for the 95% intervals. 0 leaves the intervals NaN.
    method
        `"published"` is the above. `"calibrated"` does not count duplicates, agreement along reads, the places of a
        cell's reads or drift in global levels as variance between cells: see :doc:`/methods/mixture`.
    mask_var
        A mask, or the name of one in `.var`, of the variables to estimate. By default all.
    rng
        Seed or generator. A variable's interval does not depend on the order of cells, or on `mask_var`.
    $n_jobs
    $copy

    Returns
    -------
    `var["pooled_mean"]`
        :math:`\mu`; NaN without cells or outside `mask_var`.
    `var["cell_variance"]`, `["cell_variance_lower"]`, `["cell_variance_upper"]`
        :math:`\tau^2`; NaN below two cells.
    `var["pooled_mean_variance"]`, `["pooled_mean_variance_lower"]`, `["pooled_mean_variance_upper"]`
        :math:`V`, the paper's "variance". It is a sampling variance of the mean.
    `layers["posterior_mean"]`, `["posterior_variance"]`
        Sparse. Both are above 0 wherever the cell was observed, and absent elsewhere. On a store they are lazy.

    Examples
    --------
    >>> adata = scm.datasets.simulate(coverage=0.5)
    >>> scm.pp.region_counts(adata, adata.uns["truth"]["regions"])
    >>> scm.tl.cell_variance(adata)
    >>> bool((adata.var["cell_variance_lower"] > 0).mean() > 0.7)
    True
    """
    check_choice("method", method, METHODS)
    n_bootstrap = whole_number("n_bootstrap", n_bootstrap, minimum=0, maximum=1_000_000)
    seed = int(np.random.default_rng(rng).integers(2**62))
    source, columns = Source.of_variables(adata, n_jobs), chosen_variables(adata, mask_var)
    regions = regions_of(source, columns, method)
    table, layers = cell_variances(regions, n_bootstrap, seed, name_order(adata.obs_names))

    result = writable(adata, copy=copy)
    for name, values in table.items():
        result.var[name] = on_all_variables(values, columns, adata.n_vars)
    result.layers.update(layers_to_store(result, POSTERIORS, regions, columns, layers, [slots.POOLED_MEAN]))
    if method == "calibrated":
        source.keep_model(result)
    record_step(result, "cell_variance", n_bootstrap=n_bootstrap, method=method, seed=seed)
    return result if copy else None
