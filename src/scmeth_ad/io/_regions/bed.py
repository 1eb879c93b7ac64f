"""Regions from BED files, from tables with a header, and from DataFrames."""

import re
from collections.abc import Callable, Sequence
from itertools import islice

import numpy as np
import pandas as pd
import polars as pl

from ..._genome.chromosomes import MAX_LENGTH, some_names
from ..._genome.intervals import interval_names
from ..._support.files import FilePath
from .._text.tables import SEPARATORS, SUM_ROWS, as_text, read_lines, split_rows

_BED_COLUMNS = {"chrom": 0, "start": 1, "end": 2, "name": 3, "strand": 5, "block_sizes": 10, "block_starts": 11}
_SPELLINGS = {
    "chrom": ("chrom", "chr", "chromosome", "seqnames", "seqname", "contig"),
    "start": ("start", "chromstart"),
    "end": ("end", "chromend", "stop"),
    "name": ("name", "genename", "gene"),
    "strand": ("strand",),
    "width": ("width",),
    "gene_id": ("geneid",),
    "gene_type": ("genetype",),
    "block_sizes": ("blocksizes",),
    "block_starts": ("blockstarts", "chromstarts"),
}
_STRANDS = {"+": "+", "-": "-", "1": "+", "+1": "+", "-1": "-", "\u2212": "-", ".": ".", "*": ".", "?": ".", "": "."}
_NUMBER = re.compile(r"[-+]?\d[\d.,' \u00a0\u202f]*(e[-+]?\d+)?", re.IGNORECASE)
_NO_ROW = re.compile(r'\s*"?(#|track\s|browser\s)')
_TITLE_LINES = 50

Locate = Callable[[int], str]
"""Says where a row came from, for a message."""


def read_bed(path: FilePath) -> pd.DataFrame:
    """The checked rows of a BED file, or of a table whose header names its columns."""
    lines = read_lines(path)
    first, separator, columns = _layout(lines, path)
    body = ("" if number < first or _NO_ROW.match(line) else line for number, line in enumerate(lines))
    numbers: list[int] = []
    texts: dict[str, list[str]] = {name: [] for name in columns}
    wanted = [(texts[name].append, place) for name, place in columns.items()]
    try:
        for number, fields in split_rows(body, separator, line_breaks=False):
            numbers.append(number)
            for append, place in wanted:
                append(fields[place] if place < len(fields) else "")
    except ValueError as error:
        raise ValueError(f"{path}, {error}") from None
    table = {name: pl.Series(values, dtype=pl.String) for name, values in texts.items()}
    return _checked(table, lambda row: f"{path}, line {numbers[row]}")


def regions_from_frame(frame: pd.DataFrame) -> pd.DataFrame:
    """The checked rows of a DataFrame. Row labels that are text name the regions, unless a column does."""
    columns = _named_columns(frame.columns)
    if columns is None and list(frame.columns[:3]) == [0, 1, 2]:
        columns = {name: place for name, place in _BED_COLUMNS.items() if place in frame.columns}
    if columns is None:
        raise ValueError(f"Regions need the columns chrom, start and end. These have: {some_names(frame.columns, 20)}.")
    table = {name: _trimmed_text(frame.iloc[:, place]) for name, place in columns.items()}
    if "name" not in table and frame.index.inferred_type == "string":
        table["name"] = _trimmed_text(frame.index.to_series())
    return _checked(table, lambda row: f"The regions' row {frame.index[row]}")


def _trimmed_text(values: pd.Series) -> pl.Series:
    if isinstance(values.dtype, np.dtype) and values.dtype.kind in "iu":
        return pl.Series(values.to_numpy()).cast(pl.String)
    return as_text(values).str.strip_chars()


def _named_columns(header: Sequence[object]) -> dict[str, int] | None:
    bare = [re.sub("[^a-z0-9]", "", str(name).lower()) for name in header]
    places = {name: [bare.index(word) for word in words if word in bare] for name, words in _SPELLINGS.items()}
    columns = {name: found[0] for name, found in places.items() if found}
    return columns if {"chrom", "start", "end"} <= set(columns) else None


def _layout(lines: list[str], path: FilePath) -> tuple[int, str, dict[str, int]]:
    """The number of lines above the first region, the separator, and the place of each column."""
    header: tuple[int, str, dict[str, int], int] | None = None
    above: list[int] = []
    for number, line in islice(((n, line) for n, line in enumerate(lines) if line.strip()), 10_000):
        text = line[:10_000].lstrip("# ")
        splits = {sep: fields for sep in SEPARATORS for _, fields in split_rows([text], sep)}
        for separator, fields in splits.items():
            if columns := _named_columns(fields):
                header = number + 1, separator, columns, len(fields)
                break
        else:
            if _NO_ROW.match(line) or not any(re.search(r"\w", field) for field in splits.get(",", [])):
                continue
            if header:
                return _below_header(*header, line, f"{path}, line {number + 1}")
            for separator, fields in splits.items():
                if len(fields) >= 3 and all(map(_NUMBER.fullmatch, fields[1:3])):
                    _refuse_unread_rows(lines, above, separator, path)
                    return number, separator, _BED_COLUMNS
            above.append(number)
            if len(above) > _TITLE_LINES:
                break
    found = f" Line {above[0] + 1} reads {lines[above[0]][:80]!r}." if above else ""
    raise ValueError(f"{path} holds no regions: rows of chrom, start and end as in BED, or a GTF or GFF.{found}")


