"""The site update and the moves that swap, merge and split effects, against enumeration."""

from itertools import product

import numba
import numpy as np
import pytest
from exact import (
    SERIAL,
    Fixed,
    assert_mean_is,
    dense_source,
    enumerate_labels,
    gaussian_evidence,
    iterate,
    likelihood_of,
    run_of,
    variational_sweeps,
)
from hypothesis import given
from hypothesis import strategies as st
from panels import chain_correlation
from scipy.linalg import block_diag
from scipy.special import erfc

from betahat.inference import mcmc
from betahat.inference.vb import elbo
from betahat.kernels import simd
from betahat.kernels.state import ABSENT, MEAN, PRESENT, SQUARE

R3 = [[1, 0.8, 0.1], [0.8, 1, 0.2], [0.1, 0.2, 1]]
SE3 = np.array([0.10, 0.10, 0.08])
THREE = dense_source(np.array([0.30, 0.25, -0.05]) / SE3, R3, 1 / SE3)


def test_enumeration_gives_the_known_answers():
    q, a = likelihood_of(THREE)
    evidence, pip, _ = enumerate_labels(q, a, [0.8, 0.2], [0, 0.04])
    assert gaussian_evidence(q, a, 0.04 * np.eye(3))[0] == pytest.approx(1.924992, abs=1e-6)
    assert evidence == pytest.approx(1.428641, abs=1e-6)
    assert pip == pytest.approx([0.671646, 0.297070, 0.116411], abs=1e-6)


def test_the_vector_erfc_is_scipys():
    @numba.njit
    def in_place(values):
        for first in range(0, len(values), simd.DOUBLES):
            simd.store(values, first, simd.erfc(simd.load(values, first)))

    x = np.r_[np.linspace(-6, 6, 61), -1e60, 40, 1e60]
    found = x.copy()
    in_place(found)
    assert found == pytest.approx(erfc(x), abs=2e-7)


def test_variational_bayes_reaches_the_known_optimum():
    run = run_of([THREE], Fixed([0.8, 0.2], [0, 0.2]))
    variational_sweeps(run, 200)
    assert elbo(run) == pytest.approx(1.232360, abs=1e-6)
    assert run.state.posterior[0, :, PRESENT] == pytest.approx([0.763743, 0.153357, 0.111010], abs=1e-6)


@given(st.integers(0, 10**6), st.integers(2, 11), st.booleans())
def test_the_elbo_rises_and_stays_below_the_evidence(seed, components, linked):
    rng = np.random.default_rng(seed)
    count = 2 if components > 4 else 4
    correlation = np.corrcoef(rng.standard_normal((count, count + 2))) if linked else np.eye(count)
    source = dense_source(rng.normal(0, 3, count), correlation, rng.uniform(5, 20, count))
    weights = rng.dirichlet(np.ones(components))
    deviations = np.array([0, *rng.uniform(0.02, 0.5, components - 1)])
    prior_sd = rng.uniform(0.5, 2, count)
    run = run_of([source], Fixed(weights, deviations), prior_sd)
    evidence, pip, mean = enumerate_labels(*likelihood_of(source), weights, np.outer(prior_sd, deviations) ** 2)
    bounds = []
    for _ in range(15):
        variational_sweeps(run)
        bounds.append(elbo(run))
    assert np.diff(bounds).min() > -1e-9
    assert bounds[-1] <= evidence + 1e-9
    if not linked:
        assert bounds[-1] == pytest.approx(evidence, abs=1e-9)
        assert run.state.posterior[0, :, PRESENT] == pytest.approx(pip, abs=1e-9)
        assert run.state.posterior[0, :, MEAN] == pytest.approx(mean, abs=1e-9)


def test_tiny_false_discovery_rates_stay_exact():
    source = dense_source([15.0], [[1]], 10)
    run = run_of([source], Fixed([0.5, 0.5], [0, 1]))
    variational_sweeps(run)
    log_bf = gaussian_evidence(*likelihood_of(source), np.eye(1))[0]
    assert np.log(run.state.posterior[0, 0, ABSENT]) == pytest.approx(-log_bf, rel=1e-9)


