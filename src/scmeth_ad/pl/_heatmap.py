"""Heat maps, with trees and bars of annotations."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import Colormap
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from scipy.cluster.hierarchy import leaves_list

from ._colors import MUTED, Annotation, with_gaps
from ._keys import KEY_WIDTH, draw_keys, keys_width, scale_keys
from ._style import (
    INK,
    LINE,
    MIN_NAME_INCHES,
    PAGE_WIDTH,
    RASTER_ABOVE,
    SMALL_FONT,
    beside,
    close_ranks,
    inches_from,
    label,
    name_ticks,
    new_figure,
    short,
    text_inches,
    tidy,
)

BAR = 0.11
"""Inches across a bar of annotations."""
BAR_STEP = BAR + 0.03
"""Inches from one bar to the next."""
MAX_ROWS, MAX_COLUMNS = 600, 2000
"""More rows or columns than a page resolves are averaged with their neighbours."""

_TREE = 0.65
_BAR_NAMES: dict[str, tuple[tuple[float, float], tuple[float, float], dict[str, Any]]] = {
    "left": ((0, 0.5), (-0.03, 0), {"ha": "right", "va": "center_baseline"}),
    "right": ((1, 0.5), (0.03, 0), {"ha": "left", "va": "center_baseline"}),
    "bottom": ((0.5, 0), (0, -0.03), {"ha": "center", "va": "top", "rotation": 90}),
}
_BOLD_LINKS = 150


def pool_neighbours(values: np.ndarray, axis: int, most: int = MAX_ROWS) -> np.ndarray:
    """At most so many rows or columns, each the mean of what was observed in a run of neighbours."""
    if values.shape[axis] <= most:
        return values
    starts = np.arange(most) * values.shape[axis] // most
    seen = np.isfinite(values)
    with np.errstate(invalid="ignore"):
        return np.add.reduceat(np.where(seen, values, 0), starts, axis) / np.add.reduceat(seen, starts, axis, int)


def pooling_note(n_items: int, most: int, line: str) -> str:
    """A line to add to an axis label if `pool_neighbours` has averaged its items."""
    return f"\nAbout {n_items / most:.{int(n_items < 10 * most)}f} averaged per {line}" if n_items > most else ""


def draw_matrix(
    ax: Axes,
    values: np.ndarray,
    extent: tuple[float, float, int],
    *,
    cmap: str | Colormap | None = None,
    vmin: float = 0,
    vmax: float = 1,
) -> AxesImage:
    """Draw a matrix with NaN in grey. `extent` is its left and right ends, and the items that its rows stand for."""
    left, right, n_items = extent
    tidy(ax, frame=()).set(xticks=[], yticks=[])
    ax.tick_params(length=0)
    colormap = with_gaps(cmap)
    if (values > vmax).any():
        colormap.colorbar_extend = "both" if (values < vmin).any() else "max"  # type: ignore[assignment]
    style: dict[str, Any] = {"cmap": colormap, "vmin": vmin, "vmax": vmax, "aspect": "auto", "interpolation": "none"}
    return ax.imshow(values, extent=(left, right, n_items - 0.5, -0.5), **style)


def draw_bar(ax: Axes, annotation: Annotation, named_at: Literal["left", "right", "bottom"]) -> None:
    """Fill narrow axes with an annotation's colours, item i at position i, and name it at one end."""
    colors = annotation.colors[:, None] if named_at == "bottom" else annotation.colors[None]
    ax.imshow(colors, aspect="auto", interpolation="none")
    ax.set_axis_off()
    corner, offset, style = _BAR_NAMES[named_at]
    ax.text(*offset, short(annotation.name), transform=inches_from(ax, *corner), fontsize=SMALL_FONT, **style)


def node_places(linkage: np.ndarray) -> np.ndarray:
    """Where `draw_tree` puts each leaf, and then each fork, along the leaves."""
    n_leaves = len(linkage) + 1
    places = np.empty(2 * n_leaves - 1)
    places[leaves_list(linkage)] = np.arange(n_leaves)
    for node, (left, right) in enumerate(linkage[:, :2].astype(np.int64), n_leaves):
        places[node] = (places[left] + places[right]) / 2
    return places


def draw_tree(ax: Axes, linkage: np.ndarray, root: Literal["top", "left"]) -> None:
    """Draw a SciPy linkage with its leaves at 0, 1, ... in the order of `leaves_list`, however deep it is."""
    n_leaves = len(linkage) + 1
    children = linkage[:, :2].astype(np.int64)
    places = node_places(linkage)
    heights = np.append(np.zeros(n_leaves), linkage[:, 2])
    across = places[children[:, [0, 0, 1, 1]]]
    up = np.column_stack([heights[children[:, 0]], linkage[:, 2], linkage[:, 2], heights[children[:, 1]]])
    links = np.stack([across, up] if root == "top" else [up, across], axis=-1)
    # The many low links of a large tree are faint, or they would merge into a black block.
    faint = np.arange(len(links)) < len(links) - _BOLD_LINKS
    widths = np.where(faint, 0.25, np.clip(6 / np.sqrt(n_leaves), 0.4, 1.25 * LINE))
    colors = [MUTED if is_faint else INK for is_faint in faint]
    lines = LineCollection(list(links), colors=colors, linewidths=widths, rasterized=n_leaves > RASTER_ABOVE)
    ax.add_collection(lines, autolim=False)
    top = 1.02 * heights.max() or 1
    if root == "top":
        ax.set(xlim=(-0.5, n_leaves - 0.5), ylim=(0, top))
    else:
        ax.set(ylim=(n_leaves - 0.5, -0.5), xlim=(top, 0))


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

    def name_room(self, inches: float) -> float:
        """Inches that the title and the names take, beside a matrix of this length."""
        return 0.15 * max(2, 1 + len(self.title.splitlines()) + (len(self.names) > MAX_ROWS)) + (
            text_inches(self.names) if len(self.names) * MIN_NAME_INCHES <= inches else 0
        )


