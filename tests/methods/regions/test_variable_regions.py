import anndata
import numpy as np
import pandas as pd
import pytest
from embedding_checks import from_sites, rand_index, shared_bases
from scipy.stats import kurtosis
from sklearn.mixture import GaussianMixture

import scmeth_ad as scm
from scmeth_ad.datasets import Effect


def structure_found(adata):
    return adata.uns["scmeth"]["steps"]["variable_regions"]["structure_found"]


def embedded(adata, **options):
    adata = scm.pp.variable_regions(adata, copy=True, **options)
    scm.tl.pca(adata, n_comps=10)
    return adata


@pytest.fixture(scope="module")
def cells():
    return scm.datasets.simulate(60, chrom_sizes={"chr1": 1_500_000, "chr2": 1_500_000, "chrX": 500_000}, n_regions=60)


@pytest.fixture(scope="module")
def result(cells):
    return embedded(cells)


@pytest.mark.slow
def test_eight_types_at_three_percent_coverage():
    cells = scm.datasets.simulate(400, n_types=8, chrom_sizes=[20_000_000] * 3, coverage=0.03, n_regions=360)
    adata = embedded(cells)
    planted = cells.uns["truth"]["regions"]
    shared = shared_bases(adata.var, planted)
    assert structure_found(adata)
    assert rand_index(adata) >= 0.92
    assert shared.any(axis=1).mean() >= 0.5
    assert shared.any(axis=0).mean() >= 0.65
    true = adata.var[shared.any(axis=1)]
    assert shared.sum() / (true["end"] - true["start"]).sum() > 0.85


@pytest.mark.parametrize(
    "options",
    [
        {"n_cells": 200, "coverage": 0.05},
        {"n_cells": 150, "coverage": 0.3, "duplicate_rate": 0.6, "chrom_sizes": [1_000_000]},
        {"n_cells": 1000, "coverage": 0.05, "chrom_sizes": [1_500_000], "drift": 0.3},
        {"n_cells": 200, "n_types": 2, "n_regions": 0, "depth_by_type": [1, 0.2]},
    ],
)
@pytest.mark.slow
def test_identical_cells_are_one_gaussian_cloud(options, caplog):
    adata = embedded(scm.datasets.simulate(**{"n_types": 1, "drift": 0} | options))
    scores = adata.obsm["X_pca"].astype(float)
    assert not structure_found(adata)
    assert "no structure" in caplog.text
    assert np.abs(kurtosis(scores)).max() < 1.2
    assert np.abs(np.corrcoef(adata.obs["n_sites"], scores.T)[0, 1:]).max() < 0.3
    one, two = (GaussianMixture(n, covariance_type="tied", random_state=0).fit(scores).bic(scores) for n in (1, 2))
    assert one < two


@pytest.mark.slow
def test_a_drifting_level_is_the_only_signal_in_identical_cells():
    adata = embedded(scm.datasets.simulate(200, n_types=1, chrom_sizes=[10_000_000] * 2, coverage=0.04, drift=0.5))
    assert not structure_found(adata)
    assert adata.uns["pca"]["n_signal"] == 1


def two_groups(effect, **options):
    design = {"n_types": 2, "type_proportions": [1, 1], "n_regions": 0, "donor_effect": 0, "coverage": 0.05}
    return scm.datasets.simulate(**{"n_cells": 80} | design | options, effects={"planted": effect})


@pytest.mark.slow
def test_broad_domains_give_broad_regions():
    domains = Effect("cell_type", weights={"type_1": 1}, where=(200_000, 400_000), n=8, factor=0.7)
    adata = embedded(two_groups(domains, chrom_sizes=[10_000_000] * 2))
    assert rand_index(adata) > 0.9
    assert (adata.var["end"] - adata.var["start"]).median() > 10_000


def test_short_markers_give_short_regions():
    cells = two_groups(Effect("cell_type", where=(250, 400), n=150, factor=0.05), n_cells=160, coverage=0.15)
    adata = embedded(cells)
    assert rand_index(adata) == 1
    assert (adata.var["end"] - adata.var["start"]).median() < 600
    assert shared_bases(adata.var, cells.uns["truth"]["planted"]).any(axis=1).mean() > 0.6


