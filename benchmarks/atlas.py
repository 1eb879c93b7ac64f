"""Time and memory on a store: against memory, over the number of cells, on Dask workers and on a full-size genome.

Run all parts, or name some: python benchmarks/atlas.py [store] [cells] [dask] [genome] [distances]
Each workflow has a process of its own. It first runs on a few cells, so that no step's time includes loading or
compiling, and then prints each step as it ends.
"""

import argparse
import multiprocessing
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from dataclasses import dataclass, field
from io import StringIO
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
import pandas as pd
import psutil
from anndata import AnnData
from harness import WORK, dataset, print_table, run_python
from shallow_cells import shallow_cells
from sklearn.metrics import adjusted_rand_score

import scmeth_ad as scm

READ, RUN, REPORT = "io.read", "scmeth run", "its report and files"
STEPS: dict[str, Callable[[AnnData], object]] = {
    "window_counts": lambda adata: scm.pp.window_counts(adata),
    "highly_variable_sites": lambda adata: scm.pp.highly_variable_sites(adata),
    "variable_regions": lambda adata: scm.pp.variable_regions(adata),
    "pca": lambda adata: scm.tl.pca(adata),
    "doublets": lambda adata: scm.tl.doublets(adata),
    "cluster": lambda adata: scm.tl.cluster(adata),
    "rank_regions_groups": lambda adata: scm.tl.rank_regions_groups(adata, "cluster"),
    "beta_mixture": lambda adata: scm.tl.beta_mixture(adata),
    "cell_variance": lambda adata: scm.tl.cell_variance(adata),
    "find_dmrs": lambda adata: scm.tl.find_dmrs(adata, "cell_type", group="type_0"),
}
PASSES = [step for step in STEPS if step not in ("doublets", "cluster", "rank_regions_groups", "cell_variance")]


class Cost(NamedTuple):
    """Wall time, CPU time and peak memory of a step."""

    seconds: float
    cpu_seconds: float
    peak_gb: float


@dataclass
class Run:
    """What each step cost, and the cells as the steps left them."""

    costs: dict[str, Cost] = field(default_factory=dict)
    obs: pd.DataFrame = field(default_factory=pd.DataFrame)
    n_regions: int = 0
    store_bytes: int = 0

    @property
    def n_calls(self) -> int:
        return int(self.obs["n_sites"].sum())

    @property
    def total(self) -> Cost:
        seconds, cpu_seconds, peaks = zip(*(cost for step, cost in self.costs.items() if step != REPORT), strict=True)
        return Cost(sum(seconds), sum(cpu_seconds), max(peaks))

    @contextmanager
    def measuring(self, step: str) -> Iterator[None]:
        """CPU time and memory are those of this process, without any Dask workers."""
        process, ended, sizes = psutil.Process(), threading.Event(), []

        def sample() -> None:
            while not ended.wait(0.05):
                sizes.append(process.memory_info().rss)

        threading.Thread(target=sample, daemon=True).start()
        start, cpu_start = time.perf_counter(), time.process_time()
        yield
        ended.set()
        peak_gb = max([*sizes, process.memory_info().rss]) / 1e9
        self.costs[step] = cost = Cost(time.perf_counter() - start, time.process_time() - cpu_start, peak_gb)
        print(f"  {step}: {cost.seconds:.1f} s, {cost.cpu_seconds:.1f} s of CPU, {peak_gb:.2f} GB", flush=True)


def workflow(cells: pd.DataFrame, steps: Sequence[str], *, stored: bool = True, workers: int = 0) -> Run:
    """Read the cells' `file`s and run the steps, in a new process: on threads, or on Dask workers of one thread."""
    print(f"{len(cells):,} cells {'on a store' if stored else 'in memory'}", flush=True)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_warm_and_run, cells, steps, stored, workers).result()


def _warm_and_run(cells: pd.DataFrame, steps: Sequence[str], stored: bool, workers: int) -> Run:
    with ExitStack() as stack:
        if workers:
            from distributed import Client

            stack.enter_context(Client(n_workers=workers, threads_per_worker=1, dashboard_address=None))
        with redirect_stdout(StringIO()), redirect_stderr(StringIO()):
            _run(_shallow(300), steps, stored)
        return _run(cells, steps, stored)


def _run(cells: pd.DataFrame, steps: Sequence[str], stored: bool) -> Run:
    run = Run()
    with tempfile.TemporaryDirectory(dir=WORK) as scratch:
        store = Path(scratch, "calls.zarr")
        with run.measuring(READ):
            adata = scm.io.read(list(cells["file"]), store=store if stored else None, progress=False)
        adata.obs = adata.obs.join(cells.drop(columns="file"))
        for step in (step for step in steps if step != RUN):
            with run.measuring(step):
                STEPS[step](adata)
        run.obs, run.n_regions, run.store_bytes = adata.obs, adata.n_vars, size_of(store, "**/*")
        del adata
        if RUN in steps:
            _run_command(run, store, Path(scratch, "results"))
    return run


def _run_command(run: Run, store: Path, out: Path) -> None:
    from scmeth_ad.cli import _run as command
    from scmeth_ad.cli import main

    measured = run.measuring(REPORT)(command.write_results)
    with run.measuring(RUN), patch.object(command, "write_results", measured):
        main(["run", str(store), "--out", str(out)], standalone_mode=False)


def _shallow(n_cells: int) -> pd.DataFrame:
    cells = shallow_cells(n_cells)
    return cells.assign(**{name: "type_" + cells[name].astype(str) for name in ("cell_type", "second_type")})


