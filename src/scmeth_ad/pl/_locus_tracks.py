"""The tracks of a locus plot. Each draws into axes whose x is the position on one chromosome."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.colors import Colormap
from matplotlib.path import Path
from matplotlib.ticker import MaxNLocator

from .._methods.profile.locus import Curve, Windows
from .._methods.smallwood.rates import Variability
from ._colors import GAP
from ._heatmap import draw_matrix
from ._style import LINE, RASTER_ABOVE, SMALL_FONT, short, text_inches

NAVY = "#26357d"
"""For genes and for curves of all cells, whose bands must not look like gaps."""
LANE = 0.23
"""Inches for a row of genes or regions."""

_MAX_LANES = 8
_MAX_NAMES = 60
_RESOLVED_CELLS = 100
_INKED = 0.5  # inches of the panel's width that the dots would fill if they were packed
_WIDEST_VARIANCE = 0.25  # of rates between 0 and 1


def draw_rates(
    ax: Axes, rates: np.ndarray, windows: Windows, n_items: int, cmap: Colormap, vmax: float
) -> ScalarMappable:
    """Rows of rates by window, which stand for `n_items` cells or groups."""
    return draw_matrix(ax, rates, (*windows.extent, n_items), cmap=cmap, vmax=vmax)


def draw_calls(
    ax: Axes, positions: np.ndarray, rows: np.ndarray, shares: np.ndarray, n_cells: int, inches: float, cmap: Colormap
) -> ScalarMappable:
    """A dot for each call, on a line for each cell if the cells can be told apart."""
    ax.set(ylim=(n_cells - 0.5, -0.5), yticks=[])
    ax.tick_params(length=0)
    if n_cells <= _RESOLVED_CELLS:
        ax.hlines(range(n_cells), 0, 1, transform=ax.get_yaxis_transform(), color=GAP, linewidth=LINE, zorder=0)
    # Sparse calls seldom have a neighbour to hide, so their dots may be higher than a row.
    roomy = min(np.sqrt(_INKED * inches / max(len(shares), 1)) * 72, 3.2)
    diameter = np.clip(max(0.8 * 72 * inches / n_cells, roomy), 1.3, 4.5)
    style = {"s": diameter**2, "linewidths": 0, "rasterized": len(shares) > RASTER_ABOVE}
    return ax.scatter(positions + 0.5, rows, c=shares, cmap=cmap, vmin=0, vmax=1, **style)  # type: ignore[arg-type]


def draw_mean(ax: Axes, windows: Windows, curve: Curve, color: str) -> None:
    """The mean and its 95% interval."""
    mean = curve.found.mean
    _draw_curve(ax, windows, mean, mean - curve.margin, mean + curve.margin, color=color)


def draw_variance(ax: Axes, windows: Windows, found: Variability) -> None:
    """The variance and its 95% interval, whose upper end runs off the scale where cells are few."""
    _draw_curve(ax, windows, found.variance, found.variance_lower, found.variance_upper, color=NAVY)
    known = found.variance > 0
    top = _WIDEST_VARIANCE
    if known.any():
        # The band may squeeze the curve into the lower half, and no further.
        top = min(1.05 * found.variance_upper[known].max(), 2 * found.variance[known].max())
    ax.set_ylim(0, top)
    ax.yaxis.set_major_locator(MaxNLocator(3, steps=[1, 2, 5, 10], prune="upper"))


def _draw_curve(
    ax: Axes, windows: Windows, values: np.ndarray, lower: np.ndarray, upper: np.ndarray, *, color: str
) -> None:
    ax.fill_between(windows.middles, np.maximum(lower, 0), np.minimum(upper, 1), color=color, alpha=0.2, linewidth=0)
    known = np.pad(np.isfinite(values), 1)
    alone = known[1:-1] & ~known[:-2] & ~known[2:]  # a line needs two points
    width = 1 if len(values) < 400 else 0.5
    ax.plot(windows.middles, values, color=color, linewidth=width, marker="o", markersize=1.5, mew=0, markevery=alone)


@dataclass(frozen=True)
class Features:
    """Genes or regions, clipped to the view and packed into lanes so that neither they nor their names overlap."""

    table: pd.DataFrame
    n_lanes: int
    bases_per_inch: float

    @classmethod
    def packed(cls, table: pd.DataFrame, start: int, end: int, inches: float) -> "Features":
        """From `start` and `end`, and where known `name`, `strand` and `exons`."""
        table = table.sort_values("start", kind="stable")
        table = table.assign(start=table["start"].clip(lower=start), end=table["end"].clip(upper=end))
        scale = (end - start) / inches
        named = "name" in table and len(table) <= _MAX_NAMES
        names = table["name"].astype(object).fillna("").astype(str) if named else pd.Series("", table.index)
        names = names.mask(names.str.fullmatch(r".+:\d+-\d+"), "")  # the axis already gives coordinates
        half = scale * np.array([text_inches([name]) for name in names]) / 2 if named else np.zeros(len(table))
        middles = np.clip((table["start"] + table["end"]).to_numpy() / 2, start + half, end - half)
        lefts, rights = np.minimum(table["start"], middles - half), np.maximum(table["end"], middles + half)
        reached, lanes = np.full(_MAX_LANES if len(table) <= RASTER_ABOVE else 1, -np.inf), []
        for left, right in zip(lefts, rights, strict=True):
            free = reached + 0.03 * scale * named <= left
            lanes.append(int(free.argmax() if free.any() else reached.argmin()))
            reached[lanes[-1]] = max(right, reached[lanes[-1]])
        return cls(table.assign(name=names.to_numpy(), middle=middles, lane=lanes), max(lanes, default=0) + 1, scale)

    def draw(self, ax: Axes, color: str) -> None:
        """Boxes for exons or whole regions, lines for introns, arrows for the strand, and names below."""
        boxes, introns = [], []
        arrows = defaultdict(list)
        font: dict[str, Any] = {"size": SMALL_FONT - 1, "style": "italic" if "exons" in self.table else "normal"}
        for row in self.table.itertuples():
            exons = getattr(row, "exons", [(row.start, row.end)])
            low, high = row.lane - 0.16, row.lane + 0.16
            boxes += [[(left, low), (right, low), (right, high), (left, high)] for left, right in exons]
            introns.append([(row.start, row.lane), (row.end, row.lane)])
            if tip := {"+": 1, "-": -1}.get(getattr(row, "strand", "")):
                n_arrows = round((row.end - row.start) / self.bases_per_inch / 0.2)
                for x in np.linspace(row.start, row.end, n_arrows + 2)[1:-1]:
                    on_box = any(left < x < right for left, right in exons)
                    arrows[tip, "white" if on_box else color].append((x, row.lane))
            if row.name:
                ax.text(row.middle, high + 0.08, short(row.name), ha="center", va="top", in_layout=False, **font)
        many = len(boxes) > RASTER_ABOVE
        ax.add_collection(LineCollection(introns, colors=color, linewidths=LINE, rasterized=many), autolim=False)
        # The outline keeps a box visible that is narrower than a pixel.
        ax.add_collection(PolyCollection(boxes, color=color, linewidths=0.3, rasterized=many), autolim=False)
        for (tip, ink), points in arrows.items():
            chevron = Path([(-tip / 2, 1), (tip / 2, 0), (-tip / 2, -1)])
            ax.plot(*np.transpose(points), ls="", marker=chevron, ms=3, mew=LINE, mec=ink, mfc="none", zorder=3)
        ax.set(ylim=(self.n_lanes - 0.25, -0.25), yticks=[])
