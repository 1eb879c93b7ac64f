import numpy as np
import pandas as pd
import pytest

import scmeth_ad as scm

from_bulk = scm.datasets.from_bulk
POSITIONS = np.arange(1_001, 41_001, 20)
# Methylated reads among ten. The last hundred sites of `b` have too few reads.
METHYLATED = {"a": np.resize([0, 2, 10, 7], len(POSITIONS)), "b": np.full(len(POSITIONS), 5)}


@pytest.fixture
def files(tmp_path):
    for name, methylated in METHYLATED.items():
        rows = pd.DataFrame({"start": POSITIONS, "end": POSITIONS, "percent": 10 * methylated, "m": methylated})
        rows["u"] = 10 - methylated
        if name == "b":
            rows.loc[len(rows) - 100 :, ["m", "u"]] = 1
        both = pd.concat({"chr2": rows, "chrX": rows}).droplevel(1)
        both.to_csv(tmp_path / f"{name}.cov", sep="\t", header=False)
    return {name: tmp_path / f"{name}.cov" for name in METHYLATED}


def counts(adata):
    sites = scm.get.sites(adata)
    methylated = sites.layers["methylated"].toarray().astype(float)
    return methylated, methylated + sites.layers["unmethylated"].toarray(), sites.var


def test_cells_follow_their_bulk(files):
    adata = from_bulk(files, [40, 30], coverage=[0.5, 1], conversion_failure=[0.1, 0])
    methylated, reads, var = counts(adata)
    assert var["start"].tolist() == [*POSITIONS[:-100] - 1] * 2
    assert var["chrom"].tolist() == ["chr2"] * 1_900 + ["chrX"] * 1_900
    a = (adata.obs["cell_type"] == "a").to_numpy()
    assert (a.sum(), len(a)) == (40, 70)
    np.testing.assert_allclose([reads[a].mean(), reads[~a].mean()], [0.5, 1], rtol=0.03)
    levels = [methylated[a, i::4].sum() / reads[a, i::4].sum() for i in range(4)]
    np.testing.assert_allclose(levels, 0.1 + 0.9 * np.array([0, 0.2, 1, 0.7]), atol=0.015)


def test_most_calls_of_a_read_agree(files):
    methylated, reads, _ = counts(from_bulk(files, [0, 50], coverage=0.1))
    pairs = (reads[:, 1:] == 1) & (reads[:, :-1] == 1)
    assert 0.75 < (methylated[:, 1:] == methylated[:, :-1])[pairs].mean() < 0.9


def test_drift_and_depth_are_as_recorded(files):
    obs = from_bulk(files, [0, 60], coverage=2, drift=0.5, depth_spread=0.4).obs
    assert (obs["mean_methylation"] - 1 / (1 + np.exp(-obs["true_shift"]))).abs().mean() < 0.03
    assert obs["true_shift"].std() == pytest.approx(0.5, rel=0.25)
    assert np.log(obs["true_coverage"]).std() == pytest.approx(0.4, rel=0.25)
    np.testing.assert_allclose(obs["n_methylated"] + obs["n_unmethylated"], 3_800 * obs["true_coverage"], rtol=0.15)


def test_files_anndata_and_threads_give_the_same_cells(files, tmp_path):
    truth = from_bulk(files, 3, path=tmp_path / "cells", n_jobs=2)
    in_memory = from_bulk(scm.io.read(files), 3, n_jobs=1)
    np.testing.assert_array_equal(counts(scm.io.read(tmp_path / "cells"))[:2], counts(in_memory)[:2])
    pd.testing.assert_frame_equal(truth.obs, in_memory.obs[truth.obs.columns])
    assert not from_bulk(files, 3, rng=1).obs.equals(in_memory.obs)
    in_memory.write_h5ad(tmp_path / "cells.h5ad")


def test_one_file_may_have_two_names(files):
    assert set(from_bulk({"x": files["a"], "y": files["a"]}, 2).obs["cell_type"]) == {"x", "y"}


@pytest.mark.parametrize(
    "options",
    [{"n_cells": 0}, {"n_cells": 1.5}, {"n_cells": [1, 2, 3]}, {"conversion_failure": 2}, {"min_reads": 11}],
)
def test_bad_options_are_named(files, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        from_bulk(files, **options)


def test_real_fibroblasts_are_less_methylated_than_stem_cells(real_data):
    obs = from_bulk({name: real_data / "lister2009" / f"{name}_r1.cov.gz" for name in ("h1", "imr90")}, 10).obs
    levels = obs.groupby("cell_type", observed=True)["mean_methylation"]
    assert levels.min()["h1"] > levels.max()["imr90"] + 0.1
