"""Heat maps, with trees, bars of annotations and their keys."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection
from matplotlib.colors import Colormap
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.ticker import FuncFormatter, MaxNLocator
from scipy.cluster.hierarchy import leaves_list

from ._colors import GAP, MUTED, Annotation, with_gaps
from ._style import (
    INK,
    LINE,
    MAX_LEGEND_ENTRIES,
    MIN_NAME_INCHES,
    PAGE_WIDTH,
    RASTER_ABOVE,
    SMALL_FONT,
    beside,
    close_ranks,
    colorbar,
    compact,
    inches_from,
    label,
    legend,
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
_BOLD_LINKS = 150
_KEYS, _SCALE = 1.15, 0.9
_KEY_LINE = 1.4 * SMALL_FONT / 72


def pool_neighbours(values: np.ndarray, axis: int, most: int = MAX_ROWS) -> np.ndarray:
    """At most so many rows or columns, each the mean of what was observed in a run of neighbours."""
    if values.shape[axis] <= most:
        return values
    starts = np.arange(most) * values.shape[axis] // most
    seen = np.isfinite(values)
    with np.errstate(invalid="ignore"):
        return np.add.reduceat(np.where(seen, values, 0), starts, axis) / np.add.reduceat(seen, starts, axis, int)


def pooling_note(n_items: int, most: int, line: str) -> str:
    """What to add to an axis label if `pool_neighbours` has averaged its items."""
    return f", about {n_items / most:.{int(n_items < 10 * most)}f} averaged per {line}" if n_items > most else ""


def draw_matrix(
    ax: Axes, values: np.ndarray, *, cmap: str | Colormap | None = None, vmin: float | None = 0, vmax: float | None = 1
) -> AxesImage:
    """Draw a matrix with NaN in grey, and entry (i, j) at x = j, y = i from the top. The default scale is for rates."""
    n_rows, n_columns = values.shape
    tidy(ax, frame=()).set(xticks=[], yticks=[])
    ax.tick_params(length=0)
    colormap = with_gaps(cmap)
    if vmax is not None and (values > vmax).any():
        colormap.colorbar_extend = "both" if vmin is not None and (values < vmin).any() else "max"  # type: ignore[assignment]
    return ax.imshow(
        pool_neighbours(pool_neighbours(values, 0), 1, MAX_COLUMNS),
        cmap=colormap,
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


def draw_keys(ax: Axes, annotations: Sequence[Annotation], *, inches: float) -> None:
    """Stack legends and colour bars from the top left of blank axes that are about `inches` high.

    Keys that do not fit below go into a further column. For a key alone, give `Annotation(name, np.empty(0), ...)`.
    """
    ax.set_axis_off()
    corner = inches_from(ax, 0, 1)
    for key, (left, top, _) in zip(annotations, _places_of_keys(annotations, inches), strict=True):
        if key.scale is not None:
            below = top + _KEY_LINE * _n_lines(key.name) + 0.08
            cax = ax.inset_axes((left + 0.08, -below, _SCALE, 0.08), transform=corner)
            ticks = scale_ticks(*key.scale.get_clim())
            colorbar(key.scale, "", cax=cax, orientation="horizontal", ticks=ticks, format=FuncFormatter(compact))
            cax.set_title(short(key.name), fontsize=SMALL_FONT, loc="left", pad=3)
        else:
            # Each legend has axes of its own, because axes hold only one.
            holder = ax.inset_axes((left + 0.05, -top, 0.01, 0.01), transform=corner)
            holder.set_axis_off()
            legend(holder, key.categories or {}, title=key.name or None, marker="s", loc="upper left")


def scale_ticks(low: float, high: float) -> np.ndarray:
    """Round numbers whose labels have room along a colour bar of `draw_keys`."""
    span = high - low
    if not span > 0:
        return np.array([low])
    rounded = [MaxNLocator(n, steps=[1, 2, 2.5, 5, 10]).tick_values(low, high) for n in (2, 3, 4, 6)]
    inside = [ticks[(ticks >= low - 1e-9 * span) & (ticks <= high + 1e-9 * span)] for ticks in map(np.asarray, rounded)]
    halves = [np.linspace(0, high, 3)] if low == 0 and float(f"{high:.2g}") == high else []
    for ticks in (*halves, *inside, *(ticks[[0, -1]] for ticks in inside if len(ticks))):
        # Arrows at the ends take a tenth of the bar.
        if len(ticks) > 1 and 0.9 * _SCALE * (ticks[1] - ticks[0]) / span > text_inches(map(compact, ticks)) + 0.04:
            return ticks
    return inside[-1][len(inside[-1]) // 2 :][:1]


def _n_lines(title: str) -> int:
    return len(title.splitlines())


def keys_width(annotations: Sequence[Annotation], *, inches: float) -> float:
    """About how many inches wide `draw_keys` will draw."""
    return max((right for _, _, right in _places_of_keys(annotations, inches)), default=_KEYS)


def _places_of_keys(annotations: Sequence[Annotation], inches: float) -> Iterator[tuple[float, float, float]]:
    left = top = right = 0.0
    for key in annotations:
        names = list(key.categories or ())[:MAX_LEGEND_ENTRIES]
        n_columns = 1 + (len(names) > MAX_LEGEND_ENTRIES // 2)
        height = _KEY_LINE * (_n_lines(key.name) + (1.8 if key.scale else -(-len(names) // n_columns)))
        if top and top + height > inches:
            left, top = right, 0
        width = max(_KEYS, 0.15 + text_inches([key.name]), n_columns * (0.3 + text_inches(names)))
        right = max(right, left + width)
        yield left, top, right
        top += height + 0.7 * _KEY_LINE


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

    def name_room(self, inches: float) -> float:
        """Inches that the title and the names take, beside a matrix of this length."""
        return 0.15 * max(2, 1 + _n_lines(self.title)) + (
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
    rest is attached around it.
    """
    keys = list({bar.name: bar for bar in (*rows.bars, *columns.bars)}.values())
    if ax is None:
        width, height, size = _measure(rows, columns, [Annotation(scale_title, np.empty(0)), *keys], size, square)
        ax, left, above, key_ax = _grid(new_figure(size), rows, columns, width, height)
    else:
        width, height = ax.bbox.width / ax.figure.dpi, ax.bbox.height / ax.figure.dpi
        left, above = _attach(ax, "left", rows.margins), _attach(ax, "top", columns.margins)
        key_ax = beside(ax, "right", rows.name_room(height), 0.05)
    image = draw_matrix(ax, values[np.ix_(rows.order, columns.order)], **scale)
    ax.yaxis.tick_right()
    ax.yaxis.set_label_position("right")
    name_ticks(ax, "y", np.asarray(rows.names, dtype=object)[rows.order], inches=height)
    name_ticks(ax, "x", np.asarray(columns.names, dtype=object)[columns.order], inches=width)
    label(
        ax,
        x=columns.title + pooling_note(len(columns.names), MAX_COLUMNS, "column"),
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
    across = sum(rows.margins) + rows.name_room(height) + _KEYS
    width = (
        float(np.clip(page - across, 3, max(3.6, 0.4 * len(columns.names)))) if size is None else max(1, page - across)
    )
    width = min(width, height) if square else width
    down = sum(columns.margins) + max(columns.name_room(width), text_inches(bar.name for bar in rows.bars))
    if size is not None:
        return width, max(1.0, size[1] - down), size
    height = width if square else height
    return width, height, (width + across - _KEYS + keys_width(keys, inches=height - 0.8), height + down)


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
        draw_bar(ax, bar[side.order], "y" if kind == "row" else "x")
        if kind == "column":
            ax.yaxis.tick_right()
