"""Regions from BED files, from tables with a header, and from DataFrames."""

import re
from collections.abc import Callable

import numpy as np
import pandas as pd
import polars as pl

from ..._genome.chromosomes import MAX_LENGTH, some_names
from ..._genome.intervals import interval_names
from ..._support.files import FilePath
from .._text import COMMENT, SUM_ROWS, as_text, naming_faults, read_lines, split_rows, whole_numbers
from .layout import bed_columns, find_layout, named_columns

BLOCKS = ("block_sizes", "block_starts", "exon_starts", "exon_ends")
"""The columns that give a gene's exons, as text."""
_STRANDS = {"+": "+", "-": "-", "1": "+", "+1": "+", "-1": "-", "\u2212": "-", ".": ".", "*": ".", "?": ".", "": "."}
_COMMENT = re.compile(COMMENT)

Locate = Callable[[int], str]
"""Says where a row came from, for a message."""


def read_bed(path: FilePath) -> pd.DataFrame:
    """The checked rows of a BED file, or of a table whose header names its columns."""
    lines = read_lines(path)
    numbers: list[int] = []
    with naming_faults(path):
        layout = find_layout(lines)
        above = set(lines[: layout.n_above])  # files that were joined repeat their header
        body = ("" if line in above or _COMMENT.match(line) else line for line in lines)
        texts: dict[str, list[str]] = {name: [] for name in layout.columns}
        wanted = [(texts[name].append, place) for name, place in layout.columns.items()]
        for number, fields in split_rows(body, layout.separator, line_breaks=False):
            numbers.append(number)
            for append, place in wanted:
                append(fields[place] if place < len(fields) else "")
    table = {name: pl.Series(values, dtype=pl.String) for name, values in texts.items()}
    return _checked(table, lambda row: f"{path}, line {numbers[row]}", layout.one_based)


def regions_from_frame(frame: pd.DataFrame) -> pd.DataFrame:
    """The checked rows of a DataFrame. Row labels that are text name the regions, unless a column does."""
    columns = named_columns(frame.columns)
    if columns is None and list(frame.columns[:3]) == [0, 1, 2]:
        places = bed_columns(frame[3].head(100).astype(str).tolist() if 3 in frame.columns else [])
        columns = {name: place for name, place in places.items() if place in frame.columns}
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


def positions(texts: pl.Series, what: str, locate: Locate) -> np.ndarray:
    """Whole numbers from text, also as `1e+05`, `100000.0` or `100,000`."""
    numbers = whole_numbers(texts)
    _refuse(
        ~((numbers >= 0) & (numbers <= MAX_LENGTH) & (numbers == numbers.round())),
        lambda row: f"{locate(row)}: the {what} {texts[row]!r} is not a whole number from 0 to {MAX_LENGTH:,}.",
    )
    return numbers.astype(np.int64)


def _refuse(bad: np.ndarray, message: Callable[[int], str]) -> None:
    if bad.any():
        raise ValueError(message(int(bad.argmax())))


def _checked(table: dict[str, pl.Series], locate: Locate, one_based: bool = False) -> pd.DataFrame:
    chrom = table["chrom"]
    sums = chrom.str.to_lowercase().str.strip_chars_end(":").is_in(SUM_ROWS).to_numpy()
    _refuse(sums, lambda row: f"{locate(row)}: a row of sums is no region. Remove it.")
    start, end = (positions(table[name], name, locate) for name in ("start", "end"))
    _refuse((chrom == "").to_numpy(), lambda row: f"{locate(row)}: the chromosome is missing.")
    _refuse(end < start, lambda row: f"{locate(row)}: the end {end[row]} lies before the start {start[row]}.")
    # Bioconductor's ranges are 1-based and closed, as their widths show.
    if one_based or ("width" in table and (whole_numbers(table["width"]) == end - start + 1).all()):
        start = (start - 1).clip(0)
    frame = pd.DataFrame({"chrom": chrom.to_pandas(), "start": start, "end": end})
    given = {name: texts for name, texts in table.items() if not texts.is_in(["", "."]).all()}
    if "gene_id" in given:
        given.setdefault("name", given["gene_id"])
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
    for name in ("gene_id", "gene_type", "accession", *BLOCKS):
        if name in given:
            frame[name] = given[name].to_pandas()
    return frame
