"""How well `tl.joint_pca`, `tl.doublets` and `tl.map_cells` work, on simulated and on real cells.

Run `python benchmarks/studies.py`, or name some of its parts. The real data are read from SCMETH_AD_TEST_DATA.
`--allcools PYTHON` names an interpreter that has ALLCools, to measure its MethylScrublet too.
"""

import argparse
import logging
import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import designs
import numpy as np
import pandas as pd
from anndata import AnnData
from harness import print_table
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.metrics import adjusted_rand_score, average_precision_score
from sklearn.neighbors import NearestNeighbors

import scmeth_ad as scm

METHYL_SCRUBLET = """
import sys, numpy as np
from ALLCools.clustering.doublets import MethylScrublet
from sklearn.neighbors import NearestNeighbors
# Exact neighbours in place of its approximate ones, which take minutes to compile.
MethylScrublet.get_knn_graph = lambda self, x: NearestNeighbors(n_neighbors=self.n_neighbors).fit(x).kneighbors()[1]
methylated, total = np.load(sys.argv[1])
np.save(sys.argv[1], np.array(MethylScrublet(n_jobs=1).fit(methylated, total), dtype=float))
"""


def embedded(adata: AnnData) -> AnnData:
    if not adata.n_vars:
        scm.pp.variable_regions(adata)
    scm.tl.pca(adata)
    return adata


def neurons() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    folder = Path(os.environ["SCMETH_AD_TEST_DATA"], "luo2017")
    methylated, total = (pd.read_table(folder / f"{name}.tsv.gz", index_col=0).to_numpy() for name in ("meth", "total"))
    return methylated, total, pd.read_table(folder / "cells.tsv")["subtype"].to_numpy(dtype=str)


def report(header: list[str], measure: Callable[[int], Iterator[list[Any]]]) -> None:
    """Each row's mean over the seeds, and its range."""
    table = pd.DataFrame([row for seed in SEEDS for row in measure(seed)], columns=header).set_index(header[0])

    def shown(values: pd.Series) -> str:
        low, high = f"{values.min():.3f}", f"{values.max():.3f}"
        return "" if values.isna().all() else low if low == high else f"{values.mean():.3f} ({low}-{high})"

    print_table(header, table.groupby(level=0, sort=False).agg(shown).itertuples())


def joint() -> None:
    def measure(seed: int) -> Iterator[list[Any]]:
        for name, ch_signal in ("Each context sees half", True), ("CH is noise", False):
            cg, ch = (embedded(adata) for adata in designs.two_contexts(seed, ch_signal).values())
            scm.tl.joint_pca({"CG": cg, "CH": ch})
            found = []
            for adata, key in (cg, "X_pca"), (ch, "X_pca"), (cg, "X_joint"):
                scm.tl.cluster(adata, use_rep=key)
                labels = (
                    KMeans(4, n_init=10, random_state=0).fit_predict(adata.obsm[key]),
                    adata.obs["cluster"].cat.codes,
                )
                found.append([adjusted_rand_score(adata.obs["cell_type"], own) for own in labels])
            for method, indexes in zip(("k-means", "`tl.cluster`"), np.transpose(found), strict=True):
                yield [f"{name}, {method}", *indexes]

    report(["Adjusted Rand index", "CG", "CH", "Joint"], measure)


def plain_scrublet(methylated: np.ndarray, total: np.ndarray, seed: int) -> np.ndarray:
    """The share of made-up doublets among a cell's neighbours, in 15 components of shrunken residuals."""
    n_cells, means = len(total), methylated.sum(axis=0) / total.sum(axis=0).clip(1)
    pairs = np.random.default_rng(seed).integers(n_cells, size=(2, 2 * n_cells))
    methylated, total = (np.vstack([layer, layer[pairs].sum(axis=0)]) for layer in (methylated, total))
    residuals = (methylated - total * means) / (total + 1)
    residuals -= residuals.mean(axis=1, keepdims=True)
    places = PCA(15, random_state=0).fit(residuals[:n_cells]).transform(residuals)
    places /= np.linalg.norm(places, axis=1, keepdims=True)
    nearest = NearestNeighbors(n_neighbors=round(1.5 * np.sqrt(n_cells))).fit(places).kneighbors()[1]
    return (nearest[:n_cells] >= n_cells).mean(axis=1)


def methyl_scrublet(methylated: np.ndarray, total: np.ndarray) -> np.ndarray:
    with tempfile.TemporaryDirectory() as folder:
        np.save(file := Path(folder, "counts.npy"), np.array([methylated, total], dtype=float))
        subprocess.run([ALLCOOLS, "-c", METHYL_SCRUBLET, file], check=True, capture_output=True)
        return np.load(file)


def paired_neurons(seed: int, n_pairs: int) -> AnnData:
    methylated, total, types = neurons()
    first, second, rest = np.split(np.random.default_rng(seed).permutation(len(types)), [n_pairs, 2 * n_pairs])
    methylated, total = (np.vstack([layer[first] + layer[second], layer[rest]]) for layer in (methylated, total))
    obs = pd.DataFrame({"cell_type": types[np.r_[first, rest]], "second_type": types[np.r_[second, rest]]})
    return scm.io.from_counts(methylated, total - methylated, obs=obs.assign(is_doublet=obs.index < n_pairs))


