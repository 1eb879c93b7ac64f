"""The whole workflow gives one result, wherever the calls are held and whoever does the work."""

import os
import signal
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pandas as pd
import plain
import pytest
from distributed import Client, LocalCluster

import scmeth_ad as scm
from scmeth_ad._data.building import anndata_from_sources
from scmeth_ad.io._read import list_cells

REGIONS = pd.DataFrame({"chrom": ["chr2", "chr1", "1"], "start": [100, 9000, 5000], "end": [90_000, 20_000, 12_000]})
STEPS = {
    "filter_cells": lambda adata: scm.pp.filter_cells(adata, min_sites=10),
    "region_counts": lambda adata: scm.pp.region_counts(adata, REGIONS, unit="sites"),
    "window_counts": scm.pp.window_counts,
    "filter_regions": lambda adata: scm.pp.filter_regions(adata, min_cells=10),
    "rates": scm.pp.rates,
    "highly_variable_sites": lambda adata: scm.pp.highly_variable_sites(adata, n_top=150),
    "distances": scm.tl.distances,
    "dendrogram": lambda adata: scm.tl.dendrogram(adata, n_clusters=3),
    "dendrogram_var": lambda adata: scm.tl.dendrogram(adata, axis="var"),
    "dendrogram_groups": lambda adata: scm.tl.dendrogram(adata, groupby="cell_type"),
    "cell_variance": lambda adata: scm.tl.cell_variance(adata, n_bootstrap=50, mask_var="highly_variable"),
    "beta_mixture": scm.tl.beta_mixture,
    "subpopulations": scm.tl.subpopulations,
    "mixture_table": scm.get.mixture_table,
    "residuals": scm.pp.residuals,
    "variable_regions": scm.pp.variable_regions,
    "pca": lambda adata: scm.tl.pca(adata, n_comps=2),
    "impute": scm.tl.impute,
    "rank_regions_groups": lambda adata: scm.tl.rank_regions_groups(adata, "cell_type"),
    "markers": scm.get.markers,
    "find_dmrs": lambda adata: scm.tl.find_dmrs(adata, "cell_type"),
    "differential_variability": lambda adata: scm.tl.differential_variability(adata, "cell_type"),
    "profile": lambda adata: scm.tl.profile(adata, REGIONS),
    "pseudobulk": lambda adata: scm.get.pseudobulk(adata, "cell_type"),
    "sites": lambda adata: scm.get.sites(adata, "chr2:0-50000"),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cells")
    truth = scm.datasets.simulate(54, chrom_sizes=(500_000, 300_000), n_regions=40, coverage=0.3, path=folder)
    truth.obs[["cell_type"]].to_csv(folder / "truth" / "types.csv", index_label="cell")
    return folder


def read(paths, folder, **options):
    return scm.io.read(paths, sample_sheet=folder / "truth" / "types.csv", progress=False, **options)


def contents(result):
    """Everything that a result holds, with cells sorted by name."""
    if isinstance(result, pd.DataFrame):
        return {"table": result}
    order = np.argsort(result.obs_names)
    found = {"obs": result.obs.iloc[order], "var": result.var.copy()}
    found |= {f"varm {key}": np.asarray(value) for key, value in result.varm.items()}
    found |= {f"obsp {key}": value[np.ix_(order, order)] for key, value in result.obsp.items()}
    found |= {f"obsm {key}": np.asarray(value)[order] for key, value in result.obsm.items() if "calls" not in key}
    return found | {f"layer {key}": plain.dense(value)[order] for key, value in result.layers.items() if key}


def workflow(adata, between=lambda adata: adata):
    results = {}
    for name, step in STEPS.items():
        returned = step(adata)
        results[name] = contents(adata if returned is None else returned)
        adata = between(adata)
    return results


def assert_same(found, expected):
    for step, slots in expected.items():
        assert found[step].keys() == slots.keys(), step
        for slot, value in slots.items():
            if isinstance(value, pd.DataFrame):
                close = {"rtol": 1e-4, "atol": 1e-7, "check_dtype": False, "check_categorical": False}
                pd.testing.assert_frame_equal(found[step][slot], value, obj=f"{step} {slot}", **close)
            else:
                np.testing.assert_allclose(found[step][slot], value, rtol=1e-4, atol=1e-5, err_msg=f"{step} {slot}")


@pytest.fixture(scope="module")
def expected(folder):
    return workflow(read(folder, folder))


@pytest.fixture(params=["memory", "store"])
def store(request, tmp_path):
    return tmp_path / "calls.zarr" if request.param == "store" else None


def test_saved_and_reloaded_after_every_step(folder, store, expected, tmp_path):
    def reload(adata):
        scm.io.write(adata, tmp_path / "step.h5ad")
        return scm.io.read_h5ad(tmp_path / "step.h5ad")

    assert_same(workflow(read(folder, folder, store=store), reload), expected)


@pytest.mark.slow
def test_in_small_chunks_on_one_thread(folder, store, expected, tiny_chunks, monkeypatch):
    monkeypatch.setattr("scmeth_ad._support.parallel.n_threads", lambda n_jobs: 1)
    monkeypatch.setattr("scmeth_ad._data.lazy.BLOCK_SIZE", 50_000)
    assert_same(workflow(read(folder, folder, store=store)), expected)


@pytest.mark.slow
def test_subset_and_reordered(folder, store):
    files = sorted(folder.glob("*.gz"))
    chosen = np.random.default_rng(0).permutation(len(files))[:45]
    alone = read([files[cell] for cell in sorted(chosen)], folder)
    assert_same(workflow(read(files, folder, store=store)[chosen].copy()), workflow(alone))


@contextmanager
def local_cluster():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster, Client(cluster) as client:
        yield client


@pytest.mark.filterwarnings("ignore::ResourceWarning")
@pytest.mark.slow
def test_on_a_cluster_that_loses_a_worker(folder, expected, tmp_path, monkeypatch):
    sources = list_cells(folder).sources
    load, marker, parent = sources[20].load, tmp_path / "died", os.getpid()

    def load_or_die_once():
        assert os.getpid() != parent
        if not marker.exists():
            marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return load()

    sources[20] = replace(sources[20], load=load_or_die_once)
    with local_cluster():
        adata = anndata_from_sources(sources, store=tmp_path / "calls.zarr")
        assert (tmp_path / "died").exists()
        scm.io.add_sample_sheet(adata, folder / "truth" / "types.csv")
        # Only this process is patched, so any pass over the calls that ran here would fail.
        monkeypatch.setattr("scmeth_ad._calls.stripes.Stripe.__init__", None)
        assert_same(workflow(adata), expected)
