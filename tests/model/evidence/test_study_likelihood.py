"""These tests compare a study's likelihood with dense formulas, and check how it allows for LD mismatch."""

import numpy as np
import polars as pl
import pytest
from exact import SERIAL, Fixed, assert_mean_is, enumerate_labels, iterate, likelihood_of, run_of, variational_sweeps
from hypothesis import given, settings
from hypothesis import strategies as st
from panels import ld_of, linked_copies, made_up, panel, standardised, study_of

import betahat
from betahat.data.ld.blocks import quantise
from betahat.data.ld.reference import LD
from betahat.data.variants import numbered_variants
from betahat.kernels import UNIT, lapack
from betahat.kernels.state import MEAN, PRESENT
from betahat.kernels.whitening import factor_without
from betahat.model.evidence.cohort import cohort_source
from betahat.model.evidence.likelihood import Evidence
from betahat.model.evidence.panel_error import PanelError
from betahat.model.evidence.study import study_source
from betahat.model.evidence.whitening import whiten_block


def in_sample(cohort):
    ld = betahat.build_ld(
        cohort.genotypes, shrink=0, blocks=pl.DataFrame({"chrom": ["1"], "start": [1], "end": [10**9]})
    )
    return study_source(betahat.gwas(cohort), ld, SERIAL, exact=True)


def test_in_sample_rss_is_the_individual_fit_at_the_traits_variance():
    copies, cohort = made_up(300, 12, 2)
    runs = [
        run_of([source], Fixed([0.8, 0.2], [0, 0.2]))
        for source in (in_sample(cohort), cohort_source(cohort, np.array([0, 12]), SERIAL))
    ]
    runs[1].likelihood.by_source[0].noise = 1.0
    for run in runs:
        variational_sweeps(run, 100)
    assert runs[0].state.posterior == pytest.approx(runs[1].state.posterior, abs=5e-4)
    iterate(runs[0], np.random.default_rng(0))
    explained = (standardised(copies) @ runs[0].state.effects[0]).var()
    assert explained > 0.05
    assert runs[0].likelihood.by_source[0].heritability(runs[0].state.effects[0]).sum() == pytest.approx(
        explained, rel=1e-3
    )


def test_sources_with_identical_effects_are_the_pooled_people():
    copies, cohort = made_up(400, 10, 4)
    halves = [cohort.take_people(np.arange(400) % 2 == k) for k in (0, 1)]
    sources = [cohort_source(halves[0], np.array([0, 10]), SERIAL), in_sample(halves[1])]
    run = run_of(sources, Fixed([0.8, 0.2], [[0, 0.2], [0, 0.2]]))
    run.likelihood.by_source[0].noise = 1.0
    x = np.concatenate([standardised(copies[k::2]) for k in (0, 1)])
    y = np.concatenate([half.phenotype / half.phenotype.std() for half in halves])
    _, pip, mean = enumerate_labels(x.T @ y, x.T @ x, [0.8, 0.2], [0, 0.04])
    rng = np.random.default_rng(0)
    draws = np.array([iterate(run, rng)[0] for _ in range(3000)])
    assert_mean_is(draws[:, :, PRESENT], pip)
    assert_mean_is(draws[:, :, MEAN], mean)


def source_at(ld, scaled_z, n, **options):
    """The study whose β̂/ŝ are these; NaN is a variant that it lacks."""
    scaled_z, n = np.array(scaled_z), np.broadcast_to(n, len(scaled_z)).astype(float)
    study = study_of(ld.variants, n=n, z=scaled_z * np.sqrt((n - 2) / (n - scaled_z**2)))
    return study_source(betahat.align(study, ld.variants), ld, SERIAL, **options)


def test_nested_samples_invent_no_second_signal():
    correlation = np.array([[1, 0.95], [0.95, 1]])
    n = np.array([100_000, 25_000])
    q, a = likelihood_of(source_at(ld_of(correlation), np.sqrt(n) * (correlation @ [0.04, 0]), n, exact=True))
    assert np.linalg.solve(a, q) / np.sqrt(np.diag(np.linalg.inv(a))) == pytest.approx([0.736, 0], abs=0.01)


@given(st.integers(0, 2**32), st.integers(1, 300), st.sampled_from([0, 0.2, 0.9]), st.sampled_from([1, 0.99, 0.2]))
@settings(max_examples=20)
def test_a_block_has_the_likelihood_of_the_dense_formula(seed, width, missing, least_n):
    rng = np.random.default_rng(seed)
    ld = quantise(np.atleast_2d(np.corrcoef(rng.standard_normal((width, 2 * width + 5)) + rng.random(2 * width + 5))))
    n = 1e4 * rng.uniform(least_n, 1, width)
    seen = (rng.random(width) >= missing) | (np.arange(width) == 0)
    z = np.where(seen, rng.standard_normal((2, width)), np.nan)
    block, matrix = whiten_block(ld, z, n, 0.01, exact=True)

    root_n = np.sqrt(n[seen])
    design = root_n[:, None] * ld[seen] / UNIT
    overlap = np.minimum.outer(root_n, root_n) / np.maximum.outer(root_n, root_n)
    weighted = np.linalg.solve(ld[seen][:, seen] / UNIT * overlap + 0.01 * np.eye(seen.sum()), design)
    assert block.scale * block.z == pytest.approx(z[:, seen] @ weighted, abs=1e-6)
    np.testing.assert_allclose(np.outer(block.scale, block.scale) * matrix / UNIT, design.T @ weighted, atol=0.5)


