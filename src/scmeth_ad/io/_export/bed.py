"""Regions as a BED file."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
from anndata import AnnData
from isal import igzip

from ..._data.selection import MaskVar, variable_mask
from ..._genome.chromosomes import some_names
from ..._genome.intervals import genomic_order, interval_names
from ..._support.files import FilePath, written_whole
from .._regions import own_regions
from .._text import as_text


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
    >>> scm.io.write_bed(adata, "variable.bed", mask_var="highly_variable")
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
    text = tab_separated(bed[genomic_order(regions)] if sort else bed)
    with written_whole(path) as temporary:
        temporary.write_bytes(igzip.compress(text, mtime=0) if Path(path).suffix == ".gz" else text)


def _field(values: pd.Series) -> pl.Series:
    if isinstance(values.dtype, np.dtype) and values.dtype.kind in "iuf":
        return pl.Series(values.to_numpy(), nan_to_null=True)
    return as_text(values).str.replace_all(r"\s", "_").replace("", None)


def tab_separated(table: pl.DataFrame) -> bytes:
    """Rows without a header or quotes."""
    return table.write_csv(separator="\t", include_header=False, quote_style="never", null_value=".").encode()
