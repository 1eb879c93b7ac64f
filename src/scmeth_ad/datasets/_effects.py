"""Planted effects: a change over some intervals, with a weight for each cell."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .._support.checks import check_choice, whole_number
from ._checks import check_range, low_and_high
from ._genes import Genes
from ._genome import SimulatedGenome
from ._population import branches, shifted, shuffled_quantiles

CONTEXTS = ("CG", "CH", "GC")
_PLACES = ("genome", "genes", "promoters", "islands", "regions", "cpgs")
_LIMITS = {"factor": (0, 100), "shift": (-20, 20), "level": (0, 1)}


@dataclass(frozen=True)
class Effect:
    """A difference between cells for :func:`simulate` to plant: who has it, where, and how large it is.

    Give one of `factor`, `shift` and `level`. A pair ``(low, high)`` is drawn from evenly for each interval.
    In a cell of weight `w`, the level `p` becomes ``p * (1 + w * (factor - 1))`` (at most 1),
    ``expit(logit(p) + w * shift)`` or ``p + w * (level - p)``.

    Parameters
    ----------
    by
        ``"cell_type"``, ``"cell_class"``, ``"donor"``, ``"batch"`` or ``"sex"``: each group gets intervals of its
        own, where its cells weigh 1 and the others 0. ``"clone"``: so does each branch of the tree.
        ``"pseudotime"``: that is the weight. ``"cell"``: each cell has a weight of its own, from 0 to 1.
    weights
        Weights from 0 to 1 instead, for one set of intervals: a mapping from the groups of `by` (others weigh 0),
        or a function of its value.
    on
        The level in the context ``"CG"``, ``"CH"`` or ``"GC"``; or ``"depth"``, the density of reads, which takes
        a `factor`.
    where
        A width in bases or a pair of them, for stretches anywhere; or ``"genome"`` (whole chromosomes),
        ``"genes"``, ``"promoters"``, ``"islands"``, ``"regions"`` (those of `n_regions`) or single ``"cpgs"``.
    chroms
        Only on these chromosomes.
    n, share
        How many of these places each group gets, or what share of them; by default all.
        Groups get different places while there are enough.
    factor
        Multiply the level.
    shift
        Add to the level's logit.
    level
        Replace the level. For single CpGs, ``"flipped"`` is 0 where most cells are methylated, and 1 elsewhere.

    Examples
    --------
    >>> markers = scm.datasets.Effect("cell_type", where=(300, 800), n=10, factor=0.2)
    >>> adata = scm.datasets.simulate(n_regions=0, effects={"markers": markers})
    >>> adata.uns["truth"]["markers"]["group"].value_counts().to_dict()
    {'type_0': 10, 'type_1': 10, 'type_2': 10}
    """

    by: str
    _: KW_ONLY
    weights: Mapping[str, float] | Callable[..., float] | None = None
    on: Literal["CG", "CH", "GC", "depth"] = "CG"
    where: str | int | tuple[int, int] = "genome"
    chroms: Sequence[str] | None = None
    n: int | None = None
    share: float | None = None
    factor: float | tuple[float, float] | None = None
    shift: float | tuple[float, float] | None = None
    level: float | tuple[float, float] | Literal["flipped"] | None = None

    def __post_init__(self) -> None:
        check_choice("on", self.on, (*CONTEXTS, "depth"))
        if isinstance(self.where, str):
            check_choice("where", self.where, _PLACES)
        else:
            low_and_high("where", self.where, 100, 2**32)
        if self.n is not None and self.share is not None:
            raise ValueError("Give `n` or `share`, not both.")
        whole_number("n", self.n or 0, minimum=0)
        check_range(0, 1, share=self.share or 0)
        if sum(getattr(self, change) is not None for change in _LIMITS) != 1:
            raise ValueError("Give exactly one of `factor`, `shift` and `level`.")
        if self.on == "depth" and self.factor is None:
            raise ValueError("An effect `on` depth needs a `factor`.")
        if (self.level, self.where, self.on) != ("flipped", "cpgs", "CG"):
            low_and_high(self._change, getattr(self, self._change), *_LIMITS[self._change])

    @property
    def _change(self) -> str:
        return next(change for change in _LIMITS if getattr(self, change) is not None)


@dataclass(frozen=True)
class Layer:
    """One group's part of an effect. Its intervals are sorted and do not overlap."""

    on: str
    change: str
    starts: NDArray[np.int64]
    ends: NDArray[np.int64]
    amounts: NDArray[np.float64]
    cell_weights: NDArray[np.float64]

    def apply(self, values: NDArray[np.floating], coordinates: NDArray[np.number], row: int) -> None:
        """Change a cell's levels or depths in place."""
        interval = np.searchsorted(self.starts, coordinates, side="right") - 1
        inside = np.flatnonzero((interval >= 0) & (coordinates < self.ends[interval]))
        old, amounts, weight = values[inside], self.amounts[interval[inside]], self.cell_weights[row]
        if self.change == "shift":
            values[inside] = shifted(old, weight * amounts)
        else:
            new = old + weight * ((old * amounts if self.change == "factor" else amounts) - old)
            values[inside] = new if self.on == "depth" else np.minimum(new, 1)


