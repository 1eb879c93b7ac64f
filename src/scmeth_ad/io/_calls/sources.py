"""From what a user gives as `paths` to the cells that can be read."""

import glob
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from ..._calls.cell import CellSource, SharedLoad
from ..._genome.chromosomes import some_names
from ..._support.files import FilePath
from ..._support.imports import collector_paused
from ..._support.log import logger
from .._text import stamp
from .amethyst import amethyst_cells, is_hdf5
from .cells import FROM_ZERO
from .folders import first_fault, other_formats, pick_calls
from .formats import HDF5_FORMATS, METHSCAN_FORMATS
from .grouping import CallFile, Version, group_into_cells, of_wanted_context
from .methscan import is_methscan, methscan_cells
from .names import is_companion, is_named_as_calls
from .options import Options
from .parts import check_parts, fullest, warn_of_possible_mates
from .tables import is_of_scalemethyl, load_tables, shows_nome

Paths = FilePath | Iterable[FilePath] | Mapping[str, FilePath] | Mapping[str, Sequence[FilePath]]


@dataclass(frozen=True)
class _TextCell:
    name: str
    versions: list[Version]

    @property
    def paths(self) -> list[Path]:
        return [file.path for version in self.versions for file in version]


@collector_paused()
def cell_sources(paths: Paths, options: Options, *, stored: bool = False) -> list[CellSource]:
    """The cells, with distinct names, in the order of the paths; a folder's or pattern's files are sorted."""
    if isinstance(paths, Mapping) or (isinstance(paths, pd.Series) and paths.index.inferred_type == "string"):
        cells = [cell for name, given in paths.items() for cell in _named(str(name), given, options)]
    else:
        cells = _unnamed(_expand(paths, options), options)
    if not cells:
        raise ValueError("paths is empty. Give a folder, a pattern such as 'calls/*.cov.gz', or a list of files.")
    options = _with_nome_settled([cell for cell in cells if isinstance(cell, _TextCell)], options)
    sources = [_source(cell, options, stored) if isinstance(cell, _TextCell) else cell for cell in cells]
    origins: dict[str, CellSource] = {}
    for source in sources:
        if (first := origins.setdefault(source.name, source)) is not source:
            raise ValueError(
                f"Duplicate cell name {source.name!r}: it comes from both {first.origin} and {source.origin}. If these "
                "are two cells, pass a mapping from names to paths. If they are parts of one, map its name to a list."
            )
    check_parts({cell.name: cell.versions for cell in cells if isinstance(cell, _TextCell)}, options.context)
    return sources


def repeatable(paths: Any) -> Any:
    """`paths` with lists in place of iterators, such as `Path.glob` gives, so that it can be listed again."""
    if isinstance(paths, Mapping):
        return {name: repeatable(given) for name, given in paths.items()}
    return list(map(repeatable, paths)) if isinstance(paths, Iterator | list | tuple) else paths


def _with_nome_settled(cells: Sequence[_TextCell], options: Options) -> Options:
    """The largest file decides for all, so that cells agree on their sites and a failed well need not show it."""
    files = [file for cell in cells for version in cell.versions for file in version]
    if options.nome is not None or options.context == "GC" or len(files) < 2:
        return options
    largest = max(files, key=lambda file: file.path.stat().st_size)
    if nome := shows_nome(largest, options):
        logger.info("%s is of NOMe-seq, so cytosines after a G are left out. nome=False keeps them.", largest.path)
    return replace(options, nome=nome)


def _source(cell: _TextCell, options: Options, stored: bool) -> CellSource:
    n_bytes, state = stamp(cell.paths)
    if stored and is_of_scalemethyl(cell.versions[0][0], options):
        state += FROM_ZERO
    versions = [tuple(replace(file, path=file.path.absolute()) for file in version) for version in cell.versions]
    origin = " + ".join(map(str, cell.paths))
    return CellSource(cell.name, SharedLoad(load_tables, (versions, options)), origin, max(1, n_bytes), state)


