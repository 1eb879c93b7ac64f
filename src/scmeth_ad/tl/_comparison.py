"""Reading which groups of cells the user wants compared."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from anndata import AnnData

from .._calls.base import Calls
from .._calls.pooling import calls_of
from .._data import slots
from .._data.selection import groups_of, name_order
from .._genome.chromosomes import some_names
from .._methods.differential.design import FEW_UNITS, Contrast, Design, sample_units, shared_batches, with_relabellings
from .._methods.differential.global_level import GlobalLevels
from .._methods.differential.group_sums import GroupResiduals, global_levels
from .._support.checks import TooLittleDataError
from .._support.log import logger, warn

Groups = str | int | Iterable[str | int] | None
REST = "rest"

_NOTABLE_GAP = 0.05


@dataclass(frozen=True)
class Comparison:
    """Groups that are each compared with all other cells among `rows`, which are row numbers of the AnnData."""

    names: list[str]
    rows: np.ndarray
    design: Design

    def calls(self, calls: Calls) -> Calls:
        return calls_of(calls, self.rows)

    def residuals(self, calls: Calls, *, adjust_global: bool, n_jobs: int | None) -> GroupResiduals:
        """What sums the residuals of these calls. Logs differences in global level that it takes out."""
        levels = global_levels(calls, n_jobs=n_jobs) if adjust_global else GlobalLevels.equal(calls.n_cells)
        shifts = levels.shifts
        groups = self.design.groups[self.design.classes]
        for name, contrast in zip(self.names, self.design.contrasts, strict=True):
            gap = shifts[groups == contrast.group].mean() - shifts[groups != contrast.group].mean()
            if abs(gap) > _NOTABLE_GAP:
                message = "The global level of %r differs by %+.2f. Only differences beyond that are called."
                logger.info(message, name, gap)
        return GroupResiduals(self.design, levels)


def plan_comparisons(
    adata: AnnData,
    groupby: str,
    wanted: Groups,
    *,
    reference: str | int,
    batch_key: str | None,
    min_cells: int,
    sample_key: str | None = None,
    n_relabellings: int = 0,
    rng: int | np.random.Generator | None = 0,
) -> list[Comparison]:
    """One comparison for all groups against the rest, or one for each against a named reference.

    A group that cannot be tested is an error if it was asked for by name, and otherwise left out with a warning.
    With no relabellings, few cells are treated like many.
    """
    labels = groups_of(adata, groupby)
    names, groups = list(labels.categories), labels.codes.astype(np.int64)
    samples, batches = (_codes(adata, key) for key in (sample_key, batch_key))
    labelled = (groups >= 0) & (samples >= 0) & (batches >= 0)
    if n_lost := int((~labelled & (groups >= 0)).sum()):
        warn(f"{n_lost:,} cells have a group but no sample or batch, and take no part.")
    if len(names) < 2:
        raise ValueError(f"A comparison needs two groups, and adata.obs[{groupby!r}] has: {some_names(names)}.")
    against = None if reference == REST else _number(reference, names, groupby)
    if wanted is None:
        chosen = [number for number in range(len(names)) if number != against]
    else:
        listed = wanted if isinstance(wanted, Iterable) and not isinstance(wanted, str) else [wanted]
        chosen = list(dict.fromkeys(_number(name, names, groupby) for name in listed))
        if against in chosen or not chosen:
            raise ValueError(f"Name a group other than the reference, {reference!r}.")

    seed = int(np.random.default_rng(rng).integers(2**63))
    comparisons, problems = [], []
    for numbers in [chosen] if against is None else [[number] for number in chosen]:
        rows = np.flatnonzero(labelled if against is None else labelled & np.isin(groups, [*numbers, against]))
        few_cells = sample_key is None and n_relabellings > 0 and len(rows) <= FEW_UNITS
        # Cells go by name, so that their order does not change the relabellings.
        units = np.argsort(name_order(adata.obs_names[rows])) if few_cells else samples[rows]
        table, classes = np.unique(np.column_stack([groups[rows], batches[rows], units]), axis=0, return_inverse=True)
        planner = _Planner(table, np.bincount(classes.ravel()), min_cells, n_relabellings, seed)
        contrasts = []
        for number in numbers:
            try:
                planner.require_cells(number, in_batches=batch_key is not None)
                contrasts.append(
                    planner.of_cells(number, few_cells) if sample_key is None else planner.of_samples(number)
                )
            except _UntestableError as error:
                other = "the rest" if against is None else repr(names[against])
                problems.append(f"Cannot test {names[number]!r} against {other}: {error}")
        if contrasts:
            design = Design(classes.ravel(), table[:, 0], table[:, 1], contrasts, min_cells)
            comparisons.append(Comparison([names[contrast.group] for contrast in contrasts], rows, design))
    if problems and (wanted is not None or not comparisons):
        raise TooLittleDataError(problems[0])
    if problems:
        warn(" ".join(problems[:3]) + f" Groups left out: {len(problems):,}.")
    return comparisons


def _codes(adata: AnnData, key: str | None) -> np.ndarray:
    """Labels numbered by name, so that the order of the categories does not matter."""
    if key is None:
        return np.zeros(adata.n_obs, dtype=np.int64)
    labels = groups_of(adata, key)
    return labels.reorder_categories(sorted(labels.categories)).codes.astype(np.int64)


def _number(name: object, names: list[str], groupby: str) -> int:
    if str(name) not in names:
        raise ValueError(f"adata.obs[{groupby!r}] has no cells of the group {name!r}. It has: {some_names(names, 30)}.")
    return names.index(str(name))


class _UntestableError(Exception):
    """Why a group cannot be tested."""


@dataclass(frozen=True)
class _Planner:
    """Makes contrasts between classes. `table` has each one's group, batch and sample, and `sizes` its cells."""

    table: np.ndarray
    sizes: np.ndarray
    min_cells: int
    n_relabellings: int
    seed: int

    def require_cells(self, group: int, *, in_batches: bool) -> None:
        in_group = self.table[:, 0] == group
        sizes = self.sizes * shared_batches(in_group, self.table[:, 1]) if in_batches else self.sizes
        own, other = sizes[in_group].sum(), sizes[~in_group].sum()
        if in_batches and own == 0:
            raise _UntestableError("no batch holds cells of both, so a difference cannot be told from a batch effect.")
        if min(own, other) < self.min_cells:
            raise _UntestableError(
                f"they have {own:,} and {other:,} cells{' in shared batches' * in_batches}, which is too few: "
                f"each needs at least min_cells={self.min_cells}. Merge small groups or leave them out."
            )

    def of_cells(self, group: int, relabel: bool) -> Contrast:
        return self._contrast(group, None, self.table[:, 1], self.table[:, 0] == group, relabel)

    def of_samples(self, group: int) -> Contrast:
        units, strata, sides = sample_units(self.table[:, 0] == group, self.table[:, 1], self.table[:, 2])
        compared = sides[shared_batches(sides, strata)]
        contrast = self._contrast(group, units, strata, sides, len(compared) <= FEW_UNITS) if len(compared) else None
        if contrast is None or min(compared.sum(), (~compared).sum()) < 2 or len(contrast.sides) == 2:
            raise _UntestableError(
                f"they have {compared.sum()} and {(~compared).sum()} samples that can be compared, which is too few: "
                "each needs at least 2 of its own, or 3 that hold both. Without sample_key, cells are the units."
            )
        return contrast

    def _contrast(
        self, group: int, units: np.ndarray | None, strata: np.ndarray, sides: np.ndarray, relabel: bool
    ) -> Contrast:
        if not relabel:
            return Contrast(group, units, strata, sides[None])
        order = np.argsort(self.table[:, 2]) if units is None else np.arange(len(sides))
        drawn = with_relabellings(sides[order], strata[order], self.n_relabellings, np.random.default_rng(self.seed))
        return Contrast(group, units, strata, drawn[:, np.argsort(order)])


def details_frame(details: np.ndarray) -> pd.DataFrame:
    """The difference, then both sides' means, cells and sites, from rows of the last six."""
    frame = pd.DataFrame(details, columns=slots.DETAILS).astype(dict.fromkeys(slots.DETAILS[2:], np.int64))
    frame.insert(0, "difference", details[:, 0] - details[:, 1])
    return frame
