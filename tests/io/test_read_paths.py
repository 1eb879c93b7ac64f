import bz2
import pickle
import subprocess
import sys

import anndata
import pandas as pd
import pytest
from call_files import Call, expected, found, random_calls, read, save, table, write

from scmeth_ad._data.building import anndata_from_sources
from scmeth_ad.io._calls.options import Options
from scmeth_ad.io._read import list_cells

CALLS = random_calls(0)
OTHER_FILES = {
    "README": "Calls of 2 cells\n",
    "notes.txt": "1. thaw\n2. sort\n",
    "empty.out": "",
    "labels.csv": "cell,type\na,neuron\nb,glia\n",
    "counts.tsv": "cell\treads\tmapped\tsites\na\t900\t700\t60\n",
    "plate.csv": "a,1,2,3\nb,4,5,6\n",
    "regions.bed": "chr1\t10\t90\nchr2\t5\t60\n",
    "scored.bed": "chr1\t100\t900\t7\n",
    "genes.bed": "chr1\t100\t900\tA\t0\t+\n",
    "genome.chrom.sizes": "chr1\t1000\n",
    "a.bedGraph.gz": "track type=bedGraph\nchr1\t9\t10\t100\n",
    "a.cov.gz.tbi": b"TBI\1\0\0",
    "a.M-bias.txt": "CpG context\n===\nposition\tcount methylated\n1\t5\t5\t50.00\t10\n",
    "a_splitting_report.txt": "Total methylated C's in CpG context:\t5\n",
    "CpG_context_a.txt.gz": "Bismark methylation extractor version v0.24\nread1\t+\tchr1\t10\tZ\n",
    "._a.cov.gz": b"\0\5\26",
    "figure.tiff": b"II*\0",
    "old/c.cov": table(CALLS),
}


@pytest.mark.parametrize("producer", ["bismark", "scnmt", "biscuit", "methylkit", "old_allc"])
def test_a_read_only_folder_with_other_files(tmp_path, producer):
    for name in "ba":
        write(tmp_path, CALLS, producer, name)
    for name, content in OTHER_FILES.items():
        save(tmp_path / name, content)
    before = sorted(tmp_path.rglob("*"))
    tmp_path.chmod(0o555)
    try:
        for given in (tmp_path, f"{tmp_path}/*"):
            assert read(given).obs["n_sites"].to_dict() == {"a": len(CALLS), "b": len(CALLS)}
    finally:
        tmp_path.chmod(0o755)
    assert sorted(tmp_path.rglob("*")) == before


@pytest.mark.parametrize("producer", ["bismark", "scnmt"])
def test_a_damaged_or_empty_cell_in_a_folder_is_not_passed_over(tmp_path, producer):
    write(tmp_path, CALLS, producer, "a")
    path = write(tmp_path, CALLS, producer, "b")
    path.write_bytes(path.read_bytes()[:150])
    with pytest.raises(ValueError, match=rf"{path.name}.*truncated"):
        read(tmp_path)
    for empty in (lambda: path.write_bytes(b""), lambda: write(tmp_path, [], producer, "b")):
        empty()
        with pytest.warns(UserWarning, match=f"No CG calls in .*{path.name}"):
            adata = read(tmp_path)
        assert adata.obs["n_sites"].tolist() == [len(CALLS), 0]
        assert adata.obs["mean_methylation"].isna().tolist() == [False, True]
    path.unlink()
    path.symlink_to(tmp_path / "gone")
    with pytest.raises(FileNotFoundError, match=path.name):
        read(tmp_path)


def test_cell_names(tmp_path):
    names = ["007", "1", "AC+GT", "a.1", "a.2", "cov", "s[1]", "x_CHIP", "y-CHH-2", "y_CH", "y_GC"]
    paths = [write(tmp_path, CALLS, name=name) for name in names]
    assert list(read(tmp_path).obs_names) == names
    assert list(read(paths[::-1]).obs_names) == names[::-1]
    assert list(read(pd.Series(paths[:2])).obs_names) == names[:2]
    assert list(read({5: paths[0], "b": str(paths[1])}).obs_names) == ["5", "b"]
    (tmp_path / "link.cov.gz").symlink_to(paths[0])
    assert list(read(tmp_path / "link.cov.gz").obs_names) == ["link"]


