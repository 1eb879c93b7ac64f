"""Writing and reading an h5ad file, with its large arrays packed.

HDF5 must not see a failed write. After one, as on a full disk, HDF5 cannot close the file, and crashes the interpreter
then or at its exit.
"""

import io
from collections.abc import Callable
from pathlib import Path
from typing import Any

import anndata
import h5py
import scipy.sparse
from anndata import AnnData
from anndata.experimental import read_dispatched, write_dispatched

from .packing import is_packed, is_worth_packing, read_packed, write_packed

_SPARSE = ("csr_matrix", "csc_matrix")
_SPARSE_PARTS = ("data", "indices", "indptr")
_NEVER_READ_BACK = 2**24
"""A write of so many bytes is a whole array. HDF5 reads back only chunks, text and its own structures."""


def write_h5ad(adata: AnnData, path: Path, compression: str | None, n_jobs: int | None = None) -> None:
    """Like `adata.write_h5ad`, which takes no file object. Columns of text in `adata` become categorical."""
    adata.strings_to_categoricals()
    if adata.raw is not None:
        adata.strings_to_categoricals(adata.raw.var)
    packs = compression == "gzip"
    with _QuietFile(path) as file:

        def write_array(group: h5py.Group, key: str, array: Any) -> h5py.Dataset:
            if is_worth_packing(array):
                return write_packed(group, key, array, file.check, n_jobs)
            return group.create_dataset(key, data=array, maxshape=(None,))

        def write_element(write: Callable[..., None], group: Any, key: str, value: Any, **options: Any) -> None:
            file.check()
            spec = options["iospec"]
            encoding = {"encoding-type": spec.encoding_type, "encoding-version": spec.encoding_version}
            if packs and is_worth_packing(value):
                write_array(group, key, value).attrs.update(encoding)
            elif packs and spec.encoding_type in _SPARSE and scipy.sparse.issparse(value):
                (parts := group.create_group(key)).attrs.update(encoding, shape=value.shape)
                for part in _SPARSE_PARTS:
                    write_array(parts, part, getattr(value, part))
            elif value is not None or key.lstrip("/") != "raw":  # older readers know no null
                write(group, key, value, dataset_kwargs=options["dataset_kwargs"])

        try:
            # Text from a file that was saved under pandas 3 is nullable.
            with anndata.settings.override(allow_write_nullable_strings=True), h5py.File(file, "w") as root:
                others = {"compression": None if packs else compression}
                write_dispatched(root, "/", adata, write_element, dataset_kwargs=others)
        finally:
            file.check()


def read_h5ad(path: Path, n_jobs: int | None = None) -> AnnData:
    """Like `anndata.read_h5ad`, and quicker for packed arrays."""

    def read_array(dataset: h5py.Dataset) -> Any:
        return read_packed(dataset, n_jobs) if is_packed(dataset) else dataset[...]

    def read_element(read: Callable[..., Any], _name: str, element: Any, *, iospec: Any) -> Any:
        if iospec.encoding_type == "array" and is_packed(element):
            return read_packed(element, n_jobs)
        if iospec.encoding_type not in _SPARSE or not is_packed(element["indices"]):
            return read(element)
        kind = iospec.encoding_type.replace(
            "matrix", "array" if anndata.settings.use_sparse_array_on_read else "matrix"
        )
        arrays = tuple(read_array(element[part]) for part in _SPARSE_PARTS)
        return getattr(scipy.sparse, kind)(arrays, shape=tuple(element.attrs["shape"]))

    with h5py.File(path, "r") as root:
        if root.attrs.get("encoding-type") == "anndata":
            return read_dispatched(root, read_element)
    return anndata.read_h5ad(path)  # from before anndata 0.8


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
