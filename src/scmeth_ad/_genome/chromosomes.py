"""Chromosome names, their order, and keys.

A key is one int64 for a place in the genome: the chromosome's number in the high bits and the 0-based position in
the low ones. Keys sort in genomic order, and chromosomes lie so far apart that no window or smoothing kernel reaches
from one into the next. Kernels therefore need no case for chromosomes, and thousands of contigs cost nothing.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property, lru_cache

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

Names = str | int | Iterable[str | int]

POSITION_BITS = 34
POSITION_MASK = (1 << POSITION_BITS) - 1
MAX_LENGTH = 2**32
"""Positions are stored in 32 bits, so they lie below this."""
SEX_AND_MITOCHONDRIAL = ("chrX", "chrY", "chrM")
"""What steps that group cells leave out by default, so that neither sex nor the number of mitochondria decides."""


def canonical(name: str) -> str:
    """The spelling under which names match: `chr1` is `1`, and `chrM` is `MT`, in any letter case."""
    bare = name.strip().lower().removeprefix("chr") or name
    return "mt" if bare == "m" else bare


def listed_names(names: Names) -> tuple[str, ...]:
    """Names or patterns as users give them: one, a list, or text with commas or spaces."""
    if isinstance(names, str):
        names = names.replace(",", " ").split()
    return tuple(map(str, names)) if isinstance(names, Iterable) else (str(names),)


@lru_cache(maxsize=2**17)
def matches(chrom: str, patterns: tuple[str, ...]) -> bool:
    """Whether one of the names or shell patterns, such as `*_random`, means this chromosome."""
    return any(fnmatchcase(canonical(chrom), canonical(pattern)) for pattern in patterns)


@lru_cache(maxsize=2**16)
def natural_order(name: str) -> tuple[int, list[str | int], str]:
    """Sort key: numbered chromosomes by number, then X, Y and MT, then the rest."""
    bare = canonical(name)
    group = 0 if bare[:1].isdecimal() else {"x": 1, "y": 2, "mt": 3}.get(bare, 4)
    return group, [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", bare)], bare


def make_keys(chrom_index: ArrayLike, positions: ArrayLike) -> np.ndarray:
    """Keys from chromosome numbers and positions."""
    return (np.asarray(chrom_index, dtype=np.int64) << POSITION_BITS) + np.asarray(positions)


def split_keys(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Chromosome numbers and positions from keys."""
    return keys >> POSITION_BITS, keys & POSITION_MASK


@dataclass(frozen=True)
class Genome:
    """The chromosomes of a data set, in natural order. A chromosome's number is its place in `names`."""

    names: tuple[str, ...]

    @classmethod
    def of(cls, names: Iterable[str]) -> "Genome":
        """From names in any order. Of two spellings the longer is kept, so the order of the input does not matter."""
        spellings = {canonical(name): name for name in sorted(set(map(str, names)), key=lambda n: (len(n), n))}
        return cls(tuple(sorted(spellings.values(), key=natural_order)))

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {canonical(name): number for number, name in enumerate(self.names)}

    def index(self, names: Iterable[str]) -> np.ndarray:
        """The number of each name's chromosome, and -1 where there is none."""
        if isinstance(names, tuple):  # a cell's few names, for which pandas takes longer than the search
            return np.array([self._numbers.get(canonical(str(name)), -1) for name in names], dtype=np.int64)
        codes, distinct = pd.factorize(names if isinstance(names, pd.Series) else pd.Series(list(names), dtype=object))
        numbers = [self._numbers.get(canonical(str(name)), -1) for name in distinct]
        return np.array([*numbers, -1], dtype=np.int64)[codes]

    def matching(self, patterns: tuple[str, ...]) -> np.ndarray:
        """A mask of the chromosomes that these names or shell patterns mean."""
        return np.array([matches(name, patterns) for name in self.names], dtype=bool)

    def keys(self, bounds: np.ndarray, positions: np.ndarray, chroms: Iterable[str] | None = None) -> np.ndarray:
        """Keys of positions that `bounds` divides among `chroms`, by default among this genome's chromosomes."""
        numbers = np.arange(len(self.names)) if chroms is None else self.index(chroms)
        keys = np.repeat(make_keys(numbers, 0), np.diff(bounds))
        keys += positions
        return keys

    def bounds(self, keys: np.ndarray) -> np.ndarray:
        """Where each chromosome starts among sorted keys, and where the last ends."""
        return np.searchsorted(keys, make_keys(np.arange(len(self.names) + 1), 0))


def some_names(names: Iterable[object], limit: int = 8) -> str:
    """The first few names, for a message."""
    listed = [str(name) for name in names]
    rest = f" and {len(listed) - limit:,} more" if len(listed) > limit else ""
    return ", ".join(listed[:limit]) + rest if listed else "none"
