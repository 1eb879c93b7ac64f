"""Cytosine contexts, and what the labels in a file's rows say of them."""

from collections.abc import Sequence
from functools import lru_cache

CG, CH, CHG, CHH, GC = 1, 2, 4, 8, 16
"""Flags. A CHG site is also CH. In NOMe-seq a cytosine in GCG has none, because either enzyme may have marked it."""
UNSPLIT = 32
"""A CH site whose label cannot tell CHG from CHH."""
BASE_BEFORE = 64
"""The label shows the base before the cytosine."""
AFTER_G = 128
"""That base is G."""

CONTEXTS = {"CG": CG, "CH": CH, "CHG": CHG | CH, "CHH": CHH | CH, "GC": GC}
WANTED = {"CG": CG, "CH": CH, "CHG": CHG, "CHH": CHH, "GC": GC}
MIXED = "CX"

NOME_LABELS = ("HCG", "WCG", "HCH", "HCHG", "HCHH", "GCH", "GC")
"""Only callers in their NOMe-seq mode write these."""
_WORDS = {
    "GPC": "GC",
    **{f"CP{base}": f"C{base}" for base in "GHACT"},
    **{f"NON{joint}{cpg}": "CH" for joint in ("", "_", "-") for cpg in ("CG", "CPG")},
}
_SPELLINGS = {**_WORDS, "HCG": "CG", "WCG": "CG", "HCH": "CH", "GCH": "GC"}
_NO_LABEL = ("--", "UNKNOWN", "U", "NA")
# The IUPAC codes, and MethPipe's X for A or T.
_NOT_G, _MAYBE_G = "ACTHWYMX", "NRSKBDV"
_BASES = f"G{_NOT_G}{_MAYBE_G}"


def normal_context(context: object) -> str:
    """The context's usual spelling."""
    name = str(context).upper()
    if (name := _SPELLINGS.get(name, name)) not in CONTEXTS:
        raise ValueError(f"context must be one of {', '.join(map(repr, CONTEXTS))}, not {context!r}.")
    return name


def context_of_motif(motif: str) -> str:
    """The context that a word or a motif in a file's name stands for, such as `gch`, `CGN` or `ACG`."""
    sequence = as_sequence(motif)
    flags = sequence_flags(sequence, int(sequence[0] != "C" or sequence == "CCG"), True)
    return next(
        (name for name in ("CHG", "CHH", "CH", "CG", "GC") if flags & WANTED[name] and sequence != MIXED), MIXED
    )


def belongs_to(found: str, wanted: str) -> bool:
    """Whether every site of the context `found` is one of the context `wanted`."""
    return bool(CONTEXTS.get(found, 0) & WANTED[wanted])


def as_sequence(label: str) -> str:
    """A label as bases in upper case. MethPipe adds an x to sites that seem mutated."""
    label = (label.removesuffix("x") if len(label) > 3 else label).upper()
    return _WORDS.get(label, label)


def cytosine_place(labels: Sequence[str]) -> int:
    """Where the cytosine stands in these sequences: first, unless bases before it were asked for, as in NOMe-seq."""
    sequences = [sequence for sequence in map(as_sequence, labels) if sequence not in (*NOME_LABELS, *_NO_LABEL)]
    length = max((len(sequence) for sequence in sequences if not sequence.strip(_BASES)), default=0)
    places = (2, 1, 0, 3, 4) if length == 5 else (1, 0, *range(2, length)) if length >= 4 else (0, 1)
    return max(places, key=lambda place: sum(sequence[place : place + 1] == "C" for sequence in sequences))


def label_flags(label: str, place: int, nome: bool) -> int:
    """The flags for an entry of a context column."""
    sequence = as_sequence(label)
    return sequence_flags(sequence, 1 if sequence in (*NOME_LABELS, "GCG") else place, nome)


def is_understood(label: str, place: int) -> bool:
    """Whether a label has a cytosine where the others do, or says that the context is not known."""
    sequence = as_sequence(label)
    known = sequence in (*_NO_LABEL, *NOME_LABELS, "GCG")
    return known or (not sequence.strip(_BASES) and sequence[place : place + 1] in ("C", "N"))


@lru_cache(maxsize=4096)
def sequence_flags(sequence: str, place: int, nome: bool) -> int:
    """The flags for the cytosine at this place of a sequence, which may be degenerate, as CWG is."""
    before, base, second, third = (sequence[n : n + 1] if n >= 0 else "" for n in range(place - 1, place + 3))
    if base != "C":
        return 0
    known = (BASE_BEFORE if before else 0) | (AFTER_G if before == "G" else 0)
    if before == "G" and nome:
        return known | (GC if second in _NOT_G else 0)
    if not second or second not in _NOT_G:
        return known | (CG if second == "G" else 0)
    return known | CH | (UNSPLIT if not third else CHG if third == "G" else CHH if third in _NOT_G else 0)
