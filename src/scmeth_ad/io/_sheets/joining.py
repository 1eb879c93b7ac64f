"""A table about the cells, joined to `.obs` by name."""

import numpy as np
import pandas as pd
from anndata import AnnData

from ..._data import slots
from ..._data.record import settings, writable
from ..._genome.chromosomes import some_names
from ..._support.docstrings import documented
from ..._support.files import FilePath
from ..._support.log import warn
from .finding import CellFinder, heading_rank
from .reading import read_sheet
from .values import typed

_MEASURED = (slots.N_SITES, slots.N_METHYLATED, slots.N_UNMETHYLATED, slots.MEAN_METHYLATION)


@documented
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
        A CSV or TSV file, or a DataFrame. Without a header, a single other column is called `group`, and several
        are called `column_2`, `column_3` and so on.
    cell_column
        The column that holds the cells' names, their GEO accessions, or their files. By default it is the column
        that names the most cells, which may be a DataFrame's index.
    $copy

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
    cells = CellFinder(adata.obs_names)
    if isinstance(sheet, pd.DataFrame):
        origin, table = "The sample sheet", sheet.rename(columns=str).reset_index(drop=True)
        table.insert(0, str(sheet.index.name or ""), sheet.index.to_flat_index(), allow_duplicates=True)
        if isinstance(sheet.index, pd.RangeIndex) or sheet.index.name in sheet.columns:
            table = table.iloc[:, 1:]
    else:
        origin, table = str(sheet), read_sheet(sheet, cells)
    table.columns = [name.strip().replace("/", "_") for name in table.columns]
    named = table.columns[table.columns != ""]
    if named.has_duplicates:
        raise ValueError(f"{origin} has two columns named {named[named.duplicated()][0]!r}. Rename one.")
    key, names = _cell_names(table, cells, cell_column, origin)
    unused = table.iloc[[name is None for name in names], key].dropna().astype(str).str.strip()
    kept = [place for place, name in enumerate(table.columns) if place != key and name not in ("", "_index")]
    table = table.iloc[:, kept]
    if measured := [name for name in _MEASURED if name in table and name in adata.obs]:
        warn(f"{origin} has {some_names(measured)}, which were measured from the calls. The measured values stay.")
        table = table.drop(columns=measured)
    table = _one_row_each(table, names, origin)
    if len(unlisted := adata.obs_names.difference(table.index, sort=False)):
        fault = f"{origin} has no row for {len(unlisted):,} cells ({some_names(unlisted)}). Their values are missing."
        if len(unused := unused[unused != ""]):
            fault += f" {len(unused):,} of its rows name no cell ({some_names(unused)}). Check the spelling."
        warn(fault)
    given = (table[name] if isinstance(sheet, pd.DataFrame) else typed(table[name], origin) for name in table)
    columns = {values.name: _storable(values.infer_objects(), adata.obs_names) for values in given}
    result = writable(adata, copy=copy)
    result.obs = result.obs.assign(**columns)
    if result.obs.index.name in columns:
        result.obs.index.name = None
    return result if copy else None


def _cell_names(
    table: pd.DataFrame, cells: CellFinder, cell_column: str | None, origin: str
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
    best = sorted((p for p in best if heading_rank(headings[p])), key=lambda p: -heading_rank(headings[p])) or best
    if any(found[place] != found[best[0]] for place in best):
        raise ValueError(
            f"{origin} has several columns that could name the cells: {some_names(repr(headings[p]) for p in best)}. "
            "Choose one with cell_column=."
        )
    return best[0], found[best[0]]


def _find_all(values: pd.Series, cells: CellFinder) -> list[str | None]:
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
