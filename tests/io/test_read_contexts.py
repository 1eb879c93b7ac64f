"""One pass gives what a reading of each context gives."""

import h5py
import numpy as np
import pandas as pd
import pytest
from call_files import Call, expected, found, genome_calls, in_context, random_calls, read, save, table, write

import scmeth_ad as scm
from scmeth_ad.io._calls import tables

CELLS = {name: random_calls(seed, contexts=("CGA", "CAG", "CTT")) for seed, name in enumerate("abc")}


def assert_as_alone(together, paths, **options):
    for context, adata in together.items():
        alone = read(paths, context=context, **options)
        pd.testing.assert_frame_equal(adata.obs, alone.obs)
        assert [found(adata, row) for row in range(adata.n_obs)] == [found(alone, row) for row in range(alone.n_obs)]
        assert adata.uns["scmeth"]["context"] == alone.uns["scmeth"]["context"]


@pytest.fixture
def parsed(monkeypatch):
    """The names of the files that are parsed whole."""
    names, read_file = [], tables._read_file

    def spy(file, wanted, *, sample=False):
        names.extend([] if sample else [file.path.name])
        return read_file(file, wanted, sample=sample)

    monkeypatch.setattr(tables, "_read_file", spy)
    return names


@pytest.mark.parametrize("producer", ["allc", "report", "cgmap"])
@pytest.mark.parametrize("stored", [False, True])
def test_each_file_is_parsed_once(tmp_path, parsed, producer, stored):
    files = [write(tmp_path, [*calls, Call("lambda", 5, 1, 9)], producer, name) for name, calls in CELLS.items()]
    options = {
        "blacklist": pd.DataFrame({"chrom": ["chr1"], "start": [0], "end": [2000]}),
        "exclude_chroms": ["chr2"],
        "sample_sheet": pd.DataFrame({"cell": list(CELLS), "donor": ["x", "y", "y"]}),
    }
    store = tmp_path / "calls.zarr" if stored else None
    together = scm.io.read_contexts(iter(files), ["CpG", "CH", "CHG"], store, **options)
    assert sorted(parsed) == [file.name for file in files]
    assert list(together) == ["CpG", "CH", "CHG"]
    assert_as_alone(together, files, **options)


def test_nome_seq_in_one_file_or_in_several(tmp_path):
    _, calls = genome_calls(0, length=3000, gpc=0.3)
    write(tmp_path / "allc", [call._replace(context=call.context[1:]) for call in calls], "allc", "a")
    own = {
        "CG": in_context(calls, ".[^G]CG"),
        "GC": in_context(calls, ".GC[^G]"),
        "CH": in_context(calls, ".[^G]C[^G]"),
    }
    for word, context in {"CpG": "CG", "GpC": "GC", "CH": "CH"}.items():
        save(tmp_path / "cov" / f"a.{word}.cov", table(own[context]))
    for folder in ("allc", "cov"):
        together = scm.io.read_contexts(tmp_path / folder, own)
        assert {context: found(adata) for context, adata in together.items()} == {c: expected(own[c]) for c in own}


def test_bismarks_folder_and_strands(tmp_path, parsed):
    calls = in_context(genome_calls(0, length=3000)[1], "")
    write(tmp_path, calls, "report", "a")
    write(tmp_path, calls, "bismark", "a")
    together = scm.io.read_contexts(tmp_path, ["CH", "CG"], merge_strands=True)
    assert parsed == ["a.CX_report.txt.gz"]
    assert_as_alone({"CG": together["CG"]}, tmp_path, merge_strands=True)
    assert_as_alone({"CH": together["CH"]}, tmp_path)


def test_amethyst(tmp_path):
    fields = [("chr", "S10"), ("pos", int), ("c", int), ("t", int)]
    with h5py.File(tmp_path / "plate.h5", "w") as file:
        for name, calls in CELLS.items():
            for group in ("CG", "CH"):
                own = [call[:4] for call in calls if (call.context == "CGA") == (group == "CG")]
                file[f"{group}/{name}"] = np.array(own, dtype=fields)
    assert_as_alone(scm.io.read_contexts(tmp_path), tmp_path)


def test_a_cell_that_lacks_a_context_is_empty_there(tmp_path):
    for name in ("a.GpC.cov", "b.CpG.cov", "b.GpC.cov"):
        save(tmp_path / name, table(CELLS["a"]))
    with pytest.warns(UserWarning, match="No CG calls in a") as warned:
        together = scm.io.read_contexts(tmp_path, ["CG", "GC"])
    assert len(warned) == 1
    assert together["CG"].obs["n_sites"].to_dict() == {"b": 60, "a": 0}
    assert list(together["GC"].obs_names) == ["b", "a"]


def test_stores_take_more_cells_and_contexts(tmp_path, parsed, monkeypatch):
    monkeypatch.setattr("scmeth_ad._calls.store.importing.VOLUME_CALLS", 30)
    files, store = [write(tmp_path, calls, "allc", name) for name, calls in CELLS.items()], tmp_path / "calls.zarr"
    scm.io.read_contexts(files[:2], ["CG"], store=store)
    parsed.clear()
    scm.io.read_contexts(files, store=store)
    scm.io.read_contexts(files, store=store)
    assert sorted(parsed) == [file.name for file in files]
    assert_as_alone({context: scm.io.open(store / context) for context in ("CG", "CH")}, files)
    with pytest.raises(ValueError, match="store of one context"):
        scm.io.read_contexts(files, store=store / "CG")


def test_one_context_is_never_given_out_as_two(tmp_path):
    path = write(tmp_path, CELLS["a"])
    for format in ("auto", "bismark", "chrom,position,-,-,methylated,unmethylated"):
        with pytest.raises(ValueError, match="CG and CH cannot be picked"):
            scm.io.read_contexts(path, format=format)
    with pytest.raises(ValueError, match="holds CG calls, not CH"):
        scm.io.read_contexts(write(tmp_path, CELLS["a"], "methyldackel"))
    for contexts in ([], ["CG", "CpG"]):
        with pytest.raises(ValueError, match="each context once"):
            scm.io.read_contexts(path, contexts)
