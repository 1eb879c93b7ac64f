"""The regression under all tests of level, against plain least squares."""

from itertools import combinations

import numpy as np
import pandas as pd
import plain
import pytest
from scipy.optimize import brentq
from scipy.stats import entropy, norm

import scmeth_ad as scm
from scmeth_ad._calls.stripes import Stripe
from scmeth_ad._data.source import Source
from scmeth_ad._methods.differential.regression import DETAILS, Regression
from scmeth_ad._methods.differential.segments import carve
from scmeth_ad._methods.differential.units import Observations
from scmeth_ad._model.noise import Expectation


def plain_score(w, r, unadjusted, x, nuisance):
    """One region's score and slope, as the methods page gives them."""

    def residual(y):
        return y - nuisance @ np.linalg.lstsq(nuisance * w[:, None] ** 0.5, y * w**0.5, rcond=None)[0]

    e, a, dof = residual(r), residual(x), len(w) - np.linalg.matrix_rank(nuisance)
    total, design, shown = w @ (a * e), w @ a**2, w @ (a * unadjusted)
    shuffled = design * (w @ e**2) / dof
    sandwich = ((w * a * (e - total / design * a)) ** 2 / (1 - w * a**2 / design)).sum() * len(w) / dof
    variance = max(shuffled, sandwich) + (0.1 * (shown - total)) ** 2
    size = min(abs(total), abs(shown)) * (total * shown > 0)
    n, skewness = dof + 1, max(np.sign(total) * (w @ a**3) * (w**2 * e**3).mean() / shuffled**1.5, 0)
    rate = brentq(lambda p: (1 - 2 * p) / np.sqrt(n * p * (1 - p)) - skewness, 1e-9, 0.5)
    seen = rate + np.sqrt(size**2 / variance * rate * (1 - rate) / n)
    return np.sign(total) * np.sqrt(max(2 * n * entropy([seen, 1 - seen], [rate, 1 - rate]), 0)), total / design


@pytest.mark.parametrize(("n_strata", "n_covariates"), [(1, 0), (3, 0), (3, 2)])
def test_scores_and_slopes_follow_the_formula(n_strata, n_covariates):
    rng = np.random.default_rng(0)
    strata, covariates = np.sort(rng.integers(0, n_strata, 60)), rng.normal(size=(60, n_covariates))
    targets = np.column_stack([rng.random(60) < 0.25, rng.random(60)])
    numbers, weights = rng.beta(2 + targets.sum(axis=1), 1, (20, 60)), rng.poisson(2, (20, 60)) * 1.0
    regression, seen = Regression(strata, covariates, targets[:, None]), Observations.of_numbers(numbers, weights)
    fit, nuisance = regression.fit(seen, 3), np.column_stack([np.eye(n_strata)[strata], covariates])
    for region, target in np.ndindex(20, 2):
        on = weights[region] > 0
        y = numbers[region, on]
        found = fit.scores[region, target], fit.details[region, target, DETAILS.index("difference")]
        assert found == pytest.approx(
            plain_score(weights[region, on], y, y, targets[on, target], nuisance[on]), abs=1e-5
        )
    high = np.abs(fit.scores) >= 1.5
    assert high.any() and (regression.fit(seen, 3, 1.5).scores[high] == fit.scores[high]).all()


def test_calls_are_weighted_and_centred_by_the_model(tmp_path):
    adata = plain.read_cells(plain.random_calls(0, n_cells=50, chroms=["chr1"]), tmp_path)
    adata.obs["g"] = g = np.arange(50) < 20
    scm.pp.window_counts(adata, size=1500, step=1500)
    scm.tl.rank_regions_groups(adata, "g", groups=True, adjust_global=False)
    source = Source.of_calls(adata, 1)
    model, stripe = source.model, Stripe(source.calls, 0, 2**34)
    tile, expectation = stripe.stack(), Expectation(model, stripe)
    described = expectation.describe(tile)
    calls = pd.DataFrame({"u": 1.0, "x": tile.share, "m": expectation.levels[described.sites]}, tile.entry_rows)
    for row in scm.get.markers(adata).itertuples():
        sums = calls.mul(described.weights, axis=0)[(tile.keys >= row.start) & (tile.keys < row.end)]
        sums = sums.groupby(level=0).sum()
        u, x, m, side = sums["u"].values, (sums["x"] / sums["u"]).values, (sums["m"] / sums["u"]).values, g[sums.index]
        w, floors = u / (1 + model.dependence.local * u), model.cells.among_themselves().floors[sums.index]
        score, _ = plain_score(w, x - m - floors * (1 - m), x - m, side * 1.0, np.ones((len(w), 1)))
        means = [np.average(x[own], weights=w[own]) for own in (side, ~side)]
        assert [row.score, row.mean_group, row.mean_reference] == pytest.approx([score, *means], abs=1e-4)
        assert row.pvalue == pytest.approx(2 * norm.sf(abs(score)), rel=1e-3)
        assert row.n_cells_group == side.sum()


def test_one_region_of_few_cells_gets_the_exact_permutation_test():
    m = np.array([19, 12, 16, 11, 2, 13, 5, 7])
    adata = scm.io.from_counts(m[:, None], 20 - m[:, None], obs=pd.DataFrame({"g": np.arange(8) < 4}))
    scm.tl.rank_regions_groups(adata, "g", groups=True)
    gaps = np.array([abs(2 * m[list(side)].sum() - m.sum()) for side in combinations(range(8), 4)])
    assert scm.get.markers(adata)["pvalue"].item() == pytest.approx((gaps >= gaps[0]).mean())


def test_a_small_group_that_only_varies_more_is_no_difference_in_level():
    rng, group = np.random.default_rng(0), np.arange(300) < 25
    numbers = 0.5 + rng.normal(size=(2000, 300)) * np.where(group, 0.15, 0.04)
    regression = Regression(np.zeros(300, np.int64), np.empty((300, 0)), group[:, None, None] * 1.0)
    scores = regression.fit(Observations.of_numbers(numbers, np.ones(numbers.shape)), 3).scores
    assert (np.abs(scores) > 1.96).mean() < 0.08


def test_regions_get_their_own_edges_and_each_window_is_used_once():
    sums, owners = np.stack([np.zeros(100), np.ones(100)]), np.full(100, -1)
    sums[0, 12:31], sums[0, 60:66] = 1, -1
    seeds = np.array([[first, first + 20, 0, 100, 0, sign] for first, sign in [(10, 1), (20, 1), (50, -1), (60, -1)]])
    carve(seeds, sums[None], 0.25, owners)
    np.testing.assert_array_equal(owners, np.repeat([-1, 0, -1, 2, -1], [12, 19, 29, 6, 34]))


def test_a_region_does_not_bridge_a_long_unchanged_stretch():
    sums, owners = np.stack([np.repeat([1.0, 0, 1], [100, 30, 100]), np.ones(230)]), np.full(230, -1)
    carve(np.array([[10, 30, 0, 230, 0, 1], [150, 170, 0, 230, 0, 1]]), sums[None], 0.25, owners)
    np.testing.assert_array_equal(owners, np.repeat([0, -1, 1], [100, 30, 100]))
