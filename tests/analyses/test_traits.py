"""Several traits: against enumeration, against the single-trait fit, and end to end."""

from dataclasses import replace
from itertools import product

import numpy as np
import polars as pl
import pytest
from cohorts import betahat, table
from exact import SERIAL, assert_mean_is, iterate, variational_sweeps
from hypothesis import given
from hypothesis import strategies as st
from panels import ld_of, linked_copies, panel, study_of
from scipy.special import gammaln, softmax
from scipy.stats import norm

from betahat import Cohort, InputError, build_ld, fit, fit_traits, gwas, read_fit, read_weights, write_bed, write_ssf
from betahat.formats.genotypes.filesets import read_genotypes
from betahat.formats.sumstats.reader import read_study
from betahat.inference import vb
from betahat.inference.multitrait import MultiTraitState
from betahat.model.evidence.decorrelation import Decorrelation, decorrelated_evidence, power, shrink_to_definite
from betahat.model.evidence.study import whitened_source
from betahat.model.priors.effect_sizes import NULL_CONCENTRATION, SIZE_CONCENTRATION
from betahat.model.priors.multitrait import PATTERN_CONCENTRATION, MultiTraitPrior
from betahat.model.priors.scale_mixture import RATIOS
from betahat.model.priors.trait_covariance import LEAST_EIGENVALUE

R = np.array([[1, 0.8, 0.3], [0.8, 1, 0.5], [0.3, 0.5, 1]])
Z = np.array([[3.6, 3.1, 0.4], [2.2, 2.6, -1.9]])
ERRORS, PEOPLE = np.array([[1, 0.4], [0.4, 1]]), np.array([400.0, 900.0])
MASKS = np.array([[0, 0], *np.repeat([[1, 0], [0, 1], [1, 1]], 3, axis=0)])
SHAPES = MASKS[:, :, None] * MASKS[:, None, :] * np.array([0, *np.tile(RATIOS, 3)])[:, None, None]


def small_run(count, kind=MultiTraitPrior, pairs=False, errors=ERRORS, n_variants=None):
    decorrelation, z = Decorrelation(errors, PEOPLE, np.ones(2), pairs), power(errors, -0.5) @ Z[:, :count]
    source = whitened_source("", z, np.full(count, PEOPLE.mean()), ld_of(R[:count, :count]), SERIAL, exact=True)
    prior = kind(decorrelation, np.array([[1, -0.5], [-0.5, 1]]), n_variants, pi=0.3)
    return MultiTraitState(decorrelated_evidence(decorrelation, source), prior, np.ones(count), np.zeros(1, int))


def enumerated(count, covariance, errors=ERRORS, shapes=SHAPES):
    """For each labelling, the log density of Z stacked by variant, and the mean and variance of the effects."""
    labels = np.array(list(product(range(len(shapes)), repeat=count)))
    blocks = shapes[labels] * covariance[..., None, None, :, :]
    prior = np.einsum("...jtu,jk->...jtku", blocks, np.eye(count)).reshape(*blocks.shape[:-3], 2 * count, 2 * count)
    design, z = np.kron(R[:count, :count], np.diag(np.sqrt(PEOPLE))), Z[:, :count].T.ravel()
    total = np.kron(R[:count, :count], errors) + design @ prior @ design.T
    inverse = np.linalg.inv(total)
    gain = prior @ design.T @ inverse
    return labels, -0.5 * (np.linalg.slogdet(total)[1] + inverse @ z @ z), gain @ z, prior - gain @ design @ prior


def log_dirichlet_multinomial(counts, concentration):
    """Of one sequence with these counts, up to a constant."""
    return gammaln(counts + concentration).sum(axis=-1) - gammaln((counts + concentration).sum(axis=-1))


class Frozen(MultiTraitPrior):
    def draw(self, state, likelihood, rng):
        pass


