"""A file does not become a cell that it is not."""

import pandas as pd
import pytest
from call_files import Call, expected, found, genome_calls, in_context, random_calls, read, rows, save, table, write

CALLS = random_calls(0, chroms=("1", "2", "X", "GL456210.1"))
OTHERS = random_calls(1, chroms=("1", "2", "X", "GL456210.1"))


@pytest.mark.parametrize(
    ("cpg", "other", "context"),
    [
        ("{}.hcg.bed", "{}.gch.bed", "GC"),
        ("{}.cg.bed", "{}.ch.bed", "CH"),
        ("{}_cpg.bed", "{}_CHH.bed", "CHH"),
        ("{}.WCG.bed", "{}.GCH.bed", "GC"),
        ("{}.ACG.TCG.bed", "{}.GCA.GCC.GCT.bed", "GC"),
        ("{}.CGN-Both.bed", "{}.CHN-Both.bed", "CH"),
        ("{}.bed", "{}.CWG.bed", "CHG"),
        ("{}_CG.bed", "{}_CH.bed", "CH"),
        ("{}-met.bed", "{}-acc.bed", "GC"),
        ("CG_{}.bed", "GC_{}.bed", "GC"),
        ("CpG_context_{}.bed", "CHG_context_{}.bed", "CHG"),
        ("CG/{}.bed", "CH/{}.bed", "CH"),
        ("{}_mCG.bed", "{}_mCH.bed", "CH"),
        ("{}_CG.bed", "{}_non-CG.bed", "CH"),
        ("{}.CpG.bed", "{}.nonCpG.bed", "CH"),
        ("{}.CpG.bed", "{}.CpA.bed", "CH"),
    ],
)
def test_contexts_of_a_cell(tmp_path, cpg, other, context):
    paths = [
        save(tmp_path / pattern.format(cell), table(calls, "biscuit"))
        for cell in "ab"
        for pattern, calls in ((cpg, CALLS), (other, OTHERS))
    ]
    for given in (tmp_path / "**" / "*", paths):
        for wanted, calls in (("CG", CALLS), (context, OTHERS)):
            adata = read(given, context=wanted)
            assert (list(adata.obs_names), found(adata, 1)) == (["a", "b"], expected(calls))


@pytest.mark.parametrize(
    ("pattern", "producer"),
    [
        ("{cell}_{chrom}.tsv", "old_allc"),
        ("{cell}.chr{chrom}.CpG_report.txt", "report"),
        ("{cell}.chr{chrom}.NOMe.CpG_report.txt.gz", "report"),
        ("{cell}.CpG_report.txt.chrchr{chrom}.CpG_report.txt", "report"),
        ("{cell}-chr{chrom}_CpG.bedGraph", "methyldackel"),
        ("chr{chrom}_{cell}.cov", "bismark"),
        ("{cell}/chr{chrom}.cov", "bismark"),
    ],
)
def test_chromosomes_of_a_cell(tmp_path, pattern, producer):
    cells = {"a_1": CALLS, "a_2": OTHERS}
    for cell, calls in cells.items():
        for chrom in ("1", "2", "X", "Y", "GL456210.1"):
            own = [call for call in calls if call.chrom == chrom]
            save(tmp_path / pattern.format(cell=cell, chrom=chrom), table(own, producer))
    adata = read(tmp_path / "**" / "*")
    assert {name: found(adata, row) for row, name in enumerate(adata.obs_names)} == {
        name: expected(calls) for name, calls in cells.items()
    }


@pytest.mark.parametrize("chroms", [("I", "II"), ("2L", "2R"), ("NC_000001.11", "NC_000002.12"), ("LG1", "LG2")])
def test_chromosomes_of_other_genomes(tmp_path, chroms):
    calls = random_calls(0, chroms=chroms)
    for chrom in chroms:
        write(tmp_path, [call for call in calls if call.chrom == chrom], name=f"a_{chrom}")
    adata = read(tmp_path)
    assert (list(adata.obs_names), found(adata)) == (["a"], expected(calls))


