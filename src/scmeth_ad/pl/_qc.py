"""The cells' quality metrics."""

from collections.abc import Collection, Sequence

import numpy as np
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter

from .._data import slots
from .._data.cell_metrics import cell_metric
from .._genome.chromosomes import some_names
from .._support.docstrings import documented
from ._colors import BLUE, MUTED, annotation
from ._scales import Measure
from ._style import (
    INK,
    LINE,
    PAGE_WIDTH,
    compact,
    counted,
    draw_key,
    finish,
    label,
    legend,
    new_figure,
    point_style,
    tidy,
)

_TITLES = {
    slots.MEAN_METHYLATION_CH: "Non-CpG methylation",
    slots.CONVERSION_RATE: "Conversion rate",
}


@documented
def qc(
    adata: AnnData,
    *,
    metrics: str | Sequence[str] | None = None,
    color: str | None = None,
    left_out: Collection[str] = (),
    figsize: tuple[float, float] | None = None,
    show: bool | None = None,
) -> Figure | None:
    """Draw how many sites the cells cover, and each other quality metric against that.

    Failed cells show as a tail with few sites, doublets as cells with twice the usual number, and poor conversion
    as a raised non-CpG level. Cells without calls are counted in the title.

    Parameters
    ----------
    adata
        Cells with the columns that :func:`scmeth_ad.io.read` or :func:`scmeth_ad.io.from_counts` put in `.obs`.
    metrics
        Numeric columns of `.obs`. By default those present of `mean_methylation`, `mean_methylation_ch` and
        `conversion_rate`.
    color
        A column of `.obs` to colour the cells by, such as the plate.
    left_out
        The names of cells to cross out, such as those that a filter drops.
    figsize
        Width and height in inches.
    $show

    Returns
    -------
    The figure; None if shown.

    Examples
    --------
    >>> figure = scm.pl.qc(scm.datasets.simulate(), color="cell_type", show=False)
    """
    titles = {slots.MEAN_METHYLATION: f"Mean {Measure.of(adata).name}", **_TITLES}
    if metrics is None:
        metrics = [key for key in titles if key in adata.obs and adata.obs[key].notna().any()]
    n_sites = cell_metric(adata, slots.N_SITES)
    if not (covered := n_sites > 0).any():
        raise ValueError("No cell has a call, so there is nothing to draw.")
    values = {key: cell_metric(adata, key)[covered] for key in ([metrics] if isinstance(metrics, str) else metrics)}
    colors = None if color is None else annotation(adata, color)[covered]
    if unknown := [name for name in left_out if name not in adata.obs_names]:
        raise ValueError(f"left_out must list names of cells, and these are none: {some_names(unknown)}.")
    n_sites, crossed = n_sites[covered], adata.obs_names.isin(list(left_out))[covered]

    n_columns = 3 if len(values) == 2 or len(values) > 3 else min(2, 1 + len(values))
    n_rows = -(-(1 + len(values)) // n_columns)
    figure = new_figure(figsize or (min(PAGE_WIDTH, 3.2 * n_columns), 2.5 * n_rows))
    axes = [tidy(figure.add_subplot(n_rows, n_columns, place + 1)) for place in range(1 + len(values))]
    limits = n_sites.min() / 1.15, n_sites.max() * 1.15
    edges = np.geomspace(*limits, int(np.clip(2 * np.sqrt(len(n_sites)), 10, 60)))
    axes[0].hist(n_sites, edges.tolist(), color=MUTED)
    axes[0].yaxis.set_major_locator(MaxNLocator(integer=True, nbins=5))
    empty = f"; {(~covered).sum():,} with none" if not covered.all() else ""
    label(axes[0], y="Cells", title=f"{counted(adata.n_obs, 'cell')}, median {np.median(n_sites):,.0f} sites{empty}")
    for ax, (key, metric) in zip(axes[1:], values.items(), strict=True):
        ax.scatter(n_sites, metric, c=BLUE if colors is None else colors.colors, **point_style(len(n_sites)))
        if crossed.any():
            style = point_style(len(n_sites))
            style |= {"s": 2 * style["s"], "linewidths": LINE}
            crosses = ax.scatter(n_sites[crossed], metric[crossed], c=INK, marker="x", **style)
            if ax is axes[1]:
                entry = {f"Left out ({crossed.sum():,})": crosses}
                ax.add_artist(legend(ax, entry, loc="lower right", bbox_to_anchor=(1, 1))).set_clip_on(False)
                ax.legend_ = None  # which stays free for the colours
        ax.ticklabel_format(axis="y", useOffset=False)
        label(ax, y=titles.get(key, key))
    for ax in axes:
        _sites_axis(ax, limits)
    if values:
        draw_key(axes[n_columns - 1], colors)
    return finish(figure, show)


def _sites_axis(ax: Axes, limits: tuple[float, float]) -> None:
    ax.set(xscale="log", xlim=limits)
    decades = np.log10(limits[1] / limits[0])
    if decades < 0.8:
        ax.xaxis.set_major_locator(MaxNLocator(4))
    else:
        ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if decades < 2 else (1,)))
    ax.xaxis.set_major_formatter(compact)
    ax.xaxis.set_minor_formatter(NullFormatter())
    label(ax, x="Covered sites")
