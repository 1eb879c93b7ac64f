"""Links to expression and motifs, on seeds that were not used to choose any setting.

Usage: python benchmarks/regulation.py [links] [motifs] [activity] [speed]
"""

import sys
import tempfile
import time
from pathlib import Path

import designs
import numpy as np
import pandas as pd
from anndata import AnnData
from harness import print_table
from scipy.stats import fisher_exact

import scmeth_ad as scm
from scmeth_ad._methods.multiple_testing import benjamini_hochberg
from scmeth_ad.datasets import Effect

SEEDS = range(101, 111)


def links() -> None:
    rows = []
    for seed in SEEDS:
        adata, rna = designs.linked_expression(seed, chrom_sizes=[3_000_000] * 2)
        genes, rng = adata.uns["truth"]["genes"], np.random.default_rng(seed)
        scm.pp.region_counts(adata, adata.uns["truth"]["promoters"])
        table = scm.tl.link_expression(adata, rna, genes)
        true, called = (table["region"] == table["gene"]) & table["gene"].map(rna.var["linked"]), table["qvalue"] < 0.05
        n_true, nulls = rna.var["linked"].sum(), []
        for kept in (1, 0.02):
            shuffled = AnnData(rng.binomial(rng.permutation(rna.X).astype(int), kept), obs=rna.obs, var=rna.var)
            nulls.append((scm.tl.link_expression(adata, shuffled, genes)["qvalue"] < 0.05).any())
        rows.append([len(table), true[:n_true].mean(), true[called].mean(), true[called].sum() / n_true, *nulls])
    header = ["Pairs", "Planted among the top", "Precision", "Recall", "Shuffled: any call", "With 2% of the RNA"]
    print_table(header, [np.mean(rows, axis=0).tolist()])


