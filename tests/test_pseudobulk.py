import numpy as np
import pandas as pd
import pytest

import scmeth_ad as scm


@pytest.fixture
def adata():
    obs = {
        "type": ["B", "T", "B", "T", "B", None],
        "donor": [2, 1, 1, 1, 2, 1],
        "age": [70.0, 30, 30, 30, 70, 30],
        "sex": pd.Categorical([None, "f", "f", "f", None, "m"]),
        "depth": range(6),
    }
    counts = 2 ** np.arange(6)[:, None]
    return scm.io.from_counts(counts, counts, obs=pd.DataFrame(obs, index=list("abcdef")))


def test_several_columns_and_what_is_constant_in_them(adata, tmp_path):
    pooled = scm.get.pseudobulk(adata, ["type", "donor"])
    assert pooled.to_df("methylated").iloc[:, 0].to_dict() == {"B_1": 4, "B_2": 17, "T_1": 10}
    assert pooled.obs[["type", "donor", "age", "n_cells"]].to_numpy().tolist() == [
        ["B", "1", 30, 1],
        ["B", "2", 70, 2],
        ["T", "1", 30, 2],
    ]
    assert list(pooled.obs["sex"].isna()) == [False, True, False]
    assert "depth" not in pooled.obs
    assert "age" not in scm.get.pseudobulk(adata, ["type"]).obs
    pooled.write_h5ad(tmp_path / "pooled.h5ad")


def test_names_that_collide(adata):
    adata.obs["x"], adata.obs["y"] = ["a_b", "a"] * 3, ["c", "b_c"] * 3
    with pytest.raises(ValueError, match="named 'a_b_c'"):
        scm.get.pseudobulk(adata, ["x", "y"])
