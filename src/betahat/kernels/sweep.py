"""The one sweep: every model, by variational Bayes or by sampling, is this loop over blocks and variants.

Most variants have no effect and would keep none, so a sampling sweep does not visit them all. A variant with an effect
is always visited, and a null one with a chance ε of its own. Given that it is visited, its posterior is the usual one
with the null's weight multiplied by ε. This is Gibbs sampling with the visit as one more variable, so it is exact.
"""

import math
from typing import NamedTuple

import numpy as np

from betahat.arrays import Floats, Indices
from betahat.kernels.blocks import VISITS_AHEAD, Blocks, prefetch_variant, set_effect
from betahat.kernels.cohort import CohortResidual, enter, leave
from betahat.kernels.conditional import set_likelihood, set_net_likelihood
from betahat.kernels.factors import rotate_factors
from betahat.kernels.jit import inline, kernel
from betahat.kernels.merges import Trio, empty_trio, merge_or_split
from betahat.kernels.packed import Tile, empty_tile
from betahat.kernels.random import Stream, open_stream, uniform
from betahat.kernels.simd import DOUBLES, aligned_zeros, prefetch
from betahat.kernels.site import (
    Mixture,
    Site,
    draw_effect,
    draw_factors,
    draw_label,
    empty_site,
    inclusion,
    large_background,
    moments,
    tally,
    weigh,
)
from betahat.kernels.state import ABSENT, MEAN, PRESENT, SQUARE, State
from betahat.kernels.swaps import swap
from betahat.kernels.team import Board

DETECTABLE = 2.0
"""An effect is detectable if it is this many standard errors, in all the samples behind its block."""
_VISITS_PER_EFFECT = 5.0
"""A variant's chance of a visit is learnt as this multiple of its probability of an effect."""


class Totals(NamedTuple):
    """What a sweep writes for each block."""

    explained: Floats
    """(sources, blocks): t'At / precision, at the draw or the mean. It is not kept for a cohort."""
    diagonal: Floats
    """(sources, blocks): the part of `explained` that comes from A's diagonal."""
    squares: Floats
    """(sources, blocks): Σ E t²."""
    variance_term: Floats
    """(sources, blocks), under VB: Σ Var(t) A_jj / precision."""
    divergence: Floats
    """(blocks,), under VB: the Kullback–Leibler divergence from the prior, less Σ φ × odds."""


class Step(NamedTuple):
    """What one sweep is to do."""

    key: int = 0
    """A non-zero key samples with that key's random streams; 0 takes variational means."""
    record: bool = True
    """When sampling, whether the sweep goes into `State.posterior`."""
    least_chance: float = 1.0
    """No null variant's chance of a visit, ε, is below this. At 1 every variant is visited."""
    learning_rate: float = 0.0
    """How far `State.chances` move towards what this sweep suggests. Only for warming up, and for full sweeps."""


class _Scratch(NamedTuple):
    """Working space, which is allocated once for a sweep. The last three arrays have room for the widest block."""

    site: Site
    sums: Floats
    tile: Tile
    stream: Stream
    trio: Trio
    visited: Indices
    chances: Floats
    large: Indices


@inline
def _choose_visits(state: State, start: int, stop: int, step: Step, scratch: _Scratch) -> int:
    """List the variants to visit in `scratch.visited`, and count them. Their `scratch.chances` are ε, and others' 0."""
    count = 0
    for j in range(start, stop):
        chance = 1.0
        visited = True
        if step.least_chance < 1:
            chance = min(max(state.chances[j], step.least_chance), 1.0)
            visited = (uniform(scratch.stream) < chance) | (state.labels[j] != 0)
        scratch.chances[j - start] = chance * visited
        scratch.visited[count] = j
        count += visited
    return count


@inline
def _record(blocks: Blocks, mixture: Mixture, state: State, site: Site, b: int, j: int, norm: float) -> None:
    """Add the site's posterior. `norm` times the sum of its masses is one over the chance that it was visited."""
    prior_sd = state.prior_sd[j]
    for d in range(len(state.posterior)):
        mean, square = moments(site, mixture, d, norm)
        present, absent = inclusion(site, mixture, d, norm)
        state.posterior[d, j, MEAN] += mean * prior_sd
        state.posterior[d, j, SQUARE] += square * prior_sd * prior_sd
        state.posterior[d, j, PRESENT] += present
        state.posterior[d, j, ABSENT] += absent
    if mixture.backgrounds > 1:
        n_samples = 0.0
        for d in range(len(site.a)):
            n_samples += blocks.size[d, b]
        large = norm * large_background(site, mixture, DETECTABLE / (math.sqrt(n_samples) * prior_sd))
        state.posterior[0, j, PRESENT] += large
        state.posterior[0, j, ABSENT] -= large


