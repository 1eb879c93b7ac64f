"""Labels, scales and layout in each context, with names that look like markup."""

import io
import pickle
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from figure_parts import colliding_ticks, part, picture
from matplotlib.text import Text

import scmeth_ad as scm
from scmeth_ad.pl._scales import Measure, component_titles

GROUPS = ["_a", r"$\b$", "<c>"]
PLOTS = {
    "qc": lambda adata: scm.pl.qc(adata, color="group"),
    "highly_variable_sites": scm.pl.highly_variable_sites,
    "variable_regions": lambda adata: scm.pl.variable_regions(adata, color="group", n_top=8),
    "markers": lambda adata: scm.pl.markers(adata, n_top=1),
    "volcano": lambda adata: scm.pl.volcano(adata, "_a"),
    "locus": lambda adata: scm.pl.locus(adata, "chr1:0-60000", groupby="group"),
    "profile": lambda adata: scm.pl.profile(adata, groupby="group"),
    "trend": lambda adata: scm.pl.trend(adata, "chr1:0-5000", "n_sites", color="group"),
    "trend_heatmap": lambda adata: scm.pl.trend_heatmap(adata, adata.var[:3], "n_sites"),
    "dendrogram": lambda adata: scm.pl.dendrogram(adata, color="group"),
}


def sites(context, level):
    """12 cells, whose first group has lost four fifths of the level between 20 and 30 kb."""
    starts, groups = np.arange(600) * 100, np.repeat(GROUPS, 4)
    lost = (groups == "_a")[:, None] & (starts >= 20_000) & (starts < 30_000)
    methylated = np.random.default_rng(0).binomial(20, np.where(lost, 0.2 * level, level))
    obs = pd.DataFrame({"group": groups}, [rf"$\bad_{number}$" for number in range(12)])
    var = pd.DataFrame({"chrom": "chr1", "start": starts, "end": starts + 1})
    return scm.io.from_counts(methylated, 20 - methylated, obs=obs, var=var, context=context)


@pytest.fixture(scope="module")
def ch():
    adata = sites("CH", 0.03)
    scm.pp.window_counts(adata, size=5000, step=5000)
    adata.obs["n_sites"] = np.arange(500, 512)
    scm.pp.highly_variable_sites(adata, n_top=8)
    scm.tl.rank_regions_groups(adata, "group")
    scm.tl.profile(adata, adata.var[2:9], flank=2000, bin_size=1000)
    return adata


def texts(figure):
    return " ".join(text.get_text() for text in figure.findobj(Text))


@pytest.mark.parametrize("name", PLOTS)
def test_figures_of_ch_are_labelled_fit_the_page_and_change_nothing(ch, name):
    before, settings = pickle.dumps((ch.obs, ch.var, ch.uns)), matplotlib.rcParams.copy()
    figure = PLOTS[name](ch).figure
    figure.get_layout_engine().execute(figure)
    drawn = figure.get_tightbbox()
    assert (drawn.min > -0.02).all()
    assert (drawn.max < figure.get_size_inches() + 0.02).all()
    assert not colliding_ticks(figure)
    assert "CH methylation" in texts(figure) or name == "dendrogram"
    ax = figure.axes[name == "qc"]
    if name in ("qc", "profile", "trend", "highly_variable_sites"):
        assert 0.03 < (ax.get_xlim() if name == "highly_variable_sites" else ax.get_ylim())[1] < 0.1
    assert pickle.dumps((ch.obs, ch.var, ch.uns)) == before
    assert not ch.obsp
    assert matplotlib.rcParams == settings


def test_a_loss_of_ch_stands_out_and_is_saved_with_editable_text(ch):
    figure = scm.pl.locus(ch, "chr1:0-60000", groupby="group")
    image = part(figure, "cells").images[0]
    shades, x = (
        picture(image.axes) / image.get_clim()[1],
        np.linspace(*image.get_extent()[:2], picture(image.axes).shape[1]),
    )
    lost = np.array([name == "_a" for name in sorted(ch.obs["group"])])[:, None] & (x > 22_000) & (x < 28_000)
    assert shades[lost].mean() < 0.2
    assert 0.4 < np.nanmedian(shades[~lost]) < 0.6

    svg = io.BytesIO()
    figure.savefig(svg, format="svg")
    assert {*GROUPS, *ch.obs_names, "CH methylation"} <= set(ElementTree.fromstring(svg.getvalue()).itertext())
    assert figure.get_layout_engine() is not None


def test_gpc_is_accessibility():
    shown = texts(scm.pl.qc(sites("GC", 0.3)))
    assert "Mean GpC accessibility" in shown
    assert "ethylation" not in shown


@pytest.mark.parametrize(
    ("context", "rates", "color_top", "axis_top"),
    [
        ("CG", [0.2, 0.5], 1, 1),
        ("CG", [0.01, 0.03], 0.04, 0.03),
        ("CHH", [0.02] * 99 + [0.5], 0.05, 0.5),
        ("GC", [0.1] * 9 + [0.7], 0.6, 0.8),
        ("CH", [0, np.nan], 1, 1),
        ("CH", [np.nan], 1, 1),
    ],
)
def test_where_scales_end(context, rates, color_top, axis_top):
    measure, rates = Measure(context), np.array(rates)
    assert (measure.color_top(rates), measure.axis_top(rates)) == (color_top, axis_top)
    assert measure.color_top(rates, 0.25) == 0.25


def test_components_give_their_variance():
    joint = {"variance": np.array([3.0, 1.0]), "signal_share": [1]}
    adata = AnnData(uns={"pca": {"variance_ratio": np.array([0.314, 0.052, 0.004])}, "X_joint": joint})
    assert component_titles(adata, "X_pca") == ("PC 1 (31% of variance)", "PC 2 (5.2% of variance)")
    assert component_titles(adata, "X_pca", 2) == ("PC 3 (0.4% of variance)", "PC 4")
    assert component_titles(adata, "X_joint")[0] == "Joint PC 1 (75% of embedded variance)"
    assert component_titles(adata, "X_umap") == ("UMAP 1", "UMAP 2")
