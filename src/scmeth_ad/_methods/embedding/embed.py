"""From calls to an embedding, with the entries of no more cells in memory than the fit needs."""

from dataclasses import replace

import numpy as np

from ..._calls.base import Calls
from ..._calls.counting import expected_entries
from ..._genome.intervals import Intervals
from ..._model.noise import NoiseModel
from ..._support.log import logger
from ..._support.memory import require_memory
from ..selection import sample_cells
from .entries import join_blocks, read_blocks
from .integration import integrate
from .pca import Components, fit_embedding

FITTED_ENTRIES = 2**25
"""The fit gets as many cells as have so many entries."""


def embed(
    calls: Calls,
    model: NoiseModel,
    regions: Intervals,
    n_comps: int,
    *,
    batches: np.ndarray,
    order: np.ndarray,
    overlap: float,
    alike: bool,
    rng: np.random.Generator,
    n_jobs: int | None,
) -> tuple[Components, np.ndarray]:
    """Fit to all cells or a sample, place all, and integrate the columns of `batches`. Draws follow `order`.

    Also gives each region's mean site level, which other cells need in order to be placed.
    """
    levels, per_cell = model.cells.global_levels, expected_entries(calls, regions, FITTED_ENTRIES) / calls.n_cells
    sample = np.sort(sample_cells(order, FITTED_ENTRIES / (per_cell + 1e-9), rng))
    n_sampled = len(sample)
    require_memory(32 * n_sampled * per_cell, f"A PCA of {len(regions):,} variables", "Use fewer, with mask_var=.")
    site_levels = np.empty(len(regions))
    blocks = read_blocks(calls, model, regions, site_levels=site_levels, n_jobs=n_jobs)
    if n_sampled < calls.n_cells:
        blocks = ((places, block[sample]) for places, block in blocks)
    matrix = join_blocks(list(blocks), len(regions))
    found = fit_embedding(matrix, levels[sample], n_comps, overlap=overlap, alike=alike, rng=rng, n_jobs=n_jobs)
    del matrix
    if n_sampled < calls.n_cells:
        blocks = read_blocks(calls, model, regions, n_jobs=n_jobs)
        found = replace(found, cells=found.embedding.transform(blocks, levels, n_jobs))
    if batches.any():
        moved = integrate(found.cells.scores[order], batches[order], found.cells.coverage[order], levels[order], rng)
        before, found = found, found.with_scores(moved[np.argsort(order)])
        # Where several components are left, the batches hold several types. One may be the global level.
        if (
            found.n_signal(0) < 2
            and found.variance[: found.n_fitted].sum() < before.variance[: before.n_fitted].sum() / 2
        ):
            logger.warning(
                "Most of what parts the cells lay between the batches, and has been removed. If each batch holds its "
                "own cell type, that was biology: leave out batch_key=."
            )
    return found, site_levels
