"""Which regions split the cells, and who is on each side."""

from functools import partial
from numbers import Real
from typing import Literal

import numpy as np
from anndata import AnnData
from threadpoolctl import threadpool_limits

from .._calls.counting import cells_per_region, possible_windows
from .._data import slots
from .._data.calls import carries_calls, get_calls
from .._data.counts import count_unit
from .._data.evidence import METHODS, Method, estimate_discount, map_evidence, require_layer_memory
from .._data.layers import require_counts
from .._data.mixture import variable_places
from .._data.record import record_step, step_parameters, writable
from .._data.selection import MaskVar, chosen_variables, name_order, on_all_variables
from .._methods.mixture.em import Mixtures, Posteriors
from .._methods.mixture.evidence import Evidence, Results
from .._methods.mixture.shared_splits import ResidualSums, shared_pvalues
from .._methods.mixture.split_test import split_pvalues, split_statistics
from .._methods.multiple_testing import benjamini_hochberg
from .._support.checks import check_choice, check_probability, whole_number
from .._support.log import logger

_MOST_STATES = 20
_PUBLISHED_GAP = 0.1
_SHARED_FACTOR = 1.5
"""The price of a second test. The first uses under a third of its level."""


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
        method counts those outside `mask_var`, the windows that `variable_regions` scanned, and all windows if most
        were dropped and `.var` has their variances. Give it if you picked by variance in another way.
    n_jobs
        Threads; by default all usable cores.
    copy
        Return a new AnnData, and leave `adata` as it is.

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

    Examples
    --------
    >>> adata = scm.datasets.simulate(coverage=0.5)
    >>> scm.pp.region_counts(adata, adata.uns["truth"]["regions"])
    >>> scm.tl.beta_mixture(adata)
    >>> bool(adata.var["subset_specific"].mean() > 0.7)
    True
    """
    check_choice("method", method, METHODS)
    check_probability("alpha", alpha)
    choose = isinstance(n_states, str) and n_states == "auto"
    max_states = whole_number("max_states", max_states, minimum=2, maximum=_MOST_STATES)
    most = max_states if choose else whole_number("n_states, unless 'auto',", n_states, maximum=_MOST_STATES)
    min_cells = whole_number("min_cells", min_cells)
    n_tests = None if n_tests is None else whole_number("n_tests", n_tests)
    if not (isinstance(min_difference, Real) and 0 <= min_difference <= 1):
        raise ValueError(f"min_difference must be from 0 to 1, not {min_difference!r}.")
    require_counts(adata)
    columns = chosen_variables(adata, mask_var)
    require_layer_memory(adata, columns, "The memberships")

    discount = estimate_discount(adata, n_jobs=n_jobs) if method == "calibrated" else None
    fit = partial(_fit_regions, most, choose)
    table, layers, residuals = map_evidence(fit, adata, columns, discount, n_jobs=n_jobs, progress="Fitting mixtures")
    pvalues = table[slots.MIXTURE_OWN_PVALUE]
    if discount:
        with threadpool_limits(1):
            shared = shared_pvalues(
                residuals, variable_places(adata, columns), pvalues, name_order(adata.obs_names), discount
            )
        pvalues = np.fmin(pvalues, _SHARED_FACTOR * shared)
    table[slots.MIXTURE_PVALUE] = pvalues
    if n_tests is None:
        passed_over = _n_candidates(adata, n_jobs) - len(columns) if discount else 0
        n_tests = int((~np.isnan(pvalues)).sum()) + passed_over
    table[slots.MIXTURE_QVALUE] = qvalues = benjamini_hochberg(pvalues, n_tests)
    called = (
        (qvalues < alpha)
        & (table[slots.MIXTURE_N_CELLS] >= min_cells)
        & (table[slots.MIXTURE_DIFFERENCE] >= min_difference)
    )
    table[slots.SUBSET_SPECIFIC] = called if discount else called & (table[slots.MIXTURE_GAP] > _PUBLISHED_GAP)
    logger.info(
        "%s of %s variables are subset specific.", f"{table[slots.SUBSET_SPECIFIC].sum():,}", f"{len(columns):,}"
    )

    result = writable(adata, copy=copy)
    for name, values in table.items():
        (result.var if values.ndim == 1 else result.varm)[name] = on_all_variables(values, columns, adata.n_vars)
    result.layers.update(layers)
    if slots.MIXTURE_MODULE in result.var:
        del result.var[slots.MIXTURE_MODULE]
    record_step(
        result,
        "beta_mixture",
        n_states="auto" if choose else most,
        max_states=max_states if choose else None,
        method=method,
        alpha=alpha,
        min_cells=min_cells,
        min_difference=min_difference,
        n_tests=n_tests,
        **({"agreement": discount.agreement, "drift": discount.drift} if discount else {}),
    )
    return result if copy else None


def _n_candidates(adata: AnnData, n_jobs: int | None) -> int:
    """How many variables there were before any were dropped for their low variance."""
    if not carries_calls(adata):
        return adata.n_vars
    if scanned := step_parameters(adata, "variable_regions"):
        return max(adata.n_vars, int(scanned["n_windows"]))
    windows = step_parameters(adata, "window_counts")
    if not (windows and (slots.VARIANCE in adata.var or slots.CELL_VARIANCE in adata.var)):
        return adata.n_vars
    calls = get_calls(adata)
    candidates = possible_windows(calls, int(windows["size"]), int(windows["step"]), n_jobs=n_jobs)
    if 2 * adata.n_vars > len(candidates):
        return adata.n_vars
    n_cells = cells_per_region(calls, candidates, count_unit(adata), n_jobs=n_jobs)
    return max(adata.n_vars, int((n_cells >= max(2, windows["min_cells"])).sum()))


def _fit_regions(most: int, choose: bool, evidence: Evidence) -> Results:
    cells, credit = evidence.posteriors, evidence.credit
    n_cells = cells.n_cells
    fit_with = partial(cells.fit, width=most, published=credit is None)
    single = fit_with(1)
    fit = tested = fit_with(2 if choose else most)
    if choose:
        fit = fit_with(1)
        _choose_by_bic(cells, fit, tested, published=credit is None)
        tested.adopt(fit, fit.n_states > 2)
    residuals = None
    if credit:
        calls, discount = evidence.calls, credit.discount
        spread = float(np.hypot(discount.drift, discount.background))
        lrt = split_statistics(
            cells.indptr, calls.first, calls.stop, cells.successes, credit.weights, credit.levels, spread
        )
        pvalues = split_pvalues(lrt)
        sums, variances = evidence.residual_sums(credit)
        residuals = ResidualSums.of(cells.indptr, evidence.rows, sums, variances, discount.shifts[evidence.rows])
    else:
        from scipy.special import chdtrc

        lrt = np.where((n_cells > 1) & (most > 1), 2 * (tested.log_likelihood - single.log_likelihood), np.nan)
        pvalues = chdtrc(np.maximum(2 * tested.n_states - 2, 1), np.maximum(lrt, 0))

    states, probabilities, (sizes, sums, lowest, highest) = cells.memberships(fit, evidence.observed)
    occupied = sizes > 0
    split = occupied.sum(axis=1) > 1
    difference = fit.rates.max(axis=1, where=occupied, initial=0) - fit.rates.min(axis=1, where=occupied, initial=1)
    gaps = np.minimum.accumulate(lowest, axis=1)[:, :-1] - highest[:, 1:]
    norm = cells.log_norm()
    table = {
        slots.MIXTURE_N_CELLS: n_cells,
        slots.MIXTURE_N_STATES: fit.n_states,
        slots.MIXTURE_LRT: lrt,
        slots.MIXTURE_OWN_PVALUE: pvalues,
        slots.MIXTURE_BIC: fit.bic(n_cells) - 2 * norm,
        slots.MIXTURE_BIC_SINGLE: single.bic(n_cells) - 2 * norm,
        slots.MIXTURE_DIFFERENCE: np.where(split, difference, np.nan),
        slots.MIXTURE_GAP: np.where(split, gaps.min(axis=1, initial=np.inf), np.nan),
        slots.MIXTURE_CONVERGED: fit.converged,
        slots.MIXTURE_RATES: fit.rates,
        slots.MIXTURE_PROPORTIONS: fit.proportions,
        slots.MIXTURE_LEVELS: np.where(occupied, sums / np.maximum(sizes, 1), np.nan),
        slots.MIXTURE_SIZES: sizes.astype(np.int32),
    }
    return table, {slots.MIXTURE_STATE: states, slots.MIXTURE_PROBABILITY: probabilities}, residuals


def _choose_by_bic(cells: Posteriors, best: Mixtures, candidate: Mixtures, *, published: bool) -> None:
    """Improve `best` with two states and more. A region goes on while its last state earned half of its penalty."""
    n_cells, most = cells.n_cells, best.rates.shape[1]
    for n_states in range(2, most + 1):
        loss = candidate.bic(n_cells) - best.bic(n_cells)
        best.adopt(candidate, (loss < 0) & (n_cells >= n_states))
        going = loss < np.log(np.maximum(n_cells, 1))
        if n_states == most or not going.any():
            return
        candidate = cells.fit(n_states + 1, most, published=published, where=going)
