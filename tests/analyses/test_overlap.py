"""Finding and removing shared samples, in GWAS of known groups."""

import json
from dataclasses import replace
from itertools import combinations

import numpy as np
import polars as pl
import pytest
from cohorts import betahat

from betahat import Design, InputError, Study, StudyDesign, meta, read_cohort, simulate
from betahat.analyses.fit.inputs import prepare_inputs
from betahat.analyses.ld.build import build_ld
from betahat.analyses.overlap.estimation import OverlapMeter
from betahat.analyses.overlap.removal import remove_overlaps
from betahat.analyses.overlap.subtraction import subtract
from betahat.analyses.overlap.weighing import Estimate, weigh
from betahat.analyses.overlap.windows import Windows
from betahat.analyses.simulate import phenotypes
from betahat.data.harmonise.align import align
from betahat.data.ld.blocks import quantise
from betahat.formats.genotypes.filesets import read_genotypes
from betahat.formats.genotypes.plink import write_bed
from betahat.formats.sumstats.reader import read_study
from betahat.formats.sumstats.ssf import write_ssf
from betahat.kernels import UNIT
from betahat.parallel import Workers

SIZES = {"cohort": 1000, "a": 1000, "b": 3000, "c": 3000}


def estimate_overlaps(studies, ld, workers=None):
    meter = OverlapMeter(ld, workers or Workers())
    return [meter.measure(a, b) for a, b in combinations(studies, 2)]


@pytest.fixture(scope="module")
def world():
    """The LD of a cohort, and a function that gives the GWAS of any groups of people, such as "cohort+a"."""
    data = simulate(Design(people=8000, test_people=20, variants=20_000, ld=0.9, causal=200, studies=()))
    group = np.repeat(list(SIZES), list(SIZES.values()))

    def study(name):
        people = data.cohort.take_people(np.isin(group, name.split("+")))
        z = phenotypes.z_scores(people.genotypes, people.phenotype)
        return phenotypes.study_of(name, people.genotypes, z, len(people.phenotype), people.phenotype.std())

    genotypes = data.cohort.genotypes.take_people(group == "cohort")
    return build_ld(genotypes), study, genotypes


def z_of(study):
    return study.table["z"].to_numpy()


def masked(study, kept):
    return phenotypes.with_z(study, np.where(kept, z_of(study), np.nan))


def without_n(study):
    return replace(study, table=study.table.with_columns(n=pl.lit(None, pl.Float64)))


def test_window_moments_equal_the_dense_formula():
    rng = np.random.default_rng(0)
    block = quantise(np.corrcoef(rng.standard_normal((128, 200)) + rng.standard_normal(200)))
    a, b = rng.standard_normal((2, 1, 128))
    a[0, -1] = np.nan
    (sums,) = Windows(np.arange(128)[None], block[None], 200).moments(a, b)
    values, vectors = np.linalg.eigh(block[:-1, :-1] / UNIT)
    a, b = a[0, :-1] @ vectors, b[0, :-1] @ vectors
    for found, gain in zip(sums, (values + 0.07) ** np.array([[0], [-2], [-1]]), strict=True):
        expected = np.array([values, values**2, np.ones(127), a * a, a * b, b * b]) @ gain
        assert found == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("from_genotypes", [False, True])
def test_each_pair_gets_its_true_overlap(world, from_genotypes):
    ld, study, genotypes = world
    studies = [study(name) for name in ("cohort", "cohort+b", "a+b", "c")]
    one, three = (estimate_overlaps(studies, genotypes if from_genotypes else ld, Workers(n)) for n in (1, 3))
    assert one == three
    assert [pair.c for pair in one] == pytest.approx([0.5, 0, 0, 0.75, 0, 0], abs=0.04)
    assert [pair.found for pair in one] == [True, False, False, True, False, False]


@pytest.mark.parametrize("r", [0, 0.9])
def test_huge_disjoint_studies_of_one_trait_are_not_flagged(r):
    plans = tuple(StudyDesign(people=people) for people in (400_000, 400_000, 30_000))
    data = simulate(Design(people=500, test_people=20, variants=6000, ld=r, causal=2000, studies=plans))
    studies = [*data.studies, *map(phenotypes.p_values_only, data.studies)]
    pairs = estimate_overlaps(studies, build_ld(data.cohort.genotypes))
    assert not any(pair.found for pair, (a, b) in zip(pairs, combinations(studies, 2), strict=True) if a.name != b.name)


