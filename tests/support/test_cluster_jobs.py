"""Quotas, logs and read-only installations."""

import errno
import io
import os
import subprocess
import sys

import psutil
import pytest
from numba.core.caching import IndexDataCacheFile

from scmeth_ad._support import cgroups
from scmeth_ad._support.jit import kernel
from scmeth_ad._support.memory import available_bytes
from scmeth_ad._support.parallel import map_ordered, n_threads

LIMIT = 2**40
V1 = "4:memory:/slurm/job/step\n3:cpu,cpuacct:/slurm/job/step\n2:cpuset:/\n0::/\n"


def version_1(group):
    return {
        f"memory/{group}/memory.limit_in_bytes": LIMIT,
        f"cpu,cpuacct/{group}/cpu.cfs_quota_us": 150_000,
        f"cpu,cpuacct/{group}/cpu.cfs_period_us": 100_000,
    }


UNLIMITED_STEP = {
    "memory/slurm/job/step/memory.limit_in_bytes": 2**63 - 4096,
    "cpu,cpuacct/slurm/job/step/cpu.cfs_quota_us": -1,
    "cpu,cpuacct/slurm/job/step/cpu.cfs_period_us": 100_000,
}
VERSION_2 = {
    "job/memory.max": LIMIT,
    "job/cpu.max": "150000 100000",
    "job/step/memory.max": "max",
    "job/step/cpu.max": "max 100000",
}


@pytest.mark.skipif(not psutil.LINUX, reason="cgroups are Linux's")
@pytest.mark.parametrize(
    ("memberships", "files"),
    [(V1, version_1("slurm/job") | UNLIMITED_STEP), (V1, version_1(".")), ("0::/job/step\n", VERSION_2)],
    ids=["version 1", "container", "version 2"],
)
def test_a_jobs_limits_hold(tmp_path, monkeypatch, memberships, files):
    for name, value in {**files, "own": memberships}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{value}".rstrip() + "\n")
    monkeypatch.setattr(cgroups, "_TREE", tmp_path)
    monkeypatch.setattr(cgroups, "_MEMBERSHIPS", tmp_path / "own")
    monkeypatch.setattr("dask.system.cpu_count", lambda: 128)
    machine = psutil.virtual_memory()._replace(available=4 * LIMIT)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: machine)
    assert n_threads(None) == 2
    assert 0.9 * LIMIT < available_bytes() < LIMIT


@pytest.mark.parametrize(
    ("members", "shown"),
    [({}, False), ({"isatty": lambda _: True}, True), ({"__module__": "ipykernel.iostream"}, True)],
)
def test_progress_shows_only_in_a_terminal_or_notebook(monkeypatch, members, shown):
    monkeypatch.setattr(sys, "stderr", type("Stream", (io.StringIO,), members)())
    assert list(map_ordered(abs, [-1, -2], progress="Working", progress_delay=0)) == [1, 2]
    assert ("Working" in sys.stderr.getvalue()) == shown


READ_ONLY = """
import os, sys, tempfile
from numba.core.caching import _CacheLocator

def only_the_temporary_folder(locator, ensure=_CacheLocator.ensure_cache_path):
    if not locator.get_cache_path().startswith(os.environ["TMPDIR"]):
        raise PermissionError
    ensure(locator)

_CacheLocator.ensure_cache_path = only_the_temporary_folder
if sys.argv[1] == "nothing":
    tempfile.tempdir = os.devnull
import numba
from scmeth_ad._support.jit import kernel

print(kernel(lambda: 1)(), kernel(lambda: 2)())
if sys.argv[1] == "tmp":
    numba.njit(cache=True)(lambda: 3)()  # as scanpy does
"""


@pytest.mark.parametrize("writable", ["tmp", "nothing"])
def test_kernels_run_in_a_read_only_installation(tmp_path, writable):
    (tmp_path / "script.py").write_text(READ_ONLY)
    (tmp_path / "tmp").mkdir()
    environment = os.environ | {"TMPDIR": str(tmp_path / "tmp")}
    done = subprocess.run([sys.executable, tmp_path / "script.py", writable], env=environment, capture_output=True)
    assert (done.returncode, done.stdout) == (0, b"1 2\n"), done.stderr
    assert not list((tmp_path / "tmp").iterdir())


def test_kernels_are_cached_but_run_on_a_full_disk(tmp_path, monkeypatch):
    def one():
        return 1

    def no_room(*_):
        raise OSError(errno.EDQUOT, "")

    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))
    with monkeypatch.context() as patch:
        patch.setattr(IndexDataCacheFile, "save", no_room)
        assert kernel(one)() == 1
    assert kernel(one)() == (again := kernel(one))() == 1
    assert again.stats.cache_hits
