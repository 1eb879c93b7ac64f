"""How much the calls of one cell repeat each other, and so what each is worth."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._genome.sites import SiteSums
from .._genome.tile import Tile
from .._support.jit import kernel

FAR = 2048
"""Pairs of calls are measured up to this distance: several times a sequenced fragment, and about one enhancer."""

_FEW_MOLECULES = 1.35
"""A cell has few molecules of a region, so totals vary less than at random: this makes up for it at 25% coverage."""
_EDGES = np.concatenate([[0], 2 ** np.arange(12)])
_CLASS_OF_DISTANCE = np.repeat(np.arange(len(_EDGES) - 1), np.diff(_EDGES))
_TRIED_LENGTHS = np.geomspace(FAR / 256, FAR / 8, 26).round()


@dataclass(frozen=True)
class Dependence:
    """Correlations between two reads of one cell, about their sites' levels.

    Reads of one site have the correlation `same_site`, and reads d bases apart `nearby * exp(-d / length)`, because
    they may come from one molecule. Beyond that, all reads of a cell within `FAR` bases have the correlation `local`,
    because cells differ.
    """

    same_site: float
    nearby: float
    length: float
    local: float

    @classmethod
    def fit(cls, pairs: np.ndarray) -> "Dependence":
        """By least squares on the sums of `add_pairs`, with pairs weighted by the roots of their variances."""
        products, scales, distances = pairs
        scales = scales * max(products[-1], 1e-12) / max(scales[-1], 1e-12)  # the variance that reads really have
        apart = np.flatnonzero(scales[1:-1] > 0) + 1
        nearby, length, local = 0.0, float(_TRIED_LENGTHS[0]), 0.0
        if len(apart):
            seen, weights = products[apart] / scales[apart], scales[apart] / scales[apart].sum()
            grid = np.stack(np.meshgrid(np.linspace(0, 1, 101), _TRIED_LENGTHS)).reshape(2, -1, 1)
            molecules = grid[0] * np.exp(-distances[apart] / pairs[1, apart] / grid[1])
            rest = 1 - molecules
            locals_ = (((seen - molecules) * rest) @ weights / (rest**2 @ weights)).clip(0, 0.5)
            best = ((seen - molecules - locals_[:, None] * rest) ** 2 @ weights).round(12).argmin()
            (nearby, length), local = grid[:, best, 0].round(2).tolist(), float(locals_[best])
        same_site = (products[0] / scales[0] - local) / (1 - local) if scales[0] > 0 else 1.0
        return cls(float(f"{np.clip(same_site, nearby, 1):.3g}"), nearby, length, float(f"{local:.3g}"))

    @cached_property
    def decay(self) -> np.ndarray:
        """`exp(-d / length)` for each d until it is below a millionth, and then one 0."""
        return np.append(np.exp(-np.arange(min(14 * int(self.length), FAR - 1)) / self.length), 0)

    def call_weights(self, tile: Tile) -> np.ndarray:
        """The independent reads that each call is worth: one over its design effect.

        For a call of n reads that is `1 / (same_site + (1 - same_site) / n + nearby * sum(exp(-d / length)))`, with
        the sum over the cell's other calls.
        """
        weights = np.empty(len(tile.keys))
        counts = tile.methylated, tile.unmethylated
        _weigh(tile.indptr, tile.keys, *counts, self.decay, self.same_site, self.nearby, weights)
        return weights

    def effective_coverage(self, weights: np.ndarray, widths: np.ndarray | float) -> np.ndarray:
        """What calls of summed weight W say about the cell's kind: `W / (1 + rho W)`.

        rho is `local`, less in proportion where the region is wider than `FAR`.
        """
        return weights / (1 + self.local * FAR / np.maximum(widths, FAR) * weights)


def count_design_effects(tiles: Iterable[Tile], sites: SiteSums, depths: np.ndarray) -> np.ndarray:
    """For each column of a count matrix, how many calls come from one molecule: `D = E(k^2) / E(k)`.

    In the shares, calls that repeat one molecule look like a cell's own state. The totals tell them apart: if molecules
    with k calls arrive at random, in proportion to the cells' `depths`, a column's totals have the dispersion D.
    """
    reads, squares = np.zeros((2, len(sites.keys)))
    for tile in tiles:
        columns, total = sites.index.number(tile.keys), tile.total.astype(float)
        reads += np.bincount(columns, total, len(reads))
        squares += np.bincount(columns, total**2 / depths[tile.entry_rows], len(reads))
    pearson = squares * depths.sum() / np.maximum(reads, 1) - reads
    return 1 + _FEW_MOLECULES * np.maximum(pearson / max(np.count_nonzero(depths) - 1, 1) - 1, 0).round(6)


def empty_pairs() -> np.ndarray:
    """(Products of residuals, roots of products of variances, those times distance) x classes of distance.

    The first class is two reads of one site, and the last a read with itself.
    """
    return np.zeros((3, len(_EDGES)))


def add_pairs(tile: Tile, levels: np.ndarray, start: int, stop: int, pairs: np.ndarray) -> None:
    """Add the pairs whose first call has a key in `[start, stop)`. `levels` holds each call's site level."""
    deviations = np.sqrt(levels * (1 - levels))
    calls = tile.keys, tile.total, tile.share, levels, deviations
    _add_pairs(tile.indptr, *calls, start, stop, _CLASS_OF_DISTANCE, pairs)


