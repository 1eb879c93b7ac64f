"""The commands and their options. The work is imported only once it is asked for, so that `--help` is quick."""

import atexit
import gc
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from .. import __version__
from .._support.imports import collector_paused
from ._console import plain_messages

Command = Callable[..., None]
_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_FOLDER = click.Path(file_okay=False, path_type=Path)
_COUNT = click.IntRange(min=1)
_SHARE = click.FloatRange(0, 1)
FIGURE_FORMATS = ("png", "pdf", "svg")


def _options(*decorators: Callable[[Command], Command]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def _limit_threads(_context: click.Context, _option: click.Parameter, n_jobs: int | None) -> int | None:
    """These libraries size their pools when they load, most of them by the whole machine."""
    if "numpy" not in sys.modules:
        from .._support.parallel import n_threads

        for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS", "POLARS_MAX_THREADS"):
            os.environ.setdefault(name, str(n_threads(n_jobs)))
    return n_jobs


@contextmanager
def _importing() -> Iterator[None]:
    """The collector need not search the libraries' objects: not as they load, nor later, nor at the exit."""
    is_first = "anndata" not in sys.modules  # or else the process is somebody else's
    with collector_paused():
        yield
        if is_first:
            gc.freeze()
            atexit.register(gc.freeze)
            os.environ["MPLBACKEND"] = "agg"


def _split_at_commas(_context: click.Context, _option: click.Parameter, values: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(name.strip() for value in values for name in value.split(","))


_FASTA = "genome's FASTA file, to merge strands that the files omit"
_reading = _options(
    click.argument("paths", nargs=-1, required=True, metavar="FILES_OR_FOLDER..."),
    click.option("--format", default="auto", help="The files' format, where it cannot be told from them."),
    click.option(
        "--context",
        multiple=True,
        default=["CG"],
        callback=_split_at_commas,
        help="The cytosines to read: CG, CH, CHG, CHH, or GC for accessibility. Several as CG,CH.",
    ),
    click.option("--nome", type=bool, help="Whether the files are of NOMe-seq, where it cannot be told from them."),
    click.option("--merge-strands", is_flag=True, help="Add the two strands of each CpG."),
    click.option("--exclude-chrom", "exclude_chroms", multiple=True, help="Leave a chromosome out. May be repeated."),
    click.option("--blacklist", type=_FILE, help="A BED file of regions to leave out."),
)
_jobs = click.option(
    "--jobs", "-j", "n_jobs", type=_COUNT, callback=_limit_threads, help="Threads.  [default: all usable cores]"
)
_overwrite = click.option("--overwrite", is_flag=True, help="Replace earlier results.")
_figure_format = click.option(
    "--figure-format", type=click.Choice(FIGURE_FORMATS), default="png", help="In pdf and svg, text can be edited."
)
_sample_sheet = click.option("--sample-sheet", type=_FILE, help="A CSV or TSV table with a row for each cell.")
_genes = click.option("--genes", type=_FILE, help="A GTF, GFF or BED file, to name the gene nearest to each region.")


@click.group(context_settings={"help_option_names": ["-h", "--help"], "show_default": True, "max_content_width": 110})
@click.version_option(__version__)
def main() -> None:
    """Single-cell DNA methylation: which cells differ, and where.

    Start with `scmeth demo`, then `scmeth run FOLDER --out results`.
    """


@main.command()
@_reading
@click.option("--out", "-o", required=True, type=_FOLDER, help="The folder for the results.")
@_sample_sheet
@_genes
@click.option("--regions", type=_FILE, help="A BED or GTF file of regions to embed by.  [default: search for them]")
@click.option(
    "--reference",
    type=_FILE,
    multiple=True,
    help=f"An .h5ad file of analysed cells or of bulk methylomes, to name the cells by. Or the {_FASTA}. Repeat it for "
    "both.",
)
@click.option("--label", help="The reference's column of names.  [default: cell_type, or what scmeth run found]")
@click.option("--markers", type=_FILE, help="A table of types and their marker genes, to name clusters. Needs --genes.")
@click.option("--color", multiple=True, help="A column of the sample sheet to show in the report. May be repeated.")
@click.option(
    "--batch-key",
    multiple=True,
    help="A column of the sheet, such as plate or donor, that must not drive the clusters. May be repeated.",
)
@click.option("--min-sites", type=_COUNT, help="Drop cells that cover fewer sites.  [default: drop failed wells]")
@click.option("--min-conversion", type=_SHARE, help="Of the spike-in.  [default: 0.1 below the median cell]")
@click.option("--max-methylation-ch", type=_SHARE, help="The non-CpG level.  [default: 0.1 above the median cell]")
@click.option("--size", type=_COUNT, help="The windows' width.  [default: 3000; outside CpG and GpC, 100000]")
@click.option("--step", type=_COUNT, help="Bases between windows.  [default: size / 5; outside CpG and GpC, size]")
@click.option("--n-top", type=_COUNT, default=1000, help="How many windows count as highly variable.")
@click.option("--resolution", type=click.FloatRange(min=0, min_open=True), default=0.5, help="Of the leiden column.")
@click.option("--umap/--no-umap", default=True, help="Lay the cells out with UMAP.")
@click.option("--clones", is_flag=True, help="Add copy numbers and a tree of descent, as for a tumour.")
@click.option("--store", type=_FOLDER, help="Keep the calls on disk here.  [default: OUT/calls.zarr for large input]")
@_figure_format
@_jobs
@_overwrite
@plain_messages
def run(**options: Any) -> None:
    """From one file of calls per cell to figures, tables, h5ad files and a report.

    FILES_OR_FOLDER may also be a store from `scmeth import`. Open OUT/report.html first; it explains the other files.

    \b
    Example:
      scmeth run calls/ --out results --sample-sheet cells.csv --color tissue
    """  # noqa: D301
    with _importing():
        from ._run import run_files

    run_files(**options)


@main.command()
@click.option("--out", "-o", default="scmeth_demo", type=_FOLDER, help="The folder for the results.")
@_figure_format
@_jobs
@_overwrite
@plain_messages
def demo(**options: Any) -> None:
    """Run the whole analysis on simulated cells. Nothing is downloaded."""
    with _importing():
        from ._run import run_demo

    run_demo(**options)


@main.command("import")
@_reading
@click.option("--reference", type=_FILE, help=f"The {_FASTA}.")
@click.option("--store", "--out", "-o", required=True, type=_FOLDER, help="The store to make, finish or add cells to.")
@_jobs
@plain_messages
def import_(**options: Any) -> None:
    """Read files into a store on disk, for data larger than memory.

    Run it again to finish an interrupted import, or with more files to add cells.
    """
    with _importing():
        from ._run import import_files

    import_files(**options)


@main.command()
@click.argument("h5ad", type=_FILE)
@click.option(
    "--groupby",
    required=True,
    help="The column with groups: of the sample sheet, or cluster, leiden, subpopulation or "
    "dendrogram_cluster. A column of measurements, such as age, is tested for a trend.",
)
@click.option("--group", help="The group to test.  [default: each group]")
@click.option("--reference", multiple=True, help="The group to compare with; repeat it for several.  [default: rest]")
@click.option("--trend", is_flag=True, help="Test for a trend, even if the numbers look like those of clusters.")
@click.option("--smooth", is_flag=True, help="Test for a trend that may also be a step or a peak, as in pseudotime.")
@click.option(
    "--out", "-o", required=True, type=_FOLDER, help="The folder for dmrs.tsv, dmrs.bed and the volcano plot."
)
@_sample_sheet
@click.option("--sample-key", help="A column of donors or replicates, which then are the units of the test.")
@click.option(
    "--batch-key", multiple=True, help="A column of batches, within which groups are compared. May be repeated."
)
@click.option("--covariate", "covariates", multiple=True, help="A column to allow for; repeat it for several.")
@click.option(
    "--adjust-global/--no-adjust-global",
    default=None,
    help="Call only what the cells' global levels do not explain.  [default: only for trends]",
)
@click.option("--size", type=_COUNT, help="The windows' width.  [default: 960 to 614400; outside CpG, from 25000]")
@click.option("--max-qvalue", type=click.FloatRange(0, 1, min_open=True), default=0.05, help="The limit for dmrs.bed.")
@_genes
@_figure_format
@_jobs
@_overwrite
@plain_messages
def diff(**options: Any) -> None:
    """Find differentially methylated regions between groups, or along a number, in a saved h5ad.

    \b
    Example:
      scmeth diff results/regions.h5ad --groupby cluster --group 0 --reference 1 --out dmrs
    """  # noqa: D301
    with _importing():
        from ._diff import compare_groups

    compare_groups(**options)
