"""Reading the calls of cells from the files that methylation callers write."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import pandas as pd
from anndata import AnnData

from .._calls.cell import CellCalls, CellSource
from .._data import slots
from .._data.building import Reading, read_together
from .._data.calls import get_calls
from .._data.reading import record_reading
from .._genome.chromosomes import Genome, Names, matches, some_names
from .._support.files import FilePath
from .._support.log import warn
from .._support.parallel import n_threads
from ._calls.methscan import methscan_chunk
from ._calls.names import FileName
from ._calls.options import Options
from ._calls.plausibility import check_shared_chromosomes, check_shared_sites
from ._calls.reference import cpg_starts
from ._calls.sources import Paths, cell_sources
from ._regions import read_regions
from ._sheets import add_sample_sheet

_TELLING_SITES = 1000
"""With fewer, two cells of a large plate may have the same totals by chance."""


def read(
    paths: Paths,
    *,
    format: str | Sequence[str] = "auto",
    context: str = "CG",
    store: FilePath | None = None,
    merge_strands: bool = False,
    reference: FilePath | None = None,
    chroms: Names | None = None,
    exclude_chroms: Names | None = None,
    blacklist: FilePath | pd.DataFrame | None = None,
    spike_ins: Names | None = None,
    modification: str = "5mC",
    nome: bool | None = None,
    sample_sheet: FilePath | pd.DataFrame | None = None,
    n_jobs: int | None = None,
    progress: bool = True,
) -> AnnData:
    """Read the methylation calls of cells, one cell a file or many from a container.

    Reads Bismark coverage files and cytosine reports, ALLC, MethylDackel, bedMethyl (modkit, modbam2bed, ENCODE),
    BISCUIT, CGmap, methylKit, MethPipe, scNMT, scTrio, scCOOL, ScaleMethyl and premethyst tables, plain or gzip;
    Amethyst's HDF5 files; and MethSCAn's data directories.
    Rows may be in any order. Repeated sites add, and rows without reads are dropped.

    Parameters
    ----------
    paths
        A file; a folder, whose other files are passed over; a pattern such as `"calls/*.cov.gz"`; or a list of those.
        Cells are named after their files, less the format's suffixes. Files that hold one cell's contexts,
        chromosomes, strands, mates or formats are one cell. A mapping gives each cell's name and its file,
        or a list of files to add up; before a folder or container of several cells, the name is a prefix.
    format
        `"auto"` tells each file's format from its content and name, and stops where two readings differ. Otherwise a
        format's name, or the role of each column, as in `"chrom,position,-,methylated,coverage"`: `position` is
        1-based, `start` is 0-based, and `-` skips a column. Files with rates but no counts are read only if their
        format is given (`"bedgraph"`, `"rates"`), as one call a site.
    context
        `"CG"`, `"CH"`, `"CHG"`, `"CHH"`, or `"GC"` for the accessibility of NOMe-seq.
    store
        A folder for a Zarr store that keeps the calls on disk. Cells that it already has are not read again.
    merge_strands
        Add the calls at a CpG's G to those at its C.
    reference
        The genome as FASTA. Reading stops if the calls are not at its CpGs, or one base off. `merge_strands` takes the
        strands from it if the files lack them, as `.cov` files do.
    chroms
        Read only these chromosomes. `"chr1"` and `"1"` are the same, and patterns such as `"chrUn*"` work.
    exclude_chroms
        Leave these chromosomes out.
    blacklist
        Leave out the sites in these regions: a BED file or a DataFrame, as for `read_regions`.
    spike_ins
        The contigs of unmethylated control DNA; by default the usual names of phage lambda. They give
        `conversion_rate`. Their calls, and those of lambda and pUC19, are left out unless `chroms` names them. With an
        empty list, no contig is a control.
    modification
        For nanopore calls: `"5mC"`, `"5hmC"`, or `"5mC+5hmC"`, which is what bisulfite sequencing sees.
    nome
        For files whose contexts show the base before the cytosine: whether they are of NOMe-seq, so that cytosines
        after a G are no part of `"CG"` and `"CH"`. By default the methylation at GpC sites tells.
    sample_sheet
        A CSV or TSV file or a DataFrame with a row for each cell, for `add_sample_sheet`.
    n_jobs
        Files that are read at once; by default enough for all usable cores. Parsing also uses the threads of polars,
        which the environment variable `POLARS_MAX_THREADS` limits.
    progress
        Show a progress bar.

    Returns
    -------
    A new AnnData with the calls, no variables yet, and in `.obs`:

    `n_sites`, `n_methylated`, `n_unmethylated`
        Covered sites, and the reads of each kind at them.
    `mean_methylation`
        `n_methylated / (n_methylated + n_unmethylated)`.
    `mean_methylation_ch`
        The same share at non-CpG sites outside spike-ins, if the files hold such calls.
    `conversion_rate`
        The share of unmethylated calls on `spike_ins`, in all contexts, if the files hold any.
    `n_blacklisted`
        Covered sites that the blacklist removed, if there is one.
    `n_unplaced`
        Covered sites on scaffolds whose names an HDF5 file cut short, if there are any. They are left out.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = pathlib.Path(folder, "cell_1.cov").write_text("chr1 101 101 75 3 1")
    ...     adata = scm.io.read(folder, progress=False)
    >>> adata.obs["mean_methylation"].to_dict()
    {'cell_1': 0.75}
    """
    listing = list_cells(
        paths,
        format=format,
        context=context,
        merge_strands=merge_strands,
        reference=reference,
        modification=modification,
        chroms=chroms,
        exclude_chroms=exclude_chroms,
        spike_ins=spike_ins,
        nome=nome,
        blacklist=blacklist,
        stored=store is not None,
    )
    return read_listed(listing, store=store, sample_sheet=sample_sheet, n_jobs=n_jobs, progress=progress)


class Listing(NamedTuple):
    """The cells that `read` would read, with their names, origins, sizes and stamps; and how."""

    sources: list[CellSource]
    options: Options


def list_cells(
    paths: Paths, *, blacklist: FilePath | pd.DataFrame | None = None, stored: bool = False, **reading: Any
) -> Listing:
    """The first half of `read`, which reads no calls."""
    options = Options.of(blacklist=None if blacklist is None else read_regions(blacklist), **reading)
    return Listing(cell_sources(paths, options, stored=stored), options)


def read_listed(
    listing: Listing,
    *,
    store: FilePath | None = None,
    sample_sheet: FilePath | pd.DataFrame | None = None,
    n_jobs: int | None = None,
    progress: bool = True,
) -> AnnData:
    """The second half of `read`."""
    stores = None if store is None else [store]
    return read_listings([listing], stores, sample_sheet=sample_sheet, n_jobs=n_jobs, progress=progress)[0]


def read_listings(
    listings: Sequence[Listing],
    stores: Sequence[FilePath] | None,
    *,
    sample_sheet: FilePath | pd.DataFrame | None,
    n_jobs: int | None,
    progress: bool,
) -> list[AnnData]:
    """Read the same cells in several contexts, in one pass."""
    # A reader waits while polars hands its text round, so a few more readers than cores keep the cores busy.
    n_jobs = n_threads(n_jobs) + (2 if n_jobs in (None, -1) else 0)
    annotations = None if sample_sheet is None else _annotations(listings[0].sources, sample_sheet)
    readings = [Reading(sources, options.context, options.as_text()) for sources, options in listings]
    try:
        adatas = read_together(readings, stores, n_jobs=n_jobs, progress=progress)
    finally:
        methscan_chunk.cache_clear()
        cpg_starts.cache_clear()
    checked = []
    for adata, (sources, options) in zip(adatas, listings, strict=True):
        calls, origins = get_calls(adata), [source.origin for source in sources]
        if origins not in checked:  # the contexts of one file lie on the same chromosomes
            check_shared_chromosomes(calls, origins)
            checked.append(origins)
        if options.context == "CG":
            check_shared_sites(calls, origins)
        _check_chromosomes(adata, calls.genome, options, stored=stores is not None)
        _warn_of_unplaced_sites(adata)
        _warn_of_copies(adata, sources)
        if annotations is not None:
            adata.obs = adata.obs.assign(**{name: annotations[name] for name in annotations if name not in adata.obs})
        record_reading(adata, {**options.as_text(), slots.CONTEXT: options.context})
    return adatas


def _annotations(sources: Sequence[CellSource], sheet: FilePath | pd.DataFrame) -> pd.DataFrame:
    """Match the sheet to the cells first, so that a fault in it does not cost the whole import."""
    names = pd.Index([source.name for source in sources], dtype=str)
    cells = AnnData(obs=pd.DataFrame(CellCalls.join([]).metrics, index=names))
    add_sample_sheet(cells, sheet)
    return cells.obs


def _warn_of_unplaced_sites(adata: AnnData) -> None:
    if slots.N_UNPLACED in adata.obs:
        adata.obs[slots.N_UNPLACED] = counts = adata.obs[slots.N_UNPLACED].fillna(0).astype(int)
        warn(
            f"Left out {counts.sum():,} sites on scaffolds whose names the HDF5 file cut to 10 bytes, so that several "
            "scaffolds may share one. chroms='*' keeps them, and chroms= with a list of chromosomes silences this."
        )


def _warn_of_copies(adata: AnnData, sources: Sequence[CellSource]) -> None:
    """Files of two formats with the same totals are one cell, though their names do not say so."""
    totals = adata.obs[[slots.N_SITES, slots.N_METHYLATED, slots.N_UNMETHYLATED]].to_numpy()
    firsts: dict[tuple[int, ...], str] = {}
    for source, of_cell in zip(sources, map(tuple, totals), strict=True):
        first = firsts.setdefault(of_cell, source.origin)
        if of_cell[0] >= _TELLING_SITES and FileName.of(first).ending != FileName.of(source.origin).ending:
            warn(f"{first} and {source.origin} seem to be one cell in two formats. Choose with a pattern or format=.")
            return


def _check_chromosomes(adata: AnnData, found: Genome, options: Options, *, stored: bool) -> None:
    if controls := [name for name in found.names if not options.keeps(name)]:
        warn(
            f"The store was made by scmeth_ad 0.1.0, which counted the spike-ins ({some_names(controls)}) among the "
            "cells' calls. Read into a new store to leave them out."
        )
    if options.chroms is not None:
        absent = [name for name in options.chroms if not any(matches(chrom, (name,)) for chrom in found.names)]
        if not found.names:
            raise ValueError(f"No cell has {options.context} calls on chroms={list(options.chroms)}. Check the names.")
        if absent := [name for name in absent if options.keeps(name)]:
            warn(f"No cell has calls on {some_names(absent)}, which chroms= names.")
    if options.blacklist and found.names and not adata.obs[slots.N_BLACKLISTED].any():
        listed = list(filter(options.keeps, options.blacklist.genome.names))
        if listed and (found.index(listed) < 0).all():
            fault = (
                f"The blacklist matches no chromosome: it has {some_names(listed)}, and the calls have "
                f"{some_names(found.names)}. Use a blacklist for this genome"
            )
            if not stored:
                raise ValueError(f"{fault}.")
            warn(f"{fault}, and a new store. This one is complete, with nothing removed.")
