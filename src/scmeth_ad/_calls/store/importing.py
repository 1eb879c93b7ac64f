"""Adding cells to a store, so that an import may be interrupted at any moment and run again."""

import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple
from uuid import uuid4

import numpy as np
import zarr
from filelock import FileLock, Timeout

from ..._genome.spans import groups_within
from ..._support.log import logger, warn
from ..._support.parallel import map_ordered, n_workers
from ..cell import CellCalls, CellSource, load_together
from .manifest import FORMAT_VERSION, INCOMING, VOLUMES, Manifest, describe_cells, is_store, list_volumes, metrics_of
from .stored import StoredCalls
from .volume import cell_id, open_volume, write_volume

VOLUME_CALLS = 50_000_000
"""Each read of a volume has a fixed cost, so volumes are as large as a thread can well hold."""
VOLUME_CELLS = 4096
_TASK_BYTES = 2**28
_LOCK = ".scmeth_ad.lock"


class Import(NamedTuple):
    """Cells for a store, and the options with which they are read."""

    sources: Sequence[CellSource]
    store: Path
    options: dict[str, str]


def import_cells(
    imports: Sequence[Import], *, n_jobs: int | None, progress: bool
) -> list[tuple[StoredCalls, list[dict[str, float]]]]:
    """Read the cells that each store lacks, in one pass. Returns the calls and metrics of each import's sources."""
    ids = {job.store: _finished_cells(job.store, job.options, job.sources) for job in imports}
    ids |= _import([job for job in imports if not ids[job.store]], n_jobs, progress)
    results = []
    for store, wanted in ids.items():
        calls, cells = StoredCalls.find([str(store)], np.array(wanted, dtype=np.int64)), describe_cells(store)
        results.append((calls, [metrics_of(cells[known]) for known in wanted]))
    return results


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
    cells = (cell for volume in list_volumes(store) for cell in volume.cells)
    return {(cell["name"], cell["stamp"]): cell["id"] for cell in cells if cell["stamp"]}


def _import(imports: Sequence[Import], n_jobs: int | None, progress: bool) -> dict[Path, list[int]]:
    with ExitStack() as locks:
        manifests, ids, lacking = {}, {}, []
        for sources, store, options in imports:
            locks.enter_context(_sole_writer(store))
            manifests[store] = _manifest_for(store, options)
            ids[store] = _cells_already_read(store, manifests[store], sources, n_jobs)
            if new := [source for source in sources if source.name not in ids[store]]:
                lacking.append(Import(new, store, options))
        for sources, store, _ in lacking:
            logger.info("Reading %d cells into %s, which already has %d of them.", len(sources), store, len(ids[store]))
            manifests[store].importing, manifests[store].format_version = True, FORMAT_VERSION
            manifests[store].write(store)
        for store, name, known in _read_into_volumes(lacking, n_jobs, progress) if lacking else ():
            ids[store][name] = known
        wanted = {job.store: [ids[job.store][source.name] for source in job.sources] for job in imports}
        for store, manifest in manifests.items():
            cells = list(dict.fromkeys([*manifest.cells, *wanted[store]]))
            if (finished := replace(manifest, cells=cells, importing=False)) != manifest:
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
    """The manifest to go on from. No volume with calls is ever dropped, or used under other options than its own."""
    manifest = Manifest.read(store) if Manifest.exists(store) else None
    if manifest is not None and manifest.options == options:
        return manifest
    volumes = list_volumes(store)
    if not any(volume.calls_per_cell.any() for volume in volumes):  # as after a first try with a wrong option
        shutil.rmtree(store / VOLUMES, ignore_errors=True)
        return Manifest(options)
    for earlier in [volume.options for volume in volumes] if manifest is None else [manifest.options]:
        if earlier is None:
            raise ValueError(
                f"{store / 'zarr.json'} is lost, and nothing else says how the store's cells were read. "
                "Copy it again, or read the files into a new store."
            )
        if differing := [name for name in {*options, *earlier} if options.get(name) != earlier.get(name)]:
            name, n_cells = min(differing), sum(len(volume.cells) for volume in volumes)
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


def _read_into_volumes(
    imports: Sequence[Import], n_jobs: int | None, progress: bool
) -> Iterator[tuple[Path, str, int]]:
    """The store, name and id of each cell, once it is written."""
    by_name: dict[str, dict[Path, CellSource]] = {}
    for sources, store, _ in imports:
        zarr.open_group(store / VOLUMES, mode="a", zarr_format=3)
        for source in sources:
            by_name.setdefault(source.name, {})[store] = source
    cells = list(by_name.values())
    sizes = np.array([max(source.n_bytes for source in cell.values()) for cell in cells])
    budget = min(_TASK_BYTES, sizes.sum() // (2 * n_workers(n_jobs)) + 1)
    tasks = [cells[group] for group in groups_within(np.maximum(sizes, budget // VOLUME_CELLS + 1), budget)]
    write = partial(_write_volumes, {job.store: job.options for job in imports})
    label = f"Reading {len(cells):,} cells in parts" if progress else None
    for folders in map_ordered(write, tasks, n_jobs=n_jobs, cluster=True, progress=label, progress_delay=0):
        for store, folder in folders:
            # Only the holder of the lock renames, so a worker that outlives its import adds nothing.
            volume = open_volume(str(folder.rename(store / VOLUMES / folder.name)))
            yield from ((store, cell["name"], cell["id"]) for cell in volume.cells)


def _write_volumes(
    options: Mapping[Path, dict[str, str]], cells: Sequence[Mapping[Path, CellSource]]
) -> list[tuple[Path, Path]]:
    """`cells` give their source for each store that lacks them. Returns each new folder after its store."""
    folders = []
    waiting: dict[Path, list[tuple[CellSource, CellCalls]]] = {store: [] for store in options}
    n_waiting = dict.fromkeys(options, 0)
    for n_read, cell in enumerate(cells, start=1):
        for store, calls in zip(cell, load_together(list(cell.values())), strict=True):
            waiting[store].append((cell[store], calls))
            n_waiting[store] += len(calls.codes)
        for store, held in waiting.items():
            if held and (n_read == len(cells) or n_waiting[store] >= VOLUME_CALLS):
                folders.append((store, folder := store / INCOMING / uuid4().hex))
                try:
                    write_volume(folder, [source for source, _ in held], [calls for _, calls in held], options[store])
                except OSError as error:
                    advice = "Put that right and run the same call again: it goes on where it stopped."
                    raise OSError(error.errno, f"Cannot write to {store}: {error.strerror}. {advice}") from error
                held.clear()
                n_waiting[store] = 0
    return folders
