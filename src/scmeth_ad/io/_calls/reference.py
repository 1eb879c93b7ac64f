"""The CpGs of a reference genome, which give the strand of calls that lack one."""

import threading
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np

from ..._genome.chromosomes import canonical, some_names
from .text import BLOCK_BYTES, MAX_LINE_BYTES, FileFault, naming_faults, open_bytes, stamp

_LOCK = threading.Lock()
_LEAST_AT_CPGS = 0.5
_ENOUGH_CALLS = 5


def on_minus_strand(fasta: Path, chrom_names: Sequence[str], chrom: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Whether each position is the G of a CpG. Contigs that the reference lacks, such as spike-ins, have none."""
    with _LOCK, naming_faults(fasta):
        cpgs = cpg_starts(fasta, stamp([fasta]))
    minus, n_known, n_plus = np.zeros(len(positions), dtype=bool), 0, 0
    order = np.argsort(chrom, kind="stable")
    bounds = np.searchsorted(chrom[order], np.arange(len(chrom_names) + 1))
    for number, name in enumerate(chrom_names):
        if (starts := cpgs.get(canonical(name))) is None:
            continue
        rows = order[bounds[number] : bounds[number + 1]]
        n_known += len(rows)
        if len(starts):
            before = starts.take(np.searchsorted(starts, positions[rows].astype(np.uint32), side="right") - 1)
            distance = positions[rows].astype(np.int64) - before
            minus[rows] = distance == 1
            n_plus += int((distance == 0).sum())
    n_at_cpgs = n_plus + minus.sum()
    if (n_known >= _ENOUGH_CALLS or not n_at_cpgs) and n_at_cpgs < _LEAST_AT_CPGS * n_known:
        raise FileFault(f"most of its calls are at no CpG of {fasta}. Give the genome that the reads were aligned to.")
    return minus


def check_names(fasta: Path, chrom_names: Sequence[str]) -> None:
    """Raise if the reference has none of these chromosomes."""
    with _LOCK, naming_faults(fasta):
        known = cpg_starts(fasta, stamp([fasta]))
    if chrom_names and not any(canonical(name) in known for name in chrom_names):
        raise FileFault(f"it has calls on {some_names(chrom_names)}, but {fasta} holds {some_names(known)}.")


@lru_cache(maxsize=1)
def cpg_starts(fasta: Path, _stamp: object) -> dict[str, np.ndarray]:
    """The position of each CpG's C, by chromosome."""
    found: dict[str, list[np.ndarray]] = defaultdict(list)
    name, length, last_base = None, 0, b"N"
    with open_bytes(fasta) as stream:
        while block := stream.read(BLOCK_BYTES):
            if block.rfind(b">") > block.rfind(b"\n"):
                block += stream.readline(MAX_LINE_BYTES)
            for number, record in enumerate(block.split(b">")):
                if number:
                    title, _, record = record.partition(b"\n")
                    name = canonical(b"".join(title.split()[:1]).decode(errors="replace"))
                    length, last_base = 0, b"N"
                bases = last_base + record.translate(None, b"\r\n ").upper()
                if name is None and len(bases) > 1:
                    raise FileFault("this is not a FASTA file: it does not start with '>'.")
                if name is not None:
                    letters = np.frombuffer(bases, dtype=np.uint8)
                    places = np.flatnonzero((letters[:-1] == ord("C")) & (letters[1:] == ord("G")))
                    found[name].append((places + length - 1).astype(np.uint32))
                    length, last_base = length + len(bases) - 1, bases[-1:]
    return {name: np.concatenate(parts) for name, parts in found.items()}
