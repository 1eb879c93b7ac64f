"""Rates and weights as layers."""

from anndata import AnnData

from .._data import slots
from .._data.dense import rate_layers
from .._data.layers import require_counts
from .._data.record import record_step, writable
from .._support.docstrings import documented


@documented
def rates(adata: AnnData, *, n_jobs: int | None = None, copy: bool = False) -> AnnData | None:
    r"""Compute each cell's methylation rate in each variable, and its weight.

    Smallwood et al. 2014 (doi:10.1038/nmeth.3035). With :math:`m` methylated counts among :math:`n`:

    .. math::

        r = \frac{m + 1}{n + 2}, \qquad w = \frac{1}{\mathrm{SE}^2} = \frac{n}{r (1 - r)}

    Outside CpG that prior would swamp the data, so it follows the cell's mean methylation :math:`p`, from
    `obs["n_methylated"]` and `["n_unmethylated"]`: :math:`r = (m + k p) / (n + k)`, with
    :math:`k = 1 / \min(p, 1 - p)`.

    These layers are for scanpy's plots and your own use. No other step needs them.

    Parameters
    ----------
    adata
        Cells x variables with count layers.
    $n_jobs
    $copy

    Returns
    -------
    Writes `layers["rate"]` (dense float32, NaN where unobserved), a copy of it as `X`, and `layers["weight"]` (0 where
    unobserved). They are lazy if the counts are.
    """
    require_counts(adata)
    layers = rate_layers(adata, n_jobs=n_jobs)
    result = writable(adata, copy=copy)
    for name, layer in layers.items():
        result.layers[name] = layer
    result.X = layers[slots.RATE].copy()
    record_step(result, "rates")
    return result if copy else None
