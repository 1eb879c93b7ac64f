"""The variables' counts, wherever they are.

Lazy layers of a store-backed AnnData are not computed here. The wanted variables are counted from the store
instead, which reads only their part of the genome.
"""

from collections.abc import Callable, Iterable
from functools import partial
from itertools import pairwise

import numpy as np
from anndata import AnnData
from scipy.sparse import csr_matrix

from .._calls.base import Calls
from .._calls.count_matrix import layer_tiles
from .._calls.counting import Unit, count_regions, count_tiles
from .._calls.stripes import Stripe, map_regions
from .._genome.chromosomes import some_names
from .._genome.intervals import Intervals
from .._genome.tile import Tile
from .._support.parallel import map_ordered, n_threads
from . import slots
from .calls import get_calls, is_store_backed
from .layers import count_layers, require_counts
from .lazy import lazy_recipe
from .record import settings
from .selection import has_coordinates

BLOCK_COLUMNS = 2**14
"""Variables in one task on layers in memory."""

ColumnKernel = Callable[[Iterable[Tile], int], np.ndarray]


def count_unit(adata: AnnData) -> Unit:
    """What the count layers count."""
    return "sites" if settings(adata).get(slots.UNIT) == "sites" else "reads"


def variable_intervals(adata: AnnData, calls: Calls, columns: np.ndarray | None = None) -> Intervals:
    """The variables, all or some, as intervals in the genome of the calls."""
    if not has_coordinates(adata):
        raise ValueError(
            "The variables need the columns 'chrom', 'start' and 'end' in .var. "
            "anndata.concat drops them; scm.concat keeps them."
        )
    regions = Intervals.from_frame(adata.var, calls.genome)
    if calls.genome.names and not regions.ends.any():
        raise ValueError(
            f"The variables lie on {some_names(adata.var['chrom'].unique())}, and the calls on "
            f"{some_names(calls.genome.names)}. This step counts the calls, so .var must use their names."
        )
    return regions if columns is None else regions[columns]


def counted_from_store(adata: AnnData) -> bool:
    """Whether the count layers are lazy ones over a store."""
    require_counts(adata)
    names = slots.METHYLATED, slots.UNMETHYLATED
    return is_store_backed(adata) and all(lazy_recipe(adata.layers[name], adata) == name for name in names)


def get_counts(
    adata: AnnData, columns: np.ndarray | None = None, *, n_jobs: int | None = None
) -> tuple[csr_matrix, csr_matrix]:
    """Methylated and unmethylated counts in memory, of all variables or at ascending column numbers.

    The matrices may be the layers themselves, and need not share their pattern: see `layers.merged_tile`.
    """
    if not counted_from_store(adata):
        return count_layers(adata, columns)
    calls = get_calls(adata)
    return count_regions(calls, variable_intervals(adata, calls, columns), count_unit(adata), n_jobs=n_jobs)[:2]


def reduce_over_cells(
    kernel: ColumnKernel,
    adata: AnnData,
    columns: np.ndarray | None = None,
    *,
    n_jobs: int | None = None,
    progress: str | None = None,
) -> np.ndarray:
    """One row of results per variable, without holding the counts of all cells.

    `kernel(tiles, n)` gets every cell's counts in a block of n variables, and returns n rows. It must pickle.
    """
    if counted_from_store(adata):
        calls = get_calls(adata)
        task = partial(_reduce_stripe, kernel, count_unit(adata))
        regions = variable_intervals(adata, calls, columns)
        places, results = zip(*map_regions(task, calls, regions, n_jobs=n_jobs, progress=progress), strict=True)
        return np.concatenate(results)[np.argsort(np.concatenate(places), kind="stable")]
    methylated, unmethylated = count_layers(adata, columns)
    n_columns = methylated.shape[1]
    width = min(BLOCK_COLUMNS, -(-n_columns // n_threads(n_jobs)))

    def reduce_block(block: tuple[int, int]) -> np.ndarray:
        return kernel(layer_tiles(methylated, unmethylated, *block), block[1] - block[0])

    blocks = list(pairwise([*range(0, n_columns, width), n_columns]))
    return np.concatenate(list(map_ordered(reduce_block, blocks, n_jobs=n_jobs, progress=progress)))


def _reduce_stripe(kernel: ColumnKernel, unit: Unit, stripe: Stripe, regions: Intervals) -> np.ndarray:
    return kernel(count_tiles(stripe, regions, unit), len(regions))


def cells_per_variable(adata: AnnData, *, n_jobs: int | None = None) -> np.ndarray:
    """How many cells cover each variable."""
    return reduce_over_cells(_count_cells, adata, n_jobs=n_jobs, progress="Counting")


def _count_cells(tiles: Iterable[Tile], n_columns: int) -> np.ndarray:
    return sum((np.bincount(tile.keys, minlength=n_columns) for tile in tiles), np.zeros(n_columns, dtype=np.int64))
