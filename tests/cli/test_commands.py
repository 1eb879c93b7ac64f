import gzip
import os
import re
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import anndata
import numpy as np
import pandas as pd
import pybigtools
import pytest
from click.testing import CliRunner
from sklearn.metrics import adjusted_rand_score

import scmeth_ad as scm
from scmeth_ad.cli import main
from scmeth_ad.cli._cells import fewest_sites
from scmeth_ad.cli._outputs import FIGURES, TABLES
from scmeth_ad.io import _read

CLONE_OUTPUTS = {"copy_number.bed", "copy_number.png", "lineage.nwk", "lineage.png"}


def scmeth(*arguments, status=0):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def bed(path):
    return pd.read_csv(path, sep="\t", header=None)


def snapshot(folder):
    return {path.name: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def cells(tmp_path):
    scm.datasets.simulate(12, chrom_sizes=(300_000,), n_regions=15, coverage=0.4, path=tmp_path / "cells")
    return tmp_path / "cells"


@pytest.fixture
def no_figures(monkeypatch):
    monkeypatch.setattr("scmeth_ad.report.draw_figures", lambda results: [])


def write_sheet(cells, path, **columns):
    files = sorted(file.name for file in cells.glob("*.gz"))
    pd.DataFrame({"file": files, **columns}).to_csv(path, index=False)
    return path


@pytest.mark.slow
def test_clones_join_the_report(tmp_path):
    effects = {
        "flips": scm.datasets.Effect("clone", where="cpgs", share=0.06, level="flipped"),
        "loss": scm.datasets.Effect("clone", weights={"clone_0": 1}, on="depth", chroms=["chr2"], factor=0.5),
    }
    design = {"n_types": 1, "n_clones": 3, "n_regions": 0, "chrom_sizes": [6_000_000, 3_000_000], "coverage": 0.1}
    truth = scm.datasets.simulate(24, **design, effects=effects, path=tmp_path / "cells").obs
    sheet, out = write_sheet(tmp_path / "cells", tmp_path / "sheet.csv", clone=list(truth["clone"])), tmp_path / "out"
    scmeth("run", tmp_path / "cells", "-o", out, "--clones", "--sample-sheet", sheet, "--color", "clone")
    cells = pd.read_csv(out / "cells.tsv", sep="\t")
    assert adjusted_rand_score(cells["clone_sheet"], cells["clone"]) == 1
    assert set(bed(out / "copy_number.bed")[3]) == set(truth.index[truth["clone"] == "clone_0"])
    assert (out / "lineage.nwk").read_text().count(",") == 23
    page = (out / "report.html").read_text()
    assert 'id="clones"' in page and all(f'href="{name}"' in page for name in CLONE_OUTPUTS)
    assert "the cells form 3 clones" in page


def test_clones_are_skipped_where_they_cannot_be_found(cells, tmp_path, no_figures, monkeypatch):
    monkeypatch.setattr("scmeth_ad.tl._lineage.MAX_CELLS", 10)
    said = " ".join(scmeth("run", cells, "-o", tmp_path / "out", "--clones").split())
    assert "Copy number was skipped" in said and "limited to 10 cells" in said


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    out = tmp_path_factory.mktemp("demo")
    assert "Note" not in scmeth("demo", "--out", out)
    return out


def test_demo_finds_the_types_and_diff_compares_them(demo, tmp_path):
    out, usual = demo, {name for name in TABLES if not name.startswith(("regions_", "genes"))}
    usual |= {"report.html", "igv", *(f"{name}.png" for name in FIGURES)}
    assert {path.name for path in out.iterdir()} == usual - CLONE_OUTPUTS
    windows, regions = anndata.read_h5ad(out / "windows.h5ad"), anndata.read_h5ad(out / "regions.h5ad")
    assert adjusted_rand_score(regions.obs["cell_type"], regions.obs["cluster"]) > 0.9
    assert list(windows.obs["leiden"]) == list(regions.obs["leiden"])
    assert (
        bed(out / "variable_regions.bed").iloc[:, :3].to_numpy().tolist() == regions.var.iloc[:, :3].to_numpy().tolist()
    )
    assert len(bed(out / "subset_specific_regions.bed")) == windows.var["subset_specific"].sum()
    assert pd.read_csv(out / "markers.tsv", sep="\t")["group"].nunique() == regions.obs["cluster"].nunique()
    assert (out / "report.html").read_text().count("<figure>") == len(list(out.glob("*.png"))) - 1  # the embedding

    options = ["--groupby", "cell_type", "--group", "type_0", "--out", tmp_path / "diff", "--figure-format", "svg"]
    scmeth("diff", out / "regions.h5ad", *options)
    assert ">type_0 against rest</text>" in (tmp_path / "diff" / "volcano.svg").read_text()
    expected = scm.tl.find_dmrs(regions, "cell_type", group="type_0")
    np.testing.assert_array_equal(pd.read_csv(tmp_path / "diff" / "dmrs.tsv", sep="\t")["start"], expected["start"])
    assert len(bed(tmp_path / "diff" / "dmrs.bed")) == (expected["qvalue"] < 0.05).sum() > 5
    assert "no column 'type'" in scmeth("diff", out / "regions.h5ad", "--groupby", "type", "-o", tmp_path, status=1)


def test_the_windows_open_with_the_calls_of_the_regions(demo, tmp_path):
    assert "calls" not in anndata.read_h5ad(demo / "windows.h5ad").obsm
    windows = scm.io.read_h5ad(demo / "windows.h5ad")
    counted = scm.pp.window_counts(scm.io.read_h5ad(demo / "regions.h5ad"), copy=True)
    scm.pp.rates(counted)
    assert all((windows.layers[name] != counted.layers[name]).nnz == 0 for name in ("methylated", "unmethylated"))
    np.testing.assert_array_equal(windows.X, counted.X)
    assert windows.layers["mixture_state"].nnz and windows.var["highly_variable"].sum() == 300

    scm.io.write(windows[:, :9], tmp_path / "whole.h5ad")
    assert (scm.io.read_h5ad(tmp_path / "whole.h5ad").obsm["calls"] != counted.obsm["calls"]).nnz == 0
    shutil.copy(demo / "windows.h5ad", tmp_path)
    for _ in ("no lender", "a lender with other cells"):
        with pytest.warns(UserWarning, match="takes them from regions.h5ad"):
            assert "variance" in scm.io.read_h5ad(tmp_path / "windows.h5ad").var
        scm.io.write(counted[:5, :5], tmp_path / "regions.h5ad")


def test_viewers_get_tracks_and_a_file_without_gaps(demo):
    regions, viewed = scm.io.read_h5ad(demo / "regions.h5ad"), anndata.read_h5ad(demo / "cellxgene.h5ad")
    assert viewed.shape == regions.shape and np.isfinite(viewed.X).all() and set(viewed.obsm) == {"X_pca", "X_umap"}
    tracks = {
        track.get("name"): track.get("path") for track in ElementTree.parse(demo / "igv_session.xml").iter("Resource")
    }
    assert tracks == {f"Cluster {n}": f"igv/cluster_{n}.bw" for n in range(3)} | {
        "Variable regions": "variable_regions.bed"
    }
    pooled = scm.get.pseudobulk(regions[~regions.obs["predicted_doublet"]], "cluster", region="chr1:0-50000")
    values = pybigtools.open(str(demo / tracks["Cluster 1"])).values("chr1", 0, 50_000, fillna=None)
    np.testing.assert_allclose(values[pooled.var["start"]], pooled["1"].X[0], rtol=1e-6)


@pytest.mark.slow
def test_identical_cells_are_one_cluster(tmp_path, no_figures):
    scm.datasets.simulate(60, n_types=1, drift=0, chrom_sizes=(600_000,) * 2, path=tmp_path / "cells")
    assert "one cluster" in scmeth("run", tmp_path / "cells", "--out", tmp_path / "out")
    assert "one cluster. No difference between them holds" in (tmp_path / "out" / "report.html").read_text()
    assert anndata.read_h5ad(tmp_path / "out" / "regions.h5ad").obsm["X_umap"].shape == (60, 2)
    assert (tmp_path / "out" / "subset_specific_regions.bed").read_text() == ""
    assert not (tmp_path / "out" / "markers.tsv").exists()


def test_names_stay_text_and_results_are_not_overwritten(cells, tmp_path, no_figures):
    first, second, *_ = sorted(cells.glob("*.gz"))
    first.rename(cells / "<img src=x onerror=alert(1)>$^$.cov.gz")
    second.rename(cells / "=1+1.cov.gz")
    (cells / "empty.cov").touch()
    out = tmp_path / "out"
    assert "empty.cov" in scmeth("run", cells, "--out", out)
    page = (out / "report.html").read_text()
    assert "&lt;img src=x" in page
    assert "<img src=x" not in page
    assert "\n'=1+1\t" in (out / "cells.tsv").read_text()

    (out / "markers.tsv").write_text("of an earlier run")
    (out / "igv" / "cluster_77.bw").write_text("of an earlier run")
    (out / "igv" / "mine.bw").write_text("kept")
    before = snapshot(out)
    assert "--overwrite" in scmeth("run", cells, "--out", out, status=1)
    (cells / "empty.cov").write_text("chr1\t5\t5\t100\t1\t0\nchr1\t6\t6\t100\tx\t0\n")
    error = scmeth("run", cells, "--out", out, "--overwrite", status=1).splitlines()[-1]
    assert error.startswith("Error:")
    assert "empty.cov" in error
    assert "line 2" in error
    assert snapshot(out) == before

    (cells / "empty.cov").unlink()
    scmeth("run", cells, "--out", out, "--overwrite")
    assert set(snapshot(out)) == set(before) - {"markers.tsv", "cluster_77.bw"}


@pytest.mark.slow
def test_large_input_goes_to_a_store_that_import_extends(cells, tmp_path, monkeypatch, no_figures):
    monkeypatch.setattr("scmeth_ad.cli._run.STORE_ABOVE_BYTES", 100)
    scmeth("run", *sorted(cells.glob("*.gz"))[:8], "--out", tmp_path / "out")
    store = (tmp_path / "out").rename(tmp_path / "moved") / "calls.zarr"
    assert hasattr(scm.io.read_h5ad(tmp_path / "moved" / "windows.h5ad").layers["methylated"], "dask")
    assert "12 cells" in scmeth("import", cells, "--store", store)
    assert "options" in scmeth("run", store, "--context", "CH", "--out", tmp_path / "all", status=1)
    scmeth("run", store, "--out", tmp_path / "all")
    assert scm.io.read_h5ad(tmp_path / "all" / "regions.h5ad").n_obs == 12


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["none*"], "none*"),
        (["", "--color", "tissue"], "no column 'tissue'"),
        (["", "--min-sites", 10**6], "--min-sites"),
        (["cell_00.cov.gz"], "one cell"),
    ],
)
def test_mistakes_get_one_line(cells, tmp_path, arguments, message):
    output = scmeth("run", cells / arguments[0], *arguments[1:], "--out", tmp_path / "out", status=1)
    assert message in output.splitlines()[-1]
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(("name", "n_cells"), [("smallwood2014", 32), ("mouse_brain_12cells", 12)])
@pytest.mark.slow
def test_real_cells(real_data, tmp_path, name, n_cells):
    assert "skipped" not in scmeth("run", real_data / name, "--out", tmp_path)
    assert anndata.read_h5ad(tmp_path / "regions.h5ad").obsm["X_pca"].shape[0] == n_cells
    assert 400 < len(bed(tmp_path / "highly_variable_windows.bed")) <= 1000  # one window for each locus


