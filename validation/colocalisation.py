"""Colocalisation of an eQTL and a GWAS: agreement with coloc for one signal, and calibration for several.

A replicate draws a GWAS of 30,000, an eQTL study of 400 and a panel of 500 from the coalescent pool. Each of its 40
regions has traits of its own. A GWAS signal has an expected z of 5 to 12, and an eQTL one of 4 to 10. Half the eQTL's
distinct causal variants are in LD with one of the GWAS's, at r² from 0.3 to 0.9, except in the part `scattered`.

one: Regions with one signal, beside coloc. several: Regions with up to three. scattered: The same, placed at random.
"""

import sys
from dataclasses import replace

import numpy as np
import polars as pl
from coalescent import REGION_SNPS, REGIONS, compact, pool, run_study, split_people
from scipy.special import logsumexp, softmax
from scoring import Results, arguments

import betahat
from betahat.analyses.multitrait.colocalisation import HYPOTHESES
from betahat.analyses.simulate import phenotypes

SIZES = {"gwas": 30_000, "eqtl": 400}
Z_RANGES = {"gwas": (5, 12), "eqtl": (4, 10)}
PANEL = 500
CALLED = 0.9


def causal_variants(r_squared, most, clustered, rng):
    """Draw each trait's causal variants in one region. A GWAS variant is shared with probability 0.4."""
    gwas = rng.choice(REGION_SNPS, rng.integers(1, most + 1), replace=False)
    eqtl = []
    for variant in gwas:
        in_ld = np.flatnonzero((r_squared[variant] > 0.3) & (r_squared[variant] < 0.9))
        kind = rng.choice(["shared", "in LD", "anywhere", "none"], p=[0.4, 0.2, 0.2, 0.2])
        if kind == "shared":
            eqtl.append(variant)
        elif kind != "none":
            eqtl.append(rng.choice(in_ld if kind == "in LD" and clustered and len(in_ld) else REGION_SNPS))
    return {"gwas": gwas, "eqtl": np.unique(eqtl).astype(int)}


def regional_study(name, people, causal, rng):
    """The study of a trait that only these variants affect."""
    z = rng.uniform(*Z_RANGES[name], len(causal)) * rng.choice([-1, 1], len(causal))
    beta = np.zeros(REGION_SNPS)
    beta[causal] = z / np.sqrt(SIZES[name] * people.moments.variance[causal])
    return run_study(name, people, phenotypes.genetic_values(people, beta) + rng.standard_normal(SIZES[name]))


def coloc(studies):
    """H0 to H4 of Giambartolomei et al. (2014), with their default priors."""
    log_factors = []
    for study in studies:
        z, n, frequency = (study.table[column].to_numpy() for column in ("z", "n", "frequency"))
        shrinkage = 0.15**2 / (0.15**2 + 1 / (2 * n * frequency * (1 - frequency)))
        log_factors.append((np.log1p(-shrinkage) + shrinkage * z**2) / 2)
    first, second = log_factors
    pairs = first[:, None] + second
    sums = [0, logsumexp(first), logsumexp(second), logsumexp(pairs[~np.eye(len(first), dtype=bool)])]
    return softmax(np.array([*sums, logsumexp(first + second)]) + np.log([1, 1e-4, 1e-4, 1e-8, 1e-5]))


def replicate(seed, most, clustered):
    """Return a row for each region, and one for each GWAS signal whose credible set holds a causal variant."""
    rng = np.random.default_rng([seed, most])
    *groups, panel = split_people(pool(), [*SIZES.values(), PANEL], rng)
    panel = compact(panel)
    causal, by_region = [], []
    for region in range(REGIONS):
        span = np.arange(REGION_SNPS) + region * REGION_SNPS
        ld = betahat.build_ld(panel.take_variants(span), shrink=0, blocks=whole(panel.variants[span]))
        causal.append(causal_variants(ld.correlation(0) ** 2, most, clustered, rng))
        people = (group.take_variants(span) for group in groups)
        by_region.append([regional_study(*each, causal[-1][each[0]], rng) for each in zip(SIZES, people, strict=True)])
    studies = [
        replace(parts[0], table=pl.concat(part.table for part in parts)) for parts in zip(*by_region, strict=True)
    ]
    result = betahat.fit_traits(*studies, ld=panel, colocalise=True, seed=seed, workers=betahat.Workers(1))

    ids = panel.variants["id"].to_numpy().reshape(REGIONS, -1)
    of_gwas, of_eqtl = ({id for row, each in zip(ids, causal, strict=True) for id in row[each[name]]} for name in SIZES)
    regions = result.hypotheses.with_columns(
        truth=np.array([len(np.intersect1d(*each.values())) > 0 for each in causal]),
        coloc=np.array([coloc(pair)[HYPOTHESES.index("shared")] for pair in by_region]),
    )
    members = [set(each.split(",")) & of_gwas for each in result.fits["gwas"].loci["credible_set"]]
    signals = result.colocalisation.filter(trait="gwas").with_columns(
        truth=np.array([bool(each & of_eqtl) for each in members]), holds_one=np.array(list(map(bool, members)))
    )
    return regions, signals.filter("holds_one")


def whole(variants):
    """One block that covers these variants."""
    return variants.select(pl.first("chrom"), start=pl.min("pos"), end=pl.max("pos"))


def calibration(label, table, column="shared"):
    """Print the calibration of a probability, and return by how much its calls are too sure on average."""
    probability, truth = table[column].to_numpy(), table["truth"].to_numpy()
    brier = np.mean((probability - truth) ** 2)
    print(f"  {label}: {len(truth)}, of which {truth.sum()} shared; Brier score {brier:.3f}")
    bins = np.digitize(probability, [0.1, 0.5, CALLED])
    for inside in (bins == number for number in np.unique(bins)):
        print(f"    {inside.sum():4} with mean {probability[inside].mean():.3f}: {truth[inside].sum()} are shared")
    return (probability - truth)[probability >= CALLED].mean()


def main():
    parts = {"one": (1, True), "several": (3, True), "scattered": (3, False)}
    given = arguments(__doc__, 4, list(parts))
    results = Results()
    for part in given.parts:
        tables = [replicate(seed, *parts[part]) for seed in range(given.first, given.first + given.seeds)]
        regions, signals = map(pl.concat, zip(*tables, strict=True))
        print(part)
        calibration("regions", regions)
        calibration("regions by coloc", regions, "coloc")
        if part == "one":
            difference = (regions["shared"] - regions["coloc"]).abs().mean()
            results.check("One signal: mean difference of H4 from coloc's", difference, most=0.05)
        else:
            excess = calibration("signals", signals)
            results.check(f"{part}: calls' mean probability, less the share that are right", excess, -0.03, 0.03)
    sys.exit(results.missed > 0)


if __name__ == "__main__":
    main()
