"""The figures of an analysis, each with the caption that fits what it shows."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.figure import Figure

from .. import pl
from .._data import slots
from .._data.mixture import Mixture
from ..pl._colors import GAP, annotation, category_colors
from ..pl._scales import component_titles
from ..pl._style import PAGE_WIDTH, draw_key, label, new_figure, point_style, text_inches, tidy
from ._results import N_SPLITS, UMAP, Components, Results, marker_direction, quantity, singlet_clusters

_MAX_CELLS_BY_TREE = 300
"""More cells are ordered by cluster: they tend to be too sparse for a tree of pairs."""


class Drawn(NamedTuple):
    """The stem of a figure's file, what a plot returned, and its caption. Without one, it stays off the page."""

    name: str
    plot: Any
    caption: str


def fix_colors(results: Results) -> None:
    """Give each group one colour for all figures, and for scanpy's plots of the saved files."""
    windows, n_used = results.windows, 0
    keys = [*_colored_by(results), *(key for key in (slots.SUBPOPULATION, slots.CLONE) if key in results.found)]
    for key in keys:
        if windows.obs[key].dtype == "category":
            used = category_colors(windows, key, skip=n_used)
            n_used += len(used)
            # A list that lacks a colour for an empty category would be passed over.
            colors = [used.get(str(name), GAP) for name in windows.obs[key].cat.categories]
            for adata in (results.every_cell, windows, results.regions, results.genes, *results.others.values()):
                if adata is not None:
                    adata.uns[f"{key}_colors"] = colors


def _colored_by(results: Results) -> list[str]:
    names = [key for key in (slots.MARKER_TYPE, slots.PREDICTED_TYPE) if key in results.found]
    named = [key for key in names if results.windows.obs[key].notna().any()]
    clusters = [slots.CLUSTER] * (len(results.cluster_names) > 1)
    return list(dict.fromkeys([*clusters, *results.color, *named, *results.batch]))


def draw_figures(results: Results) -> Iterator[Drawn]:
    """Each figure that the results allow."""
    windows, regions, color = results.windows, results.regions, _colored_by(results)
    with_context = {**results.every_cell.uns, slots.UNS: windows.uns[slots.UNS]}
    metrics = AnnData(obs=results.every_cell.obs.filter(results.shown), uns=with_context)
    yield Drawn(
        "qc",
        pl.qc(
            metrics,
            color=next(iter([*results.color, *results.batch]), None),
            left_out=list(results.left_out),
            show=False,
        ),
        "All cells as they were read. One with very few sites may be a failed well, and one with very many two cells.",
    )
    yield Drawn(
        "highly_variable_sites",
        pl.highly_variable_sites(windows, show=False),
        "Each window's mean and variance between cells (after Smallwood et al. 2014). The marks go by the variance "
        "beyond noise, and to only one of windows that overlap, so they need not be the highest points. The top "
        "windows are marked whether or not the cells differ.",
    )
    yield Drawn(
        "dendrogram",
        pl.dendrogram(windows, color=color, show=False),
        "Complete linkage of coverage-weighted distances over the highly variable windows. A tree has branches even if "
        "the cells are alike, and it is rough for sparse cells. The clusters come from other regions and another "
        "method, so the two can disagree, and either can miss a group that the other shows."
        + " Unlike the clusters, the tree and its distances do not allow for batches."
        * bool(results.batch),
    )
    yield Drawn("distances", pl.distances(windows, color=color, show=False), "The distances, in the order of the tree.")
    best = regions if regions is not None and results.regions_hold else windows
    groupby = slots.CLUSTER if len(results.cluster_names) > 1 and windows.n_obs > _MAX_CELLS_BY_TREE else None
    variables = "highly variable windows" if best is windows else "variable regions"
    yield Drawn(
        "variable_regions",
        pl.variable_regions(best, groupby=groupby, color=[key for key in color if key != groupby], show=False),
        f"The cells in the {variables}. Grey means that there is no call."
        + " Rates are shrunk towards a half where reads are few: one methylated read shows as 0.67."
        * (results.context == "CG"),
    )
    yield _locus(results, best, variables, color)
    if regions is not None and results.components is not None:
        yield Drawn("embedding", _embedding(regions, results.components, color), "")
    if regions is not None and results.sought_doublets:
        tells = len(results.cluster_names) > 1 or regions.obs[slots.PREDICTED_DOUBLET].any()
        yield Drawn(
            "doublets",
            pl.doublets(regions, show=False),
            "Each cell's score for holding two nuclei of different kinds. A low score does not prove a single nucleus: "
            "a doublet also gets one if its kinds lie close together, or if it falls beside a third kind."
            if tells
            else "",
        )
    if results.has_markers:
        assert regions is not None
        yield Drawn(
            "markers",
            pl.markers(_with_names(results, regions, singlet_clusters(regions)), show=False),
            f"Each cluster's top markers, of those where it is {marker_direction(results.context)} than the rest. "
            "Those that set it apart from every other cluster are taken first. "
            "Here every covered cell counts alike in a cluster's mean, so it can differ from the table's weighted one.",
        )
    if len(results.splits):
        yield Drawn(
            "memberships",
            pl.memberships(
                windows, color=color, mask_var=np.isin(np.arange(windows.n_vars), results.splits), show=False
            ),
            "The loci in which a beta mixture (after Luo et al. 2018) finds several states, each by its best window, "
            "and each cell's state. A module such as '1 low' is the windows where subpopulation 1 is lower; only the "
            "largest have a colour.",
        )
        yield Drawn(
            "beta_mixture",
            pl.beta_mixture(windows, _clearest_split(windows, results.splits[:N_SPLITS]), show=False),
            "Of the windows in the table below, the one whose states are best parted. A cell with few reads has a wide "
            "interval and is drawn towards the middle, so sparse cells fill the gap between the states.",
        )
    with_clones = [slots.CLONE] * (slots.LINEAGE in windows.uns) + color
    if slots.CNV in windows.uns:
        yield Drawn(
            "copy_number",
            pl.copy_number(windows, color=with_clones, show=False),
            "Gains (red) and losses (blue) against the median cell. A change that all cells share is invisible, and "
            "one that most share shows as the opposite change in the others.",
        )
    if slots.LINEAGE in windows.uns:
        yield Drawn(
            "lineage",
            pl.lineage(windows, color=with_clones, show=False),
            "Descent, from single CpGs that cells share. Trust the clades with black dots. Cell types and donors also "
            "come out as clones here: compare the bars, and pass them as --batch-key to look beyond them.",
        )


