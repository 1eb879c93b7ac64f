"""Reading a cell from text files, in the one layout that fits each."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np

from ..._calls.cell import CellCalls
from ..._genome.chromosomes import Genome, make_keys
from . import contexts
from .cells import CellBuilder, Rows
from .detection import detect
from .formats import LABELS, RATES, Format
from .names import FileName
from .options import Options
from .parsing import Parser, Table
from .text import FileFault, Head, line_blocks, naming_faults

_CODES = {"5mC": ("m", "C", "5mC"), "5hmC": ("h", "5hmC"), "5mC+5hmC": ("m", "C", "5mC")}
_MINUS = {"strand": ("-", "R", "r"), "base": ("G", "g")}
_NOT_A_RATE = re.compile(r"^track.*(methylation counts|logit)", re.MULTILINE)


def load_tables(paths: Sequence[Path], options: Options) -> CellCalls:
    """The calls of a cell's files, added up."""
    with naming_faults(", ".join(map(str, paths))):
        return CellBuilder(options).include(_read_file(path, options) for path in paths).finish()


def _read_file(path: Path, options: Options) -> CellBuilder:
    with naming_faults(path), closing(line_blocks(path)) as blocks:
        first = next(blocks, b"")
        head = Head.of(first)
        layouts = detect(head, path.name, options.format).layouts
        if not layouts:
            if next(blocks, None) or head.n_bytes_skipped < len(first):
                raise FileFault(f"none of its first {head.n_skipped:,} lines has a position and counts.")
            return CellBuilder(options)
        unread = [chain([first], blocks)]
        faults: list[FileFault] = []
        for last in (False, True):
            readings = {}
            for layout in (layout for layout in layouts if (layout.tried == "last") == last):
                reader = _Reader(path.name, layout, head, options)
                try:
                    readings[layout.name] = reader.read(unread.pop() if unread else line_blocks(path))
                except FileFault as fault:
                    if fault.line is None:
                        raise
                    faults.append(fault)
            if readings:
                return _only_reading(readings, layouts)
        raise max(faults, key=lambda fault: fault.line or 0)


def _only_reading(readings: dict[str, CellBuilder], layouts: Sequence[Format]) -> CellBuilder:
    # A layout that finds no read in any row, where another does, took the wrong columns for counts.
    readings = {name: x for name, x in readings.items() if any(len(part.positions) for part in x.parts)} or readings
    first, *others = readings.values()
    for other in others:
        pairs = zip(first.parts, other.parts, strict=True)
        if not all(np.array_equal(a.positions, b.positions) and np.array_equal(a.codes, b.codes) for a, b in pairs):
            columns = {layout.name: ", ".join(layout.roles) for layout in layouts}
            choices = " or ".join(f"format={name!r} ({columns[name]})" for name in readings)
            raise FileFault(f"it can be read in {len(readings)} ways that give different calls. Choose {choices}.")
    return first


