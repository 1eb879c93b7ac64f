"""Regions and pooled calls, for genome browsers and other tools."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
import polars as pl
from anndata import AnnData
from isal import igzip

from .._calls.base import Calls
from .._calls.counting import UNITS, Unit
from .._calls.pooling import calls_of, pool_stripe
from .._calls.stripes import Stripe, map_stripes
from .._data.calls import get_calls
from .._data.groups import group_rows
from .._data.selection import MaskVar, variable_mask
from .._genome.chromosomes import MAX_LENGTH, some_names, split_keys
from .._genome.intervals import genomic_order, interval_names
from .._support.checks import check_choice, whole_number
from .._support.files import FilePath, written_whole
from .._support.log import warn
from ._bigwig import bin_stripe, chromosomes, whole_bins, write_track
from ._group_files import group_paths, written_together
from ._regions import own_regions
from ._text import as_text


def write_bed(
    data: AnnData | pd.DataFrame,
    path: FilePath,
    *,
    mask_var: MaskVar = None,
    columns: str | Sequence[str] = (),
    sort: bool = False,
) -> None:
    """Write the variables, or a table of regions such as DMRs, as a plain BED file without a header.

    The columns are chrom, start, end and name; then a score of 0 and the strand, if there are strands or further
    columns. White space in a value becomes `_`, and a missing value `.`. The file is written whole or not at all.

    Parameters
    ----------
    data
        An AnnData with variables, or a DataFrame with `chrom`, `start` and `end`.
    path
        The file to write or replace. A name that ends in `.gz` makes it plain gzip, which tabix cannot index.
    mask_var
        Write only these variables: a mask, or the name of one in `.var` such as `"highly_variable"`.
    columns
        Columns of `.var` or of the table to write after the sixth.
    sort
        Put the rows in genomic order. By default they keep theirs.

    Examples
    --------
    >>> adata = scm.datasets.simulate()
    >>> scm.pp.window_counts(adata)
    >>> scm.pp.highly_variable_sites(adata, n_top=100)
    >>> scm.io.write_bed(adata, getfixture("tmp_path") / "variable.bed", mask_var="highly_variable")
    """
    regions = own_regions(data)
    table = data.var if isinstance(data, AnnData) else data
    extras = [columns] if isinstance(columns, str) else list(columns)
    if missing := [name for name in extras if name not in table]:
        raise KeyError(f"The regions have no column {missing[0]!r}. They have: {some_names(table.columns, 30)}.")
    if mask_var is not None:
        if not isinstance(data, AnnData):
            raise ValueError("mask_var is for an AnnData. Pass only the wanted rows of a table.")
        rows = np.flatnonzero(variable_mask(data, mask_var))
        regions, table = regions.iloc[rows], table.iloc[rows]
    fields = [regions["chrom"], regions["start"], regions["end"]]
    fields.append(regions["name"] if "name" in regions else interval_names(regions).to_series())
    if extras or "strand" in regions:
        fields += [pd.Series(0, regions.index), regions.get("strand", pd.Series(".", regions.index))]
    bed = pl.DataFrame({str(n): _field(values) for n, values in enumerate([*fields, *(table[e] for e in extras)])})
    text = _tab_separated(bed[genomic_order(regions)] if sort else bed)
    with written_whole(path) as temporary:
        temporary.write_bytes(igzip.compress(text, mtime=0) if Path(path).suffix == ".gz" else text)


def _field(values: pd.Series) -> pl.Series:
    if isinstance(values.dtype, np.dtype) and values.dtype.kind in "iuf":
        return pl.Series(values.to_numpy(), nan_to_null=True)
    return as_text(values).str.replace_all(r"\s", "_").replace("", None)


def _tab_separated(table: pl.DataFrame) -> bytes:
    return table.write_csv(separator="\t", include_header=False, quote_style="never", null_value=".").encode()


def write_coverage(
    adata: AnnData, folder: FilePath, *, groupby: str | None = None, unit: Unit = "reads", n_jobs: int | None = None
) -> dict[str, Path]:
    """Write each group's pooled calls as a Bismark coverage file, which bulk tools such as bsseq and methylKit read.

    A row holds the chromosome, the 1-based position twice, the methylated percentage, and the methylated and
    unmethylated counts. Either all files are written, or none is touched.

    Parameters
    ----------
    adata
        Cells with calls.
    folder
        Where to write `<groupby>_<group>.cov.gz`. It is made if need be, and files of those names are replaced.
    groupby
        The column of `.obs` that holds the groups. Cells without a label are left out. By default all cells go
        into `all_cells.cov.gz`.
    unit
        `"reads"` adds reads. `"sites"` gives each cell one vote at a site, by the majority of its reads.
    n_jobs
        Threads; by default all usable cores.

    Returns
    -------
    The file of each group. In its name, characters other than letters, digits and `_.+-` become `_`, and names
    that would then be the same get `-2`, `-3` and so on.

    Examples
    --------
    >>> files = scm.io.write_coverage(scm.datasets.simulate(), getfixture("tmp_path"), groupby="cell_type")
    >>> files["type_0"].name
    'cell_type_type_0.cov.gz'
    """
    check_choice("unit", unit, UNITS)
    calls, groups = get_calls(adata), group_rows(adata, groupby)
    paths = group_paths(folder, groupby, groups, ".cov.gz")
    with written_together(paths) as temporary:
        for group, rows in groups.items():
            task, label = partial(_coverage_text, unit), f"Writing {paths[group].name}"
            with temporary[group].open("wb") as file, igzip.IGzipFile("", "wb", 1, file, mtime=0) as compressed:
                for text in map_stripes(task, calls_of(calls, rows), n_jobs=n_jobs, progress=label):
                    compressed.write(text)
    return paths


def _coverage_text(unit: Unit, stripe: Stripe) -> bytes:
    pool = pool_stripe(unit, stripe)
    chrom, position = split_keys(pool.keys)
    names = pl.Series(stripe.calls.genome.names, dtype=pl.String).gather(chrom)
    percent = (100 * pool.methylated / (pool.methylated + pool.unmethylated)).round(6)
    fields = names, position + 1, position + 1, percent, pool.methylated, pool.unmethylated
    return _tab_separated(pl.DataFrame({str(place): values for place, values in enumerate(fields)}))


def write_bigwig(
    adata: AnnData,
    folder: FilePath,
    *,
    groupby: str | None = None,
    value: Literal["rate", "coverage"] = "rate",
    bin_size: int = 1,
    min_coverage: int = 1,
    unit: Unit = "reads",
    chrom_sizes: FilePath | Mapping[str, int] | None = None,
    n_jobs: int | None = None,
) -> dict[str, Path]:
    """Write each group's pooled methylation as a bigWig track. Where a group has no call, its track has no value.

    Either all files are written, or none is touched.

    Parameters
    ----------
    adata
        Cells with calls.
    folder
        Where to write `<groupby>_<group>.bw`. It is made if need be, and files of those names are replaced.
    groupby
        The column of `.obs` that holds the groups. Cells without a label are left out. By default all cells go
        into `all_cells.bw`.
    value
        `"rate"` is the methylated count over the total, from 0 to 1. `"coverage"` is the total, in `.coverage.bw`.
    bin_size
        Pool the sites in bins of so many bases. By default each site has its own value.
    min_coverage
        Leave out the sites or bins with a lower total count.
    unit
        `"reads"` adds reads. `"sites"` gives each cell one vote at a site, by the majority of its reads.
    chrom_sizes
        The chromosomes' lengths: a mapping, or a `.chrom.sizes` or `.fai` file. The tracks then spell names as it
        does. By default a chromosome ends with the last bin that any cell covers.
    n_jobs
        Threads; by default all usable cores.

    Returns
    -------
    The file of each group, named as by :func:`write_coverage`. A group with nothing to write gets a warning and no
    file, because a bigWig file cannot be empty.

    Examples
    --------
    >>> files = scm.io.write_bigwig(scm.datasets.simulate(), getfixture("tmp_path"), groupby="cell_type", bin_size=500)
    >>> files["type_0"].name
    'cell_type_type_0.bw'
    """
    check_choice("value", value, ("rate", "coverage"))
    check_choice("unit", unit, UNITS)
    bin_size = whole_number("bin_size", bin_size, maximum=MAX_LENGTH)
    min_coverage = whole_number("min_coverage", min_coverage)
    calls, groups = get_calls(adata), group_rows(adata, groupby)
    chroms = chromosomes(calls, chrom_sizes, bin_size, n_jobs)
    paths = group_paths(folder, groupby, groups, ".bw" if value == "rate" else ".coverage.bw")

    def values(of_group: Calls, label: str) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        stripes = map_stripes(partial(bin_stripe, unit, bin_size), of_group, n_jobs=n_jobs, progress=label)
        for bins in whole_bins(stripes):
            keys, methylated, total = bins[:, bins[2] >= min_coverage]
            yield keys, methylated / total if value == "rate" else total.astype(float)

    written = {}
    with written_together(paths) as temporary:
        for group, rows in groups.items():
            parts = values(calls_of(calls, rows), f"Writing {paths[group].name}")
            if write_track(temporary[group], chroms, bin_size, parts):
                written[group] = paths[group]
        if not written:
            raise ValueError(
                f"No group has a site or bin with min_coverage={min_coverage}. Lower it or raise bin_size."
            )
    if empty := [group for group in groups if group not in written]:
        warn(f"No track was written for {some_names(empty)}: no site or bin has min_coverage={min_coverage}.")
    return written