def _locus(results: Results, best: AnnData, variables: str, color: Sequence[str]) -> Drawn:
    """A marker that shows well or, without any, the top variable that most cells cover."""
    if results.regions is not None and results.has_markers:
        marker = results.example_marker
        best, name = _with_names(results, results.regions, results.regions.obs[slots.CLUSTER]), marker["name"]
        rest = "all other clusters together" if len(results.cluster_names) > 2 else "the other cluster"
        caption = (
            f"A marker chosen for a large difference in many cells. Pooled reads give {marker['mean_group']:.1%} "
            f"{quantity(results.context)} in cluster {results.cluster_title(marker['group'])}, and "
            f"{marker['mean_reference']:.1%} in {rest}. It is shown"
        )
    else:
        scores = best.var[slots.SCORE if best is results.regions else slots.HIGHLY_VARIABLE_SCORE]
        top = best.var.loc[scores.nlargest(10).index]
        name, caption = top[slots.N_CELLS].idxmax(), f"Of the ten top {variables}, the one that most cells cover,"
    groupby = next((key for key in color if best.obs[key].dtype == "category"), None)
    flank = int(best.var.loc[name, "end"] - best.var.loc[name, "start"])
    drawn = pl.locus(best, name, flank=max(flank, 500), groupby=groupby, show=False)
    return Drawn("locus", drawn, f"{caption} cell by cell.")


def _with_names(results: Results, regions: AnnData, clusters: pd.Series) -> AnnData:
    """The regions with these clusters under their titles, in the ranking too. The large arrays are shared."""
    ranking = dict(regions.uns[slots.RANKING])
    titles = {cluster: results.cluster_title(cluster) for cluster in results.cluster_names}
    for field, table in ranking.items():
        if isinstance(table, np.ndarray) and (groups := table.dtype.names):
            kinds = [(titles[group], table.dtype[group]) for group in groups]
            ranking[field] = np.rec.fromarrays([table[group] for group in groups], dtype=kinds)
    obs = regions.obs.assign(**{slots.CLUSTER: clusters.cat.rename_categories(titles)})
    arrays = {"layers": dict(regions.layers), "obsm": dict(regions.obsm), "varm": dict(regions.varm)}
    return AnnData(obs=obs, var=regions.var.copy(), uns={**regions.uns, slots.RANKING: ranking}, **arrays)


def _clearest_split(windows: AnnData, columns: np.ndarray) -> str:
    """The window whose states lie far apart, with many cells that are surely in the second largest."""
    mixture = Mixture.of(windows)
    found = mixture.memberships(columns)
    sizes = np.zeros(found.rates.shape)
    np.add.at(sizes, (found.regions, found.states), found.probabilities > 0.9)
    clarity = np.sqrt(np.sort(sizes, axis=1)[:, -2]) * mixture["difference"][columns]
    return windows.var_names[columns[clarity.argmax()]]


def _embedding(regions: AnnData, components: Components, color: Sequence[str]) -> Figure:
    views = [key for key in (components.key, UMAP) if key in regions.obsm]
    keys = list(dict.fromkeys([*color, slots.MEAN_METHYLATION, slots.N_SITES]))
    panels = [(views[0], keys[0])] * (len(views) - 1) + [(views[-1], key) for key in keys]
    colors = {key: annotation(regions, key) for key in keys}
    longest = text_inches([*keys, *(name for found in colors.values() for name in found.categories or ())])
    n_columns = 2 if longest < 1.3 else 1
    n_rows = -(-len(panels) // n_columns)
    figure = new_figure((PAGE_WIDTH, 2.5 * n_rows))
    for number, (view, key) in enumerate(panels, start=1):
        ax = tidy(figure.add_subplot(n_rows, n_columns, number))
        points, names = np.pad(regions.obsm[view], ((0, 0), (0, 1))), component_titles(regions, view)
        ax.scatter(points[:, 0], points[:, 1], c=colors[key].colors, **point_style(len(points)))
        label(ax, x=names[0], y=names[1])
        draw_key(ax, colors[key])
    return figure
