"""The calls of a volume in format 1, which is read and no longer written.

The genome is cut into blocks that do not cross chromosomes. `calls` holds block after block, and within a block cell
after cell; `offsets[block * n_cells + cell]` says where each run starts. Row 0 of `calls` is the distance from the
run's previous call, or from the block's start, and row 1 the coded counts.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._genome.chromosomes import POSITION_BITS
from ..._genome.intervals import Intervals
from ..._support.jit import kernel
from .pages import Runs


@dataclass(frozen=True)
class Blocks:
    """The blocks' first keys, the offsets, and the Zarr array of calls."""

    first_keys: np.ndarray
    run_starts: np.ndarray
    calls: Any
    n_cells: int

    def __post_init__(self) -> None:
        n_runs = len(self.first_keys) * self.n_cells
        if len(self.run_starts) != n_runs + 1 or self.calls.shape != (2, self.run_starts[-1]):
            raise ValueError("the offsets do not match the calls")

    def read(self, shifts: np.ndarray, cells: np.ndarray, spans: Intervals) -> Runs:
        """The calls of some cells in sorted, disjoint spans, whose keys are ours plus our chromosome's shift."""
        start, stop = (spans.starts[0], spans.ends[-1]) if len(spans) else (0, 0)
        blocks = self.first_keys + shifts[self.first_keys >> POSITION_BITS]
        first = max(0, int(np.searchsorted(blocks, start, side="right")) - 1)
        last = max(first, int(np.searchsorted(blocks, stop)))
        runs = self.run_starts[first * self.n_cells : last * self.n_cells + 1]
        calls = self.calls[:, runs[0] : runs[-1]]
        if not calls[1].all():  # Zarr reads a lost chunk as zeros, and no call has the code 0
            raise ValueError("a chunk is lost")
        runs, lengths = runs - runs[0], np.empty(len(cells), dtype=np.int64)
        keys, codes = np.empty((2, np.diff(runs).reshape(-1, self.n_cells)[:, cells].sum()), dtype=np.int64)
        starts, ends = (np.append(edges, np.iinfo(np.int64).max) for edges in (spans.starts, spans.ends))
        _gather_runs(calls, runs, blocks[first:last], self.n_cells, cells, starts, ends, lengths, keys, codes)
        return Runs(lengths, keys[: lengths.sum()], codes[: lengths.sum()])


@kernel
def _gather_runs(
    calls: np.ndarray,
    runs: np.ndarray,
    blocks: np.ndarray,
    n_cells: int,
    cells: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    lengths: np.ndarray,
    keys: np.ndarray,
    codes: np.ndarray,
) -> None:
    found = 0
    for row in range(len(cells)):
        before, span = found, 0
        for block in range(len(blocks)):
            run, key = block * n_cells + cells[row], blocks[block]
            for place in range(runs[run], runs[run + 1]):
                key += np.int64(calls[0, place])
                keys[found], codes[found] = key, calls[1, place]
                while key >= ends[span]:
                    span += 1
                found += key >= starts[span]
        lengths[row] = found - before
