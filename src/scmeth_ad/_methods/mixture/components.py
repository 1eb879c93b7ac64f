"""The patterns among cells that several separate regions share."""

import numpy as np
from scipy.sparse import csr_matrix

from ..._genome.intervals import Intervals

MAX_COMPONENTS = 30
_N_FLIPS = 7
_CLEARANCE = 1.03


def best_apart(regions: Intervals, pvalues: np.ndarray, most: int) -> np.ndarray:
    """Places of the best regions that overlap no better one, best first."""
    chosen: list[int] = []
    starts, ends = np.empty((2, most), dtype=np.int64)
    for place in np.lexsort((regions.starts, np.log(np.maximum(pvalues, 1e-300)).round(4))):
        start, end, n_chosen = regions.starts[place], regions.ends[place], len(chosen)
        if n_chosen == most:
            break
        if not ((starts[:n_chosen] < end) & (ends[:n_chosen] > start)).any():
            starts[n_chosen], ends[n_chosen] = start, end
            chosen.append(place)
    return np.array(chosen, dtype=np.int64)


def leading_components(matrix: csr_matrix, n_components: int) -> tuple[np.ndarray, np.ndarray]:
    """Cells x components and their singular values, of a regions x cells matrix, by subspace iteration."""
    width = min(n_components + 8, *matrix.shape)
    # The random start is on the side of the regions, so the order of the cells does not matter.
    basis = np.random.default_rng(0).standard_normal((matrix.shape[0], width))
    for _ in range(6):
        basis = np.linalg.qr(matrix @ (matrix.T @ basis))[0]
    components, strengths, _ = np.linalg.svd(matrix.T @ basis, full_matrices=False)
    kept = np.flatnonzero(strengths[:n_components] > 1e-6 * strengths[0])
    return components[:, kept], strengths[kept]


def count_components(matrix: csr_matrix) -> int:
    """How many components stand out from those of the same entries with random signs (Hong et al. 2020)."""
    rng, flipped, noise = np.random.default_rng(0), matrix.sorted_indices(), 0.0
    for _ in range(_N_FLIPS):
        flipped.data *= rng.choice([-1.0, 1.0], flipped.nnz)
        noise = leading_components(flipped, 1)[1].max(initial=noise)
    return int((leading_components(matrix, MAX_COMPONENTS)[1] > _CLEARANCE * noise).sum())
