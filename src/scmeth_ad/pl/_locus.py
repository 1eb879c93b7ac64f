"""Methylation along a stretch of genome."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.colors import Colormap
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from .._data.calls import get_calls
from .._data.counts import count_unit
from .._data.record import is_non_cpg, step_parameters
from .._data.selection import require_labels
from .._genome.intervals import Region
from .._methods.profile.locus import Survey, Tracks, Windows, single_calls, window_tracks
from .._support.checks import whole_number
from .._support.docstrings import documented
from ..io._regions import Regions
from ._colors import Annotation, category_colors, group_bars, with_gaps
from ._heatmap import BAR, BAR_STEP, MAX_ROWS, Side, draw_bar, pooling_note
from ._keys import draw_keys, scale_keys
from ._locus_tracks import LANE, NAVY, Features, draw_calls, draw_mean, draw_rates, draw_variance
from ._locus_view import View
from ._scales import Measure, check_vmax
from ._style import (
    INK,
    LINE,
    PAGE_WIDTH,
    ROUND_STEPS,
    beside,
    close_ranks,
    counted,
    finish,
    label,
    name_ticks,
    new_figure,
    text_inches,
    tidy,
)
from ._trees import by_group

CALLS_UP_TO = 10_000
"""The widest view in which calls are drawn unasked."""
MAX_CALLS = 500_000

_CALLS_UNASKED = 100_000
_METHYLATED_PER_FIELD = 5
"""Outside CpG, windows widen until a row has this many methylated calls in one: a threefold loss then shows."""
_MAX_CURVES = 4
_CURVE = 0.8
_AROUND = 2.2
_REGION_COLOR = "#5c5c5c"


@documented
def locus(
    adata: AnnData,
    region: Region,
    *,
    groupby: str | None = None,
    color: str | Sequence[str] | None = None,
    regions: Regions | Mapping[str, Regions] | None = None,
    genes: Regions | None = None,
    flank: int = 0,
    zoom: bool = True,
    calls: bool | None = None,
    size: int | None = None,
    step: int | None = None,
    cmap: str | Colormap | None = None,
    vmax: float | None = None,
    figsize: tuple[float, float] | None = None,
    show: bool | None = None,
) -> Figure | None:
    """Draw each cell's methylation along a stretch of genome, with the mean and the variance between cells.

    It reads only the calls in that stretch, and needs no variables. In sliding windows, it shows the rates of
    :func:`~scmeth_ad.pp.rates`, grey where a cell has no calls, and the mean and the variance of
    :func:`~scmeth_ad.pp.highly_variable_sites` with their 95% intervals. Where the calls themselves are drawn, and
    outside CpG, a cell's rate is `m / n` and its weight `n`. The band of a mean is Student's interval
    from the variance between cells, so it says where the mean of more such cells would lie. It does not hold the
    variance between donors or plates.

    Cells are ordered by group, and then by `obs["dendrogram_order"]` if that exists. Past 600 cells, neighbours are
    averaged into one row.

    Parameters
    ----------
    adata
        Cells with calls.
    region
        `"chr1:1000-2000"` or `("chr1", 1000, 2000)`, 0-based and half-open; or the name of a variable, of a
        chromosome, or of a gene in `genes`.
    groupby
        A column of `.obs`. Up to four groups get a curve of their mean each, and more get a row of colours each.
    color
        Further columns of `.obs` to show as bars.
    regions
        A BED file or a table, such as that of :func:`~scmeth_ad.tl.find_dmrs`, to draw as a track; or a mapping from
        titles to several of those.
    genes
        A GTF, GFF3 or BED file or a table, to draw as gene models.
    flank
        Bases to add on each side. Dashed lines then mark the region.
    zoom
        If the calls in and around the region span less than half of the view, show only their stretch. The title says
        so.
    calls
        Draw each call as a dot, coloured by its methylated share, in place of the cells' rates. By default this is
        done for up to 600 cells and 100,000 calls of CpG or GpC, if the view is at most 10 kb wide or most windows
        would be grey. At most 500,000 are drawn.
    size, step
        The windows' width and spacing in bases. By default those of :func:`~scmeth_ad.pp.window_counts`, made smaller
        or larger so that 10 to 200 widths fill the view. Outside CpG they widen where methylated calls are few.
    cmap
        A matplotlib colour map.
    vmax
        The top of the scale of rates: by default 1 in CpG; in other contexts it follows the data.
    figsize
        Width and height in inches.
    $show

    Returns
    -------
    The figure; None if shown. Its axes have the labels `"cells"`, `"groups"`, `"mean"` and `"variance"`, and
    `"track <title>"` for genes and regions.

    Examples
    --------
    >>> adata = scm.datasets.simulate()
    >>> figure = scm.pl.locus(adata, "chr1:100,000-200,000", groupby="cell_type", show=False)
    """
    source, colormap, measure = get_calls(adata), with_gaps(cmap), Measure.of(adata)
    check_vmax(vmax)
    if not adata.n_obs:
        raise ValueError("The AnnData has no cells to draw.")
    if groupby is not None:
        require_labels(adata, groupby, f"Use scm.pl.trend(adata, region, {groupby!r}), or color={groupby!r}.")
    view = View.of(adata, source, region, whole_number("flank", flank, minimum=0), genes)
    asked = Survey.of(source, view.origin, view.start, view.end)
    survey = asked.zoomed(view.core) if zoom else asked
    view = replace(view, start=int(survey.edges[0]), end=int(survey.edges[-1]))
    n_calls, n_rows = int(survey.n_calls.sum()), min(adata.n_obs, MAX_ROWS)
    if calls and n_calls > MAX_CALLS:
        raise ValueError(f"{view.title} has over {MAX_CALLS:,} calls. Choose a shorter region, or pass calls=False.")
    recorded = step_parameters(adata, "window_counts")
    usual = int(recorded.get("size", 3000)), int(recorded.get("step", 600))
    least = 0 if measure.is_cpg else survey.bases_for(_METHYLATED_PER_FIELD * n_rows)
    windows = Windows.over(view.start, view.end, size, step, usual, least)
    groups = {} if groupby is None else category_colors(adata, groupby)
    order, codes = by_group(adata, groupby)
    places = np.argsort(order)
    bars = [bar[order] for bar in group_bars(adata, groupby, color)]
    cells_height = float(np.clip(0.11 * adata.n_obs, 0.8, 3.4))
    name_room = Side("", adata.obs_names).name_room(cells_height)
    inches = max(1, (figsize or [PAGE_WIDTH])[0] - _AROUND - name_room + 0.5)
    features = {
        title: Features.packed(table, view.start, view.end, inches) for title, table in view.features(genes, regions)
    }
    rows = places * n_rows // adata.n_obs
    add_up = partial(
        window_tracks, source, view.origin, windows, row_of_cell=rows, group_of_cell=codes, unit=count_unit(adata)
    )
    # Dots of CH would be one colour, with a few of the other.
    dots_suit = calls is None and not is_non_cpg(adata) and adata.n_obs <= MAX_ROWS and n_calls <= _CALLS_UNASKED
    dotted = bool(calls) or (dots_suit and view.end - view.start <= CALLS_UP_TO)
    tracks = add_up(plain_shares=dotted or not measure.is_cpg)
    if dots_suit and not dotted and np.isnan(tracks.rates).mean() > 0.5:
        dotted, tracks = True, add_up(plain_shares=True)
    dots = single_calls(source, view.origin + view.start, view.origin + view.end) if dotted else None
    if not n_calls:
        view.warn_of_no_calls(source)
    top = measure.color_top(tracks.rates, vmax)

    heights = {f"track {title}": LANE * track.n_lanes for title, track in features.items()}
    heights["cells"] = cells_height
    if len(groups) > _MAX_CURVES:
        heights["groups"] = min(0.12 * len(groups), 2.5)
    heights |= {"mean": _CURVE, "variance": _CURVE}
    figure, axes, key_ax = _stack_axes(heights, len(bars), figsize)
    stretch = (figure.get_figheight() - 0.7) / sum(heights.values())

    for title, track in features.items():
        ax = axes[f"track {title}"]
        track.draw(ax, NAVY if "exons" in track.table else _REGION_COLOR)
        label(ax, y=title)
        ax.yaxis.label.set(rotation=0, ha="right", va="center")
    ax, cells_title = axes["cells"], counted(adata.n_obs, "cell")
    if dots is None:
        keys = scale_keys(draw_rates(ax, tracks.rates, windows, adata.n_obs, colormap, top), measure.title)
        cells_title += pooling_note(adata.n_obs, MAX_ROWS, "row")
    else:
        # Where methylated calls are rare, they go on top so that their neighbours do not hide them.
        layers = slice(None) if measure.is_cpg else np.argsort(dots[2], kind="stable")
        cells, positions, shares = (values[layers] for values in dots)
        scale = draw_calls(ax, positions, places[cells], shares, adata.n_obs, heights["cells"] * stretch, colormap)
        keys = scale_keys(scale, measure.title, gap=None)
    name_ticks(ax, "y", adata.obs_names[order], inches=heights["cells"] * stretch)
    label(ax, y=cells_title)
    _draw_bars(ax, bars)
    if "groups" in axes:
        means = np.array([group.found.mean for group in tracks.groups])
        image = draw_rates(axes["groups"], means, windows, len(groups), colormap, top)
        name_ticks(axes["groups"], "y", list(groups), inches=heights["groups"] * stretch, thin=True)
        if dots is not None:
            keys += scale_keys(image, "Mean of group", gap="Group without data")[
                top == 1 :
            ]  # the dots' scale may serve
    _draw_curves(axes, windows, tracks, {} if "groups" in axes else groups, measure, vmax)
    _draw_positions(list(axes.values()), view, windows, inches)
    label(next(iter(axes.values())), title=view.title + ", zoomed to the calls" * (survey is not asked))
    draw_keys(key_ax, keys + bars, inches=figure.get_figheight() - 0.7)
    return finish(figure, show)


def _stack_axes(
    heights: dict[str, float], n_bars: int, size: tuple[float, float] | None
) -> tuple[Figure, dict[str, Axes], Axes]:
    figure = new_figure(size or (PAGE_WIDTH, sum(heights.values()) + 0.7))
    close_ranks(figure, h_pad=0.03)
    widths = [max(1, figure.get_figwidth() - _AROUND), 0.02 + BAR_STEP * n_bars, 0.02]
    grid = figure.add_gridspec(len(heights), 3, height_ratios=list(heights.values()), width_ratios=widths)
    axes: dict[str, Axes] = {}
    for row, name in enumerate(heights):
        ax = figure.add_subplot(grid[row, 0], label=name, sharex=next(iter(axes.values()), None))
        axes[name] = tidy(ax, frame=("left", "bottom") if name in ("mean", "variance") else ())
    return figure, axes, figure.add_subplot(grid[:, 2], label="keys")


def _draw_bars(ax: Axes, bars: list[Annotation]) -> None:
    for place, bar in enumerate(bars):
        bar_ax = beside(ax, "right", 0.04 + BAR_STEP * place, BAR)
        draw_bar(bar_ax, bar, "bottom")
        # The grid keeps a column free for the bars, and their names must not push the tracks apart.
        bar_ax.set(label=f"bar {bar.name}", in_layout=False)


def _draw_curves(
    axes: dict[str, Axes],
    windows: Windows,
    tracks: Tracks,
    groups: dict[str, str],
    measure: Measure,
    vmax: float | None,
) -> None:
    curves = list(zip(tracks.groups, groups.values(), strict=True)) if groups else [(tracks.overall, NAVY)]
    for curve, color in curves:
        draw_mean(axes["mean"], windows, curve, color)
    means = np.array([curve.found.mean for curve, _ in curves])
    axes["mean"].set_ylim(0, 1.02 * np.nanmax(means, initial=vmax or measure.axis_top(means)))
    axes["mean"].yaxis.set_major_locator(MaxNLocator(3, steps=[1, 2, 5, 10]))
    label(axes["mean"], y="Mean")
    draw_variance(axes["variance"], windows, tracks.overall.found)
    label(axes["variance"], y="Variance")


def _draw_positions(axes: list[Axes], view: View, windows: Windows, inches: float) -> None:
    for ax in axes:
        is_curve = ax.get_label() in ("mean", "variance")
        ax.tick_params(axis="x", bottom=is_curve, labelbottom=ax is axes[-1])
        if view.core != (view.start, view.end) and not str(ax.get_label()).startswith("track"):
            style = {"color": INK, "linewidth": LINE, "linestyle": "--"}
            ax.vlines(view.core, 0, 1, transform=ax.get_xaxis_transform(), **style)  # type: ignore[arg-type]
    axes[-1].set_xlim(view.start, view.end)
    room = np.clip(inches / (text_inches([f"{view.end:,}"]) + 0.3), 2, 5)
    axes[-1].xaxis.set_major_locator(MaxNLocator(int(room), steps=ROUND_STEPS, integer=True, min_n_ticks=1))
    axes[-1].xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    chrom = view.chrom if view.chrom.lower().startswith("chr") else f"chromosome {view.chrom}"
    label(axes[-1], x=f"Position on {chrom} (bp). Windows of {windows.size:,} bp; bands are 95% intervals.")