@kernel
def _add_pairs(
    indptr: np.ndarray,
    keys: np.ndarray,
    totals: np.ndarray,
    shares: np.ndarray,
    levels: np.ndarray,
    deviations: np.ndarray,
    start: int,
    stop: int,
    class_of_distance: np.ndarray,
    pairs: np.ndarray,
) -> None:
    itself = pairs.shape[1] - 1
    for cell in range(len(indptr) - 1):
        for call in range(indptr[cell], indptr[cell + 1]):
            if keys[call] < start or keys[call] >= stop:
                continue
            residual, mixed = shares[call] - levels[call], shares[call] * (1 - shares[call])
            pairs[0, itself] += residual * residual + mixed
            pairs[1, itself] += deviations[call] * deviations[call]
            if totals[call] > 1:
                pairs[0, 0] += residual * residual - mixed / (totals[call] - 1)
                pairs[1, 0] += deviations[call] * deviations[call]
            other = call + 1
            while other < indptr[cell + 1] and keys[other] - keys[call] < len(class_of_distance):
                distance, scale = keys[other] - keys[call], deviations[call] * deviations[other]
                place = class_of_distance[distance]
                pairs[0, place] += residual * (shares[other] - levels[other])
                pairs[1, place] += scale
                pairs[2, place] += scale * distance
                other += 1 + ((other - call) >> 2)  # growing steps, or dense stretches would outweigh all others


@kernel
def _weigh(
    indptr: np.ndarray,
    keys: np.ndarray,
    methylated: np.ndarray,
    unmethylated: np.ndarray,
    decay: np.ndarray,
    same_site: float,
    nearby: float,
    weights: np.ndarray,
) -> None:
    # Each sum over one side is that of the call before, plus 1, times the decay between them.
    one, last = np.uint64(1), np.uint64(len(decay) - 1)
    for cell in range(len(indptr) - 1):
        first, stop = np.uint64(indptr[cell]), np.uint64(indptr[cell + 1])
        if first == stop:
            continue
        weights[first] = side = 0.0
        for call in range(first + one, stop):
            weights[call] = side = (side + 1) * decay[min(np.uint64(keys[call] - keys[call - one]), last)]
        side = 0.0
        for back in range(stop - first):
            at = stop - one - back
            reads = methylated[at] + unmethylated[at]
            weights[at] = reads / (1 - same_site + reads * (same_site + nearby * (weights[at] + side)))
            if at > first:
                side = (side + 1) * decay[min(np.uint64(keys[at] - keys[at - one]), last)]
