"""The leading singular vectors of a matrix that is only multiplied with."""

from typing import Any

import numpy as np

_KRYLOV_BLOCKS = 5


def truncated_svd(matrix: Any, n_comps: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Rows x components, singular values, and columns x components, by block Krylov iteration (Musco and Musco 2015).

    `matrix` needs only `shape`, `@` and `.T`. The random start is drawn for the columns, so with cells as the rows
    their order does not matter.
    """
    n_rows, n_columns = matrix.shape
    start = rng.standard_normal((n_columns, min(n_comps, n_rows, n_columns)), dtype=np.float32)
    wide, block = (matrix, matrix @ start) if n_rows <= n_columns else (matrix.T, start)
    size, width = block.shape
    if size <= width * _KRYLOV_BLOCKS:
        basis = np.eye(size)
        images = [wide @ (wide.T @ basis[:, first : first + width]) for first in range(0, size, width)]
    else:
        basis, images = np.empty((size, 0)), []
        for _ in range(_KRYLOV_BLOCKS):
            block = np.linalg.qr(np.hstack([basis, images[-1] if images else block]))[0][:, -width:]
            basis = np.hstack([basis, block])
            images.append(wide @ (wide.T @ block))
    squares, vectors = np.linalg.eigh(basis.T @ np.hstack(images))
    values, short = np.sqrt(squares[::-1][:width].clip(0)), basis @ vectors[:, ::-1][:, :width]
    long = wide.T @ short / np.where(values > 1e-6, values, np.inf)
    return (short, values, long) if n_rows <= n_columns else (long, values, short)