@pytest.mark.slow
def test_a_difference_in_global_level_is_structure():
    adata = embedded(two_groups(Effect("cell_type", weights={"type_1": 1}, factor=0.5), chrom_sizes=[1_000_000]))
    assert structure_found(adata)
    assert rand_index(adata) == 1


@pytest.mark.parametrize(
    ("files", "coverage", "target"),
    [
        (["lister2009/h1_r2", "lister2009/imr90_r2"], 0.002, 0.95),
        (["blood_bulk/B", "blood_bulk/T", "blood_bulk/Mono"], 0.03, 0.78),
    ],
)
@pytest.mark.slow
def test_cells_drawn_from_real_methylomes(real_data, files, coverage, target):
    paths = {name: real_data / f"{name}.cov.gz" for name in files}
    adata = embedded(scm.datasets.from_bulk(paths, coverage=coverage, rng=7))
    assert structure_found(adata)
    assert rand_index(adata) >= target


def test_layers_are_those_of_the_same_regions_given(cells, result):
    given = scm.pp.region_counts(cells, result.var[["chrom", "start", "end"]], copy=True)
    scm.pp.residuals(given)
    for name in ("methylated", "unmethylated", "residual", "n_calls"):
        np.testing.assert_array_equal(result.layers[name].toarray(), given.layers[name].toarray())
    assert (shared_bases(result.var, result.var) > 0).sum() == result.n_vars
    assert cells.n_vars == 0


@pytest.mark.usefixtures("tiny_chunks")
def test_order_of_cells_chunks_and_threads_do_not_matter(cells, result):
    other = embedded(cells[::-1], n_jobs=1)
    assert other.var_names.tolist() == result.var_names.tolist()
    np.testing.assert_allclose(other.obsm["X_pca"][::-1], result.obsm["X_pca"], atol=1e-3)


@pytest.mark.usefixtures("tiny_chunks")
def test_fragments_that_are_read_again_give_the_same(cells, result, monkeypatch):
    monkeypatch.setattr("scmeth_ad._methods.regions.fragments.HELD_CALLS", 0)
    pd.testing.assert_frame_equal(scm.pp.variable_regions(cells, copy=True).var, result.var, rtol=1e-4)


def test_a_sample_of_cells_finds_regions_for_all(monkeypatch):
    monkeypatch.setattr("scmeth_ad._methods.regions.discovery.HELD_CALLS", 0)
    monkeypatch.setattr("scmeth_ad._methods.selection.FITTED_CELLS", 60)
    monkeypatch.setattr("scmeth_ad._model.fitting._SAMPLED_CELLS", 40)
    cells = scm.datasets.simulate(120, chrom_sizes=[2_000_000], n_regions=60)
    found = embedded(cells)
    assert found.n_obs == 120
    assert rand_index(found) > 0.95
    assert embedded(cells[::-1]).var_names.tolist() == found.var_names.tolist()


def test_a_store_gives_the_same_and_both_can_be_saved(tmp_path):
    scm.datasets.simulate(40, chrom_sizes=[1_000_000] * 2, n_regions=50, path=tmp_path / "calls")
    order = np.random.default_rng(0).permutation(40)
    memory = embedded(scm.io.read(tmp_path / "calls")[order])
    stored = embedded(scm.io.read(tmp_path / "calls", store=tmp_path / "calls.zarr")[order])
    assert structure_found(stored)
    assert stored.var_names.tolist() == memory.var_names.tolist()
    np.testing.assert_allclose(stored.obsm["X_pca"], memory.obsm["X_pca"], atol=1e-4)
    for adata in memory, stored:
        scm.tl.impute(adata)
    np.testing.assert_allclose(stored.layers["imputed"], memory.layers["imputed"], atol=1e-4)
    memory.write_h5ad(tmp_path / "saved.h5ad")
    saved = anndata.read_h5ad(tmp_path / "saved.h5ad")
    scm.tl.pca(saved, n_comps=10)
    np.testing.assert_array_equal(saved.obsm["X_pca"], memory.obsm["X_pca"])


