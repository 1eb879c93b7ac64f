"""Time and memory of the workflow on a store: against memory, over the number of cells, and on a full-size genome.

Run all parts, or name some: python benchmarks/atlas.py [store] [cells] [genome] [distances]
"""

import json
import sys
import tempfile
from pathlib import Path

from harness import WORK, Measurement, dataset, print_table, run_python

STEPS = {
    "io.read": "adata = scm.io.read(folder, store=store, progress=False)",
    "window_counts": "scm.pp.window_counts(adata)",
    "highly_variable_sites": "scm.pp.highly_variable_sites(adata)",
    "variable_regions": "scm.pp.variable_regions(adata)",
    "pca": "scm.tl.pca(adata)",
    "beta_mixture": "scm.tl.beta_mixture(adata)",
    "find_dmrs": "adata.obs['type'] = anndata.read_h5ad(f'{folder}/truth/truth.h5ad').obs['cell_type']\n"
    "scm.tl.find_dmrs(adata, 'type', group='type_0')",
}
THROUGH_PCA = list(STEPS)[:5]


def workflow(folder: Path, steps: list[str], *, stored: bool) -> tuple[Measurement, dict[str, float]]:
    """One process. Returns it, and each step's seconds with the number of calls and the store's bytes."""
    with tempfile.TemporaryDirectory(dir=WORK) as scratch:
        code = [
            "import json, time, anndata, scmeth_ad as scm",
            f"folder, store, found = {str(folder)!r}, {f'{scratch}/calls.zarr' if stored else None!r}, {{}}",
            *(f"start = time.perf_counter()\n{STEPS[s]}\nfound[{s!r}] = time.perf_counter() - start" for s in steps),
            "print(json.dumps({**found, 'calls': int(adata.obs['n_sites'].sum()), 'regions': adata.n_vars}))",
        ]
        process = run_python("\n".join(code))
        return process, {**json.loads(process.stdout), "bytes": size_of(Path(scratch), "**/*")}


def size_of(folder: Path, pattern: str) -> int:
    return sum(file.stat().st_size for file in folder.glob(pattern) if file.is_file())


def store_against_memory() -> None:
    folder = dataset("standard").folder
    rows = []
    for stored in (False, True):
        runs = sorted((workflow(folder, list(STEPS), stored=stored) for _ in range(3)), key=lambda run: run[0].seconds)
        process, found = runs[1]
        rows.append(["store" if stored else "memory", *(found[step] for step in STEPS), *process[:2]])
    print_table(["Calls in", *STEPS, "Process, s", "Peak, GB"], rows)
    print(f"Store / memory: {rows[1][-2] / rows[0][-2]:.2f}")
    print(f"Store: {found['bytes'] / 1e6:.0f} MB; gzip input: {size_of(folder, '*.gz') / 1e6:.0f} MB\n")


def more_cells() -> None:
    rows = []
    for n_cells in (300, 1000, 3000):
        process, found = workflow(dataset("standard", n_cells=n_cells).folder, THROUGH_PCA, stored=True)
        rows.append([n_cells, found["calls"] / 1e6, found["regions"], *process[:2]])
    print_table(["Cells", "Million calls", "Regions", "Through PCA, s", "Peak, GB"], rows)


def full_genome() -> None:
    process, found = workflow(dataset("atlas").folder, list(STEPS), stored=True)
    billions = found["calls"] / 1e9
    print_table(["Step", "Seconds per billion calls"], [[step, found[step] / billions] for step in STEPS])
    print(f"{billions:.2f} billion calls, {found['regions']:,} regions: {process.seconds:.0f} s, ", end="")
    print(f"peak {process.peak_gb:.2f} GB, store {found['bytes'] / 1e9:.2f} GB\n")


def distances() -> None:
    process = run_python(
        "import time, numpy as np, scmeth_ad as scm\n"
        "rng = np.random.default_rng(0)\n"
        "adata = scm.io.from_counts(*rng.poisson(2, (2, 5000, 3000)) * (rng.random((5000, 3000)) < 0.4))\n"
        "start = time.perf_counter(); scm.tl.distances(adata); scm.tl.dendrogram(adata, n_clusters=5)\n"
        "print(time.perf_counter() - start)"
    )
    print(f"Distances and linkage, 5,000 x 3,000: {float(process.stdout):.1f} s, peak {process.peak_gb:.2f} GB\n")


if __name__ == "__main__":
    parts = {"store": store_against_memory, "cells": more_cells, "genome": full_genome, "distances": distances}
    workflow(dataset("tiny").folder, list(STEPS), stored=True)  # compiles the kernels
    for name in sys.argv[1:] or parts:
        parts[name]()