def test_bismarks_own_folder_with_a_spike_in(cells, tmp_path, no_figures):
    folder, plain = tmp_path / "bismark", scm.io.read(cells).obs
    folder.mkdir()
    for number, name in enumerate(plain.index):
        calls = gzip.decompress((cells / f"{name}.cov.gz").read_bytes()).decode()
        m = number % 2  # conversion failed in half of the cells, so lambda varies more than any region
        calls += "".join(f"lambda\t{p}\t{p}\t{100 * m}\t{m}\t{1 - m}\n" for p in range(10, 9000, 20))
        fields, stem = [line.split("\t") for line in calls.splitlines()], f"{name}_bismark_bt2_pe.deduplicated"
        for file, text in {
            f"{stem}.bismark.cov": calls,
            f"{stem}.bedGraph": "track\n" + "".join(f"{c}\t{int(p) - 1}\t{p}\t{x}\n" for c, p, _, x, *_ in fields),
            f"{stem}.CpG_report.txt": "".join(f"{c}\t{p}\t+\t{m}\t{u}\tCG\tCGA\n" for c, p, *_, m, u in fields),
            f"CpG_OT_{stem}.txt": "Bismark methylation extractor version v0.24.2\nread\t+\tchr1\t5\tZ\n",
            f"{stem}.M-bias.txt": "CpG context (R1)\n1\t20\t10\t66.67\t30\n",
            f"{stem}_splitting_report.txt": "Processed 1000 lines in total\n",
            f"{name}_R1.fq.gz_trimming_report.txt": "length\tcount\texpect\n1\t20\t3.0\t0\t20\n",
        }.items():
            (folder / file).write_text(text)
    assert "Left out" not in scmeth("run", folder, "--out", tmp_path / "out")
    regions = anndata.read_h5ad(tmp_path / "out" / "regions.h5ad")
    assert set(regions.var["chrom"]) == {"chr1"}
    np.testing.assert_array_equal(regions.obs[["n_sites", "mean_methylation"]], plain[["n_sites", "mean_methylation"]])
    assert list(regions.obs["conversion_rate"]) == [1, 0] * 6


