import anndata
import numpy as np
import pandas as pd
import plain
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import scmeth_ad as scm
from scmeth_ad._calls.codes import MAX_READS, decode, encode
from scmeth_ad._genome.intervals import Intervals
from scmeth_ad._genome.overlaps import find_overlaps
from scmeth_ad._genome.sites import SiteIndex
from scmeth_ad._genome.spans import offsets
from scmeth_ad._genome.tile import Tile

seeded = settings(derandomize=True, deadline=None, max_examples=80, database=None)
CHROMS = ("chr1", "chr2", "chr10")


@pytest.fixture(params=["memory", "store"])
def read(request, tmp_path):
    store = tmp_path / "store" if request.param == "store" else None
    return lambda calls: plain.read_cells(calls, tmp_path / "cells", store=store)


@pytest.mark.parametrize(
    ("size", "step", "unit", "min_cells"),
    [
        (3000, 600, "reads", 1),
        (250, 70, "sites", 1),
        (100, 100, "reads", 3),
        (40, 300, "reads", 1),
        (10**6, 2500, "sites", 2),
    ],
)
@pytest.mark.parametrize("chunked", [False, True])
def test_windows_equal_plain_counts(request, read, size, step, unit, min_cells, chunked):
    if chunked:
        request.getfixturevalue("tiny_chunks")
    calls = plain.random_calls(size)
    adata = read(calls)
    scm.pp.window_counts(adata, size=size, step=step, unit=unit, min_cells=min_cells, n_jobs=1 + 2 * chunked)

    windows = [(chrom, start, start + size) for chrom in CHROMS for start in range(0, 6000, step)]
    m, u = plain.region_counts(calls, adata.obs_names, windows, unit)
    kept = (m + u > 0).sum(axis=0) >= min_cells
    expected = [window for window, keep in zip(windows, kept, strict=True) if keep]
    assert list(adata.var.itertuples(index=False, name=None)) == expected
    assert list(adata.var_names) == [f"{chrom}:{start}-{end}" for chrom, start, end in expected]
    np.testing.assert_array_equal(plain.counts(adata), (m[:, kept], u[:, kept]))


