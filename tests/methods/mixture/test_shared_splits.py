import numpy as np
import pytest
from scipy import stats
from scipy.sparse import csr_matrix

from scmeth_ad._genome.intervals import Intervals
from scmeth_ad._methods.mixture.shared_splits import most_significant, score_test, shared_pvalues

N_CELLS = 80
SIDES = np.repeat([1.0, -1.0], N_CELLS // 2)


def pvalues_of(means, own, may_guide=True, spacing=10_000):
    """Each cell has a residual of variance 1/4 in each region, in two blocks."""
    sums, starts = np.random.default_rng(0).normal(means, 0.5), np.arange(len(means)) * spacing

    def read(function, wanted):
        for places in np.array_split(wanted, 2):
            part = csr_matrix(sums[places])
            yield places, function([part, part, (part != 0) / 4])

    return shared_pvalues(read, Intervals(starts, starts + 1), own, np.full(len(own), may_guide), np.arange(N_CELLS))


def test_score_test_is_that_of_weighted_least_squares():
    rng = np.random.default_rng(0)
    variances = rng.uniform(0.2, 3, (6, 50)) * (rng.random((6, 50)) < 0.7)
    components = np.linalg.qr(rng.normal(size=(50, 3)))[0]
    sums = rng.normal(0.3, 1.3, (2, 6, 50)) * np.sqrt(variances)

    def gain(values, weights):
        seen = weights > 0
        design = np.c_[np.ones(50), components][seen] * np.sqrt(weights[seen, None])
        mean_only, full = (
            np.linalg.lstsq(x, values[seen] / np.sqrt(weights[seen]), None)[1][0] for x in (design[:, :1], design)
        )
        return mean_only - full

    expected = stats.chi2.sf(np.min([list(map(gain, part, variances)) for part in sums], axis=0), 3)
    assert score_test(components, [*map(csr_matrix, (*sums, variances))]) == pytest.approx(expected, rel=1e-4)


def test_weak_regions_that_share_a_split_are_found_and_others_stay_uniform():
    sizes = np.tile([0.5, 0.25, 0, 0, 0], 100)
    own = np.where(sizes == 0.5, 1e-3, 0.5)
    found = pvalues_of(np.outer(sizes, SIDES), own)
    assert (found[sizes == 0.25] < 0.01).mean() > 0.9
    assert stats.kstest(found[sizes == 0], "uniform").pvalue > 0.01
    assert np.isnan(pvalues_of(np.outer(sizes, SIDES), own, may_guide=False)).all()


def test_noise_has_no_components():
    assert np.isnan(pvalues_of(np.zeros((300, N_CELLS)), np.full(300, 1e-3))).all()


def test_a_locus_cannot_confirm_itself():
    means, own = np.outer(np.ones(24), SIDES), np.full(24, 1e-3)
    assert (pvalues_of(means, own) < 1e-6).all()
    assert np.isnan(pvalues_of(means, own, spacing=50)).all()


def test_of_overlapping_regions_the_most_significant_stays():
    starts = np.array([0, 5, 10, 30, 50])
    assert most_significant(Intervals(starts, starts + 8), np.array([0.1, 0, 0.01, 0.5, 0.2]), 2).tolist() == [1, 4]
