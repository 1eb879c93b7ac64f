"""Each planted effect is in the calls, at its stated size. Files are parsed without the package's reader."""

import anndata
import numpy as np
import pandas as pd
import pytest

import scmeth_ad as scm

simulate, Effect = scm.datasets.simulate, scm.datasets.Effect
PLAIN = {"n_regions": 0, "drift": 0, "depth_spread": 0, "donor_effect": 0, "batch_effect": 0, "error_rate": 0}
CONTEXTS = {"ACGT": "CG", "ACAC": "CH", "GCAT": "GC", "CGT": "CG", "CAC": "CH"}


@pytest.fixture
def written(tmp_path):
    def run(n_cells=12, context="CG", **options):
        options = {**PLAIN, "n_types": 2, "chrom_sizes": [500_000], "coverage": 1, **options}
        adata = simulate(n_cells, **options, context=context, path=tmp_path)
        if context == "CG":
            suffix, names = "cov", ["chrom", "position", "end", "percent", "m", "u"]
        else:
            suffix, names = "allc.tsv", ["chrom", "position", "strand", "sequence", "m", "n", "call"]
        tables = {
            name: pd.read_csv(tmp_path / f"{name}.{suffix}.gz", sep="\t", names=names) for name in adata.obs_names
        }
        rows = pd.concat(tables, names=["cell", None]).reset_index("cell").reset_index(drop=True)
        if context == "CG":
            rows["n"] = rows["m"] + rows["u"]
        else:
            rows["context"] = rows["sequence"].map(CONTEXTS)
        return adata, rows.assign(rate=rows["m"] / rows["n"]).join(adata.obs, on="cell")

    return run


def inside(rows, table):
    return pd.IntervalIndex.from_arrays(table["start"], table["end"]).get_indexer(rows["position"]) >= 0


def logit(level):
    return np.log(level / (1 - level))


@pytest.mark.parametrize(
    ("by", "design"),
    [
        ("cell_type", {}),
        ("cell_class", {"n_types": 4, "n_classes": 2}),
        ("donor", {"n_donors": 2}),
        ("batch", {"n_batches": 2}),
    ],
)
def test_each_group_has_markers_of_its_own(written, by, design):
    adata, rows = written(**design, effects={"markers": Effect(by, where=(300, 800), n=100, factor=0.3)})
    markers = adata.uns["truth"]["markers"]
    assert markers["group"].value_counts().tolist() == [100, 100]
    assert (markers["end"] - markers["start"]).between(300, 800).all()
    for group, table in markers.groupby("group", observed=True):
        levels = rows[inside(rows, table)].groupby(rows[by] == group)["rate"].mean()
        assert levels[True] / levels[False] == pytest.approx(0.3, abs=0.05)
    assert np.ptp(rows[~inside(rows, markers)].groupby(by, observed=True)["rate"].mean()) < 0.02


