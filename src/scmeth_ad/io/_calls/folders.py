"""Picking the files of calls from those that lie together."""

import re
from collections.abc import Sequence
from enum import IntEnum
from pathlib import Path

from ..._genome.chromosomes import some_names
from ..._support.log import logger, warn
from .._text import FileFault, number
from .amethyst import is_amethyst, is_hdf5
from .detection import detect
from .formats import HDF5_FORMATS, METHSCAN_FORMATS, NAMES
from .head import Head
from .headers import heading_roles
from .names import FileName, is_companion, is_named_as_calls, unpacked
from .options import Options
from .other_tables import is_failed_download

_CHROMOSOME = re.compile(r"(?i)chr.+|\d{1,2}[LR]?|[XYZW]|MT?|[IVX]+|[A-Z]{2}_?\d{5,}.*|(?:scaffold|contig).+")


class _Evidence(IntEnum):
    """How surely a file holds calls. Only the surest kind in a folder is read."""

    OTHER_FORMAT = -1  # calls that were not asked for
    NONE = 0
    UNFIT = 1  # text that fits no layout: a cell if its whole name is like the cells'
    UNREADABLE = 2  # empty or damaged: a cell if it ends like the cells
    FAULTY = 3  # sites that fit no layout: likewise, and never passed over in silence
    RATES = 4
    BARE_COUNTS = 5  # no column checks another, so any table of numbers may look like this
    SURE = 6


def pick_calls(paths: Sequence[Path], options: Options, origin: object) -> list[Path]:
    """Those of the paths that hold calls, or should, in their order."""
    files = [path for path in paths if not is_companion(path.name) and not path.is_dir()]
    evidence = {path: _evidence(path, options.format) for path in files}
    surest = max([_Evidence.RATES, *evidence.values()])
    sure = [path for path in files if evidence[path] == surest]
    if len(sure) == len(files):
        return sure
    endings, shapes = set(map(_ending, sure)), set(map(_shape, sure))
    unasked = {_ending(path) for path in files if evidence[path] == _Evidence.OTHER_FORMAT} - endings

    def is_cell(path: Path) -> bool:
        found = evidence[path]
        if found == _Evidence.UNREADABLE and unasked and (_ending(path) in unasked or not sure):
            return False  # a failed well among the files of another format
        if found in (_Evidence.UNFIT, _Evidence.UNREADABLE, _Evidence.FAULTY) and is_named_as_calls(path.name):
            return True
        if found == _Evidence.UNFIT:
            return _shape(path) in shapes
        if found == _Evidence.RATES != surest and not _holds_sites(Head.sniff(path)):
            return False  # three columns of regions
        return found == surest or (found > _Evidence.UNFIT and _ending(path) in endings)

    cells = list(filter(is_cell, files))
    samples = {FileName.of(path.name).sample for path in cells}
    skipped = [path for path in files if not is_cell(path)]
    lost = [p for p in skipped if evidence[p] >= _Evidence.FAULTY and FileName.of(p.name).sample not in samples]
    if names := [path.name for path in lost if cells and _holds_sites(Head.sniff(path))]:
        warn(
            f"Left out {some_names(names)} in {origin}: they hold sites, but not as the other files do. To learn why a "
            "file does not fit, read it alone."
        )
    if skipped:
        logger.info(
            "Passed over files in %s that hold no calls to read: %s.", origin, some_names(p.name for p in skipped)
        )
    return cells


def other_formats(paths: Sequence[Path], options: Options) -> list[str]:
    """The formats that the first files seem to have in place of the one asked for, for a message."""
    files = [path for path in paths if path.is_file() and not is_companion(path.name)][:100]
    others = [path for path in files if _evidence(path, options.format) == _Evidence.OTHER_FORMAT]
    layouts = (detect(Head.sniff(path), path.name, "auto").layouts for path in others)
    return sorted({found[0].name for found in layouts if found})


def first_fault(paths: Sequence[Path], options: Options) -> str:
    """Why the likeliest of some files is not read, for a message."""
    files = [path for path in paths if path.is_file() and not is_companion(path.name) and not is_hdf5(path)]
    for path in sorted(files[:100], key=lambda path: -path.stat().st_size)[:1]:
        try:
            detect(Head.sniff(path), path.name, options.format)
        except FileFault as fault:
            return f" As for {path.name}, {fault}"
    return ""


def _ending(path: Path) -> str:
    return FileName.of(path.name).ending or Path(unpacked(path.name)).suffix or path.name


def _shape(path: Path) -> str:
    """The name with its numbers, wells, barcodes and lone letters masked."""
    return re.sub(r"[A-P]?\d+|[ACGT]{6,}|(?<![A-Z])[A-Z](?=[._-])|(?<![^._-])[a-z](?=[._-])", "#", unpacked(path.name))


def _evidence(path: Path, format: str) -> _Evidence:
    if format == "auto" and is_named_as_calls(path.name):
        return _Evidence.SURE
    if not path.is_file():
        return _Evidence.UNREADABLE
    if is_hdf5(path):
        return _Evidence.SURE if format in ("auto", *HDF5_FORMATS) and is_amethyst(path) else _Evidence.NONE
    if format in ("amethyst", *METHSCAN_FORMATS):
        return _Evidence.NONE
    try:
        head = Head.sniff(path)
    except FileFault:
        return _Evidence.UNREADABLE
    found = _evidence_of_rows(head, path.name, format)
    if found > _Evidence.UNFIT:
        return found
    if format != "auto" and _evidence_of_rows(head, path.name, "auto") > _Evidence.UNFIT:
        return _Evidence.OTHER_FORMAT
    if is_failed_download(head):
        return _Evidence.UNREADABLE
    return _Evidence.FAULTY if _holds_sites(head) else _Evidence.UNFIT


def _evidence_of_rows(head: Head, file_name: str, format: str) -> _Evidence:
    try:
        found = detect(head, file_name, format)
    except FileFault:
        return _Evidence.UNFIT
    if not found.layouts:
        return _Evidence.UNREADABLE
    layout = found.layouts[0]
    named_columns = head.header is not None and "chrom" in heading_roles(head.header)
    cross_checked = len(layout.places) > 4 and not (len(layout.places) == 5 and "strand" in layout.places)
    if found.share < 0.5 or not (
        cross_checked or named_columns or head.header is None or format not in ("auto", *NAMES)
    ):
        return _Evidence.UNFIT
    if not layout.has_counts:
        return _Evidence.RATES
    if cross_checked or named_columns:
        return _Evidence.SURE
    return _Evidence.UNFIT if ".bed" in file_name.lower() and format == "auto" else _Evidence.BARE_COUNTS


def _holds_sites(head: Head) -> bool:
    """Whether many of the first rows have a chromosome, a position that starts no region, and more."""
    if head.header and "chrom" not in heading_roles(head.header):
        return False

    def is_site(fields: list[str]) -> bool:
        chrom, *numbers = fields[0], *map(number, filter(None, fields[1:]))
        if len(numbers) < 2 or not _CHROMOSOME.fullmatch(chrom) or not (numbers[0] >= 0 or numbers[1] >= 0):
            return False
        if numbers[1] > numbers[0]:  # an end: of a region, unless it is near and values follow
            values = [value >= 0 for value in numbers[2:]]
            return numbers[1] <= numbers[0] + 3 and (any(values[:1]) or sum(values) > 1)
        return True

    rows = head.rows(200)
    return 3 * sum(map(is_site, rows)) > len(rows)