@pytest.mark.parametrize(("errors", "noise"), [(ERRORS, [1, 2.5]), (np.eye(2), [1, 1])])
def test_sampling_matches_enumeration(errors, noise):
    """`noise` is each pseudo-study's variance."""
    run, rng = small_run(3, Frozen, errors=errors), np.random.default_rng(0)
    run.likelihood.blocks.precision[-2:, 0] /= noise
    errors = power(errors, 0.5) * noise @ power(errors, 0.5)
    labels, logs, means, variances = enumerated(3, run.prior.covariance.matrix(), errors)
    weights = softmax(logs + run.prior.log_weights[labels].sum(axis=1))
    second = np.tensordot(weights, variances + means[:, :, None] * means[:, None, :], 1).reshape(3, 2, 3, 2)
    draws = [(iterate(run, rng), run.describe()["genetic_covariance"][0]) for _ in range(6000)]
    found, covariances = map(np.array, zip(*draws, strict=True))
    assert_mean_is(found[:, 0, :, 2], weights @ (labels > 0))
    assert_mean_is(found[:, 1:, :, 2], np.tensordot(weights, MASKS[labels], 1).T)
    assert_mean_is(found[:, 1:, :, 0], (weights @ means).reshape(3, 2).T, slack=1e-4)
    assert_mean_is(covariances, np.einsum("jk,jtku->tu", R, second), slack=1e-4)


def grid_over(covariance, points=9):
    """Midpoints of equal prior mass, as both log variances and the correlation, and the covariance at each."""
    middles = (np.arange(points) + 0.5) / points
    if covariance.flat_in_sd:
        scales = [2 * np.log(np.interp(middles, [0, 1], np.exp(bounds / 2))) for bounds in covariance.bounds.T]
    else:
        scales = [np.interp(middles, [0, 1], bounds) for bounds in covariance.bounds.T]
    grid = np.array(list(product(*scales, np.sin(np.arcsin(1 - LEAST_EIGENVALUE) * (2 * middles - 1)))))
    deviation = np.exp(grid[:, :2] / 2)
    return grid, deviation[:, :, None] * deviation[:, None, :] * np.where(np.eye(2), 1, grid[:, 2, None, None])


def assert_residuals_are_current(run):
    kept = run.likelihood.blocks.residual[-2:].copy()
    run.likelihood.refresh()
    np.testing.assert_allclose(kept, run.likelihood.blocks.residual[-2:], atol=1e-8)


class OnlyBackground(MultiTraitPrior):
    def _draw_weights(self, counts, rng):
        self.log_weights[:] = np.where(np.arange(len(counts)) < 2, 0, -100)


def test_sampling_the_background_matches_integration_over_it():
    run, rng = small_run(3, OnlyBackground, n_variants=3), np.random.default_rng(2)
    run.likelihood.blocks.precision[-1] /= 2
    background = run.prior.background
    run.prior.covariance.draw = lambda *_: None
    grid, covariance = grid_over(background, 15)
    errors = power(ERRORS, 0.5) * [1, 2] @ power(ERRORS, 0.5)
    _, logs, means, _ = enumerated(3, covariance, errors, np.array([0, 1])[:, None, None] * np.ones((2, 2)))
    effects, parameters = [], []
    for _ in range(1200):
        effects.append(iterate(run, rng)[1:, :, 0])
        parameters.append([*np.exp(background.log_scale / 2) * np.sqrt(PEOPLE), background.correlation[0, 1]])
    assert_residuals_are_current(run)
    grid[:, :2] = np.exp(grid[:, :2] / 2) * np.sqrt(PEOPLE)
    assert_mean_is(parameters, softmax(logs).sum(axis=1) @ grid, slack=0.01)
    assert_mean_is(effects, np.tensordot(softmax(logs), means, 2).reshape(3, 2).T, slack=1e-4)


