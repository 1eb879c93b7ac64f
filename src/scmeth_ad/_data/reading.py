"""The record of how an AnnData's calls were read, which says what they measure."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from anndata import AnnData

from .._calls.store.manifest import Manifest
from . import slots
from .calls import is_store_backed
from .record import record_step, settings, step_parameters


def record_reading(adata: AnnData, options: Mapping[str, str]) -> None:
    """Store the options, given as text, as a store keeps them."""
    record_step(adata, "read", **_typed(options))


def reading_options(adata: AnnData) -> dict[str, Any]:
    """Those that are known. What the AnnData does not record, its store may."""
    stored = Manifest.read(Path(settings(adata)[slots.STORES][0])).options if is_store_backed(adata) else {}
    return {**_typed(stored), **step_parameters(adata, "read")}


def _typed(options: Mapping[str, str]) -> dict[str, Any]:
    return {
        name: text == "True" if name == "merge_strands" else text for name, text in options.items() if text != "None"
    }
