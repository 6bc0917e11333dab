"""The extra moves for loci on which chains disagree, against enumeration and dense formulas."""

import numpy as np
import pytest
from exact import SERIAL, Fixed, assert_mean_is, dense_source, enumerate_labels, likelihood_of, run_of
from panels import chain_correlation, linked_copies, panel, standardised

from betahat import Cohort
from betahat.inference import mcmc
from betahat.inference.chain import Chain, averages
from betahat.inference.slow_loci import SlowLoci
from betahat.kernels.state import MEAN, PRESENT
from betahat.model.evidence import kinship
from betahat.model.evidence.cohort import cohort_source

ONE_BLOCK = np.zeros(1, int)


def draws_by_that_move_alone(run, block, count):
    slow_loci = SlowLoci(run)
    slow_loci.add(np.array([block]), np.ones(len(run.state.labels)))
    rng = np.random.default_rng(0)
    return np.array([(slow_loci.draw(rng), run.state.effects[0].copy())[1] for _ in range(count)])


def test_drawing_candidates_together_gives_the_exact_posterior():
    source = dense_source([6.0, 6.1, -6.05, 1.0], chain_correlation([0.97, -0.98, 0.3]), [10, 9, 11, 10])
    prior_sd = np.array([1, 0.7, 1.3, 0.9])
    weights, deviations = [0.9, 0.06, 0.04], [0, 0.2, 0.6]
    run = run_of([source], Fixed(weights, deviations), prior_sd)
    _, pip, mean = enumerate_labels(*likelihood_of(source), weights, np.outer(prior_sd, deviations) ** 2)
    draws = draws_by_that_move_alone(run, 0, 1000)
    assert_mean_is(draws != 0, pip)
    assert_mean_is(draws, mean)
    residual = run.likelihood.blocks.residual.copy()
    run.likelihood.refresh()
    assert residual == pytest.approx(run.likelihood.blocks.residual, abs=1e-9)


def test_it_allows_for_a_cohorts_background(monkeypatch):
    monkeypatch.setattr(kinship, "_axes_needed", lambda *_: 5)
    copies = linked_copies(60, [5], 2, switch=0.3)
    cohort = Cohort.of(panel(copies), 1.5 * copies[:, 2] + np.random.default_rng(1).standard_normal(60))
    source = cohort_source(cohort, np.array([0, 2, 5]), SERIAL, prior_sd=np.ones(5))
    run = run_of([source], Fixed([0.7, 0.3], [0, 0.5]))
    polygenic = run.likelihood.by_source[0].polygenic
    x = standardised(copies)
    solved = np.linalg.solve(polygenic.noise * np.eye(60) + polygenic.variance * x * source.kinship.shares @ x.T, x).T
    y = cohort.project(cohort.phenotype) / source.unit
    _, pip, mean = enumerate_labels((solved @ y)[2:], (solved @ x)[2:, 2:], [0.7, 0.3], [0, 0.25])
    draws = draws_by_that_move_alone(run, 1, 600)[:, 2:]
    assert_mean_is(draws != 0, pip, slack=0.01)
    assert_mean_is(draws, mean, slack=0.002)


def test_with_two_sources_a_slow_block_is_repeated_with_new_random_numbers():
    """The sources have equal effects, so they are one source with both likelihoods."""
    sources = [dense_source(z, chain_correlation([0.8, 0.2]), 10) for z in ([2.0, 1.8, -0.5], [2.2, 1.9, 0.4])]
    chain = Chain(run_of(sources, Fixed([0.8, 0.2], [[0, 0.2], [0, 0.2]])), np.random.default_rng(0), ONE_BLOCK)
    chain.slow_loci.add(ONE_BLOCK, np.ones(3))
    q, a = (sum(parts) for parts in zip(*map(likelihood_of, sources), strict=True))
    _, pip, mean = enumerate_labels(q, a, [0.8, 0.2], [0, 0.04])
    draws = []
    for _ in range(200):
        chain.clear_record()
        chain.advance(1, True, SERIAL)
        draws.append(averages(chain.model_state.state.posterior[0]))
    draws = np.array(draws)
    assert_mean_is(draws[:, :, PRESENT], pip)
    assert_mean_is(draws[:, :, MEAN], mean)
    assert draws[:, 0, PRESENT].std() < 0.12, "one sweep averages many updates"


def test_chains_that_start_on_different_sets_of_tags_come_to_agree():
    """The first variant is almost the sum of five weak tags. No swap, merge or split leads from those to it."""
    correlation = np.eye(6)
    correlation[0, 1:] = correlation[1:, 0] = (0.9999 / 5) ** 0.5
    source = dense_source(300 * correlation[0], correlation, 500)

    def start(number):
        run = run_of([source], Fixed([0.999, 0.001], [0, 0.5]))
        chosen = np.arange(6) > 0 if number else np.arange(6) == 0
        run.state.labels[:] = chosen
        run.state.effects[0] = 0.6 * correlation[0] * chosen
        run.likelihood.refresh()
        return run

    _, pip, _ = enumerate_labels(*likelihood_of(source), [0.999, 0.001], [0, 0.25])
    posterior = mcmc.sample(start, mcmc.Schedule(2, 20, 250, 1500), ONE_BLOCK, 0, SERIAL)
    assert posterior.converged
    assert posterior.diagnostics["burn_in"] > 250, "the draws of the stuck chain are dropped"
    assert posterior.pip[0] == pytest.approx(pip, abs=0.01)
