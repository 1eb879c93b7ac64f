"""A site's two counts as one unsigned number.

With m methylated reads among n, the code is n (n + 1) / 2 + m. It is 0 only where there is no read, so a sparse
matrix may drop its zeros; it fits one byte up to 21 reads; and it means the same in any integer type, so matrices of
different types can be joined.
"""

import numpy as np

MAX_READS = 2**31 - 1
"""The most reads that one site may have in one cell."""


def encode(methylated: np.ndarray, total: np.ndarray) -> np.ndarray:
    """Codes, in the smallest type that holds them, from int64 counts."""
    codes = (total * (total + 1) >> 1) + methylated
    return codes.astype(np.min_scalar_type(codes.max(initial=0)))


def _solve(codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    codes = codes.astype(np.int64)
    total = np.sqrt(2.0 * codes).astype(np.int64)  # n or n + 1
    total -= (total * (total + 1) >> 1) > codes
    methylated = codes - (total * (total + 1) >> 1)
    return methylated, total - methylated


_METHYLATED, _UNMETHYLATED = _solve(np.arange(2**16))


def decode(codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Methylated and unmethylated counts, as int64."""
    if codes.max(initial=0) >= len(_METHYLATED):
        return _solve(codes)
    places = codes.astype(np.intp)
    return _METHYLATED.take(places), _UNMETHYLATED.take(places)