def test_sampling_moves_a_large_effect_among_its_tags():
    """Gibbs steps alone would leave an effect of 12 standard errors where it first landed."""
    correlation = chain_correlation([0.99, -0.99, 0.995, 0.5])
    source = dense_source([11.9, 12.0, -12.05, -11.95, -6], correlation, 10)
    prior_sd = np.array([1, 0.8, 1.2, 1, 1])
    odds = np.array([0.5, 0, -0.5, 1, 0])
    run = run_of([source], Fixed([0.998, 0.001, 0.001], [0, 0.5, 2]), prior_sd)
    rng = np.random.default_rng(0)
    run.state.odds[:] = odds
    weights = np.column_stack([np.full(5, 0.998), *[0.001 * np.exp(odds)] * 2])
    _, pip, mean = enumerate_labels(*likelihood_of(source), weights, np.outer(prior_sd, [0, 0.5, 2]) ** 2)
    draws = np.array([iterate(run, rng)[0] for _ in range(4000)])
    assert 0.05 < pip[:4].min() < pip.max() < 0.6
    assert_mean_is(draws[:, :, PRESENT], pip)
    assert_mean_is(draws[:, :, MEAN], mean)
    assert np.abs(draws[:, :, PRESENT].mean(axis=0) - pip).max() < 0.04


def test_visiting_null_variants_by_chance_keeps_the_posterior():
    """The chances differ among tags, so the swaps must allow for them too."""
    source = dense_source([6.0, 6.1, -6.05, 1.0, 2.5], chain_correlation([0.98, -0.98, 0.1, 0.3]), 10)
    run = run_of([source], Fixed([0.95, 0.05], [0, 0.4]))
    rng = np.random.default_rng(0)
    run.state.chances[:] = 1, 0.3, 0.6, 0, 0.4
    _, pip, mean = enumerate_labels(*likelihood_of(source), [0.95, 0.05], [0, 0.16])
    draws, labels = zip(*((iterate(run, rng, 0.2)[0], run.state.labels > 0) for _ in range(12_000)), strict=True)
    draws = np.array(draws)
    assert (draws[:, 3, ABSENT] == 0).mean() > 0.7, "most sweeps pass this variant over"
    assert_mean_is(labels, pip)
    assert_mean_is(draws[:, :, PRESENT], pip)
    assert_mean_is(draws[:, :, MEAN], mean)
    assert_mean_is(draws[:, :, ABSENT], 1 - pip)


def two_tags(tags, between):
    """The correlations of a variant, two tags that nearly add up to it, and a proxy of the first tag."""
    correlation = np.eye(4)
    correlation[0, 1:3], correlation[1, 2] = tags, between
    correlation[:3, 3] = 0.995 * np.array([tags[0], 1, between])
    return np.triu(correlation) + np.triu(correlation, 1).T


TAGS = two_tags([-0.75, 0.5], 0.185)


def test_a_strong_signal_leaves_two_tags_for_the_causal_variant():
    run = run_of([dense_source(25 * TAGS[0], TAGS, 100)], Fixed([1 - 1e-5, 1e-5], [0, 0.2]))
    run.state.labels[1:3] = 1
    run.state.effects[0, 1:3] = np.linalg.solve(TAGS[1:3, 1:3], 0.25 * TAGS[0, 1:3])
    run.likelihood.refresh()
    rng = np.random.default_rng(0)
    for _ in range(20):
        iterate(run, rng)
    assert run.state.labels.tolist() == [1, 0, 0, 0]


@pytest.mark.parametrize("least_chance", [1.0, 0.3])
def test_merges_and_splits_keep_the_posterior(least_chance):
    """One effect and two are about equally likely, and Gibbs steps seldom lead from either to the other."""
    source = dense_source(TAGS @ [0, -31.4, 23.8, 0], TAGS, [100, 90, 110, 95])
    prior_sd = np.array([1, 0.7, 1.3, 0.9])
    weights, deviations = [0.996, 0.002, 0.002], [0, 0.2, 0.5]
    run = run_of([source], Fixed(weights, deviations), prior_sd)
    run.state.chances[:] = 0.5, 1, 0, 0.7
    rng = np.random.default_rng(0)
    _, pip, mean = enumerate_labels(*likelihood_of(source), weights, np.outer(prior_sd, deviations) ** 2)
    draws = np.array([(iterate(run, rng, least_chance), run.state.effects[0].copy())[1] for _ in range(4000)])
    assert 0.2 < pip[0] < 0.8
    assert np.count_nonzero(np.diff(draws[:, 0] != 0)) > 200
    assert_mean_is(draws != 0, pip)
    assert_mean_is(draws, mean)


