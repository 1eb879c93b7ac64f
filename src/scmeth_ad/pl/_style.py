"""What all figures share: making and showing them, text, ticks, legends and colour bars.

Colours are in `_colors`, scales in `_scales`, and heat maps with their bars and trees in `_heatmap`. Sizes are those of
a printed page, in inches and points. They are set on each artist, so matplotlib's global settings are never changed.

A plot checks its input and computes first, so that a failed call leaves no figure open. Then::

    ax = panel(ax)                                  # or: figure = new_figure(); tidy(each of its axes)
    ax.scatter(x, y, c=colors, **point_style(len(x)))
    label(ax, x="Mean methylation", y="Variance", title=users_text)
    legend(ax, {"neuron": "#0072B2"}, title="type")
    return finish(ax, show)                         # or: finish(figure, show)
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, TypeVar, cast

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends import BackendFilter, backend_registry
from matplotlib.cm import ScalarMappable
from matplotlib.colorbar import Colorbar
from matplotlib.figure import Figure
from matplotlib.legend import Legend
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import ScaledTranslation, Transform, blended_transform_factory

from ._colors import Annotation

PAGE_WIDTH = 7.2
"""Two columns of a journal, in inches."""
PANEL_SIZE = (4.2, 3.2)
FONT = 8
"""Points, for axis labels and titles."""
SMALL_FONT = 7
"""Points, for ticks, legends and notes."""
LINE = 0.6
"""Points, for frames, ticks and trees."""
INK = "#222222"
RASTER_ABOVE = 1_000
"""An artist with more elements is drawn as pixels in a PDF or SVG, which would otherwise be slow to open."""
ROUND_STEPS = [1, 2, 2.5, 5, 10]
MAX_LEGEND_ENTRIES = 40
MIN_NAME_INCHES = 5.25 / 72
"""The least room along an axis for each of its names."""

_LONGEST_LABEL = 48
_VECTOR_FORMATS = ("pdf", "svg", "svgz", "eps", "ps")
_SAVING: dict[Any, Any] = {
    **{"pdf.fonttype": 42, "ps.fonttype": 42, "svg.fonttype": "none"},
    **{"figure.autolayout": False, "figure.constrained_layout.use": False},
}
_PRINT_DPI = 300
_Drawn = TypeVar("_Drawn", Axes, Figure)


class PrintFigure(Figure):
    """A figure whose vector files have editable text, and their dense parts at the resolution of print."""

    def savefig(self, fname: Any, **options: Any) -> None:
        dpi = options.pop("dpi", None) or matplotlib.rcParams["savefig.dpi"]
        kind = options.get("format") or str(fname).rpartition(".")[2]
        is_vector, engine = kind.lower() in _VECTOR_FORMATS, self.get_layout_engine()
        if is_vector and dpi == "figure":
            dpi = _PRINT_DPI
        # With a layout engine set, matplotlib would draw the whole figure once more, only to run that engine.
        self._lay_out(_PRINT_DPI if is_vector else self.dpi if dpi == "figure" else dpi)
        with matplotlib.rc_context(_SAVING):
            self.set_layout_engine(None)
            try:
                super().savefig(fname, dpi=dpi, **options)
            finally:
                self.set_layout_engine(engine)

    def _lay_out(self, dpi: float) -> None:
        """At the file's resolution, because the widths of letters are rounded to its pixels."""
        engine, own = self.get_layout_engine(), self.dpi
        if engine is not None and self.axes:
            self.set_dpi(dpi)
            try:
                engine.execute(self)
            finally:
                self.set_dpi(own)


def new_figure(size: tuple[float, float] = PANEL_SIZE) -> Figure:
    """An empty pyplot figure, laid out so that labels, legends and colour bars fit inside it."""
    return plt.figure(figsize=size, layout="constrained", FigureClass=PrintFigure)


def whole_figure(ax: Axes) -> Figure:
    """The figure that holds these axes, even if they are in a part of it."""
    return cast(Figure, ax.get_figure(root=True))


def close_ranks(figure: Figure, *, h_pad: float = 0.015) -> None:
    """Let the axes of a new figure nearly touch, as the parts of one plot do."""
    rect = (0.006, 0.006, 0.988, 0.988)
    figure.set_layout_engine("constrained", w_pad=0.015, h_pad=h_pad, wspace=0, hspace=0, rect=rect)


def panel(ax: Axes | None, size: tuple[float, float] = PANEL_SIZE) -> Axes:
    """The user's axes, or those of a new figure, tidied."""
    return tidy(new_figure(size).add_subplot() if ax is None else ax)


