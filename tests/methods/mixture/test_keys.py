"""Mixtures side by side, each under its own key."""

import matplotlib.pyplot as plt
import pandas as pd
import pytest

import scmeth_ad as scm

OTHER = {"n_states": 3, "method": "published"}


def results(adata, **key):
    scm.tl.subpopulations(adata, **key)
    title = scm.pl.beta_mixture(adata, **key).get_title(loc="left") + plt.gca().get_title()
    drawn = scm.pl.memberships(adata, **key).axes
    image = next(ax for ax in drawn if ax.get_label() == "matrix").images[0].get_array().filled(-1)
    return (
        scm.get.mixture_table(adata, **key),
        scm.get.memberships(adata, **key),
        pd.DataFrame(image),
        pd.DataFrame([title]),
    )


@pytest.mark.parametrize("stored", [False, True])
def test_two_mixtures_survive_saving_and_each_gives_what_it_gives_alone(tmp_path, stored):
    truth = scm.datasets.simulate(24, n_types=2, chrom_sizes=[300_000], n_regions=12, coverage=0.5, path=tmp_path / "c")
    adata = scm.io.read(tmp_path / "c", store=tmp_path / "store" if stored else None)
    scm.pp.region_counts(adata, truth.uns["truth"]["regions"])
    alone = [scm.tl.beta_mixture(adata, copy=True, **options) for options in ({}, OTHER)]
    scm.tl.beta_mixture(adata)
    scm.tl.beta_mixture(adata, key_added="mixture_three", **OTHER)
    scm.io.write(adata, tmp_path / "both.h5ad")
    both = scm.io.read_h5ad(tmp_path / "both.h5ad")
    assert both.var["mixture_three_subset_specific"].any()
    for key, single in zip(["mixture", "mixture_three"], alone, strict=True):
        for found, expected in zip(results(both, key=key), results(single), strict=True):
            pd.testing.assert_frame_equal(found, expected)


def test_a_wrong_key_is_named():
    adata = scm.pp.window_counts(scm.datasets.simulate(8, chrom_sizes=[50_000], n_regions=2), copy=True)
    with pytest.raises(ValueError, match="key_added must be a name without"):
        scm.tl.beta_mixture(adata, key_added="a/b")
    with pytest.raises(ValueError, match="with key_added='three' first"):
        scm.get.mixture_table(adata, key="three")
