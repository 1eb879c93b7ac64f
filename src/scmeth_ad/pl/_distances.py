"""The matrix of distances between cells."""

from collections.abc import Sequence

import numpy as np
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.colors import Colormap
from matplotlib.figure import Figure

from .._data import slots
from .._data.layers import require_counts
from .._data.selection import MaskVar, name_order, variable_or_all
from .._methods.smallwood.distances import linkage_of
from .._support.docstrings import documented
from ..tl._dendrogram import linkage_method
from ..tl._distances import cell_distances
from ._colors import with_gaps
from ._heatmap import Side, heatmap
from ._style import finish_parts
from ._trees import SUBSAMPLE, bars_for, cells_title, has_tree, sample_cells


@documented
def distances(
    adata: AnnData,
    *,
    color: str | Sequence[str] | None = None,
    mask_var: MaskVar = None,
    cmap: str | Colormap = "viridis_r",
    max_cells: int = SUBSAMPLE,
    rng: int | np.random.Generator | None = 0,
    figsize: tuple[float, float] | None = None,
    ax: Axes | None = None,
    show: bool | None = None,
) -> Figure | Axes | None:
    """Draw the distance between every two cells, in the order of their dendrogram.

    The results of :func:`~scmeth_ad.tl.distances` and :func:`~scmeth_ad.tl.dendrogram` are used if they were made
    from the same cells and variables, and are otherwise computed and not stored. A pair with nothing in common is
    grey. The colour scale spans the middle 98% of the distances between different cells.

    Parameters
    ----------
    adata
        Cells x variables with count layers.
    color
        Columns of `.obs` to show as bars. By default the clusters, if the stored tree was cut.
    mask_var
        The variables to use. By default the highly variable sites if they are marked, and otherwise all.
    cmap
        A matplotlib colour map.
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
    >>> figure = scm.pl.distances(adata, color="cell_type", show=False)
    """
    require_counts(adata)
    if adata.n_obs < 2:
        raise ValueError(f"Distances need at least two cells, and there are {adata.n_obs}.")
    colormap = with_gaps(cmap)
    columns = variable_or_all(adata, mask_var)
    stored = has_tree(adata, "obs", columns)
    bars = bars_for(adata, color, "obs", stored=stored)
    rows = np.arange(adata.n_obs) if stored else sample_cells(adata, max_cells, rng)
    matrix = cell_distances(adata if len(rows) == adata.n_obs else adata[rows], columns)
    names = adata.obs_names[rows].to_numpy(dtype=object)
    if stored:
        linkage = adata.uns[slots.DENDROGRAM.format("obs")]["linkage"]
    else:
        linkage = linkage_of(matrix, linkage_method(adata, "obs"), name_order(names))

    bars = [bar[rows] for bar in bars]
    vmin, vmax = _scale(matrix)
    drawn = heatmap(
        matrix,
        Side("Cells", names, bars, linkage),
        Side(cells_title(len(rows), adata.n_obs), names, bars, linkage),
        scale_title="Distance",
        gap="No overlap",
        square=True,
        size=figsize,
        ax=ax,
        cmap=colormap,
        vmin=vmin,
        vmax=vmax,
    )
    return finish_parts(drawn, ax, show)


def _scale(matrix: np.ndarray) -> tuple[float, float]:
    step = -(-len(matrix) // 1000)
    sample = matrix[::step, ::step]
    pairs = sample[np.triu(np.isfinite(sample), 1)]
    low, high = np.quantile(pairs, [0.01, 0.99]) if pairs.size else (0, 1)
    return (low, high) if low < high else (0, high or 1)
