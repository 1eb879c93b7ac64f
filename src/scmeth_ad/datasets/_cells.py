"""What a study adds to its cells' labels: classes, sorted plates, sexes, doublets and failed wells."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ._population import draw_labels, shuffled_quantiles

# An empty well has this share of a cell's reads, and an unconverted one this conversion failure.
EMPTY_DEPTH = 0.01
UNCONVERTED_FAILURE = 0.3


def draw_equal_groups(prefix: str, n_groups: int, n_cells: int, rng: np.random.Generator) -> pd.Categorical:
    return draw_labels(prefix, np.linspace(0, 1, n_groups + 1), shuffled_quantiles(n_cells, rng))


def classes_of(types: pd.Categorical, n_classes: int) -> pd.Categorical:
    """Give each class a run of consecutive types."""
    quantiles = (np.asarray(types.codes) + 0.5) / len(types.categories)
    return draw_labels("class", np.linspace(0, 1, n_classes + 1), quantiles)


def draw_sorted_batches(
    types: pd.Categorical, composition: Sequence[Sequence[float]], n_batches: int, rng: np.random.Generator
) -> pd.Categorical:
    """Divide each type among the batches in the ratio of its row."""
    if [np.shape(row) for row in composition] != [(n_batches,)] * len(types.categories) or not all(
        np.isfinite(row).all() and min(row) >= 0 and sum(row) > 0 for row in composition
    ):
        raise ValueError(
            f"`batch_composition` needs a row for each type ({len(types.categories)}) with its share in each batch "
            f"(`n_batches={n_batches}`), not {composition}."
        )
    codes = np.empty(len(types), dtype=np.int64)
    for code, row in enumerate(composition):
        cells = np.flatnonzero(types.codes == code)
        codes[cells] = np.searchsorted(np.cumsum(row) / sum(row), shuffled_quantiles(len(cells), rng))
    return pd.Categorical.from_codes(codes, pd.Index([f"batch_{i}" for i in range(n_batches)], dtype=object))


def draw_sexes(donors: pd.Categorical, rng: np.random.Generator) -> pd.Categorical:
    """Donors are female and male in turn. Without donors, half of the cells are of each sex."""
    numbers = donors.codes if len(donors.categories) > 1 else rng.permutation(len(donors))
    return pd.Categorical.from_codes(numbers % 2, pd.Index(["female", "male"], dtype=object))


def draw_partners(batches: pd.Categorical, rate: float, rng: np.random.Generator) -> NDArray[np.int64]:
    """Return for each doublet the cell of its batch that its second nucleus is like, and -1 for single cells."""
    partners = np.full(len(batches), -1)
    doublets = shuffled_quantiles(len(batches), rng) < rate
    for code in np.unique(batches.codes[doublets]):
        in_batch = batches.codes == code
        partners[doublets & in_batch] = rng.choice(np.flatnonzero(in_batch), (doublets & in_batch).sum())
    return partners


def draw_failures(n_cells: int, rate: float, rng: np.random.Generator) -> pd.Categorical:
    codes = np.searchsorted([rate / 2, rate], shuffled_quantiles(n_cells, rng))
    return pd.Categorical.from_codes(codes, pd.Index(["empty", "unconverted", "good"], dtype=object))
