"""A tree of the cells' places, and its support."""

import numpy as np
from scipy.cluster.hierarchy import leaves_list, linkage
from scipy.spatial.distance import squareform

from ..._support.jit import kernel


def build_tree(places: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Average linkage on squared distances less each cell's `noise`, so that shallow cells do not stand apart."""
    own = (places**2).sum(axis=1) - noise
    distances = squareform(own + own[:, None] - 2 * places @ places.T, checks=False)
    lowest = distances.min()
    tree = linkage(distances - lowest, "average")
    tree[:, 2] = (tree[:, 2] + lowest).clip(0)
    return tree


def node_spans(tree: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For leaves and then inner nodes: where their leaves start and stop in `leaves_list`."""
    n_leaves = len(tree) + 1
    starts = np.argsort(leaves_list(tree)).tolist()
    for left in tree[:, 0].astype(np.int64).tolist():
        starts.append(starts[left])
    return np.array(starts), starts + np.append(np.ones(n_leaves), tree[:, 3]).astype(np.int64)


def prune(tree: np.ndarray, leaves: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The tree of these leaves, numbered in this order, and the row of `tree` that each of its rows was."""
    n_leaves = len(tree) + 1
    becomes, sizes = np.full(2 * n_leaves - 1, -1), [1] * len(leaves)
    becomes[leaves] = np.arange(len(leaves))
    rows, pruned = [], []
    for row, pair in enumerate(tree[:, :2].astype(np.int64)):
        left, right = becomes[pair]
        if min(left, right) < 0:
            becomes[n_leaves + row] = max(left, right)
        else:
            becomes[n_leaves + row] = len(sizes)
            sizes.append(sizes[left] + sizes[right])
            rows.append(row)
            pruned.append([left, right, tree[row, 2], sizes[-1]])
    return np.array(pruned, dtype=float), np.array(rows)


def resampled_support(
    tree: np.ndarray, places: np.ndarray, parts: np.ndarray, n_resamples: int, rng: np.random.Generator
) -> np.ndarray:
    """Each inner node's mean `transfer_support` in trees from stretches that are drawn with replacement."""
    # A resample has the noise of the data and as much again.
    noise, total = 2 * (parts**2).sum(axis=(0, 2)), np.zeros(len(tree))
    for counts in rng.multinomial(len(parts), np.full(len(parts), 1 / len(parts)), n_resamples):
        total += transfer_support(tree, build_tree(places + np.tensordot(counts, parts, 1), noise))
    return total / n_resamples


def transfer_support(tree: np.ndarray, other: np.ndarray) -> np.ndarray:
    """`1 - d / (n - 1)` for each clade of n cells, where d cells must move to make it a clade of `other`.

    After Lemoine et al. 2018. A clade with most of the cells is judged by the number of the rest.
    """
    n_leaves = len(tree) + 1
    starts, stops = node_spans(tree)
    moves = np.empty(len(tree), np.int64)
    children = other[:, :2].astype(np.int64)
    _fewest_moves(starts[:n_leaves], starts[n_leaves:], stops[n_leaves:], children, other[:, 3].astype(np.int64), moves)
    smaller = np.minimum(tree[:, 3], n_leaves - tree[:, 3])
    return (1 - moves / np.maximum(smaller - 1, 1)).clip(0)


@kernel
def _fewest_moves(
    places: np.ndarray,
    starts: np.ndarray,
    stops: np.ndarray,
    children: np.ndarray,
    sizes: np.ndarray,
    moves: np.ndarray,
) -> None:
    n_leaves = len(places)
    inside = np.empty(2 * n_leaves - 1, np.int64)
    for clade in range(len(moves)):
        for leaf in range(n_leaves):
            inside[leaf] = (starts[clade] <= places[leaf]) & (places[leaf] < stops[clade])
        fewest = n_leaves
        for node in range(len(sizes)):
            shared = inside[n_leaves + node] = inside[children[node, 0]] + inside[children[node, 1]]
            fewest = min(fewest, stops[clade] - starts[clade] + sizes[node] - 2 * shared)
        moves[clade] = fewest
