import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import scmeth_ad as scm
from scmeth_ad._methods.mixture import split_test, variance
from scmeth_ad._methods.mixture.em import Posteriors, published_posteriors

METHODS = ["calibrated", "published"]
LAYERS = ["mixture_state", "mixture_probability", "posterior_mean", "posterior_variance"]


def dense(layer):
    return (layer.compute() if hasattr(layer, "dask") else layer).toarray()


def windows(*args, size=3000, step=3000, **kwargs):
    adata = scm.datasets.simulate(*args, **kwargs)
    scm.pp.window_counts(adata, size=size, step=step)
    return adata


def binomial_cells(rates, depth, seed=0):
    rng = np.random.default_rng(seed)
    total = rng.poisson(depth, np.shape(rates))
    methylated = rng.binomial(total, rates)
    return scm.io.from_counts(methylated, total - methylated)


def plain_posteriors(adata, column):
    region = adata.var.iloc[column]
    sites = scm.get.sites(adata, (region["chrom"], region["start"], region["end"]))
    found = []
    for x, u in zip(sites.layers["methylated"].toarray(), sites.layers["unmethylated"].toarray(), strict=True):
        x, n = x[x + u > 0], (x + u)[x + u > 0]
        if k := len(n):
            mu, alpha, beta = x.sum() / n.sum(), 1, 1
            s2 = k / (k - 1) * (n * (x / n - mu) ** 2).sum() / n.sum() if k > 1 else 0
            if s2 > 1e-12 and min(top := mu * (1 - mu) - s2, bottom := s2 - mu * (1 - mu) / k / n.sum()) > 1e-12:
                alpha, beta = top / bottom * mu, top / bottom * (1 - mu)
            found.append((alpha + x.sum(), beta + (n - x).sum()))
    return np.array(found).T


def plain_em(a, b, rates, proportions):
    previous = -np.inf
    for _ in range(1000):
        joint = stats.beta.pdf(np.clip(rates, 1e-12, 1 - 1e-12), a[:, None], b[:, None]) * proportions
        likelihood, shares = np.log(joint.sum(axis=1)).sum(), joint / joint.sum(axis=1, keepdims=True)
        if likelihood - previous <= 1e-5:
            break
        previous, proportions, rates = likelihood, shares.mean(axis=0), (a - 1) @ shares / ((a + b - 2) @ shares)
    return rates, proportions, likelihood, shares


def plain_random_effects(p, q):
    w = 1 / q
    tau2 = max(0, ((w * p**2).sum() - (w @ p) ** 2 / w.sum() - (len(p) - 1)) / (w.sum() - (w**2).sum() / w.sum()))
    w = 1 / (q + tau2)
    return w @ p / w.sum(), tau2, w**2 @ q / w.sum() ** 2


@pytest.fixture(scope="module")
def small():
    return windows(30, n_types=2, chrom_sizes=[150_000, 100_000], n_regions=14, coverage=0.6, step=1500)


@pytest.fixture(scope="module")
def three_types():
    adata = windows(100, chrom_sizes=[3_000_000], coverage=0.3, n_regions=45, step=1000)
    scm.tl.beta_mixture(adata)
    scm.tl.subpopulations(adata)
    return adata


@pytest.fixture(scope="module")
def luo(real_data):
    folder = real_data / "luo2018"
    adata = scm.io.read(folder / "cells", progress=False)
    scm.pp.region_counts(adata, folder / "regions.bed")
    return adata, *(pd.read_csv(folder / f"published_{name}.tsv", sep="\t") for name in ("results", "calls"))


