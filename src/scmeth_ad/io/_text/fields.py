"""Lines as fields: which separator a table has, and its rows."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator

from .files import FileFault
from .numbers import is_number

WHITESPACE = " "
COMMENT = r"^\s*\W?(?:#|track\s|browser\s|sep=)"
SUM_ROWS = ("total", "totals", "sum", "grand total")

_SEPARATORS = ("\t", ";", ",", "|", WHITESPACE)  # in order of trust: the later ones also occur inside values
_TABS_THEN_SPACES = re.compile(r"\t(?:[\d.]+ ){8}\d")  # as older modkit writes


def heading_key(heading: object) -> str:
    """A heading's letters and digits in lower case, by which it is recognised."""
    return re.sub("[^a-z0-9]", "", str(heading).lower())


def _n_numbers(fields: list[str]) -> int:
    return sum(map(is_number, fields))


def find_separator(lines: Iterable[str], n_expected: Callable[[list[str]], int] = _n_numbers) -> str:
    """The separator that, in most lines, sets free the most values of the kind that the table must hold.

    Lines without such values count only if no line has any.
    """
    sure: Counter[str] = Counter()
    unsure: Counter[str] = Counter()
    for line in lines:
        scores: dict[str, int] = {}
        for separator in (WHITESPACE,) if _TABS_THEN_SPACES.search(line) else _SEPARATORS:
            if separator in line and not scores.get("\t"):
                scores[separator] = n_expected(split_fields(line, separator))
        if scores:
            best = max(scores, key=scores.__getitem__)
            (sure if scores[best] else unsure)[best] += 1
        if sure["\t"] == 3:  # no title has tabs between such values
            return "\t"
    return max(_SEPARATORS, key=(sure or unsure).__getitem__)


def split_fields(line: str, separator: str) -> list[str]:
    """One line's values, without padding, quotes, or empty columns at the end."""
    if '"' in line:
        try:
            return next(split_rows([line], separator), (0, []))[1]
        except FileFault:
            pass  # the line is only looked at here; whoever reads the rows names the fault
    return _trimmed(line.split(None if separator == WHITESPACE else separator))


def _trimmed(row: list[str]) -> list[str]:
    fields = list(map(str.strip, row))
    while fields and not fields[-1]:
        fields.pop()
    return fields


def split_rows(lines: Iterable[str], separator: str, *, line_breaks: bool = True) -> Iterator[tuple[int, list[str]]]:
    """The line number and the fields of each row with any text. Quotes are read as a spreadsheet does."""
    if separator == WHITESPACE:
        lines = (line.replace("\t", " ").strip() for line in lines)
    reader = csv.reader((line + "\n" for line in lines), delimiter=separator, skipinitialspace=True)
    number = 1
    try:
        for row in reader:
            if reader.line_num > number and not line_breaks:
                raise csv.Error("a value runs on into the next line")
            if fields := _trimmed(row):
                yield number, fields
            number = reader.line_num + 1
    except csv.Error as error:
        raise FileFault(f"{error}. Look for a quote that is never closed.", number) from None
