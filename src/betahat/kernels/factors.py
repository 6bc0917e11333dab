"""The rotation that keeps the factors of a prior for several traits independent a posteriori.

The site update needs Σ_d a_d λ_d λ'_d = 0 for each pair of a component's factors. The precisions a_d keep one ratio
within a block, but not from one block to the next. Rotating the factors leaves the prior as it is.
"""

import math

from betahat.arrays import Floats
from betahat.kernels.blocks import Blocks
from betahat.kernels.jit import inline

_TOLERANCE = 1e-12
"""Two factors count as independent if the square of their weighted cosine is below this."""
_MOST_PASSES = 30
"""The pairs are passed over at most this many times. A few passes are enough."""


@inline
def _rotate_pair(loadings: Floats, blocks: Blocks, b: int, k: int, f: int, g: int) -> bool:
    """Make factors f and g of component k independent by the least rotation, and say whether they needed one."""
    ff = fg = gg = 0.0
    for d in range(loadings.shape[1]):
        weight = blocks.precision[d, b] * blocks.size[d, b]
        ff += weight * loadings[f, d, k] ** 2
        fg += weight * loadings[f, d, k] * loadings[g, d, k]
        gg += weight * loadings[g, d, k] ** 2
    if fg * fg <= _TOLERANCE * ff * gg:
        return False
    angle = math.atan(2 * fg / (ff - gg)) / 2
    cosine, sine = math.cos(angle), math.sin(angle)
    for d in range(loadings.shape[1]):
        first, second = loadings[f, d, k], loadings[g, d, k]
        loadings[f, d, k] = cosine * first + sine * second
        loadings[g, d, k] = cosine * second - sine * first
    return True


@inline
def rotate_factors(loadings: Floats, blocks: Blocks, b: int) -> None:
    """Suit the `loadings`, (factors, sources, components), to block b in place, by one-sided Jacobi rotations.

    A component that has fewer factors than others has them first, and then loadings of 0.
    """
    for k in range(loadings.shape[2]):
        n_factors = 0
        for f in range(len(loadings)):
            for d in range(loadings.shape[1]):
                if loadings[f, d, k]:
                    n_factors = f + 1
        for _ in range(_MOST_PASSES):
            changed = False
            for f in range(n_factors):
                for g in range(f):
                    changed |= _rotate_pair(loadings, blocks, b, k, f, g)
            if not changed:
                break
