"""How well `pp.variable_regions` and `tl.pca` find cell types, on simulated and on real cells.

Run `python benchmarks/embedding.py`, or name some of its parts. The real data are read from SCMETH_AD_TEST_DATA.
`--no-peer` leaves MethSCAn out, and `--quick` tries the script at a tiny size.
"""

import argparse
import logging
import os
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from itertools import product
from pathlib import Path
from typing import Any

import designs as named
import numpy as np
import pandas as pd
from anndata import AnnData
from harness import SETS, WORK, dataset, methscan, print_table
from plain_pca import iterative_pca
from scipy.stats import kurtosis, spearmanr
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier, NearestNeighbors

import scmeth_ad as scm

COVERAGES = (0.01, 0.015, 0.02, 0.03, 0.05, 0.1, 0.15)
FRESH_SEEDS = 51, 52, 53, 54
PEER_COVERAGES = (0.03, 0.05, 0.1)
PICTURE = Path(__file__).parents[1] / "docs" / "images" / "embedding_coverage.png"
MEASURES = ["Adjusted Rand index", "Regions", "Share that is planted", "Share of planted found"]


def embedded(seed: int, method: Any = "embedding", **changes: Any) -> AnnData:
    """The same calls as the files of `dataset` hold."""
    adata = scm.datasets.simulate(**SETS[SET] | changes, rng=seed)
    scm.pp.variable_regions(adata, method=method)
    scm.tl.pca(adata, n_comps=10)
    return adata


def rand_index(scores: np.ndarray, labels: Any) -> float:
    return adjusted_rand_score(labels, KMeans(len(set(labels)), n_init=10, random_state=0).fit_predict(scores))


def judge(scores: np.ndarray, regions: pd.DataFrame, truth: AnnData) -> list[Any]:
    pairs = regions[["chrom", "start", "end"]].reset_index(names="found").astype({"chrom": str})
    planted = truth.uns["truth"]["regions"][["chrom", "start", "end"]].reset_index(names="true").astype({"chrom": str})
    pairs = pairs.merge(planted, on="chrom").query("start_x < end_y and start_y < end_x")
    shares = pairs["found"].nunique() / len(regions), pairs["true"].nunique() / len(planted)
    return [rand_index(scores, truth.obs["cell_type"]), len(regions), *shares]


@cache
def ours(seed: int, coverage: float, method: str = "embedding") -> list[Any]:
    adata = embedded(seed, method, coverage=coverage)
    return judge(adata.obsm["X_pca"], adata.var, adata)


def peer_scores(folder: Path, cells: pd.Index) -> np.ndarray:
    """MethSCAn's regions and residuals, and an iterative PCA as its authors advise."""
    residuals = pd.read_csv(methscan(folder).matrix / "mean_shrunken_residuals.csv.gz", index_col=0)
    return iterative_pca(residuals.loc[cells].to_numpy(), 10)


def peer(coverage: float) -> list[Any]:
    folder, truth = dataset(SET, coverage=coverage)
    regions = pd.read_table(methscan(folder).regions, header=None, usecols=[0, 1, 2], names=["chrom", "start", "end"])
    return judge(peer_scores(folder, truth.obs_names), regions, truth)


def accuracy() -> None:
    coverage = SETS[SET]["coverage"]
    rows = [[f"scmeth_ad, seed {seed}", *ours(seed, coverage)] for seed in SEEDS]
    rows.append(['`method="variance"`, seed 0', *ours(0, coverage, "variance")])
    rows += [["MethSCAn, seed 0", *peer(coverage)]] if WITH_PEER else []
    print_table([f"The {SET} set", *MEASURES], rows)


def curve() -> None:
    import matplotlib.pyplot as plt

    lines = {"scmeth_ad": {coverage: ours(0, coverage)[0] for coverage in COVERAGES}}
    if WITH_PEER:
        lines["MethSCAn"] = {coverage: peer(coverage)[0] for coverage in PEER_COVERAGES}
    rows = [[name, *(line.get(coverage, "") for coverage in COVERAGES)] for name, line in lines.items()]
    print_table(["Adjusted Rand index, seed 0", *(f"{100 * coverage:g}%" for coverage in COVERAGES)], rows)
    figure, ax = plt.subplots(figsize=(4.6, 3), layout="constrained")
    for name, line in lines.items():
        ax.plot([100 * coverage for coverage in line], list(line.values()), "o-", label=name)
    ax.set(xscale="log", xlabel="Genome read per cell (%)", ylabel="Adjusted Rand index", ylim=(-0.04, 1.04))
    ax.set_xticks([100 * c for c in COVERAGES], [f"{100 * c:g}" for c in COVERAGES])
    ax.minorticks_off()
    ax.spines[["top", "right"]].set_visible(False)
    ax.legend(frameon=False, loc="lower right")
    figure.savefig(PICTURE if WITH_PEER and SET == "sparse" else WORK / PICTURE.name, dpi=110)


