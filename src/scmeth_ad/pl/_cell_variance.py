"""The variance between cells against the mean."""

import numpy as np
from anndata import AnnData
from matplotlib.axes import Axes

from .._data import slots
from .._data.selection import require_columns
from .._support.checks import whole_number
from .._support.docstrings import documented
from ._colors import MUTED, RED
from ._scales import Measure
from ._style import LINE, finish, label, legend, panel, point_style


@documented
def cell_variance(
    adata: AnnData, *, n_intervals: int = 30, ax: Axes | None = None, show: bool | None = None
) -> Axes | None:
    """Draw each variable's variance between cells against its pooled mean, in colour if its interval excludes 0.

    Parameters
    ----------
    adata
        The result of :func:`~scmeth_ad.tl.cell_variance`.
    n_intervals
        How many 95% intervals to draw, of those with the highest lower bounds above 0.
    ax
        Axes to draw on.
    $show
    """
    measure = Measure.of(adata)
    n_intervals = whole_number("n_intervals", n_intervals, minimum=0)
    columns = [slots.POOLED_MEAN, *(slots.CELL_VARIANCE + end for end in ("", "_lower", "_upper"))]
    require_columns(adata.var, columns, "scm.tl.cell_variance")
    mean, variance, lower, upper = adata.var[columns].dropna(subset=slots.CELL_VARIANCE).to_numpy().T
    clear = lower > 0
    top = np.argsort(-lower, kind="stable")[: min(n_intervals, clear.sum())]

    ax = panel(ax)
    ax.scatter(mean[~clear], variance[~clear], color=MUTED, **point_style(len(mean)))
    ax.vlines(mean[top], lower[top], upper[top], color=RED, lw=LINE, alpha=0.4)
    ax.scatter(mean[clear], variance[clear], color=RED, **point_style(len(mean)))
    ax.set_xlim(*measure.axis_top(mean) * np.array([-0.02, 1.02]))
    label(ax, x=f"Pooled mean {measure.name}", y="Variance between cells")
    if not np.isnan(lower).all():
        keys = {f"Excludes 0 ({clear.sum():,})": RED, f"Includes 0 ({(~clear).sum():,})": MUTED}
        legend(ax, keys, title="95% interval")
    return finish(ax, show)
