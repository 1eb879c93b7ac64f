import errno
import json
import os
import re
import shutil
import signal
import subprocess
import sys

import anndata
import numpy as np
import pandas as pd
import plain
import pytest
import zarr
from filelock import FileLock

import scmeth_ad as scm
from scmeth_ad._calls.cell import CellCalls
from scmeth_ad._calls.store import importing, pages, volume


@pytest.fixture
def cells(tmp_path):
    return plain.write_cells(plain.random_calls(0), tmp_path / "cells")


@pytest.fixture
def store(tmp_path):
    return tmp_path / "project" / "calls.zarr"


@pytest.fixture
def n_loaded(monkeypatch):
    loaded, from_rows = [], CellCalls.from_rows

    def counted(chrom_names, *args, **named):
        if list(chrom_names) != ["1"]:  # the made-up cell that loads the kernels
            loaded.append(1)
        return from_rows(chrom_names, *args, **named)

    monkeypatch.setattr(CellCalls, "from_rows", counted)
    return loaded


def assert_same_calls(found, expected):
    pd.testing.assert_frame_equal(found.obs, expected.obs)
    found, expected = scm.get.sites(found), scm.get.sites(expected)
    assert list(found.var_names) == list(expected.var_names)
    np.testing.assert_array_equal(plain.counts(found), plain.counts(expected))


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_store_holds_the_calls(cells, store, monkeypatch, tiny_chunks):
    monkeypatch.setattr(pages, "PAGE_CALLS", 7)
    monkeypatch.setattr(pages, "SORTED_CALLS", 30)
    monkeypatch.setattr(importing, "VOLUME_CALLS", 100)
    (cells / "empty.cov").touch()
    with pytest.warns(UserWarning, match="empty"):
        expected, found = scm.io.read(cells), scm.io.read(cells, store=store)
    assert_same_calls(found, expected)
    before = snapshot(store)
    assert_same_calls(scm.io.open(store)[[9, 12, 0, 4]], expected[[9, 12, 0, 4]])
    assert snapshot(store) == before


def test_cells_are_added_and_read_only_once(cells, store, n_loaded):
    files = sorted(cells.iterdir())
    early = scm.io.read(files[:5], store=store)
    assert scm.io.read(files[3:], store=store).n_obs == 9
    assert len(n_loaded) == 12
    assert_same_calls(scm.io.open(store), scm.io.read(cells))
    assert_same_calls(early, scm.io.read(files[:5]))


def test_a_changed_file_is_noticed_and_a_touched_one_accepted(cells, store):
    scm.io.read(cells, store=store)
    before = snapshot(store)
    os.utime(cells / "cell03.cov", (0, 0))
    assert scm.io.read(cells, store=store).n_obs == 12
    (cells / "cell03.cov").write_text("chr1\t5\t5\t100\t1\t0\n")
    with pytest.raises(ValueError, match=r"cell03\.cov has changed"):
        scm.io.read(cells, store=store)
    assert snapshot(store) == before


def test_other_options_are_refused(cells, store):
    scm.io.read(cells, store=store)
    with pytest.raises(ValueError, match="same options"):
        scm.io.read(cells, store=store, merge_strands=True)


def test_a_wrong_option_does_not_block_the_right_one(cells, store):
    with pytest.raises(ValueError, match="chr77"), pytest.warns(UserWarning, match="No CG calls"):
        scm.io.read(cells, store=store, chroms="chr77")
    assert_same_calls(scm.io.read(cells, store=store), scm.io.read(cells))


def test_a_finished_store_is_read_again_without_writing(cells, store):
    expected = scm.io.read(cells, store=store)
    with FileLock(store / importing._LOCK):
        assert_same_calls(scm.io.read(cells, store=store), expected)


def test_what_is_not_our_store_is_left_alone(cells, tmp_path):
    zarr.create_group(tmp_path / "other.zarr")
    before = snapshot(tmp_path)
    for path in (cells, cells / "cell00.cov", tmp_path / "other.zarr"):
        with pytest.raises(ValueError, match="not a store"):
            scm.io.read(cells, store=path)
        with pytest.raises(ValueError, match="not a store"):
            scm.io.open(path)
    assert snapshot(tmp_path) == before


def test_a_second_writer_is_refused(cells, store):
    store.mkdir(parents=True)
    with FileLock(store / importing._LOCK), pytest.raises(OSError, match="Another import"):
        scm.io.read(cells, store=store)


@pytest.mark.filterwarnings("ignore:.*flock")
def test_without_flock_a_stale_lock_is_named(cells, store, monkeypatch):
    def unsupported(*_):
        raise OSError(errno.ENOSYS, os.strerror(errno.ENOSYS))

    def fails_to_remove(path, *arguments, unlink=os.unlink, **options):
        if not str(path).endswith(importing._LOCK):
            unlink(path, *arguments, **options)

    monkeypatch.setattr("fcntl.flock", unsupported)
    store.mkdir(parents=True)
    lock = store / importing._LOCK
    lock.write_text("1\nanother-machine\n")
    with monkeypatch.context() as patch:
        patch.setattr(os, "unlink", fails_to_remove)  # some versions of filelock clear it
        with pytest.raises(OSError, match=f"delete {re.escape(str(lock))}"):
            scm.io.read(cells, store=store)
    lock.unlink()
    assert scm.io.read(cells, store=store).n_obs == 12


