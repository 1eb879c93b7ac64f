"""Placing cells in an embedding that was fitted to others."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.sparse import csr_matrix

from ..._calls.base import Calls
from ..._calls.counting import expected_entries
from ..._genome.intervals import Intervals
from ..._model.fitting import for_new_cells
from ..._model.noise import NoiseModel
from ..._support.checks import TooLittleDataError
from ..embedding.embed import FITTED_ENTRIES
from ..embedding.entries import Block, column_means, read_blocks, with_data
from ..embedding.pca import Components, Embedding, Placed

_FLOOR_SPREAD = 0.02
"""How much two usable experiments may differ in failed conversion."""


@dataclass(frozen=True)
class Projection:
    """A reference's embedding, the mean site level of each of its regions, and its model without its cells.

    `overfit` is the variance that fitting to their own noise adds to the reference's cells along each axis.
    """

    embedding: Embedding
    site_levels: np.ndarray
    model: NoiseModel
    overfit: float

    @classmethod
    def of(cls, found: Components, site_levels: np.ndarray, model: NoiseModel, overlap: float) -> "Projection":
        overfit = found.noise_variance * len(site_levels) / overlap / len(found.cells.scores)
        return cls(found.embedding, site_levels, model.take(np.arange(0)), float(overfit))

    def place(self, calls: Calls, regions: Intervals, n_jobs: int | None) -> tuple[Placed, np.ndarray]:
        """The cells' components, and their global levels.

        Residuals are taken from the cells' own site levels, which would remove the type of a sorted query. So each
        region gets back the difference between those and the reference's, as far as it is not genome-wide.
        """
        model, own_levels = for_new_cells(self.model, calls, n_jobs=n_jobs), np.empty(len(regions))
        read = partial(read_blocks, calls, model, regions, site_levels=own_levels, n_jobs=n_jobs)
        is_small = expected_entries(calls, regions, FITTED_ENTRIES) <= FITTED_ENTRIES
        blocks: Iterable[Block] = list(read()) if is_small else read()
        totals = np.zeros(len(regions))
        for places, block in blocks:
            totals[places] = column_means(block)[1]
        if not (shared := (totals > 0) & np.isfinite(self.site_levels)).any():
            raise TooLittleDataError(
                f"The query has no calls in any of the reference's {len(regions):,} regions. Check that both are of "
                "the same genome assembly, and cover the same part of it."
            )
        ours, theirs = model.cells.powers[1], self.model.cells.powers[1]
        differences = np.zeros(len(regions))
        differences[shared], floor = self._local_differences(own_levels[shared], totals[shared], shared, ours - theirs)
        # The Pearson scale is relative to the average cell, which is now the reference's. A floor changes no contrast.
        ours = ours - (1 - ours) * floor
        rescaling = np.sqrt(max(theirs * (1 - theirs), 1e-6) / max(ours * (1 - ours), 1e-6)).clip(0.3, 3)

        def restored(places: np.ndarray, block: csr_matrix) -> Block:
            added = differences[places][block.indices] * np.repeat(model.cells.variances**-0.5, np.diff(block.indptr))
            data = block.data.copy()
            data.real = (data.real + added) * rescaling
            return places, with_data(block, data)

        levels = (model.cells.global_levels - (1 - model.cells.powers[1]) * floor).clip(0, 1)
        placed = self.embedding.transform(
            (restored(*block) for block in (blocks if is_small else read())), levels, n_jobs
        )
        return replace(placed, scores=placed.scores * (placed.coverage > 0)[:, None]), levels

    def _local_differences(
        self, own_levels: np.ndarray, totals: np.ndarray, shared: np.ndarray, shift: float
    ) -> tuple[np.ndarray, float]:
        """Query less reference in each shared region, less a curve for all regions; and the query's extra floor.

        The curve is a proportional change, a shift in logits and a floor. A priori it gives the genome-wide `shift`.
        The embedding's factors are fitted along with it, or it would take up a part of the query's mix of types.
        """
        levels, powers = self.site_levels[shared], self.model.cells.powers
        proportional = levels / max(powers[1], 1e-6)
        logit = levels * (1 - levels) / max(powers[1] - powers[2], 1e-6)
        floor = 1 - levels - (1 - powers[1]) * proportional
        curves = np.column_stack([_FLOOR_SPREAD * floor, shift * proportional, shift * (logit - proportional)])
        scales, left = self.embedding.scales[shared], own_levels - levels - shift * proportional
        design = np.hstack([curves, 2 * self.embedding.factors.means[shared, :-1] / scales[:, None]])
        weights, effects = totals / (totals + np.median(totals)), np.zeros(design.shape[1])
        for _ in range(3):
            variance = np.mean(weights * (left - design @ effects) ** 2) + 1e-12
            gram = (design.T * weights) @ design + variance * np.eye(len(effects))
            effects = np.linalg.solve(gram, design.T @ (weights * left))
        # More than that is a kind of cell that the reference lacks.
        return left - curves @ effects[:3], _FLOOR_SPREAD * float(np.clip(effects[0], -1.5, 1.5))
