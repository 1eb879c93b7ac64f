"""Reading calls: against MethSCAn and ALLCools, for each text format, in several contexts, and at the limits.

    python benchmarks/read.py [methscan] [formats] [allcools] [contexts] [limits] [--tiny]

METHSCAN and ALLCOOLS name the peers' executables. ALLCools also needs `bgzip`, `tabix` and `bedtools`.
"""

import argparse
import json
import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from harness import SETS, WORK, dataset, measure, methscan, print_table, run_python
from isal import igzip

import scmeth_ad as scm
from scmeth_ad.io._calls.formats import FORMATS, Format

ALLCOOLS = os.environ.get("ALLCOOLS", "allcools")
BIN_SIZE = 100_000

WORKFLOW = """
import json, time
import scmeth_ad as scm
read, count, select = scm.io.read, scm.pp.window_counts, scm.pp.highly_variable_sites
times = []
for _ in range({repeats}):
    start = time.perf_counter()
    adata = read({folder!r}, progress=False)
    middle = time.perf_counter()
    {steps}
    times.append([middle - start, time.perf_counter() - middle])
    del adata
print(json.dumps(times))
"""
VARIABLE_SITES = "count(adata); select(adata)"


def workflow(folder: Path, steps: str, repeats: int = 1, cold: bool = False) -> tuple[np.ndarray, float, float]:
    """Seconds for the read and for the steps in each repeat; seconds and peak memory of the whole process."""
    run = run_python(WORKFLOW.format(folder=str(folder), steps=steps, repeats=repeats), cold=cold)
    return np.array(json.loads(run.stdout)), run.seconds, run.peak_gb


def against_methscan(name: str) -> None:
    folder = dataset(name).folder
    prepare = methscan(folder, ["prepare"]).steps["prepare"]
    rows: list[list[object]] = [["methscan prepare", prepare.seconds, 1, "", prepare.seconds, prepare.peak_gb]]
    later = np.median(workflow(folder, VARIABLE_SITES, repeats=4)[0][1:], axis=0)
    for label, cold in {"first call after installing (compiles)": True, "first call of a process": False}.items():
        ((read, steps),), whole, peak = workflow(folder, VARIABLE_SITES, cold=cold)
        rows.append([f"io.read, {label}", read, prepare.seconds / read, steps, whole, peak])
    rows.append(["io.read, later calls", later[0], prepare.seconds / later[0], later[1], "", ""])
    header = ["Read, s", "Times MethSCAn", "window_counts + highly_variable_sites, s", "Process, s", "Peak, GB"]
    print_table([f"The {name} set", *header], rows)


def cell_tables(name: str, n_cells: int | None = None) -> dict[str, Callable[[], pl.DataFrame]]:
    names = ["chrom", "position", "end", "percent", "methylated", "unmethylated"]
    load = partial(pl.read_csv, separator="\t", has_header=False, new_columns=names, infer_schema_length=None)
    files = sorted(dataset(name).folder.glob("*.cov.gz"))[:n_cells]
    return {file.name.removesuffix(".cov.gz"): partial(load, file) for file in files}


def as_text(calls: pl.DataFrame, layout: Format) -> bytes:
    """The calls of a Bismark coverage file in another layout."""
    position, coverage = pl.col("position"), pl.col("methylated") + pl.col("unmethylated")
    percent, start = 100 * pl.col("methylated") / coverage, position - 1
    short = layout.name in ("bismark", "bismark_zero", "methyldackel", "bedmethyl", "bedgraph")
    values = {
        "start": start,
        "end": (start if "start" in layout.places else position) + layout.widths[0],
        "coverage": coverage,
        "other": pl.lit(0),
        "percent": percent.round().cast(int) if short else percent,
        "percent_unmethylated": 100 - percent,
        "fraction": percent / 100,
        "strand": pl.when(position % 2 == 0).then(pl.lit("+")).otherwise(pl.lit("-")),
        "base": pl.when(position % 2 == 0).then(pl.lit("C")).otherwise(pl.lit("G")),
        "context": pl.lit("CG") + (position % 4).replace_strict(dict(enumerate("ACGT")))
        if layout.name == "allc"
        else pl.lit("CpG" if layout.name == "methpipe" else "CG"),
        "modification": pl.lit("m"),
        "-": pl.lit(1),
    }
    roles = [*layout.roles, *(["-"] if layout.more_columns else [])]
    table = calls.select(values.get(role, pl.col(role)).alias(str(place)) for place, role in enumerate(roles))
    decimals = {"biscuit": 3, "bismark_merged": 6}.get(layout.name, 2)
    return table.write_csv(separator="\t", include_header=False, float_precision=decimals).encode()


