import itertools

import anndata
import numpy as np
import pandas as pd
import plain
import pytest

import scmeth_ad as scm


def halves(tmp_path, *, stores=False, rename=None):
    """Two data sets on partly different chromosomes, and all their cells read at once."""
    first = plain.random_calls(0, n_cells=4, chroms=("chr1", "chr2"))
    second = plain.random_calls(1, n_cells=7, chroms=("chr2", "chr10")).query("cell > 'cell03'").copy()
    second.loc[second.index[0], "m"] = 70_000
    whole = plain.read_cells(pd.concat([first, second]), tmp_path / "whole")
    second["chrom"] = second["chrom"].replace(rename or {})
    parts = [
        plain.read_cells(calls, tmp_path / name, store=tmp_path / f"{name}.zarr" if stores else None)
        for name, calls in (("first", first), ("second", second))
    ]
    return parts, whole


@pytest.mark.parametrize("stores", [False, True])
def test_concat_equals_reading_together(tmp_path, stores):
    parts, whole = halves(tmp_path, stores=stores, rename={"chr2": "2"})
    parts[0].obs["note"], parts[1].obs["flag"] = list("abcd"), True
    assert scm.concat(parts).n_vars == 0
    for adata in (*parts, whole):
        scm.pp.window_counts(adata, size=200, step=100)
        scm.pp.rates(adata)
    joined = scm.concat(dict(zip("ab", parts, strict=True)), label="plate")
    scm.io.write(joined, tmp_path / "joined.h5ad")
    joined = scm.io.read_h5ad(tmp_path / "joined.h5ad")
    assert list(joined.obs["plate"]) == list("aaaabbb")
    assert list(joined.var_names) == list(whole.var_names)
    np.testing.assert_array_equal(plain.dense(joined.X), whole.X)
    np.testing.assert_array_equal(plain.counts(scm.get.sites(joined)), plain.counts(scm.get.sites(whole)))


def test_concat_without_calls(tmp_path):
    parts, whole = halves(tmp_path, rename={"chr2": "2"})
    joined, expected = scm.concat([scm.get.sites(part) for part in parts]), scm.get.sites(whole)
    assert list(joined.var_names) == list(expected.var_names)
    np.testing.assert_array_equal(plain.counts(joined), plain.counts(expected))


def test_concat_refuses_what_does_not_belong_together(tmp_path):
    (first, second), _ = halves(tmp_path)
    with pytest.raises(ValueError, match=r"cell00.*index_unique"):
        scm.concat([first, first])
    with pytest.raises(ValueError, match="store="):
        scm.concat([first, scm.io.read(tmp_path / "second", store=tmp_path / "store")])
    second.uns["scmeth"]["steps"]["read"]["merge_strands"] = True
    with pytest.raises(ValueError, match="merge_strands"):
        scm.concat([first, second])
    second.uns["scmeth"]["context"] = "CH"
    with pytest.raises(ValueError, match="contexts"):
        scm.concat([first, second])


@pytest.mark.parametrize("route", ["memory", "opened", "opened without a record", "joined"])
@pytest.mark.parametrize("option", [{"modification": "5hmC"}, {"modification": "5mC+5hmC"}, {"merge_strands": True}])
def test_concat_refuses_calls_that_measure_different_things(tmp_path, route, option):
    rows = (f"chr1 {p} {p + 1} {code} 4 + {p} {p + 1} 255,0,0 4 25.00 1 2 1 0 0 0 0" for p in (10, 50) for code in "hm")
    (tmp_path / "a.bed").write_text("\n".join(rows).replace(" ", "\t") + "\n")

    def read(name, **options):
        if route.startswith("opened"):
            scm.io.read({name: tmp_path / "a.bed"}, store=tmp_path / name, **options)
            adata = scm.io.open(tmp_path / name)
            if route != "opened":
                del adata.uns["scmeth"]["steps"]
            return adata
        adata = scm.io.read({name: tmp_path / "a.bed"}, **options)
        return scm.concat([adata]) if route == "joined" else adata

    other = read("b", **option)
    with pytest.raises(ValueError, match=next(iter(option))):
        scm.concat([read("a"), other])
    assert scm.concat([other, read("c", **option)]).n_obs == 2


@pytest.mark.parametrize("kind", ["memory", "stores", "mixed", "one table"])
def test_plain_concat_is_right_or_points_to_ours(tmp_path, kind):
    parts, whole = halves(tmp_path, stores=kind == "stores")
    if kind == "mixed":
        parts[1] = scm.io.read(tmp_path / "second", store=tmp_path / "store")
    if kind == "one table":
        parts = [whole[:4].copy(), whole[4:].copy()]
    expected, n_right = plain.counts(scm.get.sites(whole)), 0
    for join, uns_merge in itertools.product(["inner", "outer"], [None, "same", "unique", "first", "only"]):
        joined = anndata.concat(parts, join=join, uns_merge=uns_merge)
        try:
            found = scm.get.sites(joined)
        except ValueError as error:
            assert "scm.concat" in str(error)
        else:
            np.testing.assert_array_equal(plain.counts(found), expected)
            n_right += 1
    assert n_right == (6 if kind == "one table" else 0)
