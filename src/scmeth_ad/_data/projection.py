"""Keeping with a reference what places new cells in its embedding."""

from dataclasses import asdict

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.sparse import csr_matrix, issparse

from .._methods.embedding.factors import Factors
from .._methods.embedding.pca import Embedding
from .._methods.mapping.projection import Projection
from . import slots
from .embedding import uns_key
from .selection import on_all_columns
from .source import model_from


def store_projection(
    adata: AnnData, key: str, projection: Projection, columns: np.ndarray, landmarks: pd.DataFrame | None
) -> None:
    """A row of `.varm` for each of the ascending `columns`, and the rest in the embedding's entry of `.uns`."""
    embedding, factors = projection.embedding, projection.embedding.factors
    parts = [embedding.scales, embedding.centres, np.nan_to_num(projection.site_levels, nan=-1), factors.means]
    table = np.column_stack([*parts, embedding.spare]).astype(np.float32)
    if len(columns) < adata.n_vars:
        table = on_all_columns(csr_matrix(table.T), columns, adata.n_vars).T.tocsr()
    adata.varm[slots.PROJECTION_TABLE.format(key)] = table
    adata.uns[uns_key(key)][slots.PROJECTION] = {
        "mixing": embedding.mixing,
        "covariance": factors.covariance,
        "ridge": factors.ridge,
        "overfit": projection.overfit,
        "n_vars": adata.n_vars,
        slots.MODEL: asdict(projection.model),
        **({} if landmarks is None else {"landmarks": {name: np.asarray(landmarks[name]) for name in landmarks}}),
    }


def stored_projection(adata: AnnData, key: str) -> tuple[Projection, np.ndarray, pd.DataFrame | None]:
    """What `store_projection` was given. There are no landmarks if the embedding was made from counts alone."""
    stored = adata.uns.get(uns_key(key), {}).get(slots.PROJECTION)
    table = adata.varm.get(slots.PROJECTION_TABLE.format(key))
    if stored is None:
        raise ValueError(
            f"The reference's obsm[{key!r}] cannot take new cells. Run scm.tl.pca on the reference, and use its result."
        )
    if table is None or stored["n_vars"] != adata.n_vars:
        raise ValueError(
            "The reference's variables have been subset or replaced since its embedding was made. Run scm.tl.pca on it "
            "again, and count other regions with copy=True."
        )
    columns = np.flatnonzero((table[:, [0]].toarray() if issparse(table) else table[:, [0]]) > 0)
    table = table[columns].toarray() if issparse(table) else table[columns]
    (scales, centres, levels), size = table[:, :3].T.astype(np.float64), len(stored["covariance"])
    factors = Factors(table[:, 3 : 3 + size], stored["covariance"], stored["ridge"])
    embedding = Embedding(centres, scales, factors, table[:, 3 + size :], stored["mixing"])
    model = model_from(stored[slots.MODEL])
    projection = Projection(embedding, np.where(levels < 0, np.nan, levels), model, float(stored["overfit"]))
    return projection, columns, pd.DataFrame(stored["landmarks"]) if "landmarks" in stored else None
