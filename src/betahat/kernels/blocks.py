"""Evidence as the sweep sees it: one block of variants at a time, never a genotype.

Throughout the kernels, d indexes a source (the cohort or a study), b an LD block and j a variant, and t is the vector
of effects.

In source d and block b, the log likelihood q't − ½t'At has A = precision_db · diag(scale) M diag(scale), where M is
a correlation matrix in 16-bit integers, and q − At = precision_db · scale ∘ residual. A study keeps its residual
between sweeps. A cohort works its residual out on entering a block, and takes the change back on leaving it.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from betahat.arrays import Floats, Indices
from betahat.kernels import UNIT
from betahat.kernels.jit import inline, kernel
from betahat.kernels.simd import prefetch, short_pointer

VISITS_AHEAD = 6
"""How many variants ahead their data are fetched into the cache. Memory takes about that long to answer."""
_CACHE_LINE = 64


class Axes(NamedTuple):
    """The leading eigenvectors U of a cohort's relatedness, along which its polygenic background adds to the noise.

    The noise's precision is then in proportion to I − U diag(weights) U'. Without them, every array has no columns.
    """

    loadings: NDArray[np.float32]
    """(variants, axes): U'x_j."""
    weights: NDArray[np.float32]
    """(axes,): the share of the noise's precision that is lost along each axis."""
    coordinates: NDArray[np.float32]
    """U'e, for the cohort's residual e."""


class Blocks(NamedTuple):
    """All sources over one partition of the variants."""

    bounds: Indices
    """(blocks + 1,): block b holds the variants from bounds[b] up to bounds[b + 1]."""
    matrices: NDArray[np.int64]
    """(sources, blocks): the address of each M."""
    guides: NDArray[np.int64]
    """(blocks,): the address of the M that says which variants are in LD."""
    precision: Floats
    """(sources, blocks): the factor that multiplies the whole log likelihood."""
    size: Floats
    """(sources, blocks): the number of samples."""
    scale: Floats
    """(sources, variants): what turns an effect into the units of z. It is 0 where the source has no data."""
    z: Floats
    """(sources, variants): the residual when every effect is 0."""
    residual: Floats
    """(sources, variants): z − M (scale ∘ t), at the present effects."""
    axes: Axes
    """The axes modify source 0's A and q, and are in neither its M nor its `residual`."""


@inline
def correlation(matrix: int, width: int, row: int, column: int) -> float:
    """One entry of the M that lies at the address `matrix`."""
    return short_pointer(matrix)[row * width + column] / UNIT


@inline
def subtract_row(matrix: int, row: int, times: float, target: Floats) -> None:
    """Subtract `times` × one row of the M at the address `matrix` from `target`."""
    entries = short_pointer(matrix + 2 * row * len(target))
    step = times / UNIT
    for i in range(len(target)):
        target[i] -= step * entries[i]


@inline
def _prefetch_bytes(address: int, count: int) -> None:
    for line in range(address & -_CACHE_LINE, address + count, _CACHE_LINE):
        prefetch(line)


@inline
def _prefetch_row(matrix: int, width: int, row: int) -> None:
    _prefetch_bytes(matrix + 2 * row * width, 2 * width)


@inline
def prefetch_variant(blocks: Blocks, b: int, j: int, may_change: bool) -> None:
    """Ask for what a visit to variant j will read, with its rows of M if its effects `may_change`."""
    loadings = blocks.axes.loadings
    _prefetch_bytes(int(np.int64(loadings.ctypes.data)) + j * loadings.strides[0], 4 * loadings.shape[1])
    for d in range(len(blocks.matrices)):
        prefetch(blocks.scale[d, j:].ctypes.data)
        if may_change:
            _prefetch_row(blocks.matrices[d, b], blocks.bounds[b + 1] - blocks.bounds[b], j - blocks.bounds[b])


