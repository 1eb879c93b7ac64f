"""Large arrays in HDF5's own filters, shuffle and gzip, which any reader undoes.

HDF5 runs them on one thread, with zlib. Handing it finished chunks lets ISA-L do the work, on all cores.
"""

from collections.abc import Callable
from typing import Any

import h5py
import numpy as np
from isal import isal_zlib

from ..._support.parallel import map_ordered

CHUNK_BYTES = 2**19
"""A chunk fits the cache that HDF5 gives a reader by default."""
LEAST_BYTES = 2**16
"""A smaller array gains less than the index of its chunks costs."""
_NOT_DEFLATED = 2  # in a chunk's mask of skipped filters


def is_worth_packing(value: Any) -> bool:
    return type(value) is np.ndarray and value.dtype.kind in "biuf" and value.ndim > 0 and value.nbytes >= LEAST_BYTES


def write_packed(
    group: h5py.Group, key: str, array: np.ndarray, check: Callable[[], None], n_jobs: int | None
) -> h5py.Dataset:
    """In chunks of whole rows. `check` is called before each is written."""
    rest = array.shape[1:]
    n_rows = min(len(array), max(1, CHUNK_BYTES * len(array) // array.nbytes))
    layout = {"chunks": (n_rows, *rest), "maxshape": (None, *rest), "shuffle": True, "compression": "gzip"}
    dataset = group.create_dataset(key, array.shape, array.dtype, **layout)

    def packed(start: int) -> bytes:
        values = np.ascontiguousarray(array[start : start + n_rows]).view(np.uint8).reshape(-1, array.itemsize)
        planes = np.zeros((array.itemsize, n_rows * array[0].size), dtype=np.uint8)  # the last chunk is whole too
        planes[:, : len(values)] = values.T
        return isal_zlib.compress(planes.data, 1)

    starts = range(0, len(array), n_rows)
    for start, chunk in zip(starts, map_ordered(packed, starts, n_jobs=n_jobs), strict=True):
        check()
        dataset.id.write_direct_chunk((start, *[0] * len(rest)), chunk)
    return dataset


def is_packed(element: Any) -> bool:
    """Whether this is a dataset as `write_packed` makes them."""
    if not isinstance(element, h5py.Dataset) or element.chunks is None or element.dtype.kind not in "biuf":
        return False
    settings = element.id.get_create_plist()
    filters = [settings.get_filter(number)[0] for number in range(settings.get_nfilters())]
    return (
        filters == [h5py.h5z.FILTER_SHUFFLE, h5py.h5z.FILTER_DEFLATE]
        and element.chunks[1:] == element.shape[1:]
        and element.id.get_num_chunks() == -(-len(element) // element.chunks[0])
    )


def read_packed(dataset: h5py.Dataset, n_jobs: int | None) -> np.ndarray:
    """The whole array."""
    array, n_rows = np.empty(dataset.shape, dataset.dtype), dataset.chunks[0]

    def unpack(start: int) -> None:
        skipped, chunk = dataset.id.read_direct_chunk((start, *[0] * (array.ndim - 1)))
        try:
            chunk = chunk if skipped & _NOT_DEFLATED else isal_zlib.decompress(chunk, bufsize=CHUNK_BYTES + 1)
        except isal_zlib.error as error:  # type: ignore[misc]
            raise OSError(f"{dataset.name} is damaged ({error})") from None
        values = array[start : start + n_rows].view(np.uint8).reshape(-1, array.itemsize)
        for place, plane in enumerate(np.frombuffer(chunk, np.uint8).reshape(array.itemsize, -1)):
            values[:, place] = plane[: len(values)]

    list(map_ordered(unpack, range(0, len(array), n_rows), n_jobs=n_jobs))
    return array