def test_skipping_unlikely_variants_keeps_the_posterior():
    source = dense_source([4.2, 3.9, 1.0, 0.3, -2.4], chain_correlation([0.9, 0.3, 0.8, -0.2]), 10)
    _, pip, mean = enumerate_labels(*likelihood_of(source), [0.99, 0.01], [0, 0.09])
    found = mcmc.sample(
        lambda _: run_of([source], Fixed([0.99, 0.01], [0, 0.3])), mcmc.Schedule(2, 50, 4000, 4050), [0], 0, SERIAL
    )
    assert pip[2:4].max() < 0.01 < pip[4]
    assert found.pip[0] == pytest.approx(pip, rel=0.08)
    assert found.mean[0] == pytest.approx(mean, rel=0.1, abs=2e-5)


LOADINGS = np.array([[0, 0.3, 0, 0, 0.1], [0, 0.2, 0, 0, -0.1]])
SPECIFIC = np.array([[0, 0, 0.09, 0, 0.01], [0, 0.04, 0, 0.09, 0]])
WEIGHTS = np.array([0.8, 0.08, 0.04, 0.04, 0.04])


def enumerate_sources(sources):
    """log evidence, and each source's PIPs, means and mean squares, for the mixture above."""
    q, a = zip(*map(likelihood_of, sources), strict=True)
    q, a = np.concatenate(q), block_diag(*a)
    count = len(sources[0].z)
    shapes = [np.outer(loading, loading) + np.diag(own) for loading, own in zip(LOADINGS.T, SPECIFIC.T, strict=True)]
    logs, rows = [], []
    for labels in product(range(len(WEIGHTS)), repeat=count):
        covariance = sum(np.kron(shapes[k], np.diag(np.arange(count) == j)) for j, k in enumerate(labels))
        log_bf, mean = gaussian_evidence(q, a, covariance)
        variance = np.diag(np.linalg.solve(np.eye(len(q)) + covariance @ a, covariance))
        logs.append(log_bf + np.log(WEIGHTS[list(labels)]).sum())
        rows.append([np.diag(covariance) > 0, mean, mean**2 + variance])
    evidence = np.logaddexp.reduce(logs)
    return evidence, *np.tensordot(np.exp(logs - evidence), rows, 1).reshape(3, len(sources), count)


def test_two_sources_are_exact_without_ld():
    sources = [dense_source([3, -1, 0.5], np.eye(3), [10, 8, 12]), dense_source([4, 3, 0], np.eye(3), [15, 15, 0])]
    run = run_of(sources, Fixed(WEIGHTS, LOADINGS, SPECIFIC), reported=2)
    variational_sweeps(run)
    evidence, *expected = enumerate_sources(sources)
    assert elbo(run) == pytest.approx(evidence, abs=1e-9)
    for column, values in zip((PRESENT, MEAN, SQUARE), expected, strict=True):
        assert run.state.posterior[..., column] == pytest.approx(values, abs=1e-9)


def test_two_sources_are_sampled_exactly_under_ld():
    sources = [
        dense_source([4.0, -3.8, -2], chain_correlation([-0.95, 0.7]), [10, 9, 11]),
        dense_source([5.0, -5.3, -4.5], chain_correlation([-0.9, 0.8]), 14),
    ]
    run = run_of(sources, Fixed(WEIGHTS, LOADINGS, SPECIFIC), reported=2)
    rng = np.random.default_rng(1)
    draws = np.array([iterate(run, rng) for _ in range(4000)])
    for column, values in zip((PRESENT, MEAN, SQUARE), enumerate_sources(sources)[1:], strict=True):
        assert_mean_is(draws[..., column], values)


def test_two_sources_merge_and_split_exactly():
    first, second = TAGS[:3, :3], two_tags([-0.74, 0.51], 0.18)[:3, :3]
    sources = [
        dense_source(first @ [0, -17.4, 13.2], first, [50, 45, 55]),
        dense_source(second @ [0, -17.4, 13.2], second, 60),
    ]
    run = run_of(sources, Fixed(WEIGHTS, LOADINGS, SPECIFIC), reported=2)
    rng = np.random.default_rng(1)
    draws = np.array([iterate(run, rng) for _ in range(3000)])
    for column, values in zip((PRESENT, MEAN, SQUARE), enumerate_sources(sources)[1:], strict=True):
        assert_mean_is(draws[..., column], values)
