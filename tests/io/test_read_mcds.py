"""ALLCools 1.1.1 wrote the data sets in allcools.zip, from the made-up ALLC files beside them.

`generate-dataset` wrote zarr2.mcds and zarr3.mcds, with Zarr 2 and 3; of the latter only the genes are kept.
`generate-mcds` wrote netcdf.mcds and, with split strands, strands.mcds.
"""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import plain
import pytest
import zarr

import scmeth_ad as scm

CELLS = ["plate1_A1", "plate1_A2", "plate2_B10"]


@pytest.fixture
def folder(tmp_path):
    shutil.unpack_archive(Path(__file__).parents[1] / "data" / "allcools.zip", tmp_path)
    return tmp_path


def edited(path):
    return zarr.open_group(path, mode="r+", use_consolidated=False)


@pytest.mark.parametrize(
    ("name", "regions"),
    [("zarr2", "chrom1k"), ("zarr2", "gene"), ("zarr3", None), ("netcdf", "gene"), ("strands", "gene")],
)
@pytest.mark.parametrize("context", ["CG", "CH"])
def test_the_counts_are_those_of_the_calls(folder, name, regions, context, monkeypatch):
    monkeypatch.setattr("scmeth_ad.io._mcds._BLOCK_ENTRIES", 7)
    adata = scm.io.read_mcds(folder / f"{name}.mcds", regions, context=context)
    assert (list(adata.obs_names), adata.uns["scmeth"]["context"]) == (CELLS, context)
    ours = scm.io.read(folder / "allc", context=context)
    scm.pp.region_counts(ours, adata.var, unit="reads")
    assert list(ours.var_names) == list(adata.var_names)
    np.testing.assert_array_equal(plain.counts(adata), plain.counts(ours))
    assert adata.obs["n_unmethylated"].all()


def test_its_own_contexts_a_sheet_and_saving(folder):
    sheet = pd.DataFrame({"cell": CELLS, "plate": ["1", "1", "2"]})
    adata = scm.io.read_mcds(folder / "zarr2.mcds" / "gene", context="CAN", sample_sheet=sheet)
    assert adata.var.to_numpy().tolist() == [["chr1", 100, 400], ["chr1", 350, 2000], ["chr10", 0, 800]]
    calls = pd.read_csv(folder / "allc" / "plate1_A1.allc.tsv", sep="\t", names=["chrom", "p", *"scmnf"])
    beta = calls.query("chrom == 'chr1' and 350 < p <= 2000 and c == 'CAG'")
    assert adata["plate1_A1", "Beta"].layers["unmethylated"].sum() == (beta["n"] - beta["m"]).sum() > 0
    scm.pp.rates(adata)
    assert np.isnan(adata["plate1_A2", "Gamma"].X).all()
    scm.io.write(adata, folder / "cells.h5ad")
    saved = scm.io.read_h5ad(folder / "cells.h5ad")
    assert (list(saved.obs["plate"]), saved.uns["scmeth"]["context"]) == (["1", "1", "2"], "CH")


def test_several_data_sets(folder):
    first, second = (shutil.copytree(folder / "zarr2.mcds", folder / "parts" / name) for name in "ab")
    with pytest.raises(ValueError, match=r"repeat.*plate1_A1"):
        scm.io.read_mcds([first, second], "gene")
    edited(second / "gene")["cell"][:] = np.array(["x", "y", "z"])
    adata = scm.io.read_mcds(folder / "parts" / "*", "gene")
    assert list(adata.obs_names) == [*CELLS, "x", "y", "z"]
    np.testing.assert_array_equal(plain.counts(adata[3:]), plain.counts(scm.io.read_mcds(first, "gene")))
    edited(second / "gene")["gene_end"][0] = 401
    with pytest.raises(ValueError, match="regions or its mc_type differ"):
        scm.io.read_mcds([first, second], "gene")


def test_old_names_of_bins_spike_ins_and_clipped_counts(folder):
    path = folder / "zarr2.mcds" / "chrom1k"
    for edge in ("start", "end"):
        (path / f"chrom1k_{edge}").rename(path / f"chrom1k_bin_{edge}")
    edited(path)["chrom1k_chrom"][5:] = np.array(["chrL"])
    edited(path)["chrom1k_da"][0, 0, :, 1] = 2**32 - 1
    with pytest.warns(UserWarning, match="clipped"):
        adata = scm.io.read_mcds(path)
    assert list(adata.var["end"]) == [1000, 2000, 2500, 900, 1000]
    assert sum(layer[0, 0] for layer in plain.counts(adata)) == 2**32 - 1


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("zarr2.mcds", {}, "several sets.*chrom1k, gene"),
        ("zarr2.mcds", {"regions": "scores"}, "no counts in 'scores'.*chrom1k, gene"),
        ("netcdf.mcds", {"context": "GC"}, "none.*CGN, CHN"),
        ("netcdf.mcds", {"context": "CAN"}, "none.*CGN, CHN"),
        ("allc", {}, "no MCDS"),
        ("allc/plate1_A1.allc.tsv", {}, "no MCDS"),
    ],
)
def test_what_it_lacks_is_named(folder, name, options, cause):
    with pytest.raises(ValueError, match=f"{Path(name).name}: .*{cause}"):
        scm.io.read_mcds(folder / name, **options)


def test_damage_is_not_read_as_zeros(folder):
    (folder / "zarr2.mcds/gene/gene_da/1.0.0.0").unlink()
    (folder / "zarr2.mcds/chrom1k/chrom1k_da/0.0.0.0").write_bytes(b"\x02\x01" + bytes(30))
    (folder / "netcdf.mcds").write_bytes((folder / "netcdf.mcds").read_bytes()[:3000])
    for name in ("zarr2.mcds/gene", "zarr2.mcds/chrom1k", "netcdf.mcds"):
        with pytest.raises(ValueError, match="incomplete or damaged"):
            scm.io.read_mcds(folder / name)
    with pytest.raises(FileNotFoundError, match="no MCDS"):
        scm.io.read_mcds(folder / "absent.mcds")
