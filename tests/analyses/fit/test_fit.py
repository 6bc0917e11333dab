"""Whole fits, through the API."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from cohorts import betahat as command
from cohorts import table
from panels import linked_copies, panel
from scipy.special import ndtr

import betahat
from betahat import Cohort, FitOptions, Genotypes, InputError, Workers
from betahat.analyses.fit import folds
from betahat.analyses.simulate import phenotypes

QUICK = FitOptions(chains=2, max_iterations=400)
CAUSAL = [20, 130, 275]
EFFECTS = np.zeros(360)
EFFECTS[CAUSAL] = 0.8, -0.7, 0.6


def sample(people, seed, effects=EFFECTS):
    copies = linked_copies(people, [60] * 6, seed, switch=0.08)
    return copies, copies @ effects + 2 * np.random.default_rng(seed).standard_normal(people)


def study(name, people, seed, effects=EFFECTS):
    copies, trait = sample(people, seed, effects)
    return betahat.gwas(Cohort.of(panel(copies), trait), name=name)


@pytest.fixture(scope="module")
def data():
    copies, trait = sample(600, 0)
    return (
        copies,
        Cohort.of(panel(copies), trait),
        study("same", 4000, 1),
        study("other", 4000, 2, np.roll(EFFECTS, 70)),
    )


def assert_finds_the_truth(result, tolerance=0.25):
    found = result.variants.with_columns(row=pl.col("id").str.strip_prefix("snp").cast(int) - 1).sort("row")
    for j in CAUSAL:
        assert found.filter((pl.col("row") - j).abs() < 12)["beta"].sum() == pytest.approx(EFFECTS[j], abs=tolerance)
    sets = [members.split(",") for members in result.loci["credible_set"]]
    assert len(sets) == len(CAUSAL)
    if result.inference == "mcmc":
        assert all(f"snp{j + 1}" in members for j, members in zip(CAUSAL, sets, strict=True))


@pytest.mark.parametrize("inference", ["mcmc", "vb"])
@pytest.mark.parametrize("prior", ["auto", "bvsr", "bslmm", "ash"])
def test_every_prior_finds_the_effects_from_a_cohort_and_from_its_summary(prior, inference):
    copies, trait = sample(3000, 3)
    cohort, truth = Cohort.of(panel(copies), trait), (copies @ EFFECTS).var() / trait.var()
    for evidence in [cohort], [None, [betahat.gwas(cohort)], panel(sample(500, 4)[0])]:
        result = betahat.fit(*evidence, prior=prior, inference=inference, options=QUICK)
        assert_finds_the_truth(result)
        if inference == "mcmc":
            assert result.heritability.low - 0.01 < truth < result.heritability.high + 0.01
        else:  # It has no interval. This is the error that known causal variants would leave.
            assert abs(result.heritability.mean - truth) < 1.96 * 2 * np.sqrt(truth * (1 - truth) / 3000) + 0.01
        assert result.chromosomes["mean"].sum() == pytest.approx(result.heritability.mean)


@pytest.mark.parametrize("inference", ["mcmc", "vb"])
def test_the_joint_model_borrows_from_the_relevant_study_only(data, inference):
    _, cohort, same, other = data
    result = betahat.fit(cohort, [same, other], inference=inference, options=QUICK)
    assert result.model == "joint"
    assert_finds_the_truth(result)
    related, unrelated = (verdict.effect_correlation.mean for verdict in result.studies)
    assert related > 0.6
    assert abs(unrelated) < 0.3


def test_studies_alone_report_the_first(data):
    _, cohort, same, other = data
    assert_finds_the_truth(betahat.fit(None, [same, other], cohort.genotypes, options=QUICK))


def test_a_study_of_p_values_sharpens_the_cohort(data):
    _, cohort, same, _ = data
    alone, helped = (betahat.fit(cohort, s, options=QUICK).variants for s in ([], [phenotypes.p_values_only(same)]))
    assert helped["pip"][CAUSAL].sum() > alone["pip"][CAUSAL].sum() + 0.5


def test_a_reversed_study_is_used_in_reverse_and_named(data):
    _, cohort, same, _ = data
    result = betahat.fit(cohort, [replace(same, table=same.table.with_columns(-pl.col("z")))], options=QUICK)
    assert_finds_the_truth(result)
    assert result.studies[0].effect_correlation.mean < -0.6


def test_a_causal_variant_that_the_cohort_lacks_is_found_and_the_weights_do_without_it(data):
    copies, cohort, same, _ = data
    reference = panel(sample(1000, 5)[0]).take_variants(np.arange(350))
    typed = np.setdiff1d(np.arange(360), CAUSAL)
    swapped = cohort.genotypes.variants.with_columns(effect_allele="other_allele", other_allele="effect_allele")
    thinned = Cohort.of(Genotypes.from_array(2 - copies, swapped).take_variants(typed), cohort.phenotype)
    result = betahat.fit(thinned, [same], reference, options=QUICK)
    assert_finds_the_truth(result)
    assert result.variants["id"].to_list() == cohort.genotypes.variants["id"].to_list()
    assert result.variants["weight"].is_null().arg_true().to_list() == CAUSAL
    score = copies[:, :350] @ result.variants["weight"].fill_null(0).to_numpy()[:350]
    assert np.polyfit(score, copies @ EFFECTS, 1)[0] == pytest.approx(1, abs=0.2)


def test_a_study_with_its_own_ld_uses_it(data):
    _, cohort, _, _ = data
    order = np.concatenate([start + np.random.default_rng(0).permutation(60) for start in range(0, 360, 60)])
    copies = linked_copies(6000, [60] * 6, 7, switch=0.08)[:, order]
    trait = copies @ EFFECTS + 2 * np.random.default_rng(7).standard_normal(6000)
    own = betahat.build_ld(panel(copies[:1000]), max_block=4096)
    abroad = replace(betahat.gwas(Cohort.of(panel(copies[1000:]), trait[1000:]), name="abroad"), ld=own)
    result = betahat.fit(cohort, [abroad], options=QUICK)
    assert_finds_the_truth(result)
    assert result.variants["pip"][CAUSAL].min() > 0.9


def test_the_first_studys_own_ld_sets_its_scale(data):
    _, cohort, same, _ = data
    own = betahat.build_ld(cohort.genotypes)
    rare = replace(own, variants=own.variants.with_columns(frequency=0.05))
    assert_finds_the_truth(betahat.fit(None, [replace(same, ld=own)], rare, options=QUICK))


def test_excluded_variants_are_not_imputed_back(data):
    _, cohort, same, _ = data
    row = np.arange(360)
    typed = cohort.take_variants(row % 2 == 0)
    chosen = typed.take_variants((row[::2] < 240) | (row[::2] > 290), "in an excluded region")
    fitted = betahat.fit(chosen, [same], panel(sample(500, 5)[0]), inference="vb").variants
    assert set(fitted["pos"] // 1000 - 1) ^ set(row) <= set(range(239, 292))
    assert not set(fitted["pos"] // 1000 - 1) & set(range(240, 291))


def test_parts_of_one_study_are_not_taken_for_two(data):
    _, cohort, same, _ = data
    parts = [replace(same, name=name, table=same.table.slice(start, 180)) for name, start in (("a", 0), ("b", 180))]
    with pytest.raises(InputError, match="parts of one study"):
        betahat.fit(None, parts, cohort.genotypes)


def test_threads_change_nothing_and_seeds_do():
    copies = linked_copies(200, [100] * 340, 1)
    trait = copies[:, ::3000].sum(axis=1) + np.random.default_rng(0).standard_normal(200)
    cohort, short = Cohort.of(panel(copies), trait), FitOptions(chains=2, max_iterations=12)
    summary, ld = betahat.gwas(cohort), betahat.build_ld(cohort.genotypes)
    for evidence in [cohort], [None, [summary], ld]:
        one, four, reseeded = (
            betahat.fit(*evidence, seed=seed, options=short, workers=Workers(threads))
            for seed, threads in ((1, 1), (1, 4), (2, 1))
        )
        assert one.variants.equals(four.variants)
        assert one.heritability == four.heritability != reseeded.heritability
        assert not one.converged


@pytest.mark.parametrize("model", ["igess", "auto"])
def test_alleles_order_and_units_change_nothing(data, model):
    copies, cohort, same, _ = data
    rng = np.random.default_rng(0)
    flip, people, variants = rng.random(360) < 0.5, rng.permutation(600), rng.permutation(360)
    named = cohort.genotypes.variants.with_columns(
        effect_allele=np.where(flip, "G", "A"), other_allele=np.where(flip, "A", "G")
    )
    changed = Genotypes.from_array(np.where(flip, 2 - copies, copies)[people][:, variants], named[variants])
    plain, other = (
        betahat.fit(*evidence, model=model, inference="vb").variants
        for evidence in (
            (cohort, [same]),
            (Cohort.of(changed, 7 + 100 * cohort.phenotype[people]), [replace(same, table=same.table.reverse())]),
        )
    )
    assert other["pip"].to_numpy() == pytest.approx(plain["pip"].to_numpy(), abs=2e-3)
    assert other["beta"].to_numpy() * np.where(flip, -0.01, 0.01) == pytest.approx(plain["beta"].to_numpy(), abs=2e-3)


def test_a_study_that_says_nothing_changes_nothing(data):
    _, cohort, same, _ = data
    flat = replace(same, table=same.table.with_columns(z=0.0, log_p=0.0))
    alone, beside = (betahat.fit(cohort, studies, model="igess") for studies in ([], [flat]))
    assert beside.studies[0].alpha == 1
    assert beside.traces["bound"][0, -1] == pytest.approx(alone.traces["bound"][0, -1], abs=1e-3)
    assert beside.variants["pip"].to_numpy() == pytest.approx(alone.variants["pip"].to_numpy(), abs=5e-3)


def test_false_discovery_rates_and_centred_genotypes(data):
    _, cohort, _, _ = data
    result = betahat.fit(cohort, model="igess", options=FitOptions(standardise=False))
    ranked = result.variants.sort("fdr", "global_fdr")
    assert ranked["global_fdr"].to_numpy() == pytest.approx(ranked["fdr"].cum_sum() / np.arange(1, 361))
    squares = result.variants["beta"] ** 2 + result.variants["beta_sd"] ** 2
    assert result.parameters["slab_variance"] == pytest.approx(squares.sum() / result.variants["pip"].sum(), rel=1e-6)


def test_a_null_trait_has_no_hits(data):
    _, cohort, same, _ = data
    null = Cohort.of(cohort.genotypes, np.random.default_rng(9).standard_normal(600))
    for studies in [], [same]:
        result = betahat.fit(null, studies, options=QUICK)
        assert result.variants["pip"].max() < 0.8
        assert result.loci.is_empty()


@pytest.mark.parametrize("link", ["linear", "probit"])
def test_a_case_control_trait_gives_the_liability_scale_and_risks(link):
    copies, liability = sample(4000, 8)
    cases = liability > np.quantile(liability, 0.7)
    result = betahat.fit(Cohort.of(panel(copies), cases), options=replace(QUICK, link=link, prevalence=0.3))
    truth = (copies @ EFFECTS).var() / liability.var()
    assert result.liability_heritability.low < truth < result.liability_heritability.high
    score, risk = (copies - copies.mean(axis=0)) @ result.variants["beta"].to_numpy(), result.parameters["risk"]
    expected = ndtr((copies @ EFFECTS - np.quantile(liability, 0.7)) / 2)
    assert np.abs(ndtr(risk["intercept"] + risk["slope"] * score) - expected).mean() < 0.025


def test_folds_keep_families_together_and_balance_cases():
    rng = np.random.default_rng(0)
    family, cases = rng.integers(60, size=500), rng.random(500) < 0.2
    people = pl.DataFrame({"FID": family.astype(str), "IID": np.arange(500).astype(str)})
    cohort = Cohort.of(Genotypes.from_array(rng.integers(3, size=(500, 2)), people=people), cases)
    fold = folds.assign_folds(cohort, 5, 0)
    assert all(len(set(fold[family == number])) == 1 for number in range(1, 60))
    assert len(set(fold[family == 0])) > 1, "FID 0 names no family"
    assert np.ptp(np.bincount(fold, cases)) <= 4
    assert np.ptp(np.bincount(fold)) <= 15


@pytest.mark.parametrize("model", ["igess", "auto"])
def test_selection_takes_the_useful_study_first(model):
    plans = (betahat.StudyDesign(people=4000, shared_causal=0), betahat.StudyDesign(people=4000))
    made = betahat.simulate(betahat.Design(people=500, variants=1000, causal=40, ld=0, studies=plans), 1)
    result = betahat.fit(made.cohort, made.studies, model=model, inference="vb", options=FitOptions(select=True))
    steps = result.selection.path.filter(pl.col("outcome").is_in(["start", "added"]))
    assert result.selection.selected[0] == "study2"
    assert steps["study"].to_list()[1:] == list(result.selection.selected)
    assert steps["score"].diff().min() > 0
    assert [verdict.used for verdict in result.studies] == ["study1" in result.selection.selected, True]
    score = betahat.score(made.test.genotypes, result).table["score"]
    assert result.selection.outer.low < np.corrcoef(score, made.test.phenotype)[0, 1] < result.selection.outer.high


def test_cross_validation_shows_what_a_study_bought(tmp_path):
    design = ["--people", 500, "--variants", 1500, "--causal", 40, "--study", "people=5000"]
    command("simulate", *design, "--out", tmp_path / "data")
    files = ["--genotypes", tmp_path / "data/cohort", "--pheno", tmp_path / "data/cohort.pheno.tsv"]
    summary = tmp_path / "data/study1.tsv.gz"
    said = command("evaluate", *files, "--sumstats", summary, "--inference", "vb", "--out", tmp_path / "models")
    assert "The joint model was better than the cohort alone" in said
    accuracy = dict(table(tmp_path / "models/accuracy.tsv").select("model", "mean").iter_rows())
    assert accuracy["cohort"] < accuracy["igess"] < accuracy["joint"]
    gain = table(tmp_path / "models/differences.tsv").filter(model="joint", against="cohort")
    assert gain["mean"].item() == pytest.approx(accuracy["joint"] - accuracy["cohort"], abs=1e-4)


@pytest.mark.long
def test_a_study_that_holds_the_cohort_cannot_leak_its_trait():
    plan = betahat.StudyDesign(people=1500, shared_people=600)
    made = betahat.simulate(betahat.Design(people=600, variants=4000, causal=1, heritability=0.001, studies=(plan,)), 2)
    result = betahat.cross_validate(made.cohort, made.studies, inference="vb")
    assert result.studies[0].overlap == pytest.approx((600 / 1500) ** 0.5, abs=0.08)
    assert result.accuracy["mean"].abs().max() < 0.13


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"cohort": None, "studies": []}, "nothing to fit"),
        ({"cohort": None}, "need LD"),
        ({"prior": "lasso"}, "expected one of"),
        ({"prior": "ash"}, "single source"),
        ({"options": FitOptions(link="probit")}, "case-control"),
        ({"options": FitOptions(prevalence=0.1)}, "case-control"),
    ],
)
def test_what_cannot_be_fitted_is_refused(data, change, cause):
    with pytest.raises(InputError, match=cause):
        betahat.fit(**{"cohort": data[1], "studies": [data[2]]} | change)


def test_a_study_with_no_sample_size_is_asked_for_it(data):
    unsized = replace(data[2], table=data[2].table.with_columns(n=pl.lit(None, pl.Float64)))
    with pytest.raises(InputError, match="no sample size"):
        betahat.fit(None, [unsized], data[1].genotypes)


@pytest.mark.long
def test_a_partly_related_study_is_not_taken_to_share_everything():
    """Its effects at the shared variants have signs of their own, so nothing says that it is the same trait."""
    plan = betahat.StudyDesign(shared_causal=0.3, correlation=0)
    made = betahat.simulate(betahat.Design(people=800, variants=4000, causal=100, ld=0, studies=(plan,)), 1)
    for seed in range(2):
        fit = betahat.fit(made.cohort, made.studies, seed=seed, options=QUICK)
        assert fit.parameters["shared_fraction"] < 0.7
