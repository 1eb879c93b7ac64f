"""Gene scores, marker lists and classifying, on seeds that were not used to choose any setting.

Usage: python benchmarks/naming.py [scores] [classify] [speed]
"""

import os
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import designs
import numpy as np
import pandas as pd
from anndata import AnnData
from harness import print_table

import scmeth_ad as scm
from scmeth_ad.datasets import Effect

SEEDS = (101, 102, 103)


def by_cell_mean(adata: AnnData) -> np.ndarray:
    """The baseline: a beta prior by moments from each cell's rates, and division by its mean, as ALLCools does."""
    m, u = (adata.layers[name].toarray() for name in ("methylated", "unmethylated"))
    rates = m / np.where(m + u, m + u, np.nan)
    mean, variance = np.nanmean(rates, axis=1, keepdims=True), np.nanvar(rates, axis=1, keepdims=True)
    a = mean**2 * (1 - mean) / variance - mean
    return ((m + a) / (m + u + a / mean) / mean).clip(max=10)


def scores() -> None:
    rows, named = [], []
    for seed in SEEDS:
        effects = {"markers": Effect("cell_type", on="CH", where="genes", n=10, factor=0.2)}
        adata = designs.mch_types(seed, chrom_sizes=[5_000_000] * 2, effects=effects)
        truth, types = adata.uns["truth"], adata.obs["cell_type"].astype(str)
        scm.pp.region_counts(adata, truth["genes"])
        scm.pp.normalize(adata)
        markers = {name: list(of["gene"]) for name, of in truth["markers"].groupby("group", observed=True)}
        own = np.array([adata.var_names.isin(markers[name]) for name in types])
        plain = ~adata.var_names.isin(truth["markers"]["gene"])
        lengths = (adata.var["end"] - adata.var["start"])[plain]
        traits = [(1, adata.obs["true_coverage"]), (1, adata.obs["mean_methylation"]), (0, lengths)]
        spiked = adata.copy()
        unconverted = np.random.default_rng(seed).binomial(5_000, adata.obs["true_conversion_failure"])
        spiked.obs["conversion_rate"] = 1 - unconverted / 5_000
        scm.pp.normalize(spiked)
        found = {"pp.normalize": adata.layers["normalized"], "With a spike-in": spiked.layers["normalized"]}
        for name, values in {**found, "Baseline": by_cell_mean(adata)}.items():
            thirds = [
                pd.Series(values[:, plain].mean(axis)).groupby(pd.qcut(x, 3).cat.codes.to_numpy()) for axis, x in traits
            ]
            gaps = [of_thirds.mean().diff(2).iloc[-1] for of_thirds in thirds]
            rows.append([name, *gaps, values[:, plain].mean(axis=0).std(), values[own].mean()])
        of_seed = []
        for lists, groupby in (markers, None), (markers, "cell_type"), (dict(list(markers.items())[1:]), "cell_type"):
            scm.tl.score_markers(adata, lists, groupby)
            given, listed = adata.obs["marker_type"], types.isin(list(lists))
            of_seed += [(given.astype(str) == types).mean(), given.isna().mean()] if listed.all() else []
        named.append([*of_seed, given[~listed].isna().mean()])
    header = ["Gene scores", "Top less bottom third: depth", "level", "length", "SD of genes", "Own markers"]
    print_table(header, pd.DataFrame(rows).groupby(0, sort=False).mean().reset_index().to_numpy())
    header = ["Cells right", "unnamed", "Groups right", "unnamed", "Group without a list: unnamed"]
    print_table(header, [np.mean(named, axis=0).tolist()])


def bulk(folder: str, **files: str) -> AnnData:
    data = Path(os.environ["SCMETH_AD_TEST_DATA"], folder)
    return scm.io.read({name: data / f"{file}.cov.gz" for name, file in files.items()}, progress=False)


def cases(seed: int) -> Iterator[tuple[str, AnnData, AnnData]]:
    blood = bulk("blood_bulk", B="B", T="T", Mono="Mono")
    lister = bulk("lister2009", H1="h1_r2", IMR90="imr90_r2")
    rough = {"drift": 0.25, "depth_spread": 0.4, "conversion_failure": 0.01}
    yield "Blood at 3%", designs.blood(seed), blood
    yield "Blood at 3%, with drift and failed conversion", (cells := designs.blood(seed, **rough)), blood
    for absent in blood.obs_names:
        yield "The same, one type not in the reference", cells, blood[blood.obs_names != absent]
        yield "That type alone", cells[cells.obs["cell_type"] == absent], blood[blood.obs_names != absent]
    for coverage in (0.01, 0.0003):
        cells = designs.h1_and_imr90(seed, coverage=coverage, **rough)
        yield f"H1 and IMR90 at {coverage:.2%}, by the other replicate", cells, lister
    for name, cells in {
        "12 simulated types, by 300 pooled cells": designs.nested_types(seed, chrom_sizes=[5_000_000] * 2),
        "9 types in mCH, by 135 pooled cells": designs.mch_types(seed, chrom_sizes=[4_000_000] * 2),
    }.items():
        half = cells.n_obs // 2
        yield name, cells[half:], scm.get.pseudobulk(cells[:half], "cell_type")


def classify() -> None:
    found = []
    for seed in SEEDS:
        for name, cells, reference in cases(seed):
            obs = scm.tl.classify(cells, reference, copy=True).obs
            known, named = obs["cell_type"].isin(reference.obs_names), obs["predicted_type"].notna()
            right = obs["predicted_type"].astype(str) == obs["cell_type"].astype(str)
            columns = {
                "Calls": obs["n_sites"],
                "Right": right.where(known),
                "Unknown": (~named).where(known),
                "Right if named": right.where(known & named),
                "Their probability": obs["predicted_type_probability"].where(known & named),
                "Missing type: unknown": (~named).where(~known),
            }
            found.append(pd.DataFrame(columns).astype(float).assign(Cells=name))
    table = pd.concat(found).groupby("Cells", sort=False).mean().reset_index()
    print_table(table.columns, table.to_numpy())


def speed() -> None:
    rows = []
    for name, design, reference in [
        ("Blood, 300 cells at 3%", designs.blood, bulk("blood_bulk", B="B", T="T", Mono="Mono")),
        ("H1 and IMR90, 200 cells at 1%", designs.h1_and_imr90, bulk("lister2009", H1="h1_r2", IMR90="imr90_r2")),
        ("12 types, 600 cells at 5% of 40 Mb", designs.nested_types, None),
    ]:
        with tempfile.TemporaryDirectory() as folder:
            truth, times = design(SEEDS[0], path=folder), []
            for _ in range(3):
                start = time.process_time()
                cells = scm.io.read(folder, progress=False)
                reading, cells.obs["cell_type"] = time.process_time() - start, truth.obs["cell_type"]
                reference = scm.get.pseudobulk(cells, "cell_type") if reference is None else reference
                start = time.process_time()
                scm.tl.classify(cells, reference)
                times.append([reading, time.process_time() - start])
            best = np.min(times, axis=0)
            rows.append([name, *best, best[1] / best[0]])
    print_table(["", "Reading (CPU s)", "Classifying (CPU s)", "Ratio"], rows)


if __name__ == "__main__":
    for part in (scores, classify, speed):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
