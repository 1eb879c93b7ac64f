"""Mean against variance."""

from typing import Any, Literal

import numpy as np
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, LogNorm

from .._data import slots
from .._data.record import step_parameters
from .._data.selection import require_columns
from .._support.checks import check_choice
from .._support.docstrings import documented
from ._colors import MUTED, RED
from ._scales import Measure
from ._style import PANEL_SIZE, finish, label, legend, panel, point_style

MAX_POINTS = 20_000
"""More unmarked variables are drawn as a density."""

_TITLES = {
    slots.VARIANCE: "Variance between cells",
    slots.VARIANCE_LOWER: "Variance between cells, lower bound",
    slots.HIGHLY_VARIABLE_SCORE: "Score of the ranking",
}
_DENSITY = LinearSegmentedColormap.from_list("density", ["#d9d9d9", "#303030"])


@documented
def highly_variable_sites(
    adata: AnnData,
    *,
    y: Literal["variance", "variance_lower", "highly_variable_score"] = "variance",
    figsize: tuple[float, float] = PANEL_SIZE,
    ax: Axes | None = None,
    show: bool | None = None,
) -> Axes | None:
    """Draw each variable's mean methylation against its variance between cells, with the highly variable ones marked.

    Variables that too few cells cover to be ranked are left out. Past 20,000, the unmarked ones are drawn as a
    density, darker where there are more, on a logarithmic scale.

    Parameters
    ----------
    adata
        An AnnData after :func:`~scmeth_ad.pp.highly_variable_sites`.
    y
        The variance, the lower bound of its interval, or the score by which the variables were ranked.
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
    >>> scm.pp.window_counts(adata)
    >>> scm.pp.highly_variable_sites(adata, n_top=100)
    >>> ax = scm.pl.highly_variable_sites(adata, show=False)
    """
    check_choice("y", y, _TITLES)
    min_cells = step_parameters(adata, "highly_variable_sites").get("min_cells", 2)
    require_columns(adata.var, [slots.HIGHLY_VARIABLE, slots.MEAN, y, slots.N_CELLS], "scm.pp.highly_variable_sites")
    points = adata.var[[slots.MEAN, y]].to_numpy(dtype=float)
    ranked = np.isfinite(points).all(axis=1) & (adata.var[slots.N_CELLS].to_numpy() >= min_cells)
    is_marked = adata.var[slots.HIGHLY_VARIABLE].to_numpy(dtype=bool)
    marked, others = points[ranked & is_marked], points[ranked & ~is_marked]
    measure = Measure.of(adata)
    right, top = measure.axis_top(points[ranked, 0]), 1.04 * points[ranked, 1].max(initial=1e-6)

    ax = panel(ax, figsize)
    if len(others) > MAX_POINTS:
        counts = np.histogram2d(others[:, 0], others[:, 1], bins=(200, 150), range=[(0, right), (0, top)])[0]
        shading: dict[str, Any] = {"cmap": _DENSITY, "norm": LogNorm(1, max(2, counts.max())), "interpolation": "none"}
        ax.imshow(counts.T, origin="lower", extent=(0, right, 0, top), aspect="auto", **shading)
    else:
        ax.scatter(*others.T, color=MUTED, **point_style(len(others) + len(marked)))
    ax.scatter(*marked.T, color=RED, **point_style(min(len(others), 2 * len(marked)) + len(marked)))
    ax.set(xlim=(0, right), ylim=(0, top))
    label(ax, x=f"Mean {measure.name}", y=_TITLES[y])
    entries = {f"Highly variable ({len(marked):,})": RED, f"Other ({len(others):,})": MUTED}
    legend(ax, entries, loc="lower left", bbox_to_anchor=(0, 1), ncols=2)
    return finish(ax, show)
