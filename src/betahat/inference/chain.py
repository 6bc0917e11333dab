"""This module holds one Markov chain: what each iteration does, and what is recorded of it."""

from functools import partial
from typing import Any

import numpy as np

from betahat.arrays import Floats, Indices
from betahat.inference.draws import SpacedDraws
from betahat.inference.model_state import ModelState, sweep_together
from betahat.inference.slow_loci import SlowLoci
from betahat.kernels.state import ABSENT, PRESENT
from betahat.kernels.sweep import Step
from betahat.parallel import Workers

_LEAST_VISIT_PROBABILITY = 1 / 16
"""A sweep may pass over a variant that has no effect, but visits it with at least this probability."""
_FULL_SWEEP_INTERVAL = 32
"""One recorded sweep in this many visits every variant, so that even a short chain records them all."""
_LEARNING_SWEEPS = 10
"""The burn-in learns the visit probabilities from this many full sweeps at its start, and then from one in as many."""
_LEARNING_RATE = 0.25
"""Each of those sweeps has this weight in the visit probabilities."""
_TEMPERING_DECAY = 0.7
"""In sweep t of the burn-in, the studies' weights adapt at the Robbins-Monro rate 1 / t^0.7."""
_LEAST_TEMPERING_RATE = 0.05
"""That rate falls no lower than this."""
_REFRESH_INTERVAL = 25
"""The residuals are recomputed after this many sweeps, so that rounding errors do not build up."""
_MOST_SIGNAL_DRAWS = 512
"""A chain keeps at most this many evenly spaced draws of the signals, from which credible sets are made."""


class Chain:
    """A model's state, its random numbers, and the draws so far.

    Attributes:
        chromosomes: The number of each LD block's chromosome.
        heritability: For every sweep, the heritability on each chromosome.
        n_causal: For every sweep, the number of variants with an effect.
        parameters: For every recorded sweep, the model's parameters.
        signals: For evenly spaced recorded sweeps, the variants with a detectable effect.
        draws: For a few of them, every effect.
        slow_loci: The loci that get extra moves.
    """

    def __init__(self, model_state: ModelState, rng: np.random.Generator, chromosomes: Indices) -> None:
        self.model_state = model_state
        self.rng = rng
        self.chromosomes = chromosomes
        self.heritability: list[Floats] = []
        self.n_causal: list[int] = []
        self.slow_loci = SlowLoci(model_state)
        self.clear_record()

    def clear_record(self) -> None:
        """Make all the sweeps so far part of the burn-in."""
        self.parameters: list[dict[str, Any]] = []
        self.signals: list[Indices] = []
        self.draws = SpacedDraws()
        self._thinning = 1
        self.model_state.state.posterior[:] = 0
        self.model_state.likelihood.by_source[0].clear_record()

    @property
    def n_sweeps(self) -> int:
        """The number of sweeps so far includes the burn-in."""
        return len(self.n_causal)

    def advance(self, n_sweeps: int, record: bool, workers: Workers) -> None:
        """Take some sweeps. Those not recorded are burn-in, and adapt the studies' weights and visit probabilities."""
        with self.model_state.likelihood.working_with(workers):
            for _ in range(n_sweeps):
                self._iterate(record, workers)

    def _iterate(self, record: bool, workers: Workers) -> None:
        """Draw the effects, then the prior's parameters, then the first source's noise."""
        model_state = self.model_state
        state = model_state.state
        sweep_together([model_state], self._next_step(record), workers, self.slow_loci.segments)
        self.slow_loci.draw(self.rng)
        self.n_causal.append(int(np.count_nonzero(state.labels >= model_state.prior.backgrounds)))
        if not record:
            model_state.temper(max(1 / self.n_sweeps**_TEMPERING_DECAY, _LEAST_TEMPERING_RATE))

        model_state.prior.draw(state, model_state.likelihood, self.rng)
        if model_state.prior_odds:
            model_state.prior_odds.update((state.labels > 0).astype(float), model_state.prior, self.rng)
        if self.n_sweeps % _REFRESH_INTERVAL == 0:
            model_state.likelihood.refresh()

        first_source = model_state.likelihood.by_source[0]
        first_source.update_noise(self.rng, partial(model_state.prior.rescale, state, self.rng))
        by_block = first_source.heritability(state.effects[0])
        self.heritability.append(np.bincount(self.chromosomes, by_block).astype(float))
        if record:
            self._record()

    def _next_step(self, record: bool) -> Step:
        """Return the settings of the next sweep, which visits every variant or passes over most null ones."""
        seed = int(self.rng.integers(1, 2**62))
        if record:
            visits_all = len(self.parameters) % _FULL_SWEEP_INTERVAL == 0
        else:
            visits_all = self.n_sweeps < _LEARNING_SWEEPS or self.n_sweeps % _LEARNING_SWEEPS == 0
        if visits_all or not self.model_state.prior.sparse:
            return Step(seed, record, learning_rate=0.0 if record else _LEARNING_RATE)
        return Step(seed, record, _LEAST_VISIT_PROBABILITY)

    def _record(self) -> None:
        if len(self.parameters) % self._thinning == 0:
            self.signals.append(self.model_state.signals(self.rng))
        if len(self.signals) > _MOST_SIGNAL_DRAWS:
            self.signals = self.signals[::2]
            self._thinning *= 2
        self.draws.offer(self.model_state)
        self.parameters.append(self.model_state.describe())
        self.model_state.likelihood.by_source[0].record()


def heritabilities(chains: list[Chain], start: int) -> Floats:
    """Return the total heritability from sweep `start` on, as (chains, sweeps)."""
    return np.array([np.sum(chain.heritability[start:], axis=1) for chain in chains])


def pips_by_chain(chains: list[Chain]) -> Floats:
    """Return the first source's PIPs so far, as (chains, variants)."""
    return np.array([averages(chain.model_state.state.posterior[0])[:, PRESENT] for chain in chains])


def averages(sums: Floats) -> Floats:
    """Turn the sums that sweeps record in `State.posterior` into averages.

    Each visit adds probabilities of presence and absence that sum to 1, so their total counts a variant's visits.
    """
    return sums / (sums[..., PRESENT, None] + sums[..., ABSENT, None])
