"""Fits are net of population structure and of repeated samples, and their weights keep the structure."""

import numpy as np
import polars as pl
import pytest
from panels import panel
from populations import drifted, one_region

import betahat
from betahat.analyses.fit.inputs import prepare_inputs
from betahat.analyses.gwas.mixed import prepare_cohort
from betahat.data import fine_structure
from betahat.data.fine_structure import structure_for_trait
from betahat.data.structure import find_structure
from betahat.model.evidence.cohort import cohort_source
from betahat.report.fit_findings import findings

ONE = betahat.Workers(1)
BRIEF = {"chains": 1, "max_iterations": 120}


def structure_of(copies, covariates=None):
    cohort = betahat.Cohort.of(copies, np.arange(len(copies)), covariates)
    return find_structure(cohort, cohort.genotypes.standardised, ONE)


def standardised(copies):
    return (copies - copies.mean(axis=0)) / copies.std(axis=0)


@pytest.fixture(scope="module")
def shifted():
    """Training and test samples of three populations, one of which has an environmental shift, and one locus."""
    copies, population = drifted([300] * 3, 800, 0.05)
    noise = np.random.default_rng(1).normal(size=900)
    trait = 2.0 * (population == 0) + 0.4 * standardised(copies)[:, 100] + noise
    trained = np.arange(900) % 3 > 0
    return copies[trained], trait[trained], copies[~trained], population[~trained]


def test_the_axes_are_the_leading_eigenvectors_and_the_weights_give_them():
    copies, population = drifted([100] * 4, 2000, 0.1)
    structure = structure_of(copies)
    x = standardised(copies)
    leading = np.linalg.eigh(x @ x.T)[1][:, -3:]
    assert structure.axes.shape == (400, 3)
    assert np.linalg.svd(leading.T @ structure.axes)[1].min() > 0.999
    assert x @ structure.weights == pytest.approx(structure.axes, abs=1e-5)
    assert structure_of(copies, np.eye(4)[population]) is None


def test_noise_and_ld_are_not_structure():
    unlinked = drifted([400], 1000, 0.1)[0]
    region = one_region(400, 600)
    for copies in unlinked, region, np.hstack([region, unlinked]):
        assert structure_of(copies) is None


def axes_for(cohort):
    return structure_for_trait(cohort, cohort.genotypes.standardised, ONE)


def test_fine_structure_is_an_axis_only_if_the_trait_follows_it():
    copies, population = drifted([200, 200], 3000, 0.003)
    x = standardised(copies)
    contrasts = np.linalg.eigh(x @ x.T)[1]
    bulk = contrasts[:, 1:-20] @ np.random.default_rng(0).normal(size=379)
    assert structure_of(copies) is None
    assert axes_for(betahat.Cohort.of(copies, bulk)) is None
    cohort = betahat.Cohort.of(copies, bulk + population)
    structure = axes_for(cohort)
    assert np.abs(contrasts[:, -1] @ structure.axes) == pytest.approx([1], abs=0.05)
    assert x @ structure.weights == pytest.approx(structure.axes, abs=1e-4)
    for prior_sd in np.ones(3000), None:  # The background is integrated out, or sampled as in a large cohort.
        assert cohort_source(cohort, np.arange(0, 3001, 100), ONE, prior_sd=prior_sd).cohort.covariates.shape[1] == 1
    assert prepare_cohort(cohort, ONE).covariate_names == ("axis1",)


def test_a_heritable_trait_has_no_excess_along_the_eigenvectors_of_families():
    """Its squared coordinate on each eigenvector is exactly the variance that a background gives it."""
    rng = np.random.default_rng(0)
    founders = rng.binomial(2, 0.4, (60, 2000)).repeat([40, 30, 20, *[4] * 57], axis=0)
    copies = np.where(rng.random(founders.shape) < 0.7, founders, rng.binomial(2, 0.4, founders.shape))
    x = standardised(copies)
    values, vectors = np.linalg.eigh(x @ x.T / 2000)
    cohort = betahat.Cohort.of(copies, vectors @ np.sqrt(0.1 + 0.9 * values.clip(0)))
    assert 0.9 * values[-1] > 8
    assert not fine_structure._fine_axes(cohort, ONE).size


def test_a_region_is_net_of_the_structure_of_the_whole_genome(shifted):
    copies, trait, _, _ = shifted
    region = betahat.apply_lists(panel(copies), regions="1:90000-120000")
    cohort = betahat.Cohort.of(region, trait)
    fit = betahat.fit(cohort, options=betahat.FitOptions(**BRIEF), workers=ONE)
    assert (len(fit.variants), fit.loci["lead"].to_list()) == (31, ["snp101"])
    assert fit.heritability.mean < 0.2  # It is 0.14 within populations.
    whole = betahat.gwas(betahat.Cohort.of(panel(copies), trait), workers=ONE).table[89:120]
    assert betahat.gwas(cohort, workers=ONE).table["z"].to_numpy() == pytest.approx(whole["z"].to_numpy(), abs=1e-3)