def test_a_lost_manifest_is_made_again_only_under_the_same_options(cells, store, n_loaded):
    expected = scm.io.read(cells, store=store, chroms="chr1")
    (store / "zarr.json").unlink()
    with pytest.raises(ValueError, match=r"zarr\.json.*is lost"):
        scm.io.open(store)
    with pytest.raises(ValueError, match=r"chroms=.*same options"):
        scm.io.read(cells, store=store)
    n_loaded.clear()
    with pytest.warns(UserWarning, match="made again"):
        scm.io.read(cells, store=store, chroms="chr1")
    assert not n_loaded
    assert_same_calls(scm.io.open(store), expected)


def edit(file, pattern, replacement):
    text, n_made = re.subn(pattern, replacement, json.dumps(json.loads(file.read_text())), count=1)
    assert n_made
    file.write_text(text)
    volume.open_volume.cache_clear()


@pytest.mark.parametrize(
    ("file", "pattern", "replacement"),
    [
        ("batches/*/zarr.json", r'"sample": \[', '"sample": [7'),
        ("batches/*/zarr.json", r'"chr2"', '"chr3"'),
        ("batches/*/zarr.json", r'"n_methylated": ', '"n_methylated": 1'),
        ("batches/*/zarr.json", r'"checksum"', '"checksun"'),
        ("batches/*/zarr.json", r'"options"', '"optiona"'),
        ("batches/*/zarr.json", r'"sample".*', ""),
        ("batches/*/pages/zarr.json", r'"shape": \[\d+', '"shape": [0'),
        ("zarr.json", r'"CG"', '"CH"'),
        ("zarr.json", r'"cells".*', ""),
    ],
)
def test_changed_metadata_is_noticed(cells, store, file, pattern, replacement):
    scm.io.read(cells, store=store)
    edit(next(store.glob(file)), pattern, replacement)
    with pytest.raises((OSError, ValueError), match="damaged"):
        scm.get.sites(scm.io.open(store))


KILLED_IMPORT = """
import os, signal, sys
import scmeth_ad as scm
from scmeth_ad._calls.store import importing

def write_then_die(folder, sources, *rest, write=importing.write_volume):
    write(folder, sources, *rest)
    if sources[-1].name == "cell11":
        os.kill(os.getpid(), signal.SIGKILL)

importing.write_volume = write_then_die
scm.io.read(sys.argv[1], store=sys.argv[2], n_jobs=1)
"""


@pytest.mark.slow
def test_a_killed_import_resumes(cells, store, n_loaded):
    assert subprocess.run([sys.executable, "-c", KILLED_IMPORT, cells, store]).returncode == -signal.SIGKILL
    with pytest.raises(ValueError, match="incomplete"):
        scm.io.open(store)
    with pytest.raises(ValueError, match=r"same options.*give up the \d+ cells"):
        scm.io.read(cells, store=store, chroms="chr1")
    resumed = scm.io.read(cells, store=store)
    assert 0 < len(n_loaded) < 12
    assert_same_calls(resumed, scm.io.read(cells))
    assert not (store / "incoming").exists()


def test_a_full_disk_spoils_nothing(cells, store, monkeypatch):
    files = sorted(cells.iterdir())
    scm.io.read(files[:3], store=store)
    write, room = zarr.storage.LocalStore.set, iter(range(8))

    async def write_while_there_is_room(self, key, value):
        if next(room, None) is None:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        await write(self, key, value)

    with monkeypatch.context() as patch:
        patch.setattr(zarr.storage.LocalStore, "set", write_while_there_is_room)
        with pytest.raises(OSError, match=r"calls\.zarr: No space.*again"):
            scm.io.read(cells, store=store, n_jobs=1)
    with pytest.warns(UserWarning, match="only the 3 earlier cells"):
        assert_same_calls(scm.io.open(store), scm.io.read(files[:3]))
    scm.io.read(cells, store=store)
    assert_same_calls(scm.io.open(store), scm.io.read(cells))


