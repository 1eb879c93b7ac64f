import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from call_files import MODKIT, WITH_CONTEXTS, WRITERS, Call, expected, found, random_calls, read, rows, save, write

import scmeth_ad as scm
from scmeth_ad.io._calls.formats import NAMES

DOCS = Path(__file__).parents[2] / "docs" / "formats.md"
ALL_CONTEXTS = ("CGA", "CAG", "CTT", "CCA")


@pytest.mark.parametrize("producer", WRITERS)
def test_every_format_gives_the_same_data_set(tmp_path, producer):
    cells = {"a": random_calls(1), "b": random_calls(2)}
    for name, calls in cells.items():
        write(tmp_path / "bismark", calls, name=name)
        write(tmp_path / "other", calls, producer, name)
    adata, plain = read(tmp_path / "other"), read(tmp_path / "bismark")
    pd.testing.assert_frame_equal(adata.obs, plain.obs)
    assert (adata.obsm["calls"] != plain.obsm["calls"]).nnz == 0
    assert found(adata, 1) == expected(cells["b"])


@pytest.mark.parametrize("producer", WRITERS)
@pytest.mark.parametrize("counts", [[(1, 0)], [(0, 1)], [(0, 1)] * 1200 + [(1, 0)]], ids=["m", "u", "late"])
def test_content_alone_tells_the_format_of_single_reads(tmp_path, producer, counts):
    calls = [Call("1", 500 + 7 * n, m, u) for n, (m, u) in enumerate(counts)]
    path = write(tmp_path, calls, producer).rename(tmp_path / "unnamed")
    assert found(read(path)) == expected(calls)


def test_files_from_the_producers(real_data):
    for row in pd.read_csv(real_data / "formats" / "expected.tsv", sep="\t").itertuples():
        path = real_data / "formats" / row.path
        if np.isnan(row.sum_meth):
            with pytest.raises(ValueError, match="rates but no counts") as error:
                read(path)
            adata = read(path, format=re.search(r"format='(\w+)'", str(error.value))[1])
        else:
            adata = read(path, context="GC" if "GpC" in row.path else "CG", spike_ins=[])
            totals = adata.obs[["n_sites", "n_methylated", "n_unmethylated"]].sum().tolist()
            assert totals == [row.n_cpg_rows_covered, row.sum_meth, row.sum_unmeth], row.path
        assert f"{row.first_chrom}:{row.first_pos_1based - 1}-{row.first_pos_1based}" in scm.get.sites(adata).var_names


def test_two_readings_that_differ_are_refused_with_the_choices(tmp_path):
    path = rows(tmp_path / "a.tsv", "1 10 1 1", "1 20 0 1")
    with pytest.raises(ValueError, match=r"a\.tsv.*format='methylated_unmethylated'.*format='methylated_coverage'"):
        read(path)
    assert found(read(path, format="methylated_unmethylated"))["1", 10] == (1, 1)
    assert found(read(path, format="methylated_coverage"))["1", 10] == (1, 0)
    settled_late = rows(path, *(f"1 {p} 1 1" for p in range(10, 1500)), "1 2000 1 0", "1 2001 0 1")
    assert found(read(settled_late))["1", 10] == (1, 1)


@pytest.mark.parametrize(
    ("name", "percent", "position"),
    [
        ("a.cov", "100", 11),
        ("a.cov", "100.000000", 10),
        ("a.merged_CpG_evidence.cov", "100", 10),
        ("a.zero.cov", "100.000000", 11),
    ],
)
def test_the_base_of_rows_of_width_one(tmp_path, name, percent, position):
    assert found(read(rows(tmp_path / name, f"1 10 11 {percent} 1 0"))) == {("1", position): (1, 0)}


@pytest.mark.parametrize(
    ("lines", "site", "counts"),
    [
        (["chr pos N X", "1 10 3 1", "1 20 1 1"], 10, (1, 2)),
        (["chr pos U M", "1 10 3 1", "1 20 0 1"], 10, (1, 3)),
        (["chrom start methylated unmethylated", "1 10 3 1", "1 20 0 1"], 11, (3, 1)),
        (["chrom start end methylated unmethylated", "1 10 10 3 1"], 10, (3, 1)),
        (["V1 V2 V3 V4", "1 10 3 1", "1 20 0 1"], 10, (3, 1)),
        (["1 10 33.3 3", "1 20 100 1"], 10, (1, 2)),
    ],
)
def test_a_header_or_the_values_decide_bare_columns(tmp_path, lines, site, counts):
    assert found(read(rows(tmp_path / "a.txt", *lines)))["1", site] == counts


