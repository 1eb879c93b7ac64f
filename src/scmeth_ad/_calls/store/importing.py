"""Adding cells to a store, so that an import may be interrupted at any moment and run again."""

import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from uuid import uuid4

import numpy as np
import zarr
from filelock import FileLock, Timeout

from ..._genome.spans import groups_within
from ..._support.log import logger, warn
from ..._support.parallel import map_ordered, n_workers
from ..cell import CellCalls, CellSource
from .batch import cell_id, open_batch, write_batch
from .manifest import BATCHES, INCOMING, Manifest, describe_cells, is_store, list_batches, metrics_of, store_path
from .stored import StoredCalls

BATCH_CALLS = 50_000_000
"""Each read of a batch has a fixed cost, so batches are as large as a thread can well hold."""
BATCH_CELLS = 256
_TASK_BYTES = 2**28
_LOCK = ".scmeth_ad.lock"


def import_cells(
    sources: Sequence[CellSource],
    path: str | os.PathLike[str],
    options: Mapping[str, str],
    *,
    n_jobs: int | None,
    progress: bool,
) -> tuple[StoredCalls, list[dict[str, float]]]:
    """Read the cells that the store lacks. Returns the calls and metrics of `sources`, in their order."""
    store = store_path(path)
    ids = _finished_cells(store, dict(options), sources) or _import(store, dict(options), sources, n_jobs, progress)
    cells = describe_cells(store)
    return StoredCalls.find([str(store)], np.array(ids, dtype=np.int64)), [metrics_of(cells[i]) for i in ids]


def _finished_cells(store: Path, options: dict[str, str], sources: Sequence[CellSource]) -> list[int]:
    """The sources' ids if the store has them all, so that a script runs again on a read-only store."""
    if not (is_store(store) and Manifest.exists(store)):
        return []
    if (manifest := Manifest.read(store)).importing or manifest.options != options:
        return []
    stamped_ids = _stamped_ids(store)
    ids = [stamped_ids.get((source.name, source.stamp), -1) for source in sources]
    return ids if set(ids) <= set(manifest.cells) else []


def _stamped_ids(store: Path) -> dict[tuple[str, str], int]:
    cells = (cell for batch in list_batches(store) for cell in batch.cells)
    return {(cell["name"], cell["stamp"]): cell["id"] for cell in cells if cell["stamp"]}


def _import(
    store: Path, options: dict[str, str], sources: Sequence[CellSource], n_jobs: int | None, progress: bool
) -> list[int]:
    with _sole_writer(store):
        manifest = _manifest_for(store, options)
        ids = _cells_already_read(store, manifest, sources, n_jobs)
        if new := [source for source in sources if source.name not in ids]:
            logger.info("Reading %d cells into %s, which already has %d of them.", len(new), store, len(ids))
            manifest.importing = True
            manifest.write(store)
            ids |= _read_into_batches(store, new, options, n_jobs, progress)
        wanted = [ids[source.name] for source in sources]
        finished = Manifest(manifest.options, list(dict.fromkeys([*manifest.cells, *wanted])), importing=False)
        if finished != manifest:
            finished.write(store)
    return wanted


@contextmanager
def _sole_writer(store: Path) -> Iterator[None]:
    ours = is_store(store) or (store / _LOCK).exists()
    if store.exists() and not ours and (store.is_file() or any(store.iterdir())):
        Manifest.read(store)  # raises unless it is ours
    store.mkdir(parents=True, exist_ok=True)
    lock = FileLock(store / _LOCK)  # the system releases it if the process is killed, where there is flock
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise OSError(
            f"Another import is writing to {store}. Wait until it ends, then run this one again. If none is running, "
            f"one was killed on a file system without locks: delete {store / _LOCK}."
        ) from None
    try:
        yield
    finally:
        shutil.rmtree(store / INCOMING, ignore_errors=True)
        lock.release()


