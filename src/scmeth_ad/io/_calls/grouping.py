"""Which files make up a cell: its contexts, its chromosomes, strands or mates, and its formats."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice, takewhile
from pathlib import Path

from ..._genome.chromosomes import canonical, some_names
from ..._support.log import warn
from .._text import FileFault
from . import contexts
from .detection import detect
from .head import Head
from .names import CONTEXT_WORD, FileName, is_remapped, mate_marks, names_of_pairs
from .options import Options

_IF_MISNAMED = "If the names mislead, rename the files, or pass a list of all files and their columns as format=."
_LOOSE_WORDS = {"met": "CG", "acc": "GC", "c": contexts.MIXED, "allc": contexts.MIXED}
"""Words that are contexts only beside the same name with CpG."""
_CONTEXT = re.compile(rf"(?<![^._/-])(?:m?({CONTEXT_WORD}|Cp?[ACT])|met|acc|c|allC)(?![^._/-])")
_CHROMOSOME = re.compile(
    r"(?<![^._-])(?:(?i:chr)[A-Za-z\d]+|[A-Z]{2}_?\d{6,}\.\d+|(?i:scaffold|contig|LG)_?\d+"
    r"|[1-9]\d?[LR]?|[IVX]+|[YZW]|MT?)(?![^._-])"
)
_BISMARK_PART = re.compile(r"\.(chr.+?)(?:\.NOMe)?\.(?:CpG|CX|GpC)_report")


@dataclass(frozen=True)
class CallFile:
    """A file of calls. `name` lacks the words that, beside its neighbours' names, give its context, chromosome or mate.

    `chromosome` is that of its first rows, or "?" if it is empty, and `named_chromosome` that of its name.
    """

    path: Path
    name: FileName
    context: str | None
    chromosome: str | None = None
    named_chromosome: str = ""
    mate: str = ""

    @classmethod
    def of(cls, path: Path) -> "CallFile":
        name = FileName.of(path.name)
        return cls(path, name, name.context())

    @property
    def text(self) -> str:
        return self.name.prefix + self.name.cell + self.name.suffixes

    def without(self, start: int, stop: int) -> "CallFile":
        """With a word cut from the name. If no other is left, the folder names the cell."""
        before, after = self.text[: max(0, start - 1)], self.text[stop:]
        if not before:
            is_suffix = FileName.of(f"x{after}").cell == "x"
            before, after = (self.path.absolute().parent.name, after) if is_suffix else ("", after[1:])
        name = FileName.of(before + after)
        return replace(self, name=name, context=self.context or name.context())


Version = tuple[CallFile, ...]
"""The files that add up to a cell in one format."""


def of_wanted_context(given: Sequence[CallFile], options: Options, origin: object = None) -> list[CallFile]:
    """Leave out the files whose names give another context.

    `origin` is the folder or pattern. Without one the user listed the files, and a cell keeps at least one.
    """
    files = _with_contexts_of_siblings(given)
    kept = _of_context(files, options.context)
    if len(kept) == len(files) and options.context == "CG":
        return files
    if not kept and "," in options.format:
        return list(given)
    if not kept and origin is not None:
        found = sorted({str(file.context) for file in files})
        raise ValueError(
            f"By their names, the files in {origin} hold {some_names(found)} calls, not {options.context}. "
            f"Pass context={found[0]!r}. {_IF_MISNAMED}"
        )
    samples = {file.name.sample for file in kept}
    lost = [file for file in files if file.name.sample not in samples]
    if origin is None:
        return list(filter({*kept, *lost}.__contains__, files))
    samples = {file.name.sample for context in options.read_with for file in _of_context(files, context)}
    if lost := [file for file in lost if file.name.sample not in samples]:
        warn(
            f"Left out the cells {some_names(dict.fromkeys(file.name.cell for file in lost))} in {origin}: by their "
            f"names, their files ({some_names(file.path.name for file in lost)}) hold no {options.context} calls. "
            f"{_IF_MISNAMED}"
        )
    return kept


def _of_context(files: Sequence[CallFile], context: str) -> list[CallFile]:
    def wanted(file: CallFile) -> bool:
        if file.context in (None, contexts.MIXED):
            return True
        return contexts.belongs_to(file.context, context) or contexts.belongs_to(context, file.context)

    kept = list(filter(wanted, files))
    # Beside files that are named for a context other than CG, those with plain names are the CpG calls.
    return kept if context == "CG" else [file for file in kept if file.context] or kept


def _with_contexts_of_siblings(files: Sequence[CallFile]) -> list[CallFile]:
    """A word anywhere in a name or its folder is a context if two paths differ only in it, and one has CpG there."""
    words = []
    families: dict[object, set[str]] = defaultdict(set)
    for number, file in enumerate(files):
        folder = file.path.parent.name
        for word in _CONTEXT.finditer(text := f"{folder}/{file.text}"):
            context = contexts.context_of_motif(word[1]) if word[1] else _LOOSE_WORDS[word[0].lower()]
            families[file.path.parent.parent, text[: word.start()], text[word.end() :]].add(context)
            words.append((number, word, context, word.start() - len(folder) - 1))
    used = {context for found in families.values() if "CG" in found and len(found) > 1 for context in found}
    files = list(files)
    for number, word, context, start in reversed(words) if used else ():
        file = files[number]
        gave_it = file.context == context and word[0] in file.name.cell and not replace(file.name, cell="").context()
        if context in used and (file.context is None or gave_it):
            files[number] = replace(file.without(start, start + len(word[0])) if start >= 0 else file, context=context)
    return files


def group_into_cells(files: Sequence[CallFile], options: Options) -> Iterator[tuple[str, list[Version]]]:
    """Each cell's name and versions. The files of a cell lie in one folder."""
    cells: dict[tuple[Path, str, int], dict[object, list[CallFile]]] = {}
    times_listed: dict[Path, int] = defaultdict(int)
    for file in _with_mates(_with_chromosomes(files, options)):
        kind = re.sub("(?i)CH[GH]", "CH", file.name.kind) if options.context == "CH" else file.name.kind
        times_listed[file.path] += 1  # a file that is listed twice is refused as a duplicate
        versions = cells.setdefault((file.path.parent, file.name.cell, times_listed[file.path]), {})
        versions.setdefault((kind, bool(file.chromosome), bool(file.mate)), []).append(file)
    # Tools add to a sample's name. Under one ending, though, two names are two cells.
    samples: dict[object, list[Version]] = {}
    for key, of_cell in cells.items():
        found = [tuple(parts) for parts in of_cell.values()]
        sample = (key[0], found[0][0].name.sample, key[2], "sample")
        endings = {version[0].name.ending for version in samples.get(sample, ())}
        samples.setdefault(key if endings & {v[0].name.ending for v in found} else sample, []).extend(found)
    for found in samples.values():
        yield min((version[0].name.cell for version in found), key=len), found


