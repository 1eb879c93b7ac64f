"""Files and folders that hold many cells: Amethyst's HDF5 and MethSCAn's data directory."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from pathlib import Path
from zipfile import BadZipFile
from zlib import error as ZlibError

import h5py
import numpy as np
from scipy.sparse import csc_matrix, load_npz

from ..._calls.cell import CellCalls, CellSource
from ..._genome.chromosomes import some_names
from . import contexts
from .cells import CellBuilder, Rows
from .options import Options
from .text import FileFault, naming_faults, stamp

METHSCAN_CELLS = "column_header.txt"

_HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"
_GROUPS = {**contexts.CONTEXTS, "GCH": contexts.GC, "HCG": contexts.CG}
_FIELDS = ("chr", "pos", "c", "t")
_BLOCK_ROWS = 2**20
_BATCH_BYTES = 2**28
"""MethSCAn's matrices are ordered by position, so cells are taken out in batches of about this share of the files."""
_LOCK = threading.Lock()


def is_hdf5(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(_HDF5_SIGNATURE)) == _HDF5_SIGNATURE


def is_amethyst(path: Path) -> bool:
    """Whether an HDF5 file has a group for a context."""
    with _opened(path) as file:
        return any(name in file for name in _GROUPS)


def is_methscan(path: Path) -> bool:
    return (path / METHSCAN_CELLS).is_file()


@contextmanager
def _opened(path: Path, cell: str | None = None) -> Iterator[h5py.File]:
    with naming_faults(path if cell is None else f"{path}, cell {cell}"):
        try:
            with h5py.File(path, "r", locking=False) as file:
                yield file
        except OSError as error:
            raise FileFault(f"the HDF5 file is truncated or damaged ({error}). Copy or write it again.") from None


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
    # /CH repeats /CHG and /CHH.
    repeated = ("CH",) if options.context in ("CHG", "CHH") else ("CHG", "CHH") if "CH" in groups else ()
    groups = [group for group in groups if group not in repeated]
    n_bytes, state = stamp([path])
    share, whole_path = n_bytes // len(barcodes) + 1, path.absolute()
    return [
        CellSource(name, partial(_load_amethyst, whole_path, groups, name, options), f"{path}:{name}", share, state)
        for name in barcodes
    ]


def _load_amethyst(path: Path, groups: list[str], barcode: str, options: Options) -> CellCalls:
    builder = CellBuilder(options)
    with _opened(path, barcode) as file:
        for group in groups:
            if (calls := file[group].get(barcode)) is None:
                continue
            calls = calls.get("1") if isinstance(calls, h5py.Group) else calls
            if not isinstance(calls, h5py.Dataset) or not set(_FIELDS) <= set(calls.dtype.names or ()):
                raise FileFault(f"/{group}/{barcode} has no table of sites with the fields {', '.join(_FIELDS)}.")
            for start in range(0, len(calls), _BLOCK_ROWS):
                builder.add(_amethyst_rows(calls[start : start + _BLOCK_ROWS], _GROUPS[group]))
        return builder.finish()


def _amethyst_rows(records: np.ndarray, flags: int) -> Rows:
    chrom = records["chr"]
    firsts = np.append(0, np.flatnonzero(chrom[1:] != chrom[:-1]) + 1)
    names, runs = np.unique(chrom[firsts].astype(bytes), return_inverse=True)
    positions, methylated, unmethylated = (records[field].astype(np.int64) for field in _FIELDS[1:])
    index = np.repeat(runs, np.diff(firsts, append=len(chrom)))
    context = np.full(len(chrom), flags, dtype=np.uint8)
    return Rows(np.char.decode(names).tolist(), index, _zero_based(positions), methylated, unmethylated, context)


def _zero_based(positions: np.ndarray) -> np.ndarray:
    if positions.min(initial=1) < 1:
        raise FileFault("it has a position below 1, but its positions are taken to count from 1.")
    return positions - 1


def methscan_cells(folder: Path, options: Options) -> list[CellSource]:
    """A source for each column."""
    names = [name for line in (folder / METHSCAN_CELLS).read_text("utf-8").splitlines() if (name := line.strip())]
    matrices = tuple(sorted(path for path in folder.absolute().glob("*.npz") if not path.name.startswith(".")))
    if not names or not matrices:
        raise ValueError(f"{folder} lacks cell names or .npz files. Run `methscan prepare` to its end.")
    if options.context != "CG" and options.format == "auto":
        raise ValueError(
            f"{folder} does not say which context it holds. If that is {options.context}, pass format='methscan'."
        )
    n_bytes, state = stamp(matrices)
    share = n_bytes // len(names) + 1
    size = _BATCH_BYTES // share + 1
    batches = [(matrices, state, len(names), first, first + size) for first in range(0, len(names), size)]
    return [
        CellSource(
            name, partial(_load_methscan, batches[n // size], n % size, options), f"{folder}:{name}", share, state
        )
        for n, name in enumerate(names)
    ]


def _load_methscan(batch: tuple[tuple[Path, ...], str, int, int, int], column: int, options: Options) -> CellCalls:
    with _LOCK:
        matrices = methscan_batch(*batch)
    spans = [slice(*matrix.indptr[column : column + 2]) for matrix in matrices]
    positions = np.concatenate([matrix.indices[span] for matrix, span in zip(matrices, spans, strict=True)])
    values = np.concatenate([matrix.data[span] for matrix, span in zip(matrices, spans, strict=True)])
    chrom = np.repeat(np.arange(len(spans)), [span.stop - span.start for span in spans])
    builder, counts = CellBuilder(options), ((values > 0).astype(np.uint32), (values < 0).astype(np.uint32))
    with naming_faults(batch[0][0].parent):
        builder.add(Rows([path.stem for path in batch[0]], chrom, _zero_based(positions), *counts))
        return builder.finish()


@lru_cache(maxsize=2)
def methscan_batch(paths: tuple[Path, ...], _stamp: str, n_cells: int, first: int, stop: int) -> list[csc_matrix]:
    """Some cells' columns of each chromosome."""
    matrices = []
    for path in paths:
        try:
            matrix = load_npz(path)
        except (BadZipFile, ZlibError, EOFError, KeyError, ValueError) as error:
            raise ValueError(f"{path} is damaged, or no sparse matrix ({error}). Copy or write it again.") from None
        if matrix.shape[1] != n_cells:
            raise ValueError(f"{path} has {matrix.shape[1]:,} cells, but {METHSCAN_CELLS} names {n_cells:,}.")
        matrices.append((matrix if stop - first >= n_cells else matrix[:, first:stop]).tocsc())
    return matrices
