import gzip
import sys

import anndata
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import scmeth_ad as scm
from scmeth_ad._data.source import Source
from scmeth_ad._genome.chromosomes import Genome
from scmeth_ad._genome.intervals import Intervals
from scmeth_ad._methods.embedding.entries import join_blocks, read_blocks
from scmeth_ad._methods.enrichment.matched_test import stratified_test
from scmeth_ad._methods.motifs.enrichment import compare_hits
from scmeth_ad._methods.motifs.scanning import Motif, composition, find_motifs
from scmeth_ad.io._fasta import read_sequences
from scmeth_ad.io._motifs import read_motifs

WORDS = {"Ap1": "ATGACTCATC", "Gata": "AGATAAGATT", "Nrf1": "GCGCATGCGC", "Sp1": "GGGGCGGGGC", "Cg": "CGCGCG"}
COUNTS = {name: 1 + 60 * np.equal.outer(list(word), list("ACGT")) for name, word in WORDS.items()}
LENGTH = 1_200_000


def jaspar():
    return "".join(
        f">M{i}.1\t{name}\n"
        + "".join(f"{b}  [ {' '.join(map(str, row))} ]\n" for b, row in zip("ACGT", x.T, strict=True))
        for i, (name, x) in enumerate(COUNTS.items())
    )


def meme():
    return "MEME version 4\n\nALPHABET= ACGT\n\nBackground letter frequencies\nA 0.25 C 0.25 G 0.25 T 0.25\n" + "".join(
        f"\nMOTIF M{i}.1 {name}\nletter-probability matrix: alength= 4 w= {len(x)} nsites= 64 E= 0\n"
        + "".join(" " + "\t".join(map(str, row / 64)) + "\n" for row in x)
        + "URL none\n"
        for i, (name, x) in enumerate(COUNTS.items())
    )


def table(starts, width=500):
    return pd.DataFrame({"chrom": "chr1", "start": starts, "end": np.asarray(starts) + width})


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """Each 2 kb starts with 500 bases of a GC share of their own. Every tenth has Ap1, on alternating strands."""
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("motifs")
    gc = np.full((LENGTH // 2000, 2000), 0.4)
    gc[:, :500] = np.where(np.arange(len(gc)) % 3 == 0, 0.75, 0.4)[:, None]
    bases = np.frombuffer(b"ATCG", np.uint8)[2 * (rng.random(LENGTH) < gc.ravel()) + rng.integers(2, size=LENGTH)]
    for number, start in enumerate(range(200, LENGTH, 20_000)):
        bases[start : start + 10] = list([b"ATGACTCATC", b"GATGAGTCAT"][number % 2])
    text = bases.tobytes().decode()
    lines = (text[at : at + 60] if at % 120 else text[at : at + 60].lower() for at in range(0, LENGTH, 60))
    (folder / "genome.fa").write_text(">1 the first\n" + "\n".join(lines) + "\n")
    (folder / "motifs.jaspar").write_text(jaspar())
    return folder / "genome.fa", folder / "motifs.jaspar"


def test_formats_and_ways_of_saving_agree(tmp_path):
    raw = "\n".join(
        line.translate(str.maketrans("", "", "ACGT[]" * (line[0] != ">"))) for line in jaspar().splitlines()
    )
    for data in (
        jaspar().encode(),
        gzip.compress(meme().encode()),
        meme().replace("\n", "\r\n").encode("utf-16"),
        raw.encode(),
    ):
        (tmp_path / "m").write_bytes(data)
        motifs = read_motifs(tmp_path / "m")
        assert {motif.name: motif.consensus for motif in motifs} == WORDS
        np.testing.assert_allclose(motifs[1].shares, COUNTS["Gata"] / 64)
    (tmp_path / "Ap1.pfm").write_text("\n".join(raw.splitlines()[1:5]))
    assert read_motifs([tmp_path / "m", tmp_path / "Ap1.pfm"])[-1].id == "Ap1"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "holds no motif"),
        (">chr1\nACGT\n", "line 1: a JASPAR motif has a row for each"),
        (jaspar().replace("C  [ 1 ", "C  [ ", 1), "line 3: expected 10 numbers"),
        (jaspar().replace("61", "-61", 1), "line 1: .*counts of 0 or more"),
        (jaspar() * 2, "line 26: each motif needs an ID"),
        (meme().replace("w= 10", "w= 11", 1), "line 9: this matrix should have 11 rows"),
        (meme().replace("letter-probability", "log-odds"), "line 8: .*no 'letter-probability"),
    ],
    ids=range(7),
)
def test_faulty_motifs(tmp_path, text, message):
    (tmp_path / "bad.txt").write_text(text)
    with pytest.raises(ValueError, match=f"bad.txt.*{message}"):
        read_motifs(tmp_path / "bad.txt")


