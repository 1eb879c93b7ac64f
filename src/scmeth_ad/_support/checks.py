"""Checks of arguments, and the error for data that cannot support a step."""

from collections.abc import Collection
from numbers import Real


class TooLittleDataError(ValueError):
    """The request is sound, but the cells or calls are too few for it. Only this lets `scmeth run` skip a step."""


def check_choice(name: str, value: object, choices: Collection[object]) -> None:
    """Raise unless the value is one of the choices."""
    if value not in list(choices):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")


def whole_number(name: str, value: object, *, minimum: int = 1, maximum: int | None = None) -> int:
    """Return the value as an int; 1e5 is accepted, as people type it."""
    if isinstance(value, Real) and not isinstance(value, bool) and float(value).is_integer():
        number = int(float(value))
        if number >= minimum and (maximum is None or number <= maximum):
            return number
    bounds = f"of at least {minimum:,}" if maximum is None else f"from {minimum:,} to {maximum:,}"
    raise ValueError(f"{name} must be a whole number {bounds}, not {value!r}.")


def check_key(name: str, value: object) -> None:
    """Raise unless the value can name slots in an h5ad file."""
    if not (isinstance(value, str) and value and "/" not in value):
        raise ValueError(f"{name} must be a name without a '/', not {value!r}.")


def check_probability(name: str, value: object) -> None:
    """Raise unless the value lies strictly between 0 and 1."""
    if not (isinstance(value, Real) and 0 < float(value) < 1):
        raise ValueError(f"{name} must lie between 0 and 1, not {value!r}.")
