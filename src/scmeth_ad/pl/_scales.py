"""What a context measures, what figures call it, and where its scales end."""

from dataclasses import dataclass

import numpy as np
from anndata import AnnData

from .._data import slots
from .._data.embedding import uns_key
from .._data.record import settings

_ROUND_TOPS = np.array([1, 1.5, 2, 3, 4, 5, 6, 8, 10])
_LOW = 0.3
"""CpG rates are drawn on 0 to 1 unless nearly all are below this, as in insects."""


@dataclass(frozen=True)
class Measure:
    """The methylated share in one context."""

    context: str = "CG"

    @classmethod
    def of(cls, adata: AnnData) -> "Measure":
        return cls(str(settings(adata).get(slots.CONTEXT, "CG")))

    @property
    def is_cpg(self) -> bool:
        return self.context == "CG"

    @property
    def name(self) -> str:
        """Within a sentence, as in "Mean GpC accessibility"."""
        return {"CG": "methylation", "GC": "GpC accessibility"}.get(self.context, f"{self.context} methylation")

    @property
    def title(self) -> str:
        """At the start of a label."""
        return self.name[0].upper() + self.name[1:]

    def color_top(self, rates: np.ndarray, vmax: float | None = None) -> float:
        """The top of a colour scale from 0.

        Where rates are low the usual one lies near the middle, so that a loss shows as well as a gain, and those that
        sampling has thrown far up run off the scale. The highest rates of GpC are its peaks, and stay on it.
        """
        seen = rates[np.isfinite(rates)]
        if vmax is not None or not seen.size or self._fills_the_range(seen):
            return vmax or 1.0
        return min(round_up(max(1.8 * seen.mean(), np.quantile(seen, 0.98 if self.context == "GC" else 0.85))), 1.0)

    def axis_top(self, rates: np.ndarray) -> float:
        """The top of an axis from 0 that holds all these rates."""
        seen = rates[np.isfinite(rates)]
        return 1.0 if not seen.size or self._fills_the_range(seen) else min(round_up(seen.max()), 1.0)

    def _fills_the_range(self, rates: np.ndarray) -> bool:
        return self.is_cpg and not 0 < np.quantile(rates, 0.98) <= _LOW


def round_up(top: float) -> float:
    """A round end for a scale from 0, so that it can have a tick."""
    if not top > 0:
        return 1.0
    tops = (_ROUND_TOPS * 10 ** np.floor(np.log10(top))).round(12)
    return float(tops[np.searchsorted(tops, top * (1 - 1e-6))])


def check_vmax(vmax: float | None) -> None:
    """Raise unless this can be the top of a scale of rates."""
    if vmax is not None and not 0 < vmax <= 1:
        raise ValueError(f"vmax must be a rate above 0 and at most 1, not {vmax!r}.")


def component_titles(adata: AnnData, key: str, first: int = 0) -> tuple[str, str]:
    """Labels for two columns of `obsm[key]` from `first` on, with the variance that they explain, if known."""
    described = adata.uns.get(uns_key(key), {})
    if "variance_ratio" in described:
        name, shares, whole = "PC", described["variance_ratio"], "variance"
    elif "signal_share" in described:  # made from the contexts' components, so the data's own variance is not known
        name, shares, whole = "Joint PC", described["variance"] / np.sum(described["variance"]), "embedded variance"
    else:
        name, shares, whole = {slots.X_PCA: "PC", "X_umap": "UMAP"}.get(key, key.removeprefix("X_")), [], ""
    notes = [
        *(f" ({100 * share:.{3 if share > 0.99 else 2}g}% of {whole})" for share in shares[first : first + 2]),
        "",
        "",
    ]
    return f"{name} {first + 1}{notes[0]}", f"{name} {first + 2}{notes[1]}"
