"""Blocks of lines into checked columns: the one parser of all text formats.

A clean block is parsed straight into numbers. Any other is taken apart line by line, which reads what can be read
(`1e+05`, padding, comments, empty rows) and finds the line and cause of what cannot.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from ..._support.forks import check_not_forked
from .._text import COMMENT, MISSING, SUM_ROWS, WHITESPACE, FileFault, decimals, split_fields, whole_numbers
from .checks import Check, row_checks, whole_number_checks
from .formats import RATES, WHOLE_NUMBERS, Format
from .head import Head

_SHAPE_LINES = 15
_MISSING = [".", *map(str.lower, MISSING)]
_RUNS = pl.first().rle()
_AS_WRITTEN = pl.QueryOptFlags.none()
"""A query of one step needs no planning, nor the streaming engine. They add a third to the time of a small file."""


@dataclass(frozen=True)
class Labels:
    """A column of text, as its distinct values and the number of each row's."""

    names: list[str]
    index: np.ndarray

    @classmethod
    def of(cls, column: pl.Series) -> "Labels":
        if isinstance(column.dtype, pl.Categorical):
            index = column.to_physical().to_numpy()
            return cls(column.dtype.categories.to_series().to_list()[: int(index.max()) + 1], index)
        # Equal values come in long runs, and comparing neighbours is far cheaper than hashing each.
        runs = column.to_frame().lazy().select(_RUNS).collect(engine="in-memory", optimizations=_AS_WRITTEN)
        lengths, values = runs.to_series().struct.unnest()
        if len(values) > 1000:
            distinct = cls.of(values.cast(_new_categorical()))
            return cls(distinct.names, distinct.index.repeat(lengths.to_numpy()))
        numbers: dict[str, int] = {}
        index = np.array([numbers.setdefault(name, len(numbers)) for name in values.to_list()], dtype=np.uint32)
        return cls(list(numbers), index.repeat(lengths.to_numpy()))

    def map(self, values: Iterable[object], dtype: type) -> np.ndarray:
        """For each row, the one of `values` that stands for its name."""
        return np.array(list(values), dtype=dtype).take(self.index)


def _new_categorical() -> pl.Categorical:
    return pl.Categorical(pl.Categories.random())


@dataclass(frozen=True)
class Table:
    """Columns by role: uint32 positions and counts, float32 rates, and labels."""

    numbers: dict[str, np.ndarray]
    labels: dict[str, Labels]


