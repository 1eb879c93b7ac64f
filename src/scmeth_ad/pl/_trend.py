"""Regions along a number, such as age or pseudotime."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from .._calls.counting import count_regions
from .._data import slots
from .._data.calls import get_calls
from .._data.selection import numbers_of
from .._genome.intervals import Intervals, Region, interval_names
from .._methods.differential.shapes import running_mean
from .._support.checks import whole_number
from .._support.docstrings import documented
from ._colors import MUTED, annotation, annotations
from ._heatmap import MAX_COLUMNS, Side, heatmap, pool_neighbours
from ._locus_view import View
from ._scales import Measure, check_vmax
from ._style import INK, counted, draw_key, finish, label, panel, point_style, region_labels, whole_figure


@documented
def trend(
    adata: AnnData,
    region: Region | pd.Series,
    key: str,
    *,
    color: str | None = None,
    ax: Axes | None = None,
    show: bool | None = None,
) -> Axes | None:
    """Plot each cell's methylation in one region against a number, with a running mean.

    A point is larger the more reads its cell has. The band is the mean's 95% interval with cells as the units; it
    does not allow for donors.

    Parameters
    ----------
    adata
        Cells with calls.
    region
        A row of the table of :func:`~scmeth_ad.tl.find_trends`, a variable's name, or `"chr1:1000-2000"`.
    key
        The numeric column of `.obs`.
    color
        A column of `.obs` to colour the cells by.
    $ax
    $show

    Returns
    -------
    The Axes, unless the figure is shown.

    Examples
    --------
    >>> adata = scm.datasets.simulate(100, trajectory=True)
    >>> trends = scm.tl.find_trends(adata, "pseudotime")
    >>> ax = scm.pl.trend(adata, trends.iloc[0], "pseudotime", show=False)
    """
    values = numbers_of(adata, key, "For groups, use scm.pl.locus.")
    place = tuple(region[slots.COORDINATES]) if isinstance(region, pd.Series) else region
    view = View.of(adata, get_calls(adata), place, 0, None)
    shares, reads = _shares(adata, Intervals(np.array([view.origin + view.start]), np.array([view.origin + view.end])))
    return finish(draw_trend(adata, values, shares[0], reads[0], key, view.title, color, ax), show)


def draw_trend(
    adata: AnnData,
    values: np.ndarray,
    shares: np.ndarray,
    reads: np.ndarray,
    key: str,
    title: str,
    color: str | None,
    ax: Axes | None,
) -> Axes:
    """The cells' shares against their values, which are named `key`."""
    seen = np.flatnonzero((reads > 0) & ~np.isnan(values))
    if not len(seen):
        raise ValueError(f"No cell with a value of {key!r} has a call in {title}.")
    x, y, weights = values[seen], shares[seen], np.sqrt(reads[seen])
    marks = None if color is None else annotation(adata, color)[seen]
    # At a far outlier, the mean would be that one cell.
    grid = np.unique(np.quantile(x, np.linspace(0.01, 0.99, 99), method="nearest"))
    mean, error = running_mean(x, y, weights, grid)

    measure = Measure.of(adata)
    ax, style, top = (
        panel(ax),
        point_style(len(x)),
        measure.axis_top(np.append(mean, np.quantile(y, 0.98, method="higher"))),
    )
    style["s"] = style["s"] * weights / weights.mean()
    ax.scatter(x, y.clip(max=top), c=MUTED if marks is None else marks.colors, alpha=0.7, **style)
    ax.fill_between(grid, (mean - 1.96 * error).clip(0), (mean + 1.96 * error).clip(max=1), color=INK, alpha=0.15, lw=0)
    ax.plot(grid, mean, color=INK, linewidth=1.2)
    ax.set_ylim(-0.04 * top, 1.04 * top)
    label(
        ax,
        x=key,
        y=measure.title + f" (cut at {top:g})" * bool(y.max() > top),
        title=f"{title}, {counted(len(x), 'cell', of=adata.n_obs)}",
    )
    draw_key(ax, marks)
    return ax


