"""Files for cellxgene and IGV."""

from xml.etree import ElementTree

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest

import scmeth_ad as scm


@pytest.fixture
def adata():
    obs = {
        "type": pd.Categorical(["a", None, "b"]),
        "plate": pd.Categorical([1, 2, 1]),
        "text": pd.array(["x", None, "z"], dtype="string"),
        "age": pd.array([1, None, 3], dtype="Int64"),
        "flag": pd.array([True, None, False], dtype="boolean"),
        "kept": [True, False, True],
        "reads": [1, 2, 2**40],
        "sites": [1, 2, 3],
    }
    return anndata.AnnData(
        obs=pd.DataFrame(obs, index=["c1", "c2", "c3"]),
        var=pd.DataFrame({"nearest_gene": pd.Categorical(["Sox2", None, "Pax6"])}, index=["r1", "r2", "r3"]),
        layers={"imputed": np.array([[0.1, 0.2, np.nan]] * 3)},
        obsm={"X_pca": np.eye(3), "X_cnv": np.full((3, 2), np.nan), "X_one": np.ones((3, 1)), "noise": np.eye(3)},
        uns={"type_colors": ["#000000", "#ff0000"]},
    )


def test_cellxgene_gets_only_plain_types(adata, tmp_path):
    scm.io.write_cellxgene(adata, file := tmp_path / "viewed.h5ad")
    viewed, encodings = anndata.read_h5ad(file), set()
    assert (
        viewed.X.dtype == np.float32 and list(viewed.var_names) == ["Sox2 r1", "r2"] and list(viewed.obsm) == ["X_pca"]
    )
    assert list(map(str, viewed.obs.dtypes)) == [*["category"] * 3, "float32", "category", "bool", "float32", "int32"]
    assert list(viewed.obs["type"]) == ["a", "NA", "b"] and list(viewed.obs["plate"]) == ["1", "2", "1"]
    assert list(viewed.uns["type_colors"]) == ["#000000", "#ff0000", "#d0d0d0"] and viewed.obs["reads"].max() == 2**40
    with h5py.File(file) as root:
        root.visititems(lambda _, item: encodings.add(item.attrs.get("encoding-type")))
    assert encodings <= {"array", "string-array", "categorical", "dataframe", "dict"}


def test_cellxgene_refuses_gaps_and_no_embedding(adata, tmp_path):
    with pytest.raises(ValueError, match=r"scm\.tl\.impute"):
        scm.io.write_cellxgene(adata, tmp_path / "viewed.h5ad", layer="rate")
    del adata.obsm["X_pca"]
    with pytest.raises(ValueError, match=r"scm\.tl\.pca"):
        scm.io.write_cellxgene(adata, tmp_path / "viewed.h5ad")
    adata.layers["imputed"][0, 0] = np.nan
    with pytest.raises(ValueError, match="has gaps"):
        scm.io.write_cellxgene(adata, tmp_path / "viewed.h5ad")
    assert not list(tmp_path.iterdir())


def test_a_session_keeps_names_as_text_and_paths_relative(tmp_path):
    name = '"/><Resource path="x"/>&amp; é'
    tracks = {name + "\x00": tmp_path / "a & b" / "0.bw", "peaks": tmp_path.parent / "peaks.bed"}
    scm.io.write_igv_session(tracks, tmp_path / "s.xml", genome="mm10", colors={"peaks": "#0072b2"}, vmax=0.1)
    session = ElementTree.parse(tmp_path / "s.xml").getroot()
    assert session.attrib == {"version": "8", "genome": "mm10"}
    assert [track.attrib for track in session.iter("Resource")] == [
        {"path": "a & b/0.bw", "name": name + " ", "trackLine": "track autoScale=off viewLimits=0:0.1"},
        {"path": "../peaks.bed", "name": "peaks", "color": "0,114,178"},
    ]
