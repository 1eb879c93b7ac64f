"""The weighted distance of Smallwood et al. 2014, and trees from it."""

import numpy as np
from scipy.sparse import csr_matrix

from ..._support.memory import require_memory
from .rates import rate, weight

MAX_ITEMS = 20_000
"""The most cells or variables that are compared pairwise."""

_BLOCK_ENTRIES = 2**23


def require_pairwise(n_items: int, items: str, advice: str) -> None:
    """Refuse more items than can be compared pairwise."""
    if n_items > MAX_ITEMS:
        raise ValueError(
            f"Pairwise distances are limited to {MAX_ITEMS:,} {items}, and there are {n_items:,}. {advice}"
        )
    require_memory(40 * n_items**2, f"The distances between {n_items:,} {items}", advice)


def weighted_distances(methylated: csr_matrix, unmethylated: csr_matrix) -> np.ndarray:
    """`sqrt(D sum(s (r_j - r_k)^2) / sum(s))` between rows, with `s = sqrt(w_j w_k)`; NaN with nothing in common."""
    n_rows, n_columns = methylated.shape
    shared, squares, products = np.zeros((3, n_rows, n_rows))
    width = max(256, _BLOCK_ENTRIES // max(n_rows, 1))
    layers = methylated.tocsc(), unmethylated.tocsc()
    for start in range(0, n_columns, width):
        counts = [layer[:, start : start + width].toarray() for layer in layers]
        roots, rates = np.sqrt(weight(*counts)), rate(*counts)
        # Differences ignore a shift of a column, and centred rates lose less when the sums are subtracted.
        rates -= (roots * rates).sum(axis=0) / np.maximum(roots.sum(axis=0), 1)
        scaled = roots * rates
        shared += roots @ roots.T
        squares += (scaled * rates) @ roots.T
        products += scaled @ scaled.T
    both_squares = squares + squares.T
    distances = both_squares - 2 * products
    distances[distances < 1e-13 * both_squares] = 0  # rounding error, all that is left between equal rows
    shared[shared == 0] = np.nan
    distances *= n_columns
    distances /= shared
    np.fill_diagonal(distances, 0)
    return np.sqrt(distances, out=distances)


def linkage_of(distances: np.ndarray, method: str, order: np.ndarray) -> np.ndarray:
    """A SciPy linkage matrix. A missing distance counts as the largest, and ties are settled as if in `order`."""
    from scipy.cluster.hierarchy import linkage
    from scipy.spatial.distance import squareform

    pairs = squareform(distances[np.ix_(order, order)], checks=False)
    missing = np.isnan(pairs)
    pairs[missing] = pairs[~missing].max(initial=0)
    # In single precision, distances that differ only by the order of summation tie.
    tree = linkage(pairs.astype(np.float32), method=method)
    children = tree[:, :2]
    leaves = children < len(order)
    children[leaves] = order[children[leaves].astype(np.int64)]
    return tree


def cut_tree(tree: np.ndarray, n_clusters: int) -> np.ndarray:
    """Exactly `n_clusters` clusters, numbered from 0 by falling size, then from left to right."""
    from scipy.cluster.hierarchy import fcluster, leaves_list

    by_step = tree.copy()
    by_step[:, 2] = np.arange(1, len(tree) + 1)  # equal heights would give fewer clusters
    labels = fcluster(by_step, len(tree) + 1.5 - n_clusters, criterion="distance") - 1
    _, leftmost, sizes = np.unique(labels[leaves_list(tree)], return_index=True, return_counts=True)
    return np.argsort(np.lexsort((leftmost, -sizes)))[labels]
