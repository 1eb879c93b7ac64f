"""Keeping a MuData in step when the variables of one of its AnnData are replaced.

MuData follows variables that are added, removed or renamed. Both of the first two at once it takes for renaming, so
that its own annotations pass to other variables, or refuses, so that it can no longer be saved.
"""

import gc
import sys
import warnings
from contextlib import suppress

from anndata import AnnData


def withdraw_variables(adata: AnnData) -> None:
    """Take the variables out of each MuData that holds `adata`. The next ones are then simply added."""
    if not adata.n_vars or (mudata := sys.modules.get("mudata")) is None:
        return
    # An AnnData does not know what holds it.
    for owner in [held for held in gc.get_objects() if issubclass(type(held), mudata.MuData) and hasattr(held, "mod")]:
        for name in [name for name, modality in owner.mod.items() if modality is adata]:
            with warnings.catch_warnings(action="ignore"), suppress(NotImplementedError):  # MuData repeats them later
                owner.update()
                if owner.var_names.is_unique:  # or else it cannot follow a removal
                    try:
                        owner.mod[name] = AnnData(obs=adata.obs, var=adata.var.iloc[:0])
                        owner.update()
                    finally:
                        owner.mod[name] = adata
