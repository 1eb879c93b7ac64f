"""The figures of an analysis."""

from collections.abc import Iterator, Sequence
from io import BytesIO
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from anndata import AnnData
from matplotlib.figure import Figure

from .. import pl
from .._data import slots
from ..pl._colors import annotation, category_colors
from ..pl._style import PAGE_WIDTH, colorbar, label, legend, new_figure, point_style, tidy
from ._results import Results


def draw_figures(results: Results) -> Iterator[tuple[str, Any]]:
    """Each figure that the results allow, with its file's name."""
    windows, regions = results.windows, results.regions
    found = [key for key in (slots.CLUSTER, slots.DENDROGRAM_CLUSTER) if key in results.found]
    groups = [key for key in found if windows.obs[key].nunique() > 1][:1]
    names = [key for key in (slots.MARKER_TYPE, slots.PREDICTED_TYPE) if key in results.found]
    color = list(dict.fromkeys([*results.color, *groups, *(key for key in names if windows.obs[key].notna().any())]))
    _fix_colors(results, [*color, slots.SUBPOPULATION, slots.CLONE])
    metrics = AnnData(obs=results.every_cell.obs.filter(results.shown), uns=results.every_cell.uns)
    yield "qc.png", pl.qc(metrics, color=next(iter(results.color), None), show=False)
    yield "highly_variable_sites.png", pl.highly_variable_sites(windows, show=False)
    yield "dendrogram.png", pl.dendrogram(windows, color=color, show=False)
    yield "distances.png", pl.distances(windows, color=color, show=False)
    best = regions if regions is not None and results.regions_hold else windows
    yield "variable_regions.png", pl.variable_regions(best, color=color, show=False)
    if regions is not None:
        yield "embedding.png", _embedding(regions, color)
        yield "doublets.png", pl.doublets(regions, show=False)
    if regions is not None and results.markers is not None and len(results.markers):
        yield "markers.png", pl.markers(regions, show=False)
    locus = (best.var[slots.SCORE] if results.regions_hold else -best.var[slots.HIGHLY_VARIABLE_RANK]).idxmax()
    groupby = next((key for key in color if best.obs[key].dtype == "category"), None)
    yield "locus.png", pl.locus(best, locus, flank=8000, groupby=groupby, show=False)
    if slots.SUBSET_SPECIFIC in windows.var and windows.var[slots.SUBSET_SPECIFIC].any():
        yield "memberships.png", pl.memberships(windows, color=color, show=False)
        split = windows.var.loc[windows.var[slots.SUBSET_SPECIFIC], slots.MIXTURE_LRT].idxmax()
        yield "beta_mixture.png", pl.beta_mixture(windows, split, show=False)
    with_clones = [slots.CLONE] * (slots.LINEAGE in windows.uns) + color
    if slots.CNV in windows.uns:
        yield "copy_number.png", pl.copy_number(windows, color=with_clones, show=False)
    if slots.LINEAGE in windows.uns:
        yield "lineage.png", pl.lineage(windows, color=with_clones, show=False)


def _fix_colors(results: Results, keys: Sequence[str]) -> None:
    """Give each group one colour for all figures, and for scanpy's plots of the saved files."""
    windows, n_used = results.windows, 0
    for key in keys:
        if key in windows.obs and windows.obs[key].dtype == "category":
            colors = list(category_colors(windows, key, skip=n_used).values())
            n_used += len(colors)
            for adata in (results.every_cell, windows, results.regions, *results.further.values()):
                if adata is not None:
                    adata.uns[f"{key}_colors"] = colors


def as_png(drawn: Any) -> bytes:
    """Render and close the figure that a plot returned, or the one that holds its axes."""
    figure = drawn if isinstance(drawn, Figure) else drawn.get_figure(root=True)
    picture = BytesIO()
    figure.savefig(picture, format="png", dpi=200)
    plt.close(figure)
    return picture.getvalue()


def _embedding(regions: AnnData, color: Sequence[str]) -> Figure:
    """Without scanpy, whose import would take longer than the whole analysis of a few cells."""
    components = slots.X_JOINT if slots.X_JOINT in regions.obsm else slots.X_PCA
    bases = {name: regions.obsm[key] for name, key in (("PC", components), ("UMAP", "X_umap")) if key in regions.obsm}
    keys = [*color, slots.MEAN_METHYLATION, slots.N_SITES]
    panels = [("PC", keys[0])] * (len(bases) - 1) + [(list(bases)[-1], key) for key in keys]
    n_rows = (len(panels) + 1) // 2
    figure = new_figure((PAGE_WIDTH, 2.5 * n_rows))
    for number, (basis, key) in enumerate(panels, start=1):
        ax = tidy(figure.add_subplot(n_rows, 2, number))
        x, y = np.pad(bases[basis], ((0, 0), (0, 1)))[:, :2].T
        colors = annotation(regions, key)
        ax.scatter(x, y, c=colors.colors, **point_style(len(x)))
        label(ax, x=f"{basis} 1", y=f"{basis} 2", title=key)
        if colors.scale is not None:
            colorbar(colors.scale, "", ax=ax)
        else:
            legend(ax, colors.categories or {}, marker="s")
    return figure
