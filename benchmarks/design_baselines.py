"""How hard the designs are for plain methods: `python benchmarks/design_baselines.py [SEED [MEASURE ...]]`."""

from __future__ import annotations

import sys
from collections.abc import Callable

import designs
import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.sparse import csr_matrix
from scipy.spatial.distance import squareform
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.metrics import adjusted_rand_score

import scmeth_ad as scm


def bin_counts(adata: AnnData, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Methylated and all calls, as cells x bins."""
    scm.pp.window_counts(adata, size=size, step=size, unit="sites")
    methylated = adata.layers["methylated"].toarray().astype(np.float32)
    return methylated, methylated + adata.layers["unmethylated"].toarray()


def plain_pca(adata: AnnData, size: int) -> float:
    """Adjusted Rand index of k-means on components of the bins' rates, with gaps at the mean."""
    methylated, calls = bin_counts(adata, size)
    rates = np.where(calls > 0, methylated / calls.clip(1) - methylated.sum(axis=0) / calls.sum(axis=0), 0)
    n_types = adata.obs["cell_type"].nunique()
    scores = PCA(max(10, n_types), random_state=0).fit_transform(rates)
    return adjusted_rand_score(adata.obs["cell_type"], KMeans(n_types, n_init=20, random_state=0).fit_predict(scores))


def pearson_pca(adata: AnnData, size: int) -> float:
    """The same on Pearson residuals from a floor and a scale for each cell, with cells scaled to unit length."""
    methylated, calls = bin_counts(adata, size)
    basis = np.vander(methylated.sum(axis=0) / calls.sum(axis=0), 2)
    expected = (basis @ np.linalg.lstsq(basis, (methylated / calls.clip(1)).T)[0]).T.clip(1e-3, 1 - 1e-3)
    residuals = (methylated - calls * expected) / np.sqrt(calls.clip(1) * expected * (1 - expected))
    n_types = adata.obs["cell_type"].nunique()
    scores = PCA(max(10, n_types), random_state=0).fit_transform(residuals)
    scores /= np.linalg.norm(scores, axis=1, keepdims=True)
    return adjusted_rand_score(adata.obs["cell_type"], KMeans(n_types, n_init=20, random_state=0).fit_predict(scores))


def outer_thirds(adata: AnnData) -> dict[str, float]:
    """Precision and recall of `find_dmrs` between the first and the last third of pseudotime."""
    adata.obs["third"] = pd.cut(adata.obs["pseudotime"], 3, labels=["early", "middle", "late"])
    outer = adata[adata.obs["third"] != "middle"].copy()
    found = scm.tl.find_dmrs(outer, "third", group="late", reference="early").query("qvalue < 0.05")
    true = adata.uns["truth"]["trends"]
    overlap = np.equal.outer(found["chrom"].to_numpy(str), true["chrom"].to_numpy(str))
    overlap &= np.less.outer(found["start"].to_numpy(), true["end"].to_numpy())
    overlap &= np.greater.outer(found["end"].to_numpy(), true["start"].to_numpy())
    return {"precision": overlap.any(axis=1).mean(), "recall": overlap.any(axis=0).mean()}


def plain_lineage(adata: AnnData) -> float:
    """Adjusted Rand index of average linkage on the covariance of residuals at shared sites."""
    layers = scm.get.sites(adata).layers
    calls = csr_matrix(layers["methylated"] + layers["unmethylated"])
    rows, sites = calls.nonzero()
    # Adding the calls keeps an entry for each unmethylated site.
    rates = (layers["methylated"] + calls).data / calls.data - 1
    residuals = rates - (np.bincount(sites, rates) / np.bincount(sites))[sites]
    residuals -= (np.bincount(rows, residuals) / np.bincount(rows))[rows]
    values, covered = (csr_matrix((data, sites, calls.indptr)) for data in (residuals, np.ones(len(sites))))
    covariance = (values @ values.T).toarray() / (covered @ covered.T).toarray().clip(1)
    tree = linkage(squareform(covariance.max() - covariance, checks=False), "average")
    return adjusted_rand_score(adata.obs["clone"], fcluster(tree, adata.obs["clone"].nunique(), "maxclust"))


def plain_copy_number(adata: AnnData) -> float:
    """How plain ratios of calls in 1 Mb bins correlate with the truth."""
    shares = bin_counts(adata, 1_000_000)[1] + 0.5
    shares /= shares.sum(axis=1, keepdims=True)
    ratios, true = np.log2(shares / np.median(shares, axis=0)), designs.true_log_ratios(adata, adata.var)
    return np.corrcoef(ratios.ravel(), true.ravel())[0, 1]


def plain_clones(adata: AnnData) -> dict[str, float]:
    return {"clones": plain_lineage(adata), "copy number": plain_copy_number(adata)}


def by_width(design: Callable[[int], AnnData], *sizes: int) -> Callable[[int], dict[str, float]]:
    def measure(seed: int) -> dict[str, float]:
        adata = design(seed)
        methods = (
            {"rates": plain_pca, "residuals": pearson_pca}
            if "CH" in adata.uns["scmeth"]["context"]
            else {"rates": plain_pca}
        )
        return {f"{name} {size:,} bp": method(adata, size) for size in sizes for name, method in methods.items()}

    return measure


MEASURES: dict[str, Callable[[int], dict[str, float]]] = {
    "broad_domains": by_width(designs.broad_domains, 2_000, 100_000),
    "thin_differences": by_width(designs.thin_differences, 2_000, 20_000, 100_000),
    "nested_types": by_width(designs.nested_types, 1_000, 100_000),
    "sorted_plates": by_width(designs.sorted_plates, 1_000, 100_000),
    "mch_types": by_width(designs.mch_types, 100_000),
    "gpc_promoters": by_width(designs.gpc_promoters, 2_000, 100_000),
    "trajectory": lambda seed: outer_thirds(designs.trajectory(seed)),
    "clones": lambda seed: plain_clones(designs.clones(seed)),
}

if __name__ == "__main__":
    seed, *names = sys.argv[1:] or ["0"]
    for name in names or MEASURES:
        print(name, *(f"{key}: {value:.2f}" for key, value in MEASURES[name](int(seed)).items()), sep="\t", flush=True)
