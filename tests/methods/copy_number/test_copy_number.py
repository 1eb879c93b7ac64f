"""Gains, losses and sex from coverage."""

from itertools import product

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy.stats import t

import scmeth_ad as scm
from scmeth_ad._data.source import Source
from scmeth_ad._genome.tile import stack
from scmeth_ad._methods.copy_number import chain
from scmeth_ad._methods.copy_number.coverage import BinCoverage, bin_coverage
from scmeth_ad._methods.copy_number.expected import density_bias
from scmeth_ad._methods.copy_number.fitting import fit_copy_numbers
from scmeth_ad.datasets import Effect

SIZE = 100_000
CHROMS = {"chr1": 3_000_000, "chr2": 2_000_000, "chr3": 1_000_000}
ISLANDS = {"bias": Effect("batch", weights={"batch_1": 1}, on="depth", where="islands", factor=4)}


def simulate(n_cells=48, **options):
    return scm.datasets.simulate(n_cells, **{"n_regions": 0, "chrom_sizes": CHROMS, "coverage": 0.2, **options})


def change(clones, chrom, factor):
    return Effect("clone", weights={f"clone_{n}": 1 for n in clones}, on="depth", chroms=[chrom], factor=factor)


def on(adata, chrom):
    return adata.obsm["X_cnv"][:, (adata.uns["cnv"]["bins"]["chrom"] == chrom).to_numpy()]


@pytest.fixture(scope="module")
def tumour():
    effects = {"loss": change([0], "chr2", 0.5), "gain": change([1], "chr3", 1.5), **ISLANDS}
    adata = simulate(n_clones=4, n_batches=2, effects=effects)
    scm.tl.copy_number(adata, SIZE)
    return adata


