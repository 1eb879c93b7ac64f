"""Groups x their top regions."""

from dataclasses import dataclass
from itertools import product
from textwrap import wrap

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure

from .._data import slots
from .._data.selection import groups_of, named_columns
from .._data.source import Source
from .._genome.chromosomes import some_names
from .._genome.intervals import Intervals, interval_names
from .._methods.profile.groups import group_sums
from .._support.checks import check_probability, whole_number
from .._support.docstrings import documented
from ..get._markers import markers as marker_table
from ..io._regions import Regions
from ..tl._annotate import annotate
from ._colors import GAP, Annotation, category_colors
from ._heatmap import Side, heatmap
from ._scales import Measure, check_vmax
from ._style import INK, PAGE_WIDTH, SMALL_FONT, finish, label, panel, region_labels, whole_figure

_DEPTH = 100  # rows to choose from for each that is shown
_JUDGED = 20  # of those, the rows whose levels are read to see if they set the group apart
_MARGIN = 1 / 3
_NOTE_WIDTH = 60
_MOST_NUMBERS = 200
_MOST_ON_TWO_LINES = 18


@documented
def markers(
    adata: AnnData,
    dmrs: pd.DataFrame | None = None,
    *,
    groupby: str | None = None,
    n_top: int = 5,
    max_qvalue: float | None = 0.05,
    genes: Regions | None = None,
    key: str = slots.RANKING,
    min_cells: int = 1,
    scale: bool = True,
    vmax: float | None = None,
    ax: Axes | None = None,
    show: bool | None = None,
) -> Figure | None:
    """Plot each group's level in the top significant regions of all groups. Where a group has no data, it is grey.

    A group's level is the mean of its cells' methylated shares, and is written in percent where there is room. Every
    covered cell counts alike in it, unlike in the weighted `mean_group` of the test's table. The colours run from each
    region's lowest group to its highest. If the test took out the cells' global levels, so do the colours: they then
    scale the groups' mean residuals from the model of the noise.

    A group also differs from the rest where just one other group stands out. So of its best `20 * n_top` regions
    against the rest, those are taken first in which it lies beyond every other group, by a third of the range of all.
    Otherwise regions are taken in rank order, and one that overlaps a region already taken is passed over. Of a ranking
    by `direction="lower"` or `"higher"`, only regions that differ that way are markers. The figure names the groups
    that have none, and those that were not tested.

    Parameters
    ----------
    adata
        An AnnData after :func:`~scmeth_ad.tl.rank_regions_groups`, or one with calls if `dmrs` is given.
    dmrs
        A table from :func:`~scmeth_ad.tl.find_dmrs`, to show in place of the ranking. Global levels are taken out if
        all regions shown are `beyond_global`.
    groupby
        The column of `.obs` with the groups. By default that of the ranking; needed with `dmrs`.
    n_top
        The most regions for each group.
    max_qvalue
        Show only regions whose q-value is at most this. None shows the top regions, significant or not.
    genes
        A GTF, GFF3 or BED file or a table, to name each region's nearest gene. By default those are named that
        :func:`~scmeth_ad.tl.annotate` found.
    key
        The ranking's key in `.uns`.
    min_cells
        A group with fewer cells in a region is grey there.
    scale
        Scale each region. Otherwise the colours show the levels themselves.
    vmax
        Show the levels themselves, on a colour scale that ends here.
    ax
        Axes to draw the matrix in.
    $show

    Returns
    -------
    The Figure, unless it is shown.

    Examples
    --------
    >>> adata = scm.datasets.simulate()
    >>> dmrs = scm.tl.find_dmrs(adata, "cell_type")
    >>> figure = scm.pl.markers(adata, dmrs, groupby="cell_type", show=False)
    """
    n_top, min_cells = whole_number("n_top", n_top), whole_number("min_cells", min_cells)
    check_vmax(vmax)
    if max_qvalue not in (None, 1):
        check_probability("max_qvalue", max_qvalue)
    if dmrs is None:
        found = _of_ranking(adata, key, groupby, n_top, max_qvalue)
    else:
        found = _of_table(adata, dmrs, groupby, max_qvalue)
    if found.table.empty:
        ax = panel(ax, (PAGE_WIDTH, 0.6))
        ax.set_axis_off()
        label(ax, title=found.note or "There is no region to show.")
        return finish(whole_figure(ax), show)

    source = Source.of_variables(adata, None) if dmrs is None else Source.of_calls(adata, None)
    groups, colors = groups_of(adata, found.groupby), category_colors(adata, found.groupby)
    measure, scale = Measure.of(adata), scale and vmax is None

    def means(rows: pd.DataFrame, beyond_global: bool) -> np.ndarray:
        """(Levels, residuals) x groups x rows."""
        if dmrs is None:
            places, distinct = pd.factorize(rows["name"])
            regions = source.regions(named_columns(adata, distinct))
        else:
            regions, places = Intervals.from_frame(rows, source.calls.genome), np.arange(len(rows))
        model = source.model if beyond_global else None
        n_cells, *sums = group_sums(source.calls, model, regions, groups.codes, len(colors))[..., places]
        return np.array(sums) / np.where(n_cells >= min_cells, n_cells, np.nan)

    table = found.table.groupby("group", sort=False, observed=True).head(_DEPTH * n_top).reset_index(drop=True)
    apart = np.zeros(len(table), dtype=bool)
    if len(colors) > 2 and len(judged := _judged(table, _JUDGED * n_top, max_qvalue)):
        apart[judged.index] = _sets_apart(judged, list(colors), means(judged, _beyond_global(judged))[1])
    top = _top(table, n_top, apart)
    places = pd.Index(top["name"]) if dmrs is None else interval_names(top)
    names = region_labels(top if genes is None else annotate(top, genes, copy=True), places)
    if ax is None and len(names) <= _MOST_ON_TWO_LINES:
        names = [name.replace(", ", "\n", 1) for name in names]
    adjusted = scale and _beyond_global(top)
    levels, residuals = means(top, adjusted)

    marked = Annotation("Marker of", to_rgba_array([colors.get(str(name), GAP) for name in top["group"]]), colors)
    ax = heatmap(
        _scaled(residuals) if scale else levels,
        Side(found.groupby, list(colors)),
        Side(found.note, names, [marked]),
        scale_title=measure.title + "\nscaled in each region" * scale + "\nbeyond global level" * adjusted,
        ax=ax,
        vmax=1 if scale else measure.color_top(levels, vmax),
    )
    if _write_levels(ax, levels):
        label(ax, x=f"Numbers: mean {measure.name} (%).\n{found.note}".strip())
    return finish(whole_figure(ax), show)


