"""Counts in regions that the user gives."""

import pandas as pd
from anndata import AnnData

from .._calls.counting import UNITS, Unit
from .._data.calls import get_calls
from .._data.record import record_step
from .._data.variables import count_layers_for, replace_variables
from .._genome.chromosomes import Genome, natural_order
from .._genome.intervals import interval_names
from .._support.checks import check_choice
from .._support.docstrings import documented
from ..io._regions import Regions, describe, locate_regions


@documented
def region_counts(
    adata: AnnData,
    regions: Regions,
    *,
    feature: str | None = None,
    unit: Unit = "reads",
    n_jobs: int | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Make given regions the variables, and count each cell's calls in them.

    There is one variable for each region, in their order, even where they repeat, overlap or have no calls.
    What described the old variables is dropped.

    Parameters
    ----------
    adata
        Cells with calls.
    regions
        A BED, GTF or GFF3 file, or a DataFrame with `chrom`, `start` and `end`, 0-based and half-open.
        `chr1` and `1` match.
    feature
        What to take from the file, such as `"promoter"`; by default a BED's rows or a GTF's genes. For promoters of
        another width or genes of one type, pass the result of :func:`scmeth_ad.io.read_regions` as `regions`.
    unit
        `"reads"` counts every read. `"sites"` counts each covered site once, by the majority of its reads, and
        drops ties.
    $n_jobs
    $copy

    Returns
    -------
    Writes `var["chrom"]`, `["start"]`, `["end"]` and what else :func:`scmeth_ad.io.read_regions` gives, and
    `layers["methylated"]` and `["unmethylated"]`: sparse integer counts, which are Dask arrays if the calls are in a
    store. Variables are named as the regions are, or else like `chr1:600-3600`; repeats get `-1`, `-2` and so on.

    Examples
    --------
    >>> import pandas as pd
    >>> adata = scm.datasets.simulate()
    >>> scm.pp.region_counts(adata, pd.DataFrame({"chrom": "1", "start": [5000, 0], "end": [9000, 8000]}))
    >>> list(adata.var_names)
    ['chr1:5000-9000', 'chr1:0-8000']
    """
    check_choice("unit", unit, UNITS)
    calls = get_calls(adata)
    frame, intervals = locate_regions(regions, calls.genome, feature=feature)
    if (frame["start"] == frame["end"]).all():
        raise ValueError(
            f"Every region of {describe(regions)} ends where it starts, and so holds no base. "
            "A single site at 1-based position p has start p - 1 and end p."
        )
    layers = count_layers_for(calls, intervals, unit, n_jobs=n_jobs)
    result = replace_variables(adata, calls, _as_variables(frame, calls.genome), layers, unit=unit, copy=copy)
    file = None if isinstance(regions, pd.DataFrame) else str(regions)
    record_step(result, "region_counts", regions=file, feature=feature, unit=unit)
    return result if copy else None


def _as_variables(frame: pd.DataFrame, genome: Genome) -> pd.DataFrame:
    names = pd.Index(frame["name"].to_numpy(), dtype=str) if "name" in frame else interval_names(frame)
    chroms = pd.Index(sorted({*genome.names, *frame["chrom"].unique()}, key=natural_order), dtype=str)
    texts = {name: pd.Categorical(frame[name]) for name in ("strand", "gene_type") if name in frame}
    var = frame.assign(chrom=pd.Categorical(frame["chrom"], chroms), **texts)
    return var.set_axis(_distinct(names))


def _distinct(names: pd.Index) -> pd.Index:
    """The first of equal names stays; the others get the lowest suffixes that are free."""
    result, taken = names.tolist(), set(names)
    suffixes: dict[str, int] = {}
    for place in names.duplicated().nonzero()[0]:
        name = result[place]
        while result[place] in taken:
            suffixes[name] = suffixes.get(name, 0) + 1
            result[place] = f"{name}-{suffixes[name]}"
        taken.add(result[place])
    return pd.Index(result, dtype=str)
