"""Descent from flipped CpGs."""

import re
from itertools import combinations

import anndata
import numpy as np
import pandas as pd
import plain
import pytest
from scipy.cluster.hierarchy import cophenet, linkage, to_tree
from scipy.spatial.distance import squareform
from sklearn.metrics import adjusted_rand_score

import scmeth_ad as scm
from scmeth_ad._calls.stripes import Stripe
from scmeth_ad._data.source import Source
from scmeth_ad._methods.lineage import pairs, trees
from scmeth_ad._model.noise import Expectation
from scmeth_ad.datasets import Effect

FLIPS = {"flips": Effect("clone", where="cpgs", share=0.04, level="flipped")}
FADING = {"fading": Effect("cell", where=(300_000, 600_000), share=0.4, factor=0.5)}


def simulate(n_cells=48, **options):
    adata = scm.datasets.simulate(n_cells, **{"n_types": 1, "n_regions": 0, "coverage": 0.25, **options})
    adata.obs = adata.obs.rename(columns={"clone": "true"})
    return adata


@pytest.fixture(scope="module")
def clones():
    adata = simulate(n_clones=4, effects=FLIPS | FADING, depth_spread=0.5)
    scm.tl.lineage(adata)
    return adata


def clades(links):
    return [set(node.pre_order()) for node in to_tree(links, rd=True)[1][len(links) + 1 :]]


def test_sums_are_those_of_the_plain_formula(monkeypatch):
    monkeypatch.setattr("scmeth_ad._calls.stripes.HELD_CALLS", 200)
    source = Source.of_calls(simulate(6, chrom_sizes=[500_000, 200_000], coverage=0.3), 1)
    stripe = Stripe(source.calls, 0, 2**40)
    tile, expectation = stripe.stack(), Expectation(source.model, stripe)
    described = expectation.describe(tile)
    calls = pd.DataFrame({"cell": tile.entry_rows, "key": tile.keys, "w": described.weights, "r": described.residuals})
    calls["level"] = expectation.levels[described.sites]
    cpg_of = {}
    for key in np.unique(tile.keys):
        cpg_of[key] = key - 1 if cpg_of.get(key - 1) == key - 1 and key % pairs.WINDOW else key
    for _, rows in calls.groupby(["cell", calls["key"] // pairs.WINDOW]):
        design, w = np.vander(rows["level"], 2), rows["w"].to_numpy()
        hat = design @ np.linalg.solve(design.T * w @ design + np.diag([0.5, 0]), design.T * w)
        calls.loc[rows.index, "top"] = w * (rows["r"] - hat @ rows["r"])
        calls.loc[rows.index, "bottom"] = w * (1 - hat.diagonal())
    table = calls.groupby(["cell", calls["key"].map(cpg_of)])[["top", "bottom"]].sum().unstack(fill_value=0)

    sums = pairs.sum_pairs(source.calls, source.model, np.ones(2, bool), n_jobs=1)
    for name, found in {"top": sums.products.sum(axis=0), "bottom": sums.weights}.items():
        expected = squareform((table[name] @ table[name].T).to_numpy(), checks=False)
        np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-3)

    support = expectation.table[1][described.sites] + source.model.sites.neighbour_weight
    others = (calls["level"] * support - tile.share) / (support - 1)
    rates = [
        (np.bincount(calls["cell"], calls["w"] * stable * against) + 0.5)
        / (np.bincount(calls["cell"], calls["w"] * stable) + 1)
        for stable, against in ((others < 0.2, tile.share), (others > 0.8, 1 - tile.share))
    ]
    np.testing.assert_allclose(sums.epimutation_rates, np.sqrt(rates[0] * rates[1]), atol=1e-6)


def test_support_and_pruning_are_those_of_plain_sets():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(25, 3))
    tree, other = linkage(points, "average"), linkage(points + rng.normal(0, 0.4, points.shape), "average")
    moves = np.array([min(len(own ^ clade) for clade in clades(other)) for own in clades(tree)])
    smaller = np.minimum(tree[:, 3], 25 - tree[:, 3])
    np.testing.assert_allclose(trees.transfer_support(tree, other), (1 - moves / (smaller - 1).clip(1)).clip(0))
    leaves = rng.permutation(25)[:11]
    pruned, _ = trees.prune(tree, leaves)
    np.testing.assert_allclose(squareform(cophenet(pruned)), squareform(cophenet(tree))[np.ix_(leaves, leaves)])


