"""Binding motifs: their enrichment in a set of regions, and their activity in each cell."""

import numpy as np
import pandas as pd
from anndata import AnnData

from .._data.names import cell_table, check_key
from .._data.record import record_step, writable
from .._data.selection import MaskVar, variable_or_all
from .._data.source import Source
from .._genome.chromosomes import Genome
from .._genome.intervals import Intervals
from .._genome.nearest import overlaps_any
from .._methods.embedding.entries import read_blocks
from .._methods.motifs.activity import deviations
from .._methods.motifs.enrichment import compare_hits, match, random_spans
from .._methods.motifs.scanning import composition, find_motifs, scanner
from .._methods.multiple_testing import benjamini_hochberg
from .._support.checks import TooLittleDataError, check_probability, whole_number
from .._support.docstrings import documented
from .._support.files import FilePath
from .._support.log import logger, warn
from ..io._fasta import read_sequences
from ..io._motifs import MotifFiles, read_motifs
from ..io._regions import Regions, own_regions, read_regions
from ._contexts import activity_sign
from ._enrichment import apart


@documented
def motif_enrichment(
    adata: AnnData | Regions,
    fasta: FilePath,
    motifs: MotifFiles,
    *,
    background: Regions | None = None,
    mask_var: MaskVar = None,
    site_pvalue: float = 1e-4,
    max_width: int = 10_000,
    rng: int | np.random.Generator | None = 0,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """Test which motifs lie in more of a set of regions than of controls of like width, GC share and CpG density.

    In each stratum of those three, the set's regions with a motif are hypergeometric. The p-value is the upper tail of
    their sum, as a binomial of the same mean and variance. Of regions that overlap, only the first counts. Regions
    without a control are left out. It needs the extra `scmeth_ad[motifs]`.

    Parameters
    ----------
    adata
        The set: a table such as DMRs, a BED file, or an AnnData's variables.
    fasta
        The genome, plain or gzip.
    motifs
        A file of motifs in JASPAR's or MEME's format, or a list of files.
    background
        The regions to take controls from, such as all enhancers. By default they are random places in the genome.
    mask_var
        For an AnnData, the set as a mask or the name of one in `.var`; by default the highly variable sites if they
        are marked, and otherwise all variables.
    site_pvalue
        A site scores as well as this share of random words. A motif too short for that needs its best word.
    max_width
        Wider regions are left out, because they hold nearly every motif.
    rng
        Seed or generator for the controls.
    $n_jobs

    Returns
    -------
    One row for each motif under its ID, the clearest first: `name`, `consensus`, `n_regions` that were tested, the
    `observed` number that hold it, the number `expected` from the controls, `fold_enrichment`, `pvalue` and `qvalue`
    (Benjamini-Hochberg).
    """
    if mask_var is not None and not isinstance(adata, AnnData):
        raise ValueError("mask_var chooses among an AnnData's variables. Subset the table instead.")
    own = (
        own_regions(adata).iloc[variable_or_all(adata, mask_var)] if isinstance(adata, AnnData) else read_regions(adata)
    )
    check_probability("site_pvalue", site_pvalue)
    scanner()
    matrices, generator = read_motifs(motifs), np.random.default_rng(rng)
    both = pd.concat([own] if background is None else [own, read_regions(background)])
    genome = Genome.of(both["chrom"].unique())
    regions = Intervals.from_frame(both, genome)
    rows = _narrow(regions[: len(own)], max_width)
    n_chosen = len(rows)
    if background is not None:
        others = ~overlaps_any(regions, regions[: len(own)]) & (regions.ends - regions.starts <= max_width)
        rows = np.append(rows, generator.permutation(apart(regions, np.flatnonzero(others))))
    bases, spans = read_sequences(fasta, regions[rows], genome, generator if background is None else None)
    drawn = random_spans(spans.ends - spans.starts, spans.ends[-1], len(bases), generator)
    spans = Intervals(np.append(spans.starts, drawn.starts), np.append(spans.ends, drawn.ends))
    chosen = np.arange(len(spans)) < n_chosen
    strata = match(composition(bases, spans), spans, chosen)
    _tell_unmatched(int((strata[chosen] < 0).sum()), n_chosen)

    tested = strata >= 0
    hits = find_motifs(bases, spans[tested], matrices, site_pvalue, n_jobs=n_jobs)
    observed, expected, pvalues = compare_hits(hits, chosen[tested], strata[tested])
    columns = {
        "name": [motif.name for motif in matrices],
        "consensus": [motif.consensus for motif in matrices],
        "n_regions": chosen[tested].sum(),
        "observed": observed,
        "expected": expected,
    }
    table = pd.DataFrame(columns, pd.Index([motif.id for motif in matrices], name="motif"))
    table["fold_enrichment"] = table["observed"] / table["expected"]
    table = table.assign(pvalue=pvalues, qvalue=benjamini_hochberg(pvalues))
    return table.sort_values(["pvalue", "fold_enrichment"], ascending=[True, False])


@documented
def motif_activity(
    adata: AnnData,
    fasta: FilePath,
    motifs: MotifFiles,
    *,
    mask_var: MaskVar = None,
    site_pvalue: float = 1e-4,
    max_width: int = 10_000,
    key_added: str = "motif_activity",
    n_jobs: int | None = None,
    copy: bool = False,
) -> AnnData | None:
    r"""Score, in each cell, how much less methylated the variables with a motif are than others of their kind.

    With the cell's residual :math:`r` and effective coverage :math:`w` in each region, and :math:`h` for whether the
    region holds the motif, less what a cubic in its width, GC share and CpG density predicts:

    .. math::

        z = -\frac{\sum w r h}{\sqrt{\sum (w r h)^2}}

    In the context GC, which measures accessibility, the sign is turned. Of variables that overlap, only the first
    counts. It needs the extra `scmeth_ad[motifs]`.

    Parameters
    ----------
    adata
        Cells x regions, such as enhancers or variable regions.
    fasta
        The genome, plain or gzip.
    motifs
        A file of motifs in JASPAR's or MEME's format, or a list of files.
    mask_var
        Use only these variables; by default the highly variable sites if they are marked, and otherwise all.
    site_pvalue
        A site scores as well as this share of random words. A motif too short for that needs its best word.
    max_width
        Wider variables are left out, because they hold nearly every motif.
    key_added
        The key in `.obsm` and `.uns`.
    $n_jobs
    $copy

    Returns
    -------
    Writes `obsm["motif_activity"]`, a table of cells x motif IDs in which high means active, and the motifs' names in
    `uns["motif_activity"]["names"]`. It is NaN for a cell without calls, and for a motif in no region or in all.
    """
    source, own = Source.of_variables(adata, n_jobs), own_regions(adata)
    check_probability("site_pvalue", site_pvalue)
    check_key(key_added)
    scanner()
    matrices, columns, genome = read_motifs(motifs), variable_or_all(adata, mask_var), Genome.of(own["chrom"].unique())
    regions = Intervals.from_frame(own, genome)
    columns = columns[_narrow(regions[columns], max_width)]
    bases, spans = read_sequences(fasta, regions[columns], genome)
    features = composition(bases, spans)
    if not (known := ~np.isnan(features[:, 0])).any():
        raise ValueError(f"{fasta} has no A, C, G or T in any of the variables.")
    if not known.all():
        warn(f"{(~known).sum():,} of {len(known):,} variables have no sequence in {fasta}, and are left out.")
    hits = find_motifs(bases, spans[known], matrices, site_pvalue, n_jobs=n_jobs)
    blocks = read_blocks(source.calls, source.model, source.regions(columns[known]), n_jobs=n_jobs)
    scores = deviations(blocks, hits, features[known]) * activity_sign(adata)
    result = writable(adata, copy=copy)
    result.obsm[key_added] = cell_table(result, scores, [motif.id for motif in matrices])
    result.uns[key_added] = {"names": np.array([motif.name for motif in matrices], dtype=object)}
    source.keep_model(result)
    record_step(result, "motif_activity", site_pvalue=site_pvalue, max_width=max_width, key_added=key_added)
    return result if copy else None


def _narrow(regions: Intervals, max_width: int) -> np.ndarray:
    """The rows that are scanned."""
    widths = regions.ends - regions.starts
    narrow = (widths > 0) & (widths <= whole_number("max_width", max_width))
    if not narrow.any():
        raise ValueError(f"No region has 1 to max_width={max_width:,} bases. Motifs need short regions, such as DMRs.")
    if not narrow.all():
        warn(f"{(~narrow).sum():,} of {len(narrow):,} regions are empty or over {max_width:,} bases, and are left out.")
    return apart(regions, np.flatnonzero(narrow))


def _tell_unmatched(n_unmatched: int, n_regions: int) -> None:
    message = (
        f"{n_unmatched:,} of {n_regions:,} regions have no sequence, or no control of like width, GC share and CpG "
        "density outside the set"
    )
    if n_unmatched == n_regions:
        raise TooLittleDataError(f"{message}. Give the whole genome, or a larger background.")
    (warn if 2 * n_unmatched > n_regions else logger.info)(f"{message}, and are left out.")
