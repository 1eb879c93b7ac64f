"""What the first lines of a table of calls show of how it was saved."""

import re
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from .._text import COMMENT, MAX_LINE_BYTES, FileFault, find_separator, is_number, line_blocks, split_fields, too_long
from .headers import n_known_headings

_HEAD_BYTES = 2**18
_SNIFFED_BYTES = 2**16
_DIALECT_LINES = 16
_COMMENT = re.compile(COMMENT)
_WORDS = re.compile(r"(?!(?i:chr))[^\W\d_]{3,}:?( .*)?")
_ROW = re.compile(r"[\t;,| ][ \"]*[-+]?\d")


@dataclass(frozen=True)
class Head:
    """The start of a table. The rows begin after `n_skipped` lines, which are `n_bytes_skipped` long."""

    separator: str
    preamble: str
    header: list[str] | None
    n_skipped: int
    n_bytes_skipped: int
    text: bytes
    _known: list[tuple[str, list[str]]] = field(default_factory=list, repr=False, compare=False)

    @classmethod
    def sniff(cls, path: Path, n_bytes: int = _SNIFFED_BYTES) -> "Head":
        with closing(line_blocks(path, n_bytes)) as blocks:
            return cls.of(next(blocks, b""))

    @classmethod
    def of(cls, block: bytes) -> "Head":
        offset = 3 if block.startswith(b"\xef\xbb\xbf") else 0
        text = block[offset : offset + _HEAD_BYTES]
        if offset + len(text) < len(block):
            text = text[: text.rfind(b"\n") + 1] or text
        likely_rows = (line[:MAX_LINE_BYTES] for line in _lines(text) if _ROW.search(line) and not _COMMENT.match(line))
        separator = find_separator(islice(likely_rows, _DIALECT_LINES))
        above: list[str] = []
        for line in _lines(text):
            if len(line) > MAX_LINE_BYTES:
                raise too_long(len(above) + 1)
            if "\r" in line:
                raise FileFault(
                    "some of its lines end in a lone carriage return. Save it with Unix or Windows line ends."
                )
            if line and not _COMMENT.match(line) and _is_row(split_fields(line, separator)):
                break
            above.append(line)
        rows = text.split(b"\n", len(above))[len(above) :]
        n_bytes = len(text) - sum(map(len, rows))
        headers = [fields for line in above if len(fields := split_fields(line, separator)) >= 3]
        header = max(reversed(headers), key=n_known_headings, default=None)
        return cls(separator, "\n".join(above), header, len(above), offset + n_bytes, text[n_bytes:])

    def first_lines(self, n_rows: int) -> list[str]:
        """The lines of the first rows."""
        return [line for line, _ in self._first(n_rows)]

    def rows(self, n_rows: int) -> list[list[str]]:
        """The fields of the first rows."""
        return [fields for _, fields in self._first(n_rows)]

    def _first(self, n_rows: int) -> list[tuple[str, list[str]]]:
        if len(self._known) < n_rows:
            self._known[:] = islice(self._split(), n_rows)
        return self._known[:n_rows]

    def _split(self) -> Iterator[tuple[str, list[str]]]:
        for line in _lines(self.text):
            if not _COMMENT.match(line) and (fields := split_fields(line, self.separator)) not in ([], self.header):
                yield line, fields


def _is_row(fields: list[str]) -> bool:
    """A title may hold a number too, but is mostly words. A row may be faulty, but starts with its chromosome."""
    if len(fields) > 2 and re.fullmatch(r"chr(\d+|[XYM])|\d+", fields[0]) and re.search(r"\d", fields[1]):
        return True
    n_numbers = sum(map(is_number, fields[1:]))
    return n_numbers > 1 or (n_numbers == 1 and not _WORDS.fullmatch(fields[0]))


def _lines(text: bytes) -> Iterator[str]:
    start = 0
    while start < len(text):
        stop = text.find(b"\n", start) + 1 or len(text)
        yield text[start:stop].decode(errors="replace").rstrip("\r\n")
        start = stop
