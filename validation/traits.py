"""Several traits, fitted together and one by one.

    python validation/traits.py [--replicates 4] [--inference mcmc|vb] [overlapping] [unequal]

overlapping: Each trait is measured in 8,000 of 12,000 people, at 8,000 SNPs, with heritability 0.15 from 80 causal
SNPs. Their environments are correlated 0.5. The LD comes from 500 other people.

    related      50 causal SNPs are common to the traits, with effects correlated 0.8; 30 are each trait's own
    independent  each trait has its own causal SNPs

Related traits must be predicted better together. Independent ones must lose next to nothing, and show no sharing.

unequal: The realistic genome's polygenic trait beside its height-like one, on the array. Neither may lose heritability
or accuracy to the other.
"""

import argparse
import sys
from dataclasses import replace
from itertools import combinations

import numpy as np
import polars as pl
import realistic
from coalescent import REGION_SNPS, REGIONS, compact, draw_effects, pool, run_study, split_people

import betahat
from betahat.analyses.multitrait.results import AFFECTED
from betahat.analyses.simulate import phenotypes

TRAITS = 4
CAUSAL = 80
"""The number of causal SNPs of each trait."""
HERITABILITY = 0.15
MEASURED = 8_000
"""The number of samples in which each trait is measured."""
COMMON = {"related": 50, "independent": 0}
"""In each scenario, the number of causal SNPs that all the traits have."""


def effects(population, common, rng):
    order = rng.permutation(population.shape[1])
    factor = draw_effects(population, order[:common], 1.0, rng)
    found = []
    for own in np.split(order[common : common + TRAITS * (CAUSAL - common)], TRAITS):
        shared = np.sqrt(0.8) * factor + np.sqrt(0.2) * draw_effects(population, order[:common], 1.0, rng)
        beta = np.sqrt(common) * shared + np.sqrt(len(own)) * draw_effects(population, own, 1.0, rng)
        found.append(phenotypes.scale_effects(population, beta, HERITABILITY))
    return np.array(found)


def simulate(seed, scenario):
    """The studies, LD, test people, true effects and true error correlation."""
    rng = np.random.default_rng(seed)
    regions = np.sort(rng.choice(REGIONS, 20, replace=False))
    population = pool().take_variants((REGION_SNPS * regions[:, None] + np.arange(REGION_SNPS)).ravel())
    studied, panel, test = split_people(population, [12_000, 500, 5_000], rng)
    beta = effects(population, COMMON[scenario], rng)
    people = studied.shape[0]
    noise = np.sqrt(0.5 * (1 - HERITABILITY)) * (rng.standard_normal((TRAITS, people)) + rng.standard_normal(people))
    values = noise + [phenotypes.genetic_values(studied, row) for row in beta]
    measured = np.array([rng.permutation(people) < MEASURED for _ in range(TRAITS)])
    studies = [
        run_study(f"trait{t + 1}", studied.take_people(measured[t]), values[t, measured[t]]) for t in range(TRAITS)
    ]
    return studies, betahat.build_ld(compact(panel)), test, beta, np.corrcoef(values * measured)


def claims(result, ld, beta):
    """Count the claims that a locus affects a trait, and the false ones: no SNP in LD with its lead has an effect."""
    made = false = 0
    for locus in result.loci.to_dicts():
        lead = ld.variants["id"].index_of(locus["lead"])
        block = np.searchsorted(ld.bounds, lead, "right") - 1
        linked = np.abs(ld.correlation(block)[lead - ld.bounds[block]]) > 0.5
        said = np.array([locus[f"probability_{name}"] >= AFFECTED for name in result.fits])
        made += said.sum()
        affected = beta[:, ld.span(block)][:, linked].any(axis=1)
        false += (said & ~affected).sum()
    return made, false


