"""Accuracy from summary statistics, against that in the study's own people."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from cohorts import betahat as command
from cohorts import table

import betahat
from betahat import Genotypes, InputError
from betahat.analyses.evaluate.score_variance import score_variance
from betahat.analyses.simulate.phenotypes import study_of, z_scores
from betahat.data.study import with_z
from betahat.stats.liability import liability_r2

ONE = betahat.Workers(1)


def evaluate(*given, **options):
    return betahat.evaluate(*given, workers=ONE, **options)


def linked(rng, people, variants, correlation=0.8):
    """Allele counts whose LD decays along the chromosome."""
    latent = rng.standard_normal((variants, people), np.float32)
    for row in range(1, variants):
        latent[row] = correlation * latent[row - 1] + np.sqrt(1 - correlation**2) * latent[row]
    return np.digitize(latent.T, [-0.2, 1.1]).astype(np.int8)


def placed(copies, spacing):
    genotypes = Genotypes.from_array(copies)
    return replace(genotypes, variants=genotypes.variants.with_columns(pl.col("pos") * spacing))


@pytest.fixture(scope="module")
def world():
    rng = np.random.default_rng(0)
    copies = linked(rng, 7000, 1000)
    genetic = copies @ (rng.normal(size=1000) * (rng.random(1000) < 0.05))
    trait = 3 * (0.5 * genetic / genetic.std() + rng.normal(size=7000))
    everyone = placed(copies, 20_000)
    parts = slice(3000), slice(3000, 6000), slice(6000, 6500), slice(6500, 7000)
    trained, tested, own, other = (everyone.take_people(part) for part in parts)
    training, test = (
        study_of(name, people, z_scores(people, trait[part]), 3000, trait[part].std())
        for name, people, part in zip(("training", "test"), (trained, tested), parts, strict=False)
    )
    fit = betahat.fit(training, ld=own, inference="vb", workers=ONE)
    return SimpleNamespace(
        fit=fit, training=training, test=test, tested=tested, trait=trait[parts[1]], own=own, other=other, all=everyone
    )


def test_the_figures_are_those_of_the_same_people(world):
    scores = betahat.score(world.tested, world.fit, workers=ONE).by_name()
    in_people = evaluate(scores, world.trait)
    exact = betahat.LD.from_matrix(
        np.corrcoef(world.tested.to_array().T), 3000, world.test.table.drop("z", "se", "n", "log_p")
    )
    for ld, tolerance in (exact, 0.002), (world.tested, 0.06), (world.other, 0.15):
        result = evaluate(world.fit, world.test, ld=ld)
        assert result.metric("r2").mean == pytest.approx(in_people.metric("r2_gain").mean, rel=tolerance)
        assert result.metric("r") == pytest.approx(in_people.metric("r"), rel=max(tolerance, 0.04))
        slope = result.metric("calibration_slope").mean
        assert slope == pytest.approx(in_people.metric("calibration_slope").mean, rel=max(tolerance, 0.03))
        assert not result.cautions


def test_alleles_and_order_do_not_matter(world):
    swapped = world.fit.variants.select(
        "id", "chrom", "pos", effect_allele="other_allele", other_allele="effect_allele", beta=-pl.col("beta")
    )
    expected = evaluate(world.fit, world.test, ld=world.other).metric("r")
    backwards = world.other.take_variants(np.arange(1000)[::-1])
    assert evaluate(world.test, swapped.reverse(), ld=backwards).metric("r") == pytest.approx(expected)
    reversed_score = evaluate(swapped.with_columns(-pl.col("beta")), world.test, ld=world.other)
    assert "negatively correlated" in reversed_score.cautions[0]


@pytest.mark.parametrize(("correlation", "spacing"), [(0.8, 100_000), (0.99, 500_000)])
def test_no_ld_is_lost_between_windows(correlation, spacing):
    copies = linked(np.random.default_rng(1), 2000, 200, correlation)
    found = score_variance(np.ones(200), placed(copies, spacing), ONE)
    assert found.variance == pytest.approx(np.corrcoef(copies.T).sum(), rel=0.1)


def test_the_fits_own_panel_is_noticed(world):
    for ld in world.own, betahat.build_ld(world.own, workers=ONE):
        (caution,) = evaluate(world.fit, world.test, ld=ld).cautions
        assert "The LD is the panel that score was fitted with" in caution
    (caution,) = evaluate(world.fit, world.test, ld=world.all.take_people(slice(6000, 6650))).cautions
    assert "shares people" in caution


def test_the_training_study_is_noticed_in_any_weights(world):
    effects = world.training.table.with_columns(beta=pl.col("z") * pl.col("se"))
    thresholded = effects.filter(pl.col("z").abs() > 2).select("id", "effect_allele", "other_allele", "beta")
    (caution, *_) = evaluate(world.fit, replace(world.training, name="renamed"), ld=world.other).cautions
    assert "was trained on renamed" in caution
    weak = study_of("weak", world.tested, z_scores(world.tested, np.random.default_rng(2).normal(size=3000)), 3000)
    overfitted = betahat.fit(weak, ld=world.own, inference="vb", workers=ONE)
    (caution, *_) = evaluate(overfitted, replace(weak, name="renamed"), ld=world.other).cautions
    assert "was trained on renamed" in caution
    for weights in effects.select(thresholded.columns), thresholded:
        assert "was trained on training" in evaluate(weights, world.training, ld=world.other).cautions[0]
        assert not evaluate(weights, world.test, ld=world.other).cautions
    (caution,) = evaluate(world.fit, replace(world.test, name="training"), ld=world.other).cautions
    assert "fitted to a study named training" in caution
    controlled = with_z(world.test, world.test.table["z"].to_numpy() / 1.5)
    assert not evaluate(world.fit, controlled, ld=world.other).cautions


def test_a_case_control_study_has_a_liability_r2(world):
    result = evaluate(world.fit, replace(world.test, effective_n=True), ld=world.other, prevalence=0.01)
    assert result.metric("liability_r2").mean == pytest.approx(liability_r2(result.metric("r2").mean, 0.01, 0.5))


def test_what_cannot_be_tested_is_refused(world):
    fit, test, ld = world.fit, world.test, world.other
    dominant = fit.variants.select("id", "effect_allele", "other_allele", "beta", dominance=0.1)
    for message, given, options in [
        ("needs LD", (fit, test), {}),
        ("no directions", (fit, replace(test, signed=False)), {"ld": ld}),
        ("75% is needed", (fit, replace(test, table=test.table[:100])), {"ld": ld}),
        ("not additive", (dominant, test), {"ld": ld}),
        ("cases and controls", (fit, test), {"ld": ld, "prevalence": 0.1}),
        ("are for people", (fit, test), {"ld": ld, "group": ["a"]}),
        ("in a Study", (world.trait, world.trait), {"ld": ld}),
        ("sample size or the LD", (fit, replace(test, table=test.table.with_columns(n=30.0))), {"ld": ld}),
    ]:
        with pytest.raises(InputError, match=message):
            evaluate(*given, **options)


def test_the_command(world, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    betahat.write_weights(world.fit.variants, "weights.txt")
    betahat.write_bed(world.own, "panel")
    world.test.table.drop("log_p").write_csv("test.tsv", separator="\t")
    given = "evaluate", "--weights", "weights.txt", "--sumstats", "test.tsv", "--threads", 1
    expected = evaluate(world.fit, world.test, ld=world.own).metrics["estimate"]
    for option in "--ld", "--genotypes":
        assert "Warning: The LD is the panel" in command(*given, option, "panel", "--out", "out", "--overwrite")
        np.testing.assert_allclose(table("out/metrics.tsv")["estimate"], expected, rtol=1e-4)
    assert command("plot", "--result", "out", "--list").split() == ["accuracy"]
    assert "give the study's LD once" in command(*given, "--out", "other", status=2)
