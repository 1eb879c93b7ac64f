"""Named designs to judge methods on. Each takes a seed, and any argument of `simulate` or `from_bulk` to change.

`design_baselines.py` measures how hard they are for plain methods.
"""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

import scmeth_ad as scm
from scmeth_ad.datasets import Effect

SHORT = (500, 2_000)
BROAD = (300_000, 1_500_000)
TWO_GROUPS = {"n_cells": 100, "n_types": 2, "type_proportions": [1, 1]}
TWELVE_TYPES = {"n_types": 12, "n_classes": 3, "type_proportions": [18, 9, 6, 4, 14, 8, 5, 3, 13, 10, 6, 4]}
NESTED_MARKERS = {
    "class_markers": Effect("cell_class", where=SHORT, n=150, factor=0.1),
    "type_markers": Effect("cell_type", where=SHORT, n=200, factor=0.1),
}
PLATE_REGIONS = Effect("batch", weights={"batch_1": 1}, where=(2_000, 4_000), share=0.15, factor=0.5)


def _simulate(seed: int, changes: dict[str, Any], **design: Any) -> AnnData:
    """Plant nothing but what the design names."""
    plain = {"chrom_sizes": [10_000_000] * 2, "coverage": 0.05, "n_regions": 0, "donor_effect": 0, "batch_effect": 0}
    return scm.datasets.simulate(**(plain | design | changes), rng=seed)


def _from_bulk(seed: int, changes: dict[str, Any], folder: str, files: dict[str, str], **design: Any) -> AnnData:
    paths = {name: Path(os.environ["SCMETH_AD_TEST_DATA"], folder, f"{file}.cov.gz") for name, file in files.items()}
    return scm.datasets.from_bulk(paths, **(design | changes), rng=seed)


def h1_and_imr90(seed: int = 0, replicate: int = 1, **changes: Any) -> AnnData:
    """Real stem cells and fibroblasts, which differ in broad domains."""
    files = {"H1": f"h1_r{replicate}", "IMR90": f"imr90_r{replicate}"}
    return _from_bulk(seed, changes, "lister2009", files, coverage=0.01)


def blood(seed: int = 0, **changes: Any) -> AnnData:
    """Real B cells, T cells and monocytes, whose differences are many, short and weak."""
    return _from_bulk(seed, changes, "blood_bulk", {name: name for name in ("B", "T", "Mono")}, coverage=0.03)


def conversion_only(seed: int = 0, **changes: Any) -> AnnData:
    """Two groups from one real methylome, with drift, and conversion rates 2% apart. No region differs."""
    design = {"n_cells": 50, "drift": 0.25, "conversion_failure": [0.003, 0.023]}
    return _from_bulk(seed, changes, "lister2009", {"a": "imr90_r1", "b": "imr90_r1"}, **design)


def identical_cells(seed: int = 0, **changes: Any) -> AnnData:
    """Cells that differ only in depth."""
    return _simulate(seed, changes, n_cells=200, n_types=1, drift=0)


def fading_domains(seed: int = 0, **changes: Any) -> AnnData:
    """One type, whose domains lose up to 30% of their methylation, by `obs["fading_weight"]`."""
    fading = Effect("cell", where=BROAD, share=0.4, factor=0.7)
    return _simulate(seed, changes, n_cells=200, n_types=1, effects={"fading": fading})


def broad_domains(seed: int = 0, **changes: Any) -> AnnData:
    """Two types, one with 40% of its genome in partially methylated domains."""
    domains = Effect("cell_type", weights={"type_1": 1}, where=BROAD, share=0.4, factor=(0.5, 0.7))
    return _simulate(seed, changes, **TWO_GROUPS, effects={"domains": domains})


def thin_differences(seed: int = 0, **changes: Any) -> AnnData:
    """Three types that differ a little everywhere, and much nowhere."""
    thin = Effect("cell_type", where=(10_000, 30_000), shift=(-0.7, 0.7))
    return _simulate(seed, changes, n_cells=200, effects={"thin": thin})


def knockout(seed: int = 0, **changes: Any) -> AnnData:
    """Two groups, one with half the methylation everywhere."""
    loss = Effect("cell_type", weights={"type_1": 1}, factor=0.5)
    return _simulate(seed, changes, **TWO_GROUPS, effects={"knockout": loss})


def nested_types(seed: int = 0, **changes: Any) -> AnnData:
    """Twelve types of 3-18% of the cells in three classes, with short markers."""
    return _simulate(seed, changes, n_cells=600, **TWELVE_TYPES, chrom_sizes=[20_000_000] * 2, effects=NESTED_MARKERS)


def doublets(seed: int = 0, **changes: Any) -> AnnData:
    """The nested types with 6% doublets, no deeper than single cells."""
    return nested_types(seed, **{"doublet_rate": 0.06, **changes})


def sorted_plates(seed: int = 0, plate_effect: bool = True, **changes: Any) -> AnnData:
    """Four types in two classes, each class mostly on one plate. One plate has 15% of its genome halved."""
    effects = NESTED_MARKERS | ({"plate": PLATE_REGIONS} if plate_effect else {})
    plates = {"n_batches": 2, "batch_composition": [[9, 1]] * 2 + [[1, 9]] * 2}
    return _simulate(seed, changes, n_cells=300, n_types=4, n_classes=2, **plates, effects=effects)


