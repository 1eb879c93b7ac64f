"""From rows of any source to one cell: contexts, chromosomes, the blacklist, strands and metrics."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..._calls.cell import CellCalls
from ..._data import slots
from ..._genome.chromosomes import matches
from .._text import FileFault
from . import contexts
from .options import Options
from .plausibility import check_cpgs
from .reference import Placement

FROM_ZERO = ",from 0"
"""Ends the stamp of 0-based input. Release 0.1.0 read such input as 1-based, so a store must not trust its cells."""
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


def zero_based(positions: np.ndarray, base: int) -> np.ndarray:
    """From positions that count from `base`."""
    if positions.min(initial=base) < base:
        raise FileFault(f"it has a position below {base}, but its positions are taken to count from {base}.")
    return positions - base


class CellBuilder:
    """Gathers a cell from blocks of rows, and keeps only the wanted calls, in their compact form."""

    def __init__(self, options: Options) -> None:
        self.options = options
        self.parts: list[CellCalls] = []
        self.sums: Counter[str] = Counter()
        self.placement = None if options.reference is None else Placement(options.reference)

    def add(self, rows: Rows) -> None:
        """Keep those of the wanted context, from rows that `add_rows` has screened."""
        self.sums["unlabelled"] += rows.context is None
        rows = self.wanted(rows)
        positions = self._positions(rows)
        try:
            calls = CellCalls.from_rows(rows.chrom_names, rows.chrom, positions, rows.methylated, rows.unmethylated)
        except ValueError as error:
            raise FileFault(f"{error}.") from None
        self.parts.append(calls)

    def wanted(self, rows: Rows) -> Rows:
        if rows.context is None:
            return rows
        return replace(rows, context=None).where((rows.context & contexts.WANTED[self.options.context]) != 0)

    def _positions(self, rows: Rows) -> np.ndarray:
        """Checked against the reference, and moved to the C of each CpG if strands are merged."""
        minus = rows.minus
        if self.placement is not None:
            minus = self.placement.add(rows.chrom_names, rows.chrom, rows.positions, minus)
        if not self.options.merge_strands:
            return rows.positions
        if minus is None:
            raise FileFault(
                "its rows do not give their strand, so merge_strands cannot tell a CpG's C from its G. "
                "Pass the genome's FASTA file as reference=."
            )
        return rows.positions.astype(np.int64) - minus

    def _share(self, kind: str, name: str) -> float | None:
        total = self.sums[f"{kind} methylated"] + self.sums[f"{kind} unmethylated"]
        return self.sums[f"{kind} {name}"] / total if total else None

    def include(self, other: "CellBuilder") -> None:
        """Take in what was gathered from a file of the cell."""
        self.parts += other.parts
        self.sums.update(other.sums)
        if self.placement and other.placement:
            self.placement.counts.update(other.placement.counts)

    def finish(self) -> CellCalls:
        metrics = {
            slots.MEAN_METHYLATION_CH: self._share("ch", "methylated"),
            slots.CONVERSION_RATE: self._share("spike_in", "unmethylated"),
            slots.N_BLACKLISTED: self.sums[slots.N_BLACKLISTED] if self.options.blacklist else None,
            slots.N_UNPLACED: self.sums[slots.N_UNPLACED] or None,
        }
        try:
            calls = CellCalls.join(self.parts, {name: value for name, value in metrics.items() if value is not None})
        except ValueError as error:
            raise FileFault(f"{error}.") from None
        if self.options.context == "CG" and self.sums["unlabelled"]:
            check_cpgs(calls)
        if self.placement is not None:
            self.placement.check(calls.chroms)
        return calls


def add_rows(builders: Sequence[CellBuilder], rows: Rows, unplaced: Collection[str] = ()) -> None:
    """Screen rows once for the builders of several contexts, which choose chromosomes and regions alike.

    `unplaced` are names that may stand for several contigs; they are left out unless `chroms` asks for them.
    """
    options = builders[0].options

    def count(kind: str, mask: np.ndarray) -> None:
        for name in ("methylated", "unmethylated"):
            n_reads = int((getattr(rows, name) * mask).sum(dtype=np.int64))
            for builder in builders:
                builder.sums[f"{kind} {name}"] += n_reads

    def without(mask: np.ndarray, metric: str) -> Rows:
        dropped = rows.where(mask)
        for builder in builders:
            lost = builder.wanted(dropped)
            builder.sums[metric] += int(np.count_nonzero(lost.methylated | lost.unmethylated))
        return rows.where(~mask)

    if (spiked := np.array([matches(name, options.spike_ins) for name in rows.chrom_names], dtype=bool)).any():
        count("spike_in", spiked.take(rows.chrom))
    if not (kept := np.array(list(map(options.keeps, rows.chrom_names)), dtype=bool)).all():
        rows = rows.where(kept.take(rows.chrom))
    if unplaced and options.chroms is None:
        rows = without(np.isin(rows.chrom_names, list(unplaced)).take(rows.chrom), slots.N_UNPLACED)
    if options.blacklist:
        rows = without(options.blacklist.holds(rows.chrom_names, rows.chrom, rows.positions), slots.N_BLACKLISTED)
    if rows.context is not None or options.context.startswith("CH"):
        non_cpg = np.ones(len(rows.chrom), bool) if rows.context is None else (rows.context & contexts.CH) != 0
        if any(controls := [options.is_control(name) and options.keeps(name) for name in rows.chrom_names]):
            non_cpg &= ~np.take(controls, rows.chrom)
        count("ch", non_cpg)
    for builder in builders:
        builder.add(rows)