@dataclass(frozen=True)
class _Found:
    """The rows to choose from, and a note on the groups that have none."""

    groupby: str
    table: pd.DataFrame
    note: str


def _of_ranking(adata: AnnData, key: str, groupby: str | None, n_top: int, max_qvalue: float | None) -> _Found:
    table = marker_table(adata, key=key, n_top=_DEPTH * n_top, max_qvalue=max_qvalue)
    ranking = adata.uns[key]
    made, kind = ranking["params"], "marker"
    if max_qvalue is not None and (sign := {"lower": -1, "higher": 1}.get(made.get("direction"))):
        table, kind = table[sign * table["score"] > 0], f"marker with {made['direction']} {Measure.of(adata).name}"
    groupby = made["groupby"] if groupby is None else groupby
    compared = [name for name in groups_of(adata, groupby).categories if name != made["reference"]]
    tested = [name for name in compared if name in ranking["names"].dtype.names]
    note = _lacking(tested, table, kind, max_qvalue)
    if untested := [name for name in compared if name not in tested]:
        note = f"{note}\n{_even_lines(f'Not tested: {some_names(untested)}.')}".strip()
    return _Found(groupby, table.assign(beyond_global=bool(made.get("adjust_global"))), note)


def _of_table(adata: AnnData, dmrs: pd.DataFrame, groupby: str | None, max_qvalue: float | None) -> _Found:
    if groupby is None or not isinstance(dmrs, pd.DataFrame) or not {"group", *slots.COORDINATES} <= set(dmrs):
        raise ValueError("Pass a table from scm.tl.find_dmrs, and groupby=, the column of .obs that it compared.")
    max_qvalue = max_qvalue if "qvalue" in dmrs else None
    table = dmrs if max_qvalue is None else dmrs[dmrs["qvalue"] <= max_qvalue]
    references = set(map(str, dmrs.get("reference", ())))
    compared = [name for name in groups_of(adata, groupby).categories if name not in references]
    note = _lacking(compared, table, "region in the table", max_qvalue)
    return _Found(groupby, table, note)


