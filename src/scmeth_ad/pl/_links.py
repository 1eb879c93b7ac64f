"""A region against the expression of its gene."""

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes

from .._data.counts import get_counts
from .._data.expression import expression_of, matched_rows
from .._data.layers import require_counts
from .._data.names import gene_columns
from .._data.selection import named_columns
from .._support.docstrings import documented
from ._style import finish
from ._trend import draw_trend


@documented
def link(
    adata: AnnData,
    rna: AnnData,
    pair: pd.Series | tuple[str, str],
    *,
    color: str | None = None,
    layer: str | None = None,
    ax: Axes | None = None,
    show: bool | None = None,
) -> Axes | None:
    """Plot each cell's methylation in a variable against its expression of a gene, with a running mean.

    A point is larger the more reads its cell has. No covariate is taken out; colour by the cell type to see its part.

    Parameters
    ----------
    adata
        Cells x regions.
    rna
        Cells x genes, as for :func:`~scmeth_ad.tl.link_expression`.
    pair
        A row of its table, or the names of a variable and a gene.
    color
        A column of `adata.obs` to colour the cells by.
    layer
        The layer of `rna` to use in place of `X`.
    $ax
    $show

    Returns
    -------
    The Axes, unless the figure is shown.
    """
    require_counts(adata)
    names = list(pair.reindex(["region", "gene"]).dropna()) if isinstance(pair, pd.Series) else pair
    if not isinstance(names, tuple | list) or len(names) != 2:
        raise ValueError("pair must be one row of the table of links, such as links.iloc[0], or (region, gene).")
    (region, gene), rows = names, matched_rows(adata, rna)
    if (columns := gene_columns(rna, [gene]))[0] < 0:
        raise KeyError(f"rna has no gene {gene!r}.")
    values = np.full(adata.n_obs, np.nan)
    values[rows >= 0] = expression_of(rna, rows[rows >= 0], columns, layer)[0].toarray().ravel()
    methylated, unmethylated = (x.toarray().ravel() * 1.0 for x in get_counts(adata, named_columns(adata, region)))
    reads = methylated + unmethylated
    return finish(
        draw_trend(adata, values, methylated / reads.clip(1), reads, f"{gene} expression", region, color, ax), show
    )
