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


def write_h5ad(adata: AnnData, path: Path, compression: str | None) -> None:
    """Like `adata.write_h5ad`, which takes no file object. Columns of text in `adata` become categorical."""
    adata.strings_to_categoricals()
    if adata.raw is not None:
        adata.strings_to_categoricals(adata.raw.var)
    with _QuietFile(path, "w+") as file:

        def write_element(write: Callable[..., None], group: Any, key: str, value: Any, **options: Any) -> None:
            file.check()
            if value is not None or key != "/raw":  # older readers know no null
                write(group, key, value, dataset_kwargs=options["dataset_kwargs"])

        try:
            # Text from a file that was saved under pandas 3 is nullable.
            with anndata.settings.override(allow_write_nullable_strings=True), h5py.File(file, "w") as root:
                write_dispatched(root, "/", adata, write_element, dataset_kwargs={"compression": compression})
        finally:
            file.check()


class _QuietFile(io.FileIO):
    """Keeps its first error for `check`, and drops all writes from then on."""

    error: OSError | None = None

    def write(self, data: Any) -> int:
        rest = whole = memoryview(data).cast("B")
        try:
            while rest and self.error is None:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self.error = error.with_traceback(None)  # whose frames would point into HDF5's buffers
        return len(whole)

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.error = self.error or error
            return 0

    def check(self) -> None:
        if self.error is not None:
            raise self.error