@inline
def _sample(
    blocks: Blocks,
    mixture: Mixture,
    state: State,
    site: Site,
    b: int,
    j: int,
    step: Step,
    chance: float,
    stream: Stream,
) -> None:
    """Draw variant j's component and effects from their conditional posterior. `chance` is its ε."""
    mass, _ = weigh(site, mixture, state.odds[j])
    null = site.mass[0]
    mass -= (1 - chance) * null
    if step.record:
        _record(blocks, mixture, state, site, b, j, 1 / mass)
    site.mass[0] = chance * null
    k = draw_label(site, mass, uniform(stream))
    if step.learning_rate:
        present = 1.0
        for background in range(mixture.backgrounds):
            present -= site.mass[background] / mass
        state.chances[j] += step.learning_rate * (_VISITS_PER_EFFECT * present - state.chances[j])
    if k or state.labels[j] or mixture.loadings[0, 0, 0]:
        state.labels[j] = k
        if k or mixture.loadings[0, 0, 0]:
            draw_factors(site, k, stream)
            state.factors[j] = site.factors[0]
        for d in range(len(site.a)):
            set_effect(blocks, state.effects, d, b, j, state.prior_sd[j] * draw_effect(site, mixture, d, k, stream))


@inline
def _update_variational(
    blocks: Blocks, mixture: Mixture, state: State, totals: Totals, site: Site, b: int, j: int, sums: Floats
) -> None:
    """Set variant j's effects to their variational means, and add its terms of the ELBO to `totals`."""
    mass, peak = weigh(site, mixture, state.odds[j])
    prior_sd = state.prior_sd[j]
    norm = 1 / mass
    for d in range(len(site.a)):
        mean, square = moments(site, mixture, d, norm)
        set_effect(blocks, state.effects, d, b, j, mean * prior_sd)
        variance = (square - mean * mean) * prior_sd * prior_sd
        totals.squares[d, b] += variance
        totals.variance_term[d, b] += variance * blocks.scale[d, j] ** 2
        totals.divergence[b] += site.r[d] * mean - 0.5 * site.a[d] * square
        if d < len(state.posterior):
            present, absent = inclusion(site, mixture, d, norm)
            state.posterior[d, j, MEAN] = mean * prior_sd
            state.posterior[d, j, SQUARE] = square * prior_sd * prior_sd
            state.posterior[d, j, PRESENT] = present
            state.posterior[d, j, ABSENT] = absent
    totals.divergence[b] -= peak + math.log(mass)
    tally(site, mixture, norm, sums)


@inline
def _variational_block(
    blocks: Blocks, mixture: Mixture, state: State, totals: Totals, site: Site, b: int, sums: Floats
) -> None:
    for j in range(blocks.bounds[b], blocks.bounds[b + 1]):
        set_likelihood(blocks, state, site, b, j)
        _update_variational(blocks, mixture, state, totals, site, b, j, sums)


@inline
def _prefetch(blocks: Blocks, state: State, b: int, j: int, may_enter_background: bool) -> None:
    """Ask for what a visit to j will read. When most null variants are passed over, a visited one often changes."""
    prefetch_variant(blocks, b, j, may_enter_background or state.labels[j] != 0)
    for values in state.prior_sd, state.odds, state.factors, state.effects[0]:
        prefetch(values[j:].ctypes.data)
    prefetch(state.posterior[0, j].ctypes.data)


