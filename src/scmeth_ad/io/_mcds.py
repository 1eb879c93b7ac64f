"""The region counts of ALLCools' MCDS: Zarr or netCDF, with an array of cells x regions x mc_type x count_type."""

import glob
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np
import pandas as pd
import zarr
from anndata import AnnData
from scipy.sparse import csr_matrix, vstack

from .._calls.counting import count_type
from .._genome.chromosomes import some_names
from .._support.files import FilePath
from .._support.log import warn
from .._support.memory import require_memory
from ._calls.amethyst import is_hdf5
from ._calls.contexts import context_of_motif, normal_context
from ._calls.options import Options
from ._counts import from_counts
from ._sheets import add_sample_sheet
from ._text import FileFault, naming_faults

_WHOLE_CONTEXTS = {"CG": "[HW]?CGN*", "CH": "H?CHN*|HCYN*", "CHG": "H?CHGN*", "CHH": "H?CHHN*", "GC": "GC[HY]N*"}
"""The values of `mc_type` that stand for all of a context."""
_BLOCK_ENTRIES = 2**24
_BYTES_PER_ENTRY = 48  # two sparse layers: in blocks, stacked, and in the AnnData


class _Counts(NamedTuple):
    mc_type: str
    cells: np.ndarray
    var: pd.DataFrame
    blocks: list[list[csr_matrix]]


def read_mcds(
    path: FilePath | Iterable[FilePath],
    regions: str | None = None,
    context: str = "CG",
    *,
    sample_sheet: FilePath | pd.DataFrame | None = None,
) -> AnnData:
    """Read the counts in regions from a data set of ALLCools.

    An MCDS holds no calls at single sites, so the result is like that of :func:`~scmeth_ad.io.from_counts`.

    Parameters
    ----------
    path
        What `allcools generate-dataset` or the older `generate-mcds` wrote, in Zarr or netCDF; or a pattern or list of
        those with the same regions and other cells.
    regions
        The name of a set of regions in it, such as `"chrom100k"` or `"geneslop2k"`. It may be left out if only one
        set has counts.
    context
        `"CG"`, `"CH"`, `"CHG"`, `"CHH"` or `"GC"`; or one of its own values of `mc_type`, such as `"CAN"`.
    sample_sheet
        A CSV or TSV file or a DataFrame with a row for each cell, for `add_sample_sheet`.

    Returns
    -------
    A new AnnData of cells x regions with the layers `methylated` and `unmethylated`, which count reads of both strands;
    `chrom`, `start` and `end` in `.var`; and `n_methylated`, `n_unmethylated` and `mean_methylation` in `.obs`, summed
    over the regions. Regions on spike-ins are left out.

    Examples
    --------
    >>> adata = scm.io.read_mcds("brain.mcds", "chrom100k", context="CH")  # doctest: +SKIP
    """
    files, parts = _listed(path), []
    for file in files:
        with naming_faults(file), _opened(file, regions) as (group, name):
            parts.append(part := _read_counts(group, name, context))
            if part.mc_type != parts[0].mc_type or not part.var.equals(parts[0].var):
                raise FileFault(f"its regions or its mc_type differ from those of {files[0]}. Read them separately.")
    cells = pd.Index(np.concatenate([part.cells for part in parts]), dtype=str)
    if cells.has_duplicates:
        twice = some_names(cells[cells.duplicated()].unique())
        raise ValueError(f"Cell names repeat in {some_names(files)}: {twice}. Read them separately.")
    layers = [vstack([block[n] for part in parts for block in part.blocks], format="csr") for n in (0, 1)]
    adata = from_counts(
        *layers, obs=pd.DataFrame(index=cells), var=parts[0].var, context=context_of_motif(parts[0].mc_type)
    )
    if sample_sheet is not None:
        add_sample_sheet(adata, sample_sheet)
    return adata


def _listed(given: FilePath | Iterable[FilePath]) -> list[Path]:
    if not isinstance(given, str | os.PathLike):
        found = [file for part in given for file in _listed(part)]
    elif (path := Path(given).expanduser()).exists():
        found = [path]
    else:
        found = [Path(match) for match in sorted(glob.glob(str(path)))]  # noqa: PTH207
    if not found:
        raise FileNotFoundError(f"There is no MCDS at {given}.")
    return found


@contextmanager
def _opened(path: Path, regions: str | None) -> Iterator[tuple[Any, str]]:
    """The group that holds the regions' arrays, and the regions' name."""
    try:
        if is_hdf5(path):
            with h5py.File(path, "r") as file:
                yield file, _chosen([name.removesuffix("_da") for name in file if name.endswith("_da")], regions)
        else:
            arrays = [*path.glob("*_da"), *path.glob("*/*_da")]
            folders = {array.name.removesuffix("_da"): array.parent for array in arrays}
            name = _chosen(sorted(folders), regions)
            yield zarr.open_group(folders[name], mode="r", use_consolidated=False), name
    except (OSError, KeyError, RuntimeError) as error:
        raise FileFault(f"the MCDS is incomplete or damaged ({error}). Copy or write it again.") from None


