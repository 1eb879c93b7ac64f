"""A folder of results, whose files appear together or not at all."""

import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from .._genome.chromosomes import some_names
from .._support.files import Changes, check_replaceable, written_together


@dataclass
class ResultFolder:
    """Hands out temporary paths for the files of `folder`."""

    folder: Path
    changes: Changes
    names: list[str] = field(default_factory=list)

    def path(self, name: str) -> Path:
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        self.names.append(name)
        return self.changes.replace(self.folder / name)

    def write_table(self, table: pd.DataFrame, name: str) -> None:
        """Write tab-separated text in which a spreadsheet finds no formula."""
        safe = table.apply(lambda values: values if pd.api.types.is_numeric_dtype(values) else values.map(_inert))
        safe = safe.rename(columns=_inert)
        safe.to_csv(self.path(name), sep="\t", index=False, float_format="%.6g", na_rep="NA")


def _inert(value: object) -> object:
    formula = isinstance(value, str) and len(value) > 1 and value.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{value}" if formula else value


@contextmanager
def result_folder(
    folder: Path, names: Collection[str], *, overwrite: bool, inputs: Collection[object] = ()
) -> Iterator[ResultFolder]:
    """Claim these file names. On success, files of an earlier run that this one did not write are removed."""
    taken = [name for name in names if (folder / name).exists()]
    if taken and not overwrite:
        raise FileExistsError(
            f"{folder} already holds results ({some_names(taken, 3)}). Choose another --out, or pass --overwrite."
        )
    for name in taken:
        check_replaceable(folder / name)
        if any(isinstance(given, Path) and given.exists() and given.samefile(folder / name) for given in inputs):
            raise ValueError(f"{folder / name} is an input, and a result would replace it. Choose another --out.")
    existing = next(path for path in (folder.absolute(), *folder.absolute().parents) if path.exists())
    if not (existing.is_dir() and os.access(existing, os.W_OK)):
        raise OSError(f"Cannot write to {folder}: {existing} is not a writable folder. Choose another --out.")
    with written_together() as changes:
        results = ResultFolder(folder, changes)
        yield results
        for name in set(taken) - set(results.names):
            changes.remove(folder / name)
