"""Placing new cells in an analysed reference."""

from collections.abc import Sequence
from copy import deepcopy
from itertools import chain, count

import numpy as np
import pandas as pd
from anndata import AnnData
from threadpoolctl import threadpool_limits

from .._calls.base import Calls
from .._calls.count_matrix import CountsAsCalls
from .._calls.counting import count_regions
from .._data import slots
from .._data.calls import get_calls, has_calls
from .._data.counts import count_unit, get_counts
from .._data.embedding import stored_cells, uns_key
from .._data.projection import stored_projection
from .._data.record import record_step, writable
from .._data.selection import has_coordinates, name_order, on_chromosomes, require_columns
from .._genome.chromosomes import SEX_AND_MITOCHONDRIAL, some_names
from .._genome.intervals import Intervals
from .._methods.embedding.pca import Placed
from .._methods.mapping.labels import Reference, transfer_labels
from .._methods.mapping.landmarks import misses_landmarks
from .._support.checks import check_probability
from .._support.docstrings import documented
from .._support.log import logger, warn
from ._contexts import require_context_of

_MOST_LABELS = 1000


@documented
def map_cells(
    query: AnnData,
    reference: AnnData,
    obs: str | Sequence[str] | None = None,
    *,
    use_rep: str = slots.X_PCA,
    min_probability: float = 0.5,
    rng: int | np.random.Generator | None = 0,
    n_jobs: int | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Place new cells in the embedding of a reference, and give them its labels. The reference is not changed.

    The cells' residuals in the reference's regions are projected on its components. Each label is a mixture of t
    distributions there, as wide as a cell's coverage demands, and one broad distribution stands for kinds of cell that
    the reference lacks. The query's mix of kinds is estimated, so it may be sorted. So is an offset for its donor and
    plate, which is limited to what the two halves of the genome show that such effects can be.

    Parameters
    ----------
    query
        Cells with calls, of the reference's context and assembly. Map each experiment by itself, with all its cells at
        once. If the reference was embedded from counts alone, counts in the same variables will do.
    reference
        Cells after :func:`~scmeth_ad.tl.pca`, with the same variables as then. Cells may have been dropped since, and
        so may the calls and the layers.
    obs
        One or more columns of `reference.obs` with labels. By default the cells are only placed.
    use_rep
        The reference's embedding, if :func:`~scmeth_ad.tl.pca` had `key_added`. The query's gets the same key.
    min_probability
        A cell whose likeliest label is less probable gets none.
    $rng
    $n_jobs
    copy
        Return a new AnnData, and leave `query` as it is.

    Returns
    -------
    Writes into the query, for each `key` in `obs`, `obs[key]` (missing if unknown) and `obs[key + "_probability"]`,
    that of the likeliest label. Like :func:`~scmeth_ad.tl.pca`, it writes `obsm["X_pca"]`, `["noise_X_pca"]`,
    `uns["pca"]`, `obs["global_level"]` and `["effective_coverage"]`. The offset is taken out of `X_pca`.

    If the query has its own `obs[key]`, that column moves to `obs[key + "_former"]`, with a warning. If that name is
    taken too, it gets a number, as in `"cell_type_former_2"`.

    Examples
    --------
    >>> cells = scm.datasets.simulate(100, n_regions=100)
    >>> reference, query = cells[:70].copy(), cells[70:].copy()
    >>> scm.pp.variable_regions(reference)
    >>> scm.tl.pca(reference)
    >>> reference.obs["name"] = reference.obs["cell_type"]
    >>> scm.tl.map_cells(query, reference, obs="name")
    >>> bool((query.obs["name"] == query.obs["cell_type"]).mean() > 0.9)
    True
    """
    require_context_of(reference, query, "the query")
    if query is reference and not copy:
        raise ValueError("The query is the reference itself, which must not change. Pass copy=True.")
    check_probability("min_probability", min_probability)
    projection, columns, landmarks = stored_projection(reference, use_rep)
    known = stored_cells(reference, use_rep)
    require_columns(reference.obs, [slots.GLOBAL_LEVEL], "scm.tl.pca on the reference")
    labels = {key: _labels(reference, key) for key in ([obs] if isinstance(obs, str) else obs or ())}
    if not (known.coverage > 0).any() or not query.n_obs:
        raise ValueError("The query and the reference each need a cell with data.")
    calls, regions = _in_variables(query, reference, columns, landmarks, n_jobs)

    generator, clear = np.random.default_rng(rng), slice(known.scores.shape[1])
    order, used, found = name_order(query.obs_names), name_order(reference.obs_names), {}
    used = used[known.coverage[used] > 0]
    known_levels = reference.obs[slots.GLOBAL_LEVEL].to_numpy(dtype=float)[used]
    atlas = Reference(Placed(known.scores[used], known.noise[used], known.coverage[used]), known_levels, projection)
    with threadpool_limits(1):
        placed, levels = projection.place(calls, regions, n_jobs)
        new = Placed(placed.scores[order, clear], placed.noise[order, clear], placed.coverage[order])
        # The offset is best seen against the finest labels, which come last.
        for key, names in sorted(labels.items(), key=lambda item: len(item[1].categories)) or [("", None)]:
            codes = np.zeros(len(used), dtype=np.int64) if names is None else names.codes[used].astype(np.int64)
            *found[key], offset = transfer_labels(atlas, codes, new, generator)
    placed.scores[placed.coverage > 0, clear] -= offset

    result, rows = writable(query, copy=copy), np.argsort(order)
    for key, names in labels.items():
        best, probabilities = (values[rows] for values in found[key])
        given = pd.Categorical.from_codes(np.where(probabilities >= min_probability, best, -1), dtype=names.dtype)
        _keep_former(result, key, given)
        result.obs[key] = given
        result.obs[f"{key}_probability"] = probabilities
        result.uns.pop(f"{key}_colors", None)
        if f"{key}_colors" in reference.uns:
            result.uns[f"{key}_colors"] = list(reference.uns[f"{key}_colors"])
        logger.info("%s of %s cells fit no %s of the reference.", result.obs[key].isna().sum(), result.n_obs, key)
    _store(result, reference, use_rep, placed, levels)
    record_step(result, "map_cells", obs=list(labels) or None, use_rep=use_rep, min_probability=float(min_probability))
    return result if copy else None


def _labels(reference: AnnData, key: str) -> pd.Categorical:
    if key not in reference.obs:
        raise KeyError(f"reference.obs has no column {key!r}. It has: {some_names(reference.obs.columns, 30)}.")
    labels = pd.Categorical(reference.obs[key])
    if not 0 < (n_labels := reference.obs[key].nunique()) <= min(max(reference.n_obs / 2, 2), _MOST_LABELS):
        raise ValueError(
            f"reference.obs[{key!r}] has {n_labels:,} values for {reference.n_obs:,} cells. obs must name labels that "
            f"cells share, such as their types, and at most {_MOST_LABELS:,}."
        )
    return labels


def _keep_former(result: AnnData, key: str, given: pd.Categorical) -> None:
    """Copy the column that the labels will replace, unless an earlier mapping gave the same."""
    if key not in result.obs or (f"{key}_probability" in result.obs and given.equals(result.obs[key].array)):
        return
    names = chain([f"{key}_former"], (f"{key}_former_{number}" for number in count(2)))
    former = next(name for name in names if name not in result.obs)
    warn(f"The query's obs[{key!r}] now holds the reference's labels. Its former values are in obs[{former!r}].")
    result.obs[former] = result.obs[key]
    if f"{key}_colors" in result.uns:
        result.uns[f"{former}_colors"] = result.uns[f"{key}_colors"]


def _in_variables(
    query: AnnData, reference: AnnData, columns: np.ndarray, landmarks: pd.DataFrame | None, n_jobs: int | None
) -> tuple[Calls, Intervals]:
    """The query's calls, or its counts if the reference was embedded from such, and where the `columns` lie in them."""
    if landmarks is not None:
        calls, regions = _calls_and_regions(query, reference)
        if misses_landmarks(calls, landmarks):
            raise ValueError(
                "The query's sites match the reference's no better than chance. Check that both are of the same genome "
                "assembly and context."
            )
        return calls, regions[columns]
    if has_calls(query) and has_coordinates(reference):
        counts = count_regions(*_calls_and_regions(query, reference), count_unit(reference), n_jobs=n_jobs)[:2]
    elif query.var_names.is_unique and (places := query.var_names.get_indexer(reference.var_names)).min() >= 0:
        methylated, unmethylated = (layer[:, places].sorted_indices() for layer in get_counts(query, n_jobs=n_jobs))
        counts = methylated, unmethylated
    else:
        raise ValueError(
            "The reference was embedded from counts, so the query needs counts in each of its variables, named as they "
            f"are: {some_names(reference.var_names, 3)}."
        )
    return CountsAsCalls(*counts, on_chromosomes(reference, SEX_AND_MITOCHONDRIAL)), CountsAsCalls.places(columns)


def _calls_and_regions(query: AnnData, reference: AnnData) -> tuple[Calls, Intervals]:
    calls = get_calls(query)
    if not has_coordinates(reference):
        raise ValueError("The reference's variables need the columns 'chrom', 'start' and 'end' in .var.")
    regions = Intervals.from_frame(reference.var, calls.genome)
    if not regions.ends.any():
        raise ValueError(
            "The reference has no region in common with the query. Its regions lie on "
            f"{some_names(reference.var['chrom'].unique())}, and the query's calls on {some_names(calls.genome.names)}."
            " Check that both are of the same genome assembly."
        )
    return calls, regions


def _store(result: AnnData, reference: AnnData, key: str, placed: Placed, levels: np.ndarray) -> None:
    """As `tl.pca` does, but without loadings. Any that the query has belong to the embedding that this one replaces."""
    result.obs[slots.GLOBAL_LEVEL] = np.where(placed.coverage > 0, levels, np.nan)
    result.obs[slots.EFFECTIVE_COVERAGE] = placed.coverage
    result.obsm[key] = placed.scores.astype(np.float32)
    result.obsm[slots.NOISE.format(key)] = placed.noise.astype(np.float32)
    for stale in (slots.PCS if key == slots.X_PCA else key, slots.PROJECTION_TABLE.format(key)):
        result.varm.pop(stale, None)
    described = reference.uns[uns_key(key)]
    result.uns[uns_key(key)] = {name: deepcopy(value) for name, value in described.items() if name != slots.PROJECTION}
