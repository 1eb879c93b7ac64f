"""The figures in docs/methods/smallwood.md.

Run all parts, or name some: python benchmarks/smallwood.py [degrees] [sites] [real] [rates]
`real` needs SCMETH_AD_TEST_DATA.
"""

import os
import sys
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from anndata import AnnData
from designs import mch_types
from harness import print_table
from scipy.stats import spearmanr
from sklearn.metrics import adjusted_rand_score, average_precision_score

import scmeth_ad as scm

GENOME = {"chrom_sizes": [10_000_000], "coverage": 0.15}
N_REPEATS = 20


def windows(n_cells: int, **options: float) -> AnnData:
    adata = scm.datasets.simulate(n_cells, **GENOME, **options)
    scm.pp.window_counts(adata, step=3000)
    return adata


def coverage(n_cells: int, dof: str) -> float:
    """How often the interval holds a window's expected variance: its mean over many other sets of identical cells."""
    pool = windows(n_cells * N_REPEATS, n_types=1, drift=0)
    sets = [
        scm.pp.highly_variable_sites(pool[k::N_REPEATS], method="published", dof=dof, copy=True).var
        for k in range(N_REPEATS)
    ]
    tested = sets[0][sets[0]["n_cells"] >= 5]
    others = np.ma.masked_invalid([var.loc[tested.index, "variance"] for var in sets[1:]])
    expected = others.mean(axis=0).filled(np.nan)
    return float(((tested["variance_lower"] <= expected) & (expected <= tested["variance_upper"])).mean())


def ranking(dof: str) -> tuple[float, float]:
    """Average precision for the windows that are at least half planted, and its value by chance."""
    adata = windows(50, n_types=2, n_regions=200)
    scm.pp.highly_variable_sites(adata, method="published", dof=dof)
    var, planted = adata.var[adata.var["n_cells"] >= 5], adata.uns["truth"]["regions"]
    ends = np.minimum.outer(var["end"].to_numpy(), planted["end"].to_numpy())
    hit = (ends - np.maximum.outer(var["start"].to_numpy(), planted["start"].to_numpy())).max(axis=1) >= 1500
    return average_precision_score(hit, np.nan_to_num(var["variance_lower"], posinf=1e300)), hit.mean()


def degrees() -> None:
    print_table(
        ["dof", "Coverage, 12 cells", "Coverage, 50 cells", "Average precision", "By chance"],
        [[dof, coverage(12, dof), coverage(50, dof), *ranking(dof)] for dof in ("effective", "weight_sum", "printed")],
    )


def tree_index(adata: AnnData, labels: Any, **options: Any) -> float:
    scm.pp.highly_variable_sites(adata, **options)
    scm.tl.dendrogram(adata, n_clusters=len(set(labels)))
    return adjusted_rand_score(labels, adata.obs["dendrogram_cluster"])


def sites() -> None:
    """The top 300 windows of the standard set."""
    rows = []
    for seed in range(200, 203):
        adata = scm.datasets.simulate(
            200, n_types=4, chrom_sizes=[60_000_000] * 3, coverage=0.07, n_regions=1080, rng=seed
        )
        scm.pp.window_counts(adata)
        for method in ("calibrated", "published"):
            index = tree_index(adata, adata.obs["cell_type"], n_top=300, method=method)
            pairs = (
                adata.var[adata.var["highly_variable"]]
                .astype({"chrom": str})
                .merge(adata.uns["truth"]["regions"].astype({"chrom": str}), on="chrom")
            )
            planted = pairs.query("start_x < end_y and start_y < end_x").drop_duplicates(["chrom", "start_x"])
            rows.append([method, seed, len(planted) / 300, index])
    print_table(["Method", "Seed", "Planted", "Adjusted Rand index"], sorted(rows))


def real() -> None:
    """The split of Smallwood's cells at each `n_top`, and the bands of `pl.locus` with shuffled labels."""
    if not (data := os.environ.get("SCMETH_AD_TEST_DATA")):
        print("Skipping Smallwood's cells: SCMETH_AD_TEST_DATA is not set.")
        return
    adata = scm.pp.window_counts(scm.io.read(Path(data) / "smallwood2014", progress=False), copy=True)
    labels = adata.obs_names.str.startswith("2i") | adata.obs_names.isin(["Ser3", "Ser6"])
    for method in ("published", "calibrated"):
        indices = {n_top: tree_index(adata, labels, n_top=n_top, method=method) for n_top in range(100, 1001, 25)}
        print(method, f"misses, of {len(indices)}:", {n_top: round(x, 2) for n_top, x in indices.items() if x < 1})
    shares, rng = [], np.random.default_rng(0)
    for name in adata.var["highly_variable_rank"].nsmallest(40).index:
        adata.obs["shuffled"] = rng.permutation(labels)
        figure = scm.pl.locus(adata, name, flank=3000, groupby="shuffled", show=False)
        one, other = (
            pd.DataFrame(np.concatenate([path.vertices for path in band.get_paths()])).groupby(0)[1].agg(["min", "max"])
            for band in next(ax for ax in figure.axes if ax.get_label() == "mean").collections[:2]
        )
        both = one.join(other, how="inner", rsuffix="_other")
        shares.append(((both["min"] > both["max_other"]) | (both["min_other"] > both["max"])).mean())
        plt.close(figure)
    print(f"Disjoint bands: {np.mean(shares):.1%} of windows, in {np.count_nonzero(shares)} of {len(shares)} plots")


def rates() -> None:
    """The rank correlation of mCH rates with depth."""
    rows = []
    for size in (3_000, 20_000, 100_000):
        adata = scm.pp.window_counts(mch_types(200, n_cells=90), size=size, step=size, copy=True)
        scm.pp.rates(adata)
        methylated, unmethylated = (adata.layers[name].toarray() for name in ("methylated", "unmethylated"))
        depth = methylated + unmethylated
        rows.append(
            [size, *(spearmanr(r[depth > 0], depth[depth > 0])[0] for r in (adata.X, (methylated + 1) / (depth + 2)))]
        )
    print_table(["Bins", "pp.rates", "(m + 1) / (n + 2)"], rows)


if __name__ == "__main__":
    parts = [degrees, sites, real, rates]
    for part in [part for part in parts if part.__name__ in sys.argv] or parts:
        part()
