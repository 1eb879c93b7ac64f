"""The figures of docs/methods/differential.md: accuracy and speed beside `methscan diff`, error rates and real data.

    python benchmarks/dmrs.py [accuracy] [designs] [domains] [errors] [variance] [real] [--set standard] [--runs 30]

`domains` and `real` need the folder of public data in SCMETH_AD_TEST_DATA.
"""

from __future__ import annotations

import argparse
import logging
import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from designs import broad_domains, conversion_only, h1_and_imr90, knockout
from harness import METHSCAN, SETS, dataset, measure, methscan, print_table, run_python

import scmeth_ad as scm

ALPHA = 0.05
PAIR = {"group": "type_0", "reference": "type_1"}


def called(table: pd.DataFrame) -> pd.DataFrame:
    return table[table["qvalue"] < ALPHA]


def shared_bases(regions: pd.DataFrame, others: pd.DataFrame) -> np.ndarray:
    """How many bases of each region lie in the others."""
    same = regions["chrom"].to_numpy(str)[:, None] == others["chrom"].to_numpy(str)
    ends = np.minimum.outer(regions["end"].to_numpy(), others["end"].to_numpy())
    return (same * (ends - np.maximum.outer(regions["start"].to_numpy(), others["start"].to_numpy())).clip(0)).sum(1)


def accuracy_of(dmrs: pd.DataFrame, adata: AnnData) -> list[float]:
    """Calls, their precision and recall by any overlap, and the share of their bases that are planted."""
    planted, found = adata.uns["truth"]["regions"], called(dmrs)
    planted = planted[(planted["type_0"] - planted["type_1"]).abs() > 0.1]
    if found.empty:
        return [0, np.nan, 0.0, np.nan]
    right = shared_bases(found, planted)
    recall = (shared_bases(planted, found) > 0).mean()
    return [len(found), (right > 0).mean(), recall, right.sum() / (found["end"] - found["start"]).sum()]


def accuracy(options: argparse.Namespace) -> None:
    folder, truth = dataset(options.set)
    adata = scm.io.read(str(folder / "*.cov.gz"))
    adata.obs["cell_type"] = truth.obs["cell_type"]

    def timed(**arguments: Any) -> tuple[pd.DataFrame, float]:
        seconds = []
        for _ in range(3):
            start = time.perf_counter()
            dmrs = scm.tl.find_dmrs(adata, "cell_type", **arguments)
            seconds.append(time.perf_counter() - start)
        return dmrs, float(np.median(seconds))

    (ours, seconds), (_, all_seconds) = timed(**PAIR), timed()
    data = methscan(folder, ["prepare", "smooth"]).data
    with tempfile.TemporaryDirectory() as scratch:
        groups, output, saved = (Path(scratch) / name for name in ("groups.csv", "dmrs.bed", "cells.h5ad"))
        cells = (data / "column_header.txt").read_text().split()
        labels = truth.obs["cell_type"].astype(str)[[cell.removesuffix(".cov") for cell in cells]]
        pd.Series(labels.where(labels.isin(PAIR.values()), "-").to_numpy(), cells).to_csv(groups, header=False)
        peer = measure([METHSCAN, "diff", data, groups, output])
        theirs = pd.read_csv(output, sep="\t", header=None).iloc[:, [0, 1, 2, -1]]
        theirs.columns = ["chrom", "start", "end", "qvalue"]
        adata.write_h5ad(saved)
        code = f"import scmeth_ad as scm; scm.tl.find_dmrs(scm.io.read_h5ad({str(saved)!r}), 'cell_type', **{PAIR})"
        processes = {"whole process": run_python(code), "whole process, compiling": run_python(code, cold=True)}
    rows = [
        ["methscan diff, whole process", *accuracy_of(theirs, truth), peer.seconds, 1.0],
        ["find_dmrs", *accuracy_of(ours, truth), seconds, peer.seconds / seconds],
        *(
            [f"find_dmrs, {name}", *[""] * 4, run.seconds, peer.seconds / run.seconds]
            for name, run in processes.items()
        ),
        ["find_dmrs, each type against the rest", *[""] * 4, all_seconds, ""],
    ]
    print_table(["", "Calls", "Precision", "Recall", "Bases planted", "Seconds", "Speed-up"], rows)


def two_types(n_cells: int, seed: int, **arguments: Any) -> AnnData:
    defaults = {"n_types": 2, "type_proportions": [1, 1], "chrom_sizes": [4_000_000], "coverage": 0.1}
    return scm.datasets.simulate(n_cells, **defaults | arguments, rng=seed)


