"""What earlier releases stored still opens. Never remake an archive; add one for each new format version."""

import shutil
from pathlib import Path

import numpy as np
import plain
import pytest

import scmeth_ad as scm

SITES = [[[3, 0, 70_000, 0], [0, 0, 0, 1]], [[1, 2, 0, 0], [1, 0, 0, 1]]]


@pytest.fixture(params=["format_1.zip", "store_format_2.zip"])
def folder(request, tmp_path):
    shutil.unpack_archive(Path(__file__).parent / "data" / request.param, tmp_path)
    return tmp_path


@pytest.mark.parametrize("folder", ["format_1.zip"], indirect=True)
@pytest.mark.parametrize("name", ["memory.h5ad", "stored.h5ad"])
def test_h5ad(folder, name):
    adata = scm.io.read_h5ad(folder / name)
    assert list(adata.var_names) == ["chr1:0-600", "chr1:600-1200", "chr2:0-600"]
    assert list(adata.var["highly_variable"]) == [True, False, True]
    np.testing.assert_allclose(plain.dense(adata.X)[1], [1 / 3, np.nan, 0.5])
    np.testing.assert_array_equal(plain.counts(scm.get.sites(adata)), SITES)


def test_store_opens_and_takes_its_files_again(folder):
    for adata in (scm.io.open(folder / "calls.zarr"), scm.io.read(folder / "*.cov", store=folder / "calls.zarr")):
        assert list(adata.obs_names) == ["a", "b"]
        np.testing.assert_array_equal(plain.counts(scm.get.sites(adata)), SITES)


def test_store_takes_more_cells(folder):
    (folder / "c.cov").write_text("chr3\t8\t8\t50\t2\t2\n")
    scm.io.read(folder / "c.cov", store=folder / "calls.zarr")
    adata = scm.io.open(folder / "calls.zarr")
    assert list(adata.obs_names) == ["a", "b", "c"]
    np.testing.assert_array_equal(plain.counts(scm.get.sites(adata[:2])), SITES)
    assert list(scm.get.sites(adata[2]).var["start"]) == [7]
    assert '"format_version": 2' in (folder / "calls.zarr" / "zarr.json").read_text()


@pytest.mark.parametrize("folder", ["format_1.zip"], indirect=True)
def test_store_without_its_manifest_is_left_alone(folder):
    (folder / "calls.zarr" / "zarr.json").unlink()
    with pytest.raises(ValueError, match="nothing else says how"):
        scm.io.read(folder / "*.cov", store=folder / "calls.zarr")
    assert len(list(folder.glob("calls.zarr/batches/*/zarr.json"))) == 2
