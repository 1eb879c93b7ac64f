"""The report's sentences follow the data."""

from dataclasses import replace

import click
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import scmeth_ad as scm
from scmeth_ad import report
from scmeth_ad.cli._checks import Genes
from scmeth_ad.cli._console import notes
from scmeth_ad.cli._naming import _hidden_types, score_genes
from scmeth_ad.datasets import Effect
from scmeth_ad.report._findings import cluster_table, explained, findings

SEPARATES = "What separates the clusters"


def with_columns(results, **columns):
    windows, regions = results.windows.copy(), results.regions.copy()
    windows.obs = regions.obs = windows.obs.assign(**columns)
    return replace(results, windows=windows, regions=regions)


def test_types_that_differ_in_short_regions(results, loci):
    said = findings(results, loci)
    assert said["Cells"].startswith("All 60 cells were kept") and "CpG methylation" in said["Cells"]
    assert said["Clusters"].startswith("The cells form 3 clusters.") and "cluster as a whole" in said["Clusters"]
    assert "no marker is seen to reach across 20 kb" in said[SEPARATES]
    assert "does not set the clusters apart" in said[SEPARATES] and "mainly in short regions" in said[SEPARATES]
    assert "Depth (the number of sites) drives none" in said["Depth and plates"]
    assert "type$$ explains 9" in said["Depth and plates"]


def test_a_global_level_depth_and_doublets_are_named(results, loci):
    obs, rng = results.windows.obs, np.random.default_rng(0)
    changed = with_columns(
        results,
        global_level=np.where(obs["cluster"] == "1", 0.3, 0.7) + rng.normal(0, 1e-4, 60),
        mean_methylation=np.where(obs["cluster"] == "1", 0.3, 0.7),
        n_sites=np.exp(8 + stats.zscore(results.components.scores[:, 1])).astype(int),
        predicted_doublet=obs["cluster"] == "2",
        plate=pd.Categorical(rng.integers(0, 3, 60)),
    )
    said = findings(replace(changed, color=[], batch=["plate"]), loci)
    assert "sets clusters apart: it runs from 30.0% in cluster 1 to 70.0%" in said[SEPARATES]
    assert "explains 100% of PC 2. That may be technical" in said["Depth and plates"]
    assert "plate drives none" in said["Depth and plates"] and "most of cluster 2" in said["Doublets"]


def test_one_cluster_has_nothing_that_separates(results):
    one = with_columns(results, cluster=pd.Categorical(["0"] * 59 + [None]), doublet_score=np.nan)
    said = findings(replace(one, markers=None, color=[]), None)
    assert SEPARATES not in said and "one cluster. They do differ" in said["Clusters"]
    assert "1 cell had too little data" in said["Clusters"] and "need not agree" in said["Subsets"]
    assert said["Doublets"] == "There are too few cells to look for doublets."
    assert "No plate or batch was checked" in said["Depth and plates"]


def test_few_cells_are_not_called_a_gradient(results):
    one = replace(with_columns(results, cluster=pd.Categorical(["0"] * 60)), markers=None)
    few = replace(one, windows=one.windows[:12].copy(), regions=one.regions[:12].copy())
    many, few = (findings(found, None)["Clusters"] for found in (one, few))
    assert "no gap between groups was established. They may form a gradient, or types" in many
    assert "12 cells are often too few" in few and "gradient" not in few


@pytest.mark.parametrize(("n", "start"), [(0, "No cell was flagged."), (2, "2 cells (3.3%) are flagged")])
def test_the_limit_of_doublets_is_told(results, loci, n, start):
    said = findings(with_columns(results, predicted_doublet=np.arange(60) < n), loci)["Doublets"]
    assert said.startswith(start) and "lie close together" in said and "a third kind" in said


def test_batches_that_remain_are_not_put_down_to_biology(results, loci):
    clusters = results.windows.obs["cluster"]
    lopsided = np.where(np.arange(60) < 2, "rare", "usual")
    changed = with_columns(results, plate=clusters, donor=lopsided, a=clusters, b=clusters)
    said = findings(replace(changed, batch=["plate", "donor"], color=["a", "b"]), loci)["Depth and plates"]
    assert "Integration did not remove the effect of plate." in said and said.count("correction failed") == 1
    assert "share one plate in each of clusters 0, 1 and 2." in said and "one donor" not in said
    assert said.count("--batch-key") == 1 and "If one of a and b is technical" in said
    assert "share one a in each of clusters 0, 1 and 2." in said and "scmeth diff" not in said