def test_published_mixture_follows_the_formulas(small):
    adata = scm.tl.beta_mixture(small, method="published", copy=True)
    assert "mixture_lrt" not in small.var
    for column in np.argsort(-adata.var["mixture_lrt"].to_numpy())[:40:8]:
        a, b = plain_posteriors(adata, column)
        rates, proportions, pair, shares = plain_em(a, b, [0.8, 0.1], [0.4, 0.6])
        single = plain_em(a, b, [0.5], [1.0])[2]
        found = adata.var.iloc[column][["mixture_lrt", "mixture_bic", "mixture_bic_single", "mixture_pvalue"]]
        lrt, penalty = 2 * (pair - single), np.log(len(a))
        expected = [lrt, 3 * penalty - 2 * pair, penalty - 2 * single, stats.chi2.sf(lrt, 2)]
        np.testing.assert_allclose(found.astype(float), expected, rtol=1e-7)
        np.testing.assert_allclose(adata.varm["mixture_rates"][column], rates, atol=1e-8)
        np.testing.assert_allclose(adata.varm["mixture_proportions"][column], proportions, atol=1e-8)
        np.testing.assert_array_equal(adata.layers["mixture_state"][:, column].data, shares.argmax(axis=1) + 1)
        np.testing.assert_allclose(adata.layers["mixture_probability"][:, column].data, shares.max(axis=1), atol=1e-6)


def test_published_variance_and_its_bootstrap_follow_the_formulas(small):
    adata = scm.tl.cell_variance(small, method="published", n_bootstrap=200, copy=True)
    seed = adata.uns["scmeth"]["steps"]["cell_variance"]["seed"]
    for column in (3, 40, 77):
        p, q = stats.beta.stats(*plain_posteriors(adata, column))
        np.testing.assert_allclose(adata.layers["posterior_mean"][:, column].data, p, rtol=1e-6)
        np.testing.assert_allclose(adata.layers["posterior_variance"][:, column].data, q, rtol=1e-6)
        row = adata.var.iloc[column]
        found = row[["pooled_mean", "cell_variance", "pooled_mean_variance"]].astype(float)
        np.testing.assert_allclose(found, plain_random_effects(p, q), rtol=1e-9)
        ranks = np.argsort(adata.obs_names[adata.layers["posterior_mean"][:, column].nonzero()[0]])
        counts = np.hstack(list(variance.resamples(len(p), 200, seed)))[:, 1:].astype(int)
        assert (counts.sum(axis=0) == len(p)).all()
        samples = np.array([plain_random_effects(p[ranks].repeat(n), q[ranks].repeat(n)) for n in counts.T])
        for name, values in (("cell_variance", samples[:, 1]), ("pooled_mean_variance", samples[:, 2])):
            bounds = row[[f"{name}_lower", f"{name}_upper"]].astype(float)
            np.testing.assert_allclose(bounds, np.quantile(values, [0.025, 0.975]), rtol=1e-6, atol=1e-12)


def test_shared_draws_of_many_cells_give_the_intervals_of_the_plain_bootstrap(monkeypatch):
    adata = binomial_cells(np.random.default_rng(0).beta(3, 2, (150, 20)), 12)
    shared = scm.tl.cell_variance(adata, copy=True).var
    monkeypatch.setattr(variance, "_EXACT_CELLS", 150)
    exact = scm.tl.cell_variance(adata, copy=True).var
    np.testing.assert_array_equal(shared["cell_variance"], exact["cell_variance"])
    for name in ("cell_variance", "pooled_mean_variance"):
        widths = [(var[f"{name}_upper"] - var[f"{name}_lower"]).mean() for var in (shared, exact)]
        assert widths[0] == pytest.approx(widths[1], rel=0.05)


def test_rounding_error_gives_no_prior():
    np.testing.assert_array_equal(published_posteriors(*np.array([[3.0], [3.0], [9.0], [2.0]])), [[3], [6]])


