"""`find_trends`, and covariates in the tests of level."""

import numpy as np
import pandas as pd
import pytest

import scmeth_ad as scm
from scmeth_ad.datasets import Effect

PLAIN = {"chrom_sizes": [1_000_000], "coverage": 0.2, "n_regions": 0, "donor_effect": 0, "n_jobs": 1}
DONORS = Effect("donor", where=(1000, 2000), n=10, factor=0.2)


def called(adata, key, **options):
    return scm.tl.find_trends(adata, key, n_jobs=1, **options).query("qvalue < 0.05")


def hits(found, truth):
    starts, ends = found["start"].to_numpy()[:, None], found["end"].to_numpy()[:, None]
    return (starts < truth["end"].to_numpy()) & (ends > truth["start"].to_numpy())


@pytest.fixture(scope="module")
def cells():
    effects = {
        "falls": Effect("pseudotime", weights=lambda t: t, where=(1500, 3000), n=15, factor=0.1),
        "dips": Effect(
            "pseudotime", weights=lambda t: 1.0 * (abs(t - 0.5) < 0.17), where=(1500, 3000), n=8, factor=0.1
        ),
        "donors": DONORS,
    }
    return scm.datasets.simulate(160, trajectory=True, n_donors=4, effects=effects, **PLAIN)


@pytest.mark.parametrize("options", [{}, {"covariates": "donor"}, {"sample_key": "donor"}], ids=str)
def test_planted_trends_are_found(cells, options):
    found = called(cells, "pseudotime", **options)
    right = hits(found, cells.uns["truth"]["falls"])
    assert right.any(axis=0).mean() > (0.5 if "sample_key" in options else 0.75) and right.any(axis=1).mean() > 0.8
    assert -0.85 < found["slope"].median() < -0.5


def test_slopes_are_in_the_variables_units(cells):
    adata = cells.copy()
    adata.obs["days"] = 100 - 20 * adata.obs["pseudotime"]
    usual, days = called(adata, "pseudotime"), called(adata, "days")
    np.testing.assert_allclose(
        days[["start", "slope", "qvalue"]], usual[["start", "slope", "qvalue"]] / [1, -20, 1], 1e-4
    )


def test_only_the_smooth_trend_sees_a_dip(cells):
    dips, smooth = cells.uns["truth"]["dips"], called(cells, "pseudotime", smooth=True)
    assert hits(called(cells, "pseudotime"), dips).any(axis=0).sum() <= 2 < 6 <= hits(smooth, dips).any(axis=0).sum()
    found = smooth[hits(smooth, dips).any(axis=1)]
    assert found["shape"].mode().item() == "dip" and found["at"].median() == pytest.approx(0.5, abs=0.1)


def test_two_groups_are_the_simplest_trend(cells):
    adata = cells.copy()
    adata.obs["late"] = (adata.obs["pseudotime"] > 0.5).astype(int)
    trends = scm.tl.find_trends(adata, "late", sample_key="donor")
    dmrs = scm.tl.find_dmrs(adata, "late", group=1, sample_key="donor", adjust_global=True)
    shared = ["chrom", "start", "end", "difference", "score", "qvalue"]
    pd.testing.assert_frame_equal(trends[shared], dmrs[shared])
    assert len(dmrs) > 5


def test_a_covariate_takes_what_it_explains(cells):
    adata = scm.pp.window_counts(cells, size=2000, step=2000, copy=True)
    adata.obs["proxy"] = adata.obs["pseudotime"] + np.random.default_rng(0).normal(0, 0.15, adata.n_obs)
    adata.obs["high"] = adata.obs["proxy"] > 0.5

    def n_calls(**options):
        scm.tl.rank_regions_groups(adata, "high", groups=True, **options)
        dmrs = scm.tl.find_dmrs(adata, "high", group=True, **options).query("qvalue < 0.05")
        return len(called(adata, "proxy", **options)), len(dmrs), len(scm.get.markers(adata, max_qvalue=0.05))

    assert min(n_calls()) > 8 and max(n_calls(covariates=["pseudotime", "donor"])) <= 1


@pytest.mark.slow
def test_variables_that_follow_depth_level_or_donor_give_no_calls():
    runs = []
    for seed in range(4):
        adata = scm.datasets.simulate(120, n_types=1, n_donors=6, drift=0.6, effects={"d": DONORS}, **PLAIN, rng=seed)
        adata.obs["age"] = 20 + 12 * adata.obs["donor"].cat.codes
        adata.obs["time"] = adata.obs["age"] + np.random.default_rng(seed).normal(0, 10, 120)
        runs += [called(adata, key, covariates="donor") for key in ("n_sites", "mean_methylation", "time")]
        runs += [called(adata, key, sample_key="donor") for key in ("age", "time")]
    assert sum(len(run) > 0 for run in runs) <= 2 and len(called(adata, "age")) > 3


def test_ages_are_tested_between_donors():
    ages = Effect("donor", weights=lambda donor: int(donor[-1]) / 7, where=(2000, 4000), n=15, factor=0.1)
    adata = scm.datasets.simulate(160, n_types=1, n_donors=8, effects={"ages": ages, "donors": DONORS}, **PLAIN)
    adata.obs["age"] = 20 + 10 * adata.obs["donor"].cat.codes
    adata.obs["sex"] = np.where(adata.obs["donor"].cat.codes % 2, "f", "m")
    right = hits(called(adata, "age", sample_key="donor", covariates="sex"), adata.uns["truth"]["ages"])
    assert right.any(axis=0).mean() > 0.7 and right.any(axis=1).mean() > 0.8


def test_cells_without_a_value_take_no_part(cells):
    adata = cells.copy()
    adata.obs["x"] = adata.obs["pseudotime"].mask(np.arange(160) < 10).mask(np.arange(160) == 20, np.inf)
    adata.obs["z"] = pd.array([None] * 15 + [0, 1, 2, 3, 4] * 29, dtype="Int64")
    with pytest.warns(UserWarning, match="5 cells lack"):
        assert 100 < called(adata, "x", covariates="z", size=20_000, min_cells=2)["n_cells"].max() <= 144


def test_designs_that_cannot_work_are_refused_by_name(cells):
    adata = cells.copy()
    adata.obs = adata.obs.assign(age=20 + 15 * adata.obs["donor"].cat.codes, one=1.0, noise=np.arange(160) % 7 * 1.0)
    adata.obs["months"], adata.obs["cluster"] = 12.0 * adata.obs["age"], np.arange(160) % 3
    for call, key, options, message in [
        (scm.tl.find_trends, "age", {"covariates": ["noise", "donor"]}, "'age': it cannot be told from 'donor',"),
        (scm.tl.find_trends, "age", {"covariates": ["months", "noise"]}, "cannot be told from 'months',"),
        (scm.tl.find_dmrs, "cluster", {"group": 0, "batch_key": "cluster"}, "cannot be told from 'cluster',"),
        (scm.tl.find_trends, "one", {}, "at least two values"),
        (scm.tl.find_trends, "donor", {}, "holds labels, not numbers.*find_dmrs"),
        (scm.tl.find_dmrs, "age", {}, r"find_trends\(adata, 'age'\)"),
        (scm.tl.find_dmrs, "pseudotime", {}, "find_trends"),
    ]:
        with pytest.raises(ValueError, match=message):
            call(adata, key, **options)
    assert set(scm.tl.find_dmrs(adata, "cluster")["group"]) == {"0", "1", "2"}
