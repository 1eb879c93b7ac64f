"""Dendrograms of cells, variables and groups."""

from collections.abc import Sequence

import numpy as np
from anndata import AnnData
from matplotlib.axes import Axes

from .._data import slots
from .._data.layers import require_counts
from .._data.selection import MaskVar, variable_or_all
from .._support.checks import check_choice
from .._support.docstrings import documented
from ..tl._dendrogram import Axis, tree_of
from ._colors import Annotation
from ._heatmap import BAR, BAR_STEP, Side, draw_bar, draw_tree
from ._keys import draw_keys, keys_width
from ._style import PAGE_WIDTH, beside, counted, finish, label, name_ticks, panel, text_inches, tidy
from ._trees import SUBSAMPLE, bars_for, cells_title, has_tree, sample_cells

_HEIGHT = 2.2


@documented
def dendrogram(
    adata: AnnData,
    *,
    axis: Axis = "obs",
    groupby: str | None = None,
    color: str | Sequence[str] | None = None,
    mask_var: MaskVar = None,
    max_cells: int = SUBSAMPLE,
    rng: int | np.random.Generator | None = 0,
    figsize: tuple[float, float] | None = None,
    ax: Axes | None = None,
    show: bool | None = None,
) -> Axes | None:
    """Draw the dendrogram of the cells, the variables or groups of cells.

    The tree of :func:`~scmeth_ad.tl.dendrogram` is used if it was made from the same cells and variables. Otherwise
    one is computed and not stored. The leaves are named where there is room.

    Parameters
    ----------
    adata
        Cells x variables with count layers.
    axis
        `"obs"` draws the cells, and `"var"` the variables.
    groupby
        Draw the groups of this column of `.obs` instead.
    color
        Columns of `.obs`, or of `.var` for variables, to show as bars under the leaves. By default the clusters, if
        the stored tree was cut.
    mask_var
        The variables to use. By default the highly variable sites if they are marked, and otherwise all.
    max_cells
        Of more cells than this without a stored tree, a random subsample is drawn, and the figure says so.
    rng
        Seed or generator for the subsample.
    figsize
        Width and height of a new figure in inches.
    $ax
    $show

    Returns
    -------
    The axes; None if shown.

    Examples
    --------
    >>> adata = scm.datasets.simulate()
    >>> scm.pp.window_counts(adata)
    >>> ax = scm.pl.dendrogram(adata, groupby="cell_type", show=False)
    >>> ax.get_xlabel()
    '3 groups of cell_type'
    """
    check_choice("axis", axis, ("obs", "var"))
    if groupby is not None and (axis == "var" or color not in (None, groupby)):
        raise ValueError("groupby draws groups of cells, so it cannot be combined with color or axis='var'.")
    require_counts(adata)
    columns = variable_or_all(adata, mask_var)
    if groupby is not None:
        tree, bars = tree_of(adata, axis, columns, groupby=groupby), []
        title = f"{len(tree['names']):,} groups of {groupby}"
    else:
        stored = has_tree(adata, axis, columns)
        bars = bars_for(adata, color, axis, stored=stored)
        if axis == "var":
            leaves, title = columns, counted(len(columns), "region")
        else:
            leaves = np.arange(adata.n_obs) if stored else sample_cells(adata, max_cells, rng)
            title = cells_title(len(leaves), adata.n_obs)
        tree = tree_of(adata[leaves] if axis == "obs" and len(leaves) < adata.n_obs else adata, axis, columns)
        bars = [bar[leaves] for bar in bars]
    leaves_side = Side(title, np.asarray(tree["names"], dtype=object), bars, tree["linkage"])
    return finish(draw_dendrogram(leaves_side, f"Distance ({tree[slots.LINKAGE_METHOD]} linkage)", figsize, ax), show)


def draw_dendrogram(
    leaves: Side,
    height_title: str,
    figsize: tuple[float, float] | None,
    ax: Axes | None,
    keys: Sequence[Annotation] = (),
) -> Axes:
    """The tree from the top, with names and bars below it. `keys` come before those of the bars."""
    assert leaves.tree is not None
    title, bars, order, keys = leaves.title, leaves.bars, leaves.order, [*keys, *leaves.bars]
    names = np.asarray(leaves.names, dtype=object)
    around = 0.5 + (keys_width(keys, inches=_HEIGHT) if keys else 0)
    width = float(np.clip(0.16 * len(names), 2, max(PAGE_WIDTH - around, 4)))
    size = figsize or (width + around, _HEIGHT + BAR_STEP * len(bars) + leaves.name_room(width))
    inches = size[0] - around if ax is None else ax.bbox.width / ax.figure.dpi
    fit_across = len(names) * (0.1 + text_inches(names)) < inches
    ax = tidy(panel(ax, size), frame=["left"])
    draw_tree(ax, leaves.tree, "top")
    name_ticks(ax, "x", names[order], inches=inches, rotation=0 if fit_across else 90)
    below = 72 * BAR_STEP * len(bars)
    ax.tick_params(axis="x", length=0, pad=3 + below)
    label(ax, x=title, y=height_title)
    ax.xaxis.labelpad = 4 + (0 if len(ax.get_xticks()) else below)
    for place, bar in enumerate(bars):
        bar_ax = beside(ax, "bottom", BAR_STEP * (place + 1) - BAR, BAR)
        bar_ax.set_label(f"bar {bar.name}")
        draw_bar(bar_ax, bar[order], "left")
    if keys:
        draw_keys(beside(ax, "right", 0.03, 0.05), keys, inches=_HEIGHT)
    return ax
