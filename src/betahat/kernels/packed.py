"""Products with genotypes that stay packed.

A variant is a row of bytes somewhere in memory: PLINK's 2-bit codes, or one byte of dosage a sample.
Its table gives the value of each code (two copies, missing, one copy, none), so centring, scaling and
mean imputation cost nothing.

Samples come in chunks of 256. Those who share a bit position in the chunk's 16 words are decoded together,
so vectors over samples are kept in that *lane order*: a 16 × 16 transpose of each chunk.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

from betahat.arrays import Floats
from betahat.kernels.jit import inline, kernel
from betahat.kernels.simd import STRIP, Vector, aligned_zeros, interpolate, load, lookup, prefetch, splat, store, total

CHUNK = 256
"""The number of samples that are decoded together."""
TILE = 64
"""This many variants are summed in single precision before the sum is carried into double."""
OVERREAD = 3
"""This many bytes are read, and not used, beyond a row's last chunk."""
_CACHED = 20 * CHUNK
"""The number of samples whose part of a vector stays in the nearest cache."""
AHEAD = 8192
"""How many bytes ahead to prefetch. The processor's own prefetching stops at each page of a mapped file."""
_AHEAD_IN_TILE = 192
"""How many bytes ahead to prefetch within a tile, which has more rows than the processor can follow by itself."""


class Rows(NamedTuple):
    """Variants as the kernels see them. Each address must be readable for whole chunks and OVERREAD."""

    address: NDArray[np.int64]
    """(variants,): where each row of bytes starts."""
    dosage: NDArray[np.bool_]
    """(variants,): whether the row has a byte for each sample, and not 2 bits."""
    tables: NDArray[np.float32]
    """(variants, 4): the values of two copies, a missing call, one copy and none."""

    def part(self, span: slice) -> "Rows":
        """Some consecutive rows."""
        return Rows(self.address[span], self.dosage[span], self.tables[span])


class Tile(NamedTuple):
    """Scratch for the variants that are summed together, and their weights."""

    rows: Rows
    weights: NDArray[np.float32]


@register_jitable
def lane_of(sample: Any) -> Any:
    """Where a stored sample, or an array of them, sits in lane order, and the reverse."""
    return (sample & ~255) | ((sample & 15) << 4) | ((sample >> 4) & 15)


