"""Wells that hold two nuclei."""

import numpy as np
from anndata import AnnData
from threadpoolctl import threadpool_limits

from .._data import slots
from .._data.embedding import stored_cells
from .._data.record import record_step, writable
from .._data.selection import name_order
from .._methods.doublets.mixture import doublet_probabilities
from .._methods.embedding.pca import Placed
from .._support.checks import check_probability
from .._support.docstrings import documented


@documented
def doublets(
    adata: AnnData,
    *,
    use_rep: str = slots.X_PCA,
    threshold: float = 0.5,
    rng: int | np.random.Generator | None = 0,
    copy: bool = False,
) -> AnnData | None:
    r"""Flag the wells that hold two nuclei of different kinds. They need not have more reads than single cells.

    As in Scrublet (Wolock et al. 2019, Cell Syst 8:281), a doublet lies between two cells in the embedding. Here the
    cells are modelled as small groups of shares :math:`\pi`, and doublets as random pairs of those:

    .. math:: (1 - \rho) \sum_a \pi_a\, t(z - \mu_a) + \rho \sum_{a, b} \pi_a \pi_b\, t(z - (\mu_a + \mu_b) / 2).

    The t distributions are as wide as the cell's coverage demands, and a pair's is stretched for unequal shares of the
    reads. The rate :math:`\rho` is estimated, from 1% to 20%. Suspects that agree in the fainter components are a rare
    type, and are cleared. Two nuclei of one type cannot be told from one.

    Parameters
    ----------
    adata
        Cells after :func:`~scmeth_ad.tl.pca`, with all types that were sorted together.
    use_rep
        The embedding in `.obsm`: from :func:`~scmeth_ad.tl.pca`, or `"X_joint"`.
    threshold
        The probability above which a cell is flagged. The default makes the fewest mistakes at the estimated rate.
    $rng
    $copy

    Returns
    -------
    Writes `obs["doublet_score"]`, the probability of being a doublet (NaN for a cell without coverage), and
    `obs["predicted_doublet"]`. The estimated `rate` is in `uns["scmeth"]["steps"]["doublets"]`. Fewer than 40 cells
    are too few to tell: all scores are NaN, and no cell is flagged.

    Examples
    --------
    >>> adata = scm.datasets.simulate(120, n_regions=100, doublet_rate=0.05)
    >>> scm.pp.variable_regions(adata)
    >>> scm.tl.pca(adata)
    >>> scm.tl.doublets(adata)
    >>> singlets = adata[~adata.obs["predicted_doublet"]].copy()
    """
    cells, order = stored_cells(adata, use_rep), name_order(adata.obs_names)
    check_probability("threshold", threshold)
    with threadpool_limits(1):
        ordered = Placed(cells.scores[order], cells.noise[order], cells.coverage[order])
        faint = np.asarray(adata.obsm[use_rep], dtype=np.float64)[order, cells.scores.shape[1] :]
        scores, rate = doublet_probabilities(ordered, faint, np.random.default_rng(rng))
    result = writable(adata, copy=copy)
    result.obs[slots.DOUBLET_SCORE] = scores[np.argsort(order)]
    result.obs[slots.PREDICTED_DOUBLET] = result.obs[slots.DOUBLET_SCORE] > threshold
    record_step(result, "doublets", use_rep=use_rep, threshold=float(threshold), rate=rate)
    return result if copy else None
