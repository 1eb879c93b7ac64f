"""What a file's name says."""

import re
from dataclasses import dataclass

from .contexts import LONG_SUFFIX, SUFFIX

_CALLS = r"cov|allc|cgmap|bedmethyl|methylkit|(?:CpG|CX|GpC)_report|cytosine_?Report|(?:merged|discordant)_CpG_evidence"
_OTHER = r"b?gz|gzip|txt|tsv|csv|tab|bed|bedgraph|bg|h5|hdf5|bismark|zero|NOMe|myCpG|meth(?=\.bedgraph)"
_PART = r"\.chr\w+(?=\.(?:CpG|CX|GpC)_report)"
_SUFFIXES = re.compile(rf"(?:\.(?i:{_CALLS}|{_OTHER})|\.{SUFFIX}|_{LONG_SUFFIX}|{_PART})*$")
_NAMED_AS_CALLS = re.compile(rf"\.(?:{_CALLS})(?:\.(?:txt|tsv|bed))?(?:\.(?:b?gz|bz2|xz|zst))?$", re.IGNORECASE)
_COMPANION = re.compile(
    r"^(?:\.|~\$|(?:readme|licen[cs]e|md5sums?)(?:\.|$))|~$|(?:M-bias|_(?:splitting|[PS]E)_report|_summary)\.txt$"
    r"|\.(?:tbi|csi|idx|gzi|[bfc]r?ai|md5|sha\d+|log|md|html?|pdf|png|svg|jpe?g|json|ya?ml|xlsx?|[bs]am|cram|bw|h5ad"
    r"|lock|bak|tmp|part)$",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class FileName:
    """A file's name, cut into the cell's name and the suffixes that formats add."""

    cell: str
    suffixes: str

    @classmethod
    def of(cls, name: str) -> "FileName":
        found = _SUFFIXES.search(name, 1)
        cut = found.start() if found else len(name)
        return cls(name[:cut], name[cut:])

    @property
    def chromosome(self) -> str | None:
        """For a report that Bismark split by chromosome, which part this is."""
        found = re.search(_PART, self.suffixes)
        return found[0] if found else None


def is_named_as_calls(name: str) -> bool:
    """Whether only files of calls have such a name."""
    return bool(_NAMED_AS_CALLS.search(name))


def is_companion(name: str) -> bool:
    """Whether this is an index, a report or another file that lies beside calls and is no cell."""
    if ".discordant_CpG_evidence." in name:  # the CpGs that Bismark was asked to keep out of the merged file
        return True
    return bool(_COMPANION.search(name)) and (name.startswith(".") or not is_named_as_calls(name))
