"""Regions along a number."""

import numpy as np
import pandas as pd
import plain
import pytest
from figure_parts import part, picture

import scmeth_ad as scm


@pytest.fixture(scope="module")
def cells():
    adata = scm.datasets.simulate(100, trajectory=True, n_donors=2, chrom_sizes=[600_000], n_regions=15, coverage=0.25)
    return adata, scm.tl.find_trends(adata, "pseudotime").query("qvalue < 0.05")


def shares(adata, row):
    m, u = (counts.sum(axis=1) for counts in plain.counts(scm.get.sites(adata, (row.chrom, row.start, row.end))))
    return m / np.where(m + u > 0, m + u, np.nan)


def test_trend_shows_the_covered_cells_and_their_course(cells):
    adata, trends = cells
    best = trends.iloc[0]
    ax = scm.pl.trend(adata, best, "pseudotime", color="donor", show=False)
    expected = np.column_stack([adata.obs["pseudotime"], shares(adata, best)])
    np.testing.assert_allclose(ax.collections[0].get_offsets(), expected[~np.isnan(expected[:, 1])])
    course = ax.lines[0].get_ydata()
    assert (course[-1] - course[0]) * np.sign(best.slope) > 0.3
    assert "Along pseudotime" in scm.pl.volcano(trends, show=False).get_title("left")


def test_heatmap_orders_the_cells_and_keeps_gaps(cells):
    adata, trends = cells

    def matrix(**options):
        figure = scm.pl.trend_heatmap(adata, trends, color="donor", show=False, **options)
        return picture(part(figure, "matrix"))

    expected = shares(adata, trends.iloc[0])[np.argsort(adata.obs["pseudotime"].to_numpy())]
    np.testing.assert_allclose(matrix(n_top=1, smooth=False)[0], expected)
    smooth = matrix()
    assert smooth.shape == (len(trends), 100) and np.isfinite(smooth).all()


def test_wrong_columns_are_pointed_to_the_right_call(cells):
    adata, trends = cells
    with pytest.raises(ValueError, match=r"scm\.pl\.trend\(adata, region, 'pseudotime'\)"):
        scm.pl.locus(adata, "chr1:0-50000", groupby="pseudotime")
    with pytest.raises(ValueError, match=r"pl\.locus"):
        scm.pl.trend(adata, "chr1:0-50000", "donor")
    with pytest.raises(ValueError, match="has a call"):
        scm.pl.trend(adata, "chr1:9000000-9000100", "pseudotime")
    with pytest.raises(ValueError, match="no region to show"):
        scm.pl.trend_heatmap(adata, trends[:0])
    with pytest.raises(ValueError, match="Pass key="):
        scm.pl.trend_heatmap(adata, pd.DataFrame(trends[["chrom", "start", "end"]]))
