"""The most enriched motifs."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from .._support.checks import check_probability, whole_number
from .._support.docstrings import documented
from ._colors import BLUE, MUTED
from ._style import INK, LINE, SMALL_FONT, counted, finish, label, name_ticks, panel, short

_COLUMNS = {"name", "consensus", "n_regions", "observed", "expected", "qvalue"}


@documented
def motifs(
    table: pd.DataFrame, *, n_top: int = 15, alpha: float = 0.05, ax: Axes | None = None, show: bool | None = None
) -> Axes | None:
    """Plot the share of the regions that hold each top motif, with a tick at the share that the controls predict.

    Parameters
    ----------
    table
        From :func:`~scmeth_ad.tl.motif_enrichment`.
    n_top
        So many rows of the table are shown, from its top.
    alpha
        Motifs with a lower q-value are blue, and the others grey.
    $ax
    $show

    Returns
    -------
    The Axes, unless the figure is shown.
    """
    if not isinstance(table, pd.DataFrame) or not set(table) >= _COLUMNS or table.empty:
        raise ValueError("There is no motif to show. Pass rows of a table from scm.tl.motif_enrichment.")
    check_probability("alpha", alpha)
    top = table.head(whole_number("n_top", n_top))
    places, (observed, expected) = (
        np.arange(len(top)),
        (100 * top[x] / top["n_regions"] for x in ("observed", "expected")),
    )
    ax = panel(ax, (5.2, 0.8 + 0.18 * len(top)))
    ax.barh(places, observed, height=0.7, color=np.where(top["qvalue"] < alpha, BLUE, MUTED))
    ax.vlines(expected, places - 0.45, places + 0.45, color=INK, linewidth=2 * LINE)
    ax.set_ylim(len(top) - 0.4, -0.6)
    name_ticks(ax, "y", top["name"].tolist())
    for place, row in enumerate(top.itertuples()):
        note, where = f"q = {row.qvalue:<8.1g}{short(row.consensus)}", ax.get_yaxis_transform()
        ax.text(1.03, place, note, transform=where, va="center", family="monospace", fontsize=SMALL_FONT - 1)
    label(ax, x="Regions with the motif (%); ticks: controls", title=counted(int(top["n_regions"].iloc[0]), "region"))
    return finish(ax, show)
