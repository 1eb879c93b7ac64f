"""Which sequences hold which motif, and what the sequences are made of."""

from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from ..._genome.intervals import Intervals
from ..._genome.spans import groups_within, offsets
from ..._support.jit import kernel
from ..._support.parallel import map_ordered

_PSEUDO_SHARE = 0.005  # of each base, so that one mismatch does not rule a site out
_TASK_BASES = 2**17  # their scores stay in the processor's cache
_LETTERS = bytes(letter if letter in b"ACGT" else ord("N") for letter in range(256))


class Motif(NamedTuple):
    """`shares` is positions x (A, C, G, T)."""

    id: str
    name: str
    shares: np.ndarray

    @property
    def consensus(self) -> str:
        """Each position's commonest base; in lower case if it has under 70%, and n under 40%."""
        best = zip(self.shares.argmax(axis=1), self.shares.max(axis=1), strict=True)
        return "".join("ACGT"[base] if share >= 0.7 else "acgt"[base] if share >= 0.4 else "n" for base, share in best)


def scanner() -> ModuleType:
    """The optional library that scans."""
    try:
        import lightmotif
    except ImportError:
        raise ImportError("Motifs are scanned by lightmotif. Install it: pip install 'scmeth_ad[motifs]'.") from None
    return lightmotif


def find_motifs(
    bases: np.ndarray, spans: Intervals, motifs: list[Motif], pvalue: float, *, n_jobs: int | None
) -> np.ndarray:
    """Spans x motifs: whether either strand has a site that scores as few random words do, or the best word."""
    library, strands = scanner(), []
    for number, motif in enumerate(motifs):
        odds = np.log2((motif.shares + _PSEUDO_SHARE) / (0.25 + _PSEUDO_SHARE))
        columns = dict(zip("ACGT", odds.T.tolist(), strict=True)) | {"N": [-np.inf] * len(odds)}
        matrix = library.ScoringMatrix(columns)
        least = min(matrix.score(pvalue), odds.max(axis=1).sum() - 1e-3)
        strands += [(number, matrix, least), (number, matrix.reverse_complement(), least)]

    def scan(rows: slice) -> np.ndarray:
        part = spans[rows]
        text = b"N".join(bases[start:end].tobytes() for start, end in zip(part.starts, part.ends, strict=True))
        sequence: Any = library.stripe((text + b"N" * 256).translate(_LETTERS).decode())
        stops, hits = offsets(part.ends - part.starts + 1)[1:], np.zeros((len(part), len(motifs)), dtype=bool)
        for number, matrix, least in strands:
            hits[stops.searchsorted(matrix.calculate(sequence).threshold(least), side="right"), number] = True
        return hits

    tasks = groups_within(spans.ends - spans.starts, _TASK_BASES)
    return np.concatenate(list(map_ordered(scan, tasks, n_jobs=n_jobs, progress="Scanning")))


def composition(bases: np.ndarray, spans: Intervals) -> np.ndarray:
    """Spans x (log of the known bases, GC share, root of the CpGs per base); NaN where no base is known."""
    counts = np.zeros((len(spans), 3))
    _count(bases, spans.starts, spans.ends, counts)
    known = np.where(counts[:, 0] > 0, counts[:, 0], np.nan)
    return np.column_stack([np.log(known), counts[:, 1] / known, np.sqrt(counts[:, 2] / known)])


@kernel
def _count(bases: np.ndarray, starts: np.ndarray, ends: np.ndarray, counts: np.ndarray) -> None:
    a, c, g, t, one = 65, 67, 71, 84, np.uint64(1)
    for span in range(len(starts)):
        weak = strong = cpgs = 0
        for at in range(np.uint64(starts[span]), np.uint64(ends[span])):
            weak += (bases[at] == a) | (bases[at] == t)
            strong += (bases[at] == c) | (bases[at] == g)
        for at in range(np.uint64(starts[span]) + one, np.uint64(ends[span])):
            cpgs += (bases[at - one] == c) & (bases[at] == g)
        counts[span, 0], counts[span, 1], counts[span, 2] = weak + strong, strong, cpgs
