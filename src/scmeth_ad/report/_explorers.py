"""The parts of the page that answer to the mouse, as Bokeh documents.

Users' text goes only into tooltips, tables and escaped HTML: in a plot's labels, Bokeh would read `$$` as a formula.
Arrays travel as small whole numbers, which Bokeh compresses.
"""

import json
from collections.abc import Mapping
from importlib.resources import files
from typing import Any

import numpy as np
import pandas as pd
from bokeh import models
from bokeh.document import Document
from bokeh.embed import json_item
from bokeh.events import DocumentReady
from bokeh.plotting import figure
from markupsafe import Markup
from matplotlib import colormaps
from matplotlib.colors import to_hex

from .._data import slots
from ..pl._colors import GAP, category_colors
from ..pl._scales import Measure, component_titles
from ..pl._style import MAX_LEGEND_ENTRIES
from ._loci import Loci
from ._results import UMAP, Results, is_number, quantity

_MANY_CELLS = 10_000
"""Above so many, the page keeps fewer digits and components."""
_SCALE = [to_hex(color) for color in colormaps["viridis"](np.linspace(0, 1, 64))]
_SCALE_KEY = Markup(
    '<div style="height:12px;width:180px;background:linear-gradient(to right,{})"></div>'
    '<div style="width:180px;display:flex;justify-content:space-between"><span>{}</span><span>{}</span></div>'
)
_MEANINGS = {
    slots.LEIDEN: "Leiden's groups. Unlike the clusters, they also cut up gradients.",
    slots.SUBPOPULATION: "Cells that share states in the subset-specific windows.",
    slots.DENDROGRAM_CLUSTER: "The dendrogram cut in two, whether or not the cells differ.",
    slots.GLOBAL_LEVEL: "The cell's mean if it covered the same sites as the average cell.",
    slots.EFFECTIVE_COVERAGE: "How many independent calls the cell has in the embedding's regions.",
}


def cell_explorer(results: Results, rows: np.ndarray) -> Any:
    """The embedding of these cells, with a choice of axes and colours."""
    keys = sorted(results.shown, key=lambda key: key != slots.CLUSTER or len(results.cluster_names) < 2)
    views, columns = _views(results, rows), [_column(results, key, rows) for key in keys]
    source = models.ColumnDataSource({name: [] for name in ("x", "y", "code", "cell", "value")}, name="cells")
    mapper = models.LinearColorMapper(palette=[GAP], low=0, high=1)
    plot = _plot("embedding", height=520, output_backend="webgl" if len(rows) > _MANY_CELLS else "canvas")
    size = float(np.clip(150 / np.sqrt(len(rows)), 2, 11))
    plot.scatter("x", "y", source=source, size=size, line_color=None, fill_color={"field": "code", "transform": mapper})
    plot.add_tools(models.HoverTool(tooltips=[("cell", "@cell"), ("value", "@value")], limit=3))
    view, color = (
        models.Select(title=title, name=title, value="0", options=[(str(n), text) for n, text in enumerate(names)])
        for title, names in (("Axes", [view["name"] for view in views]), ("Colour", keys))
    )
    key = models.Div(disable_math=True, width=210, styles={"max-height": "520px", "overflow": "hidden auto"})
    names = np.frombuffer(json.dumps(list(results.windows.obs_names[rows])).encode(), dtype=np.uint8)
    arguments = {"source": source, "mapper": mapper, "plot": plot, "view": view, "color": color, "key": key}
    draw = _script("cells.js", arguments | {"views": views, "columns": columns, "names": names})
    for select in (view, color):
        select.js_on_change("value", draw)
    return _item([models.Row(view, color), models.Row(plot, key, sizing_mode="stretch_width")], draw)


def _views(results: Results, rows: np.ndarray) -> list[dict[str, Any]]:
    components, regions, is_large = results.components, results.regions, len(rows) > _MANY_CELLS
    assert components is not None and regions is not None

    def view(name: str, points: np.ndarray, titles: list[str], levels: int) -> dict[str, Any]:
        step = float(np.abs(points).max() / levels) or 1.0
        x, y = np.ascontiguousarray((points[rows] / step).round().astype(np.int16).T)
        return {"name": name, "titles": titles, "step": step, "x": x, "y": y}

    views = [view("UMAP", regions.obsm[UMAP], ["UMAP 1", "UMAP 2"], 2000)] if UMAP in regions.obsm else []
    n_comps, scores = components.scores.shape[1], np.pad(components.scores, ((0, 0), (0, 1)))
    for first in range(0, min(max(components.n_signal, 4), n_comps, 6 if is_large else n_comps), 2):
        numbers = range(first, min(first + 2, n_comps))
        named = component_titles(regions, components.key, first)
        titles = [named[n - first] + ", within the noise" * (n >= components.n_signal) for n in numbers]
        name = "PC " + " and ".join(str(n + 1) for n in numbers)
        views.append(view(name, scores[:, first : first + 2], [*titles, ""], 300 if is_large else 10_000))
    return views


