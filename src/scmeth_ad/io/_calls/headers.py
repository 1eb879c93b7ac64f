"""What a header says of the columns below it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from .formats import COUNTS, SKIP, Format

_HEADINGS = {
    "chrom": "chrom chr chromosome seqnames seqname contig",
    "position": "position pos",
    "start": "start chromstart",
    "end": "end chromend",
    "methylated": "methylated met_reads meth_reads meth met mc mc_count n_methylated count_methylated numcs c_count",
    "unmethylated": "unmethylated nonmet_reads unmeth_reads unmeth unmet n_unmethylated count_unmethylated numts",
    "coverage": "coverage cov total total_reads depth ct_count",
    "percent": "percent pct percentage methylation_percentage",
    "fraction": "fraction frac beta",
    "rate": "rate ratio metrate",
    "strand": "strand chain",
    "context": "context mc_class",
}
_ROLE_OF_HEADING = {heading: role for role, headings in _HEADINGS.items() for heading in headings.split()}
_METHYLKIT_HEADINGS = {"base": "position", "freqc": "rate", "freqt": "rate_unmethylated"}
_PAIRED_HEADINGS = ({"n": "coverage", "x": "methylated"}, {"m": "methylated", "u": "unmethylated"})
"""Letters that are clear only together. The first pair is that of DSS."""


def heading_roles(header: Sequence[str]) -> list[str]:
    """What each column holds, by its heading. A `rate` is a percent or a fraction."""
    headings = [re.sub(r"[ .]", "_", heading.strip("# ").lower()) for heading in header]
    roles = _ROLE_OF_HEADING | (_METHYLKIT_HEADINGS if "freqc" in headings else {})
    if {"freqc", "numcs"} & set(headings) and not {"end", "base", "pos", "position"} & set(headings):
        roles["start"] = "position"  # methylKit counts from 1
    for pair in _PAIRED_HEADINGS:
        if set(pair) <= set(headings):
            roles |= pair
    return [roles.get(heading, SKIP) for heading in headings]


def n_known_headings(header: Sequence[str]) -> int:
    return sum(role != SKIP for role in heading_roles(header))


def agrees_with_header(layout: Format, headed: Sequence[str], *, named: bool) -> bool:
    """A heading does not say whether positions count from 0 or 1 if the user `named` the format, or an end shows it."""

    def kind(role: str) -> str:
        if role == "start" and (named or "end" in layout.places):
            return "position"
        return role.replace("percent", "rate").replace("fraction", "rate")

    if layout.headless and "chrom" in headed:
        return False
    return all(SKIP in pair or kind(pair[0]) == kind(pair[1]) for pair in zip(layout.roles, headed, strict=False))


def layouts_of_header(headed: Sequence[str], first_row: Sequence[str]) -> Iterator[Format]:
    """The readings that a header allows, for columns in an order of their own."""
    roles = [
        "context" if role == SKIP and value in ("CG", "CpG", "CH", "CHG", "CHH") and "context" not in headed else role
        for role, value in zip(headed, first_row, strict=False)
    ]
    # Beside two counts a "rate" is no check, because some tables round it to 0 or 1.
    for rate in [SKIP] if sum(role in roles for role in COUNTS) >= 2 else ["fraction", "percent"]:
        columns = " ".join(SKIP if "rate" in role and rate == SKIP else role.replace("rate", rate) for role in roles)
        zero_based = Format("", columns, tried="last", check_whole_reads="unmethylated" not in columns)
        one_based = replace(zero_based, columns=columns.replace("start", "position"), widths=(0,))
        # Only an end can show that a start is 1-based.
        for layout in (zero_based, one_based) if "end" in roles else (zero_based,):
            if layout.is_complete:
                yield replace(layout, name=",".join(layout.roles))
