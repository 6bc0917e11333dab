"""The Metropolis move that carries a large effect to another variant in strong LD.

Gibbs sampling alone would have to pass through a state with the effect at both variants, or at neither.
"""

import math

import numpy as np

from betahat.arrays import Floats, Indices
from betahat.kernels.blocks import Blocks, correlation, discount, residual_discount, set_effect
from betahat.kernels.jit import inline
from betahat.kernels.random import Stream, bits, uniform
from betahat.kernels.state import State

_LARGE = 9.0
"""The χ², summed over sources, above which an effect is too large for Gibbs sampling to move."""
_LINKED = 0.6
"""An effect moves only between variants whose |r| is at least this."""
_TRIES = 48
"""How many moves are proposed in a sweep for each large effect."""
_PLAUSIBLE = -5.0
"""The log odds from which a move is worth offering in every sweep."""
_HOPELESS = -30
"""The log odds below which a swap is refused without drawing a random number."""
_MARKED = 2.0
"""The chance of a visit that is given to a plausible partner. Being above 1, it takes a while to be unlearnt."""


@inline
def is_large(blocks: Blocks, effects: Floats, prior_sd: float, b: int) -> bool:
    """Whether a variant's effects are large. A swap carries all that this depends on, so every swap can be undone."""
    chi_square = 0.0
    for d in range(len(effects)):
        chi_square += blocks.precision[d, b] * blocks.size[d, b] * effects[d] ** 2
    return chi_square > _LARGE * prior_sd**2


@inline
def list_large(blocks: Blocks, state: State, b: int, visited: Indices, large: Indices) -> int:
    """List the variants with large effects in `large`, and count them."""
    count = 0
    for j in visited:
        if state.labels[j] and is_large(blocks, state.effects[:, j], state.prior_sd[j], b):
            large[count] = j
            count += 1
    return count


@inline
def mark_if_plausible(state: State, j: int, log_ratio: float) -> None:
    """Have j visited from now on, if a move to it with these log odds could well be accepted."""
    if log_ratio > _PLAUSIBLE:
        state.chances[j] = max(state.chances[j], _MARKED)


@inline
def _offset(stream: Stream) -> int:
    """A symmetric step along the visited variants, about as likely to be within 8 of them as 64 to 256 away."""
    word = int(np.int64(bits(stream) >> np.uint64(1)))
    distance = 1 + ((word >> 8) & ((8 << ((word >> 24) % 6)) - 1))
    return distance if word & 1 else -distance


@inline
def _log_likelihood_ratio(blocks: Blocks, effects: Floats, b: int, j: int, k: int, scaling: float) -> float:
    """The change in log likelihood when k takes j's effects times `scaling`, and j takes k's divided by it."""
    start = blocks.bounds[b]
    log_ratio = 0.0
    for d in range(len(effects)):
        at_j = blocks.scale[d, j] * (effects[d, k] / scaling - effects[d, j])
        at_k = blocks.scale[d, k] * (effects[d, j] * scaling - effects[d, k])
        r = correlation(blocks.matrices[d, b], blocks.bounds[b + 1] - start, j - start, k - start)
        linear = at_j * blocks.residual[d, j] + at_k * blocks.residual[d, k]
        log_ratio += blocks.precision[d, b] * (linear - 0.5 * (at_j**2 + at_k**2) - r * at_j * at_k)
    if len(blocks.axes.weights):
        axes = blocks.axes
        at_j = effects[0, k] / scaling - effects[0, j]
        at_k = effects[0, j] * scaling - effects[0, k]
        linear = at_j * residual_discount(axes, j) + at_k * residual_discount(axes, k)
        squares = at_j**2 * discount(axes, j, j) + at_k**2 * discount(axes, k, k)
        log_ratio -= blocks.precision[0, b] * (linear - 0.5 * squares - at_j * at_k * discount(axes, j, k))
    return log_ratio


@inline
def swap(
    blocks: Blocks,
    state: State,
    b: int,
    visited: Indices,
    chances: Floats,
    large: Indices,
    stream: Stream,
    learning: bool,
) -> int:
    """Let the block's large effects wander among the visited variants. Changes `state` and the residual.

    Effects travel in units of their prior standard deviation, so the normal densities cancel with the Jacobian.
    `chances` has the ε of each of the block's variants, or 0 if it is not visited. `large` is scratch. When `learning`,
    a variant that could well take an effect is marked to be visited from now on. Returns the number of large effects.
    """
    effects = state.effects
    factors = state.factors
    labels = state.labels
    prior_sd = state.prior_sd
    odds = state.odds
    start, stop = blocks.bounds[b], blocks.bounds[b + 1]
    count = list_large(blocks, state, b, visited, large)
    for _ in range(count):
        walker = int(uniform(stream) * count)
        place = np.searchsorted(visited, large[walker])
        for _ in range(_TRIES):
            new_place = place + _offset(stream)
            if not 0 <= new_place < len(visited):
                continue
            j, k = visited[place], visited[new_place]
            r = correlation(blocks.guides[b], stop - start, j - start, k - start)
            if abs(r) < _LINKED or (labels[k] and is_large(blocks, effects[:, k], prior_sd[k], b)):
                continue
            sign = math.copysign(1.0, r)
            scaling = sign * prior_sd[k] / prior_sd[j]
            log_ratio = _log_likelihood_ratio(blocks, effects, b, j, k, scaling)
            if not labels[k]:
                log_ratio += odds[k] - odds[j] + math.log(chances[j - start] / chances[k - start])
            if learning:
                mark_if_plausible(state, k, log_ratio)
            if log_ratio < 0 and (log_ratio < _HOPELESS or uniform(stream) > math.exp(log_ratio)):
                continue
            for d in range(len(effects)):
                moved = effects[d, j] * scaling
                set_effect(blocks, effects, d, b, j, effects[d, k] / scaling)
                set_effect(blocks, effects, d, b, k, moved)
            factors[j], factors[k] = sign * factors[k], sign * factors[j]
            labels[j], labels[k] = labels[k], labels[j]
            large[walker] = k
            place = new_place
    return count
