"""The present variables as the tests between groups read them: from the calls if possible, or else from the counts."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from anndata import AnnData

from .._calls.base import Calls
from .._calls.count_matrix import layer_tiles
from .._calls.stripes import Stripe, map_regions
from .._data.calls import carries_calls, get_calls
from .._data.counts import get_counts, variable_intervals
from .._data.layers import require_counts
from .._data.selection import MaskVar, chosen_variables, has_coordinates
from .._genome.intervals import Intervals
from .._genome.tile import Tile
from .._methods.differential.group_sums import MARGIN
from .._support.parallel import map_ordered
from ._comparison import Comparison

Result = TypeVar("Result")


@dataclass(frozen=True)
class Variables:
    """The chosen columns of an AnnData, and its calls, which tell where in a region each cell was read."""

    adata: AnnData
    columns: np.ndarray
    calls: Calls | None

    @classmethod
    def of(cls, adata: AnnData, mask_var: MaskVar) -> "Variables":
        require_counts(adata)
        calls = get_calls(adata) if carries_calls(adata) and has_coordinates(adata) else None
        return cls(adata, chosen_variables(adata, mask_var), calls)

    def call_blocks(
        self, calls: Calls, kernel: Callable[[Stripe, Intervals], Result], n_jobs: int | None
    ) -> Iterator[tuple[np.ndarray, Result]]:
        """Places among the chosen columns, and the kernel's result on these calls there."""
        regions = variable_intervals(self.adata, calls, self.columns)
        return map_regions(kernel, calls, regions, margin=MARGIN, n_jobs=n_jobs, progress="Testing")

    def count_blocks(
        self,
        comparison: Comparison,
        kernel: Callable[[Iterable[Tile], int], Result],
        n_jobs: int | None,
        *,
        copies: int = 1,
    ) -> Iterator[tuple[np.ndarray, Result]]:
        """The same from the compared cells' counts, for a kernel that holds so many copies of the design's sums."""
        methylated, unmethylated = get_counts(self.adata, self.columns, n_jobs=n_jobs)
        if len(comparison.rows) < self.adata.n_obs:
            methylated, unmethylated = methylated[comparison.rows], unmethylated[comparison.rows]

        def run(block: slice) -> tuple[np.ndarray, Result]:
            tiles = layer_tiles(methylated, unmethylated, block.start, block.stop)
            return np.arange(block.start, block.stop), kernel(tiles, block.stop - block.start)

        return map_ordered(run, comparison.design.blocks(len(self.columns), copies), n_jobs=n_jobs, progress="Testing")