def test_genomic_control_neither_makes_nor_hides_an_overlap(world):
    ld, rng = world[0], np.random.default_rng(0)
    roots = [np.linalg.cholesky(ld.correlation(block)) for block in range(len(ld.blocks))]
    signal = np.concatenate([root @ root.T @ rng.standard_normal(len(root)) for root in roots])
    first, second = (np.concatenate([root @ rng.standard_normal(len(root)) for root in roots]) for _ in range(2))

    def controlled(errors):
        z = signal / signal.std() + errors
        return phenotypes.study_of("", world[2], z * 0.6745 / np.median(np.abs(z)), 400_000)

    studies = [controlled(errors) for errors in (first, second, 0.9 * first + 0.19**0.5 * second)]
    signed, unsigned = (
        estimate_overlaps(each, ld)[:2] for each in (studies, list(map(phenotypes.p_values_only, studies)))
    )
    assert [pair.found for pair in signed + unsigned] == [False, True, False, True]
    assert signed[1].c == pytest.approx(0.9, abs=0.1)


def test_an_overlap_that_confounding_hides_is_not_ruled_out(world):
    """It doubles the errors' variance, which passes for signal."""
    ld, study, genotypes = world
    confounding = phenotypes.z_scores(genotypes, np.random.default_rng(0).standard_normal(genotypes.shape[0]))
    holding, apart = (phenotypes.with_z(each, z_of(each) + confounding) for each in map(study, ("cohort+b+c", "b+c")))
    meter = OverlapMeter(ld, Workers(1), "cohort")
    assert meter.measure(study("cohort"), holding).greatest > 0.75 * 7**-0.5
    assert not meter.measure(study("cohort"), apart).suspected


def test_a_cohort_is_subtracted_on_the_scale_of_a_controlled_study(world):
    ld, study, _ = world
    controlled = phenotypes.with_z(study("cohort+b"), 0.7 * z_of(study("cohort+b")))
    assert estimate_overlaps([study("cohort"), controlled], ld)[0].scale == pytest.approx(0.7, abs=0.15)
    corrected = subtract(controlled, study("cohort"), 0.5, ld, Workers(1), 0.7)
    assert np.std(z_of(corrected) / 0.7 - z_of(study("b"))) < 0.07


@pytest.mark.parametrize("n_known", [True, False])
def test_removing_the_cohort_leaves_the_other_peoples_gwas(world, n_known):
    ld, study, _ = world
    holding, apart = study("cohort+b"), study("c")
    result = remove_overlaps([holding if n_known else without_n(holding), apart], ld, cohort=study("cohort"))
    assert np.std(z_of(result.studies[0]) - z_of(study("b"))) < 0.07
    assert result.studies[0].table["se"].to_numpy() == pytest.approx(study("b").table["se"].to_numpy(), rel=0.12)
    assert result.studies[0].table["n"].median() == (pytest.approx(3000) if n_known else None)
    assert result.studies[1] is apart
    assert [verdict.overlap_with for verdict in result.verdicts] == [("cohort",), ()]


def test_a_study_inside_another_and_a_repeated_file_are_left_out(world):
    ld, study, _ = world
    studies = [study("a+b"), study("a"), study("c"), replace(study("c"), name="copy")]
    result = remove_overlaps(studies, ld, cohort=study("cohort"))
    assert [kept.name for kept in result.studies] == ["a+b", "copy"]
    assert result.studies[0] is studies[0]
    assert "all in a+b" in result.verdicts[1].reason


def test_without_a_cohort_the_first_study_is_never_changed(world):
    ld, study, _ = world
    studies = [study("a+b"), study("a+b+c"), study("a")]
    result = remove_overlaps(studies, ld)
    assert [verdict.used for verdict in result.verdicts] == [True, True, False]
    assert result.studies[0] is studies[0]
    assert np.std(z_of(result.studies[1]) - z_of(study("c"))) < 0.07


def test_p_values_that_hold_the_cohort_are_left_out(world):
    ld, study, _ = world
    studies = [phenotypes.p_values_only(study(name)) for name in ("cohort+a", "b")]
    result = remove_overlaps(studies, ld, cohort=study("cohort"))
    assert [(verdict.used, verdict.overlap) for verdict in result.verdicts] == [
        (False, pytest.approx(0.71, abs=0.1)),
        (True, 0),
    ]
    assert "without signed effects" in result.verdicts[0].reason


def test_ld_fills_in_what_the_subtracted_source_lacks(world):
    ld, study, _ = world
    has, holding, others = np.arange(20_000) % 4 > 0, study("cohort+b"), z_of(study("b"))
    corrected = subtract(holding, masked(study("cohort"), has), 0.5, ld, Workers(1))
    assert np.std((z_of(corrected) - others)[~has]) < 0.7 * np.std((z_of(holding) - others)[~has])
    assert corrected.table["n"].filter(~has).is_between(3000, 4000).all()


