"""Reading from `.obs` what the user wants tested, and against what."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from anndata import AnnData

from .._calls.base import Calls
from .._calls.pooling import calls_of
from .._data.batches import batch_names
from .._data.selection import column, groups_of, name_order, numbers_of, require_labels
from .._data.source import Source
from .._genome.chromosomes import some_names
from .._methods.differential.design import N_RELABELLINGS, Design, Nuisance, plan
from .._methods.differential.pieces import Observer
from .._methods.differential.regions import compare_cells
from .._support.checks import TooLittleDataError, whole_number
from .._support.log import logger, warn

Groups = str | int | Iterable[str | int] | None
Covariates = str | Sequence[str] | None
REST = "rest"
_MAX_REASONS = 3


@dataclass(frozen=True)
class Comparison:
    """A design, with a name for each of its contrasts and for their reference. A trend has no reference."""

    names: list[str]
    reference: str | None
    design: Design

    @property
    def rows(self) -> np.ndarray:
        """The compared cells, in the order of the AnnData."""
        return np.sort(self.design.nuisance.rows)

    @property
    def numbers(self) -> np.ndarray:
        """The place in the design of each of `rows`."""
        return np.argsort(self.design.nuisance.rows)

    def observed(self, source: Source) -> tuple[Calls, Observer]:
        """The compared cells' calls and model. Counts in chosen regions do not show a floor."""
        model = source.model.take(self.rows)
        model = replace(model, cells=model.cells.among_themselves())
        return calls_of(source.calls, self.rows), Observer(model, self.numbers, source.has_positions)

    def global_differences(self, source: Source) -> dict[str, dict[str, float]]:
        """For each contrast, the test of the cells' global levels."""
        results = compare_cells(self.design, source.model.cells.means[self.design.nuisance.rows])
        kept = ("mean_group", "mean_reference") * (self.reference is not None) + ("difference", "pvalue")
        return {name: {key: row[key] for key in kept} for name, row in zip(self.names, results, strict=True)}


def tell_global_differences(results: dict[str, dict[str, float]], advice: str) -> None:
    """Log all, and the clearest that are significant as a warning, which Python prints unasked."""
    lines = {
        name: f"{name}: {row['difference']:+.3f}"
        + (f" ({row['mean_group']:.3f} against {row['mean_reference']:.3f})" if "mean_group" in row else "")
        + f", p = {row['pvalue']:.2g}"
        for name, row in sorted(results.items(), key=lambda item: item[1]["pvalue"])
    }
    clear = [line for name, line in lines.items() if results[name]["pvalue"] * len(results) < 0.05]
    if clear:
        logger.warning(
            "The mean over all sites differs. %s. Local regions alone can shift this mean, so the rest of the genome "
            "may be unchanged. %s",
            "; ".join(clear[:5]) + "; ..." * (len(clear) > 5),
            advice,
        )
    else:
        logger.info("The mean over all sites does not differ clearly. %s.", "; ".join(lines.values()))