def test_a_cell_may_be_named_like_a_context(tmp_path):
    for cell in ("mouse_CT", "mouse_CA"):
        for context in ("CG", "CH"):
            save(tmp_path / f"{cell}.{context}.cov", table(CALLS))
    assert list(read(tmp_path, context="CH").obs_names) == ["mouse_CA", "mouse_CT"]


@pytest.mark.parametrize("names", [("a.plus.cov", "a.minus.cov"), ("a_m_CG0_positive.bg", "a_m_CG0_negative.bg")])
def test_strands_by_other_names(tmp_path, names):
    for name, strand in zip(names, "+-", strict=True):
        save(tmp_path / name, table([call for call in CALLS if call.strand == strand]))
    adata = read(tmp_path)
    assert (list(adata.obs_names), found(adata)) == (["a"], expected(CALLS))


def test_a_version_with_merged_strands_that_its_rows_do_not_show(tmp_path):
    both = [Call("1", p + minus, 1, minus, "+-"[minus]) for p in (10, 20, 30) for minus in (0, 1)]
    write(tmp_path, both, "allc", "a")
    write(tmp_path, [Call("1", p, 2, 1) for p in (10, 20, 30)], "allc", "a.CGN-Merge")
    adata = read(tmp_path)
    assert (adata.n_obs, found(adata)) == (1, expected(both))


def test_numbered_cells_are_no_chromosomes(tmp_path):
    for number in (1, 2, 3):  # each starts on the chromosome of its number
        write(tmp_path, sorted(CALLS, key=lambda call: call.chrom != str(number)), name=f"cell_{number}")
    assert read(tmp_path).n_obs == read(tmp_path / "cell_[12]*").n_obs + 1 == 3


def test_a_supposed_part_with_other_chromosomes_is_refused(tmp_path):
    for number in "12":
        write(tmp_path, [Call(number, p, 1, 0) for p in range(1, 2000, 10)] + CALLS, name=f"cell_{number}")
    with pytest.raises(ValueError, match=r"also has calls on.*mapping"):
        read(tmp_path)


@pytest.mark.parametrize("names", [("a.CGN-Watson.allc", "a.CGN-Crick.allc"), ("CpG_OT_a.allc", "CpG_OB_a.allc")])
def test_strands_of_a_cell(tmp_path, names):
    for name, strand in zip(names, "+-", strict=True):
        save(tmp_path / name, table([call for call in CALLS if call.strand == strand], "allc"))
    adata = read(tmp_path)
    assert (list(adata.obs_names), found(adata)) == (["a"], expected(CALLS))


@pytest.mark.parametrize(
    "producers",
    [("bismark", "zero", "report", "merged"), ("methyldackel", "methylkit_fractions"), ("biscuit", "allc", "cgmap")],
)
def test_formats_of_a_cell(tmp_path, producers):
    for producer in producers:
        write(tmp_path, CALLS, producer, "a")
    write(tmp_path, CALLS, "scnmt", "a_bismark_bt2.deduplicated")
    adata = read(tmp_path)
    assert (list(adata.obs_names), found(adata)) == (["a"], expected(CALLS))


def test_bismarks_folders_with_every_context(tmp_path):
    _, calls = genome_calls(0, gpc=0.3)
    cpgs, nome = in_context(calls, "..CG"), in_context(calls, ".[AT]CG")
    write(tmp_path, in_context(calls, ""), name="a")
    rows(tmp_path / "a.bedGraph.gz", "track type=bedGraph", "1 4 5 100")
    rows(tmp_path / "CpG_OT_a.txt.gz", "Bismark methylation extractor", "r + 1 5 Z")
    for name, own in {"a.CpG_report.txt": cpgs, "a.CX_report.txt": in_context(calls, "")}.items():
        path = save(tmp_path / name, table(own, "report"))
        assert found(read(tmp_path)) == expected(cpgs)
        path.unlink()
    write(tmp_path, nome, "nome", "a")
    save(tmp_path / "a.NOMe.GpC.cov", table(gpcs := in_context(calls, ".GC[ACT]")))
    assert found(read(tmp_path)) == expected(nome)
    assert found(read(tmp_path, context="GC")) == expected(gpcs)


