"""The cells' doublet scores."""

import numpy as np
from anndata import AnnData
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from .._data import slots
from .._data.record import settings, step_parameters
from .._data.selection import require_columns
from .._genome.chromosomes import some_names
from .._support.docstrings import documented
from ._colors import GAP, MUTED, RED
from ._scales import component_titles
from ._style import INK, LINE, PAGE_WIDTH, colorbar, compact, counted, finish, label, new_figure, point_style, tidy


@documented
def doublets(
    adata: AnnData, *, basis: str | None = None, figsize: tuple[float, float] | None = None, show: bool | None = None
) -> Figure | None:
    """Draw the doublet scores as a histogram with the threshold, and on the embedding.

    Where types are distinct, scores gather near 0 and 1, and flagged cells lie between the types.

    Parameters
    ----------
    adata
        Cells after :func:`scmeth_ad.tl.doublets`.
    basis
        The key of `.obsm` whose first two columns are drawn. By default `X_umap` if there is one, and otherwise the
        embedding that gave the scores.
    figsize
        Width and height in inches.
    $show

    Returns
    -------
    The figure; None if shown.

    Examples
    --------
    >>> adata = scm.datasets.simulate(doublet_rate=0.05)
    >>> scm.pp.variable_regions(adata)
    >>> scm.tl.pca(adata)
    >>> scm.tl.doublets(adata)
    >>> figure = scm.pl.doublets(adata, show=False)
    """
    settings(adata)
    require_columns(adata.obs, [slots.DOUBLET_SCORE, slots.PREDICTED_DOUBLET], "scm.tl.doublets")
    step = step_parameters(adata, "doublets")
    key = basis or ("X_umap" if "X_umap" in adata.obsm else step.get("use_rep", slots.X_PCA))
    if (key := key if key in adata.obsm else f"X_{key}") not in adata.obsm:
        raise KeyError(f"adata.obsm has no embedding {basis or key[2:]!r}. It has: {some_names(adata.obsm)}.")
    scores = adata.obs[slots.DOUBLET_SCORE].to_numpy(dtype=float)
    if not np.isfinite(scores).any():
        raise ValueError("No cell has a doublet score, because there were too few cells to look for doublets.")
    order = np.argsort(scores, kind="stable")[: np.isfinite(scores).sum()]
    x, y = np.pad(np.asarray(adata.obsm[key])[order, :2], ((0, 0), (0, 1)))[:, :2].T

    figure = new_figure(figsize or (PAGE_WIDTH, 2.8))
    left, right = (tidy(figure.add_subplot(1, 2, place)) for place in (1, 2))
    left.hist(scores[order], np.linspace(0, 1, 26).tolist(), color=MUTED, log=True)
    left.set_ylim(0.5, max(12, 1.5 * len(order)))  # so that a bar of one cell shows
    left.yaxis.set(major_formatter=compact, minor_locator=NullLocator())
    if "threshold" in step:
        left.axvline(step["threshold"], color=INK, linewidth=LINE, linestyle="--")
    flagged = counted(int(adata.obs[slots.PREDICTED_DOUBLET].sum()), "cell", of=adata.n_obs)
    label(left, x="Doublet score", y="Cells", title=f"{flagged} flagged")
    scale = ScalarMappable(Normalize(0, 1), LinearSegmentedColormap.from_list("doublets", [GAP, RED]))
    right.scatter(x, y, c=scale.to_rgba(scores[order]), **point_style(len(x)))
    across, up = component_titles(adata, key)
    label(right, x=across, y=up)
    colorbar(scale, "Doublet score", ax=right)
    return finish(figure, show)