def neighbours_say(adata: AnnData, labels: np.ndarray, k: int = 10, seed: int = 0) -> np.ndarray:
    folds = StratifiedKFold(5, shuffle=True, random_state=seed)
    return cross_val_predict(KNeighborsClassifier(k), adata.obsm["X_pca"], labels, cv=folds)


def designs() -> None:
    def rare(seed: int, coverage: float) -> str:
        adata = embedded(seed, n_types=8, type_proportions=[14] * 7 + [2], coverage=coverage)
        is_rare = (adata.obs["cell_type"] == "type_7").to_numpy()
        return f"{neighbours_say(adata, is_rare, 3)[is_rare].sum()} of {is_rare.sum()}"

    def path(seed: int) -> float:
        adata = embedded(seed, trajectory=True)
        return abs(spearmanr(adata.obs["pseudotime"], adata.obsm["X_pca"][:, 0]).statistic)

    def identical(seed: int) -> str:
        adata = embedded(seed, n_types=1, drift=0)
        found = adata.uns["scmeth"]["steps"]["variable_regions"]["structure_found"]
        return f"{found}, {np.abs(kurtosis(adata.obsm['X_pca'])).max():.2f}"

    seeds = SEEDS[:3]
    rows = [
        *([f"Rare cells that 3 neighbours recognise, at {c:.0%}", *(rare(s, c) for s in seeds)] for c in (0.03, 0.1)),
        ["Trajectory: rank correlation of PC 1 with time", *map(path, seeds)],
        ["Identical cells: structure found, largest excess kurtosis", *map(identical, seeds)],
    ]
    print_table(["", *(f"Seed {seed}" for seed in seeds)], rows)


def spread(values: Iterable[float]) -> str:
    return "-".join(dict.fromkeys(f"{value:.2f}" for value in np.percentile(list(values), [0, 100])))


def scale_row(design: Callable[..., AnnData], sizes: tuple[int, ...]) -> list[str]:
    """The default, its clusters and its regions' median width, then `tl.pca` on bins of each size."""
    results = []
    for seed in FRESH_SEEDS:
        adata = design(seed)
        scm.pp.variable_regions(adata)
        scm.tl.pca(adata)
        scm.tl.cluster(adata)
        types, used = adata.obs["cell_type"], max(10, adata.obs["cell_type"].nunique())
        row = [
            rand_index(adata.obsm["X_pca"][:, :used], types),
            adjusted_rand_score(types, adata.obs["cluster"].cat.codes),
        ]
        row.append((adata.var["end"] - adata.var["start"]).median() / 1000)
        for size in sizes:
            scm.pp.window_counts(adata, size=size, step=size)
            scm.tl.pca(adata)
            row.append(rand_index(adata.obsm["X_pca"][:, :used], types))
        results.append(row)
    return [spread(column) for column in zip(*results, strict=True)]


def methylomes() -> None:
    """Cells drawn from real bulk methylomes. MethSCAn gets the first seed."""
    rows, drawn = (
        [],
        {
            "H1 and IMR90, 1%": partial(named.h1_and_imr90, replicate=2),
            "H1 and IMR90, 0.2%": partial(named.h1_and_imr90, replicate=2, coverage=0.002),
            "B, T and monocytes, 3%": named.blood,
        },
    )
    for number, (name, design) in enumerate(drawn.items()):
        rows.append([name, *scale_row(design, (500, 2_000, 100_000)), ""])
        if WITH_PEER:
            folder, truth = WORK / f"drawn-{number}", design(FRESH_SEEDS[0])
            if not folder.exists():
                design(FRESH_SEEDS[0], path=folder)
            rows[-1][-1] = rand_index(peer_scores(folder, truth.obs_names), truth.obs["cell_type"])
    print_table(["", "Default", "tl.cluster", "Width, kb", "500 bp", "2 kb", "100 kb", "MethSCAn"], rows)


def scales() -> None:
    designs = named.nested_types, named.broad_domains, named.thin_differences, named.knockout, named.gpc_promoters
    rows = [[design.__name__, *scale_row(design, (2_000, 100_000))] for design in (*designs, named.mch_types)]
    print_table(["", "Default", "tl.cluster", "Width, kb", "2 kb", "100 kb"], rows)


def nulls() -> None:
    rows = []
    for design in named.identical_cells, named.fading_domains:
        for n_cells in 60, 200:
            found = []
            for seed in range(100, 110):
                adata = design(seed, n_cells=n_cells, chrom_sizes=[4_000_000] * 2)
                scm.pp.variable_regions(adata)
                scm.tl.pca(adata)
                scm.tl.cluster(adata)
                step = adata.uns["scmeth"]["steps"]["variable_regions"]
                found.append([step["structure_found"], adata.obs["cluster"].nunique() > 1, step["replication"]])
            rows.append([design.__name__, n_cells, *np.sum(found, axis=0)[:2], np.max(found, axis=0)[2]])
    print_table(["Ten seeds", "Cells", "With structure", "With several clusters", "Highest z-score"], rows)


