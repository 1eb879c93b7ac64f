import gzip

import pandas as pd
import pytest
from call_files import Call, bgzip_block, read, write

import scmeth_ad as scm
from scmeth_ad.io._regions import gene_models

BED = "chr1\t100\t200\ta\t0\t+\nchr2\t100000\t100300\tb\t0\t-\n"
ROWS = [["chr1", 100, 200, "a", "+"], ["chr2", 100000, 100300, "b", "-"]]
GTF = """\
#!genome-build test
1\ts\tgene\t1001\t5000\t.\t+\t.\tgene_id "G1"; gene_name "Alpha"; gene_biotype "protein_coding";
1\ts\texon\t1001\t1200\t.\t+\t.\tgene_id "G1"; transcript_id "T1"; gene_name "Alpha";
1\ts\texon\t1101\t1300\t.\t+\t.\tgene_id "G1"; transcript_id "T2"; gene_name "Alpha";
1\ts\texon\t4001\t5000\t.\t+\t.\tgene_id "G1"; transcript_id "T1"; gene_name "Alpha";
1\ts\tgene\t8001\t9000\t.\t-\t.\tgene_id "G2"; gene_biotype "lncRNA";
1\ts\texon\t8001\t9000\t.\t-\t.\tgene_id "G2"; transcript_id "T3";
"""
GFF = """\
##gff-version 3
1\ts\tgene\t1001\t5000\t.\t+\t.\tID=g1;Name=Al%70ha
1\ts\tmRNA\t1001\t5000\t.\t+\t.\tID=t1;Parent=g1
1\ts\tmRNA\t1001\t5000\t.\t+\t.\tID=t2;Parent=g1
1\ts\texon\t1001\t1300\t.\t+\t.\tParent=t1,t2
1\ts\texon\t4001\t5000\t.\t+\t.\tParent=t1
1\ts\tncRNA_gene\t8001\t9000\t.\t-\t.\tID=G2
##FASTA
>1
ACGT
"""
WITHOUT_GENE_ROWS = "".join(line for line in GTF.splitlines(True) if "\tgene\t" not in line)
BED12 = "1\t1000\t5000\tAlpha\t0\t+\t1000\t5000\t0\t2\t300,1000,\t0,3000,\n1\t8000\t9000\tG2\t0\t-\n"
REFGENE = (
    "585 NM_1 1 + 1000 5000 1100 4900 2 1000,4000, 1300,5000, 0 Alpha\n"
    "585 NM_2 1 - 8000 9000 9000 9000 1 8000, 9000, 0 G2\n"
).replace(" ", "\t")
UCSC_HEADER = "#bin name chrom strand txStart txEnd cdsStart cdsEnd exonCount exonStarts exonEnds score name2\n"
REFSEQ = GFF.replace("\n1\t", "\nNC_000067.7\t").replace(
    "3\n", "3\nNC_000067.7\ts\tregion\t1\t99999\t.\t+\t.\tID=r;Name=1;chromosome=1;genome=chromosome\n", 1
)
GENES = [["1", 1000, 5000, "Alpha", "+"], ["1", 8000, 9000, "G2", "-"]]


@pytest.fixture
def saved(tmp_path):
    def save(content):
        path = tmp_path / "regions"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


def rows(frame):
    return frame[["chrom", "start", "end", "name", "strand"]].to_numpy().tolist()


