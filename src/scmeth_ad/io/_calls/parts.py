"""Whether each cell has all the files that the other cells have."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence

from ..._genome.chromosomes import some_names
from ..._support.log import warn
from .grouping import CallFile, Version

_HALVES_OF_CH = {"CHG", "CHH"}
_MATE_OR_REPLICATE = re.compile(r"(.+[._-]R)(\d+)((?:[._-].*)?)")
_OF_BOTH_MATES = re.compile(r"_pe(?![^._-])|_val_[12]")
_MOST_PARTS_NAMED = 5


def fullest(versions: Sequence[Version], context: str) -> list[Version]:
    """A cell's versions, less those that lack a part which another has."""
    parts = [_parts(version, context) for version in versions]
    halves = [_halves(version) if context == "CH" else set() for version in versions]
    return [
        version
        for version, own, own_halves in zip(versions, parts, halves, strict=True)
        if not any(own_halves < other for other in halves)
        and not any(own and own < other and own_halves <= more for other, more in zip(parts, halves, strict=True))
    ]


def check_parts(cells: Mapping[str, Sequence[Version]], context: str) -> None:
    """Stop at a missing context, which biases a cell's level. Warn of other parts, which may have had no reads."""
    if context == "CH":
        _require_halves({name: _halves(versions[0]) for name, versions in cells.items()})
    # Cells are compared with those that are split in the same way.
    alike: dict[tuple[bool, ...], dict[str, set[tuple[str, ...]]]] = defaultdict(dict)
    for name, versions in cells.items():
        if parts := _parts(versions[0], context):
            alike[tuple(map(any, zip(*parts, strict=True)))][name] = parts
    lacking: dict[str, list[str]] = defaultdict(list)
    for group in alike.values():
        for part in sorted(set().union(*group.values())):
            lacking[" ".join(filter(None, part))] += [name for name, own in group.items() if part not in own]
    # A part that few cells lack is the likeliest to be lost.
    if gaps := sorted(filter(lacking.get, lacking), key=lambda part: len(lacking[part])):
        listed = "; ".join(f"{part} of {some_names(lacking[part], 5)}" for part in gaps[:_MOST_PARTS_NAMED])
        more = f"; and {len(gaps) - _MOST_PARTS_NAMED:,} more parts" * (len(gaps) > _MOST_PARTS_NAMED)
        warn(
            f"Some cells lack a file that others have: {listed}{more}. They are read without it. That is right if the "
            "part had no reads, as chrY may; otherwise restore the file."
        )


def warn_of_possible_mates(cells: Sequence[tuple[str, Sequence[Version]]]) -> None:
    """R1 and R2 name mates as well as replicates. An R3, or a sign that a file holds both mates, settles it."""
    families: dict[tuple[str, str], dict[str, CallFile]] = defaultdict(dict)
    for name, ((file, *_), *_) in cells:
        if not file.mate and not _OF_BOTH_MATES.search(name) and (found := _MATE_OR_REPLICATE.fullmatch(name)):
            families[found[1], found[3]][found[2]] = file
    pairs = {key: files for key, files in families.items() if files.keys() >= {"1", "2"}}
    if pairs and all(len(files) == 2 for files in pairs.values()):
        (before, _), files = next(iter(pairs.items()))
        example = {before[:-2]: [str(files[mate].path) for mate in "12"]}
        warn(
            f"{2 * len(pairs):,} cells have names that differ only in R1 and R2. They may be replicates, so they are "
            "kept apart. If they are the two mates of one cell, join them with a mapping, as in "
            f"scm.io.read({example}), or rename R1 to R1_val_1 and R2 to R2_val_2."
        )


def _halves(version: Version) -> set[str]:
    found = {str(file.context) for file in version}
    return found if found <= _HALVES_OF_CH else _HALVES_OF_CH


def _require_halves(halves: Mapping[str, set[str]]) -> None:
    for half in sorted(set().union(*halves.values())):
        if names := [name for name, own in halves.items() if half not in own]:
            (other,) = _HALVES_OF_CH - {half}
            raise ValueError(
                f"There is no {half} file for {some_names(names)}, though other cells have {half} calls. CHG and CHH "
                "differ in methylation, so one alone would bias a cell's CH level. Restore the file, leave the cell "
                f"out, or read context={other!r}."
            )


def _parts(version: Version, context: str) -> set[tuple[str, ...]]:
    """The words for what each file holds; none if the cell is not split by chromosome, strand or mate."""
    parts: set[tuple[str, ...]] = set()
    for file in version:
        words = {"chromosome": file.named_chromosome, "strand": file.name.strand, "mate": file.mate}
        if any(words.values()):
            half = str(file.context) if context == "CH" and file.context in _HALVES_OF_CH else ""
            parts.add((half, *(word and f"{kind} {word}" for kind, word in words.items())))
    return parts
