"""A tile: the calls of some cells in one genomic range."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_matrix

from .spans import groups_within, offsets, span_indices


@dataclass(frozen=True)
class Tile:
    """Counts laid out like a CSR matrix. All arrays are int64, and every entry has a read.

    The entries of cell `rows[i]` of the data set are `indptr[i]:indptr[i + 1]`, with ascending keys. In a tile of
    calls the keys are genomic; in a tile of region counts they are column numbers.
    """

    rows: np.ndarray
    indptr: np.ndarray
    keys: np.ndarray
    methylated: np.ndarray
    unmethylated: np.ndarray

    @property
    def total(self) -> np.ndarray:
        """Each entry's reads."""
        return self.methylated + self.unmethylated

    @property
    def share(self) -> np.ndarray:
        """Each entry's methylated share."""
        return self.methylated / self.total

    @property
    def entry_rows(self) -> np.ndarray:
        """Each entry's cell."""
        return np.repeat(self.rows, np.diff(self.indptr))

    def take(self, cells: np.ndarray) -> "Tile":
        """The tile's cells at these places, in this order."""
        starts, stops = self.indptr[cells], self.indptr[cells + 1]
        return self._with_entries(self.rows[cells], offsets(stops - starts), span_indices(starts, stops))

    def where(self, keep: np.ndarray) -> "Tile":
        """The same cells, with only the entries that a mask keeps."""
        kept = np.flatnonzero(keep)
        return self._with_entries(self.rows, np.searchsorted(kept, self.indptr), kept)

    def split(self, costs: np.ndarray, budget: float) -> Iterator["Tile"]:
        """Views of consecutive cells whose costs add up to about `budget`."""
        for cells in groups_within(costs, budget):
            indptr = self.indptr[cells.start : cells.stop + 1]
            yield self._with_entries(self.rows[cells], indptr - indptr[0], slice(indptr[0], indptr[-1]))

    def by_majority(self) -> "Tile":
        """Each site as one call, by the majority of its reads. Ties are dropped."""
        methylated = (self.methylated > self.unmethylated).astype(np.int64)
        voted = Tile(self.rows, self.indptr, self.keys, methylated, 1 - methylated)
        return voted.where(self.methylated != self.unmethylated)

    def matrix(self, values: np.ndarray, n_columns: int) -> csr_matrix:
        """One value per entry as a sparse matrix, where the keys are column numbers."""
        return csr_matrix((values, self.keys, self.indptr), shape=(len(self.rows), n_columns))

    def _with_entries(self, rows: np.ndarray, indptr: np.ndarray, entries: np.ndarray | slice) -> "Tile":
        return Tile(rows, indptr, self.keys[entries], self.methylated[entries], self.unmethylated[entries])


def stack(tiles: Iterable[Tile]) -> Tile:
    """One tile of all the tiles' cells, in the order of the data set."""
    parts = list(tiles)
    if len(parts) == 1:
        whole = parts[0]
    else:
        arrays = [(part.rows, np.diff(part.indptr), part.keys, part.methylated, part.unmethylated) for part in parts]
        nothing = [np.empty(0, dtype=np.int64)] * 5
        rows, lengths, keys, methylated, unmethylated = map(np.concatenate, zip(nothing, *arrays, strict=True))
        whole = Tile(rows, offsets(lengths), keys, methylated, unmethylated)
    return whole if (np.diff(whole.rows) > 0).all() else whole.take(np.argsort(whole.rows))
