"""How well cells or groups fit lists of marker genes."""

import numpy as np
from scipy.special import ndtri

MOST_CONTROLS = 300
"""Unlisted genes that show how much scores vary anyway. So many give the standard deviation to about 4%."""

_FEWEST_CONTROLS = 20
_CHANCE = 0.05  # that a cell or group which fits no list is named all the same


def best_lists(signals: np.ndarray, variances: np.ndarray, lists: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Units x lists of mean signals, and each unit's best list among those beyond chance, or -1.

    `signals` and `variances` are units x genes. The genes in no list are controls.
    """
    controls = np.delete(signals, np.concatenate(lists), axis=1)
    spread = (controls**2).mean(axis=1) if controls.shape[1] >= _FEWEST_CONTROLS else np.zeros(len(signals))
    means = np.column_stack([signals[:, genes].mean(axis=1) for genes in lists])
    noise = np.column_stack([np.maximum(variances[:, genes].mean(axis=1), spread) / len(genes) for genes in lists])
    clear = means > -ndtri(_CHANCE / len(lists)) * np.sqrt(noise)
    return means, np.where(clear.any(axis=1), np.where(clear, means, -np.inf).argmax(axis=1), -1)
