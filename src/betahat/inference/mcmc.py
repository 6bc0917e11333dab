"""This module samples the posterior with several Markov chains, which burn in and then run until they agree."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from betahat.arrays import Indices
from betahat.inference.chain import Chain, averages, heritabilities, pips_by_chain
from betahat.inference.convergence import WARM_R_HAT, Verdict, judge
from betahat.inference.diagnostics import r_hat
from betahat.inference.draws import pooled
from betahat.inference.model_state import ModelState, sweeps_at_once
from betahat.inference.posterior import Posterior
from betahat.kernels.state import ABSENT, MEAN, PRESENT, SQUARE
from betahat.model.evidence.cohort import background_effects
from betahat.parallel import Workers
from betahat.parallel.checkpointing import Checkpoint, KeyFunction

ROUND = 50
"""Chains are lengthened by whole rounds of this many sweeps."""
_EXPLORING_SWEEPS = 40
"""The start of a variational fit discards this many sampled sweeps, and averages as many."""


@dataclass(frozen=True)
class Schedule:
    """How many chains to run, and the limits on the number of sweeps of each."""

    chains: int
    least_burn_in: int
    least_draws: int
    most_sweeps: int


def explore(model_state: ModelState, rng: np.random.Generator, workers: Workers) -> None:
    """Sample briefly, and leave the effects at the mean of the later draws, as a start for variational Bayes.

    Variational Bayes cannot move an effect from the first tag that claims it. From here it finds better optima.
    """
    n_blocks = len(model_state.evidence.bounds) - 1
    chain = Chain(model_state, rng, np.zeros(n_blocks, np.int64))
    chain.advance(_EXPLORING_SWEEPS, record=False, workers=workers)
    total = np.zeros(model_state.state.effects.shape)
    for _ in range(_EXPLORING_SWEEPS):
        chain.advance(1, record=False, workers=workers)
        total += model_state.state.effects
    model_state.state.effects[:] = total / _EXPLORING_SWEEPS
    model_state.likelihood.refresh()


@dataclass
class _Sampler:
    """The chains and how far they have come, which is all that a checkpoint needs.

    Attributes:
        goal: The sweep at which the chains are next judged.
        burn_in: The length of the burn-in, or None until that has ended.
    """

    chains: list[Chain]
    goal: int
    burn_in: int | None = None

    def finish_burn_in(self, schedule: Schedule, workers: Workers, checkpoint: Checkpoint) -> int:
        """Add rounds until the chains roughly agree or have used a third of their sweeps, and return the length."""
        while self.burn_in is None:
            self.run_to_goal(workers, checkpoint)
            if self._has_room_to_burn_in(schedule) and r_hat(heritabilities(self.chains, self.goal // 2)) > WARM_R_HAT:
                self.goal += ROUND
            else:
                _share_study_weights(self.chains)
                self.burn_in = self.goal
                self.goal = min(self.goal + schedule.least_draws, schedule.most_sweeps)
        return self.burn_in

    def lengthen(self, verdict: Verdict, schedule: Schedule) -> None:
        """Add a quarter more draws, with extra moves for slow loci. If a chain was stuck at one, burn in again."""
        assert self.burn_in is not None
        if len(verdict.slow_blocks):
            pip = pips_by_chain(self.chains).mean(axis=0)
            for chain in self.chains:
                chain.slow_loci.add(verdict.slow_blocks, pip)
        if verdict.diagnostics.get("pip_r_hat", 1) > WARM_R_HAT and self._has_room_to_burn_in(schedule):
            for chain in self.chains:
                chain.clear_record()
            self.burn_in = None
            self.goal += ROUND
        else:
            n_rounds = max(1, (self.goal - self.burn_in) // (4 * ROUND))
            self.goal = min(self.goal + n_rounds * ROUND, schedule.most_sweeps)

    def _has_room_to_burn_in(self, schedule: Schedule) -> bool:
        return self.goal + ROUND <= schedule.most_sweeps // 3

    def run_to_goal(self, workers: Workers, checkpoint: Checkpoint) -> None:
        """Advance every chain to the goal, a piece at a time."""
        piece = sweeps_at_once(self.chains[0].model_state.evidence, workers, ROUND)
        while remaining := self.goal - self.chains[0].n_sweeps:
            work = partial(advanced, min(piece, remaining), self.burn_in is not None)
            self.chains = list(workers.distribute(work, self.chains))
            checkpoint.save(self)
            workers.progress("Sampling", self.chains[0].n_sweeps, None)


def advanced(n_sweeps: int, record: bool, chain: Chain, workers: Workers) -> Chain:
    """Return the chain after some more sweeps, as a piece of work must."""
    with chain.model_state.likelihood.keeping_first_matrices():
        chain.advance(n_sweeps, record, workers)
    return chain


def sample(
    start: Callable[[int], ModelState],
    schedule: Schedule,
    chromosomes: Indices,
    seed: int,
    workers: Workers,
    key: KeyFunction | None = None,
) -> Posterior:
    """Sample the posterior.

    Args:
        start: Makes the starting state of a chain, given the chain's number.
        chromosomes: The number of each LD block's chromosome.
        key: Identifies the fit in the checkpoints.
    """
    streams = np.random.default_rng(seed).spawn(schedule.chains)
    sampler = _Sampler(
        [Chain(start(number), rng, chromosomes) for number, rng in enumerate(streams)],
        goal=min(schedule.least_burn_in, schedule.most_sweeps // 2),
    )
    workers = workers.holding(sampler.chains[0].model_state.evidence)
    checkpoint = workers.checkpoint(key)
    sampler = checkpoint.load() or sampler
    while True:
        burn_in = sampler.finish_burn_in(schedule, workers, checkpoint)
        sampler.run_to_goal(workers, checkpoint)
        sampler.chains[0].model_state.evidence.sources[0].release_all()
        at_limit = sampler.goal >= schedule.most_sweeps
        verdict = judge(sampler.chains, burn_in, last=at_limit)
        if verdict.converged or at_limit:
            break
        sampler.lengthen(verdict, schedule)
    workers.progress("Sampling", sampler.goal, sampler.goal)
    return _summarise(sampler.chains, burn_in, verdict)


def _share_study_weights(chains: list[Chain]) -> None:
    """Give every chain the same weights for the studies' blocks, so that all sample one posterior."""
    shared = np.mean([chain.model_state.likelihood.study_precision for chain in chains], axis=0)
    for chain in chains:
        chain.model_state.likelihood.study_precision[:] = shared


