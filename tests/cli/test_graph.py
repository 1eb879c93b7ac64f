"""Neighbours, UMAP and Leiden without scanpy."""

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from scipy.spatial.distance import cdist

from scmeth_ad.cli._graph import find_neighbors, leiden, umap


def cells(points):
    obs = pd.DataFrame({"cluster": pd.Categorical(["0"] * len(points))}).rename(index=str)
    adata = AnnData(obs=obs, obsm={"X_pca": points})
    find_neighbors(adata, "X_pca", points.shape[1], 1)
    return adata


def test_groups_stay_together_and_results_repeat():
    rng, types = np.random.default_rng(0), np.repeat([0, 1, 2], [50, 30, 20])
    adata = cells(points := 3 * rng.normal(size=(3, 10))[types] + rng.normal(size=(100, 10)))
    distances, weights = (adata.obsp[name].toarray() for name in ("distances", "connectivities"))
    np.testing.assert_allclose(np.sort(distances)[:, -14:], np.sort(cdist(points, points))[:, 1:15], rtol=1e-6)
    assert (weights == weights.T).all() and np.allclose(weights.max(axis=1), 1)
    layout = umap(adata)
    assert (types[np.argsort(cdist(layout, layout))[:, :5]] == types[:, None]).all()
    np.testing.assert_array_equal(layout, umap(adata))
    adata.obs.loc["0", "cluster"] = None
    assert list(leiden(adata, 0.5).cat.codes) == [-1, *types[1:]]


@pytest.mark.parametrize("points", [np.zeros((50, 1)), np.repeat(np.eye(2), 30, axis=0)])
def test_cells_at_one_point(points):
    adata = cells(points)
    assert np.isfinite(umap(adata)).all() and np.isfinite(adata.obsp["connectivities"].data).all()
    assert not adata.obsp["connectivities"].diagonal().any() and leiden(adata, 0.5).notna().all()
