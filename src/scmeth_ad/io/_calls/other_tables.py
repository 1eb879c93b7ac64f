"""Tables that are mistaken for calls, so that a refusal can say what they are."""

import re

from .head import Head

_FAILED_DOWNLOAD = r"(?i:<!doctype|<html|<\?xml)|version https://git-lfs"
_KINDS = {
    r"\S+\t[-+]\t\S+\t\d+\t[ZzXxHhUu]$|Bismark methylation extractor": (
        "per-read calls, from Bismark's methylation extractor. Run bismark2bedGraph on them, and read its .cov file"
    ),
    r"(?i:read_?(?:id|name))\t": "per-read calls. Add them up at each site first, as `modkit pileup` does",
    r"(?:[^\t,]+[\t,])?\S+\.(?:b?gz|cov|tsv|allc)$": (
        "lists files, and holds no calls itself. Pass them as a list, or as a mapping from the cells' names to paths"
    ),
    r"@(?:HD|SQ)\t": "alignments. Call their methylation first",
    r"##fileformat=VCF": "variants in VCF. For BISCUIT's, run `biscuit vcf2bed` first",
    _FAILED_DOWNLOAD: "a web page or a link, not data. Download it again",
}


def what_else(head: Head) -> str | None:
    """A sentence on what the table holds, if it is of a known kind."""
    lines = [*head.preamble.split("\n")[:3], *head.first_lines(1)]
    for pattern, kind in _KINDS.items():
        if any(re.match(pattern, line[:1000]) for line in lines):
            return f"it {kind}." if kind.startswith("lists") else f"it holds {kind}."
    return None


def is_failed_download(head: Head) -> bool:
    return bool(re.match(_FAILED_DOWNLOAD, head.preamble or "".join(head.first_lines(1))))
