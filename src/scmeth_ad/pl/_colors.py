"""Colours for methylation, for gaps and for columns of `.obs`, chosen with red-green colour blindness in mind."""

from collections.abc import Sequence
from dataclasses import dataclass

import matplotlib
import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Colormap, LinearSegmentedColormap, Normalize, is_color_like, to_hex, to_rgba_array

from .._data.selection import column, groups_of

GAP = "#d0d0d0"
"""No data, or no label. No scale passes through this grey."""
MUTED = "#a6a6a6"
"""Points in the background."""
BLUE, ORANGE, GREEN, RED = "#0072b2", "#e69f00", "#009e73", "#d55e00"

# Okabe and Ito's palette, then colours from Paul Tol's.
_CATEGORIES = (
    *(BLUE, ORANGE, GREEN, "#cc79a7", "#56b4e9", RED, "#f0e442", "#000000"),
    *("#332288", "#882255", "#999933", "#44aa99", "#aa4499", "#117733", "#ddcc77", "#663300"),
    *("#ee8866", "#99ddff", "#bbcc33", "#ffaabb"),
)
_METHYLATION = LinearSegmentedColormap.from_list(
    "methylation", ["#27408b", "#4a86c0", "#a5d3e6", "#fff3b0", "#fdb366", "#e0522f", "#990f26"]
)


def with_gaps(cmap: str | Colormap | None = None) -> Colormap:
    """A colour map that draws NaN in grey. The default is for methylation: blue, through pale yellow, to red."""
    return (_METHYLATION if cmap is None else matplotlib.colormaps.get_cmap(cmap)).with_extremes(bad=GAP)


def palette(n_colors: int) -> list[str]:
    """Colours for so many categories. Past 20 they come from a continuous map, with neighbours far apart."""
    if n_colors <= len(_CATEGORIES):
        return list(_CATEGORIES[:n_colors])
    return [to_hex(color) for color in matplotlib.colormaps["turbo"](np.arange(n_colors) * 0.381966 % 1)]


def next_colors(n_colors: int, skip: int) -> list[str]:
    """Colours of the palette, after the first `skip` if enough are left."""
    skip *= skip + n_colors <= len(_CATEGORIES)
    return palette(skip + n_colors)[skip:]


def category_colors(adata: AnnData, key: str, axis: str = "obs", *, skip: int = 0) -> dict[str, str]:
    """The colour of each group that `groups_of(adata, key)` gives, in its order.

    They are those of `uns["<key>_colors"]`, which scanpy's plots use, if it has one for each category. Otherwise
    they come from the palette, after the first `skip` colours if enough are left.
    """
    groups = pd.Categorical(column(adata, axis, key))
    colors = list(adata.uns.get(f"{key}_colors", ()))
    if len(colors) < len(groups.categories) or not all(map(is_color_like, colors)):
        colors = next_colors(len(groups.categories), skip)
    return {str(groups.categories[code]): to_hex(colors[code]) for code in np.unique(groups.codes[groups.codes >= 0])}


@dataclass(frozen=True)
class Annotation:
    """A colour for each item, and their key: `categories` (name to colour) for labels, or a `scale` for numbers."""

    name: str
    colors: np.ndarray
    categories: dict[str, str] | None = None
    scale: ScalarMappable | None = None

    def __getitem__(self, items: np.ndarray) -> "Annotation":
        return Annotation(self.name, self.colors[items], self.categories, self.scale)


def annotation(adata: AnnData, key: str, axis: str = "obs", *, skip: int = 0) -> Annotation:
    """RGBA colours by a column of `.obs` or `.var`, grey where it is missing. Index the result to reorder it."""
    values = column(adata, axis, key)
    if pd.api.types.is_numeric_dtype(values) and not pd.api.types.is_bool_dtype(values):
        numbers = np.ma.masked_invalid(values.to_numpy(dtype=float, na_value=np.nan))
        limits = (numbers.min(), numbers.max()) if numbers.count() else (0, 1)
        scale = ScalarMappable(Normalize(*limits), with_gaps("viridis"))
        return Annotation(key, scale.to_rgba(numbers), scale=scale)
    categories = category_colors(adata, key, axis, skip=skip)
    codes = pd.Categorical(values).remove_unused_categories().codes
    return Annotation(key, to_rgba_array([*categories.values(), GAP])[codes], categories)


def _listed(keys: str | Sequence[str] | None) -> list[str]:
    return [keys] if isinstance(keys, str) else [] if keys is None else list(dict.fromkeys(keys))


def group_bars(adata: AnnData, groupby: str | None, color: str | Sequence[str] | None) -> list[Annotation]:
    """`annotations` for the groups, which are labels even where they are numbers, and then for further columns."""
    if groupby is None:
        return annotations(adata, color)
    groups = category_colors(adata, groupby)
    colors = to_rgba_array([*groups.values(), GAP])[groups_of(adata, groupby).codes]
    further = [key for key in _listed(color) if key != groupby]
    return [Annotation(groupby, colors, groups), *annotations(adata, further, skip=len(groups))]


def annotations(
    adata: AnnData, keys: str | Sequence[str] | None, axis: str = "obs", *, skip: int = 0
) -> list[Annotation]:
    """One `annotation` for each column that a `color=` argument names, in different colours where possible."""
    found: list[Annotation] = []
    for key in _listed(keys):
        found.append(annotation(adata, key, axis, skip=skip + sum(len(bar.categories or ()) for bar in found)))
    return found
