"""`scmeth run` on whole studies."""

import shutil

import anndata
import pandas as pd
import pytest
from click.testing import CliRunner

import scmeth_ad as scm
from scmeth_ad.cli import main
from scmeth_ad.cli._checks import Genes
from scmeth_ad.cli._naming import read_markers
from scmeth_ad.datasets import Effect


def scmeth(*arguments, status=0):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    truth = scm.datasets.simulate(
        48,
        chrom_sizes=[300_000],
        n_regions=30,
        n_genes=30,
        coverage=0.4,
        context=["CG", "CH"],
        ch_level=0.05,
        effects={"active": Effect("cell_type", on="CH", where="genes", n=4, factor=0.2)},
        failed_rate=0.08,
        path=folder / "allc",
    )
    tables = truth.uns["truth"]
    tables["genes"][["chrom", "start", "end", "name"]].to_csv(folder / "genes.bed", sep="\t", header=False, index=False)
    tables["regions"].iloc[:, :3].to_csv(folder / "regions.bed", sep="\t", header=False, index=False)
    tables["active"][["gene", "group"]].to_csv(folder / "markers.csv", index=False)
    truth.obs[["cell_type"]].to_csv(folder / "sheet.csv", index_label="cell")
    return folder, truth.obs


def cells_of(out):
    return pd.read_csv(out / "cells.tsv", sep="\t", index_col="cell")


@pytest.mark.slow
def test_two_contexts_with_markers_and_then_as_a_reference(study, tmp_path, monkeypatch):
    (folder, truth), out = study, tmp_path / "out"
    naming = ["--genes", folder / "genes.bed", "--markers", folder / "markers.csv"]
    said = scmeth(
        "run", folder / "allc", "-o", out, "--context", "CG,CH", *naming, "--sample-sheet", folder / "sheet.csv"
    )
    cells = cells_of(out)
    assert "poorly converted" in said and set(cells.index) == set(truth.index[truth["well"] == "good"])
    assert (cells["marker_type"] == cells["cell_type"]).mean() > 0.95 and not cells["predicted_doublet"].any()
    cg, ch, genes = (anndata.read_h5ad(out / f"{name}.h5ad") for name in ("regions", "regions_CH", "genes"))
    assert (cg.obsm["X_joint"] == ch.obsm["X_joint"]).all() and "normalized" in genes.layers
    assert ch.obs["cluster"].equals(cg.obs["cluster"]) and ch.obs["mean_methylation"].max() < 0.2
    assert "% from CH." in (out / "report.html").read_text()

    monkeypatch.setattr("scmeth_ad.report.draw_figures", lambda results: [])
    reference = shutil.copy(out / "regions.h5ad", tmp_path / "ward_7.h5ad")
    scmeth(
        "run", folder / "allc", "-o", out, "--overwrite", "--reference", reference, "--regions", folder / "regions.bed"
    )
    assert (cells_of(out)["predicted_type"] == cells["cell_type"]).mean() > 0.95
    assert anndata.read_h5ad(out / "regions.h5ad").n_vars == 30
    assert not (out / "regions_CH.h5ad").exists() and "ward_7" not in (out / "report.html").read_text()
    assert "context CG" in scmeth(
        "run", folder / "allc", "-o", tmp_path / "ch", "--context", "CH", "--reference", reference, status=1
    )


@pytest.mark.slow
def test_stores_of_two_contexts_and_pooled_methylomes(study, tmp_path, monkeypatch):
    monkeypatch.setattr("scmeth_ad.report.draw_figures", lambda results: [])
    (folder, truth), store = study, tmp_path / "calls.zarr"
    scmeth("import", folder / "allc", "--context", "CG", "--context", "CH", "--store", store)
    cells = scm.io.read(folder / "allc", sample_sheet=folder / "sheet.csv")
    scm.get.pseudobulk(cells, "cell_type", by="sites").write_h5ad(tmp_path / "types.h5ad")
    options = ["--context", "CG,CH", "--reference", tmp_path / "types.h5ad", "--regions", folder / "genes.bed"]
    scmeth("run", store, "-o", tmp_path / "out", *options)
    found = cells_of(tmp_path / "out")["predicted_type"]
    assert (found == truth["cell_type"][found.index].astype(str)).mean() > 0.9
    assert scm.io.read_h5ad(tmp_path / "out" / "regions_CH.h5ad").obsm["X_joint"].shape[0] == len(found)


@pytest.mark.parametrize(
    "text",
    [
        "L2/3 IT,Cux2,Lamp5\nPv,Pvalb\n",
        "L2/3 IT\tCux2, Lamp5\nPv\tPvalb\n",
        "\ufeffCell type;Gene\r\nL2/3 IT;Cux2\r\nL2/3 IT;Lamp5\r\nPv;Pvalb\r\n",
        'type,markers\nL2/3 IT,"Cux2,Lamp5"\nPv,Pvalb\n',
        "type,markers\nL2/3 IT,Cux2,Lamp5\nPv,Pvalb\n",
        ",group,names,scores\n0,L2/3 IT,Cux2,9\n1,L2/3 IT,Lamp5,8\n2,Pv,Pvalb,7\n",
        "p_val\tcluster\tgene\nCux2\t0\tL2/3 IT\tCux2\nLamp5\t0\tL2/3 IT\tLamp5\nPvalb\t0\tPv\tPvalb\n",
    ],
)
def test_tables_of_markers(text, tmp_path):
    (tmp_path / "genes.bed").write_text("chr1\t0\t900\tPvalb\n")
    (tmp_path / "markers.txt").write_text(text, encoding="utf-8")
    found = read_markers(tmp_path / "markers.txt", Genes.read(tmp_path / "genes.bed"))
    assert found == {"L2/3 IT": ["Cux2", "Lamp5"], "Pv": ["Pvalb"]}


def test_mistakes_show_before_the_analysis(study, tmp_path):
    folder = study[0]
    for options, message in [
        (["--markers", folder / "markers.csv"], "needs --genes"),
        (["--markers", folder / "sheet.csv", "--genes", folder / "genes.bed"], "sheet.csv"),
        (["--label", "type"], "with --reference"),
        (["--context", "CG,CpG"], "each context once"),
        (["--min-conversion", "0.98"], "needs a spike-in"),
        (["--max-methylation-ch", "0.001"], "fewer than two cells"),
    ]:
        output = scmeth("run", folder / "allc", "--out", tmp_path / "out", *options, status=1)
        assert message in output.splitlines()[-1] and "Counting" not in output
