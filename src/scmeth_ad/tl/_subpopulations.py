"""Groups of cells, and modules of regions, from the mixture's memberships."""

import numpy as np
import pandas as pd
from anndata import AnnData

from .._data import slots
from .._data.mixture import Mixture
from .._data.record import record_step, writable
from .._data.selection import MaskVar, grouping_variables, name_order
from .._genome.chromosomes import SEX_AND_MITOCHONDRIAL, Names
from .._methods.mixture.latent_classes import find_groups, name_modules
from .._methods.mixture.shared_splits import MAX_REGIONS
from .._support.checks import whole_number
from .._support.docstrings import documented
from .._support.log import logger

_HELD_ENTRIES = 2**25
"""Cells x regions that are held at once, at up to 90 bytes each."""


@documented
def subpopulations(
    adata: AnnData,
    *,
    n_groups: int | None = None,
    max_groups: int = 30,
    mask_var: MaskVar = None,
    exclude_chroms: Names | None = SEX_AND_MITOCHONDRIAL,
    key: str = slots.MIXTURE,
    key_added: str = slots.SUBPOPULATION,
    copy: bool = False,
) -> AnnData | None:
    """Group the cells by the states that they share across subset-specific regions.

    A latent class model gives each group its own proportions of the states in each region, and weighs each
    membership by its certainty. Of regions that overlap only the most significant is used, and at most 2,000 in all;
    fewer above 16,000 cells. Cells that share no splits are one group. See :doc:`/methods/mixture`.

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
    exclude_chroms
        Chromosomes whose regions are not used, so that sex does not make groups; unless the data hold no others.
    key
        The mixture's `key_added`.
    key_added
        The column of `.obs` to write.
    $copy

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
    mixture = Mixture.of(adata, key)
    columns = mixture.columns(mask_var)
    columns = columns[grouping_variables(adata, exclude_chroms, None if mask_var is None else columns)[columns]]
    max_groups = whole_number("max_groups", max_groups)
    if n_groups is not None:
        n_groups = whole_number("n_groups", n_groups, maximum=adata.n_obs)
        if n_groups > 1 and not len(columns):
            raise ValueError("No region is subset specific, so the cells cannot be split. Choose some with mask_var=.")
    at_once = int(np.clip(_HELD_ENTRIES // adata.n_obs, 1, MAX_REGIONS))
    used, rows = mixture.best(columns, at_once), name_order(adata.obs_names)
    labels, certainty = find_groups(mixture.memberships(used, rows), n_groups, max_groups)
    n_found, modules = labels.max(initial=0) + 1, np.full(adata.n_vars, None, dtype=object)
    if n_found > 1:
        for some in np.split(columns, range(at_once, len(columns), at_once)):
            modules[some] = name_modules(mixture.memberships(some, rows), labels)
    logger.info("%s subpopulation(s), from %s separate regions.", n_found, f"{len(used):,}")

    result, back = writable(adata, copy=copy), np.argsort(rows)
    result.obs[key_added] = pd.Categorical.from_codes(labels[back], pd.Index(map(str, range(n_found)), dtype=object))
    result.obs[f"{key_added}_probability"] = certainty[back]
    result.uns.pop(f"{key_added}_colors", None)
    result.var[mixture.name("module")] = pd.Categorical(modules, pd.Series(modules, dtype=object).value_counts().index)
    record_step(result, mixture.name("subpopulations"), n_groups=n_groups, max_groups=max_groups, key_added=key_added)
    return result if copy else None
