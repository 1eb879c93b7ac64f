"""The tests for a difference in level: `find_dmrs`, `rank_regions_groups`, and their table and plots."""

import anndata
import numpy as np
import pandas as pd
import plain
import pytest
from scipy.stats import ttest_ind

import scmeth_ad as scm
from scmeth_ad.datasets import Effect


def two_types(n_cells, seed=0, **options):
    defaults = {"n_types": 2, "type_proportions": [1, 1], "chrom_sizes": [600_000], "coverage": 0.2, "n_jobs": 1}
    return scm.datasets.simulate(n_cells, **defaults | options, rng=seed)


def called(adata, groupby="cell_type", group="type_0", **options):
    return scm.tl.find_dmrs(adata, groupby, group=group, n_jobs=1, **options).query("qvalue < 0.05")


def overlaps(regions, others):
    same = regions["chrom"].to_numpy(str)[:, None] == others["chrom"].to_numpy(str)
    starts, ends = regions["start"].to_numpy()[:, None], regions["end"].to_numpy()[:, None]
    return same & (starts < others["end"].to_numpy()) & (ends > others["start"].to_numpy())


def nested(adata):
    donors = adata.obs["donor"].cat
    return adata[(donors.codes >= len(donors.categories) // 2) == (adata.obs["cell_type"] == "type_1")].copy()


def from_counts(m, n, **obs):
    return scm.io.from_counts(m, n - m, obs=pd.DataFrame(obs))


def ranked(adata, groupby, group, **options):
    result = scm.tl.rank_regions_groups(adata, groupby, groups=group, copy=True, **options)
    return scm.get.markers(result).set_index("name").reindex(adata.var_names)


@pytest.fixture(scope="module")
def cells():
    return scm.datasets.simulate(
        90, chrom_sizes=[700_000, 300_000], n_regions=30, coverage=0.25, n_batches=2, n_donors=6
    )


@pytest.fixture(scope="module")
def windows(cells):
    adata = scm.pp.window_counts(cells, size=2000, step=1000, copy=True)
    scm.tl.rank_regions_groups(adata, "cell_type")
    return adata


def test_planted_regions_are_found(cells):
    dmrs = scm.tl.find_dmrs(cells, "cell_type", group="type_0", reference="type_1")
    truth = (
        cells.uns["truth"]["regions"]
        .assign(gap=lambda table: table["type_0"] - table["type_1"])
        .query("abs(gap) > 0.1")
    )
    found = dmrs.query("qvalue < 0.05")
    hits = overlaps(found, truth)
    assert hits.any(axis=1).mean() > 0.85 and hits.any(axis=0).mean() > 0.9
    rows, planted = np.nonzero(hits)
    for column, tolerance in {"start": 250, "end": 250}.items():
        assert np.median(np.abs(found[column].to_numpy()[rows] - truth[column].to_numpy()[planted])) < tolerance
    assert np.abs(found["difference"].to_numpy()[rows] - truth["gap"].to_numpy()[planted]).mean() < 0.1
    assert overlaps(dmrs, dmrs).sum() == len(dmrs)
    assert (
        dmrs["qvalue"].is_monotonic_increasing and (dmrs["qvalue"] >= dmrs["pvalue"]).all() and dmrs["pvalue"].min() > 0
    )
    assert dmrs[["n_cells_group", "n_cells_reference"]].min(axis=None) >= 3

    best = found.iloc[0]
    m, u = plain.counts(scm.get.sites(cells, (best.chrom, best.start, best.end)))
    covered = (m + u > 0)[cells.obs["cell_type"] == "type_1"]
    assert (best.n_cells_reference, best.n_sites_reference) == (covered.any(axis=1).sum(), covered.sum())


def test_each_against_the_rest_equals_one_at_a_time(cells):
    together = scm.tl.find_dmrs(cells, "cell_type", batch_key="batch")
    for name, rows in together.groupby("group"):
        alone = scm.tl.find_dmrs(cells, "cell_type", group=name, batch_key="batch")
        pd.testing.assert_frame_equal(rows.reset_index(drop=True), alone)


def test_other_cells_take_no_part(cells):
    pair = cells[cells.obs["cell_type"] != "type_2"].copy()
    unlabelled = cells.copy()
    unlabelled.obs["cell_type"] = unlabelled.obs["cell_type"].cat.remove_categories("type_2")
    expected = called(cells, reference="type_1").drop(columns="reference")
    pd.testing.assert_frame_equal(called(unlabelled).drop(columns="reference"), expected)
    # The noise model is that of all cells, so without the others the scores move a little.
    assert overlaps(expected, called(pair)).any(axis=1).mean() > 0.9


@pytest.mark.parametrize(
    ("n_cells", "options"),
    [
        (60, {"depth_by_type": [0.3, 2]}),
        (100, {"type_proportions": [1, 9], "depth_by_type": [2, 0.3]}),
        (100, {"type_proportions": [1, 9], "depth_by_type": [0.3, 1]}),
        (10, {"coverage": 0.6}),
    ],
)
@pytest.mark.slow
def test_identical_cells_seldom_give_a_call(n_cells, options):
    runs = [len(called(two_types(n_cells, seed, n_regions=0, **options))) for seed in range(10)]
    assert np.count_nonzero(runs) <= 2


@pytest.mark.slow
def test_donors_are_the_units():
    sets = [nested(two_types(120, seed, n_regions=0, n_donors=6, donor_effect=1.5)) for seed in range(8)]
    assert len(called(sets[0])) > 5
    assert sum(len(called(adata, sample_key="donor")) > 0 for adata in sets) <= 1


@pytest.mark.parametrize("arrange", [nested, lambda adata: adata], ids=["three against three", "paired"])
def test_few_donors_show_true_differences(arrange):
    adata = arrange(two_types(160, n_regions=25, n_donors=6))
    hits = overlaps(called(adata, sample_key="donor"), adata.uns["truth"]["regions"])
    assert hits.any(axis=0).mean() > 0.7 and hits.any(axis=1).mean() > 0.85


def test_batches_are_compared_within():
    adata = two_types(100, n_regions=0, n_batches=2, batch_effect=1.5, n_donors=10, donor_effect=0)
    adata.obs["g"] = (adata.obs["batch"].cat.codes == 0) ^ (np.arange(100) % 6 == 0)
    assert len(called(adata, "g", True)) > 5
    assert len(called(adata, "g", True, batch_key="batch")) == 0
    assert len(called(adata, "g", True, batch_key="batch", sample_key="donor")) == 0


def width(regions):
    return (regions["end"] - regions["start"]).sum()


def test_a_knockout_differs_everywhere_and_its_own_regions_stand_out(caplog):
    effects = {
        "loss": Effect("cell_type", weights={"type_0": 1}, factor=0.5),
        "own": Effect("cell_type", weights={"type_0": 1}, where=(4000, 6000), n=5, factor=0.02),
    }
    adata = two_types(100, n_regions=0, chrom_sizes=[1_000_000], effects=effects)
    dmrs, beyond = called(adata), called(adata, adjust_global=True)
    assert width(dmrs) > 900_000 and "The mean over all sites differs. type_0: -0.3" in caplog.text
    assert "Local regions alone can shift this mean" in caplog.text
    for found in (dmrs[dmrs["beyond_global"]], beyond):
        assert overlaps(found, adata.uns["truth"]["own"]).any(axis=0).sum() >= 3 and width(found) < 60_000
    levels = scm.tl.find_dmrs(adata, "cell_type", group="type_0").attrs["global"]["type_0"]
    assert levels["mean_group"] / levels["mean_reference"] == pytest.approx(0.5, abs=0.05) and levels["pvalue"] < 1e-20


def test_the_global_test_is_students(cells):
    adata = cells.copy()
    adata.obs["g"] = g = (adata.obs["true_shift"] + np.random.default_rng(0).normal(0, 1, 90)).rank().values > 45
    found = scm.tl.find_dmrs(adata, "g", group=True).attrs["global"]["True"]
    levels = adata.uns["scmeth"]["model"]["cells"]["means"]
    assert found["pvalue"] == pytest.approx(ttest_ind(levels[g], levels[~g]).pvalue, rel=0.1)


def test_a_global_difference_is_no_region_beyond_itself():
    adata = two_types(60, n_regions=0, drift=1)
    adata.obs["g"] = adata.obs["true_shift"] > 0
    assert len(called(adata, "g", True, adjust_global=True)) == 0
    assert width(called(adata, "g", True)) > 400_000


def test_conversion_outside_cpg_is_named_as_a_cause_and_is_not_beyond_global(caplog):
    plates = {"n_batches": 2, "batch_effect": 0, "conversion_failure": [0.003, 0.025]}
    adata = scm.datasets.simulate(60, n_types=1, context="CH", chrom_sizes=[1_000_000], n_regions=0, **plates)
    assert not called(adata, "batch", "batch_1")["beyond_global"].any()
    assert "failed conversion" in caplog.text
    assert not len(called(adata, "batch", "batch_1", adjust_global=True))


@pytest.mark.slow
def test_drift_and_conversion_give_no_calls():
    options = {"n_regions": 0, "n_batches": 2, "batch_effect": 0, "conversion_failure": [0.003, 0.023]}
    runs = [
        called(two_types(200, seed, drift=drift, **options), "batch", "batch_0")
        for seed in range(3)
        for drift in (0, 0.5)
    ]
    assert sum(len(run) > 0 for run in runs) <= 1


@pytest.mark.parametrize("block_cells", [2000, 10])
def test_domains_are_called_whole_across_blocks(block_cells, monkeypatch):
    monkeypatch.setattr("scmeth_ad._methods.differential.scan.BLOCK_CELLS", block_cells)
    rng, starts, g = np.random.default_rng(0), np.arange(15_000) * 200, np.arange(60) < 30
    n = rng.binomial(1, 0.1, (60, len(starts)))
    m = rng.binomial(n, np.where(g[:, None] & (starts > 1_500_000) & (starts < 2_500_000), 0.5, 0.8))
    sites = pd.DataFrame({"chrom": "chr1", "start": starts, "end": starts + 1})
    found = called(scm.io.from_counts(m, n - m, obs=pd.DataFrame({"g": g}), var=sites), "g", True).query(
        "qvalue < 1e-3"
    )
    assert len(found) <= 3 and width(found) == pytest.approx(1e6, rel=0.03)
    assert [found["start"].min(), found["end"].max()] == pytest.approx([1.5e6, 2.5e6], abs=10_000)


@pytest.mark.slow
def test_the_domains_of_real_fibroblasts_are_called(real_data):
    files = {name: real_data / "lister2009" / f"{name}_r2.cov.gz" for name in ("h1", "imr90")}
    found = called(scm.datasets.from_bulk(files, n_cells=50, coverage=0.05), group="imr90")
    h1, imr90 = (pd.read_csv(file, sep="\t", header=None, index_col=1)[3] / 100 for file in files.values())
    gaps = (imr90 - h1).dropna().groupby(lambda position: position // 100_000 * 100_000).mean()
    starts = gaps.index.to_numpy()[:, None]
    shares = (np.minimum(starts + 1e5, found["end"].values) - np.maximum(starts, found["start"].values)).clip(0) / 1e5
    assert shares.sum(axis=1)[gaps < -0.2].mean() > 0.85 and shares.sum(axis=1)[gaps.abs() < 0.05].mean() < 0.15


def test_several_references_are_one_group(cells):
    adata = cells.copy()
    adata.obs["four"] = adata.obs["cell_type"].astype(str).mask(np.arange(90) % 5 == 0, "rest")
    adata.obs["two"] = adata.obs["four"].map({"type_0": "type_0", "type_1": "x", "type_2": "x"})
    listed = called(adata, "four", reference=["type_1", "type_2"])
    pd.testing.assert_frame_equal(listed.drop(columns="reference"), called(adata, "two").drop(columns="reference"))
    assert set(listed["reference"]) == {"type_1, type_2"}
    assert called(adata, "four", reference="rest")["n_cells_reference"].max() <= 18
    others = called(adata, "four")
    assert others["n_cells_reference"].max() > 18 and set(others["reference"]) == {"all others"}


def test_regions_in_a_flat_genome_are_not_taken_for_a_global_difference():
    rng = np.random.default_rng(0)
    starts, g = np.arange(3000) * 100, np.arange(60) < 30
    n = rng.binomial(1, 0.2, (60, 3000))
    m = rng.binomial(n, np.where(g[:, None] & (starts % 30_000 < 2000), 0.15, 0.8))
    sites = pd.DataFrame({"chrom": "chr1", "start": starts, "end": starts + 1})
    found = called(scm.io.from_counts(m, n - m, obs=pd.DataFrame({"g": g}), var=sites), "g", True)
    assert sorted(found.query("qvalue < 1e-4 and difference < -0.5")["end"] // 30_000) == list(range(10))


def results(adata):
    options = [{}, {"reference": "type_1", "batch_key": "batch"}, {"sample_key": "donor", "batch_key": "batch"}]
    tables = [scm.tl.find_dmrs(adata, "cell_type", **chosen) for chosen in options]
    adata = scm.pp.window_counts(adata, size=3000, step=3000, copy=True)
    scm.tl.rank_regions_groups(adata, "cell_type")
    tables.append(scm.tl.find_trends(adata, "true_shift", covariates="donor", smooth=True, adjust_global=False))
    return [*tables, scm.get.markers(adata), scm.tl.differential_variability(adata, "cell_type", batch_key="batch")]


@pytest.mark.slow
def test_store_chunks_order_and_cluster_give_the_same(tmp_path, request, monkeypatch):
    from distributed import Client

    options = {"chrom_sizes": [60_000, 30_000], "n_regions": 6, "coverage": 0.4, "n_batches": 2, "n_donors": 4}
    truth = scm.datasets.simulate(45, **options, path=tmp_path / "cells")
    in_memory, stored = (
        scm.io.read(tmp_path / "cells", store=store, progress=False) for store in (None, tmp_path / "z")
    )
    in_memory.obs = stored.obs = truth.obs
    expected = results(in_memory)
    assert all(len(table) for table in expected)
    stored = stored[np.random.default_rng(0).permutation(45)].copy()
    with Client(processes=False, n_workers=1, dashboard_address="127.0.0.1:0", protocol="inproc"):
        found = results(stored)
    request.getfixturevalue("tiny_chunks")
    monkeypatch.setattr("scmeth_ad._methods.differential.variance.HELD_CALLS", 2000)
    monkeypatch.setattr("scmeth_ad._methods.differential.pieces.CACHED_ENTRIES", 500)
    for table, other in zip([*found, *results(in_memory[::-1])], 2 * expected, strict=True):
        pd.testing.assert_frame_equal(table, other, atol=1e-6)


def test_what_cannot_be_tested_gets_a_message(cells):
    adata = cells.copy()
    adata.obs["tiny"] = ["a"] * 2 + ["b"] * 44 + ["c"] * 44
    adata.obs["one"] = "a"
    for groupby, options, message in [
        ("tiny", {"group": "a"}, "'a' against the rest: they have 2 and 88 cells, which is too few"),
        ("tiny", {"reference": "a"}, "too few"),
        ("one", {}, "needs two groups"),
        ("tiny", {"group": "z"}, "no cells of the group 'z'. It has: a, b, c"),
        ("tiny", {"group": "b", "reference": "b"}, "other than the reference"),
        ("cell_type", {"batch_key": "cell_type"}, "cannot be told from 'cell_type'"),
        ("cell_type", {"sample_key": "cell_type"}, "1 and 2 samples"),
        ("cell_type", {"sample_key": "batch"}, "3 that hold both"),
        ("cell_type", {"size": 0}, "size must be"),
    ]:
        with pytest.raises(ValueError, match=message):
            scm.tl.find_dmrs(adata, groupby, **options)
    with pytest.raises(KeyError, match="no column 'nothing'"):
        scm.tl.find_dmrs(adata, "cell_type", sample_key="nothing")
    with pytest.warns(UserWarning, match="Cannot test 'a'"):
        assert set(scm.tl.find_dmrs(adata, "tiny")["group"]) == {"b", "c"}
    with pytest.raises(ValueError, match="window_counts"):
        scm.tl.rank_regions_groups(adata, "cell_type")
    with pytest.raises(ValueError, match="rank_regions_groups first"):
        scm.get.markers(adata)


def test_no_shared_coverage_gives_an_empty_table(cells):
    adata = two_types(8, coverage=0.002)
    with pytest.warns(UserWarning, match="No window is covered"):
        dmrs = scm.tl.find_dmrs(adata, "cell_type", group="type_0", size=1200)
    assert dmrs.empty and list(dmrs) == list(called(cells))
    assert not scm.pl.volcano(dmrs, show=False).collections[0].get_offsets().size


def test_scanpy_reads_the_ranking_after_saving(windows, tmp_path):
    import scanpy as sc

    adata = windows.copy()
    adata.obs["odd"] = adata.obs["cell_type"].cat.rename_categories(["L2/3 IT", "$a$", "7"])
    scm.tl.rank_regions_groups(adata, "odd", n_top=50)
    adata.write_h5ad(tmp_path / "saved.h5ad")
    adata = anndata.read_h5ad(tmp_path / "saved.h5ad")
    theirs, ours = sc.get.rank_genes_groups_df(adata, "L2/3 IT"), scm.get.markers(adata, "L2/3 IT")
    assert len(ours) == 50 and list(theirs["names"]) == list(ours["name"])
    np.testing.assert_array_equal(theirs[["logfoldchanges", "pvals_adj"]], ours[["difference", "qvalue"]])
    np.testing.assert_array_equal(ours["qvalue"], scm.get.markers(windows, "type_0", n_top=50)["qvalue"])
    assert overlaps(ours.head(10), adata.uns["truth"]["regions"]).any(axis=1).all()
    assert len(sc.pl.rank_genes_groups(adata, n_genes=3, show=False)) == 3


def test_options_of_the_ranking_and_its_table(windows):
    mask = (windows.var["chrom"] == "chr2").to_numpy()
    result = scm.tl.rank_regions_groups(
        windows, "cell_type", direction="higher", mask_var=mask, key_added="k", copy=True
    )
    table = scm.get.markers(result, "type_1", key="k")
    assert "k" not in windows.uns and set(table["chrom"]) == {"chr2"} and table["score"].is_monotonic_decreasing
    strong = scm.get.markers(windows, ["type_0", "type_2"], max_qvalue=0.01, min_difference=0.5)
    assert set(strong["group"]) == {"type_0", "type_2"}
    assert strong["qvalue"].max() <= 0.01 and strong["difference"].abs().min() >= 0.5
    assert set(scm.get.markers(windows[:, mask])["chrom"]) == {"chr2"}
    scm.pp.window_counts(result)
    assert "k" not in result.uns


def test_markers_of_accessibility_are_high(windows):
    adata = windows.copy()
    adata.uns["scmeth"]["context"] = "GC"
    scm.tl.rank_regions_groups(adata, "cell_type")
    assert (scm.get.markers(adata, n_top=3)["difference"] > 0).all()


def test_markers_are_low_carry_genes_and_leave_with_their_cells(windows):
    adata = windows.copy()
    scm.tl.annotate(adata, adata.uns["truth"]["regions"][["chrom", "start", "end"]].assign(name=[*map(str, range(30))]))
    top = scm.get.markers(adata, n_top=3)
    assert (top["difference"] < -0.3).all() and (top["gene_distance"] == 0).all()
    assert list(top["nearest_gene"]) == list(adata.var["nearest_gene"][top["name"]])
    fewer = adata[adata.obs["cell_type"] != "type_1"]
    assert set(scm.get.markers(fewer)["group"]) == {"type_0", "type_2"}
    with pytest.raises(ValueError, match="not 'type_1'"):
        scm.get.markers(fewer, "type_1")


def test_glia_get_markers_which_scanpy_plots():
    import scanpy as sc

    effects = {"markers": Effect("cell_type", on="CH", where="genes", n=5, factor=0.2)}
    levels = {"context": "CH", "ch_level": [0.04, 0.05, 0.012], "type_proportions": [1, 1, 1], "error_rate": 0}
    adata = scm.datasets.simulate(60, chrom_sizes=[2_000_000], n_genes=40, n_regions=0, effects=effects, **levels)
    scm.pp.region_counts(adata, adata.uns["truth"]["genes"])
    scm.tl.rank_regions_groups(adata, "cell_type")
    found = scm.get.markers(adata, "type_2", max_qvalue=0.05).query("score < 0")["name"]
    planted = adata.uns["truth"]["markers"].query("group == 'type_2'")["gene"]
    assert len(found) >= 4 and found.isin(planted).mean() > 0.75
    scm.pp.rates(adata)
    for plot in (sc.pl.rank_genes_groups_dotplot, sc.pl.rank_genes_groups_matrixplot):
        axes = plot(adata, n_genes=2, dendrogram=False, show=False)["mainplot_ax"]
        assert [label.get_text() for label in axes.get_xticklabels()][-2:] == list(found[:2])


def test_untested_variables_come_last_and_stay_out_of_the_table():
    n = np.full((50, 3), 4)
    n[:24, 0] = 0
    m = np.where(np.arange(50)[:, None] < 25, [0, 4, 1], [0, 4, 3])
    adata = from_counts(m, n, g=np.arange(50) < 25)
    scm.tl.rank_regions_groups(adata, "g")
    ranking = adata.uns["rank_genes_groups"]
    assert list(ranking["names"]["True"]) == ["2", "1", "0"] and list(ranking["pvals"]["True"][1:]) == [1, 1]
    assert list(scm.get.markers(adata, True)["name"]) == ["2", "1"]


def test_volcano_colours_the_calls(windows):
    table = scm.get.markers(windows, "type_1")
    rest, lower, higher = (points.get_offsets() for points in scm.pl.volcano(windows, "type_1", show=False).collections)
    significant = table.query("qvalue < 0.05")
    assert len(rest) == len(table) - len(significant) and len(higher) == (significant["difference"] > 0).sum()
    np.testing.assert_allclose(lower[:, 1], -np.log10(significant.query("difference < 0")["pvalue"]))
    assert len(scm.pl.volcano(windows, show=False).axes) == 3
    with pytest.raises(ValueError, match="none of 'x'"):
        scm.pl.volcano(table, "x")


def matrix_of(figure):
    return next(ax for ax in figure.axes if ax.get_label() == "matrix").images[0].get_array()


def test_marker_plot_shows_gaps_as_gaps():
    groups = np.repeat(["a", "b", "c"], 15)
    n = np.full((45, 2), 4)
    n[groups == "c", 0] = 0
    m = np.minimum(n, np.column_stack([np.where(groups == "a", 0, 4), np.where(groups == "b", 1, 3)]))
    adata = from_counts(m, n, g=groups)
    scm.tl.rank_regions_groups(adata, "g", direction="lower")
    shown = matrix_of(scm.pl.markers(adata, n_top=1, scale=False, show=False))
    np.testing.assert_array_equal(shown.filled(np.nan), [[0, 0.75], [1, 0.25], [np.nan, 0.75]])


def test_marker_plot_of_dmrs_and_of_windows(cells, windows):
    dmrs = scm.tl.find_dmrs(cells, "cell_type")
    for figure in (
        scm.pl.markers(cells, dmrs, groupby="cell_type", n_top=3, show=False),
        scm.pl.markers(windows, n_top=3, show=False),
    ):
        shown = matrix_of(figure)
        assert shown.shape == (3, 9) and np.ptp(shown, axis=0).min() > 0.3
    with pytest.raises(ValueError, match="groupby="):
        scm.pl.markers(cells, dmrs)


def test_real_neurons_differ_and_shuffled_ones_do_not(real_data):
    m, n, obs = (
        pd.read_csv(real_data / "luo2017" / name, sep="\t", index_col=0)
        for name in ("meth.tsv.gz", "total.tsv.gz", "cells.tsv")
    )
    adata = scm.io.from_counts(m, n - m, obs=obs, unit="sites")
    assert (ranked(adata, "subtype", "mPv")["qvalue"] < 0.05).sum() > 1000
    runs = []
    for seed in range(5):
        adata.obs["shuffled"] = np.random.default_rng(seed).permutation(obs["subtype"].to_numpy())
        scm.tl.rank_regions_groups(adata, "shuffled")
        for table in (scm.get.markers(adata), scm.tl.differential_variability(adata, "shuffled")):
            runs += list(table.groupby("group")["qvalue"].min() < 0.05)
    assert len(runs) == 40 and sum(runs) <= 4


@pytest.mark.slow
def test_five_real_cells_against_five(real_data):
    adata = scm.io.read(real_data / "mouse_brain_12cells" / "*.cov.gz", progress=False)
    labels = pd.read_csv(real_data / "mouse_brain_12cells" / "labels.csv", index_col=0)["cell_type"]
    adata.obs["label"] = labels
    dmrs = scm.tl.find_dmrs(adata, "label", group="neuroblast", reference="oligodendrocyte")
    assert dmrs["difference"].abs().head(10).median() > 0.5
    adata = adata[adata.obs["label"] != "unlabelled"].copy()
    adata.obs["shuffled"] = np.random.default_rng(0).permutation(adata.obs["label"].to_numpy())
    assert called(adata, "shuffled", "neuroblast").empty


def test_non_cpg_methylation_is_scanned_in_wide_windows():
    adata = scm.datasets.simulate(20, n_types=2, type_proportions=[1, 1], n_regions=100)
    wide = scm.tl.find_dmrs(adata, "cell_type", group="type_0", size=[38_400, 153_600, 614_400])
    adata.uns["scmeth"]["context"] = "CH"
    pd.testing.assert_frame_equal(scm.tl.find_dmrs(adata, "cell_type", group="type_0"), wide)
    assert len(wide)
