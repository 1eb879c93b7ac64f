"""A sample sheet's file, as a table of text."""

import re

import pandas as pd

from ..._support.files import FilePath
from .._text import FileFault, find_separator, naming_faults, read_lines, split_rows
from .finding import CellFinder, composed, heading_rank

_SNIFFED_LINES = 200


def read_sheet(path: FilePath, cells: CellFinder) -> pd.DataFrame:
    """The rows as text, below the header."""
    lines = ["" if line.startswith("sep=") else composed(line) for line in read_lines(path)]

    def names_a_cell(fields: list[str]) -> bool:
        # What follows a file's name passes for its suffix, so the field must not hold the rest of the line.
        return any(cells.find(field) and not re.search(r"\.[A-Za-z].*[\t;,|]", field) for field in fields)

    with naming_faults(path):
        separator = find_separator(lines[:_SNIFFED_LINES], names_a_cell)
        rows = list(split_rows(lines, separator))
        header, n_above = _header([fields for _, fields in rows], cells)
        body = rows[n_above:]
        if not body:
            raise FileFault("a sample sheet needs a header that names its columns, and a row for each cell.")
        widths = [len(fields) for _, fields in body]
        if header[0] and max(widths) == len(header) + 1 and 2 * widths.count(len(header) + 1) > len(body):
            header = _with_row_names(header, [fields for _, fields in body], cells)
        for number, fields in body:
            if len(fields) > len(header) or any("\n" in f and f.count(separator) >= len(header) - 1 for f in fields):
                raise FileFault(
                    f"the row does not fit the header's {len(header)} columns. Give each column a heading, put values "
                    f"that hold {separator!r} between quotes, and close every quote.",
                    number,
                )
    padded = [fields + [""] * (len(header) - len(fields)) for _, fields in body]
    return pd.DataFrame(padded, columns=[header[0].lstrip("# "), *header[1:]], dtype=object)


def _with_row_names(header: list[str], body: list[list[str]], cells: CellFinder) -> list[str]:
    """R leaves row names without a heading. But where `cell` heads the cells, it is the last heading that lacks."""
    if heading_rank(header[0]) and not any(cells.find(fields[1]) for fields in body if len(fields) > 1):
        return header
    return ["", *header]


def _header(rows: list[list[str]], cells: CellFinder) -> tuple[list[str], int]:
    """The headings, and the number of rows that lie above the cells."""
    first_cell = next((n for n, fields in enumerate(rows) if any(map(cells.find, fields))), len(rows))
    if first_cell == len(rows):
        top = _header_row(rows) if rows else 0
        return rows[top] if rows else [], top + 1
    key = next(place for place, field in enumerate(rows[first_cell]) if cells.find(field))
    if first_cell:
        top = _header_row(rows[:first_cell])
        if _is_header(rows[top], rows[top + 1 :], key):
            return rows[top], top + 1
    width = max(map(len, rows[first_cell:]))
    others = ["group"] * 2 if width == 2 else [f"column_{place + 1}" for place in range(width)]
    return [*others[:key], "cell", *others[key + 1 :]], first_cell


def _header_row(rows: list[list[str]]) -> int:
    """Which of the rows above the first known cell is the header. Before it are titles, and after it other cells."""
    filled = [sum(map(bool, fields)) for fields in rows]
    # A title has fewer entries than the header, which may leave the column of names without a heading.
    full = [n for n, count in enumerate(filled) if count >= max(filled) - (count > 1 or not rows[n][0])]
    plain = [n for n in full if not rows[n][0].startswith("#")]
    return next(iter([n for n in full if any(map(heading_rank, rows[n]))] or plain), full[-1])


def _is_header(row: list[str], below: list[list[str]], key: int) -> bool:
    """Whether a row that names no known cell is a header, and not the row of a cell that was filtered out."""
    if any(map(heading_rank, row)) or len(row) <= key or not row[key]:
        return True

    def shape(name: str) -> str:
        return re.sub(r"[A-P]?\d+|[ACGT]{4,}", "#", name)

    alike = [fields for fields in below if len(fields) == len(row)]
    named_alike = any(shape(fields[key]) == shape(row[key]) != row[key] for fields in alike)
    repeated = any(a == b != "" for fields in alike if fields != row for a, b in zip(fields, row, strict=True))
    return not (named_alike or repeated)
