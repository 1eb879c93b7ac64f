"""Calls as a cells x sites AnnData."""

import numpy as np
from anndata import AnnData

from .._calls.counting import count_regions
from .._calls.stripes import Stripe, map_stripes
from .._data import slots
from .._data.calls import get_calls
from .._data.record import settings, update_settings
from .._genome.intervals import BYTES_PER_VARIABLE, Intervals, Region, parse_region
from .._support.docstrings import documented
from .._support.memory import require_memory


@documented
def sites(adata: AnnData, region: Region | None = None, *, n_jobs: int | None = None) -> AnnData:
    """Take the calls out as an ordinary AnnData whose variables are the covered sites.

    Parameters
    ----------
    adata
        Cells with calls.
    region
        `"chr1"`, `"chr1:1000-2000"` or `("chr1", 1000, 2000)`; 0-based and half-open. By default the whole genome,
        whose 20 million names take several gigabytes.
    $n_jobs

    Returns
    -------
    A new AnnData in memory with a copy of `.obs`, `var["chrom"]`, `["start"]` and `["end"]`, and sparse
    `layers["methylated"]` and `["unmethylated"]`.

    Examples
    --------
    >>> found = scm.get.sites(scm.datasets.simulate(), "chr1:0-50000")
    >>> bool((found.var["end"] <= 50000).all())
    True
    """
    calls = get_calls(adata)
    if region is None:
        keys = np.concatenate(list(map_stripes(_possible_sites, calls, n_jobs=n_jobs)))
    else:
        keys = calls.possible_sites(*parse_region(region, calls.genome))
    require_memory(
        BYTES_PER_VARIABLE * len(keys), f"{len(keys):,} sites as variables", "Pass a region, such as 'chr1'."
    )
    intervals = Intervals(keys, keys + 1)
    methylated, unmethylated, covered = count_regions(calls, intervals, "reads", min_cells=1, n_jobs=n_jobs)
    result = AnnData(
        obs=adata.obs.copy(),
        var=intervals[covered].to_frame(calls.genome),
        layers={slots.METHYLATED: methylated, slots.UNMETHYLATED: unmethylated},
    )
    update_settings(result, {slots.CONTEXT: settings(adata).get(slots.CONTEXT), slots.UNIT: "reads"})
    return result


def _possible_sites(stripe: Stripe) -> np.ndarray:
    return stripe.calls.possible_sites(stripe.start, stripe.stop)
