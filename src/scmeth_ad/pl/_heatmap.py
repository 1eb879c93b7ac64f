"""Heat maps, with trees, bars of annotations and their keys."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection
from matplotlib.colors import Colormap
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import ScaledTranslation
from scipy.cluster.hierarchy import leaves_list

from ._colors import GAP, Annotation, with_gaps
from ._style import INK, LINE, PAGE_WIDTH, SMALL_FONT, colorbar, label, legend, name_ticks, new_figure, short, tidy

BAR = 0.11
"""Inches across a bar of annotations."""
MAX_ROWS = 400
"""More rows or columns than a page resolves are averaged with their neighbours."""

_TREE = 0.65
_KEYS = 1.15


def pool_neighbours(values: np.ndarray, axis: int, most: int = MAX_ROWS) -> np.ndarray:
    """At most so many rows or columns, each the mean of what was observed in a run of neighbours."""
    if values.shape[axis] <= most:
        return values
    starts = np.arange(most) * values.shape[axis] // most
    seen = np.isfinite(values)
    with np.errstate(invalid="ignore"):
        return np.add.reduceat(np.where(seen, values, 0), starts, axis) / np.add.reduceat(seen, starts, axis, int)


def draw_matrix(
    ax: Axes, values: np.ndarray, *, cmap: str | Colormap | None = None, vmin: float | None = 0, vmax: float | None = 1
) -> AxesImage:
    """Draw a matrix with NaN in grey, and entry (i, j) at x = j, y = i from the top. The default scale is for rates."""
    n_rows, n_columns = values.shape
    tidy(ax, frame=()).set(xticks=[], yticks=[])
    ax.tick_params(length=0)
    return ax.imshow(
        pool_neighbours(pool_neighbours(values, 0), 1),
        cmap=with_gaps(cmap),
        vmin=vmin,
        vmax=vmax,
        aspect="auto",
        interpolation="none",
        extent=(-0.5, n_columns - 0.5, n_rows - 0.5, -0.5),
    )


def draw_bar(ax: Axes, annotation: Annotation, along: Literal["x", "y"]) -> None:
    """Fill narrow axes with an annotation's colours, item i at position i, and name it at the bottom or the left."""
    colors = annotation.colors[None] if along == "x" else annotation.colors[:, None]
    tidy(ax, frame=()).imshow(colors, aspect="auto", interpolation="none")
    ax.set(xticks=[], yticks=[])
    ax.tick_params(length=0)
    name_ticks(ax, "y" if along == "x" else "x", [annotation.name], inches=BAR)


def draw_tree(ax: Axes, linkage: np.ndarray, root: Literal["top", "left"]) -> None:
    """Draw a SciPy linkage with its leaves at 0, 1, ... in the order of `leaves_list`, however deep it is."""
    n_leaves = len(linkage) + 1
    children = linkage[:, :2].astype(np.int64)
    places = np.empty(2 * n_leaves - 1)
    places[leaves_list(linkage)] = np.arange(n_leaves)
    for node, (left, right) in enumerate(children, n_leaves):
        places[node] = (places[left] + places[right]) / 2
    heights = np.append(np.zeros(n_leaves), linkage[:, 2])
    across = places[children[:, [0, 0, 1, 1]]]
    up = np.column_stack([heights[children[:, 0]], linkage[:, 2], linkage[:, 2], heights[children[:, 1]]])
    links = np.stack([across, up] if root == "top" else [up, across], axis=-1)
    width = float(np.clip(8 / np.sqrt(n_leaves), 0.2, 1.25 * LINE))
    ax.add_collection(LineCollection(list(links), colors=INK, linewidths=width), autolim=False)
    top = 1.02 * heights.max() or 1
    if root == "top":
        ax.set(xlim=(-0.5, n_leaves - 0.5), ylim=(0, top))
    else:
        ax.set(ylim=(n_leaves - 0.5, -0.5), xlim=(top, 0))


