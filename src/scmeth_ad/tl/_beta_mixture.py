"""Which regions split the cells, and who is on each side."""

from numbers import Real
from typing import Literal

import numpy as np
from anndata import AnnData

from .._data import slots
from .._data.mixture import METHODS, STATES, Method, Mixture, layers_to_store, regions_of, variable_places
from .._data.record import record_step, step_parameters, writable
from .._data.selection import (
    MaskVar,
    chosen_variables,
    grouping_variables,
    name_order,
    on_all_variables,
)
from .._data.source import Source
from .._genome.chromosomes import SEX_AND_MITOCHONDRIAL
from .._methods.mixture.fitting import call_regions, fit_mixtures
from .._support.checks import check_choice, check_key, check_probability, whole_number
from .._support.docstrings import documented
from .._support.log import logger

_MOST_STATES = 20


@documented
def beta_mixture(
    adata: AnnData,
    *,
    n_states: int | Literal["auto"] = 2,
    method: Method = "calibrated",
    mask_var: MaskVar = None,
    max_states: int = 5,
    alpha: float = 0.05,
    min_cells: int = 8,
    min_difference: float = 0.3,
    n_tests: int | None = None,
    key_added: str = slots.MIXTURE,
    n_jobs: int | None = None,
    copy: bool = False,
) -> AnnData | None:
    r"""Fit a mixture of methylation states to each variable, and call those that split the cells.

    Luo et al. 2018 (doi:10.1371/journal.pcbi.1006034). Cell :math:`j` has the posterior
    :math:`\mathrm{Beta}(a_j, b_j)` for its rate, and EM finds the rates :math:`\theta` and proportions :math:`\pi`
    of :math:`K` states that maximise

    .. math::

        L_K = \sum_j \log \sum_c \pi_c \, \mathrm{Beta}(\theta_c; a_j, b_j), \qquad
        \mathrm{BIC} = -2 L_K + (2K - 1) \log J

    A variable is subset specific if two states have cells and it passes `alpha`, `min_cells` and `min_difference`.
    See :doc:`/methods/mixture` for the test and its error rates.

    Parameters
    ----------
    adata
        Cells x variables with count layers. If it has calls, the variables are counted from those.
    n_states
        The number of states, or `"auto"` to choose it for each variable by BIC, from one up.
    method
        `"calibrated"` credits a cell only with the evidence that it has, given duplicates and agreement along reads,
        and tests for states beyond each site's own mean and the drift in cells' global levels. `"published"` gives
        the authors' results, including their rule that the gap exceeds 0.1; its p-values are far too small.
    mask_var
        A mask, or the name of one in `.var`, of the variables to fit. By default all.
    max_states
        The most states that `"auto"` tries.
    alpha
        The false discovery rate.
    min_cells
        The fewest cells that must cover a subset-specific variable.
    min_difference
        The least difference between the highest and the lowest rate among its states with cells.
    n_tests
        The number of variables that the fitted ones were picked from, for the q-values. By default the calibrated
        method counts all variables, or all windows that `window_counts` made or `variable_regions` scanned, whichever
        were dropped since. Give it if you picked by variance in another way, or kept windows only for their place.
    key_added
        Stands for `mixture` in the names below, so that fits can lie side by side. With another key, the call is
        `var[key_added + "_subset_specific"]`, and what reads the fit needs it as `key`.
    $n_jobs
    $copy

    Returns
    -------
    Variables that are not fitted or have no cell get NaN, 0 or False.

    `var["mixture_lrt"]`, `["mixture_pvalue"]`, `["mixture_qvalue"]`, `["subset_specific"]`
        The test against one state (NaN below two cells), and the call. `["mixture_own_pvalue"]` is that of
        `mixture_lrt` alone; the calibrated `mixture_pvalue` also asks whether the split is one that other regions make.
    `var["mixture_n_cells"]`, `["mixture_n_states"]`, `["mixture_converged"]`, `["mixture_bic"]`
        The fit. `["mixture_bic_single"]` is the BIC of one state.
    `var["mixture_difference"]`, `["mixture_gap"]`
        Highest minus lowest rate, and the least distance between the observed levels of neighbouring states' cells.
        NaN unless two states have cells.
    `varm["mixture_rates"]`, `["mixture_proportions"]`, `["mixture_levels"]`, `["mixture_sizes"]`
        For each state, highest rate first: its rate, its proportion, and its cells' mean observed level and number.
    `layers["mixture_state"]`, `["mixture_probability"]`
        Sparse: each cell's most probable state from 1, and its probability. Both are 0 where nothing was observed.
        On a store they are lazy.

    Examples
    --------
    >>> adata = scm.datasets.simulate(coverage=0.5)
    >>> scm.pp.region_counts(adata, adata.uns["truth"]["regions"])
    >>> scm.tl.beta_mixture(adata)
    >>> bool(adata.var["subset_specific"].mean() > 0.7)
    True
    """
    check_choice("method", method, METHODS)
    check_key("key_added", key_added)
    check_probability("alpha", alpha)
    choose = isinstance(n_states, str) and n_states == "auto"
    max_states = whole_number("max_states", max_states, minimum=2, maximum=_MOST_STATES)
    most = max_states if choose else whole_number("n_states, unless 'auto',", n_states, maximum=_MOST_STATES)
    min_cells = whole_number("min_cells", min_cells)
    n_tests = None if n_tests is None else whole_number("n_tests", n_tests)
    if not (isinstance(min_difference, Real) and 0 <= min_difference <= 1):
        raise ValueError(f"min_difference must be from 0 to 1, not {min_difference!r}.")
    source, columns = Source.of_variables(adata, n_jobs), chosen_variables(adata, mask_var)
    regions, published = regions_of(source, columns, method), method == "published"
    places, may_guide = variable_places(adata, columns), grouping_variables(adata, SEX_AND_MITOCHONDRIAL)[columns]
    table, layers = fit_mixtures(regions, most, places, may_guide, name_order(adata.obs_names), choose=choose)
    if n_tests is None:
        passed_over = 0 if published else _n_candidates(adata) - len(columns)
        n_tests = int((~np.isnan(table["pvalue"])).sum()) + passed_over
    table["qvalue"], called = call_regions(table, n_tests, alpha, min_cells, min_difference, published=published)
    logger.info("%s of %s variables are subset specific.", f"{called.sum():,}", f"{len(columns):,}")

    result = writable(adata, copy=copy)
    mixture = Mixture(result, key_added)
    for name, values in (table | {slots.SUBSET_SPECIFIC: called}).items():
        frame = result.var if values.ndim == 1 else result.varm
        frame[mixture.name(name)] = on_all_variables(values, columns, adata.n_vars)
    stored = layers_to_store(result, STATES, regions, columns, layers, mixture.state_slots)
    result.layers.update({name: stored[layer] for layer, name in mixture.layer_names.items()})
    if not published:
        source.keep_model(result)
    if mixture.name("module") in result.var:
        del result.var[mixture.name("module")]
    record_step(
        result,
        mixture.name("beta_mixture"),
        n_states="auto" if choose else most,
        max_states=max_states if choose else None,
        method=method,
        alpha=alpha,
        min_cells=min_cells,
        min_difference=min_difference,
        n_tests=n_tests,
    )
    return result if copy else None


def _n_candidates(adata: AnnData) -> int:
    """How many variables there were before any were picked or dropped."""
    made = (step_parameters(adata, step).get("n_windows", 0) for step in ("window_counts", "variable_regions"))
    return int(max(adata.n_vars, *made))
