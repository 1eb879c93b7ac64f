"""Figures of variable regions, variances, trees and distances."""

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from figure_parts import names, part, picture
from matplotlib.colors import to_hex
from scipy.cluster.hierarchy import leaves_list

import scmeth_ad as scm
from scmeth_ad.pl._colors import GAP

SMALL = {"n_cells": 16, "chrom_sizes": [200_000], "n_regions": 10}
PLOTS = [scm.pl.variable_regions, scm.pl.distances, scm.pl.dendrogram, scm.pl.highly_variable_sites]


@pytest.fixture(scope="module")
def windows():
    return scm.pp.window_counts(scm.datasets.simulate(**SMALL), copy=True)


@pytest.fixture
def adata(windows):
    return scm.pp.highly_variable_sites(windows, n_top=12, copy=True)


def leaves(tree):
    return list(tree["names"][leaves_list(tree["linkage"])])


def pixels(drawn):
    drawn.figure.set_dpi(50)
    drawn.figure.canvas.draw()
    return np.array(drawn.figure.canvas.buffer_rgba())


def test_heat_map_shows_the_rates_in_the_order_of_both_trees(adata):
    figure = scm.pl.variable_regions(adata, color="cell_type")
    scm.pp.rates(adata)
    scm.tl.dendrogram(adata)
    scm.tl.dendrogram(adata, axis="var")
    cells, regions = leaves(adata.uns["dendrogram_obs"]), leaves(adata.uns["dendrogram_var"])
    ax = part(figure, "matrix")
    assert (names(ax, "y"), names(ax, "x")) == (cells, regions)
    np.testing.assert_allclose(picture(ax), adata[cells, regions].layers["rate"], rtol=1e-6)
    bar = [to_hex(color) for color in picture(part(figure, "row bar cell_type"))[:, 0]]
    assert len(set(zip(bar, adata.obs["cell_type"][cells], strict=True))) == len(set(bar)) == 3

    row, column = np.argwhere(np.isnan(picture(ax)))[0]
    drawn = pixels(figure)
    x, y = ax.transData.transform((column, row)).astype(int)
    assert to_hex(drawn[-1 - y, x] / 255) == GAP


@pytest.mark.parametrize("marked", [True, False])
def test_heat_map_picks_the_top_regions(adata, windows, marked):
    scm.pp.highly_variable_sites(adata, n_top=30, method="calibrated" if marked else "published")
    figure = scm.pl.variable_regions(adata if marked else windows, n_top=12)
    assert set(names(part(figure, "matrix"), "x")) == set(adata.var_names[adata.var["highly_variable_rank"] < 12])


@pytest.mark.parametrize(("layer", "groupby"), [("residual", None), ("normalized", "cell_type")])
def test_heat_map_of_a_layer(adata, layer, groupby):
    scm.pp.residuals(adata)
    scm.pp.normalize(adata)
    ax = part(scm.pl.variable_regions(adata, layer=layer, groupby=groupby), "matrix")
    shown = adata[names(ax, "y"), names(ax, "x")].to_memory().layers
    expected = shown[layer]
    if layer == "residual":
        expected = np.where((shown["methylated"] + shown["unmethylated"]).toarray(), expected.toarray(), np.nan)
    np.testing.assert_allclose(picture(ax), expected)
    assert (ax.images[0].get_clim()[0] < 0) == (layer == "residual")
    with pytest.raises(ValueError, match=r"layer must be one of.*'residual'"):
        scm.pl.variable_regions(adata, layer="other")
    with pytest.raises(ValueError, match=r"no layer 'imputed'. Run scm.tl.impute first"):
        scm.pl.variable_regions(adata, layer="imputed")


def test_scale_of_a_layer_ends_at_a_round_number(adata):
    adata.layers["imputed"] = np.random.default_rng(0).uniform(0, 0.93, adata.shape)
    assert part(scm.pl.variable_regions(adata, layer="imputed"), "matrix").images[0].get_clim() == (0, 1)


def test_cells_that_were_left_out_are_crossed(adata):
    ax = scm.pl.qc(adata, color="cell_type", left_out=adata.obs_names[:2]).axes[1]
    np.testing.assert_allclose(ax.collections[1].get_offsets(), adata.obs[["n_sites", "mean_methylation"]][:2])
    with pytest.raises(ValueError, match="these are none: nobody"):
        scm.pl.qc(adata, left_out=["nobody"])


def test_heat_map_of_one_region_and_of_one_cell(adata):
    assert picture(part(scm.pl.variable_regions(adata, n_top=1), "matrix")).shape == (16, 1)
    assert picture(part(scm.pl.variable_regions(adata[:1]), "matrix")).shape == (1, 12)