@inline
def _sample_block(
    blocks: Blocks, mixture: Mixture, state: State, b: int, visited: Indices, step: Step, scratch: _Scratch
) -> None:
    site = scratch.site
    chances = scratch.chances
    may_enter_background = mixture.backgrounds > 1 and step.least_chance < 1
    for j in visited[:VISITS_AHEAD]:
        _prefetch(blocks, state, b, j, may_enter_background)
    for i, j in enumerate(visited):
        if i + VISITS_AHEAD < len(visited):
            _prefetch(blocks, state, b, visited[i + VISITS_AHEAD], may_enter_background)
        set_net_likelihood(blocks, state, site, b, j)
        _sample(blocks, mixture, state, site, b, j, step, chances[j - blocks.bounds[b]], scratch.stream)


@inline
def _write_totals(blocks: Blocks, effects: Floats, totals: Totals, b: int, visited: Indices) -> None:
    """Work out the block's totals. Only the visited variants count, since every variant with an effect is one."""
    for d in range(len(effects)):
        effect = effects[d]
        scale = blocks.scale[d]
        z = blocks.z[d]
        residual = blocks.residual[d]
        explained = diagonal = squares = 0.0
        for j in visited:
            explained += effect[j] * scale[j] * (z[j] - residual[j])
            diagonal += (effect[j] * scale[j]) ** 2
            squares += effect[j] ** 2
        totals.explained[d, b] = explained
        totals.diagonal[d, b] = diagonal
        totals.squares[d, b] += squares


@inline
def _update_block(
    b: int,
    blocks: Blocks,
    cohort: CohortResidual,
    mixture: Mixture,
    state: State,
    totals: Totals,
    step: Step,
    scratch: _Scratch,
    board: Board,
) -> None:
    """Update one block: choose the variants to visit, update each, and keep a cohort's residual in step."""
    site, sums, tile, stream, trio, _, chances, large = scratch
    totals.divergence[b] = 0
    for d in range(len(site.a)):
        totals.squares[d, b] = totals.variance_term[d, b] = 0
    visited = scratch.visited[: _choose_visits(state, blocks.bounds[b], blocks.bounds[b + 1], step, scratch)]
    in_cohort = len(cohort.residual) and len(visited)
    if in_cohort:
        enter(blocks, cohort, visited, board)
        for j in visited:
            cohort.change[j] = -state.effects[0, j]
    if step.key:
        _sample_block(blocks, mixture, state, b, visited, step, scratch)
        learning = step.learning_rate > 0
        if swap(blocks, state, b, visited, chances, large, stream, learning):
            merge_or_split(blocks, mixture, state, site, trio, b, visited, chances, large, stream, learning)
    elif len(site.a) == 1 and len(site.factors) == 1 and len(site.mass) == DOUBLES:
        # The same call as below, but for the commonest sizes. Knowing them, the compiler drops the site's loops,
        # and a third of its time.
        _variational_block(blocks, mixture, state, totals, site, b, sums)
    else:
        _variational_block(blocks, mixture, state, totals, site, b, sums)
    _write_totals(blocks, state.effects, totals, b, visited)
    if in_cohort:
        for j in visited:
            cohort.change[j] += state.effects[0, j]
        leave(cohort, visited, tile, board)


@kernel
def sweep(
    which: Indices,
    blocks: Blocks,
    cohort: CohortResidual,
    mixture: Mixture,
    state: State,
    totals: Totals,
    step: Step,
    board: Board,
) -> Floats:
    """Update the blocks in `which`, in order, as the leader of the team on `board`. A block may be repeated.

    Changes the residuals, `state` and `totals`, and rotates the mixture's factors. Returns the sums of `site.tally`,
    which only VB fills.
    """
    factors, sources, components = mixture.loadings.shape
    widest = 0
    for b in which:
        widest = max(widest, blocks.bounds[b + 1] - blocks.bounds[b])
    scratch = _Scratch(
        empty_site(factors, sources, components),
        aligned_zeros((2 + 2 * sources) * components, np.float64).reshape(-1, components),
        empty_tile(),
        np.empty(1, np.uint64),
        empty_trio(sources, widest),
        np.empty(widest, np.int64),
        np.empty(widest),
        np.empty(widest, np.int64),
    )
    repeat = 0
    for i, b in enumerate(which):
        repeat = repeat + 1 if i and b == which[i - 1] else 0
        open_stream(scratch.stream, step.key, b + repeat * len(blocks.guides))
        if factors > 1:
            rotate_factors(mixture.loadings, blocks, b)
        _update_block(b, blocks, cohort, mixture, state, totals, step, scratch, board)
    return scratch.sums