def test_files_of_one_name_with_other_calls_are_refused(tmp_path):
    write(tmp_path, CALLS)
    write(tmp_path, [call._replace(m=call.m + 1) for call in CALLS], "allc")
    with pytest.raises(ValueError, match=r"different calls.*mapping"):
        read(tmp_path)


def test_a_copy_under_another_name_and_format_is_reported(tmp_path):
    calls = random_calls(0, 1200)
    write(tmp_path, calls, name="a")
    write(tmp_path, calls, "allc", "b")
    with pytest.warns(UserWarning, match="one cell in two formats"):
        read(tmp_path)


def test_a_missing_chromosome_is_reported(tmp_path):
    for cell, chroms in {"a": "12X", "b": "1X", "c": "12X"}.items():
        for chrom in chroms:
            own = [call for call in CALLS if call.chrom == chrom and (cell, chrom) != ("c", "X")]
            save(tmp_path / f"{cell}_chr{chrom}.cov", table(own))
    with pytest.warns(UserWarning, match=r"others have: chromosome 2 of b\. "):
        assert read(tmp_path).n_obs == 3


def test_a_missing_strand_is_reported(tmp_path):
    for name in ("a.plus", "a.minus", "b.plus"):
        save(tmp_path / f"{name}.cov", table(CALLS if "plus" in name else OTHERS))
    with pytest.warns(UserWarning, match=r"others have: strand minus of b\. "):
        read(tmp_path)


def test_a_missing_half_of_ch_is_refused(tmp_path):
    paths = [save(tmp_path / f"{name}.cov", table(CALLS)) for name in ("a_CHG", "a_CHH", "b_CHG")]
    for given in (tmp_path, paths, {"a": paths[:2], "b": paths[2:]}):
        with pytest.raises(ValueError, match=r"no CHH file for b, .*bias.*context='CHG'"):
            read(given, context="CH")
    assert read(tmp_path, context="CHG").n_obs == 2


def test_a_version_that_lacks_a_part_is_not_the_one_read(tmp_path):
    save(tmp_path / "a_CHG.cov", table(CALLS))
    for half, calls in (("CHG", CALLS), ("CHH", OTHERS)):
        save(tmp_path / f"a_{half}.bedGraph", table(calls, "methyldackel"))
    assert found(read(tmp_path, context="CH")) == expected(CALLS + OTHERS)


@pytest.mark.parametrize(
    ("pattern", "name"),
    [
        ("{cell}_R{mate}_val_{mate}_bismark_bt2.deduplicated", "{}_bismark_bt2.deduplicated"),
        ("{cell}_{mate}_val_{mate}", "{}"),
        ("{cell}_val_{mate}", "{}"),
        ("{cell}_S1_L001_R{mate}_001_val_{mate}", "{}_S1_L001"),
        ("{cell}_S1_R{mate}_001_trimmed", "{}_S1_trimmed"),
        ("{cell}_R{mate}_val_{mate}.fq.gz_unmapped_reads_{mate}_bismark_bt2", "{}_bismark_bt2"),
        ("{cell}_val_{mate}.fq.gz_unmapped_reads_{mate}_bismark_bt2", "{}_bismark_bt2"),
        ("{cell}_{mate}.fastq_unmapped_reads_{mate}.fq.gz_bismark_bt2", "{}_bismark_bt2"),
        ("{cell}_SRR1248457_{mate}", "{}_SRR1248457"),
    ],
)
def test_mates_of_a_cell_add_up(tmp_path, pattern, name):
    cells = ("wt_R1", "wt_R2")
    for cell in cells:
        for mate, calls in ((1, CALLS), (2, CALLS + OTHERS)):
            for producer in ("bismark", "report"):
                write(tmp_path, calls, producer, pattern.format(cell=cell, mate=mate))
    sheet = pd.DataFrame({"file": [pattern.format(cell=cell, mate=1) + ".cov" for cell in cells], "n": [1, 2]})
    adata = read(tmp_path, sample_sheet=sheet)
    assert adata.obs["n"].to_dict() == {name.format("wt_R1"): 1, name.format("wt_R2"): 2}
    assert found(adata, 1) == expected(CALLS + CALLS + OTHERS)


