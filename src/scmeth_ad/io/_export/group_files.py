"""One file for each group of cells: safely named, all written or none, and with none left from an earlier set.

Each file has a mark near its start, which says for which column, under which name and from which cells it was written.
A name alone would not do: `leiden_fine_0.bw` may be of another column, and `leiden_0_old.bw` a copy to keep.
"""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from anndata import AnnData

from ..._data.record import fingerprint
from ..._support.files import Changes, FilePath, check_replaceable, written_together
from ..._support.log import logger

_LONGEST_PART = 80  # bytes
_MARK_WITHIN = 1024  # bytes


@dataclass(frozen=True)
class GroupFiles:
    """The files that one call is writing. `cells` is the fingerprint of their names."""

    paths: dict[str, Path]
    groupby: str | None
    suffix: str
    cells: str
    changes: Changes

    def temporary(self, group: str) -> Path:
        """Where to write the group's file."""
        return self.changes.replace(self.paths[group])

    def leave_out(self, group: str) -> None:
        """The group has no file after all."""
        self.changes.remove(self.paths[group])

    def mark(self, group: str) -> bytes:
        return self._identity(self.paths[group]) + self.cells.encode()

    def outdated(self, folder: Path) -> list[Path]:
        """Other groups' files of this column, from these cells or from those of a file that is being replaced.

        So calls that each write other groups, from other cells, can fill one folder.
        """
        cells_of = {path: cells for path in folder.glob(f"*{self.suffix}") if (cells := self._cells_of(path))}
        own = set(self.paths.values())
        rewritten = {self.cells, *(cells for path, cells in cells_of.items() if path in own)}
        return sorted(path for path, cells in cells_of.items() if cells in rewritten and path not in own)

    def _identity(self, path: Path) -> bytes:
        return f"scmeth_ad {fingerprint([self.groupby, self.suffix, path.name])} ".encode()

    def _cells_of(self, path: Path) -> str | None:
        if path.is_file():
            with suppress(OSError), path.open("rb") as file:
                return file.read(_MARK_WITHIN).partition(self._identity(path))[2][: len(self.cells)].decode("latin-1")
        return None


@contextmanager
def group_files(
    adata: AnnData, folder: FilePath, groupby: str | None, groups: Iterable[str], suffix: str
) -> Iterator[GroupFiles]:
    """The folder changes only once the block has succeeded."""
    folder = Path(folder).expanduser()
    paths = _paths(folder, groupby, groups, suffix)
    for path in paths.values():
        check_replaceable(path)
    folder.mkdir(parents=True, exist_ok=True)
    with written_together() as changes:
        files = GroupFiles(paths, groupby, suffix, fingerprint(sorted(adata.obs_names)), changes)
        for path in files.outdated(folder):
            logger.info("%s is of a group that is gone, and will be removed.", path)
            changes.remove(path)
        yield files


def _paths(folder: Path, groupby: str | None, groups: Iterable[str], suffix: str) -> dict[str, Path]:
    """Paths like `leiden_0.bw` that differ even where letter case is ignored. Safe names are served first."""
    prefix = "" if groupby is None else _safe(groupby).lstrip(".-") + "_"
    stems = {group: _safe(group) for group in groups}
    taken: set[str] = set()
    for group in sorted(stems, key=lambda group: stems[group] != group):
        stem, number = stems[group], 1
        while stems[group].casefold() in taken:
            number += 1
            stems[group] = f"{stem}-{number}"
        taken.add(stems[group].casefold())
    return {group: folder / f"{prefix}{stem}{suffix}" for group, stem in stems.items()}


def _safe(name: str) -> str:
    safe = re.sub(r"[^\w.+-]", "_", unicodedata.normalize("NFC", str(name)))
    return safe.encode()[:_LONGEST_PART].decode(errors="ignore")
