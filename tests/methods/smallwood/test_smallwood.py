from fractions import Fraction

import anndata
import numpy as np
import pandas as pd
import plain
import pytest
import scanpy as sc
from scipy import stats
from scipy.cluster import hierarchy
from scipy.sparse import coo_matrix, csc_array
from scipy.spatial.distance import squareform

import scmeth_ad as scm
from scmeth_ad.tl._dendrogram import tree_of


def random_counts(seed, shape=(14, 150)):
    rng = np.random.default_rng(seed)
    total = rng.poisson(6, shape) * (rng.random(shape) < np.linspace(0, 1, shape[1]))
    methylated = rng.binomial(total, rng.beta(0.6, 0.6, shape))
    return methylated, total - methylated


@pytest.fixture
def windows():
    adata = scm.datasets.simulate(30, chrom_sizes=(400_000, 200_000), n_regions=30)
    scm.pp.window_counts(adata)
    scm.pp.highly_variable_sites(adata, n_top=100)
    return adata


def test_rates_and_weights():
    m, u = random_counts(0)
    adata = scm.io.from_counts(m, u)
    scm.pp.rates(adata)
    r, w = plain.rates_and_weights(m, u)
    np.testing.assert_allclose(adata.layers["rate"], np.where(m + u > 0, r, np.nan), rtol=1e-6)
    np.testing.assert_allclose(adata.layers["weight"], w, rtol=1e-6)
    np.testing.assert_array_equal(adata.X, adata.layers["rate"])
    assert adata.X.dtype == np.float32
    assert not np.shares_memory(adata.X, adata.layers["rate"])


@pytest.mark.parametrize("keep_obs", [True, False])
def test_rates_outside_cpg_follow_the_cell_and_not_the_depth(keep_obs):
    rng = np.random.default_rng(0)
    total = rng.poisson(rng.lognormal(3.5, 1, (60, 1)), (60, 400))
    m = rng.binomial(total, rng.uniform(0.01, 0.05, (60, 1)) * rng.uniform(0.5, 1.5, 400))
    adata = scm.io.from_counts(m, total - m, context="CH")
    adata.obs = adata.obs if keep_obs else adata.obs[[]]
    scm.pp.rates(adata)
    strength = (total.sum(axis=1, keepdims=True) + 2) / (m.sum(axis=1, keepdims=True) + 1)
    r = (m + 1) / (total + strength)
    np.testing.assert_allclose(adata.X, np.where(total > 0, r, np.nan), rtol=1e-6)
    np.testing.assert_allclose(adata.layers["weight"], total / (r * (1 - r)), rtol=1e-6)
    assert abs(stats.spearmanr(adata.X[total > 0], total[total > 0])[0]) < 0.2


def test_rates_outside_cpg_are_the_same_in_a_saved_store(tmp_path, monkeypatch):
    monkeypatch.setattr("scmeth_ad._data.lazy.BLOCK_SIZE", 1000)
    scm.datasets.simulate(6, context="CH", chrom_sizes=[20_000], path=tmp_path / "cells")
    held, stored = (scm.io.read(tmp_path / "cells", context="CH", store=store) for store in (None, tmp_path / "s.zarr"))
    for adata in (held, stored):
        scm.pp.window_counts(adata)
        scm.pp.rates(adata)
    scm.io.write(stored, tmp_path / "saved.h5ad")
    assert stored.X.numblocks[0] > 1
    assert np.nanmean(held.X) < 0.06
    for found in (stored, scm.io.read_h5ad(tmp_path / "saved.h5ad"), scm.concat([stored[:2], stored[2:]])):
        np.testing.assert_array_equal(found.X.compute(), held.X)


@pytest.mark.parametrize(
    ("dof", "alpha"), [("effective", 0.05), ("effective", 0.3), ("weight_sum", 0.05), ("printed", 0.05)]
)
def test_variability_equals_the_formula(tiny_chunks, dof, alpha):
    m, u = random_counts(1)
    adata = scm.io.from_counts(m, u)
    scm.pp.highly_variable_sites(adata, n_top=20, method="published", dof=dof, alpha=alpha)
    expected = plain.variability(m, u, alpha, dof)
    assert {0, 1, 2} <= set(expected["n_cells"])
    for name in expected:
        np.testing.assert_allclose(adata.var[name], expected[name], rtol=1e-7, atol=1e-20, err_msg=name)
    top = expected[expected["n_cells"] >= 5].sort_values("variance_lower", ascending=False).index[:20]
    np.testing.assert_array_equal(adata.var["highly_variable_rank"].iloc[top], np.arange(20))
    assert adata.var["highly_variable"].sum() == 20


