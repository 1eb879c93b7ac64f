"""Copy number and lineage beside plain methods: `python benchmarks/clones.py MEASURE [SEED ...]`.

The measures are `related`, `unrelated`, `shallow`, `uneven` and `speed`.
"""

from __future__ import annotations

import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import designs
import harness
import numpy as np
from anndata import AnnData
from design_baselines import plain_copy_number, plain_lineage
from scipy.cluster.hierarchy import to_tree
from sklearn.metrics import adjusted_rand_score

import scmeth_ad as scm
from scmeth_ad.datasets import Effect

Rows = Iterator[dict[str, object]]


def copy_number(adata: AnnData) -> dict[str, object]:
    scm.tl.copy_number(adata)
    found, true = adata.obsm["X_cnv"], designs.true_log_ratios(adata, adata.uns["cnv"]["bins"])
    correlation = np.corrcoef(found.ravel(), true.ravel())[0, 1]
    false = 100 * float(np.mean(found[true == 0] != 0))
    return {"copy number r": correlation, "plain r": plain_copy_number(adata), "false bins, %": false}


def lineage(adata: AnnData) -> dict[str, object]:
    true, plain = adata.obs["clone"], plain_lineage(adata)
    scm.tl.lineage(adata)
    found = adata.obs["clone"]
    tree = adata.uns["lineage"]
    clades = [
        true[tree["names"][node.pre_order()]] for node in to_tree(tree["linkage"], rd=True)[1][len(tree["names"]) :]
    ]
    inside = [clade.nunique() == 1 and 3 <= len(clade) <= (true == clade.iloc[0]).sum() / 2 for clade in clades]
    return {
        "clones": found.nunique(),
        "ARI": adjusted_rand_score(true, found.cat.codes),
        "plain ARI, given 16": plain,
        "chance clades over 0.95, %": 100 * float(np.sum(tree["support"][inside] > 0.95)) / max(sum(inside), 1),
    }


def related(seed: int) -> Rows:
    adata = designs.clones(seed)
    yield lineage(adata) | copy_number(adata)


def shallow(seed: int) -> Rows:
    for coverage in (0.05, 0.03, 0.01, 0.003):
        adata = designs.clones(seed, coverage=coverage)
        yield {"coverage": coverage} | lineage(adata) | copy_number(adata)


def uneven(seed: int) -> Rows:
    for spread in (0.1, 0.25):
        yield {"spread": spread} | copy_number(designs.uneven_clones(seed, spread=spread, coverage=0.2))


def unrelated(seed: int) -> Rows:
    domains = {"domains": Effect("cell_type", where=designs.BROAD, share=0.2, factor=0.6)}
    sets: dict[str, Callable[[], AnnData]] = {
        "one type": lambda: designs.clones(seed, False),
        "four types": lambda: designs.clones(seed, False, n_types=4, n_regions=4000, effects=domains),
        "uneven": lambda: designs.uneven_clones(seed, False, coverage=0.05),
        "H1 and IMR90": lambda: designs.h1_and_imr90(seed, n_cells=80, coverage=0.1, drift=0.4, depth_spread=0.5),
    }
    for name, make in sets.items():
        adata = make()
        scm.tl.copy_number(adata)
        scm.tl.lineage(adata, groupby="cell_type", n_resamples=1)
        changed = 100 * float(np.mean(adata.obsm["X_cnv"] != 0))
        yield {"cells": name, "clones": adata.obs["clone"].nunique(), "changed bins, %": changed}


def speed(seed: int) -> Rows:
    """CPU seconds on one thread for 1,000 cells. Each step fits the model of the noise itself."""
    flips = {"flips": Effect("clone", where="cpgs", share=0.02, level="flipped")}
    design = {"n_cells": 1000, "n_clones": 16, "chrom_sizes": [20_000_000] * 3, "n_regions": 0, "effects": flips}
    folder = harness.dataset("standard", seed, **design).folder
    few = scm.io.read(sorted(folder.glob("*.cov.gz"))[:8])
    for step in (scm.tl.copy_number, scm.tl.lineage):
        step(few)  # compiles
    with tempfile.TemporaryDirectory() as scratch:
        for store in (None, Path(scratch) / "calls.zarr"):
            start = time.process_time()
            adata = scm.io.read(folder, store=store, n_jobs=1)
            reading = time.process_time() - start
            row: dict[str, object] = {"calls": "store" if store else "memory", "reading, s": reading}
            for step in (scm.tl.copy_number, scm.tl.lineage):
                cells, start = adata.copy(), time.process_time()
                step(cells, n_jobs=1)
                row[f"{step.__name__} / reading"] = (time.process_time() - start) / reading
            yield row


if __name__ == "__main__":
    measure = {function.__name__: function for function in (related, unrelated, shallow, uneven, speed)}[sys.argv[1]]
    rows = [{"seed": seed} | row for seed in sys.argv[2:] or ["0"] for row in measure(int(seed))]
    harness.print_table(list(rows[0]), [list(row.values()) for row in rows])
