"""Which cell a sheet's entry means."""

import re
import unicodedata
from collections.abc import Sequence

from .._calls.names import FileName, mate_marks, shorter_names
from .._text import heading_key

_HEADINGS = ("cell", "cellid", "cellname", "obsnames", "barcode", "sample", "sampleid", "file", "filename", "path")
_ACCESSION = re.compile(r"(GSM\d+)[_.-](.+)")


def heading_rank(heading: str) -> int:
    """How surely a heading stands over the cells' names; 0 if it says nothing."""
    key = heading_key(heading)
    return len(_HEADINGS) - _HEADINGS.index(key) if key in _HEADINGS else 0


def composed(text: str) -> str:
    """With each accent and its letter as one character. In file names on macOS they are two."""
    return unicodedata.normalize("NFC", text)


class CellFinder:
    """Finds the cell that a name, an accession, a file name or a path means."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names
        self._known = {composed(name): name for name in names} | {name: name for name in names}
        cells_of: dict[str, set[str]] = {}
        for spelling, name in self._known.items():
            for other in _other_names(spelling):
                cells_of.setdefault(other, set()).add(name)
        self._known = {other: cells.pop() for other, cells in cells_of.items() if len(cells) == 1} | self._known

    def find(self, text: str) -> str | None:
        if text in self._known:
            return self._known[text]
        *folders, file = re.split(r"[/\\]", text)
        # The longest name wins, so that `a.1.cov` is the cell `a.1` even if there is a cell `a`.
        # A suffix starts with a letter; else the row of a cell `a.2` that was filtered out would pass for `a`.
        suffixes = re.finditer(r"\.(?=[A-Za-z])|_(?=allc|CpG|bismark)", file) if "." in file else ()
        stems = [file, *(file[: match.start()] for match in reversed(list(suffixes))), FileName.of(file).cell]
        stems += [before + after for stem in stems for _, _, before, after in mate_marks(stem)]
        folder = folders[-1] if folders else ""
        options = (n for s in stems for n in (f"{folder}/{s}", f"{folder}_{s}", s, s.removeprefix("allc_")))
        return next((self._known[name] for name in options if name in self._known), None)


def _other_names(name: str) -> set[str]:
    """What the cell may have been called before tools and GEO added to its name."""
    found = set(shorter_names(name))
    if parts := _ACCESSION.fullmatch(name):
        found |= {*parts.groups(), *shorter_names(parts[2])}
    return found