def reference_and_query(seed: int = 0, **changes: Any) -> tuple[AnnData, AnnData]:
    """The nested types, and a query from a new donor and plate. Subset either for a sorted query or a lost class."""
    effects = NESTED_MARKERS | {"plate": PLATE_REGIONS, "donors": Effect("donor", where=SHORT, n=200, factor=0.3)}
    design = {"n_cells": 1_600, "n_donors": 2, "n_batches": 2, "conversion_failure": [0.003, 0.02], "effects": effects}
    adata = nested_types(seed, **(design | changes))
    donor, batch = adata.obs["donor"].cat.codes, adata.obs["batch"].cat.codes
    return adata[(donor == 0) & (batch == 0)].copy(), adata[(donor == 1) & (batch == 1)].copy()


def mch_types(seed: int = 0, **changes: Any) -> AnnData:
    """Nine types that differ in mCH level and in gene bodies, on plates with conversion failure of 0.3% and 2.5%.

    The last class are glia.
    """
    effects = {
        "class_genes": Effect("cell_class", on="CH", where="genes", n=30, factor=0.2),
        "type_genes": Effect("cell_type", on="CH", where="genes", n=22, factor=0.2),
    }
    cells = {"n_cells": 270, "n_types": 9, "n_classes": 3, "type_proportions": [1] * 9}
    levels = {"context": "CH", "ch_level": [0.03, 0.035, 0.04, 0.045, 0.05, 0.055, 0.012, 0.015, 0.018], "drift": 0.15}
    plates = {"n_batches": 2, "conversion_failure": [0.003, 0.025], "error_rate": 0}
    return _simulate(seed, changes, **cells, **levels, **plates, n_genes=200, effects=effects)


def gpc_promoters(seed: int = 0, **changes: Any) -> AnnData:
    """Four types in NOMe-seq, each of which closes some promoters."""
    effects = {"closed": Effect("cell_type", on="GC", where="promoters", n=100, level=0.2)}
    return _simulate(seed, changes, n_cells=200, n_types=4, context="GC", n_genes=1_000, effects=effects)


def two_contexts(seed: int = 0, ch_signal: bool = True, **changes: Any) -> dict[str, AnnData]:
    """Four types. CG tells the first two from the last two, and CH the even from the odd.

    Without `ch_signal`, CG tells all four apart and CH is noise.
    """
    effects = {
        "cg": Effect("cell_class" if ch_signal else "cell_type", where=SHORT, n=200, factor=0.1),
        "ch": Effect(
            "cell_type", weights={"type_1": 1, "type_3": 1}, on="CH", where="genes", n=40 * ch_signal, factor=0.4
        ),
    }
    design = {"n_cells": 200, "n_types": 4, "n_classes": 2, "chrom_sizes": [5_000_000] * 2, "n_genes": 200}
    return {name: _simulate(seed, changes, **design, context=name, effects=effects) for name in ("CG", "CH")}


def brain_study(path: str | os.PathLike[str], seed: int = 0, **changes: Any) -> AnnData:
    """ALLC files of six types with marker genes, from four donors on three plates, with doublets and failed wells."""
    effects = NESTED_MARKERS | {
        "marker_genes": Effect("cell_type", on="CH", where="genes", n=15, factor=0.3),
        "donors": Effect("donor", where=SHORT, n=100, factor=0.3),
    }
    cells = {"n_cells": 300, "n_types": 6, "n_classes": 3, "n_donors": 4, "doublet_rate": 0.06, "failed_rate": 0.04}
    plates = {"n_batches": 3, "conversion_failure": [0.003, 0.006, 0.015], "error_rate": 0}
    genome = {"chrom_sizes": [5_000_000] * 2, "n_genes": 150, "ch_level": [0.03, 0.04, 0.045, 0.055, 0.008, 0.01]}
    return _simulate(seed, changes, **cells, **plates, **genome, context=["CG", "CH"], effects=effects, path=path)


def trajectory(seed: int = 0, n_trends: int = 200, **changes: Any) -> AnnData:
    """Regions of 0.4-2 kb that lose 80% of their methylation along pseudotime, and three donors with their own."""
    effects = {
        "trends": Effect(
            "pseudotime", weights=lambda t: np.interp(t, [0.1, 0.9], [0, 1]), where=(400, 2_000), n=n_trends, factor=0.2
        ),
        "donors": Effect("donor", where=(400, 2_000), n=100, factor=0.2),
    }
    return _simulate(seed, changes, n_cells=300, trajectory=True, n_donors=3, coverage=0.08, effects=effects)


