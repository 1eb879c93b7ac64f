"""A type of 0.2% among many cells, which no random sample or start of k-means is likely to hit."""

import numpy as np
import pytest

from scmeth_ad._methods.clusters.merging import find_clusters
from scmeth_ad._methods.doublets import mixture
from scmeth_ad._methods.embedding.pca import Placed

N_CELLS, N_RARE = 15_000, 30


def cells(doublet_rate, rng):
    """The first cells are a rare type in the middle of five others. Also returns which are doublets of two types."""
    first, second = rng.integers(5, size=(2, N_CELLS))
    is_doublet = (rng.random(N_CELLS) < doublet_rate) & (first != second) & (np.arange(N_CELLS) >= N_RARE)
    places = 4.5 * (np.eye(5)[first] + np.eye(5)[np.where(is_doublet, second, first)])
    places[:N_RARE] = 9 / 5
    noise, other = rng.normal(size=(2, N_CELLS, 5))
    return Placed(places + noise, other, np.ones(N_CELLS)), is_doublet


@pytest.mark.slow
def test_it_is_a_cluster():
    rng = np.random.default_rng(0)
    placed, _ = cells(0, rng)
    found = find_clusters(placed.scores, placed.noise, placed.coverage, rng)
    assert found.max() == 5
    assert (found[:N_RARE] == 5).mean() > 0.9
    assert (found[N_RARE:] == 5).sum() < 5


def test_it_does_not_pass_for_doublets(monkeypatch):
    monkeypatch.setattr(mixture, "_FITTED_CELLS", 900)
    rng = np.random.default_rng(0)
    placed, is_doublet = cells(0.03, rng)
    chances, rate = mixture.doublet_probabilities(placed, np.empty((N_CELLS, 0)), rng)
    assert (chances[:N_RARE] > 0.5).mean() < 0.25
    assert (chances[is_doublet] > 0.5).mean() > 0.8
    assert rate == pytest.approx(0.03, rel=0.3)


def test_a_cluster_of_flagged_doublets_is_dissolved():
    rng = np.random.default_rng(0)
    kinds = np.repeat([0, 1, 2], [200, 200, 40])
    scores = np.array([[-10, 0], [10, 0], [0, 0]])[kinds] + rng.normal(size=(440, 2))
    cells = scores, rng.normal(size=scores.shape), np.ones(440)
    assert find_clusters(*cells, rng).max() == 2
    found = find_clusters(*cells, rng, kinds == 2)
    assert [len(set(found[kinds == kind])) for kind in range(3)] == [1, 1, 2]
    assert found.max() == 1
    assert find_clusters(*cells, rng, kinds >= 0).max() == 2
