import gzip

import anndata
import numpy as np
import pandas as pd
import pytest

import scmeth_ad as scm

simulate = scm.datasets.simulate
COLUMNS = ["chrom", "position", "end", "percent", "methylated", "unmethylated"]


@pytest.fixture
def written(tmp_path):
    """Simulate to files on one chromosome, and parse them without the package's reader."""

    def run(n_cells=30, **options):
        adata = simulate(n_cells, **{"chrom_sizes": [400_000], "coverage": 0.5, **options}, path=tmp_path)
        tables = {name: pd.read_csv(tmp_path / f"{name}.cov.gz", sep="\t", names=COLUMNS) for name in adata.obs_names}
        rows = pd.concat(tables, names=["cell", None]).reset_index("cell").reset_index(drop=True)
        return adata, rows.assign(rate=rows["percent"] / 100)

    return run


def levels_in(intervals, rows):
    """Return cells x intervals."""
    inside = {name: rows[rows["position"].between(row.start + 1, row.end)] for name, row in intervals.iterrows()}
    return pd.DataFrame({name: part.groupby("cell")["rate"].mean() for name, part in inside.items()})


def test_files_are_bismark_coverage_with_strands_duplicates_and_agreeing_neighbours(written):
    _, rows = written(coverage=0.1, chrom_sizes=[2_000_000], n_types=1, drift=0)
    reads = rows["methylated"] + rows["unmethylated"]
    assert (rows["position"] == rows["end"]).all()
    np.testing.assert_allclose(rows["rate"], rows["methylated"] / reads)
    gaps = rows.groupby("cell")["position"].diff()
    assert gaps.min() == 1
    assert 1.3 < reads.mean() < 1.5
    assert len(rows) / 30 == pytest.approx(0.1 * 2_000_000 * 21 / 2_700, rel=0.2)
    residuals = rows["rate"] - rows.groupby("position")["rate"].transform("mean")
    assert residuals[gaps < 60].corr(residuals.shift()) > 0.25
    assert abs(residuals[gaps > 1_000].corr(residuals.shift())) < 0.05


def test_the_truth_describes_the_calls(written):
    adata, rows = written(60, n_regions=12, n_three_level_regions=6, drift=0)
    regions, islands = adata.uns["truth"]["regions"], adata.uns["truth"]["islands"]
    observed = levels_in(regions, rows).groupby(adata.obs["cell_type"], observed=True).mean().T
    assert np.abs(observed - regions[list(observed.columns)]).to_numpy().mean() < 0.06
    assert (regions["end"] - regions["start"]).between(800, 4_000).all()
    three = np.sort(regions.loc[regions["kind"] == "three_level", list(observed.columns)], axis=1)
    assert three.shape == (6, 3)
    assert np.diff(three).min() > 0.25
    assert levels_in(islands, rows).mean().max() < 0.1
    assert (islands["n_cpgs"] / (islands["end"] - islands["start"])).min() > 0.06


@pytest.mark.parametrize(("drift", "low", "high"), [(0, 0, 0.015), (0.25, 0.03, 0.07)])
def test_one_type_differs_only_by_drift(written, drift, low, high):
    adata, rows = written(n_types=1, drift=drift, chrom_sizes=[2_000_000])
    assert adata.uns["truth"]["regions"].empty
    assert low < rows.groupby("cell")["rate"].mean().std() < high


def test_variance_regions_keep_the_mean(written):
    adata, rows = written(80, n_types=2, n_regions=0, n_variance_regions=15)
    regions = adata.uns["truth"]["regions"]
    levels = levels_in(regions, rows).reindex(adata.obs_names)
    variable = np.equal.outer(adata.obs["cell_type"].to_numpy(), regions["variable_type"].to_numpy())
    assert levels.where(variable).var().mean() > 2 * levels.mask(variable).var().mean()
    assert abs((levels.where(variable).mean() - levels.mask(variable).mean()).mean()) < 0.06


def test_regions_switch_along_a_trajectory(written):
    adata, rows = written(60, trajectory=True, n_regions=15)
    regions = adata.uns["truth"]["regions"]
    trend = levels_in(regions, rows).corrwith(adata.obs["pseudotime"])
    assert (trend * np.sign(regions["type_2"] - regions["type_0"])).mean() > 0.4


