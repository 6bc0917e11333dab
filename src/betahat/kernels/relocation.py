"""The Gibbs move that carries one trait's effect to any variant of its block, and leaves the other traits' in place.

It turns a shared signal into two distinct ones, or the reverse, in one step. The sweep alone would have to pass through
a state in which the trait has two effects. Given everything else, the effect lies at variant j with probability

    ∝ Pr(j's pattern with the trait) / Pr(j's pattern without it) × √v exp(½ v r²)        v = 1/(1 + a)

where a and r are the precision and the score of the effect at j, in units of its prior standard deviation.
"""

import math
from typing import NamedTuple

import numpy as np

from betahat.arrays import Floats, Indices
from betahat.kernels.blocks import Blocks, set_effect
from betahat.kernels.jit import inline, kernel
from betahat.kernels.random import Stream, normal, open_stream, uniform
from betahat.kernels.state import State


class PatternPrior(NamedTuple):
    """A prior under which the traits' effects are independent. A pattern's code has bit t set if it has trait t."""

    log_weights: Floats
    """The log prior probability of each code."""
    labels: Indices
    """The component of each code."""
    codes: Indices
    """The code of each component."""
    sd: Floats
    """Each trait's standard deviation, which `State.prior_sd` multiplies."""
    readout: Floats
    """(sources, traits): what takes the traits' effects to those of every source. Trait t is source 1 + t."""


@inline
def _set_trait_effect(blocks: Blocks, state: State, prior: PatternPrior, t: int, b: int, j: int, value: float) -> None:
    """Change trait t's effect at variant j, and with it the variant's component and every source's effect."""
    code = prior.codes[state.labels[j]]
    state.labels[j] = prior.labels[code | (1 << t) if value else code & ~(1 << t)]
    set_effect(blocks, state.effects, 1 + t, b, j, value)
    for d in range(len(prior.readout)):
        effect = 0.0
        for trait in range(len(prior.sd)):
            effect += prior.readout[d, trait] * state.effects[1 + trait, j]
        set_effect(blocks, state.effects, d, b, j, effect)


@inline
def _conditional(blocks: Blocks, state: State, prior: PatternPrior, t: int, b: int, j: int) -> tuple[float, float]:
    """The v and r of a new effect on trait t at variant j."""
    a = r = 0.0
    for d in range(len(prior.readout) - len(prior.sd), len(prior.readout)):
        unit = prior.readout[d, t] * blocks.scale[d, j] * state.prior_sd[j] * prior.sd[t]
        a += blocks.precision[d, b] * unit * unit
        r += blocks.precision[d, b] * unit * blocks.residual[d, j]
    return 1 / (1 + a), r


@inline
def _place_effect(blocks: Blocks, state: State, prior: PatternPrior, t: int, b: int, stream: Stream) -> int:
    """Give trait t one more effect in block b, and return its variant.

    The variant is the one whose log mass is greatest once Gumbel noise is added, which is a draw by mass.
    """
    chosen = 0
    greatest = -np.inf
    for j in range(blocks.bounds[b], blocks.bounds[b + 1]):
        if state.effects[1 + t, j] == 0:
            code = prior.codes[state.labels[j]]
            v, r = _conditional(blocks, state, prior, t, b, j)
            log_odds = prior.log_weights[code | (1 << t)] - prior.log_weights[code] + (0 if code else state.odds[j])
            noisy_log_mass = log_odds + 0.5 * (math.log(v) + v * r * r) - math.log(-math.log(uniform(stream)))
            if noisy_log_mass > greatest:
                chosen = j
                greatest = noisy_log_mass
    v, r = _conditional(blocks, state, prior, t, b, chosen)
    effect = v * r + math.copysign(math.sqrt(v), r) * normal(stream)
    _set_trait_effect(blocks, state, prior, t, b, chosen, effect * state.prior_sd[chosen] * prior.sd[t])
    return chosen


@kernel
def relocate(blocks: Blocks, state: State, prior: PatternPrior, key: int) -> None:
    """For each block and trait, redraw as many randomly chosen effects as it has. Changes `state` and the residuals."""
    stream = np.empty(1, np.uint64)
    for b in range(len(blocks.bounds) - 1):
        open_stream(stream, key, b)
        start = blocks.bounds[b]
        for t in range(len(prior.sd)):
            places = start + np.flatnonzero(state.effects[1 + t, start : blocks.bounds[b + 1]])
            for _ in range(len(places)):
                chosen = int(uniform(stream) * len(places))
                _set_trait_effect(blocks, state, prior, t, b, places[chosen], 0.0)
                places[chosen] = _place_effect(blocks, state, prior, t, b, stream)
