"""The pass over the calls: each cell's effective coverage in bins, and its doses of X and Y."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ..._calls.base import Calls
from ..._calls.stripes import Stripe, map_stripes
from ..._genome.chromosomes import POSITION_MASK, SEX_AND_MITOCHONDRIAL, split_keys
from ..._model.dependence import Dependence
from ..._support.jit import kernel
from ..._support.memory import require_memory

AUTOSOME, X, Y, MITOCHONDRIAL = range(4)
_BYTES_PER_ENTRY = 120


@dataclass(frozen=True)
class BinCoverage:
    """For the bins with a call: their first key, the key after their last call, and their kind of chromosome.

    The rest are cells x bins: the effective `coverage`, the number of `calls`, and the `meetings`, which are the calls
    of other cells at the cell's sites.
    """

    starts: np.ndarray
    ends: np.ndarray
    kinds: np.ndarray
    coverage: np.ndarray
    calls: np.ndarray
    meetings: np.ndarray

    def take(self, rows: np.ndarray) -> "BinCoverage":
        return replace(self, coverage=self.coverage[rows], calls=self.calls[rows], meetings=self.meetings[rows])


def bin_coverage(calls: Calls, dependence: Dependence, size: int, *, n_jobs: int | None) -> BinCoverage:
    kinds = np.full(len(calls.genome.names), AUTOSOME)
    for kind, name in enumerate(SEX_AND_MITOCHONDRIAL, X):
        kinds[calls.genome.matching((name,))] = kind
    task, parts, n_bins = partial(_cover_stripe, dependence, size), [], 0
    for part in map_stripes(task, calls, margin=len(dependence.decay), n_jobs=n_jobs, progress="Coverage"):
        n_bins += len(part[0])
        what = f"Copy numbers of {calls.n_cells:,} cells in {n_bins:,} or more bins"
        require_memory(_BYTES_PER_ENTRY * calls.n_cells * n_bins, what, "Raise `size`.")
        parts.append(part)
    starts = np.unique(np.concatenate([part[0] for part in parts]))
    ends, sums = starts.copy(), np.zeros((3, calls.n_cells, len(starts)))
    for own_starts, own_ends, own_sums in parts:
        bins = np.searchsorted(starts, own_starts)
        ends[bins] = own_ends
        sums[:, :, bins] += own_sums.transpose(2, 0, 1)
    # The last digits depend on where the stripes were cut.
    return BinCoverage(starts, ends, kinds[split_keys(starts)[0]], *sums.round(3))


def _cover_stripe(dependence: Dependence, size: int, stripe: Stripe) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    sites, n_cells = stripe.sites, stripe.calls.n_cells
    owned = slice(*np.searchsorted(sites.keys, [stripe.start, stripe.stop]))
    keys, bins = sites.keys[owned], np.full(len(sites.keys), -1)
    bin_keys = keys - (keys & POSITION_MASK) % size
    starts, bins[owned], n_sites = np.unique(bin_keys, return_inverse=True, return_counts=True)
    sums = np.zeros((n_cells, len(starts), 3))
    # A call counts as much as calls at its site do on average. Its own weight would fall where the cell has a gain.
    weights = np.zeros(len(sites.keys))
    for tile in stripe.tiles():
        np.add.at(weights, sites.index.number(tile.keys), dependence.call_weights(tile))
    weights /= sites.n_cells
    for tile in stripe.tiles():
        _add_calls(tile.rows, tile.indptr, sites.index.number(tile.keys), weights, bins, sites.n_cells, sums)
    return starts, keys[np.cumsum(n_sites) - 1] + 1, sums


@kernel
def _add_calls(
    rows: np.ndarray,
    indptr: np.ndarray,
    sites: np.ndarray,
    weights: np.ndarray,
    bins: np.ndarray,
    n_cells: np.ndarray,
    sums: np.ndarray,
) -> None:
    for cell in range(len(rows)):
        for call in range(indptr[cell], indptr[cell + 1]):
            place = bins[sites[call]]
            if place >= 0:
                sums[rows[cell], place, 0] += weights[sites[call]]
                sums[rows[cell], place, 1] += 1
                sums[rows[cell], place, 2] += n_cells[sites[call]] - 1