def heatmap(
    values: np.ndarray,
    rows: Side,
    columns: Side,
    *,
    scale_title: str,
    gap: str = "No data",
    size: tuple[float, float] | None = None,
    square: bool = False,
    ax: Axes | None = None,
    **scale: Any,
) -> Axes:
    """Draw a matrix with gaps in grey, trees and bars at the left and top, names and keys, and return its axes.

    `scale` is `cmap`, `vmin` and `vmax` of `draw_matrix`. The axes have the labels `"matrix"`, `"row tree"`,
    `"column tree"`, `"row bar <name>"`, `"column bar <name>"` and `"keys"`. A given `ax` takes the matrix, and the
    rest is attached around it. Along a side without a tree, `values` may have been pooled already.
    """
    keys = list({bar.name: bar for bar in (*rows.bars, *columns.bars)}.values())
    if ax is None:
        width, height, size = _measure(rows, columns, [Annotation(scale_title, np.empty(0)), *keys], size, square)
        ax, left, above, key_ax = _grid(new_figure(size), rows, columns, width, height)
    else:
        width, height = ax.bbox.width / ax.figure.dpi, ax.bbox.height / ax.figure.dpi
        left, above = _attach(ax, "left", rows.margins), _attach(ax, "top", columns.margins)
        key_ax = beside(ax, "right", rows.name_room(height), 0.05)
    most_columns = MAX_ROWS if square else MAX_COLUMNS
    for axis, (side, most) in enumerate([(rows, MAX_ROWS), (columns, most_columns)]):
        values = pool_neighbours(values if side.tree is None else values.take(side.order, axis), axis, most)
    image = draw_matrix(ax, values, (-0.5, len(columns.names) - 0.5, len(rows.names)), **scale)
    ax.yaxis.tick_right()
    ax.yaxis.set_label_position("right")
    name_ticks(ax, "y", np.asarray(rows.names, dtype=object)[rows.order], inches=height)
    name_ticks(ax, "x", np.asarray(columns.names, dtype=object)[columns.order], inches=width)
    label(
        ax,
        x=columns.title + pooling_note(len(columns.names), most_columns, "column"),
        y=rows.title + pooling_note(len(rows.names), MAX_ROWS, "row"),
    )
    _draw_margins(left, rows, "row")
    _draw_margins(above, columns, "column")
    key_ax.set_label("keys")
    keys = scale_keys(image, scale_title, gap=gap if np.isnan(values).any() else None) + keys
    draw_keys(key_ax, keys, inches=height)
    return ax


def _measure(
    rows: Side, columns: Side, keys: list[Annotation], size: tuple[float, float] | None, square: bool
) -> tuple[float, float, tuple[float, float]]:
    """About how wide and high the matrix will be, and the figure's size."""
    page = PAGE_WIDTH if size is None else size[0]
    height = 4.0 if square else float(np.clip(0.14 * len(rows.names), 1.8, 4.5))
    across = sum(rows.margins) + rows.name_room(height) + KEY_WIDTH
    width = (
        float(np.clip(page - across, 3, max(3.6, 0.4 * len(columns.names)))) if size is None else max(1, page - across)
    )
    width = min(width, height) if square else width
    down = sum(columns.margins) + max(columns.name_room(width), text_inches(bar.name for bar in rows.bars))
    if size is not None:
        return width, max(1.0, size[1] - down), size
    height = width if square else height
    return width, height, (width + across - KEY_WIDTH + keys_width(keys, inches=height - 0.8), height + down)


def _grid(
    figure: Figure, rows: Side, columns: Side, width: float, height: float
) -> tuple[Axes, list[Axes], list[Axes], Axes]:
    close_ranks(figure)
    n_left, n_above = len(rows.margins), len(columns.margins)
    grid = figure.add_gridspec(
        n_above + 1, n_left + 2, width_ratios=[*rows.margins, width, 0.05], height_ratios=[*columns.margins, height]
    )
    matrix = figure.add_subplot(grid[-1, n_left], label="matrix")
    left = [figure.add_subplot(grid[-1, place]) for place in range(n_left)]
    above = [figure.add_subplot(grid[place, n_left]) for place in range(n_above)]
    return matrix, left, above, figure.add_subplot(grid[-1, -1])


def _attach(ax: Axes, side: Literal["left", "top"], margins: list[float]) -> list[Axes]:
    return [
        beside(ax, side, sum(margins[place + 1 :]) + 0.03 * (len(margins) - place), inches)
        for place, inches in enumerate(margins)
    ]


def _draw_margins(axes: list[Axes], side: Side, kind: Literal["row", "column"]) -> None:
    if side.tree is not None:
        ax = axes.pop(0)
        draw_tree(ax, side.tree, "left" if kind == "row" else "top")
        ax.set_label(f"{kind} tree")
        ax.set_axis_off()
    for ax, bar in zip(axes, side.bars, strict=True):
        ax.set_label(f"{kind} bar {bar.name}")
        draw_bar(ax, bar[side.order], "bottom" if kind == "row" else "right")
