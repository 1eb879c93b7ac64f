"""The data's own checks stop what is misread, and nothing else."""

import numpy as np
import pytest
from call_files import MODKIT, Call, expected, found, genome_calls, in_context, random_calls, read, rows, save, write

import scmeth_ad as scm

SEQUENCE, CALLS = genome_calls(0)
CPGS = in_context(CALLS, "..CG")


@pytest.mark.parametrize("producer", ["bismark", "modkit", "biscuit"])
@pytest.mark.parametrize("strands", ["+", "+-"])
@pytest.mark.parametrize("pattern", ["", "..C[ACT]", "..C[ACT][ACT]"], ids=["CX", "CH", "CHH"])
def test_other_cytosines_are_not_read_as_cpgs(tmp_path, producer, strands, pattern):
    calls = [call for call in in_context(CALLS, pattern) if call.strand in strands]
    with pytest.raises(ValueError, match=r"to be read as CpG.*all cytosines"):
        read(write(tmp_path, calls, producer))
    assert read(tmp_path, context="CH", format=producer).obs["n_sites"].item() == len(calls)


@pytest.mark.parametrize(("pattern", "cause"), [("..C[AT]G", "another motif"), (".GC", "GpC")])
def test_strands_show_a_pileup_of_another_motif(tmp_path, pattern, cause):
    with pytest.raises(ValueError, match=cause):
        read(write(tmp_path, in_context(genome_calls(0, other=0.4)[1], pattern), "modkit"))


@pytest.mark.parametrize("producer", ["bismark", "modkit"])
@pytest.mark.parametrize("gc", [0.4, 0.6, 0.75])
@pytest.mark.parametrize("covered", [1, 0.9, 0.5])
def test_unmethylated_islands_are_cpgs(tmp_path, producer, gc, covered):
    calls = in_context(genome_calls(1, gc=gc, keep_cpg=0.85, cpg=0.02)[1], "..CG")
    calls = [
        call for call, draw in zip(calls, np.random.default_rng(0).random(len(calls)), strict=True) if draw < covered
    ]
    assert read(write(tmp_path, calls, producer)).obs["n_sites"].item() == len(calls)


def test_a_real_cell_with_all_its_cytosines(real_data, tmp_path):
    path = real_data / "formats/allc/Cell08.allc.tsv.gz"
    sites = found(read(path)) | found(read(path, context="CH"))
    with pytest.raises(ValueError, match="all cytosines"):
        read(write(tmp_path, [Call(*site, *counts) for site, counts in sites.items()]))


@pytest.mark.parametrize("name", ["smallwood2014", "luo2018/cells", "mouse_brain_12cells", "blood_bulk"])
def test_real_cpgs_pass_even_without_methylation(real_data, tmp_path, name):
    adata = read(real_data / name)
    sites = found(adata[[adata.obs["n_sites"].argmin()]]) if "mouse" in name else found(adata)
    assert read(write(tmp_path, [Call(*site, 0, 1) for site in sites])).obs["n_sites"].item() == len(sites)


@pytest.mark.parametrize("stored", [False, True])
def test_cells_that_share_no_chromosome(tmp_path, stored):
    for part, chroms in {"left": ("1", "3"), "right": ("2", "4")}.items():
        write(tmp_path, random_calls(0, chroms=chroms), name=part)
    with pytest.raises(ValueError, match=r"left.*right.*share no chromosome.*1, 3.*2, 4"):
        read(tmp_path, store=tmp_path / "store" if stored else None)


@pytest.mark.parametrize("store", [None, "calls.zarr"])
def test_cells_that_meet_a_base_apart(tmp_path, store):
    rng, starts = np.random.default_rng(0), np.arange(1, 1500) * 700

    def cell(name, *offsets):
        calls = [Call("1", p + offset, 1, 0) for p in starts for offset in offsets if rng.random() < 0.5]
        return write(tmp_path, calls, name=name)

    both, merged, other, minus, low = cell("a", 0, 1), cell("b", 0), cell("c", 0, 1), cell("d", 1), cell("e", -1, 0)
    store = store and tmp_path / store
    assert read([both, merged, other], store=store).n_obs == 3
    with pytest.raises(ValueError, match=r"d\.bismark.* one base above .*b\.bismark.*strands of one cell"):
        read([merged, minus], store=store)
    with pytest.raises(ValueError, match=r"a\.bismark.* one base above .*e\.bismark.*counts from 0"):
        read([both, low], store=store)


