"""The one way that kernels are compiled."""

import atexit
import os
import shutil
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any, TypeVar

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

from .imports import collector_paused

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile on first use, keep the result on disk if that can be, and release the GIL for other threads."""
    compiled = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True)(function)
    compiled.compile = collector_paused()(compiled.compile)
    try:
        compiled._cache = _OptionalCache(function)
    except RuntimeError:  # neither the installation nor the home folder is writable
        _lend_cache_folder()
    return compiled


class _OptionalCache(FunctionCache):
    """What `cache=True` gives, except that loading is quicker, and a full disk costs time and not the run."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Numba would first import all that it can compile, with scipy.linalg.
        # Compiled code needs only the runtime, unless it hashes text, which no kernel may.
        rtsys.initialize(context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):
            super().save_overload(signature, compiled)


@cache
def _lend_cache_folder() -> None:
    """For this run only. Without one, scanpy and UMAP cannot even be imported."""
    with suppress(OSError):
        folder = tempfile.mkdtemp(prefix="scmeth_ad-numba-")
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
        os.environ["NUMBA_CACHE_DIR"] = numba.config.CACHE_DIR = folder
