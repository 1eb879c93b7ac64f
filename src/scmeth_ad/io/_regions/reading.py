"""Regions from files and tables, and their place among the calls."""

import os
import re
from collections.abc import Iterable
from typing import TypeAlias

import numpy as np
import pandas as pd
from anndata import AnnData

from ..._data import slots
from ..._data.record import settings
from ..._data.selection import has_coordinates
from ..._genome.chromosomes import Genome, natural_order, some_names
from ..._genome.intervals import Intervals
from ..._support.checks import check_choice, whole_number
from ..._support.files import FilePath
from ..._support.forks import check_not_forked
from ..._support.log import logger
from .bed import BLOCKS, read_bed, regions_from_frame
from .gtf import is_gtf, read_features

Regions: TypeAlias = FilePath | pd.DataFrame

_AT_THE_START = ("promoter", "tss")
_ACCESSION = re.compile(r"^(?:NC_|CM)\d{6}")


def read_regions(
    source: Regions,
    *,
    feature: str | None = None,
    upstream: int = 2000,
    downstream: int = 2000,
    gene_type: str | None = None,
) -> pd.DataFrame:
    """Read regions from a BED, GTF or GFF3 file, or check those of a table.

    Parameters
    ----------
    source
        A file, plain or gzip, whose content shows its format; or a DataFrame with `chrom`, `start` and `end`,
        0-based and half-open. A CSV or TSV file whose header names those columns is read like the DataFrame.
    feature
        By default the rows of a BED file or table, and the genes of a GTF or GFF. `"tss"` gives the first base of
        each of those, and `"promoter"` the stretch around it; on the minus strand that is the base with the highest
        position. Any other word picks a GTF's or GFF's rows of that type, such as `"exon"`.
    upstream
        The bases of a promoter that lie before the first base.
    downstream
        The bases of a promoter from the first base on.
    gene_type
        Keep only the genes of this type, such as `"protein_coding"`.

    Returns
    -------
    One row for each region, in the source's order: `chrom`, `start` and `end`, 0-based and half-open; and, where
    the source gives them, `name`, `strand` (`+`, `-` or `.`), `gene_id` and `gene_type`. Where NCBI's GFF3
    gives a chromosome's usual name, `chrom` is that name and `accession` the file's own.

    Examples
    --------
    >>> import pandas as pd
    >>> genes = pd.DataFrame({"chrom": "chr1", "start": [5000, 7000], "end": [6000, 9000], "strand": ["+", "-"]})
    >>> scm.io.read_regions(genes, feature="promoter", upstream=1000, downstream=100)
      chrom  start    end strand
    0  chr1   4000   5100      +
    1  chr1   8900  10000      -
    """
    upstream, downstream = (
        whole_number("upstream", upstream, minimum=0),
        whole_number("downstream", downstream, minimum=0),
    )
    frame = read_rows(source, None if feature in _AT_THE_START else feature)
    frame = frame.drop(columns=list(BLOCKS), errors="ignore")
    if gene_type is not None:
        if "gene_type" not in frame:
            raise ValueError(f"{describe(source)} gives no gene types. Leave out gene_type=.")
        check_choice("gene_type", gene_type, sorted(set(frame["gene_type"]) - {""}))
        frame = frame[frame["gene_type"] == gene_type].reset_index(drop=True)
    if feature in _AT_THE_START:
        if "strand" not in frame or (frame["strand"] == ".").all():
            raise ValueError(f"feature={feature!r} needs strands, and {describe(source)} has none (BED column 6).")
        frame = around_starts(frame, *((0, 1) if feature == "tss" else (upstream, downstream)))
    return frame


def read_rows(source: Regions, feature: str | None = None) -> pd.DataFrame:
    """The source's checked rows, with any exons as text. There is at least one."""
    check_not_forked()
    if isinstance(source, pd.DataFrame):
        frame = regions_from_frame(source)
    elif not isinstance(source, str | os.PathLike):
        raise ValueError(f"Regions must be a BED, GTF or GFF file or a DataFrame, not a {type(source).__name__}.")
    elif is_gtf(source):
        return read_features(source, feature or "gene")
    else:
        frame = read_bed(source)
    if feature not in (None, "gene"):
        raise ValueError(
            f"{describe(source)} is no GTF or GFF, so feature must be 'promoter' or 'tss', not {feature!r}."
        )
    if frame.empty:
        raise ValueError(f"{describe(source)} holds no regions.")
    return frame


