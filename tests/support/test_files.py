import errno
import os
import signal
import subprocess
import sys
import time

import pytest

from scmeth_ad._support import leftovers
from scmeth_ad._support.files import written_whole


def write(path, text="new"):
    with written_whole(path) as temporary:
        mode_while_written = temporary.stat().st_mode & 0o777
        temporary.write_text(text)
    return mode_while_written


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o664])
def test_a_replaced_file_keeps_its_permissions(tmp_path, mode):
    (tmp_path / "plain").touch()
    write(path := tmp_path / "a.txt", "old")
    assert path.stat().st_mode == (tmp_path / "plain").stat().st_mode
    path.chmod(mode)
    os.utime(path, (0, 0))
    assert write(path) == path.stat().st_mode & 0o777 == mode
    assert path.read_text() == "new"
    assert path.stat().st_mtime > 0


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can make a file of any group")
def test_rights_do_not_pass_to_another_group(tmp_path, monkeypatch):
    write(path := tmp_path / "a.txt")
    os.chown(path, 1234, 5678)
    path.chmod(0o640)
    write(path)
    assert (path.stat().st_uid, path.stat().st_gid) == (1234, 5678)
    monkeypatch.setattr(os, "chown", lambda *_: None)
    assert write(path) == 0o600


def test_only_ordinary_writable_files_are_replaced(tmp_path, monkeypatch):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(PermissionError, match="no ordinary file"):
        write(tmp_path / "pipe")
    write(tmp_path / "a.txt", "old")
    monkeypatch.setattr(os, "access", lambda *_: False)  # root may write anything
    with pytest.raises(PermissionError, match="read-only"):
        write(tmp_path / "a.txt")


def test_a_full_disk_is_told_by_the_files_own_name(tmp_path):
    with pytest.raises(OSError, match=r"a\.txt: No space"), written_whole(tmp_path / "a.txt"):
        raise OSError(errno.ENOSPC, "")
    assert not list(tmp_path.iterdir())


KILLED = """
import os, signal, sys
from scmeth_ad._support.files import written_whole
with written_whole(sys.argv[1]):
    os.kill(os.getpid(), signal.SIGKILL)
"""


def test_a_later_write_clears_up_after_a_killed_one_but_not_a_running_one(tmp_path):
    (tmp_path / ".mine").touch()
    with written_whole(tmp_path / "running") as running:
        assert subprocess.run([sys.executable, "-c", KILLED, tmp_path / "killed"]).returncode == -signal.SIGKILL
        assert len(list(tmp_path.iterdir())) == 3
        write(tmp_path / "later")
        assert {path.name for path in tmp_path.iterdir()} == {".mine", "later", running.name}


def test_another_machines_files_get_a_day(tmp_path):
    recent, old = (tmp_path / f".scmeth_ad-00000000-999999999-0000000{n}.h5ad" for n in range(2))
    for path, hours in ((recent, 20), (old, 25)):
        path.touch()
        os.utime(path, (time.time() - hours * 3600,) * 2)
    write(tmp_path / "later")
    assert (recent.exists(), old.exists()) == (True, False)


def test_filling_a_folder_lists_it_seldom(tmp_path, monkeypatch):
    listed, listdir = [], os.listdir
    monkeypatch.setattr(leftovers, "_NAMES_PER_WRITE", 5)
    monkeypatch.setattr(os, "listdir", lambda folder: listed.extend(names := listdir(folder)) or names)
    for number in range(300):
        write(tmp_path / str(number))
    assert len(listed) < 300 * 7