@pytest.mark.parametrize(
    "content",
    [
        BED,
        gzip.compress(BED.encode(), mtime=0),
        "\ufeff" + BED.replace("\n", "\r\n"),
        BED.encode("utf-16"),
        ("# Müller's regions\n" + BED).encode("cp1252"),
        "chr1\t100\t200\t+\ta\tbody\nchr2\t100000\t100300\t-\tb\tbody\n",
        "chromosome,VMR_start,VMR_end,name,strand\nchr1,100,200,a,+\nchr2,100000,100300,b,-\n",
        "GeneID\tChr\tStart\tEnd\tStrand\na\tchr1\t101\t200\t+\nb\tchr2\t100001\t100300\t-\n",
        "".join(f"585\t{line}" for line in BED.splitlines(True)),
        BED.replace("\t", "  "),
        BED.replace("\t", ","),
        BED.replace("\t", "; "),
        BED.replace("100000", "1e+05").replace("100300", "100,300").replace("200", "200.0"),
        "browser hide all\ntrack name=x description='a b'\n# a note\n\n" + BED + "\t\t\n",
        "My regions of 2024\n\n" + BED,
        "# chrom start end\n" + BED,
        "#chrom chromStart chromEnd name score strand\n" + BED,
        "Title,,,\nName,Strand,Chr,Start,End\na,+,chr1,100,200\nb,-,chr2,100000,100300",
        '"seqnames" "start" "end" "width" "strand" "name"\n"1" "chr1" 101 200 100 "+" "a"\n'
        '"2" "chr2" 100001 100300 300 "-" "b"\n',
    ],
)
def test_bed_as_people_save_it(saved, content):
    assert rows(scm.io.read_regions(saved(content))) == ROWS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "holds no regions"),
        ("chrom\tstart\tend\n", "holds no regions"),
        (BED + "chr1\t5\n", "line 3: the end ''"),
        (BED + "chr1\t9\t5\n", "line 3: the end 5 lies before"),
        (BED + "chr1\t-1\t5\n", "line 3: the start '-1'"),
        (BED + "chr1\t1.000\t5000\n", "line 3: the start '1.000'"),
        (BED + "chr1\t1\t5\tc\t0\tup\n", "line 3: the strand 'up'"),
        (BED.replace("\ta", '\t"a'), "line 1.*quote"),
        ("chrom start end\n7 1 100 200\n", "line 2.*one column more"),
        ("chr1\tx\t5\n" + BED, "line 1"),
        ("chrom\tstart_1based\tend_inclusive\n" + BED, "line 1.*0-based"),
        (b"\0\1\2", "UTF-8"),
        (bgzip_block(BED.encode()), "truncated"),
        (bgzip_block(GTF.encode()), "truncated"),
        (gzip.compress(BED.encode(), mtime=0)[:-12], "truncated"),
        (GTF + "1\ts\tgene\t1\n", "line 8"),
        (GTF.replace("8001", "x"), "line 6: the start 'x'"),
    ],
)
def test_bad_files_are_named(saved, content, message):
    path = saved(content)
    with pytest.raises((ValueError, OSError), match=message) as error:
        scm.io.read_regions(path)
    assert str(path) in str(error.value)


def test_an_endless_line_is_refused(saved):
    with pytest.raises(ValueError, match="line is too long"):
        scm.io.read_regions(saved("A" * 10_000_000))


@pytest.mark.parametrize(
    "content",
    [GTF, GFF, WITHOUT_GENE_ROWS, BED12, REFGENE, UCSC_HEADER + REFGENE, REFSEQ],
    ids=["gtf", "gff", "ucsc", "bed12", "refgene", "headed refgene", "refseq"],
)
def test_genes_promoters_and_models(saved, content):
    path = saved(content)
    assert rows(scm.io.read_regions(path)) == GENES
    assert scm.io.read_regions(path, feature="tss")[["start", "end"]].to_numpy().tolist() == [
        [1000, 1001],
        [8999, 9000],
    ]
    promoters = scm.io.read_regions(path, feature="promoter", upstream=1500, downstream=10)
    assert promoters[["start", "end"]].to_numpy().tolist() == [[0, 1010], [8990, 10500]]
    models = gene_models(path, "chr1", 4999, 8001)
    assert [exons.tolist() for exons in models["exons"]] == [[[1000, 1300], [4000, 5000]], [[8000, 9000]]]
    assert gene_models(path, "chr1", 5000, 8000).empty


def test_distant_copies_of_a_gene_stay_apart(saved):
    copy = '1\ts\texon\t9000001\t9000100\t.\t-\t.\tgene_id "G2"; transcript_id "T3_2";\n'
    assert scm.io.read_regions(saved(WITHOUT_GENE_ROWS + copy))["end"].tolist() == [5000, 9000, 9000100]