@pytest.mark.parametrize(
    ("lines", "choice", "counts"),
    [
        (["1 10 3 1", "1 20 1 0"], "coverage_methylated", (1, 2)),
        (["1 10 + 3 1", "1 20 - 1 0"], "coverage_methylated", (1, 2)),
        (["chr pos t c", "1 10 3 1", "1 20 1 0"], "coverage_methylated", (1, 2)),
        (["chr pos t c", "1 10 3 1", "1 20 0 1"], "chrom,position,unmethylated,methylated", (1, 3)),
        (["1 10 100 1", "1 20 0 2"], "percent_coverage", (1, 0)),
        (["1 10 1 1 50"], "scnmt", (1, 1)),
        (["1 1 2 1.000 1 0.000 2", "1 9 10 . 0 1.000 1"], "chrom,start,-,-,-,fraction,coverage", (1, 0)),
    ],
)
def test_undecided_columns_are_refused_with_a_choice_that_works(tmp_path, lines, choice, counts):
    path = rows(tmp_path / "a.txt", *lines)
    with pytest.raises(ValueError, match=f"format='{choice}'"):
        read(path)
    assert found(read(path, format=choice))["1", 10] == counts


def test_a_named_format_is_checked_and_obeyed(tmp_path):
    path = rows(tmp_path / "a.cov", "1 10 11 100 1 0")
    assert found(read(path, format="bismark_merged")) == {("1", 10): (1, 0)}
    for wrong in ("bismark", "allc", "amethyst"):
        with pytest.raises(ValueError, match=r"a\.cov"):
            read(path, format=wrong)
    report = rows(tmp_path / "b.txt", "1 10 + 1 0 CG CGA")
    assert found(read(report, format="bismark_report_zero")) == {("1", 11): (1, 0)}


def test_declared_columns(tmp_path):
    path = rows(tmp_path / "a.txt", "x 7 9 chr1 CG 2 more", "x 5 19 chr1 CHH 1 more")
    assert found(read(path, format="-,coverage,start,chrom,context,methylated")) == {("chr1", 10): (2, 5)}
    columns = ["-", "coverage", "position", "chrom", "-", "unmethylated"]
    assert found(read(tmp_path, format=columns)) == {("chr1", 9): (5, 2), ("chr1", 19): (4, 1)}
    for wrong, cause in [("chrom,pos,methylated", "'pos'"), ("chrom,start,methylated", "two of"), ("bam", "one of")]:
        with pytest.raises(ValueError, match=cause):
            read(path, format=wrong)


@pytest.mark.parametrize("values", [("100", "50", "1"), ("1.0", "0.5", "0.01")])
def test_rates_are_read_only_on_request(tmp_path, values):
    path = rows(tmp_path / "a.bedGraph", *(f"1 {10 * n + 9} {10 * n + 10} {v}" for n, v in enumerate(values)))
    for given in (path, tmp_path):
        with pytest.raises(ValueError, match="format='bedgraph'"):
            read(given)
    assert found(read(path, format="bedgraph")) == {("1", 10): (1, 0), ("1", 30): (0, 1)}
    save(path, 'track type="bedGraph" description="a CpG methylation counts"\n1\t9\t10\t4\n')
    with pytest.raises(ValueError, match="methylation counts"):
        read(path, format="bedgraph")


@pytest.mark.parametrize(
    ("lines", "choice", "counts"),
    [
        (["1 9 10 1 0", "1 19 20 0 1", "1 29 30 1 1"], "chrom,start,end,methylated,unmethylated", (1, 0)),
        (["1 10 10 0 2", "1 20 20 3 0"], "sccool", (2, 0)),
        (["1 9 10 1 3", "1 19 20 0 1"], "bed5", (1, 2)),
        (["1 9 10 1 3", "1 19 20 0 1"], "bedgraph_coverage", (3, 0)),
    ],
)
def test_two_numbers_after_an_end_are_refused_with_a_choice(tmp_path, lines, choice, counts):
    path = rows(tmp_path / "a.bed", *lines)
    with pytest.raises(ValueError, match=rf"a\.bed.*format='{choice}'"):
        read(path)
    assert found(read(path, format=choice))["1", 10] == counts


