"""A few runs of a reference's sites, by which cells of another assembly are told."""

import numpy as np
import pandas as pd
from scipy.special import pdtr

from ..._calls.base import Calls, index_tiles
from ..._genome.chromosomes import make_keys, split_keys
from ..._genome.intervals import Intervals

_N_RUNS, _RUN_SITES, _RUN_BASES = 8, 256, 30_000
_SHIFTS = np.arange(11, 35)
"""Sites that are moved by so many bases match only by chance."""


def find_landmarks(calls: Calls, regions: Intervals) -> pd.DataFrame:
    """`chrom` and `position` of the first covered sites from the start of some of the regions."""
    starts = np.sort(regions.starts)[np.linspace(0, len(regions) - 1, _N_RUNS).astype(int)].tolist()
    runs = [index_tiles(calls.tiles(start, start + _RUN_BASES)).keys[:_RUN_SITES] for start in starts]
    chrom, position = split_keys(np.unique(np.concatenate(runs)))
    return pd.DataFrame({"chrom": pd.Categorical.from_codes(chrom, calls.genome.names), "position": position})


def misses_landmarks(calls: Calls, landmarks: pd.DataFrame) -> bool:
    """Whether the cells have calls among the landmarks, and clearly too few on them."""
    chrom = calls.genome.index(landmarks["chrom"])
    keys = np.sort(make_keys(chrom[chrom >= 0], landmarks["position"].to_numpy()[chrom >= 0]))
    if not len(keys):
        return False
    runs = np.split(keys, np.flatnonzero(np.diff(keys) > _RUN_BASES) + 1)
    sites = np.concatenate([index_tiles(calls.tiles(int(run[0]), int(run[-1] + _SHIFTS[-1]))).keys for run in runs])
    by_chance = np.isin(keys[:, None] + _SHIFTS, sites).sum() / len(_SHIFTS)
    # Cytosines outside CpG are 40% of all bases, so there the right assembly gives only 2.5 times what chance does.
    return bool(pdtr(np.isin(keys, sites).sum(), 2 * by_chance) < 1e-3)