def test_one_very_deep_cell_costs_no_precision():
    m, u = [10**7, 1, 0], [0, 1, 3]
    adata = scm.io.from_counts(np.c_[m], np.c_[u])
    scm.pp.highly_variable_sites(adata, min_cells=2)
    r, w = plain.rates_and_weights(np.array([Fraction(x) for x in m]), np.array(u, dtype=object))
    exact = w.sum() / (w.sum() ** 2 - (w**2).sum()) * (w * (r - (w * r).sum() / w.sum()) ** 2).sum()
    assert adata.var["variance"].iloc[0] == pytest.approx(float(exact), rel=1e-12)


@pytest.mark.parametrize("method", ["calibrated", "published"])
def test_ties_go_by_genomic_order(method):
    rng = np.random.default_rng(0)
    m = np.column_stack([rng.permutation([0, 1, 2, 5, 7, 9, 9]) for _ in range(4)])
    var = pd.DataFrame({"chrom": ["chr10", "chr2", "chr2", "chr1"], "start": [0, 50, 0, 90]}).eval("end = start + 10")
    adata = scm.io.from_counts(m, 9 - m, var=var)
    scm.pp.highly_variable_sites(adata, n_top=3, method=method)
    np.testing.assert_array_equal(adata.var["highly_variable_rank"], [np.nan, 2, 1, 0])


def test_the_default_interval_covers_the_variance_of_identical_cells():
    rng = np.random.default_rng(2)
    total = rng.poisson(8, (30, 3000))
    m = rng.binomial(total, 0.6)
    adata = scm.io.from_counts(m, total - m)
    scm.pp.highly_variable_sites(adata)
    expected = adata.var["variance"].mean()
    assert ((adata.var["variance_lower"] < expected) & (expected < adata.var["variance_upper"])).mean() > 0.9


def test_the_calibrated_score_is_the_variance_beyond_noise_times_the_mean_gain():
    rng = np.random.default_rng(5)
    m = rng.binomial(8, rng.beta(2, 2, (40, 30)))
    m[30:], seen = 0, (np.arange(40) < 30)[:, None]
    adata = scm.io.from_counts(m, (8 - m) * seen)
    scm.pp.highly_variable_sites(adata)
    scm.tl.cell_variance(adata, n_bootstrap=0)
    np.testing.assert_allclose(adata.var["highly_variable_score"], adata.var["cell_variance"] * (1 - 1 / 8) * 30 / 40)


def test_calibrated_sites_are_planted_ones_and_lie_apart():
    adata = scm.datasets.simulate(150, n_types=2, coverage=0.1, chrom_sizes=[4_000_000], n_regions=40)
    scm.pp.window_counts(adata)
    scm.pp.highly_variable_sites(adata, n_top=15)
    starts, ends = adata.var.loc[adata.var["highly_variable"], ["start", "end"]].to_numpy().T
    truth = adata.uns["truth"]["regions"]
    assert (starts[1:] >= ends[:-1]).all()
    assert ((truth[["start"]].to_numpy() < ends) & (truth[["end"]].to_numpy() > starts)).any(axis=0).mean() >= 0.75


def test_sex_chromosomes_are_not_ranked_unless_there_are_no_others():
    m, u = random_counts(6)
    var = pd.DataFrame({"chrom": ["chr1", "X", "chrY", "MT", "chr2"] * 30, "start": np.arange(150) * 10})
    adata = scm.io.from_counts(m, u, var=var.eval("end = start + 5"))

    def marked(adata, **options):
        return set(scm.pp.highly_variable_sites(adata, copy=True, **options).var.query("highly_variable")["chrom"])

    assert marked(adata) == {"chr1", "chr2"}
    assert marked(adata, exclude_chroms=None) == marked(adata, method="published") == set(var["chrom"])
    assert marked(adata, method="published", exclude_chroms="X, Y, 1") == {"MT", "chr2"}
    assert marked(adata[:, adata.var["chrom"] == "X"]) == {"X"}


def test_results_under_other_keys_leave_the_default_ones_alone(windows):
    scm.tl.distances(windows)
    scm.tl.dendrogram(windows, n_clusters=2)
    before, others = windows.copy(), ~windows.var["highly_variable"]
    scm.tl.distances(windows, mask_var=others, key_added="other")
    scm.tl.dendrogram(windows, mask_var=others, n_clusters=4, key_added="tree")
    np.testing.assert_allclose(windows.obsp["other"], plain.distances(*plain.counts(windows[:, others])), rtol=1e-9)
    assert windows.obs["tree_cluster"].nunique() == 4
    np.testing.assert_array_equal(
        np.argsort(windows.obs["tree_order"].to_numpy()), hierarchy.leaves_list(windows.uns["tree"]["linkage"])
    )
    pd.testing.assert_frame_equal(windows.obs[before.obs.columns], before.obs)
    assert windows.uns["scmeth"]["steps"] == before.uns["scmeth"]["steps"]


