import itertools
import shutil
import subprocess

import anndata
import numpy as np
import pandas as pd
import plain
import pytest
from scipy.stats import fisher_exact

import scmeth_ad as scm
from scmeth_ad._methods.enrichment.matched_test import stratified_test


def intervals(rng, n, chroms, longest):
    start = rng.integers(0, 300, n)
    return pd.DataFrame({"chrom": rng.choice(chroms, n), "start": start, "end": start + rng.integers(1, longest, n)})


def regions_and_genes(seed):
    rng = np.random.default_rng(seed)
    genes = intervals(rng, 30, ["chr1", "chr3", "chr4"], 10 + 40 * seed)
    genes = genes.assign(name=[f"g{n}" for n in genes.index], strand=rng.choice(["+", "-"], 30))
    return intervals(rng, 80, ["chr1", "chr2", "chr3"], 15), genes


@pytest.mark.parametrize("seed", range(4))
def test_nearest_genes_equal_a_search_of_all_bases(seed):
    regions, genes = regions_and_genes(seed)
    scm.tl.annotate(regions, genes.assign(chrom=genes["chrom"].str[3:]))
    for region in regions.itertuples():
        bases, options = np.arange(region.start, region.end), []
        for gene in genes[genes["chrom"] == region.chrom].itertuples():
            gaps = np.abs(bases[:, None] - np.arange(gene.start, gene.end))
            from_tss = min(bases - gene.start if gene.strand == "+" else gene.end - 1 - bases, key=abs)
            options.append((gaps.min(), abs(from_tss), gene.Index, gene.name, (gaps == 0).sum(), from_tss))
        if options:
            distance, _, _, name, overlap, from_tss = min(options)
            assert region[4:] == (name, distance, overlap, from_tss)
        else:
            assert pd.isna([region.nearest_gene, region.gene_distance, region.gene_tss_distance]).all()


@pytest.mark.skipif(not shutil.which("bedtools"), reason="bedtools is not installed")
def test_distances_equal_those_of_bedtools(tmp_path):
    for name, table in zip("ab", regions_and_genes(0), strict=True):
        scm.io.write_bed(table, tmp_path / name, sort=True)
    command = ["bedtools", "closest", "-d", "-t", "first", "-a", tmp_path / "a", "-b", tmp_path / "b"]
    expected = [int(line.split()[-1]) for line in subprocess.check_output(command, text=True).splitlines()]
    found = scm.tl.annotate(scm.io.read_regions(tmp_path / "a"), tmp_path / "b", copy=True)
    assert found["gene_distance"].fillna(-1).tolist() == expected


def test_annotated_variables_are_saved(tmp_path):
    adata = plain.read_cells(plain.random_calls(0), tmp_path / "cells")
    scm.pp.window_counts(adata, step=3000)
    gtf = tmp_path / "genes.gtf"
    gtf.write_text('1\ts\tgene\t3001\t4000\t.\t-\t.\tgene_id "G1"; gene_name "Alpha";\n')
    scm.tl.annotate(adata, gtf)
    scm.tl.annotate(adata, gtf, feature="promoter", key_added="promoter")
    adata.write_h5ad(tmp_path / "a.h5ad")
    var = anndata.read_h5ad(tmp_path / "a.h5ad").var
    assert var.iloc[0, 3:8].tolist() == ["Alpha", "G1", 1, 0, 1000]
    assert var["promoter_overlap"].tolist() == [1000, 3000, 0, 0, 0, 0]
    assert var["nearest_gene"][2:].isna().all()
    assert "nearest_gene" in scm.tl.annotate(var.iloc[:0, :3], gtf, copy=True)
    assert list(scm.tl.enrichment(adata, gtf, regions=var).index) == ["promoter", "gene"]
    with pytest.raises(ValueError, match="It names 1; the data have chr2, chr10"):
        scm.tl.annotate(var[2:], gtf)