def random_genome(length: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Bases, and the starts of CpG islands of 1 kb. GC share drifts, and elsewhere three CpGs in four are lost."""
    knots = np.arange(0, length + 5000, 5000)
    gc = np.interp(np.arange(length), knots, rng.normal(0.42, 0.05, len(knots))).astype(np.float32).reshape(-1, 1000)
    islands = rng.random(len(gc)) < 0.03
    gc[islands] += 0.22
    strong = rng.random(length, np.float32) < gc.ravel()
    bases = np.frombuffer(b"ATCG", np.uint8)[2 * strong.astype(np.uint8) + rng.integers(2, size=length, dtype=np.uint8)]
    cpgs = np.flatnonzero((bases[:-1] == ord("C")) & (bases[1:] == ord("G")))
    bases[cpgs[~islands[cpgs // 1000] & (rng.random(len(cpgs)) < 0.75)]] = ord("T")
    return bases, np.flatnonzero(islands) * 1000


def random_motifs(n_motifs: int, rng: np.random.Generator) -> list[np.ndarray]:
    """Of 8 to 16 bases, from AT-rich to GC-rich. The first has 11, and an even GC share."""
    widths, shares = [11, *rng.integers(8, 17, n_motifs - 1)], [0.5, *rng.uniform(0.1, 0.9, n_motifs - 1)]
    return [
        0.85 * rng.multinomial(1, [(1 - gc) / 2, gc / 2, gc / 2, (1 - gc) / 2], width)
        + 0.15 * rng.dirichlet([0.3] * 4, width)
        for width, gc in zip(widths, shares, strict=True)
    ]


def plant(bases: np.ndarray, starts: np.ndarray, motif: np.ndarray, rng: np.random.Generator) -> None:
    for offset, shares in enumerate(motif):
        bases[starts + offset] = rng.choice(list(b"ACGT"), len(starts), p=shares)


def write(folder: str, bases: np.ndarray, matrices: list[np.ndarray]) -> tuple[Path, Path]:
    fasta, jaspar = Path(folder, "genome.fa"), Path(folder, "motifs.jaspar")
    fasta.write_bytes(b">chr1\n" + np.pad(bases.reshape(-1, 100), [(0, 0), (0, 1)], constant_values=10).tobytes())
    rows = ["\n".join(" ".join(f"{x:.0f}" for x in row) for row in 1000 * matrix.T) for matrix in matrices]
    jaspar.write_text("".join(f">M{number}\n{text}\n" for number, text in enumerate(rows)))
    return fasta, jaspar


def table_of(starts: np.ndarray, widths: np.ndarray | int) -> pd.DataFrame:
    return pd.DataFrame({"chrom": "chr1", "start": starts, "end": starts + widths})


def motifs(folder: str) -> None:
    rows = []
    for seed in SEEDS:
        rng = np.random.default_rng(seed)
        (bases, islands), matrices = random_genome(20_000_000, rng), random_motifs(100, rng)
        starts, rich = rng.choice(19_999, 300, replace=False) * 1000, rng.choice(islands, 200, replace=False)
        plant(bases, starts[:75] + 100, matrices[0], rng)
        files = write(folder, bases, matrices)
        planted = scm.tl.motif_enrichment(table_of(starts, rng.integers(300, 900, 300)), *files)
        null = scm.tl.motif_enrichment(table_of(np.setdiff1d(rich, starts), 800), *files)
        plain = scm.tl.motif_enrichment(table_of(np.setdiff1d(rng.choice(19_999, 400) * 1000, starts), 800), *files)
        counts = [(x["observed"], x["n_regions"] - x["observed"]) for x in (null, plain.loc[null.index])]
        fisher = np.array([fisher_exact(x, alternative="greater").pvalue for x in np.transpose(counts, (2, 0, 1))])
        first = planted.index[0] == "M0" and planted["qvalue"].iloc[0] < 0.05
        calls = [(x["qvalue"] < 0.05).any() for x in (planted.drop("M0"), null, plain)]
        rows.append([first, *calls, null["n_regions"].iloc[0] / 200, (benjamini_hochberg(fisher) < 0.05).sum()])
    header = ["Planted first", "Another call", "Islands: any call", "Random: any call", "Islands tested", "Plain calls"]
    print_table(header, [np.mean(rows, axis=0).tolist()])


def activity(folder: str) -> None:
    rows = []
    for seed in SEEDS[:3]:
        rng, effects = np.random.default_rng(seed), {"open": Effect("cell_type", where=800, n=400, factor=0.2)}
        adata = scm.datasets.simulate(150, chrom_sizes=[10_000_000], n_regions=0, effects=effects, rng=seed)
        regions, bases, matrices = adata.uns["truth"]["open"], random_genome(10**7, rng)[0], random_motifs(100, rng)
        plant(bases, regions.query("group == 'type_0'")["start"].to_numpy()[::2] + 100, matrices[0], rng)
        scm.pp.region_counts(adata, regions)
        scm.tl.motif_activity(adata, *write(folder, bases, matrices))
        scores, own = adata.obsm["motif_activity"], (adata.obs["cell_type"] == "type_0").to_numpy()
        area = np.greater.outer(*(scores["M0"].to_numpy()[side] for side in (own, ~own))).mean()
        rows.append([scores[own].mean().idxmax() == "M0", area, scores.drop(columns="M0").stack().std()])
    print_table(["Planted first", "Area under the ROC curve", "SD of the others"], [np.mean(rows, axis=0).tolist()])


def speed(folder: str) -> None:
    rng = np.random.default_rng(SEEDS[0])
    bases, islands = random_genome(100_000_000, rng)
    starts = np.union1d(rng.choice(islands, 1500), rng.choice(99_999, 49_300, replace=False) * 1000)[:50_000]
    files = write(folder, bases, random_motifs(600, rng))
    start = time.perf_counter(), time.process_time()
    table = scm.tl.motif_enrichment(table_of(starts, 500), *files)
    times = time.perf_counter() - start[0], time.process_time() - start[1]
    print_table(
        ["Regions tested", "Seconds", "CPU s", "Calls"],
        [[table["n_regions"].iloc[0], *times, (table["qvalue"] < 0.05).sum()]],
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for part in (links, motifs, activity, speed):
            if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
                part() if part is links else part(scratch)