def test_distances_equal_the_formula(monkeypatch, caplog):
    monkeypatch.setattr("scmeth_ad._methods.smallwood.distances._BLOCK_ENTRIES", 1)
    m, u = random_counts(3, (9, 600))
    m[1], u[1] = m[0], u[0]
    m[2, 300:] = u[2, 300:] = m[3, :300] = u[3, :300] = 0
    adata = scm.io.from_counts(m, u)
    with caplog.at_level("INFO", "scmeth_ad"):
        scm.tl.distances(adata)
    found = adata.obsp["methylation_distances"]
    np.testing.assert_allclose(found, plain.distances(m, u), rtol=1e-10)
    np.testing.assert_array_equal(found, found.T)
    assert np.isnan(found[2, 3])
    assert "1 pairs of cells" in caplog.text


@pytest.mark.parametrize(("axis", "linkage"), [("obs", "complete"), ("obs", "average"), ("var", "complete")])
def test_dendrogram_equals_scipy_on_plain_distances(axis, linkage):
    m, u = random_counts(4, (40, 60))
    adata = scm.io.from_counts(m, u)
    scm.pp.highly_variable_sites(adata, n_top=30)
    scm.tl.dendrogram(adata, axis=axis, linkage=linkage, n_clusters=3)
    used = adata.var["highly_variable"].to_numpy()
    matrix = plain.distances(m[:, used], u[:, used]) if axis == "obs" else plain.distances(m[:, used].T, u[:, used].T)
    expected = hierarchy.linkage(squareform(np.nan_to_num(matrix, nan=np.nanmax(matrix)), checks=False), linkage)
    tree = adata.uns[f"dendrogram_{axis}"]["linkage"]
    np.testing.assert_allclose(hierarchy.cophenet(tree), hierarchy.cophenet(expected), rtol=1e-6)
    frame = adata.obs if axis == "obs" else adata.var[used]
    np.testing.assert_array_equal(np.argsort(frame["dendrogram_order"].to_numpy()), hierarchy.leaves_list(tree))
    assert len(set(zip(frame["dendrogram_cluster"], hierarchy.fcluster(expected, 3, "maxclust"), strict=True))) == 3
    assert frame["dendrogram_cluster"].value_counts(sort=False).is_monotonic_decreasing
    if axis == "var":
        assert adata.var.loc[~used, ["dendrogram_order", "dendrogram_cluster"]].isna().all(axis=None)


def test_equal_distances_still_give_the_clusters_asked_for():
    adata = scm.io.from_counts(np.ones((5, 3)), np.ones((5, 3)))
    for n_clusters in (1, 3, 5):
        scm.tl.dendrogram(adata, n_clusters=n_clusters)
        assert adata.obs["dendrogram_cluster"].nunique() == n_clusters


def test_scanpy_draws_the_dendrogram_of_groups(windows, tmp_path):
    scm.pp.rates(windows)
    scm.tl.dendrogram(windows, groupby="cell_type")
    m, u = plain.counts(windows[:, windows.var["highly_variable"]])
    members = pd.get_dummies(windows.obs["cell_type"]).to_numpy(dtype=int).T
    expected = hierarchy.linkage(squareform(plain.distances(members @ m, members @ u)), "complete")
    np.testing.assert_allclose(windows.uns["dendrogram_cell_type"]["linkage"], expected, rtol=1e-6)

    windows.write_h5ad(tmp_path / "saved.h5ad")
    loaded = anndata.read_h5ad(tmp_path / "saved.h5ad")
    order = list(loaded.uns["dendrogram_cell_type"]["categories_ordered"])
    assert [label.get_text() for label in sc.pl.dendrogram(loaded, "cell_type", show=False).get_xticklabels()] == order
    axes = sc.pl.heatmap(loaded, loaded.var_names[:5], "cell_type", dendrogram=True, show=False)
    assert [label.get_text() for label in axes["groupby_ax"].get_yticklabels()] == order


def test_grouping_leaves_the_labels_alone(windows):
    windows.obs["k"] = labels = np.arange(30) % 3
    scm.tl.dendrogram(windows, groupby="k")
    assert list(windows.obs["k"]) == list(labels)


