"""Traits that are far from normal, on variants that are mostly rare: no false locus, and the true ones survive.

Each replicate has 1,200 people and 2,000 variants with frequencies from 0.0005 to 0.5, even on a log scale. Traits with
no effects are fitted by MCMC in the part "sampled", and by the other methods in "quick". The part "planted" adds eight
effects, and compares each trait with the clean one: the same effects, normal noise of the same variance, and no errors.
"""

import sys
from functools import partial

import numpy as np
import polars as pl
from scipy import stats
from scoring import Results, arguments

import betahat

PEOPLE = 1200
VARIANTS = 2000
CAUSAL = 8
HERITABILITY = 0.35

NOISE = {
    "normal": stats.norm(),
    "log-normal": stats.lognorm(1),
    "t with 3 df": stats.t(3),
    "mostly zero": stats.poisson(0.05),
}
ERRORS = {"one typo": 1, "2% errors": 24}
CASE_SHARES = {"1% cases": 0.01, "5% cases": 0.05}
PROBIT = betahat.FitOptions(link="probit")


def genotypes_of(rng):
    frequency = np.exp(rng.uniform(np.log(0.0005), np.log(0.5), VARIANTS))
    rows = np.arange(VARIANTS)
    variants = {"id": [f"snp{row}" for row in rows], "chrom": 1 + rows // 500, "pos": 10_000 * (1 + rows % 500)}
    variants = pl.DataFrame(variants).with_columns(effect_allele=pl.lit("A"), other_allele=pl.lit("G"))
    return betahat.Genotypes.from_array(rng.binomial(2, frequency, (PEOPLE, VARIANTS)), variants)


def measured_traits(genetic, rng):
    """Yield each kind of quantitative trait. All take their noise from the same quantiles."""
    quantiles = rng.random(PEOPLE)
    traits = {kind: genetic + (noise.ppf(quantiles) - noise.mean()) / noise.std() for kind, noise in NOISE.items()}
    yield from traits.items()
    for kind, count in ERRORS.items():
        yield kind, np.where(np.arange(PEOPLE) < count, rng.uniform(50, 1000, PEOPLE), traits["normal"])


def null_traits(rng):
    yield from measured_traits(0.0, rng)
    yield "Cauchy", rng.standard_cauchy(PEOPLE)
    for kind, share in CASE_SHARES.items():
        yield kind, rng.permutation(PEOPLE) < share * PEOPLE


def findings(fit):
    return {"false": len(fit.loci), "h2": fit.heritability.mean, "h2_low": fit.heritability.low}


def sampled(cohort, study, seed):
    yield "mcmc", findings(betahat.fit(cohort, seed=seed))
    yield "joint", findings(betahat.fit(cohort, study, seed=seed))
    if cohort.binary:
        yield "probit", findings(betahat.fit(cohort, options=PROBIT, seed=seed))


def quick(cohort, study, seed):
    yield "vb", findings(betahat.fit(cohort, inference="vb", seed=seed))
    yield "igess", findings(betahat.fit(cohort, study, model="igess"))
    yield "cojo", {"false": len(betahat.cojo(cohort).signals)}
    yield "region", {"false": (betahat.region(cohort).table["log10_bf"] > 4).sum()}


def measure_null(methods, results, seed):
    rng = np.random.default_rng([0, seed])
    genotypes = genotypes_of(rng)
    z = rng.standard_normal(VARIANTS)
    study = betahat.Study.from_frame(genotypes.variants.with_columns(z=z, n=20_000), "study")
    for kind, trait in null_traits(rng):
        for method, row in methods(betahat.Cohort.of(genotypes, trait), study, seed):
            results.add(kind, method, seed, row)


def measure_planted(results, seed):
    rng = np.random.default_rng([1, seed])
    genotypes = genotypes_of(rng)
    causal = genotypes.take_variants(rng.choice(np.flatnonzero(genotypes.moments.mean > 0.02), CAUSAL, replace=False))
    effects = rng.standard_normal(CAUSAL)
    effects *= np.sqrt(HERITABILITY / (1 - HERITABILITY) / (effects @ effects))
    per_allele = causal.variants.select("id", truth=effects / np.sqrt(causal.moments.variance))
    clean = set()
    for kind, trait in measured_traits(causal.combine(causal.standardised, effects), rng):
        fit = betahat.fit(betahat.Cohort.of(genotypes, trait), seed=seed)
        leads = set(fit.loci["lead"])
        true = leads & set(per_allele["id"])
        clean = true if kind == "normal" else clean
        both = per_allele.join(fit.variants, on="id").filter(pl.col("id").is_in(true))
        row = {"clean": len(clean), "kept": len(true & clean), "false": len(leads - true)}
        row["slope"] = both["beta"].dot(both["truth"]) / (both["truth"] ** 2).sum()
        results.add(kind, "planted", seed, row)


def main():
    parts = {"sampled": partial(measure_null, sampled), "quick": partial(measure_null, quick)}
    parts["planted"] = measure_planted
    given = arguments(__doc__, 20, tuple(parts))
    results = Results()
    for seed in range(given.first, given.first + given.seeds):
        for part in given.parts:
            parts[part](results, seed)
    results.show()
    rows = pl.DataFrame(results.rows, infer_schema_length=None)
    for (method,), of_method in rows.remove(method="planted").group_by("method", maintain_order=True):
        results.check(f"{method}: null traits with a locus", (of_method["false"] > 0).mean(), most=0.05)
        if method in ("mcmc", "joint", "probit"):
            results.check(f"{method}: null intervals that reach 0.02", (of_method["h2_low"] < 0.02).mean(), 0.9)
    for (kind,), of_kind in rows.filter(method="planted").group_by("data", maintain_order=True):
        results.check(f"{kind}: the clean trait's loci found", of_kind["kept"].sum() / of_kind["clean"].sum(), 0.9)
        results.check(f"{kind}: false loci per trait", of_kind["false"].mean(), most=0.25)
        results.check(f"{kind}: estimated over true effects", of_kind["slope"].mean(), 0.9, 1.1)
    sys.exit(results.missed > 0)


if __name__ == "__main__":
    main()
