"""An AnnData from count matrices."""

from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.sparse import csr_matrix, issparse

from .._calls.counting import UNITS, Unit, count_type
from .._data import slots
from .._data.layers import as_counts
from .._data.record import update_settings
from .._genome.chromosomes import some_names
from .._genome.intervals import interval_names
from .._support.checks import check_choice
from ._calls.contexts import normal_context


def from_counts(
    methylated: Any,
    unmethylated: Any,
    *,
    obs: pd.DataFrame | None = None,
    var: pd.DataFrame | None = None,
    context: str = "CG",
    unit: Unit = "reads",
) -> AnnData:
    """Make an AnnData from two cells x regions matrices of counts.

    Steps that work from the counts run on it. If the regions are single sites with coordinates, so do the steps that
    need calls.

    Parameters
    ----------
    methylated
        Methylated counts: an array, a sparse matrix, or a DataFrame with the names of cells and regions.
    unmethylated
        Unmethylated counts, not the coverage. An entry is unobserved where both are 0, or both are NaN.
    obs
        One row for each cell. Tables that name the same cells are matched by name, and others by position.
    var
        One row for each region, with `chrom`, `start` and `end` (0-based, half-open) if they are known.
    context
        The cytosine context that was counted.
    unit
        Whether the matrices count reads or sites.

    Returns
    -------
    A new AnnData with the two count layers, and `n_methylated`, `n_unmethylated` and `mean_methylation` in `.obs`,
    summed over the regions, unless `obs` has them.

    Examples
    --------
    >>> adata = scm.io.from_counts([[3, 0], [1, 2]], [[1, 0], [1, 0]])
    >>> scm.pp.rates(adata)
    >>> adata.X.round(2)
    array([[0.67,  nan],
           [0.5 , 0.75]], dtype=float32)
    """
    check_choice("unit", unit, UNITS)
    given = [m if issparse(m) or isinstance(m, pd.DataFrame) else np.asarray(m) for m in (methylated, unmethylated)]
    if given[0].ndim != 2 or given[0].shape != given[1].shape:
        raise ValueError(
            f"Both matrices must be cells x regions; their shapes are {given[0].shape} and {given[1].shape}."
        )
    obs, given = _annotations("obs", 0, obs, given)
    var, given = _annotations("var", 1, var, given)
    layers = _layers(given)
    if all(name in var for name in slots.COORDINATES):
        var = _with_coordinates(var)
    obs.index, var.index = obs.index.astype(str), var.index.astype(str)
    n_methylated, n_unmethylated = (np.asarray(layer.sum(axis=1, dtype=np.int64)).ravel() for layer in layers)
    n_reads = n_methylated + n_unmethylated
    level = n_methylated / np.where(n_reads > 0, n_reads, np.nan)
    metrics = {slots.N_METHYLATED: n_methylated, slots.N_UNMETHYLATED: n_unmethylated, slots.MEAN_METHYLATION: level}
    obs = obs.assign(**{name: values for name, values in metrics.items() if name not in obs})
    adata = AnnData(obs=obs, var=var, layers={slots.METHYLATED: layers[0], slots.UNMETHYLATED: layers[1]})
    update_settings(adata, {slots.CONTEXT: normal_context(context), slots.UNIT: unit})
    return adata


def _is_named(index: pd.Index) -> bool:
    return not index.equals(pd.RangeIndex(len(index)))


def _annotations(name: str, axis: int, given: Any, matrices: list[Any]) -> tuple[pd.DataFrame, list[Any]]:
    """`obs` or `var`, and the matrices with their rows or columns in its order."""
    length = matrices[0].shape[axis]
    frame = pd.DataFrame(index=pd.RangeIndex(length)) if given is None else pd.DataFrame(given).copy()
    if len(frame) != length:
        raise ValueError(f"{name} has {len(frame):,} rows, but the cells x regions matrices are {matrices[0].shape}.")
    ordered = []
    for matrix in matrices:
        if isinstance(matrix, pd.DataFrame) and _is_named(matrix.axes[axis]):
            names = matrix.axes[axis].astype(str)
            if not _is_named(frame.index):
                frame.index = names
            wanted = frame.index.astype(str)
            if not names.equals(wanted):
                if not names.is_unique or set(names) != set(wanted):
                    raise ValueError(
                        f"The tables disagree on the names in {name}: {some_names(set(names) ^ set(wanted))}. "
                        "Give them the same distinct names, or pass plain arrays to match by position."
                    )
                matrix = matrix.take(names.get_indexer(wanted), axis=axis)
        ordered.append(matrix)
    return frame, ordered


def _layers(matrices: list[Any]) -> list[csr_matrix]:
    arrays = [m.to_numpy(dtype=float, na_value=np.nan) if isinstance(m, pd.DataFrame) else m for m in matrices]
    if all(isinstance(array, np.ndarray) and array.dtype.kind == "f" for array in arrays):
        unobserved = np.isnan(arrays[0]) & np.isnan(arrays[1])
        arrays = [np.where(unobserved, 0, array) for array in arrays]
    layers = [
        as_counts(array, name) for array, name in zip(arrays, (slots.METHYLATED, slots.UNMETHYLATED), strict=True)
    ]
    dtype = count_type(sum(int(layer.data.max(initial=0)) for layer in layers))
    return [layer.astype(dtype) for layer in layers]


def _with_coordinates(var: pd.DataFrame) -> pd.DataFrame:
    start, end = (pd.to_numeric(var[name], errors="coerce").to_numpy(dtype=float) for name in ("start", "end"))
    valid = (start >= 0) & (end > start) & (start == start.round()) & (end == end.round()) & var["chrom"].notna()
    if not valid.all():
        raise ValueError(
            f"var row {var.index[~valid][0]!r} is no interval. Coordinates are 0-based and half-open, as in BED: "
            "a single site at 1-based position p has start p - 1 and end p."
        )
    chrom = pd.Categorical(var["chrom"].astype(str))
    var = var.assign(chrom=chrom, start=start.astype(np.int64), end=end.astype(np.int64))
    return var if _is_named(var.index) else var.set_axis(interval_names(var))
