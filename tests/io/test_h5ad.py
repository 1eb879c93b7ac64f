import subprocess
import sys

import anndata
import h5py
import numpy as np
import plain
import pytest

import scmeth_ad as scm
from scmeth_ad.io._export.hdf5 import _QuietFile


@pytest.fixture
def adata(tmp_path):
    adata = plain.read_cells(plain.random_calls(0), tmp_path / "cells")
    scm.pp.window_counts(adata, size=300, step=100)
    return adata


def contents(path):
    found = {}

    def add(name, item):
        values = (item.dtype.str, item.compression, np.asarray(item[()])) if isinstance(item, h5py.Dataset) else None
        found[name] = dict(item.attrs), values

    with h5py.File(path) as file:
        add("/", file)
        file.visititems(add)
    return found


@pytest.mark.parametrize("compression", [None, "lzf"])
def test_the_file_is_that_of_anndata(adata, tmp_path, compression):
    adata.obs["plate"] = ["a", "b"] * 6
    if compression:
        scm.pp.rates(adata)
        adata.raw = adata
    scm.io.write(adata, tmp_path / "ours.h5ad", compression=compression)
    assert adata.obs["plate"].dtype != "category"
    with anndata.settings.override(allow_write_nullable_strings=True):
        adata.write_h5ad(tmp_path / "theirs.h5ad", compression=compression)
    ours, theirs = contents(tmp_path / "ours.h5ad"), contents(tmp_path / "theirs.h5ad")
    if not compression:
        theirs.pop("raw", None)  # some versions write that there is none
    np.testing.assert_equal(ours, theirs)


def test_packed_arrays_open_in_anndata_and_here(adata, tmp_path, monkeypatch):
    monkeypatch.setattr("scmeth_ad.io._export.packing.CHUNK_BYTES", 200)
    monkeypatch.setattr("scmeth_ad.io._export.packing.LEAST_BYTES", 8)
    scm.pp.rates(adata)
    adata.raw = adata
    values = np.random.default_rng(0).normal(size=(12, 7, 5))
    adata.obs["plate"], adata.obs["kept"] = ["a", "b"] * 6, values[:, 0, 0] > 0
    adata.obsm["columns"], adata.layers["csc"] = np.asfortranarray(values[:, 0]), adata.layers["methylated"].tocsc()
    adata.uns["other"] = {"cube": values, "swapped": values.astype(">f4"), "one": np.array(2.0), "row": values[:1]}
    scm.io.write(adata, packed := tmp_path / "packed.h5ad")
    with h5py.File(packed) as file:
        assert file["obsm/calls/indices"].compression == file["uns/other/cube"].compression == "gzip"
    scm.io.write(adata, tmp_path / "plain.h5ad", compression=None)
    for read in (anndata.read_h5ad, scm.io.read_h5ad):
        scm.io.write(read(packed), tmp_path / "again.h5ad", compression=None)
        scm.io.write(anndata.read_h5ad(tmp_path / "plain.h5ad"), tmp_path / "expected.h5ad", compression=None)
        np.testing.assert_equal(contents(tmp_path / "again.h5ad"), contents(tmp_path / "expected.h5ad"))


def test_a_damaged_array_is_named(adata, tmp_path):
    adata.uns["values"] = np.arange(10**5)
    scm.io.write(adata, path := tmp_path / "a.h5ad")
    with h5py.File(path) as file:
        place = file["uns/values"].id.get_chunk_info(0).byte_offset + 300
    with path.open("r+b") as file:
        file.seek(place)
        file.write(b"damage")
    with pytest.raises(OSError, match=r"a\.h5ad.*/uns/values is damaged"):
        scm.io.read_h5ad(path)


def test_a_private_file_stays_private(adata, tmp_path):
    (path := tmp_path / "a.h5ad").touch(mode=0o600)
    scm.io.write(adata, path)
    assert path.stat().st_mode & 0o777 == 0o600


NO_ROOM = """
import os, resource, sys
import scmeth_ad as scm

path = sys.argv[1]
adata, size = scm.io.read_h5ad(path), os.path.getsize(path)
for room in range(0, size - 5000, size // 12):
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, resource.getrlimit(resource.RLIMIT_FSIZE)[1]))
    try:
        scm.io.write(adata, path)
    except OSError as error:
        assert path in str(error), error
    else:
        raise AssertionError(room)
"""


@pytest.mark.slow
def test_a_full_disk_is_an_error_and_no_crash(adata, tmp_path):
    (tmp_path / "out").mkdir()
    adata.uns["packed"] = np.random.default_rng(0).random(10**5)
    scm.io.write(adata, path := tmp_path / "out" / "a.h5ad")
    before = path.read_bytes()
    done = subprocess.run([sys.executable, "-B", "-c", NO_ROOM, path], capture_output=True, text=True)
    assert done.returncode == 0
    assert "Error" not in done.stderr
    assert list(path.parent.iterdir()) == [path]
    assert path.read_bytes() == before


def test_hdf5_reads_back_what_found_no_room(tmp_path):
    """It crashes, now and then, on anything else."""
    with _QuietFile(tmp_path / "a.h5") as file:
        with h5py.File(file, "w") as root:
            root["before"] = np.arange(1000)
            root.flush()
            file.error, size = OSError(), (tmp_path / "a.h5").stat().st_size
            root["after"] = ["a", "b"]
        with h5py.File(file) as root:
            assert (root["before"][-1], list(root["after"])) == (999, [b"a", b"b"])
    assert b"after" not in (tmp_path / "a.h5").read_bytes()[:size]


@pytest.mark.parametrize("sizes", [(2000, 1000), (50, 3000), (301, 302)], ids=["fewer", "more", "as many"])
@pytest.mark.filterwarnings("ignore:::mudata")
def test_a_mudata_is_saved_after_its_variables_are_replaced(adata, tmp_path, sizes):
    try:
        mudata = pytest.importorskip("mudata")
    except TypeError as error:  # mudata 0.4.1 with anndata 0.14
        pytest.skip(f"mudata does not import with this anndata: {error}")
    parts = {name: adata.copy() for name in ("first", "second", "kept")}
    for name, part in parts.items():
        part.var_names = f"{name}:" + part.var_names
    cells = mudata.MuData(parts)
    cells.obs["donor"], cells.obsm["joint"] = np.arange(12), np.eye(12)
    cells.varm["loadings"] = loadings = np.arange(2.0 * cells.n_vars).reshape(-1, 2)
    for name, size in zip(parts, sizes, strict=False):
        scm.pp.window_counts(cells[name], size=size, step=size // 3)
        cells[name].var_names = f"{name}:" + cells[name].var_names
    cells.write(tmp_path / "cells.h5mu")

    saved = mudata.read_h5mu(tmp_path / "cells.h5mu")
    assert sorted(saved.var_names) == sorted(name for part in parts.values() for name in part.var_names)
    for name, part in parts.items():
        np.testing.assert_array_equal(plain.counts(saved[name]), plain.counts(part))
    assert list(saved.obs["donor"]) == list(range(12))
    np.testing.assert_array_equal(saved.obsm["joint"], np.eye(12))
    kept = saved.var_names.str.startswith("kept")
    np.testing.assert_array_equal(saved.varm["loadings"][kept], loadings[-adata.n_vars :])
    assert np.isnan(saved.varm["loadings"][~kept]).all()