@pytest.mark.parametrize(
    ("name", "lines", "counts"),
    [
        ("a.ACG.TCG.bed.gz", ["1 10 10 1 2", "1 20 20 0 3"], (2, 1)),
        ("a.CGN-Both.bed5.bed.gz", ["1 10 10 1 3", "1 20 20 0 1"], (1, 2)),
        ("a.bed", ["1 9 10 1.0 3", "1 19 20 0.0 1"], (3, 0)),
        ("a.bed", ["1 9 10 100 3", "1 19 20 0 1"], (3, 0)),
        ("a.txt", ["chr pos fraction meth unmeth", "1 10 1.0 1 0"], (1, 0)),
        ("a.txt", ["1 10 + CG 1 2 1", "1 12 + CA 0 1 1"], (1, 1)),
        ("a.txt", ["chr pos strand context ratio eff_CT_count C_count CT_count", "1 10 + CG 1.000 3.00 3 3"], (3, 0)),
        ("a.txt", ["1 10 C + 4 1 2 0.25 CGA CpG"], (1, 2)),
        ("a.meth", ["1 9 + CpGx 1 2", "1 12 + CXG 0 1", "1 15 + CCG 0 1"], (2, 0)),
    ],
)
def test_look_alikes_that_a_name_a_header_or_the_values_settle(tmp_path, name, lines, counts):
    rows(tmp_path / name, *lines)
    assert found(read(tmp_path))["1", 10] == counts


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        (["1 10 10 + 3 3 1"], "more than the coverage"),
        (["1.10 1 10 F 4 75.00 75.00"], "do not add up"),
        (["1 9 10 . 4 + 9 10 0,0,0 4 0.75"], "no number of reads"),
        (["1 9 10 0.500 1"], "no number of reads"),
        (["1 10 + promoter 1 2 1"], "'promoter' is no sequence"),
        (["1 10 + TACGA 1 2 1", "1 11 - ACGAT 1 2 1", "1 20 + TTCGA 1 2 1"], "'ACGAT' is no sequence"),
    ],
)
def test_columns_that_contradict_each_other(tmp_path, lines, cause):
    with pytest.raises(ValueError, match=cause):
        read(rows(tmp_path / "a.txt", *lines))


@pytest.mark.parametrize(
    ("lines", "kind"),
    [
        (["Bismark methylation extractor version v0.24.0", "r1 + chr1 101 Z"], "per-read calls"),
        (["r1 + chr1 101 Z", "r1 - chr1 105 z"], "per-read calls"),
        (["read_id forward_read_position ref_position chrom", "r1 5 100 chr1"], "per-read calls"),
        (["a calls/a.tsv.gz", "b calls/b.tsv.gz"], "lists files"),
        (["calls/1.cov"], "lists files"),
        (["<!DOCTYPE html>"], "web page"),
    ],
)
def test_other_tables_are_named_for_what_they_are(tmp_path, lines, kind):
    path = rows(tmp_path / "a.txt", *lines)
    for given in (path, tmp_path):
        with pytest.raises((ValueError, FileNotFoundError), match=rf"a\.txt.*{kind}"):
            read(given)


def test_modkit_codes_motifs_and_spaces(tmp_path):
    def row(p, code, m, u, other):
        n = m + u + other
        bed = f"chr1 {p - 1} {p} {code} {n} + {p - 1} {p} 255,0,0 ".replace(" ", "\t")
        return f"{bed}{n} {100 * m / n:.2f} {m} {u} {other} 0 0 0 0\n"

    sites = [(10, "h,CG,0", 1, 3, 2), (10, "m,CG,0", 2, 3, 1), (10, "m,CGCG,0", 2, 3, 1), (30, "m,CHH,0", 0, 5, 0)]
    path = save(tmp_path / "a.bed", "".join(row(*site) for site in [*sites, (40, "a,A,0", 1, 1, 0)]))
    for modification, counts in {"5mC": (2, 3), "5hmC": (1, 3), "5mC+5hmC": (3, 3)}.items():
        assert found(read(path, modification=modification)) == {("chr1", 10): counts}
    assert found(read(path, context="CH")) == {("chr1", 30): (0, 5)}
    with pytest.raises(ValueError, match="modifications apart"):
        read(write(tmp_path, random_calls(0)), modification="5hmC")
    plain = MODKIT.format(**Call("1", 5, 1, 2).values())
    assert found(read(rows(path, plain, plain))) == {("1", 5): (2, 4)}


@pytest.mark.parametrize("producer", WITH_CONTEXTS)
def test_contexts_and_the_non_cpg_level(tmp_path, producer):
    calls = random_calls(3, contexts=ALL_CONTEXTS)
    path = write(tmp_path, calls, producer)
    non_cpg = np.sum([(call.m, call.u) for call in calls if call.context != "CGA"], axis=0)
    for context, kept in {"CG": ["CGA"], "CH": ALL_CONTEXTS[1:], "CHG": ["CAG"], "CHH": ["CTT", "CCA"]}.items():
        adata = read(path, context=context)
        assert found(adata) == expected(call for call in calls if call.context in kept)
        assert adata.obs["mean_methylation_ch"].item() == non_cpg[0] / non_cpg.sum()
        assert adata.uns["scmeth"]["context"] == context
    with pytest.raises(ValueError, match="base before"):
        read(path, context="GC")


