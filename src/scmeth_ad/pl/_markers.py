"""Groups x their top regions."""

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure

from .._calls.count_matrix import merged_tile
from .._calls.counting import count_regions
from .._data import slots
from .._data.calls import get_calls
from .._data.counts import get_counts
from .._data.selection import groups_of, named_columns
from .._genome.intervals import Intervals, interval_names
from .._genome.tile import Tile
from .._support.checks import whole_number
from .._support.docstrings import documented
from ..get._markers import markers as marker_table
from ._colors import GAP, Annotation, category_colors, check_vmax, rate_limit
from ._heatmap import Side, heatmap
from ._style import finish

_DEPTH = 100  # rows to choose from for each that is shown


@documented
def markers(
    adata: AnnData,
    dmrs: pd.DataFrame | None = None,
    *,
    groupby: str | None = None,
    n_top: int = 5,
    key: str = slots.RANKING,
    min_cells: int = 1,
    vmax: float | None = None,
    ax: Axes | None = None,
    show: bool | None = None,
) -> Figure | None:
    """Plot each group's methylation in the top regions of all groups. Where a group has no data, it is grey.

    A group's level is the mean of its cells' methylated shares. Regions are taken in rank order, whatever their
    q-values, and one that overlaps a region already taken is passed over.

    Parameters
    ----------
    adata
        An AnnData after :func:`~scmeth_ad.tl.rank_regions_groups`, or one with calls if `dmrs` is given.
    dmrs
        A table from :func:`~scmeth_ad.tl.find_dmrs`, to show in place of the ranking.
    groupby
        The column of `.obs` with the groups. By default that of the ranking; needed with `dmrs`.
    n_top
        Regions for each group.
    key
        The ranking's key in `.uns`.
    min_cells
        A group with fewer cells in a region is grey there.
    vmax
        The top of the colour scale. By default 1, or less where all levels are low.
    ax
        Axes to draw the matrix in.
    $show

    Returns
    -------
    The Figure, unless it is shown.

    Examples
    --------
    >>> adata = scm.datasets.simulate()
    >>> dmrs = scm.tl.find_dmrs(adata, "cell_type")
    >>> figure = scm.pl.markers(adata, dmrs, groupby="cell_type", show=False)
    """
    n_top, min_cells = whole_number("n_top", n_top), whole_number("min_cells", min_cells)
    check_vmax(vmax)
    if dmrs is None:
        top = _top(marker_table(adata, key=key, n_top=_DEPTH * n_top), n_top)
        groupby = adata.uns[key]["params"]["groupby"] if groupby is None else groupby
        columns, places = np.unique(named_columns(adata, top["name"]), return_inverse=True)
        counts, names = get_counts(adata, columns), top["name"]
    elif groupby is None or not isinstance(dmrs, pd.DataFrame) or not {"group", *slots.COORDINATES} <= set(dmrs):
        raise ValueError("Pass a table from scm.tl.find_dmrs, and groupby=, the column of .obs that it compared.")
    else:
        top, calls = _top(dmrs, n_top), get_calls(adata)
        counts = count_regions(calls, Intervals.from_frame(top, calls.genome), "reads")[:2]
        places, names = np.arange(len(top)), interval_names(top)
    groups, colors = groups_of(adata, groupby), category_colors(adata, groupby)
    levels = _group_levels(merged_tile(*counts), groups, places.max() + 1, min_cells)[:, places]
    marked = Annotation("Marker of", to_rgba_array([colors.get(str(name), GAP) for name in top["group"]]), colors)
    rows = Side(groupby, list(colors))
    figure = heatmap(levels, rows, Side("", list(names), [marked]), ax=ax, vmax=vmax or rate_limit(levels))
    return finish(figure, show)


def _top(table: pd.DataFrame, n_top: int) -> pd.DataFrame:
    """The groups take turns to pick their best row that neither is nor overlaps one that has been picked."""
    if table.empty:
        raise ValueError("There is no region to show.")
    table = table.groupby("group", sort=False, observed=True).head(_DEPTH * n_top).reset_index(drop=True)
    groups, free, picked = pd.factorize(table["group"])[0], np.ones(len(table), dtype=bool), []
    for group in np.tile(np.arange(groups.max() + 1), min(n_top, len(table))):
        for row in np.flatnonzero(free & (groups == group))[:1]:
            picked.append(row)
            best = table.iloc[row]
            if "name" in table:
                free &= (table["name"] != best["name"]).to_numpy()
            if set(slots.COORDINATES) <= set(table):
                free &= ~((table.chrom == best.chrom) & (table.start < best.end) & (table.end > best.start)).to_numpy()
    return table.iloc[sorted(picked, key=lambda row: (groups[row], row))]


def _group_levels(counts: Tile, groups: pd.Categorical, n_regions: int, min_cells: int) -> np.ndarray:
    # Cells without a label go to a first row, which is dropped.
    places = (groups.codes.astype(np.int64)[counts.entry_rows] + 1) * n_regions + counts.keys
    size = (len(groups.categories) + 1) * n_regions
    n_cells, shares = (np.bincount(places, values, size).reshape(-1, n_regions)[1:] for values in (None, counts.share))
    return shares / np.where(n_cells >= min_cells, n_cells, np.nan)
