"""One HTML page that needs no other file, to be passed around.

It shows no path, and no column of the sample sheet that the user did not name. The template escapes all text.
"""

import platform
from base64 import b64encode
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import pandas as pd
from anndata import AnnData

from .._data import slots
from .._data.mixture import best_columns
from .._data.record import settings
from .._genome.chromosomes import some_names
from ._results import CELL, OUTPUTS, Results

_LIBRARIES = ("scmeth_ad", "anndata", "scanpy", "numpy", "scipy", "pandas", "numba", "polars", "zarr")
_TABLE_ROWS = 15
_MAX_CELL_ROWS = 1000


def render(
    results: Results,
    pictures: Mapping[str, bytes],
    *,
    files: Sequence[str],
    options: Mapping[str, Any],
    notes: Sequence[str],
) -> str:
    """The report, with the PNG `pictures` inside it."""
    windows, regions = results.windows, results.regions
    steps = {**settings(windows)[slots.STEPS], **({} if regions is None else settings(regions)[slots.STEPS])}
    dropped = results.every_cell.obs.drop(windows.obs_names).filter(results.shown)
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."), autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.filters["shown"] = _shown
    return environment.get_template("page.html").render(
        summary=_summary(results),
        notes=notes,
        pictures={name: b64encode(picture).decode() for name, picture in pictures.items()},
        cells=windows.obs[results.shown].rename_axis(CELL).head(_MAX_CELL_ROWS).reset_index(),
        n_cells=windows.n_obs,
        dropped=dropped.rename_axis(CELL).head(_MAX_CELL_ROWS).reset_index(),
        n_dropped=len(dropped),
        regions_hold=results.regions_hold,
        splits=_best_splits(windows),
        markers=_best_markers(results.markers),
        files={name: text for name, text in OUTPUTS.items() if name in files},
        options={name: "given" if isinstance(v, Path) else v for name, v in options.items() if v not in (None, ())},
        steps={
            name: {k: v for k, v in step.items() if k not in (slots.MADE_FROM, "agreement")}
            for name, step in steps.items()
            if step and name != "read"  # which names files, and repeats the options
        },
        versions={"Python": platform.python_version(), **{name: version(name) for name in _LIBRARIES}},
    )


def _summary(results: Results) -> dict[str, Any]:
    obs, var = results.windows.obs, results.windows.var
    context = settings(results.windows)[slots.CONTEXT]
    summary = {
        "cells": len(obs),
        "sites per cell (median)": round(obs[slots.N_SITES].median()),
        f"{context} methylation (median)": f"{obs[slots.MEAN_METHYLATION].median():.1%}",
    }
    if results.regions is not None:
        summary["variable regions" if results.regions_hold else "regions in the embedding"] = results.regions.n_vars
    if slots.SUBSET_SPECIFIC in var:
        summary["subset-specific windows"] = int(var[slots.SUBSET_SPECIFIC].sum())
    if slots.CLUSTER in results.found:
        summary["clusters"] = obs[slots.CLUSTER].nunique()
    if slots.CLONE in results.found:
        summary["clones"] = obs[slots.CLONE].nunique()
    if slots.PREDICTED_DOUBLET in results.found:
        summary["flagged as doublets"] = int(obs[slots.PREDICTED_DOUBLET].sum())
    if results.regions is not None and (joint := results.regions.uns.get(slots.X_JOINT)):
        for name, share in zip(joint["contexts"], joint["signal_share"], strict=True):
            summary[f"of the signal from {name}"] = f"{share:.0%}"
    return summary


def _best_splits(windows: AnnData) -> pd.DataFrame | None:
    var = windows.var
    if slots.SUBSET_SPECIFIC not in var:
        return None
    called = np.flatnonzero(var[slots.SUBSET_SPECIFIC])
    best = var.iloc[best_columns(windows, called, _TABLE_ROWS)]
    columns = {slots.N_CELLS: "cells", slots.MIXTURE_DIFFERENCE: "difference between states", slots.MIXTURE_QVALUE: "q"}
    return best[list(columns)].rename(columns=columns).rename_axis("window").reset_index()


def _best_markers(markers: pd.DataFrame | None) -> pd.DataFrame | None:
    if markers is None:
        return None
    columns = ["group", "name", "nearest_gene", "mean_group", "mean_reference", "difference", "qvalue"]
    names = {"group": "cluster", "name": "region", "mean_group": "in the cluster", "mean_reference": "in the rest"}
    return markers.groupby("group", observed=True).head(5).filter(columns).rename(columns=names)


def _shown(value: Any) -> str:
    if pd.api.types.is_list_like(value):
        return some_names(map(_shown, value), 12)
    if pd.isna(value):
        return "NA"
    if pd.api.types.is_integer(value):
        return f"{value:,}"
    return f"{value:.3g}" if pd.api.types.is_float(value) else str(value)
