"""The two ways of computing a cohort's polygenic background, compared at a size where the default samples it.

"unrelated" has the polygenic trait on two repeats of the realistic genome's array. "families" has 100 families of full
siblings, as in livestock. Its trait has five loci, and a small effect at every variant of the odd chromosomes.
"""

import sys
import time
from unittest.mock import patch

import numpy as np
import polars as pl
import realistic
from scoring import Results, arguments

import betahat
from betahat.data.variants import numbered_variants
from betahat.model.evidence import kinship

PEOPLE = 8000
NEW_PEOPLE = 1000
HERITABILITY = 0.4
FAMILIES = 100
CHROMOSOMES = 10
SNPS = 2000
"""The variants on each chromosome, which is 1 Morgan long."""
LOCI = 5
LIMITS = {"sampled": kinship.MOST_PEOPLE, "integrated": PEOPLE}


def unrelated(seed):
    """Return the cohort, the share that some effects reach, and which variants can have no effect."""
    data = realistic.repeated(2, seed, PEOPLE, HERITABILITY)
    return data.cohort, data.share, np.zeros(data.cohort.genotypes.shape[1], bool)


def _chromosome(family, rng):
    parents = rng.random((2, FAMILIES, 2, SNPS)) < rng.uniform(0.05, 0.5, SNPS)
    crossovers = rng.random((2, len(family), SNPS), np.float32) < 1 / SNPS
    crossovers[..., 0] = rng.random((2, len(family))) < 0.5
    from_second = np.logical_xor.accumulate(crossovers, axis=2)
    return np.where(from_second, parents[:, family, 1], parents[:, family, 0]).sum(axis=0, dtype=np.int8)


def families(seed):
    rng = np.random.default_rng(seed)
    family = np.arange(PEOPLE + NEW_PEOPLE) % FAMILIES
    counts = np.hstack([_chromosome(family, rng) for _ in range(CHROMOSOMES)])
    chromosome = np.repeat(np.arange(CHROMOSOMES) + 1, SNPS)
    is_null = chromosome % 2 == 0
    beta = rng.standard_normal(len(chromosome)) * ~is_null
    beta[rng.choice(np.flatnonzero(~is_null), LOCI, replace=False)] = 20
    genetic = counts @ beta.astype(np.float32)
    trait = genetic / genetic.std() + rng.standard_normal(len(genetic)) * np.sqrt(1 / HERITABILITY - 1)
    variants = numbered_variants(len(beta)).with_columns(
        chrom=pl.Series(chromosome).cast(pl.String), pos=50_000 * pl.col("pos")
    )
    cohort = betahat.Cohort.of(betahat.Genotypes.from_array(counts[:PEOPLE], variants), trait[:PEOPLE])
    return cohort, lambda effects: np.corrcoef(counts[PEOPLE:] @ effects, genetic[PEOPLE:])[0, 1] ** 2, is_null


def compare(results, make, seed):
    cohort, share, is_null = make(seed)
    ids = cohort.genotypes.variants.select("id", is_null=pl.Series(is_null))
    for way, limit in LIMITS.items():
        start = time.process_time()
        with patch.object(kinship, "MOST_PEOPLE", limit):
            fit = betahat.fit(cohort, seed=seed, workers=betahat.Workers(1))
        seconds = time.process_time() - start
        found = ids.join(fit.variants, on="id", how="left", maintain_order="left").fill_null(0)
        row = {"share": share(found["beta"].to_numpy()), "h2": fit.heritability.mean, "loci": len(fit.loci)}
        row["on_null"] = fit.loci.join(ids, left_on="lead", right_on="id")["is_null"].sum()
        row |= {"converged": fit.converged, "sweeps": fit.iterations, "seconds": seconds}
        results.add(make.__name__, way, seed, row)


def main():
    parts = {part.__name__: part for part in (unrelated, families)}
    given, results = arguments(__doc__, 3, tuple(parts)), Results()
    for name in given.parts:
        for seed in range(given.first, given.first + given.seeds):
            compare(results, parts[name], seed)
    results.show()
    for name in given.parts:
        sampled = results.of(name, "sampled")
        ratio = results.ratio("share", (name, "sampled"), (name, "integrated"))
        results.check(f"{name}: share, sampled over integrated", ratio, 0.99)
        results.check(f"{name}: loci on chromosomes with no effect", sampled["on_null"].sum(), most=0)
        results.check(f"{name}: fits that converge", sampled["converged"].mean(), 1)
    sys.exit(results.missed > 0)


if __name__ == "__main__":
    main()
