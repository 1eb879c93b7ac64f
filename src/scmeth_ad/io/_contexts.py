"""Reading several contexts of the same cells in one pass."""

from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
from anndata import AnnData

from .._calls.cell import CellCalls, CellSource
from .._calls.store.manifest import is_store, store_path
from .._genome.chromosomes import Names, listed_names, some_names
from .._support.files import FilePath
from ._calls.contexts import NOME_LABELS, normal_context
from ._calls.formats import METHSCAN_FORMATS, normal_format
from ._calls.sources import Paths, repeatable
from ._read import Listing, list_cells, read_listings
from ._regions import read_regions


def read_contexts(
    paths: Paths,
    contexts: Iterable[str] = ("CG", "CH"),
    store: FilePath | None = None,
    *,
    format: str | Sequence[str] = "auto",
    merge_strands: bool = False,
    reference: FilePath | None = None,
    chroms: Names | None = None,
    exclude_chroms: Names | None = None,
    blacklist: FilePath | pd.DataFrame | None = None,
    spike_ins: Names | None = None,
    modification: str = "5mC",
    nome: bool | None = None,
    sample_sheet: FilePath | pd.DataFrame | None = None,
    n_jobs: int | None = None,
    progress: bool = True,
) -> dict[str, AnnData]:
    r"""Read several cytosine contexts of the same cells, in one pass over their files.

    A cell's contexts may lie in one file, as in ALLC, or in one file each, as in `a.CpG.cov` and `a.GpC.cov`.

    Parameters
    ----------
    paths
        As for :func:`~scmeth_ad.io.read`.
    contexts
        Any of `"CG"`, `"CH"`, `"CHG"`, `"CHH"` and `"GC"`. With `"GC"` the files are of NOMe-seq, so the other
        contexts leave out the cytosines after a G.
    store
        A folder that keeps the calls on disk, with a store for each context inside, such as `calls.zarr/CG`. Cells
        that a store already has are not read again.
    merge_strands, reference
        As for :func:`~scmeth_ad.io.read`. They apply to `"CG"` alone.
    format, chroms, exclude_chroms, blacklist, spike_ins, modification, nome, sample_sheet, n_jobs, progress
        As for :func:`~scmeth_ad.io.read`.

    Returns
    -------
    For each context, under the name that was given, the AnnData that :func:`~scmeth_ad.io.read` gives. All have the
    same cells in the same order. A cell that has no file for a context is empty there, with a warning.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = pathlib.Path(folder, "a.allc.tsv").write_text("chr1 101 + CGA 3 4 1\nchr1 120 + CAT 1 10 1")
    ...     cells = scm.io.read_contexts(folder, ["CG", "CH"])
    >>> {context: float(adata.obs["mean_methylation"].iloc[0]) for context, adata in cells.items()}
    {'CG': 0.75, 'CH': 0.1}
    """
    names = [contexts] if isinstance(contexts, str) else list(contexts)
    listings = list_contexts(
        paths,
        names,
        stored=store is not None,
        format=format,
        merge_strands=merge_strands,
        reference=reference,
        chroms=None if chroms is None else listed_names(chroms),
        exclude_chroms=None if exclude_chroms is None else listed_names(exclude_chroms),
        blacklist=blacklist,
        spike_ins=None if spike_ins is None else listed_names(spike_ins),
        modification=modification,
        nome=nome,
    )
    stores = None if store is None else context_stores(store, names)
    adatas = read_listings(listings, stores, sample_sheet=sample_sheet, n_jobs=n_jobs, progress=progress)
    return dict(zip(names, adatas, strict=True))


def list_contexts(paths: Paths, names: Sequence[str], **options: Any) -> list[Listing]:
    """The first half of `read_contexts`, which reads no calls. It takes the options of `list_cells`."""
    wanted = list(map(normal_context, names))
    if not wanted or len(set(wanted)) < len(wanted):
        raise ValueError(f"contexts must name each context once, as in ['CG', 'CH']; not {list(names)}.")
    if len(wanted) > 1 and normal_format(options.get("format", "auto")) in METHSCAN_FORMATS:
        raise ValueError("A MethSCAn folder holds one context. Read each folder with scm.io.read.")
    if options.get("nome") is None and ("GC" in wanted or any(name.upper() in NOME_LABELS for name in names)):
        options["nome"] = True
    if options.get("blacklist") is not None:
        options["blacklist"] = read_regions(options["blacklist"])
    of_cpg = {name: options.pop(name) for name in ("merge_strands", "reference") if name in options}
    listed = partial(list_cells, repeatable(paths), read_with=wanted, **options)
    return _aligned([listed(context=name, **(of_cpg if name == "CG" or "CG" not in wanted else {})) for name in wanted])


def context_stores(folder: FilePath, names: Sequence[str]) -> list[Path]:
    """Where in a folder the store of each context lies."""
    if is_store(store_path(folder)):
        raise ValueError(f"{folder} is the store of one context. Give a folder that is to hold one for each.")
    return [store_path(folder) / normal_context(name) for name in names]


def _aligned(listings: Sequence[Listing]) -> list[Listing]:
    """With every cell in every context, in one order."""
    by_name = [{source.name: source for source in listing.sources} for listing in listings]
    for own, listing in zip(by_name, listings, strict=True):
        if not own.keys() & by_name[0].keys():
            raise ValueError(
                f"The {listings[0].options.context} files name the cells {some_names(by_name[0], 3)}, and the "
                f"{listing.options.context} files {some_names(own, 3)}. Pass a mapping from each cell's name to a "
                "list of its files."
            )
    names = dict.fromkeys(name for own in by_name for name in own)
    no_calls = partial(CellCalls.join, [])
    return [
        Listing([own.get(name) or CellSource(name, no_calls, stamp="no file") for name in names], listing.options)
        for own, listing in zip(by_name, listings, strict=True)
    ]
