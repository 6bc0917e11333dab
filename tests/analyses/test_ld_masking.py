"""Rows of a saved LD reference cannot be subtracted to give a sample's genotypes, and they still serve as LD."""

import numpy as np
import pytest
from panels import linked_copies, panel
from scipy.linalg import block_diag

import betahat
from betahat.analyses.ld import build
from betahat.analyses.ld.masking import masked

N_SAMPLES, N_PAIRS = 400, 40


def correlations(copies):
    return np.corrcoef(copies.T).astype(np.float32)


@pytest.fixture(scope="module")
def copies():
    """Variant N_PAIRS + k is variant k, but for one allele of sample k. The last 200 variants are independent."""
    rng = np.random.default_rng(0)
    first = rng.binomial(2, 0.4, size=(N_SAMPLES, N_PAIRS))
    np.fill_diagonal(first, 0)
    second = first + np.eye(N_SAMPLES, N_PAIRS, dtype=int)
    return np.column_stack([first, second, rng.binomial(2, 0.4, size=(N_SAMPLES, 200))])


def share_read_back(ld, copies):
    """The share of the telltale samples' calls that differences between rows give correctly."""
    sd = copies.std(axis=0)
    covariance = ld.correlation(0) * np.outer(sd, sd)
    difference = covariance[N_PAIRS : 2 * N_PAIRS] - covariance[:N_PAIRS]
    guess = np.rint(copies.mean(axis=0) + N_SAMPLES * difference).clip(0, 2)
    return np.mean((guess == copies[:N_PAIRS])[:, 2 * N_PAIRS :])


def test_differences_between_rows_do_no_better_than_guessing_the_commonest_genotype(copies):
    genotypes = panel(copies)
    one_block = genotypes.variants.group_by("chrom").agg(start=1, end=10**9)
    settings = {"blocks": one_block, "shrink": 1e-6}
    assert share_read_back(build.build_ld(genotypes, **settings), copies) > 0.99
    assert share_read_back(betahat.build_ld(genotypes, **settings), copies) < 0.55


def test_the_noise_is_far_below_the_sampling_error_and_leaves_a_correlation_matrix(copies):
    exact = correlations(copies)
    noisy = masked(exact.copy(), copies.var(axis=0), N_SAMPLES)
    assert np.std(noisy - exact) < 0.2 / np.sqrt(N_SAMPLES)
    assert noisy.diagonal() == pytest.approx(1, abs=1e-4)
    assert np.linalg.eigvalsh(noisy).min() > -1e-4


def test_variants_in_perfect_ld_share_their_noise(copies):
    copies = np.column_stack([copies, copies[:, 3], 2 - copies[:, 3]])
    noisy = masked(correlations(copies), copies.var(axis=0), N_SAMPLES)
    assert noisy[-2] == pytest.approx(noisy[3], abs=1e-5)
    assert noisy[-1] == pytest.approx(-noisy[3], abs=1e-5)


def test_a_variant_that_covariates_explain_stays_uncorrelated(copies):
    exact = block_diag(correlations(copies[:, -3:]), 0).astype(np.float32)
    assert masked(exact, np.full(4, 0.5), N_SAMPLES)[3] == pytest.approx(0)


def test_links_between_blocks_are_rounded():
    genotypes = panel(linked_copies(N_SAMPLES, [200], switch=0.02))
    exact, rounded = (make(genotypes, max_block=50).links["r"] for make in (build.build_ld, betahat.build_ld))
    assert len(rounded) > 500
    assert rounded.n_unique() <= 100
    assert (rounded - exact).abs().max() <= 0.0101
