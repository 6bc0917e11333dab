"""These tests check the moves of the priors for one source, against quadrature and by the test of Geweke (2004)."""

from itertools import product

import numpy as np
import pytest
from exact import (
    Fixed,
    assert_mean_is,
    dense_source,
    gaussian_evidence,
    geweke,
    iterate,
    likelihood_of,
    midpoints,
    normalised,
    run_of,
    share_moments,
)
from panels import chain_correlation
from scipy.linalg import block_diag
from scipy.special import gammaln, ndtr

from betahat.kernels.state import MEAN, PRESENT
from betahat.model.priors.ash import AshPrior
from betahat.model.priors.bslmm import BslmmPrior
from betahat.model.priors.default import DefaultPrior
from betahat.model.priors.effect_sizes import NULL_CONCENTRATION, SIZE_CONCENTRATION, EffectShare
from betahat.model.priors.frequency import POWER, POWER_SD, FrequencyDependence, relative_prior_sd
from betahat.model.priors.scale_mixture import RATIOS, ScaleMixturePrior
from betahat.model.priors.thin_background import ThinBackground

CORRELATION = chain_correlation([0.95, -0.95, 0.95, -0.95])


FIVE = dense_source([3.6, 3.9, -3.4, -3.0, 2.6], CORRELATION, 10)


def log_bayes_factors(source, variances):
    """Return the log Bayes factor of independent normal effects, for each row of variances."""
    q, a = likelihood_of(source)
    m = np.eye(len(q)) + variances[..., None] * a
    return -0.5 * np.linalg.slogdet(m)[1] + 0.5 * np.linalg.solve(m, (variances * q)[..., None])[..., 0] @ q


def test_the_batched_bayes_factors_agree_with_the_plain_ones():
    variances = np.array([0.1, 0, 0.3, 0.02, 0])
    expected = gaussian_evidence(*likelihood_of(FIVE), np.diag(variances))[0]
    assert log_bayes_factors(FIVE, variances) == pytest.approx(expected)


@pytest.mark.parametrize("polygenic", [False, True])
def test_bvsr_and_bslmm_match_quadrature(polygenic):
    grid = np.array(list(product(midpoints(24), midpoints(12), midpoints(12) if polygenic else [1.0])))
    h, u, rho = grid.T[..., None, None]
    labels = np.array(list(product((0, 1), repeat=5)))
    pi = 5.0**-u
    background = h * (1 - rho) / 5
    prior = np.log(np.where(labels, pi, 1 - pi)).sum(axis=2)
    posterior = normalised(prior + log_bayes_factors(FIVE, background + labels * h * rho / (5 * pi)))

    run = run_of([FIVE], BslmmPrior(5, polygenic=polygenic, pi=0.4))
    rng = np.random.default_rng(2)
    draws = [[*iterate(run, rng)[0, :, PRESENT], *run.prior.hyperparameters] for _ in range(4000)]
    assert_mean_is(draws, [*posterior.sum(axis=0) @ labels, *posterior.sum(axis=1) @ grid])


def log_dirichlet_multinomial(counts, concentration):
    each = (gammaln(counts + concentration) - gammaln(concentration)).sum(axis=-1)
    total = concentration.sum(axis=-1)
    return each + gammaln(total) - gammaln(total + counts.sum(axis=-1))


def labels_and_counts(components):
    labels = np.array(list(product(range(components), repeat=5)))
    return labels, (labels[..., None] == np.arange(components)).sum(axis=1)


def test_ash_matches_quadrature():
    variances = np.array([0, 0.01, 0.16])
    labels, counts = labels_and_counts(3)
    grid = midpoints(200, 0, 10)
    prior = log_dirichlet_multinomial(counts, grid[:, None, None] * np.ones(3))
    posterior = normalised(prior + log_bayes_factors(FIVE, variances[labels]))

    run = run_of([FIVE], AshPrior(variances[1:], 100))
    rng = np.random.default_rng(3)
    draws = [[*iterate(run, rng)[0, :, PRESENT], run.prior.concentration] for _ in range(4000)]
    assert_mean_is(draws, [*posterior.sum(axis=0) @ (labels > 0), posterior.sum(axis=1) @ grid])


def test_the_sliding_prior_matches_quadrature():
    log_variance = np.array([1.0, -1, 0.5, -0.5, 0])
    prior = ScaleMixturePrior(100, log_variance)
    labels, counts = labels_and_counts(1 + len(RATIOS))
    grid = np.array(list(product(midpoints(12, *prior.log_scale_range), midpoints(12, -0.5, 1.5))))
    log_scale, power = grid.T[..., None, None]
    concentration = np.array([NULL_CONCENTRATION, *[SIZE_CONCENTRATION] * len(RATIOS)])
    logs = log_dirichlet_multinomial(counts, concentration) - 0.5 * ((power[..., 0] - POWER) / POWER_SD) ** 2
    variances = np.r_[0, RATIOS][labels] * np.exp(log_scale + power * log_variance)
    posterior = normalised(logs + log_bayes_factors(FIVE, variances))

    run = run_of([FIVE], prior, relative_prior_sd(log_variance, POWER))
    rng = np.random.default_rng(4)
    draws = [[*iterate(run, rng)[0, :, PRESENT], prior.log_scale[0], prior.frequency.power] for _ in range(6000)]
    assert_mean_is(draws, [*posterior.sum(axis=0) @ (labels > 0), *posterior.sum(axis=1) @ grid])


