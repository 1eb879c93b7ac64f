import anndata
import numpy as np
import plain
import pytest
from scipy.stats import multivariate_normal

import scmeth_ad as scm
from scmeth_ad._calls.stripes import Stripe
from scmeth_ad._data.calls import get_calls
from scmeth_ad._methods.naming import likelihood
from scmeth_ad._model.dependence import Dependence
from scmeth_ad.tl._classify import _checked

DESIGN = {"chrom_sizes": (300_000, 200_000), "n_regions": 40, "type_proportions": [1, 1, 1]}


@pytest.fixture(scope="module")
def study():
    cells = scm.datasets.simulate(150, **DESIGN, coverage=0.2)
    return scm.get.pseudobulk(cells[:105], "cell_type"), cells[105:].copy()


def accuracy(adata):
    return (adata.obs["predicted_type"].astype(str) == adata.obs["cell_type"].astype(str)).mean()


def test_pooled_cells_name_others(study, tmp_path):
    reference, cells = study[0].copy(), study[1].copy()
    reference.obs_names = ["L2/3", "type_1", "type_2"]
    cells.obs["cell_type"] = cells.obs["cell_type"].cat.rename_categories({"type_0": "L2/3"})
    before = repr(reference), set(reference.uns["scmeth"])
    scm.tl.classify(cells, reference)
    assert (repr(reference), set(reference.uns["scmeth"])) == before
    cells.write_h5ad(tmp_path / "named.h5ad")
    assert accuracy(anndata.read_h5ad(tmp_path / "named.h5ad")) > 0.95
    assert accuracy(scm.tl.classify(cells[:1], reference, copy=True)) == 1


def test_the_terms_make_a_gaussian_likelihood_ratio(study, monkeypatch):
    dependence = Dependence(0.9, 0.5, 60.0, 0.0)
    monkeypatch.setattr(Dependence, "fit", lambda pairs: dependence)
    cell = study[1][[study[1].obs["n_sites"].argmin()]].copy()
    calls = get_calls(cell)
    reference = _checked(study[0], cell, calls, 1)
    ratios = likelihood.log_ratios_of(calls, reference, np.arange(1), n_jobs=1)
    stripe = Stripe(calls, 0, 2**36)
    tile, profiles = stripe.stack(), reference.profiles(stripe)
    known = profiles.known[profiles.index.number(tile.keys)]
    sites, x = profiles.index.number(tile.keys)[known], tile.share[known]
    m = profiles.centre[sites]
    weights, terms = dependence.call_weights(tile)[known] / (m * (1 - m) + 0.005), np.vander(m, 3, increasing=True)
    variance = 1 + weights @ ((x - m) * (1 - 2 * m)) / (weights @ (m * (1 - m) + 0.005) + 1)
    own = terms @ likelihood._OWN_LEVEL.T
    normal = multivariate_normal(m, np.diag(variance / weights) + own @ own.T)
    scales = np.array([0.3, 0.5, 0.9, 1.2, 0.7])
    for kind, curve in enumerate(reference.levels.curves):
        shift = profiles.deviations[sites, kind] * scales[profiles.grades[sites, kind]] + scales[4] * terms @ curve
        ratio = ratios.fit[0, kind] @ scales - scales @ ratios.size[0, kind] @ scales / 2
        assert ratio == pytest.approx(normal.logpdf(x - shift) - normal.logpdf(x), abs=1e-3)


def test_a_type_that_the_reference_lacks_is_unknown(study):
    cells = scm.tl.classify(study[1], study[0][:2], copy=True)
    absent = cells.obs["cell_type"] == "type_2"
    assert cells.obs["predicted_type"][absent].isna().mean() > 0.7
    assert accuracy(cells[~absent]) > 0.9


def test_types_that_do_not_differ_get_no_confident_name():
    cells = scm.datasets.simulate(120, n_regions=0)
    named = scm.tl.classify(cells[80:], scm.get.pseudobulk(cells[:80], "cell_type"), copy=True)
    assert (named.obs["predicted_type_probability"] > 0.9).mean() < 0.1


def test_stores_chunks_and_other_chromosomes_change_nothing(tmp_path, request):
    rows = plain.random_calls(0, 12, ("chr1", "chr2", "chr3", "chr10", "chrX"), n_calls=900)
    bulk = rows[(rows["cell"] < "cell06") & (rows["chrom"] != "chr3")].assign(cell=lambda x: x["cell"].str[-1])
    reference = plain.read_cells(bulk.assign(chrom=bulk["chrom"].str[3:]), tmp_path / "bulk")
    cells = plain.read_cells(rows[rows["chrom"] != "chr2"][::3], tmp_path / "cells")
    scm.tl.classify(cells, reference)
    request.getfixturevalue("tiny_chunks")
    stored = [scm.io.read(tmp_path / x, store=tmp_path / f"{x}.zarr", progress=False) for x in ("cells", "bulk")]
    scm.tl.classify(*stored)
    key = "predicted_type_probabilities"
    np.testing.assert_allclose(stored[0].obsm[key], cells.obsm[key], atol=1e-4)
    assert list(cells.obsm[key][:6].idxmax(axis=1)) == list(reference.obs_names)


def test_references_that_cannot_serve(study):
    reference, cells = study[0], study[1].copy()
    other_context, other_names, regions = reference.copy(), reference.copy(), cells[:3].copy()
    other_context.uns["scmeth"]["context"] = "CH"
    other_names.var["chrom"] = other_names.var["chrom"].cat.rename_categories(["a", "b"])
    scm.pp.window_counts(regions)
    for wrong, message in [
        (other_context, "holds the context CH, and the cells CG"),
        (other_names, "no chromosome in common"),
        (scm.datasets.simulate(3, **DESIGN, coverage=5, rng=1), "same genome assembly"),
        (reference[:1], "one row for each of 2 to"),
        (scm.get.pseudobulk(regions, "cell_type"), "by='sites'"),
        ("bulk.cov", "Expected an AnnData"),
    ]:
        with pytest.raises(ValueError, match=message):
            scm.tl.classify(cells, wrong)
    with pytest.raises(ValueError, match="cells have no calls"):
        scm.tl.classify(cells[:0], reference)
    assert "predicted_type" not in cells.obs


def test_real_blood(real_data):
    bulk = scm.io.read(real_data / "blood_bulk", progress=False)
    cells = scm.datasets.from_bulk(bulk, 30, coverage=0.03, drift=0.25, conversion_failure=0.01)
    assert accuracy(scm.tl.classify(cells, bulk, copy=True)) >= 0.95


def test_real_cells_by_another_replicate(real_data):
    def files(replicate):
        return {name: real_data / "lister2009" / f"{name}_r{replicate}.cov.gz" for name in ("h1", "imr90")}

    cells = scm.datasets.from_bulk(files(1), 30, coverage=0.003, drift=0.25)
    assert accuracy(scm.tl.classify(cells, scm.io.read(files(2), progress=False), copy=True)) >= 0.95