@inline
def set_effect(blocks: Blocks, effects: Floats, d: int, b: int, j: int, value: float) -> None:
    """Change one effect, and the block's residual with it."""
    step = value - effects[d, j]
    change = step * blocks.scale[d, j]
    effects[d, j] = value
    if change != 0:
        start = blocks.bounds[b]
        subtract_row(blocks.matrices[d, b], j - start, change, blocks.residual[d, start : blocks.bounds[b + 1]])
        if d == 0:
            for c in range(len(blocks.axes.coordinates)):
                blocks.axes.coordinates[c] -= np.float32(step) * blocks.axes.loadings[j, c]


@inline
def discount(axes: Axes, j: int, k: int) -> float:
    """What the axes take off x_j'x_k, which is x_j'U diag(weights) U'x_k."""
    first = axes.loadings[j]
    second = axes.loadings[k]
    total = np.float32(0)
    for c in range(len(first)):
        total += axes.weights[c] * first[c] * second[c]
    return float(total)


@inline
def residual_discount(axes: Axes, j: int) -> float:
    """What the axes take off x_j'e, which is x_j'U diag(weights) U'e."""
    loadings = axes.loadings[j]
    total = np.float32(0)
    for c in range(len(loadings)):
        total += axes.weights[c] * loadings[c] * axes.coordinates[c]
    return float(total)


@kernel
def quadratic_forms(
    bounds: Indices, matrices: NDArray[np.int64], index: Indices, values: Floats, least: float
) -> Floats:
    """Each block's vector' M vector, for the vector that has these values at a rising `index` and is 0 elsewhere.

    Values smaller than `least` count only on the diagonal.
    """
    forms = np.zeros(len(matrices))
    large = np.empty(len(index), np.int64)
    b = count = 0
    for i, j in enumerate(index):
        while j >= bounds[b + 1]:
            b += 1
            count = 0
        forms[b] += values[i] ** 2
        if abs(values[i]) >= least:
            start = bounds[b]
            row = short_pointer(matrices[b] + 2 * (j - start) * (bounds[b + 1] - start))
            linked = 0.0
            for earlier in large[:count]:
                linked += row[index[earlier] - start] * values[earlier]
            forms[b] += 2 * values[i] * linked / UNIT
            large[count] = i
            count += 1
    return forms


@kernel
def multiply(bounds: Indices, matrices: NDArray[np.int64], index: Indices, values: Floats, out: Floats) -> None:
    """Add M × vector to `out`, for the vector that has these values at a rising `index` and is 0 elsewhere."""
    b = ahead = np.searchsorted(bounds, index[0], "right") - 1 if len(index) else 0
    for i, j in enumerate(index):
        while j >= bounds[b + 1]:
            b += 1
        start, stop = bounds[b], bounds[b + 1]
        upcoming = index[min(i + VISITS_AHEAD, len(index) - 1)]
        while upcoming >= bounds[ahead + 1]:
            ahead += 1
        _prefetch_row(matrices[ahead], bounds[ahead + 1] - bounds[ahead], upcoming - bounds[ahead])
        prefetch(out[upcoming:].ctypes.data)
        if values[i] != 0:
            subtract_row(matrices[b], j - start, -values[i], out[start:stop])


@kernel
def normalise(
    products: NDArray[np.float32],
    loadings: Floats,
    floor: float,
    ridge: float,
    scale: Floats,
    matrix: NDArray[np.int16],
) -> None:
    """Split products − loadings loadings' into `scale` and `matrix`, an M shrunk by `ridge`. Changes `products`.

    A variant whose diagonal is not above `floor` gets a scale of 0 and no correlations.
    """
    width = len(products)
    inverse = np.zeros(width, np.float32)
    columns = np.ascontiguousarray(loadings.T).astype(np.float32)
    for j in range(width):
        row = products[j]
        for c in range(len(columns)):
            column = columns[c]
            own = column[j]
            for k in range(width):
                row[k] -= own * column[k]
    for j in range(width):
        scale[j] = math.sqrt(products[j, j]) if products[j, j] > floor else 0.0
        if scale[j]:
            inverse[j] = math.sqrt(UNIT * (1 - ridge)) / scale[j]
    for j in range(width):
        row = products[j]
        entries = matrix[j]
        own = inverse[j]
        for k in range(width):
            entries[k] = np.int32(np.rint(row[k] * (own * inverse[k])))
        entries[j] = UNIT
