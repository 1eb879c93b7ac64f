"""Counts added up over groups of cells."""

from collections.abc import Sequence
from functools import partial
from typing import Literal

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.sparse import csr_matrix

from .._calls.counting import UNITS, Unit
from .._calls.pooling import Pool, calls_of, pool_groups, pool_stripe
from .._calls.stripes import Stripe, map_stripes
from .._data import slots
from .._data.calls import get_calls
from .._data.counts import count_unit, reduce_over_cells
from .._data.groups import crossed_rows
from .._data.layers import require_counts
from .._data.record import settings, update_settings
from .._data.selection import groups_of
from .._genome.intervals import BYTES_PER_VARIABLE, Intervals, Region, parse_region
from .._genome.sites import SiteIndex
from .._support.checks import check_choice
from .._support.docstrings import documented
from .._support.memory import require_memory

_DESCRIPTIVE = (*slots.COORDINATES, "name", "strand", "gene_id", "gene_type")
_BYTES_PER_ENTRY = 80  # the three sums, dense and sparse, and the rates
_SITES_ADVICE = "Pass a region, such as 'chr1', or write the sites to files with scm.io.write_coverage."


@documented
def pseudobulk(
    adata: AnnData,
    groupby: str | Sequence[str] | None = None,
    *,
    by: Literal["regions", "sites"] | None = None,
    region: Region | None = None,
    unit: Unit | None = None,
    n_jobs: int | None = None,
) -> AnnData:
    """Add up the counts of each group of cells.

    Parameters
    ----------
    adata
        Cells with calls or with count layers.
    groupby
        The column of `.obs` that holds the groups, or several columns, whose labels are joined by `_`. Cells that
        lack a label are left out. By default all cells are one group, `all_cells`.
    by
        `"regions"` pools the present variables, and `"sites"` the calls at each site that a group covers. By default
        the variables if there are any and no `region` is given, or else the sites.
    region
        Only the sites in `"chr1"`, `"chr1:1000-2000"` or `("chr1", 1000, 2000)`; 0-based and half-open.
    unit
        For sites: `"reads"`, the default, adds reads; `"sites"` gives each cell one vote, by the majority of its
        reads. Regions are pooled in the unit in which they were counted.
    $n_jobs

    Returns
    -------
    A new AnnData of groups x regions or sites, in memory. `.obs` has each group's size, `n_cells`, and the
    cells' columns that are constant within every group, such as a donor's age. The sparse
    `layers["methylated"]` and `["unmethylated"]` are the sums, and `layers["n_cells"]` the cells that cover the
    variable. `layers["rate"]` and `X` are `methylated / (methylated + unmethylated)`, NaN where no cell does.

    Examples
    --------
    >>> pooled = scm.get.pseudobulk(scm.datasets.simulate(), "cell_type", region="chr1:0-50000")
    >>> list(pooled.obs_names)
    ['type_0', 'type_1', 'type_2']
    """
    context = settings(adata).get(slots.CONTEXT)
    check_choice("by", by, (None, "regions", "sites"))
    check_choice("unit", unit, (None, *UNITS))
    keys = [groupby] if isinstance(groupby, str) else list(dict.fromkeys(() if groupby is None else groupby))
    groups = crossed_rows(adata, keys)
    if by == "sites" or (by is None and (region is not None or not adata.n_vars)):
        unit = unit or "reads"
        var, sums = _by_site(adata, list(groups.values()), region, unit, n_jobs)
    elif region is not None or unit not in (None, count_unit(adata)):
        raise ValueError(
            f"region= and unit= are for by='sites'. All variables are pooled, as they were counted: in "
            f"{count_unit(adata)}. Subset them, or count them again, first."
        )
    else:
        unit = count_unit(adata)
        var, sums = _by_region(adata, list(groups.values()), n_jobs)
    total = sums[0] + sums[1]
    rate = (sums[0] / np.where(total > 0, total, np.nan)).astype(np.float32)
    obs = _describe_groups(adata, groups, keys)
    layers = dict(zip((slots.METHYLATED, slots.UNMETHYLATED, slots.N_CELLS), map(csr_matrix, sums), strict=True))
    result = AnnData(rate.copy(), obs=obs, var=var, layers={**layers, slots.RATE: rate})
    update_settings(result, {slots.CONTEXT: context, slots.UNIT: unit})
    return result


def _describe_groups(adata: AnnData, groups: dict[str, np.ndarray], keys: list[str]) -> pd.DataFrame:
    firsts, sizes = [rows[0] for rows in groups.values()], [len(rows) for rows in groups.values()]
    members, leaders = np.concatenate(list(groups.values())), np.repeat(firsts, sizes)
    codes = {name: pd.factorize(values.astype(str))[0] for name, values in adata.obs.items() if name not in keys}
    constant = [name for name, of_cell in codes.items() if (of_cell[members] == of_cell[leaders]).all()]
    labels = {key: groups_of(adata, key)[firsts].remove_unused_categories() for key in keys}
    others = {name: adata.obs[name].array[firsts] for name in constant}
    return pd.DataFrame({**labels, **others, slots.N_CELLS: sizes}, index=pd.Index(list(groups), dtype=str))


def _by_region(adata: AnnData, groups: list[np.ndarray], n_jobs: int | None) -> tuple[pd.DataFrame, np.ndarray]:
    require_counts(adata)
    what = f"{len(groups):,} groups x {adata.n_vars:,} regions"
    require_memory(_BYTES_PER_ENTRY * len(groups) * adata.n_vars, what, "Use fewer groups or regions.")
    codes = np.full(adata.n_obs, -1)
    for code, rows in enumerate(groups):
        codes[rows] = code
    sums = reduce_over_cells(partial(pool_groups, codes, len(groups)), adata, n_jobs=n_jobs, progress="Pooling")
    return adata.var[[name for name in _DESCRIPTIVE if name in adata.var]].copy(), sums.transpose(1, 2, 0)


def _by_site(
    adata: AnnData, groups: list[np.ndarray], region: Region | None, unit: Unit, n_jobs: int | None
) -> tuple[pd.DataFrame, np.ndarray]:
    calls = get_calls(adata)
    task = (
        partial(pool_stripe, unit)
        if region is None
        else partial(_pool_within, unit, *parse_region(region, calls.genome))
    )

    def require_room(n_sites: int) -> None:
        n_bytes = n_sites * (BYTES_PER_VARIABLE + _BYTES_PER_ENTRY * len(groups))
        require_memory(n_bytes, f"{len(groups):,} groups x {n_sites:,} or more sites", _SITES_ADVICE)

    pools = []
    for code, rows in enumerate(groups):
        n_sites = 0
        for pool in map_stripes(task, calls_of(calls, rows), n_jobs=n_jobs, progress="Pooling"):
            pools.append((code, pool))
            require_room(n_sites := n_sites + len(pool.keys))
    index = SiteIndex(np.concatenate([pool.keys for _, pool in pools]))
    require_room(len(index.keys))
    sums = np.zeros((3, len(groups), len(index.keys)), dtype=np.int64)
    for code, pool in pools:
        sums[:, code, index.number(pool.keys)] = pool[1:]
    return Intervals(index.keys, index.keys + 1).to_frame(calls.genome), sums


def _pool_within(unit: Unit, start: int, stop: int, stripe: Stripe) -> Pool:
    start, stop = max(start, stripe.start), min(stop, stripe.stop)
    return pool_stripe(unit, Stripe(stripe.calls, start, stop)) if start < stop else Pool(*np.empty((4, 0), np.int64))
