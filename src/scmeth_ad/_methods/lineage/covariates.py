"""What makes cells alike without descent, and the regression that takes it off."""

from dataclasses import dataclass

import numpy as np

from ..._model.cells import CellLevels

_LEVEL_DOUBT = 9 / 4
"""Over a cell's coverage, the square of three times the largest sampling error of a level."""


@dataclass(frozen=True)
class Covariates:
    """Cells x covariates: their values, and the squared differences that are too small to show an effect.

    A cell whose calls happen to fall on its clone's flips has both a further place and a further level. Where levels
    vary by no more than that, the slope between the two is steep and false, and would explain the clones away.
    """

    values: np.ndarray
    doubts: np.ndarray

    @classmethod
    def exact(cls, values: np.ndarray) -> "Covariates":
        return cls(values, np.zeros(values.shape))

    @classmethod
    def of(cls, groups: np.ndarray, levels: CellLevels, domain_depths: np.ndarray) -> "Covariates":
        """The groups, the log coverage, the global level and the depth of domains."""
        traits = np.column_stack([np.log1p(levels.coverage), levels.shifts, domain_depths])
        values = np.column_stack([groups, traits - traits.mean(axis=0)])
        doubts = np.zeros(values.shape)
        doubts[:, -2:] = _LEVEL_DOUBT / (levels.coverage[:, None] + 1)
        return cls(values, doubts)

    def take(self, cells: np.ndarray) -> "Covariates":
        return Covariates(self.values[cells], self.doubts[cells])

    def effects(self, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Least squares with the summed doubts as a ridge; the smallest coefficients if several fit."""
        roots = np.sqrt(weights)
        design = np.vstack([self.values * roots[:, None], np.diag(np.sqrt(weights @ self.doubts))])
        padded = np.concatenate([(targets.T * roots).T, np.zeros((design.shape[1], *targets.shape[1:]))])
        return np.linalg.lstsq(design, padded, rcond=1e-8)[0]

    def residuals(self, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return targets - self.values @ self.effects(targets, weights)
