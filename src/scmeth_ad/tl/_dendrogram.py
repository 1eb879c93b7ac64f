"""Hierarchical clustering of cells, variables or groups of cells."""

from functools import partial
from typing import Any, Literal

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.cluster import hierarchy
from scipy.sparse import csr_matrix

from .._calls.pooling import pool_groups
from .._data import slots
from .._data.counts import get_counts, reduce_over_cells
from .._data.layers import require_counts
from .._data.record import fingerprint, record_step, writable
from .._data.selection import MaskVar, groups_of, name_order, variable_or_all
from .._methods.profile.groups import share_correlations
from .._methods.smallwood.distances import cut_tree, linkage_of, require_pairwise
from .._support.checks import check_choice, whole_number
from .._support.docstrings import documented
from ._distances import cell_distances, made_from, row_distances

Axis = Literal["obs", "var"]
Linkage = Literal["complete", "average", "single", "weighted", "ward"]
_LINKAGES = ("complete", "average", "single", "weighted", "ward")


@documented
def dendrogram(
    adata: AnnData,
    *,
    axis: Axis = "obs",
    linkage: Linkage = "complete",
    n_clusters: int | None = None,
    groupby: str | None = None,
    mask_var: MaskVar = None,
    key_added: str | None = None,
    n_jobs: int | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Cluster cells, variables or groups of cells by the distance of :func:`~scmeth_ad.tl.distances`.

    Smallwood et al. 2014 (doi:10.1038/nmeth.3035). A pair with nothing in common takes the largest distance. The tree
    does not depend on the order of the cells. At most 20,000 items are clustered; for more cells, use `groupby` or a
    subsample.

    Parameters
    ----------
    adata
        Cells x variables with count layers.
    axis
        `"obs"` clusters the cells, and `"var"` the variables.
    linkage
        How the distance between clusters follows from that between their members.
    n_clusters
        Cut the tree into this many clusters, numbered from `"0"` by falling size.
    groupby
        Cluster the groups of this column of `.obs` instead, each by its cells' pooled counts.
    mask_var
        The variables to use: a mask, or the name of one in `.var`. By default the highly variable sites if they are
        marked, and otherwise all.
    key_added
        Write `uns[key_added]` and the columns `key_added + "_order"` and `"_cluster"` instead. Our plots use only the
        tree under the default key; scanpy's take a tree of groups as `dendrogram=key_added`.
    $n_jobs
    $copy

    Returns
    -------
    Writes `uns["dendrogram_obs"]` or `["dendrogram_var"]` with the SciPy `"linkage"` and the `"names"` of its leaves;
    `dendrogram_order`, each leaf's place from the left, to `.obs` or `.var` (NaN for unused variables); and, with
    `n_clusters`, `dendrogram_cluster`. With `groupby` it writes `uns["dendrogram_<groupby>"]` as scanpy's plots read
    it, and with `n_clusters` each cell's `obs["dendrogram_cluster"]`. Its `"correlation_matrix"`, which
    :func:`scanpy.pl.correlation_matrix` draws, is Pearson's between two groups' pooled shares in the variables that
    both cover. For those plots, a column of text becomes categorical, and categories without cells are dropped.

    Examples
    --------
    >>> adata = scm.datasets.simulate()
    >>> scm.pp.window_counts(adata)
    >>> scm.pp.highly_variable_sites(adata)
    >>> scm.tl.dendrogram(adata, n_clusters=2)
    >>> list(adata.obs["dendrogram_cluster"].cat.categories)
    ['0', '1']
    """
    check_choice("axis", axis, ("obs", "var"))
    check_choice("linkage", linkage, _LINKAGES)
    if groupby is not None and axis == "var":
        raise ValueError("groupby clusters groups of cells, so it cannot be combined with axis='var'.")
    if key_added and ("/" in key_added or key_added == slots.UNS):
        raise ValueError(f"key_added={key_added!r} holds a '/' or names the package's own record. Choose another.")
    require_counts(adata)
    columns = variable_or_all(adata, mask_var)
    tree = _new_tree(adata, axis, groupby, columns, linkage, n_jobs)
    n_leaves = len(tree["names"])
    if groupby is not None:
        leaf_of = np.asarray(groups_of(adata, groupby).codes)
    elif axis == "obs":
        leaf_of = np.arange(n_leaves)
    else:
        leaf_of = np.full(adata.n_vars, -1)
        leaf_of[columns] = np.arange(n_leaves)
    if n_clusters is not None:
        n_clusters = whole_number("n_clusters", n_clusters, maximum=n_leaves)

    result = writable(adata, copy=copy)
    frame = getattr(result, axis)
    result.uns[key_added or slots.DENDROGRAM.format(groupby or axis)] = tree
    order_key, cluster_key = (f"{key_added or 'dendrogram'}_{what}" for what in ("order", "cluster"))
    if groupby is None:
        places = np.argsort(hierarchy.leaves_list(tree["linkage"]))
        frame[order_key] = places if axis == "obs" else np.append(places, np.nan)[leaf_of]
    else:
        _match_categories(result, groupby)
    if n_clusters is not None:
        clusters = np.append(cut_tree(tree["linkage"], n_clusters), -1)[leaf_of]
        frame[cluster_key] = pd.Categorical.from_codes(clusters, [str(n) for n in range(n_clusters)])
    elif groupby is None and cluster_key in frame:
        del frame[cluster_key]  # a cut of the tree that this one replaces
    if not key_added:
        record_step(result, slots.DENDROGRAM.format(axis), linkage=linkage, n_clusters=n_clusters, groupby=groupby)
    return result if copy else None


def _match_categories(adata: AnnData, groupby: str) -> None:
    """Leave the column just the tree's groups, since scanpy finds them and their colours by their place."""
    labels, colors = adata.obs[groupby], f"{groupby}_colors"
    if isinstance(labels.dtype, pd.CategoricalDtype):
        used = labels.cat.categories.isin(labels.dropna().unique())
        if not used.all() and len(adata.uns.get(colors, ())) == len(used):
            adata.uns[colors] = np.asarray(adata.uns[colors])[used]
        adata.obs[groupby] = labels.cat.remove_unused_categories()
    elif labels.dtype == object or isinstance(labels.dtype, pd.StringDtype):
        adata.obs[groupby] = labels.astype("category")


def tree_of(adata: AnnData, axis: Axis, columns: np.ndarray, *, groupby: str | None = None) -> dict[str, Any]:
    """The stored tree if it was made from these cells and variables, or else a new one by the same linkage.

    Its `"linkage"` numbers the leaves as in `"names"`: the cells, `columns`, or the groups. Nothing is written.
    """
    stored = stored_tree(adata, axis, columns, groupby=groupby)
    return stored or _new_tree(adata, axis, groupby, columns, linkage_method(adata, groupby or axis), None)


def stored_tree(
    adata: AnnData, axis: Axis, columns: np.ndarray, *, groupby: str | None = None
) -> dict[str, Any] | None:
    """The stored tree, unless there is none or it was made from other cells or variables."""
    stored = adata.uns.get(slots.DENDROGRAM.format(groupby or axis))
    return dict(stored) if stored and stored.get(slots.MADE_FROM) == _made_from(adata, groupby, columns) else None


def linkage_method(adata: AnnData, leaves: str) -> str:
    """The linkage that was last chosen for an axis or a column of groups, or else the default."""
    return adata.uns.get(slots.DENDROGRAM.format(leaves), {}).get(slots.LINKAGE_METHOD, "complete")


def _made_from(adata: AnnData, groupby: str | None, columns: np.ndarray) -> str:
    if groupby is None:
        return made_from(adata, columns)
    groups = groups_of(adata, groupby)
    return fingerprint([made_from(adata, columns)], groups.categories, groups.codes)


def _new_tree(
    adata: AnnData, axis: Axis, groupby: str | None, columns: np.ndarray, method: str, n_jobs: int | None
) -> dict[str, Any]:
    groups = None if groupby is None else groups_of(adata, groupby)
    if groups is not None:
        names, items = groups.categories, "groups"
    else:
        names, items = (adata.obs_names, "cells") if axis == "obs" else (adata.var_names[columns], "variables")
    if len(names) < 2:
        raise ValueError(f"A dendrogram needs at least two {items}, and there are {len(names)}.")
    if groups is not None:
        require_pairwise(len(names), items, "Choose a column with fewer groups.")
        task = partial(pool_groups, np.asarray(groups.codes), len(names))
        pooled = reduce_over_cells(task, adata, columns, n_jobs=n_jobs)
        matrix = row_distances(csr_matrix(pooled[:, 0].T), csr_matrix(pooled[:, 1].T), items)
    elif axis == "obs":
        matrix = cell_distances(adata, columns, n_jobs=n_jobs)
    else:
        require_pairwise(len(names), items, "Run scm.pp.highly_variable_sites first, or pass mask_var=.")
        methylated, unmethylated = get_counts(adata, columns, n_jobs=n_jobs)
        matrix = row_distances(methylated.T, unmethylated.T, items)
    names = names.to_numpy(dtype=object)
    tree = {
        "linkage": linkage_of(matrix, method, name_order(names)),
        slots.LINKAGE_METHOD: method,
        "names": names,
        slots.MADE_FROM: _made_from(adata, groupby, columns),
    }
    if groups is not None:
        drawing = hierarchy.dendrogram(tree["linkage"], labels=list(names), no_plot=True)
        tree |= {
            "groupby": [groupby],
            "categories_ordered": drawing["ivl"],
            "categories_idx_ordered": drawing["leaves"],
            "dendrogram_info": drawing,
            "cor_method": "pearson",
            "correlation_matrix": share_correlations(pooled[:, 0], pooled[:, 1]),
        }
    return tree
