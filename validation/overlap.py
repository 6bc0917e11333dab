"""How often disjoint studies are said to share people, and how well a real overlap is found. It exits 1 on a miss.

    python validation/overlap.py [REPLICATES [GENOTYPES]]    # such as chromosome 22 of the 1000 Genomes Europeans

The cohort and the studies of 4,000 are real samples of the coalescent pool. Larger studies are drawn as
z ~ N(√n Rt, R) from the whole pool's LD, and are tested with the LD of a panel of 500. With GENOTYPES, a cohort of
2,000 and studies of 40,000 are also drawn as mosaics of those people at 6,357 SNPs. That cohort is also cross-validated
with a study that holds it, which should give the R² of the study's other samples.
"""

import sys
from collections import defaultdict
from dataclasses import replace
from functools import cache, partial

import numpy as np
from coalescent import REGION_SNPS, compact, draw_effects, joint_replicate, pool, run_study, split_people
from scoring import Results

from betahat import Cohort, FitOptions, cross_validate, gwas, meta, read_genotypes
from betahat.analyses.ld.build import build_ld, usable_variants
from betahat.analyses.overlap.estimation import OverlapMeter
from betahat.analyses.simulate import phenotypes
from betahat.analyses.simulate.design import Design, StudyDesign, simulate
from betahat.analyses.simulate.populations import MosaicPopulation
from betahat.arrays import evenly
from betahat.data.harmonise.align import align
from betahat.parallel import Workers

REAL_SNPS = 6357
COHORT, STUDY = 2000, 40_000
WORKERS = Workers(1)


@cache
def pool_roots():
    """For each region, a matrix L with LL' = R."""
    roots = []
    for start in range(0, pool().shape[1], REGION_SNPS):
        values = pool().unpack(pool().standardised, slice(start, start + REGION_SNPS))
        eigenvalues, vectors = np.linalg.eigh((values @ values.T).astype(float) / pool().shape[0])
        roots.append(vectors * np.sqrt(np.maximum(eigenvalues, 0)))
    return np.array(roots)


def draw_z(beta, people, rng):
    standardised = (beta * np.sqrt(pool().moments.variance)).reshape(-1, REGION_SNPS, 1)
    whitened = np.sqrt(people) * pool_roots().mT @ standardised + rng.standard_normal(standardised.shape)
    return (pool_roots() @ whitened).ravel()


def study_of(z, people):
    return phenotypes.study_of("study", pool(), z, people)


def sampled_pairs(seed):
    """Yield (name of the case, true c, first study, second study, LD) for each scenario of the joint replicates."""
    equal = joint_replicate(seed)
    genotypes = equal.cohort.genotypes
    for scenario in ("equal", "unrelated", "correlated", "inflated", "missing", "null", "overlap"):
        data = joint_replicate(seed, scenario)
        cohort = run_study("cohort", genotypes, data.cohort.phenotype)
        first, second = (align(study, genotypes.variants) for study in data.studies)
        if scenario == "equal":
            own = build_ld(genotypes)
            panel = build_ld(data.panel)
            yield "two studies of 4,000, panel", 0, first, second, panel
        if scenario == "overlap":
            yield "cohort in study, panel", 3**-0.5, cohort, first, panel
            yield "cohort in study, genotypes", 3**-0.5, cohort, first, genotypes
            yield "cohort in study", 3**-0.5, cohort, first, own
        else:
            yield f"cohort and study, {scenario}", 0, cohort, second, own


def large_pairs(seed):
    """Yield pairs of large studies. A heritability of 0.005 gives these SNPs as much signal each as height has."""
    rng = np.random.default_rng([seed, 1])
    panel = build_ld(compact(split_people(pool(), [500], rng)[0]))
    for causal, heritability in (80, 0.2), (1600, 0.2), (1600, 0.005):
        beta = draw_effects(pool(), causal, heritability, rng)
        sizes = 400_000, 400_000, 9_000, 391_000
        z = [draw_z(beta, people, rng) for people in sizes]
        z.append(0.15 * z[2] + np.sqrt(1 - 0.15**2) * z[3])
        a, b, small, _, holding = map(study_of, z, (*sizes, 400_000))
        trait = f"{causal} causal, h2 {heritability}"
        yield f"400k and 400k, {trait}", 0, a, b, panel
        yield f"9k and 400k, {trait}", 0, small, b, panel
        yield f"9k in 400k, {trait}", 0.15, small, holding, panel