def test_windows_of_a_subset_leave_out_what_only_others_cover(read):
    calls = plain.random_calls(1)
    adata = read(calls)[[7, 2]]
    scm.pp.window_counts(adata, size=50, step=50)
    own = calls[calls["cell"].isin(adata.obs_names)]
    assert adata.n_vars == len(set(zip(own["chrom"], own["pos"] // 50, strict=True)))
    expected = plain.region_counts(calls, ["cell07", "cell02"], adata.var.to_numpy())
    np.testing.assert_array_equal(plain.counts(adata), expected)


def test_large_counts_and_positions_are_exact(read):
    rows = [("a", "1", 4_000_000_000, 70_000, 3), ("a", "1", 4_000_000_001, 2_000_000_000, 1), ("b", "1", 5, 1, 0)]
    rows.append(("a", "1", 4_000_000_002, 0, 2_000_000_000))
    adata = read(pd.DataFrame(rows, columns=["cell", "chrom", "pos", "m", "u"]))
    scm.pp.window_counts(adata, size=1000, step=1000)
    assert list(adata.var["start"]) == [0, 4_000_000_000]
    assert plain.dense(adata.layers["methylated"] + adata.layers["unmethylated"])[0, 1] == 4_000_070_004
    assert plain.counts(scm.get.sites(adata, "1:4000000000-4000000001"))[0][0, 0] == 70_000


def test_new_variables_keep_the_cells_slots_and_drop_the_old_variables(caplog):
    adata = scm.datasets.simulate(12)
    scm.pp.window_counts(adata)
    scm.pp.rates(adata)
    scm.pp.highly_variable_sites(adata)
    scm.tl.distances(adata)
    scm.tl.dendrogram(adata)
    adata.obsm["mine"], adata.obsp["mine"], adata.uns["mine"] = np.ones((12, 2)), np.eye(12), 1
    n_vars = adata.n_vars

    other = scm.pp.window_counts(adata, size=5000, step=5000, copy=True)
    other.obsm["mine"][:] = 0
    assert (adata.n_vars, adata.obsm["mine"].sum()) == (n_vars, 24)

    with caplog.at_level("INFO", "scmeth_ad"):
        assert scm.pp.window_counts(adata, size=5000, step=5000) is None
    assert "Replacing" in caplog.text
    assert adata.X is None
    assert set(adata.layers) == {"methylated", "unmethylated"}
    assert (list(adata.var), set(adata.obsp)) == (["chrom", "start", "end"], {"mine"})
    assert set(adata.uns) == {"mine", "scmeth", "truth"}
    assert "highly_variable_sites" not in adata.uns["scmeth"]["steps"]
    np.testing.assert_array_equal(plain.counts(adata), plain.counts(other))


def test_a_step_on_a_view_leaves_its_parent_alone():
    parent = scm.datasets.simulate(12)
    scm.pp.window_counts(parent)
    view = parent[:6]
    scm.pp.highly_variable_sites(view, min_cells=2)
    assert "variance" in view.var
    assert "variance" not in parent.var
    assert "highly_variable_sites" not in parent.uns["scmeth"]["steps"]


def test_sites_are_the_calls_and_can_become_calls_again(read):
    calls = plain.random_calls(3)
    adata = read(calls)
    sites = scm.get.sites(adata)
    assert sites.n_vars == len(calls.drop_duplicates(["chrom", "pos"]))
    np.testing.assert_array_equal(
        plain.counts(sites), plain.region_counts(calls, sites.obs_names, sites.var.to_numpy())
    )
    part = scm.get.sites(adata, "2:600-3,000")
    assert list(part.var["start"]) == sorted(set(calls.query("chrom == 'chr2' and 600 <= pos < 3000")["pos"]))
    assert scm.get.sites(adata, ("chr1", 10**6, 10**7)).shape == (12, 0)
    with pytest.raises(ValueError, match=r"chr7.*chr1, chr2, chr10"):
        scm.get.sites(adata, "chr7:1-2")

    sites = anndata.AnnData(obs=sites.obs, var=sites.var, layers=sites.layers)[:, ::-1].copy()
    for data in (adata, sites):
        scm.pp.window_counts(data, size=200, step=100)
        scm.pp.window_counts(data)
    np.testing.assert_array_equal(plain.counts(adata), plain.counts(sites))


@pytest.mark.parametrize("options", [{"size": 0}, {"step": 1.5}, {"unit": "read"}, {"min_cells": 13}, {"n_jobs": 0}])
def test_bad_options_change_nothing(options):
    adata = scm.datasets.simulate(12)
    with pytest.raises(ValueError, match=next(iter(options))):
        scm.pp.window_counts(adata, **options)
    assert adata.n_vars == 0


def test_results_too_large_for_memory_are_refused(monkeypatch):
    adata = scm.datasets.simulate(200)
    monkeypatch.setattr("scmeth_ad._support.memory.available_bytes", lambda: 25 * 10**6)
    with pytest.raises(ValueError, match="larger step"):
        scm.pp.window_counts(adata, step=1)
    with pytest.raises(MemoryError, match="store="):
        scm.pp.window_counts(adata, step=50)
    assert adata.n_vars == 0
    scm.pp.window_counts(adata, size=100, step=100)
    with pytest.raises(ValueError, match="Subset first"):
        scm.pp.rates(adata)


@seeded
@given(st.lists(st.tuples(st.integers(0, MAX_READS), st.floats(0, 1)), max_size=20))
def test_codes_keep_counts(pairs):
    total = np.array([n for n, _ in pairs], dtype=np.int64)
    methylated = np.array([round(n * share) for n, share in pairs], dtype=np.int64)
    np.testing.assert_array_equal(decode(encode(methylated, total)), (methylated, total - methylated))


@seeded
@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 300))))
def test_site_index_is_unique_with_inverse(places):
    keys = np.array([(chrom << 34) + position for chrom, position in places], dtype=np.int64)
    index = SiteIndex(keys)
    distinct, inverse = np.unique(keys, return_inverse=True)
    np.testing.assert_array_equal(index.keys, distinct)
    np.testing.assert_array_equal(index.number(keys), inverse)


@seeded
@given(
    st.lists(st.sets(st.integers(0, 99), max_size=12), min_size=1, max_size=3),
    st.lists(st.tuples(st.integers(0, 99), st.integers(0, 8) | st.integers(0, 99)), max_size=40),
)
def test_overlaps_of_nested_and_empty_intervals(cells, spans):
    keys = np.array([key for cell in cells for key in sorted(cell)], dtype=np.int64)
    tile = Tile(np.arange(len(cells)), offsets(np.array([len(cell) for cell in cells])), keys, keys + 1, 0 * keys)
    spans.sort(key=lambda span: span[0])
    starts, widths = np.array(spans, dtype=np.int64).reshape(-1, 2).T
    counts = find_overlaps(tile, Intervals(starts.copy(), starts + widths)).counts()
    expected = [[sum(key + 1 for key in cell if 0 <= key - start < width) for start, width in spans] for cell in cells]
    np.testing.assert_array_equal(counts.matrix(counts.methylated, len(spans)).toarray(), expected)
    assert counts.methylated.all()
