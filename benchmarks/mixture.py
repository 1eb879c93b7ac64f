"""The beta mixture: its speed against `methscan prepare`, and the figures in docs/methods/mixture.md.

Run all parts, or name some: python benchmarks/mixture.py [speed] [errors] [power] [luo]
The last needs SCMETH_AD_TEST_DATA. With `tiny`, the speed is taken on a small set.
"""

import os
import sys
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from harness import dataset, methscan, print_table, run_python
from sklearn.metrics import adjusted_rand_score

import scmeth_ad as scm

TIMED = {
    "beta_mixture, all windows": "scm.tl.beta_mixture(adata)",
    "cell_variance, 10,000 windows": "scm.tl.cell_variance(adata, mask_var=some)",
}
SCRIPT = """
import time, numpy as np, scmeth_ad as scm
adata = scm.io.read({folder!r}, progress=False)
scm.pp.window_counts(adata)
some = np.random.default_rng(0).permutation(adata.n_vars) < 10_000
start = time.perf_counter()
{call}
print(time.perf_counter() - start)
"""
IDENTICAL: dict[str, dict[str, Any]] = {
    "20 cells": {"n_cells": 20},
    "100 cells": {"n_cells": 100},
    "500 cells": {"n_cells": 500},
    "100 cells, drift 0.5": {"n_cells": 100, "drift": 0.5},
    "100 cells, 100% coverage, 60% duplicates": {"n_cells": 100, "coverage": 1, "duplicate_rate": 0.6},
}


def speed() -> None:
    folder = dataset("tiny" if "tiny" in sys.argv else "standard").folder
    prepare = methscan(folder, ["prepare"]).steps["prepare"].seconds
    rows = []
    for name, call in TIMED.items():
        script = SCRIPT.format(folder=str(folder / "*.cov.gz"), call=call)
        cold, warm = run_python(script, cold=True), run_python(script)
        seconds = float(cold.stdout), float(warm.stdout)
        rows.append([name, *seconds, prepare, seconds[0] / prepare, warm.peak_gb])
    print_table(["Call", "With compiling (s)", "Compiled (s)", "methscan prepare (s)", "Ratio", "Peak GB"], rows)


def shares(adata: AnnData, **options: Any) -> str:
    scm.tl.beta_mixture(adata, **options)
    return f"{(adata.var['mixture_pvalue'] < 0.05).mean():.1%}, {adata.var['subset_specific'].mean():.2%}"


def excludes_zero(adata: AnnData, method: Any) -> pd.Series:
    scm.tl.cell_variance(adata, method=method)
    return adata.var["cell_variance_lower"] > 0


def errors() -> None:
    rows = []
    for seed, (name, options) in enumerate(IDENTICAL.items()):
        adata = scm.datasets.simulate(**{"n_types": 1, "drift": 0, **options}, rng=500 + seed)
        scm.pp.window_counts(adata)
        scm.pp.highly_variable_sites(adata, n_top=250)
        counts = scm.io.from_counts(adata.layers["methylated"], adata.layers["unmethylated"])
        tests = [shares(adata), shares(adata, method="published"), shares(counts)]
        picked = shares(adata, mask_var="highly_variable").split()[1]
        intervals = [f"{excludes_zero(adata, method).mean():.1%}" for method in ("calibrated", "published")]
        rows.append([name, *tests, picked, ", ".join(intervals)])
    header = ["Identical cells", "Calibrated", "Published", "Without calls", "Top 5% only", "Interval excludes 0"]
    print_table(header, rows)


def power() -> None:
    rows = []
    for n_types, coverage in ((2, 0.15), (3, 0.15), (8, 0.15), (3, 0.3)):
        found = pd.DataFrame([power_once(n_types, coverage, seed) for seed in range(510, 513)]).mean()
        rows.append(
            [f"{n_types} types, {coverage:.0%}", *(f"{value:.0%}" for value in found.iloc[:-1]), found.iloc[-1]]
        )
    print_table(["100 cells", *found.index], rows)


def power_once(n_types: int, coverage: float, seed: int) -> dict[str, float]:
    adata = scm.datasets.simulate(100, n_types=n_types, coverage=coverage, chrom_sizes=[6_000_000], rng=seed)
    truth = adata.uns["truth"]["regions"]
    regions = scm.pp.region_counts(adata, truth, copy=True)
    scm.pp.window_counts(adata)
    starts, ends = adata.var[["start", "end"]].to_numpy().T
    touches = (truth[["start"]].to_numpy() < ends) & (truth[["end"]].to_numpy() > starts)
    for data in (regions, adata):
        scm.tl.beta_mixture(data)
    scm.tl.subpopulations(adata)
    called = adata.var["subset_specific"].to_numpy()
    return {
        "Called in a window": (touches & called).any(axis=1).mean(),
        "Called windows that are false": (called & ~touches.any(axis=0)).sum() / max(called.sum(), 1),
        "Called as a given region": regions.var["subset_specific"].mean(),
        "Interval excludes 0": np.mean(excludes_zero(regions, "calibrated")),
        "Subpopulations (adjusted Rand index)": adjusted_rand_score(
            adata.obs["cell_type"], adata.obs["subpopulation"].cat.codes
        ),
    }


def luo() -> None:
    if not (data := os.environ.get("SCMETH_AD_TEST_DATA")):
        print("Skipping the data of Luo et al.: SCMETH_AD_TEST_DATA is not set.")
        return
    adata = scm.io.read(Path(data) / "luo2018" / "cells", progress=False)
    scm.pp.region_counts(adata, Path(data) / "luo2018" / "regions.bed")
    published = scm.tl.beta_mixture(adata, method="published", copy=True).var
    calibrated = scm.tl.beta_mixture(adata, copy=True).var
    rows = []
    for name, var in (("published", published), ("calibrated", calibrated)):
        called = var["subset_specific"]
        rows.append(
            [name, (var["mixture_pvalue"] < 0.05).sum(), called.sum(), published["subset_specific"][called].sum()]
        )
    print_table(["115 regions", "p < 0.05", "Called", "Of those, the authors'"], rows)


if __name__ == "__main__":
    parts = [speed, errors, power, luo]
    for part in [part for part in parts if part.__name__ in sys.argv] or parts:
        part()
