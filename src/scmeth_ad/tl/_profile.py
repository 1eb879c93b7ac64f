"""Each cell's mean methylation around features."""

import numpy as np
from anndata import AnnData

from .._calls.counting import UNITS, Unit
from .._data import slots
from .._data.calls import get_calls
from .._data.record import writable
from .._methods.profile.features import Anchor, anchor_keys, profile_counts
from .._support.checks import check_choice, whole_number
from .._support.docstrings import documented
from .._support.memory import require_memory
from .._support.parallel import n_threads
from ..io._regions import Regions, describe, locate_regions, on_minus_strand

_MAX_FLANK = 10_000_000


@documented
def profile(
    adata: AnnData,
    regions: Regions,
    *,
    feature: str | None = None,
    anchor: Anchor | None = None,
    flank: int = 5000,
    bin_size: int = 200,
    unit: Unit = "reads",
    key_added: str = slots.PROFILE,
    n_jobs: int | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Average each cell's methylation by distance from features, such as transcription start sites.

    A call at position p lies at the distance `p - a` from a feature's anchor a, or `a - p` on the minus strand.
    A cell's value in a bin of distances is its methylated count over its total count, each summed over all features.

    Parameters
    ----------
    adata
        Cells with calls.
    regions
        A BED, GTF or GFF3 file, or a DataFrame with `chrom`, `start`, `end` and perhaps `strand`.
    feature
        What to take from the file, as in :func:`scmeth_ad.io.read_regions`; by default a BED's rows or a GTF's genes.
    anchor
        The base of each feature that lies at distance 0: its first, middle or last, read along its strand. By default
        the first, which is a gene's TSS; or the middle, for `feature="promoter"` and for features without strands.
    flank
        The bases on each side, a multiple of `bin_size`.
    bin_size
        The width of a bin in bases.
    unit
        `"reads"` counts every read. `"sites"` counts each covered site once, by the majority of its reads.
    key_added
        The name of the result.
    $n_jobs
    $copy

    Returns
    -------
    Writes `obsm["profile"]`, cells x bins and NaN where there is no call; the total counts to
    `obsm["profile_coverage"]`; and to `uns["profile"]` the bins' middles as `distance`, `anchor`, `n_features` and
    `unit`. :func:`scmeth_ad.pl.profile` draws cells or groups from those.

    Examples
    --------
    >>> adata = scm.datasets.simulate()
    >>> scm.tl.profile(adata, adata.uns["truth"]["regions"], flank=4000, bin_size=500)
    >>> adata.obsm["profile"].shape
    (60, 16)
    """
    flank, bin_size = whole_number("flank", flank, maximum=_MAX_FLANK), whole_number("bin_size", bin_size)
    if flank % bin_size:
        raise ValueError(f"flank={flank} must be a multiple of bin_size={bin_size}.")
    check_choice("anchor", anchor, (None, "start", "center", "end"))
    check_choice("unit", unit, UNITS)
    if "/" in key_added or key_added in ("", slots.UNS, slots.CALLS, slots.CALLS_ID):
        raise ValueError(f"key_added={key_added!r} is empty, holds a '/' or names the calls. Choose another.")
    calls = get_calls(adata)
    n_bins = 2 * flank // bin_size
    n_bytes = 16 * adata.n_obs * n_bins * (2 + 2 * n_threads(n_jobs))
    require_memory(n_bytes, f"Profiles of {adata.n_obs:,} cells in {n_bins:,} bins", "Raise bin_size.")
    frame, features = locate_regions(regions, calls.genome, feature=feature)
    if anchor is None:
        anchor = "start" if "strand" in frame and (frame["strand"] != ".").any() and feature != "promoter" else "center"
    known = calls.genome.index(frame["chrom"]) >= 0
    minus = on_minus_strand(frame)[known]
    anchors = anchor_keys(features[known], minus, anchor)
    methylated, total = profile_counts(calls, anchors, minus, flank, bin_size, unit, n_jobs)
    if not total.any():
        raise ValueError(f"No call lies within {flank:,} bases of a feature of {describe(regions)}.")
    result = writable(adata, copy=copy)
    result.obsm[key_added] = (methylated / np.where(total > 0, total, np.nan)).astype(np.float32)
    result.obsm[slots.PROFILE_COVERAGE.format(key_added)] = total.copy()
    distance = np.arange(-flank, flank, bin_size) + bin_size / 2
    result.uns[key_added] = {"distance": distance, "anchor": anchor, "n_features": len(anchors), "unit": unit}
    return result if copy else None
