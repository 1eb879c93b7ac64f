"""A table about the cells, joined to `.obs` by name."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np
import pandas as pd
from anndata import AnnData

from ..._data import slots
from ..._data.record import settings, writable
from ..._genome.chromosomes import some_names
from ..._support.files import FilePath
from ..._support.log import warn
from .._text.tables import SEPARATORS, read_lines, split_rows
from .values import typed

_MEASURED = (slots.N_SITES, slots.N_METHYLATED, slots.N_UNMETHYLATED, slots.MEAN_METHYLATION)
_NAME_HEADINGS = ("cell", "cellid", "cellname", "barcode", "sample", "sampleid", "obsnames", "file", "filename", "path")
_SNIFFED_LINES = 200
_AFFIXES = re.compile(
    r"[._](?:deduplicated|bismark(?:_bt2|_hisat2|_mm2)?(?:_pe|_se)?|(?:R?1_)?val_1|trimmed|f(?:ast)?q(?:\.gz)?"
    r"|cytosine_report|[ACGTHN]{2,4}-(?:Both|Merge|Split|Watson|Crick)|mergecg|cpg|chg|chh|pileup)$|^allc_"
)
"""What trimmers, aligners and callers add to a sample's name."""


def add_sample_sheet(
    adata: AnnData, sheet: FilePath | pd.DataFrame, *, cell_column: str | None = None, copy: bool = False
) -> AnnData | None:
    """Add the columns of a table with one row for each cell to `.obs`.

    Rows are matched to cells by name, never by position. Rows of other cells are passed over. Cells without a row
    get missing values, and a warning.

    Parameters
    ----------
    adata
        The cells.
    sheet
        A CSV or TSV file with a header, in UTF-8; or a DataFrame.
    cell_column
        The column that holds the cells' names, or the names or paths of their files. By default it is the column
        that names the most cells, which may be a DataFrame's index.
    copy
        Return a new AnnData, and leave `adata` as it is.

    Returns
    -------
    Writes every other column to `.obs`, in place of any with the same name, except `n_sites` and the other totals of
    the calls. Columns of numbers become numbers, unless one has a leading zero, as in `007`; text becomes
    categorical. A `/` in a heading becomes `_`, because an h5ad file cannot hold it.

    Examples
    --------
    >>> import pandas as pd
    >>> adata = scm.datasets.simulate()
    >>> scm.io.add_sample_sheet(adata, pd.DataFrame({"file": adata.obs_names + ".cov.gz", "donor": "d1"}))
    >>> adata.obs["donor"].cat.categories.tolist()
    ['d1']
    """
    settings(adata)
    cells = _CellFinder(adata.obs_names)
    if isinstance(sheet, pd.DataFrame):
        origin, table = "The sample sheet", sheet.rename(columns=str).reset_index(drop=True)
        table.insert(0, str(sheet.index.name or ""), sheet.index.to_flat_index(), allow_duplicates=True)
        if isinstance(sheet.index, pd.RangeIndex) or sheet.index.name in sheet.columns:
            table = table.iloc[:, 1:]
    else:
        origin, table = str(sheet), _read_sheet(sheet, cells)
    table.columns = [name.strip().replace("/", "_") for name in table.columns]
    named = table.columns[table.columns != ""]
    if named.has_duplicates:
        raise ValueError(f"{origin} has two columns named {named[named.duplicated()][0]!r}. Rename one.")
    key, names = _cell_names(table, cells, cell_column, origin)
    kept = [place for place, name in enumerate(table.columns) if place != key and name not in ("", "_index")]
    table = table.iloc[:, kept]
    if measured := [name for name in _MEASURED if name in table and name in adata.obs]:
        warn(f"{origin} has {some_names(measured)}, which were measured from the calls. The measured values stay.")
        table = table.drop(columns=measured)
    table = _one_row_each(table, names, origin)
    if len(unlisted := adata.obs_names.difference(table.index, sort=False)):
        warn(f"{origin} has no row for {len(unlisted):,} cells ({some_names(unlisted)}). Their values are missing.")
    given = (table[name] if isinstance(sheet, pd.DataFrame) else typed(table[name], origin) for name in table)
    columns = {values.name: _storable(values.infer_objects(), adata.obs_names) for values in given}
    result = writable(adata, copy=copy)
    result.obs = result.obs.assign(**columns)
    if result.obs.index.name in columns:
        result.obs.index.name = None
    return result if copy else None


