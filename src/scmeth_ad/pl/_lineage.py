"""The tree of descent, with its support."""

from collections.abc import Sequence

import numpy as np
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.ticker import PercentFormatter

from .._data import slots
from .._data.clones import stored_lineage
from .._support.docstrings import documented
from ._colors import Annotation, annotations
from ._dendrogram import draw_dendrogram
from ._heatmap import Side, node_places
from ._style import INK, counted, finish

_MARKED_FORKS = 40


@documented
def lineage(
    adata: AnnData,
    *,
    color: str | Sequence[str] | None = None,
    figsize: tuple[float, float] | None = None,
    ax: Axes | None = None,
    show: bool | None = None,
) -> Axes | None:
    """Draw the tree of :func:`~scmeth_ad.tl.lineage`, with a dot for the support of each of its highest clades.

    Up to 40 clades of three or more cells are marked. The height of a fork is about the share of CpGs at which its
    two sides differ.

    Parameters
    ----------
    adata
        Cells with a tree of descent. Cells that were dropped since are left out.
    color
        Columns of `.obs` to show as bars under the leaves. By default the clones.
    figsize
        Width and height of a new figure in inches.
    $ax
    $show

    Returns
    -------
    The axes; None if shown.

    Examples
    --------
    >>> adata = scm.datasets.simulate()
    >>> scm.tl.lineage(adata)
    >>> scm.pl.lineage(adata, color=["clone", "cell_type"], show=False).get_xlabel()
    '60 cells'
    """
    tree = stored_lineage(adata)
    bars = annotations(adata, slots.CLONE if color is None and slots.CLONE in adata.obs else color)
    names, title = adata.obs_names[tree.rows].to_numpy(dtype=object), counted(len(tree.rows), "cell", of=adata.n_obs)
    leaves = Side(title, names, [bar[tree.rows] for bar in bars], tree.linkage)
    scale = ScalarMappable(Normalize(0.5, 1), "Greys")
    key = Annotation("Support", np.empty(0), scale=scale)
    ax = draw_dendrogram(leaves, "Distance (about the CpGs flipped)", figsize, ax, [key])
    _mark_support(ax, tree.linkage, tree.support, scale)
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    return finish(ax, show)


def _mark_support(ax: Axes, links: np.ndarray, support: np.ndarray, scale: ScalarMappable) -> None:
    """A dot half way up the branch above each clade."""
    n_leaves = len(links) + 1
    children = links[:, :2].astype(np.int64).ravel() - n_leaves
    forks, clades = np.repeat(np.arange(len(links)), 2)[children >= 0], children[children >= 0]
    shown = np.flatnonzero(links[clades, 3] >= 3)[-_MARKED_FORKS:]
    forks, clades = forks[shown], clades[shown]
    x, y = node_places(links)[n_leaves + clades], (links[clades, 2] + links[forks, 2]) / 2
    ax.scatter(x, y, s=14, c=scale.to_rgba(support[clades]), edgecolors=INK, linewidths=0.4, zorder=3)
