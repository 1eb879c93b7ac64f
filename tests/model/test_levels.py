import numpy as np
import pytest
from embedding_checks import from_sites

import scmeth_ad as scm
from scmeth_ad._calls.stripes import Stripe
from scmeth_ad._data.source import Source
from scmeth_ad._model.cells import level_split
from scmeth_ad._model.fitting import for_new_cells
from scmeth_ad._model.sites import SitePrior, site_table


def draw(expected, rng, share=0.3):
    seen = rng.random(expected.shape) < share
    methylated = seen & (rng.random(expected.shape) < expected)
    return from_sites("chr1", 40 * np.arange(expected.shape[1]), 1 * methylated, 1 * (seen & ~methylated))


def test_site_levels_follow_the_formula():
    source = Source.of_calls(scm.datasets.simulate(8, chrom_sizes=[60_000], n_regions=2, coverage=0.3), 1)

    sites = Stripe(source.calls, 0, 60_000).sites
    distances = np.abs(sites.keys[:, None] - sites.keys)
    tricube = (1 - (distances / 500).clip(max=1) ** 3) ** 3
    around = (tricube @ (sites.share_sum / sites.n_cells) + 3 * 0.6) / (tricube.sum(axis=1) + 3)
    expected = ((distances <= 1) @ sites.share_sum + 2 * around) / ((distances <= 1) @ sites.n_cells + 2)
    np.testing.assert_allclose(SitePrior(0.6, 2, 3).levels(site_table(sites)), expected)


@pytest.mark.parametrize("levels", [(0.0, 0.9), (0.01, 0.09)])
def test_a_cells_scale_is_told_from_its_failed_conversion(levels):
    rng = np.random.default_rng(0)
    scales, floors = np.tile([0.6, 1.0], 20), np.repeat([0.0, 0.025], 20)
    sites = np.repeat(rng.uniform(*levels, 600), 100)
    cells = Source.of_calls(draw(1 - (1 - floors[:, None]) * (1 - scales[:, None] * sites), rng, 0.5), 1).model.cells
    groups = cells.global_levels.reshape(2, 10, 2).mean(axis=1)
    assert groups[:, 0].sum() / groups[:, 1].sum() == pytest.approx(0.6, abs=0.1)
    assert groups[1].mean() - groups[0].mean() < 0.01
    assert np.diff(cells.floors.reshape(2, 20).mean(axis=1))[0] == pytest.approx(0.025, abs=0.01)


def test_the_model_is_kept_saved_and_fitted_again_for_other_cells(tmp_path, monkeypatch):
    adata = scm.datasets.simulate(30, chrom_sizes=[500_000], n_regions=20)
    scm.pp.variable_regions(adata)
    model = Source.of_calls(adata, 1).model
    scm.io.write(adata, tmp_path / "saved.h5ad")
    assert len(Source.of_calls(adata[:20].copy(), 1).model.cells.curves) == 20
    monkeypatch.setattr("scmeth_ad._data.source.fit_model", None)
    saved = Source.of_calls(scm.io.read_h5ad(tmp_path / "saved.h5ad"), 1).model
    assert (saved.sites, saved.dependence) == (model.sites, model.dependence)
    np.testing.assert_array_equal(saved.cells.curves, model.cells.curves)


def test_the_model_applies_to_new_cells():
    adata = scm.datasets.simulate(60, n_types=1, drift=0.5)
    model, new = Source.of_calls(adata[:30].copy(), 1).model, Source.of_calls(adata[30:].copy(), 1).calls
    levels = for_new_cells(model, new, n_jobs=1).cells.global_levels
    assert np.corrcoef(levels, adata.obs["true_shift"].iloc[30:])[0, 1] > 0.9


def test_only_levels_in_two_groups_are_a_split():
    rng = np.random.default_rng(0)
    assert max(level_split(1 / (1 + np.exp(rng.normal(0, 0.5, n))))[1] for n in [20, 100, 1000] * 100) < 5
    assert level_split(np.repeat([0.35, 0.7], 15) + rng.normal(0, 0.03, 30))[1] > 5
