"""These tests compare the probit link with quadrature over the intercept and one effect."""

from functools import partial

import numpy as np
import pytest
from exact import SERIAL, Fixed, assert_mean_is, iterate, midpoints, run_of, variational_sweeps
from panels import standardised
from scipy.special import log_ndtr, ndtr

from betahat import Cohort
from betahat.inference import vb
from betahat.kernels.state import MEAN
from betahat.model.evidence.cohort import cohort_source
from betahat.model.evidence.probit import PROBIT_NOISE, ProbitSource
from betahat.model.priors.default import DefaultPrior
from betahat.model.priors.effect_sizes import EffectShare
from betahat.model.priors.thin_background import ThinBackground


@pytest.fixture(scope="module")
def probit():
    """One variant and a case-control trait, with the log likelihood on a grid of intercepts × effects."""
    rng = np.random.default_rng(0)
    copies = rng.binomial(2, 0.4, (150, 1)).astype(float)
    cases = 0.3 * copies[:, 0] + rng.standard_normal(150) > 0.7
    source = ProbitSource.of(cohort_source(Cohort.of(copies, cases), np.array([0, 1]), SERIAL))
    intercept = np.linspace(-1.5, 0.5, 101)
    effect = np.linspace(-1, 1, 201)
    liability = intercept[:, None, None] + effect[:, None] * standardised(copies)[:, 0]
    return source, effect, log_ndtr((2 * cases - 1) * liability / PROBIT_NOISE**0.5).sum(axis=2)


def spike_and_slab(effect):
    return 0.5 * (np.abs(effect) < 1e-9) + 0.5 * np.exp(-0.5 * (effect / 0.2) ** 2) / (0.2 * np.sqrt(2 * np.pi)) * 0.01


def test_the_probit_elbo_rises_towards_the_evidence(probit):
    source, effect, log_likelihood = probit
    run = run_of([source], Fixed([0.5, 0.5], [0, 0.2]))
    bounds = []
    for _ in range(30):
        sums = variational_sweeps(run)
        bounds.append(vb.elbo(run))
        vb.m_step(run, sums)
    evidence = np.log(np.exp(log_likelihood) @ spike_and_slab(effect)).max()
    assert np.diff(bounds).min() > -1e-6
    assert evidence - 0.5 < bounds[-1] <= evidence


def test_the_probit_sampler_matches_quadrature(probit):
    source, effect, log_likelihood = probit
    posterior = np.exp(log_likelihood).sum(axis=0) * spike_and_slab(effect)
    run = run_of([source], Fixed([0.5, 0.5], [0, 0.2]))
    rng = np.random.default_rng(0)
    draws = []
    for _ in range(3000):
        draws.append(iterate(run, rng)[0, 0, MEAN])
        run.likelihood.by_source[0].update_noise(rng)
    assert_mean_is(draws, posterior @ effect / posterior.sum())


def test_rescaling_the_effects_keeps_the_posterior(probit):
    """Here nothing else moves the background's σ, so its posterior is right only if the move's Jacobian is."""
    source, effect, log_likelihood = probit
    thin = ThinBackground(label=1, n_samples=20, n_variants=1)
    prior = DefaultPrior(np.array([0.05**2]), EffectShare(150, 1, 0.5), thin)
    prior.log_weights[:] = np.log([0.4, 0.2, 0.4])
    prior.draw = lambda *_: None
    run = run_of([source], prior)
    rng = np.random.default_rng(0)
    draws = []
    for _ in range(3000):
        iterate(run, rng)
        run.likelihood.by_source[0].update_noise(rng, partial(prior.rescale, run.state, rng))
        draws.append([run.state.effects[0, 0], thin.sd, run.state.factors[0] ** 2 * (run.state.labels[0] == 2)])

    def normal_mass(sd):
        return ndtr((effect + 0.005) / sd) - ndtr((effect - 0.005) / sd)

    sd = midpoints(200, *thin.sd_range)[:, None]
    likelihood = np.exp(log_likelihood).sum(axis=0)
    detectable = 0.4 * normal_mass(0.05) * likelihood
    posterior = (0.4 * normal_mass(1e-9) + 0.2 * normal_mass(sd)) * likelihood + detectable
    moments = [posterior * effect, posterior * sd, np.broadcast_to(detectable * (effect / 0.05) ** 2, posterior.shape)]
    assert_mean_is(draws, np.sum(moments, axis=(1, 2)) / posterior.sum())


def test_an_effect_on_the_liability_gives_the_z_score_that_its_sensitivity_says():
    rng = np.random.default_rng(0)
    copies = rng.binomial(2, 0.4, (400_000, 1)).astype(float)
    cases = 0.1 * standardised(copies)[:, 0] + PROBIT_NOISE**0.5 * rng.standard_normal(len(copies)) > 1.4
    source = ProbitSource.of(cohort_source(Cohort.of(copies, cases), np.array([0, 1]), SERIAL))
    assert abs(source.z[0]) == pytest.approx(source.sensitivity * source.scale[0] * 0.1, abs=4)
