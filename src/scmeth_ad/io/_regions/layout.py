"""Where the columns of a table of regions are: by its header, or else by what its first rows hold."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice, pairwise

from .._text import COMMENT, WHITESPACE, FileFault, find_separator, heading_key, is_number, split_fields

Columns = dict[str, int]

BED_COLUMNS = {"chrom": 0, "start": 1, "end": 2, "name": 3, "strand": 5, "block_sizes": 10, "block_starts": 11}
_SPELLINGS = {
    "chrom": ("chrom", "chr", "chromosome", "seqnames", "seqname", "seqid", "contig"),
    "start": ("start", "chromstart"),
    "end": ("end", "chromend", "stop"),
    "name": ("name2", "name", "genename", "gene"),  # UCSC's name is the transcript's, and name2 the gene's
    "strand": ("strand",),
    "width": ("width",),
    "gene_id": ("geneid",),
    "gene_type": ("genetype",),
    "accession": ("accession",),
    "block_sizes": ("blocksizes",),
    "block_starts": ("blockstarts", "chromstarts"),
    "exon_starts": ("exonstarts",),
    "exon_ends": ("exonends",),
}
_SAF = ["geneid", "chr", "start", "end", "strand"]  # featureCounts' table, which counts from 1
_STRAND_MARKS = {"+", "-", "*", "."}
_SNIFFED_LINES = 60
_COMMENT = re.compile(COMMENT)


@dataclass(frozen=True)
class Layout:
    """The regions begin below the first `n_above` lines."""

    n_above: int
    separator: str
    columns: Columns
    one_based: bool = False


def named_columns(header: Sequence[object]) -> Columns | None:
    """The columns that headings name, if those include a chromosome, a start and an end."""
    keys = [heading_key(name) for name in header]
    places = {name: [keys.index(word) for word in words if word in keys] for name, words in _SPELLINGS.items()}
    columns = {name: found[0] for name, found in places.items() if found}
    if "start" not in columns and "end" not in columns:
        # Headings that say what starts and ends, as txStart and VMR_start do. The first pair is the region's.
        pairs = ((n, f"{key[:-5]}end") for n, key in enumerate(keys) if key.endswith("start"))
        columns |= next(({"start": n, "end": keys.index(end)} for n, end in pairs if end in keys), {})
    return columns if {"chrom", "start", "end"} <= set(columns) else None


def find_layout(lines: Sequence[str]) -> Layout:
    """Raises if the lines hold no regions."""
    written = list(islice(((n, line[:10_000]) for n, line in enumerate(lines) if re.search(r"\w", line)), 10_000))
    plain = [(n, line) for n, line in written if not _COMMENT.match(line)][:_SNIFFED_LINES]
    separator = find_separator(line for _, line in plain)
    rows = [(n, split_fields(line, separator)) for n, line in plain]
    first = next((n for n, fields in rows if _holds_an_interval(fields)), len(lines))
    for number, line in reversed([(n, line) for n, line in written if n < first]):
        # A comment that names the columns need not be separated as they are.
        for header in (
            split_fields(line.lstrip("# "), mark) for mark in (separator, find_separator([line]), WHITESPACE)
        ):
            if columns := named_columns(header):
                below = next(((n, fields) for n, fields in rows if n > number), None)
                columns = _below_header(columns, len(header), *below) if below else columns
                return Layout(number + 1, separator, columns, list(map(heading_key, header)) == _SAF)
    if (found := _unnamed_columns([fields for n, fields in rows if n >= first])) is None:
        shown = f" Line {plain[0][0] + 1} reads {plain[0][1][:80]!r}." if plain else ""
        raise FileFault(f"it holds no regions: rows of chrom, start and end as in BED, or a GTF or GFF.{shown}")
    for number, fields in rows:
        # A title may be passed over, but not a broken region, nor a header whose columns may mean something else.
        fields = list(filter(None, fields))
        is_title = len(fields) == 1 or (separator == WHITESPACE and not re.search(r"(?i)\bchr|start", lines[number]))
        if number < first and (not is_title if len(fields) >= 3 else len(fields) == 2 and fields[1].isdecimal()):
            raise FileFault(
                f"{lines[number][:80]!r} is neither a region nor a header with chrom, start and end (0-based and "
                "half-open, as in BED). Mend it, or put # before it.",
                number + 1,
            )
    return Layout(first, separator, found)


def _holds_an_interval(fields: list[str]) -> bool:
    return any(is_number(a) and is_number(b) for a, b in pairwise(fields[1:]))


def _below_header(columns: Columns, n_headings: int, number: int, fields: list[str]) -> Columns:
    """R leaves row names without a heading."""
    start, end = columns["start"], columns["end"]
    numeric = list(map(is_number, fields))
    if end == start + 1 and numeric[start : end + 2] == [False, True, True]:
        return {name: place + 1 for name, place in columns.items()}
    if len(fields) == n_headings + 1 and fields[0].isdecimal() and all(numeric[start : end + 2]):
        raise FileFault(
            "the row has one column more than the header. If the first holds row names, remove it.", number + 1
        )
    if (start, end) == (1, 2):  # a BED whose header names only its first columns
        return {name: place for name, place in BED_COLUMNS.items() if place >= n_headings} | columns
    return columns


def _unnamed_columns(rows: list[list[str]]) -> Columns | None:
    if not rows:
        return None
    first = rows[0]
    if len(first) >= 3 and is_number(first[1]) and is_number(first[2]):
        return bed_columns([fields[3] for fields in rows if len(fields) > 3])
    # UCSC's tables start with a bin or a name. Its genes have chrom, strand, four positions and a count of exons.
    for chrom in (1, 2):
        if first[chrom + 1 : chrom + 2] in (["+"], ["-"]) and sum(map(is_number, first[chrom + 2 : chrom + 7])) == 5:
            name = chrom + 10 if len(first) > chrom + 10 else 0 if not first[0].isdecimal() else 1
            places = {"chrom": 0, "strand": 1, "start": 2, "end": 3, "exon_starts": 7, "exon_ends": 8}
            return {"name": name} | {role: chrom + place for role, place in places.items()}
    if first[0].isdecimal() and first[1].startswith("chr") and sum(map(is_number, first[2:4])) == 2:
        return {role: place + 1 for role, place in BED_COLUMNS.items()}
    return None


def bed_columns(fourth: Sequence[str]) -> Columns:
    """The columns of a BED-like table, by the values in its fourth: names, scores, or strands with names after them."""
    values = set(fourth)
    if values <= _STRAND_MARKS and values - {"."}:
        return {"chrom": 0, "start": 1, "end": 2, "strand": 3, "name": 4}
    if all(map(is_number, values)) and not all(map(str.isdecimal, values)):
        return {role: place for role, place in BED_COLUMNS.items() if role != "name"}
    return BED_COLUMNS