def own_regions(data: AnnData | pd.DataFrame) -> pd.DataFrame:
    """The checked rows of a table, which may be empty, or of an AnnData's variables under their names."""
    if isinstance(data, pd.DataFrame):
        return regions_from_frame(data)
    if not isinstance(data, AnnData):
        raise ValueError(f"Expected an AnnData or a DataFrame of regions, not a {type(data).__name__}.")
    settings(data)
    if not (data.n_vars and has_coordinates(data)):
        raise ValueError(
            "This step needs variables with 'chrom', 'start' and 'end' in .var. "
            "Run scm.pp.window_counts, scm.pp.region_counts or scm.pp.variable_regions first."
        )
    return regions_from_frame(data.var[[name for name in (*slots.COORDINATES, "strand") if name in data.var]])


def describe(source: Regions) -> str:
    """The source's name in a message."""
    return "the table" if isinstance(source, pd.DataFrame) else str(source)


def on_minus_strand(frame: pd.DataFrame) -> np.ndarray:
    """A mask of the regions that run from their end to their start."""
    return (frame["strand"] == "-").to_numpy(dtype=bool) if "strand" in frame else np.zeros(len(frame), dtype=bool)


def downstream_distances(regions: Intervals, features: Intervals, minus: np.ndarray) -> np.ndarray:
    """Row for row, from a feature's first base on its strand to a region's nearest base; negative upstream."""
    first = np.where(minus, features.ends - 1, features.starts)
    onward = np.maximum(regions.starts - first, 0) - np.maximum(first - (regions.ends - 1), 0)
    return np.where(minus, -onward, onward)


def around_starts(frame: pd.DataFrame, upstream: int, downstream: int) -> pd.DataFrame:
    """The stretches around the regions' first bases, by strand."""
    minus = on_minus_strand(frame)
    start = np.where(minus, frame["end"] - downstream, frame["start"] - upstream)
    return frame.assign(start=start.clip(0), end=start + upstream + downstream)


def named_as_in(genome: Genome, frame: pd.DataFrame) -> pd.DataFrame:
    """The regions, on their accessions where the genome names its chromosomes by those."""
    if "accession" not in frame:
        return frame
    chrom = frame["chrom"].where(genome.index(frame["accession"]) < 0, frame["accession"])
    return frame.assign(chrom=chrom).drop(columns="accession")


def locate_regions(source: Regions, genome: Genome, *, feature: str | None = None) -> tuple[pd.DataFrame, Intervals]:
    """A user's regions as `read_regions` gives them, and as intervals in the genome, row for row.

    The table spells chromosomes as the genome does. A region on a chromosome that the genome lacks is an empty
    interval; if all are, that is an error.
    """
    frame = named_as_in(genome, read_regions(source, feature=feature))
    numbers = genome.index(frame["chrom"])
    if (numbers < 0).all():
        raise no_shared_chromosome(source, frame["chrom"].unique(), genome.names)
    if len(unknown := frame["chrom"][numbers < 0]):
        logger.info("%d regions lie on chromosomes that the data lack: %s.", len(unknown), some_names(unknown.unique()))
    frame["chrom"] = frame["chrom"].where(numbers < 0, np.array(genome.names, dtype=object)[numbers])
    return frame, Intervals.from_frame(frame, genome)


def no_shared_chromosome(source: Regions, its_names: Iterable[str], names: Iterable[str]) -> ValueError:
    """The error for regions that match no chromosome of the data."""
    theirs, ours = (some_names(sorted(listed, key=natural_order)) for listed in (its_names, names))
    advice = "Check that both are of the same genome assembly."
    if bool(_ACCESSION.search(theirs)) != bool(_ACCESSION.search(ours)):
        advice = (
            "One of them has accessions for names. Use NCBI's GFF3, which names its chromosomes; or rename the "
            "regions' chromosomes, as in scm.io.read_regions(path).replace({'chrom': {'NC_000001.11': 'chr1'}})."
        )
    return ValueError(
        f"No chromosome of {describe(source)} is in the data. It names {theirs}; the data have {ours}. {advice}"
    )