def _simulated(name: str, **overrides: int) -> pd.DataFrame:
    folder, truth = dataset(name, **overrides)
    return truth.obs[["cell_type"]].assign(file=[folder / f"{cell}.cov.gz" for cell in truth.obs_names])


def size_of(folder: Path, pattern: str) -> int:
    return sum(file.stat().st_size for file in folder.glob(pattern) if file.is_file())


def _median(runs: Sequence[Run]) -> Run:
    return sorted(runs, key=lambda run: run.total.seconds)[len(runs) // 2]


def _compare(runs: dict[str, Run], what: str) -> None:
    first, second = runs.values()
    rows = [[name, *(cost.seconds for cost in run.costs.values()), run.total.seconds] for name, run in runs.items()]
    print_table([what, *first.costs, "All, s"], rows)
    print(f"{' / '.join(reversed(runs))}: {second.total.seconds / first.total.seconds:.2f}")


def store_against_memory(repeats: int) -> None:
    cells = _simulated("standard")
    runs = {
        name: _median([workflow(cells, PASSES, stored=name == "store") for _ in range(repeats)])
        for name in ("memory", "store")
    }
    _compare(runs, "Calls in")
    print(f"Of CPU time: {runs['store'].total.cpu_seconds / runs['memory'].total.cpu_seconds:.2f}")
    print("Peak: " + ", ".join(f"{name} {run.total.peak_gb:.2f} GB" for name, run in runs.items()))
    n_bytes = sum(file.stat().st_size for file in cells["file"])
    print(f"Store: {runs['store'].store_bytes / 1e6:.0f} MB; gzip input: {n_bytes / 1e6:.0f} MB\n")


def more_cells(sizes: Sequence[int], steps: Sequence[str]) -> None:
    runs = {}
    for n_cells in sizes:
        runs[n_cells] = run = workflow(_shallow(n_cells), steps)
        print(f"  {run.n_calls / 1e6:.0f} million calls, {run.n_regions:,} variables. {_recovery(run.obs)}", flush=True)
    rows = []
    for step in runs[sizes[0]].costs:
        per_call = {n_cells: 1e9 * run.costs[step].cpu_seconds / run.n_calls for n_cells, run in runs.items()}
        growth = [(per_call[more] / per_call[few]) ** (1 / np.log10(more / few)) for few, more in pairwise(sizes)]
        rows.append([step, *per_call.values(), *growth, *(run.costs[step].peak_gb for run in runs.values())])
    header = [
        *(f"CPU ns per call, {n_cells:,} cells" for n_cells in sizes),
        *(f"Growth per tenfold, to {n_cells:,}" for n_cells in sizes[1:]),
        *(f"Peak GB, {n_cells:,}" for n_cells in sizes),
    ]
    print_table(["Step", *header], rows)


def _recovery(obs: pd.DataFrame) -> str:
    """How well the clusters of single cells match their types, and the flags the doublets of two types."""
    if "cluster" not in obs or "predicted_doublet" not in obs:
        return ""
    single, flagged = obs["cell_type"] == obs["second_type"], obs["predicted_doublet"]
    types, clusters = obs["cell_type"][single], obs["cluster"][single].cat.codes
    rare = types == types.value_counts().idxmin()
    together = clusters == clusters[rare].mode()[0]
    of_doublets = (single.groupby(obs["cluster"], observed=True).mean() < 0.5).sum()
    return (
        f"{obs['cluster'].nunique()} clusters, {of_doublets} of them mostly doublets, for {types.nunique()} types; "
        "adjusted Rand index "
        f"{adjusted_rand_score(types, clusters):.3f}. The rarest type's cluster has {(rare & together).sum()} of its "
        f"{rare.sum()} cells and {(together & ~rare).sum()} other single cells. Flagged: {flagged[~single].mean():.0%} "
        f"of the doublets, {flagged[single].mean():.2%} of the single cells, {flagged[single][rare].sum()} rare ones."
    )


def workers_against_threads(n_cells: int) -> None:
    cells = _shallow(n_cells)
    _compare({"threads": workflow(cells, PASSES), "2 workers": workflow(cells, PASSES, workers=2)}, "On")
    print()


def full_genome(n_cells: int) -> None:
    run = workflow(_simulated("atlas", n_cells=n_cells), PASSES)
    billions = run.n_calls / 1e9
    rows = [[step, cost.seconds / billions, cost.peak_gb] for step, cost in run.costs.items()]
    print_table(["Step", "Seconds per billion calls", "Peak GB"], rows)
    print(f"{billions:.2f} billion calls, {run.n_regions:,} regions: {run.total.seconds:.0f} s, ", end="")
    print(f"store {run.store_bytes / 1e9:.2f} GB\n")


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
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*")
    parser.add_argument("--cells", type=int, nargs="+", default=[2_000, 20_000, 100_000], help="for the part cells")
    parser.add_argument("--steps", nargs="+", choices=[*STEPS, RUN], default=[*STEPS, RUN], help="for the part cells")
    parser.add_argument("--dask-cells", type=int, default=20_000)
    parser.add_argument("--genome-cells", type=int, default=1_000, help="of a million calls each")
    parser.add_argument("--repeats", type=int, default=3, help="for the part store")
    options = parser.parse_args()
    parts = {
        "store": lambda: store_against_memory(options.repeats),
        "cells": lambda: more_cells(options.cells, options.steps),
        "dask": lambda: workers_against_threads(options.dask_cells),
        "genome": lambda: full_genome(options.genome_cells),
        "distances": distances,
    }
    for name in options.parts or parts:
        parts[name]()
