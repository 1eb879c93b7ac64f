"""The graph of neighbouring cells, its UMAP and its Leiden partition, in the slots that scanpy uses.

igraph does the work. scanpy's own calls would import and compile for longer than a small analysis takes.
"""

import random
from collections.abc import Iterator
from contextlib import contextmanager

import igraph
import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.sparse import csr_matrix, triu
from scipy.spatial import KDTree

from .._data import slots
from .._support.parallel import n_threads

_N_NEIGHBORS = 15  # as in scanpy, with the cell itself
_EXACT_UP_TO = 5000
_SLACK = 3
"""KDTree's `eps` for more cells. Among 100,000, the neighbours found are 5-8% further than the nearest."""


def find_neighbors(adata: AnnData, key: str, n_comps: int, n_jobs: int | None) -> None:
    """Write what `scanpy.pp.neighbors` does."""
    points, n = adata.obsm[key][:, :n_comps], adata.n_obs
    slack = 0 if n <= _EXACT_UP_TO else _SLACK
    lengths, found = KDTree(points).query(points, _N_NEIGHBORS, eps=slack, workers=n_threads(n_jobs))
    others = found != np.arange(n)[:, None]
    others[others.all(axis=1), -1] = False  # among many cells at one point, a cell need not find itself
    edges = np.nonzero(others)[0], found[others]
    graph = igraph.Graph(n, np.column_stack(edges), directed=True)
    weights = csr_matrix((igraph.umap_compute_weights(graph, lengths[others]), edges), (n, n), dtype=np.float32)
    adata.obsp["distances"] = csr_matrix((lengths[others], edges), (n, n), dtype=np.float32)
    adata.obsp["connectivities"] = weights + weights.T  # igraph gives each pair's weight once
    parameters = {
        "n_neighbors": _N_NEIGHBORS,
        "method": "umap",
        "metric": "euclidean",
        "use_rep": key,
        "n_pcs": n_comps,
    }
    adata.uns["neighbors"] = {
        "connectivities_key": "connectivities",
        "distances_key": "distances",
        "params": parameters,
    }


def umap(adata: AnnData) -> np.ndarray:
    """A layout that starts from the first two components, and so keeps their arrangement."""
    components = adata.obsm[adata.uns["neighbors"]["params"]["use_rep"]]
    start = np.pad(components, ((0, 0), (0, 1)))[:, :2]
    start = 3 * start / (start[:, 0].std() or 1) + np.random.default_rng(0).normal(0, 0.05, start.shape)
    epochs = int(np.clip(500_000 // adata.n_obs, 60, 200))
    with _seeded_graph(adata) as graph:
        layout = graph.layout_umap(weights=graph.es["weight"], seed=start.tolist(), min_dist=0.3, epochs=epochs)
    return np.array(layout.coords, dtype=np.float32)


def leiden(adata: AnnData, resolution: float) -> pd.Series:
    """Groups of the cells that have a cluster: "0" for the largest, and so on."""
    with _seeded_graph(adata) as graph:
        found = graph.community_leiden("modularity", "weight", resolution=resolution, n_iterations=2).membership
    groups = pd.Series(found, adata.obs_names)[adata.obs[slots.CLUSTER].notna()]
    names = {group: str(rank) for rank, group in enumerate(groups.value_counts().index)}
    return groups.map(names).astype(pd.CategoricalDtype(list(names.values()))).reindex(adata.obs_names)


@contextmanager
def _seeded_graph(adata: AnnData) -> Iterator[igraph.Graph]:
    pairs = triu(adata.obsp["connectivities"], format="coo")
    igraph.set_random_number_generator(random.Random(0))
    try:
        yield igraph.Graph(
            adata.n_obs, np.column_stack([pairs.row, pairs.col]), edge_attrs={"weight": pairs.data.tolist()}
        )
    finally:
        igraph.set_random_number_generator(random)
