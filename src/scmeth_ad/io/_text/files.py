"""A file as bytes, as blocks of whole lines, or as lines of text."""

import os
import re
from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from charset_normalizer import from_bytes
from isal import igzip, isal_zlib

from ..._support.files import FilePath

BLOCK_BYTES = 2**23
MAX_LINE_BYTES = 2**16
MAX_TYPED_BYTES = 2**31
"""The most text that a file may hold which is read whole: regions, or a sheet."""

_ENCODINGS = ["ascii", "utf_8", "utf_16", "cp1252"]
_BGZF_END = bytes.fromhex("1f8b08040000000000ff0600424302001b0003000000000000000000")
_NO_TEXT = {
    rb"(?s).{257}ustar[\0 ]": "a tar archive. Unpack it, and read the files inside",
    rb"PK\x03\x04": "a zip archive or an Excel workbook. Unpack it, or save the table as CSV",
    rb"\xd0\xcf\x11\xe0": "an Excel workbook. Save the table as CSV",
    rb"BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd": "packed with bzip2, xz or zstd. Unpack it, or pack it with gzip",
    rb"\x1f\x8b\x08": "packed with gzip twice. Unpack it once",
    rb"BAM\x01|CRAM[\x01-\x04]": "a file of alignments. Call their methylation first",
    rb"\x26\xfc\x8f\x88|\xeb\xf2\x89\x87": "a bigWig or bigBed file. Convert it to text",
}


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


def too_long(line: int | None = None) -> FileFault:
    return FileFault(f"a line is too long for a table (over {MAX_LINE_BYTES:,} bytes).", line)


def stamp(paths: Iterable[Path]) -> tuple[int, str]:
    """The size of some files, and text that changes when they do."""
    states = [path.stat() for path in paths]
    return sum(state.st_size for state in states), ",".join(f"{s.st_size}:{s.st_mtime_ns}" for s in states)


@contextmanager
def open_bytes(path: FilePath) -> Iterator[BinaryIO]:
    """The bytes of a plain or gzip file, whatever its name says."""
    with Path(path).expanduser().open("rb") as raw:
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


def _refuse_other_kinds(start: bytes) -> None:
    for signature, kind in _NO_TEXT.items():
        if re.match(signature, start):
            raise FileFault(f"this is {kind}.")


def line_blocks(path: FilePath, size: int | None = None) -> Generator[bytes]:
    """What a program wrote, in blocks of about `size` bytes that end where a line does. None is empty."""
    size = size or BLOCK_BYTES
    with open_bytes(path) as stream:
        block = stream.read(size)
        _refuse_other_kinds(block)
        while block:
            if b"\0" in block[:MAX_LINE_BYTES]:
                raise FileFault("this is a binary file, or text in UTF-16. Save it as UTF-8 text, plain or gzip.")
            rest = stream.readline(MAX_LINE_BYTES) if len(block) == size else b""
            if len(rest) == MAX_LINE_BYTES:
                raise too_long()
            # Spreadsheets on older Macs end lines with a carriage return alone.
            yield block + rest if rest or b"\n" in block else block.replace(b"\r", b"\n")
            block = stream.read(size)


def decode(data: bytes) -> str:
    """Text in one of the encodings that editors and spreadsheets save."""
    # The library's own ranking judges prose, and turns valid UTF-8 with a few symbols into Windows-1252.
    readings = from_bytes(data, cp_isolation=_ENCODINGS, threshold=float("inf"), preemptive_behaviour=False)
    text = str(min(readings, key=lambda reading: _ENCODINGS.index(reading.encoding), default="\0"))
    if "\0" in text:
        raise FileFault("this is no text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8.")
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def read_lines(path: FilePath) -> list[str]:
    """All lines of a file that a person may have typed or saved, without their ends."""
    data = bytearray()
    with naming_faults(path), open_bytes(path) as stream:
        while block := stream.read(BLOCK_BYTES):
            if not data:
                _refuse_other_kinds(block)
            if len(block) > 16 * MAX_LINE_BYTES and b"\n" not in block and b"\r" not in block:
                raise too_long()
            data += block
            if len(data) > MAX_TYPED_BYTES:
                raise FileFault(f"it holds over {MAX_TYPED_BYTES:,} bytes of text, too many for regions or a sheet.")
        return decode(bytes(data)).split("\n")
