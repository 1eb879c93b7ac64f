"""The cell level: how each cell's methylation follows the site level."""

from dataclasses import dataclass, replace

import numpy as np

from .._genome.tile import Tile
from .._support.jit import kernel

N_SUMS = 10
"""Over a cell's calls, with weight w, site level m, leverage h and residual r.

They are w m^k for k to 4, w r m^k for k to 2, w r^2 and w h.
"""

_FLOOR_SPREAD = 0.03
"""Usable cells differ by no more than this in failed conversion, so a larger spread is mostly methylation."""
_GRAM = np.add.outer(range(3), range(3))


@dataclass(frozen=True)
class CellLevels:
    """At a site of level m, cell j is expected to have `m + curves[j] @ (1, m, m^2)`.

    A quadratic holds a floor `a (1 - m)`, a proportional change `b m`, and a shift in logits `c m (1 - m)`. `prior` is
    the covariance of the curves between cells, and `powers` the mean of m^k over calls. For each cell, `coverage` is
    its summed weight and `means` its weighted mean share.
    """

    curves: np.ndarray
    means: np.ndarray
    coverage: np.ndarray
    prior: np.ndarray
    powers: np.ndarray

    @classmethod
    def fit(cls, sums: np.ndarray, prior: np.ndarray | None = None) -> "CellLevels":
        """Each cell's posterior mean, from `add_sums`. The prior is estimated by moments, unless it is given."""
        coverage, grams, scores = sums[:, 0], sums[:, _GRAM], sums[:, 5:8]
        total = max(coverage.sum(), 1e-9)
        powers = sums[:, :5].sum(axis=0) / total
        values, vectors = np.linalg.eigh(powers[_GRAM])
        # Where the site levels span a few percent, as outside CpG, they cannot show a bend.
        whitener = vectors / np.sqrt(np.where(values > 1e-6, values, np.inf))
        noise = (sums[:, 8] + sums[:, 8].sum() / total + 1e-9) / (coverage + 1)
        # A call is part of its site's level, so the two covary by the call's variance times its leverage.
        scores = scores - np.outer(noise * sums[:, 9], [0, 1, 2 * powers[1]])
        shared = scores.sum(axis=0) / total
        scores = scores - grams @ (whitener @ whitener.T @ shared)
        if prior is None:
            excess = scores[:, :, None] * scores[:, None, :] - noise[:, None, None] * grams
            moments = np.einsum("j,jab->ab", 1 / (coverage + 1), excess) / total
            values, vectors = np.linalg.eigh(whitener.T @ moments @ whitener)
            prior = (whitener @ vectors * values.clip(0)) @ (whitener @ vectors).T
        curves = np.linalg.solve(prior @ grams + noise[:, None, None] * np.eye(3), (scores @ prior)[..., None])[..., 0]
        # Noise in the site levels flattens every slope by their reliability, which is the slope of the average cell.
        reliability = np.clip(1 + (shared[1] - powers[1] * shared[0]) / (powers[2] - powers[1] ** 2 + 1e-12), 0.25, 1)
        curves = (curves - np.outer(curves @ powers[:3], [1 - reliability, 0, 0])) / reliability
        overall = (sums[:, 1].sum() + sums[:, 5].sum() + 0.5) / (total + 1)
        means = (sums[:, 1] + sums[:, 5] + overall) / (coverage + 1)
        # The last digits depend on the order of the sums.
        return cls(curves.round(7), means.round(7), coverage.round(4), prior, powers)

    def take(self, rows: np.ndarray) -> "CellLevels":
        return replace(self, curves=self.curves[rows], means=self.means[rows], coverage=self.coverage[rows])

    @property
    def explained(self) -> float:
        """The share of the variance of a read that the cells' levels account for."""
        return float((self.prior * self.powers[_GRAM]).sum() / max(self.powers[1] - self.powers[2], 1e-12))

    @property
    def shifts(self) -> np.ndarray:
        """How far each cell's methylation lies above the sites' levels, on average over the genome."""
        return self.curves @ self.powers[:3]

    def among_themselves(self) -> "CellLevels":
        """The same cells, against site levels that are their own means. For cells that were taken from a larger set."""
        mean, deviation = self.powers[1], np.sqrt(max(self.powers[2] - self.powers[1] ** 2, 1e-6))
        old = np.linspace(max(mean - 2 * deviation, 0), min(mean + 2 * deviation, 1), 5)
        expected = old + self.curves @ np.vander(old, 3, increasing=True).T
        new = np.average(expected, axis=0, weights=self.coverage + 1)
        return replace(self, curves=((expected - new) @ np.linalg.pinv(np.vander(new, 3, increasing=True)).T).round(7))

    @property
    def floors(self) -> np.ndarray:
        """Each cell's share at unmethylated sites, less that of the average cell: failed conversion."""
        return self.curves[:, 0] * _FLOOR_SPREAD**2 / max(self.prior[0, 0], _FLOOR_SPREAD**2)

    @property
    def global_levels(self) -> np.ndarray:
        """Each cell's mean methylation if it covered the same sites, and had the same floor, as the average cell."""
        return (self.powers[1] + self.shifts - (1 - self.powers[1]) * self.floors).clip(0, 1)

    @property
    def level_noise(self) -> float:
        """The variance that sampling gives the global level of a typical cell."""
        return float(self.powers[1] * (1 - self.powers[1]) / (np.median(self.coverage) + 1))

    @property
    def variances(self) -> np.ndarray:
        """The variance of each cell's reads, relative to the average cell."""
        # No cell counts as ten times as exact as the average one, whatever its level is estimated to be.
        return np.maximum(self.means * (1 - self.means) / max(self.powers[1] * (1 - self.powers[1]), 1e-12), 0.1)


