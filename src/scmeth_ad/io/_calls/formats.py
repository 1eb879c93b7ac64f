"""The text formats, as rows of one table, and layouts that a user declares."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

COUNTS = ("methylated", "unmethylated", "coverage", "other")
RATES = {"percent": 100, "fraction": 1, "percent_unmethylated": 100, "fraction_unmethylated": 1}
"""The value of each kind of rate when all reads count towards it."""
WHOLE_NUMBERS = ("position", "start", "end", *COUNTS)
LABELS = {
    "strand": re.compile(r"[-+.*FRfr]"),
    "base": re.compile(r"[CGcg]"),
    "context": re.compile(r"[A-Za-z]{1,15}|--"),
    "modification": re.compile(r"(\w+)(?:,([A-Za-z]+),(\d+))?"),
}
ROLES = ("chrom", *WHOLE_NUMBERS, *RATES, *LABELS)
SKIP = "-"
HDF5_FORMATS = ("amethyst", "premethyst", "scalemethyl")
METHSCAN_FORMATS = ("methscan", "methscan_zero")


@dataclass(frozen=True)
class Format:
    """One layout of a format. `position` is 1-based and `start` 0-based; both are the place of the cytosine.

    `widths` are the values that `end` may lie above it. `mark` is looked for in the file's name and the lines above its
    rows, and `row_mark` in its first rows; either sets the layout above others that fit. `tried` says whether detection
    needs such a mark, or turns to the layout only when no other reads the file. `likely` is looked for in
    the name and the first row, and settles a tie after the whole file was read in each layout. `contexts` are the only
    labels that the producer writes, and `headless` says that it writes no header.
    """

    name: str
    columns: str
    widths: tuple[int, ...] = (1, 2, 3)
    mark: str | None = None
    row_mark: str | None = None
    tried: Literal["always", "marked", "last"] = "always"
    likely: str | None = None
    contexts: str | None = None
    headless: bool = False
    more_columns: bool = False
    strands_merged: bool = False
    check_whole_reads: bool = False

    @cached_property
    def roles(self) -> tuple[str, ...]:
        return tuple(self.columns.split())

    @cached_property
    def places(self) -> dict[str, int]:
        """The column of each role."""
        return {role: place for place, role in enumerate(self.roles) if role != SKIP}

    @cached_property
    def labels(self) -> dict[str, re.Pattern[str]]:
        """What each column of text may hold."""
        patterns = {**LABELS, "context": re.compile(self.contexts)} if self.contexts else LABELS
        return {role: pattern for role, pattern in patterns.items() if role in self.places}

    @property
    def position_role(self) -> str:
        return "position" if "position" in self.places else "start"

    @property
    def rate_role(self) -> str | None:
        return next((role for role in ("percent", "fraction") if role in self.places), None)

    @property
    def has_counts(self) -> bool:
        return any(role in self.places for role in COUNTS)

    @property
    def is_complete(self) -> bool:
        """Whether the columns give a place, and either both counts or a rate."""
        n_counts = sum(role in self.places for role in COUNTS[:3])
        rate_suffices = self.rate_role is not None and (n_counts == 0 or "coverage" in self.places)
        placed = "chrom" in self.places and ("position" in self.places) != ("start" in self.places)
        distinct = len(self.places) == len(self.roles) - self.roles.count(SKIP)
        return placed and distinct and (n_counts >= 2 or rate_suffices)


_ONE_BASED = "chrom position end percent methylated unmethylated"
_ZERO_BASED = "chrom start end percent methylated unmethylated"
_BED9 = "chrom start end - - strand - - -"
_MODIFIED_BED9 = "chrom start end modification - strand - - -"
_MERGED_NAME = r"merged_CpG_evidence"
_SIX_DECIMALS = r"\t\d+\.\d{6}\t"
_BOTH_STRANDS = r"\tC:\S+$"
_SCCOOL_NAME = r"\.(ACG\.TCG|GCA\.GCC\.GCT)\."

FORMATS = (
    Format("bismark", _ONE_BASED, (0,)),
    Format("methyldackel", _ZERO_BASED, mark=r"\.bedgraph(\.b?gz)?$|\.bg(\.b?gz)?$|^track"),
    Format("bismark_zero", _ZERO_BASED, (1,), mark=r"\.zero\.cov"),
    Format("bismark_merged", _ONE_BASED, (1,), _MERGED_NAME, _SIX_DECIMALS, "marked", strands_merged=True),
    Format("bismark_merged", _ZERO_BASED, (2,), _MERGED_NAME, tried="marked"),
    Format("bismark_report", "chrom position strand methylated unmethylated context", more_columns=True),
    Format(
        "bismark_report_zero", "chrom start strand methylated unmethylated context", tried="marked", more_columns=True
    ),
    Format("allc", "chrom position strand context methylated coverage", more_columns=True),
    # ScaleMethyl counts from 0, also in the files that it calls ALLC.
    *(
        Format(
            name,
            "chrom start strand context methylated coverage -",
            row_mark=r"\tC[GH]\t",
            tried="marked",
            contexts="C[GH]",
            headless=True,
        )
        for name in ("scalemethyl", "allc")
    ),
    Format(
        "methpipe",
        "chrom start strand context fraction coverage",
        likely=r"\.(meth|counts|sym)\b|\t[01]\.\d",
        contexts="(CpG|CHH|CHG|CXG|CCG)x?",
        check_whole_reads=True,
    ),
    Format("sctrio", "chrom position base strand coverage methylated unmethylated fraction - context"),
    Format("cgmap", "chrom base position context - fraction methylated coverage"),
    Format("modkit", f"{_MODIFIED_BED9} coverage percent methylated unmethylated other - - - -"),
    Format("modbam2bed", f"{_MODIFIED_BED9} - percent unmethylated methylated -"),
    Format("modbam2bed", f"{_MODIFIED_BED9} - - unmethylated methylated - -"),
    Format("modbam2bed", f"{_MODIFIED_BED9} - - unmethylated methylated - - other"),
    Format("modbam2bed", f"{_MODIFIED_BED9} coverage percent", row_mark=r"\t5h?mC\t", tried="marked"),
    Format("bedmethyl", f"{_BED9} coverage percent", check_whole_reads=True),
    Format("bedmethyl", f"{_BED9} coverage percent context - -"),
    Format(
        "biscuit",
        "chrom start end fraction coverage",
        row_mark=r"\t[01]\.\d{3}\t",
        tried="marked",
        check_whole_reads=True,
    ),
    Format("biscuit", _ZERO_BASED, mark=r"\.bed(\.b?gz)?$"),
    Format("biscuit", "chrom start end base context - - fraction coverage"),
    Format("biscuit", "chrom start end base context - - percent methylated unmethylated"),
    *(
        Format("biscuit", f"{columns} -", row_mark=_BOTH_STRANDS, tried="marked", strands_merged=True)
        for columns in ("chrom start end fraction coverage", _ZERO_BASED)
    ),
    Format("methylkit", "- chrom position strand coverage percent percent_unmethylated"),
    Format("methylkit", "- chrom position strand coverage fraction fraction_unmethylated"),
    Format("methylkit", "chrom position end strand coverage methylated unmethylated", (0,)),
    Format(
        "scalemethyl", "chrom start fraction methylated unmethylated", likely=r"\.C[GH]\.cov|\t0\.00?\t", headless=True
    ),
    Format("premethyst", "chrom position percent unmethylated methylated"),
    Format("melissa", "chrom position percent methylated unmethylated"),
    Format("scnmt", "chrom position methylated unmethylated fraction", tried="last"),
    Format("scnmt", "chrom position methylated unmethylated percent"),
    Format("methylated_unmethylated", "chrom position methylated unmethylated"),
    Format("methylated_unmethylated", "chrom position strand methylated unmethylated"),
    Format("methylated_coverage", "chrom position methylated coverage"),
    Format("methylated_coverage", "chrom position strand methylated coverage"),
    Format("coverage_methylated", "chrom position coverage methylated"),
    Format("coverage_methylated", "chrom position strand coverage methylated"),
    Format("percent_coverage", "chrom position percent coverage", check_whole_reads=True),
    Format("fraction_coverage", "chrom position fraction coverage", check_whole_reads=True),
    Format("bedgraph_coverage", "chrom start end fraction coverage", likely=r"\t[01]\.\d", check_whole_reads=True),
    Format("bedgraph_coverage", "chrom start end percent coverage", check_whole_reads=True),
    Format("bed5", "chrom position end methylated coverage", (0,), mark=r"\.bed5\."),
    Format("bed5", "chrom start end methylated coverage"),
    Format("sccool", "chrom position end unmethylated methylated", (0,), mark=_SCCOOL_NAME, tried="last"),
    Format("bedgraph", "chrom start end fraction"),
    Format("bedgraph", "chrom start end percent", tried="last"),
    Format("bedgraph", "chrom position end fraction", (0,)),
    Format("bedgraph", "chrom position end percent", (0,), tried="last"),
    Format("rates", "chrom position fraction"),
    Format("rates", "chrom position percent", tried="last"),
)
U_BEFORE_M = tuple(
    Format(f"chrom,position,{strand}unmethylated,methylated", f"chrom position {strand[:-1]} unmethylated methylated")
    for strand in ("", "strand,")
)
"""No producer writes these without a header, but a header that is not understood may mean them."""
COUNTS_AFTER_AN_END = tuple(
    Format(columns.replace(" ", ","), columns, widths, tried="last")
    for place, widths in (("position", (0,)), ("start", (1, 2, 3)))
    for counts in ("methylated unmethylated", "unmethylated methylated", "coverage methylated")
    for columns in [f"chrom {place} end {counts}"]
)
"""People write these in any order, so they are offered as choices."""
NAMES = (*dict.fromkeys(layout.name for layout in FORMATS), "amethyst", *METHSCAN_FORMATS)
EXAMPLE = "format='chrom,position,-,methylated,coverage'"


def normal_format(format: str | Sequence[str]) -> str:
    """`"auto"`, a format's name, or declared columns with commas between them."""
    words = re.split(r"[\s,]+", format.strip()) if isinstance(format, str) else list(map(str, format))
    words = [word.lower() for word in words]
    if len(words) == 1 and words[0] in ("auto", *NAMES):
        return words[0]
    if len(words) < 3:
        raise ValueError(
            f"format must be 'auto', one of {', '.join(NAMES)}, or a list of columns as in {EXAMPLE}; not {format!r}."
        )
    if unknown := [word for word in words if word not in (*ROLES, SKIP)]:
        raise ValueError(f"format names a column {unknown[0]!r}. Use {', '.join(ROLES)}, and {SKIP} to skip one.")
    if not Format("", " ".join(words)).is_complete:
        raise ValueError(
            f"The columns {','.join(words)} do not give calls. Name each role once: chrom; position (1-based) or start "
            "(0-based); and two of methylated, unmethylated and coverage, or else percent or fraction."
        )
    return ",".join(words)


def declared(columns: str) -> Format:
    """The layout for columns with commas between them."""
    return Format(columns, columns.replace(",", " "), (0, 1, 2, 3), more_columns=True)
