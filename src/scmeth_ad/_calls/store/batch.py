"""A batch: some cells' calls as one Zarr group, which never changes once written.

The genome is cut into blocks that do not cross chromosomes. `calls` holds block after block, and within a block cell
after cell, so one slice serves a genomic range; `offsets[block * n_cells + cell]` says where each run starts. Row 0 of
`calls` is the distance from the run's previous call, or from the block's start, and row 1 the coded counts.
"""

import hashlib
import json
import zlib
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from zarr.codecs import BloscCodec, Crc32cCodec

from ..._genome.chromosomes import Genome, canonical, make_keys, split_keys
from ..._genome.spans import groups_within, offsets
from ..._genome.tile import Tile
from ..._support.jit import kernel
from .. import in_memory
from ..cell import CellCalls, CellSource
from ..codes import decode

BLOCK_CALLS = 2**15
CHUNK_CALLS = 2**17
_SAMPLE_SIZE = 1024


def cell_id(name: str, cell: CellCalls) -> int:
    """63 bits that identify a cell by its name and calls, in whichever store it lies."""
    checksums = [zlib.crc32(np.ascontiguousarray(array).data) for array in (cell.bounds, cell.positions, cell.codes)]
    summary = "\n".join([name, *map(canonical, cell.chroms), *map(str, checksums)])
    return int.from_bytes(hashlib.sha256(summary.encode()).digest()[:8]) >> 1


