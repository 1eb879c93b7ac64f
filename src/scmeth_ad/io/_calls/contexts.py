"""Cytosine contexts: from the labels in a file's rows, and from its name."""

import re
from collections.abc import Sequence
from functools import lru_cache

CG, CH, CHG, CHH, GC = 1, 2, 4, 8, 16
"""Flags. A CHG site is also CH; a cytosine in GCG is neither CG nor GC, because either enzyme may have marked it."""
UNSPLIT = 32
"""A CH site whose label cannot tell CHG from CHH."""
BASE_BEFORE = 64
"""The label shows the base before the cytosine."""

CONTEXTS = {"CG": CG, "CH": CH, "CHG": CHG | CH, "CHH": CHH | CH, "GC": GC}
WANTED = {"CG": CG, "CH": CH, "CHG": CHG, "CHH": CHH, "GC": GC}
MIXED = "CX"

_SPELLINGS = {"CPG": "CG", "HCG": "CG", "CPH": "CH", "HCH": "CH", "NON_CPG": "CH", "GPC": "GC", "GCH": "GC"}
_NOME_LABELS = ("HCG", "HCH", "HCHG", "HCHH", "GCH", "GCG", "GC")
_NOT_G = ("A", "C", "T", "H")

LONG_SUFFIX = r"(?:CpG|HCG|CpH|HCH|CHG|CHH|GpC|GCH)"
"""These may follow `_`. Two letters count only after a dot, because samples have names like `mouse_GC`."""
SUFFIX = rf"(?:{LONG_SUFFIX}|CG|CH|GC|CX)"
# Bismark puts the context before the name, as in CHG_context_a and CHH_OT_a.
_IN_NAME = re.compile(r"(?<![A-Za-z0-9])(Non_CpG|GpC|(?:CpG|CHG|CHH)(?=_(?:context|(?:CT)?O[TB])_))(?![A-Za-z0-9])")
_IN_TRACK_LINE = re.compile(r"^track.* (CpG|CHG|CHH) (?:merged )?methylation", re.MULTILINE)


def normal_context(context: object) -> str:
    """The context's usual spelling."""
    name = str(context).upper()
    if (name := _SPELLINGS.get(name, name)) not in CONTEXTS:
        raise ValueError(f"context must be one of {', '.join(map(repr, CONTEXTS))}, not {context!r}.")
    return name


def named_context(stem: str, suffixes: str, preamble: str = "") -> str | None:
    """The context that a file's suffixes, track line or name give, in that order of trust."""
    found = re.findall(rf"[._]({SUFFIX})(?![A-Za-z])", suffixes) or _IN_TRACK_LINE.findall(preamble)
    if not (found := found or _IN_NAME.findall(stem)):
        return None
    return MIXED if found[-1] == MIXED else normal_context(found[-1])


def belongs_to(found: str, wanted: str) -> bool:
    """Whether every site of the context `found` is one of the context `wanted`."""
    return bool(CONTEXTS.get(found, 0) & WANTED[wanted])


def cytosine_place(labels: Sequence[str]) -> int:
    """Where the cytosine stands in these sequences: first, unless bases before it were asked for, as in NOMe-seq."""
    sequences = [label.upper() for label in labels if label.upper() not in _NOME_LABELS and label != "--"]
    length = max((len(sequence) for sequence in sequences if not sequence.strip("ACGTHN")), default=0)
    places = (1, 0, *range(2, length)) if length >= 4 else (0, 1)
    return max(places, key=lambda place: sum(sequence[place : place + 1] == "C" for sequence in sequences))


def label_flags(label: str, place: int) -> int:
    """The flags for an entry of a context column."""
    label = {"CPG": "CG", "CPH": "CH", "GPC": "GC"}.get(label.upper(), label.upper())
    return sequence_flags(label, 1 if label in _NOME_LABELS else place)


@lru_cache(maxsize=4096)
def sequence_flags(sequence: str, place: int) -> int:
    """The flags for the cytosine at this place of a sequence."""
    before, base, second, third = (sequence[n : n + 1] if n >= 0 else "" for n in range(place - 1, place + 3))
    known = BASE_BEFORE if before else 0
    if base != "C":
        return 0
    if before == "G":
        return known | (0 if second in ("G", "N") else GC)
    if second not in _NOT_G:
        return known | (CG if second == "G" else 0)
    return known | CH | (CHG if third == "G" else CHH if third in _NOT_G else 0 if third else UNSPLIT)
