"""The page's size, and the figures' formats."""

from dataclasses import replace
from io import BytesIO

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from anndata import AnnData

from scmeth_ad import report
from scmeth_ad.pl._style import new_figure


def grown(results, n_cells):
    """The same analysis, as if of many cells with long names and values that do not compress."""
    rng = np.random.default_rng(0)
    rows = rng.integers(0, results.windows.n_obs, n_cells)
    obs = results.windows.obs.iloc[rows].set_axis(
        [f"CEMBA190214_8E_P{n // 384}-{n % 6}-K{n % 384}" for n in range(n_cells)]
    )
    obs = obs.assign(**{key: obs[key] * rng.uniform(0.9, 1.1, n_cells) for key in obs.select_dtypes("number")})
    obsm = {key: results.regions.obsm[key][rows] for key in ("X_pca", "X_umap")}
    obsm = {key: points + rng.normal(0, points.std(), points.shape) for key, points in obsm.items()}
    windows = AnnData(obs=obs, var=results.windows.var, uns=results.windows.uns)
    return replace(
        results, every_cell=windows, windows=windows, regions=AnnData(obs=obs, obsm=obsm, uns=results.regions.uns)
    )


@pytest.mark.slow
def test_100_000_cells_fit_in_10_mb(results, loci):
    rng = np.random.default_rng(0)
    plt.imsave(noise := BytesIO(), rng.random((300, 360)).repeat(3, axis=0).repeat(3, axis=1), format="png")
    figures = dict.fromkeys(
        ["qc", "distances", "variable_regions", "memberships", "locus"], (noise.getvalue(), "A map.")
    )
    many = replace(loci, table=pd.concat([loci.table] * 50).head(2000), rates=rng.random((2000, 3, 40)))
    page = report.render(grown(results, 100_000), many, figures, files={}, options={}, notes=[])
    assert len(page) < 10_000_000 and b"Each point is a cell" in page


def test_cells_that_do_not_fit_are_sampled(results, monkeypatch):
    large = grown(results, 3000)
    size = len(report.render(large, None, {}, files={}, options={}, notes=[]))
    monkeypatch.setattr("scmeth_ad.report._page.MAX_BYTES", size - 1000)
    assert b"A random 2,250 of the 3,000 cells" in report.render(large, None, {}, files={}, options={}, notes=[])


def test_text_stays_editable():
    ax = new_figure().add_subplot(title="Variance")
    pictures = report.pictures_of(ax, ["pdf", "svg"])
    assert b">Variance</text>" in pictures["svg"] and b"/CIDFontType2" in pictures["pdf"]
    assert b"/Type3" not in pictures["pdf"] and not plt.get_fignums()


def test_the_rest_is_said_to_lie_within_batches(results, loci):
    for batch in ([], results.color):
        page = report.render(replace(results, batch=batch), loci, {}, files={}, options={}, notes=[])
        assert (b"rest of its batches" in page) == (b"batches that hold the cluster" in page) == bool(batch)
        assert (b'"in the rest"' in page) != bool(batch)
