"""Which cells are compared with which, and what the units are."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components

from .contrast import CELLS, N_SUMS, SITES, Scores, add_up, as_samples, score

FEW_UNITS = 40
"""Up to so many cells or samples, the null distribution comes from relabelling them."""
N_RELABELLINGS = 39
"""A lone region that beats them all has q = 1 / 39, and one that is beaten once misses 0.05."""
BLOCK_SUMS = 2**23
"""The most sums or scores that a task holds at once."""


@dataclass(frozen=True)
class Contrast:
    """One group against all other cells of a design.

    `units` pools the classes into samples, or is None where cells are the units. `strata` and the columns of `sides`
    describe those samples, or else the classes. The first row of `sides` is true, and any others are relabellings.
    """

    group: int
    units: np.ndarray | None
    strata: np.ndarray
    sides: np.ndarray

    @property
    def relabelled(self) -> bool:
        return len(self.sides) > 1


@dataclass(frozen=True)
class Design:
    """Cells sorted into classes of one group, batch and sample each, and the contrasts between them."""

    classes: np.ndarray
    groups: np.ndarray
    batches: np.ndarray
    contrasts: list[Contrast]
    min_cells: int

    def empty_sums(self, n_regions: int) -> np.ndarray:
        return np.zeros((len(self.groups), n_regions, N_SUMS))

    def blocks(self, n_regions: int, copies: int = 1) -> list[slice]:
        """Runs of regions whose sums and scores fit in a task."""
        per_region = copies * N_SUMS * len(self.groups) + max(len(contrast.sides) for contrast in self.contrasts)
        width = max(1, BLOCK_SUMS // per_region)
        return [slice(start, min(start + width, n_regions)) for start in range(0, n_regions, width)]

    def scores(self, sums: np.ndarray) -> Iterator[Scores]:
        """The scores of each contrast."""
        by_batch = add_up(sums, self.batches) if self.contrasts[0].units is None else sums
        for contrast in self.contrasts:
            units, totals = sums, by_batch
            if contrast.units is not None:
                units = as_samples(sums, contrast.units, self.batches)
                totals = add_up(units, contrast.strata)
            yield score(
                units, totals, contrast.strata, contrast.sides, min_cells=self.min_cells, moderated=contrast.relabelled
            )

    def counts(self, sums: np.ndarray) -> Iterator[np.ndarray]:
        """For each contrast, regions x 4: the cells of the group and of the reference, then their sites."""
        by_group = add_up(sums[..., [CELLS, SITES]], self.groups)
        both = by_group.sum(axis=0)
        for contrast in self.contrasts:
            own = by_group[contrast.group]
            yield np.stack([own, both - own], axis=2).reshape(-1, 4)


def shared_batches(in_group: np.ndarray, batches: np.ndarray) -> np.ndarray:
    """A mask of the cells or classes whose batch holds both sides."""
    return np.isin(batches, batches[in_group]) & np.isin(batches, batches[~in_group])


def sample_units(in_group: np.ndarray, batches: np.ndarray, samples: np.ndarray) -> tuple[np.ndarray, ...]:
    """Each class's unit (one side of one sample; -1 if its batch lacks a side), and each unit's stratum and side.

    A sample with both sides is a stratum by itself. The others are compared within batches, and batches that share a
    sample count as one stratum, because the sample is one unit.
    """
    used = shared_batches(in_group, batches)
    units = np.full(len(samples), -1)
    codes, units[used] = np.unique(2 * samples[used] + in_group[used], return_inverse=True)
    sample_of_unit, sides = codes // 2, codes % 2 == 1
    n_nodes = samples.max() + batches.max() + 2
    links = coo_matrix((np.ones(used.sum()), (samples[used], samples.max() + 1 + batches[used])), (n_nodes, n_nodes))
    linked = connected_components(links, directed=False)[1][sample_of_unit]
    strata = np.where(shared_batches(sides, sample_of_unit), n_nodes + sample_of_unit, linked)
    return units, np.unique(strata, return_inverse=True)[1], sides


def with_relabellings(sides: np.ndarray, strata: np.ndarray, limit: int, rng: np.random.Generator) -> np.ndarray:
    """The true labelling, then up to `limit` other splits of the units, made by shuffling within strata."""
    drawn = np.tile(sides, (20 * limit, 1))
    varied = shared_batches(sides, strata)
    for stratum in np.unique(strata[varied]):
        drawn[1:, strata == stratum] = rng.permuted(drawn[1:, strata == stratum], axis=1)
    splits = drawn[:, varied] ^ drawn[:, varied][:, :1]  # a labelling and its mirror image are one split
    return drawn[np.sort(np.unique(splits @ (1 << np.arange(varied.sum())), return_index=True)[1])[: limit + 1]]