def change_a_byte(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize("array", ["calls", "pages"])
@pytest.mark.parametrize("damage", [os.remove, lambda path: os.truncate(path, 30), change_a_byte])
def test_a_damaged_store_is_not_read_as_zeros(cells, store, array, damage):
    adata = scm.io.read(cells, store=store)
    damage(next(path for path in store.glob(f"batches/*/{array}/c/**/*") if path.is_file()))
    volume.open_volume.cache_clear()  # as in a later process; this one holds the table from before the damage
    with pytest.raises(OSError, match="damaged"):
        scm.pp.window_counts(adata)


def test_newer_formats_are_refused(cells, store):
    adata = scm.io.read(cells, store=store)
    group = zarr.open_group(store)
    assert group.attrs["scmeth_ad_calls"]["format_version"] == 2
    group.attrs["scmeth_ad_calls"] = {"format_version": 3}
    adata.uns["scmeth"]["format_version"] += 1
    for call in (lambda: scm.io.open(store), lambda: scm.pp.window_counts(adata)):
        with pytest.raises(ValueError, match="Upgrade"):
            call()


def test_a_read_that_will_not_fit_is_refused_early(cells, monkeypatch, n_loaded):
    monkeypatch.setattr("scmeth_ad._calls.in_memory._BYTES_PER_CALL", 10**12)
    with pytest.raises(ValueError, match="store="):
        scm.io.read(cells, n_jobs=1)
    assert len(n_loaded) == 1


@pytest.fixture
def saved(cells, store):
    """A file beside its store, and what it should hold."""
    both = scm.io.read(cells, store=store), scm.io.read(cells)
    for adata in both:
        scm.pp.window_counts(adata, size=500, step=250, unit="sites")
        scm.pp.rates(adata)
    subset = [8, 1, 5], np.arange(both[0].n_vars)[::-2]
    scm.io.write(both[0][subset], store.parent / "data.h5ad")
    return store.parent / "data.h5ad", both[1][subset].copy()


def assert_lazy_and_equal(adata, expected):
    for name in ("methylated", "unmethylated", "rate", "weight"):
        assert hasattr(adata.layers[name], "dask")
        np.testing.assert_array_equal(plain.dense(adata.layers[name]), plain.dense(expected.layers[name]))
    np.testing.assert_array_equal(plain.dense(adata.X), expected.X)


def test_a_saved_file_finds_its_store_alone_or_moved_with_it(saved, tmp_path):
    file, expected = saved
    assert not anndata.read_h5ad(file).layers
    assert_lazy_and_equal(scm.io.read_h5ad(shutil.copy(file, tmp_path)), expected)
    assert_lazy_and_equal(scm.io.read_h5ad(file.parent.rename(tmp_path / "moved") / file.name), expected)


def test_a_store_on_another_drive_is_found_by_its_full_path(saved, monkeypatch):
    def as_on_windows(*_):
        raise ValueError("path is on mount 'D:', start on mount 'C:'")

    file, expected = saved
    adata = scm.io.read_h5ad(file)
    with monkeypatch.context() as patch:
        patch.setattr(os.path, "relpath", as_on_windows)
        scm.io.write(adata, file)
    assert_lazy_and_equal(scm.io.read_h5ad(file), expected)


def test_attach_finds_a_moved_or_rebuilt_store(saved, cells, store, tmp_path):
    file, expected = saved
    store.rename(tmp_path / "elsewhere")
    with pytest.warns(UserWarning, match=r"scm\.io\.attach"):
        adata = scm.io.read_h5ad(file)
    for step in (scm.pp.highly_variable_sites, scm.pp.window_counts):
        with pytest.raises((ValueError, OSError), match=r"scm\.io\.attach"):
            step(adata)
    plain.read_cells(plain.random_calls(1), tmp_path / "others", store=tmp_path / "wrong")
    with pytest.raises(ValueError, match="not in the store"):
        scm.io.attach(adata, tmp_path / "wrong")
    scm.io.attach(adata, tmp_path / "elsewhere")
    assert_lazy_and_equal(adata, expected)
    shutil.rmtree(tmp_path / "elsewhere")
    scm.io.read(cells, store=tmp_path / "rebuilt", n_jobs=1)
    scm.io.attach(adata, tmp_path / "rebuilt")
    assert_lazy_and_equal(adata, expected)


def test_a_lazy_layer_that_the_user_changed_is_saved(saved):
    file, expected = saved
    adata = scm.io.read_h5ad(file)
    adata.X = 1 - adata.X
    scm.io.write(adata, file)
    np.testing.assert_array_equal(scm.io.read_h5ad(file).X, 1 - expected.X)


@pytest.mark.parametrize("edit", [{"chrom": "NC_000067.6"}, {"start": lambda var: var["start"] + 1}])
def test_editing_coordinates_does_not_change_the_counts(saved, edit):
    file, expected = saved
    adata = scm.io.read_h5ad(file)
    adata.var = adata.var.assign(**edit)
    np.testing.assert_array_equal(plain.counts(scm.get.pseudobulk(adata)), plain.counts(scm.get.pseudobulk(expected)))
    scm.io.write(adata, file)
    np.testing.assert_array_equal(plain.counts(scm.io.read_h5ad(file)), plain.counts(expected))


def test_plain_write_h5ad_gives_a_whole_file(saved):
    file, expected = saved
    scm.io.read_h5ad(file).write_h5ad(file)
    loaded = anndata.read_h5ad(file)
    np.testing.assert_array_equal(plain.counts(loaded), plain.counts(expected))
    assert_same_calls(loaded, expected)


def test_a_failed_write_keeps_the_old_file(saved):
    file, _ = saved
    before, adata = snapshot(file.parent), scm.io.read_h5ad(file)
    adata.uns["unwritable"] = object()
    with pytest.raises(Exception, match="unwritable"):
        scm.io.write(adata, file)
    assert snapshot(file.parent) == before