def _with_mates(files: Sequence[CallFile]) -> list[CallFile]:
    """A mark gives a mate if two names differ only in it. Then it does so in like names that have no partner.

    Mates that were mapped again alone need no partner, and are joined by the file of the pairs that did map.
    """
    marks = [list(mate_marks(file.name.cell)) for file in files]
    mates: dict[tuple[Path, int, str, str], set[str]] = defaultdict(set)
    for file, own in zip(files, marks, strict=True):
        for kind, mate, before, after in own:
            mates[file.path.parent, kind, before, after].add(mate)
    paired = {(kind, after) for (_, kind, _, after), found in mates.items() if len(found) == 2}

    def as_mate(file: CallFile, own: list[tuple[int, str, str, str]]) -> CallFile:
        fitting = [
            (-len(mates[file.path.parent, kind, before, after]), kind, mate, before + after)
            for kind, mate, before, after in own
            if before and (kind, after) in paired
        ]
        if not fitting and is_remapped(file.name.cell):
            fitting = [(len(before + after), kind, mate, before + after) for kind, mate, before, after in own if before]
        if not fitting:
            return file
        *_, mate, cell = min(fitting)
        return replace(file, name=replace(file.name, cell=cell), mate=mate)

    mated = list(map(as_mate, files, marks))
    remapped = {(file.path.parent, file.name.cell) for file in mated if is_remapped(file.path.name)}
    for number, file in enumerate(files):
        if cells := [cell for cell in names_of_pairs(file.name.cell) if (file.path.parent, cell) in remapped]:
            mated[number] = replace(file, name=replace(file.name, cell=cells[0]), mate="pairs")
    return mated


def _with_chromosomes(files: Sequence[CallFile], options: Options) -> list[CallFile]:
    """A word is a chromosome if names differ only in it, and each of those files starts on the chromosome it names."""
    families: dict[tuple[Path, str, str], list[int]] = defaultdict(list)
    for number, file in enumerate(files):
        bismark = _BISMARK_PART.search(file.text)
        for start, stop in [bismark.span(1)] if bismark else [word.span() for word in _CHROMOSOME.finditer(file.text)]:
            families[file.path.parent, file.text[:start], file.text[stop:]].append(number)
    parts: dict[int, CallFile] = {}

    def as_part(number: int, before: str, after: str) -> CallFile | None:
        file = files[number]
        stop = len(file.text) - len(after)
        word, found = canonical(file.text[len(before) : stop]), _first_chromosomes(file.path, options)
        if len(found) > 1 or not found <= {word, canonical(word)}:  # Bismark puts chr before chr1
            return None
        return replace(
            file.without(len(before), stop), chromosome=min(found, default=""), named_chromosome=canonical(word)
        )

    def take(key: tuple[Path, str, str], numbers: Sequence[int]) -> bool:
        found = list(takewhile(bool, (as_part(number, *key[1:]) for number in numbers)))
        filled = sum(bool(part and part.chromosome) for part in found)
        if len(found) < len(numbers) or parts.keys() & set(numbers) or filled < min(2, len(numbers)):
            return False
        parts.update({n: replace(p, chromosome=p.chromosome or "?") for n, p in zip(numbers, found, strict=True) if p})
        return True

    def is_evident(numbers: list[int]) -> bool:
        return len(numbers) > 1 or bool(_BISMARK_PART.search(files[numbers[0]].text))

    split = [key for key, numbers in families.items() if is_evident(numbers) and take(key, numbers)]
    # Scaffolds have any name, and a failed well may have one chromosome.
    ordered = sorted((file.path.parent, file.text, number) for number, file in enumerate(files)) if split else []
    for folder, before, after in split:
        for other_folder, text, number in islice(ordered, bisect_left(ordered, (folder, before)), None):
            if other_folder != folder or not text.startswith(before):
                break
            if number not in parts and text[len(before) :].endswith(after):
                take((folder, before, after), [number])
    endings = {after for _, _, after in split}
    for key, numbers in families.items():
        if key[2] in endings and len(numbers) == 1 and numbers[0] not in parts:
            take(key, numbers)
    return [parts.get(number, file) for number, file in enumerate(files)]


def _first_chromosomes(path: Path, options: Options) -> set[str]:
    """Those of the first rows: none if the file is empty, and one that no name has if it is no table of calls."""
    with suppress(FileFault, OSError):
        head = Head.sniff(path)
        layouts = detect(head, path.name, options.format).layouts
        return {
            canonical(row[x.places["chrom"]]) for x in layouts[:1] for row in head.rows(100) if row[len(x.roles) - 1 :]
        }
    return {"/"}