def draw_keys(ax: Axes, annotations: Sequence[Annotation], *, inches: float) -> None:
    """Stack legends and colour bars from the top of blank axes that are about `inches` high.

    Keys that do not fit below go into a further column. For a key alone, give `Annotation(name, np.empty(0), ...)`.
    """
    ax.set_axis_off()
    line = 1.36 * SMALL_FONT / 72
    left = top = width = 0.0
    for key in annotations:
        names = list(key.categories or ())
        n_columns = 1 + (len(names) > 20)
        height = line * (bool(key.name) + (2 if key.scale else -(-min(len(names), 40) // n_columns)))
        if top and top + height > inches:
            left, top, width = left + width, 0, 0
        corner = ax.figure.dpi_scale_trans + ScaledTranslation(0, 1, ax.transAxes)
        if key.scale is not None:
            cax = ax.inset_axes((left + 0.08, -top - line - 0.08, 0.8, 0.08), transform=corner)
            bar = colorbar(key.scale, "", cax=cax, orientation="horizontal", ticks=MaxNLocator(2, steps=[1, 2, 5, 10]))
            bar.ax.set_title(short(key.name), fontsize=SMALL_FONT, loc="left", pad=3)
        else:
            # Each legend has axes of its own, because axes hold only one.
            holder = ax.inset_axes((left + 0.02, -top, 0.01, 0.01), transform=corner)
            holder.set_axis_off()
            legend(holder, key.categories or {}, title=key.name or None, marker="s", loc="upper left")
        longest = max((len(short(name)) for name in names), default=0)
        width = max(width, 1.1, 0.06 * len(short(key.name)), n_columns * (0.3 + 0.06 * longest))
        top += height + line


def scale_keys(scale: ScalarMappable, title: str, *, gap: str | None = "No data") -> list[Annotation]:
    """For `draw_keys`: a colour bar and, unless `gap` is None, the meaning of grey."""
    keys = [Annotation(title, np.empty(0), scale=scale)]
    return keys if gap is None else [*keys, Annotation("", np.empty(0), {gap: GAP})]


@dataclass(frozen=True)
class Side:
    """The rows or the columns of a heat map. Names and bars are in the order of the matrix; a tree reorders all."""

    title: str
    names: Sequence[object] | np.ndarray
    bars: Sequence[Annotation] = ()
    tree: np.ndarray | None = None

    @property
    def order(self) -> np.ndarray:
        return np.arange(len(self.names)) if self.tree is None else leaves_list(self.tree)

    @property
    def margins(self) -> list[float]:
        """Inches across the tree and each bar."""
        return [_TREE] * (self.tree is not None) + [BAR] * len(self.bars)


def heatmap(
    values: np.ndarray,
    rows: Side,
    columns: Side,
    *,
    scale_title: str = "Methylation",
    gap: str = "No data",
    size: tuple[float, float] | None = None,
    square: bool = False,
    **scale: Any,
) -> Figure:
    """A whole figure: the matrix with gaps in grey, trees and bars at the left and top, names, and keys.

    `scale` is `cmap`, `vmin` and `vmax` of `draw_matrix`. The axes have the labels `"matrix"`, `"row tree"`,
    `"column tree"`, `"row bar <name>"`, `"column bar <name>"` and `"keys"`.
    """
    if size is None:
        body = 4.0 if square else float(np.clip(0.16 * len(rows.names), 1.5, 4.5))
        size = (PAGE_WIDTH, body + sum(columns.margins) + (1.3 if len(columns.names) <= 55 else 0.4))
    figure = new_figure(size)
    figure.get_layout_engine().set(w_pad=0.015, h_pad=0.015, wspace=0, hspace=0, rect=(0.005, 0.005, 0.99, 0.99))  # type: ignore[union-attr, call-arg]
    width = max(1.0, size[0] - sum(rows.margins) - _KEYS - (1.0 if len(rows.names) <= 60 else 0.3))
    height = max(1.0, size[1] - sum(columns.margins) - (1.3 if len(columns.names) <= 55 else 0.4))
    n_left, n_above = len(rows.margins), len(columns.margins)
    grid = figure.add_gridspec(
        n_above + 1, n_left + 2, width_ratios=[*rows.margins, width, 0.05], height_ratios=[*columns.margins, height]
    )
    ax = figure.add_subplot(grid[-1, n_left], label="matrix")
    image = draw_matrix(ax, values[np.ix_(rows.order, columns.order)], **scale)
    ax.yaxis.tick_right()
    ax.yaxis.set_label_position("right")
    name_ticks(ax, "y", np.asarray(rows.names, dtype=object)[rows.order], inches=height)
    name_ticks(ax, "x", np.asarray(columns.names, dtype=object)[columns.order], inches=width)
    label(ax, x=columns.title, y=rows.title)
    _draw_margins(figure, [grid[-1, place] for place in range(n_left)], rows, "row")
    _draw_margins(figure, [grid[place, n_left] for place in range(n_above)], columns, "column")
    keys = scale_keys(image, scale_title, gap=gap if np.isnan(values).any() else None)
    keys += {bar.name: bar for bar in (*rows.bars, *columns.bars)}.values()
    draw_keys(figure.add_subplot(grid[-1, -1], label="keys"), keys, inches=height)
    return figure


def _draw_margins(figure: Figure, places: list[Any], side: Side, kind: Literal["row", "column"]) -> None:
    if side.tree is not None:
        ax = figure.add_subplot(places.pop(0), label=f"{kind} tree")
        draw_tree(ax, side.tree, "left" if kind == "row" else "top")
        ax.set_axis_off()
    for place, bar in zip(places, side.bars, strict=True):
        ax = figure.add_subplot(place, label=f"{kind} bar {bar.name}")
        draw_bar(ax, bar[side.order], "y" if kind == "row" else "x")
