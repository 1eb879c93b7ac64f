"""Names for single cells from the methylomes of known types."""

import numpy as np
import pandas as pd
from anndata import AnnData

from .._calls.base import Calls
from .._data import slots
from .._data.calls import get_calls, has_calls
from .._data.names import cell_table, check_key
from .._data.record import is_non_cpg, record_step, writable
from .._data.selection import name_order
from .._data.source import Source
from .._genome.chromosomes import some_names
from .._methods.naming.likelihood import LogRatios, log_ratios_of
from .._methods.naming.posterior import type_probabilities
from .._methods.naming.reference import OF_CPG, OF_NON_CPG, Reference
from .._support.checks import TooLittleDataError, check_probability
from .._support.docstrings import documented
from ._contexts import require_context_of

MAX_TYPES = 500
_POOL = "Pool the cells of each type with scm.get.pseudobulk(cells, 'cell_type', by='sites')."


@documented
def classify(
    adata: AnnData,
    reference: AnnData,
    *,
    min_probability: float = 0.5,
    key_added: str = slots.PREDICTED_TYPE,
    n_jobs: int | None = None,
    copy: bool = False,
) -> AnnData | None:
    r"""Name each cell by the bulk or pooled methylome that best predicts its calls, without clustering.

    At a site where the types' mean is :math:`m`, type :math:`t` deviates by :math:`d_t`, which is drawn towards the
    sites around it and towards 0. For calls with shares :math:`x`, each worth :math:`w` independent reads, the log
    likelihood ratio of the type to the mean is

    .. math::

        \sum \frac{w}{m (1 - m)} \left( k d_t (x - m) - k^2 d_t^2 / 2 \right)

    after allowing for the cell's own global level and failed conversion. The scale :math:`k`, and the share of cells
    that lie between types and so belong to none, are estimated from the cells. X, Y and the mitochondria are left out.

    Parameters
    ----------
    adata
        Cells with calls.
    reference
        One row for each type, of the same assembly and context: bulk files from :func:`scmeth_ad.io.read`, or
        :func:`scmeth_ad.get.pseudobulk` with `by="sites"`. Pool replicates into one row. It is not changed.
    min_probability
        A cell whose best type is no more probable than this gets no name.
    key_added
        The column of `.obs` to write.
    $n_jobs
    $copy

    Returns
    -------
    Writes `obs["predicted_type"]` (missing if unknown), `obs["predicted_type_probability"]` (of the best type) and
    `obsm["predicted_type_probabilities"]`, a table of all types. What a row lacks to 1 is the chance of no known type.

    Examples
    --------
    >>> cells = scm.datasets.simulate(100)
    >>> reference, query = scm.get.pseudobulk(cells[:80], "cell_type"), cells[80:].copy()
    >>> scm.tl.classify(query, reference)
    >>> bool((query.obs["predicted_type"] == query.obs["cell_type"]).mean() > 0.8)
    True
    """
    calls = get_calls(adata)
    check_probability("min_probability", min_probability)
    check_key(key_added)
    if not calls.n_calls:
        raise TooLittleDataError("The cells have no calls to classify them by.")
    terms = log_ratios_of(calls, _checked(reference, adata, calls, n_jobs), name_order(adata.obs_names), n_jobs=n_jobs)
    _check_sites(terms)
    chances, scales = type_probabilities(terms)
    best = np.where(chances.max(axis=1) > min_probability, chances.argmax(axis=1), -1)
    result = writable(adata, copy=copy)
    result.obs[key_added] = pd.Categorical.from_codes(best, list(reference.obs_names))
    result.obs[f"{key_added}_probability"] = chances.max(axis=1)
    result.obsm[f"{key_added}_probabilities"] = cell_table(result, chances, reference.obs_names)
    record_step(result, "classify", min_probability=min_probability, key_added=key_added, scales=scales.tolist())
    return result if copy else None


def _checked(reference: AnnData, adata: AnnData, calls: Calls, n_jobs: int | None) -> Reference:
    require_context_of(reference, adata, "the cells")
    if not has_calls(reference):
        raise ValueError(f"The reference has no calls at single sites. Read bulk files with scm.io.read. {_POOL}")
    if not 2 <= reference.n_obs <= MAX_TYPES or reference.obs_names.has_duplicates:
        raise ValueError(
            f"The reference needs one row for each of 2 to {MAX_TYPES} types, under distinct names. "
            f"It has {reference.n_obs:,}: {some_names(reference.obs_names)}. {_POOL}"
        )
    source = Source.of_calls(reference, n_jobs)
    if len(empty := reference.obs_names[source.calls.calls_per_cell == 0]):
        raise ValueError(f"The reference has no calls for {some_names(empty)}. Leave those rows out.")
    known = Reference(source.calls, calls.genome, source.model.cells, OF_NON_CPG if is_non_cpg(adata) else OF_CPG)
    if not len(known.chroms[0]):
        raise ValueError(
            f"The reference has no chromosome in common with the cells. It names {some_names(known.calls.genome.names)}"
            f"; the cells have {some_names(calls.genome.names)}. Check that both are of the same genome assembly."
        )
    return known


def _check_sites(terms: LogRatios) -> None:
    n_sites, shared, by_chance = terms.matches
    # Cytosines outside CpG are 40% of all bases, so there the right assembly gives only 2.5 times what chance does.
    if shared <= min(1.5 * by_chance + 3 * np.sqrt(by_chance), 0.8 * n_sites):
        raise ValueError(
            f"The reference has {shared:,} of the cells' {n_sites:,} sites in common with them, and chance would give "
            f"{by_chance:,}. Check that both are of the same genome assembly, and cover the same regions."
        )
