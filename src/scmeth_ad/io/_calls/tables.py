"""Reading a cell from text files, in the one layout that fits each."""

from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import closing, suppress
from functools import partial
from itertools import chain, islice

import numpy as np

from ..._calls.cell import CellCalls
from ..._calls.codes import decode
from ..._data import slots
from ..._genome.chromosomes import Genome, canonical, some_names
from ..._support.log import logger
from .._text import FileFault, line_blocks, naming_faults, number
from . import contexts
from .cells import CellBuilder, add_rows
from .detection import Detection, detect, rules_out
from .formats import FORMATS
from .grouping import CallFile, Version
from .head import Head
from .options import Options
from .plausibility import holds_all_cytosines
from .rows import RowReader

_SAMPLE_BYTES = 2**20
_GLANCE_BYTES = 2**12
_HEADLESS = [layout for layout in FORMATS if layout.headless]
_AGREEMENT = 0.8
"""The share of sites at which two formats of one cell agree. Callers differ a little, as on sites that are mutated."""


def load_tables(requests: Sequence[tuple[Sequence[Version], Options]]) -> list[CellCalls]:
    """For each context, the calls of the best of a cell's versions, whose files add up. A file is parsed once."""
    ranked = [
        sorted(versions, key=partial(_rank, options=options)) if versions[1:] else versions
        for versions, options in requests
    ]
    builders = [CellBuilder(options) for _, options in requests]
    readers: dict[tuple[CallFile, int], list[CellBuilder]] = {}
    for (best, *_), builder in zip(ranked, builders, strict=True):
        times_listed: Counter[CallFile] = Counter()
        for file in best:
            times_listed[file] += 1
            readers.setdefault((file, times_listed[file]), []).append(builder)
    for (file, _), of_file in readers.items():
        for builder, part in zip(of_file, _read_file(file, [builder.options for builder in of_file]), strict=True):
            builder.include(part)
    return [_finished(builder, versions) for builder, versions in zip(builders, ranked, strict=True)]


def _finished(builder: CellBuilder, versions: Sequence[Version]) -> CellCalls:
    best, *others = versions
    with naming_faults(some_names((file.path for file in best), 3)):
        cell = builder.finish()
    for other in others:
        if not _agrees(other[0], cell, best[0], builder.options):
            raise ValueError(
                f"Duplicate cell name: {best[0].path} and {other[0].path} are named as one cell, but hold different "
                "calls. If these are two cells, pass a mapping from names to paths; if one, choose with a pattern or "
                "format=."
            )
        logger.debug("Read %s, and not %s, which has the same calls.", best[0].path, other[0].path)
    return cell


def shows_nome(file: CallFile, options: Options) -> bool | None:
    """What the file's first rows say of NOMe-seq, if they show the base before the cytosine."""
    with suppress(FileFault, OSError):  # they are named when the file is read
        head = Head.sniff(file.path)
        for layout in detect(head, file.path.name, options.format).layouts[:1]:
            place = layout.places.get("context")
            if place is not None and contexts.cytosine_place([row[place] for row in head.rows(50) if row[place:]]):
                reader = RowReader(file.name, file.context, layout, head, [options])
                with closing(line_blocks(file.path, _SAMPLE_BYTES)) as blocks:
                    list(reader.rows(islice(blocks, 1)))
                return reader.nome
    return None


def is_of_scalemethyl(file: CallFile, options: Options) -> bool:
    with suppress(FileFault):
        # This is asked of every file before any is read, so most must be ruled out at a glance.
        if rules_out(Head.sniff(file.path, _GLANCE_BYTES), _HEADLESS, options.format):
            return False
        return any(layout.headless for layout in detect(Head.sniff(file.path), file.path.name, options.format).layouts)
    return False


def _read_file(file: CallFile, wanted: Sequence[Options], *, sample: bool = False) -> list[CellBuilder]:
    """What the file holds of each context."""

    def opened() -> Iterable[bytes]:
        with closing(line_blocks(file.path, _SAMPLE_BYTES if sample else None)) as blocks:
            yield from islice(blocks, 1 if sample else None)

    with naming_faults(file.path), closing(opened()) as blocks:  # type: ignore[type-var]
        first = next(blocks, b"")  # type: ignore[call-overload]
        head = Head.of(first)
        found = detect(head, file.path.name, wanted[0].format)
        if not found.layouts:
            if next(blocks, None) or head.n_bytes_skipped < len(first):  # type: ignore[call-overload]
                raise FileFault(f"none of its first {head.n_skipped:,} lines has a position and counts.")
            return list(map(CellBuilder, wanted))
        unread = [chain([first], blocks)]
        faults: list[FileFault] = []
        for last in (False, True):
            readings = {}
            for layout in (layout for layout in found.layouts if (layout.tried == "last") == last):
                builders = list(map(CellBuilder, wanted))
                reader = RowReader(file.name, file.context, layout, head, wanted)
                try:
                    for rows in reader.rows(unread.pop() if unread else opened()):
                        _check_part(file, rows.chrom_names)
                        add_rows(builders, rows)
                except FileFault as fault:
                    if fault.line is None:
                        raise
                    faults.append(fault)
                else:
                    readings[layout.name] = builders
            if readings:
                return _only_reading(readings, found)
        raise max(faults, key=lambda fault: fault.line or 0)


