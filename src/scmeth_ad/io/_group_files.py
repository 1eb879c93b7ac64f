"""One file for each group of cells: safely named, and all written or none."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from .._support.files import FilePath

_LONGEST_PART = 80  # bytes


def group_paths(folder: FilePath, groupby: str | None, groups: Iterable[str], suffix: str) -> dict[str, Path]:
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
    return {group: Path(folder).expanduser() / f"{prefix}{stem}{suffix}" for group, stem in stems.items()}


def _safe(name: str) -> str:
    safe = re.sub(r"[^\w.+-]", "_", unicodedata.normalize("NFC", str(name)))
    return safe.encode()[:_LONGEST_PART].decode(errors="ignore")


@contextmanager
def written_together(paths: dict[str, Path]) -> Iterator[dict[str, Path]]:
    """Yield a temporary path for each; those that were written take their places once the block has succeeded."""
    for path in paths.values():
        if path.is_dir():
            raise IsADirectoryError(f"Cannot write {path}: a folder has that name.")
    folder = next(iter(paths.values())).parent
    folder.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".", dir=folder) as scratch:
        temporary = {group: Path(scratch, path.name) for group, path in paths.items()}
        yield temporary
        for group, path in paths.items():
            if temporary[group].exists():
                temporary[group].replace(path)
