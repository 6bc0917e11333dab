"""The mixed-model tests against dense formulas, and their calibration where plain regression fails."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from cohorts import betahat, table
from scipy import linalg, optimize, stats

from betahat import Cohort, Genotypes, InputError, Workers, gwas, meta, write_bed
from betahat.analyses.gwas import mixed
from betahat.analyses.gwas.leave_out import plan_leave_out
from betahat.data.variants import numbered_variants
from betahat.parallel import single_threaded_blas
from betahat.stats.p_values import genomic_inflation

SERIAL = Workers(1)
N_VARIANTS = 600
CHROMOSOME = np.arange(N_VARIANTS) // 100 + 1
FREQUENCY = np.random.default_rng(0).uniform(0.1, 0.9, N_VARIANTS)


def placed(copies, chromosomes=CHROMOSOME, spacing=100_000):
    variants = numbered_variants(copies.shape[1]).with_columns(
        chrom=pl.Series(chromosomes).cast(pl.String), pos=spacing * pl.col("pos")
    )
    return Genotypes.from_array(copies, variants)


@pytest.fixture(scope="module")
def families():
    """Twenty families of fifteen siblings, with a covariate and a trait whose effects are on the odd chromosomes."""
    rng = np.random.default_rng(1)
    parents = rng.binomial(2, FREQUENCY, (2, 20, N_VARIANTS)).repeat(15, axis=1)
    copies = rng.binomial(1, parents / 2).sum(axis=0).astype(float)
    genetic = copies @ (rng.normal(size=N_VARIANTS) * (CHROMOSOME % 2))
    age = rng.normal(size=300)
    return copies, genetic / genetic.std() + age + 0.7 * rng.normal(size=300), age


def test_a_wholly_genetic_trait_is_tested_with_few_markers_in_strong_ld():
    """Each group's kinship is then singular and has the greatest weight, which magnifies any rounding in it."""
    rng = np.random.default_rng(2)
    copies = rng.binomial(2, 0.3, (900, 6)).repeat(20, axis=1)
    copies[:, ::20] = rng.binomial(2, 0.015, (900, 6))
    trait = copies @ rng.normal(size=120) + 0.1 * rng.normal(size=900)
    tests, background, _ = mixed.mixed_tests(Cohort.of(placed(copies, 1 + np.arange(120) // 60), trait), SERIAL)
    assert background.heritability == 0.99
    assert np.isfinite(tests.log_p).all()


def generalised_least_squares(copies, trait, covariate):
    """Each variant's effect and standard error, by REML and dense algebra, leaving its chromosome out."""
    contrasts = linalg.null_space(np.array([np.ones(len(trait)), covariate])).T
    x = contrasts @ copies
    y = contrasts @ trait
    markers = x / copies.std(axis=0)

    def covariance(ratio, used):
        return np.eye(len(y)) + ratio * markers[:, used] @ markers[:, used].T / used.sum()

    def loss(ratio):
        whole = covariance(ratio, CHROMOSOME > 0)
        return np.linalg.slogdet(whole)[1] + len(y) * np.log(y @ np.linalg.solve(whole, y))

    ratio = optimize.minimize_scalar(loss, bounds=(0, 50)).x
    estimates = []
    for chromosome in np.unique(CHROMOSOME):
        whitening = np.linalg.inv(np.linalg.cholesky(covariance(ratio, chromosome != CHROMOSOME)))
        fits = [sm.OLS(whitening @ y, each).fit() for each in (whitening @ x[:, chromosome == CHROMOSOME]).T]
        estimates += [(fit.params[0], fit.bse[0]) for fit in fits]
    return np.transpose(estimates)


def test_a_small_cohort_gets_generalised_least_squares_in_any_order(families):
    copies, trait, age = families
    with single_threaded_blas():
        beta, se = generalised_least_squares(copies, trait, age)
    rng = np.random.default_rng(2)
    order = rng.permutation(N_VARIANTS)
    cohort = Cohort.of(placed(copies), trait, age).take_variants(order).take_people(rng.permutation(300))
    found = mixed.mixed_tests(cohort, SERIAL).tests
    np.testing.assert_allclose(found.beta, beta[order], atol=5e-4)
    near = np.abs(beta / se)[order] < 1.9
    np.testing.assert_allclose(found.se[near], se[order][near], rtol=2e-3)
    np.testing.assert_allclose(found.se, se[order], rtol=0.02)


def test_conjugate_gradients_give_the_exact_tests(families, monkeypatch):
    cohort = Cohort.of(placed(families[0]), *families[1:])
    exact = mixed.mixed_tests(cohort, SERIAL)
    monkeypatch.setattr(mixed, "MOST_DENSE_SAMPLES", 0)
    found = mixed.mixed_tests(cohort, SERIAL)
    assert found.background.heritability == pytest.approx(exact.background.heritability, abs=0.03)
    z, exact_z = (each.tests.beta / each.tests.se for each in (found, exact))
    assert np.corrcoef(z, exact_z)[0, 1] > 0.995
    assert z.std() == pytest.approx(exact_z.std(), rel=0.03)
    np.testing.assert_array_equal(mixed.mixed_tests(cohort, Workers(3)).tests, found.tests)


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("one_chromosome", [False, True])
def test_relatives_inflate_only_the_plain_tests(families, binary, one_chromosome):
    copies, trait, age = families
    genotypes = placed(copies, np.ones(N_VARIANTS, int) if one_chromosome else CHROMOSOME)
    cohort = Cohort.of(genotypes, trait - age > np.median(trait - age) if binary else trait, age)
    found, plain = (gwas(cohort, test=test, workers=SERIAL) for test in ("auto", "plain"))
    null_mean_chi_square = [np.mean(study.table["z"].to_numpy()[CHROMOSOME % 2 == 0] ** 2) for study in (found, plain)]
    assert 0.7 < null_mean_chi_square[0] < 1.4
    assert null_mean_chi_square[1] > 2
    assert ("each tenth" in " ".join(found.reading)) == one_chromosome


def test_what_is_left_out_of_the_kinship(families):
    copies = families[0]
    with_x = plan_leave_out(placed(copies, np.where(CHROMOSOME == 6, "X", CHROMOSOME.astype(str))))
    assert with_x.markers.shape[1] == 500
    assert with_x.groups[-1].markers_left_out == slice(500, 500)
    scaffolds = plan_leave_out(placed(copies, np.arange(N_VARIANTS) // 3 + 30))
    assert [group.left_out for group in scaffolds.groups] == [slice(at, at + 15) for at in range(0, 600, 15)]
    segments = plan_leave_out(placed(copies, np.ones(N_VARIANTS, int)))
    assert segments.groups[3][:2] == (slice(180, 240), slice(120, 300))
    assert plan_leave_out(placed(copies, np.ones(N_VARIANTS, int), spacing=1000)).markers is None


def test_with_few_variants_it_is_least_squares_and_says_so(families):
    copies, trait, age = families
    cohort = Cohort.of(copies[:, 100:130], np.random.default_rng(3).permutation(trait), age)
    found, plain = gwas(cohort), gwas(cohort, test="linear").table
    np.testing.assert_allclose(found.table["z"] * found.table["se"], plain["z"] * plain["se"], atol=1e-6)
    assert "do not allow for relatives" in " ".join(found.reading)


def test_without_kinship_a_case_control_trait_gets_the_logistic_score_test():
    rng = np.random.default_rng(4)
    age = rng.normal(size=2000)
    copies = rng.binomial(2, stats.logistic.cdf(age - 1)[:, None], (2000, 12)).astype(float)
    status = (rng.random(2000) < stats.logistic.cdf(1.5 * age - 2 + 0.6 * copies[:, 0])).astype(float)
    cohort = Cohort.of(copies, status, age)
    found, plain = gwas(cohort).table, gwas(cohort, test="logistic").table
    null = sm.GLM(status, sm.add_constant(age), sm.families.Binomial()).fit()
    chi_square = np.array([null.score_test(exog_extra=x[:, None])[0].item() for x in copies.T])
    np.testing.assert_allclose(found["z"].to_numpy()[chi_square < 4] ** 2, chi_square[chi_square < 4], atol=1e-4)
    np.testing.assert_allclose(found["z"] * found["se"], plain["z"] * plain["se"], atol=0.02)
    linear = mixed.mixed_tests(cohort, SERIAL, log_odds=False).tests
    np.testing.assert_allclose(linear.log_p, found["log_p"], rtol=1e-9)


def test_a_case_control_trait_has_its_background_on_the_log_odds(families, monkeypatch):
    copies, trait, age = families
    status = (trait > np.quantile(trait, 0.7)).astype(float)
    covariates = sm.add_constant(age)
    with single_threaded_blas():
        risk = sm.GLM(status, covariates, sm.families.Binomial()).fit().mu
        weight = risk * (1 - risk)
        contrasts = linalg.null_space(covariates.T).T
        x = contrasts @ copies
        y = contrasts @ ((status - risk) / weight)
        noise = contrasts / weight @ contrasts.T
        markers = x / copies.std(axis=0)

        def covariance(ratio, used):
            return noise + ratio * markers[:, used] @ markers[:, used].T / used.sum()

        def loss(ratio):
            whole = covariance(ratio, CHROMOSOME > 0)
            return np.linalg.slogdet(whole)[1] + y @ np.linalg.solve(whole, y)

        ratio = optimize.minimize_scalar(loss, bounds=(0, 50)).x
        solved = np.linalg.solve(covariance(ratio, CHROMOSOME > 1), x[:, :100])
    z = y @ solved / np.sqrt((x[:, :100] * solved).sum(axis=0))
    cohort = Cohort.of(placed(copies), status, age)
    exact = mixed.mixed_tests(cohort, SERIAL)
    assert ratio > 0.5
    np.testing.assert_allclose(
        (exact.tests.beta / exact.tests.se)[:100][np.abs(z) < 1.9], z[np.abs(z) < 1.9], atol=0.01
    )
    monkeypatch.setattr(mixed, "MOST_DENSE_SAMPLES", 0)
    found = mixed.mixed_tests(cohort, SERIAL)
    assert found.background.ratio == pytest.approx(ratio, rel=0.15)
    assert np.polyfit(z, (found.tests.beta / found.tests.se)[:100], 1)[0] == pytest.approx(1, abs=0.06)


def test_a_rare_allele_in_few_cases_gets_about_its_exact_p_value():
    status = np.arange(3000) < 30
    copies = np.zeros((3000, 3))
    for column, in_cases in enumerate((2, 3, 4)):
        copies[30 - in_cases : 42 - in_cases, column] = 1
    found = gwas(Cohort.of(copies, status)).table
    at_least, beyond = (stats.binom.logsf(np.array([2, 3, 4]) - shift, 12, 0.01) for shift in (1, 0))
    assert (beyond < found["log_p"].to_numpy()).all()
    assert (found["log_p"].to_numpy() < at_least).all()
    firth = gwas(Cohort.of(copies, status), test="logistic").table
    np.testing.assert_allclose(found["z"] * found["se"], firth["z"] * firth["se"], atol=0.3)


@pytest.mark.parametrize("fault", ["outlier", "repeats", "structure"])
def test_a_null_trait_with_a_fault_has_no_hit(fault):
    rng = np.random.default_rng(5)
    abroad = (np.arange(400) < 100) * (fault == "structure")
    frequency = np.where(abroad[:, None], rng.beta(4 * FREQUENCY, 4 - 4 * FREQUENCY), FREQUENCY)
    copies = rng.binomial(2, frequency)
    trait = rng.normal(size=400) + abroad
    if fault == "outlier":
        trait[7] = 1000
        copies[:, 0] = np.arange(400) == 7
        copies[8, 0] = 1
    rows = np.arange(1200) % 400 if fault == "repeats" else np.arange(400)
    cohort = Cohort.of(placed(copies[rows]), trait[rows])
    log_p = gwas(cohort, workers=SERIAL).table["log_p"].to_numpy()
    assert log_p.min() > np.log(1e-5) > gwas(cohort, test="plain").table["log_p"].min()
    assert genomic_inflation(log_p) == pytest.approx(1, abs=0.25)


def test_a_studys_score_narrows_the_errors_even_if_it_holds_the_cohort_or_counts_the_other_allele():
    rng = np.random.default_rng(6)
    copies = rng.binomial(2, FREQUENCY, (4000, N_VARIANTS))
    effects = rng.normal(size=N_VARIANTS) * (np.arange(N_VARIANTS) % 10 == 0)
    effects /= (copies @ effects).std()
    everyone = Cohort.of(placed(copies), copies @ effects + rng.normal(size=4000))
    cohort = everyone.take_people(slice(400))
    study = gwas(everyone.take_people(slice(400, None)), test="linear", name="public")
    swapped = study.table.with_columns(
        effect_allele="other_allele", other_allele="effect_allele", z=-pl.col("z"), frequency=1 - pl.col("frequency")
    )
    alone = gwas(cohort).table["se"]
    helped = gwas(cohort, replace(study, table=swapped[::-1]), workers=SERIAL).table
    assert 1.25 < ((alone / helped["se"]) ** 2).median() < 1.8  # The truth on five of six chromosomes gives 1.7.
    assert np.polyfit(effects, helped["z"] * helped["se"], 1)[0] == pytest.approx(1, abs=0.15)
    holding = gwas(cohort, meta(study, gwas(cohort, test="linear")).study, workers=SERIAL)
    assert (holding.table["se"] / helped["se"]).median() == pytest.approx(1, abs=0.03)
    with pytest.raises(InputError, match="only the mixed model"):
        gwas(cohort, study, test="linear")


def test_the_command_reports_lambda_beside_its_file(families, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    genotypes = placed(families[0])
    write_bed(genotypes, "cohort")
    genotypes.people.with_columns(**{"<b>y": families[1]}).write_csv("y.tsv", separator="\t")
    said = betahat("gwas", "--genotypes", "cohort", "--pheno", "y.tsv", "--out", "y.tsv.gz")
    inflation = genomic_inflation(np.log(table("y.tsv.gz")["p_value"].to_numpy()))
    page = (tmp_path / "y.tsv.gz-report.html").read_text(encoding="utf-8")
    assert all(f"λ is {inflation:.3f}" in text for text in (said, page))
    assert page.count("data:image/svg+xml") == 2
    assert "<b>y" not in page
    assert "person1" not in page
