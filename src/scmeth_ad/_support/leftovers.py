"""Temporary files that say whose they are, so that a later run can remove those of a killed one.

Locks would not do: on many cluster file systems they hold only within one machine.
"""

import os
import platform
import re
import secrets
import time
import zlib
from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil

_NAME = re.compile(r"\.scmeth_ad-(?P<machine>[0-9a-f]{8})-(?P<process>\d{1,9})-[0-9a-f]{8}")
_ABANDONED_AFTER = 24 * 3600  # seconds
_NAMES_PER_WRITE = 1000
_writes_to_skip: Counter[Path] = Counter()


def temporary_name() -> str:
    """A new hidden name."""
    return f".scmeth_ad-{_machine()}-{os.getpid()}-{secrets.token_hex(4)}"


def remove_leftovers(folder: Path) -> None:
    """Remove temporary files whose process is gone or, as that is unknown for other machines, that are a day old."""
    if _writes_to_skip[folder]:  # keeps the time to fill a folder linear in its files
        _writes_to_skip[folder] -= 1
        return
    with suppress(OSError):
        names = os.listdir(folder)  # noqa: PTH208
        _writes_to_skip[folder] = len(names) // _NAMES_PER_WRITE
        for found in filter(None, map(_NAME.match, names)):
            with suppress(OSError):  # finished since, or another user's
                path = folder / found.string
                killed = found["machine"] == _machine() and not psutil.pid_exists(int(found["process"]))
                if killed or time.time() - path.stat().st_mtime > _ABANDONED_AFTER:
                    path.unlink()


def _machine() -> str:
    """Within what a process's number holds. A container may have numbers of its own under its host's name."""
    return f"{zlib.crc32(os.fsencode(platform.node() + _process_space())):08x}"


def _process_space() -> str:
    link = Path("/proc/self/ns/pid")
    return str(link.readlink()) if link.is_symlink() else ""
