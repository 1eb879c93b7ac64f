"""Counts in sliding windows."""

from anndata import AnnData

from .._calls.counting import UNITS, Unit, cells_per_region, count_regions, possible_windows
from .._data import slots
from .._data.calls import get_calls
from .._data.record import record_step
from .._data.variables import count_layers_for, replace_variables
from .._genome.chromosomes import MAX_LENGTH
from .._support.checks import check_choice, whole_number
from .._support.docstrings import documented


@documented
def window_counts(
    adata: AnnData,
    *,
    size: int = 3000,
    step: int = 600,
    unit: Unit = "reads",
    min_cells: int = 1,
    n_jobs: int | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Make sliding windows the variables, and count each cell's calls in them.

    The windows are `[k * step, k * step + size)` for k >= 0 on each chromosome. The defaults are those of
    Smallwood et al. 2014 (doi:10.1038/nmeth.3035). What described the old variables is dropped.

    Parameters
    ----------
    adata
        Cells with calls.
    size
        A window's width in bases.
    step
        The distance between the starts of windows. For bins that do not overlap, set it to `size`.
    unit
        `"reads"` counts every read. `"sites"` counts each covered site once, by the majority of its reads, and
        drops ties.
    min_cells
        Keep the windows that at least this many cells cover.
    $n_jobs
    $copy

    Returns
    -------
    Writes `var["chrom"]`, `["start"]` and `["end"]`, and `layers["methylated"]` and `["unmethylated"]`: sparse
    integer counts, which are Dask arrays if the calls are in a store.

    Examples
    --------
    >>> adata = scm.datasets.simulate()
    >>> scm.pp.window_counts(adata, size=2000, step=1000)
    >>> set(adata.var["end"] - adata.var["start"])
    {2000}
    """
    size, step = whole_number("size", size, maximum=MAX_LENGTH), whole_number("step", step, maximum=MAX_LENGTH)
    min_cells = whole_number("min_cells", min_cells)
    check_choice("unit", unit, UNITS)
    calls = get_calls(adata)
    windows = possible_windows(calls, size, step, n_jobs=n_jobs)
    if calls.on_disk:
        if min_cells > 1 or unit == "sites":
            windows = windows[cells_per_region(calls, windows, unit, n_jobs=n_jobs) >= min_cells]
        layers = count_layers_for(calls, windows, unit)
    else:
        methylated, unmethylated, kept = count_regions(calls, windows, unit, min_cells=min_cells, n_jobs=n_jobs)
        windows, layers = windows[kept], {slots.METHYLATED: methylated, slots.UNMETHYLATED: unmethylated}
    if not len(windows):
        raise ValueError(
            f"No window is covered by min_cells={min_cells} of the {adata.n_obs:,} cells, which have "
            f"{calls.n_calls:,} calls. Lower min_cells or raise size."
        )
    result = replace_variables(adata, calls, windows.to_frame(calls.genome), layers, unit=unit, copy=copy)
    record_step(result, "window_counts", size=size, step=step, unit=unit, min_cells=min_cells, n_windows=len(windows))
    return result if copy else None
