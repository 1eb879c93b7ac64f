"""What the benchmark scripts share: simulated sets, timing of whole processes, MethSCAn runs and tables.

Everything is kept in the folder that SCMETH_AD_BENCH_DIR names. Empty it to measure afresh.
"""

from __future__ import annotations

import hashlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import anndata
import psutil
from filelock import FileLock

import scmeth_ad as scm

WORK = Path(os.environ.get("SCMETH_AD_BENCH_DIR", Path(tempfile.gettempdir()) / "scmeth_ad_bench")).resolve()
METHSCAN = os.environ.get("METHSCAN", "methscan")
METHSCAN_STEPS = ("prepare", "smooth", "scan", "matrix")

SETS: dict[str, dict[str, Any]] = {
    "tiny": {"n_cells": 40, "n_types": 2, "chrom_sizes": [1_000_000] * 2, "coverage": 0.15, "n_regions": 20},
    "standard": {"n_cells": 200, "n_types": 4, "chrom_sizes": [60_000_000] * 3, "coverage": 0.07, "n_regions": 1080},
    "sparse": {"n_cells": 400, "n_types": 8, "chrom_sizes": [20_000_000] * 3, "coverage": 0.03, "n_regions": 360},
    "atlas": {"n_cells": 1000, "n_types": 8, "chrom_sizes": [135_000_000] * 20, "coverage": 0.048, "n_regions": 16_200},
}

# A child's peak memory starts at that of the process that forked it, so a small process does the forking.
_LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
status = subprocess.call(sys.argv[2:])
with open(sys.argv[1], "w") as report:
    print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, file=report)
sys.exit(status)
"""


class Dataset(NamedTuple):
    """A folder of `.cov.gz` files, and an AnnData with `obs["cell_type"]` and `uns["truth"]`."""

    folder: Path
    truth: anndata.AnnData


class Measurement(NamedTuple):
    """Wall time, peak memory and standard output of one process."""

    seconds: float
    peak_gb: float
    stdout: str


class MethscanRun(NamedTuple):
    """Each step's measurement, and where `prepare` and `smooth`, `scan` and `matrix` put their output."""

    steps: dict[str, Measurement]
    data: Path
    regions: Path
    matrix: Path


def dataset(name: str, seed: int = 0, **overrides: Any) -> Dataset:
    """Write one of `SETS`, with any arguments of `simulate` changed, unless the work folder has it."""
    arguments = SETS[name] | overrides
    digest = hashlib.sha256(repr(sorted(arguments.items())).encode()).hexdigest()[:8]
    folder = WORK / f"{name}-{seed}-{digest}"
    truth = folder / "truth" / "truth.h5ad"
    with FileLock(f"{folder}.lock"):
        if not folder.exists():
            with tempfile.TemporaryDirectory(dir=WORK) as scratch:
                unfinished = Path(scratch) / folder.name
                adata = scm.datasets.simulate(**arguments, path=unfinished, rng=seed)
                adata.write_h5ad(unfinished / truth.relative_to(folder))
                unfinished.rename(folder)
    return Dataset(folder, anndata.read_h5ad(truth))


def measure(argv: Sequence[str | Path], env: Mapping[str, str] | None = None) -> Measurement:
    """Run a process to its end, with `env` added to the environment, and raise if it fails.

    Peak memory is that of its largest process or, if more, the sampled sum over its processes.
    """
    with tempfile.TemporaryDirectory() as scratch:
        report = Path(scratch) / "report"
        with subprocess.Popen(
            [sys.executable, "-S", "-c", _LAUNCHER, report, *argv],
            env={**os.environ, **(env or {})},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        ) as launcher:
            totals = [0]
            threading.Thread(target=_sample_memory, args=(launcher, totals), daemon=True).start()
            stdout, stderr = launcher.communicate()
        if launcher.returncode:
            raise RuntimeError(f"{argv[0]} failed with status {launcher.returncode}:\n{stderr[-4000:]}")
        seconds, largest = map(float, report.read_text().split())
    largest *= 1 if sys.platform == "darwin" else 1024
    return Measurement(seconds, max(largest, *totals) / 1e9, stdout)


def _sample_memory(launcher: subprocess.Popen[str], totals: list[int]) -> None:
    while launcher.returncode is None:
        with suppress(psutil.Error):
            processes = psutil.Process(launcher.pid).children(recursive=True)
            if len(processes) > 1:
                # Proportional set sizes count the pages that workers share once.
                memories = [process.memory_full_info() for process in processes]
                totals.append(sum(getattr(memory, "pss", memory.uss) for memory in memories))
        time.sleep(0.5)


def run_python(code: str, cold: bool = False) -> Measurement:
    """Run code in a new interpreter. With `cold`, numba finds no compiled kernels."""
    with tempfile.TemporaryDirectory() as empty:
        return measure([sys.executable, "-c", code], {"NUMBA_CACHE_DIR": empty} if cold else None)


def methscan(folder: Path, steps: Sequence[str] = METHSCAN_STEPS) -> MethscanRun:
    """Run MethSCAn with its defaults (all cores) on a set from `dataset`, up to the last of `steps`.

    A step that has already run in this work folder is not repeated: its stored measurement is returned.
    """
    output = WORK / f"methscan-{folder.name}"
    data, regions, matrix = output / "data", output / "regions.bed", output / "matrix"
    arguments = {
        "prepare": [*sorted(folder.glob("*.cov.gz")), data],
        "smooth": [data],
        "scan": [data, regions],
        "matrix": [regions, data, matrix],
    }
    if shutil.which(METHSCAN) is None:
        raise FileNotFoundError(f"Cannot run {METHSCAN!r}. Install MethSCAn and set METHSCAN to its executable.")
    output.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{output}.lock"):
        for step in METHSCAN_STEPS[: max(map(METHSCAN_STEPS.index, steps)) + 1]:
            record = output / f"{step}.json"
            if not record.exists():
                record.write_text(json.dumps(measure([METHSCAN, step, *arguments[step]])))
    measured = {step: Measurement(*json.loads((output / f"{step}.json").read_text())) for step in steps}
    return MethscanRun(measured, data, regions, matrix)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table, with floats to three significant digits."""
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(_format, row)) + " |")
    print(flush=True)


def _format(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
    return str(value)