def _lacking(groups: list[str], table: pd.DataFrame, kind: str, max_qvalue: float | None) -> str:
    having = set(map(str, table["group"].unique()))
    if not (lacking := [name for name in groups if name not in having]):
        return ""
    what = kind if max_qvalue is None else f"significant (q \N{LESS-THAN OR EQUAL TO} {max_qvalue:g}) {kind}"
    return _even_lines(f"No {what} for {some_names(lacking)}.")


def _even_lines(note: str) -> str:
    """As few lines as the width allows, of like length, so that no short name stands alone on the last."""
    n_lines = len(wrap(note, _NOTE_WIDTH))
    narrowest = (wrap(note, width) for width in range(_NOTE_WIDTH // 2, _NOTE_WIDTH + 1))
    return "\n".join(next(lines for lines in narrowest if len(lines) <= n_lines))


def _beyond_global(rows: pd.DataFrame) -> bool:
    return "beyond_global" in rows and bool(rows["beyond_global"].all())


def _judged(table: pd.DataFrame, depth: int, max_qvalue: float | None) -> pd.DataFrame:
    """Each group's best rows against the rest. Where all rows are shown, those of noise must not come first."""
    facts = table.reindex(columns=["difference", "reference", "qvalue"])
    chosen = facts["difference"].notna() & (facts["reference"] == "rest") & ~(facts["qvalue"] > (max_qvalue or 0.05))
    return table[chosen].groupby("group", sort=False, observed=True).head(depth)


def _sets_apart(rows: pd.DataFrame, groups: list[str], values: np.ndarray) -> np.ndarray:
    """Whether each row's group lies beyond all others by a margin. `values` is groups x rows."""
    own = np.array(groups)[:, None] == rows["group"].astype(str).to_numpy()
    signed = _scaled(values * np.sign(rows["difference"].to_numpy(dtype=float)))
    inside, nearest = (np.fmax.reduce(np.where(side, signed, np.nan)) for side in (own, ~own))
    return inside - nearest >= _MARGIN


def _top(table: pd.DataFrame, n_top: int, first: np.ndarray) -> pd.DataFrame:
    """The groups take turns to pick their best row that neither is nor overlaps one that has been picked.

    They go through the rows that `first` marks before any other, so that no group takes such a region from another.
    """
    (groups, names), free, picked = pd.factorize(table["group"]), np.ones(len(table), dtype=bool), []
    variables = pd.factorize(table["name"])[0] if "name" in table else np.arange(len(table))
    chroms, starts, ends = (column.to_numpy() for _, column in table.reindex(columns=slots.COORDINATES).items())
    chroms = pd.factorize(chroms)[0]
    room = np.full(len(names), n_top)
    for allowed, _, group in product((first, True), range(min(n_top, len(table))), range(len(names))):
        for row in np.flatnonzero(free & allowed & (groups == group))[: min(room[group], 1)]:
            picked.append(row)
            room[group] -= 1
            free &= (variables != variables[row]) & ~(
                (chroms == chroms[row]) & (starts < ends[row]) & (ends > starts[row])
            )
    return table.iloc[sorted(picked, key=lambda row: (groups[row], not first[row], row))]


def _scaled(values: np.ndarray) -> np.ndarray:
    """Each column from 0 to 1; one without differences is 0.5."""
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    return 0.5 + (values - (low + high) / 2) / np.where(high > low, high - low, 1)


def _write_levels(ax: Axes, levels: np.ndarray) -> bool:
    """Write the percentages into their fields, if they fit."""
    width, height = np.divide(ax.bbox.size, ax.figure.dpi) / levels.shape[::-1]
    if levels.size > _MOST_NUMBERS or width < 0.17 or height < 0.1:
        return False
    image, digits = ax.images[0], int(np.nanmax(levels, initial=0) < 0.2)
    dark = image.to_rgba(image.get_array())[..., :3] @ [0.3, 0.59, 0.11] < 0.5  # type: ignore[arg-type]
    for row, column in np.argwhere(np.isfinite(levels)):
        text, color = f"{100 * levels[row, column]:.{digits}f}", "white" if dark[row, column] else INK
        ax.text(column, row, text, color=color, size=SMALL_FONT - 1, ha="center", va="center", in_layout=False)
    return True
