"""The two count layers, checked, as sparse matrices and as tiles."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from anndata import AnnData
from scipy.sparse import csr_matrix, issparse

from .._genome.spans import find_in_rows, groups_within
from .._genome.tile import Tile, stack
from .._support.jit import kernel
from . import slots
from .record import settings

_TILE_ENTRIES = 2**17


def is_lazy(array: Any) -> bool:
    """Whether an array is a Dask array."""
    return hasattr(array, "dask")


def require_counts(adata: AnnData) -> None:
    """Raise, naming the calls that make them, unless there are variables with count layers."""
    if slots.LAZY_LAYERS in settings(adata):
        raise ValueError(
            "The layers of this AnnData are computed from a store, and it has not been found yet. "
            "Call scm.io.attach(adata, store), or open the file with scm.io.read_h5ad."
        )
    if adata.n_vars == 0 or slots.METHYLATED not in adata.layers or slots.UNMETHYLATED not in adata.layers:
        raise ValueError(
            "This step needs variables with the layers 'methylated' and 'unmethylated'. "
            "Run scm.pp.window_counts, scm.pp.region_counts or scm.pp.variable_regions first."
        )


def as_counts(matrix: Any, name: str) -> csr_matrix:
    """Any matrix of counts as an integer CSR matrix with sorted, distinct columns. The input is not changed."""
    if is_lazy(matrix):
        matrix = matrix.compute()
    if issparse(matrix) and matrix.format != "csr":
        matrix = matrix.tocoo(copy=True)
        matrix.data = matrix.data.astype(np.result_type(matrix.dtype, np.int64))  # converting adds repeats
    counts = matrix if type(matrix) is csr_matrix else csr_matrix(matrix)
    data = counts.data
    if data.min(initial=0) < 0 or (data.dtype.kind == "f" and not (np.isfinite(data) & (data == data.round())).all()):
        raise ValueError(f"The {name} counts must be whole numbers, 0 or more. Use 0 in both where nothing was read.")
    if data.dtype not in (np.int32, np.int64) or not counts.has_canonical_format:
        # Widen first: adding up repeated entries wraps in a narrow type.
        counts = csr_matrix((data.astype(np.int64), counts.indices.copy(), counts.indptr.copy()), shape=counts.shape)
        counts.sum_duplicates()
    return counts


def count_layers(adata: AnnData, columns: np.ndarray | None = None) -> tuple[csr_matrix, csr_matrix]:
    """The count layers as the AnnData holds them, whole or at ascending column numbers."""
    require_counts(adata)

    def load(name: str) -> csr_matrix:
        layer = adata.layers[name]
        if columns is not None and len(columns) < adata.n_vars:
            layer = layer[:, columns]
        return as_counts(layer, name)

    return load(slots.METHYLATED), load(slots.UNMETHYLATED)


def layer_tiles(methylated: csr_matrix, unmethylated: csr_matrix, start: int, stop: int) -> Iterator[Tile]:
    """The observed entries of columns `[start, stop)`, a few cells at a time, with keys counted from `start`."""
    spans = np.column_stack(
        [
            find_in_rows(layer.indptr, layer.indices, bound)
            for layer in (methylated, unmethylated)
            for bound in (start, stop)
        ]
    )
    most_entries = spans[:, 1] - spans[:, 0] + spans[:, 3] - spans[:, 2]
    arrays = methylated.indices, methylated.data, unmethylated.indices, unmethylated.data
    for cells in groups_within(most_entries, _TILE_ENTRIES):
        indptr = np.zeros(cells.stop - cells.start + 1, dtype=np.int64)
        entries = np.empty((3, most_entries[cells].sum()), dtype=np.int64)
        _merge_rows(spans[cells], *arrays, start, stop, indptr, *entries)
        yield Tile(np.arange(cells.start, cells.stop), indptr, *entries[:, : indptr[-1]])


def merged_tile(methylated: csr_matrix, unmethylated: csr_matrix) -> Tile:
    """All observed entries of two count matrices; the keys are column numbers."""
    return stack(layer_tiles(methylated, unmethylated, 0, methylated.shape[1]))


@kernel
def _merge_rows(
    spans: np.ndarray,
    left_columns: np.ndarray,
    left_counts: np.ndarray,
    right_columns: np.ndarray,
    right_counts: np.ndarray,
    start: int,
    stop: int,
    indptr: np.ndarray,
    keys: np.ndarray,
    methylated: np.ndarray,
    unmethylated: np.ndarray,
) -> None:
    found = 0
    for cell in range(len(spans)):
        left, left_stop, right, right_stop = spans[cell, 0], spans[cell, 1], spans[cell, 2], spans[cell, 3]
        while left < left_stop or right < right_stop:
            left_column, left_count = (left_columns[left], left_counts[left]) if left < left_stop else (stop, 0)
            right_column, right_count = (right_columns[right], right_counts[right]) if right < right_stop else (stop, 0)
            # Arithmetic in place of branches, which the processor could not predict.
            from_left, from_right = left_column <= right_column, right_column <= left_column
            keys[found] = min(left_column, right_column) - start
            methylated[found], unmethylated[found] = left_count * from_left, right_count * from_right
            found += methylated[found] + unmethylated[found] > 0
            left += from_left
            right += from_right
        indptr[cell + 1] = found
