import gzip
import re
import tarfile

import numpy as np
import pandas as pd
import pytest
from call_files import WRITERS, Call, bgzip_block, expected, found, random_calls, read, save, table, write
from hypothesis import given, settings
from hypothesis import strategies as st

import scmeth_ad as scm

CALLS = random_calls(0)
TEXT = table(CALLS)
HEADER = "chr\tstart\tend\tpercent\tmethylated\tunmethylated\n"
seeded = settings(max_examples=120, derandomize=True, database=None, deadline=None)

SAVED = {
    "crlf": TEXT.replace("\n", "\r\n"),
    "no final newline": TEXT.strip(),
    "byte order mark": "\ufeff" + TEXT,
    "empty rows": "\n\n" + TEXT.replace("\n", "\n\n\t\t\t\t\t\n", 30) + " \n\n",
    "title and header": f"Calls of cell 7, 2024\n\n{HEADER}{TEXT}",
    "header twice": HEADER + TEXT.replace("\n", f"\n{HEADER}", 1),
    "comments": "# a, 1, 2\n" + TEXT + "#chr1\t5\t5\t100\t1\t0\n",
    "commas": (HEADER + TEXT).replace("\t", ","),
    "semicolons and decimal commas": TEXT.replace("\t", ";").replace(".", ","),
    "spaces": TEXT.replace("\t", " "),
    "aligned": TEXT.replace("\t", "    "),
    "padded": TEXT.replace("\t", " \t "),
    "trailing tabs": TEXT.replace("\n", "\t\t\n"),
    "quoted": re.sub(r"[^\t\n]+", r'"\g<0>"', TEXT),
    "quoted decimal commas": re.sub(r"(\d+)\.(\d+)", r'"\1,\2"', TEXT.replace("\t", ",")),
    "thousands marks": re.sub(r"(?<=\t)(\d+)(\d{3})(?=\t)", r"\1,\2", TEXT),
    "floats": re.sub(r"(?<=\t)\d+(?=[\t\n])", r"\g<0>.0", TEXT),
    "row names": "," + HEADER.replace("\t", ",") + re.sub(r"(?m)^(?=.)", "7,", TEXT.replace("\t", ",")),
}


@pytest.mark.parametrize("block_bytes", [300, 2**23])
@pytest.mark.parametrize("way", SAVED)
def test_files_as_people_save_them(tmp_path, way, block_bytes, monkeypatch):
    monkeypatch.setattr("scmeth_ad.io._text.files.BLOCK_BYTES", block_bytes)
    assert found(read(save(tmp_path / "a.cov", SAVED[way]))) == expected(CALLS)


def test_a_small_file_from_an_old_spreadsheet(tmp_path):
    assert found(read(save(tmp_path / "a.cov", TEXT.replace("\n", "\r")))) == expected(CALLS)


def test_exponents_rows_without_reads_and_large_numbers(tmp_path):
    lines = ["1 1e+05 1e+05 100 1 0", "1 7 7 NA 0 0", "1 9 9 50 70000 70000", "1 4000000000 4e9 100 2000000000 0"]
    adata = read(save(tmp_path / "a.cov", "\n".join(lines)))
    assert found(adata) == {("1", 100_000): (1, 0), ("1", 9): (70_000, 70_000), ("1", 4 * 10**9): (2 * 10**9, 0)}
    with pytest.raises(ValueError, match=r"a\.cov.*more than 2,147,483,647 reads"):
        read(save(tmp_path / "a.cov", "1 9 9 100 2000000000 0\n" * 3))


