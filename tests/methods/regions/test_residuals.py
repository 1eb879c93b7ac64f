import numpy as np
import pandas as pd
import pytest
from embedding_checks import from_sites, typed_counts

import scmeth_ad as scm


@pytest.fixture
def sites():
    rng = np.random.default_rng(0)
    positions = np.concatenate([[0, 1], np.sort(rng.choice(np.arange(2, 30_000), 298, replace=False))] * 2)
    total = rng.poisson(0.5, (9, 600))
    methylated = rng.binomial(total, rng.random(600))
    return np.repeat(["chr1", "chr2"], 300), positions, methylated, total - methylated


def plain_residuals(chroms, positions, methylated, unmethylated, regions):
    covered = methylated + unmethylated > 0
    shares = methylated / np.maximum(methylated + unmethylated, 1)
    means = shares.sum(axis=0) / np.maximum(covered.sum(axis=0), 1)
    kernel = (1 - (np.abs(positions[:, None] - positions) / 500).clip(max=1) ** 3) ** 3
    kernel *= (chroms[:, None] == chroms) & covered.any(axis=0)
    baseline = kernel @ means / np.maximum(kernel.sum(axis=1), 1e-300)
    inside = np.array(
        [(chroms == row.chrom) & (positions >= row.start) & (positions < row.end) for row in regions.itertuples()],
        float,
    ).T
    return ((shares - baseline) * covered) @ inside / (covered @ inside + 1), covered @ inside


@pytest.mark.usefixtures("tiny_chunks")
def test_windows_follow_the_formula_up_to_the_ends(sites):
    adata = from_sites(*sites)
    scm.pp.window_counts(adata, size=700, step=300)
    scm.pp.residuals(adata)
    expected, n_sites = plain_residuals(*sites, adata.var)
    assert adata.layers["residual"].dtype == np.float32
    np.testing.assert_allclose(adata.layers["residual"].toarray(), expected, atol=1e-6)
    np.testing.assert_array_equal(adata.layers["n_calls"].toarray(), n_sites)


def test_scattered_regions_in_any_order_see_the_baseline_around_them(sites):
    regions = pd.DataFrame(
        [
            ("chr2", 9000, 9700),
            ("chr1", 0, 400),
            ("chr1", 20_000, 21_000),
            ("chr1", 20_100, 20_500),
            ("chr1", 10**6, 10**6 + 9),
        ],
        columns=["chrom", "start", "end"],
    )
    adata = from_sites(*sites)
    scm.pp.region_counts(adata, regions)
    scm.pp.residuals(adata)
    np.testing.assert_allclose(adata.layers["residual"].toarray(), plain_residuals(*sites, regions)[0], atol=1e-6)
    assert adata.var["baseline"].isna().tolist() == [False] * 4 + [True]


def test_an_entry_of_ties_is_unobserved_when_sites_are_counted(sites):
    adata = from_sites(*sites)
    scm.pp.window_counts(adata, size=100, step=100, unit="sites")
    scm.pp.residuals(adata)
    observed = (adata.layers["methylated"] + adata.layers["unmethylated"]).toarray() > 0
    assert (plain_residuals(*sites, adata.var)[1] > 0).sum() > observed.sum()
    np.testing.assert_array_equal(adata.layers["n_calls"].toarray() > 0, observed)


def test_count_matrices_use_the_mean_of_the_region():
    adata, _ = typed_counts(30, 50)
    result = scm.pp.residuals(adata, copy=True)
    methylated, unmethylated = (adata.layers[name].toarray() for name in ("methylated", "unmethylated"))
    total = methylated + unmethylated
    mean = np.nanmean(methylated / np.where(total > 0, total, np.nan), axis=0)
    np.testing.assert_allclose(
        result.layers["residual"].toarray(), (methylated - total * mean) / (total + 1), atol=1e-6
    )
    np.testing.assert_allclose(result.var["baseline"], mean)
    assert "residual" not in adata.layers


def test_variables_are_needed():
    with pytest.raises(ValueError, match="window_counts"):
        scm.pp.residuals(scm.datasets.simulate(3, chrom_sizes=[20_000], n_types=1))
