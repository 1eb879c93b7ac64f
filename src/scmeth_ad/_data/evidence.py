"""Running a statistic over the evidence for each variable: from the calls if there are any, or else the counts."""

from collections.abc import Iterator
from functools import partial
from typing import Any, Literal

import numpy as np
from anndata import AnnData
from scipy.sparse import csr_matrix

from .._calls.count_matrix import layer_tiles
from .._calls.counting import require_entry_memory
from .._calls.matrices import assemble
from .._calls.stripes import map_regions, map_stripes
from .._genome.tile import stack
from .._methods.mixture import discount as discounts
from .._methods.mixture.discount import Discount
from .._methods.mixture.evidence import Block, Statistic, agreement_sums, column_blocks, run_on_counts, run_on_stripe
from .._support.memory import require_memory
from .._support.parallel import map_ordered
from .calls import get_calls, has_calls
from .counts import count_unit, get_counts, variable_intervals
from .layers import require_counts

Method = Literal["calibrated", "published"]
METHODS = ("calibrated", "published")

_BYTES_PER_ENTRY = 48  # two layers, as pieces and joined, and residuals
_ADVICE = "Pass mask_var=, such as mask_var='highly_variable' after scm.pp.highly_variable_sites."


def estimate_discount(adata: AnnData, *, n_jobs: int | None) -> Discount:
    """From all calls, or else from all variables' counts, whichever variables are then fitted."""
    if _works_from_calls(adata):
        task = partial(agreement_sums, count_unit(adata))
        parts = map_stripes(task, get_calls(adata), margin=discounts.MARGIN, n_jobs=n_jobs, progress="Agreement")
        return discounts.discount_of_calls(*_added(parts))
    counts = get_counts(adata, n_jobs=n_jobs)

    def sum_block(block: slice) -> tuple[np.ndarray, np.ndarray]:
        tile = stack(layer_tiles(*counts, block.start, block.stop))
        levels = discounts.count_levels(tile, block.stop - block.start)
        return discounts.count_sums(tile, levels, 2 * (tile.keys + block.start) >= adata.n_vars)

    def spread_block(block: slice) -> np.ndarray:
        tile = stack(layer_tiles(*counts, block.start, block.stop))
        return discounts.count_spreads(tile, block.stop - block.start, discount)

    blocks = column_blocks(*counts)
    discount = discounts.discount_of_counts(*_added(map_ordered(sum_block, blocks, n_jobs=n_jobs)))
    return discounts.with_background(discount, np.concatenate(list(map_ordered(spread_block, blocks, n_jobs=n_jobs))))


def require_layer_memory(adata: AnnData, columns: np.ndarray, what: str) -> None:
    """Refuse two layers with an entry for each covered cell at these columns, if they would not fit."""
    if _works_from_calls(adata):
        calls = get_calls(adata)
        require_entry_memory(calls, variable_intervals(adata, calls, columns), _BYTES_PER_ENTRY, what, _ADVICE)
    else:
        require_memory(_BYTES_PER_ENTRY * max(layer.nnz for layer in get_counts(adata, columns)), what, _ADVICE)


def map_evidence(
    statistic: Statistic,
    adata: AnnData,
    columns: np.ndarray,
    discount: Discount | None,
    *,
    n_jobs: int | None = None,
    progress: str | None = None,
) -> tuple[dict[str, np.ndarray], dict[str, csr_matrix], list[tuple[np.ndarray, Any]]]:
    """A statistic's results: with a row for each of `columns`, as layers, and the rest with its places in `columns`.

    Without a discount the evidence is the published posterior. The statistic must pickle.
    """
    blocks: list[tuple[np.ndarray, Block]] = []
    if _works_from_calls(adata):
        calls = get_calls(adata)
        task = partial(run_on_stripe, statistic, count_unit(adata), discount)
        regions = variable_intervals(adata, calls, columns)
        margin = discounts.MARGIN if discount else 0
        stripes = map_regions(task, calls, regions, margin=margin, stacked=True, n_jobs=n_jobs, progress=progress)
        for places, of_stripe in stripes:
            blocks += [(places[part], block) for part, block in of_stripe]
    else:
        counts = get_counts(adata, columns, n_jobs=n_jobs)
        parts = column_blocks(*counts)

        def run(part: slice) -> Block:
            tile = stack(layer_tiles(*counts, part.start, part.stop))
            return run_on_counts(statistic, discount, tile, part.stop - part.start)

        found = map_ordered(run, parts, n_jobs=n_jobs, progress=progress)
        blocks += [(np.arange(part.start, part.stop), block) for part, block in zip(parts, found, strict=True)]
    order = np.argsort(np.concatenate([places for places, _ in blocks]))
    first_table, first_pieces, _ = blocks[0][1]
    table = {name: np.concatenate([block[0][name] for _, block in blocks])[order] for name in first_table}
    dtypes = {name: piece.values.dtype for name, piece in first_pieces.items()}
    layers = {
        name: assemble([(columns[places], [block[1].pop(name)]) for places, block in blocks], adata.shape, dtype)
        for name, dtype in dtypes.items()
    }
    return table, layers, [(places, block[2]) for places, block in blocks]


def _works_from_calls(adata: AnnData) -> bool:
    require_counts(adata)
    return has_calls(adata)


def _added(parts: Iterator[tuple[np.ndarray, np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
    moments, halves = next(parts)
    for more_moments, more_halves in parts:
        moments += more_moments
        halves += more_halves
    return moments, halves