def best_seconds(task: Callable[[], object], repeats: int = 3) -> float:
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        task()
        seconds.append(time.perf_counter() - start)
    return min(seconds)


def each_format(name: str) -> None:
    cells = {cell: load() for cell, load in cell_tables(name, 24).items()}
    layouts = {layout.name: layout for layout in reversed(FORMATS)}
    rows = []
    for format in dict.fromkeys(layout.name for layout in FORMATS):
        layout = layouts[format]
        needs_name = (
            not layout.has_counts or format in ("bismark_report_zero", "bed5", "sccool") or len(layout.roles) == 4
        )
        with tempfile.TemporaryDirectory(dir=WORK) as folder:
            n_bytes = 0
            for cell, calls in cells.items():
                n_bytes += len(text := as_text(calls, layout))
                Path(folder, f"{cell}.txt.gz").write_bytes(igzip.compress(text))
            files = sorted(Path(folder).iterdir())
            seconds = best_seconds(partial(scm.io.read, files, format=format if needs_name else "auto", progress=False))
        rows.append((format, n_bytes / 1e6 / seconds))
    print_table(["Format", "MB of text a second", "Time a byte, Bismark = 1"], [(*r, rows[0][1] / r[1]) for r in rows])


def against_allcools(name: str) -> None:
    if missing := [tool for tool in (ALLCOOLS, "bgzip", "tabix", "bedtools") if shutil.which(tool) is None]:
        raise FileNotFoundError(f"Cannot run {missing[0]!r}. Install it; ALLCOOLS names ALLCools' executable.")
    allc = next(layout for layout in FORMATS if layout.name == "allc")
    with tempfile.TemporaryDirectory(dir=WORK) as scratch:
        folder, table, sizes = (Path(scratch) / part for part in ("allc", "cells.tsv", "chrom.sizes"))
        folder.mkdir()
        files = {cell: (folder / f"{cell}.allc.tsv.gz", load) for cell, load in cell_tables(name).items()}
        for file, load in files.values():
            with file.open("wb") as output:
                subprocess.run(["bgzip"], input=as_text(load(), allc), stdout=output, check=True)
            subprocess.run(["tabix", "-s1", "-b2", "-e2", file], check=True)
        table.write_text("".join(f"{cell}\t{file}\n" for cell, (file, _) in files.items()))
        sizes.write_text("".join(f"chr{n}\t{size}\n" for n, size in enumerate(SETS[name]["chrom_sizes"], start=1)))
        paths = [f"--allc_table={table}", f"--output_path={scratch}/cells.mcds", f"--chrom_size_path={sizes}"]
        bins = ["--regions", "bins", str(BIN_SIZE), "--quantifiers", "bins", "count", "CGN"]
        peer = measure([ALLCOOLS, "generate-dataset", *paths, *bins, "--obs_dim", "cell", "--cpu", str(os.cpu_count())])
        steps = f"count(adata, size={BIN_SIZE}, step={BIN_SIZE})"
        later = float(np.median(workflow(folder, steps, repeats=4)[0][1:].sum(axis=1)))
        times, whole, peak = workflow(folder, steps)
    rows = [
        ["allcools generate-dataset", peer.seconds, 1, peer.peak_gb],
        ["io.read + window_counts, whole process", whole, peer.seconds / whole, peak],
        ["io.read + window_counts, first call of a process", times.sum(), peer.seconds / times.sum(), ""],
        ["io.read + window_counts, later calls", later, peer.seconds / later, ""],
    ]
    print_table([f"The {name} set, ALLC to 100 kb bins", "Seconds", "Times ALLCools", "Peak, GB"], rows)


def write_cx_report(path: Path, n_rows: int, n_chroms: int = 20) -> None:
    """One cell's report: 4% of the cytosines are in CpGs, and a tenth of all have a read."""
    rng, length = np.random.default_rng(0), n_rows // n_chroms
    kind = rng.choice(3, length, p=[0.04, 0.22, 0.74])
    covered = rng.random(length) < 0.1
    methylated = covered & (rng.random(length) < np.where(kind == 0, 0.75, 0.02))
    columns = {
        "position": np.cumsum(rng.integers(1, 5, length)),
        "strand": pl.Series(["+", "-"]).gather(rng.integers(2, size=length)),
        "methylated": methylated.astype(np.uint8),
        "unmethylated": (covered & ~methylated).astype(np.uint8),
        "context": pl.Series(["CG", "CHG", "CHH"]).gather(kind),
        "trinucleotide": pl.Series(["CGA", "CAG", "CTT"]).gather(kind),
    }
    with igzip.open(path, "wb", compresslevel=1) as file:
        for number in range(1, n_chroms + 1):
            table = pl.DataFrame(columns).select(pl.lit(f"chr{number}"), pl.all())
            file.write(table.write_csv(separator="\t", include_header=False).encode())