def _column(results: Results, key: str, rows: np.ndarray) -> dict[str, Any]:
    """A column as codes into its labels and their colours, with a legend. The last code is for missing values."""
    values = results.windows.obs[key]
    if is_number(values):
        numbers = pd.Series(values.to_numpy(dtype=float, na_value=np.nan)[rows]).replace([np.inf, -np.inf], np.nan)
        low, high, about = numbers.min(), numbers.max(), ""
        ranks = numbers.rank(pct=True)
        ends = numbers[ranks.between(0.01, 0.99)].agg(["min", "max"]) if len(rows) > 200 else (low, high)
        bottom, top = ends if np.ptp(np.asarray(ends)) > 0 else (low, high)
        if len(rows) > _MANY_CELLS and numbers.nunique() > 100:
            numbers, about = numbers.groupby((ranks * 100).round()).transform("median"), "about "
        codes, found = pd.factorize(numbers, sort=True)
        labels = [about + _number(number) for number in found]
        shades = ((np.asarray(found) - bottom) / (top - bottom or 1) * len(_SCALE)).clip(0, len(_SCALE) - 1)
        palette = [_SCALE[int(shade)] for shade in shades]
        legend = _SCALE_KEY.format(
            ",".join(_SCALE[::7]),
            "\N{LESS-THAN OR EQUAL TO} " * bool(low < bottom) + _number(bottom),
            "\N{GREATER-THAN OR EQUAL TO} " * bool(high > top) + _number(top),
        )
        legend = legend if len(found) else Markup()
    else:
        colors = category_colors(results.windows, key)
        codes, palette = pd.Categorical(values).remove_unused_categories().codes[rows], list(colors.values())
        labels = [
            results.cluster_title(name) if key == slots.CLUSTER and key in results.found else name for name in colors
        ]
        legend = _legend(dict(zip(labels, palette, strict=True)))
    if (codes < 0).any():
        legend += _legend({"missing": GAP})
    if key in results.found and key in _MEANINGS:
        legend += Markup("<p>{}</p>").format(_MEANINGS[key])
    codes = np.where(codes < 0, len(labels), codes).astype(np.min_scalar_type(len(labels)))
    return {"codes": codes, "labels": [*labels, "missing"], "palette": [*palette, GAP], "legend": str(legend)}


