"""The settings that decide which calls a file gives."""

import hashlib
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from ..._genome.chromosomes import Genome, Names, canonical, listed_names, make_keys, matches
from ..._genome.intervals import Intervals
from ..._support.checks import check_choice
from .._text import stamp
from .contexts import NOME_LABELS, normal_context
from .formats import normal_format

MODIFICATIONS = ("5mC", "5hmC", "5mC+5hmC")
LAMBDA = ("*lambda*", "L", "*J02459*", "*NC_001416*")
"""The names under which the genome of phage lambda is added to a reference."""
_CONTROLS = (*LAMBDA, "*pUC19*", "*L09137*")


@dataclass(frozen=True)
class Blacklist:
    """Sorted intervals whose sites are left out."""

    genome: Genome
    intervals: Intervals

    @classmethod
    def of(cls, regions: pd.DataFrame) -> "Blacklist":
        if "accession" in regions:  # the calls may name a chromosome in either way
            regions = pd.concat([regions, regions.assign(chrom=regions["accession"]).query("chrom != ''")])
        genome = Genome.of(regions["chrom"].unique())
        intervals = Intervals.from_frame(regions, genome)
        return cls(genome, intervals[np.lexsort((intervals.ends, intervals.starts))])

    def holds(self, chrom_names: Sequence[str], chrom: np.ndarray, positions: np.ndarray) -> np.ndarray:
        keys = make_keys(self.genome.index(chrom_names).take(chrom), positions)
        last = np.searchsorted(self.intervals.starts, keys, side="right") - 1
        return (last >= 0) & (keys < self.intervals.reach.take(last))

    def digest(self) -> str:
        names = ",".join(map(canonical, self.genome.names)).encode()
        found = hashlib.sha256(names + self.intervals.starts.tobytes() + self.intervals.ends.tobytes()).hexdigest()
        return f"{len(self.intervals)} regions ({found[:12]})"


@dataclass(frozen=True)
class Options:
    """Checked settings of `scm.io.read`. `read_with` are all the contexts of a pass that reads several."""

    format: str = "auto"
    context: str = "CG"
    merge_strands: bool = False
    reference: Path | None = None
    modification: str = "5mC"
    chroms: tuple[str, ...] | None = None
    exclude_chroms: tuple[str, ...] = ()
    spike_ins: tuple[str, ...] = LAMBDA
    blacklist: Blacklist | None = None
    nome: bool | None = None
    read_with: tuple[str, ...] = ()

    @classmethod
    def of(
        cls,
        *,
        format: str | Sequence[str] = "auto",
        context: str = "CG",
        merge_strands: bool = False,
        reference: str | os.PathLike[str] | None = None,
        modification: str = "5mC",
        chroms: Names | None = None,
        exclude_chroms: Names | None = None,
        spike_ins: Names | None = None,
        blacklist: pd.DataFrame | None = None,
        nome: bool | None = None,
        read_with: Sequence[str] = (),
    ) -> "Options":
        check_choice("nome", nome, (None, True, False))
        if nome is None and str(context).upper() in NOME_LABELS and normal_context(context) != "GC":
            nome = True
        context = normal_context(context)
        if context == "GC" and nome is False:
            raise ValueError("context='GC' reads the accessibility of NOMe-seq. Leave nome=False out.")
        check_choice("modification", modification, MODIFICATIONS)
        if merge_strands and context != "CG":
            raise ValueError(f"merge_strands joins the two cytosines of a CpG; it does not apply to {context} sites.")
        if reference is not None and context != "CG":
            raise ValueError(f"reference gives the places of CpGs; it does not apply to {context} sites.")
        if reference is not None and not (reference := Path(reference).expanduser().absolute()).is_file():
            raise FileNotFoundError(f"The reference {reference} is not a file. Give the genome's FASTA file.")
        if (chosen := None if chroms is None else listed_names(chroms)) == ():
            raise ValueError("chroms is empty. Name at least one chromosome, or leave it out to read all.")
        return cls(
            normal_format(format),
            context,
            bool(merge_strands),
            None if reference is None else Path(reference),
            modification,
            chosen,
            () if exclude_chroms is None else listed_names(exclude_chroms),
            LAMBDA if spike_ins is None else listed_names(spike_ins),
            Blacklist.of(blacklist) if blacklist is not None and len(blacklist) else None,
            nome,
            tuple(read_with),
        )

    def is_control(self, chrom: str) -> bool:
        """Whether the contig is DNA that was spiked in, and no part of the cell's genome."""
        return bool(self.spike_ins) and matches(chrom, self.spike_ins + _CONTROLS)

    def keeps(self, chrom: str) -> bool:
        """Whether the chromosome's calls are kept. Those of a control are only if `chroms` spells out its name."""
        if self.is_control(chrom) and canonical(chrom) not in map(canonical, self.chroms or ()):
            return False
        return (self.chroms is None or matches(chrom, self.chroms)) and not matches(chrom, self.exclude_chroms)

    def as_text(self) -> dict[str, str]:
        def listed(names: Iterable[str] | None) -> str:
            return ",".join(sorted(set(map(canonical, names or ())))) or "None"

        return {
            "format": self.format,
            "merge_strands": str(self.merge_strands),
            "reference": f"{self.reference.name} ({stamp([self.reference])[0]} bytes)" if self.reference else "None",
            "modification": self.modification,
            "chroms": listed(self.chroms),
            "exclude_chroms": listed(self.exclude_chroms),
            "spike_ins": listed(self.spike_ins),
            "blacklist": self.blacklist.digest() if self.blacklist else "None",
            **({} if self.nome is None else {"nome": str(self.nome)}),
        }
