"""Numbers as people and programs write them: with a decimal point or comma, thousands marks, or an exponent."""

import re
from collections.abc import Callable

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

MISSING = ("", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "<NA>", "#N/A", "#DIV/0!", "#VALUE!", "#NUM!", "#REF!")

_THOUSANDS = {".": "[,' \u00a0\u202f\u2019]", ",": "[.' \u00a0\u202f\u2019]"}
"""The marks between thousands that go with each decimal mark."""
_GRAMMARS = {
    mark: re.compile(
        rf"([-+\u2212]?)(?=[{mark}]?\d)([1-9]\d{{0,2}}(?:{thousands}\d{{3}})+|\d*)([{mark}]\d*)?([eE][-+]?\d+)?",
        re.ASCII,
    )
    for mark, thousands in _THOUSANDS.items()
}
_ONE_OR_A_THOUSAND = r"^[1-9]\d{0,2}\.000$"


def respelled(text: str, decimal_mark: str) -> str | None:
    """The number as Python writes it, or None if the text is no number with this decimal mark."""
    if not (found := _GRAMMARS[decimal_mark].fullmatch(text)):
        return None
    sign, whole, decimal, exponent = found.groups("")
    return sign.replace("\u2212", "-") + re.sub(r"\D", "", whole) + decimal.replace(",", ".") + exponent


def is_number(text: str) -> bool:
    return text.isdecimal() or any(grammar.fullmatch(text) for grammar in _GRAMMARS.values())


def number(text: str, marks: str = ".,") -> float:
    """The value under the first of the decimal marks that gives one, or NaN."""
    if text.isdecimal():
        return float(text)
    return float(next(filter(None, (respelled(text, mark) for mark in marks)), "nan"))


def decimals(texts: pl.Series) -> np.ndarray:
    """Shares and percents, NaN where there is no number. They stay below a thousand, so a comma is a decimal mark."""
    return texts.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False).to_numpy()


def whole_numbers(texts: pl.Series) -> np.ndarray:
    """Positions and counts as floats, NaN where there is no number or where `1.000` may be one or a thousand.

    The column has one decimal mark: that which makes more of its values whole numbers.
    """
    values = texts.cast(pl.Float64, strict=False)
    doubtful = texts.str.contains(_ONE_OR_A_THOUSAND)
    if not values.null_count() and not doubtful.any():
        return values.to_numpy()
    by_point, by_comma = (_each(texts, lambda text, mark=mark: number(text, mark)) for mark in ".,")  # type: ignore[misc]
    lead = int((by_point % 1 == 0).sum() - (by_comma % 1 == 0).sum())
    return by_comma if lead < 0 else by_point if lead > 0 else np.where(doubtful.to_numpy(), np.nan, by_point)


def _each(texts: pl.Series, read: Callable[[str], float]) -> np.ndarray:
    """Plain digits are left to polars; each other spelling is read once."""
    values = texts.cast(pl.Int64, strict=False).cast(pl.Float64)
    others = texts.filter(values.is_null()).unique().to_list()
    found = texts.replace_strict(others, [read(text) for text in others], default=None, return_dtype=pl.Float64)
    return np.nan_to_num(values.fill_null(found).to_numpy(), nan=np.nan)


def as_text(values: pd.Series) -> pl.Series:
    """Any column as text, which is empty where a value is missing."""
    return pl.Series(pa.array(values.astype("string[pyarrow]"))).fill_null("")
