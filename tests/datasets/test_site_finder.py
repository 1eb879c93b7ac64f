import numpy as np
import pytest

from scmeth_ad.datasets._reads import SiteFinder


@pytest.mark.parametrize("n_sites", [0, 1, 30, 2000])
def test_places_are_those_of_a_binary_search(n_sites):
    sites, coordinates = np.unique(np.random.default_rng(0).integers(0, 3000, n_sites)), np.arange(-300, 3500)
    np.testing.assert_array_equal(SiteFinder(sites)(coordinates), np.searchsorted(sites, coordinates))
