import numpy as np
import pandas as pd
import pytest
from embedding_checks import rand_index
from sklearn.neighbors import NearestNeighbors

import scmeth_ad as scm


def excess_of_own_batch(adata, types, batches):
    """The share of neighbours from a cell's batch, less the share that its type has of that batch."""
    neighbours = NearestNeighbors(n_neighbors=15).fit(adata.obsm["X_pca"][:, :10]).kneighbors()[1]
    expected = (pd.crosstab(types, batches, normalize="index") ** 2).sum(axis=1)[types].mean()
    return (batches[neighbours] == batches[:, None]).mean() - expected


def with_effects(methylated, total, batches, share, rng):
    """In each batch but the first of each column, a share of the regions is halved."""
    for column in batches.values():
        halved = rng.random((column.max() + 1, total.shape[1])) < share
        methylated = np.where(halved[column] & (column > 0)[:, None], rng.binomial(methylated, 0.5), methylated)
    return scm.io.from_counts(methylated, total - methylated, obs=pd.DataFrame(batches))


def four_types(rng):
    types = np.arange(320) % 4
    levels = np.where(rng.random((4, 600)) < 0.06, 0.2, rng.uniform(0.6, 0.9, 600))
    total = rng.poisson(2 * rng.lognormal(0, 0.3, (320, 1)), (320, 600))
    return types, rng.binomial(total, levels[types]), total


@pytest.mark.parametrize("share", [0, 0.15])
@pytest.mark.parametrize("sorting", [0.5, 0.9])
@pytest.mark.slow
def test_real_neurons_on_sorted_plates(real_data, sorting, share):
    folder, rng = real_data / "luo2017", np.random.default_rng(5)
    methylated, total = (pd.read_table(folder / f"{name}.tsv.gz", index_col=0).to_numpy() for name in ("meth", "total"))
    types = pd.read_table(folder / "cells.tsv")["subtype"].to_numpy(dtype=str)
    plates = 1 * (rng.random(len(types)) < np.where(types == "mDL-2", sorting, 1 - sorting))
    adata = with_effects(methylated, total, {"plate": plates}, share, rng)
    scm.tl.pca(adata, batch_key="plate")
    assert rand_index(adata, types == "mDL-2") >= 0.95
    assert excess_of_own_batch(adata, types, plates) <= 0.06


def test_several_columns_and_many_batches():
    rng = np.random.default_rng(0)
    types, *counts = four_types(rng)
    batches = {"plate": rng.integers(0, 7, 320), "donor": 1 * (rng.random(320) < np.where(types < 2, 0.85, 0.15))}
    adata = with_effects(*counts, batches, 0.2, rng)
    assert excess_of_own_batch(scm.tl.pca(adata, copy=True), types, batches["plate"]) > 0.2
    scm.tl.pca(adata, batch_key=["plate", "donor"])
    assert rand_index(adata, types) > 0.95
    assert max(excess_of_own_batch(adata, types, column) for column in batches.values()) < 0.06
    reverse = scm.tl.pca(adata[::-1], batch_key=["plate", "donor"], copy=True)
    np.testing.assert_allclose(reverse.obsm["X_pca"][::-1, :3], adata.obsm["X_pca"][:, :3], atol=0.01)


def test_plates_with_no_type_in_common_are_not_laid_on_each_other(caplog):
    rng = np.random.default_rng(0)
    types, *counts = four_types(rng)
    adata = with_effects(*counts, {"plate": types // 2}, 0, rng)
    scm.tl.pca(adata, batch_key="plate")
    assert rand_index(adata, types) > 0.95
    assert "no cell types in common" in caplog.text


def test_one_type_on_each_plate_is_not_removed_in_silence(caplog):
    rng = np.random.default_rng(0)
    types, *counts = four_types(rng)
    scm.tl.pca(with_effects(*counts, {"plate": types}, 0, rng), batch_key="plate")
    assert "that was biology" in caplog.text


def test_an_effect_that_multiplies_mch_leaves_neurons_as_mixed_as_glia(caplog):
    rng = np.random.default_rng(0)
    types, plates = np.arange(300) % 3, rng.integers(0, 2, 300)
    markers = np.where(rng.random((3, 1000)) < 0.05, 0.3, 1) * np.array([[0.045], [0.045], [0.01]])
    rates = markers[types] * rng.lognormal(0, 0.5, (2, 1000))[plates] * rng.lognormal(0, 0.2, (300, 1))
    total = rng.poisson(100, rates.shape)
    methylated = rng.binomial(total, rates)
    adata = scm.io.from_counts(methylated, total - methylated, context="CH", obs=pd.DataFrame({"plate": plates}))
    scm.tl.pca(adata, batch_key="plate")
    assert rand_index(adata, types) > 0.9
    assert excess_of_own_batch(adata, types, plates) < 0.06
    assert "no cell types in common" not in caplog.text
