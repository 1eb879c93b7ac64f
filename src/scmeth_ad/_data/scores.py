"""The variables' gene scores, as a layer."""

from dataclasses import asdict
from typing import Any

import numpy as np

from .._calls.base import Calls
from .._genome.intervals import Intervals
from .._methods.naming.scores import score_blocks
from .._model.noise import NoiseModel
from .._support.memory import require_memory
from . import slots
from .lazy import Origin, Recipe
from .source import Source, model_from


def score_layer(source: Source) -> Any:
    """Dense float32, and lazy if the calls are in a store."""
    calls, regions = source.calls, source.regions(np.arange(source.adata.n_vars))
    if calls.on_disk:
        settings = {"model": asdict(source.model), "failures": source.conversion_failures}
        return SCORES.lazy_layers(Origin(calls, regions, settings))[slots.NORMALIZED]
    require_memory(
        8 * calls.n_cells * len(regions),
        f"Scores of {calls.n_cells:,} cells x {len(regions):,} variables",
        "Subset the variables first, or read with store=. With calls, a variable's scores do not depend on the others.",
    )
    return _scores(calls, source.model, regions, source.conversion_failures, source.n_jobs)


def _scores(
    calls: Calls, model: NoiseModel, regions: Intervals, failures: np.ndarray, n_jobs: int | None
) -> np.ndarray:
    scores = np.empty((calls.n_cells, len(regions)), dtype=np.float32)
    for places, block in score_blocks(calls, model, regions, failures, n_jobs=n_jobs):
        scores[:, places] = block[0]
    return scores


def _score_block(origin: Origin) -> dict[str, np.ndarray]:
    model, failures = model_from(origin.settings["model"]), origin.settings["failures"]
    return {slots.NORMALIZED: _scores(origin.calls, model, origin.regions, failures, 1)}


SCORES = Recipe({slots.NORMALIZED: np.float32}, _score_block, sparse=False)
