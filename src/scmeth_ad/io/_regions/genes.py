"""Genes with their exons."""

import re
from functools import lru_cache
from pathlib import Path

import numpy as np
import pandas as pd

from ..._genome.chromosomes import Genome, natural_order, some_names
from ..._genome.intervals import Intervals
from .gtf import is_gtf, read_exons
from .reading import Regions, describe, named_as_in, read_rows


def gene_models(source: Regions, chrom: str, start: int, end: int) -> pd.DataFrame:
    """The genes of a GTF, GFF3, BED or table that overlap `[start, end)`, ordered by start.

    The columns are `name`, `start`, `end`, `strand` (`+`, `-` or `.`) and `exons`: an n x 2 array of the starts and
    ends of the exons of all transcripts, merged. A gene whose exons are not given is one exon.
    """
    if isinstance(source, pd.DataFrame):
        genes, exons = read_rows(source), None
    else:
        file = Path(source).expanduser().resolve()
        genes, exons = _read_file(file, file.stat().st_mtime_ns, file.stat().st_size)
    genome = Genome((chrom,))
    on_chrom = genome.index(named_as_in(genome, genes)["chrom"]) == 0
    if not on_chrom.any() and not isinstance(source, pd.DataFrame):
        names = some_names(sorted(genes["chrom"].unique(), key=natural_order))
        raise ValueError(f"{describe(source)} has no genes on {chrom}. Its chromosomes are {names}.")
    genes = genes[on_chrom & (genes["start"] < end) & (genes["end"] > start)].sort_values("start", kind="stable")
    models = genes[["start", "end"]].reset_index(drop=True)
    models.insert(0, "name", genes["name"].to_numpy() if "name" in genes else "")
    models["strand"] = genes["strand"].to_numpy() if "strand" in genes else "."
    if exons is not None:
        exons = exons[exons["gene_id"].isin(genes["gene_id"])]
    models["exons"] = pd.Series([_merged(_exons_of(gene, exons)) for _, gene in genes.iterrows()], dtype=object)
    return models


@lru_cache(maxsize=1)  # figures of several loci use one file
def _read_file(path: Path, *_stamp: int) -> tuple[pd.DataFrame, pd.DataFrame | None]:
    genes = read_rows(path)
    return genes, read_exons(path) if is_gtf(path) and "gene_id" in genes else None


def _exons_of(gene: pd.Series, exons: pd.DataFrame | None) -> np.ndarray:
    if exons is not None:
        own = (exons["gene_id"] == gene["gene_id"]) & (exons["chrom"] == gene["chrom"])
        found = exons.loc[own, ["start", "end"]].to_numpy()
    elif len(blocks := _lists(gene, "block_starts", "block_sizes")):
        found = gene["start"] + blocks.cumsum(axis=1)
    else:
        found = _lists(gene, "exon_starts", "exon_ends")
    found = found[(found[:, 0] >= gene["start"]) & (found[:, 1] <= gene["end"])]
    return found if len(found) else np.array([[gene["start"], gene["end"]]])


def _lists(gene: pd.Series, *names: str) -> np.ndarray:
    """Two lists of numbers between commas, as columns; no rows unless both are given, and of one length."""
    texts = [str(gene.get(name)).rstrip(",") for name in names]
    if all(re.fullmatch(r"\d+(,\d+)*", text) for text in texts) and texts[0].count(",") == texts[1].count(","):
        return np.array([text.split(",") for text in texts], dtype=np.int64).T
    return np.empty((0, 2), dtype=np.int64)


def _merged(spans: np.ndarray) -> np.ndarray:
    unions = Intervals(*spans[np.argsort(spans[:, 0])].T).merged()[0]
    return np.column_stack([unions.starts, unions.ends])