def test_failed_wells_need_share_no_chromosome(tmp_path):
    wells = {
        "mitochondrial": random_calls(1, 500, chroms=["chrM"]),
        "few": random_calls(1, 10, chroms=["chrY"]),
        "one_read": [Call("scaffold_9", p, 0, 1) for p in range(10, 300, 4)],
    }
    for name, calls in {"good": random_calls(0, 600), **wells}.items():
        write(tmp_path, calls, name=name)
    assert read(tmp_path).n_obs == 4
    assert read([path for path in tmp_path.iterdir() if "good" not in path.name]).n_obs == 3


@pytest.mark.parametrize("merge_strands", [False, True])
@pytest.mark.parametrize(
    ("producer", "strands"), [("bismark", "+-"), ("bismark", "+"), ("report", "+-"), ("merged", "+"), ("allc", "+")]
)
def test_the_reference_shows_calls_that_are_one_base_off(tmp_path, producer, strands, merge_strands):
    options = {"reference": save(tmp_path / "g.fa", f">1\n{SEQUENCE}\n"), "merge_strands": merge_strands}
    calls = [call for call in CPGS if call.strand in strands]
    moved = [call._replace(p=call.p - (merge_strands and call.strand == "-")) for call in calls]
    assert found(read(write(tmp_path, calls, producer), **options)) == expected(moved)
    for shift, word in {-1: "low", 1: "high"}.items():
        with pytest.raises(ValueError, match=f"one base too {word}"):
            read(write(tmp_path, [call._replace(p=call.p + shift) for call in calls], producer), **options)


def test_a_failed_well_of_the_minus_strand_fits_the_reference(tmp_path):
    calls = [call for call in CPGS if call.strand == "-"][:12]
    adata = read(write(tmp_path, calls), reference=save(tmp_path / "g.fa", f">1\n{SEQUENCE}\n"))
    assert found(adata) == expected(calls)


def write_allc(path, calls, n_before):
    return rows(path, *(f"1 {c.p} {c.strand} {c.context[2 - n_before :]} {c.m} {c.m + c.u} 1" for c in calls))


@pytest.mark.parametrize("n_before", [1, 2])
@pytest.mark.parametrize(("other", "gpc"), [(0.01, None), (0.08, None), (0.01, 0.25), (0.06, 0.25)])
def test_gcg_is_left_out_only_of_nome_seq(tmp_path, n_before, other, gpc):
    _, calls = genome_calls(2, other=other, gpc=gpc)
    before = ".[ACT]" if gpc else ".."
    write_allc(tmp_path / "a.allc", calls, n_before)
    write_allc(
        tmp_path / "failed.allc", [call for call in calls if "CG" in call.context[2:4]][:20] + calls[:5], n_before
    )
    for context, pattern in {"CG": "CG", "CH": "C[ACT]"}.items():
        assert found(read(tmp_path, context=context)) == expected(in_context(calls, before + pattern))


def test_cpgs_alone_do_not_tell_whether_it_is_nome_seq(tmp_path):
    path = write_allc(tmp_path / "a.allc", [call for call in CALLS if call.context[3] == "G"], 2)
    with pytest.raises(ValueError, match=r"NOMe-seq.*nome=True.*nome=False"):
        read(path)
    assert found(read(path, nome=False)) == expected(CPGS)
    for options in ({"nome": True}, {"context": "HCG"}):
        assert found(read(path, **options)) == expected(in_context(CALLS, ".[ACT]CG"))


def test_degenerate_motifs(tmp_path):
    motifs = {10: "CG,0", 20: "CWG,0", 30: "CCWGG,1", 40: "CHH,0", 50: "CYY,0", 60: "GCGC,1", 70: "WCG,1", 80: "GCH,1"}
    lines = (MODKIT.format(**Call("1", p, 1, 0).values()).replace(" m ", f" m,{m} ") for p, m in motifs.items())
    path = rows(tmp_path / "a.bed", *lines)
    for context, positions in {"CG": [10, 60, 70], "CHG": [20, 30], "CH": [20, 30, 40, 50], "GC": [80]}.items():
        assert [p for _, p in found(read(path, context=context))] == positions


def test_simulated_files_pass(tmp_path):
    truth = scm.datasets.simulate(path=tmp_path)
    assert read(tmp_path).n_obs == truth.n_obs
