"""A fit's folder tells no more of any sample than its weights do, even for a small cohort and a heritable trait."""

import gzip
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import betahat
from betahat.analyses.fit.weight_draws import cohort_draws
from betahat.data.weight_draws import STEPS
from betahat.inference.draws import Background, Draw
from betahat.model.evidence.cohort import cohort_source

N, P = 150, 1500
ONE = betahat.Workers(1)


@pytest.fixture(scope="module")
def world():
    """The first N samples are fitted. `x` has everyone's genotypes, standardised by the population's frequencies."""
    rng = np.random.default_rng(0)
    frequency = rng.uniform(0.1, 0.9, P)
    sd = np.sqrt(2 * frequency * (1 - frequency))
    copies = rng.binomial(2, frequency, (2 * N, P))
    x = (copies - 2 * frequency) / sd
    trait = x[:N] @ rng.normal(0, np.sqrt(0.9 / P), P) + rng.normal(0, np.sqrt(0.1), N)
    genotypes = betahat.Genotypes.from_array(copies[:N], people=[f"secret{i}" for i in range(N)])
    cohort = betahat.Cohort.of(genotypes, trait)
    fit = betahat.fit(cohort, options=betahat.FitOptions(chains=2, max_iterations=200), workers=ONE)
    weights = fit.draws["weight"].to_numpy() * sd
    draws = fit.draws.select(STEPS).to_numpy() * (fit.draws["step"].to_numpy() * sd)[:, None]
    shift = 2 * (fit.variants["frequency"].to_numpy() - frequency) / sd
    departures = draws - weights[:, None]
    return SimpleNamespace(cohort=cohort, fit=fit, x=x, weights=weights, departures=departures, shift=shift)


def test_the_draws_hold_no_more_of_a_members_genotypes_than_of_a_strangers(world):
    """Were the draws sums of the members' genotypes, their span would hold P/N = 10 times as much of a member."""
    span = np.linalg.qr(world.departures)[0]
    held = np.square(world.x @ span).sum(axis=1) / np.square(world.x).sum(axis=1)
    assert held[:N].mean() < 1.15 * held[N:].mean()
    assert held[:N].max() < 3 * 32 / P


def test_the_draws_tell_no_more_of_a_members_trait_than_the_weights_do(world):
    """Given the genotypes, the weights give the trait away. Even with the best coefficients, the draws add little."""
    trait = world.cohort.phenotype
    by_weights = np.column_stack([np.ones(N), world.x[:N] @ world.weights])
    by_draws = np.column_stack([np.ones(N), world.x[:N] @ world.departures])

    def left(*designs):
        design = np.hstack(designs)
        residual = trait - design @ np.linalg.lstsq(design, trait)[0]
        return residual @ residual / (N - design.shape[1]) / trait.var()

    assert left(by_weights) - left(by_weights, by_draws) < 0.025


def test_a_narrow_interval_marks_a_member_less_well_than_the_weights_frequencies_do(world):
    is_member = np.arange(2 * N) < N
    by_draws = roc_auc_score(is_member, -np.square(world.x @ world.departures).mean(axis=1))
    assert by_draws < roc_auc_score(is_member, world.x @ world.shift)


def test_the_random_numbers_cannot_be_had_from_the_seed_and_a_guess_at_the_trait(world):
    def drawn(cohort):
        source = cohort_source(cohort, np.arange(0, P + 1, 100), ONE, prior_sd=np.ones(P))
        nothing = np.zeros(P, bool)
        draw = Draw(np.packbits(nothing), np.empty(0, np.float16), Background(0.5, 0.5, 0 * source.kinship.values))
        return next(cohort_draws(source, [draw], np.zeros(P), [slice(0, P)], 0, ONE))[:, 0]

    stand_ins = betahat.Genotypes.from_array(world.cohort.genotypes.to_array()[::-1])
    assert abs(np.corrcoef(drawn(world.cohort), drawn(replace(world.cohort, genotypes=stand_ins)))[0, 1]) < 0.15


def test_no_file_names_a_sample_or_has_its_trait(world, tmp_path):
    betahat.write_fit(world.fit, tmp_path / "fit")
    extremes = [f"{value:.7f}"[:-2].encode() for value in np.sort(world.cohort.phenotype)[[0, -1]]]
    for path in (tmp_path / "fit").iterdir():
        content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        assert b"secret" not in content
        assert path.suffix != ".json" or not any(value in content for value in extremes)
        assert content.count(b"\n") != N + 1 or path.suffix != ".tsv"
