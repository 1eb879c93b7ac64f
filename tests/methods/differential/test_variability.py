"""The test for a difference in variance between cells."""

import numpy as np
import pandas as pd
import plain
import pytest

import scmeth_ad as scm


def plain_test(sides):
    """Dispersions and the score, from each side's cells x shares of methylated, discordant and unmethylated pairs."""
    means = [side.mean(axis=0) @ [1, 0.5, 0] for side in sides]
    own = [np.clip(1 - side[:, 1].mean() / (2 * m * (1 - m)), 0, 1) for side, m in zip(sides, means, strict=True)]

    def chances(m, f):
        return np.array([m * m + f * m * (1 - m), 2 * (1 - f) * m * (1 - m), (1 - m) ** 2 + f * m * (1 - m)])

    common = np.average(own, weights=[len(side) * m * (1 - m) for side, m in zip(sides, means, strict=True)])
    variances, shown, showing = [], [], []
    for side, m in zip(sides, means, strict=True):
        influence = ((1 - common) * (1 - 2 * m) * np.array([1, 0.5, 0]) - [0, 0.5, 0]) / (m * (1 - m))
        trinomial = np.cov(influence, aweights=chances(m, common), ddof=0)
        variances.append(trinomial / len(side))
        showing.append((len(side) - 1) * 2 * min(m, 1 - m) + 1)
        shown.append((showing[-1] - 1) * (side @ influence).var() / trinomial + 1)
    shares = np.maximum(np.divide(shown, showing), sum(shown) / sum(showing))
    return *own, (own[0] - own[1]) / np.sqrt(shares @ variances)


def shares_of_pairs(shares, paired):
    both = np.array([np.outer(shares, shares), 2 * np.outer(shares, 1 - shares), np.outer(1 - shares, 1 - shares)])
    return both[:, paired].mean(axis=1)


def test_calls_follow_the_formula(tmp_path):
    rng = np.random.default_rng(0)
    calls = plain.random_calls(0, n_cells=40, chroms=["chr1"])
    number = calls["cell"].str[4:].astype(int)
    levels = rng.beta(*np.where(np.arange(40) < 20, 0.5, 3)[None].repeat(2, axis=0))
    calls["m"] = rng.binomial(2, levels[number])
    calls["u"] = 2 - calls["m"]
    adata = plain.read_cells(calls, tmp_path)
    adata.obs["g"] = np.arange(40) < 20
    scm.pp.window_counts(adata, size=2000, step=2000)
    table = scm.tl.differential_variability(adata, "g", group=True, min_distance=200)
    assert list(table.index) == list(adata.var_names)
    for row in table.itertuples():
        sides = [], []
        for cell, own in calls[calls["pos"].between(row.start, row.end - 1)].groupby("cell"):
            paired = np.abs(np.subtract.outer(own["pos"].to_numpy(), own["pos"].to_numpy())) >= 200
            if paired.any():
                sides[cell >= "cell20"].append(shares_of_pairs(own["m"].to_numpy() / 2, paired))
        expected = plain_test([np.array(side) for side in sides])
        assert [row.dispersion_group, row.dispersion_reference, row.score] == pytest.approx(expected, abs=1e-3)
        assert (row.n_cells_group, row.n_cells_reference) == tuple(map(len, sides))


def beta_binomial(dispersions, seed=0, n_regions=1000):
    rng = np.random.default_rng(seed)
    g = np.repeat([0, 1], 60)
    means, size = rng.uniform(0.1, 0.9, (2, n_regions))[g], 1 / np.array(dispersions)[g, None] - 1
    n = rng.poisson(12, means.shape)
    m = rng.binomial(n, rng.beta(means * size, (1 - means) * size))
    return scm.io.from_counts(m, n - m, obs=pd.DataFrame({"g": g}))