def test_table_of_clusters(results):
    obs, table = results.windows.obs, cluster_table(results)
    cells = obs[obs["cluster"] == "1"]
    name, n = cells["marker_type"].mode()[0], len(cells)
    assert list(table.columns) == ["cluster", "name", "cells", f"commonest {results.color[0]}"]
    assert list(table.loc["1"]) == ["1", name, n, f"{name} ({(cells['marker_type'] == name).sum()} of {n})"]


def test_flagged_cells_do_not_take_a_clusters_name_away(results):
    obs = results.windows.obs
    flagged = (obs["cluster"] == "2") | (obs["cluster"] == "1") & (obs.groupby("cluster", observed=True).cumcount() > 2)
    changed = with_columns(results, predicted_doublet=flagged, marker_type=obs["marker_type"].mask(flagged))
    assert changed.cluster_names == results.cluster_names | {"2": None}


def cells_with_marker_genes():
    effects = {"low": Effect("cell_type", where="genes", n=5, factor=0.3)}
    adata = scm.datasets.simulate(n_genes=60, effects=effects)
    genes, low = adata.uns["truth"]["genes"], adata.uns["truth"]["low"]
    lists = {name: list(rows["gene"]) for name, rows in low.groupby("group", observed=True)}
    return adata, genes, lists, sorted(set(genes["name"]) - set(low["gene"]))


def test_lists_that_name_no_cluster_are_told():
    adata, genes, lists, unplanted = cells_with_marker_genes()
    lists["Vip"] = unplanted[:3]
    with click.Context(click.Command("run")):
        score_genes({"CG": adata}, adata.obs["cell_type"], Genes("genes.bed", genes), lists, 1)
        assert len(notes()) == 1 and "these lists of --markers: Vip." in notes()[0]


def test_a_type_within_another_cluster_is_told_from_an_absent_one():
    adata, genes, lists, unplanted = cells_with_marker_genes()
    lists["Absent"] = unplanted[:5]
    merged = adata.obs["cell_type"].map({"type_0": "0", "type_1": "1", "type_2": "1"}).astype("category")
    with click.Context(click.Command("run")):
        score_genes({"CG": adata}, merged, Genes("genes.bed", genes), lists, 1)
        *_, hidden, absent = notes()
    assert "in cluster 1 (" in hidden and " fit type_" in hidden and "cluster 0" not in hidden
    assert "Absent" not in hidden and "these lists of --markers: Absent." in absent


@pytest.mark.parametrize(("n", "told"), [(3, []), (10, [{"b": 10}])])
def test_a_few_stray_cells_are_no_type(n, told):
    kind = pd.CategoricalDtype(list("abcdef"))
    own, names = pd.Series(["b"] * n + ["a"] * (60 - n), dtype=kind), pd.Series(["a"] * 60, dtype=kind)
    assert [counts.to_dict() for *_, counts in _hidden_types(pd.Series(["0"] * 60), names, own)] == told


def test_subpopulations_that_are_plates_are_told(results, loci):
    clusters, plates = results.windows.obs["cluster"], pd.Categorical(np.arange(60) % 3)
    changed = replace(with_columns(results, subpopulation=plates, plate=plates), color=[], batch=["plate"])
    said = findings(changed, loci)["Subsets"]
    assert "share one plate in each of subpopulations 0, 1 and 2." in said
    assert "does not allow for plate" in said and "need not agree" in said
    said = findings(with_columns(results, subpopulation=clusters.cat.rename_categories(list("cab"))), loci)["Subsets"]
    assert "does not allow" not in said and "need not agree" not in said


def test_finer_groups_of_leiden_are_told(results, loci):
    finer, same = (with_columns(results, leiden=pd.Categorical(np.arange(60) % n)) for n in (5, 3))
    assert "leiden, which needs no gap, has 5 groups" in findings(finer, loci)["Clusters"]
    assert "leiden" not in findings(same, loci)["Clusters"]


def test_one_cluster_points_to_a_comparison_of_the_users_groups(results):
    one = with_columns(results, cluster=pd.Categorical(["0"] * 60), **{"my type": results.windows.obs["cluster"]})
    said = findings(replace(one, markers=None, color=["my type"]), None)["Depth and plates"]
    assert "scmeth diff regions.h5ad --groupby 'my type'" in said


def test_the_table_opens_on_the_example(results, loci):
    assert list(loci.table.loc[0, ["name", "group"]]) == list(results.example_marker[["name", "group"]])
    assert len(loci.table) == len(results.markers)