def _manifest_for(store: Path, options: dict[str, str]) -> Manifest:
    """The manifest to go on from. No batch with calls is ever dropped, or used under other options than its own."""
    manifest = Manifest.read(store) if Manifest.exists(store) else None
    if manifest is not None and manifest.options == options:
        return manifest
    batches = list_batches(store)
    if not any(batch.calls_per_cell.any() for batch in batches):  # as after a first try with a wrong option
        shutil.rmtree(store / BATCHES, ignore_errors=True)
        return Manifest(options)
    for earlier in [batch.options for batch in batches] if manifest is None else [manifest.options]:
        if earlier is None:
            raise ValueError(
                f"{store / 'zarr.json'} is lost, and nothing else says how the store's cells were read. "
                "Copy it again, or read the files into a new store."
            )
        if differing := [name for name in {*options, *earlier} if options.get(name) != earlier.get(name)]:
            name, n_cells = min(differing), sum(len(batch.cells) for batch in batches)
            raise ValueError(
                f"The store {store} was read with {name}={earlier.get(name)}, and this call has "
                f"{name}={options.get(name)}. Use the same options, or another store. To give up the {n_cells:,} "
                "cells that it has so far, delete it."
            )
    warn(
        f"{store / 'zarr.json'} was lost, and is made again with the cells of this call. "
        "To bring any others back, import their files again, which is quick."
    )
    return Manifest(options)


def _cells_already_read(
    store: Path, manifest: Manifest, sources: Sequence[CellSource], n_jobs: int | None
) -> dict[str, int]:
    """The ids, by name, of the sources that need no reading."""
    members, stamped_ids = set(manifest.cells), _stamped_ids(store)
    member_ids = {cell["name"]: known for known, cell in describe_cells(store).items() if known in members}
    ids = {s.name: stamped_ids[s.name, s.stamp] for s in sources if (s.name, s.stamp) in stamped_ids}
    # A copied or touched file has a new stamp and the same calls.
    touched = [s for s in sources if s.name in member_ids and ids.get(s.name) != member_ids[s.name]]
    found = map_ordered(_id_of, touched, n_jobs=n_jobs, cluster=True, progress="Checking files")
    for source, found_id in zip(touched, found, strict=True):
        if found_id != member_ids[source.name]:
            raise ValueError(
                f"{source.origin or source.name} has changed since the cell {source.name!r} was read into {store}, or "
                "is another cell of that name. Read into a new store, or give the cell another name."
            )
        ids[source.name] = found_id
    return ids


def _id_of(source: CellSource) -> int:
    return cell_id(source.name, source.load())


def _read_into_batches(
    store: Path, sources: Sequence[CellSource], options: dict[str, str], n_jobs: int | None, progress: bool
) -> dict[str, int]:
    zarr.open_group(store / BATCHES, mode="a", zarr_format=3)
    sizes = np.array([source.n_bytes for source in sources])
    budget = min(_TASK_BYTES, sizes.sum() // (2 * n_workers(n_jobs)) + 1)
    tasks = [sources[group] for group in groups_within(np.maximum(sizes, budget // BATCH_CELLS + 1), budget)]
    write = partial(_write_batches, store / INCOMING, options)
    label = f"Reading {len(sources):,} cells in batches" if progress else None
    ids: dict[str, int] = {}
    for folders in map_ordered(write, tasks, n_jobs=n_jobs, cluster=True, progress=label, progress_delay=0):
        for folder in folders:
            # Only the holder of the lock renames, so a worker that outlives its import adds nothing.
            batch = open_batch(str(folder.rename(store / BATCHES / folder.name)))
            ids |= {cell["name"]: cell["id"] for cell in batch.cells}
    return ids


def _write_batches(incoming: Path, options: dict[str, str], sources: Sequence[CellSource]) -> list[Path]:
    folders: list[Path] = []
    cells: list[CellCalls] = []
    for n_read, source in enumerate(sources, start=1):
        cells.append(source.load())
        if n_read == len(sources) or sum(len(cell.codes) for cell in cells) >= BATCH_CALLS:
            folders.append(incoming / uuid4().hex)
            try:
                write_batch(folders[-1], sources[n_read - len(cells) : n_read], cells, options)
            except OSError as error:
                advice = "Put that right and run the same call again: it goes on where it stopped."
                raise OSError(error.errno, f"Cannot write to {incoming.parent}: {error.strerror}. {advice}") from error
            cells = []
    return folders
