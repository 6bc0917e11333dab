"""This module fits a model by mean-field variational EM, with momentum and an ELBO that never falls.

Each step starts from a point that is extrapolated along the last step, in effects, residuals and parameters alike. A
step that would lower the evidence lower bound (ELBO) is undone, and the momentum starts again from rest.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from scipy import special

from betahat.arrays import Floats, Indices
from betahat.inference.model_state import ModelState, sweep_together, sweeps_at_once
from betahat.inference.posterior import Posterior
from betahat.kernels.state import ABSENT, MEAN, PRESENT, SQUARE
from betahat.kernels.sweep import Step
from betahat.model.priors.odds import PValueOdds
from betahat.parallel import Workers
from betahat.parallel.checkpointing import KeyFunction

MAX_ITERATIONS = 600
"""By default a fit stops after this many sweeps."""

_LEAST_TOLERANCE = 1e-5
_TOLERANCE_PER_VARIANT = 2e-8
_TEMPERING_SWEEPS = 5
"""The studies' weights adapt for this many sweeps, and are then fixed."""
_TEMPERING_RATE = 0.7
"""In each of those sweeps the weights adapt at this rate."""
_LEAST_TYPICAL_WEIGHT = 0.9
"""A study's weights are divided by their median over blocks, or by this if it is larger."""
_MOST_MOMENTUM = 0.9
_N_DRAWS = 200
"""This many draws from the variational posterior give the loci."""
_LEAST_DRAWN_PIP = 0.01
"""A variant is drawn as a signal only if its PIP is above this and above twice the mean."""
_LEAST_BAYES_FACTOR = 19.0
"""IGESS has signals only if its cohort favours them this much over no effect at all, which gives them 95%."""
_SUPPORTING_SIGNAL = 9.0
"""In that test one effect has this prior variance, in squared standard errors. Spare tags shrink the learnt one."""


def default_tolerance(n_variants: int) -> float:
    """Return the gain in the ELBO below which a fit has converged."""
    return max(_LEAST_TOLERANCE, _TOLERANCE_PER_VARIANT * n_variants)


def elbo(model_state: ModelState) -> float:
    """Return E_q[log likelihood] − KL(q ‖ prior) after a sweep, at the parameters that the sweep used."""
    by_source = zip(model_state.likelihood.by_source, model_state.state.effects, strict=True)
    log_likelihood = sum(likelihood.expected_log_likelihood(effects) for likelihood, effects in by_source)
    divergence = float(model_state.likelihood.totals.divergence.sum())
    log_normaliser = model_state.prior_odds.log_normaliser(model_state.prior) if model_state.prior_odds else 0
    return log_likelihood - divergence - log_normaliser


def m_step(model_state: ModelState, sums: Floats) -> None:
    """Maximise the ELBO over every parameter, given the sufficient statistics of the last sweep."""
    model_state.prior.maximise(sums)
    if model_state.prior_odds:
        pip = np.ascontiguousarray(model_state.state.posterior[0, :, PRESENT])
        model_state.prior_odds.update(pip, model_state.prior, None)
    for likelihood in model_state.likelihood.by_source:
        likelihood.update_noise(None)


class VariationalFit:
    """One model's ascent of the ELBO.

    Attributes:
        tolerance: The gain of a plain step below which the fit has converged.
        bounds: The ELBO after each accepted sweep.
        sweeps: The number of sweeps taken, with those that were undone.
    """

    def __init__(self, model_state: ModelState, tolerance: float) -> None:
        self.model_state = model_state
        self.tolerance = tolerance
        self.elbos: list[float] = []
        self.sweeps = 0
        self.converged = False
        self._gains_in_a_row = 0
        self._previous = [array.copy() for array in self._extrapolated_arrays]

    @property
    def _extrapolated_arrays(self) -> list[Floats]:
        model_state = self.model_state
        arrays = [model_state.state.effects]
        for likelihood in model_state.likelihood.by_source:
            arrays += likelihood.extrapolated_arrays()
        arrays += model_state.prior.extrapolated_arrays()
        if model_state.prior_odds:
            arrays += model_state.prior_odds.extrapolated_arrays()
        return arrays

    def extrapolate(self) -> None:
        """Move from x to x + m (x − the previous x). After k gains in a row, Nesterov's m is (k − 1) / (k + 1)."""
        momentum = min(max(self._gains_in_a_row - 1, 0) / (self._gains_in_a_row + 1), _MOST_MOMENTUM)
        for array, previous in zip(self._extrapolated_arrays, self._previous, strict=True):
            step = array - previous
            previous[...] = array
            step *= momentum
            array += step

    def accept_or_undo(self, sums: Floats) -> None:
        """Take the M-step after a sweep, or undo the sweep if extrapolation made it lower the ELBO."""
        self.sweeps += 1
        value = elbo(self.model_state)
        gain = value - self.elbos[-1] if self.elbos else np.inf
        was_extrapolated = self._gains_in_a_row > 1
        if was_extrapolated and not gain >= 0:
            for array, previous in zip(self._extrapolated_arrays, self._previous, strict=True):
                array[...] = previous
            self.drop_momentum()
            return
        if gain >= 0:  # Without momentum only rounding can lower the ELBO, and then there is no more to gain.
            self.elbos.append(value)
        self.converged = not was_extrapolated and gain < self.tolerance
        self._gains_in_a_row = 0 if gain < self.tolerance else self._gains_in_a_row + 1
        m_step(self.model_state, sums)

    def drop_momentum(self) -> None:
        """Make the next step a plain one, which is never undone."""
        self._gains_in_a_row = 0