@pytest.mark.parametrize("line", [1, 2, 41, 61])
@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("chr1 5 5 100 1", "too short"),
        ("chr1 5 5 100 1 0 chr1 6 6 100 1 0", "more than"),
        ("chr1 five 5 100 1 0", "position is not a number"),
        ("chr1 5 5 high 1 0", "percent is not a number"),
        ("chr1 5 5 100 NA 0", "methylated count is not a number"),
        ("chr1 5 5 100 1 -1", "unmethylated count is negative"),
        ("chr1 5 5 100 1.5 0", "not a whole number"),
        ("chr1 5 5 100 4294967297 0", "above 2,147,483,647"),
        ("chr1 0 0 100 1 0", "counts from 1"),
        ("chr1 5 6 100 1 0", "the end should"),
        ("chr1 5 5 100 0 1", "does not agree with the counts"),
        (" 5 5 100 1 0", "chromosome is missing"),
    ],
)
def test_a_bad_row_is_named_with_its_file_line_and_cause(tmp_path, row, cause, line, monkeypatch):
    monkeypatch.setattr("scmeth_ad.io._text.files.BLOCK_BYTES", 700)
    lines = TEXT.splitlines()
    lines.insert(line - 1, row.replace(" ", "\t"))
    with pytest.raises(ValueError, match=rf"bad\.cov\.gz, line {line + 1}: .*{cause}"):
        read(save(tmp_path / "bad.cov.gz", "\n".join(["# made by hand", *lines])))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("chr1 5 5 100 -1 0", "negative"),
        ("chr1 5 5 100 x 0", "not a number"),
        ("chr1 5 + CGA 3 2 1", "above the coverage"),
        ("chr1 5 + 1 0 CG CGA\nchr1 6 + 1 0 CG CGAchr2 6 + 1 0 CG CGA", "line 2"),
        ("chr1 5 5 100 0 1\nchr1 8 8 0 1 0", "does not agree"),
        ("chr1 5 1 0\nTotal 5 1 0", "row of sums"),
        ("chr1 4 5 1.000 2\nchr1 6 7 0.000 2\nchr1 8 9 . 2", "line 3: the fraction is missing"),
        ("Dear reader,\nthese are no calls.", "no row with a position"),
    ],
)
def test_short_files_with_a_fault(tmp_path, text, cause):
    with pytest.raises(ValueError, match=rf"a\.txt.*{cause}"):
        read(save(tmp_path / "a.txt", text.replace(" ", "\t")))


def test_gzip_of_many_members_is_read_whole_or_refused(tmp_path):
    path, data = tmp_path / "a.cov", TEXT.encode()
    cut = data.index(b"\n", 500) + 1
    members = gzip.compress(data[:333]) + gzip.compress(b"") + gzip.compress(data[333:])
    blocks = [bgzip_block(data[:cut]), bgzip_block(data[cut:]), bgzip_block(b"")]
    for whole in (members, b"".join(blocks)):
        assert found(read(save(path, whole))) == expected(CALLS)
    flipped = members[:-6] + bytes([members[-6] ^ 1]) + members[-5:]
    for damaged in (members[:-1], members[:100], members[:5], flipped, blocks[0]):
        with pytest.raises(ValueError, match=r"a\.cov: the gzip file is truncated or damaged"):
            read(save(path, damaged))


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"A" * 2**24, "too long"),
        (TEXT.encode() + b"7" * 2**24, "too long"),
        (np.random.default_rng(0).bytes(5000), "binary"),
        (TEXT.encode("utf-16"), "UTF-16"),
        (tarfile.TarInfo("a.cov").tobuf() + TEXT.encode(), "tar archive"),
        (b"PK\3\4" + bytes(30), "zip archive"),
        (TEXT.replace("\n", "\r", 5).encode(), "carriage return"),
        (b"\n" * 2**19 + TEXT.encode(), "none of its first"),
    ],
    ids=range(8),
)
def test_what_is_no_table_is_refused(tmp_path, data, cause):
    with pytest.raises(ValueError, match=rf"a\.cov\.gz.*{cause}"):
        read(save(tmp_path / "a.cov.gz", data))


any_calls = st.lists(
    st.builds(
        Call,
        st.sampled_from(["1", "2", "10", "X", "gi|5|x"]),
        st.integers(1, 12) | st.integers(1, 10**6),
        st.integers(0, 20),
        st.integers(0, 20),
        st.sampled_from("+-"),
        st.just("CGA"),
    ),
    min_size=1,
    max_size=40,
).filter(expected)


