"""`tl.map_cells`."""

import anndata
import numpy as np
import pandas as pd
import pytest

import scmeth_ad as scm
from scmeth_ad.datasets import Effect

DESIGN = {
    "n_types": 4,
    "type_proportions": [1] * 4,
    "chrom_sizes": [600_000] * 2,
    "n_regions": 0,
    "n_batches": 2,
    "conversion_failure": [0.003, 0.02],
    "coverage": 0.2,
    "effects": {"markers": Effect("cell_type", where=(1_000, 2_000), n=90, factor=0.1)},
}


def analysed(cells, **options):
    reference = cells.copy()
    reference.obs["name"] = reference.obs["cell_type"]
    scm.pp.window_counts(reference, size=2_000, step=2_000)
    scm.tl.pca(reference, **options)
    return reference


@pytest.fixture(scope="module")
def cells():
    return scm.datasets.simulate(200, **DESIGN)


@pytest.fixture(scope="module")
def reference(cells):
    return analysed(cells[cells.obs["batch"] == "batch_0"])


@pytest.fixture
def query(cells):
    return cells[cells.obs["batch"] == "batch_1"].copy()


def right(query):
    return np.mean(query.obs["name"].astype(str) == query.obs["cell_type"].astype(str))


def test_a_query_from_another_plate(query, reference):
    before = reference.copy()
    scm.tl.map_cells(query, reference, "name")
    assert right(query) >= 0.95 and query.obs["name_probability"].mean() == pytest.approx(right(query), abs=0.05)
    pd.testing.assert_frame_equal(reference.obs, before.obs)
    np.testing.assert_array_equal(reference.obsm["X_pca"], before.obsm["X_pca"])
    scm.tl.cluster(query)
    assert query.obs["cluster"].nunique() == 4


@pytest.mark.parametrize("n_cells", [1, 100])
def test_a_sorted_query_keeps_its_type(query, reference, n_cells):
    assert (
        right(scm.tl.map_cells(query[query.obs["cell_type"] == "type_2"][:n_cells], reference, "name", copy=True))
        >= 0.95
    )


def test_the_reference_s_own_cells_come_back_where_they_were(reference):
    again = scm.tl.map_cells(reference, reference, copy=True)
    own, mapped = (adata.obsm["X_pca"] - adata.obsm["X_pca"].mean(axis=0) for adata in (reference, again))
    np.testing.assert_allclose(mapped, own, atol=0.02 * own.std(axis=0).max())


@pytest.mark.parametrize("alone", [False, True])
def test_a_type_that_the_reference_lacks_is_unknown(cells, query, alone):
    lacking = analysed(cells[(cells.obs["batch"] == "batch_0") & (cells.obs["cell_type"] != "type_3")])
    query = query[(query.obs["cell_type"] == "type_3") | (not alone)].copy()
    scm.tl.map_cells(query, lacking, "name")
    is_new = query.obs["cell_type"] == "type_3"
    assert query.obs["name"][is_new].isna().mean() >= 0.8
    assert alone or right(query[~is_new]) >= 0.9


def test_several_columns_and_missing_labels(query, reference):
    reference = reference.copy()
    reference.obs["is_first"] = reference.obs["name"] == "type_0"
    reference.obs["name"] = reference.obs["name"].cat.remove_categories("type_1")
    scm.tl.map_cells(query, reference, ["name", "is_first"])
    assert (query.obs["is_first"] == (query.obs["cell_type"] == "type_0")).mean() >= 0.95
    assert query.obs["name"][query.obs["cell_type"] == "type_1"].isna().mean() >= 0.9


