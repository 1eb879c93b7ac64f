"""One HTML page that needs no other file, to be passed around.

It shows no path, and no column of the sample sheet that the user did not name. The template escapes all text.
"""

import platform
from collections.abc import Mapping, Sequence
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import pandas as pd
from bokeh.resources import Resources

from .._data import slots
from .._data.mixture import Mixture
from .._data.record import settings
from .._genome.chromosomes import some_names
from ._explorers import cell_explorer, marker_explorer
from ._findings import cluster_table, findings
from ._loci import Loci
from ._pictures import data_urls
from ._results import CELL, N_SPLITS, Results

MAX_BYTES = 9_800_000
MAX_POINTS = 100_000

_LIBRARIES = ("scmeth_ad", "anndata", "numpy", "scipy", "pandas", "numba", "polars", "zarr", "igraph", "bokeh")
_MAX_CELL_ROWS = 500


def render(
    results: Results,
    loci: Loci | None,
    figures: Mapping[str, tuple[bytes, str]],
    *,
    files: Mapping[str, str],
    options: Mapping[str, Any],
    notes: Sequence[str],
) -> bytes:
    """The report. `figures` has a PNG and a caption by name, and `files` says what each file holds."""
    windows, regions = results.windows, results.regions
    steps = {**settings(windows)[slots.STEPS], **({} if regions is None else settings(regions)[slots.STEPS])}
    dropped = results.every_cell.obs.drop(windows.obs_names).filter(results.shown).head(_MAX_CELL_ROWS)
    dropped.insert(0, "left out", dropped.index.map(results.left_out), allow_duplicates=True)
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."), autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.filters["shown"] = _shown
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}  # Bokeh needs the order of keys
    parts = ["bokeh", "bokeh-widgets", *["bokeh-tables"] * (loci is not None), "bokeh-gl"]
    pngs = {name: png for name, (png, caption) in figures.items() if caption}
    page = partial(
        environment.get_template("page.html").render,
        findings=findings(results, loci),
        clusters=cluster_table(results),
        batches=results.batch,
        notes=notes,
        figures={name: (url, figures[name][1]) for name, url in data_urls(pngs).items()},
        bokeh=None if regions is None else Resources("inline", components=parts, log_level="warn").render_js(),
        cells=windows.obs[results.shown].rename_axis(CELL).head(_MAX_CELL_ROWS).reset_index(),
        n_cells=windows.n_obs,
        dropped=dropped.rename_axis(CELL).reset_index(),
        n_dropped=results.every_cell.n_obs - windows.n_obs,
        splits=_best_splits(results),
        markers=None if loci is None else marker_explorer(results, loci),
        n_markers=None if loci is None or results.markers is None else (len(loci.table), len(results.markers)),
        files=files,
        options={name: "given" if isinstance(v, Path) else v for name, v in options.items() if v not in (None, ())},
        steps={
            name: {k: v for k, v in step.items() if k not in (slots.MADE_FROM, "agreement")}
            for name, step in steps.items()
            if step and name != "read"  # which names files, and repeats the options
        },
        versions={"Python": platform.python_version(), **{name: version(name) for name in _LIBRARIES}},
    )
    rows = np.random.default_rng(0).permutation(windows.n_obs)[:MAX_POINTS]
    while True:
        embedding = None if regions is None else cell_explorer(results, np.sort(rows))
        html = page(embedding=embedding, n_points=len(rows)).encode(errors="replace")
        if len(html) <= MAX_BYTES or len(rows) <= _MAX_CELL_ROWS:
            return html
        rows = rows[: len(rows) * 3 // 4]


def _best_splits(results: Results) -> pd.DataFrame | None:
    if not len(results.splits):
        return None
    mixture, best = Mixture(results.windows), results.windows.var.iloc[results.splits[:N_SPLITS]]
    columns = {
        slots.N_CELLS: "cells",
        mixture.name("difference"): "difference between states",
        mixture.name("qvalue"): "q",
    }
    return best[list(columns)].rename(columns=columns).rename_axis("window").reset_index()


def _shown(value: Any) -> str:
    if pd.api.types.is_list_like(value):
        return some_names(map(_shown, value), 12)
    if pd.isna(value):
        return "NA"
    if pd.api.types.is_integer(value):
        return f"{value:,}"
    return f"{value:.3g}" if pd.api.types.is_float(value) else str(value)
