"""The sex of each cell, from X and Y."""

from dataclasses import dataclass

import numpy as np

from .coverage import AUTOSOME, BinCoverage, X, Y

SEXES = ("female", "male")
_NO_Y, _CLEAR_Y = 0.01, 0.05
"""Calls on Y for each on X. Between these, X decides: little of Y can be mapped, and stray reads map to it."""
_ONE_X, _TWO_X = 1.3, 1.7
"""Between these, X alone decides nothing: most real mouse cells with a Y gave 1.4 to 1.7."""
_FEWEST_CALLS = 50
"""Fewer cannot tell a dose from half of it."""


@dataclass(frozen=True)
class Sexes:
    """Each cell's copies of X, its calls on Y for each on X, and its place in `SEXES` or -1."""

    x_copies: np.ndarray
    y_ratios: np.ndarray
    codes: np.ndarray

    @classmethod
    def of(cls, bins: BinCoverage) -> "Sexes":
        """A cell's dose is the share of other cells' calls whose site it covers too, whatever the density of CpGs."""
        on_x, on_y = (bins.calls[:, bins.kinds == kind].sum(axis=1) for kind in (X, Y))
        others = bins.calls.sum(axis=0) - bins.calls
        like_x = _autosomes_like_x(bins)
        with np.errstate(divide="ignore", invalid="ignore"):
            on_two = bins.meetings @ like_x / (others @ like_x) * (others @ (bins.kinds == X))
            x_copies = np.where(on_two >= _FEWEST_CALLS, 2 * (bins.meetings @ (bins.kinds == X)) / on_two, np.nan)
            y_ratios = np.where((on_x >= _FEWEST_CALLS) & on_y.any(), on_y / on_x, np.nan)
        male = (y_ratios > _CLEAR_Y) | ((x_copies < _ONE_X) & ~(y_ratios < _NO_Y))
        female = x_copies > np.where(y_ratios < _NO_Y, _ONE_X, _TWO_X)
        return cls(x_copies, y_ratios, np.select([male, female], [1, 0], -1))


def _autosomes_like_x(bins: BinCoverage) -> np.ndarray:
    """Weights that give the autosomal bins the CpG density of X, which is low, and which some cells favour."""
    calls = bins.calls.sum(axis=0)
    crowding = calls / bins.coverage.sum(axis=0)
    classes = np.searchsorted(np.quantile(crowding, np.linspace(0, 1, 11)[1:-1]), crowding)
    on_x, on_autosomes = (np.bincount(classes, calls * (bins.kinds == kind), 10) for kind in (X, AUTOSOME))
    return (on_x / np.maximum(on_autosomes, 1))[classes] * (bins.kinds == AUTOSOME)
