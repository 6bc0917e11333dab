"""Rare alleles among few cases make no locus, unless their exact evidence is strong."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from panels import linked_copies, panel, study_of
from scipy import stats

from betahat import Cohort, FitOptions, InputError, Workers, cojo, cross_validate, fit, region
from betahat.analyses.calibration.screening import screen_variants
from betahat.data.dropped import DropReason

N = 1500
RNG = np.random.default_rng(0)
PERSON = np.arange(N)
CASES = PERSON < 15
NORMAL = RNG.permutation(stats.norm.ppf((PERSON + 0.5) / N))
COMMON = np.column_stack([(PERSON + 7 * shift) // (1 + shift) % 3 for shift in range(3)])
SINGLETONS = PERSON[:, None] == np.arange(0, 200, 10)  # The first two are in cases.
TWO_OF_TWELVE = np.isin(PERSON, [1, 2, *range(500, 510)])
EIGHT_OF_TEN = np.isin(PERSON, [*range(3, 11), 600, 601])
BY_CHANCE = panel(np.column_stack([COMMON, SINGLETONS, TWO_OF_TWELVE]))
WITH_LOCUS = panel(np.column_stack([COMMON, SINGLETONS, TWO_OF_TWELVE, EIGHT_OF_TEN]))
LOCUS = WITH_LOCUS.variants["id"][-1]
SERIAL = Workers(1)


def unused(result):
    return result.dropped.filter(reason=DropReason.FEW_DECIDE)["id"].to_list()


@pytest.mark.parametrize("trait", [NORMAL, NORMAL > 0], ids=["normal", "balanced"])
def test_a_well_behaved_trait_loses_no_variant(trait):
    assert not screen_variants(Cohort.of(WITH_LOCUS, trait), SERIAL).unreliable.any()


def test_a_commoner_allele_is_unreliable_only_when_its_evidence_is_overstated_and_weak():
    copies = [np.where(CASES, n_cases > PERSON, PERSON < 265) for n_cases in (3, 9, 15)]
    genotypes = np.column_stack([*copies, np.random.default_rng(0).binomial(2, 0.5, (N, 400))])
    screening = screen_variants(Cohort.of(genotypes, CASES), SERIAL)
    assert screening.unreliable[:3].tolist() == [False, True, False]


def test_carriers_whose_covariates_put_them_at_risk_are_no_surprise():
    at_risk = PERSON < 60
    cases = (PERSON < 30) | (PERSON % 200 == 100)
    carriers = np.isin(PERSON, range(21, 31))  # Nine of ten are cases, where half is expected.
    screening = screen_variants(Cohort.of(np.column_stack([COMMON, carriers]), cases, at_risk), SERIAL)
    assert screening.unreliable[-1]
    assert screening.log_p[-1] > np.log(0.001)


@pytest.mark.parametrize(
    "method",
    [{"inference": "vb"}, {"model": "igess"}, {"options": FitOptions(link="probit", max_iterations=200)}],
    ids=["vb", "igess", "probit"],
)
def test_a_fit_finds_the_true_rare_locus_alone(method):
    result = fit(Cohort.of(WITH_LOCUS, CASES), workers=SERIAL, **method)
    assert result.loci["lead"].to_list() == [LOCUS]
    assert unused(result) == WITH_LOCUS.variants["id"][3:-1].to_list()
    assert "not significant: 21." in result.notes[0]
    exact = -stats.binom.logsf(7, 10, 0.01) / np.log(10)
    assert result.variants["neg_log10_p"][-1] == pytest.approx(exact, abs=1)


def test_a_study_still_speaks_of_a_variant_that_the_cohort_cannot_judge():
    genotypes = panel(np.column_stack([COMMON, PERSON % 50 < 1, np.isin(PERSON, [2, 3, *range(500, 530)])]))
    study = study_of(genotypes.variants, n=50_000, z=np.array([0.0, 0, 0, 12, 0]))
    result = fit(Cohort.of(genotypes, CASES), study, inference="vb", workers=SERIAL)
    assert unused(result) == genotypes.variants["id"][3:].to_list()
    assert len(result.variants) == 5
    assert abs(result.variants["beta"][3]) > 10 * abs(result.variants["beta"][4])


def test_single_variant_analyses_are_not_misled():
    assert cojo(Cohort.of(BY_CHANCE, CASES)).signals.is_empty()
    signals = cojo(Cohort.of(WITH_LOCUS, CASES)).signals
    assert signals["id"].to_list() == [LOCUS]
    assert signals["joint_neg_log10_p"][0] == pytest.approx(-stats.binom.logsf(7, 10, 0.01) / np.log(10), abs=1)
    assert region(Cohort.of(BY_CHANCE, CASES), window=1000).table["log10_bf"].max() < 1


def test_one_mistyped_value_changes_nothing_but_the_sample():
    clean = Cohort.of(BY_CHANCE, NORMAL + 0.4 * COMMON[:, 0])
    mistyped = replace(clean, phenotype=np.where(PERSON == 10, 1000, clean.phenotype))
    others = clean.take_people(PERSON != 10)
    folds = FitOptions(folds=2)
    for analysis, table in [
        (lambda cohort: fit(cohort, inference="vb"), "variants"),
        (lambda cohort: cross_validate(cohort, inference="vb", options=folds), "accuracy"),
        (cojo, "signals"),
        (region, "table"),
    ]:
        result = analysis(mistyped)
        assert getattr(result, table).equals(getattr(analysis(others), table))
        assert result.dropped.filter(pl.col("kind") == "person")["reason"].to_list() == [DropReason.OUTLYING_TRAIT]
        assert any("far from everyone else's: 1." in note for note in result.notes)


@pytest.mark.parametrize("kind", ["risk", "spread"])
def test_alleles_of_a_population_with_a_more_variable_trait_make_no_locus(kind):
    rng = np.random.default_rng(0)
    minority = PERSON < 200
    common = np.where(minority[:, None], *rng.uniform(0.2, 0.8, (2, 1500)))
    copies = rng.binomial(2, np.hstack([common, np.outer(minority, np.full(500, 0.05))])[:, rng.permutation(2000)])
    genotypes = panel(copies, chrom=(1 + np.arange(2000) // 500).astype(str))
    trait = minority & (PERSON % 5 == 0) if kind == "risk" else NORMAL * np.where(minority, 3, 1)
    result = fit(Cohort.of(genotypes, trait), inference="vb", workers=SERIAL)
    assert result.loci.is_empty()
    assert "liability" not in result.units
    assert cojo(Cohort.of(genotypes, trait)).signals.is_empty()


def test_a_risk_that_ancestry_concentrates_is_fitted_as_a_liability():
    """Lines of the minority alone can be cases, and do so by a locus. It varies only among them, as do many others."""
    rng = np.random.default_rng(0)
    minority = PERSON[:400] < 80
    frequency = np.where(minority[:, None], rng.uniform(0.1, 0.9, 800), rng.choice([0.01, 0.3], 800))
    frequency[:, 0] = 0.5 * minority
    copies = 2 * rng.binomial(1, frequency)
    genotypes = panel(copies, chrom=(1 + np.arange(800) // 200).astype(str))
    cohort = Cohort.of(genotypes, rng.random(400) < 0.01 + 0.1 * minority + 0.42 * copies[:, 0])
    result = fit(cohort, options=FitOptions(max_iterations=1000), workers=SERIAL)  # One short chain can stick.
    assert result.loci["lead"].to_list() == [genotypes.variants["id"][0]]
    assert result.variants["pip"][1:].max() < 0.8
    assert "liability" in result.units
    assert any("probit link was used" in note for note in result.notes)
    assert not screen_variants(cohort, SERIAL, "linear").probit
    assert not screen_variants(replace(cohort, phenotype=1.0 * (PERSON[:400] % 8 == 0)), SERIAL, "auto").probit


def test_ranks_vouch_for_an_effect_that_heavy_tails_would_hide():
    rng = np.random.default_rng(0)
    carriers = np.column_stack([PERSON < 20, (PERSON >= 20) & (PERSON < 40)])
    noise = 4.0 * np.isin(PERSON, [20, 21, 22, *range(100, 140)]) + 0.1 * NORMAL
    cohort = Cohort.of(np.column_stack([carriers, rng.binomial(2, 0.5, (N, 400))]), noise + 0.6 * carriers[:, 0])
    assert screen_variants(cohort, SERIAL).unreliable[:2].tolist() == [False, True]


def test_igess_has_no_locus_that_the_cohort_does_not_bear_out():
    genotypes = panel(np.random.default_rng(0).binomial(2, 0.5, (N, 50)))
    study = study_of(genotypes.variants, n=50_000, z=8.0 * (np.arange(50) == 0))
    x = genotypes.to_array().astype(float)
    unrelated = Cohort.of(genotypes, NORMAL, x).project(NORMAL)
    assert fit(Cohort.of(genotypes, unrelated), study, model="igess", workers=SERIAL).loci.is_empty()
    assert len(fit(Cohort.of(genotypes, unrelated + 0.15 * x[:, 0]), study, model="igess", workers=SERIAL).loci) == 1


def test_igess_keeps_a_locus_whose_tags_all_have_small_p_values():
    copies = linked_copies(N, [40, *[1] * 160], switch=0.1)
    genotypes = panel(copies)
    study = study_of(genotypes.variants, n=50_000, z=40 * np.corrcoef(copies.T)[20])
    trait = Cohort.of(genotypes, NORMAL, copies).project(NORMAL) + 0.15 * copies[:, 20]
    assert "snp21" in fit(Cohort.of(genotypes, trait), study, model="igess", workers=SERIAL).loci["lead"]


def test_a_cohort_with_no_reliable_variant_is_refused():
    with pytest.raises(InputError, match="needs more cases"):
        fit(Cohort.of(SINGLETONS, CASES))
