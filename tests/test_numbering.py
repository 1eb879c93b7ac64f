import numpy as np
import pytest

from scmeth_ad._calls.cell import CellCalls
from scmeth_ad._calls.in_memory import join_cells
from scmeth_ad._calls.numbering import number_sites


@pytest.mark.parametrize("stretch", [64, 640, 2**21])
@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("far", [10**6, 2**32 - 1500])
def test_sites_are_numbered_as_by_sorting(far, stretch, seed, monkeypatch):
    monkeypatch.setattr("scmeth_ad._calls.numbering.STRETCH_BASES", stretch)
    rng, cells = np.random.default_rng(seed), []
    for n in rng.choice([0, 2, 900], 8):
        positions = rng.integers(0, 1500, n) + rng.choice([0, far], n)
        ones = np.ones(n, dtype=int)
        cells.append(CellCalls.from_rows(["10", "2", "X"], rng.integers(0, 3, n), positions, ones, ones))
    calls = join_cells(cells)
    keys, numbers = np.unique(np.concatenate([cell.keys(calls.genome) for cell in cells]), return_inverse=True)
    np.testing.assert_array_equal(calls.site_keys, keys)
    np.testing.assert_array_equal(calls.codes.indices, numbers)
    np.testing.assert_array_equal(join_cells(list(calls.cells())).codes.indices, numbers)
    np.testing.assert_equal(number_sites(cells, calls.genome, n_jobs=2), (keys, numbers))