@pytest.mark.parametrize("position", [0, 17, 39])
def test_a_factor_loses_a_variant(position):
    matrix = np.cov(np.random.default_rng(0).standard_normal((40, 60)))
    smaller = np.delete(np.delete(matrix, position, 0), position, 1)
    factor = factor_without(np.linalg.cholesky(matrix).T.copy(), position)
    assert np.triu(factor) == pytest.approx(np.linalg.cholesky(smaller).T)


def test_a_variant_that_the_study_lacks_is_informed_by_its_neighbours():
    correlation = np.array([[1, 0.9, 0.5], [0.9, 1, 0.6], [0.5, 0.6, 1]])
    z = np.array([5.0, np.nan, 3.5])
    q, a = likelihood_of(source_at(ld_of(correlation), z, 10_000, exact=True))
    slopes = correlation[:, [0, 2]] @ np.linalg.inv(correlation[np.ix_([0, 2], [0, 2])])
    assert q == pytest.approx(100 * slopes @ z[[0, 2]], rel=1e-6)
    assert a == pytest.approx(10_000 * slopes @ correlation[[0, 2]], rel=1e-4)


@pytest.fixture(scope="module")
def tight():
    """LD of low rank, and z-scores drawn under it with one effect of 12 standard errors."""
    ld = betahat.build_ld(panel(linked_copies(300, [200], 5, switch=0.002)), shrink=0, max_block=4096)
    (correlation,) = map(ld.correlation, range(len(ld.blocks)))
    noise = np.linalg.cholesky(correlation) @ np.random.default_rng(0).standard_normal(200)
    return ld, 12 * correlation[100] + noise


@pytest.mark.parametrize("added", [0.0, 0.02, 0.3])
def test_white_noise_is_learnt(tight, added):
    ld, z = tight
    source = source_at(ld, z + np.random.default_rng(1).normal(0, added**0.5, len(z)), 50_000)
    assert 0.5 * added < source.noise[0] < 2 * added + 0.01
    assert np.linalg.eigvalsh(source.matrices[0].astype(float)).min() > 0
    assert not len(source.outliers)


def test_a_flipped_allele_is_set_aside(tight):
    ld, z = tight
    source = source_at(ld, np.where(np.arange(len(z)) == 97, -z, z), 50_000)
    assert source.outliers.tolist() == [97]
    assert source.z[97] == pytest.approx(z[97], abs=0.5)


@given(st.integers(1, 150), st.integers(1, 9), st.sampled_from([np.float32, np.float64]))
def test_triangular_solves(size, columns, real):
    rng = np.random.default_rng(size)
    covariance = np.cov(rng.standard_normal((size, 2 * size + 9))).reshape(size, size)
    factor = covariance.astype(real)
    right = rng.standard_normal((size, columns))
    lower = np.linalg.cholesky(covariance)
    assert lapack.factorise(factor)
    assert not lapack.factorise(-covariance)
    for transposed, matrix in (False, lower), (True, lower.T):
        found = lapack.solve(factor, right.astype(real), transposed=transposed)
        assert found == pytest.approx(np.linalg.solve(matrix, right), abs=1e-4)


def test_a_long_shrunk_block_is_tempered_by_its_strongest_window():
    """Shrinkage for 500 people weakens LD e-fold in 2.19 cM, so these 6 cM make three windows."""
    variants = numbered_variants(7).with_columns(cm=np.arange(7.0), frequency=0.3)
    signal = np.array([100.0, 0, 0, 250, 50, 0, 200])
    for shrink, counted in (1, 300), (0, 600):
        panel = PanelError.of(LD(variants, [quantise(np.eye(7))], 500, settings={"shrink": shrink}))
        assert panel.noise_variance(panel.window_sums(np.arange(7), signal)) == pytest.approx([1 + 0.8 * counted / 500])


def test_a_large_study_of_one_block_makes_no_effect_detectable_in_another():
    ld = ld_of(np.eye(2), np.eye(2))
    everywhere = study_of(ld.variants, n=10_000, z=0.5)
    regional = betahat.align(study_of(ld.variants[:2], n=990_000, z=0.5), ld.variants)
    evidence = Evidence([study_source(study, ld, SERIAL) for study in (everywhere, regional)])
    assert evidence.detectable == pytest.approx(2 / np.array([1000, 1000, 100, 100]), rel=1e-3)