def doublets() -> None:
    def measure(seed: int) -> Iterator[list[Any]]:
        sets = {"Simulated": designs.doublets(seed)} | ({"Neurons": paired_neurons(seed, 30)} if REAL else {})
        for name, adata in sets.items():
            scm.tl.doublets(embedded(adata))
            obs, methylated = adata.obs, adata.layers["methylated"].toarray()
            total, is_doublet = methylated + adata.layers["unmethylated"].toarray(), obs["is_doublet"].to_numpy()
            mixed = is_doublet & (obs["cell_type"].astype(str) != obs["second_type"].astype(str)).to_numpy()
            results = {
                "`tl.doublets`": (obs["doublet_score"].to_numpy(), obs["predicted_doublet"].to_numpy()),
                "plain Scrublet": (plain_scrublet(methylated, total, seed), None),
            } | ({"MethylScrublet": methyl_scrublet(methylated, total)} if ALLCOOLS else {})
            for method, (scores, flagged) in results.items():
                rates = [np.nan] * 2 if flagged is None else [is_doublet[flagged > 0].mean(), flagged[mixed].mean()]
                used = mixed | ~is_doublet
                yield [f"{name}, {method}", average_precision_score(mixed[used], scores[used]), *rates]

    report(["Doublets of two types", "Average precision", "Precision", "Recall"], measure)


def clean() -> None:
    def measure(seed: int) -> Iterator[list[Any]]:
        sets = {
            "Twelve types": designs.nested_types(seed),
            "A type of 2%": scm.datasets.simulate(300, type_proportions=[49, 49, 2], n_regions=100, rng=seed),
            "A trajectory": designs.trajectory(seed),
        } | ({"Blood": designs.blood(seed), "Neurons": paired_neurons(seed, 0)} if REAL else {})
        for name, adata in sets.items():
            scm.tl.doublets(embedded(adata))
            yield [name, adata.obs["predicted_doublet"].mean()]

    report(["Without doublets", "Flagged"], measure)


def mapped(name: str, query: AnnData, reference: AnnData, fewest: int = 1) -> list[Any]:
    """Of known types, the share that is right and its mean probability; of others, the share that is unknown."""
    truth = query.obs["cell_type"].astype(str)
    found = scm.tl.map_cells(query, reference, "cell_type", copy=True).obs
    sizes = truth.map(reference.obs["cell_type"].astype(str).value_counts())
    known, right = sizes >= fewest, found["cell_type"].astype(str) == truth
    return [
        name,
        right[known].mean(),
        found["cell_type_probability"][known].mean(),
        found["cell_type"][sizes.isna()].isna().mean(),
    ]


def mapping() -> None:
    def sorted_queries(name: str, query: AnnData, reference: AnnData) -> list[Any]:
        parts = query.obs.groupby("cell_type", observed=True).indices.values()
        rows = [mapped(name, query[rows], reference)[1:3] for rows in parts]
        return [name, *np.average(rows, axis=0, weights=list(map(len, parts))), np.nan]

    def measure(seed: int) -> Iterator[list[Any]]:
        reference, query = designs.reference_and_query(seed)
        lost = reference.obs["cell_class"].cat.categories[seed % 3]
        lacking = embedded(reference[reference.obs["cell_class"] != lost].copy())
        yield mapped("Mixed", query, embedded(reference))
        yield mapped("Mixed, its types with 30 reference cells or more", query, reference, 30)
        yield sorted_queries("Sorted, each type alone", query, reference)
        yield mapped("Mixed, with a class that the reference lacks", query, lacking)
        yield mapped("Only that class", query[query.obs["cell_class"] == lost], lacking)
        if REAL:
            cells = paired_neurons(seed, 0)
            known, query = cells[::2], cells[1::2]
            yield mapped("Neurons, mixed", query, reference := embedded(known.copy()))
            yield sorted_queries("Neurons, sorted", query, reference)
            for lost, name in ("mDL-2", "the excitatory class"), ("mPv", "one inhibitory type"):
                yield mapped(f"Neurons, lacking {name}", query, embedded(known[known.obs["cell_type"] != lost].copy()))

    report(["Query", "Right", "Mean probability", "Unknown, of what is lacking"], measure)


def speed() -> None:
    def seconds(step: Callable[[], Any]) -> float:
        step()  # compiles
        start = time.process_time()
        step()
        return time.process_time() - start

    with tempfile.TemporaryDirectory() as folder:
        truth = designs.nested_types(SEEDS[0], path=folder)
        reading, query = seconds(lambda: scm.io.read(folder, progress=False)), scm.io.read(folder, progress=False)
    reference = embedded(query.copy())
    reference.obs["cell_type"] = truth.obs["cell_type"]
    steps = {
        "`tl.doublets`": lambda: scm.tl.doublets(reference),
        "`tl.map_cells`": lambda: scm.tl.map_cells(query, reference, "cell_type"),
    }
    print_table(
        ["", "CPU time over that of reading"], [[name, seconds(step) / reading] for name, step in steps.items()]
    )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (joint, doublets, clean, mapping, speed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    parser.add_argument("--allcools", metavar="PYTHON")
    parser.add_argument("--seeds", type=int, nargs="+", default=[101, 102, 103])
    arguments = parser.parse_args()
    SEEDS, ALLCOOLS, REAL = arguments.seeds, arguments.allcools, "SCMETH_AD_TEST_DATA" in os.environ
    logging.getLogger("scmeth_ad").setLevel(logging.ERROR)
    for name in arguments.parts:
        parts[name]()
