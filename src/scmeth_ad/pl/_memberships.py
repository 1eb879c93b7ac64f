"""Cells x regions, by state."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure

from .._data import slots
from .._data.mixture import Mixture
from .._data.record import step_parameters
from .._data.selection import MaskVar, groups_of
from .._methods.mixture.shared_splits import cell_components
from .._support.checks import whole_number
from .._support.docstrings import documented
from ._colors import Annotation, group_bars, next_colors
from ._heatmap import MAX_ROWS, Side, heatmap
from ._scales import Measure
from ._style import counted, finish, whole_figure
from ._trees import cells_title, sample_cells

_MOST_MODULES = 8


@documented
def memberships(
    adata: AnnData,
    *,
    groupby: str | None = None,
    color: str | Sequence[str] | None = None,
    mask_var: MaskVar = None,
    n_regions: int = 300,
    key: str = slots.MIXTURE,
    max_cells: int = 10 * MAX_ROWS,
    rng: int | np.random.Generator | None = 0,
    ax: Axes | None = None,
    show: bool | None = None,
) -> Figure | None:
    """Draw cells x regions, coloured by the rate of the state that each cell is most probably in.

    Regions are sorted by their module, if :func:`~scmeth_ad.tl.subpopulations` has run. The eight largest modules get
    a colour.

    Parameters
    ----------
    adata
        The result of :func:`~scmeth_ad.tl.beta_mixture`.
    groupby
        A column of `.obs` to sort the cells by. By default the subpopulations, if there are any.
    color
        Further columns of `.obs` to show as bars.
    mask_var
        A mask, or the name of one in `.var`, of the regions to draw. By default the subset-specific ones, and of
        those that overlap only the most significant.
    n_regions
        The most regions to draw; the most significant are kept, and the figure says so.
    key
        The mixture's `key_added`.
    max_cells
        Of more cells than this, a random subsample is drawn, and the figure says so.
    $rng
    ax
        Axes for the matrix. The rest is attached around them.
    $show
    """
    mixture = Mixture.of(adata, key)
    columns, n_regions = mixture.columns(mask_var), whole_number("n_regions", n_regions)
    if not len(columns):
        raise ValueError("No fitted region is subset specific or in mask_var. Choose regions to draw with mask_var=.")
    if mask_var is None:
        columns = mixture.best(columns, n_regions + 1)
    else:
        columns = columns[np.argsort(mixture["pvalue"][columns], kind="stable")]
    kind, columns = "most significant region" if len(columns) > n_regions else "region", columns[:n_regions]
    stored = step_parameters(adata, mixture.name("subpopulations")).get("key_added")
    groupby = groupby or (stored if stored in adata.obs else None)
    cells = sample_cells(adata, max_cells, rng)
    found, measure = mixture.memberships(columns, cells), Measure.of(adata)
    rates = np.full((len(cells), len(columns)), np.nan, dtype=np.float32)
    rates[found.cells, found.regions] = found.rates[found.regions, found.states]

    deviations = found.matrix(found.deviations())
    trend = cell_components(deviations, 1)[0].sum(axis=1)
    # Unsigned, the code for no label comes last.
    groups = groups_of(adata, groupby).codes[cells].astype(np.uint32) if groupby else np.zeros(len(cells))
    modules = pd.Categorical(adata.var.get(mixture.name("module"), np.full(adata.n_vars, np.nan))).codes[columns]
    rows, across = np.lexsort((trend, groups)), np.lexsort((deviations @ trend, modules.astype(np.uint32)))
    cell_bars, cells = group_bars(adata, groupby, color), cells[rows]
    used = sum(len(bar.categories or ()) for bar in cell_bars)
    region_bars = [_module_bar(adata, mixture.name("module"), columns[across], used)] if (modules >= 0).any() else []
    matrix = heatmap(
        rates[np.ix_(rows, across)],
        Side(
            cells_title(len(cells), adata.n_obs), adata.obs_names[cells].to_numpy(), [bar[cells] for bar in cell_bars]
        ),
        Side(
            counted(len(columns), kind),
            adata.var_names[columns[across]].to_numpy(),
            region_bars,
        ),
        scale_title=f"{measure.title}\nof the cell's state",
        vmax=measure.color_top(found.rates[found.regions, found.states]),
        ax=ax,
    )
    return finish(whole_figure(matrix), show)


def _module_bar(adata: AnnData, key: str, columns: np.ndarray, skip: int) -> Annotation:
    """Regions outside the largest modules stay white, because grey means no data here."""
    modules = adata.var[key].iloc[columns].astype(object)
    largest = set(modules.value_counts().index[:_MOST_MODULES])
    shown = modules.where(modules.isin(largest))
    colors = dict(zip(shown.dropna().unique(), next_colors(len(largest), skip), strict=True))
    return Annotation(key, to_rgba_array([colors.get(name, "white") for name in shown]), colors)