@inline
def _values(tables: NDArray[np.float32], j: int, address: int, dosage: bool, first: int, lane: int) -> Vector:
    """The strip from one lane of the chunk that starts with sample `first`."""
    if dosage:
        return interpolate(tables, j, address + first + lane)
    return lookup(tables, j, address + (first >> 2), lane // STRIP)


@inline
def _dot(
    tables: NDArray[np.float32], j: int, address: int, dosage: bool, vector: NDArray[np.float32], ahead: int
) -> float:
    sums = splat(np.float32(0))
    for first in range(0, len(vector), CHUNK):
        prefetch(address + (first >> 2) + ahead)
        for lane in range(0, CHUNK, STRIP):
            sums += _values(tables, j, address, dosage, first, lane) * load(vector, first + lane)
    return total(sums)


@inline
def dot_row(rows: Rows, j: int, vector: NDArray[np.float32], first: int, ahead: int) -> float:
    """x_j'vector, over the samples from the chunk that starts with sample `first`.

    The bytes that lie `ahead` of those being read are fetched into the cache.
    """
    if rows.dosage[j]:
        return _dot(rows.tables, j, rows.address[j] + first, True, vector, ahead)
    return _dot(rows.tables, j, rows.address[j] + (first >> 2), False, vector, ahead)


@inline
def _sum_tile(tile: Tile, count: int, any_dosage: bool, out: NDArray[np.float32]) -> None:
    """Set `out` to the weighted sum of the tile's first `count` rows."""
    (address, dosage, tables), weights = tile
    for first in range(0, len(out), CHUNK):
        for lane in range(0, CHUNK, STRIP):
            sums = splat(np.float32(0))
            for i in range(count):
                if lane == 0:
                    prefetch(address[i] + (first >> 2) + _AHEAD_IN_TILE)
                sums += _values(tables, i, address[i], any_dosage and dosage[i], first, lane) * weights[i]
            store(out, first + lane, sums)


@inline
def sum_next_tile(
    rows: Rows, start: int, stop: int, weights: Floats, tile: Tile, out: NDArray[np.float32], first: int
) -> tuple[int, int]:
    """Set `out` to Σ w_j x_j over the next TILE variants of non-zero weight, using `tile` as scratch.

    `out` starts with sample `first`, and is untouched if no variant is left. Returns where to go on, and how many
    variants were summed.
    """
    count = 0
    any_dosage = False
    while start < stop and count < TILE:
        if weights[start] != 0:
            tile.rows.address[count] = rows.address[start] + (first if rows.dosage[start] else first >> 2)
            tile.rows.dosage[count] = rows.dosage[start]
            tile.weights[count] = weights[start]
            any_dosage |= rows.dosage[start]
            for code in range(4):
                tile.rows.tables[count, code] = rows.tables[start, code]
            count += 1
        start += 1
    if any_dosage:
        _sum_tile(tile, count, True, out)
    elif count:
        _sum_tile(tile, count, False, out)
    return start, count


@kernel
def empty_tile() -> Tile:
    """Scratch for `sum_next_tile`."""
    rows = Rows(np.empty(TILE, np.int64), np.empty(TILE, np.bool_), np.empty((TILE, 4), np.float32))
    return Tile(rows, np.empty(TILE, np.float32))


@kernel
def dot(rows: Rows, vectors: NDArray[np.float32], out: Floats) -> None:
    """Set out[j, c] = x_j'vectors[c]. Each part of a row prefetches the next, or else a row of the next tile."""
    out[:] = 0
    for start in range(0, len(out), TILE):
        for first in range(0, vectors.shape[1], _CACHED):
            for column in range(len(vectors)):
                vector = vectors[column, first : first + _CACHED]
                for j in range(start, min(start + TILE, len(out))):
                    ahead = _CACHED >> 2
                    if first + _CACHED >= vectors.shape[1]:
                        ahead = rows.address[min(j + TILE, len(out) - 1)] - rows.address[j] - (first >> 2)
                    out[j, column] += dot_row(rows, j, vector, first, ahead)


@kernel
def combine(rows: Rows, weights: Floats, out: Floats) -> None:
    """Add Σ_j weights[c, j] x_j to out[c]."""
    tile = empty_tile()
    part = aligned_zeros(out.shape[1], np.float32)
    for first in range(0, weights.shape[1], 4 * TILE):
        stop = min(first + 4 * TILE, weights.shape[1])
        for column in range(len(out)):
            start = first
            while start < stop:
                start, count = sum_next_tile(rows, start, stop, weights[column], tile, part, 0)
                if count:
                    for sample in range(len(part)):
                        out[column, sample] += part[sample]


@kernel
def unpack(rows: Rows, mask: NDArray[np.float32], out: NDArray[np.float32]) -> None:
    """Set out[j] = x_j ∘ mask."""
    for j in range(len(out)):
        address = rows.address[j]
        dosage = rows.dosage[j]
        for first in range(0, len(mask), CHUNK):
            for lane in range(0, CHUNK, STRIP):
                values = _values(rows.tables, j, address, dosage, first, lane)
                store(out, j * len(mask) + first + lane, values * load(mask, first + lane))


@kernel
def moments(rows: Rows, mask: NDArray[np.float32], out: Floats) -> None:
    """Set out[j] to the sum of x_j, the sum of x_j² and the number of missing calls, over the samples in `mask`."""
    only_missing = np.array([[0, 1, 0, 0]], np.float32)
    for j in range(len(out)):
        address = rows.address[j]
        dosage = rows.dosage[j]
        squares = splat(np.float32(0))
        for first in range(0, len(mask), CHUNK):
            for lane in range(0, CHUNK, STRIP):
                x = _values(rows.tables, j, address, dosage, first, lane)
                squares += x * x * load(mask, first + lane)
        out[j, 0] = dot_row(rows, j, mask, 0, AHEAD)
        out[j, 1] = total(squares)
        out[j, 2] = _dot(only_missing, 0, address, dosage, mask, AHEAD)
