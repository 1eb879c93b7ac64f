"""The text formats, as rows of one table, and layouts that a user or a header declares."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

COUNTS = ("methylated", "unmethylated", "coverage", "other")
RATES = {"percent": 100, "fraction": 1, "percent_unmethylated": 100}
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
CONTAINERS = ("amethyst", "methscan")


@dataclass(frozen=True)
class Format:
    """One layout of a format. `position` is 1-based and `start` 0-based; both are the place of the cytosine.

    `widths` are the values that `end` may lie above it. `mark` is looked for in the file's name and the lines above its
    rows, and `row_mark` in its first rows; either sets the layout above others that fit. `tried` says whether detection
    needs such a mark, or turns to the layout only when no other reads the file.
    """

    name: str
    columns: str
    widths: tuple[int, ...] = (1, 2, 3)
    mark: str | None = None
    row_mark: str | None = None
    tried: Literal["always", "marked", "last"] = "always"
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
    Format("cgmap", "chrom base position context - fraction methylated coverage"),
    Format("modkit", f"{_MODIFIED_BED9} coverage percent methylated unmethylated other - - - -"),
    Format("modbam2bed", f"{_MODIFIED_BED9} - percent unmethylated methylated -"),
    Format("modbam2bed", f"{_MODIFIED_BED9} - - unmethylated methylated - -"),
    Format("modbam2bed", f"{_MODIFIED_BED9} - - unmethylated methylated - - other"),
    Format("modbam2bed", f"{_MODIFIED_BED9} coverage percent", row_mark=r"\t5h?mC\t", tried="marked"),
    Format("bedmethyl", f"{_BED9} coverage percent"),
    Format("bedmethyl", f"{_BED9} coverage percent context - -"),
    Format("biscuit", "chrom start end fraction coverage", row_mark=r"\t[01]\.\d{3}\t", tried="marked"),
    Format("biscuit", _ZERO_BASED, mark=r"\.bed(\.b?gz)?$"),
    Format("biscuit", "chrom start end base context - - fraction coverage"),
    Format("biscuit", "chrom start end base context - - percent methylated unmethylated"),
    *(
        Format("biscuit", f"{columns} -", row_mark=_BOTH_STRANDS, tried="marked", strands_merged=True)
        for columns in ("chrom start end fraction coverage", _ZERO_BASED)
    ),
    Format("methylkit", "- chrom position strand coverage percent percent_unmethylated"),
    Format("methylkit", "chrom position end strand coverage methylated unmethylated", (0,)),
    Format("scalemethyl", "chrom position fraction methylated unmethylated"),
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
    Format("bedgraph_coverage", "chrom start end fraction coverage", check_whole_reads=True),
    Format("bedgraph_coverage", "chrom start end percent coverage", tried="last", check_whole_reads=True),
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
NAMES = (*dict.fromkeys(layout.name for layout in FORMATS), *CONTAINERS)
EXAMPLE = "format='chrom,position,-,methylated,coverage'"

_HEADINGS = {
    "chrom": "chrom chr chromosome seqnames seqname contig",
    "position": "position pos",
    "start": "start chromstart",
    "end": "end chromend",
    "methylated": "methylated met_reads meth_reads meth met mc mc_count n_methylated count_methylated numcs",
    "unmethylated": "unmethylated nonmet_reads unmeth_reads unmeth unmet n_unmethylated count_unmethylated numts",
    "coverage": "coverage cov total total_reads depth",
    "percent": "percent pct percentage methylation_percentage",
    "fraction": "fraction frac beta",
    "rate": "rate",
    "strand": "strand",
    "context": "context mc_class",
}
_ROLE_OF_HEADING = {heading: role for role, headings in _HEADINGS.items() for heading in headings.split()}
_METHYLKIT_HEADINGS = {"base": "position", "freqc": "percent", "freqt": "percent_unmethylated"}
_PAIRED_HEADINGS = ({"n": "coverage", "x": "methylated"}, {"m": "methylated", "u": "unmethylated"})
"""Letters that are clear only together. The first pair is that of DSS."""
_ALIKE = {"start": "position", "percent": "rate", "fraction": "rate"}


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


def heading_roles(header: Sequence[str]) -> list[str]:
    """What each column holds, by its heading."""
    headings = [re.sub(r"[ .]", "_", heading.strip("# ").lower()) for heading in header]
    roles = _ROLE_OF_HEADING | (_METHYLKIT_HEADINGS if "freqc" in headings else {})
    for pair in _PAIRED_HEADINGS:
        if set(pair) <= set(headings):
            roles |= pair
    return [roles.get(heading, SKIP) for heading in headings]


def n_known_headings(header: Sequence[str]) -> int:
    return sum(role != SKIP for role in heading_roles(header))


def agrees_with_header(layout: Format, headed: Sequence[str]) -> bool:
    pairs = zip(layout.roles, headed, strict=False)
    return all(SKIP in pair or len({_ALIKE.get(role, role) for role in pair}) == 1 for pair in pairs)


def layouts_of_header(headed: Sequence[str], first_row: Sequence[str]) -> Iterator[Format]:
    """The readings that a header allows, for columns in an order of their own."""
    roles = [
        "context" if role == SKIP and value in ("CG", "CpG", "CH", "CHG", "CHH") and "context" not in headed else role
        for role, value in zip(headed, first_row, strict=False)
    ]
    columns = " ".join(roles)
    # Beside two counts a "rate" is no check, because some tables round it to 0 or 1.
    for rate in [SKIP] if sum(role in roles for role in COUNTS) >= 2 else ["fraction", "percent"]:
        zero_based = Format("", columns.replace("rate", rate), tried="last", check_whole_reads=True)
        one_based = replace(zero_based, columns=zero_based.columns.replace("start", "position"), widths=(0,))
        # Only an end can show that a start is 1-based.
        for layout in (zero_based, one_based) if "end" in roles else (zero_based,):
            if layout.is_complete:
                yield replace(layout, name=",".join(layout.roles))