def test_published_gives_the_authors_table(luo):
    adata, table, calls = luo
    adata = scm.tl.beta_mixture(adata, method="published", copy=True)
    scm.tl.cell_variance(adata, method="published")
    ours = scm.get.mixture_table(adata)
    for mine, theirs in {"bic": "BIC.pair", "bic_single": "BIC.single", "lrt": "chisq.value"}.items():
        np.testing.assert_allclose(ours[mine], table[theirs], atol=1e-6)
    for mine, theirs in {
        "pvalue": "LRT.pval",
        "qvalue": "LRT.pval.adjusted",
        "pooled_mean_variance": "variance",
    }.items():
        np.testing.assert_allclose(ours[mine], table[theirs], rtol=1e-6)
    # An empty state has no rate, and so no place in the order.
    filled = table["lammda"].between(1e-9, 1 - 1e-9).to_numpy()
    assert filled.sum() >= 112
    pairs = {"rate_1": "theta1", "rate_2": "theta2", "proportion_1": "lammda"}
    np.testing.assert_allclose(ours[list(pairs)][filled], table[list(pairs.values())][filled], atol=1e-6)
    split = ours["gap"].notna().to_numpy()
    pairs = {"gap": "min.delta", "level_1": "avg.m1", "level_2": "avg.m2"}
    np.testing.assert_allclose(ours[list(pairs)][split], table[list(pairs.values())][split], atol=1e-6)
    members = scm.get.memberships(adata, adata.var_names).groupby(["region", "state"])["cell"].agg(frozenset)
    for name, subsets in zip(adata.var_names, table[["subset1", "subset2"]].to_numpy(), strict=True):
        assert set(members[name]) == {frozenset(cells.split(",")) for cells in subsets if isinstance(cells, str)}
    assert sorted(ours["end"][ours["subset_specific"]]) == sorted(calls["end"])


def test_split_statistic_follows_its_formula():
    rng = np.random.default_rng(0)
    levels, weights = rng.integers(100, 220, (40, 5)), rng.uniform(0.2, 1, (40, 5))
    means = split_test.LEVELS[levels]
    shares = rng.random(means.shape) < special.expit(special.logit(means) + rng.choice([-2, 2], (40, 1)))
    first, successes = np.arange(0, 200, 5), (weights * shares).sum(axis=1)
    variances = (weights * means * (1 - means)).sum(axis=1)
    found = split_test.split_statistics(
        np.array([0, 40]), first, first + 5, successes, variances, weights.ravel(), means.ravel(), 0.3
    )

    worth = weights / (1 + 0.3**2 * variances[:, None])
    shifted = {d: special.expit(special.logit(means) + d) for d in split_test.OFFSETS}
    logs = {d: (worth * stats.bernoulli.logpmf(shares, rates)).sum(axis=1) for d, rates in shifted.items()}
    change = {d: (worth * (rates - means)).sum() for d, rates in shifted.items()}
    pairs = [(low, high, change[low] / (change[low] - change[high])) for low in logs for high in logs if low < 0 < high]
    best = max(np.log((1 - pi) * np.exp(logs[low]) + pi * np.exp(logs[high])).sum() for low, high, pi in pairs)
    assert found[0] > 10
    assert found[0] == pytest.approx(2 * (best - max(log.sum() for log in logs.values())))


@pytest.mark.parametrize("n_states", [2, 3, 4])
def test_likelihood_never_falls_and_is_that_of_plain_em(n_states):
    rng = np.random.default_rng(n_states)
    trials = rng.uniform(0.5, 30, 600)
    successes = trials * rng.beta(0.7, 0.7, 600)
    cells, wanted = Posteriors(np.arange(0, 601, 30), successes, trials - successes), np.ones(20, dtype=bool)
    starts = np.stack([rng.random((20, 1, n_states)), rng.dirichlet(np.ones(n_states), (20, 1))], axis=2)
    path = [cells.climb(starts.copy(), wanted, -np.inf, steps)[1] for steps in range(40)]
    assert np.diff(path, axis=0).min() > -1e-9
    found = cells.climb(starts.copy(), wanted, 1e-5)[1] + cells.log_norm()
    assert found[0] == pytest.approx(plain_em(successes[:30] + 1, (trials - successes)[:30] + 1, *starts[0, 0])[2])