def test_the_default_prior_matches_quadrature():
    """With both moves of its thin background, and the PIP that counts a background effect only if it is detectable."""
    log_variance = np.array([1.0, -1, 0.5, -0.5, 0])
    sizes = np.array([0.08, 0.32])
    share = EffectShare(10, 5, 0.1)
    thin = ThinBackground(1, 50, 5)
    prior = DefaultPrior(sizes, share, thin, FrequencyDependence(log_variance))
    labels, counts = labels_and_counts(4)
    grid = np.array(list(product(midpoints(10, *thin.sd_range), midpoints(8, -0.5, 1.5))))
    deviation, power = grid.T[..., None, None]
    logs = (
        np.log(share_moments(share, counts[:, 2:].sum(axis=1), counts[:, :2].sum(axis=1)))
        + counts[:, :2] @ np.log([1 - thin.density, thin.density])
        + log_dirichlet_multinomial(counts[:, 2:], np.full(2, SIZE_CONCENTRATION))
        - 0.5 * ((power[..., 0] - POWER) / POWER_SD) ** 2
    )
    variances = np.where(labels == 1, deviation**2, np.r_[0, 0, sizes][labels]) * np.exp(power * log_variance)
    posterior = normalised(logs + log_bayes_factors(FIVE, variances))
    q, a = likelihood_of(FIVE)
    covariance = np.linalg.inv(np.eye(5) + variances[..., None] * a) * variances[..., None, :]
    mean = covariance @ q
    error = np.sqrt(np.einsum("...jj->...j", covariance) + 1e-30)
    pip = np.where(labels == 1, ndtr((mean - 0.2) / error) + ndtr((-mean - 0.2) / error), labels > 1)

    run = run_of([FIVE], prior, relative_prior_sd(log_variance, POWER))
    rng = np.random.default_rng(4)
    draws = []
    for _ in range(8000):
        found = iterate(run, rng)[0]
        draws.append([*found[:, PRESENT], *found[:, MEAN], thin.sd / thin.sd_range[1], prior.frequency.power])
    parameters = posterior.sum(axis=1) @ grid / [thin.sd_range[1], 1]
    assert_mean_is(draws, [*np.tensordot(posterior, pip, 2), *np.tensordot(posterior, mean, 2), *parameters])


@pytest.mark.parametrize("move", ["_draw_keeping_effects", "_draw_with_effects"])
def test_each_move_of_a_thin_background_finds_its_size_in_two_sources(move):
    """Every variant is in the background here, so the posterior of σ is a Gaussian integral."""
    sources = [FIVE, dense_source([2.0, 2.4, -1.5, -2.2, 1.0], CORRELATION, 7)]
    loadings = np.array([0.6, 1.0])
    specific = np.array([0.0, 0.3])
    thin = ThinBackground(1, 10, 5)
    q, a = zip(*map(likelihood_of, sources), strict=True)
    shape = np.kron(np.outer(loadings, loadings) + np.diag(specific), np.eye(5))
    grid = midpoints(200, *thin.sd_range)
    posterior = normalised(np.array([gaussian_evidence(np.r_[q], block_diag(*a), x**2 * shape)[0] for x in grid]))

    run = run_of(sources, Fixed([1e-30, 1], np.zeros((2, 2))))
    rng = np.random.default_rng(0)
    draws = []
    for _ in range(5000):
        run.prior.loadings[:, 1] = thin.sd * loadings
        run.prior.specific[:, 1] = thin.sd**2 * specific
        iterate(run, rng)
        rest = (specific, run.state) if move == "_draw_keeping_effects" else (run.state, run.likelihood)
        getattr(thin, move)(np.arange(5), loadings, *rest, rng)
        draws.append([thin.sd, thin.sd**2])
    assert_mean_is(draws, [posterior @ grid, posterior @ grid**2], slack=0.0005)


@pytest.mark.parametrize("polygenic", [False, True])
def test_fresh_data_leave_h_u_and_rho_uniform(polygenic):
    run = run_of([dense_source(np.zeros(5), CORRELATION, 6)], BslmmPrior(5, polygenic=polygenic, pi=0.4))
    draws = geweke(run, CORRELATION, lambda prior: prior.hyperparameters[: 3 if polygenic else 2], 4000, 5)
    assert_mean_is(draws, 1 / 2)
    assert_mean_is(draws**2, 1 / 3)