class _CellFinder:
    """Finds the cell that a name, a file name or a path means."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names
        self._known = {_composed(name): name for name in names} | {name: name for name in names}
        cells_of: dict[str, set[str]] = {}
        for spelling, name in self._known.items():
            for sample in _sample_names(spelling):
                cells_of.setdefault(sample, set()).add(name)
        self._known = {sample: cells.pop() for sample, cells in cells_of.items() if len(cells) == 1} | self._known

    def find(self, text: str) -> str | None:
        if text in self._known:
            return self._known[text]
        *folders, file = re.split(r"[/\\]", text)
        # The longest name wins, so that `a.1.cov` is the cell `a.1` even if there is a cell `a`.
        # A suffix starts with a letter; else the row of a cell `a.2` that was filtered out would pass for `a`.
        suffixes = re.finditer(r"\.(?=[A-Za-z])|_(?=allc|CpG|bismark)", file) if "." in file else ()
        stems = [file, *(file[: match.start()] for match in reversed(list(suffixes)))]
        folder = folders[-1] if folders else ""
        options = (n for s in stems for n in (f"{folder}/{s}", f"{folder}_{s}", s, s.removeprefix("allc_")))
        return next((self._known[name] for name in options if name in self._known), None)


def _sample_names(name: str) -> set[str]:
    """The name less more and more of its affixes."""
    found = set()
    while (shorter := _AFFIXES.sub("", name, count=1)) not in ("", name):
        found.add(name := shorter)
    return found


def _composed(text: str) -> str:
    """With each accent and its letter as one character. In file names on macOS they are two."""
    return unicodedata.normalize("NFC", text)


def _heads_names(heading: str) -> bool:
    return re.sub("[^a-z]", "", heading.lower()) in _NAME_HEADINGS


def _read_sheet(path: FilePath, cells: _CellFinder) -> pd.DataFrame:
    """The rows as text, below the header."""
    lines = ["" if line.startswith("sep=") else _composed(line) for line in read_lines(path)]
    try:
        separator = max(SEPARATORS, key=lambda sep: _fit(lines[:_SNIFFED_LINES], sep, cells))
        rows = list(split_rows(lines, separator))
    except ValueError as error:
        raise ValueError(f"{path}, {error}") from None
    widths = [len(fields) - next(n for n, field in enumerate(reversed(fields)) if field) for _, fields in rows]
    first_cell = next((n for n, (_, fields) in enumerate(rows) if any(map(cells.find, fields))), len(rows))
    if len(rows) < 2 or not first_cell:
        raise ValueError(f"{path} needs a header that names its columns, and below it one row for each cell.")
    top = _header_row([fields for _, fields in rows[:first_cell]])
    header, body = rows[top][1], rows[top + 1 :]
    if body and all(len(fields) == len(header) + 1 for _, fields in body) and max(widths[top + 1 :]) > len(header):
        header = ["", *header]  # as R writes row names
    for (number, fields), width in zip(body, widths[top + 1 :], strict=True):
        if width > len(header) or any("\n" in field and field.count(separator) >= len(header) - 1 for field in fields):
            raise ValueError(
                f"{path}, line {number}: the row does not fit the header's {len(header)} columns. "
                f"Put values that hold {separator!r} between quotes, and close every quote."
            )
    padded = [(fields + [""] * len(header))[: len(header)] for _, fields in body]
    return pd.DataFrame(padded, columns=[header[0].lstrip("# "), *header[1:]], dtype=object)


def _header_row(rows: list[list[str]]) -> int:
    """Which of the rows above the first known cell is the header. Before it are titles, and after it other cells."""
    filled = [sum(map(bool, fields)) for fields in rows]
    # A title has fewer entries than the header, which may leave the column of names without a heading.
    full = [n for n, count in enumerate(filled) if count >= max(filled) - (count > 1 or not rows[n][0])]
    plain = [n for n in full if not rows[n][0].startswith("#")]
    return next(iter([n for n in full if any(map(_heads_names, rows[n]))] or plain), full[-1])


def _fit(lines: list[str], separator: str, cells: _CellFinder) -> tuple[bool, int, float]:
    """How well a separator splits the lines: whether it frees cell names, and into how many rows of one width."""
    rows = [fields for _, fields in split_rows(lines, separator) if len(fields) > 1]
    others = SEPARATORS.replace(separator, "").strip(" ")
    frees_names = any(cells.find(field) and not set(field) & set(others) for fields in rows for field in fields)
    return (
        frees_names,
        int(np.bincount([len(fields) for fields in rows], minlength=1).max()),
        -SEPARATORS.index(separator),
    )


def _cell_names(
    table: pd.DataFrame, cells: _CellFinder, cell_column: str | None, origin: str
) -> tuple[int, list[str | None]]:
    """The place of the column that names the cells, and the cell of each row."""
    headings = list(table.columns)
    if cell_column is not None and cell_column not in headings:
        raise KeyError(f"{origin} has no column {cell_column!r}. It has: {some_names(headings, 30)}.")
    places = range(len(headings)) if cell_column is None else [headings.index(cell_column)]
    found = {place: _find_all(table.iloc[:, place], cells) for place in places}
    n_found = {place: len(set(names) - {None}) for place, names in found.items()}
    if not any(n_found.values()):
        listed = some_names(table.iloc[:, places[0]], 5) if places else "none"
        raise ValueError(
            f"{origin} names none of the cells. It lists {listed}; the cells are {some_names(cells.names, 5)}."
        )
    best = [place for place in places if n_found[place] == max(n_found.values())]
    best = [p for p in best if _heads_names(headings[p])] or best
    if any(found[place] != found[best[0]] for place in best):
        raise ValueError(
            f"{origin} has several columns that could name the cells: {some_names(repr(headings[p]) for p in best)}. "
            "Choose one with cell_column=."
        )
    return best[0], found[best[0]]


def _find_all(values: pd.Series, cells: _CellFinder) -> list[str | None]:
    codes, distinct = pd.factorize(values.astype(str).str.strip())
    texts = list(distinct)
    found = [cells.find(text) for text in texts]
    # Where a cell is listed under its own name, a longer name that begins with it is another cell.
    exact = {name for name, text in zip(found, texts, strict=True) if name == text}
    found = [None if name in exact and name != text else name for name, text in zip(found, texts, strict=True)]
    return [found[code] if code >= 0 else None for code in codes]


def _one_row_each(table: pd.DataFrame, names: list[str | None], origin: str) -> pd.DataFrame:
    table = table.set_axis(pd.Index(names, dtype=object))
    table = table[table.index.notna()]
    if table.index.has_duplicates:
        table = table[~table.astype(str).reset_index(names="/").duplicated().to_numpy()]
    if table.index.has_duplicates:
        twice = some_names(table.index[table.index.duplicated()].unique())
        raise ValueError(f"{origin} has rows that differ for the same cell: {twice}. Keep one for each.")
    return table


def _storable(values: pd.Series, cells: pd.Index) -> object:
    """The values in the cells' order, in a type that an h5ad file holds."""
    if isinstance(values.dtype, pd.CategoricalDtype) and values.cat.categories.inferred_type in ("string", "integer"):
        return values.reindex(cells).cat.remove_unused_categories().array
    if values.dtype.kind in "biuf":
        whole = values.dtype.kind == "f" or (cells.isin(values.index).all() and values.notna().all())
        if not whole:
            return values.convert_dtypes().reindex(cells).array
        return values.reindex(cells).to_numpy(dtype=getattr(values.dtype, "numpy_dtype", values.dtype))
    texts = values.dropna().astype(str).reindex(cells)
    return pd.Categorical(texts) if texts.notna().any() else np.full(len(cells), np.nan)
