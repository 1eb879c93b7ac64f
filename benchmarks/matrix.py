"""Speed and memory: from files to a saved matrix against MethSCAn, and `tl.pca` against a plain iterative PCA.

Run `python benchmarks/matrix.py`; `--quick` tries it at a tiny size.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
from harness import dataset, methscan, print_table, run_python
from plain_pca import iterative_pca

import scmeth_ad as scm

SCRIPT = """
import scmeth_ad as scm
adata = scm.io.read({folder!r}, store={store!r})
scm.pp.variable_regions(adata)
scm.io.write(adata, {output!r})
"""


def whole_processes(name: str, repeats: int) -> None:
    """Each of our runs is one new process that reads the files, finds the regions, counts them and saves all."""
    folder = dataset(name).folder
    steps = methscan(folder).steps
    total = sum(step.seconds for step in steps.values())
    rows: list[list[object]] = [[f"methscan {key}", step.seconds, step.peak_gb, ""] for key, step in steps.items()]
    rows.append(["MethSCAn, all four", total, max(step.peak_gb for step in steps.values()), 1.0])

    def run(*, cold: bool, stored: bool) -> tuple[float, float]:
        with tempfile.TemporaryDirectory() as scratch:
            store = str(Path(scratch) / "calls.zarr") if stored else None
            code = SCRIPT.format(folder=str(folder), store=store, output=str(Path(scratch) / "regions.h5ad"))
            return run_python(code, cold=cold)[:2]

    for label, cold, stored in (
        ("first run, compiling", True, False),
        ("later runs", False, False),
        ("store", False, True),
    ):
        runs = [run(cold=cold, stored=stored) for _ in range(1 if cold else repeats + 1)]
        seconds, peak_gb = np.median(runs if cold else runs[1:], axis=0)  # the first may have had to compile
        rows.append([f"scmeth_ad, {label}", seconds, peak_gb, total / seconds])
    print_table([f"The {name} set", "Seconds", "Peak GB", "Speed-up"], rows)


def pca(n_cells: int, n_regions: int) -> None:
    """Eight types, with a quarter of the entries observed. Only our time includes the residuals."""
    from sklearn.cluster import KMeans
    from sklearn.metrics import adjusted_rand_score

    rng = np.random.default_rng(0)
    types = rng.integers(0, 8, n_cells)
    levels = np.where(rng.random((8, n_regions)) < 0.15, 0.2, 0.8)
    covered = rng.random((n_cells, n_regions)) < 0.25 * rng.lognormal(-0.08, 0.4, (n_cells, 1))
    total = covered * rng.integers(1, 6, covered.shape, dtype=np.int32)
    methylated = np.zeros_like(total)
    methylated[covered] = rng.binomial(total[covered], levels[types][covered])
    adata = scm.io.from_counts(methylated, total - methylated)
    del methylated, total
    scm.tl.pca(adata[:50].copy(), n_comps=10)  # loads the kernels

    start = time.perf_counter()
    scm.tl.pca(adata, n_comps=10)
    ours = time.perf_counter() - start
    dense = np.where(covered, adata.layers["residual"].toarray(), np.nan)
    start = time.perf_counter()
    scores = iterative_pca(dense, 10)
    plain = time.perf_counter() - start
    rows = [
        [
            label,
            seconds,
            plain / seconds,
            adjusted_rand_score(types, KMeans(8, n_init=10, random_state=0).fit_predict(x)),
        ]
        for label, seconds, x in (("Plain iterative PCA", plain, scores), ("tl.pca", ours, adata.obsm["X_pca"]))
    ]
    print_table([f"{n_cells:,} cells x {n_regions:,} regions", "Seconds", "Speed-up", "Adjusted Rand index"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--only", choices=["processes", "pca"])
    arguments = parser.parse_args()
    if arguments.only != "pca":
        whole_processes(*(("tiny", 1) if arguments.quick else ("standard", 3)))
    if arguments.only != "processes":
        pca(*((200, 1000) if arguments.quick else (5000, 20_000)))