def controlled(study):
    """Apply genomic control: scale the z-scores so that their median χ² is that of the null."""
    z = study.table["z"].to_numpy()
    return phenotypes.with_z(study, z * 0.6745 / np.nanmedian(np.abs(z)))


def controlled_pairs(seed):
    """Studies of 400,000 whose signal inflates the median χ², from slightly to far more than any real study's."""
    rng = np.random.default_rng([seed, 2])
    panel = build_ld(compact(split_people(pool(), [500], rng)[0]))
    for causal, heritability in (1600, 0.0005), (1600, 0.0015), (1600, 0.005), (80, 0.005), (1600, 0.2):
        beta = draw_effects(pool(), causal, heritability, rng)
        sizes = 400_000, 400_000, 40_000, 320_000, 80_000
        z = [draw_z(beta, people, rng) for people in sizes]
        z.append(np.sqrt(0.8) * z[3] + np.sqrt(0.2) * z[4])
        a, b, small, most, _, holding = map(study_of, z, (*sizes, 400_000))
        trait = f"{causal} causal, h2 {heritability}"
        yield f"400k and 400k, both controlled, {trait}", 0, controlled(a), controlled(b), panel
        yield f"40k and 400k controlled, {trait}", 0, small, controlled(b), panel
        yield f"320k in 400k, both controlled, {trait}", 0.8**0.5, controlled(most), controlled(holding), panel


def latent_pairs(seed):
    """Yield pairs from the design of Dai et al. (2017), in which LD is weak or absent."""
    studies = (StudyDesign(), StudyDesign(people=100_000), StudyDesign(people=6000, shared_people=2000))
    for r in 0.0, 0.6:
        data = simulate(Design(ld=r, test_people=20, studies=studies), seed)
        genotypes = data.cohort.genotypes
        cohort = run_study("cohort", genotypes, data.cohort.phenotype)
        ld = build_ld(genotypes)
        yield f"r {r}: 2k and 2k", 0, cohort, data.studies[0], ld
        yield f"r {r}: 2k and 100k", 0, cohort, data.studies[1], ld
        yield f"r {r}: 2k in 6k", 3**-0.5, cohort, data.studies[2], ld


@cache
def mosaics(path, dense):
    """The cohort, a study's samples that hold it, and a study's that do not; and the cohort's LD."""
    panel = usable_variants(read_genotypes(path))
    common = np.flatnonzero(np.abs(panel.moments.mean - 1) < 0.9)
    chosen = common[:REAL_SNPS] if dense else common[evenly(len(common), REAL_SNPS)]
    everyone = MosaicPopulation(panel.take_variants(chosen)).draw(COHORT + STUDY, np.random.default_rng(0), WORKERS)
    spans = slice(COHORT), slice(STUDY), slice(COHORT, None)
    groups = [(span, everyone.take_people(span)) for span in spans]
    return everyone, groups, build_ld(groups[0][1])


def real_trait(everyone, seed, rng):
    """A trait of heritability 0.2, which is sparse or polygenic by turns."""
    genetic = phenotypes.genetic_values(everyone, draw_effects(everyone, (50, 1000)[seed % 2], 0.2, rng))
    return genetic + rng.normal(0, 0.8**0.5, len(genetic))


def real_pairs(path, seed):
    """Yield a cohort inside a study and apart from one. Confounding doubles the variance of a study's errors."""
    rng = np.random.default_rng([seed, 3])
    for dense in False, True:
        everyone, groups, ld = mosaics(path, dense)
        trait = real_trait(everyone, seed, rng)
        cohort, holding, apart = (
            phenotypes.study_of(name, people, phenotypes.z_scores(people, trait[span]), people.shape[0])
            for name, (span, people) in zip(("cohort", "holding", "apart"), groups, strict=True)
        )
        snps = "adjacent" if dense else "spread"
        yield f"real LD, {snps} SNPs: 2k in 40k", (COHORT / STUDY) ** 0.5, cohort, holding, ld
        yield f"real LD, {snps} SNPs: 2k and 40k", 0, cohort, apart, ld
        if not dense:
            error = phenotypes.z_scores(everyone, rng.standard_normal(len(trait)))
            for case, c, study in ("in", (COHORT / STUDY) ** 0.5, holding), ("and", 0, apart):
                confounded = phenotypes.with_z(study, study.table["z"].to_numpy() + error)
                yield f"real LD, confounded: 2k {case} 40k", c, cohort, confounded, ld


