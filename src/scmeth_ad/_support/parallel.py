"""Running a function over items: on threads, or on the workers of an open Dask client."""

import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any, TextIO, TypeVar

from tqdm import tqdm

from .cgroups import cpu_limits
from .checks import whole_number
from .memory import reuse_freed_memory

Item = TypeVar("Item")
Result = TypeVar("Result")


def n_threads(n_jobs: int | None) -> int:
    """Resolve `n_jobs`: None and -1 mean all usable cores, within a container's or a batch job's quota."""
    if n_jobs is not None and n_jobs != -1:
        return whole_number("n_jobs", n_jobs)
    from dask.system import cpu_count

    return min([cpu_count(), *cpu_limits()])


def open_client() -> Any:
    """The Dask client that the user opened, or None. Work that already runs on a worker stays there."""
    distributed = sys.modules.get("distributed")
    if distributed is not None and not hasattr(distributed.utils.thread_state, "execution_state"):
        with suppress(ValueError):
            return distributed.client.default_client()
    return None


def n_workers(n_jobs: int | None) -> int:
    """How many tasks run at once: on the open client if there is one, or else on threads."""
    client = open_client()
    return max(1, sum(client.nthreads().values())) if client else n_threads(n_jobs)


def map_ordered(
    function: Callable[[Item], Result],
    items: Sequence[Item],
    *,
    n_jobs: int | None = None,
    cluster: bool = False,
    progress: str | None = None,
    progress_delay: float = 2.0,
) -> Iterator[Result]:
    """Yield `function(item)` in the items' order, with only a few results waiting at a time.

    With `cluster`, an open Dask client runs the tasks, so `function` and the items must pickle.
    `progress` labels a bar that appears after `progress_delay` seconds, in a terminal or a notebook.
    """
    client = open_client() if cluster else None
    width = n_threads(n_jobs)
    hidden = progress is None or not _is_watched(sys.stderr)
    with (
        ThreadPoolExecutor(width) as pool,
        tqdm(total=len(items), desc=progress, disable=hidden, delay=progress_delay, leave=False) as bar,
    ):
        if client:
            # The function holds what all tasks share, so each worker gets it once.
            shared = client.submit(_unchanged, function, pure=False)
            results = _in_order(partial(client.submit, _call, pure=False), shared, items, 2 * n_workers(n_jobs) + 16)
        elif width > 1 and len(items) > 1:
            results = _in_order(pool.submit, function, items, 2 * width)
        else:
            results = (function(item) for item in items)
        for result in results:
            bar.update()
            yield result


def _is_watched(stream: TextIO | None) -> bool:
    """Whether it is a terminal or a notebook. In a log, each state of a bar would stay."""
    return stream is not None and (stream.isatty() or type(stream).__module__.startswith(("ipykernel", "marimo")))


def _unchanged(function: Callable[[Item], Result]) -> Callable[[Item], Result]:
    return function


def _call(function: Callable[[Item], Result], item: Item) -> Result:
    reuse_freed_memory()
    return function(item)


def _in_order(
    submit: Callable[..., Any], function: Callable[[Item], Result], items: Sequence[Item], ahead: int
) -> Iterator[Result]:
    waiting: deque[Any] = deque()
    try:
        for item in items:
            waiting.append(submit(function, item))
            if len(waiting) > ahead:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        for future in waiting:
            future.cancel()
