import anndata
import numpy as np
import pandas as pd
import plain
import pytest

import scmeth_ad as scm


def random_regions(seed, n=40):
    rng = np.random.default_rng(seed)
    start = rng.integers(0, 6000, n)
    chrom = rng.choice(["chr1", "chr2", "chr10", "chrUn"], n)
    regions = pd.DataFrame({"chrom": chrom, "start": start, "end": start + rng.integers(0, 4000, n)})
    edges = pd.DataFrame({"chrom": "chr1", "start": [0, 599, 600], "end": [1, 600, 3000]})
    return pd.concat([regions, edges, regions[:3]], ignore_index=True)


@pytest.mark.parametrize("unit", ["reads", "sites"])
@pytest.mark.parametrize("stored", [False, True])
def test_unsorted_overlapping_and_repeated_regions(tmp_path, tiny_chunks, unit, stored):
    calls, regions = plain.random_calls(1), random_regions(1)
    adata = plain.read_cells(calls, tmp_path / "cells", store=tmp_path / "store" if stored else None)
    scm.pp.region_counts(adata, regions.assign(chrom=regions["chrom"].replace({"chr1": "1", "chr2": "2"})), unit=unit)
    np.testing.assert_array_equal(
        plain.counts(adata), plain.region_counts(calls, adata.obs_names, regions.values, unit)
    )
    assert adata.var[["chrom", "start", "end"]].to_numpy().tolist() == regions.to_numpy().tolist()
    assert adata.var_names.is_unique
    assert adata.var_names[-4] == "chr1:600-3000"


def test_names_are_kept_made_distinct_and_saved(tmp_path):
    adata = plain.read_cells(plain.random_calls(2), tmp_path / "cells")
    bed = tmp_path / "regions.bed"
    bed.write_text("".join(f"chr1\t0\t900\t{name}\t0\t+\n" for name in ["a", "a", "a-1", ".", "NA", "7"]))
    counted = scm.pp.region_counts(adata, bed, copy=True)
    assert adata.n_vars == 0
    assert list(counted.var_names) == ["a", "a-2", "a-1", "chr1:0-900", "NA", "7"]
    counted.write_h5ad(tmp_path / "a.h5ad")
    saved = anndata.read_h5ad(tmp_path / "a.h5ad")
    assert list(saved.var["name"]) == ["a", "a", "a-1", "chr1:0-900", "NA", "7"]
    scm.pp.region_counts(saved, bed, feature="promoter")
    assert set(saved.var["end"]) == {2000}


def test_regions_that_can_hold_nothing_change_nothing(tmp_path):
    adata = plain.read_cells(plain.random_calls(2), tmp_path)
    with pytest.raises(ValueError, match=r"NC_000001\.11; the data have chr1, chr2, chr10"):
        scm.pp.region_counts(adata, pd.DataFrame({"chrom": ["NC_000001.11"], "start": 0, "end": 10}))
    with pytest.raises(ValueError, match="ends where it starts"):
        scm.pp.region_counts(adata, pd.DataFrame({"chrom": ["chr1"], "start": 600, "end": 600}))
    assert adata.n_vars == 0


def test_published_regions(real_data):
    adata = scm.io.read(real_data / "luo2018/cells", progress=False)
    scm.pp.region_counts(adata, real_data / "luo2018/regions.bed")
    rows = pd.read_csv(real_data / "luo2018/cells/Ser1.cov.gz", sep="\t", names=["chrom", "pos", "_", "%", "m", "u"])
    calls = rows.assign(cell="Ser1", pos=rows["pos"] - 1)
    regions = pd.read_csv(real_data / "luo2018/regions.bed", sep="\t", header=None).to_numpy()
    np.testing.assert_array_equal(plain.counts(adata["Ser1"]), plain.region_counts(calls, ["Ser1"], regions))