class Parser:
    """Reads one file's blocks in one layout. Of the label columns, only `chrom` and `label_roles` are kept."""

    def __init__(self, layout: Format, head: Head, label_roles: Iterable[str]) -> None:
        check_not_forked()
        self.layout, self.head = layout, head
        self.label_roles = ["chrom", *(role for role in label_roles if role in layout.places)]
        self.number_roles = [role for role in layout.places if role in (*WHOLE_NUMBERS, *RATES)]
        lines = head.first_lines(_SHAPE_LINES)
        self.quote = '"' if any('"' in line for line in lines) else None
        self.separator = "\t" if head.separator == WHITESPACE else head.separator
        # With a mark at the end, empty last columns count.
        lengths = sorted(len(split_fields(f"{line}{head.separator}$", head.separator)) - 1 for line in lines)
        self.n_columns = max(len(layout.roles), lengths[(len(lengths) - 1) // 2])

    def tables(self, blocks: Iterable[bytes]) -> Iterator[Table]:
        """The rows of the file's blocks, from its first on."""
        n_lines, start = self.head.n_skipped, self.head.n_bytes_skipped
        for whole in blocks:
            block, start = whole[start:], max(0, start - len(whole))
            if not block:
                continue
            if (table := self._parse_clean(block)) is not None:
                n_lines += len(table.labels["chrom"].index)
                yield table
                continue
            lines = pl.Series([block.decode(errors="replace").removesuffix("\n")]).str.split("\n")[0]
            if (table := self._parse_lines(lines, n_lines + 1)) is not None:
                yield table
            n_lines += len(lines)

    def _parse_clean(self, block: bytes) -> Table | None:
        places = self.layout.places
        # Unused columns are parsed too: only then does polars notice two rows that ran together.
        types: list[pl.DataType | type[pl.DataType]] = [pl.String] * self.n_columns
        for role in self.number_roles:
            types[places[role]] = pl.Float32 if role in RATES else pl.UInt32
        for role in self.label_roles[1:]:
            types[places[role]] = _new_categorical()
        try:
            query = pl.scan_csv(
                block.replace(b" ", b"\t") if self.head.separator == WHITESPACE else block,
                has_header=False,
                separator=self.separator,
                quote_char=self.quote,
                schema={str(place): dtype for place, dtype in enumerate(types)},
            )
            columns = query.collect(engine="in-memory", optimizations=_AS_WRITTEN).get_columns()
        except (pl.exceptions.PolarsError, OSError):
            return None
        if not len(columns[0]) or any(columns[n].null_count() for n in (*places.values(), len(self.layout.roles) - 1)):
            return None
        table = Table(
            {role: columns[places[role]].to_numpy() for role in self.number_roles},
            {role: Labels.of(columns[places[role]]) for role in self.label_roles},
        )
        chroms = table.labels["chrom"].names
        if any(not name.isprintable() or name != name.strip(' "#') or "\t" in name or not name for name in chroms):
            return None
        return None if any(bad.any() for bad, _ in self._checks(table)) else table

    def _checks(self, table: Table) -> Iterator[Check]:
        with np.errstate(all="ignore"):
            checks = list(row_checks(self.layout, table.numbers))
        yield from checks
        chroms = table.labels["chrom"]
        if any(sums := [name.lower() in SUM_ROWS for name in chroms.names]):
            yield chroms.map(sums, bool), "a row of sums is no site"
        for role in self.label_roles[1:]:
            labels = table.labels[role]
            if any(unknown := [not self.layout.labels[role].fullmatch(name) for name in labels.names]):
                yield labels.map(unknown, bool), f"the {role} is not one that this format has"

    def _split(self, lines: pl.Expr) -> pl.Expr:
        """Fields, each with the separator after it, which between quotes is text."""
        return (lines + self.separator).str.extract_all(rf'(?:"[^"]*"|[^{self.separator}])*[{self.separator}]')

    def _parse_lines(self, lines: pl.Series, first_line: int) -> Table | None:
        line, fields = pl.col("line"), pl.col("fields")
        tidy = line.str.replace_all("[\ufeff\r\x1a]", "")
        if self.head.separator == WHITESPACE:
            tidy = tidy.str.strip_chars().str.replace_all(r"\s+", "\t")
        headers = [text.strip("\r") for text in self.head.preamble.split("\n")]
        frame = (
            lines.to_frame("line")
            .with_row_index("number", first_line)
            .filter(~line.str.contains(COMMENT), ~line.str.strip_chars("\ufeff\r").is_in(headers))
            .with_columns(fields=tidy.str.replace(rf'(?:[{self.separator}\s]|"")+$', ""))
            .filter(fields != "")
            .with_columns(self._split(fields) if self.quote else fields.str.split(self.separator))
        )
        if frame.is_empty():
            return None
        texts = frame.select(
            fields.list.get(place, null_on_oob=True).str.strip_chars(f' \t"{self.separator}').fill_null("").alias(role)
            for role, place in self.layout.places.items()
        )
        lengths, n_needed = frame["fields"].list.len().to_numpy(), len(self.layout.roles)
        checks = [
            (lengths < n_needed, f"the row is too short: it needs {n_needed} columns"),
            (lengths > self.n_columns, f"the row has more than the {self.n_columns} columns of the others"),
            (texts["chrom"].str.contains(r"^$|[\x00-\x1f\ufffd]").to_numpy(), "the chromosome is missing or not text"),
        ]
        numbers = {}
        for role in self.number_roles:
            values = (decimals if role in RATES else whole_numbers)(texts[role])
            if role in RATES:
                given = ~texts[role].str.to_lowercase().is_in(_MISSING).to_numpy()
                checks.append((np.isnan(values) & given, f"the {role} is not a number"))
            else:
                checks += whole_number_checks(role, values)
            with np.errstate(all="ignore"):
                numbers[role] = values.astype(np.float32 if role in RATES else np.uint32)
        table = Table(numbers, {role: Labels.of(texts[role]) for role in self.label_roles})
        checks += self._checks(table)
        if failed := [(int(bad.argmax()), order) for order, (bad, _) in enumerate(checks) if bad.any()]:
            row, order = min(failed)
            shown = frame["line"][row].strip().replace("\t", " ")[:200]
            read_as = ": ".join(dict.fromkeys([self.layout.name, ",".join(self.layout.roles)]))
            raise FileFault(
                f"{checks[order][1]} in {shown!r} (read as {read_as}). "
                "Mend the row or, if the columns are others, list them with format=.",
                frame["number"][row],
            )
        return table
