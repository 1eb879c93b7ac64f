"""Every public function and command, on a small and a large input, in memory and on a store, and when first called.

    python benchmarks/sweep.py [functions] [commands]

Functions are timed by the processor's seconds over all threads. The baseline is `io.read` of the large set into memory,
in the same run.
"""

import json
import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from io import BytesIO
from pathlib import Path
from typing import Any

import anndata
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from harness import WORK, dataset, measure, print_table

import scmeth_ad as scm

# Shapes that no other benchmark uses.
SMALL = {"n_cells": 64, "n_types": 3, "chrom_sizes": [700_000] * 5, "coverage": 0.2, "n_regions": 60}
LARGE = {"n_cells": 900, "n_types": 6, "chrom_sizes": [3_000_000] * 24, "coverage": 0.04, "n_regions": 700}
MCDS = Path(__file__).parents[1] / "tests" / "data" / "allcools.zip"
"""Only ALLCools writes an MCDS, so both sizes read the tests' three cells."""


def write_motif_inputs(chrom_sizes: list[int], scratch: Path) -> tuple[Path, Path]:
    """A random genome as FASTA, and 20 random motifs in JASPAR's format."""
    rng, fasta, motifs = np.random.default_rng(0), scratch / "genome.fa", scratch / "motifs.jaspar"
    with fasta.open("wb") as file:
        for number, size in enumerate(chrom_sizes, start=1):
            lines = np.frombuffer(b"ACGT", np.uint8)[rng.integers(4, size=(size // 100, 101), dtype=np.uint8)]
            lines[:, -1] = ord("\n")
            file.write(f">chr{number}\n".encode() + lines.tobytes())
    with motifs.open("w") as file:
        for number in range(20):
            counts = (100 * rng.dirichlet([0.3] * 4, size=10)).astype(int).T
            rows = (f"{base} [ {' '.join(map(str, row))} ]" for base, row in zip("ACGT", counts, strict=True))
            print(f">M{number}", *rows, sep="\n", file=file)
    return fasta, motifs


def time_functions(size: str, stored: bool, scratch: Path) -> dict[str, float]:
    """Processor seconds for each function, in the order of a workflow. Figures include rendering."""
    shape = {"small": SMALL, "large": LARGE}[size]
    folder, truth = dataset("tiny", **shape)
    seconds: dict[str, float] = {}

    def run(name: str, *arguments: Any, **options: Any) -> Any:
        start = time.process_time()
        space, _, member = name.rpartition(".")
        function: Callable[..., Any] = getattr(getattr(scm, space) if space else scm, member)
        result = function(*arguments, **options)
        if space == "pl":
            plt.gcf().savefig(BytesIO(), dpi=150)
            plt.close("all")
        seconds[name] = time.process_time() - start
        return result

    plt.switch_backend("agg")
    genes = truth.uns["truth"]["regions"][["chrom", "start", "end"]].assign(strand="+")
    genes.insert(3, "name", [f"gene{number}" for number in range(len(genes))])
    adata = run("io.read", folder, store=scratch / "calls.zarr" if stored else None, progress=False)
    if stored:
        run("io.open", scratch / "calls.zarr")
        run("io.attach", adata, scratch / "calls.zarr")
    run("io.read_contexts", folder, ["CG"], store=scratch / "contexts" if stored else None, progress=False)
    shutil.unpack_archive(MCDS, scratch / "allcools")
    run("io.read_mcds", scratch / "allcools" / "zarr2.mcds", "gene")
    run("io.add_sample_sheet", adata, pd.DataFrame({"cell": truth.obs_names, "type": truth.obs["cell_type"].array}))
    run("concat", [adata[::2], adata[1::2]])
    run("io.write_bed", genes, scratch / "genes.bed")
    run("io.read_regions", scratch / "genes.bed")
    for name in ("pp.filter_cells", "pl.qc", "get.sites"):
        run(name, adata)
    run("tl.profile", adata, genes)
    run("pl.profile", adata, groupby="type")
    run("tl.copy_number", adata, size=200_000)
    for name in ("pl.copy_number", "get.segments", "tl.lineage", "pl.lineage"):
        run(name, adata)
    run("io.write_newick", adata, scratch / "lineage.nwk")
    run("pp.region_counts", adata, genes)
    run("pp.normalize", adata)
    run("tl.score_markers", adata, {"first": list(adata.var_names[:10]), "last": list(adata.var_names[-10:])}, "type")
    expression = np.random.default_rng(0).gamma(1, size=adata.shape)
    rna = anndata.AnnData(pd.DataFrame(expression, index=adata.obs_names, columns=adata.var_names))
    run("pl.link", adata, rna, run("tl.link_expression", adata, rna, genes).iloc[0])
    for name in ("pp.window_counts", "pp.highly_variable_sites", "pl.highly_variable_sites", "pp.residuals"):
        run(name, adata)
    run("pp.filter_regions", adata, min_cells=5)
    for name in ("tl.distances", "tl.dendrogram", "pl.dendrogram", "pl.distances", "pl.variable_regions"):
        run(name, adata)
    run("tl.enrichment", adata, {"genes": genes})
    run("get.pseudobulk", adata, "type")
    run("tl.classify", adata, scm.get.pseudobulk(adata, "type", by="sites"))
    run("io.write", adata, scratch / "windows.h5ad")
    run("io.read_h5ad", scratch / "windows.h5ad")
    for name in ("pp.variable_regions", "pp.rates", "tl.pca", "tl.impute", "tl.cell_variance", "pl.cell_variance"):
        run(name, adata)
    for name in ("tl.cluster", "tl.doublets", "pl.doublets"):
        run(name, adata)
    run("tl.joint_pca", {"first": adata.copy(), "second": adata.copy()})
    run("tl.map_cells", adata[::2].copy(), adata, obs="type")
    fasta, motifs = write_motif_inputs(shape["chrom_sizes"], scratch)
    run("pl.motifs", run("tl.motif_enrichment", genes, fasta, motifs))
    run("tl.motif_activity", adata, fasta, motifs)
    for name in ("tl.beta_mixture", "tl.subpopulations", "get.mixture_table", "get.memberships", "pl.memberships"):
        run(name, adata)
    for name in ("pl.beta_mixture", "pl.locus"):
        run(name, adata, adata.var["mixture_lrt"].idxmax())
    run("tl.annotate", adata, genes)
    for name in ("tl.rank_regions_groups", "tl.differential_variability"):
        run(name, adata, "type")
    run("pl.volcano", run("tl.find_dmrs", adata, "type", group="type_0"))
    adata.obs["time"] = adata.obsm["X_pca"][:, 0]
    trends = run("tl.find_trends", adata, "time")
    run("pl.trend", adata, trends.iloc[0], "time")
    run("pl.trend_heatmap", adata, trends)
    for name in ("get.markers", "pl.markers"):
        run(name, adata)
    for name in ("io.write_bigwig", "io.write_coverage"):
        run(name, adata, scratch, groupby="type")
    run("io.write_igv_session", {track.stem: track for track in scratch.glob("*.bw")}, scratch / "session.xml")
    run("io.write_cellxgene", adata, scratch / "cellxgene.h5ad")
    run("io.from_counts", *np.random.default_rng(0).poisson(0.5, (2, adata.n_obs, 5000)))
    run("datasets.simulate", **shape)
    bulk = scm.datasets.simulate(2, n_types=2, chrom_sizes=shape["chrom_sizes"], coverage=10)
    run("datasets.from_bulk", bulk, shape["n_cells"] // 2, coverage=shape["coverage"])
    return seconds


def public_functions() -> set[str]:
    spaces = ("io", "pp", "tl", "get", "pl", "datasets")
    return {
        "concat",
        *(f"{space}.{name}" for space in spaces for name in getattr(scm, space).__all__ if name.islower()),
    }


def functions() -> None:
    with tempfile.TemporaryDirectory(dir=WORK) as kernels:
        columns = {
            label: json.loads(measure([sys.executable, __file__, *case], {"NUMBA_CACHE_DIR": kernels}).stdout)
            for label, case in {
                "Small, first call": ("small", "store"),
                "Small": ("small", "memory"),
                "Small, store": ("small", "store"),
                "Large": ("large", "memory"),
                "Large, store": ("large", "store"),
            }.items()
        }
    table = pd.DataFrame(columns).sort_values("Large", ascending=False)
    if untimed := public_functions() - set(table.index):
        raise RuntimeError(f"Add {', '.join(sorted(untimed))} to time_functions.")
    table.loc["All"] = table.sum()
    table["Large / io.read"] = table["Large"] / table.loc["io.read", "Large"]
    print_table(["Processor seconds", *table.columns], table.round(2).fillna("").itertuples())


def commands() -> None:
    rows = []
    with tempfile.TemporaryDirectory(dir=WORK) as scratch:
        out, store = Path(scratch) / "out", Path(scratch) / "calls.zarr"
        small, large = (dataset("tiny", **shape).folder for shape in (SMALL, LARGE))
        results = ["--out", out, "--overwrite"]
        for label, arguments in {
            "--help": ["--help"],
            "demo, first call": ["demo", *results],
            "demo": ["demo", *results],
            "run, small": ["run", small, *results],
            "run, large": ["run", large, *results],
            "diff, large": ["diff", out / "regions.h5ad", "--groupby", "cluster", "--group", "0", *results],
            "import, large": ["import", large, "--store", store],
            "run, large, store": ["run", store, *results],
        }.items():
            run = measure([sys.executable, "-m", "scmeth_ad", *arguments], {"NUMBA_CACHE_DIR": f"{scratch}/kernels"})
            rows.append([f"scmeth {label}", run.seconds, run.peak_gb])
    print_table(["Command", "Seconds", "Peak GB"], rows)


if __name__ == "__main__":
    WORK.mkdir(parents=True, exist_ok=True)
    if sys.argv[1:2] in (["small"], ["large"]):
        with tempfile.TemporaryDirectory(dir=WORK) as folder:
            print(json.dumps(time_functions(sys.argv[1], sys.argv[2] == "store", Path(folder))))
    else:
        for part in sys.argv[1:] or ["functions", "commands"]:
            {"functions": functions, "commands": commands}[part]()