def level_split(levels: np.ndarray) -> tuple[float, float]:
    """How far global levels fall into two groups: from 0 for a normal spread to 1, and as a z-score.

    The best cut of a normal sample of n logits leaves a share `1 - 2 / pi` of their variance within the groups, whose
    logarithm has a standard deviation of about `1.1 / sqrt(n)`.
    """
    inside = levels.clip(1e-3, 1 - 1e-3)
    logits = np.sort(np.log(inside / (1 - inside)))
    logits -= logits.mean()
    n_cells, sizes = len(logits), np.arange(1, len(logits))
    if n_cells < 4 or logits.var() < 1e-12:
        return 0.0, 0.0
    between = (logits.cumsum()[:-1] ** 2 / (sizes * (n_cells - sizes))).max()
    within = max(1 - between / logits.var(), 1e-6) * n_cells / (n_cells - 3) / (1 - 2 / np.pi)
    return max(1 - within, 0.0), float(-np.log(within) * np.sqrt(n_cells - 3) / 1.1)


def add_sums(tile: Tile, of_sites: np.ndarray, weights: np.ndarray, sums: np.ndarray) -> None:
    """Add a tile to its cells' rows of `sums`.

    `of_sites` holds for each call its site's level and leverage, and whether the site counts.
    """
    _add_sums(tile.rows, tile.indptr, tile.methylated, tile.unmethylated, of_sites, weights, sums)


@kernel
def _add_sums(
    rows: np.ndarray,
    indptr: np.ndarray,
    methylated: np.ndarray,
    unmethylated: np.ndarray,
    of_sites: np.ndarray,
    weights: np.ndarray,
    sums: np.ndarray,
) -> None:
    for cell in range(len(rows)):
        s0 = s1 = s2 = s3 = s4 = r0 = r1 = r2 = squares = own = 0.0
        for call in range(np.uint64(indptr[cell]), np.uint64(indptr[cell + 1])):
            level, weight = of_sites[call, 0], weights[call] * of_sites[call, 2]
            residual, square = methylated[call] / (methylated[call] + unmethylated[call]) - level, level * level
            s0, s1, s2 = s0 + weight, s1 + weight * level, s2 + weight * square
            s3, s4 = s3 + weight * square * level, s4 + weight * square * square
            weighted = weight * residual
            r0, r1, r2 = r0 + weighted, r1 + weighted * level, r2 + weighted * square
            squares, own = squares + weighted * residual, own + weight * of_sites[call, 1]
        for place, value in enumerate((s0, s1, s2, s3, s4, r0, r1, r2, squares, own)):
            sums[rows[cell], place] += value