@pytest.mark.parametrize("method", METHODS)
def test_bic_chooses_one_two_or_three_states(method):
    rng = np.random.default_rng(1)
    truths = [[0.7], [0.85, 0.2], [0.9, 0.5, 0.1]] * 10
    rates = np.column_stack([rng.choice(levels, 120) for levels in truths])
    adata = binomial_cells(rates, 40)
    scm.tl.beta_mixture(adata, n_states="auto", method=method)
    right = adata.var["mixture_n_states"] == [len(levels) for levels in truths]
    assert right.mean() > 0.9
    for column in np.flatnonzero(right):
        levels = truths[column]
        np.testing.assert_allclose(adata.varm["mixture_rates"][column, : len(levels)], levels, atol=0.05)
        assert np.isnan(adata.varm["mixture_rates"][column, len(levels) :]).all()
        states = adata.layers["mixture_state"][:, column].toarray().ravel()
        assert (np.take(levels, states - 1) == rates[:, column]).mean() > 0.95
    assert not adata.var["subset_specific"].iloc[::3].any()


def test_three_states_are_found_in_deep_calls():
    adata = scm.datasets.simulate(
        120, chrom_sizes=[600_000], n_regions=0, n_three_level_regions=10, coverage=3, drift=0
    )
    truth = adata.uns["truth"]["regions"].query("end - start > 2500")
    scm.pp.region_counts(adata, truth)
    scm.tl.beta_mixture(adata, n_states="auto")
    three = (adata.var["mixture_n_states"] == 3).to_numpy()
    assert three.mean() >= 0.75
    levels = -np.sort(-truth[["type_0", "type_1", "type_2"]].to_numpy())
    np.testing.assert_allclose(adata.varm["mixture_rates"][three, :3], levels[three], atol=0.1)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("n_states", [1, 2, 3, "auto"])
def test_extreme_regions_are_finite_or_a_stated_nan(method, n_states):
    total = np.tile([7, 7, 0, 0, 100_000, 100_000, 2**31 - 1], (12, 1))
    total[0, 2] = 5
    methylated = (total * [1, 0, 0.4, 0, 1, 0.5, 0]).astype(int)
    methylated[6:, 4] = 0
    adata = scm.io.from_counts(methylated, total - methylated)
    scm.tl.beta_mixture(adata, n_states=n_states, method=method)
    scm.tl.cell_variance(adata, method=method, n_bootstrap=50)
    scm.tl.subpopulations(adata)
    var, many = adata.var, [0, 1, 4, 5, 6]
    assert np.isfinite(var[["mixture_bic", "pooled_mean", "pooled_mean_variance"]].iloc[[2, *many]]).all(axis=None)
    assert np.isfinite(var[["cell_variance", "cell_variance_upper"]].iloc[many]).all(axis=None)
    assert var[["mixture_pvalue", "cell_variance"]].iloc[2:4].isna().all(axis=None)
    assert var["mixture_n_states"].iloc[3] == 0
    assert np.isnan(adata.varm["mixture_rates"][3]).all()
    np.testing.assert_allclose(np.nansum(adata.varm["mixture_proportions"][many], axis=1), 1)
    np.testing.assert_array_equal(adata.layers["mixture_state"].toarray() > 0, total > 0)
    if n_states != 1:
        assert np.isfinite(var[["mixture_lrt", "mixture_qvalue"]].iloc[many]).all(axis=None)
        assert np.flatnonzero(var["subset_specific"]).tolist() == [4]


@pytest.mark.parametrize("n_cells", [1, 2, 12])
@pytest.mark.parametrize("unit", ["reads", "sites"])
def test_calls_without_variation_and_regions_without_calls(tmp_path, n_cells, unit):
    for cell in range(n_cells):
        rows = [f"chr1\t{p}\t{p}\t{100 * (p < 500)}\t{10**5 * (p < 500)}\t{3 * (p > 500)}\n" for p in (100, 130, 9000)]
        (tmp_path / f"cell{cell}.cov").write_text("".join(rows))
    adata = scm.io.read(tmp_path, progress=False)
    regions = {"chrom": ["chr1", "chr1", "chr1"], "start": [8000, 0, 20_000], "end": [9500, 200, 21_000]}
    scm.pp.region_counts(adata, pd.DataFrame(regions), unit=unit)
    scm.tl.beta_mixture(adata)
    scm.tl.cell_variance(adata, n_bootstrap=20)
    scm.tl.subpopulations(adata)
    np.testing.assert_allclose(adata.varm["mixture_rates"][:, 0], [0, 1, np.nan], atol=1e-6)
    np.testing.assert_allclose(adata.var["pooled_mean"], [0, 1, np.nan], atol=1e-6)
    assert not adata.var["subset_specific"].any()
    assert scm.get.memberships(adata).empty
    assert set(adata.obs["subpopulation"]) == {"0"}