class _Reader:
    """Turns the tables of one file, in one layout, into rows."""

    def __init__(self, file_name: str, layout: Format, head: Head, options: Options) -> None:
        self.layout, self.head, self.options = layout, head, options
        name = FileName.of(file_name)
        # Who lists the columns has also said what the file holds.
        self.named = None if "," in options.format else contexts.named_context(name.cell, name.suffixes, head.preamble)
        self.cytosine_place: int | None = None
        self.has_motifs = False

    def read(self, blocks: Iterable[bytes]) -> CellBuilder:
        self._check_request()
        label_roles = ["context", "modification", *(_MINUS if self.options.merge_strands else ())]
        builder, repeating = CellBuilder(self.options), []
        for table in Parser(self.layout, self.head, label_roles).tables(blocks):
            rows = self._rows(table)
            if self.has_motifs:
                repeating.append(rows)
            else:
                builder.add(rows)
        for rows in _once_a_site(repeating):
            builder.add(rows)
        return builder

    def _check_request(self) -> None:
        layout, options = self.layout, self.options
        if not layout.has_counts and (found := _NOT_A_RATE.search(self.head.preamble)):
            raise FileFault(f"its track line says {found[1]!r}: it holds neither both counts nor rates.")
        if not layout.has_counts and options.format == "auto":
            raise FileFault(
                f"it holds rates but no counts of reads. Read a file with counts if there is one, or pass "
                f"format={layout.name!r} to take each site as one call."
            )
        if options.modification != "5mC" and "modification" not in layout.places:
            raise FileFault(f"{layout.name} files do not tell modifications apart. Leave modification= out.")

    def _rows(self, table: Table) -> Rows:
        numbers, chrom = table.numbers, table.labels["chrom"]
        positions = numbers["start"] if "start" in numbers else numbers["position"] - np.uint32(1)
        minus = self._minus(table) if self.options.merge_strands else None
        rows = Rows(chrom.names, chrom.index, positions, *self._counts(numbers), self._context(table), minus)
        if (labels := table.labels.get("modification")) is None:
            return rows
        return rows.where(
            labels.map((n.split(",")[0] in _CODES[self.options.modification] for n in labels.names), bool)
        )

    def _counts(self, numbers: dict[str, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        methylated, unmethylated, coverage = map(numbers.get, ("methylated", "unmethylated", "coverage"))
        if methylated is not None and unmethylated is not None:
            if self.options.modification == "5mC+5hmC" and "other" in numbers:
                return methylated.astype(np.int64) + numbers["other"], unmethylated
            return methylated, unmethylated
        if coverage is not None and methylated is not None:
            return methylated, coverage - methylated
        if coverage is not None and unmethylated is not None:
            return coverage - unmethylated, unmethylated
        role = self.layout.rate_role or ""
        if coverage is None:
            half = RATES[role] / 2
            return (numbers[role] > half).astype(np.uint32), (numbers[role] < half).astype(np.uint32)
        coverage = coverage * ~np.isnan(numbers[role])
        methylated = _reads(numbers, role, coverage)
        if "percent_unmethylated" in numbers:
            return methylated, _reads(numbers, "percent_unmethylated", coverage)
        return methylated, coverage - methylated

    def _minus(self, table: Table) -> np.ndarray | None:
        numbers = table.numbers
        for role, marks in _MINUS.items():
            if labels := table.labels.get(role):
                return labels.map((name in marks for name in labels.names), bool)
        spans_both = "end" in numbers and "start" in numbers and (numbers["end"] - numbers["start"] == 2).any()
        merged = self.layout.strands_merged or spans_both
        return np.zeros(len(table.labels["chrom"].index), dtype=bool) if merged else None

    def _context(self, table: Table) -> np.ndarray | None:
        wanted, named = self.options.context, self.named
        if labels := table.labels.get("context"):
            if self.cytosine_place is None:
                self.cytosine_place = contexts.cytosine_place(labels.names)
            flags = [contexts.label_flags(name, self.cytosine_place) for name in labels.names]
        elif (labels := table.labels.get("modification")) and any("," in name for name in labels.names):
            self.has_motifs = True
            parts = [found.groups("0") for found in map(LABELS["modification"].fullmatch, labels.names) if found]
            flags = [contexts.sequence_flags(motif.upper(), int(place)) for _, motif, place in parts]
        else:
            self._check_name()
            return None
        if named == "GC" and not any(flag & contexts.BASE_BEFORE for flag in flags):
            self._check_name()  # Bismark's GpC report gives the bases after the cytosine
            flags = [0 if flag & contexts.CG else contexts.GC for flag in flags]
        elif wanted == "GC" and any(flags) and not any(flag & contexts.BASE_BEFORE for flag in flags):
            raise FileFault("its contexts lack the base before the cytosine, so GpC sites cannot be picked out.")
        kinds = {flag & (contexts.UNSPLIT | contexts.CHG | contexts.CHH) for flag in flags} - {0}
        if wanted in ("CHG", "CHH") and kinds == {contexts.UNSPLIT}:
            raise FileFault("its contexts do not tell CHG from CHH. Pass context='CH'.")
        return labels.map(flags, np.uint8)

    def _check_name(self) -> None:
        wanted, named, layout = self.options.context, self.named, self.layout
        if named is None and wanted != "CG" and self.options.format == "auto":
            raise FileFault(
                f"neither its rows nor its name give a context, and such files mostly hold CpG calls. "
                f"If it holds {wanted} calls only, say so by passing format={layout.name!r}."
            )
        if named == contexts.MIXED:
            raise FileFault("by its name it holds all contexts, and its rows do not say which. Read the CX report.")
        if named is not None and not contexts.belongs_to(named, wanted):
            raise FileFault(
                f"by its name or track line it holds {named} calls, not {wanted}. Pass context={named!r}, or "
                f"format={','.join(layout.roles)!r} to read it as {wanted} all the same."
            )


def _reads(numbers: dict[str, np.ndarray], role: str, coverage: np.ndarray) -> np.ndarray:
    """The count that a rate stands for. Halves round up, though the rate was parsed with 32 bits."""
    rate = np.nan_to_num(numbers[role]).astype(np.float64).round(5)
    return np.clip(np.floor(rate * coverage / RATES[role] + 0.5 + 1e-9), 0, coverage).astype(np.uint32)


def _once_a_site(blocks: Sequence[Rows]) -> Iterator[Rows]:
    """Modkit repeats a site for each motif that it lies in. Keep its first row, with the contexts of all."""
    if not blocks:
        return
    genome = Genome.of(name for rows in blocks for name in rows.chrom_names)
    keys = np.concatenate([make_keys(genome.index(r.chrom_names).take(r.chrom), r.positions) for r in blocks])
    _, firsts, site = np.unique(keys, return_index=True, return_inverse=True)
    flags = np.zeros(len(keys), dtype=np.uint8)
    np.bitwise_or.at(flags, firsts[site], np.concatenate([rows.context for rows in blocks if rows.context is not None]))
    flags[flags & contexts.CG != 0] &= ~np.uint8(contexts.GC)
    kept, start = firsts[site] == np.arange(len(keys)), 0
    for rows in blocks:
        span = slice(start, start := start + len(rows.chrom))
        yield replace(rows, context=flags[span]).where(kept[span])
