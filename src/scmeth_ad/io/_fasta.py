"""A genome's FASTA file: its bases in blocks, and the sequences of regions."""

import heapq
from collections.abc import Iterator

import numpy as np

from .._genome.chromosomes import Genome, canonical, make_keys, some_names, split_keys
from .._genome.intervals import Intervals
from .._genome.spans import offsets
from .._support.files import FilePath
from ._text import MAX_LINE_BYTES, FileFault, naming_faults, open_bytes

BLOCK_BYTES = 2**23
SAMPLED_BASES = 2**28
"""The most of a genome that is held, to draw a background from: a twelfth of a mammal's."""

_PIECE = 2**20
_N = ord("N")


def sequence_blocks(fasta: FilePath) -> Iterator[tuple[str, int, bytes]]:
    """A chromosome's canonical name, a position, and the bases from there on in upper case."""
    name, length = None, 0
    with open_bytes(fasta) as stream:
        while block := stream.read(BLOCK_BYTES):
            if block.rfind(b">") > block.rfind(b"\n"):
                block += stream.readline(MAX_LINE_BYTES)
            # Only a > that starts a line starts a title. Within a sequence there is none, wherever the block began.
            for number, record in enumerate((b"\n" + block.removeprefix(b"\xef\xbb\xbf")).split(b"\n>")):
                if number:
                    title, _, record = record.partition(b"\n")
                    name, length = canonical(b"".join(title.split()[:1]).decode(errors="replace")), 0
                bases = record.translate(None, b"\r\n ").upper()
                if name is not None:
                    yield name, length, bases
                    length += len(bases)
                elif bases:
                    raise FileFault("this is not a FASTA file: it does not start with '>'.")


def read_sequences(
    fasta: FilePath, regions: Intervals, genome: Genome, rng: np.random.Generator | None = None
) -> tuple[np.ndarray, Intervals]:
    """The regions' bases end to end, and where each lies in them. What the file lacks is N.

    With `rng`, random pieces of the genome follow the last region, with N where a region lies.
    """
    firsts = offsets(regions.ends - regions.starts)
    found, lengths, n_held = np.full(firsts[-1], _N, dtype=np.uint8), {}, 0
    pieces: list[tuple[float, bytes]] = []
    numbers = {canonical(name): number for number, name in enumerate(genome.names)}
    with naming_faults(fasta):
        for name, position, text in sequence_blocks(fasta):
            lengths[name] = position + len(text)
            bases = np.frombuffer(text, dtype=np.uint8)
            outside, start = bases.copy(), int(make_keys(numbers.get(name, len(numbers)), position))
            for row in np.flatnonzero((regions.starts < start + len(bases)) & (regions.ends > start)):
                low, high = max(regions.starts[row] - start, 0), min(regions.ends[row] - start, len(bases))
                shift = firsts[row] + start - regions.starts[row]
                found[shift + low : shift + high], outside[low:high] = bases[low:high], _N
            for low in range(0, len(bases), _PIECE) if rng is not None else ():
                heapq.heappush(pieces, (rng.random(), piece := outside[low : low + _PIECE].tobytes()))  # type: ignore[union-attr]
                n_held += len(piece)
                while n_held > SAMPLED_BASES:
                    n_held -= len(heapq.heappop(pieces)[1])
        _check_lengths(regions, genome, lengths)
    bases = np.frombuffer(b"N".join([found.tobytes(), *(piece for _, piece in pieces)]), dtype=np.uint8)
    return bases, Intervals(firsts[:-1], firsts[1:])


def _check_lengths(regions: Intervals, genome: Genome, lengths: dict[str, int]) -> None:
    chroms, starts = split_keys(regions.starts)
    ends = np.array([lengths.get(canonical(name), -1) for name in genome.names])[chroms]
    advice = "Give the genome that the reads were aligned to."
    if (ends < 0).all():
        raise FileFault(f"it holds {some_names(lengths)}, but the regions lie on {some_names(genome.names)}. {advice}")
    if len(beyond := np.flatnonzero((ends >= 0) & (starts >= ends))):
        name, row = genome.names[chroms[beyond[0]]], beyond[0]
        raise FileFault(f"its {name} has {ends[row]:,} bases, but a region starts at {starts[row]:,}. {advice}")
