import numpy as np
import pandas as pd
import pytest
from embedding_checks import rand_index, typed_counts
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier

import scmeth_ad as scm


def test_without_gaps_it_is_the_plain_pca():
    rng = np.random.default_rng(0)
    means = rng.uniform(0.25, 0.75, 200)
    # What follows the variables' means is the cells' global level, which is treated apart.
    directions = np.linalg.qr(np.column_stack([np.vander(means, 3), rng.normal(size=(200, 3))]))[0][:, 3:]
    places = rng.normal(size=(80, 3)) * [0.7, 0.45, 0.3]
    levels = means + (places - places.mean(axis=0)) @ directions.T
    methylated = rng.binomial(1000, levels.clip(0, 1))
    adata = scm.io.from_counts(methylated, 1000 - methylated)
    scm.tl.pca(adata, n_comps=6)
    left, values, right = np.linalg.svd((methylated - methylated.mean(axis=0)) / 1000, full_matrices=False)
    scores, loadings, found = adata.obsm["X_pca"], adata.varm["PCs"], adata.uns["pca"]
    np.testing.assert_allclose(scores[:, :3] @ loadings[:, :3].T, left[:, :3] * values[:3] @ right[:3], atol=0.01)
    np.testing.assert_allclose(found["variance_ratio"][:3], values[:3] ** 2 / (values**2).sum(), rtol=0.03)
    np.testing.assert_allclose(loadings.T @ loadings, np.eye(6), atol=1e-5)
    np.testing.assert_allclose(np.cov(scores.T), np.diag(found["variance"]), atol=1e-5)
    assert (np.diff(found["variance"]) <= 0).all()


@pytest.mark.parametrize("drift", [0, 0.8])
def test_types_are_found_whatever_the_depth_and_the_global_level(drift):
    adata, _ = typed_counts(300, 600, drift=drift)
    scm.tl.pca(adata, n_comps=10)
    assert rand_index(adata) > 0.95
    assert np.abs(np.corrcoef(np.log(adata.obs["depth"]), adata.obsm["X_pca"].T)[0, 1:]).max() < 0.25


def test_groups_that_differ_only_in_their_global_level_stay_apart():
    rng = np.random.default_rng(0)
    groups, total = np.arange(40) % 2, rng.poisson(1, (40, 500))
    methylated = rng.binomial(total, 0.3 + 0.4 * groups[:, None])
    adata = scm.io.from_counts(methylated, total - methylated)
    scm.tl.pca(adata)
    assert rand_index(adata, groups) == 1


def test_ch_methylation_in_large_bins():
    rng = np.random.default_rng(0)
    types, total = np.arange(200) % 4, rng.poisson(1500 * rng.lognormal(0, 0.5, (200, 1)), (200, 800))
    profiles = 0.03 * rng.lognormal(0, 0.3, 800) * rng.lognormal(0, 0.08, (4, 800))
    methylated = rng.binomial(total, profiles[types] * rng.lognormal(0, 0.3, (200, 1)))
    adata = scm.io.from_counts(methylated, total - methylated, context="CH")
    scm.tl.pca(adata)
    assert rand_index(adata, types) > 0.95


def test_ch_types_whatever_the_failure_of_conversion():
    rng = np.random.default_rng(0)
    types, total = np.arange(240) % 6, rng.poisson(1500 * rng.lognormal(0, 0.4, (240, 1)), (240, 600))
    profiles = rng.lognormal(0, 0.3, 600) * rng.lognormal(0, 0.1, (6, 600)) * np.linspace(0.02, 0.05, 6)[:, None]
    methylated = rng.binomial(total, profiles[types] + rng.choice([0.003, 0.025], (240, 1)))
    adata = scm.io.from_counts(methylated, total - methylated, context="CH")
    scm.tl.pca(adata)
    assert rand_index(adata, types) > 0.9


def test_windows_all_or_highly_variable():
    adata = scm.datasets.simulate(60, coverage=0.3, chrom_sizes=[1_000_000], n_regions=40)
    scm.pp.window_counts(adata)
    assert rand_index(scm.tl.pca(adata, copy=True)) > 0.9
    scm.pp.highly_variable_sites(adata, n_top=300)
    scm.tl.pca(adata)
    np.testing.assert_array_equal(adata.varm["PCs"].any(axis=1), adata.var["highly_variable"])
    assert rand_index(adata) > 0.9


def test_a_fit_to_some_cells_places_the_others(monkeypatch):
    adata, _ = typed_counts(300, 600)
    monkeypatch.setattr("scmeth_ad._methods.embedding.embed.FITTED_ENTRIES", 1)
    monkeypatch.setattr("scmeth_ad._methods.selection.FITTED_CELLS", 150)
    scm.tl.pca(adata, n_comps=10)
    assert rand_index(adata) > 0.95


def test_the_stored_noise_is_the_spread_within_types():
    adata, _ = typed_counts(300, 600)
    scm.tl.pca(adata, key_added="other")
    scores = pd.DataFrame(adata.obsm["other"][:, :2])
    within = (scores - scores.groupby(adata.obs["cell_type"].to_numpy()).transform("mean")).var()
    assert adata.uns["other"]["n_signal"] == 2
    assert "X_pca" not in adata.obsm
    np.testing.assert_allclose(adata.obsm["noise_other"][:, :2].var(axis=0), within, rtol=0.4)


