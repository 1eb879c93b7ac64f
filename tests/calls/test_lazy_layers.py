"""On a store, no layer with a value for each cell and variable is held or saved."""

import shutil

import anndata
import numpy as np
import plain
import pytest
import scanpy as sc

import scmeth_ad as scm
from scmeth_ad._data import lazy
from scmeth_ad._data.calls import get_calls
from scmeth_ad._data.counts import variable_intervals

LAYERS = ("residual", "n_calls", "normalized")


@pytest.fixture
def both(tmp_path, monkeypatch):
    monkeypatch.setattr(lazy, "BLOCK_ENTRIES", 60)
    cells = plain.write_cells(plain.random_calls(0), tmp_path / "cells")
    found = scm.io.read(cells, store=tmp_path / "store", n_jobs=1), scm.io.read(cells)
    for adata in found:
        scm.pp.window_counts(adata, size=500, step=250, unit="sites")
        scm.pp.residuals(adata)
        scm.pp.normalize(adata)
    return found


def assert_lazy_and_equal(stored, memory):
    for name in LAYERS:
        assert hasattr(stored.layers[name], "dask")
        assert stored.layers[name].dtype == memory.layers[name].dtype
        np.testing.assert_allclose(plain.dense(stored.layers[name]), plain.dense(memory.layers[name]), atol=1e-5)
    np.testing.assert_allclose(plain.dense(stored.X), memory.X, atol=1e-5)
    np.testing.assert_allclose(stored.var["baseline"], memory.var["baseline"])


def test_they_are_what_memory_gives(both):
    assert both[0].layers["residual"].numblocks[1] > 2
    assert_lazy_and_equal(*both)
    found, expected = (sc.get.obs_df(adata, list(adata.var_names[[9, 1]])) for adata in both)
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_a_saved_subset_keeps_the_values_that_all_cells_gave(both, tmp_path):
    stored, memory = (adata[[8, 1, 5], np.arange(adata.n_vars)[::-2]] for adata in both)
    for _ in range(2):
        scm.io.write(stored, tmp_path / "some.h5ad")
        assert not anndata.read_h5ad(tmp_path / "some.h5ad").layers
        stored = scm.io.read_h5ad(tmp_path / "some.h5ad")
    assert_lazy_and_equal(stored, memory)
    scm.io.attach(stored, shutil.move(tmp_path / "store", tmp_path / "moved"))
    assert_lazy_and_equal(stored, memory)
    for adata in (stored, memory := memory.copy()):
        scm.pp.normalize(adata)
    assert_lazy_and_equal(stored, memory)


def test_plain_write_h5ad_computes_them(both, tmp_path):
    both[0].write_h5ad(tmp_path / "whole.h5ad")
    loaded = anndata.read_h5ad(tmp_path / "whole.h5ad")
    for name in LAYERS:
        np.testing.assert_allclose(plain.dense(loaded.layers[name]), plain.dense(both[1].layers[name]), atol=1e-5)


def test_a_store_without_the_other_cells_cannot_give_them(both, tmp_path):
    some = both[0][:3].copy()
    scm.io.read(sorted((tmp_path / "cells").iterdir())[:3], store=tmp_path / "few")
    with pytest.warns(UserWarning, match="Compute it again"):
        scm.io.attach(some, tmp_path / "few")
    assert set(some.layers) - {None} == {"methylated", "unmethylated"}
    assert some.X is None


def repeat_values(origin):
    return {"repeated": np.tile(origin.values["given"].sum(axis=1), (origin.calls.n_cells, 1))}


def test_a_layer_is_no_longer_ours_once_its_values_were_edited(both):
    adata = both[0]
    adata.varm["given"] = np.random.default_rng(0).random((adata.n_vars, 2))
    adata.varm["given"][0] = np.nan
    recipe, calls = lazy.Recipe({"repeated": np.float64}, repeat_values, sparse=False), get_calls(adata)
    origin = lazy.Origin(calls, variable_intervals(adata, calls), values=lazy.variable_values(adata, ["given"]))
    adata.layers.update(recipe.lazy_layers(origin))
    some = adata[:, [7, 0, 3]].copy()
    np.testing.assert_array_equal(plain.dense(some.layers["repeated"])[2], some.varm["given"].sum(axis=1))
    assert lazy.lazy_recipe(some.layers["repeated"], some) == "repeated"
    some.varm["given"] = some.varm["given"][::-1]
    assert lazy.lazy_recipe(some.layers["repeated"], some) is None
