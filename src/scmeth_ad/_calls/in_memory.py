"""Calls in memory: a sparse cells x sites matrix of codes, and the sites' keys."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.sparse import csr_matrix

from .._genome.chromosomes import Genome
from .._genome.intervals import Intervals
from .._genome.spans import find_in_rows, groups_within, offsets
from .._genome.tile import Tile
from .._support.jit import kernel
from .._support.memory import require_memory
from .._support.parallel import map_ordered
from .base import Calls, one_span
from .cell import CellCalls, CellSource, load_together
from .codes import decode
from .numbering import number_sites

TILE_CALLS = 2**17
"""Calls in a tile: few enough to stay in the processor's cache."""

_BYTES_PER_CALL = 18  # each cell as read, and the joined matrix


class CallsInMemory(Calls):
    """`codes[cell, site]` holds the counts at `site_keys[site]`."""

    on_disk = False

    def __init__(self, genome: Genome, site_keys: np.ndarray, codes: csr_matrix) -> None:
        self.genome, self.site_keys = genome, site_keys
        self.codes = codes if codes.has_sorted_indices else codes.sorted_indices()
        self.calls_per_cell = np.diff(codes.indptr).astype(np.int64)

    def tiles(self, start: int, stop: int) -> Iterator[Tile]:
        return self.tiles_within(one_span(start, stop))

    def tiles_within(self, spans: Intervals) -> Iterator[Tile]:
        matrix = self.codes
        edges = np.searchsorted(self.site_keys, np.column_stack([spans.starts, spans.ends]).ravel())
        low, high = (int(edges[0]), int(max(edges[0], edges[-1]))) if len(edges) else (0, 0)
        site_keys, share = self.site_keys[low:high], 1.0
        if len(spans) > 1 and high > low:
            wanted = np.repeat(np.arange(len(edges) - 1) % 2 == 0, np.diff(edges))
            site_keys, share = np.where(wanted, site_keys, -1), max(wanted.mean(), 1 / 16)
        firsts, stops = (find_in_rows(matrix.indptr, matrix.indices, site) for site in (low, high))
        for cells in groups_within(stops - firsts, TILE_CALLS / share):
            size, indptr = (stops[cells] - firsts[cells]).sum(), np.zeros(cells.stop - cells.start + 1, dtype=np.int64)
            keys, codes = np.empty(size, dtype=np.int64), np.empty(size, dtype=matrix.dtype)
            _gather(firsts[cells], stops[cells], matrix.indices, matrix.data, low, site_keys, indptr, keys, codes)
            keys = keys if indptr[-1] == size else keys[: indptr[-1]].copy()
            yield Tile(np.arange(cells.start, cells.stop), indptr, keys, *decode(codes[: indptr[-1]]))

    def take(self, rows: np.ndarray) -> "CallsInMemory":
        return CallsInMemory(self.genome, self.site_keys, self.codes[rows])

    def sample_keys(self) -> np.ndarray:
        return self.site_keys[np.sort(self.codes.indices[:: self.codes.nnz // 2**15 + 1])]

    def possible_sites(self, start: int, stop: int) -> np.ndarray:
        return self.site_keys[slice(*np.searchsorted(self.site_keys, [start, stop]))]

    def cells(self) -> Iterator[CellCalls]:
        """Each cell by itself, without metrics."""
        for first, stop in zip(self.codes.indptr, self.codes.indptr[1:], strict=False):
            keys = self.site_keys[self.codes.indices[first:stop]]
            bounds = self.genome.bounds(keys)
            yield CellCalls(self.genome.names, bounds, keys.astype(np.uint32), self.codes.data[first:stop], {})


@kernel
def _gather(
    firsts: np.ndarray,
    stops: np.ndarray,
    sites: np.ndarray,
    all_codes: np.ndarray,
    first_site: int,
    site_keys: np.ndarray,
    indptr: np.ndarray,
    keys: np.ndarray,
    codes: np.ndarray,
) -> None:
    """Each cell's calls `firsts:stops`, without those whose site has a negative key."""
    found = 0
    for cell in range(len(firsts)):
        for call in range(np.uint64(firsts[cell]), np.uint64(stops[cell])):
            key = site_keys[np.uint64(sites[call] - first_site)]
            keys[np.uint64(found)], codes[np.uint64(found)] = key, all_codes[call]
            found += key >= 0
        indptr[cell + 1] = found


def load_cells(sources: Sequence[Sequence[CellSource]], *, n_jobs: int | None, progress: bool) -> list[list[CellCalls]]:
    """Read every cell's sources, one for each context. The first few show whether all of them will fit."""
    cells: list[list[CellCalls]] = []
    sizes = [max(source.n_bytes for source in of_cell) for of_cell in sources]
    all_bytes = sum(sizes)
    bytes_read = calls_read = next_check = 0
    label = "Reading cells" if progress else None
    for cell in map_ordered(load_together, sources, n_jobs=n_jobs, cluster=True, progress=label, progress_delay=0):
        bytes_read += sizes[len(cells)]
        calls_read += sum(len(calls.codes) for calls in cell)
        cells.append(cell)
        if calls_read > next_check:
            next_check = 2 * calls_read
            n_calls = calls_read * all_bytes / max(bytes_read, 1)
            require_memory(
                _BYTES_PER_CALL * (n_calls - calls_read / 3),
                f"About {n_calls:,.0f} calls of {len(sources):,} cells",
                "Pass store='calls.zarr' to keep the calls on disk.",
            )
    return cells


def join_cells(cells: Sequence[CellCalls], n_jobs: int | None = 1) -> CallsInMemory:
    """Number the cells' sites, and put their calls into one matrix."""
    genome = Genome.of(name for cell in cells for name in cell.chroms)
    site_keys, sites = number_sites(cells, genome, n_jobs)
    indptr = offsets(np.array([len(cell.codes) for cell in cells]))
    codes = np.concatenate([np.empty(0, dtype=np.uint8), *(cell.codes for cell in cells)])
    matrix = csr_matrix((codes, sites, indptr.astype(sites.dtype)), shape=(len(cells), len(site_keys)))
    matrix.has_sorted_indices = True
    return CallsInMemory(genome, site_keys, matrix)
