"""Counts added up over groups of cells."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.sparse import csr_matrix

from .._calls.base import index_tiles
from .._calls.counting import UNITS, Unit, in_unit
from .._calls.matrices import Piece, assemble
from .._calls.pooling import calls_of, pool_groups
from .._calls.stripes import Stripe, map_stripes
from .._data import slots
from .._data.calls import get_calls
from .._data.counts import count_unit, reduce_over_cells
from .._data.groups import crossed_rows
from .._data.layers import require_counts
from .._data.record import names_unchecked, settings, update_settings
from .._data.selection import groups_of
from .._genome.intervals import BYTES_PER_VARIABLE, Intervals, Region, parse_region
from .._genome.tile import Tile
from .._support.checks import check_choice
from .._support.docstrings import documented
from .._support.memory import require_memory

_DESCRIPTIVE = (*slots.COORDINATES, "name", "strand", "gene_id", "gene_type")
_BYTES_PER_ENTRY = 80  # the three sums, dense and sparse, and the rates
_SITES_ADVICE = "Pass a region, such as 'chr1', or write the sites to files with scm.io.write_coverage."


class _Pooled(NamedTuple):
    var: pd.DataFrame
    sums: list[csr_matrix]
    rate: np.ndarray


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
        var, sums, rate = _by_site(adata, list(groups.values()), region, unit, n_jobs)
    elif region is not None or unit not in (None, count_unit(adata)):
        raise ValueError(
            f"region= and unit= are for by='sites'. All variables are pooled, as they were counted: in "
            f"{count_unit(adata)}. Subset them, or count them again, first."
        )
    else:
        unit = count_unit(adata)
        var, sums, rate = _by_region(adata, list(groups.values()), n_jobs)
    obs = _describe_groups(adata, groups, keys)
    layers = dict(zip((slots.METHYLATED, slots.UNMETHYLATED, slots.N_CELLS), sums, strict=True))
    with names_unchecked():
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


def _by_region(adata: AnnData, groups: list[np.ndarray], n_jobs: int | None) -> _Pooled:
    require_counts(adata)
    what = f"{len(groups):,} groups x {adata.n_vars:,} regions"
    require_memory(_BYTES_PER_ENTRY * len(groups) * adata.n_vars, what, "Use fewer groups or regions.")
    task = partial(pool_groups, _group_of_cell(groups, adata.n_obs), len(groups))
    sums = reduce_over_cells(task, adata, n_jobs=n_jobs, progress="Pooling").transpose(1, 2, 0)
    var = adata.var[[name for name in _DESCRIPTIVE if name in adata.var]].copy()
    return _Pooled(var, [csr_matrix(layer) for layer in sums], _rate(sums))


def _group_of_cell(groups: list[np.ndarray], n_cells: int) -> np.ndarray:
    codes = np.full(n_cells, -1)
    for code, rows in enumerate(groups):
        codes[rows] = code
    return codes


def _rate(sums: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        return (sums[0] / (sums[0] + sums[1])).astype(np.float32)


def _by_site(
    adata: AnnData, groups: list[np.ndarray], region: Region | None, unit: Unit, n_jobs: int | None
) -> _Pooled:
    calls, codes = get_calls(adata), _group_of_cell(groups, adata.n_obs)
    span = (0, 2**62) if region is None else parse_region(region, calls.genome)
    task = partial(_pool_sites, codes[codes >= 0], len(groups), unit, *span)
    parts, n_sites = [], 0
    for part in map_stripes(task, calls_of(calls, np.flatnonzero(codes >= 0)), n_jobs=n_jobs, progress="Pooling"):
        parts.append(part)
        _require_room(len(groups), n_sites := n_sites + len(part[0]))
    keys, pieces, rates = zip(*parts, strict=True)
    columns = np.split(np.arange(n_sites), np.cumsum([len(own) for own in keys[:-1]]))
    sums = [
        assemble([(at, own[layer]) for at, own in zip(columns, pieces, strict=True)], (len(groups), n_sites), np.int64)
        for layer in range(3)
    ]
    sites = np.concatenate(keys)
    return _Pooled(Intervals(sites, sites + 1).to_frame(calls.genome), sums, np.hstack(rates))


def _require_room(n_groups: int, n_sites: int) -> None:
    n_bytes = n_sites * (BYTES_PER_VARIABLE + _BYTES_PER_ENTRY * n_groups)
    require_memory(n_bytes, f"{n_groups:,} groups x {n_sites:,} or more sites", _SITES_ADVICE)


def _pool_sites(
    group_of_cell: np.ndarray, n_groups: int, unit: Unit, start: int, stop: int, whole: Stripe
) -> tuple[np.ndarray, list[list[Piece]], np.ndarray]:
    """The stripe's covered sites in `[start, stop)`, the groups' three sums there, and their rates."""
    stripe = Stripe(whole.calls, max(start, whole.start), min(stop, whole.stop))

    def tiles() -> Iterator[Tile]:
        return (in_unit(tile, unit) for tile in (stripe.tiles() if stripe.start < stripe.stop else ()))

    index = index_tiles(tiles())
    _require_room(n_groups, len(index.keys))
    numbered = (replace(tile, keys=index.number(tile.keys)) for tile in tiles())
    sums = pool_groups(group_of_cell, n_groups, numbered, len(index.keys)).transpose(1, 2, 0)
    return index.keys, [[_as_piece(layer)] for layer in sums], _rate(sums)


def _as_piece(dense: np.ndarray) -> Piece:
    places = np.flatnonzero(dense != 0)
    firsts = np.arange(len(dense) + 1) * dense.shape[1]
    indptr = np.searchsorted(places, firsts)
    columns = places - np.repeat(firsts[:-1], np.diff(indptr))
    return Piece(np.arange(len(dense)), indptr, columns.astype(np.int32), dense.ravel()[places])
