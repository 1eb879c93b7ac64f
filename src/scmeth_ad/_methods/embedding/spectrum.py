"""The leading components of a matrix with gaps, scaled so that noise is alike in deep and shallow cells."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .entries import Block, Entries, with_data

Product = Callable[[np.ndarray], np.ndarray]

_KRYLOV_BLOCKS = 5
_EDGE_MARGIN = 1.05


@dataclass(frozen=True)
class Spectrum:
    """Singular vectors of the scaled matrix, their squared singular values, and the largest that noise gives."""

    cells: np.ndarray
    columns: np.ndarray
    squares: np.ndarray
    noise_edge: float

    @property
    def n_signal(self) -> int:
        return int((self.squares > self.noise_edge).sum())


class Scaled:
    """Weights times values; each column over the root of its weight, and then each row at unit length."""

    def __init__(self, entries: Entries) -> None:
        self.entries = entries
        self.column_scale = _inverse_root(entries.column_weights)
        factors = (self.column_scale**2).astype(np.float32)

        def add_squares(block: Block) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            squares = with_data(block.weighted, block.weighted.data**2)
            lengths = squares @ factors
            inverse = _inverse_root(lengths).astype(np.float32) ** 2
            # A cell with few entries would be a component of its own at full length.
            inverse *= 1 - 1 / (1 + np.diff(squares.indptr))
            return np.sqrt(inverse), inverse * lengths, (squares.T @ inverse) * factors

        scales, cell_squares, column_squares = zip(*entries.map(add_squares), strict=True)
        self.cell_scale = np.concatenate(scales).astype(np.float64)
        self.cell_squares = np.concatenate(cell_squares).astype(np.float64)
        self.column_squares = np.sum(column_squares, axis=0, dtype=np.float64)

    def to_cells(self, vectors: np.ndarray) -> np.ndarray:
        return self.cell_scale[:, None] * self.entries.over_columns(self.column_scale[:, None] * vectors)

    def to_columns(self, vectors: np.ndarray) -> np.ndarray:
        return self.column_scale[:, None] * self.entries.over_cells(self.cell_scale[:, None] * vectors)

    def spectrum(self, n_comps: int, rng: np.random.Generator, *, overlap: float = 1) -> Spectrum:
        """The leading components. `overlap` is the number of columns that hold the same call."""
        n_cells, n_columns = self.entries.shape
        n_comps = min(n_comps, n_cells, n_columns)
        # Drawn for the columns, so that the order of the cells does not matter.
        start = rng.standard_normal((n_columns, n_comps), dtype=np.float32)
        if n_cells <= n_columns:
            squares, cells = _leading(lambda basis: self.to_cells(self.to_columns(basis)), self.to_cells(start))
            columns = self.to_columns(cells) * _inverse_root(squares)
        else:
            squares, columns = _leading(lambda basis: self.to_columns(self.to_cells(basis)), start)
            cells = self.to_cells(columns) * _inverse_root(squares)
        return Spectrum(cells, columns, squares, self._noise_edge(squares, overlap))

    def _noise_edge(self, squares: np.ndarray, overlap: float) -> float:
        """The upper end of the Marchenko-Pastur law, for what the components above it leave."""
        total = self.cell_squares.sum()
        if total == 0:
            return np.inf
        n_cells = total**2 / (self.cell_squares**2).sum() - 1
        n_columns = total**2 / (self.column_squares**2).sum() / overlap
        edge = np.inf
        for found, square in enumerate(squares):
            if min(n_cells, n_columns) - found < 1:
                break
            spread = ((n_cells - found) ** -0.5 + (n_columns - found) ** -0.5) ** 2
            edge = min(edge, max(_EDGE_MARGIN * spread * (total - squares[:found].sum()), 1e-5 * total))
            if square <= edge:
                break
        return edge


def _inverse_root(values: np.ndarray) -> np.ndarray:
    return np.where(values > 1e-12, values, np.inf) ** -0.5


def _leading(multiply: Product, start: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Leading eigenvalues and vectors by block Krylov iteration (Musco and Musco 2015), with few passes."""
    size, width = start.shape
    if size <= width * _KRYLOV_BLOCKS:
        basis = np.eye(size)
        images = [multiply(basis[:, first : first + width]) for first in range(0, size, width)]
    else:
        basis, images = np.empty((size, 0)), []
        for _ in range(_KRYLOV_BLOCKS):
            block = np.linalg.qr(np.hstack([basis, images[-1] if images else start]))[0][:, -width:]
            basis = np.hstack([basis, block])
            images.append(multiply(block))
    values, vectors = np.linalg.eigh(basis.T @ np.hstack(images))
    return values[::-1][:width].clip(0), basis @ vectors[:, ::-1][:, :width]
