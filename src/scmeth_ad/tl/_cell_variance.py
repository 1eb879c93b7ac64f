"""The variance of methylation between cells, beyond their sampling noise."""

from functools import partial

import numpy as np
from anndata import AnnData

from .._data import slots
from .._data.evidence import METHODS, Method, estimate_discount, map_evidence, require_layer_memory
from .._data.layers import require_counts
from .._data.record import record_step, writable
from .._data.selection import MaskVar, chosen_variables, on_all_variables
from .._methods.mixture.evidence import Credit, Evidence, Results
from .._methods.mixture.posterior import posterior_moments
from .._methods.mixture.random_effects import Effects, random_effects
from .._support.checks import check_choice, whole_number

_COLUMNS = [
    slots.POOLED_MEAN,
    *(name + end for name in (slots.CELL_VARIANCE, slots.POOLED_MEAN_VARIANCE) for end in ("", "_lower", "_upper")),
]
_EVEN_READS = 10
"""Well above so many independent reads, cells weigh alike."""
_LEAST_GAIN = 0.1
_LARGEST_VARIANCE = 0.25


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
    n_jobs
        Threads; by default all usable cores.
    copy
        Return a new AnnData, and leave `adata` as it is.

    Returns
    -------
    `var["pooled_mean"]`
        :math:`\mu`; NaN without cells or outside `mask_var`.
    `var["cell_variance"]`, `["cell_variance_lower"]`, `["cell_variance_upper"]`
        :math:`\tau^2`; NaN below two cells.
    `var["pooled_mean_variance"]`, `["pooled_mean_variance_lower"]`, `["pooled_mean_variance_upper"]`
        :math:`V`, the paper's "variance". It is a sampling variance of the mean.
    `layers["posterior_mean"]`, `["posterior_variance"]`
        Sparse. Both are above 0 wherever the cell was observed, and absent elsewhere.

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
    require_counts(adata)
    columns = chosen_variables(adata, mask_var)
    require_layer_memory(adata, columns, "The posteriors")
    discount = estimate_discount(adata, n_jobs=n_jobs) if method == "calibrated" else None
    estimate = partial(_estimate_regions, n_bootstrap, seed)
    table, layers, _ = map_evidence(estimate, adata, columns, discount, n_jobs=n_jobs, progress="Variances")

    result = writable(adata, copy=copy)
    for name, values in table.items():
        result.var[name] = on_all_variables(values, columns, adata.n_vars)
    result.layers.update(layers)
    record_step(result, "cell_variance", n_bootstrap=n_bootstrap, method=method, seed=seed)
    return result if copy else None


def _estimate_regions(n_bootstrap: int, seed: int, evidence: Evidence) -> Results:
    cells = evidence.posteriors
    mean, variance = posterior_moments(cells.successes, cells.failures)
    if evidence.credit:
        effects = _calibrated_effects(evidence, evidence.credit)
    else:
        effects = Effects(1 / variance, mean, variance, np.ones(len(mean)), mean, variance)
    estimates = random_effects(cells.indptr, effects, n_bootstrap, seed)
    if evidence.credit:
        estimates = np.column_stack([estimates[:, 0], np.minimum(estimates[:, 1:], _LARGEST_VARIANCE)])
    layers = {slots.POSTERIOR_MEAN: mean.astype(np.float32), slots.POSTERIOR_VARIANCE: variance.astype(np.float32)}
    return dict(zip(_COLUMNS, estimates.T, strict=True)), layers, None


def _calibrated_effects(evidence: Evidence, credit: Credit) -> Effects:
    cells = evidence.posteriors
    reads = cells.successes + cells.failures
    sums, variances = evidence.residual_sums(credit)
    level = (cells.per_region(np.add, cells.successes) + 0.5) / (cells.per_region(np.add, reads) + 1)
    return Effects(
        weight=reads**2 / (1 + reads / _EVEN_READS) ** 2,
        deviation=sums / reads,
        noise=(variances + (credit.discount.drift * variances) ** 2) / reads**2,
        # A site's variance over all cells already holds the variance between them, which is all that one read shows.
        gain=np.maximum(1 - 1 / reads, _LEAST_GAIN),
        level=cells.successes / reads,
        level_variance=np.repeat(level * (1 - level), cells.n_cells) / reads,
    )
