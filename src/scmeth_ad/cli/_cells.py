"""Which cells `scmeth run` analyses, and the user's columns about them."""

from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData

from .. import io, pp
from .._data import slots
from .._data.record import become, is_non_cpg
from .._genome.chromosomes import some_names
from ._console import note, say

METRICS = (
    slots.N_SITES,
    slots.N_METHYLATED,
    slots.N_UNMETHYLATED,
    slots.MEAN_METHYLATION,
    slots.MEAN_METHYLATION_CH,
    slots.CONVERSION_RATE,
    slots.N_BLACKLISTED,
    slots.N_UNPLACED,
)
"""The columns that reading may give."""

_FAILED_BELOW = 0.03
"""Of a typical good cell's sites. Half the share of the poorest published cells in our test data, 6.3% and 6.7%."""
_ENOUGH_CPG_SITES = 50_000
"""A cell with so many stays, however deep the others are."""
_OTHER_CYTOSINES_PER_CPG = 20  # in mammals
_UNCONVERTED = 0.1
"""How much worse than the median cell is a failure. Neurons exceed glia by less in non-CpG methylation."""
_NEEDED = {slots.CONVERSION_RATE: "a spike-in, such as lambda", slots.MEAN_METHYLATION_CH: "non-CpG calls"}


def drop_failed_cells(adata: AnnData, min_sites: int | None) -> dict[str, str]:
    """Drop the cells below `min_sites`, or by default the failed wells, and say so. Gives each one's reason."""
    n_sites = adata.obs[slots.N_SITES].copy()
    if not n_sites.any():
        raise ValueError("No cell has any calls. Check the files, --context and --exclude-chrom.")
    limit = min_sites or fewest_sites(n_sites.to_numpy(), non_cpg=is_non_cpg(adata))
    if len(dropped := n_sites.index[n_sites < limit]):
        pp.filter_cells(adata, min_sites=limit)
        cause = "covering fewer sites than --min-sites" if min_sites else "failed wells, which cover fewer sites than"
        say(
            f"Left out {len(dropped):,} of {len(n_sites):,} cells {'for' if min_sites else 'as'} {cause} {limit:,}: "
            f"{some_names(dropped)}.{'' if min_sites else ' --min-sites sets another limit.'}"
        )
    if adata.n_obs < 2:
        raise ValueError("Only one cell has enough calls, and comparing cells takes two. Give one file for each cell.")
    return dict.fromkeys(dropped, f"with fewer than {limit:,} sites{'' if min_sites else ' (failed wells)'}")


def drop_unconverted_cells(
    adata: AnnData, min_conversion: float | None, max_methylation_ch: float | None
) -> dict[str, str]:
    """Drop the cells beyond these limits, or by default those far worse than the median cell, and say so."""
    reasons = dict[str, str]()
    for key, option, limit, sign in (
        (slots.CONVERSION_RATE, "--min-conversion", min_conversion, -1),
        (slots.MEAN_METHYLATION_CH, "--max-methylation-ch", max_methylation_ch, 1),
    ):
        if key not in adata.obs or adata.obs[key].isna().all():
            if limit is not None:
                raise ValueError(f"{option} judges {key}, which these files do not give. It needs {_NEEDED[key]}.")
            continue
        faults = sign * adata.obs[key]
        highest = faults.quantile(0.5, interpolation="higher") + _UNCONVERTED if limit is None else sign * limit
        if len(dropped := faults.index[faults > highest]):
            if adata.n_obs - len(dropped) < 2:
                raise ValueError(
                    f"{option} leaves fewer than two cells. The median {key} is {adata.obs[key].median():.3g}."
                )
            reason = f"as poorly converted, with {key} {'above' if sign > 0 else 'below'} {sign * highest:.3g}"
            say(
                f"Left out {len(dropped):,} of {adata.n_obs:,} cells {reason}: {some_names(dropped)}. "
                f"{option} sets another limit."
            )
            reasons |= dict.fromkeys(dropped, reason)
            become(adata, adata[~(faults > highest).to_numpy()].copy())
    return reasons


def fewest_sites(n_sites: np.ndarray, *, non_cpg: bool = False) -> int:
    """The sites below which a well has failed.

    The typical good cell is the one that holds the median call. Failed wells hold few calls, so they hardly move it,
    even where they are most of the plate. One bulk sample may hold most calls, so the best counts as the second best.
    """
    ranked = np.sort(n_sites)
    ranked[-1] = ranked[-2:][0]
    calls = np.cumsum(ranked)
    typical = ranked[np.searchsorted(calls, calls[-1] / 2)]
    enough = _ENOUGH_CPG_SITES * (_OTHER_CYTOSINES_PER_CPG if non_cpg else 1)
    return int(np.clip(np.ceil(_FAILED_BELOW * typical), 1, enough))


def read_sheet(file: Path | None, cells: Sequence[str]) -> pd.DataFrame:
    """The sheet's columns, with a row for each cell."""
    named = AnnData(obs=pd.DataFrame(index=pd.Index(cells, dtype=str)))
    if file is not None:
        io.add_sample_sheet(named, file)
    return named.obs


def names_beside(columns: Collection[str], results: Collection[str]) -> dict[str, str]:
    """The name under which each column of the sheet is saved: its own, unless a result has that."""
    names, taken = {column: column for column in columns}, {*columns, *results}
    for column in filter(results.__contains__, columns):
        while names[column] in taken:
            names[column] += "_sheet"
        taken.add(names[column])
        note(f"The results have a column {column!r}, so the sample sheet's is saved as {names[column]!r}.")
    return names
