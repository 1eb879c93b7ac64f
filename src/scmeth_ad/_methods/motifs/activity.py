"""How far each cell's methylation differs in the regions that hold a motif."""

from collections.abc import Iterable
from itertools import combinations_with_replacement

import numpy as np

from ..embedding.entries import Block, with_data

_REGIONS_PER_TERM = 5


def deviations(blocks: Iterable[Block], hits: np.ndarray, features: np.ndarray) -> np.ndarray:
    """Cells x motifs of z-scores: weighted residuals, summed over the hits less what composition predicts of those."""
    basis = _polynomials(features)
    fitted = basis.T @ hits
    totals = squares = np.zeros(())
    for places, block in blocks:
        contrasts = (hits[places] - basis[places] @ fitted).astype(np.float32)
        weighted = block.data.real * block.data.imag
        totals = totals + with_data(block, weighted) @ contrasts
        squares = squares + with_data(block, weighted**2) @ contrasts**2
    varies = hits.any(axis=0) & ~hits.all(axis=0)
    return totals / np.sqrt(np.where((squares > 0) & varies, squares, np.nan))


def _polynomials(features: np.ndarray) -> np.ndarray:
    """An orthonormal basis of the features' products up to the third degree, or of as many as the regions can bear."""
    scaled = (features - features.mean(axis=0)) / features.std(axis=0).clip(1e-6)
    terms = [term for degree in range(4) for term in combinations_with_replacement(range(features.shape[1]), degree)]
    columns = [scaled[:, term].prod(axis=1) for term in terms[: len(features) // _REGIONS_PER_TERM + 1]]
    vectors, values, _ = np.linalg.svd(np.column_stack(columns), full_matrices=False)
    return vectors[:, values > 1e-6 * values[0]].astype(np.float32)