def write_nome_allc(path: Path, n_rows: int, seed: int) -> None:
    """One cell of NOMe-seq: 4% of the cytosines are in CpGs, and a fifth follow a G."""
    rng = np.random.default_rng(seed)
    before, after = rng.choice(4, n_rows, p=[0.3, 0.2, 0.2, 0.3]), rng.choice(4, n_rows, p=[0.36, 0.26, 0.04, 0.34])
    level = np.where(after == 2, 0.75, np.where(before == 2, 0.25, 0.02))
    contexts = pl.Series([f"{first}C{second}{third}" for first in "ACGT" for second in "ACGT" for third in "ACGT"])
    columns = {
        "chrom": pl.Series(["chr1", "chr2", "chr3"]).gather(np.arange(n_rows) * 3 // n_rows),
        "position": np.cumsum(rng.geometric(0.02, n_rows)),
        "strand": pl.Series(["+", "-"]).gather(rng.integers(2, size=n_rows)),
        "context": contexts.gather(16 * before + 4 * after + rng.integers(4, size=n_rows)),
        "methylated": (rng.random(n_rows) < level).astype(np.uint8),
    }
    table = pl.DataFrame(columns).with_columns(coverage=1, flag=1)
    path.write_bytes(igzip.compress(table.write_csv(separator="\t", include_header=False).encode()))


def contexts(name: str) -> None:
    wanted, rows = ["CG", "GC", "CH"], []
    with tempfile.TemporaryDirectory(dir=WORK) as scratch:
        files = [Path(scratch) / f"cell_{number}.allc.tsv.gz" for number in range(8)]
        for seed, file in enumerate(files):
            write_nome_allc(file, 10**4 if name == "tiny" else 15 * 10**5, seed)

        def seconds(read: Callable[..., object], stored: bool) -> float:
            return best_seconds(lambda: read(store=tempfile.mkdtemp(dir=scratch) if stored else None), repeats=1)

        reads = [partial(scm.io.read, files, context=context, progress=False) for context in wanted]
        reads.append(partial(scm.io.read_contexts, files, wanted, progress=False))
        for label, stored in {"In memory": False, "Into stores": True}.items():
            *alone, together = np.median([[seconds(read, stored) for read in reads] for _ in range(5)], axis=0)
            rows.append([label, *alone, together, together / max(alone)])
    print_table(["NOMe-seq ALLC", *(f"{context}, s" for context in wanted), "All, s", "Times the slowest"], rows)


def limits(name: str) -> None:
    n_rows = 10**6 if name == "tiny" else 10**8
    rows: list[list[object]] = []
    with tempfile.TemporaryDirectory(dir=WORK) as scratch:
        report = Path(scratch) / "cell.CX_report.txt.gz"
        write_cx_report(report, n_rows)
        for context in ("CG", "CH"):
            run = run_python(f"import scmeth_ad as scm; scm.io.read({str(report)!r}, context={context!r})")
            rows.append([f"A CX report of {n_rows:,} rows, context {context}", run.seconds, run.peak_gb])
        for label, piece in {"One line": b"7" * 10**6, "Random bytes": np.random.default_rng(0).bytes(10**6)}.items():
            path = Path(scratch) / "cell.cov.gz"
            path.write_bytes(igzip.compress(piece) * (n_rows // 10**5))
            code = f"import scmeth_ad as scm\ntry: scm.io.read({str(path)!r})\nexcept ValueError: pass\nelse: exit(1)"
            run = run_python(code)
            rows.append([f"{label}, {n_rows // 10**5:,} MB: refused", run.seconds, run.peak_gb])
    print_table(["Input", "Process, s", "Peak, GB"], rows)


PARTS = {
    "methscan": against_methscan,
    "formats": each_format,
    "allcools": against_allcools,
    "contexts": contexts,
    "limits": limits,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; by default all")
    parser.add_argument("--tiny", action="store_true", help="try the script on small inputs")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(unknown)}")
    WORK.mkdir(parents=True, exist_ok=True)
    for part in arguments.parts or PARTS:
        PARTS[part]("tiny" if arguments.tiny else "standard")
