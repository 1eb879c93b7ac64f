"""Motifs from files in JASPAR's or MEME's format."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeAlias

import numpy as np

from .._methods.motifs.scanning import Motif
from .._support.files import FilePath
from ._text import FileFault, is_number, naming_faults, read_lines

MotifFiles: TypeAlias = FilePath | Sequence[FilePath]

MAX_WIDTH = 200
_Record = tuple[int, list[str], list[tuple[int, str]]]
"""The number of a title's line, its words, and the numbered lines under it."""


def read_motifs(files: MotifFiles) -> list[Motif]:
    """The motifs of one file or several, with distinct IDs."""
    paths = [files] if isinstance(files, str | os.PathLike) else files
    if not isinstance(paths, Sequence) or not paths or not all(isinstance(x, str | os.PathLike) for x in paths):
        raise ValueError("motifs must be a file in JASPAR's or MEME's format, or a list of such files.")
    motifs: dict[str, Motif] = {}
    for path in paths:
        lines = [line.strip() for line in read_lines(path)]
        meme = any(line.startswith(("MOTIF ", "MOTIF\t", "MEME version")) for line in lines)
        with naming_faults(path):
            if not (records := list(_records(lines, "MOTIF" if meme else ">", None if meme else Path(path).stem))):
                raise FileFault("it holds no motif. Give a file in JASPAR's or MEME's format.")
            for line, words, rows in records:
                if not words or words[0] in motifs:
                    raise FileFault("each motif needs an ID that no other has.", line)
                counts = _meme_matrix(rows, line) if meme else _jaspar_matrix(rows, line)
                if not (0 < len(counts) <= MAX_WIDTH and (counts >= 0).all() and (counts.sum(axis=1) > 0).all()):
                    raise FileFault(
                        f"a motif needs 1 to {MAX_WIDTH} positions, with counts of 0 or more in each.", line
                    )
                motifs[words[0]] = Motif(words[0], words[:2][-1], counts / counts.sum(axis=1, keepdims=True))
    return list(motifs.values())


def _records(lines: list[str], mark: str, untitled: str | None) -> Iterator[_Record]:
    """JASPAR's files of one motif may lack a title."""
    rows = [(number, line) for number, line in enumerate(lines, 1) if line and not line.startswith("#")]
    titles = [place for place, (_, line) in enumerate(rows) if re.match(mark + r"(\s|$)" * mark.isalpha(), line)]
    if not titles and untitled and len(rows) == 4:
        yield 1, [untitled], rows
    for first, stop in zip(titles, [*titles[1:], len(rows)], strict=False):
        yield rows[first][0], rows[first][1].removeprefix(mark).split(), rows[first + 1 : stop]


def _jaspar_matrix(rows: list[tuple[int, str]], line: int) -> np.ndarray:
    fields = [(number, re.sub(r"[][|:]", " ", text).split() or [""]) for number, text in rows]
    if sorted(words[0].upper() for _, words in fields) == list("ACGT"):
        fields = [(number, words[1:]) for number, words in sorted(fields, key=lambda row: row[1][0].upper())]
    if len(fields) != 4:
        raise FileFault(f"a JASPAR motif has a row for each of A, C, G and T, and this has {len(fields)} rows.", line)
    return _numbers(fields, len(fields[0][1])).T


def _meme_matrix(rows: list[tuple[int, str]], line: int) -> np.ndarray:
    first = next((place for place, (_, text) in enumerate(rows) if text.startswith("letter-probability")), None)
    if first is None:
        raise FileFault("this motif has no 'letter-probability matrix'.", line)
    fields = [(number, text.split()) for number, text in rows[first + 1 :]]
    fields = fields[: next((place for place, (_, words) in enumerate(fields) if not is_number(words[0])), len(fields))]
    if (width := re.search(r"\bw\s*=\s*(\d+)", rows[first][1])) and int(width[1]) != len(fields):
        raise FileFault(f"this matrix should have {width[1]} rows, and has {len(fields)}.", rows[first][0])
    return _numbers(fields, 4)


def _numbers(fields: list[tuple[int, list[str]]], length: int) -> np.ndarray:
    matrix = np.full((len(fields), length), np.nan)
    for row, (number, words) in zip(matrix, fields, strict=True):
        if len(words) == length:
            with suppress(ValueError):
                row[:] = [float(word) for word in words]
        if not np.isfinite(row).all():
            raise FileFault(f"expected {length} numbers, in a motif of DNA.", number)
    return matrix
