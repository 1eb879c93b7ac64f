import anndata
import numpy as np
import pandas as pd
import plain
import pytest

import scmeth_ad as scm


def cells_with(**columns):
    obs = pd.DataFrame({"n_sites": 100, **columns})
    return anndata.AnnData(obs=obs.set_axis([f"c{row}" for row in obs.index]))


def dropped(adata, **options):
    return set(adata.obs_names) - set(scm.pp.filter_cells(adata, copy=True, **options).obs_names)


@pytest.mark.parametrize(
    ("limit", "gone"),
    [
        ({}, {"c0"}),
        ({"min_sites": 20}, {"c0", "c1"}),
        ({"min_sites": 0, "max_sites": 20}, {"c3"}),
        ({"min_methylation": 0.7}, {"c0", "c2"}),
        ({"max_methylation": 0.7}, {"c0", "c3"}),
        ({"max_methylation_ch": 0.02}, {"c0", "c1"}),
        ({"min_conversion": 0.99}, {"c0", "c2"}),
    ],
)
def test_each_limit(limit, gone):
    adata = cells_with(
        n_sites=[0, 10, 20, 30],
        mean_methylation=[np.nan, 0.7, 0.2, 0.9],
        mean_methylation_ch=[np.nan, 0.3, 0.02, 0.01],
        conversion_rate=[np.nan, 0.99, 0.9, 1],
    )
    assert dropped(adata, **limit) == gone


def test_a_missing_value_is_not_zero():
    with pytest.warns(UserWarning, match="no conversion_rate.*c1"):
        assert dropped(cells_with(conversion_rate=[0.5, np.nan, 1]), min_conversion=0.9) == {"c0"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"min_sites": 500}, r"all 2 cells \(min_sites=500: 2\).*from 100 to 100"),
        ({"min_methylation": 60}, "0.6 for 60%"),
        ({"min_conversion": 0.99}, "spike-in"),
        ({"outliers": 5}, "n_mads"),
        ({"groupby": "plate"}, "outliers=True"),
    ],
)
def test_a_refused_filter_changes_nothing(options, message):
    adata = cells_with(mean_methylation=[0.5, 0.6])
    with pytest.raises(ValueError, match=message):
        scm.pp.filter_cells(adata, **options)
    assert adata.n_obs == 2
    assert not adata.uns


def test_outliers_overall_and_within_groups():
    even = np.linspace(-1, 1, 60)[np.random.default_rng(0).permutation(60)]
    level = np.where(np.arange(60) < 48, 0.8, 0.3) + 0.02 * even
    n_sites, conversion = (1e5 * np.exp(even)).round(), 0.98 + 0.001 * even
    n_sites[[0, 1]], level[2], conversion[[3, 4]] = [50, 1e8], 0.3, [0.9, 1]
    adata = cells_with(n_sites=n_sites, mean_methylation=level, conversion_rate=conversion, kind=np.arange(60) < 48)
    assert dropped(adata, outliers=True, groupby="kind") == {"c0", "c1", "c2", "c3"}
    assert len(dropped(adata, outliers=True)) == 16
    assert dropped(adata, outliers="n_sites") == {"c0", "c1"}
    assert dropped(adata, outliers="n_sites", n_mads=50) == set()
    with pytest.warns(UserWarning, match="too few"):
        assert dropped(adata[:5], outliers=True) == set()


def test_few_ordinary_cells_are_outliers():
    rng = np.random.default_rng(0)
    adata = cells_with(n_sites=rng.lognormal(12, 0.5, 3000).round(), mean_methylation=rng.normal(0.7, 0.03, 3000))
    assert len(dropped(adata, outliers=True)) < 30


def test_count_matrices_are_filtered_by_covered_regions():
    adata = scm.io.from_counts([[1, 0, 0], [0, 0, 0], [9, 0, 2]], [[0, 0, 0], [0, 0, 0], [0, 4, 2]])
    assert dropped(adata) == {"1"}
    assert dropped(adata, min_sites=3) == {"0", "1"}
    assert dropped(adata, max_methylation=0.9) == {"0", "1"}
    assert "1 with none" in scm.pl.qc(adata, show=False).axes[0].get_title("left")


