"""A text file as blocks of whole lines, and what its first lines show of how it was saved."""

import os
import re
from collections import Counter
from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import BinaryIO

from isal import igzip, isal_zlib

from .formats import n_known_headings

BLOCK_BYTES = 2**23
MAX_LINE_BYTES = 2**16
WHITESPACE = " "
COMMENT = r"^\W?(?:#|track\s|browser\s|sep=)"

_HEAD_BYTES = 2**18
_DIALECT_LINES = 16
_BGZF_END = bytes.fromhex("1f8b08040000000000ff0600424302001b0003000000000000000000")
_NUMBER = re.compile(r"[-+]?(?:\d+[.,]?\d*|\.\d+)(?:[eE][-+]?\d+)?")
_COMMENT = re.compile(COMMENT)
_ROW = re.compile(r"[\t;,| ][ \"]*[-+]?\d")


class FileFault(ValueError):
    """What is wrong with a file, and on which line if that is known."""

    def __init__(self, cause: str, line: int | None = None) -> None:
        super().__init__(cause)
        self.line = line


@contextmanager
def naming_faults(path: object) -> Iterator[None]:
    """Put the file's name into the errors that reading it gives."""
    try:
        yield
    except FileFault as fault:
        raise ValueError(f"{path}{f', line {fault.line}' if fault.line else ''}: {fault}") from None


def stamp(paths: Iterable[Path]) -> tuple[int, str]:
    """The size of some files, and text that changes when they do."""
    states = [path.stat() for path in paths]
    return sum(state.st_size for state in states), ",".join(f"{s.st_size}:{s.st_mtime_ns}" for s in states)


@contextmanager
def open_bytes(path: Path) -> Iterator[BinaryIO]:
    """The bytes of a plain or gzip file, whatever its name says."""
    with path.open("rb") as raw:
        start = raw.peek(14)[:14]
        try:
            if start[:2] == _BGZF_END[:2]:
                # Each block of bgzip is a whole gzip file, so only the lack of the last shows a cut between two.
                if start[:4] == _BGZF_END[:4] and start[12:] == b"BC" and raw.seekable():
                    raw.seek(max(0, raw.seek(0, os.SEEK_END) - len(_BGZF_END)))
                    if raw.read() != _BGZF_END:
                        raise EOFError("bgzip's end-of-file block is missing")
                    raw.seek(0)
                with igzip.open(raw, "rb") as inflated:
                    yield inflated
            else:
                yield raw
        except (EOFError, igzip.BadGzipFile, isal_zlib.error) as error:  # type: ignore[misc]
            raise FileFault(f"the gzip file is truncated or damaged ({error}). Copy or write it again.") from None


def line_blocks(path: Path, size: int | None = None) -> Generator[bytes]:
    """Blocks of about `size` bytes that end where a line does. None is empty."""
    size = size or BLOCK_BYTES
    with open_bytes(path) as stream:
        while block := stream.read(size):
            if b"\0" in block[:MAX_LINE_BYTES]:
                raise FileFault("this is a binary file, or text in UTF-16. Calls must be UTF-8 text, plain or gzip.")
            rest = stream.readline(MAX_LINE_BYTES) if len(block) == size else b""
            if len(rest) == MAX_LINE_BYTES:
                raise _too_long()
            # Spreadsheets on older Macs end lines with a carriage return alone.
            yield block + rest if rest or b"\n" in block else block.replace(b"\r", b"\n")


def _too_long(line: int | None = None) -> FileFault:
    return FileFault(f"a line is too long for a table of calls (over {MAX_LINE_BYTES:,} bytes).", line)


def split_fields(line: str, separator: str) -> list[str]:
    """A line's values, without padding, quotes, or empty columns at the end."""
    fields = line.split(None if separator == WHITESPACE else separator)
    if '"' in line or " " in line:
        fields = [field.strip(' "') for field in fields]
    while fields and not fields[-1]:
        fields.pop()
    return fields


@dataclass(frozen=True)
class Head:
    """The start of a table. The rows begin after `n_skipped` lines, which are `n_bytes_skipped` long."""

    separator: str
    preamble: str
    header: list[str] | None
    n_skipped: int
    n_bytes_skipped: int
    text: bytes

    @classmethod
    def of(cls, block: bytes) -> "Head":
        offset = 3 if block.startswith(b"\xef\xbb\xbf") else 0
        text = block[offset : offset + _HEAD_BYTES]
        if offset + len(text) < len(block):
            text = text[: text.rfind(b"\n") + 1] or text
        likely_rows = (line for line in _lines(text) if _ROW.search(line) and not _COMMENT.match(line))
        separator = _separator(list(islice(likely_rows, _DIALECT_LINES)))
        above: list[str] = []
        for line in _lines(text):
            if len(line) > MAX_LINE_BYTES:
                raise _too_long(len(above) + 1)
            if "\r" in line:
                raise FileFault(
                    "some of its lines end in a lone carriage return. Save it with Unix or Windows line ends."
                )
            fields = split_fields(line, separator)
            if not _COMMENT.match(line) and any(map(_NUMBER.fullmatch, fields[1:])):
                break
            above.append(line)
        rows = text.split(b"\n", len(above))[len(above) :]
        n_bytes = len(text) - sum(map(len, rows))
        headers = [fields for line in above if len(fields := split_fields(line, separator)) >= 3]
        header = max(reversed(headers), key=n_known_headings, default=None)
        return cls(separator, "\n".join(above), header, len(above), offset + n_bytes, text[n_bytes:])

    def first_lines(self, n_rows: int) -> list[str]:
        """The lines of the first rows."""
        lines = (line for line in _lines(self.text) if not _COMMENT.match(line))
        return list(
            islice((line for line in lines if split_fields(line, self.separator) not in ([], self.header)), n_rows)
        )

    def rows(self, n_rows: int) -> list[list[str]]:
        """The fields of the first rows."""
        return [split_fields(line, self.separator) for line in self.first_lines(n_rows)]


def _lines(text: bytes) -> Iterator[str]:
    start = 0
    while start < len(text):
        stop = text.find(b"\n", start) + 1 or len(text)
        yield text[start:stop].decode(errors="replace").rstrip("\r\n")
        start = stop


def _separator(lines: list[str]) -> str:
    """The separator of most lines. Semicolons come before commas, which may be decimal marks."""

    def separator_of(line: str) -> str | None:
        if "\t" in line:
            # Older modkit files have tabs first, and then spaces.
            return WHITESPACE if re.search(r"\t[\d.]+ [\d.]+ [\d.]", line) else "\t"
        if line.count(";") >= 2:
            return ";"
        marks = [mark for mark in (WHITESPACE, ",", "|") if len(split_fields(line, mark)) >= 3]
        numbers = {mark: sum(map(bool, map(_NUMBER.fullmatch, split_fields(line, mark)))) for mark in marks}
        return max(marks, key=numbers.__getitem__, default=None)

    votes = Counter(filter(None, map(separator_of, lines)))
    return votes.most_common(1)[0][0] if votes else "\t"