def _check_part(file: CallFile, chrom_names: Sequence[str]) -> None:
    if file.chromosome and (others := [name for name in chrom_names if canonical(name) != file.chromosome]):
        raise FileFault(
            f"by its name and first rows it is one chromosome of the cell {file.name.cell!r}, but it also has calls on "
            f"{some_names(others)}. If each file is a cell, pass a mapping from names to paths."
        )


def _only_reading(readings: dict[str, list[CellBuilder]], found: Detection) -> list[CellBuilder]:
    def parts(builders: list[CellBuilder]) -> list[CellCalls]:
        return [part for builder in builders for part in builder.parts]

    # A layout that finds no read in any row, where another does, took the wrong columns for counts.
    readings = {name: x for name, x in readings.items() if any(len(part.positions) for part in parts(x))} or readings
    first, *others = [readings[name] for name in found.likely if name in readings] or readings.values()
    for other in others:
        pairs = zip(parts(first), parts(other), strict=True)
        if not all(np.array_equal(a.positions, b.positions) and np.array_equal(a.codes, b.codes) for a, b in pairs):
            columns = {layout.name: ", ".join(layout.roles) for layout in found.layouts}
            choices = " or ".join(f"format={n!r}" + ("" if "," in n else f" ({columns[n]})") for n in readings)
            raise FileFault(f"it can be read in {len(readings)} ways that give different calls. Choose {choices}.")
    return first


def _traits(file: CallFile, options: Options) -> tuple[set[str], bool, int]:
    """The roles of a file's columns, whether its strands are merged, and its format's place in the table."""
    try:
        head = Head.sniff(file.path)
        layout, *_ = detect(head, file.path.name, options.format).layouts
    except ValueError:  # faulty, or empty
        return set(), False, len(FORMATS)
    row, places = head.rows(1)[0], layout.places
    spans_both = (
        "start" in places and "end" in places and number(row[places["end"]]) - number(row[places["start"]]) == 2
    )
    return set(places), layout.strands_merged or spans_both, (*FORMATS, layout).index(layout)


def _rank(version: Version, options: Options) -> tuple[object, ...]:
    """The version that leaves the least in doubt comes first."""
    file = max(version, key=lambda file: file.path.stat().st_size)
    roles, merged, place = _traits(file, options)
    return (
        not roles & {"methylated", "coverage"},
        not file.name.says_nome,
        merged and not options.merge_strands,
        options.merge_strands and not merged and not roles & {"strand", "base"},
        "context" not in roles and (2 if file.context == contexts.MIXED else 1 if file.context else 1.5),
        place,
        -sum(file.path.stat().st_size for file in version),
    )


def _agrees(twin: CallFile, cell: CellCalls, read: CallFile, options: Options) -> bool:
    """Whether the first calls of a file that is not read are those of the cell."""
    try:
        sample = CellCalls.join(_read_file(twin, [options], sample=True)[0].parts)
    except ValueError:  # it has no counts, say, or no strands to merge: nothing is lost with it
        return True
    if not len(sample.codes) or not len(cell.codes):
        return not len(sample.codes)
    genome = Genome.of([*cell.chroms, *sample.chroms])
    keys, theirs = cell.keys(genome), sample.keys(genome)
    places = np.searchsorted(keys, theirs).clip(max=len(keys) - 1)
    # The counts of one mate, or of one strand, are not those of their sum.
    if twin.mate or read.mate or _traits(twin, options)[1] != _traits(read, options)[1]:
        same = (np.abs(keys[places] - theirs) <= 1) | (theirs - keys[places - 1] == 1)
    else:
        # Nothing in a row of ALLC or MethPipe says that the strands were merged.
        both = _counts_at(theirs, keys, cell.codes) + _counts_at(theirs + 1, keys, cell.codes)
        same = (keys[places] == theirs) & (cell.codes[places] == sample.codes)
        same |= (both == decode(sample.codes)).all(axis=0)
    n_comparable = len(theirs)
    if read.name.says_nome or slots.MEAN_METHYLATION_CH in cell.metrics or holds_all_cytosines(sample):
        # The twin may hold contexts that the cell was picked from.
        firsts, lasts = theirs[sample.bounds[:-1]], theirs[sample.bounds[1:] - 1]
        n_comparable = min(n_comparable, (np.searchsorted(keys, lasts, "right") - np.searchsorted(keys, firsts)).sum())
    return bool(same.sum() >= _AGREEMENT * n_comparable)


def _counts_at(wanted: np.ndarray, keys: np.ndarray, codes: np.ndarray) -> np.ndarray:
    places = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
    return np.array(decode(codes[places]), dtype=np.int64) * (keys[places] == wanted)
