"""Each recipe of the manual gives the planted answer."""

import re
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

import scmeth_ad as scm
from scmeth_ad.datasets import Effect, simulate

PAGE = (Path(__file__).parents[1] / "docs" / "recipes.md").read_text()
RECIPES = dict(section.split("\n", 1) for section in PAGE.split("\n## ")[1:])

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("as_a_reader")]


def follow(title):
    names = {"scm": scm}
    exec("".join(re.findall(r"```python\n(.*?)```", RECIPES[title], re.DOTALL)), names)
    return names


def write_genes(genes):
    table = genes.assign(score=0)[["chrom", "start", "end", "name", "score", "strand"]]
    table.to_csv("genes.bed", sep="\t", header=False, index=False)


def share_that_overlaps(regions, others):
    sides = (table[["chrom", "start", "end"]].astype({"chrom": str}) for table in (regions, others))
    pairs = next(sides).assign(row=range(len(regions))).merge(next(sides), on="chrom")
    return pairs.query("start_x < end_y and start_y < end_x")["row"].nunique() / len(regions)


def test_brain_atlas():
    types = {"type_0": "L2/3", "type_1": "L6", "type_2": "Pvalb"}
    effects = {
        "enhancers": Effect("cell_type", where=(1000, 2000), n=40, factor=0.1),
        "active": Effect("cell_type", on="CH", where="genes", n=2, factor=0.15),
    }
    study = {"n_donors": 4, "n_batches": 2, "doublet_rate": 0.08, "failed_rate": 0.04, "effects": effects}
    genome = {"chrom_sizes": [400_000] * 2, "n_genes": 40, "n_regions": 0, "ch_level": 0.05, "context": ["CG", "CH"]}
    truth = simulate(120, **study, **genome, coverage=0.3, path="allc")
    obs, tables = truth.obs, truth.uns["truth"]
    obs[["batch", "donor"]].rename(columns={"batch": "plate"}).to_csv("cells.csv", index_label="cell")
    active = tables["active"].sort_values("group")["gene"]
    names = dict(zip(active, ["Cux2", "Lamp5", "Foxp2", "Tle4", "Pvalb", "Erbb4"], strict=True))
    write_genes(tables["genes"].assign(name=[names.get(name, name) for name in tables["genes"]["name"]]))

    found = follow("Build a brain atlas")
    good, kept = obs[obs["well"] == "good"], found["cg"].obs
    assert list(found["cells"]["CG"].obs_names) == list(good.index)
    mixed, single = good["is_doublet"] & (good["second_type"] != good["cell_type"]), good[~good["is_doublet"]]
    assert good.index[mixed].isin(kept.index).mean() <= 0.25
    assert (kept["cell_type"].reindex(single.index).astype(str) == single["cell_type"].map(types)).mean() > 0.95
    for name, label in types.items():
        planted = tables["enhancers"][tables["enhancers"]["group"] == name]
        lost = found["dmrs"][(found["dmrs"]["group"] == label) & (found["dmrs"]["difference"] < 0)]
        assert share_that_overlaps(lost, planted) > 0.85 and share_that_overlaps(planted, lost) > 0.7
    assert len(list(Path("tracks").glob("*.bw"))) == 3


def test_scnmt():
    effects = {
        "CG": Effect("cell", where="promoters", chroms=["chr1"], n=2, factor=0.05),
        "GC": Effect("cell", on="GC", where="promoters", chroms=["chr2"], n=2, level=0.05),
    }
    genome = {"chrom_sizes": [200_000] * 2, "n_genes": 40, "context": ["CG", "GC"]}
    truth = simulate(150, n_types=2, **genome, coverage=0.4, effects=effects, path="allc")
    obs, tables = truth.obs, truth.uns["truth"]
    write_genes(tables["genes"])
    logs = pd.DataFrame(0.0, obs.index, list(tables["genes"]["name"])).add(obs["cell_type"].cat.codes, axis=0)
    for context, sign in ("CG", 1), ("GC", -1):
        for gene in tables[context]["gene"]:
            logs[gene] += sign * 2 * obs[f"{context}_weight"]
    counts = np.random.default_rng(0).poisson(np.exp(3 + logs.to_numpy())).astype(np.float32)
    anndata.AnnData(counts, obs[["cell_type"]], pd.DataFrame(index=logs.columns)).write_h5ad("rna.h5ad")

    links = follow("Link methylation and accessibility to expression")["links"]
    for context, sign in ("CG", -1), ("GC", 1):
        assert sorted(links[context]["gene"]) == sorted(tables[context]["gene"])
        assert list(links[context]["region"]) == list(links[context]["gene"])
        assert (sign * links[context]["correlation"] > 0).all()


