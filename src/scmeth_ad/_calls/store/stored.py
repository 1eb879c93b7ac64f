"""Calls that stay on disk, in one store or several."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ..._genome.chromosomes import Genome
from ..._genome.tile import Tile
from ..base import Calls
from .batch import open_batch
from .manifest import Manifest, list_batches

_SAMPLED_BATCHES = 64


@dataclass(eq=False)
class StoredCalls(Calls):
    """Cell i has the id `ids[i]`, and is cell `cell_in_batch[i]` of the batch in `folders[batch_of_cell[i]]`.

    It holds no open file and no call, so it is cheap to send to a worker.
    """

    paths: Sequence[str]
    genome: Genome
    folders: Sequence[str]
    ids: np.ndarray
    batch_of_cell: np.ndarray
    cell_in_batch: np.ndarray
    calls_per_cell: np.ndarray
    on_disk = True

    @classmethod
    def find(cls, paths: Sequence[str], ids: np.ndarray) -> "StoredCalls":
        """Look cells up by their ids."""
        batches = []
        for path in map(Path, paths):
            Manifest.read(path)
            batches += list_batches(path)
        places = {known: (batch, cell) for batch in batches for cell, known in enumerate(batch.ids.tolist())}
        if n_missing := sum(wanted not in places for wanted in ids.tolist()):
            raise ValueError(
                f"{n_missing:,} of the {len(ids):,} cells are not in the store {', '.join(paths)}. After "
                "anndata.concat, join the data sets with scm.concat instead. Otherwise the store is incomplete or "
                "made from other files: point the AnnData at the right one with scm.io.attach."
            )
        found = [places[wanted] for wanted in ids.tolist()]
        numbers = {batch: number for number, batch in enumerate(dict.fromkeys(batch for batch, _ in found))}
        return cls(
            paths,
            Genome.of(name for batch in numbers for name in batch.chroms),
            [batch.folder for batch in numbers],
            ids,
            np.array([numbers[batch] for batch, _ in found], dtype=np.int64),
            np.array([cell for _, cell in found], dtype=np.int64),
            np.array([batch.calls_per_cell[cell] for batch, cell in found], dtype=np.int64),
        )

    def tiles(self, start: int, stop: int) -> Iterator[Tile]:
        order = np.argsort(self.batch_of_cell, kind="stable")
        numbers, firsts = np.unique(self.batch_of_cell[order], return_index=True)
        for number, rows in zip(numbers, np.split(order, firsts[1:]), strict=False):
            batch = open_batch(self.folders[number])
            yield from batch.tiles(self.genome, self.cell_in_batch[rows], rows, int(start), int(stop))

    def take(self, rows: np.ndarray) -> "StoredCalls":
        return replace(
            self,
            ids=self.ids[rows],
            batch_of_cell=self.batch_of_cell[rows],
            cell_in_batch=self.cell_in_batch[rows],
            calls_per_cell=self.calls_per_cell[rows],
        )

    def sample_keys(self) -> np.ndarray:
        numbers = np.unique(self.batch_of_cell)
        batches = (open_batch(self.folders[number]) for number in numbers[:: len(numbers) // _SAMPLED_BATCHES + 1])
        return np.sort(np.concatenate([np.empty(0, np.int64), *(batch.sample_keys(self.genome) for batch in batches)]))
