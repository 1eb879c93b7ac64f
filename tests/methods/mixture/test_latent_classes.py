import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

import scmeth_ad as scm
from scmeth_ad._methods.mixture import latent_classes
from scmeth_ad._methods.mixture.latent_classes import Memberships, find_groups, fit_classes, name_modules


def memberships_of(high, seen=True, error=0.1):
    """From cells x regions of true states, each read once with an error. Also the likelihoods of both states."""
    read = high ^ (np.random.default_rng(0).random(high.shape) < error)
    likelihoods = np.where(np.stack([read, ~read], axis=2), 1 - error, error)
    share = high.mean(axis=0).clip(0.05, 0.95)
    proportions = np.c_[share, 1 - share]
    joint = likelihoods * proportions
    cells, regions = np.nonzero(np.broadcast_to(seen, high.shape))
    posterior = (joint / joint.sum(axis=2, keepdims=True))[cells, regions]
    rates = np.tile([0.9, 0.1], (high.shape[1], 1))
    found = Memberships(len(high), cells, regions, posterior.argmax(axis=1), posterior.max(axis=1), rates, proportions)
    return found, likelihoods / joint.sum(axis=2, keepdims=True)


def test_em_is_that_of_a_plain_latent_class_model():
    rng = np.random.default_rng(1)
    labels = np.arange(30) % 2
    memberships, likelihoods = memberships_of(rng.random((30, 6)) < rng.choice([0.2, 0.8], (2, 6))[labels])
    groups, shares = np.eye(2)[labels], np.tile(memberships.proportions, (2, 1, 1))
    for _ in range(latent_classes._ROUNDS):
        states = shares[:, None] * likelihoods
        counts = np.einsum("cg,gcrs->grs", groups, states / states.sum(axis=3, keepdims=True)) + memberships.proportions
        shares = counts / counts.sum(axis=2, keepdims=True)
        joint = np.einsum("grs,crs->cgr", shares, likelihoods).prod(axis=2) * groups.mean(axis=0)
        groups = joint / joint.sum(axis=1, keepdims=True)
    found, log_likelihood = fit_classes(memberships, labels)
    np.testing.assert_allclose(found, groups, atol=1e-3)
    assert log_likelihood == pytest.approx(np.log(joint.sum(axis=1)).sum(), abs=0.01)


def test_groups_and_modules_are_the_planted_ones():
    labels, marked = np.repeat([0, 1, 2], [50, 30, 20]), np.arange(60) % 3
    seen = np.random.default_rng(1).random((100, 60)) < 0.6
    seen[0] = False
    memberships, _ = memberships_of(labels[:, None] != marked, seen)
    found, probabilities = find_groups(memberships, None, 10)
    assert found.tolist() == [-1, *labels[1:]]
    assert np.isnan(probabilities[0])
    assert probabilities[1:].min() > 0.9
    assert np.mean(np.array(name_modules(memberships, found)) == [f"{group} low" for group in marked]) > 0.9
    assert find_groups(memberships, None, 2)[0].max() == 1


@pytest.mark.parametrize("shape", [(12, 300), (200, 40), (40, 1)])
def test_independent_regions_make_one_group(shape):
    memberships, _ = memberships_of(np.random.default_rng(2).random(shape) < 0.5, error=0.01)
    assert not find_groups(memberships, None, 10)[0].any()


def test_groups_that_are_sought_in_a_sample_hold_all_cells(monkeypatch):
    adata = scm.datasets.simulate(90, chrom_sizes=[600_000], n_regions=60, coverage=0.5)
    scm.pp.region_counts(adata, adata.uns["truth"]["regions"])
    scm.tl.beta_mixture(adata)
    monkeypatch.setattr("scmeth_ad._methods.selection.FITTED_CELLS", 50)
    scm.tl.subpopulations(adata)
    assert adjusted_rand_score(adata.obs["cell_type"], adata.obs["subpopulation"].cat.codes) > 0.95