def test_the_question_of_nome_seq_can_be_answered(tmp_path):
    (file := tmp_path / "a.tsv").write_text("chr1\t5\t+\tGCGA\t1\t1\t1\nchr1\t9\t+\tACGA\t1\t1\t1\n")
    assert "--nome False" in scmeth("import", file, "--store", tmp_path / "asked", status=1)
    for answer, n_calls in {"True": 1, "False": 2}.items():
        assert f"with {n_calls} calls" in scmeth("import", file, "--store", tmp_path / answer, "--nome", answer)


@pytest.mark.parametrize("name", ["smallwood2014", "mouse_brain_12cells", "luo2018/cells"])
def test_no_published_cell_counts_as_failed(real_data, name):
    n_sites = scm.io.read(real_data / name).obs["n_sites"].to_numpy()
    assert 2 * fewest_sites(n_sites) <= n_sites.min() + 1


@pytest.mark.parametrize(
    ("good", "failed"),
    [
        ([1500, 3000, 6000] * 30, [10] * 30),
        ([800_000, 2_000_000] * 3, [0, 300, 9000] * 126),  # most of the plate
        ([3000, 4000], [10] * 94),
        ([3000] * 20 + [300_000], [10]),  # a bulk sample
        ([60_000] * 50 + [3_000_000] * 50, [2000]),  # two protocols
        ([10, 12, 30], [0]),
        ([5], []),
    ],
)
def test_the_limit_parts_failed_wells_from_cells(good, failed):
    assert max(failed, default=0) < fewest_sites(np.array(failed + good)) <= min(good)


