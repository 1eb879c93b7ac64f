"""What a locus plot draws, from the calls of its range."""

from dataclasses import dataclass

import numpy as np

from ..._calls.base import Calls
from ..._calls.counting import Unit, count_tiles
from ..._calls.stripes import Stripe
from ..._genome.chromosomes import split_keys
from ..._genome.intervals import Intervals
from ..._genome.tile import stack
from ..._support.checks import whole_number
from ..smallwood.rates import Variability, rate, variability, weight

MAX_WINDOWS = 5000

_STEPS_PER_WINDOW = 5
_SMALLEST_WINDOW = 100
_SURVEY_BINS = 2000
_WIDE_GAP = 0.15
"""A gap of this share of the view parts the calls around a region from others."""


@dataclass(frozen=True)
class Windows:
    """Sliding windows `[k * step, k * step + size)`, k >= 0, at the positions `starts` of one chromosome."""

    starts: np.ndarray
    size: int
    step: int

    @classmethod
    def over(
        cls, start: int, end: int, size: int | None, step: int | None, usual: tuple[int, int], least: float = 0
    ) -> "Windows":
        """Those whose middles span `[start, end)`.

        By default they have the `usual` size and step, if those suit that width, and are at `least` so wide, if ten
        of them fit.
        """
        if size is None:
            size, across = usual[0], (end - start) / usual[0]
            if not 10 <= across <= 200:
                size = _round_down((end - start) / (10 if across < 10 else 80))
            size = max(size, _round_down(min(2 * least, (end - start) / 10)), _SMALLEST_WINDOW * (size != usual[0]))
        size = whole_number("size", size, maximum=2**32)
        if step is None:
            step = usual[1] if size == usual[0] else size // _STEPS_PER_WINDOW
            step = max(step, -(-(end - start) // (MAX_WINDOWS - 3)))
        step = whole_number("step", step, maximum=2**32)
        first = max(0, (start - size // 2) // step)
        last = max(first, -(-(end - size // 2) // step))
        if last - first >= MAX_WINDOWS:
            raise ValueError(
                f"step={step:,} cuts the region into {last - first + 1:,} windows, and a figure shows at most "
                f"{MAX_WINDOWS:,}. Raise step, or choose a shorter region."
            )
        return cls(np.arange(first, last + 1) * step, size, step)

    @property
    def middles(self) -> np.ndarray:
        return self.starts + self.size / 2

    @property
    def extent(self) -> tuple[float, float]:
        """The ends of a picture with one column around the middle of each window."""
        return self.middles[0] - self.step / 2, self.middles[-1] + self.step / 2


def _round_down(length: float) -> int:
    power = 10 ** int(np.log10(max(length, 1)))
    return power * max((factor for factor in (2, 5) if factor * power <= length), default=1)


@dataclass(frozen=True)
class Curve:
    """Some cells' statistics by window, and half the width of their mean's 95% interval."""

    found: Variability
    margin: np.ndarray


@dataclass(frozen=True)
class Tracks:
    """By window: the mean rate in each row of the picture, and the statistics of all cells and of each group."""

    rates: np.ndarray
    overall: Curve
    groups: list[Curve]


def window_tracks(
    calls: Calls,
    origin: int,
    windows: Windows,
    *,
    row_of_cell: np.ndarray,
    group_of_cell: np.ndarray,
    unit: Unit,
    plain_shares: bool,
) -> Tracks:
    """Add up the cells a few at a time. `origin` is the key of the chromosome's position 0; group -1 is no group.

    With `plain_shares`, a cell's rate is `m / n` and its weight `n`.
    """
    regions = Intervals(origin + windows.starts, origin + windows.starts + windows.size)
    n_windows = len(regions)
    picture = np.zeros((2, row_of_cell.max() + 1, n_windows))
    sums = np.zeros((5, group_of_cell.max() + 2, n_windows))
    for tile in count_tiles(Stripe(calls, int(regions.starts[0]), int(regions.ends[-1])), regions, unit):
        counts, cells = (tile.methylated, tile.unmethylated), tile.entry_rows
        rates, weights = (tile.share, tile.total.astype(float)) if plain_shares else (rate(*counts), weight(*counts))
        _add(picture, row_of_cell[cells] * n_windows + tile.keys, [1.0, rates])
        terms = [1.0, weights, weights**2, weights * rates, weights * rates**2]
        _add(sums, (group_of_cell[cells] + 1) * n_windows + tile.keys, terms)
    everyone = sums.sum(axis=1)
    return Tracks(
        picture[1] / np.where(picture[0] > 0, picture[0], np.nan),
        _curve(everyone, None, plain_shares),
        [_curve(sums[:, group], _variability(everyone), plain_shares) for group in range(1, sums.shape[1])],
    )


def _add(totals: np.ndarray, places: np.ndarray, terms: list[np.ndarray | float]) -> None:
    for total, term in zip(totals, terms, strict=True):
        np.add.at(total.reshape(-1), places, term)


def _variability(sums: np.ndarray) -> Variability:
    n_cells, total, squared_weights, weighted, weighted_squares = sums
    mean = weighted / np.where(n_cells > 0, total, np.nan)
    squares = np.maximum(weighted_squares - weighted * mean, 0)
    return variability(np.column_stack([n_cells, total, total**2 - squared_weights, mean, squares]))


def _curve(sums: np.ndarray, of_all: Variability | None, plain_shares: bool) -> Curve:
    """The margin is `t sqrt(v / n)`, with the variance v between cells and their effective number `n = W^2 / W2`.

    A few cells may agree by chance. So the variance `of_all` cells counts for two more of them, and the margin is at
    least that of the pooled reads.
    """
    from scipy.special import stdtrit

    found, total = _variability(sums), np.where(sums[0] > 0, sums[1], np.nan)
    n_cells, variance = total**2 / sums[2], np.nan_to_num(found.variance)
    degrees = n_cells - 1
    if of_all is not None:
        lent = np.minimum(of_all.n_cells - found.n_cells, 2)
        variance = (degrees * variance + lent * np.nan_to_num(of_all.variance)) / np.maximum(degrees + lent, 1e-9)
        degrees = degrees + lent
    of_reads = 1 / (weight(sums[3], total - sums[3]) if plain_shares else total)
    margin = np.maximum(stdtrit(np.maximum(degrees, 1), 0.975) * np.sqrt(variance / n_cells), 1.96 * np.sqrt(of_reads))
    return Curve(found, np.where(degrees < 1e-9, 1, margin))  # one cell says nothing of the others


@dataclass(frozen=True)
class Survey:
    """Where in a range of positions the calls lie: their number, and the sum of their shares, between `edges`."""

    edges: np.ndarray
    n_calls: np.ndarray
    shares: np.ndarray

    @classmethod
    def of(cls, calls: Calls, origin: int, start: int, end: int) -> "Survey":
        width = -(-(end - start) // _SURVEY_BINS)
        edges = np.append(np.arange(start, end, width), end)
        sums = np.zeros((2, len(edges) - 1))
        for tile in calls.tiles(origin + start, origin + end):
            bins = (tile.keys - (origin + start)) // width
            sums += [np.bincount(bins, values, sums.shape[1]) for values in (None, tile.share)]
        return cls(edges, *sums)

    def zoomed(self, core: tuple[int, int]) -> "Survey":
        """The stretch with the calls in and around `core`, if most of the range lies outside it."""
        covered, n_bins = np.flatnonzero(self.n_calls), len(self.n_calls)
        if not len(covered):
            return self
        runs = np.split(covered, np.flatnonzero(np.diff(covered) > _WIDE_GAP * n_bins) + 1)
        runs = [run for run in runs if self.edges[run[0]] < core[1] and self.edges[run[-1] + 1] > core[0]]
        if not runs:  # that the core has no calls is what there is to see
            return self
        first, stop = runs[0][0], runs[-1][-1] + 1
        pad = max((stop - first) // 20, _SMALLEST_WINDOW // 2 // (self.edges[1] - self.edges[0]), 1)
        first, stop = max(first - pad, 0), min(stop + pad, n_bins)
        if 2 * (stop - first) > n_bins:
            return self
        return Survey(self.edges[first : stop + 1], self.n_calls[first:stop], self.shares[first:stop])

    def bases_for(self, n_methylated: float) -> float:
        """The length in which all cells together have so many methylated calls."""
        return float(n_methylated * np.ptp(self.edges) / max(self.shares.sum(), 1))


def single_calls(calls: Calls, start: int, stop: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The cell, position and methylated share of each call in a range of keys."""
    whole = stack(list(calls.tiles(start, stop)))
    return whole.entry_rows, split_keys(whole.keys)[1], whole.share