def nest_donors(adata: AnnData) -> AnnData:
    """Keep the cells of type 0 from the first half of the donors, and those of type 1 from the others."""
    donors = adata.obs["donor"].cat
    return adata[(donors.codes >= len(donors.categories) // 2) == (adata.obs["cell_type"] == "type_1")].copy()


def designs(options: argparse.Namespace) -> None:
    size = {"chrom_sizes": [500_000 * options.runs], "coverage": 0.2}
    cases: dict[str, tuple[int, dict[str, Any], str | None]] = {
        "50 against 50 cells": (100, {}, None),
        "15 against 15": (30, {}, None),
        "10 against 190": (200, {"type_proportions": [1, 19]}, None),
        "5 against 5": (10, {}, None),
        "5 against 5, each read to a depth of 1": (10, {"coverage": 1.0}, None),
        "3 against 3 donors of about 20 cells": (240, {"n_donors": 6}, "donor"),
        "4 donors with about 15 cells of each type": (120, {"n_donors": 4}, "donor"),
    }
    rows = []
    for name, (n_cells, arguments, sample_key) in cases.items():
        adata = two_types(n_cells, 200, **size | arguments)
        adata = nest_donors(adata) if "against 3" in name else adata
        rows.append(
            [name, *accuracy_of(scm.tl.find_dmrs(adata, "cell_type", **PAIR, sample_key=sample_key), adata)[:3]]
        )
    print_table(["Design", "Calls", "Precision", "Recall"], rows)


def domains(options: argparse.Namespace) -> None:
    """The share of the changed and of the unchanged bases that are called."""
    folder, rows = Path(os.environ["SCMETH_AD_TEST_DATA"], "lister2009"), []
    h1, imr90 = (
        pd.read_csv(folder / f"{name}_r2.cov.gz", sep="\t", header=None, index_col=1) for name in ("h1", "imr90")
    )
    gaps = (imr90[3] - h1[3]).dropna().groupby(lambda position: position // 100_000 * 100_000).mean() / 100
    bins = pd.DataFrame({"chrom": h1[0].iloc[0], "start": gaps.index, "end": gaps.index + 100_000}, gaps.index)
    for seed in range(200, 203):
        adata = h1_and_imr90(seed, replicate=2, n_cells=50, coverage=0.05)
        found = called(scm.tl.find_dmrs(adata, "cell_type", group="IMR90"))
        shares = shared_bases(bins, found) / 100_000
        rows.append(["H1 and IMR90", len(found), shares[gaps < -0.2].mean(), shares[gaps.abs() < 0.05].mean(), ""])
    for design in (broad_domains, knockout):
        adata = design(200)
        found, beyond = (called(scm.tl.find_dmrs(adata, "cell_type", **PAIR, adjust_global=on)) for on in (False, True))
        genome = pd.DataFrame({"chrom": ["chr1", "chr2"], "start": 0, "end": 10_000_000})
        planted = adata.uns["truth"].get("domains", genome)
        right, size = shared_bases(found, planted).sum(), (planted["end"] - planted["start"]).sum()
        wrong = ((found["end"] - found["start"]).sum() - right) / max(20_000_000 - size, 1)
        rows.append([design.__name__, len(found), right / size, wrong, len(beyond)])
    print_table(["Cells", "Calls", "Changed", "Unchanged", "Calls with adjust_global"], rows)


def errors(options: argparse.Namespace) -> None:
    def plain(adata: AnnData) -> AnnData:
        return adata

    def by_level(adata: AnnData) -> AnnData:
        adata.obs["cell_type"] = np.where(adata.obs["true_shift"] < 0, "type_0", "type_1")
        return adata

    def by_batch(adata: AnnData) -> AnnData:
        mostly = (adata.obs["batch"].cat.codes == 0) ^ (np.arange(adata.n_obs) % 5 == 0)
        adata.obs["cell_type"] = np.where(mostly, "type_0", "type_1")
        return adata

    few = {"type_proportions": [1, 19]}
    cases: list[tuple[str, int, dict[str, Any], Callable[[AnnData], AnnData], dict[str, Any]]] = [
        ("50 against 50 cells", 100, {}, plain, {}),
        ("50 against 50, five times as deep", 100, {"depth_by_type": [0.5, 2.5]}, plain, {}),
        ("10 against 190", 200, few, plain, {}),
        ("10 deep against 190 shallow", 200, few | {"depth_by_type": [2.5, 0.5]}, plain, {}),
        ("10 shallow against 190 deep", 200, few | {"depth_by_type": [0.4, 2]}, plain, {}),
        ("15 against 15, five times as deep", 30, {"depth_by_type": [1, 5]}, plain, {}),
        ("5 against 5", 10, {"coverage": 0.5}, plain, {}),
        ("Low against high global level, `adjust_global`", 100, {"drift": 0.8}, by_level, {"adjust_global": True}),
        ("3 against 3 donors, `sample_key`", 240, {"n_donors": 6}, nest_donors, {"sample_key": "donor"}),
        ("The same without it", 240, {"n_donors": 6}, nest_donors, {}),
        (
            "Groups 4:1 in two batches, `batch_key`",
            100,
            {"n_batches": 2, "batch_effect": 1},
            by_batch,
            {"batch_key": "batch"},
        ),
        ("The same without it", 100, {"n_batches": 2, "batch_effect": 1}, by_batch, {}),
    ]
    rows = []
    for name, n_cells, arguments, label, how in cases:
        sets = (label(two_types(n_cells, 200 + seed, n_regions=0, **arguments)) for seed in range(options.runs))
        counts = [len(called(scm.tl.find_dmrs(adata, "cell_type", **PAIR, **how))) for adata in sets]
        rows.append([name, f"{np.count_nonzero(counts)} of {options.runs}", max(counts)])
    if "SCMETH_AD_TEST_DATA" in os.environ:
        sets = (conversion_only(200 + seed, coverage=0.05) for seed in range(options.runs))
        counts = [len(called(scm.tl.find_dmrs(adata, "cell_type", group="a"))) for adata in sets]
        rows.append(["Drift, and conversion 2% apart", f"{np.count_nonzero(counts)} of {options.runs}", max(counts)])
    print_table(["No difference", "Runs with a call", "Most calls"], rows)


def variance(options: argparse.Namespace) -> None:
    n_regions = 25 * options.runs
    cases: dict[str, dict[str, Any]] = {
        "Means differ": {"n_regions": n_regions},
        "Means and depth differ": {"n_regions": n_regions, "depth_by_type": [0.5, 2.5]},
        "Variances differ": {"n_regions": 0, "n_variance_regions": n_regions},
    }
    rows = []
    for name, arguments in cases.items():
        adata = two_types(120, 500, chrom_sizes=[20_000 * n_regions], coverage=0.15, **arguments)
        scm.pp.region_counts(adata, adata.uns["truth"]["regions"][["chrom", "start", "end"]])
        counts = scm.io.from_counts(adata.layers["methylated"], adata.layers["unmethylated"], obs=adata.obs)
        for source, data in {"calls": adata, "counts": counts}.items():
            table = scm.tl.differential_variability(data, "cell_type", **PAIR).dropna()
            rows.append([name, source, len(table), (table["pvalue"] < ALPHA).mean(), len(called(table))])
    print_table([f"{n_regions:,} regions", "From", "Tested", "Share with p < 0.05", "Calls"], rows)


def real(options: argparse.Namespace) -> None:
    folder = Path(os.environ["SCMETH_AD_TEST_DATA"])
    brain = scm.io.read(str(folder / "mouse_brain_12cells" / "*.cov.gz"))
    brain.obs["label"] = pd.read_csv(folder / "mouse_brain_12cells" / "labels.csv", index_col=0)["cell_type"]
    brain = brain[brain.obs["label"] != "unlabelled"].copy()
    stem = scm.io.read(str(folder / "smallwood2014" / "*.cov.gz"))
    stem.obs["label"] = np.where(stem.obs_names.str.startswith("2i"), "2i", "serum")
    meth, total, cells = (
        pd.read_csv(folder / "luo2017" / name, sep="\t", index_col=0)
        for name in ("meth.tsv.gz", "total.tsv.gz", "cells.tsv")
    )
    cortex = scm.io.from_counts(meth, total - meth, obs=cells.rename(columns={"subtype": "label"}), unit="sites")

    def ranked(adata: AnnData, groupby: str, group: str) -> pd.DataFrame:
        return scm.get.markers(scm.tl.rank_regions_groups(adata, groupby, groups=group, copy=True))

    cases: list[tuple[str, AnnData, Callable[..., pd.DataFrame], dict[str, Any]]] = [
        ("Mouse brain", brain, scm.tl.find_dmrs, {"group": "neuroblast"}),
        ("Smallwood 2014", stem, scm.tl.find_dmrs, {"group": "2i"}),
        ("Smallwood 2014", stem, scm.tl.find_dmrs, {"group": "2i", "adjust_global": True}),
    ]
    for test in (ranked, scm.tl.differential_variability):
        cases += [("Luo 2017", cortex, test, {"group": name}) for name in sorted(set(cortex.obs["label"]))]
    rows = []
    for name, adata, test, how in cases:
        table, counts = test(adata, "label", **how), []
        for seed in range(options.runs):
            adata.obs["shuffled"] = np.random.default_rng(seed).permutation(adata.obs["label"].to_numpy())
            counts.append(len(called(test(adata, "shuffled", **how))))
        shuffled = f"{np.count_nonzero(counts)} of {options.runs}"
        rows.append([name, test.__name__, how, len(called(table)), table["qvalue"].min(), shuffled, max(counts)])
    print_table(["Data", "Test", "Arguments", "Calls", "Least q", "Shuffles with a call", "Most calls"], rows)


def main() -> None:
    parts = {part.__name__: part for part in (accuracy, designs, domains, errors, variance, real)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", help="by default all")
    parser.add_argument("--set", choices=SETS, default="standard", help="the set for `accuracy`")
    parser.add_argument("--runs", type=int, default=30, help="the size of the other parts")
    options = parser.parse_args()
    logging.getLogger("scmeth_ad").setLevel(logging.ERROR)
    lacking = () if "SCMETH_AD_TEST_DATA" in os.environ else ("domains", "real")
    for name in options.parts or [name for name in parts if name not in lacking]:
        parts[name](options)


if __name__ == "__main__":
    main()