def _chosen(names: Sequence[str], regions: str | None) -> str:
    if not names:
        raise FileFault("this is no MCDS with counts. ALLCools writes those for the quantifier 'count'.")
    if regions is None and len(names) == 1:
        return names[0]
    if regions is None or regions not in names:
        fault = "it has several sets of regions" if regions is None else f"it has no counts in {regions!r}"
        raise FileFault(f"{fault}. Pass one of these as regions=: {some_names(names, 20)}.")
    return regions


def _labels(array: Any) -> np.ndarray:
    return np.array([label.decode() if isinstance(label, bytes) else str(label) for label in array[:].tolist()])


def _dimensions(array: Any) -> list[str]:
    if isinstance(array, h5py.Dataset):
        return [scales[0].name.lstrip("/") for scales in array.dims]
    return list(array.attrs.get("_ARRAY_DIMENSIONS") or array.metadata.dimension_names)


def _mc_type(labels: Sequence[str], context: str) -> str:
    if context in labels:
        return context
    whole = []
    with suppress(ValueError):  # a motif that it lacks
        whole = [label for label in labels if re.fullmatch(_WHOLE_CONTEXTS[normal_context(context)], label)]
    if len(whole) != 1:
        raise FileFault(
            f"{'several' if whole else 'none'} of its values of mc_type stand for {context}. Pass one of these as "
            f"context=: {some_names(sorted(labels), 20)}."
        )
    return whole[0]


def _regions(group: Any, name: str) -> pd.DataFrame:
    var = pd.DataFrame(index=pd.Index(_labels(group[name]), dtype=str))
    if f"{name}_chrom" in group:
        stem = f"{name}_bin" if f"{name}_bin_start" in group else name
        var["chrom"] = _labels(group[f"{name}_chrom"])
        var["start"], var["end"] = group[f"{stem}_start"][:], group[f"{stem}_end"][:]
    return var


def _read_counts(group: Any, name: str, context: str) -> _Counts:
    array = group[f"{name}_da"]
    dimensions = _dimensions(array)
    others = [dimension for dimension in dimensions if dimension not in (name, "mc_type", "count_type", "strand_type")]
    if len(others) != 1 or not {name, "mc_type", "count_type"} <= set(dimensions):
        raise FileFault(f"{name}_da has the dimensions {dimensions}, and not cell, {name}, mc_type and count_type.")
    # Without a fill value, no chunk is left out for being empty.
    if isinstance(array, zarr.Array) and array.fill_value is None and array.nchunks_initialized < array.nchunks:
        raise OSError(f"chunks of {name}_da are missing")
    mc_types = _labels(group["mc_type"]).tolist()
    mc_type, cells, var = _mc_type(mc_types, context), _labels(group[others[0]]), _regions(group, name)
    kept = var["chrom"].map(Options().keeps).to_numpy(bool) if "chrom" in var else np.ones(len(var), bool)
    places = dict(zip(_labels(group["count_type"]), range(2), strict=False))
    axes = [dimension for dimension in dimensions if dimension != "mc_type"]
    order = [axes.index(axis) for axis in ("count_type", others[0], name, "strand_type") if axis in axes]
    step = max(1, _BLOCK_ENTRIES // max(1, len(var)))
    chunk = (array.chunks or array.shape)[dimensions.index(others[0])]
    step = step // chunk * chunk or step
    blocks, n_clipped = [], 0
    for start in range(0, len(cells), step):
        chosen = {others[0]: slice(start, start + step), "mc_type": mc_types.index(mc_type)}
        values = array[tuple(chosen.get(dimension, slice(None)) for dimension in dimensions)].transpose(order)
        if values.dtype.kind in "iu":
            n_clipped += int(np.count_nonzero(values[places["cov"]] == np.iinfo(values.dtype).max))
        if "strand_type" in axes:
            values = values.sum(axis=-1)
        blocks.append(_layers(values[places["mc"]][:, kept], values[places["cov"]][:, kept]))
        if not start:
            n_entries = max(layer.nnz for layer in blocks[0]) * len(cells) / blocks[0][0].shape[0]
            require_memory(_BYTES_PER_ENTRY * n_entries, f"The counts in {name}", "Read fewer cells, or wider regions.")
    if n_clipped:
        warn(
            f"{n_clipped:,} counts in {name} are the largest that {array.dtype} holds, so ALLCools may have clipped "
            "them. Their rates can be too high; count again with a wider type."
        )
    return _Counts(mc_type, cells, var[kept], blocks)


def _layers(methylated: np.ndarray, coverage: np.ndarray) -> list[csr_matrix]:
    if methylated.dtype.kind == "f":  # joining data sets in xarray leaves NaN
        methylated, coverage = np.nan_to_num(methylated), np.nan_to_num(coverage)
    if (methylated > coverage).any():
        raise FileFault("a count of methylated reads is above its coverage.")
    dtype = methylated.dtype if methylated.dtype.kind == "f" else count_type(int(coverage.max(initial=0)))
    return [csr_matrix(counts.astype(dtype)) for counts in (methylated, coverage - methylated)]