def test_subtraction_follows_each_variants_n(world):
    ld, study, _ = world
    usual = pl.Series(np.arange(20_000) % 3 > 0)
    tables = [study(name).table for name in ("cohort+b", "cohort+a", "b", "a")]
    mixed, expected = (
        pl.DataFrame([x.zip_with(usual, y) for x, y in zip(*pair, strict=True)]) for pair in (tables[:2], tables[2:])
    )
    corrected = subtract(replace(study("b"), table=mixed), study("cohort"), 0.5, ld, Workers(1))
    assert corrected.table["n"].to_numpy() == pytest.approx(expected["n"].to_numpy())
    assert np.std(z_of(corrected) - expected["z"].to_numpy()) < 0.07


@pytest.mark.parametrize(("signed", "count"), [(True, 0), (False, 0), (False, 200)])
def test_a_study_that_cannot_be_tested_is_kept_and_said_to_be_unsettled(world, signed, count):
    ld, study, _ = world
    few = replace(masked(study("cohort+b"), np.arange(20_000) < count), signed=signed)
    (verdict,) = remove_overlaps([few], ld, cohort=study("cohort")).verdicts
    assert (verdict.used, verdict.overlap, verdict.overlap_unsettled) == (True, None, True)
    assert "could not be settled" in verdict.reason


def test_the_accounts_are_weighed_against_each_other():
    inside = 0.05**0.5
    near, between, zero = (weigh(Estimate(value, 0.045, 32), inside) for value in (0.17, 0.09, 0.0))
    assert (near.found, near.likeliest) == (True, inside)
    assert (between.found, between.excluded) == (False, False)
    assert (zero.found, zero.excluded) == (False, True)
    assert weigh(Estimate(0.3, 0.02, 32), 0.6).likeliest == 0.3
    assert weigh(Estimate(-0.58, 0.02, 32), 0.6).likeliest == -0.6
    too_small_to_see = weigh(Estimate(0.0, 0.045, 32), 0.02)
    assert (too_small_to_see.excluded, too_small_to_see.greatest) == (False, 0.02)


def sized(study, n):
    return replace(study, table=study.table.with_columns(n=pl.lit(n, pl.Float64)))


def test_an_unsettled_overlap_is_said_to_be_so_and_is_removed_from_held_out_samples(world):
    """A cohort of 1,000 inside ten million would give c = 0.01, which no test can tell from 0."""
    ld, study, _ = world
    cohort, huge = study("cohort"), sized(study("b"), 1e7)
    (kept,), (verdict,) = remove_overlaps([huge], ld, cohort=cohort)
    assert kept is huge
    assert verdict.overlap_unsettled
    assert "No shared" not in verdict.reason
    (corrected,), (verdict,) = remove_overlaps([huge], ld, cohort=cohort, held_out=True)
    assert z_of(corrected) == pytest.approx((z_of(huge) - 0.01 * z_of(cohort)) / (1 - 1e-4) ** 0.5, abs=5e-3)
    assert "may share" in verdict.reason
    for cleared in replace(huge, overlap="none"), study("b"):
        (kept,), (verdict,) = remove_overlaps([cleared], ld, cohort=cohort, held_out=True)
        assert (kept, verdict.overlap_unsettled) == (cleared, False)


@pytest.mark.parametrize(("declared", "c"), [("inside", 0.5), (1000, 0.5), (400, 0.2), ("none", 0), (0, 0)])
def test_a_declared_overlap_is_followed(world, declared, c):
    ld, study, _ = world
    cohort, holding = study("cohort"), replace(study("cohort+b"), overlap=declared)
    (corrected,), (verdict,) = remove_overlaps([holding], ld, cohort=cohort)
    assert z_of(corrected) == pytest.approx((z_of(holding) - c * z_of(cohort)) / (1 - c * c) ** 0.5)
    assert verdict.overlap == pytest.approx(c)
    assert ("contradict" in verdict.reason) == (c == 0)


def test_a_case_control_cohort_is_inside_by_its_effective_size(world):
    ld, study, _ = world
    holding = replace(study("cohort+b"), overlap="inside", effective_n=True)
    (verdict,) = remove_overlaps([holding], ld, cohort=study("cohort"), effective_share=0.36).verdicts
    assert verdict.overlap == pytest.approx(0.3)


