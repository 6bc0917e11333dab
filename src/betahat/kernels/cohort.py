"""A cohort's part in the sweep: the products of a block's genotypes with the residual over samples, and back.

A large cohort's samples are cut into *shards*, which a team of threads shares out. Each shard has its own sum, and the
sums are added in order, so the number of threads changes no result.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from betahat.arrays import Floats, Indices
from betahat.kernels.blocks import Blocks
from betahat.kernels.jit import inline, kernel
from betahat.kernels.packed import AHEAD, CHUNK, Rows, Tile, dot_row, empty_tile, sum_next_tile
from betahat.kernels.simd import prefetch
from betahat.kernels.team import DISMISSED, Board, finish, gather, next_job, post

_PRODUCTS, _SUBTRACT = range(2)
"""The jobs that the leader gives to the team."""
_ROWS_AHEAD = 4
"""How many variants ahead genotypes are fetched into the cache, when the variants are not consecutive."""


class CohortResidual(NamedTuple):
    """The cohort, which is source 0. With no cohort, every array is empty.

    Covariates are a low-rank correction: with Q their orthonormal basis, x_j'(I − QQ')e = x_j'e − (Q'x_j)'(Q'e).
    """

    rows: Rows
    """The standardised genotypes X."""
    mask: NDArray[np.float32]
    """1 for each lane that holds a sample in use, and 0 for the others."""
    loadings: Floats
    """(variants, covariates): Q'x_j."""
    residual: Floats
    """e = y − Xt, in lane order (see `packed`)."""
    single: NDArray[np.float32]
    """The residual in single precision."""
    coordinates: Floats
    """(covariates,): Q'e."""
    change: Floats
    """Scratch for each variant's change in effect."""
    wanted: Indices
    """Scratch for the variants of a block whose products are wanted."""
    products: Floats
    """(shards, variants of a block): scratch for those products."""


@inline
def _shards(cohort: CohortResidual, member: int, members: int) -> tuple[int, int]:
    """The first of a member's shards, and the one after its last."""
    return member * len(cohort.products) // members, (member + 1) * len(cohort.products) // members


@inline
def _first_sample(cohort: CohortResidual, shard: int) -> int:
    return shard * (len(cohort.mask) // CHUNK) // len(cohort.products) * CHUNK


@inline
def _take_products(cohort: CohortResidual, count: int, member: int, members: int) -> None:
    """Set `products` to x_j'e in each of this member's shards, for the first `count` variants in `wanted`.

    Memory delivers many rows at once more quickly than one long row, so the loop over the shards is the outer one.
    """
    rows = cohort.rows
    wanted = cohort.wanted
    low, high = _shards(cohort, member, members)
    scattered = wanted[count - 1] - wanted[0] >= count
    start = _first_sample(cohort, low) >> 2
    for j in wanted[:count]:
        prefetch(rows.address[j] + start)
        prefetch(rows.tables[j].ctypes.data)
    for shard in range(low, high):
        first, last = _first_sample(cohort, shard), _first_sample(cohort, shard + 1)
        residual = cohort.single[first:last]
        for i in range(count):
            j = wanted[i]
            ahead = AHEAD
            if shard + 1 < high:
                ahead = (last - first) >> 2
            elif scattered:
                ahead = rows.address[wanted[min(i + _ROWS_AHEAD, count - 1)]] - rows.address[j]
            cohort.products[shard, i] = dot_row(rows, j, residual, first, ahead)


@inline
def _subtract(cohort: CohortResidual, start: int, stop: int, tile: Tile, member: int, members: int) -> None:
    """Subtract X × `change`, over the variants from `start` to `stop`, from this member's shards of the residual.

    Only the change is summed in single precision, so rounding errors vanish as a fit settles.
    """
    low, high = _shards(cohort, member, members)
    first, last = _first_sample(cohort, low), _first_sample(cohort, high)
    residual = cohort.residual[first:last]
    single = cohort.single[first:last]
    mask = cohort.mask[first:last]
    while start < stop:
        start, count = sum_next_tile(cohort.rows, start, stop, cohort.change, tile, single, first)
        if count:
            for i in range(len(single)):
                residual[i] -= single[i] * mask[i]
                single[i] = residual[i]


@inline
def enter(blocks: Blocks, cohort: CohortResidual, visited: Indices, board: Board) -> None:
    """Work out the cohort's residual at the variants of a block that are to be visited."""
    for i, j in enumerate(visited):
        cohort.wanted[i] = j
        prefetch(cohort.loadings[j].ctypes.data)
        prefetch(blocks.scale[0, j:].ctypes.data)
    post(board, _PRODUCTS, len(visited), 0)
    _take_products(cohort, len(visited), 0, len(board))
    gather(board)
    for i, j in enumerate(visited):
        product = 0.0
        for shard in range(len(cohort.products)):
            product += cohort.products[shard, i]
        for c in range(len(cohort.coordinates)):
            product -= cohort.loadings[j, c] * cohort.coordinates[c]
        blocks.residual[0, j] = product / blocks.scale[0, j] if blocks.scale[0, j] > 0 else 0.0


@inline
def leave(cohort: CohortResidual, visited: Indices, tile: Tile, board: Board) -> None:
    """Take the `change` at the visited variants out of the cohort's residual, and set it back to 0."""
    start, stop = visited[0], visited[-1] + 1
    post(board, _SUBTRACT, start, stop)
    _subtract(cohort, start, stop, tile, 0, len(board))
    gather(board)
    for j in visited:
        if cohort.change[j] != 0:
            for c in range(len(cohort.coordinates)):
                cohort.coordinates[c] -= cohort.loadings[j, c] * cohort.change[j]
            cohort.change[j] = 0


@kernel
def assist(cohort: CohortResidual, board: Board, member: int) -> None:
    """As a helper, do this member's share of every `enter` and `leave` until the leader dismisses the team."""
    tile = empty_tile()
    while True:
        job, first, second = next_job(board, member)
        if job == DISMISSED:
            return
        if job == _PRODUCTS:
            _take_products(cohort, first, member, len(board))
        else:
            _subtract(cohort, first, second, tile, member, len(board))
        finish(board, member)
