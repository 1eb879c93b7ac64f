"""Which regions the figure of markers shows, and how."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from figure_parts import names, part

import scmeth_ad as scm

GROUPS = np.repeat(["a", "b", "c"], 20)


def ranked(levels, depth, context="CG", **options):
    """From the levels of groups x regions of 1 kb, which lie 10 kb apart."""
    rates = np.repeat(levels, 20, axis=0)
    methylated, starts = np.random.default_rng(0).binomial(depth, rates), 10_000 * np.arange(rates.shape[1])
    var = pd.DataFrame({"chrom": "chr1", "start": starts, "end": starts + 1000}, [f"r{x}" for x in starts // 10_000])
    obs = pd.DataFrame({"g": GROUPS}, [f"cell{x}" for x in range(60)])
    adata = scm.io.from_counts(methylated, depth - methylated, obs=obs, var=var, context=context)
    scm.tl.rank_regions_groups(adata, "g", **{"direction": "lower", **options})
    return adata


@pytest.fixture(scope="module")
def two_markers():
    levels = np.full((3, 12), 0.8)
    levels[0, 3], levels[1, 7] = 0.1, 0.4
    return ranked(levels, 10)


def matrix(figure):
    return part(figure, "matrix")


def test_only_significant_markers_are_shown_each_on_its_own_scale(two_markers):
    ax = matrix(scm.pl.markers(two_markers))
    assert names(ax, "x") == ["r3", "r7"]
    assert ax.get_xlabel().replace("\n", " ").endswith("No significant (q ≤ 0.05) marker with lower methylation for c.")
    assert min(map(len, ax.get_xlabel().splitlines())) > 20
    shares = pd.DataFrame(two_markers[:, ["r3", "r7"]].layers["methylated"].toarray() / 10).groupby(GROUPS).mean()
    np.testing.assert_allclose(ax.images[0].get_array(), (shares - shares.min()) / np.ptp(shares, axis=0), atol=1e-6)
    np.testing.assert_allclose([float(text.get_text()) for text in ax.texts], 100 * shares.stack(), atol=0.501)
    plain = matrix(scm.pl.markers(two_markers, vmax=0.9)).images[0]
    np.testing.assert_allclose(plain.get_array(), shares, rtol=1e-6)
    assert plain.get_clim() == (0, 0.9)
    assert len(names(matrix(scm.pl.markers(two_markers, n_top=2, max_qvalue=None)), "x")) == 6


def test_regions_that_set_a_group_apart_come_before_those_where_another_stands_out():
    levels = np.full((3, 40), 0.8)
    levels[:, 3], levels[0, 7] = (0.02, 0.04, 0.95), 0.5
    adata = ranked(levels, 100, adjust_global=False)
    ranking = adata.uns["rank_genes_groups"]
    for table in ranking.values():  # so that the region which a shares with b is its best
        if isinstance(table, np.ndarray) and table.dtype.names:
            table["a"][:2] = table["a"][1::-1].copy()
    assert list(scm.get.markers(adata, "a")["name"][:2]) == ["r3", "r7"]
    assert names(matrix(scm.pl.markers(adata, n_top=1)), "x") == ["r7", "r3"]


@pytest.mark.parametrize("dpi", [60, 90])
def test_a_saved_figure_is_not_cut_at_its_edges(two_markers, tmp_path, dpi):
    scm.pl.markers(two_markers).savefig(tmp_path / "markers.png", dpi=dpi)
    white = (plt.imread(tmp_path / "markers.png") == 1).all(axis=2)
    assert white[[0, -1]].all() and white[:, [0, -1]].all()


def test_without_any_marker_the_figure_says_so(two_markers):
    (ax,) = scm.pl.markers(two_markers, max_qvalue=1e-300).axes
    assert not ax.images
    assert "for a, b, c." in ax.get_title("left").replace("\n", " ")


def test_genes_are_named_with_their_distance(two_markers):
    genes = pd.DataFrame(
        {"chrom": "chr1", "start": [30_500, 95_999], "end": [31_500, 99_000], "name": ["Sox2", "Pax6"]}
    )
    expected = ["Sox2\nr3", "Pax6 (25 kb)\nr7"]
    assert names(matrix(scm.pl.markers(two_markers, genes=genes)), "x") == expected
    assert names(matrix(scm.pl.markers(scm.tl.annotate(two_markers, genes, copy=True))), "x") == expected


def test_a_marker_of_ch_shows_in_the_group_with_the_highest_global_level():
    levels = np.outer([0.01, 0.06, 0.07], np.ones(40))
    levels[2, 5] = 0.02  # a loss, which leaves it above the first group
    ax = matrix(scm.pl.markers(ranked(levels, 2000, "CH", groups="c", mask_var=np.arange(40) == 5), max_qvalue=None))
    assert names(ax, "x") == ["r5"]
    assert ax.images[0].get_array()[2, 0] == pytest.approx(0)
    assert ax.images[0].get_array()[:2].min() > 0.5
    assert ax.get_xlabel() == "Numbers: mean CH methylation (%).\nNot tested: a, b."
    assert [round(float(text.get_text())) for text in ax.texts] == [1, 6, 2]


def test_groups_that_are_left_out_for_one_reason_are_named_together(two_markers):
    adata = two_markers.copy()
    adata.obs["g"], adata.obs["plate"] = np.repeat(list("abcd"), 15), np.repeat(list("xyzz"), 15)
    with pytest.warns(UserWarning, match="^Cannot test 'a', 'b' against the rest: .* These groups are left") as caught:
        scm.tl.rank_regions_groups(adata, "g", batch_key="plate")
    assert str(caught[0].message).count("cannot be told from") == 1
