"""The limits that Linux sets for a container or a batch job, in cgroups of version 1 or 2.

Dask reads those of a container, at the top of the tree. A scheduler such as Slurm puts a job further down.
"""

import math
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_TREE = Path("/sys/fs/cgroup")
_MEMBERSHIPS = Path("/proc/self/cgroup")


def memory_limits() -> list[int]:
    """In bytes."""
    return [limit for (limit,) in _numbers("memory", ["memory.limit_in_bytes"], ["memory.max"])]


def cpu_limits() -> list[int]:
    """In cores, rounded up."""
    quotas = _numbers("cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"], ["cpu.max"])
    return [math.ceil(quota / period) for quota, period in quotas if quota > 0]


def _numbers(controller: str, version_1: list[str], version_2: list[str]) -> Iterator[list[int]]:
    """What these files hold, for the process's group and each above it."""
    with suppress(OSError):
        for line in _MEMBERSHIPS.read_text().splitlines():
            _, controllers, own = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                for group in (path := Path(own.lstrip("/")), *path.parents):
                    files = (_TREE / controllers / group / name for name in (version_1 if controllers else version_2))
                    with suppress(OSError, ValueError):  # no such file, or the word "max"
                        yield [int(word) for file in files for word in file.read_text().split()]
