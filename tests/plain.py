"""Small random cells as tables, and the core formulas written out plainly."""

import numpy as np
import pandas as pd
from scipy.stats import chi2

import scmeth_ad as scm


def random_calls(seed, n_cells=12, chroms=("chr1", "chr2", "chr10"), length=6000, n_calls=120):
    """Rows of cell, chrom, 0-based pos, m and u. Cells differ in depth, and some positions lie on window edges."""
    rng = np.random.default_rng(seed)
    pool = np.unique([0, 1, 599, 600, 2999, 3000, *rng.integers(0, length, 150)])
    frames = []
    for cell in range(n_cells):
        n = rng.integers(3, n_calls)
        total = rng.geometric(0.5, n)
        m = rng.binomial(total, rng.beta(0.5, 0.5, n))
        rows = {"cell": f"cell{cell:02}", "chrom": rng.choice(chroms, n), "pos": rng.choice(pool, n)}
        frames.append(pd.DataFrame({**rows, "m": m, "u": total - m}).drop_duplicates(["chrom", "pos"]))
    return pd.concat(frames, ignore_index=True)


def write_cells(calls, folder):
    folder.mkdir(parents=True, exist_ok=True)
    for cell, rows in calls.groupby("cell"):
        lines = (
            f"{r.chrom}\t{r.pos + 1}\t{r.pos + 1}\t{100 * r.m / (r.m + r.u):.15g}\t{r.m}\t{r.u}\n"
            for r in rows.itertuples()
        )
        (folder / f"{cell}.cov").write_text("".join(lines))
    return folder


def read_cells(calls, folder, **options):
    return scm.io.read(write_cells(calls, folder), progress=False, **options)


def dense(layer):
    layer = layer.compute() if hasattr(layer, "compute") else layer
    return layer.toarray() if hasattr(layer, "toarray") else np.asarray(layer)


def counts(adata):
    return dense(adata.layers["methylated"]), dense(adata.layers["unmethylated"])


def region_counts(calls, cells, regions, unit="reads"):
    m, u = calls["m"].to_numpy(), calls["u"].to_numpy()
    if unit == "sites":
        m, u = (m > u).astype(int), (u > m).astype(int)
    of_cell = (calls["cell"].to_numpy()[None, :] == np.asarray(cells)[:, None]).astype(int)
    chrom, pos = calls["chrom"].to_numpy(), calls["pos"].to_numpy()
    inside = np.array([(chrom == c) & (pos >= start) & (pos < end) for c, start, end in regions]).T
    return (of_cell * m) @ inside, (of_cell * u) @ inside


def rates_and_weights(m, u):
    n = m + u
    r = (m + 1) / (n + 2)
    return r, n / (r * (1 - r))


def variability(m, u, alpha=0.05, dof="effective"):
    rows = []
    for column in range(m.shape[1]):
        seen = m[:, column] + u[:, column] > 0
        r, w = rates_and_weights(m[seen, column], u[seen, column])
        row = {"n_cells": seen.sum()}
        if seen.any():
            row |= {"mean": (w * r).sum() / w.sum(), "mean_se": np.sqrt(1 / w.sum())}
        if seen.sum() > 1:
            total, squares = w.sum(), (w**2).sum()
            v = total / (total**2 - squares) * (w * (r - row["mean"]) ** 2).sum()
            d = {"effective": total**2 / squares - 1, "weight_sum": total, "printed": total / (total**2 - squares)}[dof]
            with np.errstate(all="ignore"):
                bounds = d * v / chi2.ppf([1 - alpha / 2, alpha / 2], d) if np.ptp(r) else (0, 0)
            row |= {"variance": v, "variance_lower": bounds[0], "variance_upper": bounds[1]}
        rows.append(row)
    return pd.DataFrame(rows)


def distances(m, u):
    r, w = rates_and_weights(m, u)
    result = np.zeros((len(m), len(m)))
    for j, k in np.ndindex(result.shape):
        s = np.sqrt(w[j] * w[k])
        if j != k:
            result[j, k] = np.sqrt(m.shape[1] * (s * (r[j] - r[k]) ** 2).sum() / s.sum()) if s.any() else np.nan
    return result