def plant(
    effect: Effect,
    genome: SimulatedGenome,
    genes: Genes,
    obs: pd.DataFrame,
    rng: np.random.Generator,
) -> tuple[list[Layer], pd.DataFrame, pd.DataFrame]:
    """Return an effect's layers, the table of its intervals, and its weights as cells x groups."""
    place_rng, weight_rng = rng.spawn(2)
    weights = _weights(effect, obs, weight_rng)
    places = _places(effect.where, genome, genes, place_rng)
    allowed = place_rng.permutation(_on_chromosomes(places, effect.chroms, genome))
    n = round((1 if effect.share is None else effect.share) * len(allowed)) if effect.n is None else int(effect.n)
    if n > len(allowed) or not len(allowed):
        raise ValueError(
            f"`where={effect.where!r}` gives {len(allowed)} places, and each group needs {max(n, 1)}. "
            "Lower `n`, or raise `chrom_sizes`, `n_genes` or `n_regions`."
        )
    # Dealing in turn from one shuffled deck keeps the groups apart until it runs out.
    chosen = np.sort(np.resize(allowed, (weights.shape[1], n)), axis=1)
    change = effect._change
    if effect.level == "flipped":
        amounts = (genome.logits[chosen] < 0).astype(np.float64)
    else:
        amounts = place_rng.uniform(*low_and_high(change, getattr(effect, change), *_LIMITS[change]), chosen.shape)
    layers = [
        Layer(effect.on, change, places[own, 0], places[own, 1], of_group, weights[group].to_numpy())
        for group, own, of_group in zip(weights, chosen, amounts, strict=True)
        if n
    ]

    order = np.argsort(chosen, axis=None, kind="stable")
    table = genome.table(places[chosen.ravel()[order]])
    table["group"] = pd.Categorical.from_codes(order // max(n, 1), weights.columns.astype(object))
    table[change] = amounts.ravel()[order]
    if effect.where in ("genes", "promoters"):
        table["gene"] = pd.Categorical.from_codes(chosen.ravel()[order], genes.names)
    return layers, table, weights


def _weights(effect: Effect, obs: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    columns = {"cell": pd.Series(shuffled_quantiles(len(obs), rng), obs.index), **dict(obs.items())}
    known = ("cell", "cell_type", "cell_class", "donor", "batch", "sex", "clone", "pseudotime")
    check_choice("In this design, `by`", effect.by, [name for name in known if name in columns])
    values = columns[effect.by]
    groups = list(values.cat.categories) if isinstance(values.dtype, pd.CategoricalDtype) else []
    if effect.weights is None and groups:
        members = branches(groups) if effect.by == "clone" else pd.DataFrame(np.eye(len(groups)), groups, groups)
        return members.iloc[values.cat.codes].set_axis(obs.index).astype(np.float64)
    if isinstance(effect.weights, Mapping):
        if not set(effect.weights) <= set(groups):
            raise ValueError(f"`weights` names {list(effect.weights)}, but {effect.by!r} has the groups {groups}.")
        weights = [effect.weights.get(value, 0) for value in values]
    else:
        weights = list(map(effect.weights or float, values))
    check_range(0, 1, weights=np.min(weights))
    check_range(0, 1, weights=np.max(weights))
    return pd.DataFrame({"all": weights}, obs.index, dtype=np.float64)


def _places(
    where: str | int | tuple[int, int],
    genome: SimulatedGenome,
    genes: Genes,
    rng: np.random.Generator,
) -> NDArray[np.int64]:
    """Return the sorted, disjoint intervals that an effect chooses from."""
    if not isinstance(where, str):
        return genome.stretches(int(np.min(where)), int(np.max(where)), rng)
    if where == "cpgs":
        return np.column_stack([genome.cpgs, genome.cpgs + 2])
    whole = np.column_stack([genome.chrom_edges[:-1], genome.chrom_edges[1:]])
    named = {"islands": genome.islands, "regions": genome.regions, "genes": genes.bodies, "promoters": genes.promoters}
    return named.get(where, whole)


def _on_chromosomes(
    places: NDArray[np.int64], chroms: Sequence[str] | None, genome: SimulatedGenome
) -> NDArray[np.intp]:
    names = genome.chrom_names if chroms is None else np.atleast_1d(chroms).tolist()
    for name in names:
        check_choice("chroms", name, genome.chrom_names)
    return np.flatnonzero(np.isin(genome.chrom_names, names)[genome.locate(places[:, 0])[0]])


def sex_chromosomes(chrom_names: Sequence[str]) -> list[Effect]:
    """Return the effects that leave a male one X and one Y, and a female no Y."""
    names = {name.lower().removeprefix("chr"): name for name in chrom_names}
    if not {"x", "y"} <= set(names):
        raise ValueError("`sexes` needs X and Y, as in chrom_sizes={'chr1': 2e6, 'chrX': 1e6, 'chrY': 3e5}.")
    return [
        Effect("sex", weights={"male": 1}, on="depth", chroms=[names["x"], names["y"]], factor=0.5),
        Effect("sex", weights={"female": 1}, on="depth", chroms=[names["y"]], factor=0),
    ]