@pytest.mark.parametrize(
    ("lists", "n_variants"),
    [
        ({"regions": "1:1-100000"}, 1200),
        ({"regions": "1:1-100000", "exclude_regions": "1:1100001-1200000"}, 1100),
        ({"extract": pl.DataFrame({"id": ["snp1", "snp1200"]})}, 1200),
        ({"extract": pl.DataFrame({"id": [f"snp{j}" for j in range(1, 1101, 2)]}), "regions": "1:1-9000"}, 550),
        ({"exclude_regions": "1:1-1100000"}, 100),
    ],
)
def test_the_whole_genome_is_what_the_lists_that_judge_variants_leave(lists, n_variants):
    chosen = betahat.apply_lists(panel(np.eye(4, 1200)), **lists).take_people([3, 1])
    assert chosen.whole_genome().shape == (2, n_variants)
    assert chosen.whole_genome().people.equals(chosen.people)


def test_an_eigenvector_that_mixes_unrelated_stretches_of_ld_is_no_structure():
    rng = np.random.default_rng(0)
    copies = np.repeat(rng.binomial(2, 0.5, (800, 48)), 25, axis=1).astype(float)
    copies = np.where(rng.random(copies.shape) < 0.1, rng.binomial(2, 0.5, copies.shape), copies)
    leading = np.linalg.svd(standardised(copies), full_matrices=False)[0][:, :4]
    genotypes = panel(copies, chrom=np.repeat(["1", "2"], 600))
    cohort = betahat.Cohort.of(genotypes, 20 * leading.sum(axis=1) + rng.normal(size=800))
    assert cohort_source(cohort, np.arange(0, 1201, 100), ONE, prior_sd=np.ones(1200)).structure is None


@pytest.mark.parametrize("choices", [{}, {"inference": "vb"}, {"prior": "bvsr"}, {"link": "probit"}], ids=str)
def test_a_shift_is_no_heritability_but_the_score_predicts_it(shifted, choices):
    copies, trait, new_copies, new_population = shifted
    choices = dict(choices)
    link = choices.pop("link", "linear")
    cohort = betahat.Cohort.of(copies, trait > 0.7 if link == "probit" else trait)
    fit = betahat.fit(cohort, options=betahat.FitOptions(link=link, **BRIEF), workers=ONE, **choices)
    assert fit.heritability.mean < 0.35  # It is 0.14 within populations, and the shift would make it 0.5.
    assert fit.loci["lead"].to_list() == ["snp101"]
    score = new_copies @ fit.variants["beta"].to_numpy()
    assert score[new_population == 0].mean() - score[new_population > 0].mean() == pytest.approx(2, abs=0.6)
    assert fit.parameters["structure"]["axes"] >= 2
    assert fit.parameters["structure"]["trait_share"] == pytest.approx(0.4, abs=0.13)
    assert any(sentence.startswith("Population structure") for sentence in findings(fit))


def test_repeats_change_neither_a_fit_nor_its_cross_validation():
    copies = drifted([200], 400, 0.1)[0]
    trait = np.random.default_rng(0).normal(size=200)
    again = np.r_[:200, :60]
    once, repeated = betahat.Cohort.of(copies, trait), betahat.Cohort.of(copies[again], trait[again])
    settings = {"inference": "vb", "workers": ONE, "options": betahat.FitOptions(folds=2)}
    fit = betahat.fit(repeated, **settings)
    assert fit.heritability.mean == pytest.approx(betahat.fit(once, **settings).heritability.mean, abs=1e-3)
    assert (fit.people, len(fit.dropped.filter(kind="person"))) == (200, 60)
    assert any(sentence.startswith("60 samples were merged") for sentence in findings(fit))
    accuracies = [betahat.cross_validate(cohort, **settings).accuracy["mean"][0] for cohort in (once, repeated)]
    assert accuracies[0] == pytest.approx(accuracies[1], abs=0.01)


def test_a_joint_fit_of_a_structured_cohort_has_the_ld_and_the_loci_of_one_population(shifted):
    copies, trait, _, _ = shifted
    rng = np.random.default_rng(2)
    others = rng.binomial(2, copies.mean(axis=0) / 2, (3000, 800))
    other_trait = 0.4 * standardised(others)[:, 100] + rng.normal(size=3000)
    study = betahat.gwas(betahat.Cohort.of(others, other_trait), test="linear", name="study", workers=ONE)
    cohort = betahat.Cohort.of(copies, trait)
    inputs = prepare_inputs(cohort, [study], None, igess=False, workers=ONE)
    # Drift alone would add about 0.002 for each variant of the block to an LD score.
    excess = (inputs.ld.variants["ld_score"] - 1).sum() / np.square(np.diff(inputs.bounds)).sum()
    assert abs(excess) < 2e-4
    fit = betahat.fit(cohort, study, options=betahat.FitOptions(**BRIEF), workers=ONE)
    assert fit.studies[0].used
    assert fit.heritability.mean < 0.25
    assert fit.loci["lead"].to_list() == ["snp101"]