@pytest.mark.parametrize(
    ("n_cells", "drift", "coverage"), [(20, 0, 0.15), (100, 0, 0.15), (400, 0, 0.15), (80, 0.5, 1)]
)
def test_identical_cells_are_not_split(n_cells, drift, coverage):
    adata = windows(n_cells, n_types=1, drift=drift, coverage=coverage, chrom_sizes=[1_500_000], duplicate_rate=0.5)
    scm.tl.beta_mixture(adata)
    scm.tl.cell_variance(adata, n_bootstrap=200)
    scm.tl.subpopulations(adata)
    assert (adata.var["mixture_pvalue"] < 0.05).mean() <= 0.07
    assert adata.var["subset_specific"].mean() <= 0.005
    assert (adata.var["cell_variance_lower"] > 0).mean() <= 0.07
    assert set(adata.obs["subpopulation"]) == {"0"}
    scm.tl.beta_mixture(adata, method="published")
    assert (adata.var["mixture_pvalue"] < 0.05).mean() > 0.2


def test_picked_variables_are_adjusted_for_those_passed_over(small):
    adata = scm.pp.highly_variable_sites(small, n_top=20, copy=True)
    picked = adata[:, adata.var["highly_variable"]].copy()
    scm.tl.beta_mixture(adata, mask_var="highly_variable")
    scm.tl.beta_mixture(picked)
    tested = adata.var[adata.var["highly_variable"]]
    padded = np.append(tested["mixture_pvalue"], np.ones(adata.n_vars - 20))
    np.testing.assert_allclose(tested["mixture_qvalue"], stats.false_discovery_control(padded)[:20])
    np.testing.assert_allclose(picked.var["mixture_qvalue"], tested["mixture_qvalue"], rtol=0.03)
    assert adata.var["mixture_pvalue"].notna().sum() == 20
    assert adata.layers["mixture_state"][:, ~adata.var["highly_variable"].to_numpy()].nnz == 0


def test_qvalues_do_not_depend_on_other_steps(small):
    plain = small[:, :30].copy()
    after = scm.pp.highly_variable_sites(scm.tl.cell_variance(plain, n_bootstrap=0, copy=True), copy=True)
    for adata in (plain, after):
        scm.tl.beta_mixture(adata)
    np.testing.assert_array_equal(plain.var["mixture_qvalue"], after.var["mixture_qvalue"])
    assert plain.uns["scmeth"]["steps"]["beta_mixture"]["n_tests"] == small.n_vars


def test_planted_regions_are_called_and_few_others(three_types):
    truth, var = three_types.uns["truth"]["regions"], three_types.var
    touches = (truth[["start"]].to_numpy() < var["end"].to_numpy()) & (
        truth[["end"]].to_numpy() > var["start"].to_numpy()
    )
    called, ordinary = var["subset_specific"].to_numpy(), ~touches.any(axis=0)
    assert (touches & called).any(axis=1).mean() >= 0.85
    assert ordinary[called].mean() <= 0.05
    assert (var["mixture_pvalue"][ordinary] < 0.05).mean() <= 0.07
    assert (var["mixture_pvalue"] < var["mixture_own_pvalue"])[called].mean() > 0.5


def test_calibrated_variance_is_that_of_the_cells_rates():
    rates = np.random.default_rng(0).beta(3, 2, (150, 60))
    adata = binomial_cells(rates, 12)
    scm.tl.cell_variance(adata)
    assert adata.var["cell_variance"].mean() == pytest.approx(0.04, rel=0.1)
    assert adata.var["pooled_mean"].mean() == pytest.approx(0.6, abs=0.01)
    assert ((adata.var["cell_variance_lower"] < 0.04) & (adata.var["cell_variance_upper"] > 0.04)).mean() > 0.8