def test_stored_results_are_not_used_for_other_cells_or_variables(windows):
    scm.tl.distances(windows)
    scm.tl.dendrogram(windows, linkage="average")
    subset = windows[5:].copy()
    assert len(tree_of(subset, "obs", np.flatnonzero(subset.var["highly_variable"]))["linkage"]) == 24

    scm.pp.highly_variable_sites(windows, n_top=30)
    fresh = windows.copy()
    del fresh.obsp["methylation_distances"]
    for adata in (windows, fresh):
        scm.tl.dendrogram(adata)
    np.testing.assert_array_equal(windows.uns["dendrogram_obs"]["linkage"], fresh.uns["dendrogram_obs"]["linkage"])


def test_too_many_cells_are_refused_with_advice():
    adata = scm.io.from_counts(np.ones((20_001, 1)), np.ones((20_001, 1)))
    with pytest.raises(ValueError, match=r"20,000 cells.*groupby.*subsample"):
        scm.tl.dendrogram(adata)


@pytest.mark.parametrize("step", [scm.pp.rates, scm.pp.highly_variable_sites, scm.tl.distances, scm.tl.dendrogram])
def test_a_missing_step_is_named(step):
    with pytest.raises(ValueError, match=r"scm\.pp\.window_counts"):
        step(scm.datasets.simulate(3))


def test_filter_regions(windows):
    n_cells = (sum(plain.counts(windows)) > 0).sum(axis=0)
    scm.pp.rates(windows)
    windows.varm["numbers"] = np.arange(windows.n_vars)[:, None]
    kept = scm.pp.filter_regions(windows, min_cells=20, max_cells=28, exclude_chroms="X, 2", copy=True)
    expected = (n_cells >= 20) & (n_cells <= 28) & (windows.var["chrom"] == "chr1")
    assert list(kept.var_names) == list(windows.var_names[expected])
    np.testing.assert_array_equal(kept.varm["numbers"][:, 0], np.flatnonzero(expected))
    np.testing.assert_array_equal(plain.counts(kept), plain.counts(windows[:, expected]))
    np.testing.assert_array_equal(kept.X, windows.X[:, expected])
    assert not np.shares_memory(kept.obsm["calls"].data, windows.obsm["calls"].data)
    with pytest.raises(ValueError, match="remove all"):
        scm.pp.filter_regions(windows, min_cells=31)
    scm.pp.filter_regions(windows, min_fraction=0.9)
    assert windows.n_vars == (n_cells >= 27).sum()


@pytest.mark.parametrize("container", [np.asarray, pd.DataFrame, coo_matrix, csc_array])
def test_from_counts_does_not_wrap(container):
    counts = container(np.array([[200, 0], [3, 255]], dtype=np.uint8))
    adata = scm.io.from_counts(counts, counts)
    assert (adata.layers["methylated"] + adata.layers["unmethylated"]).toarray().tolist() == [[400, 0], [6, 510]]
    assert list(adata.obs["n_methylated"]) == [200, 258]


def test_from_counts_matches_tables_by_name():
    m = pd.DataFrame([[1, np.nan], [3, 4]], index=["a", "b"], columns=["x", "y"])
    obs = pd.DataFrame({"group": ["B", "A"]}, index=["b", "a"])
    adata = scm.io.from_counts(m, 2 * m.iloc[::-1, ::-1], obs=obs)
    assert (list(adata.obs_names), list(adata.var_names)) == (["b", "a"], ["x", "y"])
    np.testing.assert_array_equal(plain.counts(adata), [[[3, 4], [1, 0]], [[6, 8], [2, 0]]])
    with pytest.raises(ValueError, match="disagree"):
        scm.io.from_counts(m, m.rename(index={"a": "c"}))


@pytest.mark.parametrize(
    ("methylated", "message"),
    [([[-1, 1]], "whole numbers"), ([[0.5, 1]], "whole numbers"), ([[np.nan, 1]], "whole numbers"), ([[1]], "shapes")],
)
def test_from_counts_refuses_what_is_not_counts(methylated, message):
    with pytest.raises(ValueError, match=message):
        scm.io.from_counts(methylated, [[1, 1]])


def test_real_cells_split_into_2i_and_serum(real_data):
    adata = scm.io.read(real_data / "smallwood2014")
    scm.pp.window_counts(adata)
    for options in ({"n_top": 100}, {"n_top": 300}, {}, {"method": "published"}):
        scm.pp.highly_variable_sites(adata, **options)
        scm.tl.dendrogram(adata, n_clusters=2)
        smaller = set(adata.obs_names[adata.obs["dendrogram_cluster"] == "1"])
        assert smaller == {f"2i_{number}" for number in range(1, 13)} | {"Ser3", "Ser6"}
    expected = plain.variability(*plain.counts(adata[:, :300]))
    np.testing.assert_allclose(adata.var["variance_lower"][:300], expected["variance_lower"], rtol=1e-7, atol=1e-20)
