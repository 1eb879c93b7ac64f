"""A tree of descent, and clones."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from anndata import AnnData
from threadpoolctl import threadpool_limits

from .._data import slots
from .._data.batches import batch_names
from .._data.record import is_non_cpg, record_step, settings, writable
from .._data.selection import groups_of, name_order, require_labels
from .._data.source import Source
from .._genome.chromosomes import SEX_AND_MITOCHONDRIAL, listed_names
from .._methods.lineage.fitting import fit_lineage
from .._methods.lineage.pairs import N_STRETCHES, sum_pairs
from .._support.checks import TooLittleDataError, whole_number
from .._support.docstrings import documented
from .._support.log import logger
from .._support.memory import require_memory
from .._support.parallel import n_threads

MAX_CELLS = 5000
_MIN_CELLS = 4
_FEWER_CELLS = "Take one donor at a time, or a subsample."
_BYTES_PER_SQUARE, _BYTES_PER_THREAD = 160, 16


@documented
def lineage(
    adata: AnnData,
    n_clusters: int | None = None,
    *,
    groupby: str | Sequence[str] | None = None,
    exclude_chroms: str | Sequence[str] | None = SEX_AND_MITOCHONDRIAL,
    n_resamples: int = 100,
    rng: int | np.random.Generator | None = 0,
    n_jobs: int | None = None,
    copy: bool = False,
) -> AnnData | None:
    r"""Build a tree of descent from single CpGs that flipped in an ancestor, and cut it into clones.

    Two cells are as alike as their residuals :math:`r` at the CpGs that both cover:

    .. math::

        K_{ij} = \frac{\sum w_i r_i \, w_j r_j}{\sum w_i (1 - h_i) \, w_j (1 - h_j)}

    A residual is what is left after the site's level, the cell's global level, and its level in the surrounding
    131 kb; :math:`w` is the call's effective coverage and :math:`h` its leverage. The tree is average linkage on the
    components of :math:`K` that stand above the noise. Its support is the transfer bootstrap (Lemoine et al. 2018,
    doi:10.1038/s41586-018-0043-0) over 32 stretches of the genome. See :doc:`/methods/clones`.

    At most 5,000 cells are compared; time and memory grow with the square of their number.

    Parameters
    ----------
    adata
        Cells with CpG calls.
    n_clusters
        The number of clones. By default the tree is cut at every fork that the data support, with at least three
        cells on each side; unrelated cells are one clone.
    groupby
        Columns of `.obs`, such as the cell type and the plate, whose differences are not descent. Without it, cell
        types come out as clones. Cells without a label form one more group.
    exclude_chroms
        Chromosomes to leave out, by name or as in `*_random`.
    n_resamples
        How many resampled trees give the support.
    rng
        Seed or generator for the resampling. The tree and the clones do not depend on it.
    $n_jobs
    $copy

    Returns
    -------
    Writes `uns["lineage"]` with the SciPy `"linkage"`, the `"support"` of each of its rows from 0 to 1, and the
    `"names"` of its leaves; `obs["clone"]`, numbered from `"0"` by falling size; and `obs["epimutation_rate"]`, how
    often the cell contradicts sites at which the others agree. A cell that shares under 100 calls with the
    others is in neither tree nor clone.

    Examples
    --------
    >>> flips = scm.datasets.Effect("clone", where="cpgs", share=0.05, level="flipped")
    >>> adata = scm.datasets.simulate(n_types=1, n_clones=3, effects={"flips": flips})
    >>> scm.tl.lineage(adata)
    >>> adata.obs["clone"].value_counts().tolist()
    [20, 20, 20]
    """
    source = Source.of_calls(adata, n_jobs)
    if reason := why_no_lineage(adata):
        raise ValueError(reason)
    n_resamples = whole_number("n_resamples", n_resamples)
    rows = name_order(adata.obs_names)
    rows = rows[source.calls.calls_per_cell[rows] > 0]
    _require_size(len(rows), n_jobs)
    if n_clusters is not None:
        n_clusters = whole_number("n_clusters", n_clusters, maximum=len(rows))
    columns = batch_names(groupby)
    groups = _indicators(adata, columns)[rows]
    excluded = () if exclude_chroms is None else listed_names(exclude_chroms)

    with threadpool_limits(1):
        model = source.model.take(rows)
        sums = sum_pairs(source.calls.take(rows), model, ~source.calls.genome.matching(excluded), n_jobs=n_jobs)
        rates = sums.epimutation_rates
        kept, sums = sums.comparable()
        if kept.sum() < max(_MIN_CELLS, n_clusters or 0):
            raise TooLittleDataError(f"Only {kept.sum()} cells share enough CpGs with the others for a lineage.")
        cells, generator = model.cells.take(kept), np.random.default_rng(rng)
        found = fit_lineage(sums, cells, groups[kept], n_clones=n_clusters, n_resamples=n_resamples, rng=generator)
    leaves = np.sort(rows[kept])
    if len(leaves) < adata.n_obs:
        logger.warning("%s cells share too few CpGs with the others, and get no clone.", adata.n_obs - len(leaves))
    _warn_of_unplaced_groups(groups[kept], found.clones)
    tree = found.tree
    is_leaf = tree[:, :2] < len(leaves)
    tree[:, :2][is_leaf] = np.searchsorted(leaves, rows[kept])[tree[:, :2][is_leaf].astype(np.int64)]
    clones, all_rates = np.full(adata.n_obs, -1), np.full(adata.n_obs, np.nan)
    clones[rows[kept]], all_rates[rows] = found.clones, rates

    result = writable(adata, copy=copy)
    source.keep_model(result)
    names = adata.obs_names[leaves].to_numpy(dtype=object)
    result.uns[slots.LINEAGE] = {"linkage": tree, "support": found.support, "names": names}
    result.obs[slots.CLONE] = pd.Categorical.from_codes(clones, [str(n) for n in range(clones.max() + 1)])
    result.obs[slots.EPIMUTATION_RATE] = all_rates
    record_step(
        result,
        "lineage",
        n_clusters=n_clusters,
        groupby=columns or None,
        exclude_chroms=list(excluded) or None,
        n_resamples=n_resamples,
    )
    return result if copy else None


def why_no_lineage(adata: AnnData) -> str | None:
    """What rules a lineage out, whatever the calls hold."""
    context = str(settings(adata).get(slots.CONTEXT, "CG"))
    if is_non_cpg(adata) or context.upper() in ("GC", "GCH"):
        return f"Only CpG methylation is copied when cells divide, and these calls are of {context}."
    if adata.n_obs > MAX_CELLS:
        return f"A lineage is limited to {MAX_CELLS:,} cells, and there are {adata.n_obs:,}. {_FEWER_CELLS}"
    return None


def _warn_of_unplaced_groups(groups: np.ndarray, clones: np.ndarray) -> None:
    """What sets a group apart is taken for its effect, so only a group that spans clones can be placed among them."""
    sizes = groups[:, 1:].T @ np.equal.outer(clones, np.unique(clones))
    if (
        sizes.shape[1] > 1
        and ((sizes.max(axis=1) >= 0.9 * sizes.sum(axis=1)) & (sizes.sum(axis=1) >= _MIN_CELLS)).any()
    ):
        logger.warning(
            "A group of groupby lies in one clone. Its descent cannot be told from its type, so it may be a clone of "
            "its own, such as the normal cells beside a tumour. Run again without that column to see."
        )


def _require_size(n_cells: int, n_jobs: int | None) -> None:
    if n_cells < _MIN_CELLS:
        raise TooLittleDataError(f"A lineage needs at least {_MIN_CELLS} cells with calls, and there are {n_cells}.")
    per_square = _BYTES_PER_SQUARE + _BYTES_PER_THREAD * min(n_threads(n_jobs), N_STRETCHES // 2)
    require_memory(per_square * n_cells**2, f"The lineage of {n_cells:,} cells", _FEWER_CELLS)


def _indicators(adata: AnnData, columns: list[str]) -> np.ndarray:
    """Cells x (a constant, and the groups of each column)."""
    blocks = [np.ones((adata.n_obs, 1))]
    for name in columns:
        require_labels(adata, name, "groupby takes groups, such as cell types.")
        codes = groups_of(adata, name).codes
        blocks.append(np.equal.outer(codes, np.unique(codes)))
    return np.hstack(blocks)