@pytest.mark.long
def test_sampling_the_prior_matches_integration_over_it():
    run, rng = small_run(2), np.random.default_rng(1)
    learnt = run.prior.covariance
    grid, covariance = grid_over(learnt)
    labels, logs, means, _ = enumerated(2, covariance)
    counts = np.eye(len(SHAPES))[labels].sum(axis=1)
    sizes, some = counts[:, 1:].reshape(-1, 3, 3), 2 - counts[:, :1]
    prior = (
        log_dirichlet_multinomial(
            np.hstack([counts[:, :1], some]), np.array([NULL_CONCENTRATION, 3 * SIZE_CONCENTRATION])
        )
        + log_dirichlet_multinomial(sizes.sum(axis=2), np.full(3, PATTERN_CONCENTRATION))
        + log_dirichlet_multinomial(sizes, np.full(3, SIZE_CONCENTRATION)).sum(axis=1)
    )
    weights = softmax(logs + prior)
    effects, parameters = [], []
    for sweep in range(6000):
        effects.append(iterate(run, rng)[1:, :, 0])
        parameters.append([*learnt.log_scale, learnt.correlation[0, 1], learnt.correlation[0, 1] ** 2])
        if sweep % 25 == 0:
            assert_residuals_are_current(run)
    assert_mean_is(parameters, weights.sum(axis=1) @ np.c_[grid, grid[:, 2] ** 2], slack=0.02)
    assert_mean_is(effects, np.tensordot(weights, means, 2).reshape(2, 2).T, slack=1e-4)


def test_the_variational_posterior_of_one_variant_is_exact():
    run = small_run(1, pairs=True)
    _, logs, means, variances = enumerated(1, run.prior.covariance.matrix())
    variational_sweeps(run)
    logs += np.log(run.prior.weights()) - logs[0]
    second = np.tensordot(softmax(logs), variances + means[:, :, None] * means[:, None, :], 1)
    assert vb.elbo(run) == pytest.approx(np.logaddexp.reduce(logs), rel=1e-5)
    np.testing.assert_allclose(run.describe()["genetic_covariance"][0], second, rtol=1e-5)


def test_the_m_step_never_lowers_the_bound():
    run, bounds = small_run(3, pairs=True), []
    run.prior.covariance.bounds[:] = [[-30], [5]]
    for _ in range(12):
        sums = variational_sweeps(run)
        bounds.append(vb.elbo(run))
        weights = run.prior.log_weights.copy()
        run.prior.maximise(sums)
        run.prior.log_weights[:] = weights  # So that every gain is the covariance's.
    assert (np.diff(bounds) > 0).all()


def test_the_m_step_of_a_shared_effect_is_its_second_moment():
    run, shared = small_run(1, pairs=True), len(SHAPES) - len(RATIOS)
    run.prior.log_weights[:] = np.where(np.arange(len(SHAPES)) == shared, 0, -100)
    _, _, means, variances = enumerated(1, run.prior.covariance.matrix())
    run.prior.maximise(variational_sweeps(run))
    expected = variances[shared] + np.outer(means[shared], means[shared])
    np.testing.assert_allclose(run.prior.covariance.matrix(), expected, rtol=1e-5)


@given(st.integers(1, 8), st.integers(0, 1000))
def test_factors_are_orthogonal_and_make_each_pattern(count, seed):
    rng = np.random.default_rng(seed)
    errors, correlation = (
        shrink_to_definite(np.atleast_2d(np.corrcoef(rng.standard_normal((count, 5)))), 0.05) for _ in range(2)
    )
    decorrelation = Decorrelation(errors, 10 ** rng.uniform(3, 6, count), np.ones(count), False)
    prior = MultiTraitPrior(decorrelation, correlation)
    loadings = prior.components()[0][..., 1 :: len(RATIOS)]
    own, rotated = loadings[:, decorrelation.traits], loadings[:, decorrelation.studies]
    np.testing.assert_allclose(
        np.einsum("ftk,fuk->ktu", own, own), prior.covariance.inside * prior.covariance.matrix(), atol=1e-14
    )
    np.testing.assert_allclose(np.einsum("fdk,gdk->kfg", rotated, rotated) * (1 - np.eye(count)), 0, atol=1e-14)
    assert np.array_equal(own.any(axis=0).T, prior.patterns)
    assert len(prior.log_weights) < 256


@pytest.fixture(scope="module")
def world():
    """Two traits in the same people. Variant 10 affects both, 510 only the first, and 1010 only the second."""
    rng, copies = np.random.default_rng(0), linked_copies(1500, [50] * 24, switch=0.3)
    beta = np.zeros((1200, 2))
    beta[[10, 510, 1010]] = [[0.4, 0.4], [0.4, 0], [0, 0.4]]
    values = copies @ beta + rng.multivariate_normal([0, 0], [[1, 0.6], [0.6, 1]], 1500)
    genotypes = panel(copies)
    cohorts = [Cohort.of(genotypes, y, trait=name) for y, name in zip(values.T, "ab", strict=True)]
    return cohorts, [gwas(cohort) for cohort in cohorts], build_ld(genotypes, max_block=128), copies @ beta


