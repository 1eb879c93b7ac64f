"""One region's cells and fitted states."""

import numpy as np
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array

from .._data import slots
from .._data.mixture import Mixture
from .._data.selection import named_columns
from .._support.docstrings import documented
from ._colors import BLUE, GREEN, ORANGE, RED, palette
from ._scales import Measure
from ._style import INK, LINE, counted, even_sample, finish, label, legend, name_ticks, panel, point_style

MAX_CELLS = 150
"""The intervals of more cells would merge into a block."""


@documented
def beta_mixture(
    adata: AnnData,
    region: str | None = None,
    *,
    key: str = slots.MIXTURE,
    ax: Axes | None = None,
    show: bool | None = None,
) -> Axes | None:
    """Draw each cell's posterior in one region, the fitted states, and who belongs to which.

    A cell is a row: its posterior mean and 90% interval, in the colour of its most probable state, and paler the less
    certain that is. Vertical lines are the states' rates. Of more than 150 cells, an even sample is drawn.

    Parameters
    ----------
    adata
        The result of :func:`~scmeth_ad.tl.beta_mixture`.
    region
        A variable's name. By default the most significant, of the subset-specific ones if there are any.
    key
        The mixture's `key_added`.
    ax
        Axes to draw on.
    $show
    """
    from scipy.special import betaincinv

    mixture = Mixture.of(adata, key)
    column = _best_column(mixture) if region is None else named_columns(adata, region)[0]
    name, found = adata.var_names[column], mixture.memberships(np.array([column]))
    if not len(found.cells):
        raise ValueError(
            f"{name} has no fit: no cell covers it, or scm.tl.beta_mixture ran with a mask_var without it."
        )
    a, b = (values[found.cells] for values in mixture.posteriors(column))
    means = a / (a + b)
    order = np.lexsort((-means, found.states))
    order = order[even_sample(len(order), MAX_CELLS)]
    n_states = int(mixture["n_states"][column])
    colors = {1: [INK], 2: [RED, BLUE], 3: [RED, GREEN, BLUE], 4: [RED, ORANGE, GREEN, BLUE]}.get(n_states)
    colors = colors or palette(n_states)
    shades = to_rgba_array(colors)[found.states[order]]
    shades[:, 3] = found.probabilities[order].clip(0, 1) ** 2 * 0.85 + 0.15

    ax, rows = panel(ax, (4.8, float(np.clip(0.9 + 0.1 * len(order), 2.4, 4.2)))), np.arange(len(order))
    lower, upper = (betaincinv(a[order], b[order], tail) for tail in (0.05, 0.95))
    ax.hlines(
        rows,
        lower,
        upper,
        colors=shades,
        lw=float(np.clip(60 / len(rows), 0.3, 1.2)),
    )
    ax.scatter(means[order], rows, c=shades, **point_style(4 * len(rows)))
    keys, measure = {}, Measure.of(adata)
    top = measure.axis_top(np.append(upper, found.rates))
    for state, color in enumerate(colors):
        rate, size = found.rates[0, state], int((found.states == state).sum())
        line = ax.axvline(rate, color=color, lw=1.5 * LINE, ls="--", zorder=0)
        keys[f"{state + 1}: {rate:.{2 if top > 0.2 else 3}f}, {counted(size, 'cell')}"] = line
    ax.set(xlim=(-0.02 * top, 1.02 * top), ylim=(len(rows) - 0.3, -0.7))
    name_ticks(ax, "y", adata.obs_names[found.cells[order]].to_numpy())
    qvalue = mixture["qvalue"][column]
    verdict = "" if np.isnan(qvalue) else f"\nq = {qvalue:.2g}"
    if n_states > 1:
        verdict += ", subset specific" if mixture[slots.SUBSET_SPECIFIC][column] else ", not called subset specific"
    label(
        ax,
        x=f"{measure.title} (posterior mean and 90% interval)",
        y=counted(len(rows), "cell", of=len(means)),
        title=f"{name}{verdict}",
    )
    legend(ax, keys, title="State: rate")
    return finish(ax, show)


def _best_column(mixture: Mixture) -> int:
    columns = mixture.columns()
    if not len(columns):
        columns = np.arange(mixture.adata.n_vars)
    return int(columns[np.lexsort((-mixture["n_cells"][columns], mixture["pvalue"][columns]))[0]])
