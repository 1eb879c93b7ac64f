"""Changing an AnnData, and the record of that in `.uns["scmeth"]`."""

import hashlib
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager
from typing import Any

import anndata
import numpy as np
from anndata import AnnData

from . import slots


def settings(adata: AnnData) -> Mapping[str, Any]:
    """`.uns["scmeth"]`, to read. It is empty for an AnnData from elsewhere."""
    if not isinstance(adata, AnnData):
        raise ValueError(f"Expected an AnnData, such as scm.io.read returns, not a {type(adata).__name__}.")
    if adata.isbacked:
        raise ValueError(
            f"This AnnData is backed by {adata.filename}, and the steps need one in memory. Open the file with "
            "scm.io.read_h5ad. For data larger than memory, keep the calls in a store: scm.io.read(..., store=...)."
        )
    found = adata.uns.get(slots.UNS, {})
    if found.get(slots.VERSION, 0) > slots.FORMAT_VERSION:
        raise ValueError(
            f"This data set has format version {found[slots.VERSION]}, and this scmeth_ad reads up to "
            f"{slots.FORMAT_VERSION}. Upgrade scmeth_ad."
        )
    return found


def is_non_cpg(adata: AnnData) -> bool:
    """Whether the calls are of methylation outside CpG, whose rates are so low that a uniform prior swamps them."""
    return str(settings(adata).get(slots.CONTEXT, "CG")).upper().startswith(("CH", "CA", "CT", "CC"))


def update_settings(adata: AnnData, changes: Mapping[str, Any]) -> None:
    """Set keys of `.uns["scmeth"]`; None removes one."""
    # A new dict, because views and shallow copies share the old one.
    merged = {**settings(adata), slots.VERSION: slots.FORMAT_VERSION, **changes}
    adata.uns[slots.UNS] = {key: value for key, value in merged.items() if value is not None}


def step_parameters(adata: AnnData, step: str) -> Mapping[str, Any]:
    """What `record_step` stored; empty if the step has not run on the present variables."""
    return settings(adata).get(slots.STEPS, {}).get(step, {})


def record_step(adata: AnnData, step: str, /, **parameters: Any) -> None:
    """Store a step's parameters: numbers, text, lists of those, or None, which is left out."""
    given = {name: value for name, value in parameters.items() if value is not None}
    update_settings(adata, {slots.STEPS: {**settings(adata).get(slots.STEPS, {}), step: given}})


def names_unchecked() -> AbstractContextManager[Any]:
    """In which a new AnnData does not look for repeats among names that we made or it has seen: that is slow."""
    return anndata.settings.override(check_uniqueness=False)


def become(adata: AnnData, other: AnnData) -> None:
    """Give `adata` the contents of `other`, whatever its shape. anndata has no public call for this."""
    if not adata.is_view:
        adata.X = None  # newer anndata would keep the old X beside new layers
    with names_unchecked():
        adata._init_as_actual(other)


def writable(adata: AnnData, *, copy: bool) -> AnnData:
    """The AnnData that a step writes to, once its results are ready: a copy, or `adata`, no longer a view."""
    if copy:
        return adata.copy()
    if adata.is_view:
        become(adata, adata.copy())
    return adata


def fingerprint(*name_lists: Iterable[object]) -> str:
    """A digest of names in their order, by which a result knows the cells and variables that it was made from."""
    text = "\x1e".join("\x1f".join(map(str, np.asarray(names, dtype=object))) for names in name_lists)
    return hashlib.sha256(text.encode()).hexdigest()[:32]