def test_low_rates_outside_cpg_fill_the_scale():
    rng = np.random.default_rng(0)
    total = rng.integers(50, 200, (10, 20))
    methylated = rng.binomial(total, 0.015)
    ax = part(scm.pl.variable_regions(scm.io.from_counts(methylated, total - methylated, context="CH")), "matrix")
    cells, regions = (list(map(int, names(ax, axis))) for axis in "yx")
    np.testing.assert_allclose(picture(ax), (methylated / total)[np.ix_(cells, regions)])
    assert ax.images[0].get_clim() == (0, 0.03)


@pytest.mark.parametrize("plot", [scm.pl.variable_regions, scm.pl.distances])
def test_a_stored_tree_is_used_only_for_its_own_cells(adata, plot):
    scm.tl.dendrogram(adata, linkage="single", n_clusters=2)
    figure = plot(adata, max_cells=5)
    assert names(part(figure, "matrix"), "y") == leaves(adata.uns["dendrogram_obs"])
    assert picture(part(figure, "row bar Cluster")).shape[0] == 16
    fewer = adata[::-2]
    expected = scm.tl.dendrogram(fewer, linkage="single", copy=True).uns["dendrogram_obs"]
    assert names(part(plot(fewer), "matrix"), "y") == leaves(expected)


def test_a_subsample_is_seeded_and_declared(adata):
    note = "Random subsample of 6 of 16 cells"
    heat_map = part(scm.pl.variable_regions(adata, max_cells=6, color="n_sites"), "matrix")
    matrix = part(scm.pl.distances(adata[::-1], max_cells=6, color="n_sites"), "matrix")
    tree = scm.pl.dendrogram(adata, max_cells=6, color="n_sites")
    assert heat_map.get_ylabel() == matrix.get_xlabel() == tree.get_xlabel() == note
    assert names(heat_map, "y") == names(matrix, "y") == names(tree, "x")
    assert set(names(scm.pl.dendrogram(adata, max_cells=6, rng=1), "x")) != set(names(tree, "x"))


def test_many_cells_are_averaged_and_unnamed():
    methylated = np.random.default_rng(0).integers(0, 5, (1200, 4))
    ax = part(scm.pl.variable_regions(scm.io.from_counts(methylated, 4 - methylated)), "matrix")
    assert picture(ax).shape == (600, 4)
    assert picture(ax).mean() == pytest.approx((methylated.mean() + 1) / 6)
    assert not names(ax, "y")
    assert "2.0 averaged per row" in ax.get_ylabel()


def test_groups_pool_the_counts_of_neighbouring_cells(monkeypatch):
    monkeypatch.setattr("scmeth_ad.pl._variable_regions.MAX_ROWS", 2)
    methylated, total = np.array([[1], [0], [0], [2]]), np.array([[10], [0], [30], [8]])
    adata = scm.io.from_counts(methylated, total - methylated, context="CH")
    adata.obs["group"] = [1, 0, 1, 0]
    np.testing.assert_allclose(
        picture(part(scm.pl.variable_regions(adata, groupby="group"), "matrix")), [[2 / 8], [1 / 40]]
    )


def test_scanpy_draws_the_correlation_of_groups():
    import scanpy as sc

    rng = np.random.default_rng(0)
    total = rng.integers(0, 3, (6, 30))
    methylated = rng.binomial(total, rng.random(30))
    adata = scm.io.from_counts(methylated, total - methylated)
    adata.obs["group"] = pd.Categorical(list("acdacd"), list("abcd"))
    adata.uns["group_colors"] = ["red", "green", "blue", "black"]
    scm.tl.dendrogram(adata, groupby="group")
    ax = sc.pl.correlation_matrix(adata, "group", show=False)[1]
    methylated, total = (pd.DataFrame(counts).groupby(list("acdacd")).sum() for counts in (methylated, total))
    order = names(ax, "y")
    assert order == leaves(adata.uns["dendrogram_group"])
    np.testing.assert_allclose(ax.collections[0].get_array(), (methylated / total).T[order].corr())
    assert list(adata.uns["group_colors"]) == ["red", "blue", "black"]


def test_distances_in_tree_order_with_gaps():
    adata = scm.io.from_counts([[3, 0], [0, 1], [1, 4], [2, 2]], [[1, 0], [0, 5], [1, 0], [0, 1]])
    ax = part(scm.pl.distances(adata), "matrix")
    scm.tl.distances(adata)
    order = list(map(int, names(ax, "y")))
    np.testing.assert_allclose(picture(ax), adata.obsp["methylation_distances"][np.ix_(order, order)])
    assert np.isnan(picture(ax)).sum() == 2
    assert to_hex(ax.images[0].cmap.get_bad()) == GAP


