"""From what is known of the cells to regressions: the units, the strata and, for few units, the relabellings."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy import ndarray
from scipy.sparse import coo_matrix

from ..._support.checks import TooLittleDataError
from .projection import scratch
from .regression import Fit, Regression
from .shapes import N_STAGES
from .units import Observations, take_out

FEW_UNITS = 40
"""Up to so many cells or samples, the null distribution comes from relabelling them."""
N_RELABELLINGS = 39
"""A lone region that beats them all has q = 1 / 39, and one that is beaten once misses 0.05."""


@dataclass(frozen=True)
class Nuisance:
    """What the tests allow for. `rows` lists the cells by stratum, and every array of a design is in that order.

    `terms` has each named column as numbers or dummies. The strata are the levels of the term `stratified`.
    """

    rows: ndarray
    strata: ndarray
    stratified: str | None
    terms: Mapping[str, ndarray]
    samples: ndarray | None

    @classmethod
    def of(cls, frame: pd.DataFrame, samples: ndarray | None) -> "Nuisance":
        """From columns of floats and of whole-number labels, indexed by row. The most labels give the strata."""
        labels = frame.select_dtypes("integer")
        stratified = labels.nunique().idxmax() if labels.shape[1] else None
        strata = np.zeros(len(frame), np.int64) if stratified is None else frame[stratified].to_numpy(np.int64)
        order, terms = np.argsort(strata, kind="stable"), {}
        for name, values in frame.iloc[order].items():
            if name not in labels:
                terms[name] = ((values - values.mean()) / (values.std(ddof=0) or 1)).to_numpy()[:, None]
            elif name != stratified:
                terms[name] = pd.get_dummies(values, drop_first=True).to_numpy(float)
        samples = None if samples is None else samples[order]
        return cls(frame.index.to_numpy()[order], strata[order], stratified, terms, samples)

    @property
    def covariates(self) -> ndarray:
        return np.ascontiguousarray(np.hstack([np.empty((len(self.rows), 0)), *self.terms.values()]))

    def residuals(self, targets: ndarray, weights: ndarray) -> ndarray:
        """What the strata and covariates leave of cells x targets, by weighted least squares."""
        both = np.hstack([self.covariates, targets])
        both -= _means(both, self.strata, weights)[self.strata]
        covariates, targets = np.split(both, [both.shape[1] - targets.shape[1]], axis=1)
        roots = np.sqrt(weights)[:, None]
        return targets - covariates @ np.linalg.lstsq(covariates * roots, targets * roots, rcond=1e-8)[0]

    def confounders(self, target: ndarray) -> list[str]:
        """A smallest set of terms that leaves nothing of the target; empty if all together leave something."""

        def explains(nuisance: Nuisance) -> bool:
            return bool(nuisance.residuals(target[:, None], np.ones(len(target))).std() < 1e-6 * target.std())

        if not explains(needed := self):
            return []
        if explains(fewer := replace(self, strata=0 * self.strata, stratified=None)):
            needed = fewer
        for name in self.terms:
            if explains(fewer := replace(needed, terms={k: v for k, v in needed.terms.items() if k != name})):
                needed = fewer
        return [name for name in (needed.stratified, *needed.terms) if name is not None]


@dataclass(frozen=True)
class Design:
    """Regressions for several contrasts. `targets` is cells x contrasts x shapes; two groups have one shape.

    Either each contrast has a regression of its own, or one serves all. Before cells are pooled, the strata and
    `within_samples`, the covariates that vary within a sample, are taken out.
    """

    nuisance: Nuisance
    targets: ndarray
    regressions: Sequence[Regression]
    within_samples: ndarray | None
    min_cells: int

    @classmethod
    def of(cls, nuisance: Nuisance, targets: ndarray, parts: Sequence[Regression], min_cells: int) -> "Design":
        """`parts` has each contrast's `plan`."""
        within = None
        if nuisance.samples is not None:
            within = nuisance.covariates[:, _varies_within(nuisance.covariates, nuisance.samples).any(axis=0)].copy()
            within = within if within.size or nuisance.strata.any() else None
        elif not parts[0].few:
            parts = [replace(parts[0], targets=np.concatenate([part.targets for part in parts], axis=2))]
        return cls(nuisance, targets, parts, within, min_cells)

    def regression(self, contrast: int) -> Regression:
        """That of one contrast, without relabellings."""
        n_shapes, shared = self.targets.shape[2], len(self.regressions) == 1
        first = contrast * n_shapes * shared
        return self.regressions[0 if shared else contrast].only(slice(first, first + n_shapes))

    def only(self, contrasts: Iterable[int]) -> "Design":
        """These contrasts, without relabellings."""
        chosen = list(contrasts)
        return self.of(self.nuisance, self.targets[:, chosen], [*map(self.regression, chosen)], self.min_cells)

    def fit(self, parts: Iterable[Observations], least_score: float = 0.0) -> Fit:
        """Scores, details and variances are regions x contrasts x shapes; `null` has a row for each contrast."""
        fits, null, shape = [], 0, self.targets.shape[1:]
        for cells in parts:
            if self.within_samples is not None:
                take_out(cells, self.nuisance.strata, self.within_samples, scratch(self.within_samples))
            each = [regression.fit(cells, self.min_cells, least_score) for regression in self.regressions]
            fits.append([np.hstack([fit[field] for fit in each]) for field in range(3)])
            null += np.vstack([fit.null for fit in each])
        arrays = (np.concatenate(part) for part in zip(*fits, strict=True))
        scores, details, variances = (array.reshape(len(array), *shape, *array.shape[2:]) for array in arrays)
        return Fit(scores, details, variances, np.reshape(null, (*shape, -1)).sum(axis=1))


