"""Checks of a command's options against the data, made before the work that needs them."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from anndata import AnnData

from .. import io
from .._data.calls import get_calls
from .._genome.chromosomes import some_names
from ..io._regions import named_as_in, no_shared_chromosome


def check_columns(named: Iterable[tuple[str, str | None]], columns: Collection[str]) -> None:
    """Raise unless the cells have the column that each option names."""
    for option, key in named:
        if key is not None and key not in columns:
            raise ValueError(
                f"{option}: the table of cells has no column {key!r}. It has: {some_names(columns, 30)}. "
                "Add your own with --sample-sheet."
            )


@dataclass(frozen=True)
class Genes:
    """The file of `--genes` or `--regions`, and what it holds."""

    file: Path
    table: pd.DataFrame

    @classmethod
    def read(cls, file: Path) -> "Genes":
        return cls(file, io.read_regions(file))

    def check(self, adata: AnnData) -> None:
        """Raise unless some gene is on a chromosome of the calls."""
        genome = get_calls(adata).genome
        chroms = named_as_in(genome, self.table)["chrom"].unique()
        if (genome.index(chroms) < 0).all():
            raise no_shared_chromosome(self.file, chroms, genome.names)