def test_one_trait_is_the_single_trait_fit(world, monkeypatch):
    monkeypatch.setattr("betahat.inference.mcmc.explore", lambda *_: None)  # Both then start from no effects.
    _, (study, _), ld, _ = world
    alone, among = fit(studies=[study], ld=ld, inference="vb"), fit_traits(study, ld=ld, inference="vb").fits["a"]
    for column in "beta", "beta_sd", "pip":
        np.testing.assert_allclose(among.variants[column], alone.variants[column], atol=1e-6)
    assert among.heritability.mean == pytest.approx(alone.heritability.mean, rel=1e-4)


def test_studies_that_share_people(world):
    cohorts, studies, ld, genetic = world
    result = fit_traits(*studies, ld=ld, max_iterations=200, colocalise=False, workers=SERIAL)
    assert result.loci.select("lead", "traits").rows() == [("snp11", "a,b"), ("snp511", "a"), ("snp1011", "b")]
    assert [each.loci["lead"].to_list() for each in result.fits.values()] == [["snp11", "snp511"], ["snp11", "snp1011"]]
    pair = result.correlations.row(0, named=True)
    assert pair["low"] < np.corrcoef(genetic.T)[0, 1] < pair["high"] < pair["low"] + 0.4
    assert pair["error_correlation"] == pytest.approx(np.corrcoef([c.phenotype for c in cohorts])[0, 1], abs=0.1)
    for each, cohort, values in zip(result.fits.values(), cohorts, genetic.T, strict=True):
        assert each.heritability.low < values.var() / cohort.phenotype.var() < each.heritability.high


@pytest.mark.long
def test_one_trait_in_two_samples_has_a_correlation_near_one(shared):
    studies = [read_study(shared / f"sumstats/head_bmd_predicted_n{n}k_chr22.txt.gz") for n in (368, 40)]
    ld = build_ld(read_genotypes(shared / "1kg_eur503/chr22"))
    pair = fit_traits(*studies, ld=ld, max_iterations=400, workers=SERIAL).correlations.row(0, named=True)
    assert pair["correlation"] > 0.9
    assert pair["high"] > 0.985


def test_the_order_and_signs_of_traits_do_not_matter(world, monkeypatch):
    monkeypatch.setattr("betahat.inference.mcmc.explore", lambda *_: None)  # Its draws do depend on the order.
    _, (a, b), ld, _ = world
    mirrored = replace(b, table=b.table.with_columns(-pl.col("z")))
    one, other = fit_traits(a, b, ld=ld, inference="vb"), fit_traits(mirrored, a, ld=ld, inference="vb")
    np.testing.assert_allclose(one.fits["b"].variants["beta"], -other.fits["b"].variants["beta"], atol=1e-3)
    assert one.correlations["correlation"][0] == pytest.approx(-other.correlations["correlation"][0], abs=0.02)


def test_variants_that_a_trait_lacks_or_has_in_few_people_are_left_out(world):
    _, (a, b), ld, _ = world
    few = pl.when(pl.col("id") == "snp1").then(300).otherwise("n")
    b = replace(b, table=b.table.head(800).with_columns(n=few))
    result = fit_traits(a, b, ld=ld, inference="vb", error_correlation=ERRORS)
    assert dict(result.dropped["reason"].value_counts().rows()) == {
        "not in every trait": 400,
        "sample size far from the trait's median": 1,
    }
    assert result.notes[0].startswith("33% of the variants")