def _expand(given: object, options: Options) -> list[CallFile]:
    """Files and containers."""
    if not isinstance(given, str | os.PathLike):
        if isinstance(given, bytes) or not isinstance(given, Iterable):
            raise ValueError(f"Expected a path, a pattern, or a list or mapping of those, not {given!r}.")
        parts = sorted(given, key=str) if isinstance(given, set | frozenset) else given
        files = [file for part in parts for file in _expand(part, options)]
        return files if "," in options.format else of_wanted_context(files, options)
    if not os.fspath(given):
        raise ValueError("A path is empty. Write '.' for the current folder.")
    path = Path(given).expanduser()
    if path.is_dir() and not is_methscan(path):
        inside = sorted(path.iterdir(), key=str)
        found = pick_calls(inside, options, path)
    elif path.exists():
        return [CallFile.of(path)]
    elif not (inside := [Path(match) for match in sorted(glob.glob(str(path), recursive=True))]):  # noqa: PTH207
        what = "No file matches the pattern" if glob.has_magic(str(path)) else "There is no file or folder"
        raise FileNotFoundError(f"{what} {given}" + ("." if path.is_absolute() else f" in {Path.cwd()}."))
    elif path.name.endswith("*"):
        found = pick_calls(inside, options, path) or list(filter(is_methscan, inside))
    else:
        found = [match for match in inside if not is_companion(match.name)]
        found = [file for match in found for file in (_inside(match, options) if match.is_dir() else [match])]
    if not found and (others := other_formats(inside, options)):
        raise FileNotFoundError(
            f"Found no files of calls in format {options.format!r} in {path}. The files there look like "
            f"{' or '.join(others)}, not {options.format}. Name that format, or leave the format out."
        )
    if not found:
        raise FileNotFoundError(
            f"Found no files of calls{'' if options.format == 'auto' else f' in format {options.format!r}'} in {path}, "
            f"which has: {some_names(entry.name for entry in inside)}. For subfolders use a pattern such as "
            f"'**/*.cov.gz'. To learn why a file does not fit, read it alone.{first_fault(inside, options)}"
        )
    return of_wanted_context([CallFile.of(file) for file in found], options, path)


def _inside(folder: Path, options: Options) -> list[Path]:
    return [file.path for file in _expand(folder, options)]


def _container_cells(path: Path, options: Options) -> list[CellSource] | None:
    # Files that are named as text need not be opened twice.
    is_container = path.is_dir() or (not is_named_as_calls(path.name) and is_hdf5(path))
    own_formats = METHSCAN_FORMATS if path.is_dir() else HDF5_FORMATS
    if is_container:
        fits = options.format in ("auto", *own_formats)
    else:
        fits = options.format not in ("amethyst", *METHSCAN_FORMATS)
    if not fits:
        raise ValueError(f"{path} does not fit format={options.format!r}. Try format='auto'.")
    if is_container and options.modification != "5mC":
        raise ValueError(f"{path} does not tell modifications apart. Leave modification= out.")
    return (methscan_cells if path.is_dir() else amethyst_cells)(path, options) if is_container else None


def _named(name: str, given: object, options: Options) -> list[CellSource | _TextCell]:
    """A list of files is one cell. Before the cells of a folder, pattern or container, the name is a prefix."""
    if not (files := _expand(given, options)):
        raise ValueError(f"The cell {name!r} has no file.")
    if len(files) > 1 and not isinstance(given, str | os.PathLike):
        return [_TextCell(name, [tuple(files)])]
    cells = _unnamed(files, options)
    return [replace(cell, name=name if len(cells) == 1 else f"{name}_{cell.name}") for cell in cells]


def _unnamed(files: Sequence[CallFile], options: Options) -> list[CellSource | _TextCell]:
    """The cells of the containers and of the other files, in the order in which they first come."""
    found: list[tuple[Path, CellSource | _TextCell]] = []
    texts = []
    for file in files:
        if (cells := _container_cells(file.path, options)) is None:
            texts.append(file)
        found += [(file.path, cell) for cell in cells or ()]
    grouped = [(name, fullest(versions, options.context)) for name, versions in group_into_cells(texts, options)]
    warn_of_possible_mates(grouped)
    found += [(versions[0][0].path, _TextCell(name, versions)) for name, versions in grouped]
    places = {file.path: place for place, file in enumerate(files)}
    return [cell for _, cell in sorted(found, key=lambda pair: places[pair[0]])]