@pytest.mark.slow
def test_failed_wells_are_dropped_and_make_no_clusters(tmp_path, no_figures):
    cells, out = tmp_path / "cells", tmp_path / "out"
    truth = scm.datasets.simulate(60, path=cells).obs["cell_type"]
    rows = pd.read_csv(next(cells.glob("*.gz")), sep="\t", header=None)
    for well in range(30):
        rows.sample(10, random_state=well).to_csv(cells / f"well_{well}.cov", sep="\t", header=False, index=False)
    assert "Left out 30 of 90 cells as failed wells" in scmeth("run", cells, "--out", out, "--no-umap")
    page = (out / "report.html").read_text()
    assert "well_29" in page and re.search(r"60 of 90 cells were kept. Left out: 30 with fewer than \d+ sites", page)
    found = pd.read_csv(out / "cells.tsv", sep="\t", index_col="cell")["cluster"]
    assert list(found.index) == list(truth.index)
    assert adjusted_rand_score(truth, found) > 0.9

    assert "Left out" not in scmeth("run", cells, "--out", out, "--no-umap", "--min-sites", 1, "--overwrite")
    found = pd.read_csv(out / "cells.tsv", sep="\t", index_col="cell")["cluster"]
    assert len(found) == 90
    assert adjusted_rand_score(truth, found[truth.index]) > 0.8


