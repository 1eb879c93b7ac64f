"""Joining the sparse results of tiles into one cells x regions matrix."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike
from scipy.sparse import csr_matrix

from .._genome.spans import offsets
from .._support.jit import kernel


@dataclass(frozen=True)
class Piece:
    """Values of the cells `rows` in a stripe's regions, laid out like a CSR matrix with int32 `columns`."""

    rows: np.ndarray
    indptr: np.ndarray
    columns: np.ndarray
    values: np.ndarray

    @classmethod
    def of(cls, rows: np.ndarray, matrix: csr_matrix) -> "Piece":
        return cls(rows, matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32, copy=False), matrix.data)

    def select(self, keep: np.ndarray) -> "Piece":
        """Only the columns that a mask keeps, numbered afresh."""
        matrix = csr_matrix((self.values, self.columns, self.indptr), shape=(len(self.rows), len(keep)))
        return Piece.of(self.rows, matrix[:, keep])


def assemble(
    stripes: Sequence[tuple[np.ndarray, Iterable[Piece]]], shape: tuple[int, int], dtype: DTypeLike
) -> csr_matrix:
    """Join pieces. Each stripe gives the matrix's column for each of its regions, and its pieces."""
    pieces = [(columns, piece) for columns, of_stripe in stripes for piece in of_stripe]
    lengths = np.zeros(shape[0], dtype=np.int64)
    for _, piece in pieces:
        lengths[piece.rows] += np.diff(piece.indptr)
    indptr = offsets(lengths)
    indices = np.empty(indptr[-1], dtype=np.int32 if max(indptr[-1], shape[1]) < 2**31 else np.int64)
    data = np.empty(indptr[-1], dtype=dtype)
    filled = indptr[:-1].copy()
    bits = f"u{data.itemsize}"  # so that types of one size share one compiled kernel
    for columns, piece in pieces:
        values = piece.values.astype(dtype, copy=False).view(bits)
        _append(piece.rows, piece.indptr, piece.columns, values, columns, filled, indices, data.view(bits))
    matrix = csr_matrix((data, indices, indptr.astype(indices.dtype)), shape=shape)
    if (np.diff(np.concatenate([[-1], *(columns for columns, _ in stripes)])) > 0).all():
        matrix.has_sorted_indices = True
    matrix.sort_indices()
    return matrix


@kernel
def _append(
    rows: np.ndarray,
    indptr: np.ndarray,
    regions: np.ndarray,
    values: np.ndarray,
    columns: np.ndarray,
    filled: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
) -> None:
    for cell in range(len(rows)):
        place = filled[rows[cell]]
        for entry in range(indptr[cell], indptr[cell + 1]):
            source, target = np.uint64(entry), np.uint64(place)
            indices[target], data[target] = columns[np.uint32(regions[source])], values[source]
            place += 1
        filled[rows[cell]] = place
