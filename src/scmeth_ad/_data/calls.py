"""Keeping calls with their cells in an AnnData.

`.obsm["calls_id"]` says for each cell which site table or stored cell it belongs to. It travels with the cell, so
after `anndata.concat` one object's calls are never read with another's table.
"""

import zlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from anndata import AnnData
from scipy.sparse import csr_matrix, issparse

from .._calls.base import Calls
from .._calls.cell import CellCalls
from .._calls.count_matrix import merged_tile
from .._calls.in_memory import CallsInMemory, join_cells
from .._calls.store.stored import StoredCalls
from .._genome.chromosomes import Genome
from . import slots
from .layers import count_layers
from .record import settings, update_settings
from .selection import has_coordinates

_JOINED_BY_ANNDATA = (
    "The calls of these cells do not belong to the site table or store in .uns['scmeth'], as happens after "
    "anndata.concat. Join data sets with scm.concat instead."
)


def carries_calls(adata: AnnData) -> bool:
    """Whether calls, or references to stored ones, travel with the cells."""
    return slots.CALLS_ID in adata.obsm or slots.CALLS in adata.obsm


def has_calls(adata: AnnData) -> bool:
    """Whether site-level work is meant to be possible. `get_calls` may still find the calls damaged."""
    return carries_calls(adata) or _variables_are_sites(adata)


def is_store_backed(adata: AnnData) -> bool:
    """Whether the calls are in a store."""
    return slots.CALLS_ID in adata.obsm and slots.STORES in settings(adata)


def get_calls(adata: AnnData) -> Calls:
    """The calls of the present cells, in their order."""
    recorded = settings(adata)
    if not carries_calls(adata):
        if _variables_are_sites(adata):
            return _calls_from_variables(adata)
        raise ValueError(
            "This step works on the calls at single sites, and the AnnData has none. "
            "Read the cells' files with scm.io.read, and join data sets with scm.concat."
        )
    if slots.STORES in recorded and slots.CALLS not in adata.obsm:
        return find_stored_calls(adata, [str(path) for path in recorded[slots.STORES]])
    return _calls_in_memory(adata.obsm.get(slots.CALLS), recorded.get(slots.SITE_TABLE, {}), _ids(adata))


def find_stored_calls(adata: AnnData, paths: Sequence[str]) -> Calls:
    """The cells' calls in these stores."""
    return StoredCalls.find(paths, _ids(adata))


def _ids(adata: AnnData) -> np.ndarray:
    ids = np.asarray(adata.obsm.get(slots.CALLS_ID, np.empty((0, 0))))
    if ids.dtype != np.int64 or ids.shape != (adata.n_obs, 1):
        raise ValueError(_JOINED_BY_ANNDATA)
    return ids[:, 0]


def _calls_in_memory(codes: Any, table: Mapping[str, Any], ids: np.ndarray) -> CallsInMemory:
    whole = {"id", "chroms", "bounds", "positions"} <= set(table) and issparse(codes)
    if not whole or (ids != table["id"]).any() or codes.shape[1] != len(table["positions"]):
        raise ValueError(_JOINED_BY_ANNDATA)
    genome = Genome(tuple(map(str, table["chroms"])))
    site_keys = genome.keys(table["bounds"], table["positions"])
    return CallsInMemory(genome, site_keys, codes if type(codes) is csr_matrix else csr_matrix(codes))


def set_calls(adata: AnnData, calls: Calls) -> None:
    """Put calls, or references to stored ones, into an AnnData with the same cells."""
    if isinstance(calls, StoredCalls):
        adata.obsm[slots.CALLS_ID] = calls.ids[:, None].copy()
        update_settings(adata, {slots.STORES: list(calls.paths), slots.SITE_TABLE: None})
        return
    assert isinstance(calls, CallsInMemory)
    names = calls.genome.names
    table_id = (zlib.crc32("\n".join(names).encode()) + len(calls.site_keys)) % 2**31 << 32
    table_id |= zlib.crc32(calls.site_keys.data)
    table = {
        "id": table_id,
        "chroms": np.array(names, dtype=object),
        "bounds": calls.genome.bounds(calls.site_keys),
        "positions": calls.site_keys.astype(np.uint32),
    }
    adata.obsm[slots.CALLS] = calls.codes
    adata.obsm[slots.CALLS_ID] = np.full((adata.n_obs, 1), table_id, dtype=np.int64)
    update_settings(adata, {slots.SITE_TABLE: table, slots.STORES: None})


def _variables_are_sites(adata: AnnData) -> bool:
    counted = adata.n_vars > 0 and slots.METHYLATED in adata.layers and slots.UNMETHYLATED in adata.layers
    return counted and has_coordinates(adata) and bool((adata.var["end"] - adata.var["start"] == 1).all())


def _calls_from_variables(adata: AnnData) -> CallsInMemory:
    genome = Genome.of(adata.var["chrom"].unique())
    chrom, position = genome.index(adata.var["chrom"]), adata.var["start"].to_numpy()
    tile = merged_tile(*count_layers(adata))
    cells = []
    for entries in map(slice, tile.indptr[:-1], tile.indptr[1:]):
        sites = tile.keys[entries]
        counts = tile.methylated[entries], tile.unmethylated[entries]
        cells.append(CellCalls.from_rows(genome.names, chrom[sites], position[sites], *counts))
    return join_cells(cells)
