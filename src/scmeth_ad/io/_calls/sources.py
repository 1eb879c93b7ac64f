"""From what a user gives as `paths` to the cells that can be read."""

import glob
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import pandas as pd

from ..._calls.cell import CellSource
from ..._genome.chromosomes import some_names
from ..._support.files import FilePath
from .containers import amethyst_cells, is_hdf5, is_methscan, methscan_cells
from .folders import context_of, of_wanted_context, pick_calls
from .formats import CONTAINERS
from .names import FileName, is_companion, is_named_as_calls
from .options import Options
from .tables import load_tables
from .text import stamp

Paths = FilePath | Iterable[FilePath] | Mapping[str, FilePath] | Mapping[str, Sequence[FilePath]]


def cell_sources(paths: Paths, options: Options) -> list[CellSource]:
    """The cells, with distinct names, in the order of the paths; a folder's or pattern's files are sorted."""
    if isinstance(paths, Mapping) or (isinstance(paths, pd.Series) and paths.index.inferred_type == "string"):
        sources = [cell for name, given in paths.items() for cell in _named(str(name), given, options)]
    else:
        sources = list(_unnamed(_expand(paths, options), options))
    if not sources:
        raise ValueError("paths is empty. Give a folder, a pattern such as 'calls/*.cov.gz', or a list of files.")
    origins: dict[str, CellSource] = {}
    for source in sources:
        if (first := origins.setdefault(source.name, source)) is not source:
            raise ValueError(
                f"Duplicate cell name {source.name!r}: it comes from both {first.origin} and {source.origin}. If these "
                "are two cells, pass a mapping from names to paths; if one, choose with a pattern or format=."
            )
    return sources


def _expand(given: object, options: Options) -> list[Path]:
    """Files and containers."""
    if not isinstance(given, str | os.PathLike):
        if isinstance(given, bytes) or not isinstance(given, Iterable):
            raise ValueError(f"Expected a path, a pattern, or a list or mapping of those, not {given!r}.")
        parts = sorted(given, key=str) if isinstance(given, set | frozenset) else given
        return [path for part in parts for path in _expand(part, options)]
    if not os.fspath(given):
        raise ValueError("A path is empty. Write '.' for the current folder.")
    path = Path(given).expanduser()
    if path.is_dir() and not is_methscan(path):
        inside = sorted(path.iterdir(), key=str)
        found = pick_calls(inside, options, path)
    elif path.exists():
        return [path]
    elif not (inside := [Path(match) for match in sorted(glob.glob(str(path), recursive=True))]):  # noqa: PTH207
        what = "No file matches the pattern" if glob.has_magic(str(path)) else "There is no file or folder"
        raise FileNotFoundError(f"{what} {given}" + ("." if path.is_absolute() else f" in {Path.cwd()}."))
    elif path.name.endswith("*"):
        found = pick_calls(inside, options, path) or list(filter(is_methscan, inside))
    else:
        found = [match for match in inside if not is_companion(match.name)]
        found = [file for match in found for file in (_expand(match, options) if match.is_dir() else [match])]
    if not found:
        raise FileNotFoundError(
            f"Found no files of calls{'' if options.format == 'auto' else f' in format {options.format!r}'} in {path}, "
            f"which has: {some_names(entry.name for entry in inside)}. For subfolders use a pattern such as "
            "'**/*.cov.gz'. To learn why a file does not fit, read it alone."
        )
    return of_wanted_context(found, options, path)


def _container_cells(path: Path, options: Options) -> list[CellSource] | None:
    # Files that are named as text need not be opened twice.
    kind = "methscan" if path.is_dir() else "amethyst" if not is_named_as_calls(path.name) and is_hdf5(path) else None
    if options.format != "auto" and options.format != kind and (kind or options.format in CONTAINERS):
        raise ValueError(f"{path} does not fit format={options.format!r}. Try format='auto'.")
    if kind and options.modification != "5mC":
        raise ValueError(f"{path} does not tell modifications apart. Leave modification= out.")
    return None if kind is None else (methscan_cells if kind == "methscan" else amethyst_cells)(path, options)


def _text_cell(name: str, files: Sequence[Path], options: Options) -> CellSource:
    n_bytes, state = stamp(files)
    load = partial(load_tables, [file.absolute() for file in files], options)
    return CellSource(name, load, " + ".join(map(str, files)), max(1, n_bytes), state)


def _named(name: str, given: object, options: Options) -> list[CellSource]:
    """A list of files is one cell. Before the cells of a folder, pattern or container, the name is a prefix."""
    if not (paths := _expand(given, options)):
        raise ValueError(f"The cell {name!r} has no file.")
    if len(paths) > 1 and not isinstance(given, str | os.PathLike):
        return [_text_cell(name, paths, options)]
    cells = list(_unnamed(paths, options))
    return [replace(cell, name=name if len(cells) == 1 else f"{name}_{cell.name}") for cell in cells]


def _unnamed(paths: Sequence[Path], options: Options) -> Iterator[CellSource]:
    """Files of one name and folder are one cell if they are its parts: chromosomes, or CHG and CHH."""
    groups: dict[object, list[Path]] = {}
    for number, path in enumerate(paths):
        name = FileName.of(path.name)
        is_part = name.chromosome or (options.context == "CH" and context_of(path) in ("CHG", "CHH"))
        groups.setdefault((path.parent, name.cell) if is_part else number, []).append(path)
    for files in groups.values():
        names = [FileName.of(file.name) for file in files]
        if len({(name.chromosome, context_of(file)) for name, file in zip(names, files, strict=True)}) < len(files):
            yield from (_text_cell(names[0].cell, [file], options) for file in files)  # refused as duplicates
        else:
            yield from _container_cells(files[0], options) or [_text_cell(names[0].cell, files, options)]
