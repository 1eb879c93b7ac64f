"""From a file's checked columns to rows of calls: counts, strands and contexts."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from ..._genome.chromosomes import Genome, make_keys
from .._text import FileFault, number
from . import contexts
from .cells import Rows
from .formats import LABELS, RATES, Format
from .head import Head
from .names import FileName
from .options import Options
from .parsing import Labels, Parser, Table
from .plausibility import check_strands

_CODES = {"5mC": ("m", "C", "5mC"), "5hmC": ("h", "5hmC"), "5mC+5hmC": ("m", "C", "5mC")}
_MINUS = {"strand": ("-", "R", "r"), "base": ("G", "g")}
_NOT_A_RATE = re.compile(r"^track.*(methylation counts|logit)", re.MULTILINE)
_STRAND_ROWS = 400
_LEAST_ACCESSIBLE = 0.05
"""The GpC level of NOMe-seq is 0.15 to 0.5."""


class RowReader:
    """Turns one file's blocks, in one layout, into rows of every context that they hold."""

    def __init__(
        self, name: FileName, context: str | None, layout: Format, head: Head, wanted: Sequence[Options]
    ) -> None:
        """`context` is what the file's name says, alone or beside the names of the others."""
        self.layout, self.head, self.wanted = layout, head, [options.context for options in wanted]
        # The options differ only in their context, and in what applies to CpGs alone.
        self.options = options = min(wanted, key=lambda options: options.context != "CG")
        # Who lists the columns has also said what the file holds.
        self.named = None if "," in options.format else name.context(head.preamble) or context
        self.nome = True if options.nome is None and (name.says_nome or "GC" in self.wanted) else options.nome
        self.cytosine_place: int | None = None
        self.has_motifs = False

    def rows(self, blocks: Iterable[bytes]) -> Iterator[Rows]:
        self._check_request()
        needs_strands = self.options.merge_strands or self.options.reference is not None
        label_roles = ["context", "modification", *(_MINUS if needs_strands else ())]
        repeating = []
        for count, table in enumerate(Parser(self.layout, self.head, label_roles).tables(blocks)):
            rows = self._rows(table)
            if count == 0 and rows.context is None:
                self._check_strands()
            if self.has_motifs:
                repeating.append(rows)
            else:
                yield rows
        yield from _once_a_site(repeating)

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

    def _check_strands(self) -> None:
        places = self.layout.places
        if self.options.context == "CG" and "strand" in places:
            rows = self.head.rows(_STRAND_ROWS)
            if "modification" in places:
                rows = [row for row in rows if row[places["modification"]] in _CODES[self.options.modification]]
            positions = np.array([number(row[places[self.layout.position_role]]) for row in rows])
            check_strands(positions, [row[places["strand"]] for row in rows])

    def _rows(self, table: Table) -> Rows:
        numbers, chrom = table.numbers, table.labels["chrom"]
        positions = numbers["start"] if "start" in numbers else numbers["position"] - np.uint32(1)
        counts = self._counts(numbers)
        rows = Rows(chrom.names, chrom.index, positions, *counts, self._context(table, *counts), self._minus(table))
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
        if f"{role}_unmethylated" in numbers:
            return methylated, _reads(numbers, f"{role}_unmethylated", coverage)
        return methylated, coverage - methylated

    def _minus(self, table: Table) -> np.ndarray | None:
        if not self.options.merge_strands and self.options.reference is None:
            return None
        numbers = table.numbers
        for role, marks in _MINUS.items():
            if labels := table.labels.get(role):
                return labels.map((name in marks for name in labels.names), bool)
        spans_both = "end" in numbers and "start" in numbers and (numbers["end"] - numbers["start"] == 2).any()
        merged = self.layout.strands_merged or spans_both
        return np.zeros(len(table.labels["chrom"].index), dtype=bool) if merged else None

    def _context(self, table: Table, methylated: np.ndarray, unmethylated: np.ndarray) -> np.ndarray | None:
        wanted, named = self.wanted, self.named
        if labels := table.labels.get("context"):
            flags = self._flags_of_labels(labels, methylated, unmethylated)
        elif (labels := table.labels.get("modification")) and any("," in name for name in labels.names):
            self.has_motifs = True
            parts = [found.groups("0") for found in map(LABELS["modification"].fullmatch, labels.names) if found]
            # Who asks for a motif that starts with GCG wants its CpGs.
            flags = [contexts.sequence_flags(m.upper(), int(place), "GCG" not in m.upper()) for _, m, place in parts]
        else:
            self._check_name()
            return None
        if named == "GC" and not any(flag & contexts.BASE_BEFORE for flag in flags):
            self._check_name()  # Bismark's GpC report gives the bases after the cytosine
            flags = [0 if flag & contexts.CG else contexts.GC for flag in flags]
        elif "GC" in wanted and any(flags) and not any(flag & contexts.BASE_BEFORE for flag in flags):
            raise FileFault("its contexts lack the base before the cytosine, so GpC sites cannot be picked out.")
        kinds = {flag & (contexts.UNSPLIT | contexts.CHG | contexts.CHH) for flag in flags} - {0}
        if {"CHG", "CHH"} & set(wanted) and kinds == {contexts.UNSPLIT}:
            raise FileFault("its contexts do not tell CHG from CHH. Pass context='CH'.")
        return labels.map(flags, np.uint8)

    def _flags_of_labels(self, labels: Labels, methylated: np.ndarray, unmethylated: np.ndarray) -> list[int]:
        if self.cytosine_place is None:
            self.cytosine_place = contexts.cytosine_place(labels.names)
        place = self.cytosine_place
        odd = [not contexts.is_understood(name, place) for name in labels.names]
        if any(odd) and labels.map(odd, bool).mean() > 0.2:  # a few lie at the ends of contigs
            raise FileFault(
                f"its context {labels.names[odd.index(True)]!r} is no sequence around a cytosine on its own strand, "
                "nor a word such as CpG or CHH. If all rows are of one context, list the columns with format=, with - "
                "for this one."
            )
        flags = [contexts.label_flags(name, place, False) for name in labels.names]
        if self.nome is None and any(flag & contexts.AFTER_G for flag in flags):
            self.nome = _shows_nome(labels, flags, methylated, unmethylated)
            wanted = sum(contexts.WANTED[context] for context in self.wanted)
            if self.nome is None and any(flag & contexts.AFTER_G and flag & wanted for flag in flags):
                raise FileFault(
                    "its contexts show the base before the cytosine, and too few calls at GpC sites to tell whether "
                    "this is NOMe-seq. Is it? Pass nome=True to leave out the cytosines after a G, or nome=False to "
                    "keep them."
                )
        return [contexts.label_flags(name, place, True) for name in labels.names] if self.nome else flags

    def _check_name(self) -> None:
        named, layout = self.named, self.layout
        if named is None and len(self.wanted) > 1:
            raise FileFault(
                f"neither its rows nor its name give a context, so {' and '.join(self.wanted)} cannot be picked from "
                "it. Give files with a column of contexts, or a file for each context, such as a.CpG.cov and a.GpC.cov."
            )
        wanted = next((w for w in self.wanted if not contexts.belongs_to(named or w, w)), self.wanted[0])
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


def _shows_nome(labels: Labels, flags: Sequence[int], methylated: np.ndarray, unmethylated: np.ndarray) -> bool | None:
    """Whether an enzyme has marked the non-CpG cytosines after a G beyond the others; None if too few show it."""
    if any(contexts.as_sequence(name) in contexts.NOME_LABELS for name in labels.names):
        return True
    kinds = labels.map(flags, np.uint8) & (contexts.CH | contexts.AFTER_G)
    (gch, n_gch), (hch, n_hch) = (
        (int(methylated[rows].sum()), int(methylated[rows].sum() + unmethylated[rows].sum()))
        for rows in (kinds == contexts.CH | contexts.AFTER_G, kinds == contexts.CH)
    )
    if gch > _LEAST_ACCESSIBLE * n_gch:
        # Neurons, and cells that were not converted, have as much after any other base.
        return min(n_gch, n_hch) < 100 or gch / n_gch > 2 * hch / n_hch
    return False if n_gch >= 20 else None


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
