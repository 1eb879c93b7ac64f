"""Writing an h5ad file without letting HDF5 see a failed write.

After one, as on a full disk, HDF5 cannot close the file, and crashes the interpreter then or at its exit.
"""

import io
from collections.abc import Callable
from pathlib import Path
from typing import Any

import anndata
import h5py
from anndata import AnnData
from anndata.experimental import write_dispatched

_NEVER_READ_BACK = 2**24
"""A write of so many bytes is a whole array. HDF5 reads back only chunks, text and its own structures."""


def write_h5ad(adata: AnnData, path: Path, compression: str | None) -> None:
    """Like `adata.write_h5ad`, which takes no file object. Columns of text in `adata` become categorical."""
    adata.strings_to_categoricals()
    if adata.raw is not None:
        adata.strings_to_categoricals(adata.raw.var)
    with _QuietFile(path) as file:

        def write_element(write: Callable[..., None], group: Any, key: str, value: Any, **options: Any) -> None:
            file.check()
            if value is not None or key.lstrip("/") != "raw":  # older readers know no null
                write(group, key, value, dataset_kwargs=options["dataset_kwargs"])

        try:
            # Text from a file that was saved under pandas 3 is nullable.
            with anndata.settings.override(allow_write_nullable_strings=True), h5py.File(file, "w") as root:
                write_dispatched(root, "/", adata, write_element, dataset_kwargs={"compression": compression})
        finally:
            file.check()


class _QuietFile(io.FileIO):
    """Keeps its first error for `check`. Until then later writes go to memory, since HDF5 reads some of them back."""

    def __init__(self, path: Path) -> None:
        super().__init__(path, "w+")
        self.error: OSError | None = None
        self._unwritten: list[tuple[int, bytes]] = []

    def write(self, data: Any) -> int:
        rest = whole = memoryview(data).cast("B")
        try:
            while rest and self.error is None:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self.error = error.with_traceback(None)  # whose frames would point into HDF5's buffers
        if rest and len(whole) < _NEVER_READ_BACK:
            self._unwritten.append((self.tell(), bytes(rest)))
        return len(whole)

    def readinto(self, buffer: Any) -> int:
        target, start = memoryview(buffer).cast("B"), self.tell()
        n_read = super().readinto(target) or 0
        target[n_read:] = bytes(len(target) - n_read)
        for place, data in self._unwritten:
            first, last = max(start, place), min(start + len(target), place + len(data))
            if first < last:
                target[first - start : last - start] = data[first - place : last - place]
        return len(target)

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.error = self.error or error
            return 0

    def check(self) -> None:
        if self.error is not None:
            raise self.error
