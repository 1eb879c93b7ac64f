import numpy as np
import pytest
from scipy.sparse import csr_matrix
from scipy.stats import multivariate_normal

from scmeth_ad._methods.embedding.entries import Entries, with_data
from scmeth_ad._methods.regions.window_prior import WindowPrior

EXCESS = np.array([0.5, 2.0, 6.0])


def plain_posterior(prior, projection, log_odds):
    """The odds of mattering and the expected loading, from each kind's normal law."""
    kinds = [(4 * unit, 2 * np.outer(unit, unit)) for unit in prior.directions] + [(np.zeros(3), np.diag(EXCESS))]
    odds, loading = 0, 0
    for share, (mean, spread) in zip(prior.shares, kinds, strict=True):
        ratio = multivariate_normal.pdf(projection, mean, spread + np.eye(3))
        ratio *= share * np.exp(log_odds) / multivariate_normal.pdf(projection, np.zeros(3))
        odds += ratio
        loading += ratio * (mean + spread @ np.linalg.solve(spread + np.eye(3), projection - mean))
    return odds, loading / (1 + odds)


@pytest.mark.parametrize("markers", [False, True])
def test_a_cell_is_pulled_by_the_loadings_expected_without_it(markers):
    rng = np.random.default_rng(0)
    means = csr_matrix(rng.normal(size=(12, 9)) * (rng.random((12, 9)) < 0.6))
    entries = Entries.centred(means, with_data(means, np.ones(means.nnz)), 0.5, np.zeros(12, dtype=int), 1)
    axes, scales, priors = rng.normal(size=(12, 3)), rng.uniform(0.5, 1.5, 9), rng.normal(-2, 1, 9)
    values = entries.blocks[0].weighted.toarray() * scales
    projections = values.T @ axes
    prior = WindowPrior.without_markers(EXCESS)
    if markers:
        prior = prior.with_markers(rng.normal(size=(4, 3)), projections, priors)

    odds = [plain_posterior(prior, *window)[0] for window in zip(projections, priors, strict=True)]
    np.testing.assert_allclose(prior.log_odds(projections, priors), np.log(odds))
    expected = np.zeros(axes.shape)
    for (cell, window), value in np.ndenumerate(values):
        expected[cell] += value * plain_posterior(prior, projections[window] - value * axes[cell], priors[window])[1]
    np.testing.assert_allclose(prior.pull(entries, scales, projections, priors, axes), expected, atol=0.01)


def test_shares_go_to_the_group_and_sign_that_have_markers():
    projections = np.random.default_rng(0).normal(size=(5000, 3))
    projections[:200, 0] -= 4
    prior = WindowPrior.without_markers(EXCESS).with_markers(np.eye(3), projections, np.full(5000, np.log(0.04)))
    np.testing.assert_allclose(prior.directions[prior.shares.argmax()], [-1, 0, 0])
    assert prior.shares[:3].sum() > 0.85