class Planner:
    """Makes the designs for an AnnData, from the arguments that all tests share."""

    def __init__(
        self,
        adata: AnnData,
        *,
        sample_key: str | None,
        batch_key: str | Sequence[str] | None,
        covariates: Covariates,
        min_cells: int,
        rng: int | np.random.Generator | None,
        n_relabellings: int = N_RELABELLINGS,
    ) -> None:
        self.adata, self.n_relabellings = adata, n_relabellings
        self.min_cells = whole_number("min_cells", min_cells, minimum=2)
        self.seed = int(np.random.default_rng(rng).integers(2**63))
        keys = [covariates] if isinstance(covariates, str) else list(covariates if covariates is not None else [])
        terms = {k: (numbers_of if column(adata, "obs", k).dtype.kind in "iuf" else _codes)(adata, k) for k in keys}
        batches = {key: _codes(adata, key) for key in batch_names(batch_key)}
        self.terms = pd.DataFrame(batches | terms | batches, index=range(adata.n_obs))
        self.samples = None if sample_key is None else _codes(adata, sample_key)
        complete = self.terms.notna().all(axis=1) & (self.terms.select_dtypes("integer") >= 0).all(axis=1)
        self.complete = complete.to_numpy() & (self.samples is None or self.samples >= 0)

    def groups(self, groupby: str, wanted: Groups, reference: Groups) -> list[Comparison]:
        """One comparison for all groups against the rest, or one for each against a named reference.

        A group that cannot be tested is an error if it was asked for by name, and otherwise left out with a warning.
        """
        if wanted is None:
            require_labels(self.adata, groupby, f"For a trend, use scm.tl.find_trends(adata, {groupby!r}).")
        labels = groups_of(self.adata, groupby)
        names, groups = list(labels.categories), labels.codes
        if len(names) < 2:
            raise TooLittleDataError(f"A comparison needs two groups, and {groupby!r} has: {some_names(names)}.")
        to_rest = reference is None or (isinstance(reference, str) and reference == REST and REST not in names)
        against = [] if to_rest else _numbers(reference, names, groupby)
        chosen = sorted({*range(len(names))} - {*against}) if wanted is None else _numbers(wanted, names, groupby)
        if not chosen or set(chosen) & set(against):
            raise ValueError(f"Name a group other than the reference, {reference!r}.")
        label = ", ".join(names[number] for number in against) or (REST if REST not in names else "all others")

        labelled, comparisons, problems = self.usable(groups >= 0), [], dict[str, ValueError]()
        for numbers in [chosen] if to_rest else [[number] for number in chosen]:
            nuisance = self._nuisance(labelled & (to_rest or np.isin(groups, [*numbers, *against])))
            parts = {}
            for number in numbers:
                target = (groups[nuisance.rows] == number).astype(float)
                try:
                    self._require_cells(nuisance, target)
                    parts[number] = plan(nuisance, target[:, None], self.n_relabellings, self.seed)
                except ValueError as error:
                    problems[names[number]] = error
            if parts:
                targets = np.equal.outer(groups[nuisance.rows], list(parts))[..., None].astype(float)
                design = Design.of(nuisance, targets, list(parts.values()), self.min_cells)
                comparisons.append(Comparison([names[number] for number in parts], label, design))
        other = "the rest" if to_rest else repr(label)
        if problems and (wanted is not None or not comparisons):
            name, problem = next(iter(problems.items()))
            raise type(problem)(f"Cannot test {name!r} against {other}: {problem}")
        if problems:
            warn(_left_out(problems, other))
        return comparisons

    def trend(self, key: str, values: np.ndarray, shapes_of: Callable[[np.ndarray], np.ndarray]) -> Comparison:
        """`shapes_of` gives cells x shapes from the usable cells' values."""
        nuisance = self._nuisance(self.usable(~np.isnan(values)))
        try:
            if len(nuisance.rows) < 2 * self.min_cells or not np.ptp(values[nuisance.rows]):
                raise TooLittleDataError(f"it needs {2 * self.min_cells} cells, with at least two values among them.")
            shapes = shapes_of(values[nuisance.rows])
            part = plan(nuisance, shapes, self.n_relabellings, self.seed)
        except ValueError as error:
            raise type(error)(f"Cannot test {key!r}: {error}") from None
        return Comparison([key], None, Design.of(nuisance, shapes[:, None], [part], self.min_cells))

    def usable(self, labelled: np.ndarray) -> np.ndarray:
        """Those of a mask of cells that have every covariate."""
        if n_lost := int((labelled & ~self.complete).sum()):
            warn(f"{n_lost:,} cells lack a sample, batch or covariate, and take no part.")
        if not (labelled & self.complete).any():
            raise TooLittleDataError("No cell has a value in all the columns that the test needs.")
        return labelled & self.complete

    def _nuisance(self, used: np.ndarray) -> Nuisance:
        # Cells go by name, so that their order changes neither sums nor relabellings.
        rows = np.flatnonzero(used)[name_order(self.adata.obs_names[used])]
        return Nuisance.of(self.terms.iloc[rows], None if self.samples is None else self.samples[rows])

    def _require_cells(self, nuisance: Nuisance, target: np.ndarray) -> None:
        sizes = np.array([np.bincount(nuisance.strata, side) for side in (target, 1 - target)])
        shared = sizes.all(axis=0)
        own, other = sizes[:, shared | ~shared.any()].sum(axis=1).astype(int)
        if min(own, other) < self.min_cells:
            where = f" that share a value of {nuisance.stratified!r}" * bool(shared.any() and not shared.all())
            raise TooLittleDataError(
                f"they have {own:,} and {other:,} cells{where}, which is too few: "
                f"each needs at least min_cells={self.min_cells}. Merge small groups or leave them out."
            )


def _left_out(problems: dict[str, ValueError], other: str) -> str:
    """The first few reasons, each once with the groups that it holds for, and then the remaining groups."""
    groups = dict[str, list[str]]()
    for name, problem in problems.items():
        groups.setdefault(str(problem), []).append(repr(name))
    reasons = list(groups.items())
    told = [f"Cannot test {some_names(names, 30)} against {other}: {why}" for why, names in reasons[:_MAX_REASONS]]
    if further := [name for _, names in reasons[_MAX_REASONS:] for name in names]:
        told.append(f"Nor can {some_names(further, 30)} be tested.")
    return " ".join([*told, "That group is left out." if len(problems) == 1 else "These groups are left out."])


def _codes(adata: AnnData, key: str) -> np.ndarray:
    """Labels numbered by name, so that the order of the categories does not matter."""
    labels = groups_of(adata, key)
    return labels.reorder_categories(sorted(labels.categories)).codes.astype(np.int64)


def _numbers(given: Groups, names: list[str], groupby: str) -> list[int]:
    listed = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    for name in listed or [given]:
        if str(name) not in names:
            raise ValueError(f"{groupby!r} has no cells of the group {name!r}. It has: {some_names(names, 30)}.")
    return list(dict.fromkeys(names.index(str(name)) for name in listed))