def test_a_trait_without_loci_keeps_its_heritability_beside_a_strong_one():
    """The first's signals are strong enough to double its noise, by the error of so small a panel."""
    ld, rng = ld_of(*[np.eye(50)] * 40, people=300), np.random.default_rng(0)
    null, polygenic = (norm.ppf((np.arange(count) + 0.5) / count) for count in (1800, 200))
    z = rng.permuted([np.r_[null, polygenic], np.r_[null, np.sqrt(2.5) * polygenic]], axis=1)
    z[0, ::50] = 20
    studies = [study_of(ld.variants, name, 100_000, z=row) for name, row in zip("ab", z, strict=True)]
    result = fit_traits(*studies, ld=ld, error_correlation=0, max_iterations=100, colocalise=False, workers=SERIAL)
    assert result.fits["b"].heritability.mean == pytest.approx(0.15 * 2000 / 100_000, rel=0.3)
    assert result.traits["loci"].to_list() == [40, 0]
    assert fit_traits(studies[1], ld=ld, max_iterations=20, colocalise=False).correlations.is_empty()


def test_traits_with_no_signal_have_no_loci():
    ld, z = ld_of(*[np.eye(50)] * 4), np.random.default_rng(0).standard_normal((2, 200))
    studies = [study_of(ld.variants, name, z=row) for name, row in zip("ab", z, strict=True)]
    result = fit_traits(
        *studies, ld=ld, error_correlation=np.eye(2), max_iterations=100, colocalise=False, workers=SERIAL
    )
    assert result.loci.is_empty()
    assert result.correlations["low"][0] < 0 < result.correlations["high"][0]
    with pytest.raises(InputError, match="too few to tell whether they share people"):
        fit_traits(*studies, ld=ld, colocalise=False)


def test_what_cannot_be_fitted_is_refused(world):
    _, (a, b), ld, _ = world
    cases = {
        "one fit takes 1 to 8": [a] * 9,
        "two traits have this name": [a, a],
        "all but the same": [a, replace(a, name="copy")],
        "no directions": [a, replace(b, signed=False)],
        "no sample size": [a, replace(b, table=b.table.with_columns(n=pl.lit(None, pl.Float64)))],
        "one ancestry": [a, replace(b, ld=ld)],
        "no variant in common": [replace(a, table=a.table.head(600)), replace(b, table=b.table.tail(600))],
    }
    for message, studies in cases.items():
        with pytest.raises(InputError, match=message):
            fit_traits(*studies, ld=ld)
    with pytest.raises(InputError, match="positive definite"):
        fit_traits(a, b, ld=ld, error_correlation=np.ones((2, 2)))


def test_the_command_on_a_cohort_and_a_study(world, tmp_path):
    (a, b), _, _, _ = world
    write_bed(a.genotypes, tmp_path / "cohort")
    half = np.where(np.arange(1500) < 750, b.phenotype, np.nan)
    people = a.genotypes.people.select("FID", "IID", a=a.phenotype, b=half).fill_nan(None)
    people.write_csv(tmp_path / "traits.tsv", separator="\t", null_value="NA")
    noise = Cohort.of(a.genotypes, np.random.default_rng(1).standard_normal(1500))
    write_ssf(gwas(noise), tmp_path / "null.tsv")
    cohort = ["--genotypes", tmp_path / "cohort", "--pheno", tmp_path / "traits.tsv", "--pheno-name", "a"]
    words = ["traits", *cohort, "--pheno-name", "b", "--max-iterations", 80, "--no-colocalise"]
    words += ["--out", out := tmp_path / "out"]
    assert "both a trait and a covariate" in betahat(*words, "--covar", tmp_path / "traits.tsv", status=1)
    assert "two or more traits" in betahat("traits", *cohort, "--out", out, status=2)

    assert "3 traits were fitted" in betahat(*words, "--sumstats", f"{tmp_path / 'null.tsv'},name=../<b>")
    assert table(out / "traits.tsv")["folder"].to_list() == ["fits/a", "fits/b", "fits/_b_"]
    assert table(out / "loci.tsv")["traits"].to_list() == ["a,b", "a", "b"]
    shared = np.corrcoef(a.phenotype[:750], b.phenotype[:750])[0, 1] * np.sqrt(0.5)
    assert table(out / "correlations.tsv")["error_correlation"][0] == pytest.approx(shared, abs=0.02)
    assert "<b>" not in (out / "report.html").read_text(encoding="utf-8")
    assert read_fit(out / "fits/b").loci["lead"].to_list() == ["snp11", "snp1011"]
    assert read_weights(out / "fits/a").table["beta"][510] == pytest.approx(0.4, abs=0.1)
