"""The CpGs of a reference genome, which check where calls lie and give the strand of those that lack one."""

import threading
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np

from ..._genome.chromosomes import canonical, some_names
from .._fasta import sequence_blocks
from .._text import FileFault, naming_faults, stamp

_LOCK = threading.Lock()
_LEAST_AT_CPGS = 0.5
_FEWEST_CALLS = 3
_FEWEST_ON_ONE_STRAND = 200
"""A failed well's few reads may all be of the minus strand."""


class Placement:
    """Counts how many of a cell's calls lie at CpGs, and how many would if they were moved by a base."""

    def __init__(self, fasta: Path) -> None:
        self.fasta = fasta
        self.counts: Counter[str] = Counter()

    def _cpgs(self) -> dict[str, np.ndarray]:
        with _LOCK, naming_faults(self.fasta):
            return cpg_starts(self.fasta, stamp([self.fasta]))

    def add(
        self, chrom_names: Sequence[str], chrom: np.ndarray, positions: np.ndarray, minus: np.ndarray | None
    ) -> np.ndarray:
        """Returns whether each call is at the G of a CpG: `minus`, if the file tells. Unknown contigs have no CpG."""
        cpgs, at_g = self._cpgs(), np.zeros(len(positions), dtype=bool)
        order = np.argsort(chrom, kind="stable")
        bounds = np.searchsorted(chrom[order], np.arange(len(chrom_names) + 1))
        for number, name in enumerate(chrom_names):
            if (starts := cpgs.get(canonical(name))) is None:
                continue
            rows = order[bounds[number] : bounds[number + 1]]
            self.counts["known"] += len(rows)
            if not len(starts):
                continue
            # CpGs lie two bases apart or more, so at most the last two up to the next base are near enough.
            places = positions[rows].astype(np.int64)
            last = np.searchsorted(starts, (places + 1).astype(np.uint32), side="right") - 1
            past = [places - starts.take(last - back, mode="clip") for back in (0, 1)]
            lies = {distance: (past[0] == distance) | (past[1] == distance) for distance in (-1, 0, 1, 2)}
            at_g[rows] = lies[1]
            for verdict, shift in {"right": 0, "low": -1, "high": 1}.items():
                at_c, at_its_g = lies[shift], lies[shift + 1]
                fits = at_c | at_its_g if minus is None else np.where(minus[rows], at_its_g, at_c)
                self.counts[verdict] += int(fits.sum())
            self.counts["at C"] += int(lies[0].sum())
            self.counts["at either"] += int((lies[0] | lies[1]).sum())
            self.counts["said minus"] += 0 if minus is None else int(minus[rows].sum())
        # Some tables have a column of strands, and mark every row alike.
        return at_g if minus is None else minus | at_g

    def check(self, chrom_names: Sequence[str]) -> None:
        """Raise unless the calls that were added are of this genome, and at the right bases."""
        known, counts = self._cpgs(), self.counts
        if chrom_names and not any(canonical(name) in known for name in chrom_names):
            raise FileFault(f"it has calls on {some_names(chrom_names)}, but {self.fasta} holds {some_names(known)}.")
        if counts["known"] < _FEWEST_CALLS:
            return
        right = counts["right" if counts["said minus"] else "at either"]
        best = max(("low", "high"), key=counts.__getitem__)
        # Calls of merged strands that are one too high all lie at the G.
        all_at_g = not counts["said minus"] and counts["at C"] < 0.1 * right and right >= _FEWEST_ON_ONE_STRAND
        if counts[best] >= _LEAST_AT_CPGS * counts["known"] and (0.9 * counts[best] > right or all_at_g):
            count_from, role = (0, "start") if best == "low" else (1, "position")
            raise FileFault(
                f"its calls lie one base too {best} for the CpGs of {self.fasta}, so its positions count from "
                f"{count_from}. Name a format that does, or list the columns with {role!r} in format=."
            )
        if right < _LEAST_AT_CPGS * counts["known"]:
            raise FileFault(
                f"most of its calls are at no CpG of {self.fasta}. Give the genome that the reads were aligned to, and "
                "files of CpG calls."
            )


@lru_cache(maxsize=1)
def cpg_starts(fasta: Path, _stamp: object) -> dict[str, np.ndarray]:
    """The position of each CpG's C, by chromosome."""
    found: dict[str, list[np.ndarray]] = defaultdict(list)
    last_base = b"N"
    for name, position, bases in sequence_blocks(fasta):
        letters = np.frombuffer((last_base if position else b"N") + bases, dtype=np.uint8)
        places = np.flatnonzero((letters[:-1] == ord("C")) & (letters[1:] == ord("G")))
        found[name].append((places + position - 1).astype(np.uint32))
        last_base = letters[-1:].tobytes()
    return {name: np.concatenate(parts) for name, parts in found.items()}
