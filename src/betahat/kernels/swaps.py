"""The Metropolis move that carries a large effect to another variant in strong LD.

Gibbs sampling alone would have to pass through a state with the effect at both variants, or at neither.
"""

import math

import numpy as np
from numpy.typing import NDArray

from betahat.kernels.blocks import Array, Blocks, correlation, set_effect
from betahat.kernels.jit import inline
from betahat.kernels.random import Stream, bits, uniform

LARGE = 9.0
"""The χ², summed over sources, above which an effect is too large for Gibbs sampling to move."""
LINKED = 0.6
TRIES = 48


@inline
def _is_large(blocks: Blocks, effects: Array, spread: Array, b: int, j: int) -> bool:
    """Judged on what a swap carries unchanged, so that the reverse move is always on offer."""
    strength = 0.0
    for d in range(len(effects)):
        strength += blocks.precision[d, b] * blocks.size[d, b] * effects[d, j] ** 2
    return strength > LARGE * spread[j] ** 2


@inline
def _offset(stream: Stream) -> int:
    """A symmetric step, about as likely to be within 8 variants as 64 to 256 away."""
    word = int(np.int64(bits(stream) >> np.uint64(1)))
    distance = 1 + ((word >> 8) & ((8 << ((word >> 24) % 6)) - 1))
    return distance if word & 1 else -distance


@inline
def _gain(blocks: Blocks, effects: Array, b: int, j: int, k: int, ratio: float) -> float:
    """The change in log likelihood when k takes ratio × j's effects, and j takes k's / ratio."""
    start, gain = blocks.bounds[b], 0.0
    for d in range(len(effects)):
        at_j = blocks.scale[d, j] * (effects[d, k] / ratio - effects[d, j])
        at_k = blocks.scale[d, k] * (effects[d, j] * ratio - effects[d, k])
        linked = correlation(blocks.matrices[d, b], blocks.bounds[b + 1] - start, j - start, k - start)
        linear = at_j * blocks.residual[d, j] + at_k * blocks.residual[d, k]
        gain += blocks.precision[d, b] * (linear - 0.5 * (at_j**2 + at_k**2) - linked * at_j * at_k)
    return gain


@inline
def swap(
    blocks: Blocks,
    effects: Array,
    factors: Array,
    labels: NDArray[np.uint8],
    spread: Array,
    odds: Array,
    b: int,
    large: NDArray[np.int64],
    stream: Stream,
) -> None:
    """Let the block's large effects wander. Changes `effects`, `factors`, `labels` and the residual.

    Effects travel in units of their prior's spread, so the normal densities cancel with the Jacobian.
    `large` is scratch.
    """
    start, stop, count = blocks.bounds[b], blocks.bounds[b + 1], 0
    for j in range(start, stop):
        if labels[j] and _is_large(blocks, effects, spread, b, j):
            large[count] = j
            count += 1
    for _ in range(count):
        walker = int(uniform(stream) * count)
        for _ in range(TRIES):
            j = large[walker]
            k = j + _offset(stream)
            if not start <= k < stop:
                continue
            linked = correlation(blocks.guides[b], stop - start, j - start, k - start)
            if abs(linked) < LINKED or (labels[k] and _is_large(blocks, effects, spread, b, k)):
                continue
            sign = math.copysign(1.0, linked)
            ratio = sign * spread[k] / spread[j]
            gain = _gain(blocks, effects, b, j, k, ratio) + (0.0 if labels[k] else odds[k] - odds[j])
            if gain < 0 and (gain < -30 or uniform(stream) > math.exp(gain)):
                continue
            for d in range(len(effects)):
                moved = effects[d, j] * ratio
                set_effect(blocks, effects, d, b, j, effects[d, k] / ratio)
                set_effect(blocks, effects, d, b, k, moved)
            factors[j], factors[k] = sign * factors[k], sign * factors[j]
            labels[j], labels[k] = labels[k], labels[j]
            large[walker] = k
