"""The figures for trends in docs/methods/differential.md: accuracy, speed, error rates, and agreement with edgeR.

    python benchmarks/trends.py [accuracy] [errors] [edger] [--runs 20]

`edger` needs Rscript with edgeR, such as Debian's r-bioc-edger.
"""

from __future__ import annotations

import argparse
import logging
import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from designs import ageing_donors, trajectory
from dmrs import ALPHA, called, shared_bases
from harness import print_table

import scmeth_ad as scm
from scmeth_ad._methods.multiple_testing import benjamini_hochberg

# The model of Chen et al. 2017 (F1000Research 6:2055): a level for each sample, and log odds that follow the design.
EDGER = """
suppressMessages(library(edgeR))
counts <- as.matrix(read.csv("counts.csv"))
x <- read.csv("x.csv")$x
sizes <- rep(colMeans(matrix(colSums(counts), 2)), each = 2)
design <- modelMatrixMeth(model.matrix(~x))
y <- estimateDisp(DGEList(counts, lib.size = sizes), design, trend = "none")
write.csv(glmLRT(glmFit(y, design), coef = ncol(design))$table, "result.csv")
"""


def precision_and_recall(found: pd.DataFrame, planted: pd.DataFrame) -> list[float]:
    right = (shared_bases(found, planted) > 0).mean() if len(found) else np.nan
    return [len(found), right, (shared_bases(planted, found) > 0).mean()]


def accuracy(options: argparse.Namespace) -> None:
    trends = partial(scm.tl.find_trends, key="pseudotime")
    tests = {
        "`find_trends`": trends,
        '`covariates="donor"`': partial(trends, covariates="donor"),
        '`sample_key="donor"`': partial(trends, sample_key="donor"),
        "`smooth=True`": partial(trends, smooth=True),
        "`find_dmrs`, outer thirds": partial(scm.tl.find_dmrs, groupby="third", group=0, reference=2),
        "`find_dmrs`, halves": partial(scm.tl.find_dmrs, groupby="late", group=True),
    }
    runs = []
    for seed in range(300, 300 + max(options.runs // 4, 1)):
        adata = trajectory(seed)
        adata.obs["third"] = pd.qcut(adata.obs["pseudotime"], 3, labels=False)
        adata.obs["late"] = adata.obs["pseudotime"] > 0.5
        trends(adata, sample_key="donor")  # fits the noise model, and compiles
        for name, test in tests.items():
            start, table = time.process_time(), test(adata)
            seconds = time.process_time() - start
            runs.append([name, *precision_and_recall(called(table), adata.uns["truth"]["trends"]), seconds])
    means = pd.DataFrame(runs).groupby(0, sort=False).mean()
    means[4] /= means[4].iloc[-1]
    print_table(["Test", "Calls", "Precision", "Recall", "CPU time, to halves"], means.reset_index().to_numpy())


def errors(options: argparse.Namespace) -> None:
    cases = {
        "A random number": ("random", {}),
        "Depth": ("n_sites", {}),
        "The global level": ("mean_methylation", {}),
        "A number that follows the donor, `covariates`": ("follows", {"covariates": "donor"}),
        "The same, `sample_key`": ("follows", {"sample_key": "donor"}),
        "The same with neither": ("follows", {}),
        "Ages of 6 donors, `sample_key`": ("age", {"sample_key": "donor"}),
        "A random number, `smooth`": ("random", {"smooth": True}),
    }
    counts = []
    for seed in range(300, 300 + options.runs):
        adata, rng = ageing_donors(seed, n_trends=0, chrom_sizes=[5_000_000]), np.random.default_rng(seed)
        adata.obs["random"] = rng.random(adata.n_obs)
        adata.obs["follows"] = adata.obs["age"] + rng.normal(0, 15, adata.n_obs)
        counts.append([len(called(scm.tl.find_trends(adata, key, **how))) for key, how in cases.values()])
    rows = [[name, np.count_nonzero(own), max(own)] for name, own in zip(cases, np.transpose(counts), strict=True)]
    print_table(["No trend along", f"Runs with a call, of {options.runs}", "Most calls"], rows)


def edger(options: argparse.Namespace) -> None:
    """Both get the same windows of 2 kb, and edgeR each donor's pooled reads."""
    adata, rows = ageing_donors(200), []
    scm.pp.window_counts(adata, size=2000, step=2000)
    pooled = scm.get.pseudobulk(adata, "donor")
    layers = [pooled.to_df(name).astype(int) for name in ("methylated", "unmethylated")]
    covered = (layers[0] + layers[1]).min() >= 8
    counts = pd.concat([layer.loc[donor, covered] for donor in pooled.obs_names for layer in layers], axis=1)
    adata.obs["old"] = adata.obs["age"] > 50
    planted = adata.uns["truth"]["trends"]
    for key in ("old", "age"):
        with tempfile.TemporaryDirectory() as folder:
            counts.to_csv(Path(folder, "counts.csv"), index=False, header=list(map(str, range(counts.shape[1]))))
            x = adata.obs.groupby("donor", observed=True)[key].first()[pooled.obs_names]
            x.astype(float).rename("x").to_csv(Path(folder, "x.csv"))
            subprocess.run(["Rscript", "-e", EDGER], cwd=folder, check=True)
            theirs = pd.read_csv(Path(folder, "result.csv")).set_axis(counts.index).join(adata.var)
        theirs["qvalue"] = benjamini_hochberg(theirs["PValue"].to_numpy())
        if key == "old":
            scm.tl.rank_regions_groups(adata, key, groups=True, sample_key="donor", mask_var=covered.to_numpy())
            ours = scm.get.markers(adata).set_index("name")
            scores = ours["score"].corr(np.sign(theirs["logFC"]) * theirs["LR"] ** 0.5)
            print(f"Correlations: scores {scores:.2f}, effects {ours['difference'].corr(theirs['logFC']):.2f}")
        else:
            ours = scm.tl.find_trends(adata, key, sample_key="donor")
        ours, theirs = called(ours), theirs[theirs["qvalue"] < ALPHA]
        for name, own, other in (("scmeth_ad", ours, theirs), ("edgeR", theirs, ours)):
            rows.append([key, name, *precision_and_recall(own, planted), (shared_bases(own, other) > 0).mean()])
    print_table(["Variable", "Test", "Calls", "Precision", "Recall", "Called by the other too"], rows)


def main() -> None:
    parts = {part.__name__: part for part in (accuracy, errors, edger)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", help="by default all")
    parser.add_argument("--runs", type=int, default=20, help="for the error rates; `accuracy` takes a quarter")
    options = parser.parse_args()
    logging.getLogger("scmeth_ad").setLevel(logging.ERROR)
    for name in options.parts or parts:
        parts[name](options)


if __name__ == "__main__":
    main()
