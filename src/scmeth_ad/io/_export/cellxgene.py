"""An h5ad file for the cellxgene viewer."""

import numpy as np
import pandas as pd
from anndata import AnnData

from ..._data import slots
from ..._data.record import settings
from ..._genome.chromosomes import some_names
from ..._support.files import FilePath, written_whole
from .hdf5 import write_h5ad

_MISSING = "NA"


def write_cellxgene(adata: AnnData, path: FilePath, *, layer: str = slots.IMPUTED) -> None:
    """Write a small h5ad file that `cellxgene launch` opens. It holds no calls.

    `X` is one layer as float32, and the embeddings are those of `.obsm` that start with `X_`, have two columns or more
    and are finite. Columns of `.obs` and `.var` become 32-bit numbers, flags or categories of text, in which a missing
    label is "NA". A variable's name starts with its `nearest_gene`, if it has one, so that the viewer finds it by that.

    Parameters
    ----------
    adata
        Cells x variables with an embedding, which are not changed.
    path
        The file to write or replace.
    layer
        A dense layer without gaps: that of :func:`~scmeth_ad.tl.impute`, or `"normalized"` for gene scores. Variables
        that have no value in any cell are left out.

    Examples
    --------
    >>> adata = scm.datasets.simulate()
    >>> scm.pp.variable_regions(adata)
    >>> scm.tl.pca(adata)
    >>> scm.tl.impute(adata)
    >>> scm.io.write_cellxgene(adata, "cellxgene.h5ad")
    """
    settings(adata)
    values = adata.layers.get(layer)
    kept = ~np.isnan(values).all(axis=0) if isinstance(values, np.ndarray) else None
    if kept is None or not kept.any() or not np.isfinite(values[:, kept]).all():
        raise ValueError(
            f"cellxgene needs a value for each cell, and layers[{layer!r}] is absent, sparse or has gaps. Run "
            "scm.tl.impute, or scm.pp.normalize and pass layer='normalized'."
        )
    embeddings = {
        key: np.asarray(array, dtype=np.float32)
        for key, array in adata.obsm.items()
        if key.startswith("X_") and isinstance(array, np.ndarray) and array.shape[1] > 1 and np.isfinite(array).all()
    }
    if not embeddings:
        raise ValueError("cellxgene needs an embedding of two components or more in .obsm. Run scm.tl.pca first.")
    var = adata.var[kept]
    if "nearest_gene" in var:
        var = var.set_axis((var["nearest_gene"].astype(object).fillna("").astype(str) + " " + var.index).str.strip())
    viewed = AnnData(np.asarray(values[:, kept], dtype=np.float32), _plain(adata.obs), _plain(var), obsm=embeddings)
    for key, labels in viewed.obs.select_dtypes("category").items():
        colors = [*adata.uns.get(f"{key}_colors", ())]
        if colors and len(colors) == len(pd.Categorical(adata.obs[key]).categories):
            viewed.uns[f"{key}_colors"] = np.array([*colors, "#d0d0d0"][: len(labels.cat.categories)], dtype=object)
    with written_whole(path) as temporary:
        write_h5ad(viewed, temporary, "gzip")


def _plain(table: pd.DataFrame) -> pd.DataFrame:
    if table.index.has_duplicates:
        raise ValueError(
            f"cellxgene needs distinct names, and {some_names(table.index[table.index.duplicated()])} repeat."
        )
    columns = {str(name): _plain_column(values) for name, values in table.items()}
    return pd.DataFrame(columns, index=pd.Index(table.index.to_numpy(dtype=object), dtype=object))


def _plain_column(values: pd.Series) -> np.ndarray | pd.Categorical:
    is_flag, is_whole = pd.api.types.is_bool_dtype(values.dtype), values.notna().all()
    if is_flag and is_whole and values.dtype != "category":
        return values.to_numpy(dtype=bool)
    if pd.api.types.is_numeric_dtype(values) and not is_flag:
        fits = is_whole and pd.api.types.is_integer_dtype(values) and values.between(-(2**31), 2**31 - 1).all()
        return values.to_numpy(dtype=np.int32) if fits else values.to_numpy(dtype=np.float32, na_value=np.nan)
    labels = pd.Categorical(values)
    names = np.array([*map(str, labels.categories), _MISSING], dtype=object)
    return pd.Categorical(names[labels.codes], pd.Index(names[: -1 if is_whole else None], dtype=object).unique())
