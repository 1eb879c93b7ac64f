"""The site level: a site's mean over cells, drawn towards its neighbours."""

from dataclasses import dataclass

import numpy as np

from .._genome.sites import SiteSums
from .._support.jit import kernel

HALF_WIDTH = 500
"""How far a site's neighbourhood reaches to each side (Kremer et al. 2024)."""

_TRICUBE = (1 - (np.arange(HALF_WIDTH) / HALF_WIDTH) ** 3) ** 3
_TRIED_WEIGHTS = 2.0 ** np.arange(-4, 9)


@dataclass(frozen=True)
class SitePrior:
    """A site whose n cells have the summed share S, on both strands, has the level `(S + a b) / (n + a)`.

    Here a is `neighbour_weight`, and b is the mean of the sites around it, in which `mean` counts as `genome_weight`
    more sites.
    """

    mean: float
    neighbour_weight: float
    genome_weight: float

    @classmethod
    def fit(cls, known: np.ndarray, n_cells: np.ndarray, share_sum: np.ndarray) -> "SitePrior":
        """The weights with which the `site_table` of some cells best predicts the sums of other cells."""
        mean = round(float((known[0].sum() + share_sum.sum() + 0.5) / (known[1].sum() + n_cells.sum() + 1)), 6)
        tried = [cls(mean, float(a), float(b)) for a in _TRIED_WEIGHTS for b in _TRIED_WEIGHTS[:-2:2]]
        shares = share_sum / n_cells
        return min(tried, key=lambda prior: round((n_cells * (shares - prior.levels(known)) ** 2).sum(), 6))

    def levels(self, table: np.ndarray) -> np.ndarray:
        """The level of each site of a `site_table`, strictly between 0 and 1."""
        share_sum, n_cells, around, n_around = table
        neighbours = (around + self.genome_weight * self.mean) / (n_around + self.genome_weight)
        return (share_sum + self.neighbour_weight * neighbours) / (n_cells + self.neighbour_weight)

    def leverages(self, table: np.ndarray) -> np.ndarray:
        """How far each site's level moves with the share of one of its cells.

        This is the noise that averages out over a region, so a site that stands alone, as a count does, has none.
        """
        n_cells, n_around = table[1].clip(1), table[3] + self.genome_weight
        return (table[3] > 1) * (1 + self.neighbour_weight / (n_cells * n_around)) / (n_cells + self.neighbour_weight)


def site_table(sites: SiteSums) -> np.ndarray:
    """4 x sites: the summed shares and the cells of both strands; the tricube-weighted sum of site means, and weight.

    The last two give the baseline of Kremer et al. 2024 as their ratio. A site without cells adds nothing to others.
    """
    covered = np.minimum(sites.n_cells, 1)
    means = sites.share_sum / np.maximum(sites.n_cells, 1)
    table = np.stack([sites.share_sum, sites.n_cells, means, covered])
    _add_neighbours(sites.keys, sites.share_sum, sites.n_cells, means, covered, _TRICUBE, table)
    return table


@kernel
def _add_neighbours(
    keys: np.ndarray,
    share_sum: np.ndarray,
    n_cells: np.ndarray,
    means: np.ndarray,
    covered: np.ndarray,
    tricube: np.ndarray,
    table: np.ndarray,
) -> None:
    # Each pair is visited once. Unsigned places spare the check for negative ones.
    one, n_sites, totals, weights = np.uint64(1), np.uint64(len(keys)), table[2], table[3]
    for site in range(n_sites):
        key, mean, counts, total, weight_sum = keys[site], means[site], covered[site], totals[site], weights[site]
        other = site + one
        if other < n_sites and keys[other] == key + 1:
            table[0, site] += share_sum[other]
            table[1, site] += n_cells[other]
            table[0, other] += share_sum[site]
            table[1, other] += n_cells[site]
        while other < n_sites and keys[other] - key < HALF_WIDTH:
            weight = tricube[np.uint64(keys[other] - key)]
            total += weight * means[other]
            weight_sum += weight * covered[other]
            totals[other] += weight * mean
            weights[other] += weight * counts
            other += one
        totals[site], weights[site] = total, weight_sum
