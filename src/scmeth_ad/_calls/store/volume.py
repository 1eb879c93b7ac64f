"""A volume: some cells' calls as one Zarr group, which never changes once written.

Zarr takes a millisecond for each chunk, so the array `calls` is one chunk of bytes, from which pages are read directly.
"""

import hashlib
import json
import sys
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache, cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from zarr.codecs import Crc32cCodec

from ..._genome.chromosomes import POSITION_BITS, Genome, canonical, make_keys
from ..._genome.intervals import Intervals
from ..._genome.spans import offsets
from ..cell import CellCalls, CellSource
from .blocks import Blocks
from .pages import Pages, Runs, Unpacked, make_pages

_SAMPLE_SIZE = 1024


def cell_id(name: str, cell: CellCalls) -> int:
    """63 bits that identify a cell by its name and calls, in whichever store it lies."""
    checksums = [zlib.crc32(np.ascontiguousarray(array).data) for array in (cell.bounds, cell.positions, cell.codes)]
    summary = "\n".join([name, *map(canonical, cell.chroms), *map(str, checksums)])
    return int.from_bytes(hashlib.sha256(summary.encode()).digest()[:8]) >> 1


def write_volume(
    folder: Path, sources: Sequence[CellSource], cells: Sequence[CellCalls], options: Mapping[str, str]
) -> None:
    """Write cells, and the options with which they were read, into a new folder."""
    genome = Genome.of(name for cell in cells for name in cell.chroms)
    indptr, numbers = offsets(np.array([len(cell.codes) for cell in cells])), cache(genome.index)
    keys = np.empty(indptr[-1], dtype=np.int64)
    for cell, own in zip(cells, np.split(keys, indptr[1:-1]), strict=True):
        np.add(np.repeat(make_keys(numbers(cell.chroms), 0), np.diff(cell.bounds)), cell.positions, out=own)
    sample = np.sort(keys[:: len(keys) // 2**15 + 1])
    table, pages = make_pages(indptr, keys, np.concatenate([cell.codes for cell in cells]))

    attributes = {
        "chroms": list(genome.names),
        "sample": sample[:: len(sample) // _SAMPLE_SIZE + 1].tolist(),
        "cells": [_description(source, cell) for source, cell in zip(sources, cells, strict=True)],
        "options": dict(options),
    }
    group = zarr.create_group(folder, zarr_format=3, attributes={**attributes, "checksum": _checksum(attributes)})
    for name, values, compressors in (("pages", table, [Crc32cCodec()]), ("calls", pages, None)):
        array = group.create_array(
            name,
            shape=values.shape,
            dtype=values.dtype,
            chunks=(max(1, len(values)), *values.shape[1:]),
            compressors=compressors,
            config={"write_empty_chunks": True},
        )
        array[...] = values


def _checksum(attributes: Mapping[str, Any]) -> int:
    return zlib.crc32(json.dumps(attributes, sort_keys=True, separators=(",", ":")).encode())


def _description(source: CellSource, cell: CellCalls) -> dict[str, Any]:
    # JSON has no NaN.
    metrics = {name: None if np.isnan(value) else np.asarray(value).item() for name, value in cell.metrics.items()}
    return {"name": source.name, "id": cell_id(source.name, cell), "stamp": source.stamp, "metrics": metrics}


class Volume:
    """A volume on disk. Get one from `open_volume`."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self._last_shifts = Genome(()), np.empty(0, dtype=np.int64)
        with self._checked():
            self._group = zarr.open_group(folder, mode="r", zarr_format=3, use_consolidated=False)
            attributes = self._group.attrs.asdict()
            # The volumes of the first release have neither options nor a checksum.
            self.options: dict[str, str] | None = attributes.get("options")
            if attributes.pop("checksum", None) != (None if self.options is None else _checksum(attributes)):
                raise ValueError("the attributes have changed")
            self.chroms: list[str] = attributes["chroms"]
            self.chroms[:] = map(sys.intern, self.chroms)  # volumes share the names of thousands of contigs
            self.cells: list[dict[str, Any]] = attributes["cells"]
            self.ids = np.array([cell["id"] for cell in self.cells], dtype=np.int64)
            self.calls_per_cell = np.array([cell["metrics"]["n_sites"] for cell in self.cells], dtype=np.int64)
            self._sample = np.array(attributes["sample"], dtype=np.int64)

    @cached_property
    def _layout(self) -> Pages | Blocks:
        group: Any = self._group
        with self._checked():
            if "blocks" in group.attrs:
                first_keys = np.array(group.attrs["blocks"], dtype=np.int64)
                return Blocks(first_keys, group["offsets"][:], group["calls"], len(self.cells))
            return Pages.of(Path(self.folder, "calls", "c", "0"), group["pages"][:], self.calls_per_cell)

    @contextmanager
    def _checked(self) -> Iterator[None]:
        try:
            yield
        except (FileNotFoundError, KeyError, TypeError, ValueError, RuntimeError) as error:
            raise OSError(
                f"Part of the store is missing or damaged, in {self.folder}. If the store has moved, use "
                "scm.io.attach. Otherwise copy it again, or read the files into a new store."
            ) from error

    def _shifts(self, genome: Genome) -> np.ndarray:
        """What turns a key on each of our chromosomes into one of `genome`."""
        known, shifts = self._last_shifts
        if known is not genome:
            if known != genome:
                shifts = make_keys(genome.index(self.chroms) - np.arange(len(self.chroms)), 0)
            self._last_shifts = genome, shifts
        return shifts

    def sample_keys(self, genome: Genome, size: int) -> np.ndarray:
        """The sorted keys of evenly spaced calls; at least `size` of them, if so many are known."""
        layout, sample = self._layout if size > len(self._sample) else None, self._sample
        if isinstance(layout, Pages) and len(layout.sample) > len(sample):
            sample = layout.sample
        return sample + self._shifts(genome)[sample >> POSITION_BITS]

    def read(self, genome: Genome, cells: np.ndarray, spans: Intervals, kept: Unpacked) -> Runs:
        """The calls of distinct cells in sorted, disjoint spans. `kept` passes pages on from one read to the next."""
        layout, shifts = self._layout, self._shifts(genome)
        with self._checked():
            if isinstance(layout, Blocks):
                return layout.read(shifts, cells, spans)
            return layout.read(shifts, cells, int(self.calls_per_cell[cells].sum()), spans, kept)


@lru_cache(maxsize=2**14)
def open_volume(folder: str) -> Volume:
    """Open a volume once per process. Its name is never used for another."""
    return Volume(folder)
