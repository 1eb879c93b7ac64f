"""Speed of `scmeth run` and `scmeth diff` as whole processes, beside `methscan prepare`, and the size of the output.

Run `python benchmarks/commands.py`; `--quick` tries it at a tiny size, and `--alone` without MethSCAn.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
from harness import dataset, measure, methscan, print_table


def median_of(repeats: int, *arguments: str | Path) -> list[float]:
    """Seconds and peak GB, after one run that may have to compile."""
    runs = [measure([sys.executable, "-m", "scmeth_ad", *arguments, "--overwrite"])[:2] for _ in range(repeats + 1)]
    return np.median(runs[1:], axis=0).tolist()


def commands(name: str, repeats: int, *, alone: bool) -> None:
    folder = dataset(name).folder
    with tempfile.TemporaryDirectory() as scratch:
        out, dmrs = Path(scratch) / "results", Path(scratch) / "dmrs"
        run = median_of(repeats, "run", folder, "--out", out)
        groups = ["--groupby", "cluster", "--group", "0", "--reference", "1"]
        diff = median_of(repeats, "diff", out / "regions.h5ad", *groups, "--out", dmrs)
        written = sum(file.stat().st_size for file in out.rglob("*") if file.is_file())
    rows: list[list[object]] = [["scmeth run", *run, ""], ["scmeth diff, two clusters", *diff, ""]]
    if not alone:
        peer = methscan(folder, ["prepare"]).steps["prepare"]
        rows[0][-1] = peer.seconds / run[0]
        rows.insert(0, ["methscan prepare", peer.seconds, peer.peak_gb, 1.0])
    print_table([f"The {name} set", "Seconds", "Peak GB", "Speed-up"], rows)
    read = sum(file.stat().st_size for file in folder.glob("*.cov.gz"))
    print_table(["Input, MB", "Output of scmeth run, MB", "Ratio"], [[read / 1e6, written / 1e6, written / read]])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--alone", action="store_true")
    arguments = parser.parse_args()
    commands(*(("tiny", 1) if arguments.quick else ("standard", 3)), alone=arguments.alone)