def test_counts_of_duplicated_reads_are_discounted_without_calls():
    rng = np.random.default_rng(0)
    molecules = rng.random((60, 400, 12)) < 0.3
    copies = molecules * rng.geometric(0.5, molecules.shape)
    methylated = (copies * (rng.random(copies.shape) < 0.7)).sum(axis=2)
    adata = scm.io.from_counts(methylated, copies.sum(axis=2) - methylated)
    scm.tl.beta_mixture(adata)
    assert (adata.var["mixture_pvalue"] < 0.05).mean() <= 0.07
    assert adata.var["subset_specific"].mean() <= 0.005


def test_counts_of_many_identical_cells_are_not_split():
    calls = windows(500, n_types=1, drift=0, chrom_sizes=[1_500_000])
    adata = scm.io.from_counts(calls.layers["methylated"], calls.layers["unmethylated"])
    scm.tl.beta_mixture(adata)
    assert (adata.var["mixture_pvalue"] < 0.05).mean() <= 0.07
    assert adata.var["subset_specific"].mean() <= 0.005


def analysed(adata, unit, n_jobs):
    adata = scm.pp.window_counts(adata, step=1500, unit=unit, copy=True)
    scm.tl.beta_mixture(adata, n_jobs=n_jobs)
    scm.tl.cell_variance(adata, n_bootstrap=40, n_jobs=n_jobs)
    scm.tl.subpopulations(adata)
    return adata[np.argsort(adata.obs_names)]


@pytest.mark.parametrize("unit", ["reads", "sites"])
def test_chunks_threads_cell_order_and_a_store_change_nothing(unit, tmp_path, request, monkeypatch):
    scm.datasets.simulate(
        30, n_types=2, chrom_sizes=[150_000, 100_000], n_regions=14, coverage=0.6, path=tmp_path / "c"
    )
    adata = scm.io.read(tmp_path / "c" / "*.cov.gz", progress=False)
    stored = scm.io.read(tmp_path / "c" / "*.cov.gz", store=tmp_path / "calls.zarr", progress=False)
    expected = analysed(adata, unit, 1)
    assert expected.obs["subpopulation"].nunique() == 2
    request.getfixturevalue("tiny_chunks")
    monkeypatch.setattr("scmeth_ad._methods.mixture.cells.BLOCK_ENTRIES", 200)
    monkeypatch.setattr("scmeth_ad._methods.mixture.fitting.BLOCK_ENTRIES", 0)  # a store's residuals are read again
    for other in (adata, stored):
        found = analysed(other[np.random.default_rng(0).permutation(30)], unit, 2)
        pd.testing.assert_frame_equal(found.var, expected.var, rtol=1e-5, atol=1e-8)
        pd.testing.assert_series_equal(found.obs["subpopulation"], expected.obs["subpopulation"])
        for layer in LAYERS:
            np.testing.assert_allclose(dense(found.layers[layer]), dense(expected.layers[layer]), atol=1e-6)


@pytest.mark.parametrize("method", METHODS)
def test_lazy_layers_of_some_variables_survive_subsetting_and_saving(method, tmp_path):
    scm.datasets.simulate(20, n_types=2, chrom_sizes=[80_000], n_regions=8, coverage=0.6, path=tmp_path / "c")
    fitted = []
    for store in (None, tmp_path / "calls.zarr"):
        adata = scm.io.read(tmp_path / "c" / "*.cov.gz", store=store, progress=False)
        scm.pp.window_counts(adata, step=1500)
        options = {"method": method, "mask_var": np.arange(adata.n_vars) % 3 > 0}
        scm.tl.beta_mixture(adata, n_states="auto", **options)
        scm.tl.cell_variance(adata, n_bootstrap=0, **options)
        scm.io.write(adata[3:, 5:], tmp_path / "saved.h5ad")
        fitted.append(scm.io.read_h5ad(tmp_path / "saved.h5ad"))
    expected, lazy = fitted
    assert not any(name is not None for name in anndata.read_h5ad(tmp_path / "saved.h5ad").layers)
    for layer in LAYERS:
        np.testing.assert_allclose(lazy.layers[layer].compute().toarray(), dense(expected.layers[layer]), atol=1e-6)
    for names in (None, [], expected.var_names[[9, 1, 2]]):
        pd.testing.assert_frame_equal(scm.get.memberships(lazy, names), scm.get.memberships(expected, names))