def test_a_wrong_option_stops_the_run_early_and_keeps_old_results(cells, tmp_path):
    out = tmp_path / "out"
    out.mkdir()
    (out / "regions.h5ad").write_text("of an earlier run")
    (tmp_path / "genes.bed").write_text("NC_000067.6\t100\t900\tXkr4\n")
    columns = {"plate": ["a", "b"] * 5 + ["a", None], "well": [f"w{n}" for n in range(12)]}
    sheet = write_sheet(cells, out / "sheet.csv", **columns)
    write_sheet(cells, out / "cells.tsv", **columns)
    before = snapshot(out)
    for options, message in [
        (["--genes", tmp_path / "genes.bed"], "genes.bed"),
        (["--sample-sheet", sheet, "--batch-key", "plate"], "Give each cell a batch"),
        (["--sample-sheet", sheet, "--batch-key", "well"], "12 values"),
        (["--sample-sheet", sheet, "--batch-key", "Plate"], "--batch-key: the table of cells has no column 'Plate'"),
        (["--color", "conversion_rate"], "no column 'conversion_rate'"),
        (["--sample-sheet", out / "cells.tsv"], "is an input"),
    ]:
        output = scmeth("run", cells, "--out", out, "--overwrite", *options, status=1)
        assert message in output.splitlines()[-1]
        assert "Counting" not in output
        assert snapshot(out) == before


def test_only_too_little_data_skips_a_step(cells, tmp_path, monkeypatch, no_figures):
    for name in "abc":
        (tmp_path / f"{name}.cov").write_text("".join(f"chr1\t{p}\t{p}\t100\t1\t0\n" for p in range(10, 9000, 50)))
    assert "The embedding was skipped" in scmeth("run", tmp_path / "*.cov", "--out", tmp_path / "out")
    before = snapshot(tmp_path / "out")

    def fail(*_, **__):
        raise ValueError("Another fault.")

    monkeypatch.setattr(scm.tl, "pca", fail)
    assert "Error: Another fault." in scmeth("run", cells, "--out", tmp_path / "out", "--overwrite", status=1)
    assert snapshot(tmp_path / "out") == before