def ageing_donors(seed: int = 0, n_trends: int = 100, **changes: Any) -> AnnData:
    """Six donors with regions of their own, and regions that follow `obs["age"]`."""
    ages = {f"donor_{i}": age for i, age in enumerate([20, 32, 44, 56, 68, 80])}
    effects = {
        "trends": Effect(
            "donor", weights=lambda donor: (ages[donor] - 20) / 60, where=(1_000, 4_000), n=n_trends, factor=0.2
        ),
        "donors": Effect("donor", where=(400, 2_000), n=100, factor=0.2),
    }
    adata = _simulate(seed, changes, n_cells=240, n_types=1, n_donors=6, coverage=0.08, effects=effects)
    adata.obs["age"] = adata.obs["donor"].map(ages).astype(int)
    return adata


def linked_expression(seed: int = 0, n_links: int = 30, **changes: Any) -> tuple[AnnData, AnnData]:
    """Cells and their RNA counts. The genes with `rna.var["linked"]` rise as their promoter loses methylation."""
    effects = {f"link_{i}": Effect("cell", where="promoters", n=1, factor=0.1) for i in range(n_links)}
    adata = _simulate(seed, changes, n_cells=300, n_types=1, n_genes=400, coverage=0.15, effects=effects)
    truth, rng = adata.uns["truth"], np.random.default_rng(seed)
    log_means = pd.DataFrame(0.0, adata.obs_names, truth["genes"]["name"].tolist())
    for name in effects:
        log_means[truth[name]["gene"].item()] += 2 * (adata.obs[f"{name}_weight"] - 0.5)
    means = np.exp(log_means.to_numpy() + rng.normal(2, 0.7, log_means.shape[1]))
    counts = rng.poisson(means * rng.gamma(5, 1 / 5, means.shape)).astype(np.float32)
    return adata, AnnData(counts, obs=adata.obs[[]], var=log_means.any().to_frame("linked"))


def clones(seed: int = 0, related: bool = True, **changes: Any) -> AnnData:
    """Sixteen clones with flipped CpGs, gains and losses, on two plates, with fading domains.

    Unless they are `related`, the cells are diploid and the clones mean nothing.
    """
    effects = {
        # Flips stand out as in real cells only where most CpGs are nearly always methylated.
        "high": Effect("cell_type", shift=1.5),
        "fading": Effect("cell", where=BROAD, share=0.15, factor=0.7),
        "island_bias": Effect("batch", weights={"batch_1": 1}, on="depth", where="islands", factor=3),
    }
    if related:
        effects["flips"] = Effect("clone", where="cpgs", share=0.004, level="flipped")
        clades = [range(first, first + size) for size in (4, 2, 1) for first in range(0, 16, size)]
        for i, clade in enumerate(np.random.default_rng(seed).choice(len(clades), 12, replace=False)):
            carriers = {f"clone_{number}": 1 for number in clades[clade]}
            effects[f"copies_{i}"] = Effect(
                "clone", weights=carriers, on="depth", where=(6_000_000, 12_000_000), n=1, factor=[0.5, 1.5][i % 2]
            )
    effects |= changes.pop("effects", {})
    cells = {"n_cells": 160, "n_types": 1, "n_clones": 16, "n_batches": 2}
    return _simulate(seed, changes, **cells, chrom_sizes=[50_000_000] * 4, coverage=0.1, effects=effects)


def uneven_clones(seed: int = 0, related: bool = True, spread: float = 0.25, **changes: Any) -> AnnData:
    """`clones` after uneven amplification: each cell keeps a share of its calls that changes every 700 kb.

    The share's logarithm has the standard deviation `spread`. A third as much again is common to each plate.
    """
    adata, rng = clones(seed, related, **changes), np.random.default_rng(seed)
    sites, calls = adata.uns["scmeth"]["sites"], adata.obsm["calls"]
    pieces = np.cumsum(np.diff(sites["positions"].astype(int) // 700_000, prepend=0) != 0)
    # Calls within 500 bases go together, as those of a read do.
    reads = np.cumsum(np.diff(sites["positions"].astype(int) // 500, prepend=0) != 0)
    of_plates = rng.normal(0, spread / 3, (adata.obs["batch"].nunique(), pieces[-1] + 1))
    for cell, plate in enumerate(adata.obs["batch"].cat.codes):
        shares = 0.5 * np.exp(of_plates[plate] + rng.normal(0, spread, pieces[-1] + 1))
        entries = slice(*calls.indptr[cell : cell + 2])
        own = calls.indices[entries]
        calls.data[entries] *= rng.random(reads[-1] + 1)[reads[own]] < shares[pieces[own]]
    calls.eliminate_zeros()
    return adata


def true_log_ratios(adata: AnnData, bins: pd.DataFrame) -> np.ndarray:
    """Cells x bins for `clones`: log2 of the copy number over two, at each bin's middle."""
    middles = (bins["start"] + bins["end"]).to_numpy() / 2
    ratios = np.zeros((adata.n_obs, len(bins)))
    for name, table in adata.uns["truth"].items():
        if name.startswith("copies_"):
            change = table.iloc[0]
            inside = (
                (bins["chrom"] == change["chrom"]).to_numpy() & (middles >= change["start"]) & (middles < change["end"])
            )
            ratios += np.outer(adata.obs[f"{name}_weight"], inside) * np.log2(change["factor"])
    return ratios
