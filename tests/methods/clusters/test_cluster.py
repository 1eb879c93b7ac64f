import numpy as np
import pandas as pd
import pytest
from embedding_checks import typed_counts
from scipy.stats import norm
from sklearn.metrics import adjusted_rand_score

import scmeth_ad as scm
from scmeth_ad._methods.clusters.gap import gap_log_ratio
from scmeth_ad._methods.clusters.merging import find_clusters
from scmeth_ad.datasets import Effect


def clusters_of(places, rng):
    """Of cells with these true places, seen as an embedding with noise shows them."""
    places, depths = np.pad(places, ((0, 0), (0, 2))), rng.lognormal(0, 0.5, (len(places), 1))
    kept = (places.var(axis=0) + 1) / (places.var(axis=0) + 1 + 1 / depths)
    noise, other = rng.normal(size=(2, *places.shape)) / np.sqrt(depths)
    return find_clusters((places - places.mean(axis=0) + noise) * kept, other * kept, depths[:, 0], rng)


def test_the_log_ratio_of_a_wide_gap_is_that_of_the_true_law_against_a_flat_one():
    rng = np.random.default_rng(0)
    second = np.arange(400) % 2 == 1
    places = rng.normal(8 * second)
    two = np.log((norm.pdf(places) + norm.pdf(places, 8)) / 2).sum()
    flat = max(np.log((norm.cdf(places, -x) - norm.cdf(places, 8 + x)) / (8 + 2 * x)).sum() for x in (0, 0.5, 1, 1.5))
    assert gap_log_ratio(places, np.ones(400), second) == pytest.approx(two - flat, rel=0.1)


@pytest.mark.parametrize("law", ["normal", "uniform", "exponential"])
@pytest.mark.slow
def test_a_cloud_or_a_gradient_is_one_cluster(law):
    rng = np.random.default_rng(0)
    counts = [clusters_of(10 * getattr(rng, law)(size=(150, 1)), rng).max() + 1 for _ in range(10)]
    assert counts.count(1) >= 9


def test_a_small_type_beside_large_ones_is_kept():
    rng = np.random.default_rng(0)
    types = np.repeat(np.arange(4), [500, 300, 60, 10])
    assert adjusted_rand_score(types, clusters_of(7 * np.eye(4)[types], rng)) > 0.99


def test_clusters_are_numbered_by_size_and_empty_cells_have_none(tmp_path):
    typed, _ = typed_counts(200, 600)
    shown = np.where(np.arange(200) < 2, 0, 1)[:, None]
    adata = scm.io.from_counts(
        *(typed.layers[x].toarray() * shown for x in ("methylated", "unmethylated")), obs=typed.obs
    )
    adata = adata[(adata.obs["cell_type"] > 0) | (np.arange(200) < 100)].copy()
    scm.tl.pca(adata)
    scm.tl.cluster(adata)
    clusters = adata.obs["cluster"]
    assert clusters.iloc[:2].isna().all()
    assert clusters.value_counts(sort=False).is_monotonic_decreasing
    assert adjusted_rand_score(adata.obs["cell_type"].iloc[2:], clusters.cat.codes.iloc[2:]) > 0.95
    scm.io.write(adata, tmp_path / "saved.h5ad")
    again = scm.tl.cluster(scm.io.read_h5ad(tmp_path / "saved.h5ad")[::-1], key_added="again", copy=True)
    pd.testing.assert_series_equal(again.obs["again"], again.obs["cluster"], check_names=False)


def test_an_embedding_from_elsewhere_is_refused():
    adata, _ = typed_counts()
    adata.obsm["X_pca"] = np.zeros((adata.n_obs, 2))
    with pytest.raises(ValueError, match=r"scm\.tl\.pca"):
        scm.tl.cluster(adata)


@pytest.mark.parametrize("factor", [1, 0.7])
@pytest.mark.slow
def test_identical_cells_and_fading_domains_are_one_cluster(factor):
    fading = Effect("cell", where=(300_000, 600_000), share=0.4, factor=factor)
    adata = scm.datasets.simulate(120, n_types=1, n_regions=0, donor_effect=0, effects={"fading": fading})
    scm.pp.variable_regions(adata)
    scm.tl.pca(adata)
    scm.tl.cluster(adata)
    assert adata.obs["cluster"].cat.categories.tolist() == ["0"]
