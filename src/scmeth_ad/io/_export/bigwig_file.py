"""The bytes of a bigWig file (Kent et al. 2010, Bioinformatics 26:2204, supplementary tables).

Browsers draw the zoom levels, and for sparse values the libraries get them wrong: pybigtools 0.3.0 counts gaps as
covered, and pyBigWig 0.3.30 gives the last record of each block a sum of 0.
"""

import struct
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import BinaryIO

import numpy as np
from isal import isal_zlib

Piece = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]
"""The chromosome numbers, starts, ends and values of some sorted bins."""

_MAGIC, _NAMES_MAGIC, _INDEX_MAGIC = 0x888FFC26, 0x78CA8C91, 0x2468ACE0
_HEADER, _ZOOM_HEADER, _SUMMARY = struct.Struct("<IHH3QHHQQIQ"), struct.Struct("<IIQQ"), struct.Struct("<Q4d")
_BLOCK_ITEMS, _NODE_ITEMS = 1024, 256
_FINEST_ZOOM, _COARSEST_ZOOM = 2**10, 2**24
_BIN = np.dtype([("start", "<u4"), ("end", "<u4"), ("value", "<f4")])
_RECORD = np.dtype(
    [(name, "<u4") for name in ("chrom", "start", "end", "bases")]
    + [(name, "<f4") for name in ("min", "max", "sum", "squares")]
)
_JOINS = (np.minimum, np.minimum, np.maximum, np.add, np.minimum, np.maximum, np.add, np.add)
"""How the fields of a zoom record follow from those of its parts."""


@dataclass
class _Zoom:
    width: int
    n_records: int = 0
    blocks: list[tuple[bytes, bytes]] = field(default_factory=list)


def zoom_widths(bin_size: int) -> list[int]:
    """The bases that a record sums up at each zoom level. Each is a multiple of the one before, and of the bins."""
    widths = (bin_size * 4**power for power in range(1, 13))
    return [width for width in widths if _FINEST_ZOOM <= width <= _COARSEST_ZOOM]


