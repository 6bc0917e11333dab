"""The entries of the matrices in `model.evidence.whitening`, for variants in rising order of sample size.

`ld` is the LD matrix R in 16-bit integers, and `n` holds the sample sizes. A variant that the study lacks has n = 0.
"""

import math

import numpy as np
from numpy.typing import NDArray

from betahat.arrays import Floats, Indices
from betahat.kernels import UNIT
from betahat.kernels.jit import kernel
from betahat.kernels.lapack import Matrix

_TILE = 32
"""A matrix is mirrored in squares of this side, which stay in the cache."""


@kernel
def reordered(matrix: NDArray[np.int16], order: Indices) -> NDArray[np.int16]:
    """A copy of a symmetric matrix, with its rows and columns in this order."""
    out = np.empty(matrix.shape, np.int16)
    for j in range(len(order)):
        row, source = out[j], matrix[order[j]]
        for k in range(len(order)):
            row[k] = source[np.uint64(order[k])]  # Unsigned, so that it is not checked for a negative index.
    return out


@kernel
def fill_covariance(ld: NDArray[np.int16], n: Floats, noise: float, out: Matrix) -> None:
    """Write the upper triangle of C = R ∘ O + εI, for the last variants, which are those that the study has."""
    first = len(n) - len(out)
    inverse_root = 1 / np.sqrt(n[first:])
    for j in range(len(out)):
        row, correlations, inverses = out[j, j:], ld[first + j, first + j :], inverse_root[j:]
        own = math.sqrt(n[first + j]) / UNIT
        for k in range(len(row)):
            row[k] = correlations[k] * own * inverses[k]
        row[0] = 1 + noise


@kernel
def factor_without(factor: Matrix, position: int) -> Matrix:
    """The Cholesky factor of a matrix without one of its rows and columns, from that of the whole.

    Both are upper triangles. The row that is lost is rotated into each later row in turn.
    """
    size = len(factor) - 1
    out = np.empty((size, size), factor.dtype)
    for j in range(position):
        out[j, :position] = factor[j, :position]
        out[j, position:] = factor[j, position + 1 :]
    lost = factor[position, 1:].astype(np.float64)
    for j in range(position, size):
        row, old, rest = out[j, j:], factor[j + 1, j + 1 :], lost[j:]
        length = math.hypot(old[0], rest[0])
        cosine, sine = old[0] / length, rest[0] / length
        for k in range(len(row)):
            row[k] = cosine * old[k] + sine * rest[k]
            rest[k] = cosine * rest[k] - sine * old[k]
    return out


@kernel
def fill_remainder(ld: NDArray[np.int16], n: Floats, noise: float, out: Matrix) -> None:
    """Write E_jk = R_jk (n_j − n_k)/√n_j for k < j, and E_jj = −ε√n_j, for the last variants j."""
    first = len(n) - len(out)
    for j in range(first, len(n)):
        row, correlations = out[j - first], ld[j]
        own = 1 / (math.sqrt(n[j]) * UNIT)
        for k in range(j):
            row[k] = correlations[k] * own * (n[j] - n[k])
        row[j] = -noise * math.sqrt(n[j])
        row[j + 1 :] = 0


@kernel
def fill_information(ld: NDArray[np.int16], n: Floats, noise: float, out: Matrix) -> None:
    """Write the upper triangle of R_jk max(n_j, n_k) − ε diag(n)."""
    weights = n / UNIT
    for j in range(len(n)):
        row, correlations, later = out[j, j:], ld[j, j:], weights[j:]
        for k in range(len(row)):
            row[k] = correlations[k] * later[k]
        row[0] = (1 - noise) * n[j]


@kernel
def mirror(matrix: Matrix) -> None:
    """Copy the upper triangle onto the lower."""
    for first in range(0, len(matrix), _TILE):
        for j in range(first, len(matrix)):
            for k in range(first, min(first + _TILE, j)):
                matrix[j, k] = matrix[k, j]
