"""The coverage that a cell would have without any change, and its noise."""

import numpy as np
from scipy.ndimage import median_filter, uniform_filter1d

_MAD = 1.4826
_LEAST_NOISE = 0.03
"""No bin's coverage is trusted further than this share."""
_BIWEIGHT = 4.685
"""Steps this many deviations from the fit have no weight: Tukey's biweight at 95% efficiency."""
_BIAS_ROUNDS = 6


def median_cell(coverage: np.ndarray, depths: np.ndarray) -> np.ndarray:
    """Each bin's median of coverage over depth. One call's worth of the mean keeps it above 0 in shallow cells."""
    mean = coverage.sum(axis=0) / depths.sum(axis=0)
    return mean * np.median((coverage + 1) / (depths * mean + 1), axis=0)


def commonest_ratio(coverage: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """Cells x 1: the middle of the narrowest range that holds two fifths of a cell's ratios, in runs of five bins."""
    found, wanted = (uniform_filter1d(values, 5, axis=1) for values in (coverage, expected))
    logs = np.sort(np.log((found + 0.1) / (wanted + 0.1)), axis=1)
    span = 2 * logs.shape[1] // 5
    first = (logs[:, span:] - logs[:, :-span]).round(9).argmin(axis=1, keepdims=True)
    return np.exp(np.take_along_axis(logs, first + span // 2, axis=1))


def density_bias(coverage: np.ndarray, expected: np.ndarray, traits: np.ndarray, firsts: np.ndarray) -> np.ndarray:
    """Cells x bins: the factor by which each cell favours bins for their `traits`, such as their density of CpGs.

    It is fitted to the steps between neighbouring bins, which a gain or loss moves only at its two ends. The fit
    starts from no bias and gives far steps no weight: among few bins, those ends would otherwise decide it. Each cell's
    coefficients are drawn towards 0 as far as their spread between the cells is noise.
    """
    traits = traits - np.median(traits, axis=0)
    design = np.diff(traits, axis=0)[~firsts[1:]]
    if len(design) < 5 * traits.shape[1]:
        return np.ones_like(coverage)
    steps = np.diff(np.log((coverage + 1) / (expected + 1)))[:, ~firsts[1:]]
    basis, scales, turns = np.linalg.svd(design, full_matrices=False)
    fits = np.zeros((len(steps), len(scales)))
    for _ in range(_BIAS_ROUNDS):
        misses = steps - fits @ basis.T
        spread = _MAD * np.median(np.abs(misses), axis=1, keepdims=True) + 1e-9
        fits += (misses * (1 - (misses / (_BIWEIGHT * spread)) ** 2).clip(0) ** 2) @ basis
    noise = 1.5 * spread**2  # successive steps share a bin
    signal = np.mean(fits**2 - noise, axis=0).clip(0)
    coefficients = fits * signal / (signal + noise) / np.where(scales > 1e-9, scales, np.inf) @ turns
    return np.exp(coefficients @ traits.T)


def shared_jitter(coverage: np.ndarray, expected: np.ndarray, firsts: np.ndarray) -> np.ndarray:
    """For each bin, the factor by which these cells together stand out from the two bins on either side.

    That is noise of their plate or of the reference. What stands out by over three deviations is left as a change.
    """
    logs = np.log((coverage.sum(axis=0) + 1) / (expected.sum(axis=0) + 1))
    chromosomes = np.split(logs, np.flatnonzero(firsts)[1:])
    jitter = logs - np.concatenate([median_filter(part, 5, mode="mirror") for part in chromosomes])
    most = 3 * _MAD * np.median(np.abs(np.diff(logs))) / np.sqrt(2)
    return np.exp(jitter.clip(-most, most))


def extra_variance(coverage: np.ndarray, fitted: np.ndarray) -> np.ndarray:
    """Each cell's squared coefficient of variation beyond counting, from the steps between neighbouring bins."""
    steps = np.diff(2 * np.sqrt(coverage / fitted))
    variance = (_MAD * np.median(np.abs(steps), axis=1)) ** 2 / 2
    return np.maximum(variance - np.median(1 / fitted, axis=1), _LEAST_NOISE**2)


def design_effect(coverage: np.ndarray, fitted: np.ndarray) -> float:
    """`(1 + r) / (1 - r)`, where r correlates neighbouring bins' noise in the median cell: waves are no changes."""
    misses = np.sqrt(coverage / fitted) - 1
    sums, steps = (np.median(np.abs(misses[:, 1:] + sign * misses[:, :-1]), axis=1) for sign in (1, -1))
    return max(float(np.median(sums / (steps + 1e-9))) ** 2, 1)
