"""Checks of the arguments that describe a design."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike, NDArray


def check_range(lowest: float, highest: float, /, **values: float) -> None:
    for name, value in values.items():
        if not lowest <= value <= highest:
            raise ValueError(f"`{name}` must be between {lowest} and {highest}, not {value}.")


def one_or_each(name: str, values: ArrayLike, n: int, what: str, *, highest: float) -> NDArray[np.float64]:
    """Return `n` numbers from one number for all, or from one for each."""
    array = np.asarray(values)
    if array.dtype.kind not in "iuf" or array.shape not in ((), (n,)) or not np.all((array >= 0) & (array <= highest)):
        raise ValueError(
            f"`{name}` needs one number between 0 and {highest}, or a list with one for each {what} ({n}), "
            f"not {values!r}."
        )
    return np.full(n, array, dtype=np.float64)


def low_and_high(name: str, value: ArrayLike, lowest: float, highest: float) -> tuple[float, float]:
    """Return the ends of a range, from one number or two."""
    array = np.asarray(value)
    if (
        array.dtype.kind not in "iuf"
        or array.shape not in ((), (2,))
        or not np.all((array >= lowest) & (array <= highest))
    ):
        raise ValueError(f"`{name}` needs a number between {lowest} and {highest}, or a pair of them, not {value!r}.")
    return float(array.min()), float(array.max())
