"""Layers that are computed from a store when they are asked for.

Counts come in blocks of cells. A `Recipe`'s layers come in blocks of variables, because a cell's value may depend on
the other cells. Each array's graph holds its `Origin`, by which it is known again after any subsetting.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from operator import getitem
from typing import Any
from uuid import uuid4

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.sparse import csc_matrix, csr_matrix

from .._calls.base import Calls
from .._calls.counting import Unit, count_regions
from .._genome.intervals import Intervals
from .._genome.spans import groups_within
from . import slots
from .selection import has_coordinates

BLOCK_SIZE = 2**25
"""Calls plus dense entries in one block of the count layers."""
BLOCK_ENTRIES = 2**23
"""Cells x variables in one block of a recipe's layers."""


@dataclass(frozen=True, eq=False)
class Origin:
    """What lazy layers are computed from.

    `settings` must survive `write_h5ad`. `values` has a row for each region, under its name in `.var` or `.varm`.
    """

    calls: Calls
    regions: Intervals
    settings: Mapping[str, Any] = field(default_factory=dict)
    values: Mapping[str, np.ndarray] = field(default_factory=dict)

    def __getitem__(self, columns: slice | np.ndarray) -> "Origin":
        values = {name: rows[columns] for name, rows in self.values.items()}
        return Origin(self.calls, self.regions[columns], self.settings, values)

    def includes(self, adata: AnnData) -> bool:
        """Whether each variable is still one of the regions, with its values."""
        if not has_coordinates(adata) or any(name not in adata.var and name not in adata.varm for name in self.values):
            return False
        present = Intervals.from_frame(adata.var, self.calls.genome)
        wanted = [present.starts, present.ends, *variable_values(adata, self.values).values()]
        known = [self.regions.starts, self.regions.ends, *self.values.values()]
        return all(map(np.array_equal, wanted, known)) or bool(_digests(wanted).isin(_digests(known)).all())


@dataclass(frozen=True)
class Recipe:
    """How to make layers, given by name and type, from an origin with all cells and some of the regions.

    `make` returns them by name, and must pickle and keep to one thread.
    """

    layers: Mapping[str, type[np.generic]]
    make: Callable[[Origin], Mapping[str, Any]]
    sparse: bool = True

    def lazy_layers(self, origin: Origin) -> dict[str, Any]:
        """Dask arrays of dense or CSC blocks."""
        n_cells = origin.calls.n_cells
        blocks = groups_within(np.full(len(origin.regions), max(n_cells, 1)), BLOCK_ENTRIES) or [slice(0, 0)]
        tasks = {(0, number): partial(_make_block, self, columns) for number, columns in enumerate(blocks)}
        empty = csc_matrix if self.sparse else np.empty
        metas = {name: empty((0, 0), dtype=dtype) for name, dtype in self.layers.items()}
        return _arrays(origin, tasks, ((n_cells,), tuple(part.stop - part.start for part in blocks)), metas)


def variable_values(adata: AnnData, names: Iterable[str]) -> dict[str, np.ndarray]:
    """Copies of columns of `.var` and tables of `.varm`."""
    return {name: np.array(adata.var[name] if name in adata.var else adata.varm[name]) for name in names}


def _digests(arrays: list[np.ndarray]) -> pd.Series:
    columns = (column for array in arrays for column in np.atleast_2d(array.T))
    return pd.util.hash_pandas_object(pd.DataFrame(dict(enumerate(columns))), index=False)


def lazy_name(layer: str) -> str:
    """A new Dask name by which `lazy_recipe` knows the layer."""
    return f"scmeth-{layer}-{uuid4().hex}"


def lazy_recipe(array: Any, adata: AnnData) -> str | None:
    """Which of our lazy layers an array is, so that it can be made again from the coordinates in `.var`.

    None for any other array, such as one that the user has computed with, and after the coordinates were edited.
    """
    steps = [name for name in getattr(getattr(array, "dask", None), "layers", ()) if not name.startswith("getitem-")]
    if not steps or not all(name.startswith("scmeth-") for name in steps) or not origin_of(array).includes(adata):
        return None
    made = [name.split("-")[1] for name in steps]
    return next((name for name in (slots.RATE, slots.WEIGHT) if name in made), made[0])


def origin_of(array: Any) -> Origin:
    """That of one of our lazy layers."""
    derived = f"scmeth-{slots.RATE}-", f"scmeth-{slots.WEIGHT}-"
    graphs = (graph for name, graph in array.dask.layers.items() if not name.startswith(("getitem-", *derived)))
    return next(task for graph in graphs for task in graph.values() if isinstance(task, Origin))


def lazy_counts(calls: Calls, regions: Intervals, unit: Unit) -> dict[str, Any]:
    """The two count layers as Dask arrays of int64 CSR blocks, each of some cells and all regions."""
    blocks = groups_within(calls.calls_per_cell + len(regions), BLOCK_SIZE) or [slice(0, 0)]
    tasks = {(number, 0): partial(_count_block, cells, unit) for number, cells in enumerate(blocks)}
    metas = dict.fromkeys((slots.METHYLATED, slots.UNMETHYLATED), csr_matrix((0, 0), dtype=np.int64))
    chunks = tuple(cells.stop - cells.start for cells in blocks), (len(regions),)
    return _arrays(Origin(calls, regions), tasks, chunks, metas)


def _arrays(
    origin: Origin,
    tasks: Mapping[tuple[int, int], Callable[[Origin], list[Any]]],
    chunks: tuple[tuple[int, ...], ...],
    metas: Mapping[str, Any],
) -> dict[str, Any]:
    """An array for each meta. A task gives that block of them all, in their order."""
    import dask.array as da

    shared, arrays = lazy_name("blocks"), {}
    graph: dict[Any, Any] = {(shared, *block): (task, f"{shared}-origin") for block, task in tasks.items()}
    for which, (layer, meta) in enumerate(metas.items()):
        name = lazy_name(layer)
        picks = {(name, *block): (getitem, (shared, *block), which) for block in tasks}
        arrays[layer] = da.Array({f"{shared}-origin": origin} | graph | picks, name, chunks, meta=meta)
    return arrays


def _count_block(cells: slice, unit: Unit, origin: Origin) -> list[csr_matrix]:
    calls = origin.calls.take(np.arange(cells.start, cells.stop))
    # The type is declared before any count is known, so it must hold the largest.
    return [layer.astype(np.int64) for layer in count_regions(calls, origin.regions, unit, n_jobs=1, progress=None)[:2]]


def _make_block(recipe: Recipe, columns: slice, origin: Origin) -> list[Any]:
    made, convert = recipe.make(origin[columns]), csc_matrix if recipe.sparse else np.asarray
    return [convert(made[name], dtype=dtype) for name, dtype in recipe.layers.items()]
