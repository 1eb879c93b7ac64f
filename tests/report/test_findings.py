"""The report's sentences follow the data."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import scmeth_ad as scm
from scmeth_ad import report
from scmeth_ad.datasets import Effect
from scmeth_ad.report._findings import explained, findings

SEPARATES = "What separates the clusters"


def with_columns(results, **columns):
    windows, regions = results.windows.copy(), results.regions.copy()
    windows.obs = regions.obs = windows.obs.assign(**columns)
    return replace(results, windows=windows, regions=regions)


def test_types_that_differ_in_short_regions(results, loci):
    said = findings(results, loci)
    assert said["Cells"].startswith("All 60 cells were kept") and "CpG methylation" in said["Cells"]
    assert said["Clusters"].startswith("The cells form 3 clusters: cluster 0 (type_")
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
