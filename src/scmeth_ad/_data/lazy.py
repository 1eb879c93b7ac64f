"""Layers that are computed from a store when they are asked for."""

from dataclasses import dataclass
from functools import partial
from operator import getitem
from typing import Any
from uuid import uuid4

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.sparse import csr_matrix

from .._calls.base import Calls
from .._calls.counting import Unit, count_regions
from .._genome.chromosomes import Genome
from .._genome.intervals import Intervals
from .._genome.spans import groups_within
from . import slots
from .selection import has_coordinates

BLOCK_SIZE = 2**25
"""Calls plus dense entries in one block of a lazy layer."""


@dataclass(frozen=True, eq=False)
class _Counted:
    """The regions that lazy layers count."""

    genome: Genome
    regions: Intervals

    def includes(self, var: pd.DataFrame) -> bool:
        wanted = Intervals.from_frame(var, self.genome)
        pairs = (wanted.starts, self.regions.starts), (wanted.ends, self.regions.ends)
        return all(np.array_equal(keys, known) or pd.Index(keys).isin(known).all() for keys, known in pairs)


def lazy_name(layer: str) -> str:
    """A new Dask name by which `lazy_recipe` knows the layer."""
    return f"scmeth-{layer}-{uuid4().hex}"


def lazy_recipe(array: Any, adata: AnnData) -> str | None:
    """Which of our lazy layers an array is, so that it can be made again from the coordinates in `.var`.

    None for any other array, such as one that the user has computed with, and after the coordinates were edited.
    """
    steps = [name for name in getattr(getattr(array, "dask", None), "layers", ()) if not name.startswith("getitem-")]
    if not steps or not all(name.startswith("scmeth-") for name in steps):
        return None
    made = {name.split("-")[1]: array.dask.layers[name] for name in steps}
    graph = made.get(slots.METHYLATED) or made[slots.UNMETHYLATED]
    counted = next(task for task in graph.values() if isinstance(task, _Counted))
    if not (has_coordinates(adata) and counted.includes(adata.var)):
        return None
    return next(name for name in (slots.RATE, slots.WEIGHT, slots.METHYLATED, slots.UNMETHYLATED) if name in made)


def lazy_counts(calls: Calls, regions: Intervals, unit: Unit) -> tuple[Any, Any]:
    """Methylated and unmethylated counts as Dask arrays of int64 CSR blocks, each of some cells and all regions."""
    import dask.array as da

    blocks = groups_within(calls.calls_per_cell + len(regions), BLOCK_SIZE) or [slice(0, 0)]
    name = lazy_name("counts")
    graph: dict[Any, Any] = {f"{name}-regions": _Counted(calls.genome, regions)}
    for number, cells in enumerate(blocks):
        of_cells = calls.take(np.arange(cells.start, cells.stop))
        graph[name, number] = (partial(_count_block, of_cells, unit), f"{name}-regions")
    chunks = tuple(cells.stop - cells.start for cells in blocks), (len(regions),)

    def layer(which: int) -> Any:
        layer_name = lazy_name((slots.METHYLATED, slots.UNMETHYLATED)[which])
        picks = {(layer_name, number, 0): (getitem, (name, number), which) for number in range(len(blocks))}
        return da.Array(graph | picks, layer_name, chunks, meta=csr_matrix((0, 0), dtype=np.int64))

    return layer(0), layer(1)


def _count_block(calls: Calls, unit: Unit, counted: _Counted) -> tuple[csr_matrix, csr_matrix]:
    methylated, unmethylated, _ = count_regions(calls, counted.regions, unit, n_jobs=1, progress=None)
    # The type is declared before any count is known, so it must hold the largest.
    return methylated.astype(np.int64), unmethylated.astype(np.int64)