@seeded
@given(any_calls, st.sampled_from(list(WRITERS)), st.integers(250, 900), st.sampled_from(["\n", "\r\n", "\n\n"]))
def test_any_rows_in_any_format_and_blocks_add_up(tmp_path_factory, calls, producer, block_bytes, line_end):
    path = tmp_path_factory.getbasetemp() / f"any{WRITERS[producer][0]}"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("scmeth_ad.io._text.files.BLOCK_BYTES", block_bytes)
        adata = read(save(path, table(calls, producer).replace("\n", line_end)))
    truth = expected(calls)
    assert found(adata) == truth
    assert adata.obs.iloc[0, :3].tolist() == [len(truth), *np.sum(list(truth.values()), axis=0)]


@seeded
@given(st.sampled_from(list(WRITERS)), st.integers(0, 400), st.integers(0, 3), st.binary(max_size=3))
def test_damage_to_a_line_is_refused_or_leaves_the_other_lines(tmp_path_factory, producer, place, n_cut, noise):
    calls = CALLS[:24]
    data = table(calls, producer).encode()
    path = save(tmp_path_factory.getbasetemp() / "damaged", data[:place] + noise + data[place + n_cut :])
    try:
        adata = read(path)
    except ValueError as error:
        assert "damaged" in str(error)
    else:
        assert len(expected(calls).items() - found(adata).items()) <= 2


def test_chromosomes_match_across_spellings_and_orders(tmp_path):
    rates = {"1": (3, 0), "2": (0, 3), "10": (2, 1), "MT": (1, 2)}
    write(tmp_path, [Call(chrom, 50, *rates[chrom]) for chrom in ("MT", "10", "1", "2")], name="a")
    write(tmp_path, [Call(f"chr{c}".replace("MT", "M"), 50, *rates[c]) for c in ("2", "1", "MT")], name="b")
    adata = read(tmp_path)
    assert found(adata, 0) == {("chr1", 50): (3, 0), ("chr2", 50): (0, 3), ("10", 50): (2, 1), ("chrM", 50): (1, 2)}
    assert found(adata, 1) == {site: counts for site, counts in found(adata, 0).items() if site[0] != "10"}


def test_thousands_of_contigs_in_any_order(tmp_path):
    calls = [Call(f"scaffold_{n % 3000}", n + 1, n % 2, 1) for n in np.random.default_rng(0).permutation(6000).tolist()]
    assert found(read(write(tmp_path, calls))) == expected(calls)


def test_choosing_chromosomes(tmp_path):
    calls = random_calls(1, chroms=("chr1", "chr10", "chrM", "chr1_x_random"))
    path = write(tmp_path, calls)
    for options, kept in [
        ({"chroms": [1, "MT"]}, ["chr1", "chrM"]),
        ({"chroms": "chr10"}, ["chr10"]),
        ({"exclude_chroms": ["*_random", "MT", "Y"]}, ["chr1", "chr10"]),
    ]:
        assert found(read(path, **options)) == expected(call for call in calls if call.chrom in kept)
    with pytest.warns(UserWarning, match="No cell has calls on chr7"):
        read(path, chroms=["chr1", "chr7"])
    with pytest.warns(UserWarning, match="No CG calls"), pytest.raises(ValueError, match="Check the names"):
        read(path, chroms="chr7")


def test_blacklist(tmp_path):
    path = write(tmp_path, [Call(chrom, p, 1, 0) for chrom in ("1", "2", "3") for p in range(1, 31)])
    bed = save(tmp_path / "blacklist.bed", "chr2\t0\t99\nchr1\t10\t20\nchr1\t12\t14\nchr9\t0\t9\n")
    adata = read(path, blacklist=bed)
    assert set(found(adata)) == {(c, p) for c in "13" for p in range(1, 31) if c == "3" or not 10 < p <= 20}
    assert adata.obs["n_blacklisted"].item() == 40
    other = pd.DataFrame({"chrom": ["NC_1"], "start": [0], "end": [9]})
    with pytest.raises(ValueError, match=r"NC_1.*1, 2, 3"):
        read(path, blacklist=other)
    with pytest.warns(UserWarning, match=r"NC_1.*new store"):
        assert read(path, blacklist=other, store=tmp_path / "store").obs["n_sites"].item() == 90


