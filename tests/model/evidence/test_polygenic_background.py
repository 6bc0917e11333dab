"""These tests compare a cohort's kinship and polygenic background with dense formulas and quadrature."""

from itertools import product

import numpy as np
import pytest
from exact import SERIAL, Fixed, assert_mean_is, midpoints, normalised, run_of
from hypothesis import given
from hypothesis import strategies as st
from panels import ld_of, linked_copies, made_up, panel, standardised, study_of
from scipy.linalg import null_space
from scipy.special import log_ndtr

import betahat
from betahat import Cohort, FitOptions, Workers
from betahat.inference.chain import Chain
from betahat.kernels.state import MEAN, PRESENT
from betahat.model.evidence import kinship
from betahat.model.evidence.cohort import background_effects, cohort_source
from betahat.model.evidence.probit import PROBIT_NOISE, ProbitSource


@given(st.integers(0, 10**6), st.integers(20, 600), st.integers(0, 2), st.floats(0.3, 1))
def test_the_kinship_is_that_of_the_residuals_on_the_covariates(seed, people, covariates, kept):
    rng = np.random.default_rng(seed)
    copies, cohort = made_up(people, 40, seed, 0.03, covariates)
    chosen = rng.permutation(people)[: max(int(kept * people), 15)]
    prior_sd = rng.uniform(0.5, 2, 40)
    cohort = cohort.take_people(chosen)
    with pytest.MonkeyPatch.context() as patch, np.errstate(invalid="ignore"):
        patch.setattr(kinship, "_CHUNK_VARIANTS", 16)
        found = kinship.kinship_of(cohort, cohort.genotypes.standardised, prior_sd, Workers(2))
        x = cohort.project(np.nan_to_num(standardised(copies[chosen])))
    vectors = found.rotate_back(np.eye(len(found.values)))[:, cohort.genotypes.lanes]
    assert found.vectors.shape[1] == len(chosen), "people who are left out take no memory"
    assert len(vectors) == len(chosen) - 1 - covariates
    assert found.values.mean() == pytest.approx(1, abs=1e-3)
    assert vectors.T * found.values @ vectors == pytest.approx(x * found.shares @ x.T, abs=1e-3)
    assert found.loadings == pytest.approx(x.T @ vectors[: found.loadings.shape[1]].T, abs=2e-3)


@pytest.mark.parametrize(("people", "variants"), [(5, 1), (70, 127), (131, 701)])
def test_relatedness_is_the_product_of_the_genotypes_whatever_the_threads(people, variants, monkeypatch):
    monkeypatch.setattr(kinship, "_RUNS_AT_ONCE", 2)
    rng = np.random.default_rng(variants)
    doses = rng.uniform(0, 2, (people, variants)) * rng.uniform(0.02, 1, variants)
    genotypes = betahat.Genotypes.from_array(doses)
    order = np.argsort(genotypes.lanes)
    x = standardised(genotypes.to_array())[order]
    one, two = (
        kinship.relatedness(genotypes, genotypes.standardised, genotypes.lanes[order], Workers(threads))
        for threads in (1, 2)
    )
    assert (one == two).all()
    assert one / variants == pytest.approx(x @ x.T / variants, abs=1e-3)


def test_relatedness_cannot_overflow():
    genotypes = betahat.Genotypes.from_array(np.tile([[0], [2]], (1, 256)))
    matrix = kinship.relatedness(genotypes, genotypes.standardised, genotypes.lanes, SERIAL)
    assert matrix / 256 == pytest.approx(np.array([[1, -1], [-1, 1]]), abs=1e-5)


def draws_of(source, prior, watch, count):
    """Run a whole chain, which skips most null variants, and return what `watch` reads from it after each sweep."""
    chain = Chain(run_of([source], prior), np.random.default_rng(0), np.zeros(len(source.size), int))
    draws = []
    chain.advance(50, False, SERIAL)
    for _ in range(count):
        chain.model_state.state.posterior[:] = 0
        chain.advance(1, True, SERIAL)
        draws.append([*watch(chain.model_state), chain.heritability[-1].sum()])
    return np.array(draws), chain.model_state