def write_file(
    file: BinaryIO, comment: bytes, sizes: Sequence[tuple[str, int]], widths: list[int], pieces: Iterable[Piece]
) -> None:
    """Write at least one piece. They are in order, and no stretch of the widest zoom level is shared by two.

    The comment follows the headers. Readers go by offsets, and so pass over it.
    """
    summary_offset = _HEADER.size + _ZOOM_HEADER.size * len(widths)
    file.write(bytes(summary_offset + _SUMMARY.size) + comment)
    names_offset = file.tell()
    _write_names(file, sizes)
    data_offset = file.tell()
    file.write(bytes(8))
    zooms, leaves, totals, n_items = [_Zoom(width) for width in widths], [], [], 0
    for chrom, starts, ends, values in pieces:
        bins = np.rec.fromarrays([starts, ends, values], dtype=_BIN).view(np.ndarray)
        leaves += _write_blocks(file, _bin_blocks(chrom, bins))
        n_items += len(bins)
        bases, values = ends - starts, bins["value"].astype(float)
        columns = [chrom, starts, ends, bases, values, values, bases * values, bases * values**2]
        for zoom in zooms:
            firsts = np.flatnonzero(np.diff((columns[0] << 32) + columns[1] // zoom.width, prepend=-1))
            columns = [join.reduceat(column, firsts) for join, column in zip(_JOINS, columns, strict=True)]
            records = np.rec.fromarrays(columns, dtype=_RECORD).view(np.ndarray)
            zoom.blocks += _zoom_blocks(records)
            zoom.n_records += len(records)
        totals.append([join.reduce(column) for join, column in zip(_JOINS, columns, strict=True)])
    index_offset = _write_index(file, leaves)
    levels = []
    for zoom in zooms:
        if 2 * zoom.n_records <= n_items:  # else it would spare a reader little
            n_items, offset = zoom.n_records, file.tell()
            file.write(struct.pack("<I", zoom.n_records))
            levels.append(
                _ZOOM_HEADER.pack(zoom.width, 0, offset, _write_index(file, _write_blocks(file, zoom.blocks)))
            )
    file.write(struct.pack("<I", _MAGIC))
    file.seek(0)
    offsets = names_offset, data_offset, index_offset
    file.write(_HEADER.pack(_MAGIC, 4, len(levels), *offsets, 0, 0, 0, summary_offset, _BLOCK_ITEMS * 32, 0))
    file.writelines(levels)
    n_bases, *statistics = [join.reduce(column) for join, column in zip(_JOINS, np.transpose(totals), strict=True)][3:]
    file.seek(summary_offset)
    file.write(_SUMMARY.pack(int(n_bases), *statistics))
    file.seek(data_offset)
    file.write(struct.pack("<Q", len(leaves)))


def _bin_blocks(chroms: np.ndarray, bins: np.ndarray) -> Iterator[tuple[bytes, bytes]]:
    """The bounds and the compressed bytes of each block, which keeps to one chromosome."""
    edges, data = np.flatnonzero(np.diff(chroms, prepend=-1, append=-1)).tolist(), bins.tobytes()
    firsts = np.array([first for run in pairwise(edges) for first in range(*run, _BLOCK_ITEMS)])
    stops = np.append(firsts[1:], len(bins))
    blocks = np.column_stack([firsts, stops, chroms[firsts], bins["start"][firsts], bins["end"][stops - 1]])
    for first, stop, chrom, start, end in blocks.tolist():
        head = struct.pack("<5IBBH", chrom, start, end, 0, 0, 1, 0, stop - first)
        items = data[first * _BIN.itemsize : stop * _BIN.itemsize]
        yield struct.pack("<4I", chrom, start, chrom, end), isal_zlib.compress(head + items)


def _zoom_blocks(records: np.ndarray) -> Iterator[tuple[bytes, bytes]]:
    """The same for zoom records, whose blocks run on from one chromosome into the next."""
    for first in range(0, len(records), _BLOCK_ITEMS):
        block = records[first : first + _BLOCK_ITEMS]
        bounds = block["chrom"][0], block["start"][0], block["chrom"][-1], block["end"][-1]
        yield struct.pack("<4I", *bounds), isal_zlib.compress(block.tobytes())


def _write_blocks(file: BinaryIO, blocks: Iterable[tuple[bytes, bytes]]) -> list[bytes]:
    """Returns each block's entry in the index."""
    leaves = []
    for bounds, data in blocks:
        leaves.append(bounds + struct.pack("<QQ", file.tell(), len(data)))
        file.write(data)
    return leaves


def _write_names(file: BinaryIO, sizes: Sequence[tuple[str, int]]) -> None:
    width = max(len(name.encode()) for name, _ in sizes)
    leaves = sorted(struct.pack(f"<{width}sII", name.encode(), n, length) for n, (name, length) in enumerate(sizes))
    file.write(struct.pack("<4IQQ", _NAMES_MAGIC, min(_NODE_ITEMS, len(leaves)), width, 8, len(leaves), 0))
    _write_tree(file, leaves, width, width)


def _write_index(file: BinaryIO, leaves: list[bytes]) -> int:
    offset, bounds = file.tell(), leaves[0][:8] + leaves[-1][8:16]
    file.write(struct.pack("<IIQ16sQII", _INDEX_MAGIC, _NODE_ITEMS, len(leaves), bounds, offset, 1, 0))
    _write_tree(file, leaves, 8, 16)
    return offset


def _write_tree(file: BinaryIO, leaves: list[bytes], split: int, key_size: int) -> None:
    """Write sorted leaves, root first. A node's key is that of its first entry up to `split`, then that of its last."""

    def nodes(entries: list[bytes]) -> list[list[bytes]]:
        return [entries[first : first + _NODE_ITEMS] for first in range(0, len(entries), _NODE_ITEMS)]

    levels = [leaves]
    while len(levels[0]) > _NODE_ITEMS:
        levels.insert(0, [node[0][:split] + node[-1][split:key_size] for node in nodes(levels[0])])
    for depth, entries in enumerate(levels):
        if entries is not leaves:
            below = file.tell() + 4 * len(nodes(entries)) + (key_size + 8) * len(entries)
            step = 4 + _NODE_ITEMS * (len(leaves[0]) if levels[depth + 1] is leaves else key_size + 8)
            entries = [key + struct.pack("<Q", below + n * step) for n, key in enumerate(entries)]
        for node in nodes(entries):
            file.write(struct.pack("<BBH", entries is leaves, 0, len(node)) + b"".join(node))
