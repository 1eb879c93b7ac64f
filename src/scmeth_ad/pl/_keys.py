"""Legends and colour bars, stacked beside a figure."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.ticker import FuncFormatter, MaxNLocator

from ._colors import GAP, Annotation
from ._style import (
    MAX_LEGEND_ENTRIES,
    ROUND_STEPS,
    SMALL_FONT,
    colorbar,
    compact,
    inches_from,
    legend,
    short,
    text_inches,
)

KEY_WIDTH = 1.15
"""The least inches across a column of keys."""

_SCALE = 0.9
_KEY_LINE = 1.4 * SMALL_FONT / 72


def draw_keys(ax: Axes, annotations: Sequence[Annotation], *, inches: float) -> None:
    """Stack legends and colour bars from the top left of blank axes that are about `inches` high.

    Keys that do not fit below go into a further column. For a key alone, give `Annotation(name, np.empty(0), ...)`.
    """
    ax.set_axis_off()
    corner = inches_from(ax, 0, 1)
    for key, (left, top, _) in zip(annotations, _places_of_keys(annotations, inches), strict=True):
        if key.scale is not None:
            below = top + _KEY_LINE * len(key.name.splitlines()) + 0.08
            cax = ax.inset_axes((left + 0.08, -below, _SCALE, 0.08), transform=corner)
            ticks = scale_ticks(*key.scale.get_clim())
            colorbar(key.scale, "", cax=cax, orientation="horizontal", ticks=ticks, format=FuncFormatter(compact))
            cax.set_title(short(key.name), fontsize=SMALL_FONT, loc="left", pad=3)
        else:
            where: dict[str, Any] = {
                "loc": "upper left",
                "bbox_to_anchor": (left + 0.05, -top),
                "bbox_transform": corner,
            }
            drawn = legend(ax, key.categories or {}, title=key.name or None, marker="s", **where)
            ax.legend_ = None  # axes hold one legend as their own, and any number as artists
            ax.add_artist(drawn).set_clip_on(False)


def scale_ticks(low: float, high: float) -> np.ndarray:
    """Round numbers whose labels have room along a colour bar of `draw_keys`."""
    span = high - low
    if not span > 0:
        return np.array([low])
    rounded = [MaxNLocator(n, steps=ROUND_STEPS).tick_values(low, high) for n in (2, 3, 4, 6)]
    inside = [ticks[(ticks >= low - 1e-9 * span) & (ticks <= high + 1e-9 * span)] for ticks in map(np.asarray, rounded)]
    halves = [np.linspace(0, high, 3)] if low == 0 and float(f"{high:.2g}") == high else []
    for ticks in (*halves, *inside, *(ticks[[0, -1]] for ticks in inside if len(ticks))):
        # Arrows at the ends take a tenth of the bar.
        if len(ticks) > 1 and 0.9 * _SCALE * (ticks[1] - ticks[0]) / span > text_inches(map(compact, ticks)) + 0.04:
            return ticks
    return inside[-1][len(inside[-1]) // 2 :][:1]


def keys_width(annotations: Sequence[Annotation], *, inches: float) -> float:
    """About how many inches wide `draw_keys` will draw."""
    return max((right for _, _, right in _places_of_keys(annotations, inches)), default=KEY_WIDTH)


def _places_of_keys(annotations: Sequence[Annotation], inches: float) -> Iterator[tuple[float, float, float]]:
    left = top = right = 0.0
    for key in annotations:
        names = list(key.categories or ())[:MAX_LEGEND_ENTRIES]
        n_columns = 1 + (len(names) > MAX_LEGEND_ENTRIES // 2)
        height = _KEY_LINE * (len(key.name.splitlines()) + (1.8 if key.scale else -(-len(names) // n_columns)))
        if top and top + height > inches:
            left, top = right, 0
        width = max(KEY_WIDTH, 0.15 + text_inches([key.name]), n_columns * (0.3 + text_inches(names)))
        right = max(right, left + width)
        yield left, top, right
        top += height + 0.7 * _KEY_LINE


def scale_keys(scale: ScalarMappable, title: str, *, gap: str | None = "No data") -> list[Annotation]:
    """For `draw_keys`: a colour bar and, unless `gap` is None, the meaning of grey."""
    keys = [Annotation(title, np.empty(0), scale=scale)]
    return keys if gap is None else [*keys, Annotation("", np.empty(0), {gap: GAP})]