def test_the_test_equals_a_count_of_all_choices():
    strata = np.array([0] * 6 + [2] * 7)
    hit = np.array([1, 1, 1, 0, 0, 0, 1, 1, 0, 1, 0, 0, 0], dtype=bool)
    chosen = np.array([1, 1, 0, 0, 0, 0, 1, 1, 1, 0, 0, 0, 0], dtype=bool)
    sums = [sum(a) + sum(b) for a in itertools.combinations(hit[:6], 2) for b in itertools.combinations(hit[6:], 3)]
    expected = 4, 2 / 4 + 3 / 4, 2 * np.mean(np.array(sums) >= 4)
    assert stratified_test(hit, chosen, strata) == pytest.approx(expected)
    assert stratified_test(~hit, chosen, strata)[2] == pytest.approx(expected[2])


def test_a_choice_by_coverage_alone_is_no_enrichment():
    rng = np.random.default_rng(0)
    depth = rng.lognormal(3, 1, 3000)
    var = pd.DataFrame({"chrom": "1", "start": 100 * np.arange(3000), "end": 100 * np.arange(3000) + 50})
    counts = rng.poisson(depth, (2, 3000))
    adata = scm.io.from_counts(counts, counts, var=var)
    chosen = rng.random(3000) < depth / (depth + 200)
    members = rng.random((40, 3000)) < depth / (depth + 60)
    assert fisher_exact(pd.crosstab(chosen, members[0])).pvalue < 1e-6
    classes = {f"c{number}": var[member] for number, member in enumerate(members)}
    table = scm.tl.enrichment(adata, classes | {"true": var[chosen | members[0]]}, mask_var=chosen)
    assert (table["pvalue"][:40] < 0.05).sum() <= 5
    assert table["fold_enrichment"][:40].mean() == pytest.approx(1, abs=0.04)
    assert table.loc["true", "qvalue"] < 1e-50


def test_the_random_background_matches_coverage():
    adata = scm.datasets.simulate(12, n_types=1, chrom_sizes=[6_000_000])
    tiles = scm.pp.window_counts(adata, size=1000, step=1000, copy=True)
    depth = np.sum(plain.counts(tiles), axis=(0, 1))
    rng = np.random.default_rng(0)
    regions = tiles.var[rng.random(len(depth)) < 0.04 * depth / depth.mean()]
    # Classes of several kilobases, which like the regions lie where there are many calls.
    blocks = scm.pp.window_counts(adata, size=5000, step=5000, copy=True)
    of_block = np.sum(plain.counts(blocks), axis=(0, 1))
    classes = {f"c{n}": blocks.var[rng.random(len(of_block)) < 0.1 * of_block / of_block.mean()] for n in range(30)}
    table = scm.tl.enrichment(adata, classes | {"true": regions[::3]}, regions=regions)
    assert (table["qvalue"] < 0.05).tolist() == [False] * 30 + [True]


def test_bins_are_not_depleted_in_classes_on_their_grid():
    adata = scm.datasets.simulate(12, n_types=1, chrom_sizes=[6_000_000])
    bins = scm.pp.window_counts(adata, size=1000, step=1000, copy=True).var
    classes = {f"c{n}": bins.sample(frac=0.2, random_state=n) for n in range(20)}
    table = scm.tl.enrichment(adata, classes, regions=bins.sample(400, random_state=99))
    assert table["fold_enrichment"].mean() == pytest.approx(1, abs=0.06)
    assert table["qvalue"].min() > 0.05


def test_the_background_depends_only_on_the_seed(tmp_path, request, monkeypatch):
    monkeypatch.setattr("scmeth_ad.tl._enrichment.FEWEST_CONTROLS", 200)
    calls = plain.random_calls(1)
    regions = pd.DataFrame({"chrom": "chr2", "start": [0, 100, 1000, 3000], "end": [400, 500, 1500, 3600]})
    states = pd.DataFrame({"chrom": ["1", "2", "10"], "start": 0, "end": 2000, "name": ["a", "b", "a"]})
    adata = plain.read_cells(calls, tmp_path / "cells")
    table = scm.tl.enrichment(adata, states, regions=regions)
    assert table[["n_regions", "observed"]].to_numpy().tolist() == [[3, 0], [3, 2]]
    assert not table.equals(scm.tl.enrichment(adata, states, regions=regions, rng=1))
    request.getfixturevalue("tiny_chunks")
    stored = plain.read_cells(calls, tmp_path / "cells", store=tmp_path / "store")
    pd.testing.assert_frame_equal(scm.tl.enrichment(stored, states, regions=regions, n_jobs=1), table)
