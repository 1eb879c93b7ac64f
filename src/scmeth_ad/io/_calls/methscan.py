"""MethSCAn's data directory, which holds many cells."""

import re
import threading
from functools import lru_cache, partial
from pathlib import Path
from zipfile import BadZipFile
from zlib import error as ZlibError

import numpy as np
from scipy.sparse import csc_matrix, load_npz

from ..._calls.cell import CellCalls, CellSource
from ..._genome.chromosomes import some_names
from .._text import naming_faults, stamp
from .amethyst import SCALEMETHYL_BARCODE
from .cells import FROM_ZERO, CellBuilder, Rows, add_rows, zero_based
from .contexts import belongs_to
from .names import FileName
from .options import Options

METHSCAN_CELLS = "column_header.txt"

_LOG = "run_info.txt"
_ZERO_BASED_FORMAT = re.compile(r"(?i)input_format:\s+biscuit")
_ZERO_BASED_FILE = re.compile(r"(?im)(?:\.zero\.cov|_C(?:pG|HG|HH)\.bedGraph)(?:\.gz)?(?:'>)?$")
_CHUNK_BYTES = 2**28
"""MethSCAn's matrices are ordered by position, so cells are taken out in chunks of about this share of the files."""
_LOCK = threading.Lock()


def is_methscan(path: Path) -> bool:
    return (path / METHSCAN_CELLS).is_file()


def methscan_cells(folder: Path, options: Options) -> list[CellSource]:
    """A source for each column."""
    names = [name for line in (folder / METHSCAN_CELLS).read_text("utf-8").splitlines() if (name := line.strip())]
    matrices = tuple(sorted(path for path in folder.absolute().glob("*.npz") if not path.name.startswith(".")))
    if not names or not matrices:
        raise ValueError(f"{folder} lacks cell names or .npz files. Run `methscan prepare` to its end.")
    named = {FileName.of(name).context() for name in names}
    if options.format == "auto" and not all(belongs_to(context or "CG", options.context) for context in named):
        said = (
            f"holds {some_names(filter(None, named))} calls by its cells' names" if any(named) else "names no context"
        )
        raise ValueError(f"{folder} {said}. If all its calls are {options.context}, pass format='methscan'.")
    base = 0 if options.format == "methscan_zero" or _counts_from_zero(folder) else 1
    n_bytes, state = stamp(matrices)
    state += "" if base else FROM_ZERO
    share = n_bytes // len(names) + 1
    size = _CHUNK_BYTES // share + 1
    chunks = [(matrices, state, len(names), first, first + size) for first in range(0, len(names), size)]
    return [
        CellSource(
            name, partial(_load_methscan, chunks[n // size], n % size, base, options), f"{folder}:{name}", share, state
        )
        for n, name in enumerate(names)
    ]


def _counts_from_zero(folder: Path) -> bool:
    """MethSCAn copies its input's second column, whatever that counts from. Its log names the format and the files."""
    log = (folder / _LOG).read_text("utf-8", "replace") if (folder / _LOG).is_file() else ""
    inputs = log.partition("input_files:")[2]
    return bool(_ZERO_BASED_FORMAT.search(log) or _ZERO_BASED_FILE.search(inputs) or SCALEMETHYL_BARCODE.search(inputs))


def _load_methscan(
    chunk: tuple[tuple[Path, ...], str, int, int, int], column: int, base: int, options: Options
) -> CellCalls:
    with _LOCK:
        matrices = methscan_chunk(*chunk)
    spans = [slice(*matrix.indptr[column : column + 2]) for matrix in matrices]
    positions = np.concatenate([matrix.indices[span] for matrix, span in zip(matrices, spans, strict=True)])
    values = np.concatenate([matrix.data[span] for matrix, span in zip(matrices, spans, strict=True)])
    chrom = np.repeat(np.arange(len(spans)), [span.stop - span.start for span in spans])
    builder, counts = CellBuilder(options), ((values > 0).astype(np.uint32), (values < 0).astype(np.uint32))
    with naming_faults(chunk[0][0].parent):
        add_rows([builder], Rows([path.stem for path in chunk[0]], chrom, zero_based(positions, base), *counts))
        return builder.finish()


@lru_cache(maxsize=2)
def methscan_chunk(paths: tuple[Path, ...], _stamp: str, n_cells: int, first: int, stop: int) -> list[csc_matrix]:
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
