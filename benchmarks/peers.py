"""Cell types by scmeth_ad, MethSCAn and ALLCools on the same files: the accuracy in the README's table.

    python benchmarks/peers.py --allcools PYTHON [SET ...]

PYTHON is an interpreter that has ALLCools, and METHSCAN names that executable. SCMETH_AD_TEST_DATA has the real data.
"""

import argparse
import logging
import os
import subprocess
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import designs
import numpy as np
import pandas as pd
from anndata import AnnData
from embedding import FRESH_SEEDS, peer_scores, rand_index
from harness import WORK, dataset, print_table
from sklearn.metrics import adjusted_rand_score

import scmeth_ad as scm

# Its two routes from counts. Each distinct pair of counts is scored once, as its loop over the bins is slow.
ALLCOOLS_ROUTES = """
import sys, anndata, numpy as np
from ALLCools.clustering import binarize_matrix, filter_regions, log_scale, lsi, significant_pc_test
from ALLCools.count_matrix.dataset import _bin_sf
from ALLCools.mcds.utilities import calculate_posterior_mc_frac
from scipy.sparse import csr_matrix
from sklearn.decomposition import PCA

def fractions(methylated, total):
    adata = anndata.AnnData(calculate_posterior_mc_frac(methylated, total))
    adata.X = np.nan_to_num(adata.X, nan=1).clip(1e-3)  # its prior fails where most bins have a call or two
    log_scale(adata)
    adata.obsm["X_pca"] = PCA(10, random_state=0).fit_transform(adata.X)
    return adata

def hypo_scores(methylated, total):
    scores = np.zeros(total.shape)
    for cell, counts in enumerate(np.dstack([total, methylated])):
        pairs, places = np.unique(counts, axis=0, return_inverse=True)
        scores[cell] = np.array([_bin_sf(n, m, counts[:, 1].sum() / counts[:, 0].sum()) for n, m in pairs])[places]
    adata = anndata.AnnData(csr_matrix(scores))
    binarize_matrix(adata)
    filter_regions(adata)
    lsi(adata, n_components=10)
    return adata

found, counts = {}, np.load(sys.argv[1])
for route in fractions, hypo_scores:
    adata = route(*counts[route.__name__])
    significant_pc_test(adata)
    found[route.__name__] = adata.obsm["X_pca"]
np.savez(sys.argv[1], **found)
"""
BIN_SIZES = {"fractions": 100_000, "hypo_scores": 5_000}

Cells = tuple[Path, pd.Series]
"""A folder of files, and the known types of its cells."""


def stem_cells() -> Cells:
    folder = Path(os.environ["SCMETH_AD_TEST_DATA"], "smallwood2014")
    names = pd.Index(sorted(file.name.removesuffix(".cov.gz") for file in folder.glob("*.cov.gz")))
    return folder, pd.Series(names.str.startswith("2i") | names.isin(["Ser3", "Ser6"]), names)


def drawn(name: str, design: Callable[..., AnnData]) -> Cells:
    if not (folder := WORK / name).exists():
        design(FRESH_SEEDS[0], path=folder)
    return folder, pd.read_table(folder / "truth" / "cells.tsv", index_col=0)["cell_type"]


def simulated() -> Cells:
    folder, truth = dataset("sparse", coverage=0.03)
    return folder, truth.obs["cell_type"]


SETS: dict[str, Callable[[], Cells]] = {
    "stem": stem_cells,
    "h1_imr90": partial(drawn, "h1_imr90", partial(designs.h1_and_imr90, replicate=2, coverage=0.002)),
    "blood": partial(drawn, "blood", designs.blood),
    "simulated": simulated,
}


def allcools_scores(adata: AnnData, python: str) -> list[np.ndarray]:
    """PCA of its normalised fractions, and LSI of its hypo-methylation scores, in the components that it keeps."""
    counts = {}
    for route, size in BIN_SIZES.items():
        bins = scm.pp.window_counts(adata, size=size, step=size, copy=True)
        layers = bins[:, ~bins.var["chrom"].str.removeprefix("chr").isin(["X", "Y", "M", "MT"])].layers
        counts[route] = [layers["methylated"].toarray(), (layers["methylated"] + layers["unmethylated"]).toarray()]
    with tempfile.TemporaryDirectory() as folder:
        np.savez(file := Path(folder, "counts.npz"), **{key: np.array(pair, float) for key, pair in counts.items()})
        subprocess.run([python, "-c", ALLCOOLS_ROUTES, file], check=True, stdout=subprocess.DEVNULL)
        with np.load(file) as found:
            return [found[route] for route in BIN_SIZES]


def compare(name: str, python: str) -> list[object]:
    folder, types = SETS[name]()
    adata = scm.io.read(sorted(folder.glob("*.cov.gz")), progress=False)
    theirs = [peer_scores(folder, adata.obs_names), *allcools_scores(adata, python)]
    scm.pp.variable_regions(adata)
    scm.tl.pca(adata)
    scm.tl.cluster(adata)
    types = types[adata.obs_names]
    unaided = adjusted_rand_score(types, adata.obs["cluster"].cat.codes)
    return [name, unaided, *(rand_index(scores, types) for scores in (adata.obsm["X_pca"][:, :10], *theirs))]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=list(SETS), help=", ".join(SETS))
    parser.add_argument("--allcools", metavar="PYTHON", required=True)
    arguments = parser.parse_args()
    logging.getLogger("scmeth_ad").setLevel(logging.ERROR)
    WORK.mkdir(parents=True, exist_ok=True)
    header = ["Adjusted Rand index", "tl.cluster", "scmeth_ad", "MethSCAn", "ALLCools, 100 kb", "ALLCools, 5 kb"]
    print_table(header, (compare(name, arguments.allcools) for name in arguments.sets))
