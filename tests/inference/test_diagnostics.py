"""R-hat and effective samples, against theory and ArviZ, and the verdict that rests on them."""

import numpy as np
import pytest
from arviz_stats.base import array_stats
from exact import SERIAL, Fixed, dense_source, run_of
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter

from betahat.inference.chain import Chain
from betahat.inference.convergence import judge
from betahat.inference.diagnostics import effective_samples, r_hat


def test_diagnostics_of_autoregressive_chains():
    chains = lfilter([1], [1, -0.9], np.random.default_rng(0).standard_normal((4, 20_000)))
    assert effective_samples(chains) == pytest.approx(chains.size * 0.1 / 1.9, rel=0.15)
    assert r_hat(chains) < 1.005
    assert r_hat(chains + np.array([[0], [0], [0], [3]])) > 1.1
    assert r_hat(chains + np.linspace(0, 6, 20_000)) > 1.1


@given(st.integers(0, 10**6), st.integers(2, 4), st.integers(40, 400), st.floats(-0.5, 0.97), st.booleans())
def test_they_agree_with_arviz(seed, chains, length, memory, indicator):
    rng = np.random.default_rng(seed)
    draws = lfilter([1], [1, -memory], rng.standard_t(2, (3, chains, length))) + rng.normal(0, 0.3, (3, chains, 1))
    if indicator:
        draws = (draws > np.quantile(draws, 0.7, axis=(1, 2), keepdims=True)).astype(float)
    assert r_hat(draws) == pytest.approx(array_stats.rhat(draws, method="rank"), rel=1e-9)
    assert effective_samples(draws) == pytest.approx(array_stats.ess(draws, method="bulk"), rel=1e-6)


def test_chains_that_differ_only_in_spread_disagree():
    assert r_hat(np.random.default_rng(0).standard_normal((2, 2000)) * [[1], [4]]) > 1.1


def test_draws_that_never_change_are_no_fault():
    assert r_hat(np.ones((2, 100))) < 1.001
    assert effective_samples(np.ones((2, 100))) == 200


def test_chains_that_keep_a_signal_on_different_tags_have_not_converged():
    source = dense_source([9.0, 9.0], [[1, 0.9999], [0.9999, 1]], 10)
    chains = [Chain(run_of([source], Fixed([0.999, 0.001], [0, 1])), np.random.default_rng(k), [0]) for k in (0, 1)]
    for chain in chains:
        chain.advance(30, False, SERIAL)
        chain.advance(500, True, SERIAL)
    assert judge(chains, 30, last=False)[0]
    for tag, chain in enumerate(chains):
        chain.signals = [np.array([tag])] * len(chain.signals)
    converged, figures, slow_blocks = judge(chains, 30, last=False)
    assert not converged
    assert slow_blocks.tolist() == [0]
    assert figures["r_hat"] < 1.05 < figures["pip_r_hat"]
    chains[0].heritability = [draw + 1 for draw in chains[0].heritability]
    assert judge(chains, 30, last=False).slow_blocks.tolist() == [0], "also when the heritability disagrees"
