"""Gains and losses as a table."""

import numpy as np
import pandas as pd
from anndata import AnnData

from .._data.clones import stored_copy_numbers
from .._data.groups import group_rows


def segments(adata: AnnData, groupby: str | None = None) -> pd.DataFrame:
    """List the gains and losses of each cell, or of each group of cells.

    Parameters
    ----------
    adata
        Cells that :func:`~scmeth_ad.tl.copy_number` has run on.
    groupby
        A column of `.obs`, such as `"clone"`. A group has a gain or a loss where over half of its cells have, and its
        ratio is the mean of its bins' medians.

    Returns
    -------
    A row for each changed segment: `chrom`, `start`, `end`, the cell's or group's `name`, `log2_ratio` and `n_bins`.
    :func:`~scmeth_ad.io.write_bed` writes it.

    Examples
    --------
    >>> loss = scm.datasets.Effect("clone", weights={"clone_0": 1}, on="depth", chroms=["chr2"], factor=0.5)
    >>> adata = scm.datasets.simulate(n_clones=4, effects={"loss": loss})
    >>> scm.tl.copy_number(adata, size=200_000)
    >>> table = scm.get.segments(adata, "clone")
    >>> table[["chrom", "name"]].to_numpy().tolist()
    [['chr2', 'clone_0']]
    >>> scm.io.write_bed(table, getfixture("tmp_path") / "segments.bed", columns="log2_ratio")
    """
    values, bins = stored_copy_numbers(adata)
    known = ~np.isnan(values[:, 0])
    if groupby is None:
        names, values = adata.obs_names.to_numpy(dtype=object)[known], values[known]
        kinds = values
    else:
        groups = {name: rows[known[rows]] for name, rows in group_rows(adata, groupby).items() if known[rows].any()}
        names, shape = np.array(list(groups), dtype=object), (len(groups), len(bins))
        kinds = np.trunc([np.median(np.sign(values[rows]), axis=0) for rows in groups.values()]).reshape(shape)
        values = np.reshape([np.median(values[rows], axis=0) for rows in groups.values()], shape)
    new_chrom = np.diff(pd.factorize(bins["chrom"])[0], prepend=-1) != 0
    firsts = np.flatnonzero((np.diff(kinds, prepend=0) != 0) | new_chrom)
    lengths = np.diff(firsts, append=values.size)
    ratios = np.add.reduceat(values.ravel().astype(float), firsts) / lengths
    changed = kinds.ravel()[firsts] != 0
    rows, starts = np.divmod(firsts[changed], len(bins))
    table = bins.iloc[starts].reset_index(drop=True)
    table["end"] = bins["end"].to_numpy()[starts + lengths[changed] - 1]
    return table.assign(name=names[rows], log2_ratio=ratios[changed].round(3), n_bins=lengths[changed])
