"""Amethyst's HDF5 files, which hold many cells."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import h5py
import numpy as np

from ..._calls.cell import CellCalls, CellSource, SharedLoad
from ..._genome.chromosomes import some_names
from .._text import FileFault, naming_faults, stamp
from . import contexts
from .cells import FROM_ZERO, CellBuilder, Rows, add_rows, zero_based
from .options import Options

SCALEMETHYL_BARCODE = re.compile(r"[ACGT]+\+[ACGT]+\+[ACGT]+")

_HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"
_GROUPS = {**contexts.CONTEXTS, "GCH": contexts.GC, "HCG": contexts.CG}
_FIELDS = ("chr", "pos", "c", "t")
_BLOCK_ROWS = 2**20
_NAME_BYTES = 10
_ACCESSION = re.compile(r"[A-Za-z_]+\d+\.\d*")  # one that has its dot is whole, or lacks only its version


class _Request(NamedTuple):
    path: Path
    base: int
    groups: list[str]
    options: Options
    barcode: str


def is_hdf5(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(_HDF5_SIGNATURE)) == _HDF5_SIGNATURE


def is_amethyst(path: Path) -> bool:
    """Whether an HDF5 file has a group for a context."""
    with _opened(path) as file:
        return any(name in file for name in _GROUPS)


@contextmanager
def _opened(path: Path, cell: str | None = None) -> Iterator[h5py.File]:
    with naming_faults(path if cell is None else f"{path}, cell {cell}"):
        try:
            try:
                file = h5py.File(path, "r", locking=False)  # many clusters' file systems have no locks
            except OSError:
                file = h5py.File(path, "r")  # HDF5 wants the settings of any handle that this process has open
            with file:
                yield file
        except OSError as error:
            raise FileFault(
                f"the HDF5 file is truncated or damaged, or another program is writing it ({error}). Copy or write it "
                "again."
            ) from None


def amethyst_cells(path: Path, options: Options) -> list[CellSource]:
    """A source for each barcode."""
    with _opened(path) as file:
        groups = [name for name in _GROUPS if isinstance(file.get(name), h5py.Group)]
        barcodes = sorted({barcode for group in groups for barcode in file[group]})
        if not barcodes:
            raise FileFault(
                f"this HDF5 file has no cells under /CG or /CH, as Amethyst's have; it holds {some_names(file)}. "
                "Open an h5ad file with scm.io.read_h5ad."
            )
        if not any(_GROUPS[group] & contexts.WANTED[options.context] for group in groups):
            raise FileFault(f"it has no {options.context} calls. Its contexts are {some_names(groups)}.")
        base = 0 if _counts_from_zero(file, groups, barcodes, options.format) else 1
    # /CH repeats /CHG and /CHH.
    repeated = ("CH",) if options.context in ("CHG", "CHH") else ("CHG", "CHH") if "CH" in groups else ()
    groups = [group for group in groups if group not in repeated]
    n_bytes, state = stamp([path])
    share, request = n_bytes // len(barcodes) + 1, partial(_Request, path.absolute(), base, groups, options)
    state += "" if base else FROM_ZERO
    return [CellSource(name, SharedLoad(_load, request(name)), f"{path}:{name}", share, state) for name in barcodes]


def _counts_from_zero(file: h5py.File, groups: Sequence[str], barcodes: Sequence[str], format: str) -> bool:
    """Whether ScaleMethyl called the sites. Its `pct` runs to 1; Facet drops that field, but keeps the barcodes."""
    if format in ("scalemethyl", "premethyst"):
        return format == "scalemethyl"
    for group in groups:
        for barcode in barcodes[:20]:
            if (table := _table(file, group, barcode)) is not None and "pct" in table.dtype.names:
                rows = table[:10_000]
                if len(rates := rows["pct"][rows["c"] > rows["t"]]):
                    return bool(rates.max() <= 1)
    return all(map(SCALEMETHYL_BARCODE.search, barcodes))


def _table(file: h5py.File, group: str, barcode: str) -> h5py.Dataset | None:
    if (calls := file[group].get(barcode)) is None:
        return None
    calls = calls.get("1") if isinstance(calls, h5py.Group) else calls
    if not isinstance(calls, h5py.Dataset) or not set(_FIELDS) <= set(calls.dtype.names or ()):
        raise FileFault(f"/{group}/{barcode} has no table of sites with the fields {', '.join(_FIELDS)}.")
    return calls


def _load(requests: Sequence[_Request]) -> list[CellCalls]:
    """One cell in several contexts. A table that some of them share is read once."""
    builders = [CellBuilder(request.options) for request in requests]
    readers: dict[tuple[Path, str, str, int], list[CellBuilder]] = {}
    for request, builder in zip(requests, builders, strict=True):
        for group in request.groups:
            readers.setdefault((request.path, request.barcode, group, request.base), []).append(builder)
    for (path, barcode), tables in groupby(readers, key=lambda key: key[:2]):
        with _opened(path, barcode) as file:
            for key in tables:
                if (table := _table(file, key[2], barcode)) is not None:
                    _add_table(readers[key], table, _GROUPS[key[2]], key[3])
    with naming_faults(f"{requests[0].path}, cell {requests[0].barcode}"):
        return [builder.finish() for builder in builders]


def _add_table(builders: Sequence[CellBuilder], table: h5py.Dataset, flags: int, base: int) -> None:
    is_narrow = table.dtype["chr"] == f"S{_NAME_BYTES}"
    for start in range(0, len(table), _BLOCK_ROWS):
        rows = _amethyst_rows(table[start : start + _BLOCK_ROWS], flags, base)
        add_rows(builders, rows, unplaced=[name for name in rows.chrom_names if is_narrow and _may_be_cut(name)])


def _may_be_cut(name: str) -> bool:
    """A name that fills its field may stand for several scaffolds, whose sites are then mixed."""
    return len(name) == _NAME_BYTES and not _ACCESSION.fullmatch(name)


def _amethyst_rows(records: np.ndarray, flags: int, base: int) -> Rows:
    chrom = records["chr"]
    firsts = np.append(0, np.flatnonzero(chrom[1:] != chrom[:-1]) + 1)
    names, runs = np.unique(chrom[firsts].astype(bytes), return_inverse=True)
    positions, methylated, unmethylated = (records[field].astype(np.int64) for field in _FIELDS[1:])
    index = np.repeat(runs, np.diff(firsts, append=len(chrom)))
    context = np.full(len(chrom), flags, dtype=np.uint8)
    return Rows(np.char.decode(names).tolist(), index, zero_based(positions, base), methylated, unmethylated, context)
