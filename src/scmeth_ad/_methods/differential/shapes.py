"""The courses that methylation may take along a variable."""

import numpy as np
import pandas as pd

N_STAGES = 5
"""The parts, with equal numbers of cells, into which a variable is cut: enough to show a peak."""
_CENTRES = (np.arange(N_STAGES) + 0.5) / N_STAGES

NAMES = np.array([("fall", "rise")] * (1 + N_STAGES) + [("dip", "peak")] * (N_STAGES - 2))
"""For each shape, its name with a negative and with a positive score."""
QUANTILES = np.concatenate([[np.nan], _CENTRES, _CENTRES[1:-1]])
"""Where each shape changes fastest, or has its top."""


def shapes_of(values: np.ndarray, *, smooth: bool) -> np.ndarray:
    """Cells x shapes between 0 and 1: the line and, if `smooth`, cosine steps and bumps on the cells' ranks."""
    shapes = [(values - values.min()) / np.ptp(values)]
    if smooth:
        away = ((pd.Series(values).rank().to_numpy() - 0.5) / len(values) - _CENTRES[:, None]) * N_STAGES
        shapes += [
            *(1 + np.sin(np.pi / 2 * away.clip(-1, 1))) / 2,
            *(1 + np.cos(np.pi * (away[1:-1] / 1.5).clip(-1, 1))) / 2,
        ]
    return np.column_stack(shapes)


def running_mean(x: np.ndarray, y: np.ndarray, weights: np.ndarray, grid: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For figures: the weighted mean of y round each point of the grid, and its standard error; NaN without data.

    The kernel is Gaussian, with half the width of Silverman's rule.
    """
    width = 0.5 * (x.std() or 1) * (np.count_nonzero(weights) or 1) ** -0.2
    away = np.where(weights > 0, ((x - grid[:, None]) / width) ** 2 / 2, np.inf)
    with np.errstate(invalid="ignore", divide="ignore"):
        near = weights * np.exp(away.min(axis=1, keepdims=True) - away)
        near /= near.sum(axis=1, keepdims=True)
        mean, squares = near @ y, (near**2).sum(axis=1)
        return mean, np.sqrt((near * (y - mean[:, None]) ** 2).sum(axis=1) * squares / (1 - squares).clip(0))