def test_the_same_name_twice(tmp_path):
    first, second = write(tmp_path / "p1", CALLS), write(tmp_path / "p2", CALLS[:5])
    for given in ([first, second], [first.parent, second.parent], tmp_path / "**" / "*.cov.gz"):
        with pytest.raises(ValueError, match=r"Duplicate cell name 'cell'.*p1.*p2.*mapping"):
            read(given)
    assert read({"x": first, "y": second}).obs["n_sites"].to_dict() == {"x": len(CALLS), "y": 5}
    assert found(read({"both": [first, second]})) == expected(CALLS + CALLS[:5])


def test_format_chooses_among_a_cells_files(tmp_path):
    write(tmp_path, CALLS)
    write(tmp_path, CALLS[:5], "report")
    with pytest.raises(ValueError, match=r"Duplicate.*format="):
        read(tmp_path)
    assert found(read(tmp_path, format="bismark")) == expected(CALLS)
    assert found(read(tmp_path, format="bismark_report")) == expected(CALLS[:5])


def test_a_cell_with_only_another_contexts_file_is_reported(tmp_path):
    for name in ("a.CpG.cov", "b.GpC.cov"):
        save(tmp_path / name, table(CALLS))
    with pytest.warns(UserWarning, match=r"Left out the cells b in .*b\.GpC\.cov.*format="):
        assert list(read(tmp_path / "*.cov").obs_names) == ["a"]
    assert read(sorted(tmp_path.iterdir()), format="chrom,position,-,-,methylated,unmethylated").n_obs == 2


def test_discordant_cpgs_are_no_cell(tmp_path):
    write(tmp_path, CALLS, "merged", "a")
    save(tmp_path / "a.CpG_report.discordant_CpG_evidence.cov", table(CALLS[:2]))
    for given in (tmp_path, tmp_path / "*.cov"):
        assert read(given).obs["n_sites"].to_dict() == {"a": len(CALLS)}


def test_nothing_to_read(tmp_path):
    save(tmp_path / "labels.csv", "cell,type\na,b\n")
    for given, cause in [("*.cov.gz", r"pattern.*\*\.cov\.gz"), ("a.cov", r"no file.*a\.cov"), ("", "labels.csv")]:
        with pytest.raises(FileNotFoundError, match=cause):
            read(tmp_path / given)
    for wrong in ([], {}, None, "", [3]):
        with pytest.raises(ValueError, match="path"):
            read(wrong)


@pytest.mark.skipif(sys.platform == "win32", reason="needs resource limits")
def test_more_files_than_may_be_open(tmp_path):
    for number in range(300):
        write(tmp_path, [Call(f"contig{number}", 5, 1, 0)], name=f"c{number}")
    code = (
        "import resource, sys, scmeth_ad as scm; resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256));"
        "print(scm.io.read(sys.argv[1], n_jobs=4).obs['n_sites'].sum())"
    )
    run = subprocess.run([sys.executable, "-c", code, tmp_path], capture_output=True, text=True, check=True)
    assert run.stdout.strip() == "300"


def test_listed_cells_load_anywhere(tmp_path, monkeypatch):
    write(tmp_path / "calls", CALLS)
    monkeypatch.chdir(tmp_path)
    (source,) = list_cells("calls").sources
    monkeypatch.chdir(tmp_path.parent)
    assert pickle.loads(pickle.dumps(source)).load().metrics["n_sites"] == len(CALLS)


def test_sample_sheet_and_settings_survive_saving(tmp_path):
    for name in "ab":
        write(tmp_path, CALLS, name=name)
    sheet = save(tmp_path / "labels.csv", "cell,type\nb,glia\na,neuron\n")
    read(tmp_path, sample_sheet=sheet, exclude_chroms="chr2").write_h5ad(tmp_path / "cells.h5ad")
    adata = anndata.read_h5ad(tmp_path / "cells.h5ad")
    assert adata.obs["type"].to_dict() == {"a": "neuron", "b": "glia"}
    assert adata.obs["n_sites"].tolist() == [40, 40]
    assert adata.uns["scmeth"]["steps"]["read"]["exclude_chroms"] == "2"
    with pytest.raises(ValueError, match="none of the cells"):
        read(tmp_path, sample_sheet=save(sheet, "cell,type\nx,y\n"), store=tmp_path / "calls.zarr")
    assert not (tmp_path / "calls.zarr").exists()