def replicate(seed, scenario, inference):
    studies, ld, test, beta, errors = simulate(seed, scenario)
    together = betahat.fit_traits(*studies, ld=ld, inference=inference, seed=seed)
    apart = [betahat.fit(studies=[study], ld=ld, inference=inference, seed=seed) for study in studies]
    truth = np.array([phenotypes.genetic_values(test, row) for row in beta])

    def accuracy(fits):
        scores = (phenotypes.genetic_values(test, fit.variants["beta"].to_numpy()) for fit in fits)
        return np.mean([np.corrcoef(score, value)[0, 1] ** 2 for score, value in zip(scores, truth, strict=True)])

    pairs = tuple(zip(*combinations(range(TRAITS), 2), strict=True))
    found = together.correlations
    actual = np.corrcoef(truth)[pairs]
    made, false = claims(together, ld, beta)
    return {
        "scenario": scenario,
        "apart": accuracy(apart),
        "together": accuracy(together.fits.values()),
        "heritability": together.traits["heritability"].mean(),
        "true_rg": actual.mean(),
        "rg": found["correlation"].mean(),
        "covered": np.mean((found["low"].to_numpy() <= actual) & (actual <= found["high"].to_numpy())),
        "true_c": errors[pairs].mean(),
        "c": found["error_correlation"].mean(),
        "claims": made,
        "false": false,
        "sweeps": together.fits["trait1"].iterations,
    }


def unequal(replicates, inference):
    rows = []
    for seed in range(replicates):
        data = {trait: realistic.replicate(trait, seed) for trait in ("height-like", "polygenic")}
        studies = [replace(each.study, name=trait) for trait, each in data.items()]
        settings = {"ld": betahat.build_ld(data["polygenic"].panel), "inference": inference, "seed": seed}
        together = betahat.fit_traits(*studies, **settings).fits
        for study, (trait, truth) in zip(studies, data.items(), strict=True):
            row = {"trait": trait, "converged": together[trait].converged}
            for name, fit in ("apart", betahat.fit(study, **settings)), ("together", together[trait]):
                beta = realistic.array().variants.join(fit.variants, on="id", how="left", maintain_order="left")["beta"]
                row |= {f"h2_{name}": fit.heritability.mean, name: truth.share(beta.fill_null(0).to_numpy())}
            rows.append(row)
    means = pl.DataFrame(rows).group_by("trait", maintain_order=True).mean()
    print(means)
    return {
        "heritabilities are within 10% of those apart": (means["h2_together"] / means["h2_apart"] - 1).abs().max()
        < 0.1,
        "unequal traits lose under 2%": (means["together"] > 0.98 * means["apart"]).all(),
    }


def overlapping(replicates, inference):
    rows = [replicate(seed, scenario, inference) for scenario in COMMON for seed in range(replicates)]
    means = pl.DataFrame(rows).group_by("scenario", maintain_order=True).mean()
    print(means)
    related, independent = means.to_dicts()
    checks = {
        "related traits are predicted better together": related["together"] > 1.02 * related["apart"],
        "independent traits lose under 1%": independent["together"] > 0.99 * independent["apart"],
        "genetic correlations are within 0.05 on average": (means["rg"] - means["true_rg"]).abs().max() < 0.05,
    }
    if inference == "mcmc":
        checks["at most 5% of claims that a locus affects a trait are false"] = (
            means["false"] <= 0.05 * means["claims"]
        ).all()
        checks["at least 85% of the correlations' intervals cover"] = means["covered"].mean() >= 0.85
    return checks


def main():
    parts = {part.__name__: part for part in (overlapping, unequal)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--replicates", type=int, default=4)
    parser.add_argument("--inference", choices=("mcmc", "vb"), default="mcmc")
    parser.add_argument("parts", nargs="*", default=list(parts))
    given = parser.parse_args()
    pl.Config(tbl_cols=-1, tbl_width_chars=200, float_precision=4)
    checks = {}
    for name in given.parts:
        checks |= parts[name](given.replicates, given.inference)
    for name, passed in checks.items():
        print("pass" if passed else "FAIL", name)
    return not all(checks.values())


if __name__ == "__main__":
    sys.exit(main())