@pytest.mark.parametrize("axes", [0, 2, 5])
def test_effects_and_variances_match_quadrature_on_any_number_of_axes(axes, monkeypatch):
    """Two of the variants are close tags of a large effect, so that swaps run too."""
    monkeypatch.setattr(kinship, "_axes_needed", lambda *_: axes)
    rng = np.random.default_rng(1)
    copies = linked_copies(60, [5], 2, switch=0.3)
    copies[:, 1] = np.where(np.arange(60) < 3, 2 - copies[:, 0], copies[:, 0])
    cohort = Cohort.of(panel(copies), 1.5 * copies[:, 0] + rng.standard_normal(60), rng.standard_normal(60))
    source = cohort_source(cohort, np.array([0, 3, 5]), SERIAL, prior_sd=np.array([1, 1, 2, 1, 0.5]))
    contrasts = null_space(cohort.basis.T)
    x = contrasts.T @ standardised(copies)
    y = contrasts.T @ cohort.phenotype / source.unit

    labels = np.array(list(product((0, 1), repeat=5)))
    grid = np.array(list(product(midpoints(150, 0, 3) ** 2, midpoints(60, 0.1, 1.3))))
    background, noise = grid.T[..., None, None]
    variances = background * source.kinship.shares + 0.25 * labels
    m = np.eye(5) + variances[..., None] * (x.T @ x) / noise[..., None]
    mean = np.linalg.solve(m, (variances * (x.T @ y) / noise)[..., None])[..., 0]
    logs = -0.5 * (np.linalg.slogdet(m)[1] + 58 * np.log(noise[..., 0]) + (y @ y - mean @ x.T @ y) / noise[..., 0])
    posterior = normalised(logs + np.log(np.where(labels, 0.3, 0.7)).sum(axis=1))
    sparse = np.tensordot(posterior, mean * 0.25 * labels / variances, 2)

    def watch(run):
        polygenic = run.likelihood.by_source[0].polygenic
        found = run.state.posterior[0]
        return [*found[:, PRESENT], *found[:, MEAN], polygenic.noise, polygenic.variance < 0.1]

    draws, run = draws_of(source, Fixed([0.7, 0.3], [0, 0.5]), watch, 6000)
    of_grid = posterior.sum(axis=1)
    expected = [*posterior.sum(axis=0) @ labels, *sparse, of_grid @ grid[:, 1], of_grid @ (grid[:, 0] < 0.1)]
    assert_mean_is(draws[:, :-1], expected, slack=0.01)
    whole = draws[:, 5:10].mean(axis=0) + background_effects(run.likelihood.by_source)[0]
    assert whole == pytest.approx(np.tensordot(posterior, mean, 2), abs=0.02)


def test_the_probit_background_matches_quadrature():
    """With one variant, the background is a normal effect at it, and the likelihood needs no liabilities."""
    rng = np.random.default_rng(0)
    copies = rng.binomial(2, 0.4, (80, 1)).astype(float)
    cases = 0.6 * copies[:, 0] + rng.standard_normal(80) > 1.3
    x = standardised(copies)[:, 0]
    source = ProbitSource.of(cohort_source(Cohort.of(copies, cases), np.array([0, 1]), SERIAL, prior_sd=np.ones(1)))
    share, intercept, effect = np.ix_(midpoints(40) ** 2, np.linspace(-1.5, 0.5, 41), np.linspace(-4, 4, 61))
    slope = effect * np.sqrt(PROBIT_NOISE * share * source.kinship.shares)
    margins = (intercept[..., None] + slope[..., None] * x) / np.sqrt(PROBIT_NOISE * (1 - share))[..., None]
    posterior = normalised(log_ndtr((2 * cases - 1) * margins).sum(axis=3) - effect**2 / 2)
    squares = slope**2 * (x @ x)
    heritability = squares / (squares + 79 * PROBIT_NOISE * (1 - share))

    def watch(run):
        return [run.likelihood.by_source[0].polygenic.share]

    draws, run = draws_of(source, Fixed([1, 1e-30], [0, 0.1]), watch, 5000)
    assert_mean_is(draws, [(posterior * share).sum(), (posterior * heritability).sum()])
    assert background_effects(run.likelihood.by_source)[0] == pytest.approx((posterior * slope).sum(), abs=0.01)


