"""The beta mixture of Luo et al. 2018, fitted by EM.

A cell's posterior is Beta(successes + 1, failures + 1). The cells of region r are `indptr[r]:indptr[r + 1]`.
Log likelihoods here leave out the posteriors' norms, which no parameter changes.
"""

from dataclasses import dataclass

import numpy as np

from ..._support.jit import kernel

MAX_STEPS = 1000
"""A fit that takes more is marked as not converged."""
_EDGE = 1e-12
"""What counts as 0. Rates stay this far inside (0, 1)."""
_PUBLISHED_START, _PUBLISHED_TOLERANCE = np.array([[0.8, 0.1], [0.4, 0.6]]), 1e-5
_TOLERANCE_PER_CELL = 3e-4
"""Of a step's gain. A thirtieth of it gives the same calls. A fixed one takes more steps the more cells there are."""


def published_posteriors(
    n_sites: np.ndarray, methylated: np.ndarray, total: np.ndarray, within: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A - 1 and b - 1 of Beta(a, b), with the prior that Luo et al. fit by moments, or else a flat one.

    `within` is the sum of x (1 - x / n) over the cell's sites.
    """
    mean = methylated / total
    binomial = mean * (1 - mean)
    spread = n_sites / np.maximum(n_sites - 1, 1) * (binomial - within / total)
    excess = spread - binomial / n_sites / total
    fitted = (n_sites > 1) & (spread > _EDGE) & (excess > _EDGE) & (binomial - spread > _EDGE)
    strength = np.divide(binomial - spread, excess, out=np.full(len(mean), 2.0), where=fitted)
    alpha = np.where(fitted, strength * mean, 1)
    return methylated + (alpha - 1), total - methylated + (strength - alpha - 1)


@dataclass
class Mixtures:
    """One fit per region. Rates and proportions are regions x states, highest rate first, NaN beyond `n_states`."""

    n_states: np.ndarray
    rates: np.ndarray
    proportions: np.ndarray
    log_likelihood: np.ndarray
    converged: np.ndarray

    def bic(self, n_cells: np.ndarray) -> np.ndarray:
        return -2 * self.log_likelihood + (2 * self.n_states - 1) * np.log(np.maximum(n_cells, 1))

    def adopt(self, other: "Mixtures", where: np.ndarray) -> None:
        """Take another fit's results in the regions of a mask."""
        for name, values in vars(self).items():
            values[where] = getattr(other, name)[where]


@dataclass(frozen=True)
class Posteriors:
    """The cells of some regions, ready to be fitted."""

    indptr: np.ndarray
    successes: np.ndarray
    failures: np.ndarray

    @property
    def n_cells(self) -> np.ndarray:
        return np.diff(self.indptr)

    def per_region(self, ufunc: np.ufunc, values: np.ndarray) -> np.ndarray:
        """Reduce one value per cell. A region without cells gets NaN."""
        covered = self.n_cells > 0
        result = np.full(len(covered), np.nan)
        result[covered] = ufunc.reduceat(values, self.indptr[:-1][covered])
        return result

    def log_norm(self) -> np.ndarray:
        """What makes a log likelihood that of the posterior densities."""
        from scipy.special import betaln

        return -self.per_region(np.add, betaln(self.successes + 1, self.failures + 1))

    def fit(self, n_states: int, width: int, *, published: bool, where: np.ndarray | None = None) -> Mixtures:
        """Fit the covered regions, or those of a mask, with results `width` states wide."""
        wanted = self.n_cells > 0 if where is None else where
        if published and n_states == 2:
            starts = np.tile(_PUBLISHED_START, (len(wanted), 1, 1, 1))
        else:
            starts = self._starts(n_states)
        tolerance = _PUBLISHED_TOLERANCE if published else _TOLERANCE_PER_CELL * self.n_cells
        fits, log_likelihood, converged = self.climb(starts, wanted, tolerance)
        ordered = np.full((2, len(wanted), width), np.nan)
        order = np.argsort(-fits[:, 0].round(9), axis=1, kind="stable")  # equal rates keep their order
        ordered[:, :, :n_states] = np.take_along_axis(fits, order[:, None], axis=2).transpose(1, 0, 2)
        return Mixtures(wanted * n_states, ordered[0], ordered[1], log_likelihood, converged)

    def climb(
        self, starts: np.ndarray, wanted: np.ndarray, tolerance: np.ndarray | float, max_steps: int = MAX_STEPS
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Run EM from regions x starts x (rates, proportions) x states, in place, and keep each region's best.

        Returns the parameters, the log likelihood, and whether the last step gained `tolerance` or less.
        """
        log_likelihood = np.full(starts.shape[:2], np.nan)
        converged = np.zeros(starts.shape[:2], dtype=bool)
        work = np.empty((7, starts.shape[-1]))
        cells = self.indptr, self.successes, self.failures
        tolerances = np.full(len(wanted), tolerance)
        _em(*cells, np.flatnonzero(wanted), tolerances, max_steps, work, starts, log_likelihood, converged)
        # Starts that end level must not be told apart by the order in which cells were added.
        best = np.arange(len(starts)), (log_likelihood >= log_likelihood.max(axis=1)[:, None] - 1e-7).argmax(axis=1)
        return np.where(wanted[:, None, None], starts[best], np.nan), log_likelihood[best], converged[best]

    def _starts(self, n_states: int) -> np.ndarray:
        """States spread over all the cells' rates; a common state with rare ones below it; and with rare ones above.

        Without the last two, blood cells give a quarter fewer calls.
        """
        trials = self.successes + self.failures
        mean = self.per_region(np.add, self.successes) / self.per_region(np.add, trials)
        if n_states == 1:
            return np.stack([mean.clip(_EDGE, 1 - _EDGE), np.ones(len(mean))], axis=1).reshape(-1, 1, 2, 1)
        rates = (self.successes + 0.5) / (trials + 1)
        lowest, highest = self.per_region(np.minimum, rates), self.per_region(np.maximum, rates)
        mean, rare = mean.clip(lowest, highest), 1 / np.sqrt(self.n_cells + 3)[:, None]
        starts = np.full((len(mean), 3, 2, n_states), 1 / n_states)
        for start, ends in enumerate([(highest, lowest), (mean, lowest), (mean, highest)]):
            starts[:, start, 0] = np.linspace(*ends, n_states, axis=1)
        starts[:, 1:, 1] = np.hstack([1 - rare, *[rare / (n_states - 1)] * (n_states - 1)])[:, None]
        return starts


def memberships(
    regions: np.ndarray, successes: np.ndarray, failures: np.ndarray, rates: np.ndarray, proportions: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each entry's most probable state, from 1, and its probability. `regions` are its rows of the parameters."""
    states, probabilities = np.empty(len(regions), dtype=np.int8), np.empty(len(regions), dtype=np.float32)
    logs = np.stack([np.log(rates), np.log1p(-rates), np.log(np.maximum(proportions, 1e-300))], axis=2)
    _assign(regions.astype(np.int64), successes, failures, logs, states, probabilities)
    return states, probabilities


@kernel
def _em(
    indptr: np.ndarray,
    successes: np.ndarray,
    failures: np.ndarray,
    regions: np.ndarray,
    tolerances: np.ndarray,
    max_steps: int,
    work: np.ndarray,
    fits: np.ndarray,
    log_likelihoods: np.ndarray,
    converged: np.ndarray,
) -> None:
    n_states = fits.shape[3]
    for place in range(len(regions)):
        region = regions[place]
        n_cells = indptr[region + 1] - indptr[region]
        for start in range(fits.shape[1]):
            previous = log_likelihood = -np.inf
            for step in range(max_steps + 1):
                for state in range(n_states):
                    rate = fits[region, start, 0, state]
                    work[0, state], work[1, state] = np.log(rate), np.log(1 - rate)
                    work[2, state] = np.log(fits[region, start, 1, state])
                    work[4, state] = work[5, state] = work[6, state] = 0.0
                if n_states == 2:
                    log_likelihood = _expect_two(successes, failures, indptr[region], indptr[region + 1], work)
                else:
                    log_likelihood = _expect(successes, failures, indptr[region], indptr[region + 1], work)
                converged[region, start] = log_likelihood - previous <= tolerances[region]
                if converged[region, start] or step == max_steps:
                    break
                previous = log_likelihood
                for state in range(n_states):
                    fits[region, start, 1, state] = work[4, state] / n_cells
                    if work[6, state] > 0:
                        rate = work[5, state] / work[6, state]
                        fits[region, start, 0, state] = _EDGE if rate < _EDGE else min(rate, 1 - _EDGE)
            log_likelihoods[region, start] = log_likelihood


@kernel
def _expect(successes: np.ndarray, failures: np.ndarray, first: int, stop: int, work: np.ndarray) -> float:
    """The E step, which returns the log likelihood.

    The rows of `work` hold each state's log rate, log(1 - rate) and log proportion; scratch; and the cells, successes
    and trials that are added up here.
    """
    n_states = work.shape[1]
    log_likelihood, product = 0.0, 1.0
    for cell in range(first, stop):
        up, down = successes[cell], failures[cell]
        top, total = -np.inf, 0.0
        for state in range(n_states):
            work[3, state] = log = up * work[0, state] + down * work[1, state] + work[2, state]
            top = log if log > top else top
        for state in range(n_states):
            work[3, state] = ratio = np.exp(work[3, state] - top)
            total += ratio
        for state in range(n_states):
            share = work[3, state] / total
            work[4, state] += share
            work[5, state] += share * up
            work[6, state] += share * (up + down)
        log_likelihood += top
        product *= total
        if product > 1e280:
            log_likelihood, product = log_likelihood + np.log(product), 1.0
    return log_likelihood + np.log(product)


@kernel
def _expect_two(successes: np.ndarray, failures: np.ndarray, first: int, stop: int, work: np.ndarray) -> float:
    """`_expect` for two states, where most of the time goes: one exponential per cell, and sums in registers."""
    log_likelihood, product = 0.0, 1.0
    cells_0 = cells_1 = ups_0 = ups_1 = trials_0 = trials_1 = 0.0
    for cell in range(first, stop):
        up, down = successes[cell], failures[cell]
        log_0 = up * work[0, 0] + down * work[1, 0] + work[2, 0]
        log_1 = up * work[0, 1] + down * work[1, 1] + work[2, 1]
        ratio, leads = np.exp(-abs(log_0 - log_1)), 1.0 * (log_0 > log_1)
        larger = 1 / (1 + ratio)
        share_0, share_1 = larger * (leads + (1 - leads) * ratio), larger * (1 - leads + leads * ratio)
        cells_0, ups_0, trials_0 = cells_0 + share_0, ups_0 + share_0 * up, trials_0 + share_0 * (up + down)
        cells_1, ups_1, trials_1 = cells_1 + share_1, ups_1 + share_1 * up, trials_1 + share_1 * (up + down)
        log_likelihood += log_0 if log_0 > log_1 else log_1
        product *= 1 + ratio
        if product > 1e280:
            log_likelihood, product = log_likelihood + np.log(product), 1.0
    work[4, 0], work[5, 0], work[6, 0] = cells_0, ups_0, trials_0
    work[4, 1], work[5, 1], work[6, 1] = cells_1, ups_1, trials_1
    return log_likelihood + np.log(product)


@kernel
def _assign(
    regions: np.ndarray,
    successes: np.ndarray,
    failures: np.ndarray,
    logs: np.ndarray,
    states: np.ndarray,
    probabilities: np.ndarray,
) -> None:
    for entry in range(len(regions)):
        region, best, top, total = regions[entry], 0, -np.inf, 0.0
        for state in range(logs.shape[1]):
            log = successes[entry] * logs[region, state, 0] + failures[entry] * logs[region, state, 1]
            log += logs[region, state, 2]
            if log > top + 1e-9:
                best, top, total = state, log, 1 + (total * np.exp(top - log) if state else 0.0)
            elif not np.isnan(log):
                total += np.exp(log - top)
        states[entry], probabilities[entry] = best + 1, 1 / total