def _below_header(
    first: int, separator: str, columns: dict[str, int], n_headings: int, row: str, where: str
) -> tuple[int, str, dict[str, int]]:
    """A comment that names the columns need not be separated as they are. R leaves row names without a heading."""
    if "\t" in row and (separator == " " or separator not in row):
        separator = "\t"
    fields = next(split_rows([row], separator))[1]
    start, end = columns["start"], columns["end"]
    numeric = [bool(_NUMBER.fullmatch(field)) for field in fields]
    if end == start + 1 and numeric[start : end + 2] == [False, True, True]:
        columns = {name: place + 1 for name, place in columns.items()}
    elif len(fields) == n_headings + 1 and fields[0].isdecimal() and fields[-1] and all(numeric[start : end + 2]):
        raise ValueError(f"{where} has one column more than the header. If the first holds row names, remove it.")
    elif (start, end) == (1, 2):  # a BED whose header names only its first columns
        columns = {name: place for name, place in _BED_COLUMNS.items() if place >= n_headings} | columns
    return first, separator, columns


def _refuse_unread_rows(lines: list[str], above: list[int], separator: str, path: FilePath) -> None:
    """A title may be passed over, but not a broken region, nor a header whose columns may mean something else."""
    for number in above:
        fields = [field for _, row in split_rows([lines[number]], separator) for field in row if field]
        if len(fields) >= 3 or (len(fields) == 2 and fields[1].isdecimal()):
            raise ValueError(
                f"{path}, line {number + 1}: {lines[number][:80]!r} is neither a region nor a header with chrom, "
                "start and end (0-based and half-open, as in BED). Mend it, or put # before it."
            )


def positions(texts: pl.Series, what: str, locate: Locate) -> np.ndarray:
    """Whole numbers from text, also as `1e+05`, `100000.0` or `100,000`."""
    values = texts.cast(pl.Int64, strict=False)
    if values.null_count():
        grouped = texts.str.contains(r"^\d{1,3}([,' \u00a0\u202f]\d{3})+$")
        plain = texts.str.replace_all(r"\D", "").zip_with(grouped, texts)
        # 1.000 is one or a thousand, depending on the country.
        values = plain.str.replace(r"^[1-9]\d{0,2}\.000$", "?").cast(pl.Float64, strict=False).fill_null(-1)
    numbers = values.to_numpy()
    _refuse(
        ~((numbers >= 0) & (numbers <= MAX_LENGTH) & (numbers == numbers.round())),
        lambda row: f"{locate(row)}: the {what} {texts[row]!r} is not a whole number from 0 to {MAX_LENGTH:,}.",
    )
    return numbers.astype(np.int64)


def _refuse(bad: np.ndarray, message: Callable[[int], str]) -> None:
    if bad.any():
        raise ValueError(message(int(bad.argmax())))


def _checked(table: dict[str, pl.Series], locate: Locate) -> pd.DataFrame:
    chrom = table["chrom"]
    sums = chrom.str.to_lowercase().str.strip_chars_end(":").is_in(SUM_ROWS).to_numpy()
    _refuse(sums, lambda row: f"{locate(row)}: a row of sums is no region. Remove it.")
    start, end = (positions(table[name], name, locate) for name in ("start", "end"))
    _refuse((chrom == "").to_numpy(), lambda row: f"{locate(row)}: the chromosome is missing.")
    _refuse(end < start, lambda row: f"{locate(row)}: the end {end[row]} lies before the start {start[row]}.")
    if "width" in table and (table["width"].cast(pl.Float64, strict=False).to_numpy() == end - start + 1).all():
        start = (start - 1).clip(0)  # Bioconductor's ranges are 1-based and closed, as their widths show
    frame = pd.DataFrame({"chrom": chrom.to_pandas(), "start": start, "end": end})
    given = {name: texts for name, texts in table.items() if not texts.is_in(["", "."]).all()}
    if "name" in given:
        frame["name"] = given["name"].to_pandas()
        if (unnamed := given["name"].is_in(["", "."]).to_numpy()).any():
            frame.loc[unnamed, "name"] = interval_names(frame[unnamed]).to_numpy()
    if "strand" in given:
        strand = given["strand"].replace_strict(_STRANDS, default="")
        # The sixth column of many tables is something else.
        if given["strand"].is_in(["+", "-"]).any() or (strand != "").all():
            _refuse(
                (strand == "").to_numpy(),
                lambda row: f"{locate(row)}: the strand {given['strand'][row]!r} is not +, - or a dot.",
            )
            frame["strand"] = strand.to_pandas()
    for name in ("gene_id", "gene_type", "block_sizes", "block_starts"):
        if name in given:
            frame[name] = given[name].to_pandas()
    return frame
