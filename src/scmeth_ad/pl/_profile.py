"""Mean methylation around features."""

import numpy as np
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D
from matplotlib.patheffects import withStroke

from .._data import slots
from .._data.selection import groups_of
from .._support.docstrings import documented
from ._colors import BLUE, GAP, MUTED, category_colors
from ._scales import Measure
from ._style import LINE, PANEL_SIZE, counted, even_sample, finish, label, legend, panel

MAX_LINES = 300
"""Of more cells, an even sample gets lines of its own."""


@documented
def profile(
    adata: AnnData,
    *,
    groupby: str | None = None,
    cells: bool = True,
    key: str = slots.PROFILE,
    figsize: tuple[float, float] = PANEL_SIZE,
    ax: Axes | None = None,
    show: bool | None = None,
) -> Axes | None:
    """Draw methylation by distance from features: a thin line for each cell, and a thick one for each group.

    A group's line pools the counts of its cells. A bin without calls is a gap.

    Parameters
    ----------
    adata
        An AnnData after :func:`~scmeth_ad.tl.profile`.
    groupby
        The column of `.obs` that holds the groups. By default all cells are one.
    cells
        Draw the cells' own lines; of more than 300 cells, those of an even sample.
    key
        The `key_added` of :func:`~scmeth_ad.tl.profile`.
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
    >>> scm.tl.profile(adata, adata.uns["truth"]["regions"])
    >>> ax = scm.pl.profile(adata, groupby="cell_type", show=False)
    """
    measure = Measure.of(adata)
    if key not in adata.uns or key not in adata.obsm or slots.PROFILE_COVERAGE.format(key) not in adata.obsm:
        raise ValueError(f"The AnnData has no profile named {key!r}. Run scm.tl.profile first.")
    made, rates, coverage = (
        adata.uns[key],
        np.asarray(adata.obsm[key]),
        np.asarray(adata.obsm[slots.PROFILE_COVERAGE.format(key)]),
    )
    if groupby is None:
        codes, colors = np.zeros(adata.n_obs, dtype=int), {"All cells": BLUE}
    else:
        codes, colors = groups_of(adata, groupby).codes, category_colors(adata, groupby)
    pooled = [_pooled(rates[codes == code], coverage[codes == code]) for code in range(len(colors))]
    rows = even_sample(adata.n_obs, MAX_LINES if cells else 0)
    kilobases = np.asarray(made["distance"]) / 1000

    ax = panel(ax, figsize)
    ax.axvline(0, color=GAP, lw=LINE, zorder=0)
    if len(rows):
        segments = [np.column_stack([kilobases, rates[row]]) for row in rows]
        thin = [MUTED] if groupby is None else np.array([*colors.values(), MUTED])[codes[rows]].tolist()
        alpha = float(np.clip(10 / len(rows), 0.06, 0.7))
        ax.add_collection(LineCollection(segments, colors=thin, linewidths=0.5, alpha=alpha))
    lines: dict[str, Line2D] = {}
    for (name, color), values in zip(colors.items(), pooled, strict=True):
        (lines[name],) = ax.plot(
            kilobases, values, color=color, lw=1.6, path_effects=[withStroke(linewidth=2.6, foreground="white")]
        )
    if groupby is not None and lines:
        legend(ax, lines, title=groupby)
    edge = kilobases[-1] + (kilobases[1] - kilobases[0]) / 2
    # A shallow cell's line may run off the scale, and a group's may not.
    top = max(measure.color_top(rates[rows]) * bool(len(rows)), measure.axis_top(np.array(pooled)))
    ax.set(xlim=(-edge, edge), ylim=(0, top))
    title = f"{counted(int(made['n_features']), 'feature')}, {counted(adata.n_obs, 'cell')}"
    label(ax, x=f"Distance from the feature's {made['anchor']} (kb)", y=f"Mean {measure.name}", title=title)
    return finish(ax, show)


def _pooled(rates: np.ndarray, coverage: np.ndarray) -> np.ndarray:
    total = coverage.sum(axis=0)
    return np.nansum(rates * coverage, axis=0) / np.where(total > 0, total, np.nan)