@documented
def trend_heatmap(
    adata: AnnData,
    trends: pd.DataFrame,
    key: str | None = None,
    *,
    n_top: int = 50,
    smooth: bool = True,
    color: str | Sequence[str] | None = None,
    vmax: float | None = None,
    ax: Axes | None = None,
    show: bool | None = None,
) -> Figure | None:
    """Plot regions x cells, with the cells in order of a number, and the regions in order of when they are highest.

    Parameters
    ----------
    adata
        Cells with calls.
    trends
        A table from :func:`~scmeth_ad.tl.find_trends`, or any with `chrom`, `start` and `end`.
    key
        The numeric column of `.obs`. By default that of the table.
    n_top
        So many rows of the table are shown, from its top, whatever their q-values.
    smooth
        Show running means over neighbouring cells. Otherwise each cell has its own share, or is grey.
    color
        Further columns of `.obs` to show as bars.
    vmax
        The top of the colour scale. By default 1 in CpG; in other contexts it follows the data.
    ax
        Axes to draw the matrix in.
    $show

    Returns
    -------
    The Figure, unless it is shown.

    Examples
    --------
    >>> adata = scm.datasets.simulate(100, trajectory=True)
    >>> trends = scm.tl.find_trends(adata, "pseudotime")
    >>> figure = scm.pl.trend_heatmap(adata, trends.query("qvalue < 0.05"), show=False)
    """
    check_vmax(vmax)
    if not isinstance(trends, pd.DataFrame) or not set(slots.COORDINATES) <= set(trends) or trends.empty:
        raise ValueError("There is no region to show. Pass rows of a table from scm.tl.find_trends.")
    if key is None and "variable" not in trends:
        raise ValueError("Pass key=, the numeric column of .obs to order the cells by.")
    top, key = trends.head(whole_number("n_top", n_top)), trends["variable"].iloc[0] if key is None else key
    values = numbers_of(adata, key, "For groups, use scm.pl.markers.")
    if not len(cells := np.argsort(values, kind="stable")[: np.isfinite(values).sum()]):
        raise ValueError(f"No cell has a value of {key!r}.")
    bars = [annotation(adata, key)[cells], *(bar[cells] for bar in annotations(adata, color) if bar.name != key)]
    shares, reads = (array[:, cells] for array in _shares(adata, Intervals.from_frame(top, get_calls(adata).genome)))
    weights = pool_neighbours(np.sqrt(reads), 1, MAX_COLUMNS)
    shares = pool_neighbours(np.sqrt(reads) * shares, 1, MAX_COLUMNS) / weights.clip(1e-12)
    places = np.arange(shares.shape[1])
    grid = np.linspace(0, places[-1], 100)
    means = np.array([running_mean(places, y, w, grid)[0] for y, w in zip(shares, weights, strict=True)])
    above = np.nan_to_num(means - means.mean(axis=1, keepdims=True)).clip(0)
    rows = np.argsort(above @ grid / (above.sum(axis=1) + 1e-12), kind="stable")
    shown = np.array([np.interp(places, grid, row) for row in means]) if smooth else np.where(weights, shares, np.nan)
    regions, measure = Side("", np.array(region_labels(top, interval_names(top)))[rows]), Measure.of(adata)
    columns = Side(f"{counted(len(cells), 'cell')} by {key}", [""] * len(cells), bars)
    matrix = heatmap(
        shown[rows], regions, columns, scale_title=measure.title, ax=ax, vmax=measure.color_top(shown, vmax)
    )
    return finish(whole_figure(matrix), show)


def _shares(adata: AnnData, regions: Intervals) -> tuple[np.ndarray, np.ndarray]:
    """Regions x cells of the methylated share (0 without reads), and of the reads."""
    methylated, unmethylated = (x.T.toarray() * 1.0 for x in count_regions(get_calls(adata), regions, "reads")[:2])
    return methylated / (methylated + unmethylated).clip(1), methylated + unmethylated