def test_sequences_across_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr("scmeth_ad.io._fasta.BLOCK_BYTES", 7)
    (tmp_path / "g.fa").write_bytes(b">chrUn\r\nTTTT\r\n>chr1 x\r\nAACcg\r\nGTTRA\r\nCG\r\n")
    frame = pd.DataFrame({"chrom": ["1", "2", "1"], "start": [2, 0, 7], "end": [9, 2, 14]})
    genome = Genome.of(frame["chrom"])
    bases, spans = read_sequences(tmp_path / "g.fa", Intervals.from_frame(frame, genome), genome)
    assert bases.tobytes() == b"CCGGTTR" + b"NN" + b"TRACGNN"
    expected = [[np.log(6), 4 / 6, 6**-0.5], [np.nan] * 3, [np.log(4), 0.5, 0.5]]
    np.testing.assert_allclose(composition(bases, spans), expected)


def test_hits_against_every_word():
    rng = np.random.default_rng(0)
    shares, codes = rng.dirichlet([0.4] * 4, 7), rng.integers(4, size=(300, 40))
    odds = np.log2((shares + 0.005) / 0.255)
    least = np.quantile(odds[range(7), np.indices([4] * 7).reshape(7, -1).T].sum(axis=1), 1 - 0.005)
    words = np.lib.stride_tricks.sliding_window_view(codes, 7, axis=1)
    best = np.maximum(*(odds[range(7), x].sum(axis=2) for x in (words, 3 - words[..., ::-1]))).max(axis=1)
    bases, starts = np.frombuffer(b"ACGT", np.uint8)[codes.ravel()], np.arange(300) * 40
    hits = find_motifs(bases, Intervals(starts, starts + 40), [Motif("", "", shares)], 0.005, n_jobs=1)[:, 0]
    clear = np.abs(best - least) > 0.1
    assert 50 < hits.sum() < 150
    np.testing.assert_array_equal(hits[clear], best[clear] > least)


@pytest.mark.parametrize(("rate", "fold", "share"), [(0.01, 5, 0.1), (0.2, 1.6, 0.1), (0.8, 1.1, 0.2), (0.2, 1.5, 0.7)])
def test_the_tail_is_near_the_exact_one(rate, fold, share):
    rng = np.random.default_rng(0)
    strata, chosen = np.arange(2000) // 20, np.arange(2000) % 20 < 20 * share
    hits = rng.random(2000) < rate * np.where(chosen, fold, 1)
    observed, expected, pvalue = stratified_test(hits, chosen, strata)
    found = np.ravel(compare_hits(hits[:, None], chosen, strata))
    assert found[:2] == pytest.approx([observed, expected])
    assert np.log(found[2]) == pytest.approx(np.log(pvalue / 2), rel=0.15)


