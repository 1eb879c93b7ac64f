"""The stretch of genome that the user means, and the genes and regions in it."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from anndata import AnnData

from .._calls.base import Calls
from .._data import slots
from .._genome.chromosomes import MAX_LENGTH, Genome, make_keys, split_keys
from .._genome.intervals import Region, parse_region
from .._support.log import warn
from ..io._regions import Regions, gene_models, named_as_in, read_regions


@dataclass(frozen=True)
class View:
    """Positions `[start, end)` of a chromosome: the `core` that was asked for, with its flanks."""

    chrom: str
    origin: int
    start: int
    end: int
    core: tuple[int, int]
    name: str | None

    @classmethod
    def of(cls, adata: AnnData, calls: Calls, region: Region, flank: int, genes: Regions | None) -> "View":
        """From coordinates, or the name of a chromosome, a variable or a gene."""
        named = _look_up(adata, calls.genome, region, genes) if isinstance(region, str) else None
        keys = parse_region(named or region, calls.genome)
        (number, _), (start, end) = (part.tolist() for part in split_keys(np.array(keys)))
        chrom = calls.genome.names[number]
        if end == MAX_LENGTH:
            sites = split_keys(calls.possible_sites(*keys))[1]
            if not len(sites):
                raise ValueError(f"These cells have no calls in {region!r}.")
            start, end = int(sites[0]), int(sites[-1]) + 1
        name = str(region) if named and ":" not in str(region) else None
        origin = int(make_keys(number, 0))
        return cls(chrom, origin, max(0, start - flank), min(end + flank, MAX_LENGTH), (start, end), name)

    @property
    def title(self) -> str:
        place = f"{self.chrom}:{self.core[0]:,}\N{EN DASH}{self.core[1]:,}"
        return place if self.name is None else f"{self.name}, {place}"

    def warn_of_no_calls(self, calls: Calls) -> None:
        sites = split_keys(calls.possible_sites(self.origin, self.origin + MAX_LENGTH))[1]
        fault = f"These cells have no calls in {self.title}."
        if len(sites) and sites[-1] < self.start:
            fault += f" The calls on {self.chrom} end at {sites[-1] + 1:,}. Check the coordinates and the assembly."
        warn(fault)

    def features(
        self, genes: Regions | None, regions: Regions | Mapping[str, Regions] | None
    ) -> list[tuple[str, pd.DataFrame]]:
        """The title and the rows in view of each track of genes or regions."""
        tracks = [] if genes is None else [("Genes", gene_models(genes, self.chrom, self.start, self.end))]
        sources = regions if isinstance(regions, Mapping) else {} if regions is None else {"Regions": regions}
        return tracks + [(str(title), self._regions(source)) for title, source in sources.items()]

    def _regions(self, source: Regions) -> pd.DataFrame:
        if isinstance(source, pd.DataFrame) and not len(source):  # a test that found nothing
            return pd.DataFrame({"start": [], "end": []})
        table = named_as_in(Genome((self.chrom,)), read_regions(source))
        on_chrom = Genome((self.chrom,)).index(table["chrom"]) == 0
        return table[on_chrom & (table["start"] < self.end) & (table["end"] > self.start)]


def _look_up(adata: AnnData, genome: Genome, name: str, genes: Regions | None) -> tuple[str, int, int] | None:
    found = adata.var[np.asarray(adata.var_names == name)] if adata.n_vars else adata.var
    if not len(found) or not set(slots.COORDINATES) <= set(found):
        if ":" in name or genome.index([name])[0] >= 0:
            return None
        found = pd.DataFrame() if genes is None else named_as_in(genome, read_regions(genes))
        found = found[found["name"].str.lower() == name.strip().lower()] if "name" in found else found[:0]
    if not len(found):
        raise ValueError(
            f"The region {name!r} is not the name of a chromosome, of a variable or of a gene in genes=. "
            "Write a region as 'chr1' or 'chr1:1000-2000'."
        )
    if found["start"].max() >= found["end"].min() + (len(found) == 1) or found["chrom"].nunique() > 1:
        raise ValueError(f"{name!r} names {len(found)} separate places. Give its coordinates, as 'chr1:1000-2000'.")
    return str(found["chrom"].iloc[0]), int(found["start"].min()), int(found["end"].max())