def write_batch(
    folder: Path, sources: Sequence[CellSource], cells: Sequence[CellCalls], options: Mapping[str, str]
) -> None:
    """Write cells, and the options with which they were read, into a new folder."""
    genome = Genome.of(name for cell in cells for name in cell.chroms)
    n_calls = sum(len(cell.codes) for cell in cells)
    sample = np.sort(np.concatenate([cell.keys(genome)[:: n_calls // 2**15 + 1].copy() for cell in cells]))
    cuts = sample[np.linspace(0, len(sample), n_calls // BLOCK_CALLS + 1, endpoint=False).astype(int)[1:]]
    blocks = np.union1d(make_keys(np.arange(len(genome.names)), 0), cuts)
    lengths = np.column_stack([_run_lengths(cell.keys(genome), blocks) for cell in cells])
    run_starts = offsets(lengths.ravel())
    calls = np.empty((2, n_calls), dtype=np.uint64 if any(cell.codes.itemsize > 4 for cell in cells) else np.uint32)
    for number, cell in enumerate(cells):
        runs = run_starts[number : -1 : len(cells)].copy(), lengths[:, number].copy()
        _place_runs(cell.keys(genome), cell.codes.astype(calls.dtype), blocks, *runs, calls)

    attributes = {
        "chroms": list(genome.names),
        "blocks": blocks.tolist(),
        "sample": sample[:: len(sample) // _SAMPLE_SIZE + 1].tolist(),
        "cells": [_description(source, cell) for source, cell in zip(sources, cells, strict=True)],
        "options": dict(options),
    }
    group = zarr.create_group(folder, zarr_format=3, attributes={**attributes, "checksum": _checksum(attributes)})
    for name, values, chunks in (("offsets", run_starts, run_starts.shape), ("calls", calls, (2, CHUNK_CALLS))):
        array = group.create_array(
            name,
            shape=values.shape,
            dtype=values.dtype,
            chunks=chunks,
            compressors=[BloscCodec(cname="zstd", clevel=1, shuffle="shuffle"), Crc32cCodec()],
            config={"write_empty_chunks": True},
        )
        array[...] = values


def _checksum(attributes: Mapping[str, Any]) -> int:
    return zlib.crc32(json.dumps(attributes, sort_keys=True, separators=(",", ":")).encode())


def _run_lengths(keys: np.ndarray, blocks: np.ndarray) -> np.ndarray:
    return np.diff(np.searchsorted(keys, blocks), append=len(keys))


def _description(source: CellSource, cell: CellCalls) -> dict[str, Any]:
    # JSON has no NaN.
    metrics = {name: None if np.isnan(value) else np.asarray(value).item() for name, value in cell.metrics.items()}
    return {"name": source.name, "id": cell_id(source.name, cell), "stamp": source.stamp, "metrics": metrics}


class Batch:
    """A batch on disk. Get one from `open_batch`."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        try:
            self._group = zarr.open_group(folder, mode="r", zarr_format=3, use_consolidated=False)
            attributes = self._group.attrs.asdict()
            # The batches of the first release have neither options nor a checksum.
            self.options: dict[str, str] | None = attributes.get("options")
            if attributes.pop("checksum", None) != (None if self.options is None else _checksum(attributes)):
                raise self._damaged()
            self.chroms: list[str] = attributes["chroms"]
            self.cells: list[dict[str, Any]] = attributes["cells"]
            self.ids = np.array([cell["id"] for cell in self.cells], dtype=np.int64)
            self.calls_per_cell = np.array([cell["metrics"]["n_sites"] for cell in self.cells], dtype=np.int64)
            self._blocks, self._sample = (np.array(attributes[name], dtype=np.int64) for name in ("blocks", "sample"))
        except (FileNotFoundError, KeyError, TypeError, ValueError) as error:
            raise self._damaged() from error

    @cached_property
    def _arrays(self) -> tuple[np.ndarray, Any]:
        try:
            run_starts, calls = self._group["offsets"][:], self._group["calls"]
        except (KeyError, TypeError, ValueError) as error:
            raise self._damaged() from error
        if len(run_starts) != len(self._blocks) * len(self.cells) + 1 or calls.shape != (2, run_starts[-1]):
            raise self._damaged()
        return run_starts, calls

    def _damaged(self) -> OSError:
        return OSError(
            f"Part of the store is missing or damaged, in {self.folder}. If the store has moved, use "
            "scm.io.attach. Otherwise copy it again, or read the files into a new store."
        )

    def _in_genome(self, keys: np.ndarray, genome: Genome) -> np.ndarray:
        chrom, position = split_keys(keys)
        return make_keys(genome.index(self.chroms)[chrom], position)

    def sample_keys(self, genome: Genome) -> np.ndarray:
        return self._in_genome(self._sample, genome)

    def tiles(self, genome: Genome, cells: np.ndarray, rows: np.ndarray, start: int, stop: int) -> Iterator[Tile]:
        """The calls in `[start, stop)` of this batch's `cells`, which are the data set's `rows`."""
        run_starts, stored = self._arrays
        blocks = self._in_genome(self._blocks, genome)
        first = max(0, int(np.searchsorted(blocks, start, side="right")) - 1)
        last = max(first, int(np.searchsorted(blocks, stop)))
        runs = run_starts[first * len(self.cells) : last * len(self.cells) + 1]
        try:
            calls = stored[:, runs[0] : runs[-1]]
        except (ValueError, RuntimeError) as error:
            raise self._damaged() from error
        if not calls[1].all():  # Zarr reads a lost chunk as zeros, and no call has the code 0
            raise self._damaged()
        runs = runs - runs[0]
        most_calls = np.diff(runs).reshape(-1, len(self.cells)).sum(axis=0)[cells]
        for part in groups_within(most_calls, in_memory.TILE_CALLS):
            indptr = np.zeros(part.stop - part.start + 1, dtype=np.int64)
            keys, codes = (np.empty(most_calls[part].sum(), dtype=np.int64) for _ in range(2))
            _gather_runs(
                calls, runs, blocks[first:last], len(self.cells), cells[part], start, stop, indptr, keys, codes
            )
            yield Tile(rows[part], indptr, keys[: indptr[-1]], *decode(codes[: indptr[-1]]))


@lru_cache(maxsize=2**14)
def open_batch(folder: str) -> Batch:
    """Open a batch once per process. Its name is never used for another."""
    return Batch(folder)


@kernel
def _place_runs(
    keys: np.ndarray, codes: np.ndarray, blocks: np.ndarray, starts: np.ndarray, lengths: np.ndarray, calls: np.ndarray
) -> None:
    call = 0
    for block in range(len(blocks)):
        previous = blocks[block]
        for place in range(starts[block], starts[block] + lengths[block]):
            calls[0, place], calls[1, place] = keys[call] - previous, codes[call]
            previous = keys[call]
            call += 1


@kernel
def _gather_runs(
    calls: np.ndarray,
    runs: np.ndarray,
    blocks: np.ndarray,
    n_cells: int,
    cells: np.ndarray,
    start: int,
    stop: int,
    indptr: np.ndarray,
    keys: np.ndarray,
    codes: np.ndarray,
) -> None:
    found = 0
    for row in range(len(cells)):
        for block in range(len(blocks)):
            run, key = block * n_cells + cells[row], blocks[block]
            for place in range(runs[run], runs[run + 1]):
                key += np.int64(calls[0, place])
                keys[found], codes[found] = key, calls[1, place]
                found += (key >= start) & (key < stop)
        indptr[row + 1] = found
