"""The three readings of the degrees of freedom in Smallwood's interval: its coverage, and the ranking that it gives."""

import numpy as np
from anndata import AnnData
from harness import print_table
from sklearn.metrics import average_precision_score

import scmeth_ad as scm

GENOME = {"chrom_sizes": [10_000_000], "coverage": 0.15}
N_REPEATS = 20


def windows(n_cells: int, **options: float) -> AnnData:
    adata = scm.datasets.simulate(n_cells, **GENOME, **options)
    scm.pp.window_counts(adata, step=3000)
    return adata


def coverage(n_cells: int, dof: str) -> float:
    """How often the interval holds a window's expected variance: its mean over many other sets of identical cells."""
    pool = windows(n_cells * N_REPEATS, n_types=1, drift=0)
    sets = [scm.pp.highly_variable_sites(pool[k::N_REPEATS], dof=dof, copy=True).var for k in range(N_REPEATS)]
    tested = sets[0][sets[0]["n_cells"] >= 5]
    others = np.ma.masked_invalid([var.loc[tested.index, "variance"] for var in sets[1:]])
    expected = others.mean(axis=0).filled(np.nan)
    return float(((tested["variance_lower"] <= expected) & (expected <= tested["variance_upper"])).mean())


def ranking(dof: str) -> tuple[float, float]:
    """Average precision for the windows that are at least half planted, and its value by chance."""
    adata = windows(50, n_types=2, n_regions=200)
    scm.pp.highly_variable_sites(adata, dof=dof)
    var, planted = adata.var[adata.var["n_cells"] >= 5], adata.uns["truth"]["regions"]
    ends = np.minimum.outer(var["end"].to_numpy(), planted["end"].to_numpy())
    hit = (ends - np.maximum.outer(var["start"].to_numpy(), planted["start"].to_numpy())).max(axis=1) >= 1500
    return average_precision_score(hit, np.nan_to_num(var["variance_lower"], posinf=1e300)), hit.mean()


if __name__ == "__main__":
    print_table(
        ["dof", "Coverage, 12 cells", "Coverage, 50 cells", "Average precision", "By chance"],
        [[dof, coverage(12, dof), coverage(50, dof), *ranking(dof)] for dof in ("effective", "weight_sum", "printed")],
    )
