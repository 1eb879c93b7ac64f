"""A hidden Markov chain along the genome, whose steps at each bin are learnt from similar cells."""

import numpy as np

from ..._support.jit import kernel

RATIOS = np.array([1 / 32, 1 / 2, 0.72, 1, 1.28, 3 / 2, 2, 3, 5])
"""The states. 0.72 and 1.28 stand for one copy in three or four."""
NEUTRAL = 3

_ENTER, _ENTER_AT_START, _LEAVE = 1e-4, 3e-3, 1e-2
"""Before any cell is seen: the chances of stepping into each other state, and of returning to the neutral one."""
_PRIOR_CELLS = 5
_TAIL = 7
"""Degrees of freedom of the noise, so that one wild bin makes no segment."""


def first_steps(firsts: np.ndarray) -> np.ndarray:
    """Bins x from x to. A chromosome's first bin, marked in `firsts`, is reached from the neutral state."""
    steps = np.full((len(firsts), len(RATIOS), len(RATIOS)), _ENTER)
    steps[firsts] = _ENTER_AT_START
    steps[:, :, NEUTRAL] = _LEAVE
    states = np.arange(len(RATIOS))
    steps[:, states, states] += 1 - steps.sum(axis=2)
    return steps


def learn_steps(counts: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """From the expected steps of some cells. One cell's worth is left out, so that none confirms its own noise."""
    steps = (counts - 1).clip(0) + _PRIOR_CELLS * prior
    return steps / steps.sum(axis=2, keepdims=True)


def decode(
    ratios: np.ndarray, counting: np.ndarray, extra: np.ndarray, steps: np.ndarray, firsts: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Cells x bins of the likeliest states and of the mean ratios, and the cells' expected steps.

    In a state of ratio c, the root of a bin's ratio is Student's t about `sqrt(c)`, with the squared scale
    `(counting + extra * c) / 4`. `counting` is cells x bins, and `extra` has one value for each cell.
    """
    states, means, counts = np.empty(ratios.shape, np.int8), np.empty(ratios.shape), np.zeros_like(steps)
    _forward_backward(np.sqrt(ratios), counting, extra, steps, firsts, RATIOS, np.sqrt(RATIOS), states, means, counts)
    return states, means, counts


@kernel
def _forward_backward(
    roots: np.ndarray,
    counting: np.ndarray,
    extra: np.ndarray,
    steps: np.ndarray,
    firsts: np.ndarray,
    levels: np.ndarray,
    level_roots: np.ndarray,
    states: np.ndarray,
    means: np.ndarray,
    counts: np.ndarray,
) -> None:
    n_bins, n_states = len(firsts), len(levels)
    forward, likely = np.empty((n_bins, n_states)), np.empty((n_bins, n_states))
    backward, ahead = np.empty(n_states), np.empty(n_states)
    for cell in range(len(roots)):
        for at in range(n_bins):
            total = 0.0
            for state in range(n_states):
                precision = 4 / (counting[cell, at] + extra[cell] * levels[state])
                miss = roots[cell, at] - level_roots[state]
                likely[at, state] = np.sqrt(precision) / (1 + miss * miss * precision / _TAIL) ** ((_TAIL + 1) // 2)
                reached = steps[at, NEUTRAL, state]
                if not firsts[at]:
                    reached = 0.0
                    for before in range(n_states):
                        reached += forward[at - 1, before] * steps[at, before, state]
                forward[at, state] = reached * likely[at, state]
                total += forward[at, state]
            for state in range(n_states):
                forward[at, state] /= total
                likely[at, state] /= total
        for at in range(n_bins - 1, -1, -1):
            mean = most = 0.0
            for state in range(n_states):
                if at == n_bins - 1 or firsts[at + 1]:
                    backward[state] = 1
                ahead[state] = backward[state] * likely[at, state]
                chance = forward[at, state] * backward[state]
                mean += chance * levels[state]
                if chance > most:
                    most, states[cell, at] = chance, state
                if firsts[at]:
                    counts[at, NEUTRAL, state] += chance
            means[cell, at] = mean
            if not firsts[at]:
                for before in range(n_states):
                    onward = 0.0
                    for state in range(n_states):
                        step = steps[at, before, state] * ahead[state]
                        counts[at, before, state] += forward[at - 1, before] * step
                        onward += step
                    backward[before] = onward