def plan(nuisance: Nuisance, shapes: ndarray, n_relabellings: int, seed: int) -> Regression:
    """The regression for one contrast, from cells x shapes. The first shape is the variable itself."""
    if names := nuisance.confounders(shapes[:, 0]):
        raise ValueError(
            f"it cannot be told from {' and '.join(map(repr, names))}, which would explain any difference as well. "
            "Leave that out or, if it names the samples, pass it as sample_key."
        )
    if nuisance.samples is None:
        regression, paired = Regression(nuisance.strata, nuisance.covariates, shapes[:, None].copy()), None
        few = len(shapes) <= FEW_UNITS
    else:
        regression, paired = _of_samples(nuisance, shapes)
        few = len(paired) <= FEW_UNITS or np.bincount(regression.strata, paired).max() > 2
    if not few or not n_relabellings:
        return regression
    targets = _relabelled(regression.targets[:, 0], regression.strata, paired, n_relabellings, seed)
    if paired is not None:
        _require_samples(regression, paired, targets.shape[1])
    return replace(regression, targets=targets, few=True)


def _require_samples(regression: Regression, paired: ndarray, n_labellings: int) -> None:
    strata, covariates = regression.strata, regression.covariates
    x = regression.targets[_varies_within(regression.targets[:, 0, :1], strata)[:, 0], 0, 0]
    within = np.column_stack([covariates - _means(covariates, strata)[strata], 0 * strata])
    dof = len(strata) - len(np.unique(strata)) - np.linalg.matrix_rank(within, tol=1e-8)
    if len(x) - np.unique(x, return_counts=True)[1].max(initial=0) < 2 or n_labellings < 3 or dof < 2:
        n_samples = len(np.unique(strata[paired])) + (~paired).sum()
        counts = f"{(x == 1).sum()} and {(x == 0).sum()}" if np.isin(x, (0, 1)).all() else n_samples
        raise TooLittleDataError(
            f"there are {counts} samples that can be compared, which is too few: each side needs at least 2 of its "
            "own, or 3 that hold both, and each covariate one more. Without sample_key, cells are the units."
        )


