"""What a file's name says."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

from .contexts import context_of_motif, normal_context

# Three letters may follow `_`. Two count only after a dot, because samples have names like `mouse_GC`.
_LONG_CONTEXT = r"(?i:non[_-]?Cp?G|CpG|[HW]CG|CpH|HCH|CHG|CHH|GpC|GCH)"
_SHORT_CONTEXT = r"(?i:CG|CH|GC|CX)"
_MOTIF = r"[HW]?C[GH]N|HCYN|GC[HY]N|CWG|[ACGTHNWYRD]{2,4}(?=-(?:Both|Merge|Split|Watson|Crick))"  # as ALLCools names
_TRINUCLEOTIDES = r"(?:\.[ACT]CG){2,}|(?:\.GC[ACT]){2,}"  # as scCOOL-seq names
CONTEXT_WORD = rf"{_LONG_CONTEXT}|{_SHORT_CONTEXT}|{_MOTIF}"

_CALLS = r"cov|allc|cgmap|bedmethyl|methylkit|(?:CpG|CX|GpC)_report|cytosine_?Report|(?:merged|discordant)_CpG_evidence"
_PACKING = r"b?gz|gzip|bz2|xz|zst|zip|tar|tgz"
_OTHER = (
    r"txt|tsv|csv|tab|bed5?|bedgraph|bg|atcgmap|sym|h5|hdf5|bismark|zero|NOMe|myCpG|meth|single(?:5m)?C|single(?=\.CpG)"
)
_OF_STRAND = r"\.(?:plus|minus)|_[mhaC](?:_[A-Z]+\d)?_(?:positive|negative|combined)"  # the latter as modkit names
_SUFFIXES = re.compile(
    rf"(?:\.(?i:{_CALLS}|{_PACKING}|{_OTHER})|\.(?:{CONTEXT_WORD})(?:-(?:Both|Merge|Split|Watson|Crick))?"
    rf"|_{_LONG_CONTEXT}|{_TRINUCLEOTIDES}|{_OF_STRAND})*$"
)
_PREFIX = re.compile(r"(Non_CpG|CpG|CHG|CHH)_(?:context|(?:CT)?O[TB])_(?=.)")  # Bismark's
_IN_SUFFIXES = re.compile(rf"[._]({CONTEXT_WORD}|[ACT]CG|GC[ACT])(?![A-Za-z])")
_IN_TRACK_LINE = re.compile(r"^track.* (CpG|CHG|CHH) (?:merged )?methylation", re.MULTILINE)
_ANYWHERE = re.compile(r"(?<![A-Za-z0-9])(Non_CpG|GpC|(?:CpG|CHG|CHH)(?=_(?:context|(?:CT)?O[TB])_))(?![A-Za-z0-9])")
_OF_NOME = re.compile(r"(?i)NOMe|[HW]C[GH]|GpC|GCH|\.[AT]CG\.")
_STRAND = re.compile(r"Watson|Crick|plus|minus|positive|negative|(?<=_)(?:CT)?O[TB](?=_)")
_FASTQ = r"(?:\.f(?:ast)?q(?:\.gz)?)?"
_REMAPPED = "_unmapped_reads_"  # Bismark's, for the mates that did not map as a pair and are then mapped alone
_MATES = tuple(
    re.compile(rf"{pattern}(?![^._-])")
    for pattern in (
        r"(?P<mark>_val_(?P<mate>[12]))",  # Trim Galore's
        r"(?P<mark>[._-](?:R|read)?(?P<mate>[12])(?:_001)?_val_(?P=mate))",
        r"_S\d+(?:_L\d{3})?(?P<mark>_R(?P<mate>[12])_001)",  # Illumina's
        r"[SED]RR\d+(?P<mark>_(?P<mate>[12]))",  # the read archives'
        rf"(?P<mark>(?:_val_[12])?{_FASTQ}{_REMAPPED}(?P<mate>[12]){_FASTQ})",
        rf"(?P<mark>[._-](?:R|read)?(?P<mate>[12])(?:_001)?(?:_val_(?P=mate)|_trimmed)?{_FASTQ}{_REMAPPED}(?P=mate){_FASTQ})",
    )
)
_OF_PAIRS = tuple(
    re.compile(rf"(.+?){first}(?:_val_1|_trimmed)?{_FASTQ}(_bismark(?:_bt2|_hisat2)?)_pe((?:[._-].*)?)")
    for first in (r"[._-](?:R|read)?1(?:_001)?", "")
)
"""Bismark names the pairs that it mapped after their first mate."""
_PACKED = re.compile(rf"(?i)(?:\.(?:{_PACKING}))+$")
_AFFIXES = re.compile(
    r"[._](?:deduplicated|dedup|sorted|indexed|bismark(?:_bt2|_hisat2|_mm2)?(?:_pe|_se)?|(?:R?1_)?val_1|trimmed"
    r"|f(?:ast)?q(?:\.gz)?|cytosine_report|[ACGTHN]{2,4}-(?:Both|Merge|Split|Watson|Crick)|mergecg|cpg|chg|chh|pileup"
    r"|allc)$|^allc_"
)
"""What trimmers, aligners and callers add to a sample's name."""
_NAMED_AS_CALLS = re.compile(rf"\.(?:{_CALLS})(?:\.(?:txt|tsv|bed))?(?:\.(?:{_PACKING}))*$", re.IGNORECASE)
_COMPANION = re.compile(
    r"^(?:\.|~\$|(?:readme|licen[cs]e|md5sums?)(?:\.|$))|~$|(?:M-bias|_(?:splitting|trimming|[PS]E)_report|_summary)\.txt$"
    r"|\.(?:tbi|csi|idx|gzi|[bfc]r?ai|md5|sha\d+|log|md|html?|pdf|png|svg|jpe?g|json|ya?ml|xlsx?|[bs]am|cram|bw|h5ad"
    r"|lock|bak|tmp|part)$",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class FileName:
    """A file's name, cut into the cell's name and what formats put around it."""

    prefix: str
    cell: str
    suffixes: str

    @staticmethod
    @lru_cache(maxsize=2**16)
    def of(name: str) -> "FileName":
        start = found.end() if (found := _PREFIX.match(name)) else 0
        stop = found.start() if (found := _SUFFIXES.search(name, start + 1)) else len(name)
        return FileName(name[:start], name[start:stop], name[stop:])

    def context(self, preamble: str = "") -> str | None:
        """The context that the suffixes, a track line or the rest of the name give, in that order of trust."""
        if found := _IN_SUFFIXES.findall(self.suffixes):
            return context_of_motif(found[-1])
        found = _IN_TRACK_LINE.findall(preamble) or _ANYWHERE.findall(self.prefix + self.cell)
        return normal_context(found[-1]) if found else None

    @property
    def says_nome(self) -> bool:
        return bool(_OF_NOME.search(self.suffixes))

    @property
    def sample(self) -> str:
        """The cell's name without any tool's affix."""
        return [self.cell, *shorter_names(self.cell)][-1]

    @property
    def ending(self) -> str:
        """The suffixes, however the file is packed."""
        return unpacked(self.suffixes)

    @property
    def strand(self) -> str:
        """The word for the one strand that the file holds, if any."""
        return "".join(_STRAND.findall(f"{self.prefix}*{self.suffixes}"))

    @property
    def kind(self) -> str:
        """What the files have in common that each hold one strand of a cell."""
        return _STRAND.sub("", f"{self.prefix}*{self.suffixes}")


def unpacked(name: str) -> str:
    return _PACKED.sub("", name)


def shorter_names(name: str) -> Iterator[str]:
    """The name less more and more of its affixes."""
    while (shorter := _AFFIXES.sub("", name, count=1)) not in ("", name):
        yield (name := shorter)


def mate_marks(name: str) -> Iterator[tuple[int, str, str, str]]:
    """For each mark that only a mate of paired reads has: its kind, the mate, and the text around it."""
    for kind, pattern in enumerate(_MATES):
        if found := pattern.search(name):
            yield kind, found["mate"], name[: found.start("mark")], name[found.end("mark") :]


def is_remapped(name: str) -> bool:
    """Whether Bismark made the file from one mate of the pairs that it could not map."""
    return _REMAPPED in name


def names_of_pairs(name: str) -> list[str]:
    """If Bismark made the file from pairs: what its re-mapped mates may be called, less their marks."""
    return ["".join(found.groups()) for pattern in _OF_PAIRS if (found := pattern.fullmatch(name))]


def is_named_as_calls(name: str) -> bool:
    """Whether only files of calls have such a name."""
    return bool(_NAMED_AS_CALLS.search(name))


def is_companion(name: str) -> bool:
    """Whether this is an index, a report or another file that lies beside calls and is no cell."""
    if ".discordant_CpG_evidence." in name:  # the CpGs that Bismark was asked to keep out of the merged file
        return True
    return bool(_COMPANION.search(name)) and (name.startswith(".") or not is_named_as_calls(name))