@pytest.mark.parametrize("stored", [False, True])
def test_calls_and_layers_follow_the_kept_cells(tmp_path, stored):
    calls = plain.random_calls(3)
    adata = plain.read_cells(calls, tmp_path / "cells", store=tmp_path / "store" if stored else None)
    scm.pp.window_counts(adata)
    scm.pp.filter_cells(adata, min_sites=50, outliers=False)
    sizes = calls.groupby("cell").size()
    assert 0 < adata.n_obs < len(sizes)
    assert list(adata.obs_names) == list(sizes.index[sizes >= 50])
    scm.io.write(adata, tmp_path / "a.h5ad")
    for found in (adata, scm.io.read_h5ad(tmp_path / "a.h5ad"), scm.get.sites(adata)):
        regions = found.var[["chrom", "start", "end"]].to_numpy()
        np.testing.assert_array_equal(plain.counts(found), plain.region_counts(calls, adata.obs_names, regions))


FEATURES = pd.DataFrame(
    [
        ("chr1", 3000, 3501, "+"),
        ("chr1", 2500, 3001, "-"),
        ("chr2", 0, 10, "+"),
        ("chr1", 100, 600, "-"),
        ("chr10", 2000, 5000, "-"),
        ("chr10", 2000, 5000, "-"),
        ("chr10", 5800, 5801, "."),
        ("chrUn", 0, 5, "+"),
    ],
    columns=["chrom", "start", "end", "strand"],
)


def plain_profile(calls, anchor, unit, flank=1200, bin_size=300):
    cells = sorted(set(calls["cell"]))
    sums = np.zeros((2, len(cells), 2 * flank // bin_size))
    for chrom, start, end, strand in FEATURES.to_numpy():
        bases = range(start, end)[:: -1 if strand == "-" else 1]
        origin = bases[{"start": 0, "center": len(bases) // 2, "end": -1}[anchor]]
        for call in calls[calls["chrom"] == chrom].itertuples():
            distance = origin - call.pos if strand == "-" else call.pos - origin
            m, u = (call.m, call.u) if unit == "reads" else (call.m > call.u, call.u > call.m)
            if -flank <= distance < flank:
                sums[:, cells.index(call.cell), (distance + flank) // bin_size] += m, m + u
    return sums


@pytest.mark.parametrize(
    ("anchor", "unit", "stored"), [(None, "reads", False), ("center", "sites", False), ("end", "reads", True)]
)
def test_profile_equals_its_formula(tmp_path, tiny_chunks, anchor, unit, stored):
    calls = plain.random_calls(4)
    adata = plain.read_cells(calls, tmp_path / "cells", store=tmp_path / "store" if stored else None)
    scm.tl.profile(adata, FEATURES, anchor=anchor, flank=1200, bin_size=300, unit=unit)
    methylated, total = plain_profile(calls, anchor or "start", unit)
    np.testing.assert_array_equal(adata.obsm["profile_coverage"], total)
    np.testing.assert_allclose(adata.obsm["profile"], methylated / np.where(total, total, np.nan), rtol=1e-6)
    assert adata.uns["profile"]["n_features"] == 7


def test_profile_is_drawn_for_the_present_cells_and_groups(tmp_path):
    calls = plain.random_calls(4)
    adata = plain.read_cells(calls, tmp_path / "cells")
    with pytest.raises(ValueError, match=r"Run scm\.tl\.profile"):
        scm.pl.profile(adata)
    scm.tl.profile(adata, FEATURES, flank=1200, bin_size=300)
    scm.pp.window_counts(adata)
    adata.obs["rna"] = pd.Categorical(["$a^$", "_b", None] * 4)
    adata[3:].copy().write_h5ad(tmp_path / "a.h5ad")
    ax = scm.pl.profile(anndata.read_h5ad(tmp_path / "a.h5ad"), groupby="rna", show=False)
    ax.figure.canvas.draw()
    methylated, total = plain_profile(calls, "start", "reads")[:, 4::3].sum(axis=1)
    np.testing.assert_allclose(ax.lines[-1].get_ydata(), methylated / total, rtol=1e-6)
    assert len(ax.collections[0].get_segments()) == 9
    assert not scm.pl.profile(adata, cells=False, show=False).collections


def test_qc_has_a_panel_for_each_metric():
    adata = cells_with(n_sites=[0, 10, 2000], mean_methylation=[np.nan, 0.7, 0.2], conversion_rate=[1, np.nan, 0.9])
    adata.obs["plate"] = ["$a^$", "b", None]
    figure = scm.pl.qc(adata, color="plate", show=False)
    figure.canvas.draw()
    assert [ax.get_ylabel() for ax in figure.axes] == ["Cells", "Mean methylation", "Conversion rate"]
    assert figure.axes[1].collections[0].get_offsets().tolist() == [[10, 0.7], [2000, 0.2]]
    assert sum(bar.get_height() for bar in figure.axes[0].patches) == 2
