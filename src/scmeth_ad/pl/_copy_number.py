"""Cells x genome of gains and losses."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from scipy.cluster.hierarchy import linkage
from scipy.spatial.distance import pdist

from .._data import slots
from .._data.clones import stored_copy_numbers, stored_lineage
from .._support.checks import check_choice
from .._support.docstrings import documented
from ._colors import MUTED, annotations
from ._heatmap import Side, heatmap
from ._style import FONT, SMALL_FONT, finish_parts, label, short
from ._trees import SUBSAMPLE, cells_title, sample_cells

_LOSS_TO_GAIN = LinearSegmentedColormap.from_list("cnv", ["#27408b", "#6fa8d6", "#ffffff", "#ef8a62", "#990f26"], 255)


@documented
def copy_number(
    adata: AnnData,
    *,
    color: str | Sequence[str] | None = None,
    tree: str | None = None,
    vmax: float = 1.5,
    rng: int | np.random.Generator | None = 0,
    figsize: tuple[float, float] | None = None,
    ax: Axes | None = None,
    show: bool | None = None,
) -> Figure | Axes | None:
    """Draw the gains and losses of :func:`~scmeth_ad.tl.copy_number` as cells x genome, beside a tree.

    Parameters
    ----------
    adata
        Cells with copy numbers.
    color
        Columns of `.obs` to show as bars. By default the clones, if there is a tree of descent.
    tree
        `"lineage"` orders the cells by the tree of :func:`~scmeth_ad.tl.lineage`. `"copy_number"` clusters their
        profiles by Ward's method; of more than 2,000 cells, a random subsample. By default the first, if it is stored.
    vmax
        The log2 ratio at the end of the colour scale.
    rng
        Seed or generator for the subsample.
    figsize
        Width and height in inches.
    ax
        Axes for the matrix. The tree, bars and keys are attached around them.
    $show

    Returns
    -------
    The figure, or `ax` if given; None if shown.

    Examples
    --------
    >>> adata = scm.datasets.simulate()
    >>> scm.tl.copy_number(adata, size=200_000)
    >>> figure = scm.pl.copy_number(adata, color="cell_type", show=False)
    """
    values, bins = stored_copy_numbers(adata)
    check_choice("tree", tree, (None, "lineage", "copy_number"))
    if not vmax > 0:
        raise ValueError(f"vmax must be above 0, not {vmax!r}.")
    has_lineage = slots.LINEAGE in adata.uns
    bars = annotations(adata, slots.CLONE if color is None and has_lineage and slots.CLONE in adata.obs else color)
    links: np.ndarray | None
    if tree == "lineage" or (tree is None and has_lineage):
        stored = stored_lineage(adata)
        rows, links, title = stored.rows, stored.linkage, f"{len(stored.rows):,} cells, by descent"
    else:
        rows = sample_cells(adata, SUBSAMPLE, rng)
        links = linkage(pdist(np.nan_to_num(values[rows]).clip(-vmax, vmax)), "ward") if len(rows) > 1 else None
        title = f"{cells_title(len(rows), adata.n_obs)}, by copy number"
    matrix = heatmap(
        values[rows],
        Side(title, adata.obs_names[rows].to_numpy(dtype=object), [bar[rows] for bar in bars], links),
        Side("Chromosome", [""] * len(bins)),
        scale_title="log2 ratio",
        gap="Too few calls",
        size=figsize,
        ax=ax,
        cmap=_LOSS_TO_GAIN,
        vmin=-vmax,
        vmax=vmax,
    )
    _mark_chromosomes(matrix, bins["chrom"])
    if not np.nan_to_num(values[rows]).any():
        matrix.text(0.5, 0.5, "No gain or loss", transform=matrix.transAxes, ha="center", fontsize=FONT)
    return finish_parts(matrix, ax, show)


def _mark_chromosomes(ax: Axes, chroms: pd.Series) -> None:
    codes, names = pd.factorize(chroms)
    edges = np.flatnonzero(np.diff(codes, prepend=-1, append=-1)) - 0.5
    ax.vlines(edges[1:-1], 0, 1, transform=ax.get_xaxis_transform(), colors=MUTED, linewidths=0.4)
    for spine in ax.spines.values():
        spine.set(visible=True, color=MUTED, linewidth=0.4)
    places, labels = [-np.inf], []
    for middle, name in zip((edges[:-1] + edges[1:]) / 2, names, strict=True):
        if middle - places[-1] > len(chroms) / 32:
            places.append(middle)
            labels.append(short(str(name).removeprefix("chr")))
    ax.set_xticks(places[1:], labels, fontsize=SMALL_FONT, rotation=0 if max(map(len, labels)) <= 3 else 90)
    label(ax, x="Chromosome")
