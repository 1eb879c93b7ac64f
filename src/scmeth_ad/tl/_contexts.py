"""What the context of an AnnData's calls implies."""

from anndata import AnnData

from .._data import slots
from .._data.record import settings


def activity_sign(adata: AnnData) -> int:
    """Which way the level moves at an active gene or enhancer: up in GpC, which shows open chromatin, or else down."""
    return 1 if settings(adata).get(slots.CONTEXT) == "GC" else -1


def require_context_of(reference: AnnData, adata: AnnData, what: str) -> None:
    """Raise if the two are known to hold different contexts. `what` names `adata` in the message."""
    theirs, ours = (settings(data).get(slots.CONTEXT) for data in (reference, adata))
    if theirs and ours and theirs != ours:
        raise ValueError(f"The reference holds the context {theirs}, and {what} {ours}. Read both with one context=.")
