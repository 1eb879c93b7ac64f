"""Every function that takes an AnnData says what to do with a backed one."""

import inspect

import anndata
import pytest
from test_structure import PUBLIC

import scmeth_ad as scm

TAKING_ADATA = [name for name, function in PUBLIC.items() if "adata" in inspect.signature(function).parameters]


@pytest.fixture(scope="module")
def backed(tmp_path_factory):
    adata = scm.datasets.simulate(6, chrom_sizes=(50_000,), n_regions=3)
    scm.pp.window_counts(adata)
    scm.pp.rates(adata)
    adata.write_h5ad(path := tmp_path_factory.mktemp("backed") / "cells.h5ad")
    yield (adata := anndata.read_h5ad(path, backed="r"))
    adata.file.close()


@pytest.mark.parametrize("name", [*TAKING_ADATA, "io.write_bed", "concat"])
def test_a_backed_anndata_is_named(backed, name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    _, *others = inspect.signature(PUBLIC[name]).parameters.values()
    # Other arguments may be checked first, so they must be sound.
    sound = {"key": "n_sites", **dict.fromkeys(["regions", "trends", "genes"], backed.var[["chrom", "start", "end"]])}
    required = {
        other.name: sound.get(other.name, "cell_type")
        for other in others
        if other.default is other.empty or other.name == "key"
    }
    with pytest.raises(ValueError, match=r"backed by .*scm\.io\.read_h5ad"):
        PUBLIC[name]([backed, backed] if name == "concat" else backed, **required)