def test_cells_added_to_a_store_after_a_failed_import(tmp_path):
    store, cells = tmp_path / "calls.zarr", [random_calls(seed, contexts=("CGA", "CAT")) for seed in (1, 2)]
    write(tmp_path, cells[0], "allc", "a")
    save(tmp_path / "b.allc.tsv.gz", "chr1\t5\t+\tCGA\t-1\t1\t1\n")
    with pytest.raises(ValueError, match="negative"):
        read(tmp_path, store=store)
    write(tmp_path, cells[1], "allc", "b")
    read(tmp_path / "a.allc.tsv.gz", store=store)
    adata = read(tmp_path, store=store)
    pd.testing.assert_frame_equal(adata.obs, read(tmp_path).obs)
    assert found(adata, 1) == expected(call for call in cells[1] if call.context == "CGA")
    with pytest.raises(ValueError, match="merge_strands"):
        read(tmp_path, store=store, merge_strands=True)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("allc_a.tsv", table(CALLS, "allc").replace("\t+", "\t\t+").replace("\t-", "\t\t-")),
        ("other.tsv.gz", table(CALLS, "allc").replace("CG", "7")),
        ("allc_7.tsv", "<html>404</html>"),
        ("other.tsv.bz2", bz2.compress(b"chr1")),
        ("other.tsv", table(CALLS, "bismark").replace("\t", "\tx", 150)),
        ("other.tsv", "<!DOCTYPE html>\n<html>Not found</html>"),
        ("allc_B.tsv", "Segmentation fault\n"),
    ],
    ids=range(7),
)
def test_a_faulty_file_among_cells_stops_the_reading(tmp_path, name, content):
    save(tmp_path / "allc_1.tsv", table(CALLS, "allc"))
    save(tmp_path / name, content)
    with pytest.raises(ValueError, match=name):
        read(tmp_path)


def test_sites_of_a_cell_that_is_not_read_are_reported(tmp_path):
    write(tmp_path, CALLS, name="a")
    save(tmp_path / "b.bedGraph", "chr1\t9\t10\t100\n")
    with pytest.warns(UserWarning, match=r"Left out b\.bedGraph"):
        assert read(tmp_path).n_obs == 1


def test_a_store_does_not_keep_cells_that_were_read_a_base_too_low(tmp_path):
    path, store = write(tmp_path, CALLS, "scalemethyl"), tmp_path / "calls.zarr"
    (source,) = list_cells(path, format="chrom,position,-,methylated,unmethylated").sources
    anndata_from_sources([source], store=store, options=Options().as_text())
    with pytest.raises(ValueError, match="new store"):
        read(path, store=store)


def test_a_store_that_holds_spike_ins_is_reported(tmp_path):
    path, store = write(tmp_path, [*CALLS, Call("lambda", 5, 0, 1)]), tmp_path / "calls.zarr"
    anndata_from_sources(list_cells(path, spike_ins=[]).sources, store=store, options=Options().as_text())
    with pytest.warns(UserWarning, match="lambda.*new store"):
        read(path, store=store)


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
@pytest.mark.slow
def test_a_forked_child_reads_or_names_spawn(tmp_path):
    code = """if True:
    import os, signal, sys, scmeth_ad as scm
    read = scm.io.read
    for _ in range(2):
        if not os.fork():
            signal.alarm(60)
            try:
                print(read(sys.argv[1], progress=False).n_obs, flush=True)
            except RuntimeError as error:
                print(error, flush=True)
            os._exit(0)
        os.wait()
        read(sys.argv[1], progress=False)
    """
    run = subprocess.run(
        [sys.executable, "-c", code, write(tmp_path, CALLS)], capture_output=True, text=True, check=True
    )
    before, after = run.stdout.splitlines()
    assert before == "1"
    assert "'spawn'" in after