def tidy(ax: Axes, *, frame: Iterable[str] = ("left", "bottom")) -> Axes:
    """Thin lines, small tick labels, no grid, and only the named sides of the frame."""
    for side, spine in ax.spines.items():
        spine.set(visible=side in frame, linewidth=LINE)
    ax.tick_params(labelsize=SMALL_FONT, width=LINE, length=2.5, pad=2)
    ax.tick_params(which="minor", labelsize=SMALL_FONT, width=LINE / 1.5, length=1.5)
    for axis in (ax.xaxis, ax.yaxis):
        axis.get_offset_text().set_fontsize(SMALL_FONT)
    if matplotlib.rcParams["axes.grid"]:
        ax.grid(False)
    # matplotlib would allow three ems for a label, and those of low rates are longer.
    if ax.get_xscale() == "linear":
        ax.xaxis.set_major_locator(MaxNLocator(5, steps=ROUND_STEPS))
    return ax


def finish(drawn: _Drawn, show: bool | None) -> _Drawn | None:
    """Show the figure and return None, or return `drawn`: the Axes of one panel, or the Figure of several.

    `show=None` shows in a notebook or with an interactive backend. A backend that only writes files shows nothing,
    whatever `show` is. As in scanpy, users who pass their own `ax` to build a figure also pass `show=False`.
    """
    can_show = matplotlib.get_backend().lower() not in backend_registry.list_builtin(BackendFilter.NON_INTERACTIVE)
    if not (can_show if show is None else show):
        return drawn
    if can_show:
        plt.show()
    return None


def finish_parts(main: Axes, given: Axes | None, show: bool | None) -> Figure | Axes | None:
    """`finish` for a plot with parts around its `main` axes: the Figure, or the Axes if the user gave them."""
    return finish(whole_figure(main), show) if given is None else finish(given, show)


def plain(text: object) -> str:
    """Users' text, escaped so that matplotlib does not read `$...$` as a formula. Escape it only once."""
    return str(text).replace("$", r"\$")


def short(text: object) -> str:
    """Like `plain`, for a name in a tick or a legend: a very long one loses its middle."""
    lines, half = str(text).split("\n"), _LONGEST_LABEL // 2
    return plain("\n".join(x if len(x) <= _LONGEST_LABEL else f"{x[: half - 1]}…{x[-half:]}" for x in lines))


def region_labels(table: pd.DataFrame, names: Iterable[object]) -> list[str]:
    """The regions' names, each after its nearest gene and the distance to that, where the table has them."""
    labels = []
    genes = table.reindex(columns=["nearest_gene", "gene_distance"])
    for name, (gene, distance) in zip(map(str, names), genes.itertuples(index=False), strict=True):
        away = f" ({distance / 1000:,.{int(distance < 10_000)}f} kb)" if distance >= 100 else ""
        labels.append(name if pd.isna(gene) or gene == name else f"{gene}{away}, {name}")
    return labels


def text_inches(names: Iterable[object]) -> float:
    """About how long the longest name is in the small font."""
    return 0.6 * SMALL_FONT / 72 * max((len(line) for name in names for line in short(name).split("\n")), default=0)


def label(ax: Axes, *, x: str | None = None, y: str | None = None, title: str | None = None) -> None:
    """Set axis labels and a title at the left, as plain text."""
    if x is not None:
        ax.set_xlabel(plain(x), fontsize=FONT)
    if y is not None:
        ax.set_ylabel(plain(y), fontsize=FONT)
    if title is not None:
        ax.set_title(plain(title), fontsize=FONT, loc="left")


def compact(number: float, _position: object = None) -> str:
    """A number in few characters, such as 0.05, 200k or 1.5M. It serves as a tick formatter."""
    factor, suffix = next(((f, s) for f, s in ((1e9, "G"), (1e6, "M"), (1e3, "k")) if abs(number) >= f), (1, ""))
    return f"{number / factor:.6g}{suffix}".replace("-", "\N{MINUS SIGN}")


def counted(number: int, noun: str, *, of: int | None = None) -> str:
    """Such as "1 cell" or "1,000 of 2,500 cells"."""
    total = number if of is None else of
    return (f"{number:,} of " if total != number else "") + f"{total:,} {noun}{'' if total == 1 else 's'}"


def inches_from(ax: Axes, x: float, y: float) -> Transform:
    """Coordinates in inches from a point of the axes, which is given in fractions of their size."""
    return ax.figure.dpi_scale_trans + ScaledTranslation(x, y, ax.transAxes)  # type: ignore[arg-type]


def beside(ax: Axes, side: Literal["left", "right", "top", "bottom"], offset: float, inches: float) -> Axes:
    """New axes along one side of `ax`, `inches` across and `offset` inches away. They move with it."""
    far = side in ("right", "top")
    start = offset if far else -offset - inches
    physical = inches_from(ax, far, far)
    if side in ("left", "right"):
        return ax.inset_axes((start, 0, inches, 1), transform=blended_transform_factory(physical, ax.transAxes))
    return ax.inset_axes((0, start, 1, inches), transform=blended_transform_factory(ax.transAxes, physical))


