import numpy as np
import pytest
from scipy.sparse import csr_matrix
from scipy.stats import multivariate_normal

from scmeth_ad._methods.regions.window_prior import WindowPrior


def plain_posterior(prior, projection, log_odds):
    """The likelihood ratio against noise and the expected effect, from each kind's normal law."""
    back, identity = np.linalg.inv(prior.whitener), np.eye(3)
    kinds = [(4 * unit, 2 * np.outer(unit, unit)) for unit in prior.directions]
    kinds += [(np.zeros(3), np.diag(prior.excess)), (np.zeros(3), 0 * identity)]
    total, effect = 0, 0
    for odds, (mean, spread) in zip([*prior.shares * np.exp(log_odds), 1], kinds, strict=True):
        mean, covariance = mean @ back, back.T @ (spread + identity) @ back
        density = odds * multivariate_normal.pdf(projection, mean, covariance)
        total += density
        effect += density * (projection - np.linalg.solve(covariance, projection - mean))
    return total / (1 + np.exp(log_odds)) / multivariate_normal.pdf(projection, np.zeros(3)), effect / total


@pytest.mark.parametrize("n_groups", [0, 4])
def test_a_cell_is_scored_by_the_effects_expected_without_it(n_groups):
    rng = np.random.default_rng(0)
    values = csr_matrix(rng.normal(size=(12, 40)) * (rng.random((12, 40)) < 0.6))
    axes, scales, log_odds = rng.normal(size=(12, 3)), rng.uniform(0.5, 1.5, 40), rng.normal(0, 0.3, 40)
    scaled = values.toarray() * scales
    projections = scaled.T @ axes
    prior = WindowPrior.fit(projections, log_odds, rng.normal(size=(n_groups, 3)))

    ratios = [plain_posterior(prior, *window)[0] for window in zip(projections, log_odds, strict=True)]
    assert prior.log_likelihood_ratio(projections, log_odds) == pytest.approx(np.log(ratios).sum(), rel=1e-4)
    expected = np.zeros(axes.shape)
    for (cell, window), value in np.ndenumerate(scaled):
        expected[cell] += value * plain_posterior(prior, projections[window] - value * axes[cell], log_odds[window])[1]
    np.testing.assert_allclose(
        prior.cell_scores(values, (scales, projections), log_odds, axes), expected, atol=0.02 + n_groups / 8
    )


def test_shares_go_to_the_group_and_sign_that_have_markers():
    projections = np.random.default_rng(0).normal(size=(5000, 3))
    projections[:200, 0] -= 4
    prior = WindowPrior.fit(projections, np.full(5000, np.log(0.04)), np.eye(3))
    direction = prior.directions[prior.shares.argmax()] @ np.linalg.inv(prior.whitener)
    np.testing.assert_allclose(direction, [-1, 0, 0], atol=0.05)
    assert prior.shares[:3].sum() > 0.7


def test_a_thin_effect_is_measured():
    projections = np.random.default_rng(0).normal(size=(20_000, 2)) * np.sqrt([1.3, 1])
    prior = WindowPrior.fit(projections, np.full(20_000, -6.0), np.empty((0, 2)))
    np.testing.assert_allclose(np.diag(prior.thin_gain), [0.3 / 1.3, 0], atol=0.02)
