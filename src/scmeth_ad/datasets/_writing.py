"""Simulated cells in the text of Bismark's coverage files and of ALLC files."""

from __future__ import annotations

import io
from collections.abc import Callable, Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ._experiment import Cell, Experiment
from ._genome import Chromosomes
from ._reads import Rows

_WHOLE_PERCENTS = pl.Series([str(percent) for percent in range(101)])
# With the base before the cytosine, which ALLC files show only for NOMe-seq.
_SEQUENCES = {"CG": "ACGT", "CH": "ACAC", "GC": "GCAT"}


def coverage_text(chromosomes: Chromosomes, cell: Callable[[], Rows]) -> bytes:
    rows = cell()
    columns = {
        "chrom": pl.Series(chromosomes.chrom_names).gather(rows.chrom_index),
        "start": rows.positions + 1,
        "end": rows.positions + 1,
        "percent": _percent_text(100 * rows.methylated / (rows.methylated + rows.unmethylated)),
        "methylated": rows.methylated,
        "unmethylated": rows.unmethylated,
    }
    return _text(pl.DataFrame(columns))


def allc_text(experiment: Experiment, contexts: Sequence[str], nuclei: Sequence[Cell]) -> bytes:
    tables = []
    for context in contexts:
        rows = experiment.sequence(nuclei, context)
        columns = {
            "chrom": rows.chrom_index,
            "position": rows.positions + 1,
            "strand": pl.Series(["+", "-"]).gather(experiment.strands(rows, context)),
            "context": pl.Series([_SEQUENCES[context]["GC" not in contexts :]]).new_from_index(0, len(rows.positions)),
            "methylated": rows.methylated,
            "reads": rows.methylated + rows.unmethylated,
            "is_methylated": np.ones(len(rows.positions), dtype=np.int8),
        }
        tables.append(pl.DataFrame(columns))
    table = pl.concat(tables).sort("chrom", "position")
    return _text(table.with_columns(chrom=pl.Series(experiment.genome.chrom_names).gather(table["chrom"])))


def _text(table: pl.DataFrame) -> bytes:
    text = io.BytesIO()
    table.write_csv(text, separator="\t", include_header=False, quote_style="never")
    return text.getvalue()


def _percent_text(percent: NDArray[np.float64]) -> pl.Series:
    """Bismark writes 100, not 100.0. Nearly all values are whole, and looking those up is fastest."""
    whole = percent.astype(np.uint32)
    others = np.flatnonzero(whole != percent)
    return _WHOLE_PERCENTS.gather(whole).scatter(others, pl.Series(percent[others]).cast(pl.String))