def test_knockout():
    mutants = {f"donor_{number}": 1 for number in range(4)}
    effects = {
        "loss": Effect("donor", weights=mutants, factor=0.7),
        "targets": Effect("donor", weights=mutants, where=(2000, 4000), n=15, factor=0.1),
        "own": Effect("donor", where=(2000, 4000), n=5, factor=0.1),
    }
    design = {"n_types": 1, "n_donors": 8, "donor_effect": 0, "chrom_sizes": [1_500_000], "n_genes": 30}
    truth = simulate(96, **design, coverage=0.25, effects=effects, path="calls")
    obs, tables = truth.obs, truth.uns["truth"]
    genotypes = np.where(obs["donor"].isin(mutants), "knockout", "wild type")
    pd.DataFrame({"genotype": genotypes, "mouse": obs["donor"]}).to_csv("cells.csv", index_label="cell")
    write_genes(tables["genes"])

    found = follow("Compare a knockout with the wild type")
    overall, targets = found["overall"], found["targets"]
    assert overall["mean_group"] / overall["mean_reference"] == pytest.approx(0.7, abs=0.05)
    assert overall["pvalue"] < 0.05
    assert share_that_overlaps(targets, tables["targets"]) > 0.85
    assert share_that_overlaps(tables["targets"], targets) > 0.7
    assert targets["nearest_gene"].notna().all()


def test_tumour():
    effects = {
        "flips": Effect("clone", where="cpgs", share=0.04, level="flipped"),
        "loss": Effect("clone", weights={"clone_1": 1, "clone_2": 1}, on="depth", chroms=["chr2"], factor=0.5),
        "gain": Effect("clone", weights={"clone_2": 1}, on="depth", chroms=["chr3"], factor=1.5),
    }
    design = {"n_types": 1, "n_clones": 3, "n_batches": 2, "chrom_sizes": [14_000_000, 4_000_000, 4_000_000]}
    obs = simulate(36, **design, coverage=0.08, effects=effects, path="calls").obs
    tissues = np.where(obs["clone"] == "clone_0", "normal", "tumour")
    pd.DataFrame({"tissue": tissues, "plate": obs["batch"]}).to_csv("cells.csv", index_label="cell")

    found = follow("Find the clones of a tumour")
    clones = found["adata"].obs["clone"]
    assert adjusted_rand_score(obs["clone"], clones) == 1
    planted = dict(zip(clones, obs["clone"], strict=True))
    changes = pd.read_table("segments.bed", header=None, dtype={3: str})
    ratios = {(planted[row[3]], row[0]): row[6] for row in changes.to_numpy()}
    expected = {("clone_1", "chr2"): -1, ("clone_2", "chr2"): -1, ("clone_2", "chr3"): 0.58}
    assert ratios == pytest.approx(expected, abs=0.15)
    assert list(changes[2] - changes[1]) == pytest.approx([4e6] * 3, rel=0.01)
    assert Path("lineage.nwk").read_text().count(",") == 35


def test_adding_a_plate():
    design = {"n_types": 4, "type_proportions": [1] * 4, "n_batches": 2, "n_regions": 0, "chrom_sizes": [1_500_000]}
    effects = {"markers": Effect("cell_type", where=(1000, 2000), n=50, factor=0.1)}
    obs = simulate(160, **design, coverage=0.25, effects=effects, path="calls").obs
    old, new = obs.query("batch == 'batch_0' and cell_type != 'type_3'"), obs.query("batch == 'batch_1'")
    atlas = scm.io.read([f"calls/{name}.cov.gz" for name in old.index], sample_sheet=old[["cell_type"]])
    scm.pp.variable_regions(atlas)
    scm.tl.pca(atlas)
    scm.io.write(atlas, "atlas.h5ad")
    Path("new_plate").mkdir()
    for name in new.index:
        Path(f"calls/{name}.cov.gz").rename(f"new_plate/{name}.cov.gz")

    found = follow("Add a plate")
    lacking, named = new["cell_type"] == "type_3", found["plate"].obs["cell_type"].astype(str)
    assert found["unknown"][lacking].mean() > 0.9
    assert (named == new["cell_type"].astype(str))[~lacking].mean() > 0.95
    clusters = found["both"].obs["cluster"]
    assert adjusted_rand_score(obs["cell_type"][clusters.index], clusters.cat.codes) > 0.95
