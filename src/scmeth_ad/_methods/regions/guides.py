"""Which axes guide the scan of the genome, and at what scale."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .rescoring import Rescoring, Round
from .variance_scan import PUBLISHED_WIDTH

CLEAR = 3
"""Axes of this strength place many cells well enough to pick regions by. Few cells need more."""
_NEARLY = 0.85
"""Short windows are the more specific and are held only in part, so they win if they say nearly as much."""


@dataclass(frozen=True)
class Guide:
    """Axes that windows of `width` bases showed best. If they differ thinly, all bins of that width are wanted.

    `axes[fold, cell]` holds the cell's components, made without that fold, and then as many decoys, which show the
    scores that chance gives.
    """

    axes: np.ndarray
    width: int
    is_thin: bool
    grid: int

    @property
    def n_comps(self) -> int:
        return self.axes.shape[2] // 2

    @cached_property
    def leverage(self) -> np.ndarray:
        return (self.axes**2).mean(axis=2)

    @property
    def step(self) -> int:
        """Intervals are made of pieces of this width."""
        return self.width if self.is_thin else max(self.width // 8, self.grid)

    @property
    def longest(self) -> int:
        return self.width * (1 if self.is_thin else 16)


def choose_guides(search: Rescoring, best: Round, widths: Sequence[int], grid: int) -> list[Guide]:
    """One guide for the axes that short windows show best, and one for those of broad windows, if there are any."""
    strongest = best.strengths.max(axis=0)
    kept = strongest >= min(search.faint, strongest.max())
    information = np.log1p((best.strengths - search.faint).clip(0)) + 1e-6 * best.strengths
    is_broad = np.array(widths) > PUBLISHED_WIDTH
    signs, guides = search.rng.permutation(np.resize([1, -1], len(search.depths))), []
    for of_kind in ~is_broad, is_broad:
        own = kept & of_kind[_shortest_good(information, _NEARLY)]
        # A faint axis beside clear ones is often their echo, and would add a scale of regions that say nothing.
        if strongest[own].max(initial=-1) >= min(1 + search.faint, strongest.max()):
            # Regions that faint axes pick repeat the axes' errors, so if all bins say half as much they are safer.
            is_thin = np.minimum(best.thin.max(axis=0), strongest)[own].sum() > strongest[own].sum() / 2
            is_thin &= strongest[own].max() < CLEAR * (1 + 2 * search.faint)
            axes = [np.hstack([seen, search.decoys(seen, signs)]) for seen in best.axes @ best.rotation[:, own]]
            # Bins that are too wide lose more than bins that are too short: they blur real 2i and serum cells.
            said, share = (best.strengths, 0.55) if is_thin else (information, _NEARLY)
            place = _shortest_good(said[:, own].sum(axis=1) * of_kind, share)
            guides.append(Guide(np.array(axes), widths[int(place)], is_thin, grid))
    return guides


def _shortest_good(information: np.ndarray, share: float) -> np.ndarray:
    return (information >= share * information.max(axis=0)).argmax(axis=0)