def marker_explorer(results: Results, loci: Loci) -> Any:
    """A table of markers to search and sort, and the locus of the chosen one."""
    table, colors = loci.table, category_colors(results.windows, slots.CLUSTER)
    titles = {cluster: results.cluster_title(cluster) for cluster in colors}
    texts = {"cluster": table["group"].map(titles), "region": table["name"], "gene": table.get("nearest_gene")}
    rest = "rest of its batches" if results.batch else "in the rest"
    numbers = {
        "width": (table["end"] - table["start"], models.NumberFormatter(format="0,0")),
        "covered cells": (table["n_cells_group"], models.NumberFormatter(format="0,0")),
        "in the cluster": (table["mean_group"], models.NumberFormatter(format="0.000")),
        rest: (table["mean_reference"], models.NumberFormatter(format="0.000")),
        "difference": (table["mean_group"] - table["mean_reference"], models.NumberFormatter(format="+0.000")),
        "q": (table["qvalue"], models.ScientificFormatter(precision=1, power_limit_low=0, power_limit_high=0)),
    }
    data = {name: list(map(str, text.astype(object).fillna(""))) for name, text in texts.items() if text is not None}
    columns = [models.TableColumn(field=name, title=name, width=190 if name == "region" else 100) for name in data]
    columns += [
        models.TableColumn(field=name, title=name, formatter=how, width=max(65, 6 * len(name) + 15))
        for name, (_, how) in numbers.items()
    ]
    data |= {name: values.to_numpy(dtype=float) for name, (values, _) in numbers.items()}
    data |= {name: table[name].to_numpy(dtype=float) for name in ("start", "end", "first", "step")}
    data["chrom"] = list(map(str, table["chrom"]))
    markers = models.ColumnDataSource(data, name="markers", selected=models.Selection(indices=[0]))
    search = models.TextInput(placeholder="Search by cluster, gene or position", width=320, name="search")
    found = models.IndexFilter(list(range(len(table))), name="found")
    grid = models.DataTable(
        source=markers,
        columns=columns,
        view=models.CDSView(filter=found),
        index_position=None,
        height=30 + 25 * min(len(table), 10),
        reorderable=False,
        scroll_to_selection=False,
        autosize_mode="none",
        sizing_mode="stretch_width",
    )
    search.js_on_change("value_input", _script("search.js", {"markers": markers, "search": search, "found": found}))

    curves = models.ColumnDataSource({name: [] for name in ("xs", "ys", "width")}, name="curves")
    curves.data.update(
        xs=[[]] * len(colors), ys=[[]] * len(colors), width=[1] * len(colors), color=list(colors.values())
    )
    points = models.ColumnDataSource({name: [] for name in ("x", "y", "color", "cluster")})
    plot = _plot("locus", height=300)
    is_share = Measure(results.context).axis_top(loci.rates) == 1 and results.context == "CG"
    plot.y_range = models.Range1d(-0.03, 1.03) if is_share else models.DataRange1d(start=0)
    plot.multi_line("xs", "ys", source=curves, line_color="color", line_width="width")
    dots = plot.scatter("x", "y", source=points, color="color", size=5)
    plot.add_tools(
        models.HoverTool(tooltips=[("cluster", "@cluster"), ("rate", "@y{0.000}")], renderers=[dots], limit=3)
    )
    plot.add_layout(box := models.BoxAnnotation(fill_color="#808080", fill_alpha=0.12, line_alpha=0, level="underlay"))
    plot.xaxis.formatter, plot.xaxis.axis_label = models.NumeralTickFormatter(format="0,0"), "Position (bases)"
    plot.xaxis.ticker.desired_num_ticks, plot.yaxis.axis_label = 4, quantity(results.context)
    heading = models.Div(render_as_text=True, disable_math=True, styles={"font-weight": "bold"}, name="heading")
    legend = str(_legend({f"cluster {titles[cluster]}": color for cluster, color in colors.items()}))
    key = models.Div(
        text=legend, disable_math=True, width=210, styles={"max-height": "300px", "overflow": "hidden auto"}
    )
    rates = np.nan_to_num(loci.rates * 2000, nan=-1).round().astype(np.int16).ravel()
    arguments = {"markers": markers, "curves": curves, "points": points, "box": box, "heading": heading, "plot": plot}
    draw = _script("locus.js", arguments | {"rates": rates, "n": loci.rates.shape[-1], "titles": list(titles.values())})
    markers.selected.js_on_change("indices", draw)
    return _item([search, grid, heading, models.Row(plot, key, sizing_mode="stretch_width")], draw)


def _plot(name: str, **options: Any) -> Any:
    plot = figure(name=name, tools="pan,box_zoom,wheel_zoom,reset,save", sizing_mode="stretch_width", **options)
    plot.toolbar.logo, plot.toolbar.active_drag = None, plot.select_one({"type": models.BoxZoomTool})
    plot.grid.visible, plot.axis.axis_label_text_font_style = False, "normal"
    return plot


def _legend(colors: Mapping[str, str]) -> Markup:
    entry = Markup('<div style="overflow-wrap:anywhere"><span style="color:{}">\N{BLACK CIRCLE}</span> {}</div>')
    shown = Markup().join(entry.format(color, name) for name, color in list(colors.items())[:MAX_LEGEND_ENTRIES])
    return shown + f"and {len(colors) - MAX_LEGEND_ENTRIES:,} more" * (len(colors) > MAX_LEGEND_ENTRIES)


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"


def _script(file: str, arguments: dict[str, Any]) -> models.CustomJS:
    return models.CustomJS(args=arguments, code=(files(__package__) / file).read_text(encoding="utf-8"), module=False)


def _item(parts: list[Any], start: models.CustomJS) -> Any:
    document, layout = Document(), models.Column(*parts, sizing_mode="stretch_width")
    document.add_root(layout)
    document.js_on_event(DocumentReady, start)
    return json_item(layout)
