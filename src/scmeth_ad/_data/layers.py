"""The two count layers, checked, as sparse matrices."""

from typing import Any

import numpy as np
from anndata import AnnData
from scipy.sparse import csr_matrix, issparse

from . import slots
from .record import settings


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
