"""Names for cells or clusters from lists of marker genes."""

from collections.abc import Iterable, Mapping
from typing import Literal

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.sparse import csr_matrix

from .._data import slots
from .._data.names import cell_table, check_key, gene_columns
from .._data.record import record_step, writable
from .._data.selection import groups_of, name_order, require_labels
from .._data.source import Source
from .._genome.chromosomes import some_names
from .._methods.naming.markers import MOST_CONTROLS, best_lists
from .._methods.naming.scores import score_blocks
from .._support.checks import check_choice
from .._support.docstrings import documented
from .._support.log import warn
from .._support.memory import require_memory
from ._contexts import activity_sign


@documented
def score_markers(
    adata: AnnData,
    markers: Mapping[str, str | Iterable[str]],
    groupby: str | None = None,
    *,
    direction: Literal["lower", "higher"] | None = None,
    key_added: str = slots.MARKER_TYPE,
    n_jobs: int | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Name cells or groups by the list of marker genes that has lost the most methylation in them.

    A list's score is the mean of `1 - s` over its genes, with the gene score `s` of :func:`scmeth_ad.pp.normalize`,
    and over a group's cells. It counts only beyond chance (5% over all lists), which is judged by the noise of the
    reads or, if that is larger, by the spread of up to 300 unlisted genes.

    Parameters
    ----------
    adata
        Cells x genes, from :func:`scmeth_ad.pp.region_counts`.
    markers
        For each type, the names or IDs of the genes that it expresses. Letter case need not match.
    groupby
        A column of `.obs`, such as clusters, whose groups are named as wholes. By default each cell is named.
    direction
        Whether an active gene is `"lower"` or `"higher"` in methylation. By default higher in the context GC, which
        measures accessibility, and otherwise lower.
    key_added
        The column of `.obs` to write.
    $n_jobs
    $copy

    Returns
    -------
    Writes `obs["marker_type"]`, which is missing where no list fits, and `obsm["marker_type_scores"]`: a table of each
    cell's own score for each list.

    Examples
    --------
    >>> effects = {"low": scm.datasets.Effect("cell_type", where="genes", n=5, factor=0.3)}
    >>> adata = scm.datasets.simulate(n_genes=60, effects=effects)
    >>> markers = {name: rows["gene"] for name, rows in adata.uns["truth"]["low"].groupby("group", observed=True)}
    >>> scm.pp.region_counts(adata, adata.uns["truth"]["genes"])
    >>> scm.tl.score_markers(adata, markers, "cell_type")
    >>> list(adata.obs["marker_type"]) == list(adata.obs["cell_type"])
    True
    """
    source = Source.of_variables(adata, n_jobs)
    check_choice("direction", direction, (None, "lower", "higher"))
    check_key(key_added)
    direction = direction or ("higher" if activity_sign(adata) > 0 else "lower")
    if groupby is not None:
        require_labels(adata, groupby, "Leave groupby out to name each cell.")
    units = np.arange(adata.n_obs) if groupby is None else groups_of(adata, groupby).codes.astype(np.int64)
    lists = _columns_of(adata, markers)
    listed = np.unique(np.concatenate(list(lists.values())))
    others = (order := name_order(adata.var_names))[~np.isin(order, listed)]
    columns = np.append(listed, others[:: len(others) // MOST_CONTROLS + 1])
    what = f"Scores of {adata.n_obs:,} cells x {len(columns):,} genes"
    require_memory(32 * adata.n_obs * len(columns), what, "Use shorter lists.")

    signals, variances = both = np.empty((2, adata.n_obs, len(columns)), dtype=np.float32)
    regions = source.regions(columns)
    for places, block in score_blocks(source.calls, source.model, regions, source.conversion_failures, n_jobs=n_jobs):
        both[:, :, places] = block
    signals = (signals - 1) * (1 if direction == "higher" else -1)
    genes = [np.searchsorted(listed, of_type) for of_type in lists.values()]
    scores, best = best_lists(signals, variances, genes)
    if groupby is not None:
        # Cells without a label make a group of their own, which gets no name.
        weights = 1 / np.bincount(units + 1)[units + 1]
        means = csr_matrix((weights, (units + 1, np.arange(adata.n_obs))))
        best = np.append(-1, best_lists(means @ signals, means.power(2) @ variances, genes)[1][1:])[units + 1]

    result = writable(adata, copy=copy)
    result.obs[key_added] = pd.Categorical.from_codes(best, list(lists))
    result.obsm[f"{key_added}_scores"] = cell_table(result, scores, lists)
    source.keep_model(result)
    record_step(result, "score_markers", groupby=groupby, direction=direction, key_added=key_added)
    return result if copy else None


def _columns_of(adata: AnnData, markers: Mapping[str, str | Iterable[str]]) -> dict[str, np.ndarray]:
    """The columns of each type that has any."""
    if not isinstance(markers, Mapping | pd.Series) or not len(markers):
        raise ValueError("markers must map types to their genes, as in {'Pvalb': ['Pvalb', 'Erbb4'], 'Sst': ['Sst']}.")
    pairs = pd.Series({str(name): genes for name, genes in markers.items()}, dtype=object).explode().dropna()
    columns = pd.Series(gene_columns(adata, pairs), pairs.index)
    lists = {name: np.unique(of_type) for name, of_type in columns[columns >= 0].groupby(level=0, sort=False)}
    if not lists:
        raise ValueError(
            f"No marker is a variable. They are named like {some_names(pairs, 3)}, and the variables like "
            f"{some_names(adata.var_names[:3], 3)}. Count the genes first: scm.pp.region_counts(adata, 'genes.gtf')."
        )
    if len(unknown := pairs[columns.to_numpy() < 0].unique()):
        empty = [name for name in map(str, markers.keys()) if name not in lists]
        lost = f" No gene is left for {some_names(empty)}." * bool(empty)
        warn(f"These markers are no variables, and are left out: {some_names(unknown)}.{lost}")
    return lists