def test_qc_names_the_context_and_shows_batches(results):
    changed = replace(with_columns(results), color=[], batch=results.color)
    changed.windows.uns["scmeth"]["context"] = "GC"
    texts = {text.get_text() for text in next(report.draw_figures(changed)).plot.findobj(plt.Text)}
    plt.close("all")
    assert "Mean GpC accessibility" in texts and any("<b>type" in text for text in texts)


def test_overlapping_windows_count_as_one_locus(results, loci):
    windows = results.windows.copy()
    windows.var["subset_specific"] = np.isin(np.arange(windows.n_vars), [10, 11, 12, 200])
    assert "in 2 separate loci (4 windows" in findings(replace(results, windows=windows), loci)["Subsets"]


def test_the_example_is_a_marker_that_can_be_seen(results):
    real = results.best_markers.iloc[0]
    # As within a batch: the best score and difference, in a region where the cluster is like most other cells.
    other = next(cluster for cluster in results.cluster_names if cluster != real["group"])
    hidden = real.to_frame().T.assign(group=other, score=-99.0, mean_group=0.0, mean_reference=1.0)
    markers = pd.concat([hidden, real.to_frame().T], ignore_index=True).astype({"score": float})
    example = replace(results, markers=markers).example_marker
    cells = results.regions[~results.regions.obs["predicted_doublet"], real["name"]]
    own = (cells.obs["cluster"] == real["group"]).to_numpy()
    methylated, unmethylated = (cells.layers[name].toarray()[~own].sum() for name in ("methylated", "unmethylated"))
    assert example["group"] == real["group"]
    assert example["mean_reference"] == pytest.approx(methylated / (methylated + unmethylated))


@pytest.mark.slow
def test_captions_and_names_in_figures(results):
    drawn = {figure.name: figure for figure in report.draw_figures(results)}
    plt.close("all")
    assert "a large difference in many cells" in drawn["locus"].caption
    assert "trust" not in drawn["dendrogram"].caption and "counts alike" in drawn["markers"].caption
    assert "need not be the highest points" in drawn["highly_variable_sites"].caption
    assert "does not prove a single nucleus" in drawn["doublets"].caption
    assert "shrunk" in drawn["variable_regions"].caption
    assert drawn["beta_mixture"].plot.get_title("left").split()[0] in results.windows.var_names[results.splits[:15]]
    assert f"{len(results.splits)} regions" in {text.get_text() for text in drawn["memberships"].plot.findobj(plt.Text)}
    for name in ("locus", "markers"):
        assert any(text.get_text().startswith("0 (type_") for text in drawn[name].plot.findobj(plt.Text))


@pytest.mark.slow
def test_broad_domains_are_told_from_short_regions(analysed):
    effects = {"domains": Effect("cell_type", where=100_000, n=4, factor=0.5)}
    found = analysed(scm.datasets.simulate(40, n_types=2, n_regions=0, effects=effects))
    assert "mainly in broad domains" in findings(found, report.marker_loci(found))[SEPARATES]


def test_explained_variance_against_scipy():
    rng = np.random.default_rng(0)
    x, labels = rng.normal(size=30), rng.integers(0, 3, 30)
    y = x + labels + rng.normal(size=30)
    line, groups = stats.linregress(x, y), stats.f_oneway(*(y[labels == label] for label in range(3)))
    assert explained(y, pd.Series(x)) == pytest.approx((1 - (1 - line.rvalue**2) * 29 / 28, line.pvalue))
    assert explained(y, pd.Series(labels.astype(str)))[1] == pytest.approx(groups.pvalue)
    assert np.isnan([explained(y, pd.Series(by)) for by in (["a"] * 30, x.astype(str))]).all()


def test_loci_are_the_pooled_reads_of_each_cluster(results, loci):
    for row, marker in loci.table.head(3).iterrows():
        point = int(np.flatnonzero(np.isfinite(loci.rates[row]).all(axis=0))[2])
        start = marker["first"] - marker["step"] // 2 + (point - 1) * marker["step"]
        cells = results.regions[~results.regions.obs["predicted_doublet"]]
        pooled = scm.get.pseudobulk(cells, "cluster", region=(marker["chrom"], start, start + 3 * marker["step"]))
        methylated, unmethylated = (
            pooled.layers[name].toarray().sum(axis=1) for name in ("methylated", "unmethylated")
        )
        np.testing.assert_allclose(loci.rates[row, :, point], methylated / (methylated + unmethylated))