@pytest.mark.parametrize("mark", ["_R{0}_val_{0}", "_val_{0}", "_S1_L001_R{0}_001_val_{0}", "_{0}"])
def test_remapped_mates_join_their_pairs(tmp_path, mark):
    for cell in ("a_1", "a_2"):
        write(tmp_path, OTHERS, name=f"{cell}{mark.format(1)}_bismark_bt2_pe.deduplicated")
        for mate in (1, 2):
            write(
                tmp_path, CALLS, name=f"{cell}{mark.format(mate)}.fq.gz_unmapped_reads_{mate}_bismark_bt2.deduplicated"
            )
    adata = read(tmp_path)
    assert [name[:3] for name in adata.obs_names] == ["a_1", "a_2"]
    assert found(adata, 1) == expected(CALLS + CALLS + OTHERS)


def test_one_remapped_mate_joins_its_pairs(tmp_path):
    write(tmp_path, OTHERS, name="a_R1_val_1_bismark_bt2_pe")
    write(tmp_path, CALLS, name="a_R2_val_2.fq.gz_unmapped_reads_2_bismark_bt2")
    adata = read(tmp_path)
    assert (list(adata.obs_names), found(adata)) == (["a_bismark_bt2"], expected(CALLS + OTHERS))


@pytest.mark.parametrize("format", ["sccool", "methylated_unmethylated", "coverage_methylated"])
def test_a_named_format_is_refused_where_another_fits_more_columns(tmp_path, format):
    path = rows(tmp_path / "a.cov", "1 500 500 100 1 0", "1 600 600 0 0 1", "1 700 700 50 1 1")
    with pytest.raises(ValueError, match=f"format='{format}' would read.*more of them fit bismark.*list the columns"):
        read(path, format=format)
    with pytest.raises(FileNotFoundError, match=f"look like bismark, not {format}"):
        read(tmp_path, format=format)
    assert found(read(path, format="chrom,position,end,unmethylated,methylated"))["1", 500] == (1, 100)
    assert found(read(path, format="bedgraph")) == {("1", 500): (1, 0), ("1", 600): (0, 1)}


def test_a_missing_mate_is_reported(tmp_path):
    for name in ("a_R1_val_1", "a_R2_val_2", "b_R1_val_1"):
        write(tmp_path, CALLS, name=name)
    with pytest.warns(UserWarning, match=r"others have: mate 2 of b\. "):
        assert list(read(tmp_path).obs_names) == ["a", "b"]


def test_what_may_be_replicates_stays_apart(tmp_path):
    paths = [write(tmp_path, CALLS, name=f"a_R{number}_bismark_bt2") for number in (1, 2)]
    with pytest.warns(UserWarning, match=r"kept apart.*scm.io.read\({'a': \[.*a_R1.*a_R2"):
        assert read(tmp_path).n_obs == 2
    assert found(read({"a": paths})) == expected(CALLS + CALLS)


@pytest.mark.parametrize(
    "names", [("a_R1", "a_R2", "a_R3"), ("a_R1_val_1_bismark_bt2_pe", "a_R2_val_1_bismark_bt2_pe")]
)
def test_plain_replicates_get_no_warning(tmp_path, names):
    for name in names:
        write(tmp_path, CALLS, name=name)
    assert tuple(read(tmp_path).obs_names) == names


def test_an_empty_file_does_not_hide_that_the_format_is_another(tmp_path):
    path = write(tmp_path, CALLS, name="a")
    write(tmp_path, [], name="b")
    with pytest.raises(FileNotFoundError, match="look like bismark, not allc"):
        read(tmp_path, format="allc")
    with pytest.raises(ValueError, match="looks like bismark"):
        read(path, format="allc")
    write(tmp_path, CALLS, "allc", "c")
    assert list(read(tmp_path, format="allc").obs_names) == ["c"]
