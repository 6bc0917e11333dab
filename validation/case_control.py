"""Case-control traits among real relatives and populations: no locus on a chromosome that has no effect.

Liabilities are simulated on the odd chromosomes of the rice and the mice, whose files are in the folder named by
BETAHAT_DATA. They have a polygenic background, with or without a major locus. Anything on an even chromosome is false.
"""

import sys
from itertools import product

import numpy as np
import polars as pl
from realistic import DATA
from scoring import Results, arguments

import betahat

COHORTS = {"rice": ("rice44k/rice44k", 1, 3), "mice": ("mouse_hs/mouse_hs1940", 2, 2)}
"""Each cohort's files, and the steps by which its samples and its variants are thinned."""
SHARES = {"background": (0.6, 0.0), "major locus": (0.2, 0.5)}
"""The background's and the major locus's shares of the variance of liability."""
CASE_SHARE = 0.08
OPTIONS = betahat.FitOptions(chains=2, max_iterations=1000)
IS_EVEN = pl.col("chrom").cast(int) % 2 == 0


def thinned(path, sample_step, variant_step):
    genotypes = betahat.read_genotypes(DATA / path).take_people(slice(None, None, sample_step))
    return genotypes.take_variants(np.flatnonzero(genotypes.moments.variance > 0.02)[::variant_step])


def draw_cases(genotypes, shares, rng):
    """Return who is a case, and the id of the major locus."""
    is_odd = genotypes.variants.select(~IS_EVEN).to_series().to_numpy()
    major = rng.choice(np.flatnonzero(is_odd & (np.abs(genotypes.moments.mean - 0.45) < 0.25)))
    effects = np.column_stack([rng.standard_normal(len(is_odd)) * is_odd, np.arange(len(is_odd)) == major])
    parts = np.column_stack([genotypes.combine(genotypes.standardised, effects), rng.normal(size=genotypes.shape[0])])
    liability = parts / parts.std(axis=0) @ np.sqrt([*shares, 1 - sum(shares)])
    return liability > np.quantile(liability, 1 - CASE_SHARE), genotypes.variants["id"][int(major)]


def main():
    given = arguments(__doc__, 10, tuple(COHORTS))
    results = Results()
    for name in given.parts:
        genotypes = thinned(*COHORTS[name])
        for seed, (kind, shares) in product(range(given.first, given.first + given.seeds), SHARES.items()):
            cases, major = draw_cases(genotypes, shares, np.random.default_rng(seed))
            fit = betahat.fit(betahat.Cohort.of(genotypes, cases), seed=seed, options=OPTIONS)
            null_pips = fit.variants.filter(IS_EVEN)["pip"]
            row = {"probit": "liability" in fit.units, "false": len(fit.loci.filter(IS_EVEN))}
            row |= {"likely": (null_pips > 0.5).sum(), "found": major in fit.credible_sets["id"]}
            results.add(name, kind, seed, row)
    results.show()
    for (name,), rows in pl.DataFrame(results.rows).group_by("data", maintain_order=True):
        results.check(f"{name}: traits with a false locus", (rows["false"] > 0).mean(), most=0.05)
        results.check(f"{name}: null variants with a PIP above 0.5, per trait", rows["likely"].mean(), most=0.25)
    sys.exit(results.missed > 0)


if __name__ == "__main__":
    main()