def test_clones_and_their_tree_are_found_with_support(clones):
    assert adjusted_rand_score(clones.obs["true"], clones.obs["clone"]) == 1
    stored, true = clones.uns["lineage"], clones.obs["true"].cat.codes.to_numpy()
    found = clades(stored["linkage"])
    for members in ([0], [1], [2], [3], [0, 1], [2, 3]):
        assert stored["support"][found.index(set(np.flatnonzero(np.isin(true, members))))] > 0.95
    assert np.median(stored["support"]) < 0.7


@pytest.mark.parametrize("n_clusters", [1, 2, 4, 7, 48])
def test_the_number_of_clones_can_be_given(clones, n_clusters):
    found = scm.tl.lineage(clones, n_clusters, n_resamples=1, copy=True).obs["clone"]
    assert found.nunique() == n_clusters
    if n_clusters == 2:
        assert adjusted_rand_score(clones.obs["true"].cat.codes // 2, found) == 1


@pytest.mark.parametrize("seed", range(3))
def test_depth_level_and_domains_make_no_clones(seed):
    adata = simulate(effects=FADING, drift=0.7, depth_spread=0.8, rng=seed)
    scm.tl.lineage(adata, n_resamples=1)
    assert adata.obs["clone"].nunique() == 1


@pytest.mark.parametrize("seed", range(2))
def test_normal_cells_stay_apart_from_clones_of_a_lower_level(seed, tmp_path):
    rng, true = np.random.default_rng(seed), np.arange(48) % 4
    high, flips = rng.random(20_000) < 0.95, rng.random((4, 20_000)) < 0.1
    for cell, clone in enumerate(true):
        sites = np.flatnonzero(rng.random(20_000) < 0.25)
        state = high ^ (flips[0] ^ flips[clone]) if clone else high
        calls = (state[sites] ^ (rng.random(len(sites)) < 0.03)).astype(int)
        lines = (f"chr1\t{at}\t{at}\t{100 * m}\t{m}\t{1 - m}\n" for at, m in zip(200 * sites + 1, calls, strict=True))
        (tmp_path / f"{cell:02}.cov").write_text("".join(lines))
    adata = scm.io.read(tmp_path)
    scm.tl.lineage(adata, n_resamples=1)
    assert adjusted_rand_score(true, adata.obs["clone"]) == 1


def test_types_are_not_clones_once_they_are_named():
    types = {"types": Effect("cell_type", where="cpgs", share=0.1, level="flipped")}
    adata = simulate(n_types=2, effects=types)
    assert scm.tl.lineage(adata, n_resamples=1, copy=True).obs["clone"].nunique() == 2
    assert scm.tl.lineage(adata, groupby="cell_type", n_resamples=1, copy=True).obs["clone"].nunique() == 1
    adata = simulate(n_types=2, n_clones=3, effects=types | FLIPS)
    scm.tl.lineage(adata, groupby=["cell_type"], n_resamples=1)
    assert adjusted_rand_score(adata.obs["true"], adata.obs["clone"]) == 1


def test_the_rate_follows_a_cells_own_flips():
    adata, added = simulate(drift=0.3, duplicate_rate=0), np.linspace(0, 0.05, 48)
    calls = adata.obsm["calls"]
    flipped = (np.random.default_rng(0).random(calls.nnz) < np.repeat(added, np.diff(calls.indptr))) & (calls.data < 3)
    calls.data[flipped] = 3 - calls.data[flipped]  # one read, from unmethylated to methylated or back
    scm.tl.lineage(adata, n_resamples=1)
    assert np.corrcoef(adata.obs["epimutation_rate"], added)[0, 1] > 0.7


def test_order_threads_and_a_store_do_not_matter(tmp_path):
    simulate(16, n_clones=2, effects=FLIPS, chrom_sizes=[600_000] * 2, path=tmp_path / "cells")
    adata, stored = (scm.io.read(tmp_path / "cells", store=store) for store in (None, tmp_path / "calls.zarr"))
    stored = stored[::-1].copy()
    scm.tl.lineage(adata, n_resamples=5, n_jobs=1)
    scm.tl.lineage(stored, n_resamples=5, n_jobs=2)
    columns = ["clone", "epimutation_rate"]
    pd.testing.assert_frame_equal(adata.obs[columns], stored.obs[columns][::-1])
    first, second = (squareform(cophenet(data.uns["lineage"]["linkage"])) for data in (adata, stored))
    np.testing.assert_allclose(first, second[::-1, ::-1], atol=1e-6)
    np.testing.assert_allclose(adata.uns["lineage"]["support"], stored.uns["lineage"]["support"])


def test_a_cell_that_shares_nothing_gets_no_clone(clones):
    adata = clones.copy()
    calls = adata.obsm["calls"]
    calls.data[3 : calls.indptr[2]] = 0
    calls.eliminate_zeros()
    scm.tl.lineage(adata, n_resamples=1)
    assert adata.obs["clone"].isna().tolist() == [True] * 2 + [False] * 46
    assert list(adata.uns["lineage"]["names"]) == list(adata.obs_names[2:])


def test_newick_holds_the_tree_of_the_cells_that_are_left(clones, tmp_path):
    clones.write_h5ad(tmp_path / "cells.h5ad")
    adata = anndata.read_h5ad(tmp_path / "cells.h5ad")
    adata.obs_names = adata.uns["lineage"]["names"] = ["it's (1)", *adata.obs_names[1:]]
    rows = [30, 0, 7, 21, 12, 40]
    scm.io.write_newick(adata[rows], tmp_path / "tree.nwk")
    text = (tmp_path / "tree.nwk").read_text()
    assert text.endswith(");\n") and "'it''s (1)':" in text
    stack, distances = [], {}
    for name, length in re.findall(r"('(?:[^']|'')+'|\))\d*(?::([\d.]+))?", text):
        if name == ")":
            right, left = stack.pop(), stack.pop()
            distances |= {frozenset([a, b]): left[a] + right[b] for a in left for b in right}
        depths = left | right if name == ")" else {name[1:-1].replace("''", "'"): 0}
        stack.append({leaf: depth + float(length or 0) for leaf, depth in depths.items()})
    expected = squareform(cophenet(adata.uns["lineage"]["linkage"]))
    for a, b in combinations(rows, 2):
        assert distances[frozenset(adata.obs_names[[a, b]])] == pytest.approx(expected[a, b], abs=1e-6)


def test_the_figure_marks_support(clones):
    ax = scm.pl.lineage(clones[5:], color=["clone", "true"], show=False)
    assert ax.get_xlabel() == "43 cells"
    assert ax.collections[1].get_facecolors()[-2:, :3].max() < 0.15


def test_mistakes_are_named(clones, monkeypatch, tmp_path):
    with pytest.raises(ValueError, match="at least 4 cells"):
        scm.tl.lineage(clones[:3])
    with pytest.raises(ValueError, match="n_clusters must"):
        scm.tl.lineage(clones, 49)
    with pytest.raises(ValueError, match="holds numbers"):
        scm.tl.lineage(clones, groupby="true_shift")
    with pytest.raises(ValueError, match="Only CpG"):
        scm.tl.lineage(simulate(4, context="CH", chrom_sizes=[50_000]))
    with pytest.raises(ValueError, match="half a megabase"):
        scm.tl.lineage(plain.read_cells(plain.random_calls(0), tmp_path))
    with pytest.raises(ValueError, match=r"Run scm\.tl\.lineage"):
        scm.pl.lineage(simulate(4, chrom_sizes=[50_000]))
    monkeypatch.setattr("scmeth_ad.tl._lineage.MAX_CELLS", 40)
    with pytest.raises(ValueError, match="limited to 40 cells"):
        scm.tl.lineage(clones)


def test_cells_drawn_from_one_real_methylome_are_one_clone(real_data):
    bulk = {"IMR90": real_data / "lister2009" / "imr90_r1.cov.gz"}
    adata = scm.datasets.from_bulk(bulk, 50, coverage=0.1, drift=0.6, depth_spread=0.6)
    scm.tl.lineage(adata, n_resamples=1)
    assert adata.obs["clone"].nunique() == 1


def test_a_group_that_is_a_clone_is_not_placed_in_silence(clones, caplog):
    adata = clones.copy()
    adata.obs["normal"] = adata.obs["true"] == "clone_0"
    scm.tl.lineage(adata, groupby="normal", n_resamples=5)
    assert "clone of its own" in caplog.text