def test_sex_chromosomes_are_left_out_unless_asked_for(cells, result):
    assert set(result.var["chrom"]) == {"chr1", "chr2"}
    assert set(embedded(cells, exclude_chroms="1").var["chrom"]) == {"chr2", "chrX"}


def test_batches_do_not_drive_regions_or_components():
    cells = scm.datasets.simulate(120, n_batches=2, batch_effect=1, n_regions=40)
    plain, corrected = embedded(cells), embedded(cells, batch_key="batch")
    planted = cells.uns["truth"]["regions"]
    assert shared_bases(plain.var, planted).any(axis=1).mean() < 0.3
    assert shared_bases(corrected.var, planted).any(axis=1).mean() > 0.5
    assert rand_index(corrected) > 0.9


@pytest.mark.slow
def test_batches_alone_are_no_structure():
    cells = scm.datasets.simulate(120, n_types=1, n_batches=3, batch_effect=1)
    assert structure_found(embedded(cells))
    assert not structure_found(embedded(cells, batch_key="batch"))


def test_variance_scan_merges_the_top_windows(cells):
    windows = scm.pp.window_counts(cells, size=400, step=200, min_cells=5, copy=True)
    scm.pp.residuals(windows)
    observed = np.where(windows.layers["n_calls"].toarray() > 0, windows.layers["residual"].toarray(), np.nan)
    best = windows.var.iloc[np.argsort(-np.nanvar(observed, axis=0))[: int(0.02 * windows.n_vars)]]
    found = scm.pp.variable_regions(cells, method="variance", size=400, step=200, exclude_chroms=None, copy=True).var
    shared = shared_bases(found, best)
    assert (shared.max(axis=0) == 400).all()
    assert shared.any(axis=1).all()
    assert found["score"].max() == pytest.approx(np.nanvar(observed, axis=0).max(), rel=1e-5)


def test_max_regions_keeps_the_best(cells, result):
    few = scm.pp.variable_regions(cells, max_regions=7, copy=True)
    assert set(few.var_names) == set(result.var["score"].nlargest(7).index)


@pytest.mark.parametrize(("n_cells", "n_sites"), [(2, 1), (2, 300), (3, 40), (9, 3000)])
@pytest.mark.parametrize("level", [0.5, 1])
@pytest.mark.slow
def test_very_small_or_constant_data_give_regions(n_cells, n_sites, level):
    methylated = np.random.default_rng(0).binomial(1, level, (n_cells, n_sites))
    adata = from_sites("chr1", 90 * np.arange(n_sites), methylated, 1 - methylated)
    scm.pp.variable_regions(adata)
    assert adata.n_vars > 0
    assert not structure_found(adata)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"method": "scan"}, ValueError, "method must be"),
        ({"fdr": 5}, ValueError, "fdr"),
        ({"batch_key": "plate"}, KeyError, "plate"),
        ({"batch_key": "true_shift"}, ValueError, "groups of cells"),
        ({"exclude_chroms": ["1", "2", "X"]}, ValueError, "exclude_chroms=None"),
    ],
)
def test_mistakes_are_named_and_change_nothing(cells, options, error, message):
    with pytest.raises(error, match=message):
        scm.pp.variable_regions(cells, **options)
    assert cells.n_vars == 0


@pytest.mark.slow
def test_neuroblasts_part_from_oligodendrocytes(real_data):
    folder = real_data / "mouse_brain_12cells"
    adata = embedded(scm.io.read(sorted(folder.glob("*.cov.gz"))))
    adata.obs["cell_type"] = pd.read_csv(folder / "labels.csv", index_col=0)["cell_type"]
    assert structure_found(adata)
    assert rand_index(adata[adata.obs["cell_type"] != "unlabelled"]) == 1


@pytest.mark.slow
def test_2i_parts_from_serum(real_data):
    adata = embedded(scm.io.read(real_data / "smallwood2014"))
    assert structure_found(adata)
    adata = adata[~adata.obs_names.isin(["Ser3", "Ser6"])]  # the serum cells that look like 2i
    first, is_2i = adata.obsm["X_pca"][:, 0], adata.obs_names.str.startswith("2i")
    assert first[is_2i].max() < first[~is_2i].min() or first[is_2i].min() > first[~is_2i].max()
    assert rand_index(adata, is_2i) > 0.85
