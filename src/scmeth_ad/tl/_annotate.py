"""The genes near regions, and the classes of the genome that they favour."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from anndata import AnnData

from .._data.names import check_key
from .._data.record import writable
from .._data.selection import MaskVar
from .._genome.chromosomes import Genome
from .._genome.intervals import Intervals, interval_names
from .._genome.nearest import nearest_features, overlaps_any
from .._methods.enrichment.matched_test import matched_strata, stratified_test
from .._methods.multiple_testing import benjamini_hochberg
from .._support.docstrings import documented
from ..io._regions import (
    Regions,
    downstream_distances,
    named_as_in,
    no_shared_chromosome,
    on_minus_strand,
    own_regions,
    read_regions,
)
from ._enrichment import among_random_regions, among_variables, class_intervals


@documented
def annotate(
    adata: AnnData | pd.DataFrame,
    genes: Regions,
    *,
    feature: str | None = None,
    key_added: str = "gene",
    copy: bool = False,
) -> AnnData | pd.DataFrame | None:
    """Find the nearest gene of each variable, or of each row of a table such as DMRs.

    Of several genes that overlap a region or are equally near, the one with the nearest TSS is taken.

    Parameters
    ----------
    adata
        An AnnData with variables, or a DataFrame with `chrom`, `start` and `end`.
    genes
        A GTF, GFF3 or BED file, or a DataFrame such as :func:`scmeth_ad.io.read_regions` returns. Any features will do.
    feature
        What to take from the file; by default a BED's rows or a GTF's genes. `"tss"` finds the nearest TSS.
    key_added
        The word `gene` in the names of the columns.
    $copy

    Returns
    -------
    Writes these columns to `.var` or to the table. They are missing where the chromosome has no gene.

    `nearest_gene`
        Its name, and `nearest_gene_id` where the file has IDs.
    `gene_distance`
        0 if it overlaps the region, 1 if it touches it, and so on, as in `bedtools closest -d`.
    `gene_overlap`
        The bases that it shares with the region.
    `gene_tss_distance`
        From its first base to the region's nearest base, along its strand: negative where the region is upstream.

    Examples
    --------
    >>> import pandas as pd
    >>> dmrs = pd.DataFrame({"chrom": ["chr1"], "start": [100], "end": [200]})
    >>> genes = pd.DataFrame({"chrom": "1", "start": [299, 900], "end": [800, 1500], "name": ["Near", "Far"]})
    >>> scm.tl.annotate(dmrs, genes)
    >>> dmrs[["nearest_gene", "gene_distance"]]
      nearest_gene  gene_distance
    0         Near          100.0
    """
    check_key(key_added)
    own = own_regions(adata)
    table = named_as_in(Genome.of(own["chrom"].unique()), read_regions(genes, feature=feature))
    genome = Genome.of([*own["chrom"].unique(), *table["chrom"].unique()])
    regions, features = Intervals.from_frame(own, genome), Intervals.from_frame(table, genome)
    minus = on_minus_strand(table)
    found, distance = nearest_features(regions, features, np.where(minus, features.ends - 1, features.starts))
    known = found >= 0
    if len(own) and not known.any():
        raise no_shared_chromosome(genes, table["chrom"].unique(), own["chrom"].unique())
    nearest = features[found]
    overlap = (np.minimum(regions.ends, nearest.ends) - np.maximum(regions.starts, nearest.starts)).clip(0)
    names = {f"nearest_{key_added}": table["name"] if "name" in table else interval_names(table)}
    if "gene_id" in table:
        names[f"nearest_{key_added}_id"] = table["gene_id"]
    columns = {
        **{
            key: pd.Categorical(of_genes).take(found, allow_fill=True).remove_unused_categories()
            for key, of_genes in names.items()
        },
        f"{key_added}_distance": np.where(known, distance, np.nan),
        f"{key_added}_overlap": np.where(known, overlap, 0),
        f"{key_added}_tss_distance": np.where(known, downstream_distances(regions, nearest, minus[found]), np.nan),
    }
    result = writable(adata, copy=copy) if isinstance(adata, AnnData) else adata.copy() if copy else adata
    frame = result.var if isinstance(result, AnnData) else result
    if f"nearest_{key_added}_id" in frame and "gene_id" not in table:
        del frame[f"nearest_{key_added}_id"]  # it came from other genes
    for key, values in columns.items():
        frame[key] = values
    return result if copy else None


@documented
def enrichment(
    adata: AnnData,
    classes: Regions | Mapping[str, Regions],
    *,
    regions: Regions | None = None,
    mask_var: MaskVar = None,
    rng: int | np.random.Generator | None = 0,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """Test whether a set of regions overlaps classes of the genome more or less often than its coverage explains.

    Regions are found where the cells have calls, and so favour CpG-rich classes whatever their methylation. The
    set is therefore compared with a background, in strata of like coverage (counts over all cells) and width. In
    each stratum the set's hits are hypergeometric; the p-value is twice the smaller tail of their sum (Birch 1964,
    doi:10.1111/j.2517-6161.1964.tb00564.x). Regions that overlap are not independent, so of those only the first
    counts. Regions without calls or without a match in the background are left out.

    Parameters
    ----------
    adata
        The cells in which the regions were found.
    classes
        A mapping from names to BED files or tables; or one BED file or table whose names are the classes, such as
        chromatin states; or a GTF or GFF3, which gives `promoter` (2 kb on each side of the TSS), `exon` and `gene`.
    regions
        The set, as a table such as DMRs or as a file. Its background is regions of the same widths at random
        covered sites: 20 for each, and 50,000 at least.
    mask_var
        Or the set as a mask of the variables, or the name of one in `.var`; by default the highly variable sites.
        Its background is the other variables.
    rng
        Seed or generator for the random background.
    $n_jobs

    Returns
    -------
    One row for each class: `n_regions` that were tested, the `observed` number that overlap the class, the number
    `expected` from the background, `fold_enrichment`, `pvalue`, and `qvalue` (Benjamini-Hochberg over the classes).

    Examples
    --------
    >>> adata = scm.datasets.simulate()
    >>> planted = adata.uns["truth"]["regions"]
    >>> table = scm.tl.enrichment(adata, {"planted": planted}, regions=planted.iloc[:15])
    >>> bool(table.loc["planted", "qvalue"] < 0.001)
    True
    """
    if regions is not None and mask_var is not None:
        raise ValueError("Give the set as regions= or as mask_var=, not both.")
    if regions is None:
        pool = among_variables(adata, mask_var, n_jobs)
    else:
        pool = among_random_regions(adata, regions, np.random.default_rng(rng), n_jobs)
    by_class = class_intervals(classes, pool.genome)
    if pool.chosen.all() or not pool.chosen.any():
        raise ValueError("Enrichment needs regions with calls both in the set and outside it.")
    strata = matched_strata(pool.coverage, pool.regions.ends - pool.regions.starts, pool.chosen)
    matched = strata >= 0
    tested, chosen = pool.regions[matched], pool.chosen[matched]
    rows = [stratified_test(overlaps_any(tested, features), chosen, strata[matched]) for features in by_class.values()]
    table = pd.DataFrame(rows, pd.Index(list(by_class), name="class"), ["observed", "expected", "pvalue"])
    table.insert(0, "n_regions", chosen.sum())
    table.insert(3, "fold_enrichment", table["observed"] / table["expected"])
    return table.assign(qvalue=benjamini_hochberg(table["pvalue"].to_numpy()))