def test_types_nest_in_classes():
    obs = simulate(60, n_types=6, n_classes=3, coverage=0.001).obs
    assert (obs["cell_class"].cat.codes == obs["cell_type"].cat.codes // 2).all()


@pytest.mark.parametrize(
    ("by", "weights", "expected"),
    [
        ("cell", None, lambda obs: obs["fading_weight"]),
        ("pseudotime", None, lambda obs: obs["pseudotime"]),
        ("pseudotime", lambda t: 4 * t * (1 - t), lambda obs: 4 * obs["pseudotime"] * (1 - obs["pseudotime"])),
        ("cell_type", {"type_1": 0.8}, lambda obs: 0.8 * (obs["cell_type"] == "type_1")),
    ],
)
def test_domains_fade_with_the_weight(written, by, weights, expected):
    effect = Effect(by, weights=weights, where=50_000, share=0.6, factor=0.4)
    adata, rows = written(trajectory=True, effects={"fading": effect})
    domains = adata.uns["truth"]["fading"]
    assert (domains["end"] - domains["start"]).sum() == 300_000
    np.testing.assert_allclose(adata.obs["fading_weight"], expected(adata.obs))
    assert np.ptp(expected(adata.obs)) > 0.7
    slope, start = np.polyfit(expected(adata.obs), rows[inside(rows, domains)].groupby("cell")["rate"].mean(), 1)
    assert slope / start == pytest.approx(-0.6, abs=0.05)


def test_thin_shifts_are_as_recorded(written):
    effect = Effect("cell_type", weights={"type_1": 1}, on="GC", where=5_000, shift=(-0.5, 0.5))
    adata, rows = written(context="GC", effects={"thin": effect})
    levels = rows.groupby([(rows["position"] - 1) // 5_000, "cell_type"], observed=True)["rate"].mean().unstack()
    slope, _ = np.polyfit(adata.uns["truth"]["thin"]["shift"], logit(levels["type_1"]) - logit(0.2), 1)
    assert slope == pytest.approx(1, abs=0.25)


def test_non_cpg_levels_follow_type_gene_and_plate(written):
    effect = Effect("cell_type", weights={"type_0": 1}, on="CH", where="genes", share=0.5, factor=0.25)
    options = {"n_batches": 2, "conversion_failure": [0, 0.025], "n_genes": 20, "effects": {"markers": effect}}
    adata, rows = written(context="CH", ch_level=[0.04, 0.005], type_proportions=[1, 1], **options)
    markers, genes = adata.uns["truth"]["markers"], adata.uns["truth"]["genes"]
    assert genes.loc[markers.index, "name"].tolist() == markers["gene"].tolist()
    marked = inside(rows, markers)
    levels = rows[~marked].groupby(["cell_type", "batch"], observed=True)["rate"].mean()
    np.testing.assert_allclose(levels, [0.04, 0.064, 0.005, 0.0299], rtol=0.1)
    assert rows[marked].query("cell_type == 'type_0' and batch == 'batch_0'")["rate"].mean() == pytest.approx(0.01, 0.2)


def test_promoters_are_open_unless_closed(written):
    effect = Effect("cell_type", weights={"type_1": 1}, on="GC", where="promoters", n=20, level=0.1)
    adata, rows = written(context="GC", n_genes=40, effects={"closed": effect})
    genes, promoters, closed = (adata.uns["truth"][name] for name in ("genes", "promoters", "closed"))
    np.testing.assert_array_equal(
        promoters["start"] + 1_000, genes["start"].where(genes["strand"] == "+", genes["end"])
    )
    state = inside(rows, promoters).astype(int) + (inside(rows, closed) & (rows["cell_type"] == "type_1"))
    np.testing.assert_allclose(rows.groupby(state)["rate"].mean(), [0.2, 0.6, 0.1], atol=0.03)


def test_contexts_share_their_reads(written):
    _, rows = written(2, context=["CG", "CH", "GC"], coverage=0.02)
    assert (rows.groupby("cell")["position"].diff().dropna() > 0).all()
    for context in ("CG", "GC"):
        own, ch = (rows[rows["context"] == name].sort_values("position") for name in (context, "CH"))
        pairs = pd.merge_asof(own, ch, on="position", by="cell", direction="nearest", tolerance=24)
        assert ((pairs["strand_x"] == pairs["strand_y"]) & (pairs["n_x"] == pairs["n_y"])).mean() > 0.95


@pytest.mark.parametrize("contexts", [["CG", "CH"], ["CG", "CH", "GC"]])
def test_allc_files_hold_the_calls_made_in_memory(tmp_path, contexts):
    options = {"n_cells": 4, "chrom_sizes": [30_001, 20_003], "coverage": 2, "doublet_rate": 0.5}
    simulate(**options, context=contexts, conversion_failure=0.1, path=tmp_path)
    for context in contexts:
        expected = scm.get.sites(simulate(**options, context=context, conversion_failure=0.1, n_jobs=1))
        actual = scm.get.sites(scm.io.read(tmp_path, context=context))
        assert list(actual.var_names) == list(expected.var_names)
        assert actual.uns["scmeth"]["context"] == expected.uns["scmeth"]["context"]
        for layer in ("methylated", "unmethylated"):
            assert (actual.layers[layer] != expected.layers[layer]).nnz == 0


def test_plates_are_sorted():
    obs = simulate(40, n_types=2, type_proportions=[1, 1], n_batches=2, batch_composition=[[9, 1], [0, 1]]).obs
    assert pd.crosstab(obs["cell_type"], obs["batch"]).to_numpy().tolist() == [[18, 2], [0, 20]]


def test_a_plate_favours_islands(written):
    effect = Effect("batch", weights={"batch_1": 1}, on="depth", where="islands", factor=3)
    adata, rows = written(40, n_batches=2, coverage=0.2, duplicate_rate=0, chrom_sizes=[2e6], effects={"bias": effect})
    reads = rows.groupby([inside(rows, adata.uns["truth"]["islands"]), "batch"], observed=True)["n"].sum()
    shares = reads[True] / reads[False]
    assert shares["batch_1"] / shares["batch_0"] == pytest.approx(3, rel=0.15)


@pytest.mark.parametrize("depth", [1, 2])
def test_doublets_are_half_of_each_type(written, depth):
    effect = Effect("cell_type", weights={"type_1": 1}, level=0)
    adata, rows = written(20, doublet_rate=0.5, doublet_depth=depth, coverage=0.5, effects={"blank": effect})
    obs, cells = adata.obs, rows.groupby("cell")
    assert obs["is_doublet"].sum() == obs["second_type"].notna().sum() == 10
    share = ((obs["cell_type"] == "type_0") * 0.5) + (obs["second_type"].fillna(obs["cell_type"]) == "type_0") * 0.5
    assert set(share) == {0, 0.5, 1}
    levels = cells["m"].sum() / cells["n"].sum()
    np.testing.assert_allclose(levels / levels[share == 1].mean(), share, atol=0.1)
    reads = cells["n"].sum().groupby(obs["is_doublet"]).mean()
    assert reads[True] / reads[False] == pytest.approx(depth, rel=0.06)


def test_clones_inherit_flips(written):
    adata, rows = written(n_clones=4, effects={"flips": Effect("clone", where="cpgs", share=0.02, level="flipped")})
    tree, flips = adata.uns["truth"]["tree"], adata.uns["truth"]["flips"]
    assert list(tree) == ["clone_0-1", "clone_2-3", "clone_0", "clone_1", "clone_2", "clone_3"]
    assert tree.loc["clone_2"].tolist() == [False, True, False, False, True, False]
    assert len(flips) / 6 == pytest.approx(0.02 * 500_000 / 130, rel=0.1)
    for (branch, level), table in flips.groupby(["group", "level"], observed=True):
        part = rows[inside(rows, table)]
        descends = part["clone"].isin(tree.index[tree[branch]])
        assert (part["rate"][descends] == level).all()
        assert abs(part["rate"][~descends].mean() - level) > 0.5


def test_gains_and_losses_change_the_reads(written):
    effects = {"copies": Effect("clone", on="depth", where=100_000, n=1, factor=(0.5, 1.5))}
    adata, rows = written(24, n_clones=2, duplicate_rate=0, effects=effects)
    changes = adata.uns["truth"]["copies"]
    rest = rows[~inside(rows, changes)].groupby("clone", observed=True)["n"].sum()
    for name, change in changes.iterrows():
        reads = rows[inside(rows, changes.loc[[name]])].groupby("clone", observed=True)["n"].sum() / rest
        assert reads.pop(change["group"]) / reads.item() == pytest.approx(change["factor"], rel=0.1)


def test_sex_shows_in_x_and_y(written):
    sizes = {"chr1": 200_000, "chrX": 200_000, "chrY": 200_000}
    adata, rows = written(24, sexes=True, n_donors=4, chrom_sizes=sizes, duplicate_rate=0)
    assert adata.obs.groupby("donor", observed=True)["sex"].nunique().max() == 1
    reads = rows.pivot_table("n", "chrom", "sex", "sum", fill_value=0, observed=True)
    reads = reads / reads.loc["chr1"]
    assert reads.loc["chrX", "male"] / reads.loc["chrX", "female"] == pytest.approx(0.5, abs=0.05)
    # A read may run on from the end of X.
    assert rows.query("chrom == 'chrY' and sex == 'female' and position > 140").empty
    assert reads.loc["chrY", "male"] == pytest.approx(0.5, abs=0.15)


def test_wells_fail_in_two_ways():
    obs = simulate(40, **PLAIN, failed_rate=0.2, context="CH", coverage=0.02).obs
    wells = obs.groupby("well", observed=True)
    assert wells.size().to_dict() == {"empty": 4, "unconverted": 4, "good": 32}
    assert wells["n_sites"].mean()["empty"] / wells["n_sites"].mean()["good"] == pytest.approx(0.01, rel=0.5)
    np.testing.assert_allclose(wells["mean_methylation"].mean()[["unconverted", "good"]], [0.321, 0.03], rtol=0.06)


def test_the_whole_truth_survives_h5ad_and_serves_as_regions(tmp_path):
    effects = {
        "markers": Effect("cell_class", where="genes", n=2, factor=0.5),
        "flips": Effect("clone", where="cpgs", n=3, level="flipped"),
        "knockout": Effect("cell_type", factor=(0.4, 0.6)),
        "fading": Effect("cell", where=1e4, n=0, shift=1),
    }
    options = {"n_classes": 2, "n_clones": 3, "n_genes": 9, "doublet_rate": 0.2, "failed_rate": 0.2, "sexes": True}
    options |= {"chrom_sizes": {"X": 200_000, "Y": 100_000}, "coverage": 1, "effects": effects}
    adata = simulate(10, **options)
    adata.write_h5ad(tmp_path / "cells.h5ad")
    again = anndata.read_h5ad(tmp_path / "cells.h5ad")
    assert again.obs.to_csv() == adata.obs.to_csv()
    assert set(again.uns["truth"]) == {"regions", "islands", "genes", "promoters", "tree", *effects}
    for name, table in adata.uns["truth"].items():
        assert again.uns["truth"][name].to_csv() == table.to_csv()
    simulate(10, **options, path=tmp_path)
    for genes in (adata.uns["truth"]["genes"], tmp_path / "truth" / "genes.tsv"):
        assert list(scm.pp.region_counts(adata, genes, copy=True).var_names) == [f"gene_{i}" for i in range(9)]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, "exactly one"),
        ({"factor": -1}, "factor"),
        ({"level": "flipped"}, "level"),
        ({"shift": 1, "on": "depth"}, "factor"),
        ({"shift": 1, "where": "exons"}, "where"),
        ({"shift": 1, "where": "genes"}, "n_genes"),
        ({"shift": 1, "n": 3}, "2 places"),
        ({"shift": 1, "n": 1, "share": 0.5}, "not both"),
        ({"shift": 1, "chroms": ["chr7"]}, "chr7"),
        ({"shift": 1, "by": "donor"}, "mine.*donor"),
        ({"shift": 1, "weights": {"type_7": 1}}, "type_7"),
        ({"shift": 1, "weights": {"type_1": 2}}, "weights"),
    ],
)
def test_bad_effects_are_explained(options, cause):
    with pytest.raises(ValueError, match=cause):
        simulate(effects={"mine": Effect(**{"by": "cell_type", **options})})