def test_a_polygenic_trait_gets_the_heritability_and_the_score_of_the_mixed_model(monkeypatch):
    """Whether the background is integrated out or, as in a cohort too large for that, sampled."""
    rng = np.random.default_rng(0)
    copies = linked_copies(500, [50] * 40, 3, switch=0.1)
    x = standardised(copies)
    genetic = x @ rng.standard_normal(2000)
    trait = genetic / genetic.std() + rng.standard_normal(500)
    values, vectors = np.linalg.eigh(x @ x.T / 2000)
    rotated = vectors[:, 1:].T @ trait
    shares = midpoints(100)
    variances = 1 + np.outer(shares, values[1:] - 1)
    best = np.argmin(np.log(variances).mean(axis=1) + np.log((rotated**2 / variances).sum(axis=1)))
    blup = x.T @ vectors[:, 1:] @ (shares[best] * rotated / variances[best]) / 2000
    for most in kinship.MOST_PEOPLE, 100:
        monkeypatch.setattr(kinship, "MOST_PEOPLE", most)
        fit = betahat.fit(Cohort.of(panel(copies), trait))
        assert fit.converged
        assert fit.heritability.mean == pytest.approx(shares[best], abs=0.05)
        score = (copies - copies.mean(axis=0)) @ fit.variants["beta"].to_numpy()
        assert np.linalg.norm(score - x @ blup) < 0.25 * np.linalg.norm(x @ blup)


@pytest.mark.parametrize("inference", ["mcmc", "vb"])
def test_a_team_of_threads_changes_nothing(inference):
    """Some variants are dosages, and some people are left out."""
    rng = np.random.default_rng(0)
    copies = linked_copies(8000, [40] * 3, 1)
    trait = np.where(rng.random(8000) < 0.1, np.nan, 0.3 * copies[:, 50] + rng.standard_normal(8000))
    for matrix in copies, np.abs(copies - 0.1 * rng.random(copies.shape)):
        cohort = Cohort.of(panel(matrix), trait, rng.standard_normal(8000))
        assert cohort_source(cohort, np.array([0, 120]), SERIAL).shards == 5
        options = FitOptions(chains=1, max_iterations=60)
        one, *others = (
            betahat.fit(cohort, inference=inference, options=options, workers=Workers(threads)) for threads in (1, 2, 7)
        )
        assert all(one.variants.equals(other.variants) for other in others)
        assert one.variants["beta"][40:60].sum() == pytest.approx(0.3, abs=0.08)


@pytest.mark.parametrize("variants", [1, 5, 20])
def test_the_background_hides_no_signal_among_few_variants(variants):
    rng = np.random.default_rng(variants)
    copies = rng.binomial(2, 0.4, (800, variants)).astype(float)
    fit = betahat.fit(Cohort.of(copies, 0.5 * copies[:, 0] + rng.standard_normal(800)))
    assert fit.loci["lead"].to_list() == ["snp1"]
    assert fit.variants["pip"][0] > 0.99
    assert fit.variants["beta_sd"][0] == pytest.approx((800 * copies[:, 0].var()) ** -0.5, rel=0.15)


def test_variants_that_the_covariates_explain_get_no_background():
    rng = np.random.default_rng(0)
    few = rng.binomial(2, 0.4, (60, 3)).astype(float)
    fit = betahat.fit(Cohort.of(np.tile(few, 30), rng.standard_normal(60), few), options=FitOptions(max_iterations=200))
    assert fit.heritability.high < 0.01
    assert fit.variants["beta"].abs().max() < 0.05


def test_bayes_factors_allow_for_the_background_that_a_pip_counts():
    """Half of the variants have too little evidence for an effect, by a Bayes factor below 1."""
    ld = ld_of(*[np.eye(100)] * 40)
    z = np.random.default_rng(0).normal(0, 1.1, 4000)
    fit = betahat.fit(None, [study_of(ld.variants, z=z)], ld, options=FitOptions(chains=2, max_iterations=400))
    assert fit.parameters["pi"] == pytest.approx(fit.variants["pip"].mean(), rel=0.15)
    assert fit.variants["log10_bf"].median() < 0
