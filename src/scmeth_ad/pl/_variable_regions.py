"""The heat map of cells by variable regions."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.colors import Colormap
from matplotlib.figure import Figure
from scipy.sparse import issparse

from .._data import slots
from .._data.counts import get_counts, reduce_over_cells
from .._data.layers import is_lazy, require_counts
from .._data.selection import MaskVar, require_labels, variable_or_all
from .._methods.smallwood.rates import rate, variability, weighted_moments
from .._support.checks import check_choice, whole_number
from .._support.docstrings import documented
from .._support.memory import require_memory
from ._colors import group_bars, with_gaps
from ._heatmap import MAX_ROWS, Side, heatmap
from ._scales import Measure, check_vmax, round_up
from ._style import counted, finish_parts
from ._trees import SUBSAMPLE, Excerpt, bars_for, by_group, cells_title, has_tree, sample_cells

_DEFAULT_TOP = 1000
_MOST_UNASKED = 5000
_TRUSTED_CELLS = 5
_MADE_BY = {
    slots.RATE: "pp.rates",
    slots.IMPUTED: "tl.impute",
    slots.NORMALIZED: "pp.normalize",
    slots.RESIDUAL: "pp.residuals",
}
_Scaled = tuple[np.ndarray, dict[str, Any]]


@documented
def variable_regions(
    adata: AnnData,
    *,
    n_top: int | None = None,
    groupby: str | None = None,
    color: str | Sequence[str] | None = None,
    mask_var: MaskVar = None,
    layer: str | None = None,
    cmap: str | Colormap | None = None,
    vmax: float | None = None,
    max_cells: int = SUBSAMPLE,
    rng: int | np.random.Generator | None = 0,
    figsize: tuple[float, float] | None = None,
    ax: Axes | None = None,
    show: bool | None = None,
) -> Figure | Axes | None:
    """Draw a heat map of the cells by the most variable regions, with a dendrogram of each.

    It shows the rate `(m + 1) / (n + 2)` of :func:`~scmeth_ad.pp.rates`, and grey where a cell has no calls. Outside
    CpG it shows `m / n`, because the prior would swamp such low rates. The trees of :func:`~scmeth_ad.tl.dendrogram`
    are used if they were made from the same cells and variables, and are otherwise computed and not stored. Past 600
    cells, neighbours in the tree are averaged into one row.

    Parameters
    ----------
    adata
        Cells x variables with count layers.
    n_top
        How many regions to show, by the lower bound of their variance. By default the highly variable sites (up to
        5,000) if they are marked, and otherwise 1,000.
    groupby
        A column of `.obs` to order the cells by, in place of a tree. All cells are then shown, and past 600, neighbours
        pool their counts. This suits many shallow cells, of which two share too little for a good tree.
    color
        Columns of `.obs` to show as bars. By default the clusters, if the stored tree was cut.
    mask_var
        The variables to choose from, and to cluster the cells by. By default the highly variable sites if they are
        marked. If they are not, cells without a stored tree are clustered by the regions shown.
    layer
        A layer to show in place of the rates, such as `"imputed"` from :func:`~scmeth_ad.tl.impute`, `"normalized"`
        from :func:`~scmeth_ad.pp.normalize` or `"residual"` from :func:`~scmeth_ad.pp.residuals`. The order still
        comes from the counts. In a sparse layer, the entries without calls are grey.
    cmap
        A matplotlib colour map.
    vmax
        The top of the colour scale: by default 1 in CpG; in other contexts and layers it follows the data.
    max_cells
        Of more cells than this without a stored tree, a random subsample is drawn, and the figure says so.
    rng
        Seed or generator for the subsample.
    figsize
        Width and height in inches.
    ax
        Axes for the matrix. Trees, bars and keys are attached around them.
    $show

    Returns
    -------
    The figure, or `ax` if given; None if shown.

    Examples
    --------
    >>> adata = scm.datasets.simulate()
    >>> scm.pp.window_counts(adata)
    >>> figure = scm.pl.variable_regions(adata, n_top=100, color="cell_type", show=False)
    """
    require_counts(adata)
    if layer in _MADE_BY and layer not in adata.layers:
        raise ValueError(f"The AnnData has no layer {layer!r}. Run scm.{_MADE_BY[layer]} first.")
    check_choice("layer", layer, [None, *(name for name in adata.layers if name)])
    if layer is None:
        check_vmax(vmax)
    colormap = with_gaps(cmap)
    basis = variable_or_all(adata, mask_var)
    was_chosen = mask_var is not None or slots.HIGHLY_VARIABLE in adata.var
    n_top = (_MOST_UNASKED if was_chosen else _DEFAULT_TOP) if n_top is None else whole_number("n_top", n_top)
    shown = _most_variable(adata, basis, n_top)
    if groupby is None:
        rows, cells, excerpt = _by_tree(adata, color, basis, shown, was_chosen, max_cells, rng)
    else:
        rows, cells, excerpt = _by_groups(adata, color, groupby, shown)
    title = counted(len(shown), "most variable region" if len(shown) < adata.n_vars and mask_var is None else "region")
    regions = Side(title, adata.var_names[shown], tree=excerpt.linkage("var", shown))

    if layer is None:
        values, scale = _rates(Measure.of(adata), excerpt, shown, vmax)
    else:
        values, scale = _layer(adata, layer, rows, shown, vmax)
    matrix = heatmap(values, cells, regions, size=figsize, ax=ax, cmap=colormap, **scale)
    return finish_parts(matrix, ax, show)


def _rates(measure: Measure, excerpt: Excerpt, shown: np.ndarray, vmax: float | None) -> _Scaled:
    methylated, unmethylated = (layer.toarray() for layer in get_counts(excerpt.adata, excerpt.places(shown)))
    total = np.where(methylated + unmethylated > 0, methylated + unmethylated, np.nan)
    rates = rate(methylated, total - methylated) if measure.is_cpg else methylated / total
    title = measure.title + "\n(m + 1) / (n + 2)" * measure.is_cpg
    return rates, {"scale_title": title, "vmax": measure.color_top(rates, vmax)}


def _layer(adata: AnnData, name: str, rows: np.ndarray, shown: np.ndarray, vmax: float | None) -> _Scaled:
    _require_room(len(rows), len(shown))
    part = adata.layers[name][:, shown]
    part = (part.compute() if is_lazy(part) else part)[rows]
    if issparse(part):
        methylated, unmethylated = get_counts(adata, shown)
        part = np.where((methylated + unmethylated)[rows].toarray() > 0, part.toarray(), np.nan)
    values = np.asarray(part, dtype=float)
    seen = values[np.isfinite(values)]
    low, high = np.quantile(seen, [0.01, 0.99]) if seen.size else (0, 1)
    top = vmax or round_up(max(-low, high))
    return values, {"scale_title": name, "vmin": -top if low < 0 else 0, "vmax": top}


def _by_tree(
    adata: AnnData,
    color: str | Sequence[str] | None,
    basis: np.ndarray,
    shown: np.ndarray,
    was_chosen: bool,
    max_cells: int,
    rng: int | np.random.Generator | None,
) -> tuple[np.ndarray, Side, Excerpt]:
    stored = has_tree(adata, "obs", basis)
    bars = bars_for(adata, color, "obs", stored=stored)
    rows = np.arange(adata.n_obs) if stored else sample_cells(adata, max_cells, rng)
    _require_room(len(rows), len(shown))
    excerpt = Excerpt.of(adata, rows, basis if was_chosen and not stored else shown)
    tree = adata.uns[slots.DENDROGRAM.format("obs")]["linkage"] if stored else excerpt.linkage("obs", excerpt.columns)
    title = cells_title(len(rows), adata.n_obs)
    return rows, Side(title, adata.obs_names[rows], [bar[rows] for bar in bars], tree), excerpt


def _by_groups(
    adata: AnnData, color: str | Sequence[str] | None, groupby: str, shown: np.ndarray
) -> tuple[np.ndarray, Side, Excerpt]:
    require_labels(adata, groupby, f"Use color={groupby!r}.")
    order, n_rows = by_group(adata, groupby)[0], min(adata.n_obs, MAX_ROWS)
    bars = [bar[order] for bar in group_bars(adata, groupby, color)]
    _require_room(n_rows, len(shown))
    excerpt = Excerpt.pooled(adata, np.argsort(order) * n_rows // adata.n_obs, shown)
    return order, Side(counted(adata.n_obs, "cell"), adata.obs_names[order], bars), excerpt


def _require_room(n_rows: int, n_regions: int) -> None:
    require_memory(50 * n_rows * n_regions, f"A heat map of {n_regions:,} regions", "Lower n_top.")


def _most_variable(adata: AnnData, columns: np.ndarray, n_top: int) -> np.ndarray:
    if len(columns) <= n_top:
        return columns
    if slots.HIGHLY_VARIABLE_RANK in adata.var:
        ranks = adata.var[slots.HIGHLY_VARIABLE_RANK].to_numpy(dtype=float)[columns]
        if not np.isnan(ranks).any():
            return np.sort(columns[np.argsort(ranks, kind="stable")[:n_top]])
    found = variability(reduce_over_cells(weighted_moments, adata, columns))
    # Rounded, so that the order in which cells were added breaks no tie.
    bounds = np.nan_to_num(found.variance_lower, nan=-1).astype(np.float32)
    return np.sort(columns[np.lexsort((-bounds, found.n_cells < _TRUSTED_CELLS))[:n_top]])
