"""Differences against their p-values."""

from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from .._data import slots
from .._genome.chromosomes import some_names
from .._support.checks import check_probability
from .._support.docstrings import documented
from ..get._markers import markers
from ._colors import BLUE, MUTED, RED
from ._scales import Measure
from ._style import INK, LINE, PAGE_WIDTH, finish, label, legend, new_figure, panel, point_style, tidy

_MAX_PANELS = 60
_LEAST_PVALUE = 1e-300


@documented
def volcano(
    data: AnnData | pd.DataFrame,
    group: str | int | None = None,
    *,
    key: str = slots.RANKING,
    alpha: float = 0.05,
    ax: Axes | None = None,
    show: bool | None = None,
) -> Axes | Figure | None:
    """Plot each region's difference against its p-value, with the significant ones in colour.

    Parameters
    ----------
    data
        A table from :func:`~scmeth_ad.tl.find_dmrs`, :func:`~scmeth_ad.tl.find_trends`,
        :func:`~scmeth_ad.tl.differential_variability` or :func:`~scmeth_ad.get.markers`, or an AnnData after
        :func:`~scmeth_ad.tl.rank_regions_groups`.
    group
        The group to show. By default each gets a panel.
    key
        The ranking's key in `.uns`, for an AnnData.
    alpha
        Regions with a q-value below this are coloured.
    ax
        Axes to draw one group in.
    $show

    Returns
    -------
    Unless the figure is shown, the Axes of one group, or the Figure of several.

    Examples
    --------
    >>> dmrs = scm.tl.find_dmrs(scm.datasets.simulate(), "cell_type", group="type_0")
    >>> ax = scm.pl.volcano(dmrs, show=False)
    """
    check_probability("alpha", alpha)
    tables = _by_group(data if isinstance(data, pd.DataFrame) else markers(data, group, key=key), group)
    # A table does not say which context it is of.
    what = "methylated share" if isinstance(data, pd.DataFrame) else Measure.of(data).name
    if len(tables) == 1:
        return finish(_draw(panel(ax), *tables[0], alpha, what), show)
    if ax is not None or len(tables) > _MAX_PANELS:
        raise ValueError(f"There are {len(tables)} groups, too many for these axes. Choose one with group=.")
    n_columns = 2 if len(tables) in (2, 4) else 3
    n_rows = -(-len(tables) // n_columns)
    figure = new_figure((PAGE_WIDTH, 2.5 * n_rows))
    for place, (name, table) in enumerate(tables, 1):
        _draw(tidy(figure.add_subplot(n_rows, n_columns, place)), name, table, alpha, what)
    return finish(figure, show)


def _by_group(table: pd.DataFrame, group: str | int | None) -> list[tuple[str, pd.DataFrame]]:
    if missing := [name for name in ("difference", "pvalue", "qvalue") if name not in table]:
        raise ValueError(f"The table lacks the column {missing[0]!r}. Pass one that scm.tl.find_dmrs returned.")
    if "group" not in table or table.empty:
        return [("" if group is None else str(group), table)]
    tables = {str(name): rows for name, rows in table.groupby("group", sort=False, observed=True)}
    if group is not None and str(group) not in tables:
        raise ValueError(f"The table has rows of {some_names(tables, 30)}, and none of {group!r}.")
    return [(name, rows) for name, rows in tables.items() if group is None or name == str(group)]


def _draw(ax: Axes, group: str, table: pd.DataFrame, alpha: float, what: str) -> Axes:
    reference = f" against {table['reference'].iloc[0]}" if "reference" in table and len(table) else ""
    reference = f"Along {table['variable'].iloc[0]}" if "variable" in table and len(table) else reference
    table = table[table["pvalue"].notna() & table["difference"].notna()]
    x, y = table["difference"].to_numpy(float), -np.log10(table["pvalue"].to_numpy(float).clip(_LEAST_PVALUE))
    called, style = (table["qvalue"] < alpha).to_numpy(), point_style(len(table))
    kinds = {"lower": (called & (x < 0), BLUE), "higher": (called & (x >= 0), RED)}
    ax.scatter(x[~called], y[~called], color=MUTED, **style)
    style["s"] = max(style["s"], 5)
    for chosen, color in kinds.values():
        ax.scatter(x[chosen], y[chosen], color=color, **style)
    ax.axvline(0, color=INK, linewidth=LINE, zorder=0)
    reach = 1.08 * (np.abs(x).max(initial=0) or 1)
    ax.set(xlim=(-reach, reach), ylim=(0, 1.4 * max(y.max(initial=0), 1)))
    ax.locator_params(axis="x", nbins=4)
    what = "dispersion" if "dispersion_group" in table else what
    label(
        ax,
        x=f"Difference in {what}",
        y="\N{MINUS SIGN}log10 p-value" + " (cut at 300)" * bool((table["pvalue"] < _LEAST_PVALUE).any()),
        title=group + reference,
    )
    entries = {f"{chosen.sum():,} {name}": color for name, (chosen, color) in kinds.items()}
    # Coloured words: dots inside the axes would pass for the top hits.
    words: dict[str, Any] = {"labelcolor": list(entries.values()), "handlelength": 0, "handletextpad": 0}
    legend(ax, entries, title=f"q < {alpha:g}", marker="", loc="upper left", **words)
    return ax
