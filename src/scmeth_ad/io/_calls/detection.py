"""Which layouts may read a table, by its first rows, its header and its name."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import or_

import numpy as np

from .._text import COMMENT, FileFault, number
from .checks import row_checks, whole_number_checks
from .formats import (
    COUNTS,
    COUNTS_AFTER_AN_END,
    EXAMPLE,
    FORMATS,
    NAMES,
    RATES,
    U_BEFORE_M,
    WHOLE_NUMBERS,
    Format,
    declared,
)
from .head import Head
from .headers import agrees_with_header, heading_roles, layouts_of_header, n_known_headings
from .other_tables import what_else

_SAMPLE_ROWS = (16, 1000)
_MOST_FAULTS = 2
"""Failed checks a row, beyond which a table is not taken for a faulty one of the layout."""
_SEVERAL_SAMPLES = r"^[^\t]+\t\d+\t\d+(\t[CG](\t\w+){3})?(\t(\.|[01]\.\d{3})\t\d+){2,}$"


@dataclass(frozen=True)
class Detection:
    """The layouts that fit best, one for each distinct reading, and the share of first rows that they read.

    `likely` names those that win if several read the whole file.
    """

    layouts: list[Format]
    share: float
    likely: Sequence[str] = ()


class _Sample:
    """Some rows, as columns of text and, on demand, of numbers."""

    def __init__(self, rows: Sequence[Sequence[str]]) -> None:
        lengths = Counter(map(len, rows))
        self.n_columns = max(lengths, key=lambda length: (lengths[length], length))
        self.rows = [row for row in rows if len(row) >= self.n_columns]
        self.columns = list(zip(*self.rows, strict=False))
        self.share = len(self.rows) / len(rows)
        self._numbers: dict[tuple[int, str], np.ndarray] = {}

    def numbers(self, place: int, role: str) -> np.ndarray:
        marks = ",." if role in RATES and "," in "".join(self.columns[place]) else ".,"
        if (place, marks) not in self._numbers:
            self._numbers[place, marks] = np.array([number(text, marks) for text in self.columns[place]])
        return self._numbers[place, marks]

    @cached_property
    def _lines(self) -> list[str]:
        return list(map("\t".join, self.rows))

    def mostly(self, pattern: str) -> bool:
        return 2 * sum(map(bool, map(re.compile(pattern).search, self._lines))) > len(self.rows)

    def has_shape(self, layout: Format, more_columns: bool) -> bool:
        extra = self.n_columns - len(layout.roles)
        if extra < 0 or (extra and not (more_columns or layout.more_columns)):
            return False
        for role, pattern in layout.labels.items():
            n_fitting = sum(map(bool, map(pattern.fullmatch, self.columns[layout.places[role]])))
            if n_fitting < len(self.rows) * (1 if role == "context" and layout.contexts else 0.5):
                return False
        return True

    def has_width(self, layout: Format) -> bool:
        """A quick look at the first row."""
        if "end" not in layout.places:
            return True
        end, start = (number(self.rows[0][layout.places[role]]) for role in ("end", layout.position_role))
        return end - start in layout.widths

    def faults(self, layout: Format) -> np.ndarray:
        """The number of checks that each row fails."""
        columns = {role: self.numbers(n, role) for role, n in layout.places.items() if role in (*WHOLE_NUMBERS, *RATES)}
        with np.errstate(all="ignore"):
            checks = list(row_checks(layout, columns))
        whole = np.array([values for role, values in columns.items() if role in WHOLE_NUMBERS])
        not_whole = reduce(or_, (bad for bad, _ in whole_number_checks("", whole)))
        n_faults = np.array([*(bad for bad, _ in checks), *not_whole]).sum(axis=0)
        if layout.rate_role and np.isnan(columns[layout.rate_role]).all():
            n_faults += 1
        return n_faults


def detect(head: Head, file_name: str, format: str) -> Detection:
    """The layouts to try on the whole file; none if it has no rows. Raises if it is no table of calls."""
    if not head.text:
        _check_header_only(head)
        return Detection([], 1)
    for n_rows in _SAMPLE_ROWS:
        rows = head.rows(n_rows)
        found = _detect(_Sample(rows), head, file_name, format)
        if len(rows) < n_rows or sum(layout.tried != "last" for layout in found.layouts) <= 1:
            break
    if found.layouts and not (format in NAMES and found.share == 0 and _fit_another_format(rows, head, file_name)):
        return _without_misreadings(found, head, file_name) if format in NAMES else found
    if kind := what_else(head):
        raise FileFault(kind)
    shown = " ".join(rows[0])[:200]
    what = "any format of calls" if format == "auto" else f"format={format!r}"
    advice = f"If it holds calls, name its columns, as in {EXAMPLE}." if format == "auto" else "Try format='auto'."
    if format != "auto" and (others := _detect(_Sample(rows), head, file_name, "auto").layouts):
        raise FileFault(f"it does not fit {what}. It looks like {others[0].name}, by rows such as {shown!r}. {advice}")
    raise FileFault(f"the row {shown!r}, of {len(rows[0])} columns, does not fit {what}. {advice}", head.n_skipped + 1)


def rules_out(head: Head, layouts: Sequence[Format], format: str) -> bool:
    """Whether the columns of the first rows show that `detect` would find none of these layouts."""
    if len(rows := head.rows(_SAMPLE_ROWS[0])) < _SAMPLE_ROWS[0]:
        return False
    sample = _Sample(rows)
    return not any(format in ("auto", x.name) and sample.has_shape(x, format != "auto") for x in layouts)


def _fit_another_format(rows: Sequence[Sequence[str]], head: Head, file_name: str) -> bool:
    """Then the format is at fault, and not the rows."""
    with suppress(FileFault):
        found = _detect(_Sample(rows), head, file_name, "auto")
        return bool(found.layouts) and found.share == 1
    return False


def _without_misreadings(found: Detection, head: Head, file_name: str) -> Detection:
    """Of a named format's layouts, those that no layout contradicts which accounts for more of the columns."""
    for n_rows in _SAMPLE_ROWS:  # a few rows may fit a rival by chance
        sample = _Sample(head.rows(n_rows))
        rivals = [x for x in _detect(sample, head, file_name, "auto").layouts if not sample.faults(x).any()]
        kept = [x for x in found.layouts if not rivals or not all(_overrules(rival, x) for rival in rivals)]
        if kept == found.layouts:
            break
    if not kept:
        asked, rival = found.layouts[0], rivals[0]
        raise FileFault(
            f"format={asked.name!r} would read its columns as {', '.join(asked.roles)}, but more of them fit "
            f"{rival.name} ({', '.join(rival.roles)}). Try format='auto'. To insist, list the columns, as in {EXAMPLE}."
        )
    return replace(found, layouts=kept)


