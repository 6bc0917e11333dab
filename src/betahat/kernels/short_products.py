"""X'X in 16-bit integers, which a processor multiplies two to four times as fast as it does floats.

The rows of X are taken in *runs* of 128, and rounded to integers of at most 4,095, so that a run's products sum
exactly in 32 bits. The runs' sums are then added in single precision. Two rows share each 32-bit word, since one
instruction multiplies both halves of a word and adds the two products. A *strip* is a vector's worth of columns.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba.extending import intrinsic
from numpy.typing import NDArray

from betahat.kernels.jit import inline, kernel
from betahat.kernels.simd import WORDS, aligned_zeros, load, splat, store

RUN = 128
"""The number of rows that share a scale."""
_GREATEST = 4095
"""The greatest entry after scaling. RUN times its square is below 2³¹."""
_TILE = 16
"""This many columns are transposed together, so that each line of the cache is used whole."""

Words = NDArray[np.int32]
"""(strips of WORDS columns, runs, pairs of rows, WORDS)."""


def empty_words(n_runs: int, n_columns: int) -> Words:
    """Room for so many runs of a matrix."""
    shape = math.ceil(n_columns / WORDS), n_runs, RUN // 2, WORDS
    return aligned_zeros(math.prod(shape), np.int32).reshape(shape)


def empty_sums(n_columns: int) -> NDArray[np.float32]:
    """Zeros to which the lower triangle of X'X can be added, with shape (strips, WORDS, columns of all strips)."""
    n_strips = math.ceil(n_columns / WORDS)
    return np.zeros((n_strips, WORDS, n_strips * WORDS), np.float32)


@intrinsic
def _add_pairs(_: Any, sums: Any, left: Any, right: Any) -> Any:
    """`sums` plus, for each word of two vectors, the product of the low halves and that of the high halves."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def widened(words: Any) -> Any:
            halves = builder.bitcast(words, ir.VectorType(ir.IntType(16), 2 * WORDS))
            return builder.sext(halves, ir.VectorType(ir.IntType(32), 2 * WORDS))

        products = builder.mul(*map(widened, values[1:]))
        low, high = (ir.Constant(left.llvm, list(range(half, 2 * WORDS, 2))) for half in (0, 1))
        pairs = builder.add(*(builder.shuffle_vector(products, products, lanes) for lanes in (low, high)))
        return builder.add(values[0], pairs)

    return sums(sums, left, right), generate


@inline
def _word(low: np.float32, high: np.float32) -> Any:
    return np.int32(np.rint(low)) & 0xFFFF | np.int32(np.rint(high)) << 16


@kernel
def round_run(rows: NDArray[np.float32], greatest: float, words: Words, run: int) -> float:
    """Store up to RUN rows, with no entry beyond ±`greatest`, as one run. Return what a rounded 1 stands for."""
    unit = max(greatest, 1e-15) / _GREATEST
    scale = np.float32(1 / unit)
    zeros = np.zeros(rows.shape[1], np.float32)
    for pair in range(RUN // 2):
        low = rows[2 * pair] if 2 * pair < len(rows) else zeros
        high = rows[2 * pair + 1] if 2 * pair + 1 < len(rows) else zeros
        for strip in range(len(words)):
            out = words[strip, run, pair]
            lows, highs = low[strip * WORDS :], high[strip * WORDS :]
            for i in range(min(WORDS, len(lows))):
                out[i] = _word(lows[i] * scale, highs[i] * scale)
    return unit


@kernel
def round_columns(columns: NDArray[np.float32], words: Words) -> None:
    """Store a matrix that is given column by column, and whose entries need no scaling."""
    pairs = np.zeros(words.shape[1] * RUN // 2, np.int32)
    n_rows = columns.shape[1]
    for j in range(len(columns)):
        column = columns[j]
        for i in range(n_rows // 2):
            pairs[i] = _word(column[2 * i], column[2 * i + 1])
        if n_rows % 2:
            pairs[n_rows // 2] = _word(column[-1], np.float32(0))
        out = words[j // WORDS].reshape(-1, WORDS)
        for i in range(len(pairs)):
            out[i, j % WORDS] = pairs[i]


@kernel
def add_products(words: Words, units: NDArray[np.float32], strip: int, out: NDArray[np.float32]) -> None:
    """Add one strip's products with itself and each earlier strip to its rows of X'X, which are `out`."""
    sums = aligned_zeros(4 * WORDS, np.int32).reshape(4, WORDS)
    for other in range(strip + 1):
        for run, unit in enumerate(units):
            left, right = words[strip, run], words[other, run]
            for row in range(0, WORDS, 4):
                first = second = third = fourth = splat(np.int32(0))
                for pair in range(RUN // 2):
                    columns = load(right, pair * WORDS)
                    first = _add_pairs(first, columns, splat(left[pair, row]))
                    second = _add_pairs(second, columns, splat(left[pair, row + 1]))
                    third = _add_pairs(third, columns, splat(left[pair, row + 2]))
                    fourth = _add_pairs(fourth, columns, splat(left[pair, row + 3]))
                store(sums, 0, first)
                store(sums, WORDS, second)
                store(sums, 2 * WORDS, third)
                store(sums, 3 * WORDS, fourth)
                for i in range(4):
                    target = out[row + i, other * WORDS :]
                    for column in range(WORDS):
                        target[column] += unit * unit * np.float32(sums[i, column])


@kernel
def symmetric(sums: NDArray[np.float32], scale: NDArray[np.float32]) -> NDArray[np.float32]:
    """The whole of X'X, with each of its rows and columns multiplied by an entry of `scale`."""
    lower = sums.reshape(-1, sums.shape[2])
    matrix = np.empty((len(scale), len(scale)), np.float32)
    for first in range(0, len(scale), _TILE):
        for j in range(first, len(scale)):
            for k in range(first, min(first + _TILE, j + 1)):
                matrix[j, k] = matrix[k, j] = lower[j, k] * scale[j] * scale[k]
    return matrix