@pytest.mark.parametrize(("column", "count"), [("donor", "n_donors"), ("batch", "n_batches")])
def test_cells_of_a_donor_or_batch_are_alike(written, column, count):
    adata, rows = written(n_types=1, drift=0, **{count: 3})
    bins = rows.groupby([rows["position"] // 3_000, "cell"])["rate"].mean().unstack()
    correlations = bins.sub(bins.mean(axis=1), axis=0).corr().to_numpy()
    same = np.equal.outer(*[adata.obs[column].cat.codes.to_numpy()] * 2)
    assert correlations[same & ~np.eye(30, dtype=bool)].mean() > correlations[~same].mean() + 0.08


def test_depth_follows_the_type():
    obs = simulate(20, n_types=2, depth_by_type=[1, 0.25], depth_spread=0).obs
    sites = obs.groupby("cell_type", observed=True)["n_sites"].mean()
    assert sites["type_1"] / sites["type_0"] == pytest.approx(0.25, abs=0.04)


def test_files_hold_the_calls_made_in_memory(tmp_path):
    options = {"n_cells": 12, "chrom_sizes": {"X": 100_000, "10": 200_000, "2": 1_000}}
    truth = simulate(**options, path=tmp_path, n_jobs=2)
    in_memory = simulate(**options, n_jobs=1)
    expected, actual = scm.get.sites(in_memory), scm.get.sites(scm.io.read(tmp_path))
    assert list(actual.obs_names) == list(expected.obs_names)
    assert list(actual.var_names) == list(expected.var_names)
    for layer in ("methylated", "unmethylated"):
        assert (actual.layers[layer] != expected.layers[layer]).nnz == 0
    pd.testing.assert_frame_equal(truth.obs, in_memory.obs[truth.obs.columns])
    assert not truth.obsm


def test_the_seed_decides_the_result():
    first, again, other = (simulate(5, rng=seed).obs for seed in (1, 1, 2))
    assert first.equals(again)
    assert not first.equals(other)


def test_a_seed_gives_the_cells_of_the_first_release():
    obs = simulate(3, n_donors=2, n_batches=2, n_variance_regions=2, rng=7).obs
    assert obs[["n_sites", "n_methylated"]].to_numpy().tolist() == [[4726, 4366], [2584, 2328], [4489, 3773]]


@pytest.mark.parametrize("options", [{"n_types": 1}, {"n_variance_regions": 2, "n_donors": 2, "trajectory": True}])
def test_the_truth_survives_h5ad(tmp_path, options):
    adata = simulate(6, **options)
    adata.write_h5ad(tmp_path / "cells.h5ad")
    regions = anndata.read_h5ad(tmp_path / "cells.h5ad").uns["truth"]["regions"]
    assert regions.to_csv() == adata.uns["truth"]["regions"].to_csv()


def test_no_coverage_gives_empty_files(tmp_path):
    simulate(1, coverage=0, path=tmp_path)
    assert gzip.decompress((tmp_path / "cell_0.cov.gz").read_bytes()) == b""


def test_no_file_is_replaced(tmp_path):
    (tmp_path / "cell_2.cov.gz").write_text("mine")
    with pytest.raises(FileExistsError, match="cell_2"):
        simulate(3, path=tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


@pytest.mark.parametrize(
    "options",
    [
        {"n_cells": 0},
        {"coverage": np.nan},
        {"duplicate_rate": 1},
        {"type_proportions": [1, 1]},
        {"depth_by_type": [1, 1, -1]},
        {"chrom_sizes": []},
        {"chrom_sizes": [10_000], "n_regions": 5},
        {"n_three_level_regions": 1, "n_types": 2},
        {"n_classes": 4},
        {"n_genes": 1_000},
        {"sexes": True},
        {"context": ["CG", "CH"]},
        {"context": "CHH"},
        {"conversion_failure": [0.01, 0.02]},
        {"batch_composition": [[1, 1]]},
        {"effects": {"genes": scm.datasets.Effect("cell", factor=0.5)}},
        {"effects": [scm.datasets.Effect("cell", factor=0.5)]},
    ],
)
def test_bad_options_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        simulate(**options)