def test_sex_makes_no_component_of_plain_bins():
    rng = np.random.default_rng(0)
    var = pd.DataFrame({"chrom": ["chr1"] * 150 + ["chrX"] * 50, "start": np.arange(200) * 1000})
    methylated = rng.binomial(20, np.where(np.outer(np.arange(60) % 2, var["chrom"] == "chrX"), 0.3, 0.7))
    adata = scm.io.from_counts(methylated, 20 - methylated, var=var.assign(end=var["start"] + 1000))
    scm.tl.pca(adata)
    assert abs(np.corrcoef(adata.obsm["X_pca"].T, np.arange(60) % 2)[-1, :-1]).max() < 0.5


def test_blocks_and_threads_do_not_matter(monkeypatch):
    adata, _ = typed_counts()
    whole = scm.tl.pca(adata, copy=True).obsm["X_pca"]
    monkeypatch.setattr("scmeth_ad._methods.embedding.entries.TASK_ENTRIES", 1)
    one, two = (scm.tl.pca(adata, n_jobs=n_jobs, copy=True).obsm["X_pca"] for n_jobs in (1, 2))
    np.testing.assert_array_equal(one, two)
    np.testing.assert_allclose(one, whole, atol=1e-3)


@pytest.mark.parametrize("shape", [(2, 30), (3, 2), (40, 1), (12, 400), (300, 4)])
def test_small_shapes_with_an_empty_cell_and_region(shape):
    rng = np.random.default_rng(0)
    methylated = rng.binomial(9, rng.random((shape[0], 1)), shape)
    adata = scm.io.from_counts(*(np.pad(counts, (0, 1)) for counts in (methylated, 9 - methylated)))
    scm.tl.pca(adata, n_comps=50)
    scm.tl.impute(adata)
    assert adata.obsm["X_pca"].shape[1] == min(shape[0], shape[1] + 1, 50)
    assert np.isfinite(adata.obsm["X_pca"]).all()
    assert np.isfinite(adata.layers["imputed"][:, :-1]).all()
    assert np.isnan(adata.layers["imputed"][:, -1]).all()


def test_mistakes_are_named():
    with pytest.raises(ValueError, match="differs between two"):
        scm.tl.pca(scm.io.from_counts(np.ones((5, 4)), np.zeros((5, 4))))
    with pytest.raises(ValueError, match="n_comps"):
        scm.tl.pca(typed_counts()[0], n_comps=0)
    with pytest.raises(ValueError, match=r"scm\.tl\.pca"):
        scm.tl.impute(typed_counts()[0])


def test_scanpy_reads_the_result():
    import matplotlib.pyplot as plt
    import scanpy as sc

    adata, _ = typed_counts()
    scm.tl.pca(adata)
    assert "%" in sc.pl.pca(adata, color="depth", annotate_var_explained=True, show=False).get_xlabel()
    sc.pl.pca_variance_ratio(adata, n_pcs=10, show=False)
    sc.pl.pca_loadings(adata, show=False)
    assert len(plt.get_fignums()) == 3


def test_imputed_rates_are_nearer_the_truth_than_the_mean():
    adata, levels = typed_counts(300, 600)
    scm.tl.pca(adata)
    scm.pp.rates(adata)
    scm.tl.impute(adata)
    means = scm.tl.impute(adata, n_comps=0, copy=True).layers["imputed"]
    gaps, imputed = np.isnan(adata.layers["rate"]), adata.layers["imputed"]
    np.testing.assert_array_equal(imputed[~gaps], adata.layers["rate"][~gaps])
    assert imputed.min() >= 0
    assert imputed.max() <= 1
    assert np.mean((imputed - levels)[gaps] ** 2) < 0.25 * np.mean((means - levels)[gaps] ** 2)


@pytest.mark.parametrize(("hidden", "target"), [(0, 0.965), (0.75, 0.915)])
def test_neuron_subtypes(real_data, hidden, target):
    folder = real_data / "luo2017"
    methylated, total = (pd.read_table(folder / f"{name}.tsv.gz", index_col=0).to_numpy() for name in ("meth", "total"))
    subtypes = pd.read_table(folder / "cells.tsv")["subtype"].to_numpy(dtype=str)
    shown = np.random.default_rng(0).random(total.shape) >= hidden
    adata = scm.io.from_counts(methylated * shown, (total - methylated) * shown)
    scm.tl.pca(adata, n_comps=10)
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    assert cross_val_score(KNeighborsClassifier(10), adata.obsm["X_pca"], subtypes, cv=folds).mean() >= target
    if hidden:
        scm.tl.impute(adata)
        shares, tested = methylated / total.clip(1), ~shown & (total > 0)
        ours, mean = (
            np.nanmean((guess - shares)[tested] ** 2)
            for guess in (adata.layers["imputed"], adata.var["baseline"].to_numpy())
        )
        assert ours < 0.8 * mean
