"""Features from GTF and GFF3 files."""

import re
from collections.abc import Collection
from contextlib import closing
from urllib.parse import unquote

import pandas as pd
import polars as pl

from ..._genome.chromosomes import some_names
from ..._support.files import FilePath
from .._text import COMMENT, FileFault, decode, line_blocks, naming_faults
from .bed import positions

_ROW = re.compile(r"[^\t]+\t[^\t]*\t[^\t]*[A-Za-z][^\t]*\t[\d.e+]+\t[\d.e+]+\t[^\t]*\t[-+.?]\t[012.](\t|$)")
_FIELDS = ["chrom", "source", "type", "start", "end", "score", "strand", "phase", "attributes"]
_TYPE = pl.col("type").str.to_lowercase()
_NAMED_GENE = pl.col("attributes").str.contains("^ID=gene[:-]")
_IN_A_GENE = pl.col("attributes").str.contains("(?:^|;)Parent=gene[:-]")
_IS_GENE = (_TYPE.str.ends_with("gene") | _NAMED_GENE) & ~_IN_A_GENE
"""Genes have many types, such as `lincRNA_gene`; Ensembl and NCBI also mark them by their IDs."""
_IS_CHROMOSOME = (_TYPE == "region") & pl.col("attributes").str.contains(r"genome=(?:chromosome|mitochondrion)\b")
"""NCBI's row for a whole chromosome, which gives the usual name of its accession."""
_ATTRIBUTES = {
    "name": ("gene_name", "Name", "gene"),
    "gene_id": ("gene_id",),
    "gene_type": ("gene_type", "gene_biotype", "biotype"),
    "transcript_id": ("transcript_id",),
    "id": ("ID",),
    "parent": ("Parent",),
}
_COPY_DISTANCE = 500_000
"""Transcripts with one gene ID that lie further apart are copies of the gene."""


def is_gtf(path: FilePath) -> bool:
    """Whether the first row has the columns of a GTF or GFF."""
    try:
        with closing(line_blocks(path, 2**16)) as blocks:
            lines = (line for block in blocks for line in block.decode("utf-8-sig", "replace").splitlines())
            return bool(_ROW.match(next((line for line in lines if line.count("\t") > 1 and line[0] != "#"), "")))
    except FileFault:
        return False  # the reader of tables takes other encodings, and names any other fault


def read_features(path: FilePath, feature: str) -> pd.DataFrame:
    """The rows of one type, 0-based and half-open. Genes are pieced together if the file has no rows for them."""
    rows = _genes(path) if feature.lower() == "gene" else _rows(path, _TYPE.eq(feature.lower()))
    if rows.is_empty():
        types = _rows(path, pl.lit(True), attributes=[])["type"].unique().sort()
        raise ValueError(
            f"{path} has no rows of the type {feature!r}. Pass one of these as feature=: {some_names(types, 30)}."
        )
    place = pl.format("{}:{}-{}", "chrom", "start", "end")
    rows = rows.with_columns(name=pl.coalesce("name", "gene_id", "id", place))
    given = [name for name in ("gene_id", "gene_type", "accession") if rows[name].null_count() < len(rows)]
    extras = [pl.col(name).fill_null("") for name in given]
    return rows.select("chrom", "start", "end", "name", "strand", *extras).to_pandas()


def read_exons(path: FilePath) -> pd.DataFrame:
    """The distinct exons: `chrom`, `start`, `end`, `accession`, and the `gene_id` that `read_features` gives."""
    exons = _rows(path, _TYPE == "exon", attributes=["gene_id", "parent"])
    if exons["gene_id"].null_count():  # GFF3: an exon names its transcripts, and those name the gene
        parents = (
            _rows(path, pl.lit(True), attributes=["gene_id", "id", "parent"])
            .drop_nulls("id")
            .unique("id", keep="first")
        )
        exons = exons.with_columns(pl.col("parent").str.split(",")).explode("parent")
        for _ in range(2):
            up = parents.select(parent="id", above="parent", known="gene_id")
            exons = exons.join(up, on="parent", how="left").with_columns(
                gene_id=pl.coalesce("gene_id", "known"), parent=pl.coalesce("above", "parent")
            )
            exons = exons.drop("above", "known")
    exons = exons.select(
        "chrom", "start", "end", pl.col("accession").fill_null(""), gene_id=pl.coalesce("gene_id", "parent")
    )
    return exons.unique(maintain_order=True).to_pandas()


