"""Importing the libraries quickly."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import lazy_loader

_MANY_OBJECTS = 50_000


@contextmanager
def collector_paused() -> Iterator[None]:
    """For short work that makes many lasting objects. Collecting takes a fifth of importing, and of compiling."""
    if was_enabled := gc.isenabled():  # only the thread that will enable it again may disable it
        gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            if gc.get_count()[0] > _MANY_OBJECTS and not gc.get_freeze_count():
                # This moves them to the oldest generation, where they would arrive after two scans.
                gc.freeze()
                gc.unfreeze()
            gc.enable()


def attach_stub(package: str, file: str) -> tuple[Callable[[str], Any], Callable[[], list[str]], list[str]]:
    """`__getattr__`, `__dir__` and `__all__` of a package whose names, listed in its stub, load on first use."""
    load, list_names, names = lazy_loader.attach_stub(package, file)
    return collector_paused()(load), list_names, names