def test_an_impossible_declaration_is_refused(world):
    ld, study, _ = world
    for declared in "all", -1, np.nan:
        with pytest.raises(InputError, match="overlap"):
            Study.from_frame({"SNP": ["rs1"], "P": [0.5]}, overlap=declared)
    with pytest.raises(InputError, match="more than the 1,000 samples"):
        remove_overlaps([replace(study("b"), overlap=2000)], ld, cohort=study("cohort"))
    with pytest.raises(InputError, match="needs the sample sizes"):
        remove_overlaps([replace(without_n(study("b")), overlap="inside")], ld, cohort=study("cohort"))


def test_each_reason_to_leave_a_study_out_is_given(world):
    ld, study, _ = world
    cohort = study("cohort")
    reasons = {
        "next to none of its own": replace(cohort, name="copy"),
        "without signed effects": replace(phenotypes.p_values_only(study("b")), overlap="inside"),
        "overshoots": replace(study("a"), overlap=800),
    }
    for reason, given in reasons.items():
        used, (verdict,) = remove_overlaps([given], ld, cohort=cohort)
        assert (used, verdict.used) == ([], False)
        assert reason in verdict.reason

    # A third of the variants were typed in little but the cohort, and at another third the cohort is far larger.
    third = np.arange(20_000) % 3
    holding = replace(study("cohort+a"), overlap="inside")
    holding = replace(holding, table=holding.table.with_columns(n=np.where(third == 0, 1010.0, 2000)))
    uneven = replace(cohort, table=cohort.table.with_columns(n=np.where(third == 1, 1990.0, 1000)))
    assert "too few of its own" in remove_overlaps([holding], ld, cohort=uneven).verdicts[0].reason


def test_a_few_hundred_variants_are_tested_by_their_contrast(world):
    ld, study, _ = world
    few = [masked(study(name), np.arange(20_000) < 800) for name in ("cohort+a", "b")]
    holding, apart = (remove_overlaps([each], ld, cohort=study("cohort")).verdicts[0] for each in few)
    assert (holding.overlap_with, apart.overlap_with) == (("cohort",), ())


def test_meta_cautions_of_overlap_but_not_of_shared_effects_and_follows_a_declaration(world):
    _, study, _ = world
    assert meta(study("b"), study("c")).cautions == ()
    assert "count twice" in meta(study("a+b"), study("a+c")).cautions[0]
    assert "could not be ruled out" in meta(study("a"), sized(study("b"), 1e7), weights="inverse-variance").cautions[0]
    declared = meta(study("a+b"), replace(study("a+c"), overlap=1000))
    assert (declared.correlation[0, 1], declared.cautions) == (pytest.approx(0.25), ())


def test_the_command_takes_a_declaration(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = simulate(Design(people=200, test_people=20, variants=100, causal=2, studies=(StudyDesign(people=5000),)))
    write_bed(data.cohort.genotypes, "cohort")
    data.cohort.genotypes.people.select("IID", y=data.cohort.phenotype).write_csv("y.csv")
    write_ssf(data.studies[0], "study.tsv")
    sources = "--genotypes cohort --pheno y.csv --sumstats study.tsv,overlap=inside"
    betahat(*f"fit {sources} --model igess --threads 1 --out f".split())
    assert json.loads((tmp_path / "f/summary.json").read_text())["studies"][0]["overlap"] == pytest.approx(0.2)


def test_related_mice_are_found_inside_a_mixed_model_study(shared):
    """Their LD reaches so far that shrinkage takes most of it away, which could pass for genomic control."""
    mice = read_cohort(
        read_genotypes(shared / "mouse_hs/mouse_hs1940"), shared / "mouse_hs/phenotypes.tsv", pheno_name="CD8"
    )
    study = read_study(shared / "mouse_hs/gemma_lmm_CD8.assoc.txt.gz", n=1410)
    (verdict,) = prepare_inputs(mice.take_people(slice(350)), [study], None, igess=False, workers=Workers(1)).verdicts
    assert verdict.overlap_with == ("cohort",)


def test_only_the_bone_density_studies_of_the_same_people_overlap(shared):
    ld = build_ld(read_genotypes(shared / "1kg_eur503/chr22"))
    names = ("measured_n40k", "predicted_n40k", "predicted_n368k")
    studies = [align(read_study(shared / f"sumstats/head_bmd_{name}_chr22.txt.gz"), ld.variants) for name in names]
    assert [pair.found for pair in estimate_overlaps(studies, ld)] == [True, False, False]


def test_strong_shared_signals_in_p_values_are_not_overlap(shared):
    genotypes = read_genotypes(shared / "igess_reference/cohort")
    studies = [align(read_study(shared / f"igess_reference/study{i}.tsv"), genotypes.variants) for i in (1, 2, 3)]
    assert [(pair.c is None, pair.found) for pair in estimate_overlaps(studies, genotypes)] == [(False, False)] * 3