def test_sites_as_the_unit_count_each_site_once(small):
    adata = scm.pp.window_counts(small, unit="sites", copy=True)
    scm.tl.beta_mixture(adata, n_states=1, method="published")
    methylated, unmethylated = (adata.layers[name].sum(axis=0).A1 for name in ("methylated", "unmethylated"))
    np.testing.assert_allclose(adata.varm["mixture_rates"][:, 0], methylated / (methylated + unmethylated), atol=1e-9)


def test_subpopulations_and_modules_are_the_planted_ones(three_types):
    table = pd.crosstab(three_types.obs["subpopulation"], three_types.obs["cell_type"])
    assert table.shape == (3, 3)
    assert np.trace(table) >= 98
    truth, var = three_types.uns["truth"]["regions"], three_types.var.dropna(subset="mixture_module")
    right = []
    for module, middle in zip(var["mixture_module"], (var["start"] + var["end"]) / 2, strict=True):
        levels = truth.iloc[((truth["start"] + truth["end"]) / 2 - middle).abs().argmin()][table.columns].to_numpy()
        side = np.flatnonzero((levels > levels.mean()) == module.endswith("high"))
        right.append(module.split()[0] == "+".join(map(str, side)))
    assert len(right) > 0.7 * three_types.var["subset_specific"].sum()
    assert np.mean(right) > 0.9
    assert scm.tl.subpopulations(three_types, n_groups=2, key_added="two", copy=True).obs["two"].nunique() == 2


def test_one_type_of_both_sexes_is_one_subpopulation():
    inactive = scm.datasets.Effect("sex", weights={"female": 1}, chroms=["chrX"], where="islands", level=0.9)
    sizes = {"chr1": 600_000, "chrX": 1_500_000, "chrY": 50_000}
    adata = windows(60, n_types=1, sexes=True, chrom_sizes=sizes, coverage=0.6, effects={"x": inactive})
    scm.tl.beta_mixture(adata)
    scm.tl.subpopulations(adata)
    assert set(adata.obs["subpopulation"]) == {"0"}
    scm.tl.subpopulations(adata, exclude_chroms=None)
    assert len(set(zip(adata.obs["subpopulation"], adata.obs["sex"], strict=True))) == 2
    assert adata.obs["subpopulation"].nunique() == 2


def test_subpopulations_of_a_view_are_those_of_a_copy(three_types):
    view = three_types[:70, 100:]
    expected = scm.tl.subpopulations(view.copy(), copy=True)
    scm.get.memberships(view)
    assert view.is_view
    scm.tl.subpopulations(view)
    pd.testing.assert_frame_equal(view.obs, expected.obs)
    np.testing.assert_array_equal(view.varm["mixture_proportions"], three_types.varm["mixture_proportions"][100:])


def test_unrelated_splits_are_one_group():
    adata = binomial_cells(np.random.default_rng(0).choice([0.1, 0.9], (60, 40)), 20)
    scm.tl.beta_mixture(adata)
    scm.tl.subpopulations(adata)
    assert adata.var["subset_specific"].all()
    assert set(adata.obs["subpopulation"]) == {"0"}


@pytest.mark.parametrize("n_split", [10, 20])
def test_splits_that_move_the_global_level_are_still_called(n_split):
    rates = np.full((40, 20), 0.85)
    rates[:15, :n_split] = 0.15
    adata = binomial_cells(rates, 20)
    scm.tl.beta_mixture(adata)
    scm.tl.subpopulations(adata)
    assert adata.var["subset_specific"].tolist() == [True] * n_split + [False] * (20 - n_split)
    assert adata.obs["subpopulation"].tolist() == ["1"] * 15 + ["0"] * 25


