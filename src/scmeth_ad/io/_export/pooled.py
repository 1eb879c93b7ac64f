"""Each group's pooled calls, as coverage files and tracks."""

import struct
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np
import polars as pl
from anndata import AnnData
from isal import isal_zlib

from ..._calls.base import Calls
from ..._calls.counting import UNITS, Unit
from ..._calls.pooling import calls_of, pool_stripe
from ..._calls.stripes import Stripe, map_stripes
from ..._data.calls import get_calls
from ..._data.groups import group_rows
from ..._genome.chromosomes import MAX_LENGTH, some_names, split_keys
from ..._support.checks import check_choice, whole_number
from ..._support.docstrings import documented
from ..._support.files import FilePath
from ..._support.log import warn
from .bed import tab_separated
from .bigwig import bin_stripe, chromosomes, whole_bins, write_track
from .group_files import group_files


@documented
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
        Where to write `<groupby>_<group>.cov.gz`. It is made if need be. Files of those names are replaced,
        and those that an earlier call wrote with them, for groups that are now gone, are removed.
    groupby
        The column of `.obs` that holds the groups. Cells without a label are left out. By default all cells go
        into `all_cells.cov.gz`.
    unit
        `"reads"` adds reads. `"sites"` gives each cell one vote at a site, by the majority of its reads.
    $n_jobs

    Returns
    -------
    The file of each group. In its name, characters other than letters, digits and `_.+-` become `_`, and names
    that would then be the same get `-2`, `-3` and so on.

    Examples
    --------
    >>> files = scm.io.write_coverage(scm.datasets.simulate(), "tracks", groupby="cell_type")
    >>> files["type_0"].name
    'cell_type_type_0.cov.gz'
    """
    check_choice("unit", unit, UNITS)
    calls, groups = get_calls(adata), group_rows(adata, groupby)
    with group_files(adata, folder, groupby, groups, ".cov.gz") as files:
        for group, rows in groups.items():
            task, label = partial(_coverage_text, unit), f"Writing {files.paths[group].name}"
            texts = map_stripes(task, calls_of(calls, rows), n_jobs=n_jobs, progress=label)
            _write_gzip(files.temporary(group), files.mark(group), texts)
    return files.paths


def _write_gzip(path: Path, comment: bytes, texts: Iterable[bytes]) -> None:
    """By RFC 1952, because Python's writers cannot put a comment in the header."""
    compressor, checksum, length = isal_zlib.compressobj(1, wbits=-15), 0, 0
    with path.open("wb") as file:
        file.write(b"\x1f\x8b\x08\x10\0\0\0\0\0\xff" + comment + b"\0")
        for text in texts:
            file.write(compressor.compress(text))
            checksum, length = isal_zlib.crc32(text, checksum), length + len(text)
        file.write(compressor.flush() + struct.pack("<II", checksum, length % 2**32))


def _coverage_text(unit: Unit, stripe: Stripe) -> bytes:
    pool = pool_stripe(unit, stripe)
    chrom, position = split_keys(pool.keys)
    names = pl.Series(stripe.calls.genome.names, dtype=pl.String).gather(chrom)
    percent = (100 * pool.methylated / (pool.methylated + pool.unmethylated)).round(6)
    fields = names, position + 1, position + 1, percent, pool.methylated, pool.unmethylated
    return tab_separated(pl.DataFrame({str(place): values for place, values in enumerate(fields)}))


@documented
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
        Where to write `<groupby>_<group>.bw`. It is made if need be. Files of those names are replaced,
        and those that an earlier call wrote with them, for groups that are now gone, are removed.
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
    $n_jobs

    Returns
    -------
    The file of each group, named as by :func:`write_coverage`. A group with nothing to write gets a warning and no
    file, because a bigWig file cannot be empty.

    Examples
    --------
    >>> files = scm.io.write_bigwig(scm.datasets.simulate(), "tracks", groupby="cell_type", bin_size=500)
    >>> files["type_0"].name
    'cell_type_type_0.bw'
    """
    check_choice("value", value, ("rate", "coverage"))
    check_choice("unit", unit, UNITS)
    bin_size = whole_number("bin_size", bin_size, maximum=MAX_LENGTH)
    min_coverage = whole_number("min_coverage", min_coverage)
    calls, groups = get_calls(adata), group_rows(adata, groupby)
    chroms = chromosomes(calls, chrom_sizes, bin_size, n_jobs)

    def values(of_group: Calls, label: str) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        stripes = map_stripes(partial(bin_stripe, unit, bin_size), of_group, n_jobs=n_jobs, progress=label)
        for bins in whole_bins(stripes):
            keys, methylated, total = bins[:, bins[2] >= min_coverage]
            yield keys, methylated / total if value == "rate" else total.astype(float)

    written = {}
    with group_files(adata, folder, groupby, groups, ".bw" if value == "rate" else ".coverage.bw") as files:
        for group, rows in groups.items():
            parts = values(calls_of(calls, rows), f"Writing {files.paths[group].name}")
            if write_track(files.temporary(group), files.mark(group), chroms, bin_size, parts):
                written[group] = files.paths[group]
            else:
                files.leave_out(group)
        if not written:
            raise ValueError(
                f"No group has a site or bin with min_coverage={min_coverage}. Lower it or raise bin_size."
            )
    if empty := [group for group in groups if group not in written]:
        warn(f"No track was written for {some_names(empty)}: no site or bin has min_coverage={min_coverage}.")
    return written
