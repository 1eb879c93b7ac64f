"""The text of the tables that users bring: regions, genes and sample sheets."""

import csv
from collections.abc import Iterable, Iterator
from pathlib import Path

import pandas as pd
import polars as pl
import pyarrow as pa
from isal import igzip, isal_zlib

from ..._support.files import FilePath

SUM_ROWS = ("total", "totals", "sum", "grand total")
SEPARATORS = "\t,;| "
BLOCK_CHARACTERS = 2**22
"""Text that is read at a time, and the longest line."""


def line_blocks(path: FilePath) -> Iterator[list[str]]:
    """The lines of a plain or gzip file of UTF-8 text, many at a time and without their ends."""
    file = Path(path).expanduser()
    with file.open("rb") as raw:
        opener = igzip.open if raw.read(2) == b"\x1f\x8b" else open
    try:
        with opener(file, "rt", encoding="utf-8-sig") as text:
            rest = ""
            while block := text.read(BLOCK_CHARACTERS):
                if "\0" in block:
                    raise UnicodeError
                *lines, rest = (rest + block).split("\n")
                if len(rest) >= BLOCK_CHARACTERS:
                    raise ValueError(f"{path} is not a table: it has a line of over {BLOCK_CHARACTERS:,} characters.")
                if lines:
                    yield lines
            yield [rest]
    except UnicodeError:
        raise ValueError(f"{path} is not UTF-8 text. Save it as UTF-8 text, plain or gzip, and try again.") from None
    except (EOFError, igzip.BadGzipFile, isal_zlib.error) as error:  # type: ignore[misc]
        raise OSError(f"{path} is a damaged or truncated gzip file ({error}). Fetch it again.") from None


def read_lines(path: FilePath) -> list[str]:
    """All lines of a file."""
    return [line for block in line_blocks(path) for line in block]


def split_rows(lines: Iterable[str], separator: str, *, line_breaks: bool = True) -> Iterator[tuple[int, list[str]]]:
    """The line number and the trimmed fields of each row with any text. Quotes are read as a spreadsheet does."""
    trimmed = map(str.strip, lines) if separator == " " else lines
    reader = csv.reader((line + "\n" for line in trimmed), delimiter=separator, skipinitialspace=True)
    number = 1
    try:
        for row in reader:
            if reader.line_num > number and not line_breaks:
                raise csv.Error("a value runs on into the next line")
            if any(fields := [field.strip() for field in row]):
                yield number, fields
            number = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(f"line {number}: {error}. Look for a quote that is never closed.") from None


def as_text(values: pd.Series) -> pl.Series:
    """Any column as text, which is empty where a value is missing."""
    return pl.Series(pa.array(values.astype("string[pyarrow]"))).fill_null("")
