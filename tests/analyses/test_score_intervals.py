"""Personal intervals and predicted traits, against dense formulas."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from cohorts import betahat as run
from cohorts import made_up, table
from populations import drifted
from scipy import stats

import betahat
from betahat import Cohort, FitOptions, Genotypes, InputError, Weights, Workers, score
from betahat.analyses.fit.inputs import FitInputs
from betahat.analyses.fit.untagged import left_by_all, left_by_two_tags, untagged_ratio
from betahat.analyses.fit.weight_draws import cohort_draws
from betahat.data.weight_draws import STEPS, pack_draws
from betahat.inference.draws import Background, Draw, SpacedDraws, pooled
from betahat.model.evidence.cohort import cohort_source

QUICK = FitOptions(chains=2, max_iterations=200)
ONE = Workers(1)


def unpacked(draws):
    return draws.select(STEPS).to_numpy() * draws["step"].to_numpy()[:, None].astype(float)


def widths(scores):
    return (scores.table["score_high"] - scores.table["score_low"]).to_numpy()


@pytest.fixture(scope="module")
def structured():
    """A highly heritable trait in two populations: the fit, new samples, their breeding values and the mean."""
    copies, _ = drifted([250, 250], 600, 0.1)
    rng = np.random.default_rng(1)
    genetic = copies @ rng.normal(0, 0.2, 600)
    genotypes = Genotypes.from_array(copies)
    trait = 170 + genetic + rng.normal(0, 1, 500)
    fit = betahat.fit(Cohort.of(genotypes.take_people(slice(0, None, 2)), trait[::2]), options=QUICK, workers=ONE)
    return fit, genotypes.take_people(slice(1, None, 2)), genetic[1::2] - genetic[::2].mean(), trait[::2].mean()


def test_an_interval_is_the_spread_of_the_draws_and_of_what_is_unseen():
    copies, genotypes = made_up(people=20)
    rng = np.random.default_rng(0)
    beta, frequency = rng.normal(size=300), rng.uniform(0.1, 0.9, 300)
    draws = pack_draws(np.column_stack([beta, beta[:, None] + rng.normal(size=(300, 32))]).astype(np.float32))
    weights = replace(Weights.of(genotypes.variants.with_columns(beta=beta, frequency=frequency)), draws=draws)
    weights = replace(weights, untagged_variance=7.0)
    flipped = genotypes.variants.with_columns(effect_allele="other_allele", other_allele="effect_allele")
    target = Genotypes.from_array(2 - copies, flipped).take_variants(np.arange(280)[::-1])

    departures = np.nan_to_num(copies - 2 * frequency)[:, :280] @ (unpacked(draws) - beta[:, None])[:280]
    each = 2 * frequency * (1 - frequency) * np.square(unpacked(draws)).mean(axis=1)
    unseen = each[280:].sum() + np.isnan(copies[:, :280]).mean(axis=1) * each[:280].sum()
    expected = 2 * stats.t.ppf(0.975, 32) * np.sqrt(np.square(departures).mean(axis=1) + unseen + 7)
    np.testing.assert_allclose(widths(score(target, weights)), expected, rtol=1e-4)
    np.testing.assert_allclose(widths(score(target.take_people([7]), weights)), expected[7], rtol=1e-4)


def test_the_background_is_drawn_from_its_exact_posterior():
    _, genotypes = made_up(people=40, variants=60, missing=0)
    rng = np.random.default_rng(0)
    cohort = Cohort.of(genotypes, rng.normal(size=40), rng.normal(size=40))
    source = cohort_source(cohort, np.array([0, 60]), ONE, prior_sd=rng.uniform(0.5, 2, 60))
    is_present = np.arange(60) % 7 == 0
    large = np.float16(is_present * rng.normal(size=60))
    background = Background(0.7, 0.2, source.kinship.rotate(genotypes.to_lanes(cohort.phenotype)))
    draw = Draw(np.packbits(is_present), large[is_present], background)
    spans = [slice(0, 13), slice(13, 60)]
    draws = np.vstack(list(cohort_draws(source, [draw] * 10_000, np.zeros(60), spans, 0, ONE))).T - large

    x = cohort.project(genotypes.combine(source.tables, np.eye(60)))
    covariance = np.linalg.inv(x.T @ x / 0.2 + np.diag(1 / (0.7 * source.kinship.shares)))
    mean = covariance @ x.T @ (cohort.phenotype - x @ large) / 0.2
    whitened = (draws - mean) @ np.linalg.cholesky(np.linalg.inv(covariance))
    np.testing.assert_allclose(whitened.mean(axis=0), 0, atol=0.06)
    np.testing.assert_allclose(np.cov(whitened.T), np.eye(60), atol=0.08)


def test_intervals_cover_a_polygenic_trait_in_its_own_units(structured):
    fit, new, genetic, mean = structured
    found = score(new, fit)
    assert fit.parameters["structure"]["axes"] == 1
    errors = (found.table["predicted"].to_numpy() - mean - genetic) / (widths(found) / 2 / stats.t.ppf(0.975, 32))
    assert 0.7 < np.sqrt(np.square(errors).mean()) < 1.4


def test_the_draws_vary_along_an_axis_of_structure_as_its_effect_does(structured):
    fit, *_ = structured
    copies = drifted([250, 250], 600, 0.1)[0][::2]
    difference = copies[:125].mean(axis=0) - copies[125:].mean(axis=0)
    by_draw = difference @ unpacked(fit.draws)
    assert 0.5 < by_draw.std() / (np.sqrt(9 + 1) * np.sqrt(2 / 125)) < 1.7
    assert abs(by_draw.mean() - difference @ fit.variants["beta"].to_numpy()) < by_draw.std()


def test_a_folder_keeps_the_draws_and_scores_without_them(structured, tmp_path):
    fit, new, *_ = structured
    betahat.write_fit(fit, tmp_path / "fit")
    betahat.write_bed(new, tmp_path / "new")
    assert betahat.read_fit(tmp_path / "fit").draws.equals(fit.draws)
    words = (
        "score",
        "--weights",
        tmp_path / "fit",
        "--genotypes",
        tmp_path / "new",
        "--overwrite",
        "--out",
        tmp_path / "s",
    )
    run(*words)
    columns = ["score_low", "score_high", "predicted"]
    np.testing.assert_allclose(table(tmp_path / "s")[columns], score(new, fit).table[columns], atol=2e-3)
    run(*words, "--no-intervals")
    assert "score_low" not in table(tmp_path / "s")

    (tmp_path / "fit/draws.parquet").write_bytes((tmp_path / "fit/draws.parquet").read_bytes()[:-100])
    with pytest.raises(InputError, match="damaged"):
        betahat.read_weights(tmp_path / "fit")
    (tmp_path / "fit/draws.parquet").unlink()
    run(*words)
    assert table(tmp_path / "s").columns[-2:] == ["called", "predicted"]


def test_changed_weights_get_no_interval(structured):
    fit, new, *_ = structured
    for variants in fit.variants.reverse(), fit.variants.head(590), fit.variants.with_columns(pl.col("beta") * 2):
        found = score(new, [fit, replace(fit, variants=variants)])
        assert found.table["score_low"].is_null().to_list() == [False] * 250 + [True] * 250
        assert "have changed" in found.notes[-1]


def test_a_variational_fit_predicts_but_claims_no_interval():
    _, genotypes = made_up(missing=0)
    rng = np.random.default_rng(0)
    for trait in rng.normal(50, 5, 200), rng.random(200) < 0.3:
        found = score(genotypes, betahat.fit(Cohort.of(genotypes, trait), inference="vb", workers=ONE)).table
        assert "score_low" not in found
        assert found["predicted"].mean() == pytest.approx(trait.mean(), abs=0.01)


def test_a_joint_fit_has_draws_of_its_weights_on_the_cohorts_own_variants(monkeypatch):
    monkeypatch.setattr("betahat.model.evidence.source._SEGMENT_VARIANTS", 50)
    data = betahat.simulate(betahat.Design(people=200, test_people=100, variants=300, causal=3))
    typed = data.cohort.genotypes.take_variants(np.arange(300) % 4 > 0)
    ld = betahat.build_ld(data.test.genotypes.take_variants(slice(50, None)))
    fit = betahat.fit([Cohort.of(typed, data.cohort.phenotype), data.studies[0]], ld=ld, options=QUICK, workers=ONE)
    weights = fit.variants["weight"].drop_nulls().to_numpy()
    np.testing.assert_allclose(fit.draws["weight"], weights, atol=1e-6)
    assert np.corrcoef(unpacked(fit.draws).mean(axis=1), weights)[0, 1] > 0.8
    assert (widths(score(data.test, fit)) > 0).all()


def test_what_tags_leave_is_that_of_least_squares():
    rng = np.random.default_rng(0)
    x = stats.zscore(rng.normal(size=(60, 8)) + rng.normal(size=(60, 3)) @ rng.normal(size=(3, 8)))

    def left(j, tags):
        return np.linalg.lstsq(x[:, tags], x[:, j])[1][0] / 60

    others = [[k for k in range(8) if k != j] for j in range(8)]
    best = [min(others[j], key=lambda k: left(j, [k])) for j in range(8)]
    by_two = [min(left(j, [best[j], k]) for k in others[j] if k != best[j]) for j in range(8)]
    np.testing.assert_allclose(left_by_two_tags(x.T @ x / 60), by_two, atol=0.003)
    np.testing.assert_allclose(
        left_by_all(x.T @ x / 60, 60), [left(j, others[j]) * 60 / 52 for j in range(8)], rtol=0.03
    )


def test_an_array_knows_how_much_of_the_absent_variants_it_misses(shared):
    everything = betahat.read_genotypes(shared / "1kg_eur503/chr22").take_variants(slice(6000))
    array = everything.take_variants(np.arange(6000) % 4 > 0)
    x = stats.zscore(np.nan_to_num(everything.to_array()))
    left = []
    for j in range(40, 5960, 8):
        tags = [j + k for k in range(-40, 40) if k % 4]
        left.append(left_by_two_tags(np.corrcoef(x[:, [j, *tags]].T))[0])

    def ratio(genotypes):
        return untagged_ratio(FitInputs(genotypes.variants, np.zeros(1), Cohort.of(genotypes, x[:, 0])))

    assert ratio(array) == pytest.approx(np.mean(left) / (1 - np.mean(left)), rel=0.25)
    assert ratio(everything.take_variants(slice(None, None, 60))) < 0.05
    assert ratio(replace(array, variants=array.variants.with_columns(pl.col("pos") // 20))) == 0


def test_the_untagged_variance_is_in_the_units_of_the_weights(monkeypatch):
    monkeypatch.setattr("betahat.analyses.fit.summarise.untagged_ratio", lambda inputs: 0.25)
    data = betahat.simulate(betahat.Design(people=300, variants=100, causal=3, studies=()))
    cohort = Cohort.of(data.cohort.genotypes, 10 * data.cohort.phenotype)
    for evidence, ld in (cohort, None), (betahat.gwas(cohort), cohort.genotypes):
        fit = betahat.fit(evidence, ld=ld, options=QUICK, workers=ONE)
        genetic_variance = fit.heritability.mean * cohort.phenotype.var()
        assert fit.parameters["untagged_variance"] == pytest.approx(0.25 * genetic_variance, rel=0.1)


def test_the_draws_are_resampled_to_a_prior_that_is_flat_in_the_backgrounds_variance():
    chain = SpacedDraws()
    chain.kept = [Draw(None, None, Background(root**2, 1.0, None)) for root in np.linspace(0, 1, 1000)]
    np.testing.assert_allclose(
        [draw.background.variance for draw in pooled([chain])], np.arange(0.5, 32) / 32, atol=0.01
    )
    chain.kept = [Draw(number, None, None) for number in range(32)]
    assert pooled([chain]) == chain.kept
