"""Refusing work that cannot fit in memory, before it is allocated; and reusing memory on a Dask worker."""

import ctypes
import os
import platform
from functools import cache

import psutil

from .cgroups import memory_limits

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from malloc.h


class TooLargeError(ValueError, MemoryError):
    """A result would not fit in memory."""


def available_bytes() -> int:
    """Memory that this process can still take, within a container's or a batch job's limit."""
    process = psutil.Process()
    used = process.memory_info()
    room = [psutil.virtual_memory().available]
    if psutil.LINUX:
        address_space = process.rlimit(psutil.RLIMIT_AS)[0]
        if address_space != psutil.RLIM_INFINITY:
            room.append(address_space - used.vms)
        room += [limit - used.rss for limit in memory_limits()]
    return max(0, min(room))


def fits_in_memory(n_bytes: float) -> bool:
    """Whether so many bytes can be taken, with a tenth to spare."""
    return n_bytes < 2**24 or n_bytes <= 0.9 * available_bytes()


def require_memory(n_bytes: float, what: str, advice: str) -> None:
    """Raise, with advice, if `what` would not fit."""
    if not fits_in_memory(n_bytes):
        raise TooLargeError(
            f"{what} would need about {n_bytes / 1e9:,.1f} GB of memory, "
            f"and {available_bytes() / 1e9:,.1f} GB is free. {advice}"
        )


@cache
def reuse_freed_memory() -> None:
    """Undo the setting by which Dask makes glibc return each freed array to the system. Another value is the user's."""
    if os.environ.get("MALLOC_TRIM_THRESHOLD_") == "65536" and platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 2**25)
        mallopt(_M_TRIM_THRESHOLD, 2**28)
