"""Descriptions of the parameters that many functions share."""

import re
from collections.abc import Callable
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])

_SHARED = {
    "ax": "Axes to draw in.",
    "copy": "Return a new AnnData, and leave `adata` as it is.",
    "n_jobs": "Threads; by default all usable cores.",
    "rng": "Seed or generator.",
    "show": "Show the figure. By default it is shown in a notebook or a window.",
}


def documented(function: Function) -> Function:
    """Expand each line such as `$n_jobs` in the docstring to that parameter's entry."""
    function.__doc__ = re.sub(
        r"^( *)\$(\w+)$",
        lambda line: f"{line[1]}{line[2]}\n{line[1]}    {_SHARED[line[2]]}",
        function.__doc__ or "",
        flags=re.MULTILINE,
    )
    return function