def test_choice_of_features(saved):
    path = saved(GTF)
    assert len(scm.io.read_regions(path, feature="exon")) == 4
    assert scm.io.read_regions(path, gene_type="lncRNA")["gene_id"].tolist() == ["G2"]
    with pytest.raises(ValueError, match="exon, gene"):
        scm.io.read_regions(path, feature="enhancer")
    with pytest.raises(ValueError, match="'lncRNA', 'protein_coding'"):
        scm.io.read_regions(path, gene_type="coding")
    with pytest.raises(ValueError, match="needs strands"):
        scm.io.read_regions(saved("chr1\t1\t5\n"), feature="promoter")


def test_tables(saved):
    assert rows(scm.io.read_regions(pd.read_csv(saved(BED), sep="\t", header=None))) == ROWS
    table = pd.DataFrame({"Chromosome": [1, 2], "Start": [5.0, 6.0], "End": [7, 8]}, index=["x", "y"])
    assert scm.io.read_regions(table).to_numpy().tolist() == [["1", 5, 7, "x"], ["2", 6, 8, "y"]]
    with pytest.raises(ValueError, match="row y: the start"):
        scm.io.read_regions(table.assign(Start=[5, None]))
    with pytest.raises(ValueError, match="These have: Chromosome, Start"):
        scm.io.read_regions(table.drop(columns="End"))


def test_a_row_of_totals_is_no_region(saved):
    with pytest.raises(ValueError, match="line 3: a row of sums"):
        scm.io.read_regions(saved(BED + "Total\t100100\t100500\n"))


def test_scores_are_no_names(saved):
    assert list(scm.io.read_regions(saved("1\t5\t900\t0.1\t3\t6\n"))) == ["chrom", "start", "end"]


def test_genes_of_every_type_and_not_their_transcripts(saved):
    kinds = [
        ("gene", "ID=g1;biotype=protein_coding"),
        ("lincRNA_gene", "ID=g2"),
        ("processed_transcript", "ID=gene:g3;biotype=antisense"),
        ("pseudogene", "ID=g4"),
        ("pseudogene", "ID=t4;Parent=g4"),
        ("NMD_transcript_variant", "ID=transcript:t3;Parent=gene:g3"),
    ]
    genes = scm.io.read_regions(saved("".join(f"1\ts\t{kind}\t1\t9\t.\t+\t.\t{rest}\n" for kind, rest in kinds)))
    assert genes["gene_type"].tolist() == ["protein_coding", "lincRNA_gene", "antisense", "pseudogene"]


@pytest.mark.parametrize("chrom", ["chr1", "NC_000067.7"])
def test_refseq_genes_meet_calls_under_either_name(saved, tmp_path, chrom):
    calls = write(tmp_path, [Call(chrom, 2000, 1, 0), Call(chrom, 7000, 1, 0)])
    adata, genes = read(calls), saved(REFSEQ)
    scm.pp.region_counts(adata, genes)
    scm.tl.annotate(adata, genes)
    assert adata.layers["methylated"].toarray().tolist() == [[1, 0]]
    assert adata.var[["chrom", "nearest_gene"]].to_numpy().tolist() == [[chrom, "Alpha"], [chrom, "G2"]]
    assert len(gene_models(genes, chrom, 0, 9000)) == 2
    assert read(calls, blacklist=genes).obs["n_blacklisted"].item() == 1


def test_refseq_names_without_a_mapping_say_how_to_rename(saved, tmp_path):
    adata, genes = read(write(tmp_path, [Call("1", 2000, 1, 0)])), saved(GTF.replace("\n1\t", "\nNC_000001.11\t"))
    with pytest.raises(ValueError, match="rename") as error:
        scm.pp.region_counts(adata, genes)
    scm.pp.region_counts(adata, eval(str(error.value).split("as in ")[1].rstrip("."), {"scm": scm, "path": genes}))
    assert adata.n_vars == 2
