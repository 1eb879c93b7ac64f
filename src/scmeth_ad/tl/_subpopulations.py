"""Groups of cells, and modules of regions, from the mixture's memberships."""

import numpy as np
import pandas as pd
from anndata import AnnData
from threadpoolctl import threadpool_limits

from .._data import slots
from .._data.mixture import mixture_columns, read_memberships, variable_places
from .._data.record import record_step, writable
from .._data.selection import MaskVar, name_order
from .._methods.mixture.components import best_apart
from .._methods.mixture.latent_classes import Memberships, find_groups
from .._support.checks import whole_number
from .._support.log import logger

_MAX_REGIONS = 2000
_MODULE_PVALUE = 0.01


def subpopulations(
    adata: AnnData,
    *,
    n_groups: int | None = None,
    max_groups: int = 30,
    mask_var: MaskVar = None,
    key_added: str = slots.SUBPOPULATION,
    copy: bool = False,
) -> AnnData | None:
    """Group the cells by the states that they share across subset-specific regions.

    A latent class model gives each group its own proportions of the states in each region, and weighs each
    membership by its certainty. Of regions that overlap only the most significant is used, and at most 2,000 in all.
    Cells that share no splits are one group. See :doc:`/methods/mixture`.

    Parameters
    ----------
    adata
        The result of :func:`~scmeth_ad.tl.beta_mixture`.
    n_groups
        The number of groups to fit. By default it is chosen by BIC.
    max_groups
        The most groups that are tried.
    mask_var
        A mask, or the name of one in `.var`, of the regions to use. By default the subset-specific ones.
    key_added
        The column of `.obs` to write.
    copy
        Return a new AnnData, and leave `adata` as it is.

    Returns
    -------
    `obs[key_added]`, `obs[key_added + "_probability"]`
        The group, from `"0"` for the largest, and its probability. Where there are several groups, a cell that covers
        none of the regions has none.
    `var["mixture_module"]`
        Regions that split the groups alike, named by the smaller side, such as `"1+2 low"`. It is missing where a
        region was not used or its states do not follow the groups.

    Examples
    --------
    >>> adata = scm.datasets.simulate(n_types=2, coverage=0.5)
    >>> scm.pp.window_counts(adata)
    >>> scm.tl.beta_mixture(adata)
    >>> scm.tl.subpopulations(adata)
    >>> list(adata.obs["subpopulation"].cat.categories)
    ['0', '1']
    """
    columns = mixture_columns(adata, mask_var)
    max_groups = whole_number("max_groups", max_groups)
    if n_groups is not None:
        n_groups = whole_number("n_groups", n_groups, maximum=adata.n_obs)
        if n_groups > 1 and not len(columns):
            raise ValueError("No region is subset specific, so the cells cannot be split. Choose some with mask_var=.")
    pvalues = adata.var[slots.MIXTURE_PVALUE].fillna(1).to_numpy()[columns]
    used = columns[best_apart(variable_places(adata, columns), pvalues, _MAX_REGIONS)]
    rows = name_order(adata.obs_names)
    memberships = read_memberships(adata, used, rows)
    with threadpool_limits(1):
        probabilities = find_groups(memberships, n_groups, max_groups)

    labels = probabilities.argmax(axis=1)
    informed = np.bincount(memberships.cells, minlength=adata.n_obs) > 0
    sizes = np.bincount(labels[informed], minlength=probabilities.shape[1])
    n_found = max(1, int(np.count_nonzero(sizes)))
    labels = np.argsort(np.argsort(-sizes, kind="stable"))[labels]
    labels = np.where(informed, labels, -1) if n_found > 1 else np.zeros_like(labels)
    certainty = np.where(labels < 0, np.nan, probabilities.max(axis=1))
    modules = np.full(adata.n_vars, None, dtype=object)
    if n_found > 1:
        modules[columns] = _modules(read_memberships(adata, columns, rows), labels, n_found)
    logger.info("%s subpopulation(s), from %s separate regions.", n_found, f"{len(used):,}")

    result, back = writable(adata, copy=copy), np.argsort(rows)
    result.obs[key_added] = pd.Categorical.from_codes(labels[back], pd.Index(map(str, range(n_found)), dtype=object))
    result.obs[f"{key_added}_probability"] = certainty[back]
    result.uns.pop(f"{key_added}_colors", None)
    result.var[slots.MIXTURE_MODULE] = pd.Categorical(modules, pd.Series(modules, dtype=object).value_counts().index)
    record_step(result, "subpopulations", n_groups=n_groups, max_groups=max_groups, key_added=key_added)
    return result if copy else None


def _modules(memberships: Memberships, labels: np.ndarray, n_groups: int) -> list[str | None]:
    """Name each region by the cut through the groups, in the order of their levels, that explains it best."""
    from scipy.special import chdtrc

    known = labels[memberships.cells] >= 0
    places = (memberships.regions * n_groups + labels[memberships.cells])[known]
    deviations = memberships.deviations()[known]
    counts, sums, squares = (
        np.bincount(places, deviations**power, len(memberships.rates) * n_groups).reshape(-1, n_groups)
        for power in range(3)
    )
    order = np.argsort(sums / (counts + 1), axis=1, kind="stable")
    n_below, below = (np.take_along_axis(values, order, axis=1).cumsum(axis=1) for values in (counts, sums))
    n_cells, total = np.maximum(n_below[:, -1:], 1), below[:, -1:]
    explained = (below - n_below * total / n_cells) ** 2 * n_cells / np.maximum(n_below * (n_cells - n_below), 1)
    variance = np.maximum(squares.sum(axis=1) / n_cells[:, 0] - (total / n_cells)[:, 0] ** 2, 1e-12)
    cuts = explained[:, :-1].argmax(axis=1)
    follows = chdtrc(1, explained.max(axis=1) / variance) < _MODULE_PVALUE / (n_groups - 1)
    sizes = np.bincount(labels[labels >= 0])

    def name(groups: np.ndarray, cut: int) -> str:
        low, high = groups[: cut + 1], groups[cut + 1 :]
        side, word = (low, "low") if sizes[low].sum() <= sizes[high].sum() else (high, "high")
        return f"{'+'.join(map(str, sorted(side)))} {word}"

    return [name(groups, cut) if ok else None for groups, cut, ok in zip(order, cuts, follows, strict=True)]