def plates() -> None:
    """Real neurons, with 90% of each class on one made-up plate."""
    methylated, total, subtypes = luo2017(Path(os.environ["SCMETH_AD_TEST_DATA"], "luo2017"))
    excitatory, rows = subtypes == "mDL-2", []
    for share, batch_key in product((0, 0.15), (None, "plate")):
        found = []
        for rng in map(np.random.default_rng, FRESH_SEEDS):
            plate = rng.random(len(subtypes)) < np.where(excitatory, 0.9, 0.1)
            halved = np.outer(plate, rng.random(total.shape[1]) < share)
            seen = np.where(halved, rng.binomial(methylated, 0.5), methylated)
            adata = scm.io.from_counts(seen, total - seen, obs=pd.DataFrame({"plate": plate}))
            scm.tl.pca(adata, n_comps=10, batch_key=batch_key)
            neighbours = NearestNeighbors(n_neighbors=15).fit(adata.obsm["X_pca"]).kneighbors()[1]
            by_type = (pd.crosstab(subtypes, plate, normalize="index") ** 2).sum(axis=1)[subtypes].mean()
            found.append([rand_index(adata.obsm["X_pca"], excitatory), (plate == plate[neighbours].T).mean() - by_type])
        rows.append([share, batch_key, *np.mean(found, axis=0)])
    print_table(["Regions halved", "batch_key", "Adjusted Rand index", "Excess of same-plate neighbours"], rows)


def luo2017(folder: Path) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    methylated, total = (pd.read_table(folder / f"{name}.tsv.gz", index_col=0).to_numpy() for name in ("meth", "total"))
    return methylated, total, pd.read_table(folder / "cells.tsv")["subtype"].to_numpy(dtype=str)


def neurons(folder: Path) -> Iterator[list[Any]]:
    methylated, total, subtypes = luo2017(folder)
    for hidden in 0, 0.75:
        right, errors = [], []
        for seed in SEEDS:
            shown = np.random.default_rng(seed).random(total.shape) >= hidden
            adata = scm.io.from_counts(methylated * shown, (total - methylated) * shown)
            scm.tl.pca(adata, n_comps=10)
            right.append(np.mean(neighbours_say(adata, subtypes, seed=seed) == subtypes))
            if hidden:
                scm.tl.impute(adata)
                guesses = adata.layers["imputed"], adata.var["baseline"].to_numpy()
                misses = [(guess - methylated / total.clip(1))[~shown & (total > 0)] for guess in guesses]
                errors.append([np.nanmean(miss**2) ** 0.5 for miss in misses])
        yield [f"luo2017, {hidden:.0%} hidden: subtypes right", f"{np.mean(right):.1%} ({min(right):.1%} at worst)"]
    yield ["luo2017: RMS error on hidden entries, imputed and mean", "{:.3f}, {:.3f}".format(*np.mean(errors, axis=0))]


def real() -> None:
    if "SCMETH_AD_TEST_DATA" not in os.environ:
        print("SCMETH_AD_TEST_DATA is not set, so the real data are left out.")
        return
    data = Path(os.environ["SCMETH_AD_TEST_DATA"])
    rows = list(neurons(data / "luo2017"))
    brain, stem = (scm.io.read(sorted((data / n).glob("*.cov.gz"))) for n in ("mouse_brain_12cells", "smallwood2014"))
    brain.obs["label"] = pd.read_csv(data / "mouse_brain_12cells" / "labels.csv", index_col=0)["cell_type"]
    stem.obs["label"] = stem.obs_names.str.startswith("2i") | stem.obs_names.isin(["Ser3", "Ser6"])
    for name, adata in ("mouse_brain_12cells", brain), ("smallwood2014", stem):
        scm.pp.variable_regions(adata)
        scm.tl.pca(adata, n_comps=10)
        known = adata[adata.obs["label"] != "unlabelled"]
        rows.append([f"{name}: adjusted Rand index", rand_index(known.obsm["X_pca"], known.obs["label"])])
    print_table(["Real data", ""], rows)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (accuracy, curve, designs, scales, nulls, real, methylomes, plates)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    parser.add_argument("--no-peer", action="store_true")
    parser.add_argument("--quick", action="store_true")
    arguments = parser.parse_args()
    SET, SEEDS = ("tiny", range(1)) if arguments.quick else ("sparse", range(5))
    WITH_PEER = not arguments.no_peer
    logging.getLogger("scmeth_ad").setLevel(logging.ERROR)
    WORK.mkdir(parents=True, exist_ok=True)
    for name in arguments.parts:
        parts[name]()