def _of_samples(nuisance: Nuisance, shapes: ndarray) -> tuple[Regression, ndarray]:
    """A unit is one side, or one stage, of a sample. Also returns which units have others from their sample.

    A sample with several units is a stratum by itself. The others are compared within strata of cells, of which
    those that share a sample count as one.
    """
    from scipy.sparse.csgraph import connected_components

    x, samples, batches = shapes[:, 0], np.asarray(nuisance.samples), nuisance.strata
    used = np.flatnonzero(_varies_within(shapes[:, :1], batches))
    stages = np.ceil(pd.Series(x).groupby(samples).rank(method="dense", pct=True).to_numpy() * N_STAGES - 1e-9)
    n_nodes = samples.max() + batches.max() + 2
    links = coo_matrix((np.ones(len(used)), (samples[used], samples.max() + 1 + batches[used])), (n_nodes, n_nodes))
    paired = _varies_within(shapes[used, :1], samples[used])[:, 0]
    strata = np.where(paired, n_nodes + samples[used], connected_components(links, directed=False)[1][samples[used]])
    table, units = np.unique(np.column_stack([strata, samples[used], stages[used]]), axis=0, return_inverse=True)
    pools = np.full(len(x), -1)
    pools[used] = units = units.ravel()
    between = nuisance.covariates[used][:, ~_varies_within(nuisance.covariates, samples).any(axis=0)]
    strata = np.unique(table[:, 0], return_inverse=True)[1]
    targets = _means(shapes[used], units)[:, None].copy()
    return Regression(strata, _means(between, units), targets, pools), table[:, 0] >= n_nodes


def _relabelled(targets: ndarray, strata: ndarray, paired: ndarray | None, limit: int, seed: int) -> ndarray:
    """The true labelling and up to `limit` others, of which none repeats or mirrors another.

    Units are shuffled within their stratum. Where that is one sample, its difference or trend changes sign instead.
    Labellings that share most of their variance with the true one carry its signal, and are the last to be taken:
    otherwise the ages of six donors lose a fifth of their recall.
    """
    rng, drawn = np.random.default_rng(seed), np.tile(targets, (20 * limit, 1, 1))
    for stratum in np.unique(strata):
        own = np.flatnonzero(strata == stratum)
        if paired is not None and paired[own[0]]:
            flipped = 1 + np.flatnonzero(rng.random(len(drawn) - 1) < 0.5)
            drawn[np.ix_(flipped, own)] = targets[own].min(axis=0) + targets[own].max(axis=0) - targets[own]
        else:
            drawn[1:, own] = targets[rng.permuted(np.tile(own, (len(drawn) - 1, 1)), axis=1)]
    probe = rng.random((len(strata), 1))
    marks = np.abs(drawn[..., 0] @ (probe - _means(probe, strata)[strata])).round(10)
    others = np.sort(np.unique(marks, return_index=True)[1])[1:]
    likeness = drawn[..., 0] @ (targets - _means(targets, strata)[strata])[:, 0]
    others = others[np.argsort((likeness[others] / likeness[0]).round(9) ** 2 > 0.5, kind="stable")]
    return drawn[[0, *others[:limit]]].transpose(1, 0, 2).copy()


def _means(values: ndarray, labels: ndarray, weights: ndarray | None = None) -> ndarray:
    """Labels x columns."""
    weights = np.ones(len(labels)) if weights is None else weights
    members = coo_matrix((weights, (labels, np.arange(len(labels))))).tocsr()
    return np.ascontiguousarray(members @ values / np.maximum(np.bincount(labels, weights), 1e-300)[:, None])


def _varies_within(values: ndarray, labels: ndarray) -> ndarray:
    """Whether each column takes several values among the rows with that row's label."""
    return _means(np.abs(values - _means(values, labels)[labels]), labels)[labels] > 1e-9