@pytest.mark.parametrize(
    ("options", "key"), [({}, "obs"), ({"axis": "var"}, "var"), ({"groupby": "cell_type"}, "cell_type")]
)
def test_dendrogram(adata, options, key):
    ax = scm.pl.dendrogram(adata, **options)
    scm.tl.dendrogram(adata, **options)
    tree = adata.uns[f"dendrogram_{key}"]
    assert names(ax, "x") == leaves(tree)
    np.testing.assert_allclose([link[1, 1] for link in ax.collections[0].get_segments()], tree["linkage"][:, 2])


def test_bars_of_variables_follow_the_leaves(adata):
    ax = scm.pl.dendrogram(adata, axis="var", color="mean")
    means = adata.var["mean"]
    expected = matplotlib.colormaps["viridis"](plt.Normalize(means.min(), means.max())(means[names(ax, "x")]))
    np.testing.assert_allclose(picture(part(ax.figure, "bar mean"))[0], expected)


@pytest.mark.parametrize("y", ["variance", "variance_lower"])
def test_mean_against_variance(adata, monkeypatch, y):
    var = adata.var[adata.var["n_cells"] >= 5]
    others, marked = scm.pl.highly_variable_sites(adata, y=y).collections
    np.testing.assert_allclose(marked.get_offsets(), var.loc[var["highly_variable"], ["mean", y]])
    np.testing.assert_allclose(others.get_offsets(), var.loc[~var["highly_variable"], ["mean", y]])
    monkeypatch.setattr("scmeth_ad.pl._highly_variable.MAX_POINTS", 10)
    assert picture(scm.pl.highly_variable_sites(adata, y=y)).sum() == len(var) - 12


@pytest.mark.parametrize("plot", PLOTS)
def test_given_axes(adata, plot):
    figure, (left, right) = plt.subplots(1, 2)
    assert plot(adata, ax=right) is right
    assert right.has_data()
    assert not left.has_data()
    assert plt.get_fignums() == [figure.number]


def test_a_store_gives_the_same_figures(tmp_path):
    truth = scm.datasets.simulate(**SMALL, path=tmp_path / "cells")
    both = []
    for store in (None, tmp_path / "store"):
        adata = scm.io.read(tmp_path / "cells", store=store)
        adata.obs["cell_type"] = truth.obs["cell_type"]
        scm.pp.window_counts(adata)
        scm.pp.highly_variable_sites(adata, n_top=30)
        some = adata[:2:-1]
        figures = [
            scm.pl.variable_regions(some, max_cells=9, n_top=5),
            scm.pl.variable_regions(some, groupby="cell_type", n_top=5),
            scm.pl.distances(some, max_cells=5),
            scm.pl.locus(some, "chr1:10000-90000", groupby="cell_type"),
        ]
        both.append([picture(figure.axes[0]) for figure in figures])
    for in_memory, stored in zip(*both, strict=True):
        np.testing.assert_allclose(in_memory, stored)


@pytest.mark.parametrize(
    ("plot", "options", "error", "message"),
    [
        (scm.pl.highly_variable_sites, {}, ValueError, "scm.pp.highly_variable_sites"),
        (scm.pl.variable_regions, {"color": "tissue"}, KeyError, "tissue"),
        (scm.pl.variable_regions, {"n_top": 0}, ValueError, "n_top"),
        (scm.pl.variable_regions, {"vmax": 0}, ValueError, "vmax"),
        (scm.pl.distances, {"cmap": "none such"}, ValueError, "none such"),
        (scm.pl.dendrogram, {"groupby": "cell_type", "axis": "var"}, ValueError, "groupby"),
    ],
)
def test_mistakes_leave_no_figure(windows, plot, options, error, message):
    with pytest.raises(error, match=message):
        plot(windows, **options)
    assert not plt.get_fignums()


def test_real_cells_split_by_medium(real_data):
    adata = scm.io.read(real_data / "smallwood2014")
    scm.pp.window_counts(adata)
    scm.pp.highly_variable_sites(adata)
    ax = part(scm.pl.variable_regions(adata), "matrix")
    like_2i = np.array([name.startswith("2i") or name in ("Ser3", "Ser6") for name in names(ax, "y")])
    assert np.count_nonzero(np.diff(like_2i)) == 1
    assert np.nanmean(picture(ax)[like_2i]) < 0.4 < 0.6 < np.nanmean(picture(ax)[~like_2i])
