"""`tl.joint_pca`."""

import anndata
import numpy as np
import pytest
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score

import scmeth_ad as scm

TYPES = np.arange(160) % 4


def context(sees, seed, level=0.7, reads=3, drift=0.0):
    """Counts in which each of the groups `sees` has 30 low variables."""
    rng = np.random.default_rng(seed)
    rates = level * rng.uniform(0.4, 1.3, 300) * np.where(np.arange(300) // 30 == sees[:, None], 0.3, 1)
    totals = rng.poisson(reads, rates.shape)
    methylated = rng.binomial(totals, (rates * np.exp(drift * rng.normal(size=(len(sees), 1)))).clip(0, 1))
    adata = scm.io.from_counts(methylated, totals - methylated)
    scm.tl.pca(adata)
    return adata


def rand_index(scores):
    return adjusted_rand_score(TYPES, KMeans(4, n_init=5, random_state=0).fit_predict(scores))


@pytest.fixture
def halves():
    return {"CG": context(TYPES // 2, 0), "CH": context(TYPES % 2, 1, level=0.04, reads=150, drift=0.1)}


def test_contexts_that_each_see_half_give_all_types(halves, tmp_path):
    scm.tl.joint_pca(halves)
    assert max(rand_index(adata.obsm["X_pca"]) for adata in halves.values()) < 0.7
    assert rand_index(halves["CG"].obsm["X_joint"]) > 0.95
    halves["CH"].write_h5ad(tmp_path / "ch.h5ad")
    for adata in halves["CG"], anndata.read_h5ad(tmp_path / "ch.h5ad"):
        scm.tl.cluster(adata, use_rep="X_joint")
        assert adjusted_rand_score(TYPES, adata.obs["cluster"].cat.codes) > 0.95


def test_a_context_of_noise_and_drift_does_no_harm():
    contexts = {"CG": context(TYPES, 0), "CH": context(0 * TYPES, 1, level=0.04, reads=300, drift=0.3)}
    scm.tl.joint_pca(contexts)
    assert rand_index(contexts["CG"].obsm["X_joint"]) >= rand_index(contexts["CG"].obsm["X_pca"]) - 0.02
    assert contexts["CG"].uns["X_joint"]["signal_share"][1] < 0.02


def test_the_noise_has_the_same_size_in_every_context(halves):
    scm.tl.joint_pca(halves)
    assert halves["CG"].obsm["noise_X_joint"][:, :2].std(axis=0) == pytest.approx([1, 1], abs=0.35)


def test_cells_are_matched_by_name(halves):
    turned = {"CG": halves["CG"].copy(), "CH": halves["CH"][::-1]}
    scm.tl.joint_pca(halves), scm.tl.joint_pca(turned)
    np.testing.assert_array_equal(turned["CH"].obsm["X_joint"][::-1], halves["CG"].obsm["X_joint"])


def test_a_cell_that_one_context_lacks_is_in_no_cluster(halves):
    layers = [
        halves["CH"].layers[name].toarray() * (np.arange(160) > 0)[:, None] for name in ("methylated", "unmethylated")
    ]
    halves["CH"] = scm.io.from_counts(*layers)
    scm.tl.pca(halves["CH"])
    scm.tl.joint_pca(halves)
    scm.tl.cluster(halves["CG"], use_rep="X_joint")
    assert np.flatnonzero(halves["CG"].obs["cluster"].isna()).tolist() == [0]


@pytest.mark.filterwarnings("ignore")
def test_a_mudata(halves, mudata):
    mdata = mudata.MuData(halves)
    scm.tl.joint_pca(mdata, 5)
    np.testing.assert_array_equal(mdata.obsm["X_joint"], mdata["CH"].obsm["X_joint"])
    assert mdata.obsm["X_joint"].shape == (160, 5)


def test_mistakes_are_named_and_change_nothing(halves):
    cg, ch = halves.values()
    for contexts, message in [
        (cg, "must map names"),
        ({"CG": cg, "CH": ch[1:]}, "CG has 160 cells and CH has 159"),
        ({"CG": cg, "CH": anndata.AnnData(obs=ch.obs)}, "CH has no embedding"),
    ]:
        with pytest.raises(ValueError, match=message):
            scm.tl.joint_pca(contexts)
    assert "X_joint" not in cg.obsm