def _overrules(rival: Format, layout: Format) -> bool:
    """Whether the rival reads more columns, and takes one of the layout's counts or rates for something else."""
    values = [role for role in layout.places if role in (*COUNTS, *RATES)]
    return len(rival.places) > len(layout.places) and any(rival.places.get(x) != layout.places[x] for x in values)


def _check_header_only(head: Head) -> None:
    if kind := what_else(head):
        raise FileFault(kind)
    for place, line in enumerate(head.preamble.split("\n"), start=1):
        words = re.findall(r"\w+", line)
        if words and not re.match(COMMENT, line) and n_known_headings(words) < 3:
            raise FileFault(f"found {line[:80]!r}, and no row with a position and counts.", place)


def _detect(sample: _Sample, head: Head, file_name: str, format: str) -> Detection:
    if format not in ("auto", *NAMES):
        return Detection([layout] if sample.n_columns >= len((layout := declared(format)).roles) else [], 1)
    if format in ("auto", "biscuit") and sample.mostly(_SEVERAL_SAMPLES):
        raise FileFault(
            "it holds a rate and a coverage for each of several samples, as BISCUIT writes them. Make one file a "
            "cell, or pick a sample's columns, as in format='chrom,start,-,-,-,fraction,coverage' for the second."
        )
    layouts = [layout for layout in FORMATS if format in ("auto", layout.name)]
    layouts = [layout for layout in layouts if sample.has_shape(layout, False)] or [
        layout for layout in layouts if format != "auto" and sample.has_shape(layout, True)
    ]
    if format == "auto":
        layouts += [layout for layout in COUNTS_AFTER_AN_END if sample.has_shape(layout, False)]
    if head.header and len(head.header) >= sample.n_columns:
        headed = heading_roles(head.header)
        if format == "auto" and "chrom" in headed:
            layouts += [layout for layout in U_BEFORE_M if sample.has_shape(layout, False)]
        layouts = [layout for layout in layouts if agrees_with_header(layout, headed, named=format != "auto")]
        if format in ("auto", "scnmt", "rates", "methylkit"):
            layouts += layouts_of_header(headed, sample.rows[0])

    def named(layout: Format) -> bool:
        return bool(layout.mark and re.search(layout.mark, f"{file_name}\n{head.preamble}", re.I | re.M))

    def marked(layout: Format) -> bool:
        return bool(layout.row_mark and sample.mostly(layout.row_mark))

    def allowed(layout: Format) -> bool:
        return format != "auto" or layout.tried != "marked" or named(layout) or marked(layout)

    best = [x for x in layouts if sample.has_width(x) and allowed(x) and not sample.faults(x).any()]
    share = sample.share
    if not best:
        faults = {layout: sample.faults(layout) for layout in filter(allowed, layouts)}
        fewest = min([_MOST_FAULTS, *(of_rows.mean() for of_rows in faults.values())])
        best = [layout for layout, of_rows in faults.items() if of_rows.mean() == fewest]
        share *= max((np.mean(faults[layout] == 0) for layout in best), default=0)
    # A column that always lies just above the position is an end, and no count.
    best = [layout for layout in best if "end" in layout.places] or best
    best = list(filter(named, best)) or list(filter(marked, best)) or best
    readings: dict[str, Format] = {}
    for layout in best:
        readings.setdefault(",".join(layout.roles), layout)
    first = "\n".join([file_name, "\t".join(sample.rows[0])])
    return Detection(list(readings.values()), share, [x.name for x in best if x.likely and re.search(x.likely, first)])
