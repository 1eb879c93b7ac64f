import h5py
import numpy as np
import pandas as pd
import pytest
from call_files import found, random_calls, read, save, write
from scipy.sparse import csr_matrix, save_npz

ALL_CONTEXTS = ("CGA", "CAG", "CTT", "CCA")


@pytest.mark.parametrize("version", [1, 2])
def test_amethyst(tmp_path, version, monkeypatch):
    monkeypatch.setattr("scmeth_ad.io._calls.amethyst._BLOCK_ROWS", 25)
    cells = {"AC+GT": random_calls(1, contexts=ALL_CONTEXTS), "TT+AA": random_calls(2, contexts=ALL_CONTEXTS)}
    fields = [("chr", "S10"), ("pos", int), *([("t", int), ("c", int)] if version == 1 else [("c", int), ("t", int)])]
    with h5py.File(tmp_path / "plate.h5", "w") as file:
        for name, calls in cells.items():
            write(tmp_path / "allc", calls, "allc", name)
            for group in ("CG", "CH"):
                own = [call for call in calls if (call.context == "CGA") == (group == "CG")]
                records = [(c.chrom, c.p, *((c.u, c.m) if version == 1 else (c.m, c.u))) for c in own]
                file[f"{group}/{name}{'' if version == 1 else '/1'}"] = np.array(records, dtype=fields)
    for context in ("CG", "CH"):
        adata, from_text = read(tmp_path, context=context), read(tmp_path / "allc", context=context)
        pd.testing.assert_frame_equal(adata.obs, from_text.obs)
        assert found(adata, 1) == found(from_text, 1)
    path = tmp_path / "plate.h5"
    assert list(read({"p1": path, "p2": path}).obs_names) == ["p1_AC+GT", "p1_TT+AA", "p2_AC+GT", "p2_TT+AA"]
    with pytest.raises(ValueError, match="no CHG calls"):
        read(path, context="CHG")
    path.write_bytes(path.read_bytes()[:3000])
    with pytest.raises(ValueError, match=r"plate\.h5.*truncated"):
        read(path)


@pytest.mark.parametrize("chunk_bytes", [1, 2**28])
def test_methscan_directory(tmp_path, chunk_bytes, monkeypatch):
    monkeypatch.setattr("scmeth_ad.io._calls.methscan._CHUNK_BYTES", chunk_bytes)
    save(tmp_path / "column_header.txt", "b\na\n")
    save_npz(tmp_path / "1.npz", csr_matrix(([1, -1, -1], ([42, 42, 50], [0, 1, 1])), dtype=np.int8))
    save_npz(tmp_path / "X.npz", csr_matrix(([1], ([7], [1])), dtype=np.int8))
    adata = read(tmp_path)
    assert list(adata.obs_names) == ["b", "a"]
    assert found(adata, 0) == {("1", 42): (1, 0)}
    assert found(adata, 1) == {("1", 42): (0, 1), ("1", 50): (0, 1), ("X", 7): (1, 0)}
    save(tmp_path / "column_header.txt", "b\n")
    with pytest.raises(ValueError, match=r"1\.npz has 2 cells"):
        read(tmp_path)


def amethyst_file(path, barcode, records, *, facet=False):
    table = np.array(records, dtype=[("chr", "S10"), ("pos", int), ("pct", float), ("t", int), ("c", int)])
    with h5py.File(path, "w") as file:
        file[f"CG/{barcode}{'/1' * facet}"] = table[["chr", "pos", "c", "t"]] if facet else table
    return path


@pytest.mark.parametrize(
    ("barcode", "full", "facet", "format", "position"),
    [
        ("a", 1, False, "auto", 11),
        ("a", 1, False, "amethyst", 11),
        ("a", 100, False, "auto", 10),
        ("AAC+CCG+GGT", 100, False, "auto", 10),
        ("AAC+CCG+GGT", 1, True, "auto", 11),
        ("AAC+CCG+GGT", 1, True, "premethyst", 10),
        ("a", 1, True, "auto", 10),
        ("a", 1, True, "scalemethyl", 11),
    ],
)
def test_scalemethyls_hdf5_counts_from_zero(tmp_path, barcode, full, facet, format, position):
    path = amethyst_file(tmp_path / "a.h5", barcode, [("1", 5, 0, 1, 0), ("1", 10, full, 0, 1)], facet=facet)
    assert found(read(path, format=format))["1", position] == (1, 0)


@pytest.mark.parametrize("mode", ["r", "r+"])
def test_a_file_that_is_also_open_in_h5py(tmp_path, mode):
    path = amethyst_file(tmp_path / "a.h5", "a", [("1", 10, 100, 0, 1)])
    with h5py.File(path, mode) as file:
        assert found(read(path)) == {("1", 10): (1, 0)}
        assert list(file) == ["CG"]


def test_scaffolds_whose_names_were_cut_are_not_mixed_in_silence(tmp_path):
    chroms = ["GL456210.1", "chr1", "chrUn_GL456239", "chrUn_GL456367"]
    path = amethyst_file(tmp_path / "a.h5", "a", [(chrom, 10 + n, 100, 0, 1) for n, chrom in enumerate(chroms)])
    with pytest.warns(UserWarning, match=r"2 sites on scaffolds.*10 bytes"):
        adata = read(path)
    assert (set(found(adata)), adata.obs["n_unplaced"].item()) == ({("GL456210.1", 10), ("chr1", 11)}, 2)
    assert read(path, chroms="*").obs["n_sites"].item() == 4


@pytest.mark.parametrize(
    ("format", "file", "position"),
    [
        ("bismark", "a.cov", 42),
        ("biscuit", "a.bed", 43),
        ("BISCUIT_short", "a.bed", 43),
        ("bismark", "<_io.BufferedReader name='a_CpG.bedGraph'>", 43),
        ("1:2:4:5u:TAB:0", "AAC+CCG+GGT.CG.cov.gz", 43),
    ],
)
def test_methscans_log_gives_the_base(tmp_path, format, file, position):
    save(tmp_path / "column_header.txt", "a\n")
    save(tmp_path / "run_info.txt", f"data_dir:\nbiscuit\n\ninput_format:\n{format}\n\ninput_files:\n{file}")
    save_npz(tmp_path / "1.npz", csr_matrix(([1], ([42], [0])), dtype=np.int8))
    assert found(read(tmp_path)) == {("1", position): (1, 0)}
    assert found(read(tmp_path, format="methscan_zero")) == {("1", 43): (1, 0)}
    save(tmp_path / "column_header.txt", "a.NOMe.GpC\n")
    with pytest.raises(ValueError, match="holds GC calls"):
        read(tmp_path)
