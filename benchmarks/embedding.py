"""How well `pp.variable_regions` and `tl.pca` find cell types, on simulated and on real cells.

Run `python benchmarks/embedding.py`, or name some of its parts. The real data are read from SCMETH_AD_TEST_DATA.
`--no-peer` leaves MethSCAn out, and `--quick` tries the script at a tiny size.
"""

import argparse
import logging
import os
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from harness import SETS, WORK, dataset, methscan, print_table
from plain_pca import iterative_pca
from scipy.stats import kurtosis, spearmanr
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier

import scmeth_ad as scm

COVERAGES = (0.01, 0.015, 0.02, 0.03, 0.05, 0.1, 0.15)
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


def peer(coverage: float) -> list[Any]:
    """MethSCAn's regions and residuals, and an iterative PCA as its authors advise."""
    folder, truth = dataset(SET, coverage=coverage)
    run = methscan(folder)
    residuals = pd.read_csv(run.matrix / "mean_shrunken_residuals.csv.gz", index_col=0).loc[truth.obs_names]
    regions = pd.read_table(run.regions, header=None, usecols=[0, 1, 2], names=["chrom", "start", "end"])
    return judge(iterative_pca(residuals.to_numpy(), 10), regions, truth)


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


def neurons(folder: Path) -> Iterator[list[Any]]:
    methylated, total = (pd.read_table(folder / f"{name}.tsv.gz", index_col=0).to_numpy() for name in ("meth", "total"))
    subtypes = pd.read_table(folder / "cells.tsv")["subtype"].to_numpy(dtype=str)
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
    parts = {part.__name__: part for part in (accuracy, curve, designs, real)}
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
