"""The parts of the search, each against a plain implementation or a known answer."""

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_matrix

import scmeth_ad as scm
from scmeth_ad._data.source import Source
from scmeth_ad._methods.regions.candidates import rate_windows, window_sums
from scmeth_ad._methods.regions.fragments import FragmentSource
from scmeth_ad._methods.regions.guides import Guide
from scmeth_ad._methods.regions.rescoring import N_FOLDS, STRUCTURE_THRESHOLD, Block, Rescoring
from scmeth_ad._methods.regions.scan import scan


@pytest.fixture(scope="module")
def fragments():
    source = Source.of_calls(scm.datasets.simulate(20, chrom_sizes=[200_000], coverage=0.3, n_regions=8), 1)
    return FragmentSource(source.calls, source.model, np.arange(20), np.array([True]), [500, 2000], 1)


@pytest.fixture(scope="module")
def table(fragments):
    def rows(stretch):
        return [
            (row, stretch.keys[stretch.bins[at]], stretch.values[at].real, stretch.values[at].imag)
            for row, (first, stop) in enumerate(zip(stretch.firsts, stretch.stops, strict=True))
            for at in range(first, stop)
            if stretch.keys[stretch.bins[at]] < stretch.stop
        ]

    return pd.DataFrame([row for found in fragments.map(rows, "") for row in found], columns=["cell", "key", "S", "W"])


def test_windows_are_ranked_by_covariance_and_variance(fragments, table):
    (windows,) = rate_windows(fragments, [2000], np.zeros(20, dtype=int), 5)
    sums = window_sums(fragments, [windows])[0].toarray()
    covariances, variances = [], []
    for column, start in enumerate(windows.starts):
        inside = table[table["key"].between(start, start + 1999)]
        by_cell = inside.groupby("cell")[["S", "W"]].sum()
        np.testing.assert_allclose(sums[by_cell.index, column], by_cell["S"] + 1j * by_cell["W"], atol=1e-4)
        assert windows.n_cells[column] == len(by_cell)
        cells, weights = inside["cell"].to_numpy(), inside["W"].to_numpy()
        centred = inside["S"].to_numpy() - weights * inside["S"].sum() / weights.sum()
        pairs = np.triu(cells[:, None] == cells, 1)
        covariances.append(centred @ pairs @ centred / np.sqrt(weights @ pairs @ weights + 1))
        variances.append((centred**2 / weights).mean())

    def standardised(values):
        return (values - np.mean(values)) / np.std(values)

    expected = standardised(standardised(covariances) + standardised(variances))
    np.testing.assert_allclose(windows.zscores, expected, atol=1e-3)


def test_bins_get_the_score_of_the_formula(fragments, table):
    axes = np.random.default_rng(0).normal(size=(20, 4))
    guide = Guide(np.tile(axes, (N_FOLDS, 1, 1)), 2000, True, 125)
    ((regions, scores, _),) = scan(fragments, [guide], np.array([10**9]), 0.2)
    for start, score in zip(regions.starts, scores, strict=True):
        inside = table[table["key"] // 2000 == start // 2000]
        own, variance = axes[inside["cell"]], ((inside["S"] ** 2 / inside["W"]).sum() + 2) / (len(inside) + 10)
        expected = ((inside["S"] @ own[:, :2]) ** 2).sum() / (variance * inside["W"] @ (own**2).mean(axis=1))
        assert score == pytest.approx(expected, rel=1e-2)
    assert len(regions) == 100


@pytest.mark.parametrize("effect", [0, 1.2])
def test_rescoring_finds_three_groups_in_a_few_windows_and_nothing_in_noise(effect):
    rng = np.random.default_rng(0)
    groups, blocks = np.arange(150) % 3, []
    for _ in range(N_FOLDS):
        seen = rng.random((150, 500)) < 0.4
        values = rng.normal(size=seen.shape) + effect * (
            (groups[:, None] == np.arange(500) % 3) & (np.arange(500) < 15)
        )
        values = seen * (values - (seen * values).sum(axis=0) / seen.sum(axis=0))
        blocks.append([Block(csr_matrix(seen, dtype="f"), csr_matrix(values, dtype="f"), np.full(500, -4, "f"))])
    search = Rescoring(blocks, np.zeros(150, dtype=int), rng, 1)
    assert (search.find_structure(3, 10) > STRUCTURE_THRESHOLD) == bool(effect)
    if effect:
        best = search.settle()
        axes = (best.axes.mean(axis=0) @ best.rotation)[:, -2:]
        assert best.strengths[0, :-2].max() < 1 < best.strengths[0, -2:].min()
        assert (pd.DataFrame(axes).groupby(groups).transform("mean").var() / axes.var(axis=0)).min() > 0.85
