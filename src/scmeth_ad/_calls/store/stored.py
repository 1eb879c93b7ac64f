"""Calls that stay on disk, in one store or several."""

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np
import pandas as pd

from ..._genome.chromosomes import Genome
from ..._genome.intervals import Intervals
from ..._genome.spans import groups_within, offsets
from ..._genome.tile import Tile
from .. import in_memory
from ..base import Calls, one_span
from ..codes import decode
from . import pages
from .manifest import Manifest, list_volumes
from .pages import Runs, Unpacked
from .volume import open_volume


class MissingCellsError(ValueError):
    """The stores lack some of the cells."""


@dataclass(eq=False)
class StoredCalls(Calls):
    """Cell i has the id `ids[i]`, and is cell `cell_in_volume[i]` of the volume in `folders[volume_of_cell[i]]`.

    It holds no open file and no call, so it is cheap to send to a worker.
    """

    paths: Sequence[str]
    genome: Genome
    folders: Sequence[str]
    ids: np.ndarray
    volume_of_cell: np.ndarray
    cell_in_volume: np.ndarray
    calls_per_cell: np.ndarray
    kept: dict[int, Unpacked] | None = None
    """While stripes are read in sequence, each volume's last pages."""
    on_disk = True

    @classmethod
    def find(cls, paths: Sequence[str], ids: np.ndarray) -> "StoredCalls":
        """Look cells up by their ids."""
        volumes = []
        for path in map(Path, paths):
            Manifest.read(path)
            volumes += list_volumes(path)
        known = np.concatenate([np.empty(0, dtype=np.int64), *(volume.ids for volume in volumes)])
        if n_missing := np.count_nonzero(~np.isin(ids, known)):
            raise MissingCellsError(
                f"{n_missing:,} of the {len(ids):,} cells are not in the store {', '.join(paths)}. After "
                "anndata.concat, join the data sets with scm.concat instead. Otherwise the store is incomplete or "
                "made from other files: point the AnnData at the right one with scm.io.attach."
            )
        order = np.argsort(known, kind="stable")
        places = order[np.searchsorted(known, ids, side="right", sorter=order) - 1]
        firsts = offsets(np.array([len(volume.ids) for volume in volumes], dtype=np.int64))
        numbers = np.searchsorted(firsts, places, side="right") - 1
        # Volumes are listed as the cells first need them, so that tiles tend to come in the cells' order.
        volume_of_cell, used = pd.factorize(numbers)
        folders = tuple(volumes[number].folder for number in used)
        calls_per_cell = np.concatenate([known[:0], *(volume.calls_per_cell for volume in volumes)])[places]
        return cls(paths, _genome_of(folders), folders, ids, volume_of_cell, places - firsts[numbers], calls_per_cell)

    @cached_property
    def _reads(self) -> list[tuple[int, np.ndarray, np.ndarray]]:
        """A volume's number, distinct cells of it, and their rows. A cell that was taken twice is read twice."""
        turn = pd.Series(self.ids).groupby(self.ids, sort=False).cumcount().to_numpy()
        read = turn * len(self.folders) + self.volume_of_cell
        order = np.argsort(read, kind="stable")
        groups = np.split(order, np.flatnonzero(np.diff(read[order])) + 1) if len(order) else []
        return [(int(self.volume_of_cell[rows[0]]), self.cell_in_volume[rows], rows) for rows in groups]

    def tiles(self, start: int, stop: int) -> Iterator[Tile]:
        return self.tiles_within(one_span(start, stop))

    def tiles_within(self, spans: Intervals) -> Iterator[Tile]:
        waiting: list[tuple[np.ndarray, Runs]] = []
        n_waiting = 0
        for number, cells, rows in self._reads:
            kept = {} if self.kept is None else self.kept.setdefault(number, {})
            runs = open_volume(self.folders[number]).read(self.genome, cells, spans, kept)
            if waiting and n_waiting + len(runs.keys) > in_memory.TILE_CALLS:
                yield from _as_tiles(waiting)
                waiting, n_waiting = [], 0
            waiting.append((rows, runs))
            n_waiting += len(runs.keys)
        if waiting:
            yield from _as_tiles(waiting)

    @property
    def spilled_calls(self) -> float:
        return pages.PAGE_CALLS * len(self._reads) * self._share

    @cached_property
    def _share(self) -> float:
        """Of the calls in the volumes that are read."""
        held = sum(int(open_volume(self.folders[number]).calls_per_cell.sum()) for number, _, _ in self._reads)
        return self.n_calls / max(held, 1)

    def in_sequence(self) -> "StoredCalls":
        reader = copy(self)
        reader.kept = {}
        return reader

    def take(self, rows: np.ndarray) -> "StoredCalls":
        return replace(
            self,
            kept=None,
            ids=self.ids[rows],
            volume_of_cell=self.volume_of_cell[rows],
            cell_in_volume=self.cell_in_volume[rows],
            calls_per_cell=self.calls_per_cell[rows],
        )

    def sample_keys(self) -> np.ndarray:
        n_calls = np.bincount(self.volume_of_cell, self.calls_per_cell)
        sizes = np.ceil(n_calls * max(2**-17, min(1, 2**15 / max(self.n_calls, 1)))).astype(int)
        parts = [np.empty(0, dtype=np.int64)]
        for number in np.flatnonzero(sizes).tolist():
            size = sizes[number]
            sample = open_volume(self.folders[number]).sample_keys(self.genome, size)
            # Without a phase of their own, the volumes would all give the same few quantiles.
            parts.append(sample[((np.arange(size) + number / len(sizes)) * len(sample) / size).astype(int)])
        return np.sort(np.concatenate(parts))


@lru_cache(maxsize=8)
def _genome_of(folders: tuple[str, ...]) -> Genome:
    return Genome.of(name for folder in folders for name in open_volume(folder).chroms)


def _as_tiles(parts: Sequence[tuple[np.ndarray, Runs]]) -> Iterator[Tile]:
    """One large part in several tiles, or several small ones in one."""
    columns = zip(*((rows, *runs) for rows, runs in parts), strict=True)
    rows, lengths, keys, codes = (column[0] if len(parts) == 1 else np.concatenate(column) for column in columns)
    indptr = offsets(lengths)
    for cells in groups_within(lengths, in_memory.TILE_CALLS):
        calls = slice(indptr[cells.start], indptr[cells.stop])
        yield Tile(rows[cells], indptr[cells.start : cells.stop + 1] - calls.start, keys[calls], *decode(codes[calls]))