def _summarise(chains: list[Chain], burn_in: int, verdict: Verdict) -> Posterior:
    """Pool the chains. The first chain's sums are overwritten, to save memory."""
    first = chains[0].model_state
    sums = first.state.posterior
    for chain in chains[1:]:
        sums += chain.model_state.state.posterior
    moments = averages(sums)
    mean = moments[..., MEAN].copy()  # A view would keep all four columns in memory.
    variance = np.maximum(moments[..., SQUARE] - mean**2, 0)
    if background := background_effects([chain.model_state.likelihood.by_source[0] for chain in chains]):
        background_mean, background_variance = background
        mean[0] += background_mean
        variance[0] += background_variance
    parameters = [draw for chain in chains for draw in chain.parameters]
    return Posterior(
        mean=mean,
        variance=variance,
        pip=moments[..., PRESENT].clip(0, 1),
        fdr=moments[..., ABSENT].clip(0, 1),
        heritability=np.concatenate([chain.heritability[burn_in:] for chain in chains]),
        signals=[draw for chain in chains for draw in chain.signals],
        prior=first.prior,
        prior_odds=first.prior_odds,
        parameters={name: np.array([draw[name] for draw in parameters]) for name in parameters[0]},
        traces={
            "heritability": heritabilities(chains, 0),
            "causal": np.array([chain.n_causal for chain in chains], float),
        },
        converged=verdict.converged,
        iterations=chains[0].n_sweeps,
        diagnostics=verdict.diagnostics,
        draws=pooled([chain.draws for chain in chains]),
    )