def test_the_sheet_is_saved_whole_and_the_report_shows_only_what_was_named(cells, tmp_path, monkeypatch, no_figures):
    cells, out = cells.rename(tmp_path / "ward_7"), tmp_path / "out"
    (cells / "empty.cov").touch()
    (tmp_path / "ward_7.bed").write_text("chr1\t100\t900\tXkr4\n")
    columns = {
        "cell": [f"label{n}" for n in range(12)],
        "dendrogram_cluster": ["mine", "yours"] * 6,
        "subpopulation": ["hers"] * 12,
        "subpopulation_sheet": ["his"] * 12,
        "leiden": ["earlier"] * 12,
        "patient": ["Surname"] * 12,
        "plate": ["plate_a"] * 6 + ["plate_b"] * 6,
    }
    sheet = write_sheet(cells, tmp_path / "ward_7.csv", **columns)
    listings, list_sources = [], _read.cell_sources
    monkeypatch.setattr(_read, "cell_sources", lambda *given, **how: listings.append(1) or list_sources(*given, **how))
    options = ["--color", "dendrogram_cluster", "--batch-key", "plate", "--genes", tmp_path / "ward_7.bed", "--no-umap"]
    assert "ward_7" in scmeth("run", cells, "--out", out, "--sample-sheet", sheet, *options)
    assert len(listings) == 1

    renamed = {"cell": "cell_sheet", "dendrogram_cluster": "dendrogram_cluster_sheet"}
    renamed["subpopulation"] = "subpopulation_sheet_sheet"
    regions = anndata.read_h5ad(out / "regions.h5ad")
    for table in (pd.read_csv(out / "cells.tsv", sep="\t"), regions.obs, anndata.read_h5ad(out / "windows.h5ad").obs):
        assert {name: list(table[renamed.get(name, name)]) for name in columns} == columns
        assert table["dendrogram_cluster"].nunique() == 2
    assert set(regions.var["nearest_gene"].dropna()) == {"Xkr4"}

    page = re.sub(r"[\w+/=]{30,}", "", (out / "report.html").read_text().rpartition("</head>")[2])  # without base64
    assert [text for text in ("Surname", "patient", "ward_7", "earlier", "label3", "hers") if text in page] == []
    assert [
        text for text in ("yours", "plate_b", "umap: False", "shown only in the terminal") if text not in page
    ] == []


@pytest.mark.slow
def test_plates_and_donors_are_both_integrated(tmp_path):
    design = {"n_batches": 2, "n_donors": 3, "chrom_sizes": [1_000_000], "n_regions": 60, "coverage": 0.2}
    truth = scm.datasets.simulate(120, **design, path=tmp_path / "cells").obs
    sheet = write_sheet(
        tmp_path / "cells",
        tmp_path / "sheet.csv",
        plate=list(truth["batch"]),
        donor=truth["donor"].cat.codes.to_numpy(),
    )
    batches = ["--batch-key", "plate", "--batch-key", "donor"]
    scmeth("run", tmp_path / "cells", "-o", tmp_path / "out", "--sample-sheet", sheet, "--no-umap", *batches)
    regions = scm.io.read_h5ad(tmp_path / "out" / "regions.h5ad")
    assert adjusted_rand_score(truth["cell_type"], regions.obs["cluster"].cat.codes) > 0.95
    assert list(regions.uns["rank_genes_groups"]["params"]["batch_key"]) == ["plate", "donor"]
    scmeth("diff", tmp_path / "out" / "regions.h5ad", "--groupby", "cluster", *batches, "-o", tmp_path / "dmrs")
    regions.obs["donor"] = truth["donor"]
    expected = scm.tl.find_dmrs(regions, "cluster", batch_key="plate", covariates="donor")
    found = pd.read_table(tmp_path / "dmrs" / "dmrs.tsv")
    np.testing.assert_allclose(found["score"], expected["score"], rtol=1e-3)


def test_a_batch_is_not_silently_replaced_by_a_result(cells, tmp_path):
    sheet = write_sheet(cells, tmp_path / "sheet.csv", subpopulation=["a", "b"] * 6)
    options = ["--sample-sheet", sheet, "--batch-key", "subpopulation"]
    assert "Rename that column" in scmeth("run", cells, "--out", tmp_path / "out", *options, status=1)


@pytest.mark.slow
def test_jobs_limits_the_threads_of_libraries(cells, tmp_path):
    code = (
        "import sys, scmeth_ad.cli; scmeth_ad.cli.main(sys.argv[1:], standalone_mode=False)\n"
        "import numba, polars, threadpoolctl\n"
        "pools = [pool['num_threads'] for pool in threadpoolctl.threadpool_info()]\n"
        "print({numba.config.NUMBA_NUM_THREADS, polars.thread_pool_size(), *pools})"
    )
    command = [sys.executable, "-c", code, "import", cells, "--store", tmp_path / "store", "--jobs", "1"]
    free = {name: value for name, value in os.environ.items() if not name.endswith("_THREADS")}
    done = subprocess.run(command, capture_output=True, text=True, env=free)
    assert done.stdout == "{1}\n"
    assert "%|" not in done.stderr  # no progress bar
