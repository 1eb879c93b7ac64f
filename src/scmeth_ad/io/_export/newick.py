"""The tree of descent as a Newick file."""

import re

from anndata import AnnData

from ..._data.clones import stored_lineage
from ..._support.files import FilePath, written_whole


def write_newick(adata: AnnData, path: FilePath) -> None:
    """Write the tree of :func:`~scmeth_ad.tl.lineage` in Newick format.

    Leaves have the cells' names, in single quotes if they hold more than letters, digits and `.-`. Inner nodes have
    their support in percent. The path between two cells is about the share of CpGs at which their clones differ. Cells
    that were dropped since are left out. The file is written whole or not at all.

    Parameters
    ----------
    adata
        Cells with a tree of descent.
    path
        The file to write or replace.

    Examples
    --------
    >>> adata = scm.datasets.simulate()
    >>> scm.tl.lineage(adata)
    >>> scm.io.write_newick(adata, "lineage.nwk")
    """
    tree = stored_lineage(adata)
    texts = dict(enumerate(map(_quoted, adata.obs_names[tree.rows])))
    heights = [0.0] * len(texts) + (tree.linkage[:, 2] / 2).tolist()
    for node, (pair, support) in enumerate(zip(tree.linkage[:, :2].astype(int), tree.support, strict=True), len(texts)):
        branches = ",".join(f"{texts.pop(child)}:{heights[node] - heights[child]:.8f}" for child in pair)
        texts[node] = f"({branches})" + (f"{100 * support:.0f}" if texts else ";\n")
    with written_whole(path) as temporary:
        temporary.write_text(texts.popitem()[1], encoding="utf-8")


def _quoted(name: str) -> str:
    # Outside quotes, an underscore stands for a space.
    return name if re.fullmatch(r"[A-Za-z0-9.-]+", name) else "'" + name.replace("'", "''") + "'"