def test_a_planted_motif_comes_first(files):
    regions = table(np.arange(0, LENGTH, 10_000))
    for background in (None, table(np.arange(0, LENGTH, 1000))):
        found = scm.tl.motif_enrichment(regions, *files, background=background)
        assert list(found.query("qvalue < 0.05")["name"]) == ["Ap1"]
        assert found["observed"].iloc[0] > 0.45 * found["n_regions"].iloc[0] > 45
    ax = scm.pl.motifs(found, n_top=3, show=False)
    assert ax.get_yticklabels()[0].get_text() == "Ap1"
    assert [bar.get_width() for bar in ax.patches] == pytest.approx(
        list(100 * found["observed"] / found["n_regions"])[:3]
    )
    plt.close("all")


def test_cpg_rich_regions_without_a_motif_give_no_call(files):
    found = scm.tl.motif_enrichment(table(np.arange(6000, LENGTH, 12_000)), *files)
    assert found.loc["M4.1", "observed"] > 0.6 * found["n_regions"].iloc[0] > 40
    assert (found["qvalue"] > 0.05).all()


def test_genomes_and_regions_that_cannot_serve(files, monkeypatch):
    for regions, message in [
        (table([0]).assign(chrom="chr2"), "genome.fa: it holds 1, but the regions lie on chr2"),
        (table([0, 2 * LENGTH]), "its chr1 has 1,200,000 bases"),
        (table([0], 50_000), "max_width"),
        (table(np.arange(0, LENGTH, 1000), 1000), "no control"),
    ]:
        with pytest.raises(ValueError, match=message):
            scm.tl.motif_enrichment(regions, *files)
    monkeypatch.setitem(sys.modules, "lightmotif", None)
    with pytest.raises(ImportError, match=r"scmeth_ad\[motifs\]"):
        scm.tl.motif_enrichment(table([0]), *files)


def test_activity_follows_the_motif_and_not_gc_share(files, tmp_path):
    rng, numbers, types = np.random.default_rng(0), np.arange(LENGTH // 2000), np.arange(90) % 3
    rates = 0.75 * 0.3 ** (np.outer(types == 0, numbers % 10 == 0) + np.outer(types == 1, numbers % 3 == 0))
    reads = rng.poisson(1, rates.shape)
    methylated, obs = rng.binomial(reads, rates), pd.DataFrame({"cell_type": types}).rename(index=str)
    adata = scm.io.from_counts(methylated, reads - methylated, obs=obs, var=table(2000 * numbers).rename(index=str))
    scm.tl.motif_activity(adata, *files)
    adata.write_h5ad(tmp_path / "a.h5ad")
    saved = anndata.read_h5ad(tmp_path / "a.h5ad")
    scores = saved.obsm["motif_activity"].set_axis(saved.uns["motif_activity"]["names"], axis=1)
    means = scores.groupby(adata.obs["cell_type"], observed=True).mean()
    assert means.loc[0, "Ap1"] > 2
    assert means.loc[1, "Ap1"] < 0
    assert means.drop(columns="Ap1").abs().max(axis=None) < 1
    assert 0.7 < scores.drop(columns="Ap1").stack().std() < 1.3


def test_activity_on_a_store_is_its_formula(files, tmp_path, tiny_chunks):
    scm.datasets.simulate(8, chrom_sizes=[100_000], path=tmp_path / "calls")
    adata = scm.io.read(tmp_path / "calls", store=tmp_path / "store", progress=False)
    scm.pp.region_counts(adata, table([40_000, 2000, 0, 20_000], 1500))
    scm.tl.motif_activity(adata, *files, site_pvalue=1e-6)
    source = Source.of_variables(adata, 1)
    blocks = read_blocks(source.calls, source.model, source.regions(np.arange(4)), n_jobs=1)
    entries = join_blocks(list(blocks), 4).toarray()
    terms = entries.real * entries.imag * (np.array([1, 0, 1, 1]) - 0.75)
    expected = -terms.sum(axis=1) / np.sqrt((terms**2).sum(axis=1))
    np.testing.assert_allclose(adata.obsm["motif_activity"]["M0.1"], expected, atol=1e-5)
    assert adata.obsm["motif_activity"]["M3.1"].isna().all()
