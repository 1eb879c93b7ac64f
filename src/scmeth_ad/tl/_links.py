"""Links between regions and the expression of genes."""

from dataclasses import replace

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.special import ndtr

from .._data import slots
from .._data.expression import expression_of, matched_rows
from .._data.names import gene_columns
from .._data.selection import MaskVar, chosen_variables
from .._data.source import Source
from .._genome.chromosomes import MAX_LENGTH, Genome, some_names
from .._genome.intervals import Intervals
from .._methods.differential.design import Nuisance
from .._methods.embedding.entries import read_blocks
from .._methods.links.correlation import correlate, nearby_pairs
from .._methods.multiple_testing import benjamini_hochberg
from .._support.checks import TooLittleDataError, whole_number
from .._support.docstrings import documented
from ..io._regions import Regions, describe, downstream_distances, locate_regions, on_minus_strand, own_regions
from ._comparison import Covariates, Planner


@documented
def link_expression(
    adata: AnnData,
    rna: AnnData,
    genes: Regions,
    *,
    covariates: Covariates = None,
    max_distance: int = 100_000,
    min_cells: int = 10,
    layer: str | None = None,
    mask_var: MaskVar = None,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    r"""Test each variable's methylation against the expression of nearby genes in the same cells.

    A cell's residual methylation :math:`y` and expression :math:`x` are freed of its global level, its RNA depth and
    the covariates, by least squares with its effective coverage :math:`w` as the weight. For :math:`n` cells with
    :math:`f` degrees of freedom left,

    .. math::

        z = \sqrt{f} \sum w x y \Big/ \sqrt{\max\left(\sum w x^2 \sum w y^2,\ n \sum (w x y)^2\right)}

    Parameters
    ----------
    adata
        Cells x regions, such as promoters, enhancers or variable regions.
    rna
        Cells x genes. Cells are matched by name, and genes by name or ID. Counts are scaled to the median depth and
        taken as `log(1 + x)`; other values are used as they are.
    genes
        Where the genes lie: a GTF, GFF3 or BED file, or a table with `chrom`, `start`, `end` and `name`.
    covariates
        Columns of `adata.obs` to allow for. Name the cell type, or links include all that differs between types.
    max_distance
        The most bases between a region and a gene's body.
    min_cells
        Test only pairs with this many cells that have RNA, and calls in the region.
    layer
        The layer of `rna` to use in place of `X`.
    mask_var
        Use only these variables: a mask, or the name of one in `.var`.
    $n_jobs

    Returns
    -------
    One row for each tested pair, the clearest first: `region` (the variable's name), `chrom`, `start`, `end`, `gene`
    (as in `rna`), `tss_distance` (to the region's nearest base; negative upstream), `n_cells`, `correlation` (negative
    where methylation goes with silence), `score` (:math:`z`), `pvalue` and `qvalue` (Benjamini-Hochberg).

    Examples
    --------
    >>> import anndata
    >>> effects = {"open": scm.datasets.Effect("cell", where="promoters", n=1, factor=0.05)}
    >>> adata = scm.datasets.simulate(200, n_types=1, n_genes=10, chrom_sizes=[200_000], effects=effects)
    >>> truth = adata.uns["truth"]
    >>> rna = anndata.AnnData(adata.obs[["open_weight"]].set_axis(list(truth["open"]["gene"]), axis=1))
    >>> scm.pp.region_counts(adata, truth["promoters"])
    >>> links = scm.tl.link_expression(adata, rna, truth["genes"])
    >>> bool(links["region"][0] == links["gene"][0] and links["correlation"][0] < 0)
    True
    """
    source, own = Source.of_variables(adata, n_jobs), own_regions(adata)
    columns, rna_rows = chosen_variables(adata, mask_var), matched_rows(adata, rna)
    max_distance = whole_number("max_distance", max_distance, minimum=0, maximum=MAX_LENGTH)
    planner = Planner(adata, sample_key=None, batch_key=None, covariates=covariates, min_cells=min_cells, rng=0)
    rows = np.flatnonzero(planner.usable(rna_rows >= 0))
    genome = Genome.of(own["chrom"].unique())
    regions, (table, bodies) = Intervals.from_frame(own, genome)[columns], _expressed(genes, rna, genome)
    region, gene = nearby_pairs(regions, bodies, max_distance)
    if not len(region):
        raise ValueError(f"No variable lies within {max_distance:,} bases of a gene of rna. Raise max_distance.")

    expression, depths = expression_of(rna, rna_rows[rows], table["column"].to_numpy(), layer)
    terms = planner.terms.iloc[rows].add_prefix("obs ").reset_index(drop=True)
    nuisance = Nuisance.of(terms.assign(level=source.model.cells.global_levels[rows], depth=depths.round(9)), None)
    used, numbers = np.unique(region, return_inverse=True)
    blocks = read_blocks(source.calls, source.model, source.regions(columns[used]), n_jobs=n_jobs)
    found = correlate(blocks, expression[nuisance.rows], numbers, gene, replace(nuisance, rows=rows[nuisance.rows]))
    if not (tested := found[:, 0] >= planner.min_cells).any():
        raise TooLittleDataError(
            f"No pair has {planner.min_cells} cells that differ in both, of the {len(rows):,} with methylation and RNA."
        )

    region, gene, (n_cells, correlations, scores) = region[tested], gene[tested], found[tested].T
    links = adata.var[slots.COORDINATES].iloc[columns[region]].rename_axis("region").reset_index()
    links = links.assign(
        gene=rna.var_names[table["column"].to_numpy()[gene]],
        tss_distance=downstream_distances(regions[region], bodies[gene], on_minus_strand(table)[gene]),
        n_cells=n_cells.astype(np.int64),
        correlation=correlations,
        score=scores,
        pvalue=(pvalues := 2 * ndtr(-np.abs(scores))),
        qvalue=benjamini_hochberg(pvalues),
    )
    return links.iloc[np.argsort(-np.abs(scores), kind="stable")].reset_index(drop=True)


def _expressed(genes: Regions, rna: AnnData, genome: Genome) -> tuple[pd.DataFrame, Intervals]:
    """The genes that `rna` has, each once, with their `column` in it."""
    table, bodies = locate_regions(genes, genome)
    if not (keys := [key for key in ("name", "gene_id") if key in table]):
        raise ValueError(f"The genes of {describe(genes)} have no names. Give a GTF, or a column 'name'.")
    columns = np.full(len(table), -1)
    for key in keys:
        columns = np.where((found := gene_columns(rna, table[key])) < 0, columns, found)
    if (columns < 0).all():
        raise ValueError(
            f"No gene of {describe(genes)} is in rna. It names {some_names(table[keys[0]][:3])}; "
            f"rna has {some_names(rna.var_names[:3])}."
        )
    placed = np.flatnonzero((columns >= 0) & (bodies.ends > bodies.starts))
    kept = placed[np.unique(columns[placed], return_index=True)[1]]
    return table.assign(column=columns).iloc[kept], bodies[kept]
