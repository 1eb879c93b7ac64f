"""What the tests of residuals, variable regions and embeddings share."""

import numpy as np
import pandas as pd
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score

import scmeth_ad as scm


def from_sites(chroms, positions, methylated, unmethylated):
    """Cells whose variables are single sites, which serve as their calls."""
    var = pd.DataFrame({"chrom": chroms, "start": positions, "end": np.asarray(positions) + 1})
    return scm.io.from_counts(methylated, unmethylated, var=var)


def rand_index(adata, labels="cell_type"):
    labels = adata.obs[labels] if isinstance(labels, str) else labels
    clusters = KMeans(len(set(labels)), n_init=10, random_state=0).fit_predict(adata.obsm["X_pca"][:, :10])
    return adjusted_rand_score(labels, clusters)


def shared_bases(found, planted):
    """Found x planted regions: the bases that they share."""
    ends = np.minimum.outer(found["end"].to_numpy(), planted["end"].to_numpy())
    starts = np.maximum.outer(found["start"].to_numpy(), planted["start"].to_numpy())
    return (ends - starts).clip(0) * (np.array(found["chrom"], str)[:, None] == np.array(planted["chrom"], str))


def typed_counts(n_cells=150, n_regions=400, *, n_types=3, depth=1.0, drift=0.0, rng=0):
    """Binomial counts of types that differ in a fifth of the regions, in cells of very different depth."""
    rng = np.random.default_rng(rng)
    types = np.arange(n_cells) % n_types
    logits = rng.normal(0.8, 0.5, n_regions) - 3 * (rng.random((n_types, n_regions)) < 0.2 / n_types)
    levels = 1 / (1 + np.exp(-logits[types] - rng.normal(0, drift, (n_cells, 1))))
    depths = depth * rng.lognormal(0, 0.5, (n_cells, 1))
    total = rng.poisson(depths, levels.shape)
    methylated = rng.binomial(total, levels)
    obs = pd.DataFrame({"cell_type": types, "depth": depths[:, 0]})
    return scm.io.from_counts(methylated, total - methylated, obs=obs), levels