def name_ticks(
    ax: Axes,
    axis: Literal["x", "y"],
    names: Sequence[object] | np.ndarray,
    *,
    inches: float | None = None,
    thin: bool = False,
    rotation: float | None = None,
) -> None:
    """Name the positions 0, 1, ... along an axis that is `inches` long (by default, its present length).

    Where the names would overlap, none is shown; with `thin`, every k-th is. Names along x stand upright, unless
    `rotation` is given.
    """
    if inches is None:
        inches = (ax.bbox.width if axis == "x" else ax.bbox.height) / ax.figure.dpi
    points_each = 72 * inches / max(len(names), 1)
    size = float(np.clip(points_each / 1.2, 5, SMALL_FONT))
    step = max(1, int(np.ceil(72 * MIN_NAME_INCHES / points_each)))
    places = range(0, len(names), step) if step == 1 or thin else range(0)
    style: dict[str, Any] = {"fontsize": size}
    if axis == "x":
        style["rotation"] = 90 if rotation is None else rotation
        if 0 < style["rotation"] < 90:
            style |= {"ha": "right", "rotation_mode": "anchor"}
    getattr(ax, f"{axis}axis").set_ticks(list(places), [short(names[place]) for place in places], **style)


def even_sample(n_items: int, most: int) -> np.ndarray:
    """At most so many places among the items, evenly spaced from the first to the last."""
    return np.linspace(0, n_items - 1, min(most, n_items)).round().astype(np.int64)


def point_style(n_points: int) -> dict[str, Any]:
    """Arguments for `scatter`: the more points, the smaller, and rasterised if there are many."""
    size = float(np.clip(200 / np.sqrt(max(n_points, 1)), 1, 18))
    return {"s": size, "linewidths": 0, "rasterized": n_points > RASTER_ABOVE}


def legend(
    ax: Axes, entries: Mapping[Any, Any], *, title: str | None = None, marker: str = "o", **where: Any
) -> Legend:
    """A legend of names, each with a colour or an artist, to the right of the axes unless `where` has a `loc`.

    Names stay text, with `$` or a leading underscore too. Past `MAX_LEGEND_ENTRIES`, the rest are only counted.
    """
    shown = list(entries.items())[:MAX_LEGEND_ENTRIES]
    names = [short(name) for name, _ in shown]
    handles = [
        key if isinstance(key, Artist) else Line2D([], [], color=key, marker=marker, ms=5, mew=0, ls="")
        for _, key in shown
    ]
    if len(entries) > len(shown):
        names[-1], handles[-1] = f"and {len(entries) - len(shown) + 1:,} more", Line2D([], [], ls="")
    style: dict[str, Any] = {
        "title": None if title is None else short(title),
        "title_fontsize": SMALL_FONT,
        "fontsize": SMALL_FONT,
        "alignment": "left",
        "frameon": False,
        "ncols": 1 + (len(names) > MAX_LEGEND_ENTRIES // 2),
        "borderpad": 0,
        "borderaxespad": 0.3,
        "columnspacing": 0.8,
        "handlelength": 1.2,
        "handletextpad": 0.4,
        "labelspacing": 0.3,
    }
    if "loc" not in where:
        style |= {"loc": "upper left", "bbox_to_anchor": (1.01, 1)}
    return ax.legend(handles, names, **style | where)


def draw_key(ax: Axes, colors: Annotation | None) -> None:
    """To the right of the axes, the legend or the colour bar of points that a column has coloured."""
    if colors is not None and colors.scale is not None:
        colorbar(colors.scale, colors.name, ax=ax)
    elif colors is not None and colors.categories:
        legend(ax, colors.categories, title=colors.name)


def colorbar(mappable: ScalarMappable, title: str, *, ax: Axes | None = None, **where: Any) -> Colorbar:
    """A slim colour bar beside `ax`, or in `cax=`. Other arguments go to `Figure.colorbar`."""
    owner = where["cax"] if ax is None else ax
    if ax is not None:
        where = {"ax": ax, "shrink": 0.5, "aspect": 14, "pad": 0.02} | where
    bar = owner.figure.colorbar(mappable, **where)
    bar.set_label(plain(title), fontsize=SMALL_FONT)
    bar.outline.set_linewidth(LINE)
    bar.ax.tick_params(labelsize=SMALL_FONT, width=LINE, length=2, pad=1.5)
    bar.long_axis.get_offset_text().set_fontsize(SMALL_FONT)
    return bar
