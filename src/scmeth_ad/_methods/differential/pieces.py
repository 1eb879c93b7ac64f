"""From calls to what the regression reads: each cell's mean residual in a region, and its effective coverage."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy import ndarray

from ..._calls.stripes import Stripe
from ..._genome.intervals import Intervals
from ..._genome.overlaps import CACHED_ENTRIES
from ..._genome.spans import groups_within, offsets
from ..._model.noise import Expectation, NoiseModel
from ..._support.jit import kernel
from .units import CELLS, LEVEL, RESIDUAL, SHARE, SITES, WEIGHT, Observations

# A piece has an observation's sums. `RESIDUAL` is less only the cell's floor, and this one less its whole level:
_RELATIVE = CELLS
_Lists = tuple[ndarray, ndarray, ndarray, ndarray]


@dataclass(frozen=True)
class Observer:
    """The model of the compared cells, and each one's number in the design. Without `floors`, none are taken out."""

    model: NoiseModel
    numbers: ndarray
    floors: bool = True

    def pieces(self, stripe: Stripe, firsts: ndarray) -> "Pieces":
        """Sum the calls between ascending site numbers, of which the first is 0 and the last the number of sites."""
        expectation, cells = Expectation(self.model, stripe), self.model.cells
        room = offsets(np.minimum(np.diff(offsets(stripe.sites.n_cells.astype(np.int64))[firsts]), len(self.numbers)))
        piece_of_site = np.repeat(np.arange(len(firsts) - 1, dtype=np.uint32), np.diff(firsts))
        lists = room[:-1], room[:-1].copy(), np.empty(room[-1], np.uint32), np.empty((room[-1], SITES + 1), np.float32)
        for tile in stripe.tiles():
            seen = expectation.describe(tile)
            of_cells = tile.indptr, self.numbers[tile.rows], cells.floors[tile.rows] * self.floors
            of_calls = tile.methylated, tile.unmethylated, seen.sites, seen.weights, seen.residuals
            _add_calls(of_cells, of_calls, expectation.levels, piece_of_site, lists)
        noise = cells.variances[np.argsort(self.numbers)]
        return Pieces(lists, noise / noise.mean(), self.model.dependence.local)


@dataclass(frozen=True)
class Pieces:
    """Consecutive runs of sites. `lists` has each run's start and stop in the rows of (cells, their sums).

    `noise` is each cell's binomial variance at its global level, over the mean of that, and `local` the model's.
    """

    lists: _Lists
    noise: ndarray
    local: float

    def observe(self, runs: Intervals, relative: bool, tolerances: ndarray | float = 0.0) -> Iterator[Observations]:
        """The regions made of these runs of pieces, a few at a time.

        `relative` residuals are from the cell's global level, and in units of its noise, as an offset in logits is.
        """
        before, n_cells = offsets(self.lists[1] - self.lists[0]), len(self.noise)
        most, tolerances = (
            np.minimum(before[runs.ends] - before[runs.starts], n_cells),
            np.zeros(len(runs)) + tolerances,
        )
        how = _RELATIVE if relative else RESIDUAL, self.noise**relative, self.local
        scratch = np.zeros((n_cells, SITES + 1), np.float32), np.zeros(n_cells // 64 + 1, np.int64)
        for some in groups_within(most, CACHED_ENTRIES) or [slice(0, 0)]:
            size, indptr = most[some].sum(), np.zeros(some.stop - some.start + 1, np.int64)
            seen = Observations(indptr, np.empty(size, np.uint32), np.empty((size, SITES + 1)), tolerances[some])
            _gather(runs.starts[some], runs.ends[some], self.lists, how, scratch, seen)
            yield seen

    def score_and_information(self, chosen: ndarray, leverage: ndarray, relative: bool) -> ndarray:
        """2 x pieces: sum(a u r) and sum(a^2 u) over cells of leverage a, in the chosen pieces and 0 elsewhere."""
        sums = np.zeros((2, len(self.lists[0])))
        _weigh(chosen, self.lists, _RELATIVE if relative else RESIDUAL, leverage, sums)
        return sums


@kernel
def _add_calls(of_cells: tuple, of_calls: tuple, levels: ndarray, piece_of_site: ndarray, lists: _Lists) -> None:
    (indptr, numbers, floors), (_, stops, cells, sums) = of_cells, lists
    methylated, unmethylated, sites, weights, residuals = of_calls
    for cell in range(len(numbers)):
        last, weight, share, level, relative, n = np.int64(-1), 0.0, 0.0, 0.0, 0.0, 0.0
        for call in range(np.uint64(indptr[cell]), np.uint64(indptr[cell + 1])):
            site, u = np.uint64(sites[call]), weights[call]
            piece = piece_of_site[site]
            # Arithmetic in place of a branch, which the processor could not predict.
            same, last = piece == last, np.int64(piece)
            stops[piece] += not same
            weight, level, n = weight * same + u, level * same + u * levels[site], n * same + 1
            share = share * same + u * methylated[call] / (methylated[call] + unmethylated[call])
            relative, row = relative * same + u * residuals[call], np.uint64(stops[piece] - 1)
            cells[row], sums[row, WEIGHT], sums[row, SHARE], sums[row, SITES] = numbers[cell], weight, share, n
            sums[row, RESIDUAL] = share - level - floors[cell] * (weight - level)
            sums[row, LEVEL], sums[row, _RELATIVE] = level, relative


@kernel
def _gather(firsts: ndarray, ends: ndarray, lists: _Lists, how: tuple, scratch: tuple, seen: Observations) -> None:
    # The covered cells are marked with one bit each, so that the others cost next to nothing.
    (starts, stops, cells, sums), (residual, scales, local), (totals, marks) = lists, how, scratch
    (indptr, units, values, _), found = seen, np.uint64(0)
    for region in range(len(firsts)):
        for piece in range(np.uint64(firsts[region]), np.uint64(ends[region])):
            for row in range(np.uint64(starts[piece]), np.uint64(stops[piece])):
                cell = cells[row]
                marks[np.uint64(cell >> 6)] |= 1 << (cell & 63)
                for column in range(SITES + 1):
                    totals[cell, column] += sums[row, column]
        for place in range(np.uint64(len(marks))):
            word, marks[place] = marks[place], 0
            while word:
                cell, word = np.uint64(64 * np.int64(place) + trailing_zeros(word)), word & (word - 1)
                weight, inverse = totals[cell, WEIGHT], 1 / totals[cell, WEIGHT]
                values[found, WEIGHT] = scales[cell] * weight / (1 + local * weight)
                values[found, RESIDUAL] = totals[cell, np.uint64(residual)] * inverse / scales[cell]
                values[found, SHARE], values[found, LEVEL] = (
                    totals[cell, SHARE] * inverse,
                    totals[cell, LEVEL] * inverse,
                )
                units[found], values[found, CELLS], values[found, SITES] = cell, 1.0, totals[cell, SITES]
                for column in range(SITES + 1):
                    totals[cell, column] = 0.0
                found += np.uint64(1)
        indptr[region + 1] = found


@kernel
def _weigh(chosen: ndarray, lists: _Lists, residual: int, leverage: ndarray, result: ndarray) -> None:
    starts, stops, cells, sums = lists
    for piece in chosen:
        score = information = 0.0
        for row in range(np.uint64(starts[piece]), np.uint64(stops[piece])):
            a = leverage[cells[row]]
            score, information = score + a * sums[row, residual], information + a * a * sums[row, WEIGHT]
        result[0, piece], result[1, piece] = score, information
