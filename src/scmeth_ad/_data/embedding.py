"""Reading back what `tl.pca` stored of the cells."""

import numpy as np
from anndata import AnnData

from .._methods.embedding.pca import Placed
from . import slots
from .record import settings


def uns_key(key: str) -> str:
    """The key of `.uns` that describes an embedding in `.obsm`."""
    return slots.PCA if key == slots.X_PCA else key


def stored_cells(adata: AnnData, key: str) -> Placed:
    """The components of an embedding that are more than noise, with their noise and the cells' coverage."""
    settings(adata)
    if key not in adata.obsm or slots.NOISE.format(key) not in adata.obsm or slots.EFFECTIVE_COVERAGE not in adata.obs:
        raise ValueError(f"The cells lack an embedding with its noise in obsm[{key!r}]. Run scm.tl.pca first.")
    scores, noise = (np.asarray(adata.obsm[name], dtype=np.float64) for name in (key, slots.NOISE.format(key)))
    if scores.shape != noise.shape or not np.isfinite(scores).all():
        raise ValueError(f"obsm[{key!r}] has been changed, or is not finite. Run scm.tl.pca again.")
    used = slice(adata.uns.get(uns_key(key), {}).get(slots.N_SIGNAL))
    coverage = adata.obs.get(slots.RELATIVE_COVERAGE.format(key), adata.obs[slots.EFFECTIVE_COVERAGE])
    return Placed(scores[:, used], noise[:, used], coverage.to_numpy(dtype=float))
