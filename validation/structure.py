"""Traits with population structure or repeated samples: no false locus, no false heritability, and true loci found.

Each replicate has a null trait and one with five planted loci of 4% of the variance each. The kinds of cohort are:

- continents: 1000 Genomes, with an environmental shift of one standard deviation in one continent.
- neighbours: the same, with the shift in one population.
- large: 6,500 simulated samples of three populations, too many for a kinship, with the shift in one.
- minority: 6,400 simulated samples, with the shift in a tenth of them that has drifted only slightly.
- repeats: simulated samples, a fifth of them repeated with their trait and with 1% of their calls redrawn.

The real genotypes are read from 1kg_global_thinned and annotation in the folder named by BETAHAT_DATA.
"""

import sys

import numpy as np
from realistic import DATA
from scoring import Results, arguments

import betahat

N_PLANTED = 5
PLANTED_VARIANCE = 0.04
NEAR_ZERO = 0.05


def thousand_genomes(level, groups, seed):
    genotypes = betahat.read_genotypes(DATA / "1kg_global_thinned/thinned")
    lines = (DATA / "annotation/1kg_phase3_samples.panel").read_text().splitlines()
    group_of = {line.split()[0]: line.split()[level] for line in lines}
    genotypes = genotypes.take_people(genotypes.people["IID"].is_in(list(group_of)).to_numpy())
    shift = np.array([group_of[name] == groups[seed % len(groups)] for name in genotypes.people["IID"]], float)
    return genotypes, shift, np.arange(len(shift))


def continents(seed, rng):
    return thousand_genomes(2, ["AFR", "EAS", "EUR"], seed)


def neighbours(seed, rng):
    return thousand_genomes(1, ["FIN", "JPT", "LWK", "TSI"], seed)


def large(seed, rng, people=6500, variants=4000, fst=0.02, shares=(1 / 3,) * 3):
    ancestral = rng.uniform(0.1, 0.9, variants)
    frequencies = rng.beta(ancestral * (1 / fst - 1), (1 - ancestral) * (1 / fst - 1), (len(shares), variants))
    population = rng.choice(len(shares), people, p=shares)
    copies = sum((rng.random((people, variants), np.float32) < frequencies[population]).view(np.int8) for _ in "12")
    return betahat.Genotypes.from_array(copies), 1.0 * (population == 0), np.arange(people)


def minority(seed, rng):
    return large(seed, rng, people=6400, variants=20_000, fst=0.0025, shares=(0.1, 0.9))


def repeats(seed, rng, people=1000, variants=2000):
    original = np.r_[:people, : people // 5]
    frequencies = rng.uniform(0.05, 0.5, variants)
    copies = rng.binomial(2, frequencies, (people, variants))[original]
    copies = np.where(rng.random(copies.shape) < 0.01, rng.binomial(2, frequencies, copies.shape), copies)
    return betahat.Genotypes.from_array(copies), np.zeros(len(original)), original


KINDS = {kind.__name__: kind for kind in (continents, neighbours, large, minority, repeats)}


def measure(genotypes, trait, planted_ids, inference):
    fit = betahat.fit(betahat.Cohort.of(genotypes, trait), inference=inference, workers=betahat.Workers(1))
    sets = fit.loci["credible_set"].str.split(",")
    n_true = sum(not planted_ids.isdisjoint(members) for members in sets)
    heritability = fit.heritability
    return {"true": n_true, "false": len(sets) - n_true, "h2": heritability.mean, "low": heritability.low}


def replicate(results, kind, seed):
    rng = np.random.default_rng(seed)
    genotypes, shift, original = KINDS[kind](seed, rng)
    planted = genotypes.take_variants(rng.choice(np.flatnonzero(genotypes.moments.variance > 0.3), N_PLANTED, False))
    genetic = planted.combine(planted.standardised, np.full(N_PLANTED, PLANTED_VARIANCE**0.5))
    noise = rng.normal(size=len(shift))[original]
    with_loci = shift + genetic + noise * (1 - N_PLANTED * PLANTED_VARIANCE) ** 0.5
    for inference in "mcmc", "vb":
        results.add(f"{kind}, null", inference, seed, measure(genotypes, shift + noise, set(), inference))
        row = measure(genotypes, with_loci, set(planted.variants["id"]), inference)
        results.add(f"{kind}, planted", inference, seed, row)


def main():
    given = arguments(__doc__, seeds=8, parts=list(KINDS))
    results = Results()
    for kind in given.parts:
        for seed in range(given.first, given.first + given.seeds):
            replicate(results, kind, seed)
    results.show()
    for kind in given.parts:
        null = results.of(f"{kind}, null", "mcmc")
        results.check(f"{kind}: null intervals that reach {NEAR_ZERO}", (null["low"] < NEAR_ZERO).mean(), 0.85)
        for inference in "mcmc", "vb":
            null, planted = (results.of(f"{kind}, {trait}", inference) for trait in ("null", "planted"))
            results.check(f"{kind}, {inference}: loci of null traits", null["false"].sum(), most=0)
            results.check(f"{kind}, {inference}: planted loci found", planted["true"].mean() / N_PLANTED, 0.9)
    sys.exit(results.missed > 0)


if __name__ == "__main__":
    main()