@pytest.mark.parametrize(("n_regions", "n_sites", "depth"), [(1, 10, 10), (1, 20, 1), (6, 8, 3), (40, 12, 5)])
@pytest.mark.parametrize("low", [0, 0.1])
def test_clear_splits_are_called_when_the_calls_hold_nothing_else(tmp_path, n_regions, n_sites, depth, low):
    rng, starts = np.random.default_rng(0), np.arange(n_regions) * 50_000
    positions = (starts[:, None] + 1 + 25 * np.arange(n_sites)).ravel()
    for cell in range(20):
        methylated = rng.binomial(depth, low if cell < 8 else 1 - low, len(positions))
        rows = [
            f"chr1\t{p}\t{p}\t{100 * m / depth}\t{m}\t{depth - m}\n" for p, m in zip(positions, methylated, strict=True)
        ]
        (tmp_path / f"cell{cell:02}.cov").write_text("".join(rows))
    adata = scm.io.read(tmp_path, progress=False)
    scm.pp.region_counts(adata, pd.DataFrame({"chrom": "chr1", "start": starts, "end": starts + 1000}))
    scm.tl.beta_mixture(adata, n_states="auto")
    assert adata.var["subset_specific"].all()
    assert (adata.layers["mixture_state"].toarray().T == [2] * 8 + [1] * 12).mean() > 0.97


def test_2i_cells_are_a_subpopulation(real_data):
    adata = scm.io.read(real_data / "smallwood2014", progress=False)
    scm.pp.window_counts(adata)
    scm.tl.beta_mixture(adata)
    scm.tl.subpopulations(adata)
    groups = adata.obs["subpopulation"]
    with_2i = set(groups.index[groups == groups["2i_1"]])
    assert groups.nunique() == 2
    assert with_2i - {"Ser16"} == {f"2i_{number}" for number in range(1, 13)} | {"Ser3", "Ser6"}


def test_tables_agree_with_the_slots_after_saving(three_types, tmp_path):
    three_types.copy().write_h5ad(tmp_path / "fitted.h5ad")
    adata = anndata.read_h5ad(tmp_path / "fitted.h5ad")
    table, members = scm.get.mixture_table(adata, subset_specific=True), scm.get.memberships(adata)
    assert list(table.index) == list(adata.var_names[adata.var["subset_specific"]]) == list(members["region"].unique())
    sizes = pd.crosstab(members["region"], members["state"]).loc[table.index]
    np.testing.assert_array_equal(sizes, table[["n_cells_1", "n_cells_2"]])
    assert members["probability"].between(0.5, 1).all()
    assert (table["rate_1"] - table["rate_2"] >= 0.3).all()
    assert len(scm.get.mixture_table(adata)) == adata.n_vars


@pytest.mark.parametrize(
    "options",
    [{"n_states": 0}, {"n_states": "many"}, {"method": "exact"}, {"alpha": 2}, {"min_difference": 30}, {"n_tests": 0}],
)
def test_bad_options_are_named(small, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        scm.tl.beta_mixture(small, **options)


def test_missing_steps_and_too_little_memory_are_named(small, three_types, monkeypatch):
    for step in (scm.tl.subpopulations, scm.get.memberships, scm.get.mixture_table):
        with pytest.raises(ValueError, match=r"scm\.tl\.beta_mixture"):
            step(small)
    with pytest.raises(KeyError, match="nowhere"):
        scm.get.memberships(three_types, "nowhere")
    monkeypatch.setattr("scmeth_ad._methods.mixture.cells._BYTES_PER_ENTRY", 10**12)
    for step in (scm.tl.beta_mixture, scm.tl.cell_variance):
        with pytest.raises(ValueError, match="window_counts"):
            step(scm.datasets.simulate(3, chrom_sizes=[20_000]))
        with pytest.raises(MemoryError, match="mask_var="):
            step(small)
