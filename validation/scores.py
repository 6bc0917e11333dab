"""Scores across ancestries, and the coverage of personal intervals.

- ancestry: 1000 Genomes is split at random into a panel and new samples. The scores have random weights, weights that
  follow the difference between Africa and Europe, and UK Biobank's effects on height on chromosome 22. A continent has
  under 200 samples in each half, so one split's mean z has a standard error of 0.10 to 0.15, and its sd one of 5 to 8%.
- study, cohort, joint: fits to the realistic genome's array, scored in new people. Any variant can be causal, and an
  interval must cover the whole genetic value. `dense` fits the study with a panel of every variant.

The trait `typed` has all its causal variants on the array, which a fit cannot know, so its intervals are too wide. It
is shown and not checked. `width` is the intervals' standard deviation over the root mean square of the errors. A fit
stops after 1,000 sweeps, by which time its scores have long settled.
"""

import sys
from itertools import product

import numpy as np
import polars as pl
import realistic
from coalescent import compact, run_study
from realistic import DATA, TRAITS, array, population, sites
from scipy import stats
from scoring import Results, arguments

import betahat
from betahat.analyses.simulate.phenotypes import genetic_values, scale_effects
from betahat.formats.panel import read_groups

ONE = betahat.Workers(1)
SPLITS_PER_SEED = 10
NEW = slice(-2000, None)
PANEL = slice(realistic.STUDY + realistic.COHORT, realistic.STUDY + realistic.COHORT + realistic.PANEL)
SHORT = betahat.FitOptions(max_iterations=1000)


def ancestry(results, seeds):
    everyone = betahat.read_genotypes(DATA / "1kg_global_thinned/thinned")
    continent = read_groups(DATA / "annotation/1kg_phase3_samples.panel", everyone)
    europe, africa = (
        everyone.take_people(continent.eq_missing(name).to_numpy()).moments.mean for name in ("EUR", "AFR")
    )
    height = betahat.read_weights(DATA / "sumstats/height_ukb_chr22.fastGWA.gz", name="height")
    rows = []
    for split in range(SPLITS_PER_SEED * seeds.start, SPLITS_PER_SEED * seeds.stop):
        rng = np.random.default_rng(split)
        random = rng.normal(size=len(europe))
        scores = [
            betahat.Weights.of(everyone.variants.with_columns(beta=beta, frequency=europe / 2), name=name)
            for name, beta in {"random": random, "directional": random + (africa - europe) / 5}.items()
        ]
        in_panel = rng.permutation(len(continent)) % 2 == 0
        new, panel = everyone.take_people(~in_panel), everyone.take_people(in_panel)
        for method, options in {"plain": {}, "adjusted": {"reference": panel}}.items():
            table = betahat.score(new, [*scores, height], min_matched=0, workers=ONE, **options).table
            table = table.with_columns(continent=pl.concat([continent.filter(~in_panel)] * 3)).drop_nulls("continent")
            moments = table.group_by("name", "continent").agg(mean=pl.mean("z"), sd=pl.std("z"))
            rows.append(moments.with_columns(method=pl.lit(method)))
    is_within = (pl.col("mean").abs() <= 0.25) & ((pl.col("sd") - 1).abs() <= 0.15)
    table = pl.concat(rows).group_by("method", "name", "continent").agg(pl.mean("mean", "sd"), within=is_within.mean())
    with pl.Config(tbl_rows=-1):
        print(table.sort("method", "name", "continent"))
    adjusted = table.filter(method="adjusted")
    results.check("A continent's mean z, at worst", adjusted["mean"].abs().max(), most=0.25)
    results.check("The departure of its sd from 1, at worst", (adjusted["sd"] - 1).abs().max(), most=0.15)
    print(f"Within both limits in a single split: {adjusted['within'].mean():.1%}")


def typed_replicate(seed):
    """The height-like trait, with its causal variants on the array."""
    rng, (n_causal, heritability, _) = np.random.default_rng(seed), TRAITS["height-like"]
    beta = np.zeros(len(sites()))
    beta[rng.choice(sites()["on_array"].arg_true(), n_causal, replace=False)] = rng.standard_t(4, n_causal)
    beta = scale_effects(population(), beta, heritability)
    trait = genetic_values(population(), beta) + rng.normal(0, np.sqrt(1 - heritability), realistic.PEOPLE[0])
    ends = np.cumsum([realistic.STUDY, realistic.COHORT, realistic.PANEL])
    studied, cohort, panel, _ = np.split(np.arange(len(trait)), ends)
    return realistic.Replicate(
        run_study("study", array().take_people(studied), trait[studied]),
        betahat.Cohort.of(compact(array().take_people(cohort)), trait[cohort]),
        compact(array().take_people(panel)),
        beta[None],
        heritability,
    )


def coverage(fit, new, genetic):
    """The share of intervals that cover the genetic value. Both are taken about their mean in the population."""
    table = betahat.score(new, fit, workers=ONE).table
    error = genetic - table["score"].to_numpy()
    half_width = (table["score_high"] - table["score"]).to_numpy()
    sd = np.sqrt(np.mean(half_width**2)) / stats.t.ppf(0.975, fit.draws.width - 2)
    return {"covered": np.mean(np.abs(error - error.mean()) <= half_width), "width": sd / error.std()}


def intervals(results, parts, seeds):
    new = compact(array().take_people(NEW))
    for seed, trait in product(seeds, [*TRAITS, "typed"]):
        if trait == "typed" and "study" not in parts:
            continue
        data = typed_replicate(seed) if trait == "typed" else realistic.replicate(trait, seed)
        genetic = genetic_values(population(), data.effects[0])[NEW]
        for part in ["study"] if trait == "typed" else parts:
            evidence = {"cohort": [data.cohort], "joint": [data.cohort, data.study]}.get(part, [data.study])
            panel = compact(population().take_people(PANEL)) if part == "dense" else data.panel
            fit = betahat.fit(evidence, ld=None if part in ("cohort", "joint") else panel, options=SHORT, workers=ONE)
            results.add(trait, part, seed, coverage(fit, new, genetic))
            print(results.rows[-1], flush=True)
    results.show()
    for part in parts:
        covered = pl.DataFrame(results.rows).filter(pl.col("data") != "typed", method=part)["covered"].mean()
        results.check(f"{part}: intervals that cover the genetic value", covered, 0.93)


def main():
    given = arguments(__doc__, seeds=2, parts=["ancestry", "study", "cohort", "joint", "dense"])
    seeds = range(given.first, given.first + given.seeds)
    results = Results()
    if "ancestry" in given.parts:
        ancestry(results, seeds)
    if fitted := [part for part in given.parts if part != "ancestry"]:
        intervals(results, fitted, seeds)
    sys.exit(results.missed > 0)


if __name__ == "__main__":
    main()
