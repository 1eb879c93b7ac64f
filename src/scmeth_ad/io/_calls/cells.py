"""From rows of any source to one cell: contexts, chromosomes, the blacklist, strands and metrics."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..._calls.cell import CellCalls
from ..._data import slots
from ..._genome.chromosomes import matches
from . import contexts
from .options import LAMBDA, Options
from .reference import check_names, on_minus_strand
from .text import FileFault

_CONTROLS = (*LAMBDA, "*pUC19*", "*L09137*")  # no part of the cell's own genome
_COLUMNS = ("chrom", "positions", "methylated", "unmethylated", "context", "minus")


@dataclass(frozen=True)
class Rows:
    """Calls with 0-based positions. `chrom` numbers `chrom_names`.

    `context` holds flags; without it all rows are of the wanted context. `minus` marks the rows at a CpG's G; it is
    None if the source does not tell.
    """

    chrom_names: Sequence[str]
    chrom: np.ndarray
    positions: np.ndarray
    methylated: np.ndarray
    unmethylated: np.ndarray
    context: np.ndarray | None = None
    minus: np.ndarray | None = None

    def where(self, mask: np.ndarray) -> "Rows":
        if mask.all():
            return self
        kept = np.flatnonzero(mask)
        columns = {name: column.take(kept) for name in _COLUMNS if (column := getattr(self, name)) is not None}
        return replace(self, **columns)


class CellBuilder:
    """Gathers a cell from blocks of rows, and keeps only the wanted calls, in their compact form."""

    def __init__(self, options: Options) -> None:
        self.options = options
        self.parts: list[CellCalls] = []
        self.sums: Counter[str] = Counter()

    def add(self, rows: Rows) -> None:
        options = self.options
        spiked = np.array([matches(name, options.spike_ins) for name in rows.chrom_names], dtype=bool)
        if spiked.any():
            self._count("spike_in", rows, spiked.take(rows.chrom))
        if not (kept := np.array(list(map(options.keeps, rows.chrom_names)), dtype=bool)).all():
            rows = rows.where(kept.take(rows.chrom))
        if options.blacklist:
            listed = options.blacklist.holds(rows.chrom_names, rows.chrom, rows.positions)
            lost = self._wanted(rows.where(listed))
            self.sums[slots.N_BLACKLISTED] += int(np.count_nonzero(lost.methylated | lost.unmethylated))
            rows = rows.where(~listed)
        if rows.context is not None or options.context.startswith("CH"):
            non_cpg = np.ones(len(rows.chrom), bool) if rows.context is None else (rows.context & contexts.CH) != 0
            if any(controls := [matches(name, options.spike_ins + _CONTROLS) for name in rows.chrom_names]):
                non_cpg &= ~np.take(controls, rows.chrom)
            self._count("ch", rows, non_cpg)
        rows = self._wanted(rows)
        positions = self._cpg_starts(rows) if options.merge_strands else rows.positions
        try:
            calls = CellCalls.from_rows(rows.chrom_names, rows.chrom, positions, rows.methylated, rows.unmethylated)
        except ValueError as error:
            raise FileFault(f"{error}.") from None
        self.parts.append(calls)

    def _wanted(self, rows: Rows) -> Rows:
        return rows if rows.context is None else rows.where((rows.context & contexts.WANTED[self.options.context]) != 0)

    def _count(self, kind: str, rows: Rows, mask: np.ndarray) -> None:
        for name in ("methylated", "unmethylated"):
            self.sums[f"{kind} {name}"] += int((getattr(rows, name) * mask).sum(dtype=np.int64))

    def _cpg_starts(self, rows: Rows) -> np.ndarray:
        minus = rows.minus
        if minus is None and self.options.reference is not None:
            minus = on_minus_strand(self.options.reference, rows.chrom_names, rows.chrom, rows.positions)
        if minus is None:
            raise FileFault(
                "its rows do not give their strand, so merge_strands cannot tell a CpG's C from its G. "
                "Pass the genome's FASTA file as reference=."
            )
        return rows.positions.astype(np.int64) - minus

    def _share(self, kind: str, name: str) -> float | None:
        total = self.sums[f"{kind} methylated"] + self.sums[f"{kind} unmethylated"]
        return self.sums[f"{kind} {name}"] / total if total else None

    def include(self, others: Iterable["CellBuilder"]) -> "CellBuilder":
        """Take in what was gathered from other files of the cell."""
        for other in others:
            self.parts += other.parts
            self.sums.update(other.sums)
        return self

    def finish(self) -> CellCalls:
        metrics = {
            slots.MEAN_METHYLATION_CH: self._share("ch", "methylated"),
            slots.CONVERSION_RATE: self._share("spike_in", "unmethylated"),
            slots.N_BLACKLISTED: self.sums[slots.N_BLACKLISTED] if self.options.blacklist else None,
        }
        try:
            calls = CellCalls.join(self.parts, {name: value for name, value in metrics.items() if value is not None})
        except ValueError as error:
            raise FileFault(f"{error}.") from None
        if self.options.reference is not None:
            check_names(self.options.reference, calls.chroms)
        return calls
