"""Picking the files of calls from those that lie together."""

from collections.abc import Sequence
from contextlib import closing
from enum import IntEnum
from pathlib import Path

from ..._genome.chromosomes import some_names
from ..._support.log import logger, warn
from . import contexts
from .containers import is_amethyst, is_hdf5
from .detection import detect
from .formats import CONTAINERS, NAMES, heading_roles
from .names import FileName, is_companion, is_named_as_calls
from .options import Options
from .text import FileFault, Head, line_blocks

_SNIFFED_BYTES = 2**16
_IF_MISNAMED = "If the names mislead, rename the files, or pass a list of all files and their columns as format=."


class _Evidence(IntEnum):
    """How surely a file holds calls. Only the surest kind in a folder is read."""

    NONE = 0
    UNREADABLE = 1  # empty or damaged: a cell if it is named like the cells
    RATES = 2
    BARE_COUNTS = 3  # no column checks another, so any table of numbers may look like this
    SURE = 4


def context_of(path: Path) -> str | None:
    name = FileName.of(path.name)
    return contexts.named_context(name.cell, name.suffixes)


def of_wanted_context(files: Sequence[Path], options: Options, origin: object) -> list[Path]:
    """Leave out the files whose names give another context."""

    def wanted(path: Path) -> bool:
        found = context_of(path)
        if found is None or found == contexts.MIXED:
            return True
        return contexts.belongs_to(found, options.context) or contexts.belongs_to(options.context, found)

    _warn_of_twins(files, origin)
    kept = list(filter(wanted, files))
    if len(kept) == len(files) or (not kept and "," in options.format):
        return list(files)
    if not kept:
        found = sorted({str(context_of(path)) for path in files})
        raise ValueError(
            f"By their names, the files in {origin} hold {some_names(found)} calls, not {options.context}. "
            f"Pass context={found[0]!r}. {_IF_MISNAMED}"
        )
    # Beside files that are named for a context other than CG, those with plain names are the CpG calls.
    if options.context != "CG":
        kept = [path for path in kept if context_of(path)] or kept
    cells = {FileName.of(path.name).cell for path in kept}
    if lost := [p.name for p in files if not wanted(p) and FileName.of(p.name).cell not in cells]:
        warn(
            f"Left out {some_names(lost)} in {origin}: by their names they hold no {options.context} calls. "
            f"{_IF_MISNAMED}"
        )
    return kept


def _warn_of_twins(files: Sequence[Path], origin: object) -> None:
    cells = {FileName.of(path.name).cell for path in files}
    if twins := sorted(cell for cell in cells if cell.endswith(("_CH", "_GC")) and f"{cell[:-2]}CG" in cells):
        warn(
            f"{some_names(twins)} in {origin} are read as cells of their own, beside those that end in _CG. "
            "If the endings are contexts, choose one with a pattern such as '*_CG.*'."
        )


def pick_calls(paths: Sequence[Path], options: Options, origin: object) -> list[Path]:
    """Those of the paths that hold calls, in their order."""
    files = [path for path in paths if not is_companion(path.name) and not path.is_dir()]
    evidence = {path: _evidence(path, options.format) for path in files}
    surest = max([_Evidence.RATES, *evidence.values()])
    suffixes = {_ending(path) for path in files if evidence[path] == surest}

    def is_cell(path: Path) -> bool:
        if evidence[path] == _Evidence.UNREADABLE and is_named_as_calls(path.name):
            return True
        alike = _ending(path) in suffixes and evidence[path] in (_Evidence.UNREADABLE, _Evidence.BARE_COUNTS)
        return alike or evidence[path] == surest

    if skipped := [path.name for path in files if not is_cell(path)]:
        logger.info("Passed over files in %s that hold no calls to read: %s.", origin, some_names(skipped))
    return list(filter(is_cell, files))


def _ending(path: Path) -> str:
    return FileName.of(path.name).suffixes or path.suffix or path.name


def _evidence(path: Path, format: str) -> _Evidence:
    if format == "auto" and is_named_as_calls(path.name):
        return _Evidence.SURE
    if not path.is_file():
        return _Evidence.UNREADABLE
    if is_hdf5(path):
        return _Evidence.SURE if format in ("auto", "amethyst") and is_amethyst(path) else _Evidence.NONE
    if format in CONTAINERS:
        return _Evidence.NONE
    try:
        with closing(line_blocks(path, _SNIFFED_BYTES)) as blocks:
            head = Head.of(next(blocks, b""))
    except FileFault:
        return _Evidence.UNREADABLE
    found = _evidence_of_rows(head, path.name, format)
    if found == _Evidence.NONE and is_named_as_calls(path.name):
        # Calls in another format were not asked for; a file that fits none must not vanish.
        return _Evidence.NONE if _evidence_of_rows(head, path.name, "auto") else _Evidence.UNREADABLE
    return found


def _evidence_of_rows(head: Head, file_name: str, format: str) -> _Evidence:
    try:
        found = detect(head, file_name, format)
    except FileFault:
        return _Evidence.NONE
    if not found.layouts:
        return _Evidence.UNREADABLE
    layout = found.layouts[0]
    named_columns = head.header is not None and "chrom" in heading_roles(head.header)
    cross_checked = len(layout.places) > 4 and not (len(layout.places) == 5 and "strand" in layout.places)
    if found.share < 0.5 or not (
        cross_checked or named_columns or head.header is None or format not in ("auto", *NAMES)
    ):
        return _Evidence.NONE
    if not layout.has_counts:
        return _Evidence.RATES
    if cross_checked or named_columns:
        return _Evidence.SURE
    return _Evidence.NONE if ".bed" in file_name.lower() and format == "auto" else _Evidence.BARE_COUNTS
