"""What a pass over a store reads, and that it gives the calls that memory gives."""

import numpy as np
import pandas as pd
import pytest

import scmeth_ad as scm
from scmeth_ad._calls import stripes
from scmeth_ad._calls.cell import CellCalls, CellSource
from scmeth_ad._calls.filtering import near
from scmeth_ad._calls.store import importing, pages
from scmeth_ad._data.building import anndata_from_sources
from scmeth_ad._data.calls import get_calls
from scmeth_ad._genome.chromosomes import make_keys
from scmeth_ad._genome.intervals import Intervals
from scmeth_ad._genome.tile import stack


def random_cells(n_cells, n_calls, *, n_chroms=3, length=100_000, most_reads=3):
    rng, names = np.random.default_rng(0), [f"chr{number}" for number in range(n_chroms)]

    def source(number):
        counts = rng.integers(0, most_reads, n_calls), rng.integers(1, most_reads, n_calls)
        cell = CellCalls.from_rows(names, rng.integers(0, n_chroms, n_calls), rng.integers(0, length, n_calls), *counts)
        return CellSource(f"cell{number}", lambda: cell)

    return [source(number) for number in range(n_cells)]


@pytest.fixture
def unpacked(monkeypatch):
    """The size of each page that is decompressed."""
    sizes, decompress = [], pages.decompress
    monkeypatch.setattr(pages, "decompress", lambda page: (planes := decompress(page), sizes.append(planes.size))[0])
    return sizes


def bytes_of_all(calls, unpacked):
    unpacked.clear()
    list(calls.tiles(0, 2**60))
    total = sum(unpacked)
    unpacked.clear()
    return total


def three_rounds(stripe):
    n_calls = sum(len(stripe.sites.index.number(tile.keys)) for tile in stripe.tiles())
    assert stripe.sites.n_cells.sum() == n_calls
    return n_calls


@pytest.mark.parametrize(("n_cells", "n_calls", "stacked"), [(12, 6000, True), (1200, 60, False)])
def test_a_pass_decompresses_each_call_about_once(n_cells, n_calls, stacked, tmp_path, monkeypatch, unpacked):
    # As in the largest stores, a stripe has fewer of a volume's calls than one page has.
    monkeypatch.setattr(pages, "PAGE_CALLS", 200)
    monkeypatch.setattr(importing, "VOLUME_CALLS", 11_000)
    monkeypatch.setattr(stripes, "HELD_CALLS", 2000)
    calls = get_calls(anndata_from_sources(random_cells(n_cells, n_calls), store=tmp_path / "store", n_jobs=1))
    assert len(stripes.stripe_bounds(calls)) > 70
    assert len(calls.folders) >= 6
    stored = bytes_of_all(calls, unpacked)
    assert sum(stripes.map_stripes(three_rounds, calls, stacked=stacked, n_jobs=2)) == calls.n_calls
    assert stored <= sum(unpacked) < 1.15 * stored


def test_pages_away_from_the_regions_are_not_read(tmp_path, monkeypatch, unpacked):
    monkeypatch.setattr(pages, "PAGE_CALLS", 200)
    adata = anndata_from_sources(random_cells(20, 3000), store=tmp_path / "store", n_jobs=1)
    stored = bytes_of_all(get_calls(adata), unpacked)
    scm.pl.locus(adata, "chr1:10000-11000", show=False)
    assert 0 < sum(unpacked) < stored / 5
    regions = {"chrom": ["chr0", "chr1", "chr2"], "start": [100, 50_000, 99_000], "end": [900, 50_900, 99_900]}
    scm.pp.region_counts(adata, pd.DataFrame(regions))
    unpacked.clear()
    adata.layers["methylated"].compute()
    assert 0 < sum(unpacked) < stored / 10


@pytest.mark.parametrize(
    "options", [{}, {"n_chroms": 700, "length": 50}, {"length": 2**32 - 1, "most_reads": 2**30}], ids=str
)
def test_any_cells_in_any_spans(options, tmp_path, monkeypatch, tiny_chunks):
    monkeypatch.setattr(pages, "PAGE_CALLS", 16)
    monkeypatch.setattr(pages, "SORTED_CALLS", 100)
    sources, rng = random_cells(12, 80, **options), np.random.default_rng(1)
    both = [get_calls(anndata_from_sources(sources, store=store, n_jobs=2)) for store in (None, tmp_path / "store")]
    keys = [source.load().keys(both[0].genome) for source in sources]
    end = int(make_keys(len(both[0].genome.names), 0))
    for n_spans in (1, 2, 30):
        rows, edges = rng.integers(0, 12, 9), np.sort(rng.choice(np.concatenate(keys), 2 * n_spans, replace=False))
        spans = Intervals(edges[::2], edges[1::2])
        memory, store = (stack(near(stripes.Stripe(calls.take(rows), 0, end), spans).tiles()) for calls in both)
        expected = [keys[row][np.searchsorted(edges, keys[row], side="right") % 2 == 1] for row in rows]
        np.testing.assert_array_equal(memory.keys, np.concatenate(expected))
        for name in ("rows", "indptr", "keys", "methylated", "unmethylated"):
            np.testing.assert_array_equal(getattr(store, name), getattr(memory, name))


def test_what_a_volume_keeps_does_not_grow_with_cells_times_contigs(tmp_path):
    calls = get_calls(anndata_from_sources(random_cells(100, 500, n_chroms=1000), store=tmp_path / "store", n_jobs=1))
    kept = sum(file.stat().st_size for file in (tmp_path / "store").glob("batches/*/pages/c/*/*"))
    assert 0 < kept < calls.n_cells * len(calls.genome.names) / 10


def test_held_calls_have_their_sites_numbers_however_they_are_cut(tiny_chunks):
    stripe = stripes.Stripe(get_calls(anndata_from_sources(random_cells(12, 200, length=300))), 0, 2**40)
    sites, tiles = stripe.sites, list(stripe.tiles())
    assert len(tiles) > 2
    for tile in tiles:
        for keys in (tile.keys, tile.keys[5:40], tile.keys[3:], tile.keys[::2], tile.keys[:0], tile.keys[7:].copy()):
            np.testing.assert_array_equal(sites.keys[sites.index.number(keys)], keys)
