import anndata
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from sklearn.metrics import adjusted_rand_score

import scmeth_ad as scm
from scmeth_ad.cli import main
from scmeth_ad.report import OUTPUTS


def scmeth(*arguments, status=0):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def bed(path):
    return pd.read_csv(path, sep="\t", header=None)


def snapshot(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture
def cells(tmp_path):
    scm.datasets.simulate(12, chrom_sizes=(300_000,), n_regions=15, coverage=0.4, path=tmp_path / "cells")
    return tmp_path / "cells"


def test_demo_finds_the_types_and_diff_compares_them(tmp_path):
    out = tmp_path / "demo"
    assert "Note" not in scmeth("demo", "--out", out)
    assert {path.name for path in out.iterdir()} == set(OUTPUTS)
    windows, regions = anndata.read_h5ad(out / "windows.h5ad"), anndata.read_h5ad(out / "regions.h5ad")
    assert adjusted_rand_score(regions.obs["cell_type"], regions.obs["leiden"]) > 0.9
    assert list(windows.obs["leiden"]) == list(regions.obs["leiden"])
    assert (
        bed(out / "variable_regions.bed").iloc[:, :3].to_numpy().tolist() == regions.var.iloc[:, :3].to_numpy().tolist()
    )
    assert len(bed(out / "subset_specific_regions.bed")) == windows.var["subset_specific"].sum()
    assert pd.read_csv(out / "markers.tsv", sep="\t")["group"].nunique() == regions.obs["leiden"].nunique()
    assert (out / "report.html").read_text().count("data:image/png") == len(list(out.glob("*.png")))

    scmeth("diff", out / "regions.h5ad", "--groupby", "cell_type", "--group", "type_0", "--out", tmp_path / "diff")
    expected = scm.tl.find_dmrs(regions, "cell_type", group="type_0")
    np.testing.assert_array_equal(pd.read_csv(tmp_path / "diff" / "dmrs.tsv", sep="\t")["start"], expected["start"])
    assert len(bed(tmp_path / "diff" / "dmrs.bed")) == (expected["qvalue"] < 0.05).sum() > 5
    assert "no column 'type'" in scmeth("diff", out / "regions.h5ad", "--groupby", "type", "-o", tmp_path, status=1)


def test_identical_cells_are_one_cluster(tmp_path):
    scm.datasets.simulate(60, n_types=1, drift=0, chrom_sizes=(600_000,) * 2, path=tmp_path / "cells")
    assert "one cluster" in scmeth("run", tmp_path / "cells", "--out", tmp_path / "out")
    assert "no structure" in (tmp_path / "out" / "report.html").read_text()
    assert anndata.read_h5ad(tmp_path / "out" / "regions.h5ad").obsm["X_umap"].shape == (60, 2)
    assert (tmp_path / "out" / "subset_specific_regions.bed").read_text() == ""
    assert not (tmp_path / "out" / "markers.tsv").exists()


def test_names_stay_text_and_results_are_not_overwritten(cells, tmp_path):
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
    (out / "mine.txt").write_text("kept")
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
    assert set(snapshot(out)) == set(before) - {"markers.tsv"}


def test_large_input_goes_to_a_store_that_import_extends(cells, tmp_path, monkeypatch):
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
def test_real_cells(real_data, tmp_path, name, n_cells):
    assert "skipped" not in scmeth("run", real_data / name, "--out", tmp_path)
    assert anndata.read_h5ad(tmp_path / "regions.h5ad").obsm["X_pca"].shape[0] == n_cells
    assert len(bed(tmp_path / "highly_variable_windows.bed")) == 1000