def cross_validated(path, seed):
    """The joint model's R² with the study's other samples, with the whole study, and with that taken as disjoint."""
    everyone, ((span, people), *_), _ = mosaics(path, False)
    trait = real_trait(everyone, seed, np.random.default_rng([seed, 4]))
    cohort = Cohort.of(people, trait[span])
    others = Cohort.of(everyone.take_people(slice(COHORT, STUDY)), trait[COHORT:STUDY])
    rest, own = (gwas(each, test="plain", name=name, workers=WORKERS) for each, name in ((others, "a"), (cohort, "b")))
    holding = meta(rest, own).study
    for study in replace(rest, overlap="none"), holding, replace(holding, overlap="none"):
        accuracy = cross_validate(cohort, study, inference="vb", options=FitOptions(folds=3), workers=WORKERS).accuracy
        yield accuracy.filter(model="joint")["mean"].item() ** 2


def measure(a, b, ld):
    """What the signed test and the test of p-values make of a pair."""
    meter = OverlapMeter(ld, WORKERS, "cohort")
    signed, unsigned = (meter.measure(a, replace(b, signed=s)) for s in (True, False))
    return signed.c, signed.se, signed.found, signed.excluded, unsigned.found, signed.suspected


def main(replicates, genotypes):
    cases = [sampled_pairs, large_pairs, controlled_pairs, latent_pairs]
    cases += [partial(real_pairs, genotypes)] if genotypes else []
    rows = defaultdict(list)
    for seed in range(replicates):
        for pairs in cases:
            for case, truth, a, b, ld in pairs(seed):
                rows[case, truth].append(measure(a, b, ld))
    print(
        f"{'':<56}{'true c':>7}{'mean':>7}{'sd':>7}{'se':>7}{'found':>7}{'ruled out':>10}{'from p':>8}{'probable':>9}"
    )
    for (case, truth), measured in rows.items():
        c, se, found, excluded, from_p, probable = np.array(measured, float).T
        print(
            f"{case:<56}{truth:7.3f}{c.mean():7.3f}{c.std():7.3f}{se.mean():7.3f}{found.mean():7.0%}"
            f"{excluded.mean():10.0%}{from_p.mean():8.0%}{probable.mean():9.0%}"
        )

    def shares(overlapping, *marks):
        chosen = [each for (case, c), each in rows.items() if bool(c) == overlapping and all(x in case for x in marks)]
        return np.concatenate(chosen).mean(axis=0)[2:]

    results = Results()
    found, _, from_p, probable = shares(False)
    results.check("disjoint pairs said to overlap", found, most=0.01)
    results.check("disjoint pairs said to overlap, from p-values", from_p, most=0.01)
    results.check("disjoint pairs from which a probable overlap is subtracted", probable, most=0.03)
    results.check("a disjoint cohort and study of 4,000 cleared", shares(False, "cohort and study")[1], 0.9)
    results.check("overlapping pairs said to share nobody", shares(True)[1], most=0.02)
    results.check("a cohort inside a study of 6,000 found", shares(True, "cohort in study")[0], 0.99)
    if genotypes:
        results.check("2,000 inside 40,000 found, spread SNPs", shares(True, "spread")[0], 0.9)
        results.check("2,000 inside 40,000 found, adjacent SNPs", shares(True, "adjacent")[0], 0.75)
        right, default, leaking = np.mean(
            [list(cross_validated(genotypes, seed)) for seed in range(replicates)], axis=0
        )
        print(f"Cross-validated R²: {right:.4f} without the cohort, {default:.4f} with it, {leaking:.4f} unsubtracted")
        results.check("cross-validated R² with the cohort inside, over that without", default / right, 0.97, 1.03)
    sys.exit(results.missed > 0)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 50, sys.argv[2] if len(sys.argv) > 2 else None)