@pytest.mark.parametrize("masked", [False, True])
def test_a_reference_saved_without_calls_or_layers_serves(cells, query, masked, tmp_path):
    whole = analysed(cells[cells.obs["batch"] == "batch_0"], mask_var=np.arange(600) % 3 > 0 if masked else None)
    bare = whole.copy()
    del bare.obsm["calls"], bare.obsm["calls_id"], bare.uns["scmeth"]["sites"]
    for name in list(bare.layers):
        del bare.layers[name]
    bare.write_h5ad(tmp_path / "reference.h5ad")
    expected = scm.tl.map_cells(query, whole, "name", copy=True)
    scm.tl.map_cells(query, anndata.read_h5ad(tmp_path / "reference.h5ad"), "name")
    np.testing.assert_array_equal(query.obsm["X_pca"], expected.obsm["X_pca"])
    assert right(query) >= 0.9
    query.write_h5ad(tmp_path / "query.h5ad")


def test_a_store_in_two_passes_gives_the_same(reference, tmp_path, monkeypatch):
    scm.datasets.simulate(12, **DESIGN, path=tmp_path / "calls")
    held, stored = (scm.io.read(tmp_path / "calls", store=store) for store in (None, tmp_path / "calls.zarr"))
    scm.tl.map_cells(held, reference, "name")
    monkeypatch.setattr("scmeth_ad._methods.mapping.projection.FITTED_ENTRIES", 1)
    scm.tl.map_cells(stored, reference, "name", n_jobs=1)
    np.testing.assert_allclose(stored.obsm["X_pca"], held.obsm["X_pca"], atol=1e-3)
    pd.testing.assert_series_equal(stored.obs["name"], held.obs["name"])


def test_calls_are_mapped_to_a_reference_of_counts(query, reference):
    counts = anndata.AnnData(obs=reference.obs, var=reference.var, layers=dict(reference.layers))
    scm.tl.pca(counts)
    assert right(scm.tl.map_cells(query, counts, "name", copy=True)) >= 0.9


def test_real_neurons(real_neurons):
    methylated, total, subtypes = real_neurons
    adata = scm.io.from_counts(methylated, total - methylated, obs={"name": subtypes, "cell_type": subtypes})
    reference, query = adata[::2].copy(), adata[1::2, ::-1].copy()
    del query.obs["name"]
    scm.tl.pca(reference)
    assert right(scm.tl.map_cells(query, reference, "name", copy=True)) > 0.92
    assert right(scm.tl.map_cells(query[query.obs["cell_type"] == "mPv"], reference, "name", copy=True)) > 0.92


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"context": "GC"}, "context CG, and the query GC"),
        ({"rng": 1}, "no better than chance"),
        ({"chrom_sizes": {"chr7": 1_200_000}}, "no region in common"),
    ],
)
def test_other_cytosines_are_refused(reference, changes, message):
    query = scm.datasets.simulate(8, **DESIGN | changes)
    with pytest.raises(ValueError, match=message):
        scm.tl.map_cells(query, reference, "name")
    assert "X_pca" not in query.obsm


def test_a_reference_that_has_changed_is_refused(query, reference):
    for changed in reference[:, 1:], scm.pp.window_counts(reference, copy=True):
        with pytest.raises(ValueError, match="subset or replaced"):
            scm.tl.map_cells(query, changed, "name")
    with pytest.raises(ValueError, match=r"Run scm\.tl\.pca"):
        scm.tl.map_cells(reference.copy(), query)
    with pytest.raises(ValueError, match="labels that cells share"):
        scm.tl.map_cells(query, reference, "true_shift")
    assert right(scm.tl.map_cells(query, reference[10:, ::-1], "name", copy=True)) >= 0.95


def test_the_querys_own_column_is_kept(query, reference):
    query.obs["name"], query.obs["name_former"] = "mine", "older"
    with pytest.warns(UserWarning, match=r"former values are in obs\['name_former_2'\]"):
        scm.tl.map_cells(query, reference, obs="name")
    scm.tl.map_cells(query, reference, obs="name")  # the same labels again are not kept
    assert query.obs.filter(like="former").drop_duplicates().to_numpy().tolist() == [["older", "mine"]]
    assert right(query) > 0.9
