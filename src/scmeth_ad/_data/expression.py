"""The expression of the same cells, from a second AnnData."""

import numpy as np
from anndata import AnnData
from scipy.sparse import csc_matrix, csr_matrix

from .._genome.chromosomes import some_names
from .._support.log import logger
from .layers import is_lazy

_FEWEST_GENES = 100
"""The total of fewer genes follows their own regulation as much as the cell's depth."""


def matched_rows(adata: AnnData, rna: AnnData) -> np.ndarray:
    """Each cell's row in `rna`, by name, or -1."""
    if not isinstance(rna, AnnData):
        raise ValueError(f"rna must be an AnnData of cells x genes, not a {type(rna).__name__}.")
    for what, names in {"rna": rna.obs_names, "the methylation": adata.obs_names}.items():
        if names.has_duplicates:
            raise ValueError(f"Cells are matched by name, and {what} repeats {names[names.duplicated()][0]!r}.")
    rows = rna.obs_names.get_indexer(adata.obs_names)
    if (rows < 0).all():
        raise ValueError(
            f"No cell is in both data sets. The methylation has {some_names(adata.obs_names[:3])}; rna has "
            f"{some_names(rna.obs_names[:3])}. Give the same cells the same obs_names."
        )
    logger.info("%d of %d cells have RNA.", (rows >= 0).sum(), adata.n_obs)
    return rows


def expression_of(
    rna: AnnData, rows: np.ndarray, genes: np.ndarray, layer: str | None
) -> tuple[csc_matrix, np.ndarray]:
    """Rows x genes, and each row's log depth. Counts become `log(1 + count * median depth / depth)`."""
    matrix = rna.X if layer is None else rna.layers.get(layer)
    if matrix is None:
        raise KeyError(f"rna has no {'X' if layer is None else repr(layer)}. Its layers: {some_names(rna.layers)}.")
    values = csr_matrix(matrix.compute() if is_lazy(matrix) else matrix[:] if rna.isbacked else matrix)[rows]
    if not np.isfinite(values.data).all():
        raise ValueError("The expression holds missing or infinite values. Leave those cells or genes out.")
    depths, chosen = np.ones(len(rows)), values[:, genes].astype(np.float64)
    if (values.data >= 0).all() and (values.data == values.data.round()).all():
        if rna.n_vars >= _FEWEST_GENES:
            depths = np.asarray(values.sum(axis=1, dtype=float)).ravel().clip(1)
        chosen.data = np.log1p(chosen.data * np.repeat(np.median(depths) / depths, np.diff(chosen.indptr)))
    chosen.sum_duplicates()
    return chosen.tocsc(), np.log(depths)
