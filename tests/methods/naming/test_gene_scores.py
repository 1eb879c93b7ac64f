import anndata
import numpy as np
import pandas as pd
import plain
import pytest

import scmeth_ad as scm
from scmeth_ad._data.source import Source
from scmeth_ad.datasets import Effect

LOW = {"low": Effect("cell_type", on="CH", where="genes", n=6, factor=0.2)}
DESIGN = {"chrom_sizes": (700_000,), "n_genes": 60, "context": "CH", "ch_level": 0.05, "error_rate": 0, "effects": LOW}


@pytest.fixture(scope="module")
def counted():
    adata = scm.datasets.simulate(45, **DESIGN, type_proportions=[1, 1, 1], coverage=0.2, depth_spread=0.6, drift=0.4)
    scm.pp.region_counts(adata, adata.uns["truth"]["genes"])
    scm.pp.normalize(adata)
    return adata


@pytest.fixture
def genes(counted):
    return counted.copy()


@pytest.fixture
def markers(counted):
    return {name: list(rows["gene"]) for name, rows in counted.uns["truth"]["low"].groupby("group", observed=True)}


def test_formula_on_counts(genes):
    m, u = plain.counts(genes)
    m[0, 0] = u[0, 0] = 0
    adata = scm.io.from_counts(m, u, context="CH")
    scm.pp.normalize(adata)
    model, n = Source.of_variables(adata, 1).model, m + u
    share, rho, prior = m / n.clip(1), model.dependence.same_site, model.sites
    around = (share.sum(0) / (n > 0).sum(0) + prior.genome_weight * prior.mean) / (1 + prior.genome_weight)
    level = (share.sum(0) + prior.neighbour_weight * around) / ((n > 0).sum(0) + prior.neighbour_weight)
    reads = n / (1 + rho * (n - 1))
    means = (reads * share).sum(1) / reads.sum(1)
    rate = np.outer(means / np.average(means, weights=reads.sum(1)), level)
    seen, due = reads * share, reads * rate
    expected = (seen + 1).clip(0) / (due * (seen.sum(0) + 1) / (due.sum(0) + 1) + 1)
    np.testing.assert_allclose(adata.layers["normalized"], expected, rtol=0.01)
    assert adata.layers["normalized"][0, 0] == 1


def test_scores_follow_markers_and_not_depth_length_or_level(genes, markers):
    scores = genes.to_df("normalized")
    for name, own in markers.items():
        assert scores.loc[genes.obs["cell_type"] == name, own].mean(axis=None) < 0.6
    others = scores.drop(columns=genes.uns["truth"]["low"]["gene"])
    for key in ("n_sites", "true_shift"):
        assert np.ptp(others.mean(axis=1).groupby(genes.obs[key] > genes.obs[key].median()).mean()) < 0.03
    lengths = (genes.var["end"] - genes.var["start"])[others.columns]
    np.testing.assert_allclose(others.mean().groupby(lengths > lengths.median()).mean(), 1, atol=0.03)


def four_types(failures):
    """Counts of 120 cells at four global levels. Type k has the genes 6k to 6k + 5 at a fifth."""
    rng, types = np.random.default_rng(0), np.arange(120) % 4
    own = np.arange(120) // 6 == types[:, None]
    rates = np.array([0.02, 0.04, 0.05, 0.06])[types, None] * np.where(own, 0.2, 1)
    m = rng.binomial(2000, rates + failures[:, None] * (1 - rates))
    return scm.io.from_counts(m, 2000 - m, context="CH"), own, types


@pytest.mark.parametrize("spike_in", ["none", "exact", "few reads", "text"])
def test_with_equal_conversion_a_marker_scores_alike_at_any_global_level(spike_in):
    adata, own, types = four_types(np.full(120, 0.002))
    few = np.random.default_rng(1).binomial(30, 0.998, 120) / 30
    if spike_in != "none":
        adata.obs["conversion_rate"] = {"exact": 0.998, "few reads": few, "text": "n/a"}[spike_in]
    scores = scm.pp.normalize(adata, copy=True).X
    assert np.ptp([scores[types == k][own[types == k]].mean() for k in range(4)]) < 0.12
    assert scores[types == 0, 24:].std() < 0.2


def test_a_spike_in_takes_out_a_plates_failed_conversion():
    failures = np.repeat([0, 0.02], 60)
    adata, own, _ = four_types(failures)

    def gap():
        scores = scm.pp.normalize(adata, copy=True).X
        return scores[60:][own[60:]].mean() - scores[:60][own[:60]].mean()

    assert gap() > 0.2
    adata.obs["conversion_rate"] = np.append(np.nan, 1 - failures[1:])
    assert abs(gap()) < 0.05


