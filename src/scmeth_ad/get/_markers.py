"""The ranking of variables as a table."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from anndata import AnnData

from .._data import slots
from .._data.record import fingerprint, settings
from .._data.selection import groups_of
from .._genome.chromosomes import some_names
from .._support.checks import whole_number


def markers(
    adata: AnnData,
    group: str | int | Iterable[str | int] | None = None,
    *,
    key: str = slots.RANKING,
    n_top: int | None = None,
    max_qvalue: float | None = None,
    min_difference: float | None = None,
) -> pd.DataFrame:
    """The result of :func:`~scmeth_ad.tl.rank_regions_groups` as a table.

    Parameters
    ----------
    adata
        An AnnData with a ranking.
    group
        One group or several. By default all that were tested and still have cells.
    key
        The ranking's key in `.uns`.
    n_top
        At most this many rows for each group, after the other filters.
    max_qvalue
        Keep the rows whose q-value is at most this.
    min_difference
        Keep the rows whose difference is at least this, in either direction.

    Returns
    -------
    The columns of :func:`~scmeth_ad.tl.find_dmrs`, and the variable's `name`, by group and in rank order.
    Coordinates, and the `nearest_gene` and `gene_distance` of :func:`~scmeth_ad.tl.annotate`, are there if `.var` has
    them. Variables that were not tested, or have since been removed, are left out.

    Examples
    --------
    >>> adata = scm.datasets.simulate()
    >>> scm.pp.window_counts(adata, size=2000, step=2000)
    >>> scm.tl.rank_regions_groups(adata, "cell_type")
    >>> bool((scm.get.markers(adata, "type_0", n_top=5)["difference"] < -0.3).all())
    True
    """
    settings(adata)
    ranking = adata.uns.get(key, {})
    if not set(slots.RANKING_FIELDS.values()) <= set(ranking):
        raise ValueError(f"adata.uns[{key!r}] holds no ranking of regions. Run scm.tl.rank_regions_groups first.")
    n_top = None if n_top is None else whole_number("n_top", n_top)
    tested, groupby = ranking["names"].dtype.names, ranking["params"]["groupby"]
    if groupby in adata.obs and ranking.get(slots.MADE_FROM) != fingerprint(adata.obs_names):
        tested = [name for name in tested if name in groups_of(adata, groupby).categories]
        if not tested:
            raise ValueError("None of the ranked groups has cells left. Run scm.tl.rank_regions_groups again.")
    several = isinstance(group, Iterable) and not isinstance(group, str)
    groups = tested if group is None else [str(name) for name in (group if several else [group])]  # type: ignore[union-attr]
    if not groups or not set(groups) <= set(tested):
        raise ValueError(f"The ranking has cells of the groups {some_names(tested, 30)}, not {group!r}.")
    # A name that several variables share does not tell whose coordinates are meant.
    known = adata.var[~adata.var_names.duplicated(keep=False)]
    coordinates, genes = known.filter(slots.COORDINATES), known.filter(["nearest_gene", "gene_distance"])
    tables = []
    for name in groups:
        table = pd.DataFrame({column: ranking[field][name] for column, field in slots.RANKING_FIELDS.items()})
        names = pd.Index(ranking["names"][name])
        keep = ranking["tested"][name] & names.isin(adata.var_names)
        if max_qvalue is not None:
            keep &= ranking["pvals_adj"][name] <= max_qvalue
        if min_difference is not None:
            keep &= np.abs(ranking["logfoldchanges"][name]) >= min_difference
        rows = np.flatnonzero(keep)[:n_top]
        places = coordinates.reindex(names[rows]).reset_index(drop=True)
        places = places.assign(name=names[rows], group=name, reference=ranking["params"]["reference"])
        tables.append(places.join(table.iloc[rows].reset_index(drop=True)))
    return pd.concat(tables, ignore_index=True).join(genes, on="name")