def _genes(path: FilePath) -> pl.DataFrame:
    genes = _rows(path, _IS_GENE)
    if len(genes):
        own_type = pl.when(_TYPE != "gene").then("type")
        genes = genes.filter(~pl.col("parent").is_in(genes["id"].drop_nulls().implode()).fill_null(False))
        return genes.with_columns(gene_id=pl.coalesce("gene_id", "id"), gene_type=pl.coalesce("gene_type", own_type))
    gene = ["gene_id", "chrom", "strand"]
    whole = [
        pl.min("start", "line"),
        pl.max("end"),
        pl.col("name", "gene_type", "id", "accession").drop_nulls().first(),
    ]
    parts = _rows(path, _TYPE.is_in(["transcript", "mrna", "exon", "cds"])).drop_nulls("gene_id")
    transcripts = parts.group_by(*gene, "transcript_id").agg(whole).sort("start")
    far = pl.col("start") > pl.col("end").cum_max().shift(fill_value=0) + _COPY_DISTANCE
    return transcripts.with_columns(copy=far.cum_sum().over(gene)).group_by(*gene, "copy").agg(whole).sort("line")


def _rows(path: FilePath, wanted: pl.Expr, attributes: Collection[str] = _ATTRIBUTES) -> pl.DataFrame:
    names: dict[str, str] = {}
    parts, n_lines, text = [], 1, pl.col("text")
    with naming_faults(path), closing(line_blocks(path)) as blocks:
        for data in blocks:
            features, fasta, _ = decode(data).removesuffix("\n").partition("##FASTA")
            block = pl.DataFrame({"text": features.split("\n")}).with_row_index("line", n_lines)
            n_lines += len(block)
            block = block.filter(~text.str.contains(rf"{COMMENT}|^\s*$"))
            block = block.select("line", text.str.splitn("\t", 9).struct.rename_fields(_FIELDS).struct.unnest())
            if len(short := block.filter(pl.col("phase").is_null())):
                raise FileFault("a row of a GTF or GFF has 9 columns between tabs.", short["line"][0])
            block = block.with_columns(pl.col("attributes").fill_null(""))
            whole = block.filter(_TYPE == "region").filter(_IS_CHROMOSOME)
            names |= dict(zip(whole["chrom"], _attribute(whole["attributes"], ("chromosome", "Name")), strict=True))
            parts.append(_parsed(block.filter(wanted), attributes, path))
            if fasta:
                break
    names = {accession: name for accession, name in names.items() if name}
    chrom = pl.col("chrom")
    return pl.concat(parts).with_columns(chrom.replace(names), accession=pl.when(chrom.is_in(list(names))).then(chrom))


def _parsed(block: pl.DataFrame, attributes: Collection[str], path: FilePath) -> pl.DataFrame:
    def locate(row: int) -> str:
        return f"{path}, line {block['line'][row]}"

    start, end = (positions(block[name], name, locate) for name in ("start", "end"))
    if (bad := (start < 1) | (end < start)).any():
        raise ValueError(f"{locate(int(bad.argmax()))}: a feature starts at 1 or later, and does not end before that.")
    return block.select(
        "line",
        "chrom",
        "type",
        start=pl.Series(start - 1),
        end=pl.Series(end),
        strand=pl.col("strand").replace("?", "."),
        **{name: _attribute(block["attributes"], _ATTRIBUTES[name]) for name in attributes},
    )


def _attribute(texts: pl.Series, keys: tuple[str, ...]) -> pl.Series:
    """The value of the first key that a row has, from `key "value";` or from `key=value;`."""
    values = pl.Series([None] * len(texts), dtype=pl.String)
    for key in keys:
        if values.null_count() and texts.str.contains(key, literal=True).any():
            values = values.fill_null(texts.str.extract(rf'(?:^|;) *{key}[ =]"?([^";]+)'))
    if values.str.contains("%", literal=True).any():
        values = pl.Series([value and unquote(value) for value in values], dtype=pl.String)
    return values
