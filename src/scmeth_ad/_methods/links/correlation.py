"""Pairs of a region and a gene, and their weighted partial correlation."""

from collections.abc import Iterable

import numpy as np
from scipy.sparse import csc_matrix

from ..._genome.intervals import Intervals
from ..._genome.spans import span_indices
from ..._support.jit import kernel
from ..._support.memory import require_memory
from ..differential.design import Nuisance
from ..differential.projection import TINY, project, span
from ..embedding.entries import Block

_BYTES_PER_PAIR = 400


def nearby_pairs(regions: Intervals, genes: Intervals, distance: int) -> tuple[np.ndarray, np.ndarray]:
    """The region and the gene of each pair with at most so many bases between them, by region."""
    order = np.argsort(genes.starts, kind="stable")
    firsts = np.searchsorted(genes[order].reach, regions.starts - distance)
    stops = np.maximum(np.searchsorted(genes.starts[order], regions.ends + distance, side="right"), firsts)
    stops = np.where(regions.ends > regions.starts, stops, firsts)
    n_pairs = int((stops - firsts).sum())
    require_memory(_BYTES_PER_PAIR * n_pairs, f"{n_pairs:,} pairs", "Lower max_distance, or pass mask_var=.")
    region, gene = np.repeat(np.arange(len(regions)), stops - firsts), order[span_indices(firsts, stops)]
    near = genes.ends[gene] >= regions.starts[region] - distance
    return region[near], gene[near]


def correlate(
    blocks: Iterable[Block], expression: csc_matrix, region: np.ndarray, gene: np.ndarray, nuisance: Nuisance
) -> np.ndarray:
    """Pairs x (cells, correlation, z-score), for pairs sorted by region. `expression` has the rows `nuisance.rows`."""
    result = np.full((len(region), 3), np.nan)
    genes = expression.indptr.astype(np.int64), expression.indices.astype(np.int64), expression.data
    for places, block in blocks:
        columns = block[nuisance.rows].tocsc()
        cells = columns.indptr.astype(np.int64), columns.indices.astype(np.int64), columns.data
        pairs = np.searchsorted(region, [places, places + 1])
        _correlate(*cells, *genes, pairs, gene, nuisance.strata, nuisance.covariates, result)
    return result


@kernel
def _correlate(
    indptr: np.ndarray,
    cells: np.ndarray,
    entries: np.ndarray,
    gene_ptr: np.ndarray,
    gene_cells: np.ndarray,
    values: np.ndarray,
    pairs: np.ndarray,
    gene: np.ndarray,
    strata: np.ndarray,
    covariates: np.ndarray,
    result: np.ndarray,
) -> None:
    w, y, x, of_gene = np.empty(len(strata)), np.empty(len(strata)), np.empty(len(strata)), np.zeros(len(strata))
    runs, basis = np.zeros(len(strata) + 1, np.uint64), np.empty((covariates.shape[1], len(strata)))
    for region in range(len(indptr) - 1):
        first, n = indptr[region], indptr[region + 1] - indptr[region]
        if n == 0:
            continue
        for i in range(n):
            y[i], w[i] = entries[first + i].real, entries[first + i].imag
        nuisance = span(cells[first : first + n], w, strata, covariates, runs, basis)
        y_squares, dof = project(y, w, nuisance), n - nuisance[1] - nuisance[3]
        for pair in range(pairs[0, region], pairs[1, region]):
            for entry in range(gene_ptr[gene[pair]], gene_ptr[gene[pair] + 1]):
                of_gene[gene_cells[entry]] = values[entry]
            for i in range(n):
                x[i] = of_gene[cells[first + i]]
            for entry in range(gene_ptr[gene[pair]], gene_ptr[gene[pair] + 1]):
                of_gene[gene_cells[entry]] = 0.0
            x_squares, total, squares = project(x, w, nuisance), 0.0, 0.0
            if dof < 2 or x_squares < TINY or y_squares < TINY:
                continue
            for i in range(n):
                total, squares = total + w[i] * x[i] * y[i], squares + (w[i] * x[i] * y[i]) ** 2
            # Both are skewed, and each variance alone is too small in one of the tails.
            variance = max(x_squares * y_squares, squares * n) / dof
            result[pair, 0], result[pair, 1] = n, total / np.sqrt(x_squares * y_squares)
            result[pair, 2] = total / np.sqrt(variance)
