"""Polars' threads do not survive a fork, and a child that waits for them waits for ever."""

import os
import re
import sys
from pathlib import Path

_POOL_THREAD = re.compile(r"polars-\d|async-executor|tokio")
_parent_has_pool = _pool_is_lost = False


def _look_for_pool() -> None:
    global _parent_has_pool
    try:
        threads = Path("/proc/self/task").iterdir() if "polars" in sys.modules else ()
        _parent_has_pool = any(_POOL_THREAD.match((thread / "comm").read_text()) for thread in threads)
    except OSError:  # only Linux lists the threads
        _parent_has_pool = True


def _note_loss() -> None:
    global _pool_is_lost
    _pool_is_lost = _pool_is_lost or _parent_has_pool


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_look_for_pool, after_in_child=_note_loss)


def check_not_forked() -> None:
    """Raise where polars would hang."""
    if _pool_is_lost:
        raise RuntimeError(
            "This process was forked from one that had used polars, which parses the files and cannot run after a "
            "fork. Start workers with 'spawn', as in multiprocessing.get_context('spawn').Pool(), or read in the "
            "main process: scm.io.read already uses every core."
        )