def test_counts_are_calibrated_where_only_means_differ():
    table = scm.tl.differential_variability(beta_binomial([0.2, 0.2]), "g", group=0)
    assert 0.005 < (table["pvalue"] < 0.05).mean() < 0.06 and table["qvalue"].min() > 0.05


def test_counts_show_the_true_dispersions():
    table = scm.tl.differential_variability(beta_binomial([0.5, 0.1]), "g", group=0)
    assert table[["dispersion_group", "dispersion_reference"]].mean().tolist() == pytest.approx([0.5, 0.1], abs=0.03)
    assert (table["qvalue"] < 0.05).mean() > 0.8


@pytest.mark.parametrize("with_calls", [True, False])
def test_variance_is_told_from_mean_and_depth(with_calls):
    options = {"n_regions": 100, "n_variance_regions": 20, "depth_by_type": [0.6, 2], "coverage": 0.3}
    adata = scm.datasets.simulate(100, n_types=2, type_proportions=[1, 1], chrom_sizes=[2_000_000], **options)
    truth = adata.uns["truth"]["regions"]
    scm.pp.region_counts(adata, truth[["chrom", "start", "end"]])
    if not with_calls:
        adata = scm.io.from_counts(adata.layers["methylated"], adata.layers["unmethylated"], obs=adata.obs)
    table = scm.tl.differential_variability(adata, "cell_type", group="type_0")
    planted, found = (truth["kind"] == "variance").to_numpy(), (table["qvalue"] < 0.05).to_numpy()
    assert found[planted].mean() > 0.6 and (table["pvalue"][~planted] < 0.05).mean() <= 0.07
    assert list(table["difference"][planted & found] > 0) == list(truth["variable_type"][planted & found] == "type_0")


def test_batches_are_weighted_alike():
    adata = beta_binomial([0.5, 0.05], n_regions=200)
    adata.obs["mostly"] = (adata.obs["g"] == 0) ^ (np.arange(120) % 6 == 0)
    plainly, within = (
        scm.tl.differential_variability(adata, "mostly", group=True, batch_key=key) for key in (None, "g")
    )
    assert plainly["difference"].mean() > 0.15 and abs(within["difference"].mean()) < 0.03


def test_what_cannot_be_tested_is_nan():
    n = np.tile([1, 4, 4], (20, 1))
    m = np.minimum(n, np.column_stack([np.arange(20) % 2, np.zeros(20, int), np.arange(20) % 5]))
    adata = scm.io.from_counts(m, n - m, obs=pd.DataFrame({"g": np.arange(20) < 10, "tiny": np.arange(20) < 4}))
    table = scm.tl.differential_variability(adata, "g", group=True)
    assert table["pvalue"].isna().tolist() == [True, True, False] and table["variance_group"].iloc[1] == 0
    with pytest.warns(UserWarning, match="No variable has pairs"):
        scm.tl.differential_variability(adata, "g", group=True, mask_var=[True, False, False])
    with pytest.raises(ValueError, match="too few"):
        scm.tl.differential_variability(adata, "tiny")


def test_with_samples_a_difference_must_hold_between_them():
    rng = np.random.default_rng(0)
    donors = np.repeat(np.arange(12), 30)
    dispersions = rng.choice([0.05, 0.6], (12, 300))
    dispersions[:, :60] = np.where(np.arange(12) < 6, 0.6, 0.05)[:, None]
    size, n = (1 / dispersions - 1)[donors] / 2, rng.poisson(12, (360, 300))
    m = rng.binomial(n, rng.beta(size, size))
    adata = scm.io.from_counts(m, n - m, obs=pd.DataFrame({"g": donors < 6, "donor": donors}))
    of_cells, of_donors = (
        scm.tl.differential_variability(adata, "g", group=True, sample_key=key)["qvalue"].to_numpy() < 0.05
        for key in (None, "donor")
    )
    assert of_cells[60:].mean() > 0.2 and of_donors[60:].mean() < 0.03 and of_donors[:60].mean() > 0.9
