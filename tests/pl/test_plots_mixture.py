import matplotlib.pyplot as plt
import numpy as np
import pytest

import scmeth_ad as scm


@pytest.fixture(scope="module")
def fitted():
    adata = scm.datasets.simulate(24, n_types=2, chrom_sizes=[300_000], n_regions=14, coverage=0.8)
    adata.obs_names = [f"$\\{name}$" for name in adata.obs_names]
    scm.pp.window_counts(adata, step=1500)
    scm.tl.beta_mixture(adata)
    scm.tl.cell_variance(adata, n_bootstrap=100)
    scm.tl.subpopulations(adata)
    return adata


@pytest.mark.parametrize("method", ["calibrated", "published"])
def test_region_shows_the_posteriors_that_were_fitted(fitted, method):
    adata = scm.tl.beta_mixture(fitted, method=method, copy=True)
    scm.tl.cell_variance(adata, method=method, n_bootstrap=0)
    ax = scm.pl.beta_mixture(adata, adata.var_names[7], show=False)
    ax.figure.draw_without_rendering()
    means = np.sort(adata.layers["posterior_mean"][:, 7].data)
    np.testing.assert_allclose(np.sort(ax.collections[1].get_offsets()[:, 0]), means, rtol=1e-5)
    np.testing.assert_allclose([line.get_xdata()[0] for line in ax.lines], adata.varm["mixture_rates"][7])
    assert ", subset specific" in scm.pl.beta_mixture(adata, show=False).get_title("left")


def test_memberships_show_each_state_and_gap_with_groups_together(fitted):
    figure = scm.pl.memberships(fitted, mask_var="subset_specific", color="cell_type", show=False)
    images = {ax.get_label(): ax.images[0].get_array() for ax in figure.axes if ax.images}
    rates = np.sort(scm.get.memberships(fitted)["rate"])
    np.testing.assert_allclose(np.sort(images["matrix"].compressed()), rates, atol=1e-6)
    assert np.diff(images["row bar subpopulation"][:, 0], axis=0).any(axis=1).sum() == 1
    assert {"row bar cell_type", "column bar mixture_module"} <= set(images)


def test_many_cells_are_sampled_and_declared(fitted, monkeypatch):
    assert scm.pl.memberships(fitted, max_cells=10).axes[0].get_ylabel() == "Random subsample of 10 of 24 cells"
    monkeypatch.setattr("scmeth_ad.pl._beta_mixture.MAX_CELLS", 5)
    ax = scm.pl.beta_mixture(fitted)
    assert len(ax.collections[1].get_offsets()) == 5
    assert ax.get_ylabel().startswith("5 of ")


def test_a_cap_on_regions_is_declared_and_only_large_modules_are_coloured(fitted):
    assert scm.pl.memberships(fitted, n_regions=2).axes[0].get_xlabel() == "2 most significant regions"
    adata = fitted.copy()
    adata.var["mixture_module"] = [f"m{number % 20}" for number in range(adata.n_vars)]
    figure = scm.pl.memberships(adata, mask_var=np.ones(adata.n_vars, dtype=bool))
    (bar,) = (ax.images[0].get_array() for ax in figure.axes if ax.get_label() == "column bar mixture_module")
    assert len(np.unique(bar[0], axis=0)) == 8 + 1


def test_one_region_can_be_drawn_without_subpopulations(fitted):
    adata = scm.tl.beta_mixture(fitted, copy=True)
    del adata.obs["subpopulation"]
    figure = scm.pl.memberships(adata, n_regions=1, show=False)
    assert [ax.images[0].get_array().shape for ax in figure.axes if ax.images] == [(24, 1)]


def test_variance_marks_the_intervals_that_exclude_zero(fitted):
    ax = scm.pl.cell_variance(fitted, show=False)
    clear = fitted.var.query("cell_variance_lower > 0")
    assert len(clear)
    np.testing.assert_allclose(ax.collections[-1].get_offsets(), clear[["pooled_mean", "cell_variance"]])


def test_plots_name_what_is_missing(fitted):
    bare = scm.pp.window_counts(fitted, copy=True)
    for plot in (scm.pl.beta_mixture, scm.pl.memberships, scm.pl.cell_variance):
        with pytest.raises(ValueError, match=r"Run scm\.tl\."):
            plot(bare)
    scm.tl.beta_mixture(bare, mask_var=np.arange(bare.n_vars) == 0, min_cells=100)
    with pytest.raises(ValueError, match="mask_var"):
        scm.pl.memberships(bare)
    with pytest.raises(ValueError, match="has no fit"):
        scm.pl.beta_mixture(bare, bare.var_names[1])
    assert not plt.get_fignums()
