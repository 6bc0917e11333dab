"""Products with genotypes that stay packed.

A variant is a row of bytes somewhere in memory: PLINK's 2-bit codes, or one byte of dosage a person.
Its table gives the value of each code (two copies, missing, one copy, none), so centring, scaling and
mean imputation cost nothing.

People come in chunks of 256. One vector holds the people that share a bit position in the chunk's 16
words, so vectors over people are kept in that *lane order*: a 16 × 16 transpose of each chunk.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from betahat.kernels.jit import inline, kernel
from betahat.kernels.simd import FLOATS, Vector, interpolate, load, load_table, lookup, prefetch, splat, store, total

CHUNK = 256
TILE = 64
"""Variants summed in single precision before the sum is carried into double."""
_AHEAD = 8192
"""Bytes. The processor's own prefetching stops at each page of a mapped file."""


class Rows(NamedTuple):
    """Variants as the kernels see them. Each address must be readable for whole chunks."""

    address: NDArray[np.int64]
    dosage: NDArray[np.bool_]
    tables: NDArray[np.float32]


@inline
def _values(table: Vector, address: int, dosage: bool, first: int, plane: int) -> Vector:
    if dosage:
        return interpolate(table, address + first + FLOATS * plane)
    return lookup(table, address + (first >> 2), plane)


@inline
def _dot_row(table: Vector, address: int, dosage: bool, vector: NDArray[np.float32]) -> float:
    a = b = c = d = splat(np.float32(0))
    for first in range(0, len(vector), CHUNK):
        prefetch(address + (first >> 2) + _AHEAD)
        for plane in range(0, FLOATS, 4):
            at = first + FLOATS * plane
            a += _values(table, address, dosage, first, plane) * load(vector, at)
            b += _values(table, address, dosage, first, plane + 1) * load(vector, at + FLOATS)
            c += _values(table, address, dosage, first, plane + 2) * load(vector, at + 2 * FLOATS)
            d += _values(table, address, dosage, first, plane + 3) * load(vector, at + 3 * FLOATS)
    return total((a + b) + (c + d))


@inline
def dot_row(rows: Rows, j: int, vector: NDArray[np.float32]) -> float:
    """x_j'vector."""
    table = load_table(rows.tables, j)
    if rows.dosage[j]:
        return _dot_row(table, rows.address[j], True, vector)
    return _dot_row(table, rows.address[j], False, vector)


@inline
def _sum_planes(tile: Rows, count: int, any_dosage: bool, first: int, plane: int, out: NDArray[np.float32]) -> None:
    """Eight planes of one chunk, which is as many sums as the registers hold."""
    a = b = c = d = e = f = g = h = splat(np.float32(0))
    for i in range(count):
        table, address, dosage = load_table(tile.tables, i), tile.address[i], any_dosage and tile.dosage[i]
        a += _values(table, address, dosage, first, plane)
        b += _values(table, address, dosage, first, plane + 1)
        c += _values(table, address, dosage, first, plane + 2)
        d += _values(table, address, dosage, first, plane + 3)
        e += _values(table, address, dosage, first, plane + 4)
        f += _values(table, address, dosage, first, plane + 5)
        g += _values(table, address, dosage, first, plane + 6)
        h += _values(table, address, dosage, first, plane + 7)
    for step, value in enumerate((a, b, c, d, e, f, g, h)):
        store(out, first + FLOATS * (plane + step), value)


@inline
def _sum_tile(tile: Rows, count: int, any_dosage: bool, out: NDArray[np.float32]) -> None:
    for first in range(0, len(out), CHUNK):
        _sum_planes(tile, count, any_dosage, first, 0, out)
        _sum_planes(tile, count, any_dosage, first, 8, out)


@inline
def sum_next_tile(
    rows: Rows, start: int, stop: int, weights: NDArray[np.float64], tile: Rows, out: NDArray[np.float32]
) -> tuple[int, int]:
    """Set `out` to Σ w_j x_j over the next TILE variants of non-zero weight, using `tile` as scratch.

    Returns where to go on, and how many variants were summed; `out` is untouched if none were.
    """
    count, any_dosage = 0, False
    while start < stop and count < TILE:
        if weights[start] != 0:
            tile.address[count], tile.dosage[count] = rows.address[start], rows.dosage[start]
            any_dosage |= rows.dosage[start]
            for code in range(4):
                tile.tables[count, code] = weights[start] * rows.tables[start, code]
            count += 1
        start += 1
    if any_dosage:
        _sum_tile(tile, count, True, out)
    elif count:
        _sum_tile(tile, count, False, out)
    return start, count


@kernel
def aligned_floats(count: int) -> NDArray[np.float32]:
    """Scratch that starts on a cache line, so that no vector in it straddles two."""
    space = np.empty(count + FLOATS, np.float32)
    start = -(np.int64(space.ctypes.data) // 4) % FLOATS
    return space[start : start + count]


@kernel
def empty_tile() -> Rows:
    """Scratch for `sum_next_tile`."""
    return Rows(np.empty(TILE, np.int64), np.empty(TILE, np.bool_), np.empty((TILE, 4), np.float32))


@kernel
def dot(rows: Rows, vectors: NDArray[np.float32], out: NDArray[np.float64]) -> None:
    """Set out[j, c] = x_j'vectors[c]."""
    for start in range(0, len(out), TILE):
        for column in range(len(vectors)):
            vector = vectors[column]
            for j in range(start, min(start + TILE, len(out))):
                out[j, column] = dot_row(rows, j, vector)


@kernel
def combine(rows: Rows, weights: NDArray[np.float64], out: NDArray[np.float64]) -> None:
    """Add Σ_j weights[c, j] x_j to out[c]."""
    tile, part = empty_tile(), aligned_floats(out.shape[1])
    for first in range(0, weights.shape[1], 4 * TILE):
        stop = min(first + 4 * TILE, weights.shape[1])
        for column in range(len(out)):
            start = first
            while start < stop:
                start, count = sum_next_tile(rows, start, stop, weights[column], tile, part)
                if count:
                    for person in range(len(part)):
                        out[column, person] += part[person]


@kernel
def unpack(rows: Rows, mask: NDArray[np.float32], out: NDArray[np.float32]) -> None:
    """Set out[j] = x_j ∘ mask."""
    for j in range(len(out)):
        table, address, dosage = load_table(rows.tables, j), rows.address[j], rows.dosage[j]
        for first in range(0, len(mask), CHUNK):
            for plane in range(FLOATS):
                at = first + FLOATS * plane
                store(out, j * len(mask) + at, _values(table, address, dosage, first, plane) * load(mask, at))


@kernel
def moments(rows: Rows, mask: NDArray[np.float32], out: NDArray[np.float64]) -> None:
    """Set out[j] to the masked people's sum of x_j, sum of x_j², and number of missing calls."""
    only_missing = load_table(np.array([[0, 1, 0, 0]], np.float32), 0)
    for j in range(len(out)):
        table, address, dosage = load_table(rows.tables, j), rows.address[j], rows.dosage[j]
        sums = squares = missing = splat(np.float32(0))
        for first in range(0, len(mask), CHUNK):
            for plane in range(FLOATS):
                kept = load(mask, first + FLOATS * plane)
                x = _values(table, address, dosage, first, plane) * kept
                sums += x
                squares += x * x
                missing += _values(only_missing, address, dosage, first, plane) * kept
        out[j, 0], out[j, 1], out[j, 2] = total(sums), total(squares), total(missing)
