"""One embedding of several contexts."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from threadpoolctl import threadpool_limits

from .._data import slots
from .._data.embedding import stored_cells, uns_key
from .._data.record import record_step, settings, writable
from .._genome.chromosomes import some_names
from .._methods.embedding.pca import Placed
from .._methods.joint.joining import Context, join_contexts
from .._support.checks import whole_number


def joint_pca(
    contexts: Mapping[str, AnnData] | Any,
    n_comps: int | None = None,
    *,
    use_rep: str = slots.X_PCA,
    key_added: str = slots.X_JOINT,
) -> None:
    r"""Embed the cells by several contexts at once, each weighed by its signal.

    Each context's components are divided by the standard deviation of its noise, and its global level is damped
    unless it falls into groups. If their variance :math:`s` is then below 1, they are multiplied by :math:`\sqrt s`.
    So a context counts as much as it tells, and one that tells nothing does no harm. The joined components are turned
    to their principal axes. Batches stay as each :func:`~scmeth_ad.tl.pca` left them.

    Parameters
    ----------
    contexts
        A mapping from names to AnnData, as :func:`~scmeth_ad.io.read_contexts` gives, or a MuData. Each has had
        :func:`~scmeth_ad.tl.pca`, and has the same cells, in any order.
    n_comps
        The number of components. By default as many as one context has, and at least all that are more than noise.
    use_rep
        The embedding in each `.obsm`.
    key_added
        The key to write.

    Returns
    -------
    Writes into each context `obsm["X_joint"]` and `["noise_X_joint"]`; `obs["X_joint_coverage"]`, the cell's coverage
    relative to the median cell; and `uns["X_joint"]` with `variance`, `n_signal`, and the `contexts` with their
    `signal_share`. A MuData gets `obsm["X_joint"]` too. Pass `use_rep="X_joint"` to :func:`~scmeth_ad.tl.cluster`
    and :func:`~scmeth_ad.tl.doublets`. :func:`scanpy.pp.neighbors` takes it too, from 1.13 on as `use="obsm.X_joint"`.

    Examples
    --------
    >>> cells = {name: scm.datasets.simulate(context=name, chrom_sizes=[500_000]) for name in ("CG", "GC")}
    >>> for adata in cells.values():
    ...     scm.pp.window_counts(adata, size=5000, step=5000)
    ...     scm.tl.pca(adata)
    >>> scm.tl.joint_pca(cells)
    >>> cells["CG"].obsm["X_joint"].shape
    (60, 20)
    """
    adatas = getattr(contexts, "mod", contexts)
    if not isinstance(adatas, Mapping) or not adatas:
        raise ValueError("contexts must map names to AnnData, as in {'CG': cg, 'CH': ch}, or be a MuData.")
    if key_added in (use_rep, slots.X_PCA, slots.PCA, slots.UNS):
        raise ValueError(f"key_added={key_added!r} would replace what the joint embedding is made from.")
    n_comps = None if n_comps is None else whole_number("n_comps", n_comps)
    names = _shared_cells(adatas)
    parts = [_context(name, adata, names, use_rep) for name, adata in adatas.items()]
    with threadpool_limits(1):
        cells, n_signal, shares = join_contexts(parts, n_comps)
    for adata in adatas.values():
        rows, result = names.get_indexer(adata.obs_names), writable(adata, copy=False)
        result.obsm[key_added] = cells.scores[rows].astype(np.float32)
        result.obsm[slots.NOISE.format(key_added)] = cells.noise[rows].astype(np.float32)
        result.obs[slots.RELATIVE_COVERAGE.format(key_added)] = cells.coverage[rows]
        result.uns[key_added] = {
            "variance": cells.scores.var(axis=0, ddof=1),
            slots.N_SIGNAL: n_signal,
            "contexts": list(map(str, adatas)),
            "signal_share": shares.copy(),
        }
        record_step(result, "joint_pca", use_rep=use_rep, key_added=key_added)
    if adatas is not contexts and set(contexts.obs_names) == set(names):  # type: ignore[union-attr]
        contexts.obsm[key_added] = cells.scores[names.get_indexer(contexts.obs_names)].astype(np.float32)  # type: ignore[union-attr]


def _shared_cells(adatas: Mapping[str, AnnData]) -> pd.Index:
    for adata in adatas.values():
        settings(adata)
    (first, names), *others = ((name, adata.obs_names.sort_values()) for name, adata in adatas.items())
    if names.has_duplicates:
        raise ValueError(f"Cells are matched by name, and {first} repeats {some_names(names[names.duplicated()], 3)}.")
    for name, own in others:
        if not own.equals(names):
            raise ValueError(
                f"{first} has {len(names):,} cells and {name} has {len(own):,}; only one of them has "
                f"{some_names(names.symmetric_difference(own), 3)}. Keep the same cells in all, as in "
                "{name: adata[kept].copy() for name, adata in contexts.items()}."
            )
    return names


def _context(name: str, adata: AnnData, names: pd.Index, key: str) -> Context:
    described = adata.uns.get(uns_key(key), {})
    if slots.NOISE_VARIANCE not in described or slots.GLOBAL_LEVEL not in adata.obs:
        raise ValueError(f"{name} has no embedding from scm.tl.pca in obsm[{key!r}]. Run that on each context first.")
    clear, rows = stored_cells(adata, key), adata.obs_names.get_indexer(names)
    scores, noise = (np.asarray(adata.obsm[slot], dtype=np.float64)[rows] for slot in (key, slots.NOISE.format(key)))
    levels = adata.obs[slots.GLOBAL_LEVEL].to_numpy(dtype=float)[rows]
    cells = Placed(scores, noise, clear.coverage[rows])
    return Context(
        cells, clear.scores.shape[1], float(described[slots.NOISE_VARIANCE]), levels, described[slots.LEVEL_AXIS]
    )
