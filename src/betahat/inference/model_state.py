"""This module holds the state that inference changes, and the sweep that updates every variant's effect once."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from threading import Thread
from typing import Any

import numpy as np

from betahat.arrays import Floats, Indices
from betahat.kernels.cohort import assist
from betahat.kernels.site import Mixture
from betahat.kernels.state import State
from betahat.kernels.sweep import Step, sweep
from betahat.kernels.team import Board, dismiss, empty_board
from betahat.model.evidence.likelihood import Evidence, Likelihood
from betahat.model.priors.odds import PriorOdds
from betahat.model.priors.prior import Prior
from betahat.parallel import Workers

_LOCAL_PIECE_SECONDS = 2.0
"""On this machine, inference reports progress and offers a checkpoint about this often."""
_CLUSTER_PIECE_SECONDS = 30.0
"""On a cluster it does so less often, since each return costs a copy of the state."""


class ModelState:
    """The current effects, residuals and parameters of one Markov chain or one variational fit.

    Args:
        evidence: The cohort and the studies.
        prior: The prior on the effects. Inference changes its parameters in place.
        prior_sd: What multiplies each variant's prior standard deviation, (variants,).
        prior_odds: Each variant's own prior odds of an effect, if they differ.
        reported: How many of the leading sources get a posterior.
    """

    watched: tuple[str, ...] = ()
    """These are the names of vector parameters on which the chains must also agree."""

    def __init__(
        self, evidence: Evidence, prior: Prior, prior_sd: Floats, prior_odds: PriorOdds | None = None, reported: int = 1
    ) -> None:
        self.evidence = evidence
        self.prior = prior
        self.prior_odds = prior_odds
        self.likelihood = Likelihood(evidence)
        n_variants = len(prior_sd)
        self.state = State(
            effects=self.likelihood.effects,
            factors=np.zeros(n_variants),
            labels=np.zeros(n_variants, np.uint8),
            prior_sd=prior_sd.copy(),
            odds=np.zeros(n_variants),
            posterior=np.zeros((reported, n_variants, 4)),
            chances=np.ones(n_variants, np.float32),
        )

    def mixture(self) -> Mixture:
        """Return the prior in the form that the sweep reads."""
        return self.prior.mixture()

    def temper(self, rate: float) -> None:
        """Move each study's weights, at this rate, towards those that allow for LD mismatch at the current effects."""
        for likelihood, effects in zip(self.likelihood.by_source, self.state.effects, strict=True):
            likelihood.temper(effects, rate)

    def signals(self, rng: np.random.Generator) -> Indices:
        """Return the variants whose effect in the first source is now large enough to detect."""
        mixture = self.mixture()
        non_null = np.flatnonzero(self.state.labels != 0)
        large = non_null[np.abs(self.state.effects[0][non_null]) > self.evidence.detectable[non_null]].astype(np.int32)
        inclusion = mixture.included[0] + mixture.included_if_large
        return large[rng.random(len(large)) < inclusion[self.state.labels[large]]]

    def describe(self) -> dict[str, Any]:
        """Return the current parameters of the prior, the prior odds and the first source's likelihood."""
        parameters = self.prior.describe()
        if self.prior_odds:
            parameters = parameters | self.prior_odds.describe()
        return parameters | self.likelihood.by_source[0].describe()


def sweeps_at_once(evidence: Evidence, workers: Workers, local_limit: int) -> int:
    """Return how many sweeps make one piece of work. On this machine they are at most `local_limit`."""
    if workers.cluster:
        return max(1, int(_CLUSTER_PIECE_SECONDS / evidence.sweep_seconds))
    return max(1, int(min(_LOCAL_PIECE_SECONDS / evidence.sweep_seconds, local_limit)))


@contextmanager
def _cohort_threads(model_states: Sequence[ModelState], workers: Workers) -> Iterator[Board]:
    """Start the threads that share out a cohort's samples, and give the board on which this thread directs them.

    Only a lone model with a cohort gets any.
    """
    cohort = model_states[0].evidence.cohort
    board = empty_board(min(workers.threads, cohort.shards) if cohort and len(model_states) == 1 else 1)
    residual = model_states[0].likelihood.cohort_residual
    if len(board) > 1:  # Compile the kernel here. Were a helper to fail in that, this thread would wait for ever.
        finished = empty_board(2)
        dismiss(finished)
        assist(residual, finished, 1)
    helpers = []
    try:
        for member in range(1, len(board)):
            helper = Thread(target=assist, args=(residual, board, member), daemon=True)
            helper.start()
            helpers.append(helper)
        yield board
    finally:
        dismiss(board)
        for helper in helpers:
            helper.join()


def sweep_together(
    model_states: Sequence[ModelState], step: Step, workers: Workers, segments: Sequence[Indices] | None = None
) -> list[Floats]:
    """Sweep each model once, and return each one's sufficient statistics for the M-step.

    A segment is a list of LD blocks, and by default all are swept. The models take each segment in turn, so they
    share one pass over the genotypes. Without a cohort the blocks are independent, and segments run in parallel.
    With one they run in order, and the threads share out its samples.
    """
    mixtures = [model_state.mixture() for model_state in model_states]
    for model_state in model_states:
        model_state.likelihood.by_source[0].prepare()
        if model_state.prior_odds:
            model_state.state.odds[:] = model_state.prior_odds.odds()

    def sweep_segment(segment: Indices) -> list[Floats]:
        sums = []
        for model_state, mixture in zip(model_states, mixtures, strict=True):
            likelihood = model_state.likelihood
            state = model_state.state
            sums.append(
                sweep(
                    segment,
                    likelihood.blocks,
                    likelihood.cohort_residual,
                    mixture._replace(loadings=mixture.loadings.copy()),
                    state,
                    likelihood.totals,
                    step,
                    board,
                )
            )
            for source, own in zip(model_state.evidence.sources, likelihood.by_source, strict=True):
                source.release(segment, sampling=own.long_chain)
        return sums

    evidence = model_states[0].evidence
    segments = segments or evidence.sources[0].segments
    in_parallel = workers.threads > 1 and not evidence.cohort
    with _cohort_threads(model_states, workers) as board:
        by_segment = workers.map(sweep_segment, segments) if in_parallel else list(map(sweep_segment, segments))
    for model_state in model_states:
        model_state.likelihood.by_source[0].settle()
    return [sum(sums[1:], sums[0]) for sums in zip(*by_segment, strict=True)]