def test_spike_ins_give_the_conversion_rate_and_nothing_else(tmp_path):
    own = [Call("1", 5, 3, 1), Call("1", 9, 1, 19, context="CAT"), Call("pUC19", 5, 9, 1, context="CAT")]
    write(tmp_path, [*own, Call("chrL", 5, 1, 9), Call("chrL", 9, 1, 89, context="CAT")], "allc", "a")
    write(tmp_path, own, "allc", "b")
    obs = read(tmp_path).obs
    assert obs[["n_sites", "mean_methylation"]].to_numpy().tolist() == [[1, 0.75]] * 2
    assert found(read(tmp_path, context="CH")) == {("1", 9): (1, 19)}
    assert obs["mean_methylation_ch"].tolist() == [0.05, 0.05]
    np.testing.assert_array_equal(obs["conversion_rate"], [0.98, np.nan])
    asked_for = read(tmp_path, chroms=["1", "chrL"]).obs
    assert asked_for.loc["a", ["n_sites", "conversion_rate", "mean_methylation_ch"]].tolist() == [2, 0.98, 0.05]
    assert read(tmp_path, spike_ins=[]).obs["n_sites"].tolist() == [2, 1]
    assert read(tmp_path, spike_ins="pUC19").obs["conversion_rate"].tolist() == [0.1, 0.1]
    assert "conversion_rate" not in read(tmp_path / "b.allc.tsv.gz").obs


@pytest.mark.parametrize("producer", ["allc", "report", "cgmap", "modkit", "methylkit", "bismark", "zero"])
def test_the_strands_of_a_cpg_meet_only_when_merged(tmp_path, producer, monkeypatch):
    monkeypatch.setattr("scmeth_ad.io._fasta.BLOCK_BYTES", 7)
    write(tmp_path, [Call("1", 100, 1, 0, "+")], producer, "a")
    write(tmp_path, [Call("1", 101, 0, 1, "-"), Call("1", 102, 2, 0, "+"), Call("1", 103, 1, 1, "-")], producer, "b")
    assert scm.get.sites(read(tmp_path)).n_vars == 4
    options = {}
    if producer in ("bismark", "zero"):
        with pytest.raises(ValueError, match="reference="):
            read(tmp_path, merge_strands=True)
        with pytest.raises(ValueError, match="holds other"):
            read(tmp_path, merge_strands=True, reference=save(tmp_path / "g.fa", ">other\nACGT\n"))
        fasta = ">chr2\nCGC\n>chr1 the first, A>G\nG" + "A" * 49 + "\n" + "A" * 49 + "C\ngCGA\n"
        options["reference"] = save(tmp_path / "genome.fa.gz", fasta)
    adata = read(tmp_path, merge_strands=True, **options)
    assert found(adata, 0) == {("1", 100): (1, 0)}
    assert found(adata, 1) == {("1", 100): (0, 1), ("1", 102): (3, 1)}


@pytest.mark.parametrize("producer", ["merged", "merged_zero", "methyldackel_merged", "biscuit_mergecg"])
def test_merged_files_stay_as_they_are(tmp_path, producer):
    assert found(read(write(tmp_path, CALLS, producer), merge_strands=True)) == expected(CALLS)


def test_a_reference_of_another_genome_is_refused(tmp_path):
    fasta = save(tmp_path / "g.fa", "".join(f">chr{n}\nCG{'A' * 9000}\n" for n in (1, 2, 10)))
    with pytest.raises(ValueError, match="at no CpG"):
        read(write(tmp_path, CALLS), merge_strands=True, reference=fasta)
    for sequence in ("A" * 30, "A" * 30 + "CG"):
        few = write(tmp_path, [Call("1", p, 1, 0) for p in (3, 4, 11)])
        with pytest.raises(ValueError, match="at no CpG"):
            read(few, merge_strands=True, reference=save(fasta, f">1\n{sequence}\n"))