def test_a_store_and_small_chunks_give_the_same(tmp_path, tiny_chunks):
    calls = plain.random_calls(0)
    regions = pd.DataFrame({"chrom": ["chr2", "chr1", "chr1", "chr9"], "start": [0, 900, 0, 0], "end": 4000})
    memory, stored = plain.read_cells(calls, tmp_path), scm.io.read(tmp_path, store=tmp_path / "s", progress=False)
    for adata in (memory, stored):
        scm.pp.region_counts(adata, regions)
        scm.pp.normalize(adata)
    np.testing.assert_allclose(memory.layers["normalized"], stored.layers["normalized"], rtol=1e-5)
    assert (memory.layers["normalized"][:, 3] == 1).all()
    assert memory.layers["normalized"][:, :3].std() > 0.05
    scm.io.write(stored, tmp_path / "s.h5ad")
    assert (scm.io.read_h5ad(tmp_path / "s.h5ad").layers["normalized"] == stored.layers["normalized"]).all()


def test_x_gets_the_scores_unless_it_holds_something_else(genes):
    some = scm.pp.normalize(genes[:20], copy=True)
    np.testing.assert_array_equal(some.X, some.layers["normalized"])
    scm.pp.rates(genes)
    scm.pp.normalize(genes)
    np.testing.assert_array_equal(genes.X, genes.layers["rate"])


def test_cells_and_groups_are_named(genes, markers, tmp_path):
    markers["L2/3"] = [gene.upper() for gene in markers.pop("type_0")]
    truth = genes.obs["cell_type"].cat.rename_categories({"type_0": "L2/3"}).astype(str)
    scm.tl.score_markers(genes, markers)
    assert (genes.obs["marker_type"].astype(str) == truth).mean() > 0.7
    assert (genes.obs["marker_type"].dropna().astype(str) == truth[genes.obs["marker_type"].notna()]).all()
    plain_score = 1 - genes.to_df("normalized")[markers["type_1"]].mean(axis=1)
    np.testing.assert_allclose(genes.obsm["marker_type_scores"]["type_1"], plain_score, atol=1e-5)
    genes.obs["cluster"] = genes.obs["cell_type"].cat.codes.astype("category").where(np.arange(45) > 0)
    scm.tl.score_markers(genes, markers, "cluster")
    assert list(genes.obs["marker_type"][1:]) == list(truth[1:])
    genes.write_h5ad(tmp_path / "named.h5ad")
    saved = anndata.read_h5ad(tmp_path / "named.h5ad")
    assert saved.obs["marker_type"].isna().sum() == 1
    assert list(saved.obsm["marker_type_scores"]) == ["type_1", "type_2", "L2|3"]


def test_a_group_that_fits_no_list_is_not_named(genes, markers):
    markers["absent"] = list(genes.var_names.difference(genes.uns["truth"]["low"]["gene"])[:6])
    del markers["type_2"]
    scm.tl.score_markers(genes, markers, "cell_type")
    assert (genes.obs["marker_type"].isna() == (genes.obs["cell_type"] == "type_2")).all()


def test_accessibility_marks_by_high_levels(genes, markers):
    low = scm.tl.score_markers(genes, markers, copy=True)
    genes.uns["scmeth"]["context"] = "GC"
    scm.tl.score_markers(genes, markers)
    np.testing.assert_allclose(genes.obsm["marker_type_scores"], -low.obsm["marker_type_scores"])


def test_unknown_markers(genes):
    with pytest.raises(ValueError, match=r"No marker is a variable.*Sst.*gene_0"):
        scm.tl.score_markers(genes, {"a": "Sst"})
    with pytest.raises(ValueError, match="must map types"):
        scm.tl.score_markers(genes, ["gene_0"])
    assert "marker_type" not in genes.obs
    genes.var["gene_id"] = [f"ENSG{i}.7" for i in range(60)]
    with pytest.warns(UserWarning, match="left out: Sst. No gene is left for a"):
        scm.tl.score_markers(genes, {"a": "Sst", "b": "ENSG3"})
    np.testing.assert_allclose(genes.obsm["marker_type_scores"]["b"], 1 - genes.layers["normalized"][:, 3], atol=1e-5)


def test_markers_show_in_a_dot_plot(genes, markers):
    import matplotlib.pyplot as plt
    import scanpy as sc

    scm.tl.rank_regions_groups(genes, "cell_type")
    plot = sc.pl.rank_genes_groups_dotplot(genes, n_genes=2, dendrogram=False, return_fig=True)
    for name, own in markers.items():
        assert plot.dot_color_df.loc[name].idxmin() in own
    plt.close("all")


def test_real_neurons_are_named_by_markers_from_other_cells(real_neurons):
    methylated, total, subtypes = real_neurons
    adata = scm.io.from_counts(methylated, total - methylated, obs={"cell_type": subtypes})
    scm.pp.normalize(adata)
    means = adata[::2].to_df("normalized").groupby(adata.obs["cell_type"], observed=True).mean()
    markers = {name: (row - means.drop(name).min()).nsmallest(50).index for name, row in means.iterrows()}
    scm.tl.score_markers(other := adata[1::2].copy(), markers, "cell_type")
    names = other.obs.groupby("cell_type", observed=True)["marker_type"].first().to_dict()
    # The few mSst-2 cells give a list that only ties with their sister type's, at 0.04.
    assert names.pop("mSst-2") in ("mSst-1", "mSst-2")
    assert names == {name: name for name in ("mDL-2", "mPv", "mSst-1")}