def test_nome_contexts_leave_out_gcg(tmp_path):
    sequences = ["ACGT", "CCGA", "GCGT", "GCAT", "TCAG", "ACNN", "NNNN"]
    path = rows(tmp_path / "a.allc", *(f"1 {n + 1} + {sequence} 1 1 1" for n, sequence in enumerate(sequences)))
    for context, positions in {"CG": [1, 2], "GpC": [4], "CH": [5]}.items():
        assert [p for _, p in found(read(path, context=context))] == positions
    with pytest.raises(ValueError, match="CHG from CHH"):
        read(rows(path, "1 1 + CG 1 1 1", "1 2 + CH 1 1 1"), context="CHG")


def test_without_a_context_column_the_name_decides(tmp_path):
    for name, p in {"a.NOMe.CpG.cov": 1, "a.GpC.cov": 2, "a_CHG.cov": 3, "a_CHH.cov": 4}.items():
        rows(tmp_path / name, f"1 {p} {p} 100 1 0")
    for context, positions in {"CG": [1], "GC": [2], "CHG": [3], "CH": [3, 4]}.items():
        adata = read(tmp_path, context=context)
        assert (list(adata.obs_names), [p for _, p in found(adata)]) == (["a"], positions)
    with pytest.raises(ValueError, match="context='GC'"):
        read(tmp_path / "a.GpC.cov")
    plain = rows(tmp_path / "b.cov", "1 1 1 100 1 0")
    with pytest.raises(ValueError, match="format='bismark'"):
        read(plain, context="CH")
    assert read(plain, context="CH", format="bismark").obs["n_sites"].item() == 1
    track = save(tmp_path / "c", 'track type="bedGraph" description="c CHH methylation levels"\n1\t0\t1\t0\t0\t1\n')
    with pytest.raises(ValueError, match="context='CHH'"):
        read(track)


def test_non_cpg_calls_give_variable_sites_at_their_low_rates(tmp_path):
    rng = np.random.default_rng(0)
    positions = np.arange(1, 30_000, 10)
    for cell in range(12):
        rate = np.where((positions > 9000) & (positions <= 12_000) & (cell < 6), 0.12, 0.01)
        calls = [Call("1", p, m, 1 - m, "+", "CAT") for p, m in zip(positions, rng.binomial(1, rate), strict=True)]
        write(tmp_path, calls, "allc", f"c{cell}")
    adata = read(tmp_path, context="CH")
    scm.pp.window_counts(adata, size=3000, step=3000)
    scm.pp.rates(adata)
    scm.pp.highly_variable_sites(adata, n_top=1)
    assert list(adata.var_names[adata.var["highly_variable"]]) == ["1:9000-12000"]
    assert np.median(adata.X) < 0.03


def test_the_manual_names_every_format():
    assert [name for name in NAMES if f"`{name}`" not in DOCS.read_text()] == []


def test_the_manuals_example_of_several_contexts(tmp_path, monkeypatch):
    try:
        mudata = pytest.importorskip("mudata")
    except TypeError as error:  # mudata 0.4.1 with anndata 0.14
        pytest.skip(f"mudata does not import with this anndata: {error}")
    cells = [random_calls(seed, contexts=ALL_CONTEXTS) for seed in range(3)]
    for number, calls in enumerate(cells):
        write(tmp_path / "allc", calls, "allc", f"c{number}")
    monkeypatch.chdir(tmp_path)
    exec(DOCS.read_text().split("## Several contexts")[1].split("```python")[1].split("```")[0], {})
    both = mudata.read_h5mu("cells.h5mu")
    assert both.n_obs == 3
    assert found(both["CG"], 2) == expected(call for call in cells[2] if call.context == "CGA")
    assert found(both["CH"], 2) == expected(call for call in cells[2] if call.context != "CGA")


@pytest.mark.parametrize("format", ["methyldackel", "bismark_zero"])
def test_a_wrong_format_is_blamed_and_not_the_row(tmp_path, format):
    (path := tmp_path / "a.cov").write_text("chr1\t11\t11\t75\t3\t1\nchr1\t21\t21\t0\t0\t2\n")
    with pytest.raises(ValueError, match=f"a.cov: it does not fit format='{format}'. It looks like bismark"):
        scm.io.read(path, format=format, progress=False)