def test_coverage_is_the_plain_sum_of_weights(tiny_chunks):
    source = Source.of_calls(simulate(5, chrom_sizes=[250_000, 120_000]), 1)
    found = bin_coverage(source.calls, source.model.dependence, SIZE, n_jobs=1)
    tile = stack(source.calls.tiles(0, 2**40))
    by_site = pd.Series(source.model.dependence.call_weights(tile)).groupby(tile.keys)
    entries = [tile.entry_rows, tile.keys >> 34, tile.keys % 2**34 // SIZE]
    np.testing.assert_allclose(found.coverage.ravel(), by_site.transform("mean").groupby(entries).sum(), atol=1e-3)
    np.testing.assert_allclose(found.meetings.ravel(), (by_site.transform("size") - 1).groupby(entries).sum())


def test_the_chain_is_the_sum_over_all_paths():
    rng = np.random.default_rng(0)
    firsts, n_states = np.array([True, False, False, True]), len(chain.RATIOS)
    steps = rng.dirichlet(np.ones(n_states), (4, n_states))
    ratios, counting, extra = rng.uniform(0.3, 2, (1, 4)), rng.uniform(0.05, 0.2, (1, 4)), np.array([0.04])
    scales = np.sqrt((counting.T + extra * chain.RATIOS) / 4)
    likely = t.pdf(np.sqrt(ratios.T), 7, np.sqrt(chain.RATIOS), scales)
    paths, bins = np.array(list(product(range(n_states), repeat=4))), np.arange(4)
    before = np.where(firsts, chain.NEUTRAL, np.roll(paths, 1, axis=1))
    chances = (steps[bins, before, paths] * likely[bins, paths]).prod(axis=1)
    expected = np.zeros_like(steps)
    np.add.at(expected, (bins, before, paths), chances[:, None] / chances.sum())
    states, means, counts = chain.decode(ratios, counting, extra, steps, firsts)
    np.testing.assert_allclose(counts, expected, atol=1e-12)
    np.testing.assert_allclose(means[0], expected.sum(axis=1) @ chain.RATIOS)
    assert states[0].tolist() == expected.sum(axis=1).argmax(axis=1).tolist()


def test_a_cells_bias_is_found_beside_a_gain():
    rng = np.random.default_rng(0)
    traits, slopes = rng.normal(size=(300, 1)), rng.normal(0, 0.3, (20, 1))
    gain = np.where(np.arange(300) < 100, 2, 1)
    traits[:100] += 1
    coverage = rng.poisson(500 * gain * np.exp(slopes * traits.T)).astype(float)
    bias = density_bias(coverage, np.full(coverage.shape, 500.0), traits, np.arange(300) == 0)
    np.testing.assert_allclose(np.log(bias[:, :1] / bias[:, 1:2]) / (traits[0] - traits[1]), slopes, atol=0.02)


@pytest.mark.parametrize("seed", range(3))
def test_changes_among_few_bins_are_not_taken_for_bias(seed):
    rng, bins = np.random.default_rng(seed), np.arange(20)
    ratios = np.ones((40, 20))
    ratios[15:, 5:8], ratios[25:, :3] = 0.5, 1.5
    coverage = rng.poisson(1500 * rng.lognormal(0, 0.3, 20) * ratios).astype(float)
    # Calls are more crowded where many cells have a gain.
    calls = coverage * ratios.mean(axis=0) ** 0.05 * rng.lognormal(0, 0.002, 20)
    starts = (bins // 5 << 34) + bins % 5 * SIZE
    found = BinCoverage(starts, starts + SIZE, np.zeros(20, int), coverage, calls, calls)
    fit = fit_copy_numbers(found, np.arange(40) < 15, np.zeros(40, bool), np.zeros(40, int), n_jobs=1)
    np.testing.assert_allclose(fit.log_ratios, np.log2(ratios), atol=0.15)


def test_gains_and_losses_are_found(tumour):
    lost, gained = (tumour.obs[f"{name}_weight"].to_numpy() == 1 for name in ("loss", "gain"))
    assert on(tumour, "chr2")[lost].mean() == pytest.approx(-1, abs=0.15)
    assert on(tumour, "chr3")[gained].mean() == pytest.approx(0.58, abs=0.15)
    score = tumour.obs["cnv_score"]
    assert score[lost | gained].min() > 0.1 and score[~lost & ~gained].mean() < 0.01
    assert list(tumour.uns["cnv"]["bins"].iloc[1]) == ["chr1", SIZE, 2 * SIZE]


def test_large_changes_leave_normal_cells_alone():
    effects = {"a": change([0], "chr1", 2), "b": change([1], "chr2", 0), "c": change([2], "chr2", 8)}
    adata = simulate(n_clones=4, chrom_sizes=[2_000_000] * 3, effects=effects)
    scm.tl.copy_number(adata, SIZE)
    assert (on(adata, "chr3") != 0).mean() < 0.01
    assert adata.obs["cnv_score"][adata.obs["clone"] == "clone_3"].mean() < 0.01


def test_shallow_cells_gain_from_their_clone():
    adata = simulate(120, n_clones=3, coverage=0.03, effects={"gain": change([0], "chr3", 1.5)})
    carriers = adata.obs["gain_weight"].to_numpy() == 1
    alone = scm.tl.copy_number(adata[~carriers | (carriers.cumsum() < 2)], SIZE, copy=True)
    scm.tl.copy_number(adata, SIZE)
    assert (on(adata, "chr3")[carriers] > 0).mean() > 0.6 > (on(alone, "chr3") > 0).sum() / 10 - 0.5


@pytest.mark.parametrize("seed", range(3))
def test_types_and_plates_are_no_changes(seed):
    adata = simulate(n_regions=60, n_batches=2, effects=ISLANDS, depth_spread=0.8, rng=seed)
    scm.tl.copy_number(adata, SIZE, batch_key="batch" if seed else None)
    assert (adata.obsm["X_cnv"] != 0).mean() < 0.01


def test_a_change_of_most_cells_needs_a_reference():
    adata = simulate(n_clones=4, effects={"loss": change([1, 2, 3], "chr3", 0.5)})
    normal = adata.obs["normal"] = adata.obs["clone"] == "clone_0"
    scm.tl.copy_number(adata, SIZE)
    assert on(adata, "chr3")[normal].mean() > 0.7
    for reference in ("normal", normal[::-1], normal.to_numpy(), adata.obs_names[normal]):
        scm.tl.copy_number(adata, SIZE, reference)
        assert on(adata, "chr3")[~normal].mean() < -0.8 and np.abs(on(adata, "chr3")[normal]).mean() < 0.02


def test_sex_is_found_and_is_no_change():
    adata = simulate(sexes=True, chrom_sizes={"chr1": 3_000_000, "chrX": 2_000_000, "chrY": 400_000})
    for cells in (adata, adata[adata.obs["sex"] == "male"].copy(), adata[adata.obs["sex"] == "female"].copy()):
        scm.tl.copy_number(cells, SIZE)
        called = cells.obs.dropna(subset="predicted_sex")
        assert called["predicted_sex"].tolist() == called["sex"].tolist() and len(called) > 0.8 * cells.n_obs
        assert (cells.obsm["X_cnv"] != 0).mean() < 0.01
    assert set(adata.uns["cnv"]["bins"]["chrom"]) == {"chr1", "chrX"}


def test_order_stripes_and_a_store_do_not_matter(tmp_path, request):
    simulate(24, n_clones=3, coverage=0.05, effects={"loss": change([0], "chr3", 0.5)}, path=tmp_path / "cells")
    adata, stored = (scm.io.read(tmp_path / "cells", store=store) for store in (None, tmp_path / "calls.zarr"))
    scm.tl.copy_number(adata, SIZE, n_jobs=1)
    request.getfixturevalue("tiny_chunks")
    stored = scm.tl.copy_number(stored[::-1], SIZE, n_jobs=2, copy=True)
    assert adata.obsm["X_cnv"].any()
    np.testing.assert_allclose(adata.obsm["X_cnv"], stored.obsm["X_cnv"][::-1], atol=2e-3)


def test_an_empty_cell_is_missing(tumour):
    adata = tumour.copy()
    adata.obsm["calls"].data[: adata.obsm["calls"].indptr[1]] = 0
    adata.obsm["calls"].eliminate_zeros()
    scm.tl.copy_number(adata, SIZE)
    assert (
        np.isnan(adata.obsm["X_cnv"]).mean(axis=1).tolist() == adata.obs["cnv_score"].isna().tolist() == [1] + [0] * 47
    )
    assert adata.obs_names[0] not in set(scm.get.segments(adata)["name"])


def test_segments_give_back_the_matrix(tumour, tmp_path):
    tumour.write_h5ad(tmp_path / "cells.h5ad")
    adata = anndata.read_h5ad(tmp_path / "cells.h5ad")
    scm.io.write_bed(scm.get.segments(adata), tmp_path / "segments.bed", columns="log2_ratio")
    bins, rebuilt = adata.uns["cnv"]["bins"], np.zeros(adata.obsm["X_cnv"].shape)
    for chrom, start, end, name, _, _, ratio in pd.read_table(tmp_path / "segments.bed", header=None).to_numpy():
        inside = (bins["chrom"] == chrom) & (bins["start"] >= start) & (bins["end"] <= end)
        rebuilt[adata.obs_names.get_loc(name), inside] = ratio
    np.testing.assert_allclose(rebuilt, adata.obsm["X_cnv"], atol=1e-6)
    assert scm.get.segments(adata, "clone")[["name", "chrom", "n_bins"]].to_numpy().tolist() == [
        ["clone_0", "chr2", 20],
        ["clone_1", "chr3", 10],
    ]
    scm.io.write_bed(scm.get.segments(adata[adata.obs["cnv_score"] == 0]), tmp_path / "none.bed")
    assert not (tmp_path / "none.bed").read_text()


@pytest.mark.parametrize("by_descent", [False, True])
def test_the_figure_shows_every_cell_by_chromosome(tumour, by_descent):
    adata = scm.tl.lineage(tumour, n_resamples=1, copy=True) if by_descent else tumour
    axes = {ax.get_label(): ax for ax in scm.pl.copy_number(adata, show=False).axes}
    shown = axes["matrix"].images[0].get_array()
    assert sorted(map(tuple, shown)) == sorted(map(tuple, adata.obsm["X_cnv"]))
    assert [tick.get_text() for tick in axes["matrix"].get_xticklabels()] == ["1", "2", "3"]
    assert ("row bar clone" in axes) == by_descent


def test_mistakes_are_named(tumour):
    for options, message in [
        ({"size": 10_000_000}, "smaller `size`"),
        ({"reference": "clone"}, "reference must be True or False"),
        ({"reference": [True, False]}, "reference must be True or False"),
        ({"reference": np.zeros(48, bool)}, "no cell"),
    ]:
        with pytest.raises(ValueError, match=message):
            scm.tl.copy_number(tumour, **options)
    with pytest.raises(ValueError, match=r"Run scm\.tl\.copy_number"):
        scm.get.segments(simulate(3, chrom_sizes=[50_000]))


def test_real_brain_cells_are_diploid_and_have_a_y(real_data):
    adata = scm.io.read(real_data / "mouse_brain_12cells")
    scm.tl.copy_number(adata)
    assert adata.obs["cnv_score"].mean() < 0.01
    assert (adata.obs["predicted_sex"] == "male").all()
