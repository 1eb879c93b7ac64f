"""An index of the sites of tiles that are held, which numbers each call only once."""

from bisect import bisect_right
from collections.abc import Sequence

import numpy as np

from .._genome.sites import SiteIndex
from .._genome.spans import offsets
from .._genome.tile import Tile


class HeldSites(SiteIndex):
    """`number` knows the tiles' keys, and slices of them, by their place in memory. Its result must not be changed."""

    def __init__(self, tiles: Sequence[Tile]) -> None:
        # Keeping the arrays keeps their addresses from being used again.
        self._held = sorted((tile.keys for tile in tiles if len(tile.keys) and _is_plain(tile.keys)), key=_address)
        self._addresses = [_address(keys) for keys in self._held]
        self._firsts = offsets(np.array([len(keys) for keys in self._held], dtype=np.int64))
        others = (tile.keys for tile in tiles if not _is_plain(tile.keys))
        self._numbers = np.concatenate([np.empty(0, dtype=np.int64), *self._held, *others])
        super().__init__(self._numbers)
        self.renumber(self._numbers, np.array([[0], [len(self._numbers)]]), 0)

    def number(self, keys: np.ndarray) -> np.ndarray:
        if _is_plain(keys) and (tile := bisect_right(self._addresses, _address(keys)) - 1) >= 0:
            first = self._firsts[tile] + (_address(keys) - self._addresses[tile]) // keys.itemsize
            if first + len(keys) <= self._firsts[tile + 1]:
                return self._numbers[first : first + len(keys)]
        return super().number(keys)

    def __reduce__(self) -> tuple[type[SiteIndex], tuple[np.ndarray]]:
        return SiteIndex, (self.keys,)  # addresses mean nothing to a copy


def _is_plain(keys: np.ndarray) -> bool:
    return keys.dtype == np.int64 and keys.ndim == 1 and keys.flags.c_contiguous


def _address(keys: np.ndarray) -> int:
    return keys.ctypes.data
