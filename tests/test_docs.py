"""The examples in the README and the manual run."""

import re
from pathlib import Path

import pytest

import scmeth_ad as scm

ROOT = Path(__file__).parents[1]

pytestmark = pytest.mark.usefixtures("as_a_reader")


def run_first_example(page):
    names = {}
    exec(re.search(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)[1], names)
    return names


def test_readme():
    names = run_first_example("README.md")
    assert names["adata"].obs["cluster"].nunique() == 3
    assert (names["dmrs"]["qvalue"] < 0.05).any()
    assert scm.io.read_h5ad("cells.h5ad").var["highly_variable"].sum() == 200


def test_large_data():
    scm.datasets.simulate(path="calls")
    names = run_first_example("docs/large_data.md")
    assert names["adata"].obsm["X_pca"].shape[0] == names["cells"].n_obs == 60


def test_scanpy_finds_neighbours_in_the_embedding():
    import scanpy as sc

    adata = scm.datasets.simulate(n_regions=100)
    scm.pp.variable_regions(adata)
    scm.tl.pca(adata)
    sc.pp.neighbors(adata, n_neighbors=5, method="gauss")  # the default's weights would compile UMAP
    types = adata.obs["cell_type"].to_numpy()
    cells, neighbours = adata.obsp["distances"].nonzero()
    assert (types[cells] == types[neighbours]).mean() > 0.95


def test_counts_for_methylvi(mudata):
    layers = run_first_example("docs/other_tools.md")["mdata"]["mCG"].layers
    assert (layers["cov"] - layers["mc"]).min() == 0 < layers["mc"].sum() < layers["cov"].sum()


def test_the_api_page_lists_every_function():
    listed = set(re.findall(r"^   (\w+\.\w+)$", (ROOT / "docs" / "api.md").read_text(), re.MULTILINE))
    spaces = ("io", "pp", "tl", "get", "pl", "datasets")
    assert listed == {f"{space}.{name}" for space in spaces for name in getattr(scm, space).__all__}