def _fix_study_weights(model_states: Sequence[ModelState], workers: Workers) -> None:
    """Settle the weights by which each study allows for LD mismatch. ELBOs can be compared only once these are fixed.

    Mean-field posteriors already shrink too much, so only blocks with more signal than the typical one lose weight.
    """
    for _ in range(_TEMPERING_SWEEPS):
        for model_state, sums in zip(model_states, sweep_together(model_states, Step(), workers), strict=True):
            m_step(model_state, sums)
            model_state.temper(_TEMPERING_RATE)
    for model_state in model_states:
        weights = model_state.likelihood.study_precision
        typical = np.median(weights, axis=1, keepdims=True).clip(_LEAST_TYPICAL_WEIGHT)
        weights[:] = np.minimum(weights / typical, 1)


def _unfinished(fits: list[VariationalFit], most_sweeps: int) -> list[VariationalFit]:
    return [fit for fit in fits if not fit.converged and fit.sweeps < most_sweeps]


def _advanced(n_sweeps: int, most_sweeps: int, fits: list[VariationalFit], workers: Workers) -> list[VariationalFit]:
    for _ in range(n_sweeps):
        active = _unfinished(fits, most_sweeps)
        if not active:
            break
        for fit in active:
            if fit.sweeps == most_sweeps - 1:
                fit.drop_momentum()
            fit.extrapolate()
        all_sums = sweep_together([fit.model_state for fit in active], Step(), workers)
        for fit, sums in zip(active, all_sums, strict=True):
            fit.accept_or_undo(sums)
    return fits


def maximise(
    model_states: Sequence[ModelState],
    tolerance: float,
    most_sweeps: int,
    workers: Workers,
    key: KeyFunction | None = None,
    prepare: Callable[[Sequence[ModelState], Workers], None] | None = None,
) -> list[VariationalFit]:
    """Take models with the same LD blocks to convergence together, so that they share passes over the genotypes.

    `key` identifies the work in the checkpoints, and `prepare` moves the models to their starting points. Read the
    results from the returned fits, which hold copies of the states after a cluster or a checkpoint was used.
    """

    def begin(model_states: Sequence[ModelState], workers: Workers) -> list[VariationalFit]:
        if prepare:
            prepare(model_states, workers)
        if model_states[0].likelihood.study_precision.size:
            _fix_study_weights(model_states, workers)
        return [VariationalFit(model_state, tolerance) for model_state in model_states]

    workers = workers.holding(*(model_state.evidence for model_state in model_states))
    checkpoint = workers.checkpoint(key)
    fits = checkpoint.load()
    if fits is None:
        (fits,) = workers.distribute(begin, [model_states])
    advance = partial(_advanced, sweeps_at_once(model_states[0].evidence, workers, 1), most_sweeps)
    while _unfinished(fits, most_sweeps):
        (fits,) = workers.distribute(advance, [fits])
        checkpoint.save(fits)
        done = max(fit.sweeps for fit in fits)
        workers.progress("Fitting", done, None if _unfinished(fits, most_sweeps) else done)
    return fits


def _draw_signals(pip: Floats, rng: np.random.Generator) -> list[Indices]:
    """Draw which variants have an effect. Under the mean-field posterior they are independent."""
    candidates = np.flatnonzero(pip > max(_LEAST_DRAWN_PIP, 2 * pip.mean()))
    probability = pip[candidates]
    return [candidates[rng.random(len(candidates)) < probability] for _ in range(_N_DRAWS)]


def _has_cohort_support(model_state: ModelState) -> bool:
    """Say whether the cohort bears out the effects that p-values point to.

    With no signal, EM fits π, α and the slab to a few chance extremes, or shrinks the slab until the cohort cannot
    contradict a study. With π_j a variant's prior probability, the cohort's Bayes factor is about Π (1 − π_j)/fdr_j.
    But every tag of a strong signal has π_j near 1, and that product counts each spare tag against the signal. So it
    is enough that the cohort favours one effect, at a variant that is drawn in proportion to π_j.
    """
    if not isinstance(model_state.prior_odds, PValueOdds):
        return True
    null_weight, slab_weight = model_state.prior.weights()
    log_odds = np.log(slab_weight / null_weight) + model_state.prior_odds.odds()
    fdr = model_state.state.posterior[0, :, ABSENT].astype(float).clip(1e-300)
    of_all = -(np.logaddexp(0, log_odds) + np.log(fdr)).sum()

    cohort = model_state.evidence.cohort
    assert cohort is not None
    of_each = (cohort.z**2 * _SUPPORTING_SIGNAL / (1 + _SUPPORTING_SIGNAL) - np.log1p(_SUPPORTING_SIGNAL)) / 2
    of_one = special.logsumexp(of_each + special.log_softmax(special.log_expit(log_odds)))
    return bool(max(of_all, of_one) > np.log(_LEAST_BAYES_FACTOR))


def summarise(fit: VariationalFit, chromosomes: Indices, seed: int) -> Posterior:
    """Return the variational posterior, given the number of each LD block's chromosome."""
    rng = np.random.default_rng(seed)
    model_state = fit.model_state
    moments = model_state.state.posterior
    heritability = model_state.likelihood.by_source[0].heritability(model_state.state.effects[0])
    return Posterior(
        mean=moments[..., MEAN],
        variance=np.maximum(moments[..., SQUARE] - moments[..., MEAN] ** 2, 0),
        pip=moments[..., PRESENT],
        fdr=moments[..., ABSENT],
        heritability=np.bincount(chromosomes, heritability).astype(float)[None],
        signals=_draw_signals(moments[0, :, PRESENT] * _has_cohort_support(model_state), rng),
        prior=model_state.prior,
        prior_odds=model_state.prior_odds,
        parameters={name: np.array([value]) for name, value in model_state.describe().items()},
        traces={"bound": np.array([fit.elbos])},
        converged=fit.converged,
        iterations=fit.sweeps,
    )
